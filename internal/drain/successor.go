package drain

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// successorInterval is how often a drain looks whether successors, which are on other nodes, have become Ready.
const successorInterval = time.Second

// departure returns how a workload's pod leaves, and what blocks it, as the end of a sentence about the pod.
// A move has seen most pods off before its drain begins; an interruption or a deletion by hand has not.
func (d *Drainer) departure(claim *v1alpha1.NodeClaim, pod *corev1.Pod, budgets protection.Budgets, mustWait bool, now time.Time) (_ handover.Departure, blocker string) {
	workload := d.cluster.Controllers.Of(pod)
	leaving := handover.Departure{
		Pod: pod, Urgency: handover.Draining, Budgets: budgets.Selecting(pod),
		Obstacle:      cmp.Or(handover.Obstacle(pod, workload, d.cluster.VolumeClaims), handover.ObstacleIn(claim.Spec.Move, pod)),
		IsTied:        handover.IsTied(pod, workload, d.cluster.VolumeClaims),
		GoesElsewhere: claim.Spec.Move != nil && claim.Spec.Move.Reason == v1alpha1.MoveLeave,
	}
	if deadline := Deadline(claim); !deadline.IsZero() && deadline.Add(-gracePeriod(pod)).Sub(now) <= workloads.DefaultPatience {
		leaving.Urgency = handover.Imminent
	}
	// Whatever holds a pod holds its successor too, since that would let it go, unless it asks for one or must go soon anyway.
	startsAnyway := leaving.Urgency == handover.Imminent
	switch isProtected, _ := protection.DoNotDisrupt(pod, now); {
	case isProtected:
		blocker = "is annotated do-not-disrupt"
	case protection.AwaitsWork(claim, pod, now):
		blocker = "would lose its work, so it may run until the drain's deadline"
	default:
		blocker = leaving.Budgets.Refusal(pod)
		startsAnyway = startsAnyway || !mustWait && handover.IsAsked(pod) && leaving.Budgets.IsMet()
	}
	if leaving.IsHeld = mustWait || blocker != ""; leaving.IsHeld && !startsAnyway {
		leaving.Obstacle = "it may not leave yet"
	}
	return leaving, blocker
}

// seeOff takes some pods one step further, and returns the removals that it tried and the pods that serve on.
func (d *Drainer) seeOff(
	ctx context.Context, claim *v1alpha1.NodeClaim, departures []handover.Departure, now time.Time,
) (tried []removal, serving []*corev1.Pod, _ error) {
	groups := handover.ByWorkload(departures)
	outcomes, errs := make([]handover.Outcome, len(groups)), make([]error, len(groups))
	workqueue.ParallelizeUntil(ctx, d.cluster.Workers, len(groups), func(i int) {
		outcomes[i], errs[i] = d.cluster.Pacer.Advance(ctx, groups[i], now)
	})
	for i, outcome := range outcomes {
		d.cluster.History.Step(outcome, func(*corev1.Pod) *v1alpha1.NodeClaim { return claim }, now)
		for _, eviction := range outcome.Evict {
			if tried = append(tried, removal{pod: eviction.Pod}); eviction.Gap != "" {
				d.cluster.Events.Event(eviction.Pod, corev1.EventTypeWarning, v1alpha1.ReasonEvictedBeforeSuccessor, eviction.Gap)
			}
		}
		for _, departure := range groups[i] {
			if err := outcome.Refusals[departure.Pod.UID]; err != nil {
				tried = append(tried, removal{pod: departure.Pod, err: err})
			}
		}
		for _, waiting := range outcome.Waiting {
			if !waiting.IsHeld || waiting.Obstacle == "" && waiting.Urgency < handover.Imminent {
				serving = append(serving, waiting.Pod)
			}
		}
	}
	return tried, serving, errors.Join(errs...)
}
