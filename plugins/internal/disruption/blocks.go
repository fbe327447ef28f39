package disruption

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// shortestStay is how long a capacity block must still last for pods to be moved into it to save money.
const shortestStay = 2 * time.Hour

// avoidEndingBlocks keeps a saving from moving pods to where they would soon be evicted again, whatever protects them.
func (d *decision) avoidEndingBlocks(variant *snapshot.Snapshot) {
	endsSoon := func(reclaim *metav1.Time) bool { return reclaim != nil && reclaim.Sub(d.Now) < shortestStay }
	for i := range variant.Nodes {
		if node := &variant.Nodes[i]; node.Claim != nil && endsSoon(node.Claim.Status.ReclaimTime) {
			node.Closed = true
		}
	}
	isEnding := func(o v1alpha1.Offering) bool { return endsSoon(o.ReclaimTime) }
	hasEnding := func(t v1alpha1.InstanceType) bool { return slices.ContainsFunc(t.Offerings, isEnding) }
	for i := range variant.Pools {
		// Each trial comes here, so the catalog of a class that selects no reservation is not searched.
		if pool := &variant.Pools[i]; pool.Class != nil && len(pool.Class.Spec.CapacityReservationSelectorTerms) > 0 &&
			slices.ContainsFunc(pool.InstanceTypes, hasEnding) {
			pool.Block(snapshot.Block{
				Message:   "its capacity block ends too soon to move pods into",
				Offerings: func(_ string, o v1alpha1.Offering) bool { return isEnding(o) },
			})
		}
	}
}
