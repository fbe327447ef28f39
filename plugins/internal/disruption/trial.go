package disruption

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

const (
	// One failed launch or late pod drops a whole move, so a move is kept to this size.
	maxMoveNodes = 32
	maxMovePods  = 1000

	// maxWork bounds one decision. A trial costs one unit for each pod of the
	// cluster, which the filters read, and more for each pod that it places.
	// Counting work, not time, gives the same decision on any machine.
	maxWork       = 1_500_000
	workPerTrial  = 10_000
	workPerPlaced = 100
)

// question is what a trial is to find out: where the pods of some nodes would go.
type question struct {
	reason v1alpha1.MoveReason
	// No pod goes to a node that is spared.
	nodes, spared []*Candidate

	// The rest is for a pool at its limit. Nodes that are freed have gone, with their share of it.
	freed []*Candidate
	// With squeezes, stand-ins that yield give way and need no other room. With usesDueNodes, those take pods too.
	squeezes, usesDueNodes bool
}

// trial is a plan for the pods of some nodes, made as if those nodes had gone.
type trial struct {
	question
	// plan holds the pods as they are in the cluster.
	plan planner.Result
	// from gives each pod's node, and successors what its controller will make of it.
	from       map[*corev1.Pod]*Candidate
	successors map[*corev1.Pod]*corev1.Pod
	// remaining are the pods that were taken to be still running when the successors are placed.
	remaining sets.Set[*corev1.Pod]
	// evictedFirst are the Deployments whose successors found no room beside those.
	evictedFirst []string
}

// moveOf returns the move that carries a trial out.
func (d *decision) moveOf(t *trial) Move {
	return Move{
		Reason: t.reason, Plan: t.plan.WithPods(t.successors), EvictedFirst: t.evictedFirst,
		Saving: d.saving(t).Paid, LikelySaving: d.savingOf(t.nodes, t.plan.NewNodes, firstOffering).Paid,
		UsesDueNodes: t.usesDueNodes, squeezes: t.squeezes,
	}
}

// trySaving tries some nodes as a move that saves money.
func (d *decision) trySaving(ctx context.Context, nodes, spared []*Candidate) (*trial, error) {
	return d.try(ctx, question{reason: v1alpha1.MoveUnderutilized, nodes: nodes, spared: spared})
}

// try has successors start first, but for those of a Deployment whose own rules leave them no room beside its pods.
func (d *decision) try(ctx context.Context, q question) (*trial, error) {
	t, err := d.tryEvicting(ctx, q, func(*corev1.Pod) bool { return false })
	if err != nil {
		return nil, err
	}
	crowded := sets.Set[string]{}
	for _, unplaced := range t.plan.Unplaced {
		pod := unplaced.Pod
		if t.remaining.Has(pod) && unplaced.Reason != v1alpha1.ReasonLimitReached && hasRulesAboutPods(pod, unplaced) &&
			!handover.IsAsked(pod) && !d.needsItsSiblings(pod) && d.cannotGoFirst(pod, t.from[pod], q.reason, "").IsNone() {
			crowded.Insert(handover.DeploymentName(pod))
		}
	}
	if len(crowded) == 0 {
		return t, nil
	}
	isCrowded := func(pod *corev1.Pod) bool { return crowded.Has(handover.DeploymentName(pod)) }
	t, err = d.tryEvicting(ctx, q, isCrowded)
	if err == nil {
		t.evictedFirst = sets.List(crowded)
	}
	return t, err
}

// hasRulesAboutPods reports whether a pod's own predecessor could be what refused it.
func hasRulesAboutPods(pod *corev1.Pod, unplaced planner.Unplaced) bool {
	return unplaced.Reason == v1alpha1.ReasonRefusedByPlugin || len(pod.Spec.TopologySpreadConstraints) > 0 ||
		pod.Spec.Affinity != nil && pod.Spec.Affinity.PodAntiAffinity != nil
}

// needsItsSiblings reports whether a successor must join the other replicas, which leave only after it.
func (d *decision) needsItsSiblings(pod *corev1.Pod) bool {
	return snapshot.JoinsItsSiblings(pod) && !workloads.RunsToCompletion(pod) && d.withPods(d.workloadOf(pod)).Replicas > 1
}

