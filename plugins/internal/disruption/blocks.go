package disruption

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// shortestStay is how long a capacity block must still last for pods to be moved into it.
const shortestStay = 2 * time.Hour

// mindBlocks confines a move that can wait, where capacity blocks are concerned.
func (d *decision) mindBlocks(q question, variant *snapshot.Snapshot) {
	if len(q.nodes) == 0 || slices.Contains(cannotWait, q.reason) {
		return
	}
	d.avoidEndingBlocks(variant)
	// A new image is no reason to pay for a GPU node while its slot in the block stands empty.
	if q.reason != v1alpha1.MoveDrifted ||
		!slices.ContainsFunc(q.nodes, func(node *Candidate) bool { return node.Claim.Status.ReclaimTime != nil }) {
		return
	}
	for i := range variant.Pools {
		variant.Pools[i].Block(snapshot.Block{
			Message:   "a node of a capacity block is replaced only by one that is paid for too",
			Offerings: func(_ string, o v1alpha1.Offering) bool { return o.ReservationID == "" },
		})
	}
}

var cannotWait = []v1alpha1.MoveReason{v1alpha1.MoveRebalance, v1alpha1.MoveUnhealthy, v1alpha1.MoveRequested}

// avoidEndingBlocks keeps pods from being moved to where they would soon be evicted again, whatever protects them.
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
