package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// maxFailedGroups bounds the plans made in vain for a long queue of groups.
const maxFailedGroups = 32

// members are the pods of one group that are planned.
type members struct {
	*demand.Group
	pods     []*corev1.Pod
	priority int32
}

// placePods gives the groups that buy nothing the room that all other pods leave.
func (d *draft) placePods(wanted demand.List) {
	d.noteAlike(wanted)
	groups, loose := d.groupsOf(wanted)
	d.placeBuying(slices.DeleteFunc(slices.Clone(groups), func(c *members) bool { return c.BuysNothing }), loose)
	for _, c := range groups {
		if c.BuysNothing {
			d.placeInOpenRoom(c)
		}
	}
}

func (d *draft) placeInOpenRoom(c *members) {
	onlyOpen := func(cluster *snapshot.Snapshot) {
		cluster.Pools = nil
		for node := range cluster.AllNodes {
			node.Closed = node.Closed || !node.IsOpen()
		}
	}
	if plan := d.solvePods(c.pods, onlyOpen); c.isShort(plan.Unplaced) {
		d.refuse(c, fmt.Sprintf("%s needs room for %s and buys no node, and the open nodes have room for %d",
			c.Name, plural(c.Needs(), "pod"), len(c.pods)-len(plan.Unplaced)))
	} else {
		d.accept(d.solveAlike(c.pods, plan, onlyOpen))
	}
}

// placeBuying plans all pods together, which packs best. If that leaves a group short, they take turns instead.
func (d *draft) placeBuying(groups []*members, loose []*corev1.Pod) {
	all := slices.Clip(loose)
	for _, c := range groups {
		all = append(all, c.pods...)
	}
	joint := d.solvePods(all)
	left := map[*members][]Unplaced{}
	for _, c := range groups {
		own := sets.New(c.pods...)
		left[c] = slices.DeleteFunc(slices.Clone(joint.Unplaced), func(u Unplaced) bool { return !own.Has(u.Pod) })
	}
	if !slices.ContainsFunc(groups, func(c *members) bool { return c.isShort(left[c]) }) {
		d.accept(d.solveAlike(all, joint))
		return
	}
	failures, smallestFailed := 0, math.MaxInt
	for _, c := range groups {
		var higher []*corev1.Pod
		higher, loose = partition(loose, func(pod *corev1.Pod) bool { return corehelpers.PodPriority(pod) > c.priority })
		d.accept(d.solveAlike(higher, d.solvePods(higher)))
		switch own := left[c]; {
		// What it has won must not be lost for want of a turn.
		case c.CollectsFor > 0 && c.Seated > 0:
			d.placeGroup(c)
		case len(own) == len(c.pods) && len(joint.Placements) == 0 &&
			(len(joint.NewNodes) == 0 || IsFundamental(own[0].Reason)) && !d.hasEndingBlocks():
			// Nobody took anything that it could have had.
			d.refuse(c, c.shortage(own))
		// Hopeless groups are large, and must not keep a small one from its turn for ever.
		case failures >= maxFailedGroups && len(c.pods) >= smallestFailed:
			d.refuse(c, fmt.Sprintf("%s waits behind %d older or more important groups that cannot start", c.Name, failures))
		case !d.placeGroup(c):
			failures, smallestFailed = failures+1, min(smallestFailed, len(c.pods))
		}
	}
	d.accept(d.solveAlike(loose, d.solvePods(loose)))
}

// groupsOf returns the groups that could start, in the order of their claim to a limit, and the pods that need no others.
func (d *draft) groupsOf(wanted demand.List) (groups []*members, loose []*corev1.Pod) {
	byGroup := map[*demand.Group]*members{}
	for _, each := range wanted {
		if each.Group.Needs() == 0 {
			loose = append(loose, each.Pods...)
			continue
		}
		c := cmp.Or(byGroup[each.Group], &members{Group: each.Group, priority: math.MinInt32})
		c.pods, byGroup[each.Group] = append(c.pods, each.Pods...), c
		for _, pod := range each.Pods {
			c.priority = max(c.priority, corehelpers.PodPriority(pod))
		}
	}
	for _, c := range byGroup {
		switch {
		case c.Refusal != "":
			d.refuse(c, c.Refusal)
		case len(c.pods) < c.Needs():
			d.refuse(c, fmt.Sprintf("%s has %s %d, and fewer pods than that; "+
				"nothing is bought or bound until the rest exist", c.Name, c.LeastField, c.Least))
		default:
			groups = append(groups, c)
		}
	}
	slices.SortFunc(groups, func(a, b *members) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), a.Created.Compare(b.Created), strings.Compare(a.Name, b.Name))
	})
	return groups, loose
}

func (c *members) isShort(unplaced []Unplaced) bool { return len(c.pods)-len(unplaced) < c.Needs() }

func (c *members) shortage(unplaced []Unplaced) string {
	subject := c.Name
	if c.RunsInPart() {
		subject += fmt.Sprintf(" runs in part, with %d of %d members. It", c.Running, c.Least)
	}
	return fmt.Sprintf("%s needs %s placed together, and there is room for %d, so it gets none. %s",
		subject, plural(c.Needs(), "pod"), len(c.pods)-len(unplaced), unplaced[0].Message)
}

// placeGroup places enough of a group or none of it, and reports which.
func (d *draft) placeGroup(c *members) bool {
	best := d.solvePods(c.pods)
	if c.isShort(best.Unplaced) {
		best = d.solveInFewerZones(c, best)
	}
	if c.isShort(best.Unplaced) && !c.mayCollect(&best) && !d.mayProbe(c, &best) {
		d.refuse(c, c.shortage(best.Unplaced))
		return false
	}
	if !c.isShort(best.Unplaced) {
		best = d.solveAlike(c.pods, best)
	}
	d.accept(best)
	return true
}

