package disruption

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// unfinished keeps a node that is due to go for a pod whose work would be lost, up to its pool's terminationGracePeriod.
func (d *decision) unfinished(pod *corev1.Pod, node *Candidate, reason v1alpha1.MoveReason) Verdict {
	if !protection.HasWork(pod) || reason == v1alpha1.MoveUnhealthy {
		return Verdict{}
	}
	const wait = "would lose its work, and is given "
	if _, isLimited := node.pool.drainDeadline(); !isLimited {
		return Verdict{v1alpha1.ReasonWaitingForJobs,
			wait + "all the time that it takes, as its NodePool has no terminationGracePeriod"}
	}
	// The drain goes on waiting for it, up to the deadline itself.
	if deadline, hasBegun := node.pool.jobsDeadline(node); hasBegun && d.hasCome(deadline.Add(-node.pool.leadTime(node))) {
		return Verdict{}
	}
	return Verdict{v1alpha1.ReasonWaitingForJobs, wait + "up to its NodePool's terminationGracePeriod to finish"}
}

// jobsDeadline returns when a node stops waiting for its Jobs, and false if it does not wait or may do so for ever.
func (p *pool) jobsDeadline(node *Candidate) (time.Time, bool) {
	since, err := time.Parse(time.RFC3339, node.Real.Annotations[v1alpha1.AnnotationAwaitsJobsSince])
	grace, isLimited := p.drainDeadline()
	return since.Add(grace), err == nil && isLimited
}

// shouldAwaitJobs reports whether a node is to be closed, once the decision has said what keeps it. One that has waited
// stays closed until its turn, or new Jobs would come. It opens again if something else keeps it, since its room is needed.
func (d *decision) shouldAwaitJobs(node *Candidate) bool {
	pool := node.pool
	if node.goesElsewhere {
		return d.shouldCloseEarly(node)
	}
	// While a roll has halted, the old nodes may be the good ones.
	if node.due == "" || node.due == v1alpha1.MoveUnhealthy || !first(node.hold, node.protection).IsNone() ||
		pool.rolling.Reason == v1alpha1.ReasonRollHalted {
		return false
	}
	switch d.result.Stays[node.Claim.Name].Reason {
	case v1alpha1.ReasonWaitingForJobs:
		return true
	case v1alpha1.ReasonDoNotDisrupt, v1alpha1.ReasonUnmovablePod:
		return false
	case "", v1alpha1.ReasonWaitingForRoll, v1alpha1.ReasonRecentlyUsed:
		return protection.AwaitsJobs(node.Real)
	case v1alpha1.ReasonBudget:
		return protection.AwaitsJobs(node.Real) &&
			(pool.budgets.tightest(node.due).cap > 0 || slices.ContainsFunc(node.pods, protection.HasWork))
	}
	return protection.AwaitsJobs(node.Real) && slices.ContainsFunc(node.pods, protection.HasWork)
}

// awaitJobs returns the step that closes a node so that its Jobs can come to an end, or opens it again, or nil if
// it is as it should be. A cordon, unlike a taint, lets daemon pods be replaced during a wait that may take days.
func (p *Pass) awaitJobs(node *Candidate, shouldWait bool) writes.Step {
	if shouldWait == protection.AwaitsJobs(node.Real) && (!shouldWait || node.Real.Spec.Unschedulable) {
		return nil
	}
	return func(ctx context.Context, c *writes.Client) error {
		return c.PatchNode(ctx, node.Real, func(node *corev1.Node) {
			if !shouldWait {
				// A cordon that someone else has set stays.
				node.Spec.Unschedulable = node.Spec.Unschedulable &&
					!metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationCordonedForJobs)
				delete(node.Annotations, v1alpha1.AnnotationAwaitsJobsSince)
				delete(node.Annotations, v1alpha1.AnnotationCordonedForJobs)
				return
			}
			if !protection.AwaitsJobs(node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationAwaitsJobsSince, p.Now.UTC().Format(time.RFC3339))
			}
			if !node.Spec.Unschedulable {
				node.Spec.Unschedulable = true
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationCordonedForJobs, "true")
			}
		})
	}
}
