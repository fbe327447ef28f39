package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// workloadRest is how long a workload is left alone after its move has failed.
// The cause is seldom quick to mend, and each try may launch a replacement.
const workloadRest = time.Hour

// departing is a move whose pods may leave now.
type departing struct {
	nodes   []*Candidate
	leaving []handover.Departure
	*progress
	// hasCanary is true while one of its successors that start first is on its way.
	hasCanary bool
}

// seeOff takes the pods of the departing moves one step further, each workload's across all of them. The next pass
// drops the moves that fail.
//
// Successors that start first go before the others, since they show at no
// risk whether pods run on the new nodes, and a dropped move has then cost no downtime.
func (p *Pass) seeOff() {
	byNode, isDraining := map[string]*Candidate{}, map[workloads.Name]bool{}
	moveOf := map[string]*departing{}
	for _, move := range p.departing {
		for _, node := range move.nodes {
			byNode[node.Name()], moveOf[node.Name()] = node, move
		}
	}
	for i := 0; len(byNode) > 0 && i < len(p.Nodes); i++ {
		for j := 0; p.Nodes[i].Draining && j < len(p.Nodes[i].Pods); j++ {
			name := workloads.NameOf(p.Nodes[i].Pods[j])
			isDraining[name] = isDraining[name] || protection.IsReady(p.Nodes[i].Pods[j])
		}
	}
	var first, rest [][]handover.Departure
	for _, leaving := range handover.ByWorkload(departuresOf(p.departing)) {
		startsFirst := slices.ContainsFunc(leaving, func(d handover.Departure) bool {
			return d.Obstacle == "" || handover.IsReleased(d.Pod)
		})
		// The launcher is pacing this workload, and two programs must not both take its last spare pod.
		if isDraining[workloads.NameOf(leaving[0].Pod)] {
			leaving = held(leaving)
		}
		if startsFirst {
			first = append(first, leaving)
		} else {
			rest = append(rest, leaving)
		}
	}
	// advance changes the Decider's memory, which nothing else does until a pass's writes have ended.
	advance := func(ctx context.Context, c *writes.Client, all [][]handover.Departure) error {
		outcomes, err := p.advance(ctx, c, all)
		for i, outcome := range outcomes {
			if pod := all[i][0].Pod; outcome.Failure == "" && isStill(outcome.Outcome) && p.holdsUpRollout(pod) {
				outcome.Failure = "the rollout of " + workloads.NameOf(pod).String() + " waits for it to move, and uses the surge that it needs"
			}
			for _, departure := range all[i] {
				move := moveOf[departure.Pod.Spec.NodeName]
				if move.hasCanary = move.hasCanary || departure.Obstacle == "" && !outcome.IsRefused; outcome.Failure != "" {
					move.failure, move.rest = fmt.Sprintf("pod %s is kept, since %s", klog.KObj(departure.Pod), outcome.Failure), outcome.rest
				}
			}
			for _, waiting := range outcome.Waiting {
				serving, name := &byNode[waiting.Pod.Spec.NodeName].memory.serving, klog.KObj(waiting.Pod).String()
				*serving = min(cmp.Or(*serving, name), name)
			}
		}
		return err
	}
	if len(byNode) > 0 {
		p.write(nil, func(ctx context.Context, c *writes.Client) error {
			for _, node := range byNode {
				node.memory.serving = ""
			}
			err := advance(ctx, c, first)
			for i := range rest {
				rest[i] = slices.DeleteFunc(rest[i], func(d handover.Departure) bool {
					return moveOf[d.Pod.Spec.NodeName].hasCanary || moveOf[d.Pod.Spec.NodeName].failure != ""
				})
			}
			left := slices.DeleteFunc(rest, func(leaving []handover.Departure) bool { return len(leaving) == 0 })
			return errors.Join(err, advance(ctx, c, left))
		})
	}
}

