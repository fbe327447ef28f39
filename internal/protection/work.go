package protection

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// HasWork reports whether a pod is waited for because evicting it would lose its work.
func HasWork(pod *corev1.Pod) bool {
	return workloads.RunsToCompletion(pod) && pod.DeletionTimestamp == nil && !OptsIn(pod)
}

// AwaitsWork reports whether the drain of a claim leaves such a pod to finish, up to its deadline. It does
// not when a person has asked for the node, when the node is faulty, or when EC2 is about to take it: a
// successor that starts sooner is then worth more.
func AwaitsWork(claim *v1alpha1.NodeClaim, pod *corev1.Pod, now time.Time) bool {
	if at := claim.Status.InterruptionTime; at != nil {
		return HasWork(pod) && at.Sub(now) > workloads.DefaultPatience
	}
	_, hasDeadline := claim.Spec.TerminationGracePeriod.Finite()
	return HasWork(pod) && hasDeadline && claim.Spec.Move != nil && claim.Spec.Move.Reason != v1alpha1.MoveUnhealthy
}

// AwaitsJobs reports whether a node has been closed to new pods, so that its Jobs can come to an end.
func AwaitsJobs(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationAwaitsJobsSince)
}
