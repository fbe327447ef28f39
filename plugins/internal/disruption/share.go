package disruption

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/share"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// shortFor outlasts the moments in which a pod on demand has gone and its successor has not come.
const shortFor = 10 * time.Second

// markShortShares finds just enough spot nodes whose pods, once moved, would give their workloads their share on demand again.
func (d *decision) markShortShares() {
	anyPool := slices.ContainsFunc(d.pools, func(p *pool) bool { return p.NodePool.Spec.MinOnDemand != nil })
	counts := map[string]share.Count{}
	count := func(pod *corev1.Pod, isOnDemand bool) {
		if !anyPool && !metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.AnnotationMinOnDemand) {
			return
		}
		if owner := controllerOf(pod); owner != "" && pod.Spec.SchedulerName == d.Scheduler && seats.HasSuccessor(pod) {
			sum := counts[owner]
			if sum.Replicas++; isOnDemand {
				sum.OnDemand++
			}
			counts[owner] = sum
		}
	}
	for _, node := range d.nodes {
		if node.Leaving {
			continue
		}
		isOnDemand := !share.IsSpot(node.Info.Node())
		for _, info := range node.Info.GetPods() {
			count(info.GetPod(), isOnDemand)
		}
	}
	known := d.shortSince
	if d.shortSince = map[string]time.Time{}; len(counts) == 0 {
		return
	}
	// A pending pod is the first to make up what is lacking.
	for _, pod := range d.Pending {
		count(pod, true)
	}
	spot := slices.DeleteFunc(slices.Clone(d.nodes), func(node *candidate) bool { return node.pool == nil || node.Leaving || !share.IsSpot(node.Real) })
	slices.SortStableFunc(spot, func(a, b *candidate) int { return cmp.Compare(a.burden, b.burden) })
	for _, node := range spot {
		isLacking := func(pod *corev1.Pod) bool {
			return share.For(pod, node.pool.NodePool).Lacks(counts[controllerOf(pod)]) > 0
		}
		at := slices.IndexFunc(node.pods, isLacking)
		if at < 0 {
			continue
		}
		owner := controllerOf(node.pods[at])
		if d.shortSince[owner] = cmp.Or(known[owner], d.Now); !d.hasCome(d.shortSince[owner].Add(shortFor)) {
			continue
		}
		node.markDue(v1alpha1.MoveSpotShare, owner+" has too few replicas on demand")
		// If it cannot go, another must.
		if !first(node.protection, d.protectedPods(node, v1alpha1.MoveSpotShare)).IsNone() {
			continue
		}
		for _, pod := range node.pods {
			if sum := counts[controllerOf(pod)]; isLacking(pod) {
				counts[controllerOf(pod)] = share.Count{Replicas: sum.Replicas, OnDemand: sum.OnDemand + 1}
			}
		}
	}
}