func (d *decision) tryEvicting(ctx context.Context, q question, isEvictedFirst func(*corev1.Pod) bool) (*trial, error) {
	t := &trial{
		question: q, from: map[*corev1.Pod]*Candidate{}, successors: map[*corev1.Pod]*corev1.Pod{},
		remaining: sets.Set[*corev1.Pod]{},
	}
	nodes, savesMoney := q.nodes, q.reason == v1alpha1.MoveUnderutilized
	var wanted demand.List
	originals := map[*corev1.Pod]*corev1.Pod{}
	for _, node := range nodes {
		pods := node.pods
		if !savesMoney {
			// A StatefulSet's pod that cannot stop gets its successor once the node has gone.
			pods = node.Pods
		}
		for _, pod := range pods {
			// A bare pod that opts in must still have room, or deleting any node of them would count as a saving.
			if !savesMoney && (!snapshot.HasSuccessor(pod) || !d.Seats(pod)) {
				continue
			}
			// A pod whose successor would be refused is on a node that goes all the same.
			successor, _ := d.Successors.Of(pod)
			planned := *successors.Regrown(successor, pod)
			planned.Spec.NodeName, planned.Status, planned.DeletionTimestamp = "", corev1.PodStatus{}, nil
			if savesMoney && !d.Args.IgnorePreferences {
				d.arrangement().dropUnmet(pod, node, &planned.Spec)
			} else if node.keepsMeetingQuota() {
				// A quota, which no plan sees, may be refusing a node that only a preference asks for.
				dropPreferences(&planned.Spec)
			}
			originals[&planned], t.from[pod], t.successors[pod] = pod, node, successor
			wanted = append(wanted, demand.Demand{Source: demand.Successor, Pods: []*corev1.Pod{&planned}, Policy: demand.Policy{
				Buys: true, Architectures: d.Successors.Architectures(successor, node.Real),
			}})
			// A pod that is not Ready now may be by the time that it is to leave.
			if !isEvictedFirst(pod) && !node.isDead() && (d.obstacle(pod, node) == "" || d.needsItsSiblings(pod)) {
				t.remaining.Insert(pod)
			}
		}
		for i := 0; !q.squeezes && i < len(node.Yielding); i++ {
			standIn := node.Yielding[i]
			policy := demand.Policy{Buys: true, Yields: true}
			// Only a successor has a node, which is that of the pod that it follows.
			if origin := d.Node(standIn.Spec.NodeName); origin != nil {
				policy.Architectures = d.Successors.Architectures(standIn, origin.Info.Node())
			}
			wanted = append(wanted, demand.Demand{Pods: []*corev1.Pod{standIn}, Policy: policy})
			t.from[standIn] = node
		}
	}
	plan, err := d.planFor(ctx, t, wanted)
	if err != nil {
		return nil, fmt.Errorf("planning the pods of node %s: %w", nodes[0].Name(), err)
	}
	t.plan, d.pluginRefusal = plan.WithPods(originals), cmp.Or(plan.PluginRefusal, d.pluginRefusal)
	t.refuseFutilePurchases()
	return t, nil
}

// refuseFutilePurchases leaves unplaced the pods whose new nodes would not work out as they were planned.
func (t *trial) refuseFutilePurchases() {
	refuse := func(pod *corev1.Pod, why string) {
		t.plan.Unplaced = append(t.plan.Unplaced, planner.Unplaced{Pod: pod, Message: why})
	}
	isReal := func(pod *corev1.Pod) bool { return t.successors[pod] != nil }
	for _, bought := range t.plan.NewNodes {
		for _, pod := range bought.Pods {
			// No seat is held for a pod that has no successor, so a node bought for it would be cancelled.
			if metav1.GetControllerOfNoCopy(pod) == nil {
				refuse(pod, "no node is bought for a pod that has no controller")
			}
		}
		// Stand-ins are planned last, and the scheduler does not see them.
		if len(bought.Pods) > 0 && !slices.ContainsFunc(bought.Pods, isReal) &&
			slices.ContainsFunc(slices.Collect(maps.Values(t.successors)), snapshot.SpreadsOverNodes) {
			refuse(bought.Pods[0], "its new node would be empty, and the moved pods' topology spread would then refuse their seats")
		}
	}
}

// planFor plans some demand on the cluster as a trial's question leaves it.
func (d *decision) planFor(ctx context.Context, t *trial, wanted demand.List) (planner.Result, error) {
	variant, adjust := d.without(t), avoidAdvised(t.nodes)
	if t.reason == v1alpha1.MoveUnderutilized {
		adjust = d.addNoArchitecture(t.nodes)
	}
	d.mindBlocks(t.question, &variant)
	for i := range variant.Pools {
		adjust(&variant.Pools[i])
	}
	var vacated []string
	for node := range sets.New(slices.Concat(t.nodes, t.freed)...) {
		if node.needsReplacing() {
			vacated = append(vacated, node.pool.name)
		}
	}
	wanted = demand.Collection{Snapshot: &variant, List: wanted, IsTrial: len(t.nodes) > 0, Vacated: vacated}.From(d.Providers)
	d.trials++
	d.work += workPerTrial + d.podCount + workPerPlaced*wanted.Len()
	return d.Planner.Plan(ctx, variant, wanted)
}

