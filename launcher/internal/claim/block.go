package claim

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// longestStop bounds how much of a pod's grace period brings its node's drain forward.
const longestStop = time.Hour

// followBlock keeps up to date when a capacity block's node is taken back, and interrupts the claim in time for that.
// It reports whether it has changed the claim, which then comes back.
func (c *Controller) followBlock(ctx context.Context, claim *v1alpha1.NodeClaim) (changed bool, _ error) {
	if claim.Status.ReservationID == "" {
		return false, nil
	}
	// The block may have been extended while no launcher ran. The class's look-up brings the claim back.
	class := c.Classes.Get(claim.Spec.NodeClass)
	if class == nil {
		return false, nil
	}
	if reclaim := class.ReclaimTime(claim.Status.ReservationID); reclaim != nil && !reclaim.Equal(claim.Status.ReclaimTime) {
		return true, kube.IgnoreGone(c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) { moveReclaim(claim, reclaim) }))
	}
	reclaim := claim.Status.ReclaimTime
	// Past that time EC2 ends the instance itself, unless there is an extension that the look-up has missed.
	if reclaim == nil || time.Now().After(reclaim.Time) || claim.DeletionTimestamp != nil || kube.IsInterrupted(claim) {
		return false, nil
	}
	if left := time.Until(drainTime(reclaim.Time, c.Cluster.PodsOn(claim.Status.NodeName))); left > 0 {
		c.starting.AddAfter(claim.Name, left)
		return false, nil
	}
	return true, kube.IgnoreGone(c.Cluster.UpdateStatus(ctx, claim.Name, endBlock))
}

func endBlock(claim *v1alpha1.NodeClaim) {
	ending := pricing.BlockEnding(claim.Status.ReservationID, claim.Status.ReclaimTime.Time)
	kube.Interrupt(claim, ending.Reason, ending.Message, claim.Status.ReclaimTime.Time)
}

// moveReclaim cannot call off a drain that has begun, but gives the pods that are still there until the new end.
func moveReclaim(claim *v1alpha1.NodeClaim, reclaim *metav1.Time) {
	claim.Status.ReclaimTime = reclaim
	if kube.Condition(claim, v1alpha1.ConditionInterrupted).Reason == v1alpha1.ReasonCapacityBlockEnding {
		claim.Status.InterruptionTime = nil
		endBlock(claim)
	}
}

// drainTime returns when the drain of a block's node must begin. That is when the block closes, so that no successor
// lands on another of its nodes, or sooner if a pod is slow to stop. A pod that started too late for that does not
// count, or a slow pod's successors would have one node drained after another.
func drainTime(reclaim time.Time, pods []*corev1.Pod) time.Time {
	start := reclaim.Add(-nodeclass.BlockClosesBefore)
	for _, pod := range pods {
		if workloads.IsFinished(pod) || kube.DaemonSetOf(pod) != "" || pod.Status.StartTime == nil {
			continue
		}
		grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		at := reclaim.Add(-workloads.DefaultPatience - time.Duration(min(grace, int64(longestStop.Seconds())))*time.Second)
		if at.Before(start) && pod.Status.StartTime.Time.Before(at) {
			start = at
		}
	}
	return start
}