// solveInFewerZones returns a plan that completes a group which another has left short, or else the one to explain.
func (d *draft) solveInFewerZones(c *members, short Result) Result {
	// Pods that follow each other go where the first one does, which may be a zone that cannot hold them all.
	if slices.ContainsFunc(c.pods, func(pod *corev1.Pod) bool { return len(fwk.GetPodAffinityTerms(pod.Spec.Affinity)) > 0 }) {
		for _, zone := range d.zones() {
			if other := d.solvePods(c.pods, confineTo(zone)); !c.isShort(other.Unplaced) {
				return other
			} else if len(other.Unplaced) < len(short.Unplaced) {
				short = other
			}
		}
	}
	// A spread sends pods to every zone in which a node can be bought, and a limit may have too few nodes left for that.
	if short.Unplaced[0].Reason == v1alpha1.ReasonLimitReached && len(short.Unplaced[0].Pod.Spec.TopologySpreadConstraints) > 0 {
		used := sets.Set[string]{}
		for _, n := range d.current().Nodes {
			if !n.Leaving {
				used.Insert(n.Info.Node().Labels[corev1.LabelTopologyZone])
			}
		}
		// One more zone is tried first, and then none.
		for _, zone := range append(slices.DeleteFunc(d.zones(), used.Has), "") {
			fewer := buyOnlyIn(used.Clone().Insert(zone), "its limits have room for the group only in fewer zones")
			if other := d.solvePods(c.pods, fewer); !c.isShort(other.Unplaced) {
				return other
			}
		}
	}
	return short
}

// mayCollect reports whether a group that is short may have the part of it that a plan places, since it has asked to
// and the rest may come. Under a limit it would only keep others from what it can never complete.
func (c *members) mayCollect(part *Result) bool {
	passing := []string{v1alpha1.ReasonNoOfferingInStock, v1alpha1.ReasonLaunchesPaused, v1alpha1.ReasonPlacementRules}
	won := c.Seated + len(c.pods) - len(part.Unplaced)
	if c.CollectsFor == 0 || won == 0 ||
		slices.ContainsFunc(part.Unplaced, func(u Unplaced) bool { return !slices.Contains(passing, u.Reason) }) {
		return false
	}
	for i, u := range part.Unplaced {
		part.Unplaced[i].Message = fmt.Sprintf("%s has room for %d of its %d pods, and keeps it for up to %s while it collects the rest. %s",
			c.Name, won, c.Least, c.CollectsFor, u.Message)
	}
	return true
}

func mayEndSoon(b snapshot.Block) bool { return b.MayEndSoon }

func (d *draft) hasEndingBlocks() bool {
	return slices.ContainsFunc(d.snapshot.Pools, func(pool snapshot.Pool) bool { return slices.ContainsFunc(pool.Blocks, mayEndSoon) })
}

// mayProbe reports whether a group that is short only for a pause in launches may have the part of it that a plan
// places. A pause lets one node through, and ends when that succeeds.
func (d *draft) mayProbe(c *members, part *Result) bool {
	if !d.hasEndingBlocks() || len(part.NewNodes) == 0 && c.Seated == 0 {
		return false
	}
	whole := d.solvePods(c.pods, func(cluster *snapshot.Snapshot) {
		for i, pool := range cluster.Pools {
			cluster.Pools[i].Blocks = slices.DeleteFunc(slices.Clone(pool.Blocks), mayEndSoon)
		}
	})
	if c.isShort(whole.Unplaced) {
		return false
	}
	for i := range part.Unplaced {
		part.Unplaced[i].Reason = v1alpha1.ReasonLaunchesPaused
	}
	return true
}

func (d *draft) refuse(c *members, message string) {
	for _, pod := range c.pods {
		d.result.Unplaced = append(d.result.Unplaced, Unplaced{Pod: pod, Reason: v1alpha1.ReasonGangIncomplete, Message: message})
	}
}

// zones returns those that have a node or an offering.
func (d *draft) zones() []string {
	zones := sets.Set[string]{}
	for _, n := range d.snapshot.Nodes {
		zones.Insert(n.Info.Node().Labels[corev1.LabelTopologyZone])
	}
	for _, pool := range d.snapshot.Pools {
		for _, offering := range nodepool.Admitted(pool.NodePool, pool.InstanceTypes) {
			zones.Insert(offering.Zone)
		}
	}
	return sets.List(zones.Delete(""))
}

func confineTo(zone string) func(*snapshot.Snapshot) {
	return func(cluster *snapshot.Snapshot) {
		for i, n := range cluster.Nodes {
			cluster.Nodes[i].Closed = n.Closed || n.Info.Node().Labels[corev1.LabelTopologyZone] != zone
		}
		buyOnlyIn(sets.New(zone), "it has no more to offer in "+zone+", which holds the most of the group")(cluster)
	}
}

func buyOnlyIn(zones sets.Set[string], why string) func(*snapshot.Snapshot) {
	return func(cluster *snapshot.Snapshot) {
		for i := range cluster.Pools {
			cluster.Pools[i].Block(snapshot.Block{
				Offerings: func(_ string, o v1alpha1.Offering) bool { return !zones.Has(o.Zone) },
				Reason:    v1alpha1.ReasonPlacementRules, Message: why,
			})
		}
	}
}
