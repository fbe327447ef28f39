package provisioning

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// These bound the plans made in vain for pods that no room would help: so many contenders are tried in a round, and
// each then waits so long for another turn.
const maxContenders, contendsEvery = 4, 30 * time.Second

// tendPrecedence ends a precedence whose pods no longer wait for room.
func (r *Round) tendPrecedence() {
	if !r.Unseated.Has(r.hasPrecedence) {
		r.Precedence = snapshot.Precedence{}
	}
	maps.DeleteFunc(r.contended, func(_ string, last time.Time) bool { return r.Now.Sub(last) >= contendsEvery })
	maps.DeleteFunc(r.preemptions, func(name string, _ preemption) bool { return r.unstarted(name) == nil })
}

func (r *Round) hasPrecedence(d *demand.Demand) bool {
	return d.Key == r.Precedence.Key || d.Group != nil && d.Group.Name == r.Precedence.Name
}

// contender is the least of some refused pods that is of any use: one, or all of a group.
type contender struct {
	snapshot.Precedence
	wanted demand.List
}

// contenders returns those that outrank some pod, the most important first.
func (r *Round) contenders(planned demand.List) (all []contender) {
	lowest := sync.OnceValue(func() int32 {
		lowest := int32(math.MaxInt32)
		for node := range r.AllNodes {
			for _, pod := range node.Pods {
				lowest = min(lowest, corehelpers.PodPriority(pod))
			}
		}
		for _, twins := range r.Waiting {
			lowest = min(lowest, corehelpers.PodPriority(twins.Pods[0]))
		}
		return lowest
	})
	seen := sets.Set[*demand.Group]{}
	for _, d := range planned.Where(demand.IsPending) {
		if !r.refusals[d.Key].isForOthers(d.Pods[0]) || seen.Has(d.Group) || corehelpers.PodPriority(d.Pods[0]) <= lowest() {
			continue
		}
		first, _ := d.Split(1)
		c := contender{snapshot.Precedence{Key: d.Key, Name: snapshot.Owner(d.Pods[0]), Priority: math.MaxInt32}, demand.List{first}}
		if d.Group.Needs() > 0 {
			c.Name, c.wanted = d.Group.Name, planned.Where(func(other *demand.Demand) bool { return other.Group == d.Group })
			seen.Insert(d.Group)
		}
		for _, each := range c.wanted {
			c.Priority = min(c.Priority, corehelpers.PodPriority(each.Pods[0]))
		}
		if r.contended[c.Name].IsZero() && c.wanted.Len() >= d.Group.Needs() {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b contender) int { return cmp.Compare(b.Priority, a.Priority) })
	return all[:min(len(all), maxContenders)]
}

// takePrecedence gets room for the most important refused pods from those of a lower priority. Upstream preempts for
// a pod, but not for a group, and cannot turn several small nodes into a large one. It returns what to carry out meanwhile.
func (r *Round) takePrecedence(ctx context.Context, planned demand.List) planner.Result {
	if planned.Has(r.hasPrecedence) {
		r.Precedence = snapshot.Precedence{}
	} else if r.Precedence.Nodes != nil {
		return planner.Result{}
	}
	for _, c := range r.contenders(planned) {
		if first, willStart := r.preemptFor(ctx, c); willStart || r.awaitEnds(ctx, c) {
			return first
		}
		r.contended[c.Name] = r.Now
	}
	return planner.Result{}
}

// tryWithout plans a contender as if the pods that pass a test had gone, and some nodes too. It keeps the room if that
// places it.
func (r *Round) tryWithout(
	ctx context.Context, c contender, isGone func(*corev1.Pod) bool, removed []*snapshot.Node,
) (_ planner.Result, isPlaced bool) {
	r.Precedence = snapshot.Precedence{}
	variant := r.snapshotFor(c.wanted)
	for node := range variant.AllNodes {
		gone := slices.DeleteFunc(slices.Clone(node.Pods), func(pod *corev1.Pod) bool {
			return !c.Outranks(pod) || pod.DeletionTimestamp == nil && !isGone(pod)
		})
		if !node.Leaving {
			node.Info = snapshot.WithoutPods(node.Info, gone)
		}
	}
	c.Nodes = sets.Set[string]{}
	for _, node := range removed {
		variant.Pool(node.Claim.Spec.NodePool).Remove(node)
		variant.Node(node.Name()).Leaving, c.Nodes[node.Name()] = true, sets.Empty{}
	}
	plan, err := r.Planner.Plan(ctx, variant, c.wanted)
	// The planner lets a group that is short probe a pause in launches only if the rest would then be placed.
	isProbing := c.wanted[0].Group.Needs() > 0 && len(plan.Unplaced) > 0 && plan.Unplaced[0].Reason == v1alpha1.ReasonLaunchesPaused
	if err != nil || !isProbing && c.wanted.Len()-len(plan.Unplaced) < max(c.wanted[0].Group.Needs(), 1) {
		return plan, false
	}
	c.Hosts = sets.Set[string]{}
	for _, placement := range plan.Placements {
		c.Hosts.Insert(placement.Node)
	}
	c.Nodes, c.Limits = c.Nodes.Union(c.Hosts), r.contested(plan.NewNodes)
	r.Precedence = c.Precedence
	return plan, true
}

