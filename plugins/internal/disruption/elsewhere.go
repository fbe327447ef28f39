package disruption

// This file has what differs in a move whose pods go to nodes that Mortise neither has nor buys. No seat says that they
// will find room, so the node stays until they have.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// strandedRest is how long a workload is left alone whose pod was stopped in vain. Each try costs it minutes of service,
// and the rollout that mends its placement rules ends the rest.
const strandedRest = 24 * time.Hour

// tryDue tries some nodes that are due to go. If their pods go elsewhere, its plan neither buys nor seats.
func (d *decision) tryDue(ctx context.Context, q question) (*trial, error) {
	if !q.nodes[0].goesElsewhere {
		return d.try(ctx, q)
	}
	t := &trial{question: q, from: map[*corev1.Pod]*Candidate{}}
	// With nobody to buy, a pod that must stop before its successor starts would stay down unless there is room.
	var wanted demand.List
	isAtRisk, isLast := map[*corev1.Pod]bool{}, map[*corev1.Pod]bool{}
	for _, node := range q.nodes {
		for _, pod := range node.pods {
			if !snapshot.HasSuccessor(pod) || node.isDead() {
				continue
			}
			successor, _ := d.Successors.Of(pod)
			successor.Spec.NodeName, successor.Status, successor.DeletionTimestamp = "", corev1.PodStatus{}, nil
			// The fence goes only on Mortise's pods, which the successor will not be.
			successor.Spec.NodeSelector = maps.Clone(successor.Spec.NodeSelector)
			delete(successor.Spec.NodeSelector, v1alpha1.LabelManaged)
			t.from[successor], isAtRisk[successor] = node, !d.startsFirst(pod, node)
			isLast[successor] = isAtRisk[successor] && protection.IsReady(pod) && !protection.OptsIn(pod) &&
				d.withPods(d.workloadOf(pod)).Replicas <= 1
			wanted = append(wanted, demand.Demand{Source: demand.Successor, Pods: []*corev1.Pod{successor}, Policy: demand.Policy{Buys: true}})
		}
	}
	variant := d.without(t)
	variant.Pools = nil
	d.trials, d.work = d.trials+1, d.work+workPerTrial+d.podCount+workPerPlaced*wanted.Len()
	plan, err := d.Planner.Plan(ctx, variant, wanted)
	if err != nil {
		return nil, fmt.Errorf("planning the pods of node %s: %w", q.nodes[0].Name(), err)
	}
	hasBuyer := d.hasOtherAutoscaler()
	for _, unplaced := range plan.Unplaced {
		switch pod := unplaced.Pod; {
		case !isAtRisk[pod]:
			continue
		case !hasBuyer:
			unplaced.Reason, unplaced.Message = v1alpha1.ReasonNoRoom, "no other autoscaler runs, and no node but Mortise's has room for it"
		case isLast[pod] && !d.isBoughtFor(pod) && !slices.ContainsFunc(plan.Unplaced, func(canary planner.Unplaced) bool {
			// It starts first and needs a new node, so the move is dropped in time if none comes.
			return !isAtRisk[canary.Pod] && selectsAlike(canary.Pod, pod)
		}):
			unplaced.Reason, unplaced.Message = v1alpha1.ReasonOnlyReplica,
				"it is an only replica that must stop first, and the other autoscaler has no node yet that it selects"+howToOptIn
		default:
			continue
		}
		t.plan.Unplaced = append(t.plan.Unplaced, unplaced)
	}
	return t, nil
}

// isBoughtFor reports whether another autoscaler has shown that it buys nodes which a pod selects. That one runs says
// little: its pools may have been deleted, or have other labels than Mortise's.
func (d *decision) isBoughtFor(pod *corev1.Pod) bool {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	hasClusterAutoscaler := sync.OnceValue(d.hasClusterAutoscaler)
	return slices.ContainsFunc(d.Nodes, func(node snapshot.Node) bool {
		// A selector that does not parse matches no node.
		isSelected, _ := required.Match(node.Info.Node())
		return isSelected && node.Claim == nil && isAnotherAutoscalers(node.Info.Node(), hasClusterAutoscaler)
	})
}

func selectsAlike(a, b *corev1.Pod) bool {
	required := func(pod *corev1.Pod) *corev1.NodeSelector {
		if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
			return nil
		}
		return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return maps.Equal(a.Spec.NodeSelector, b.Spec.NodeSelector) && equality.Semantic.DeepEqual(required(a), required(b))
}

func (p *pool) goesElsewhere() bool { return len(p.nodes) > 0 && p.nodes[0].goesElsewhere }

func (d *decision) hasOtherAutoscaler() bool {
	return slices.ContainsFunc(d.Nodes, func(node snapshot.Node) bool {
		// EKS runs the autoscaler of its Auto Mode out of sight.
		return node.Info.Node().Labels[labelComputeType] == "auto" || slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
			return protection.IsReady(pod) && (pod.Labels[karpenter.LabelApp] == karpenter.App || isClusterAutoscaler(pod))
		})
	})
}

// shouldCloseEarly reports whether a node takes no pods while it waits its turn. Otherwise the pods of each wave would
// land on the nodes of the next, and nobody would buy for them. It stays open while it may be the only place for some.
func (d *decision) shouldCloseEarly(node *Candidate) bool {
	return !node.Awaited && !node.pool.isStranded && node.hold.IsNone() && node.held.IsNone() && !slices.Contains(
		[]string{v1alpha1.ReasonNeedsMortise, v1alpha1.ReasonNoRoom, v1alpha1.ReasonMoveDropped}, d.result.Stays[node.Claim.Name].Reason)
}

// haveArrived reports whether the nodes of a move that its pods have left may go. If a successor gets no node the move
// fails, so that it can come back.
func (p *Pass) haveArrived(nodes []*Candidate, state *progress) bool {
	pool := nodes[0].pool
	if !nodes[0].goesElsewhere || pool.roll == nil || pool.roll.Wave == nil || !slices.Contains(pool.roll.Wave.NodeClaims, nodes[0].Claim.Name) {
		return true
	}
	found := p.movedPods(pool)
	if late := found.unready; late != nil {
		state.settled = p.Now
		if !p.isPast(late.CreationTimestamp.Add(handover.OtherAutoscalerWait)) {
			return false
		}
		if late.Spec.NodeName == "" {
			why := fmt.Sprintf("the moved pod %s got no other node within %s", klog.KObj(late), handover.OtherAutoscalerWait)
			state.failure, state.rest = why, workloadRest
			p.write(nil, func(ctx context.Context, c *writes.Client) error {
				return handover.LeaveAlone(ctx, c.Kube, late, why, p.Now.Add(strandedRest))
			})
		}
		// One that has a node has no use for this one, and halts the roll.
		return late.Spec.NodeName != ""
	}
	// A StatefulSet makes a successor only once the pod has stopped.
	if state.settled = cmp.Or(state.settled, p.Now); slices.ContainsFunc(nodes, func(node *Candidate) bool { return node.isChanging }) {
		state.settled = p.Now
	}
	return found.ready >= int(pool.roll.Wave.Pods) || p.isPast(state.settled.Add(successorsWait))
}
