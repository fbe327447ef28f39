package disruption

// This file has what differs in a move whose pods go to nodes that Mortise neither has nor buys. No seat says that they
// will find room, so the node stays until they have.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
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
	if d.hasOtherAutoscaler() {
		return t, nil
	}
	// With nobody to buy, a pod that must stop before its successor starts would stay down unless there is room.
	var wanted demand.List
	isAtRisk := map[*corev1.Pod]bool{}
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
	for _, unplaced := range plan.Unplaced {
		if isAtRisk[unplaced.Pod] {
			unplaced.Reason, unplaced.Message = v1alpha1.ReasonNoRoom, "no other autoscaler runs, and no node but Mortise's has room for it"
			t.plan.Unplaced = append(t.plan.Unplaced, unplaced)
		}
	}
	return t, nil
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