// contested returns, by pool, the limits that have too little left for some new nodes and as much again.
func (r *Round) contested(nodes []planner.NewNode) map[string][]corev1.ResourceName {
	byPool, all := map[string]corev1.ResourceList{}, corev1.ResourceList{}
	for _, node := range nodes {
		spec := node.Claim("").Spec
		charge := quota.RemoveZeros(nodepool.Charge(node.Pool, spec.Capacity, nodepool.Dearest(spec.Offerings)))
		byPool[node.Pool.Name], all = quota.Add(byPool[node.Pool.Name], charge), quota.Add(all, charge)
	}
	contested, shared := map[string][]corev1.ResourceName{}, exceeded(r.Args.Limits, planner.UsedByAll(r.Pools), quota.Add(all, all))
	for _, pool := range r.Pools {
		name := pool.NodePool.Name
		if names := append(exceeded(pool.NodePool.Spec.Limits, pool.Used, quota.Add(byPool[name], byPool[name])), shared...); len(names) > 0 {
			contested[name] = names
		}
	}
	return contested
}

// awaitEnds keeps the room of pods that end by themselves, and the limits of as few as possible of the nodes that
// then have no pod.
func (r *Round) awaitEnds(ctx context.Context, c contender) bool {
	var emptying []*snapshot.Node
	for node := range r.AllNodes {
		if r.willBeGivenBack(node, c) {
			emptying = append(emptying, node)
		}
	}
	// Only an empty node shows that its pool keeps such nodes, and it is filled again as soon as its room is not kept.
	slices.SortStableFunc(emptying, func(a, b *snapshot.Node) int {
		first, second := r.pools[a.Claim.Spec.NodePool], r.pools[b.Claim.Spec.NodePool]
		return cmp.Or(first.keptEmpty.Compare(second.keptEmpty), len(a.Pods)-len(b.Pods))
	})
	isEnough := func(count int) bool {
		_, isPlaced := r.tryWithout(ctx, c, workloads.RunsToCompletion, emptying[:count])
		return isPlaced
	}
	// A limit may not let a node that is given back be bought again, so more is not always better.
	return isEnough(0) || len(emptying) > 0 && isEnough(len(emptying)) &&
		isEnough(1+sort.Search(len(emptying)-1, func(i int) bool { return isEnough(1 + i) }))
}

func (r *Round) willBeGivenBack(node *snapshot.Node, c contender) bool {
	if node.Claim == nil || r.Pool(node.Claim.Spec.NodePool) == nil {
		return false
	}
	if node.Leaving && len(node.Pods) == 0 {
		return true
	}
	isPromised := slices.ContainsFunc(r.On(node.Host()), func(s *seats.Seating) bool { return s.IsAwaited() && !s.Yields })
	if !node.IsOpen() || isPromised || r.Pool(node.Claim.Spec.NodePool).HasFixedSize() {
		return false
	}
	// Disruption says on the claim if something keeps an empty node. A budget may do so for a moment.
	const lasting = 2 * time.Minute
	kept := meta.FindStatusCondition(node.Claim.Status.Conditions, v1alpha1.ConditionRemovable)
	if len(node.Pods) == 0 && kept != nil && r.Now.Sub(kept.LastTransitionTime.Time) > lasting && slices.Contains(
		[]string{v1alpha1.ReasonBudget, v1alpha1.ReasonDoNotDisrupt, v1alpha1.ReasonPaused, v1alpha1.ReasonDryRun, v1alpha1.ReasonKept},
		kept.Reason) {
		r.pools[node.Claim.Spec.NodePool].keptEmpty = r.Now
		return false
	}
	return !slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
		return !c.Outranks(pod) || pod.DeletionTimestamp == nil && !workloads.RunsToCompletion(pod)
	})
}
