package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// KeptApartBy returns the labels, such as the zone, in which the nodes of two pods must differ. It leaves out the hostname.
func KeptApartBy(a, b *corev1.Pod) []string {
	keys := slices.Concat(keysThatSelect(a, fwk.GetPodAntiAffinityTerms(a.Spec.Affinity), b),
		keysThatSelect(b, fwk.GetPodAntiAffinityTerms(b.Spec.Affinity), a))
	return slices.DeleteFunc(keys, func(key string) bool { return key == corev1.LabelHostname })
}

// JoinsItsSiblings reports whether a pod must run near the other replicas of its workload.
func JoinsItsSiblings(pod *corev1.Pod) bool {
	return len(keysThatSelect(pod, fwk.GetPodAffinityTerms(pod.Spec.Affinity), pod)) > 0
}

func keysThatSelect(holder *corev1.Pod, written []corev1.PodAffinityTerm, pod *corev1.Pod) (keys []string) {
	// The API server has checked the selectors.
	terms, _ := fwk.GetAffinityTerms(holder, written)
	for _, term := range terms {
		if term.Matches(pod, nil) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// SpreadsOverNodes reports whether a pod has a required spread for which every new node is an empty domain.
func SpreadsOverNodes(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == corev1.LabelHostname && c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}
