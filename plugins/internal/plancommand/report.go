package plancommand

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// report is a plan as it is printed. Scripts rely on its JSON: add fields, never change one. No list is ever null.
type report struct {
	HourlyCost float64 `json:"hourlyCost"`
	// CoveredHourlyCost is there if any Commitment is given. HourlyCost is paid on top of it.
	CoveredHourlyCost *float64       `json:"coveredHourlyCost,omitempty"`
	PlanSeconds       float64        `json:"planSeconds"`
	Nodes             []newNode      `json:"nodes"`
	ExistingNodes     []existingNode `json:"existingNodes"`
	Unplaced          []unplacedPod  `json:"unplaced"`
	Headroom          []buffer       `json:"headroom"`
	// Maximum is there if any of Autoscaled can grow.
	Autoscaled []inventory.Autoscaled `json:"autoscaled"`
	Maximum    *maximum               `json:"maximum,omitempty"`
	NotPriced  []inventory.Unpriced   `json:"notPriced"`
	Warnings   []string               `json:"warnings"`

	hasSpot       bool
	cost, covered v1alpha1.Price
	classLines    []string
}

type newNode struct {
	NodePool     string                `json:"nodePool"`
	InstanceType string                `json:"instanceType"`
	Zone         string                `json:"zone"`
	CapacityType v1alpha1.CapacityType `json:"capacityType"`
	// HourlyCost includes the pool's nodeCost.
	HourlyCost float64 `json:"hourlyCost"`
	// CoveredHourlyCost is what commitments absorb of its list price, which HourlyCost leaves out.
	CoveredHourlyCost float64  `json:"coveredHourlyCost,omitempty"`
	Pods              []string `json:"pods"`
	DaemonSets        []string `json:"daemonSets"`
	fromClass
	// Headroom is how many pods to come the node keeps room for.
	Headroom int `json:"headroom,omitempty"`

	// price is cost without the commitments.
	cost, price v1alpha1.Price
	// pods include the daemons'.
	pods        []*corev1.Pod
	allocatable corev1.ResourceList
}

// existingNode has the pods that the plan adds to a node.
type existingNode struct {
	Name string   `json:"name"`
	Pods []string `json:"pods"`
}

type unplacedPod struct {
	Pod     string `json:"pod"`
	Reason  string `json:"reason"`
	Message string `json:"message"`

	workload workloads.Name
}

func newReport(cluster *offline.LoadedCluster, result planner.Result, took time.Duration) *report {
	r := &report{
		PlanSeconds: math.Round(took.Seconds()*1e6) / 1e6,
		Nodes:       []newNode{}, ExistingNodes: []existingNode{}, Unplaced: []unplacedPod{}, Warnings: []string{},
		Autoscaled: []inventory.Autoscaled{}, NotPriced: []inventory.Unpriced{},
	}
	r.addNewNodes(cluster.Snapshot, result.NewNodes)
	for _, given := range cluster.Commitments() {
		if r.CoveredHourlyCost = new(r.covered.Dollars()); commitment.HasExpired(given, cluster.Snapshot.Now) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("Commitment %s has expired, so it covers nothing.", given.Name))
		}
	}
	r.addClassSettings(cluster.Pools())
	r.Headroom = buffersOf(cluster.Wanted().Where(demand.Yields).Pods(), result.Unplaced)
	for _, placement := range result.Placements {
		if pods := podNames(placement.Pods); len(pods) > 0 {
			r.ExistingNodes = append(r.ExistingNodes, existingNode{Name: placement.Node, Pods: pods})
		}
	}
	slices.SortFunc(r.ExistingNodes, func(a, b existingNode) int { return byNumberedName(a.Name, b.Name) })
	for _, u := range slices.Concat(result.Unplaced, cluster.Refused) {
		if u.NodeOf != "" {
			warning := fmt.Sprintf("NodePool %s would have fewer nodes than its replicas: %s.", u.NodeOf, u.Message)
			r.Warnings = slices.Compact(append(r.Warnings, warning))
		}
		if u.NodeOf != "" || headroom.Of(u.Pod) != "" {
			continue
		}
		r.Unplaced = append(r.Unplaced, unplacedPod{
			Pod: inventory.Key(u.Pod), Reason: u.Reason, Message: u.Message, workload: workloads.NameOf(u.Pod),
		})
	}
	slices.SortFunc(r.Unplaced, func(a, b unplacedPod) int { return byNumberedName(a.Pod, b.Pod) })
	return r
}

func (r *report) addNewNodes(cluster snapshot.Snapshot, nodes []planner.NewNode) {
	daemonPods := map[string]*corev1.Pod{}
	for _, daemon := range cluster.Daemons {
		if !daemon.Surge {
			daemonPods[daemon.Name] = daemon.Pod
		}
	}
	billed := make([]snapshot.Billed, len(nodes))
	for i, planned := range nodes {
		billed[i] = cluster.Pool(planned.Pool.Name).Prices().Billed(planned.Offerings[0])
	}
	// The existing nodes have had their part.
	cluster.Commitments = cluster.Unused()
	coverage := cluster.Cover(billed)
	r.covered = coverage.Total()
	for i, planned := range nodes {
		offering, covered := planned.Offerings[0], coverage.Of(i)
		node := newNode{
			NodePool: planned.Pool.Name, InstanceType: offering.InstanceType, Zone: offering.Zone, CapacityType: offering.CapacityType,
			Pods: podNames(planned.Pods), DaemonSets: append([]string{}, planned.DaemonSets...),
			cost: billed[i].OnTop(covered).Paid + planned.Pool.Spec.NodeCost, CoveredHourlyCost: covered.Dollars(),
			price: offering.Price + planned.Pool.Spec.NodeCost, pods: slices.Clone(planned.Pods),
			allocatable: cluster.Pool(planned.Pool.Name).InstanceTypes.Find(offering.InstanceType).Allocatable,
		}
		for _, name := range node.DaemonSets {
			node.pods = append(node.pods, daemonPods[name])
		}
		node.HourlyCost, node.Headroom = node.cost.Dollars(), len(planned.Pods)-len(node.Pods)
		r.Nodes, r.cost = append(r.Nodes, node), r.cost+node.cost
		r.hasSpot = r.hasSpot || node.CapacityType == v1alpha1.CapacityTypeSpot
	}
	r.HourlyCost = r.cost.Dollars()
	slices.SortStableFunc(r.Nodes, func(a, b newNode) int {
		return cmp.Or(strings.Compare(a.NodePool, b.NodePool), cmp.Compare(b.price, a.price),
			strings.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.CapacityType, b.CapacityType), strings.Compare(a.Zone, b.Zone))
	})
}

// podNames leaves out the stand-ins of headroom.
func podNames(pods []*corev1.Pod) []string {
	names := make([]string, 0, len(pods))
	for _, pod := range pods {
		if headroom.Of(pod) == "" {
			names = append(names, inventory.Key(pod))
		}
	}
	slices.SortFunc(names, byNumberedName)
	return names
}

// byNumberedName puts web-2 before web-10.
func byNumberedName(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)),
		cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
