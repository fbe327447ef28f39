package provisioning

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// spoiledLimit is how many young nodes in a row may cease to serve the same pods before that is no coincidence.
	spoiledLimit = 3
	// spoiledMemory outlasts a breaker's longest pause.
	spoiledMemory = time.Hour
)

var serviceMessages = map[string]string{
	v1alpha1.ReasonInService:       "The node has started, and is never removed as a failed launch",
	v1alpha1.ReasonPartlyInService: "The node has served some of its pods, and is never removed as a failed launch",
}

// recordService notes on their claims which nodes have served, so that no leader takes one for a failed launch.
func (r *round) recordService(ctx context.Context) error {
	var advanced []*cluster.Node
	for _, node := range r.view.Nodes {
		// A seat that is held after the deadline puts no node on trial, so an old node without seats needs no write.
		if node.Claim == nil || node.Leaving || !node.IsOpen() || node.IsInService() ||
			(len(node.Seats) == 0 && node.IsOverdue(r.view.Now)) {
			continue
		}
		if service := r.serviceOf(node); service != "" && service != node.Service() {
			advanced = append(advanced, node)
		}
	}
	return writes.Each(ctx, advanced, func(ctx context.Context, node *cluster.Node) error {
		reason := r.serviceOf(node)
		return r.Cluster.SetClaimCondition(ctx, node.Claim, metav1.Condition{
			Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionFalse, Reason: reason, Message: serviceMessages[reason],
		})
	})
}

// serviceOf says how far an open node is seen to have come. A pending pod shows that only by being bound.
func (r *round) serviceOf(node *cluster.Node) string {
	claim, present := node.Claim, node.Real.Spec.Taints
	serves := len(node.Workloads()) > 0 || (len(node.Seats) == 0 && !slices.ContainsFunc(present, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && !taints.TaintExists(claim.Spec.Taints, &t)
	}))
	starts := slices.ContainsFunc(present, func(t corev1.Taint) bool { return snapshot.IsStartupTaint(claim, t) })
	for _, seating := range node.Seats {
		switch {
		case len(seating.Waiters) == 0:
		case seating.Obstacle.IsNone():
			serves = serves || r.heldUp.Has(seating.Seat.Key) || !slices.ContainsFunc(seating.Waiters, cluster.Waiter.IsPending)
		default:
			serves, starts = serves || seating.Obstacle.Gang, true
		}
	}
	switch {
	case !serves:
		return ""
	case starts:
		return v1alpha1.ReasonPartlyInService
	default:
		return v1alpha1.ReasonInService
	}
}

type streak struct {
	nodes int
	last  time.Time
}

// spoiledInARow stops the loop of purchases that would follow if something tainted every node soon after it had started.
func (r *round) spoiledInARow(lapses []lapse) (failures []failure) {
	maps.DeleteFunc(r.spoiled, func(_ seats.Key, s streak) bool { return r.view.Now.Sub(s.last) > spoiledMemory })
	for _, lost := range lapses {
		node := lost.node
		if !lost.isSpoiled || node.Claim == nil || !node.IsInService() || node.IsOverdue(r.view.Now) || len(node.Workloads()) > 0 {
			continue
		}
		key := r.Cluster.Keys.Of(lost.pods[0])
		// Nodes that were bought before the last loss are of one wave with that one.
		if before := r.spoiled[key]; !node.Claim.CreationTimestamp.Time.Before(before.last.Truncate(time.Second)) {
			r.spoiled[key] = streak{before.nodes + 1, r.view.Now}
		}
		if count := r.spoiled[key].nodes; count >= spoiledLimit {
			failures = append(failures, failure{node: node, stays: true, Failure: breaker.Failure{
				Claim: node.Claim, Reason: v1alpha1.ReasonNodeRefusesPods,
				Message: fmt.Sprintf("%d new nodes in a row were lost soon after they started: %s", count, r.refusalMessage(lost)),
			}})
		}
	}
	return failures
}
