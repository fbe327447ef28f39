package plancommand

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// repackReport is a repacking as it is printed. Scripts rely on its JSON: add fields, never change one. No list is ever null.
type repackReport struct {
	// CurrentHourlyCost and CurrentNodeCount are today's, and HourlyCost and NodeCount what the moves leave.
	CurrentHourlyCost float64 `json:"currentHourlyCost"`
	HourlyCost        float64 `json:"hourlyCost"`
	// CoveredHourlyCost is as in a plan, once the moves are made.
	CoveredHourlyCost *float64 `json:"coveredHourlyCost,omitempty"`
	CurrentNodeCount  int      `json:"currentNodeCount"`
	NodeCount         int      `json:"nodeCount"`
	HourlySavings     savings  `json:"hourlySavings"`
	// Estimated is true if any of the figures rests on a guessed price.
	Estimated   bool           `json:"estimated"`
	Evictions   int            `json:"evictions"`
	PlanSeconds float64        `json:"planSeconds"`
	Moves       []reportedMove `json:"moves"`
	Staying     []stayingNode  `json:"staying"`
	Warnings    []string       `json:"warnings"`

	before, after, covered v1alpha1.Price
	// effective is what the moves leave, as Mortise compares prices.
	effective v1alpha1.Price
	bought    int
	// guesses are the offerings whose prices are estimates.
	guesses                    sets.Set[offered]
	isGuessToday, isGuessAfter bool
}

type offered struct {
	instanceType, zone string
	capacityType       v1alpha1.CapacityType
}

type reportedMove struct {
	Reason v1alpha1.MoveReason `json:"reason"`
	// Nodes go, and Pods are evicted from them.
	Nodes        []string      `json:"nodes"`
	Pods         []string      `json:"pods"`
	Replacements []replacement `json:"replacements"`
	// SuccessorFirst are those of Pods that are evicted only once their successors are Ready.
	SuccessorFirst []string `json:"successorFirst"`
	// HourlySaving is at the first offering of each replacement, so the savings add up to the whole.
	HourlySaving float64 `json:"hourlySaving"`

	saving  v1alpha1.Price
	isGuess bool
	leaving []string
}

// replacement is named new-1, new-2 and so on, since a later move may take it away again.
type replacement struct {
	Name         string                `json:"name"`
	NodePool     string                `json:"nodePool"`
	InstanceType string                `json:"instanceType"`
	Zone         string                `json:"zone"`
	CapacityType v1alpha1.CapacityType `json:"capacityType"`
	HourlyCost   float64               `json:"hourlyCost"`
	// CoveredHourlyCost is what commitments absorb of its list price after its move, which HourlyCost leaves out.
	CoveredHourlyCost float64 `json:"coveredHourlyCost,omitempty"`
	// Estimated is true if HourlyCost is a guess.
	Estimated bool `json:"estimated"`
}

