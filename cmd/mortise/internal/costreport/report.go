// Package costreport writes a cluster's bill by namespace, workload, label or pool.
package costreport

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/allocation"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// Report is a cluster's bill at one moment. Its figures are the sums of its rows'.
type Report struct {
	By        By  `json:"by"`
	NodeCount int `json:"nodeCount"`
	figures
	Rows          []row           `json:"rows"`
	Commitments   []commitmentUse `json:"commitments"`
	UnpricedNodes []unpricedNode  `json:"unpricedNodes"`
	Warnings      []string        `json:"warnings"`
}

type row struct {
	Part allocation.Part `json:"part"`
	Name string          `json:"name"`
	figures
}

// figures have no amounts when none of their nodes has a price.
type figures struct {
	Pods               int      `json:"pods"`
	UnpricedPods       int      `json:"unpricedPods"`
	HourlyCost         *float64 `json:"hourlyCost"`
	MonthlyCost        *float64 `json:"monthlyCost"`
	SpotHourlyCost     *float64 `json:"spotHourlyCost"`
	CoveredHourlyCost  *float64 `json:"coveredHourlyCost"`
	CoveredMonthlyCost *float64 `json:"coveredMonthlyCost"`
	Estimated          bool     `json:"estimated"`

	exact         allocation.Row
	cost, covered rounded
}

// rounded is an amount as a table prints it. A column of them adds up to its total.
type rounded struct{ hourly, monthly v1alpha1.Price }

type commitmentUse struct {
	Name               string  `json:"name"`
	HourlyListCost     float64 `json:"hourlyListCost"`
	UsedHourlyListCost float64 `json:"usedHourlyListCost"`

	use commitment.Use
}

type unpricedNode struct {
	Name         string `json:"name"`
	NodePool     string `json:"nodePool"`
	InstanceType string `json:"instanceType"`
	Pods         int    `json:"pods"`
	Message      string `json:"message"`
}

// New splits what the objects' nodes cost. A nil catalog is the built-in one.
func New(objects *inventory.Objects, catalog []instance.Type, by By, now time.Time) *Report {
	nodes, coverage := allocation.PricedCluster{
		Nodes: objects.Nodes, Claims: objects.Claims, Slices: objects.Slices, Commitments: objects.Commitments, Catalog: catalog,
	}.Price(now)
	bound := map[string][]allocation.Pod{}
	for _, pod := range objects.Pods {
		if pod.Spec.NodeName != "" && !workloads.IsFinished(pod) {
			bound[pod.Spec.NodeName] = append(bound[pod.Spec.NodeName], allocation.NewPod(pod))
		}
	}
	r := &Report{
		By: by, Rows: []row{}, Commitments: []commitmentUse{}, UnpricedNodes: []unpricedNode{},
		Warnings: append([]string{}, objects.Notes...),
	}
	// A node that a dump lacks is one more whose price is not known.
	listed := map[string]bool{}
	for _, node := range nodes {
		listed[node.Name] = true
	}
	for _, pod := range objects.Pods {
		if name := pod.Spec.NodeName; len(bound[name]) > 0 && !listed[name] {
			listed[name] = true
			nodes = append(nodes, allocation.Node{Name: name, Unpriced: "pods name it, but its Node is missing"})
		}
	}
	for _, node := range nodes {
		if node.Unpriced != "" {
			r.UnpricedNodes = append(r.UnpricedNodes,
				unpricedNode{node.Name, node.Pool, node.InstanceType, len(bound[node.Name]), node.Unpriced})
		}
	}
	devices := allocation.NewDevices(objects.ResourceSlices, objects.ResourceClaims)
	podsOn := func(node *allocation.Node) []allocation.Pod { return devices.Count(node, bound[node.Name]) }
	r.NodeCount = len(nodes)
	r.addRows(allocation.Split(nodes, podsOn, by.grouping(objects)))
	for _, use := range coverage {
		r.Commitments = append(r.Commitments,
			commitmentUse{use.Commitment.Name, use.Commitment.Spec.HourlyListCost.Dollars(), use.Total.Dollars(), use})
	}
	if len(objects.ResourceClaims)*len(objects.ResourceSlices) == 0 && slices.ContainsFunc(objects.Pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && (len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil)
	}) {
		r.Warnings = append(r.Warnings, "Pods claim devices, which count as idle unless ResourceClaims and ResourceSlices can be read too.")
	}
	r.warn(nodes, objects.Commitments, now)
	return r
}

