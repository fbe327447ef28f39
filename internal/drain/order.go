package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// stuckAfter is how long past the end of its grace period a pod is still waited for.
// Beyond that a finalizer or a dead kubelet holds it, and its containers are not running.
const stuckAfter = time.Minute

// wave is a pod's turn. A wave starts when the pods of the one before are gone.
type wave int

const (
	ordinaryWorkloads wave = iota
	criticalWorkloads
	daemons
	criticalDaemons
	noWave
)

func waveOf(pod *corev1.Pod) wave {
	turn := ordinaryWorkloads
	if isDaemon(pod) {
		turn = daemons
	}
	if class := pod.Spec.PriorityClassName; class == "system-cluster-critical" || class == "system-node-critical" {
		turn++
	}
	return turn
}

func firstWave(pods []*corev1.Pod) wave {
	first := noWave
	for _, pod := range pods {
		first = min(first, waveOf(pod))
	}
	return first
}

// needsDraining is false for a pod that has stopped, or that no eviction can stop.
func needsDraining(pod *corev1.Pod, now time.Time) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	stuck := pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Add(stuckAfter))
	return !static && !stuck && !workloads.IsFinished(pod)
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	if seconds := pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return corev1.DefaultTerminationGracePeriodSeconds * time.Second
}

// Deadline returns when a deleted claim's drain must be over, or the zero time if it may take any time.
func Deadline(claim *v1alpha1.NodeClaim) time.Time {
	var deadline time.Time
	// A block's drain begins as early as it does for the sake of its pods.
	interrupted := ptr.Deref(meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionInterrupted), metav1.Condition{})
	if period, finite := claim.Spec.TerminationGracePeriod.Finite(); finite && interrupted.Reason != v1alpha1.ReasonCapacityBlockEnding {
		deadline = claim.DeletionTimestamp.Add(period)
	}
	for _, at := range []*metav1.Time{claim.Status.InterruptionTime, claim.Status.ReclaimTime} {
		if at != nil && (deadline.IsZero() || at.Time.Before(deadline)) {
			deadline = at.Time
		}
	}
	return deadline
}