type stayingNode struct {
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func newRepackReport(cluster snapshot.Snapshot) *repackReport {
	r := &repackReport{Moves: []reportedMove{}, Staying: []stayingNode{}, Warnings: []string{}}
	today, _ := disruption.Cost(cluster)
	r.before = today.Paid
	r.guesses = sets.New[offered]()
	for _, pool := range cluster.Pools {
		for _, t := range pool.InstanceTypes {
			for _, offering := range t.Offerings {
				if offering.Estimated {
					// A node that was written by hand may name no zone.
					r.guesses.Insert(offered{t.Name, offering.Zone, offering.CapacityType}, offered{t.Name, "", offering.CapacityType})
				}
			}
		}
	}
	r.CurrentHourlyCost = r.before.Dollars()
	r.CurrentNodeCount, r.isGuessToday = r.count(cluster.Nodes)
	r.Estimated = r.isGuessToday
	return r
}

// count returns how many of the nodes are in pools, and whether the price of any is a guess.
func (r *repackReport) count(nodes []snapshot.Node) (pooled int, isGuess bool) {
	for _, node := range nodes {
		if node.Claim != nil {
			pooled, isGuess = pooled+1, isGuess || r.hasGuessedPrice(node.Claim)
		}
	}
	return pooled, isGuess
}

func (r *repackReport) hasGuessedPrice(claim *v1alpha1.NodeClaim) bool {
	return r.guesses.Has(offered{claim.Status.InstanceType, claim.Status.Zone, claim.Status.CapacityType})
}

func (r *repackReport) addMoves(made []disruption.Move, after *snapshot.Snapshot) {
	billed := after.BilledWhere(func(*snapshot.Node) bool { return true })
	coverage := after.Cover(billed)
	for _, move := range made {
		reported := reportedMove{Reason: move.Reason, Replacements: []replacement{}, saving: move.LikelySaving}
		var pods []*corev1.Pod
		for _, node := range move.Nodes {
			reported.isGuess = reported.isGuess || r.hasGuessedPrice(node.Claim)
			reported.Nodes, pods = append(reported.Nodes, node.Name()), append(pods, node.Pods...)
			reported.leaving = append(reported.leaving, fmt.Sprintf("%s (%s)", shortName(node.Name()), node.Claim.Status.InstanceType))
		}
		for _, bought := range move.Plan.NewNodes {
			r.bought++
			first := bought.Offerings[0]
			isGuess := r.guesses.Has(offered{first.InstanceType, first.Zone, first.CapacityType})
			reported.isGuess, r.Estimated = reported.isGuess || isGuess, r.Estimated || isGuess
			name := disruption.NewNodeName(r.bought)
			at := slices.IndexFunc(after.Nodes, func(node snapshot.Node) bool { return node.Name() == name })
			covered := coverage.Of(at)
			reported.Replacements = append(reported.Replacements, replacement{
				Name: name, NodePool: bought.Pool.Name, InstanceType: first.InstanceType, Zone: first.Zone,
				CapacityType: first.CapacityType, Estimated: isGuess, CoveredHourlyCost: covered.Dollars(),
				HourlyCost: (billed[at].OnTop(covered).Paid + bought.Pool.Spec.NodeCost).Dollars(),
			})
		}
		reported.Pods, reported.HourlySaving = podNames(pods), reported.saving.Dollars()
		reported.SuccessorFirst = podNames(move.HandedOver)
		r.Moves, r.Evictions = append(r.Moves, reported), r.Evictions+len(pods)
	}
}

func (r *repackReport) finish(cluster snapshot.Snapshot, took time.Duration) {
	after, covered := disruption.Cost(cluster)
	r.after, r.effective, r.covered = after.Paid, after.Effective, covered
	if len(cluster.Commitments) > 0 {
		r.CoveredHourlyCost = new(r.covered.Dollars())
	}
	r.NodeCount, r.isGuessAfter = r.count(cluster.Nodes)
	r.HourlyCost, r.PlanSeconds = r.after.Dollars(), math.Round(took.Seconds()*1e6)/1e6
}

// Print writes the costs, the moves, what protects the nodes that stay, and the warnings.
func (r *repackReport) Print(page *printing.Page) {
	page.Linef(printing.Plain, "Today:    %s%s, on %s",
		printing.Cost(r.before), guessMark(r.isGuessToday), printing.Count(r.CurrentNodeCount, "node"))
	page.Linef(printing.Plain, "Repacked: %s%s, on %s",
		printing.Cost(r.after), guessMark(r.isGuessAfter), printing.Count(r.NodeCount, "node"))
	if r.CoveredHourlyCost != nil {
		page.Linef(printing.Plain, "Both are on top of the commitments, which then cover %s an hour", printing.Hourly(r.covered))
	}
	if len(r.Moves) == 0 {
		page.Linef(printing.Strong, "No move is worth making")
	} else {
		saved := r.before - r.after
		page.Linef(printing.Strong, "Saves %s (%s)%s, with %s and %s", printing.Cost(saved), r.share(saved), guessMark(r.Estimated),
			printing.Count(len(r.Moves), "move"), printing.Count(r.Evictions, "eviction"))
		if rest := saved - r.HourlySavings.spot; rest != saved {
			page.Linef(printing.Strong, "Without buying spot, saves %s (%s)%s",
				printing.Cost(rest), r.share(rest), guessMark(r.isGuessToday))
		}
		if r.Estimated {
			page.Linef(printing.Caution, "* rests on a guessed price")
		}
		page.Gap()
		r.printSavings(page)
		page.Gap()
		r.printMoves(page)
	}
	r.printStaying(page)
	page.List("Warnings", r.Warnings)
}

func (r *repackReport) share(saved v1alpha1.Price) string {
	return fmt.Sprintf("%.0f%%", 100*float64(saved)/float64(max(r.before, 1)))
}

func guessMark(isGuess bool) string {
	if isGuess {
		return "*"
	}
	return ""
}

// shortName keeps the table within 120 columns. EC2's names differ before the first dot, and others at their ends.
func shortName(node string) string {
	const longest = 24
	if len(node) > longest {
		node, _, _ = strings.Cut(node, ".")
	}
	if len(node) > longest {
		return "..." + node[len(node)-longest+len("..."):]
	}
	return node
}

// printMoves gives each node a line of its own.
func (r *repackReport) printMoves(page *printing.Page) {
	const few = 2
	var rows [][]string
	var handedOver []string
	for i, move := range r.Moves {
		handedOver = append(handedOver, move.SuccessorFirst...)
		first := len(rows)
		rows = append(rows, []string{printing.Number(i + 1), "", "-", printing.Number(len(move.Pods)),
			printing.Hourly(move.saving) + guessMark(move.isGuess)})
		for range max(len(move.leaving), len(move.Replacements)) - 1 {
			rows = append(rows, make([]string, len(rows[first])))
		}
		for line, node := range move.leaving {
			rows[first+line][1] = node
		}
		for line, node := range move.Replacements {
			rows[first+line][2] = fmt.Sprintf("%s (%s) %s%s", node.Name, node.InstanceType, node.CapacityType, guessMark(node.Estimated))
		}
	}
	page.Table([]string{"MOVE", "REMOVES", "ADDS", "EVICTS", "SAVES PER HOUR"}, rows)
	if len(handedOver) > 0 {
		page.Gap()
		page.Paragraph("", "Evicted only once a successor is Ready: "+printing.Safe(printing.Some(handedOver, few))+".")
	}
}

// printStaying gives each reason once, with one node as its example. It leaves out the nodes that are simply well used.
func (r *repackReport) printStaying(page *printing.Page) {
	told := []string{v1alpha1.ReasonNotWorthMoving}
	for _, example := range r.Staying {
		if slices.Contains(told, example.Reason) {
			continue
		}
		told = append(told, example.Reason)
		others := slices.DeleteFunc(slices.Clone(r.Staying), func(node stayingNode) bool { return node.Reason != example.Reason })
		page.Heading(printing.Caution, "%s kept (%s)", printing.Count(len(others), "node"), example.Reason)
		page.Paragraph("  ", example.Name+": "+printing.Safe(example.Message))
	}
}