// addNoArchitecture keeps a move from buying a node that another scheduler could give to a pod that does not run on it.
func (d *decision) addNoArchitecture(nodes []*Candidate) func(*snapshot.Pool) {
	var allowed [][]string
	for _, node := range nodes {
		for _, pod := range node.pods {
			if d.mayLandAnywhere(pod) {
				allowed = append(allowed, d.Successors.Architectures(pod, node.Real))
			}
		}
	}
	return func(pool *snapshot.Pool) {
		if len(allowed) == 0 || len(pool.NodePool.Spec.Template.Spec.Taints) > 0 {
			return
		}
		foreign := sets.Set[string]{}
		for _, offered := range pool.InstanceTypes {
			excludes := func(own []string) bool { return !slices.Contains(own, offered.Labels[corev1.LabelArchStable]) }
			if slices.ContainsFunc(allowed, excludes) {
				foreign.Insert(offered.Name)
			}
		}
		pool.Block(snapshot.Block{
			Message:   "a moved pod of another scheduler could land on a node of another CPU architecture",
			Offerings: func(instanceType string, _ v1alpha1.Offering) bool { return foreign.Has(instanceType) },
		})
	}
}

// without returns the cluster with a trial's nodes leaving. They still count against the limits, since replacements open first.
func (d *decision) without(t *trial) snapshot.Snapshot {
	variant := d.Fork()
	variant.KeepsYielding = !t.squeezes
	// A move is judged by what it buys for the pods that exist.
	for i := range variant.Pools {
		variant.Pools[i].Trend.Growth = nil
	}
	isLeaving, isSpared := sets.New(t.nodes...).Insert(t.freed...), sets.New(t.spared...)
	for i, node := range d.candidates {
		planned := &variant.Nodes[i]
		takesPods := node.takesMovedPods(t.reason == v1alpha1.MoveUnderutilized) ||
			t.usesDueNodes && isRolled(node.due) && !node.Closed && !node.isFaulty
		planned.Closed = !takesPods || isSpared.Has(node) || t.isBarredFrom(node)
		if isLeaving.Has(node) || (node.isChosen && !node.Leaving) {
			planned.Info = snapshot.WithoutPods(node.Info, slices.DeleteFunc(slices.Clone(node.Pods), t.remaining.Has))
			planned.Leaving = true
			if pool := variant.Pool(node.pool.name); pool != nil && !node.Leaving {
				pool.Staying--
			}
		}
	}
	for _, node := range t.freed {
		for i := range variant.Pools {
			variant.Pools[i].Remove(variant.Node(node.Name()))
		}
	}
	return variant
}

// takesMovedPods is false, for savings, on a node that is about to go as empty, whose room is not free, and on one
// that has not opened, for which another node would stand closed.
func (n *Candidate) takesMovedPods(savesMoney bool) bool {
	isIdle := n.Claim != nil && len(n.Pods)+len(n.Yielding) == 0 && !n.Awaited &&
		(n.pool == nil || first(n.pool.policy(n), n.protection).IsNone())
	return !n.isClosed && !n.Leaving && !n.isChosen && (!savesMoney || !isIdle && n.IsOpen())
}

func (t *trial) isBarredFrom(node *Candidate) bool {
	for _, successor := range t.successors {
		if len(node.Barred) == 0 {
			break
		}
		if node.Barred.Has(snapshot.KeyOf(successor)) {
			return true
		}
	}
	return false
}

