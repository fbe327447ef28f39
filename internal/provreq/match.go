package provreq

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
)

// SetsOf returns the places, among some sets of stand-ins, of those that a real pod is most like. Nothing on a pod
// names its set, and its controller, Kueue and webhooks all add to what the template says.
func SetsOf(pod *corev1.Pod, sets [][]*corev1.Pod) (places []int) {
	if len(sets) == 1 {
		return []int{0}
	}
	likenesses := make([]int, len(sets))
	for i, set := range sets {
		likenesses[i] = likeness(pod, set[0])
	}
	for i, best := 0, slices.Max(likenesses); i < len(sets); i++ {
		if likenesses[i] == best {
			places = append(places, i)
		}
	}
	return places
}

// likeness weighs each sign above all that follow it.
func likeness(pod, standIn *corev1.Pod) (score int) {
	own := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	booked := resourcehelper.PodRequests(standIn, resourcehelper.PodResourcesOptions{})
	for _, isSo := range []bool{
		labels.SelectorFromValidatedSet(standIn.Spec.NodeSelector).Matches(labels.Set(pod.Spec.NodeSelector)),
		equality.Semantic.DeepEqual(pod.Spec.ResourceClaims, standIn.Spec.ResourceClaims),
		hasContainersOf(pod, standIn),
		equality.Semantic.DeepEqual(own, booked),
		maps.Equal(pod.Spec.NodeSelector, standIn.Spec.NodeSelector),
		equality.Semantic.DeepEqual(pod.Spec.Affinity, standIn.Spec.Affinity),
		labels.SelectorFromValidatedSet(standIn.Labels).Matches(labels.Set(pod.Labels)),
		equality.Semantic.DeepEqual(pod.Spec.Tolerations, standIn.Spec.Tolerations),
	} {
		if score *= 2; isSo {
			score++
		}
	}
	return score
}

// hasContainersOf is true too for a pod that has been given a sidecar.
func hasContainersOf(pod, standIn *corev1.Pod) bool {
	return !slices.ContainsFunc(standIn.Spec.Containers, func(wanted corev1.Container) bool {
		return !slices.ContainsFunc(pod.Spec.Containers, func(own corev1.Container) bool {
			return equality.Semantic.DeepEqual(own.Resources.Requests, wanted.Resources.Requests)
		})
	})
}