func (r *Report) addRows(rows []allocation.Row) {
	var exactCosts, exactCovered []v1alpha1.Price
	for _, row := range rows {
		exactCosts, exactCovered = append(exactCosts, row.Cost), append(exactCovered, row.Covered)
	}
	costs, covered := roundColumn(exactCosts), roundColumn(exactCovered)
	var total allocation.Row
	for i, exact := range rows {
		isPriced := exact.Pods == 0 || exact.UnpricedPods < exact.Pods
		r.Rows = append(r.Rows, row{exact.Part, exact.Name, newFigures(exact, costs[i], covered[i], isPriced)})
		total.Add(exact)
	}
	r.figures = newFigures(total, costs[len(rows)], covered[len(rows)], r.NodeCount == 0 || len(r.UnpricedNodes) < r.NodeCount)
}

// roundColumn rounds to hundredths of a cent an hour and to cents a month. The total comes last.
func roundColumn(amounts []v1alpha1.Price) []rounded {
	const cent, hundredth = 10_000, 100
	hourly, monthly := make([]float64, len(amounts)), make([]float64, len(amounts))
	for i, amount := range amounts {
		hourly[i], monthly[i] = float64(amount)/hundredth, float64(amount)*printing.HoursPerMonth/cent
	}
	var column []rounded
	var total rounded
	hundredths, cents := allocation.Round(hourly), allocation.Round(monthly)
	for i := range amounts {
		cell := rounded{v1alpha1.Price(hundredths[i] * hundredth), v1alpha1.Price(cents[i] * cent)}
		column, total = append(column, cell), rounded{total.hourly + cell.hourly, total.monthly + cell.monthly}
	}
	return append(column, total)
}

func newFigures(exact allocation.Row, cost, covered rounded, isPriced bool) figures {
	f := figures{
		Pods: exact.Pods, UnpricedPods: exact.UnpricedPods, Estimated: exact.Estimated,
		exact: exact, cost: cost, covered: covered,
	}
	if isPriced {
		f.HourlyCost, f.MonthlyCost = ptr.To(exact.Cost.Dollars()), ptr.To(cost.monthly.Dollars())
		f.SpotHourlyCost = ptr.To(exact.Spot.Dollars())
		f.CoveredHourlyCost, f.CoveredMonthlyCost = ptr.To(exact.Covered.Dollars()), ptr.To(covered.monthly.Dollars())
	}
	return f
}

func (r *Report) warn(nodes []allocation.Node, commitments []*v1alpha1.Commitment, now time.Time) {
	warnf := func(format string, args ...any) { r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...)) }
	var spot, elsewhere int
	for _, node := range nodes {
		if node.Estimated && node.CapacityType == v1alpha1.CapacityTypeSpot {
			spot++
		} else if node.Estimated {
			elsewhere++
		}
	}
	if len(r.UnpricedNodes) > 0 {
		warnf("The total lacks %s whose price is not known.", printing.Count(len(r.UnpricedNodes), "node"))
	}
	if spot > 0 {
		warnf("The price of %s is a guess, at %d%% of on demand.", printing.Count(spot, "spot node"), instance.SpotEstimate(100))
	}
	if elsewhere > 0 {
		warnf("The price of %s is that of %s. For your own region's, pass what mortise catalog export writes to --catalog.",
			printing.Count(elsewhere, "node"), instance.BuiltinRegion)
	}
	for _, c := range commitments {
		if commitment.HasExpired(c, now) {
			warnf("Commitment %s has expired, and covers nothing.", c.Name)
		}
	}
	isNamed := func(row row) bool { return row.Name != "" }
	if key, isLabel := r.By.label(); isLabel && r.Pods > 0 && !slices.ContainsFunc(r.Rows, isNamed) {
		warnf("No workload's pod or namespace has the label %s.", key)
	}
}
