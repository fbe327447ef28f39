package allocation

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
)

// Part is what a row pays for.
type Part string

// The parts of a bill.
const (
	Workloads Part = "workloads"
	// Daemons are DaemonSet pods and static pods, which come with their nodes.
	Daemons Part = "daemons"
	// Idle is the room that no pod requests.
	Idle Part = "idle"
)

var parts = []Part{Workloads, Daemons, Idle}

// Row is one line of a bill.
type Row struct {
	Part Part
	// Name is empty for what the grouping has no name for.
	Name string
	// Pods includes UnpricedPods, which are on nodes without a price and add nothing to the amounts.
	Pods, UnpricedPods int
	// Cost and Covered are as a Node's. Spot is the part of Cost that goes to spot nodes.
	Cost, Spot, Covered v1alpha1.Price
	Estimated           bool
}

// Add adds another row's figures.
func (r *Row) Add(other Row) {
	r.Pods, r.UnpricedPods, r.Estimated = r.Pods+other.Pods, r.UnpricedPods+other.UnpricedPods, r.Estimated || other.Estimated
	r.Cost, r.Spot, r.Covered = r.Cost+other.Cost, r.Spot+other.Spot, r.Covered+other.Covered
}

// Grouping names the row of a part of a node. The pod is nil for Idle.
type Grouping func(Part, *Node, *corev1.Pod) string

// ByPool groups by the nodes' pools.
func ByPool(_ Part, node *Node, _ *corev1.Pod) string { return node.Pool }

// ByPod groups workloads by a name of their pods. Daemons and idle room get one row each.
func ByPod(name func(*corev1.Pod) string) Grouping {
	return func(part Part, _ *Node, pod *corev1.Pod) string {
		if part != Workloads {
			return ""
		}
		return name(pod)
	}
}

// ByNamespace groups workloads by their namespaces.
var ByNamespace = ByPod((*corev1.Pod).GetNamespace)

// Split divides each node's cost among its pods and its idle room. The rows add up to the nodes exactly, and are
// sorted by part and then dearest first. podsOn may reuse its slice.
func Split(nodes []Node, podsOn func(*Node) []Pod, by Grouping) []Row {
	b := bill{index: map[rowKey]int{}}
	var shares []float64
	for i := range nodes {
		node := &nodes[i]
		pods := podsOn(node)
		var idle float64
		shares, idle = shareOut(node.Allocatable, pods, shares[:0])
		for j, pod := range pods {
			part := Workloads
			if inventory.IsPerNode(pod.Pod) {
				part = Daemons
			}
			row := b.charge(rowKey{part, by(part, node, pod.Pod)}, node, shares[j])
			row.Pods++
			if node.Unpriced != "" {
				row.UnpricedPods++
			}
		}
		if node.Unpriced == "" {
			b.charge(rowKey{Idle, by(Idle, node, nil)}, node, idle)
		}
	}
	return b.settle()
}

type rowKey struct {
	part Part
	name string
}

// bill keeps fractions of a millionth until the end, since rounding 150,000 pods one by one would add up.
type bill struct {
	index map[rowKey]int
	rows  []Row
	// These have an amount for each row.
	onDemand, spot, covered []float64
}

func (b *bill) charge(key rowKey, node *Node, share float64) *Row {
	at, exists := b.index[key]
	if !exists {
		at, b.index[key] = len(b.rows), len(b.rows)
		b.rows = append(b.rows, Row{Part: key.part, Name: key.name})
		b.onDemand, b.spot, b.covered = append(b.onDemand, 0), append(b.spot, 0), append(b.covered, 0)
	}
	paid := b.onDemand
	if node.CapacityType == v1alpha1.CapacityTypeSpot {
		paid = b.spot
	}
	paid[at] += share * float64(node.Cost)
	b.covered[at] += share * float64(node.Covered)
	b.rows[at].Estimated = b.rows[at].Estimated || node.Estimated && share > 0
	return &b.rows[at]
}

func (b *bill) settle() []Row {
	onDemand, spot, covered := Round(b.onDemand), Round(b.spot), Round(b.covered)
	for i := range b.rows {
		row := &b.rows[i]
		row.Cost, row.Spot, row.Covered = v1alpha1.Price(onDemand[i]+spot[i]), v1alpha1.Price(spot[i]), v1alpha1.Price(covered[i])
	}
	slices.SortFunc(b.rows, func(x, y Row) int {
		return cmp.Or(cmp.Compare(slices.Index(parts, x.Part), slices.Index(parts, y.Part)),
			cmp.Compare(y.Cost+y.Covered, x.Cost+x.Covered), strings.Compare(x.Name, y.Name))
	})
	return b.rows
}

// Others names the row into which Dearest folds the rest. No namespace or label can have this name.
const Others = "(others)"

// Dearest keeps so many of Split's rows of workloads, and folds the rest into one.
func Dearest(rows []Row, most int) []Row {
	var kept []Row
	for i, row := range rows {
		switch {
		case i < most || row.Part != Workloads:
			kept = append(kept, row)
		case i == most:
			row.Name = Others
			kept = append(kept, row)
		default:
			kept[most].Add(row)
		}
	}
	return kept
}
