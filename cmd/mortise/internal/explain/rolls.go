package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/roll"
)

// waitingShown is how many of a roll's waiting nodes an explanation lists.
const waitingShown = 10

// Roll is how far the replacing of a pool's outdated nodes has come.
type Roll struct {
	NodePool string `json:"nodePool"`
	// UpToDate are those of its Nodes that have been replaced, or need not be.
	UpToDate int `json:"upToDate"`
	Nodes    int `json:"nodes"`
	// Halted says why it has stopped, if it has.
	Halted *Statement `json:"halted,omitempty"`
	// Waiting are the outdated nodes that are not leaving yet. Those that only wait their turn come last.
	Waiting []waitingNode `json:"waiting"`

	isLeaving bool
}

type waitingNode struct {
	Node     string    `json:"node"`
	ImageID  string    `json:"imageID"`
	Outdated Statement `json:"outdated"`
	Blocker  Statement `json:"blocker"`
}

// Rolls returns those of the pools that have outdated nodes, or have halted.
func Rolls(pools []*v1alpha1.NodePool, claims []*v1alpha1.NodeClaim) []Roll {
	rolls := []Roll{}
	for _, pool := range pools {
		outdated, upToDate := roll.Progress(pool.Name, claims)
		found := Roll{
			NodePool: pool.Name, UpToDate: upToDate, Nodes: upToDate + len(outdated),
			Halted: statementFrom(roll.Halt(pool)), Waiting: []waitingNode{},
		}
		for _, claim := range outdated {
			found.isLeaving = found.isLeaving || roll.Outdated(claim).Reason == string(v1alpha1.MoveLeave)
			if claim.Spec.Move == nil && claim.DeletionTimestamp == nil {
				found.Waiting = append(found.Waiting, waitingNode{
					claim.Status.NodeName, claim.Status.ImageID, *statementFrom(roll.Outdated(claim)), verdictOn(claim),
				})
			}
		}
		slices.SortStableFunc(found.Waiting, func(a, b waitingNode) int { return cmp.Compare(a.rank(), b.rank()) })
		if len(outdated) > 0 || found.Halted != nil {
			rolls = append(rolls, found)
		}
	}
	return rolls
}

func (n waitingNode) rank() int {
	return slices.Index([]string{v1alpha1.ReasonBudget, v1alpha1.ReasonRollHalted, v1alpha1.ReasonWaitingForRoll}, n.Blocker.Reason)
}

// PrintRolls adds each roll's progress, and what keeps the first few of its nodes.
func PrintRolls(page *printing.Page, rolls []Roll, shown int, now time.Time) {
	for _, r := range rolls {
		progress := fmt.Sprintf("%s of %s replaced or already up to date", printing.Number(r.UpToDate), printing.Count(r.Nodes, "node"))
		if r.isLeaving {
			progress = printing.Count(r.Nodes, "node") + " still to give up"
		}
		page.Linef(printing.Caution, "NodePool %s: %s", r.NodePool, progress)
		if r.Halted != nil {
			page.Paragraph("  ", r.Halted.line(now))
		}
		for _, n := range r.Waiting[:min(len(r.Waiting), shown)] {
			due := fmt.Sprintf(", on %s, is %s", n.ImageID, n.Outdated.headline(now))
			if r.isLeaving {
				due = " stays"
			}
			page.Paragraph("  - ", fmt.Sprintf("%s%s. %s", n.Node, due, n.Blocker.line(now)))
		}
		if more := len(r.Waiting) - shown; more > 0 && shown > 0 {
			page.Linef(printing.Faint, "  and %s; mortise status --all lists them", printing.Count(more, "more node"))
		}
	}
}

// nodesByImage returns the names of some claims' nodes.
func nodesByImage(claims []*v1alpha1.NodeClaim) map[string][]string {
	nodes := map[string][]string{}
	for _, claim := range claims {
		if status := claim.Status; status.NodeName != "" && status.ImageID != "" {
			nodes[status.ImageID] = append(nodes[status.ImageID], status.NodeName)
		}
	}
	return nodes
}

func describeImages(nodes map[string][]string) string {
	var lines []string
	for _, image := range slices.Sorted(maps.Keys(nodes)) {
		lines = append(lines, fmt.Sprintf("%s on %s (%s)", image, printing.Count(len(nodes[image]), "node"), printing.Some(nodes[image], 2)))
	}
	return strings.Join(lines, "\n")
}
