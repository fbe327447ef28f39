package planner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// PodsLeftOut counts the unplaced pods, without those that only wanted one of a pool's nodes.
func (r Result) PodsLeftOut() int {
	return len(slices.DeleteFunc(slices.Clone(r.Unplaced), func(u Unplaced) bool { return u.NodeOf != "" }))
}

// WithPods returns a copy of a plan in which some pods stand for others. The rest stay.
func (r Result) WithPods(others map[*corev1.Pod]*corev1.Pod) Result {
	replace := func(pods []*corev1.Pod) []*corev1.Pod {
		replaced := make([]*corev1.Pod, len(pods))
		for i, pod := range pods {
			replaced[i] = cmp.Or(others[pod], pod)
		}
		return replaced
	}
	r.NewNodes, r.Placements, r.Unplaced = slices.Clone(r.NewNodes), slices.Clone(r.Placements), slices.Clone(r.Unplaced)
	for i := range r.NewNodes {
		r.NewNodes[i].Pods = replace(r.NewNodes[i].Pods)
	}
	for i := range r.Placements {
		r.Placements[i].Pods = replace(r.Placements[i].Pods)
	}
	for i, unplaced := range r.Unplaced {
		r.Unplaced[i].Pod = cmp.Or(others[unplaced.Pod], unplaced.Pod)
	}
	r.Relaxed = replace(r.Relaxed)
	return r
}