// stranded returns, for each node that has a pod which the plan could not place, why.
func (t *trial) stranded() map[*Candidate]Verdict {
	slices.SortStableFunc(t.plan.Unplaced, func(a, b planner.Unplaced) int { return -byName(a.Pod, b.Pod) })
	stranded := map[*Candidate]Verdict{}
	reasonFor := func(planned string) string {
		if planned == v1alpha1.ReasonLimitReached || planned == v1alpha1.ReasonOnlyReplica || isLackOfRoom(planned) {
			return planned
		}
		return v1alpha1.ReasonNoRoom
	}
	for _, unplaced := range t.plan.Unplaced {
		reason := reasonFor(unplaced.Reason)
		if unplaced.NodeOf != "" {
			for _, node := range t.nodes {
				stranded[node] = Verdict{reason, "its static NodePool could not replace it: " + unplaced.Message}
			}
			return stranded
		}
		if node := t.from[unplaced.Pod]; slices.Contains(node.Yielding, unplaced.Pod) {
			holder := metav1.GetControllerOfNoCopy(unplaced.Pod)
			stranded[node] = Verdict{reason, fmt.Sprintf("the room that it holds for %s %s/%s could not be had elsewhere: %s",
				holder.Kind, unplaced.Pod.Namespace, holder.Name, unplaced.Message)}
			continue
		}
		pod, meanwhile := unplaced.Pod, ""
		if strings.Contains(unplaced.Message, corev1.LabelArchStable) {
			meanwhile = " of a CPU architecture that it selects or has been Ready on"
		}
		if t.remaining.Has(pod) && hasRulesAboutPods(pod, unplaced) {
			meanwhile += " while it still runs"
		}
		stranded[t.from[pod]] = Verdict{reason, fmt.Sprintf("pod %s/%s would get no other node%s: %s",
			pod.Namespace, pod.Name, meanwhile, unplaced.Message)}
	}
	return stranded
}

// isLackOfRoom reports whether a verdict's reason says that some pod has nowhere to go.
func isLackOfRoom(reason string) bool {
	return reason == v1alpha1.ReasonNoRoom || reason == v1alpha1.ReasonRefusedByPlugin || reason == v1alpha1.ReasonPluginError
}

func (d *decision) refusalOf(node *Candidate, why Verdict, promise float64) refusal {
	return refusal{
		Verdict: why, circumstances: d.circumstancesOf(node), trial: d.trials, until: d.Now.Add(refusalHolds), promise: promise,
	}
}

// refuse remembers that a node was tried in vain. promise is what was estimated of it, if it was to save money.
func (d *decision) refuse(node *Candidate, why Verdict, promise float64) {
	node.memory.refused = d.refusalOf(node, why, promise)
	d.stay(node, why)
}

// isWorthTrying reports whether anything has changed since a refusal. In a living cluster something always has, so a
// saving is tried again only once it promises clearly more.
func (d *decision) isWorthTrying(earlier refusal, promise float64, node *Candidate) bool {
	const clearlyMore = 1.5
	now := d.circumstancesOf(node)
	if promise > 0 && promise < clearlyMore*earlier.promise {
		now.changes = earlier.changes
	}
	return earlier.circumstances != now || !d.Now.Before(earlier.until)
}

// untried returns the nodes that are worth trying. Those refused longest ago come first, so that every node gets its turn.
func (d *decision) untried(nodes []*Candidate, promises map[*Candidate]float64) (untried []*Candidate) {
	for _, node := range nodes {
		if earlier := node.memory.refused; d.isWorthTrying(earlier, promises[node], node) {
			untried = append(untried, node)
		} else {
			d.stay(node, earlier.Verdict)
		}
	}
	slices.SortStableFunc(untried, func(a, b *Candidate) int {
		return int(a.memory.refused.trial - b.memory.refused.trial)
	})
	return untried
}

// isSpent reports whether this decision has done its share of work, and asks for another if so.
func (d *decision) isSpent() bool {
	if d.work >= maxWork {
		d.result.Next = d.Now
	}
	return d.work >= maxWork
}

// allowed returns the first of some nodes that their budget, their roll and the size of
// a move let go together. They are of one pool, so that a failure in another cannot drop the move.
func (d *decision) allowed(nodes []*Candidate, reason v1alpha1.MoveReason) (batch []*Candidate) {
	rolled, pods := int32(0), 0
	for _, node := range nodes {
		p := node.pool
		if node.isChosen || len(batch) > 0 && (p != batch[0].pool || node.goesAlone() || batch[0].goesAlone()) {
			continue
		}
		if len(batch) == maxMoveNodes || (len(batch) > 0 && pods+len(node.pods) > maxMovePods) {
			break
		}
		if len(batch) >= p.allowance(reason, node) || (isRolled(node.due) && (p.roll.Wave != nil || rolled >= p.roll.Step)) ||
			!d.outrunsPDB(node, batch).IsNone() {
			continue
		}
		if isRolled(node.due) {
			rolled++
		}
		batch, pods = append(batch, node), pods+len(node.pods)
	}
	return batch
}