// isStill reports whether pods wait for their successors to be started, and none has been.
func isStill(step handover.Outcome) bool {
	return len(step.Waiting) > 0 && len(step.Evict)+len(step.Release) == 0 &&
		!slices.ContainsFunc(step.Waiting, func(d handover.Departure) bool { return handover.IsReleased(d.Pod) })
}

// holdsUpRollout reports whether a pod of another revision than one that is to leave cannot take its seat. The plan
// for it has counted on the move.
func (p *Pass) holdsUpRollout(pod *corev1.Pod) bool {
	return slices.ContainsFunc(p.chart.Seatings, func(s *seats.Seating) bool {
		_, wasRejected := p.chart.Rejections[s.Place]
		return (wasRejected || s.IsHeldUp) && s.Served.Has(func(d *demand.Demand) bool {
			return workloads.NameOf(d.Pods[0]) == workloads.NameOf(pod) && workloads.TemplateHash(d.Pods[0]) != workloads.TemplateHash(pod)
		})
	})
}

// outcome is a workload's step, with how long to leave its nodes alone if that has failed.
type outcome struct {
	handover.Outcome
	rest time.Duration
}

// advance takes one step for each of some workloads.
func (p *Pass) advance(ctx context.Context, c *writes.Client, all [][]handover.Departure) ([]outcome, error) {
	outcomes, places := make([]outcome, len(all)), make([]int, len(all))
	for i := range places {
		places[i] = i
	}
	return outcomes, writes.Each(ctx, c, places, func(ctx context.Context, i int) (err error) {
		own := &outcomes[i]
		own.Outcome, err = p.Pacer.Advance(ctx, all[i], p.Now)
		// Once the workload itself says that it is left alone, the others on its nodes need not be.
		if own.Failure != "" && handover.LeaveAlone(ctx, c.Kube, all[i][0].Pod, own.Failure, p.Now.Add(workloadRest)) != nil {
			own.rest = workloadRest
		}
		c.History.Step(own.Outcome, func(pod *corev1.Pod) *v1alpha1.NodeClaim { return p.Node(pod.Spec.NodeName).Claim }, p.Now)
		for _, eviction := range own.Evict {
			pod := eviction.Pod
			metrics.MovedPods.Inc(p.Node(pod.Spec.NodeName).Claim.Spec.NodePool)
			if eviction.Gap != "" {
				c.Events.Eventf(pod, nil, corev1.EventTypeWarning, v1alpha1.ReasonEvictedBeforeSuccessor, writes.Descheduling,
					"%s", writes.EventNote(eviction.Gap))
			}
		}
		return err
	})
}

func departuresOf(all []*departing) (leaving []handover.Departure) {
	for _, move := range all {
		leaving = append(leaving, move.leaving...)
	}
	return leaving
}

// held lets only the handovers that have begun go on, since the drain may be waiting for the surge that they use.
func held(leaving []handover.Departure) []handover.Departure {
	for i := range leaving {
		if !handover.IsReleased(leaving[i].Pod) {
			leaving[i].IsHeld, leaving[i].Obstacle = true, "its workload has pods on a node that is being drained"
		}
	}
	return leaving
}

// giveBack returns the step that undoes the handovers on a node that is not leaving.
// It is the only undoing there is, so it serves a dropped move, a restart and a restored backup alike.
func giveBack(node *Candidate) writes.Step {
	return func(ctx context.Context, c *writes.Client) error {
		if node.Claim != nil {
			if stays, err := isStaying(ctx, c, node); !stays {
				return err
			}
		}
		return writes.Each(ctx, c, node.Pods, func(ctx context.Context, pod *corev1.Pod) error {
			if !isOut(pod) {
				return nil
			}
			if err := handover.GiveBack(ctx, c.Kube, pod); !apierrors.IsConflict(err) {
				return err
			}
			return nil
		})
	}
}

func isOut(pod *corev1.Pod) bool { return handover.IsReleased(pod) && pod.DeletionTimestamp == nil }
