package plancommand

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// repackReport is a repacking as it is printed. Scripts rely on its JSON: add fields, never change one. No list is ever null.
type repackReport struct {
	// CurrentHourlyCost and CurrentNodeCount are today's, and HourlyCost and NodeCount what the moves leave.
	CurrentHourlyCost float64        `json:"currentHourlyCost"`
	HourlyCost        float64        `json:"hourlyCost"`
	CurrentNodeCount  int            `json:"currentNodeCount"`
	NodeCount         int            `json:"nodeCount"`
	Evictions         int            `json:"evictions"`
	PlanSeconds       float64        `json:"planSeconds"`
	Moves             []reportedMove `json:"moves"`
	Staying           []stayingNode  `json:"staying"`
	Warnings          []string       `json:"warnings"`

	before, after v1alpha1.Price
	bought        int
	hasSpot       bool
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
}

type stayingNode struct {
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func newRepackReport(cluster *disruption.Cluster) *repackReport {
	r := &repackReport{before: cluster.Cost(), Moves: []reportedMove{}, Staying: []stayingNode{}, Warnings: []string{}}
	r.CurrentHourlyCost, r.CurrentNodeCount = r.before.Dollars(), r.count(cluster)
	return r
}

func (r *repackReport) count(cluster *disruption.Cluster) (nodes int) {
	for _, node := range cluster.Nodes {
		if node.Claim != nil {
			nodes, r.hasSpot = nodes+1, r.hasSpot || node.Claim.Status.CapacityType == v1alpha1.CapacityTypeSpot
		}
	}
	return nodes
}

func (r *repackReport) addMoves(made []disruption.Move) {
	for _, move := range made {
		reported := reportedMove{Reason: move.Reason, Replacements: []replacement{}, saving: move.Saving}
		var pods []*corev1.Pod
		for _, node := range move.Nodes {
			reported.Nodes, pods = append(reported.Nodes, node.Name()), append(pods, node.Pods...)
			reported.leaving = append(reported.leaving, fmt.Sprintf("%s (%s)", node.Name(), node.Claim.Status.InstanceType))
		}
		for _, bought := range move.Plan.NewNodes {
			r.bought++
			first := bought.Offerings[0]
			reported.saving += nodepool.Dearest(bought.Offerings) - first.Price
			reported.Replacements = append(reported.Replacements, replacement{
				Name: disruption.NewNodeName(r.bought), NodePool: bought.Pool.Name, InstanceType: first.InstanceType, Zone: first.Zone,
				CapacityType: first.CapacityType, HourlyCost: (first.Price + bought.Pool.Spec.NodeCost).Dollars(),
			})
		}
		reported.Pods, reported.HourlySaving = podNames(pods), reported.saving.Dollars()
		reported.SuccessorFirst = podNames(move.HandedOver)
		r.Moves, r.Evictions = append(r.Moves, reported), r.Evictions+len(pods)
	}
}

func (r *repackReport) finish(cluster *disruption.Cluster, took time.Duration) {
	r.after, r.NodeCount = cluster.Cost(), r.count(cluster)
	r.HourlyCost, r.PlanSeconds = r.after.Dollars(), math.Round(took.Seconds()*1e6)/1e6
}

// Print writes the costs, the moves, what protects the nodes that stay, and the warnings.
func (r *repackReport) Print(page *printing.Page) {
	page.Linef(printing.Plain, "Today:    %s, on %s", printing.Cost(r.before), printing.Count(r.CurrentNodeCount, "node"))
	page.Linef(printing.Plain, "Repacked: %s, on %s", printing.Cost(r.after), printing.Count(r.NodeCount, "node"))
	if len(r.Moves) == 0 {
		page.Linef(printing.Strong, "No move is worth making")
	} else {
		saved := r.before - r.after
		page.Linef(printing.Strong, "Saves %s (%.0f%%), with %s and %s", printing.Cost(saved), 100*float64(saved)/float64(max(r.before, 1)),
			printing.Count(len(r.Moves), "move"), printing.Count(r.Evictions, "eviction"))
		page.Gap()
		r.printMoves(page)
	}
	r.printStaying(page)
	page.List("Warnings", r.Warnings)
}

func (r *repackReport) printMoves(page *printing.Page) {
	const few = 2
	var rows [][]string
	var handedOver []string
	for i, move := range r.Moves {
		handedOver = append(handedOver, move.SuccessorFirst...)
		bought := []string{}
		for _, node := range move.Replacements {
			bought = append(bought, fmt.Sprintf("%s (%s)", node.Name, node.InstanceType))
		}
		if len(bought) == 0 {
			bought = append(bought, "-")
		}
		rows = append(rows, []string{
			printing.Number(i + 1), printing.Some(move.leaving, few), printing.Some(bought, few), printing.Number(len(move.Pods)), printing.Hourly(move.saving),
		})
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
