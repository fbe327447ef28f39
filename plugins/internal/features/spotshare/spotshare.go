// Package spotshare keeps a share of a workload's pods off spot nodes: in plans, in binding, and by moves.
package spotshare

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/share"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// hasShare reports whether a pod's workload must keep some of its pods off the spot nodes of any pool.
func hasShare(pod *corev1.Pod, pools []snapshot.Pool) bool {
	return !share.For(pod, nil).IsNone() ||
		slices.ContainsFunc(pools, func(pool snapshot.Pool) bool { return !share.For(pod, pool.NodePool).IsNone() })
}

// workload is a pod's controller, or the pod itself if it has none.
type workload struct{ namespace, kind, name string }

func workloadOf(pod *corev1.Pod) workload {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return workload{pod.Namespace, owner.Kind, owner.Name}
	}
	return workload{pod.Namespace, "Pod", pod.Name}
}

// byWorkload are of some workloads' pods.
type byWorkload map[workload]share.Count

func (c byWorkload) add(pod *corev1.Pod, isOnDemand bool) {
	if sum, isWanted := c[workloadOf(pod)]; isWanted {
		if sum.Replicas++; isOnDemand {
			sum.OnDemand++
		}
		c[workloadOf(pod)] = sum
	}
}

// addStaying counts those of the pods that pass a test on the nodes that stay.
func (c byWorkload) addStaying(s *snapshot.Snapshot, test func(*corev1.Pod) bool) {
	for i := 0; len(c) > 0 && i < len(s.Nodes); i++ {
		for _, info := range s.Nodes[i].Info.GetPods() {
			if !s.Nodes[i].Leaving && test(info.GetPod()) {
				c.add(info.GetPod(), !snapshot.IsSpot(s.Nodes[i].Info.Node()))
			}
		}
	}
}

// Policy keeps off spot as many of each workload's planned pods as it lacks on demand.
func Policy(all *demand.Collection) {
	planned, sums, ranks := map[workload][]*corev1.Pod{}, byWorkload{}, map[*corev1.Pod]int{}
	for i, d := range all.List {
		if !slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool { return hasShare(pod, all.Pools) }) {
			continue
		}
		own := workloadOf(d.Pods[0])
		planned[own], sums[own] = append(planned[own], d.Pods...), share.Count{Replicas: len(planned[own]) + len(d.Pods)}
		all.List[i].OnDemand = func(pod *corev1.Pod, pool *v1alpha1.NodePool) bool {
			return ranks[pod] < share.For(pod, pool).Lacks(sums[own])
		}
	}
	names := sets.Set[klog.ObjectRef]{}
	for _, pods := range planned {
		// Shorter names first, so that a StatefulSet keeps on demand the ordinals that it gives up last.
		slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name)) })
		for rank, pod := range pods {
			ranks[pod] = rank
			names.Insert(klog.KObj(pod))
		}
	}
	sums.addStaying(all.Snapshot, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !names.Has(klog.KObj(pod)) })
}
