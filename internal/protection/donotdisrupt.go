// Package protection reads what shields a pod or a node from disruption: annotations, PodDisruptionBudgets and local data.
package protection

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

var (
	podAnnotations  = []string{v1alpha1.AnnotationDoNotDisrupt, "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"}
	nodeAnnotations = []string{v1alpha1.AnnotationDoNotDisrupt, "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-consolidate"}
)

// AnnotationSafeToEvict is Cluster Autoscaler's.
const AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// IsUnsafeToEvict reports whether that annotation keeps a pod where it is.
func IsUnsafeToEvict(pod *corev1.Pod) bool {
	safe := pod.Annotations[AnnotationSafeToEvict]
	return safe == "false" || safe == "on-completion"
}

// OptsIn reports whether a pod gives up the protections that it would have unasked.
func OptsIn(pod *corev1.Pod) bool {
	return pod.Annotations[v1alpha1.AnnotationDoNotDisrupt] == "false" || pod.Annotations[AnnotationSafeToEvict] == "true"
}

// DoNotDisrupt reports whether a pod is protected now, and until when if the
// protection has a known end. An annotation's value is "true", or a duration
// counted from the pod's start. A value that cannot be read is
// taken for "true", since whoever wrote it meant to protect something.
func DoNotDisrupt(pod *corev1.Pod, now time.Time) (protected bool, until time.Time) {
	key, until := longest(podAnnotations, pod.Annotations, pod.Status.StartTime, now)
	return key != "", until
}

// AnnotationScaleDownDisabled is Cluster Autoscaler's.
const AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// OfNode is the same for a node, counted from its creation. It returns the annotation that protects it, or "".
func OfNode(node *corev1.Node, now time.Time) (key string, until time.Time) {
	if node.Annotations[AnnotationScaleDownDisabled] == "true" {
		return AnnotationScaleDownDisabled, time.Time{}
	}
	return longest(nodeAnnotations, node.Annotations, &node.CreationTimestamp, now)
}

func longest(keys []string, annotations map[string]string, start *metav1.Time, now time.Time) (found string, until time.Time) {
	for _, key := range keys {
		value, ok := annotations[key]
		if !ok {
			continue
		}
		length, err := time.ParseDuration(value)
		if strings.EqualFold(value, "false") || err == nil && length <= 0 {
			continue
		}
		if err != nil || start == nil {
			return key, time.Time{}
		}
		if end := start.Add(length); end.After(now) && end.After(until) {
			found, until = key, end
		}
	}
	return found, until
}

// Unreadable returns the key of a pod's annotation whose value is a mistake, or "".
func Unreadable(pod *corev1.Pod) string { return mistaken(podAnnotations, pod.Annotations) }

// UnreadableOnNode is the same for a node.
func UnreadableOnNode(node *corev1.Node) string { return mistaken(nodeAnnotations, node.Annotations) }

func mistaken(keys []string, annotations map[string]string) string {
	for _, key := range keys {
		if value, ok := annotations[key]; ok && value != "true" && !strings.EqualFold(value, "false") {
			if _, err := time.ParseDuration(value); err != nil {
				return key
			}
		}
	}
	return ""
}
