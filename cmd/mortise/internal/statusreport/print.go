package statusreport

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// rows is how many of each list people are shown.
type rows struct{ pools, nodes, underWay, waiting int }

var usualRows = rows{pools: 10, nodes: 20, underWay: 10, waiting: 3}

// ShowAll lifts the limits on how much Print lists.
func (r *Report) ShowAll() { r.shown = rows{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt} }

// fit shortens the longest lists until the report fits a screen, whose top would otherwise scroll away with the totals.
func (r *Report) fit(height int) {
	shown := &r.shown
	*shown = rows{
		min(shown.pools, len(r.NodePools), height), min(shown.nodes, len(r.Nodes), height),
		min(shown.underWay, len(r.UnderWay), height), min(shown.waiting, height),
	}
	for r.lines() >= height {
		longest := slices.MaxFunc([]*int{&shown.nodes, &shown.underWay, &shown.waiting, &shown.pools}, func(a, b *int) int { return cmp.Compare(*a, *b) })
		if *longest == 0 {
			return
		}
		*longest--
	}
}

func (r *Report) lines() int {
	// A terminal wraps a finding.
	const wrapped = 3
	var text bytes.Buffer
	_ = printing.Format("").Write(&text, r) // A buffer takes every write.
	return bytes.Count(text.Bytes(), []byte("\n")) + wrapped*len(r.Findings)
}

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	page.Linef(printing.Strong, "%s, for %s; %s pending", printing.Cost(r.cost), printing.Count(len(r.Nodes), "node"), printing.Count(r.Pending, "pod"))
	if len(r.Allocatable) > 0 {
		page.Linef(printing.Plain, "Requested: %s; waste is %s an hour", r.shares(), printing.Hourly(dollars(r.HourlyWaste)))
	}
	explain.PrintRolls(page, r.Rolls, r.shown.waiting, r.now)
	explain.PrintFindings(page, r.Findings)
	printTable(page, []string{"NODEPOOL", "STATE", "NODES", "PER HOUR", "LIMITS"}, r.NodePools, r.shown.pools, pool.cells, "NodePool")
	joined := slices.DeleteFunc(slices.Clone(r.Nodes), func(n node) bool { return n.Allocatable == nil })
	printTable(page, []string{"NODE", "TYPE", "CAPACITY", "ZONE", "PODS", "CPU", "MEMORY", "PER HOUR", "STATE", "IMAGE"}, joined, r.shown.nodes, node.cells, "node")
	printTable(page, []string{"UNDER WAY", "TYPE", "ZONE", "FOR", "STATE", "MESSAGE"}, r.UnderWay, r.shown.underWay, r.underWayCells, "NodeClaim")
	if len(r.UnderWay) > r.shown.underWay {
		page.Linef(printing.Plain, "Under way in all: %s", r.underWayTotals())
	}
}

// shares has CPU and memory, and devices where there are any: those are most of what their nodes cost.
func (r *Report) shares() string {
	text := fmt.Sprintf("CPU %s  memory %s", printing.Share(corev1.ResourceCPU, r.Requested, r.Allocatable), printing.Share(corev1.ResourceMemory, r.Requested, r.Allocatable))
	for _, name := range slices.Sorted(maps.Keys(r.Allocatable)) {
		if whole := r.Allocatable[name]; !whole.IsZero() && (strings.HasSuffix(string(name), "/gpu") || strings.HasSuffix(string(name), "/neuron")) {
			text += fmt.Sprintf("  %s %s", name, printing.Share(name, r.Requested, r.Allocatable))
		}
	}
	return text
}

func printTable[T any](page *printing.Page, header []string, items []T, shown int, cells func(T) []string, noun string) {
	if len(items) == 0 {
		return
	}
	var table [][]string
	for _, item := range items[:min(len(items), shown)] {
		table = append(table, cells(item))
	}
	page.Gap()
	if len(table) == 0 {
		page.Linef(printing.Faint, "No room for %s; mortise status lists them", printing.Count(len(items), noun))
		return
	}
	page.Table(header, table)
	if more := len(items) - len(table); more > 0 {
		page.Linef(printing.Faint, "and %s; mortise status --all lists them", printing.Count(more, "more "+noun))
	}
}

func (p pool) cells() []string {
	var limits []string
	for _, name := range slices.Sorted(maps.Keys(p.Limits)) {
		limits = append(limits, fmt.Sprintf("%s %s of %s", name, printing.Amount(name, p.Used[name]), printing.Amount(name, p.Limits[name])))
	}
	return []string{p.Name, p.State, printing.Number(p.Nodes), printing.Hourly(p.cost), cmp.Or(strings.Join(limits, ", "), "none")}
}

func (n node) cells() []string {
	return []string{
		n.Node, n.InstanceType, string(n.CapacityType), n.Zone, printing.Number(n.Pods),
		printing.Share(corev1.ResourceCPU, n.Requested, n.Allocatable), printing.Share(corev1.ResourceMemory, n.Requested, n.Allocatable),
		printing.Hourly(n.Price), n.State.Reason, n.ImageID,
	}
}

func (r *Report) underWayCells(claim explain.Claim) []string {
	state, message, since := claim.State.Reason, claim.State.Message, claim.State.Since
	if len(claim.Problems) > 0 {
		message, since = claim.Problems[0].Message, claim.Problems[0].Since
	}
	if move := string(r.moves[claim.Name]); move == state {
		state = "Moving (" + move + ")"
	} else if move != "" {
		state += " (" + move + ")"
	}
	return []string{claim.Name, claim.InstanceType, claim.Zone, explain.Age(since, r.now), state, message}
}

func (r *Report) underWayTotals() string {
	counts := map[string]int{}
	for _, claim := range r.UnderWay {
		counts[claim.State.Reason]++
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, printing.Number(counts[state])+" "+state)
	}
	return strings.Join(parts, ", ")
}
