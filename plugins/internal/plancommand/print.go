package plancommand

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// Print writes the cost, the nodes by shape, the workloads without a node, and the warnings.
func (r *report) Print(page *printing.Page) {
	r.printTotals(page)
	if len(r.Nodes) > 0 {
		page.Gap()
		r.printShapes(page)
	}
	page.List("From the node classes", r.classLines)
	r.printHeadroom(page)
	r.printUnplaced(page)
	page.List("Warnings", r.Warnings)
}

func (r *report) printTotals(page *printing.Page) {
	estimate := ""
	if r.hasSpot {
		estimate = " (spot prices are an estimate)"
	}
	page.Linef(printing.Strong, "%s%s", printing.Cost(r.cost), estimate)
	if r.CoveredHourlyCost != nil {
		page.Linef(printing.Plain, "On top of %s an hour that commitments cover", printing.Hourly(r.covered))
	}

	var onNew, onExisting int
	for _, node := range r.Nodes {
		onNew += len(node.Pods)
	}
	for _, node := range r.ExistingNodes {
		onExisting += len(node.Pods)
	}
	parts := []string{"No new node"}
	if len(r.Nodes) > 0 {
		parts[0] = printing.Count(onNew, "pod") + " on " + printing.Count(len(r.Nodes), "new node")
	}
	if onExisting > 0 {
		parts = append(parts, printing.Count(onExisting, "pod")+" on "+printing.Count(len(r.ExistingNodes), "existing node"))
	}
	if len(r.Unplaced) > 0 {
		parts = append(parts, printing.Count(len(r.Unplaced), "pod")+" without a node")
	}
	page.Linef(printing.Plain, "%s", strings.Join(parts, ", "))
	if r.Maximum != nil {
		r.Maximum.print(page)
	}
	var unpriced []string
	for _, object := range r.NotPriced {
		unpriced = append(unpriced, object.String())
	}
	if len(unpriced) > 0 {
		page.Linef(printing.Caution, "Not priced: %s", printing.Some(unpriced, 10))
	}
}

// printShapes gives a row to the nodes of each pool, type and capacity type, which are next to each other.
func (r *report) printShapes(page *printing.Page) {
	var rows [][]string
	for nodes := r.Nodes; len(nodes) > 0; {
		first := nodes[0]
		count := slices.IndexFunc(nodes, func(n newNode) bool {
			return n.NodePool != first.NodePool || n.InstanceType != first.InstanceType || n.CapacityType != first.CapacityType
		})
		if count < 0 {
			count = len(nodes)
		}
		rows, nodes = append(rows, shapeRow(nodes[:count])), nodes[count:]
	}
	page.Table([]string{"NODES", "TYPE", "CAPACITY", "POOL", "ZONES", "PODS", "CPU", "MEMORY", "PER HOUR"}, rows)
}

func shapeRow(nodes []newNode) []string {
	var requested, allocatable corev1.ResourceList
	var zones []string
	var cost v1alpha1.Price
	pods := 0
	for _, node := range nodes {
		requested, allocatable = quota.Add(requested, inventory.Requests(node.pods...)), quota.Add(allocatable, node.allocatable)
		zones, cost, pods = append(zones, node.Zone), cost+node.cost, pods+len(node.Pods)
	}
	first := nodes[0]
	return []string{
		printing.Number(len(nodes)), first.InstanceType, string(first.CapacityType), first.NodePool,
		printing.Zones(zones), printing.Number(pods),
		printing.Share(corev1.ResourceCPU, requested, allocatable),
		printing.Share(corev1.ResourceMemory, requested, allocatable), printing.Hourly(cost),
	}
}

// printUnplaced tells each workload's reason once. Messages that differ only by pod, as for its own volumes, get one example.
func (r *report) printUnplaced(page *printing.Page) {
	type cause struct {
		workload workloads.Name
		reason   string
	}
	var order []cause
	pods := map[cause][]unplacedPod{}
	for _, pod := range r.Unplaced {
		key := cause{pod.workload, pod.Reason}
		if pods[key] = append(pods[key], pod); len(pods[key]) == 1 {
			order = append(order, key)
		}
	}
	for _, key := range order {
		first := pods[key][0]
		page.Heading(printing.Bad, "%s: %s without a node (%s)", key.workload, printing.Count(len(pods[key]), "pod"), key.reason)
		message := first.Message
		if slices.ContainsFunc(pods[key], func(other unplacedPod) bool { return other.Message != message }) {
			message = fmt.Sprintf("%s: %s\nThe other pods' messages are in -o json.", first.Pod, message)
		}
		page.Paragraph("  ", diagnose.PoolByPool(message))
	}
}
