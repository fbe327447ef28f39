// Package handover takes a workload's pods off leaving nodes at the pace of its own rollout.
//
// Where a successor can start first, the pod is released: it loses the label by which its
// ReplicaSet counts it, and keeps those by which Services and PodDisruptionBudgets select it.
// The ReplicaSet then makes a successor. All that is known of a handover is on the released
// pod, so any process can finish or undo it. Other pods are evicted a few at a time.
package handover

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// IsAsked reports whether a pod insists on a handover, even in a way that cannot be met.
func IsAsked(pod *corev1.Pod) bool {
	value, isSet := pod.Annotations[v1alpha1.AnnotationSuccessorFirst]
	return isSet && value != "false"
}

// IsReleased reports whether a pod's handover has begun.
func IsReleased(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelReleased] != "" }

// ReleaseTime returns when a pod was released, or the zero time.
func ReleaseTime(pod *corev1.Pod) time.Time {
	released, _ := time.Parse(time.RFC3339, pod.Annotations[v1alpha1.AnnotationReleaseTime])
	return released
}

// askedPatience returns how long a pod gives its successor, or zero if it does not say.
func askedPatience(pod *corev1.Pod) time.Duration {
	length, _ := time.ParseDuration(pod.Annotations[v1alpha1.AnnotationSuccessorFirst])
	return max(length, 0)
}

// Obstacle says why a pod's successor cannot start before the pod is evicted, or returns "".
func Obstacle(pod *corev1.Pod, workload workloads.Workload, claims corelisters.PersistentVolumeClaimLister) string {
	switch value := pod.Annotations[v1alpha1.AnnotationSuccessorFirst]; {
	case IsReleased(pod):
		return ""
	case value == "false":
		return fmt.Sprintf(`it is annotated %s="false"`, v1alpha1.AnnotationSuccessorFirst)
	case IsAsked(pod) && value != "true" && askedPatience(pod) == 0:
		return fmt.Sprintf(`its value %.32q is neither "true" nor a duration such as "30m"`, value)
	case !workload.IsDeployment:
		return "it is not a Deployment's pod"
	case workload.MaxSurge == 0 && !IsAsked(pod):
		return "its Deployment's strategy allows no surge"
	}
	if names := unsharedClaims(pod.Namespace, &pod.Spec, claims); len(names) > 0 {
		return "only one node at a time can mount its PersistentVolumeClaim " + names[0]
	}
	if name := namedResourceClaim(pod); name != "" {
		return "the devices of its ResourceClaim " + name + " are on one node until no pod uses them"
	}
	return ""
}

// DeploymentName is how a Move's EvictedFirst names a pod's Deployment.
func DeploymentName(pod *corev1.Pod) string { return pod.Namespace + "/" + workloads.NameOf(pod).Name }

// ObstacleIn says so if a move, which may be nil, has found that a pod must go before its successor starts.
func ObstacleIn(move *v1alpha1.Move, pod *corev1.Pod) string {
	if move == nil || IsAsked(pod) || IsReleased(pod) || !slices.Contains(move.EvictedFirst, DeploymentName(pod)) {
		return ""
	}
	return "its successor cannot run beside it"
}

// IsTied reports whether all of a workload's replicas use a volume or devices that only one node can,
// so that none moves without the others.
func IsTied(pod *corev1.Pod, workload workloads.Workload, claims corelisters.PersistentVolumeClaimLister) bool {
	if workload.Replicas <= 1 || workload.Template == nil {
		return false
	}
	return namedResourceClaim(pod) != "" || slices.ContainsFunc(unsharedClaims(pod.Namespace, &workload.Template.Spec, claims),
		func(name string) bool { return slices.Contains(unsharedClaims(pod.Namespace, &pod.Spec, claims), name) })
}

// namedResourceClaim returns one that a pod's successor would share with it, or "".
func namedResourceClaim(pod *corev1.Pod) string {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return *claim.ResourceClaimName
		}
	}
	return ""
}

func unsharedClaims(namespace string, spec *corev1.PodSpec, claims corelisters.PersistentVolumeClaimLister) (names []string) {
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := claims.PersistentVolumeClaims(namespace).Get(volume.PersistentVolumeClaim.ClaimName)
		if err != nil || !slices.ContainsFunc(claim.Spec.AccessModes, isShared) {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func isShared(mode corev1.PersistentVolumeAccessMode) bool {
	return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
}

// LeavingTaint is on a node whose pods are leaving it.
var LeavingTaint = corev1.Taint{Key: v1alpha1.TaintLeaving, Effect: corev1.TaintEffectNoSchedule}

// ToleratesLeaving reports whether that taint would let a pod be bound.
func ToleratesLeaving(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		return toleration.ToleratesTaint(klog.Background(), &LeavingTaint, true)
	})
}

// LeftAlone says why a pod's workload is not moved, and until when, if the pod carries the mark of a failed move.
func LeftAlone(pod *corev1.Pod, now time.Time) (why string, until time.Time) {
	written, isMarked := pod.Annotations[v1alpha1.AnnotationLeftAloneUntil]
	if !isMarked {
		return "", time.Time{}
	}
	// A time that cannot be read is long ago.
	if until, _ = time.Parse(time.RFC3339, written); !until.After(now) {
		return "", time.Time{}
	}
	return fmt.Sprintf("%s is left alone until %s, since a move of it failed: %s", workloads.NameOf(pod),
		until.UTC().Format(time.RFC3339), pod.Annotations[v1alpha1.AnnotationLeftAloneReason]), until
}
