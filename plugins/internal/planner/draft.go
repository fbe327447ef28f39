package planner

import (
	"context"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// draft is a plan that is made in stages.
type draft struct {
	*Planner
	ctx      context.Context
	snapshot snapshot.Snapshot
	result   Result
	// unseen are the accepted stages that the snapshot does not show yet. Most plans have one stage, and never need that.
	unseen []Result
	// bought gives the place in the result of each new node that the snapshot shows.
	bought map[string]int
	// alike has the group of each pod whose group would have its nodes alike.
	alike map[*corev1.Pod]*demand.Group
}

// solve plans some pods on the cluster as the stages so far leave it. adjust may change its own copy of the nodes and pools.
func (d *draft) solve(pods []*corev1.Pod, adjust ...func(*snapshot.Snapshot)) Result {
	if len(pods) == 0 || d.ctx.Err() != nil {
		return Result{}
	}
	cluster := d.current()
	if adjust = append(adjust, closeUndecided(cluster, pods)...); len(adjust) > 0 {
		cluster = cluster.Fork()
	}
	for _, change := range adjust {
		change(&cluster)
	}
	return d.solveApart(cluster, pods)
}

// accept makes a stage part of the plan.
func (d *draft) accept(stage Result) {
	d.result.Unplaced, d.result.Relaxed = append(d.result.Unplaced, stage.Unplaced...), append(d.result.Relaxed, stage.Relaxed...)
	d.result.NewNodes = append(d.result.NewNodes, stage.NewNodes...)
	earlier := d.result.Placements
	for _, placement := range stage.Placements {
		if at, isNew := d.bought[placement.Node]; isNew {
			d.result.NewNodes[at].Pods = slices.Concat(d.result.NewNodes[at].Pods, placement.Pods)
		} else if at := slices.IndexFunc(earlier, func(p Placement) bool { return p.Node == placement.Node }); at >= 0 {
			d.result.Placements[at].Pods = slices.Concat(d.result.Placements[at].Pods, placement.Pods)
		} else {
			d.result.Placements = append(d.result.Placements, placement)
		}
	}
	if len(stage.NewNodes)+len(stage.Placements) > 0 {
		d.unseen = append(d.unseen, stage)
	}
}

// current returns the snapshot with the accepted stages in it.
func (d *draft) current() snapshot.Snapshot {
	if len(d.unseen) == 0 {
		return d.snapshot
	}
	d.snapshot = d.snapshot.Fork()
	placed := map[string][]*corev1.Pod{}
	for _, stage := range d.unseen {
		for _, placement := range stage.Placements {
			placed[placement.Node] = append(placed[placement.Node], placement.Pods...)
		}
		for _, bought := range stage.NewNodes {
			placed[d.show(bought)] = bought.Pods
		}
	}
	for i, n := range d.snapshot.Nodes {
		if n.Info != nil && n.Info.Node() != nil {
			d.snapshot.Nodes[i].Info = withPods(&d.snapshot, n.Info, placed[n.Info.Node().Name])
		}
	}
	d.unseen = nil
	return d.snapshot
}

// show adds a new node to the snapshot as its claim would be seen before the launch, and returns its name there.
func (d *draft) show(bought NewNode) string {
	if d.bought == nil {
		d.bought = map[string]int{}
	}
	name := "mortise-bought-" + strconv.Itoa(len(d.bought))
	d.bought[name] = len(d.bought)
	shown := snapshot.Expected(bought.Claim(name), d.snapshot.Pool(bought.Pool.Name).InstanceTypes, d.snapshot.Daemons)
	d.snapshot.Prepare(&shown)
	for i := range d.snapshot.Pools {
		d.snapshot.Pools[i].Add(&shown)
	}
	d.snapshot.Nodes = append(d.snapshot.Nodes, shown)
	return name
}

// closeUndecided returns the changes that close the nodes whose launch may yet give them a label that some pods avoid.
func closeUndecided(cluster snapshot.Snapshot, pods []*corev1.Pod) (changes []func(*snapshot.Snapshot)) {
	avoided := sync.OnceValue(func() []string {
		keys := sets.Set[string]{}
		for _, pod := range pods {
			keys.Insert(labelsAvoidedBy(pod)...)
		}
		return keys.UnsortedList()
	})
	for i := range cluster.Nodes {
		if node := &cluster.Nodes[i]; node.Claim != nil && node.Real == nil && slices.ContainsFunc(avoided(), node.MayGain) {
			changes = append(changes, func(variant *snapshot.Snapshot) { variant.Nodes[i].Closed = true })
		}
	}
	return changes
}

// labelsAvoidedBy returns the node labels whose absence satisfies one of a pod's rules.
func labelsAvoidedBy(pod *corev1.Pod) (keys []string) {
	for _, r := range nodeselect.Expressions(nodeselect.RequiredAffinity(&pod.Spec)) {
		if r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist {
			keys = append(keys, r.Key)
		}
	}
	for _, term := range fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity) {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

// withPods returns a node on which some planned pods are bound.
func withPods(cluster *snapshot.Snapshot, info fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	bound := make([]*corev1.Pod, len(pods))
	for i, pod := range pods {
		bound[i] = snapshot.OnNode(cluster.Devices.Counted(asPending(pod)), info.Node().Name)
	}
	return snapshot.WithPods(info, bound)
}

func partition(pods []*corev1.Pod, test func(*corev1.Pod) bool) (passed, failed []*corev1.Pod) {
	for _, pod := range pods {
		if test(pod) {
			passed = append(passed, pod)
		} else {
			failed = append(failed, pod)
		}
	}
	return passed, failed
}
