package nodeselect

import (
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Untolerated returns the first of some taints that shuts a pod out, or nil.
func Untolerated(pod *corev1.Pod, taints []corev1.Taint) *corev1.Taint {
	isHard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Spec.Tolerations, isHard, true); found {
		return new(taint)
	}
	return nil
}

// Dislikes reports whether one of some taints prefers that a pod go elsewhere.
func Dislikes(pod *corev1.Pod, taints []corev1.Taint) bool {
	isSoft := func(t *corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }
	_, found := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Spec.Tolerations, isSoft, true)
	return found
}
