package provisioning

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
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

// newService returns what a node's claim does not say yet of its service, so that no leader takes it for a failed launch.
func (r *Round) newService(node *snapshot.Node) string {
	held := r.On(node.Host())
	// A seat that is held after the deadline puts no node on trial, so an old node without seats needs no write.
	if !node.IsOpen() || node.IsInService() || len(held) == 0 && node.IsOverdue(r.Now) {
		return ""
	}
	if service := serviceOf(node, held); service != node.Service() {
		return service
	}
	return ""
}

// serviceOf says how far an open node is seen to have come. A pending pod shows that only by being bound.
func serviceOf(node *snapshot.Node, held []*seats.Seating) string {
	serves := len(node.Pods) > 0 || len(held) == 0 && !snapshot.HasUnaskedTaints(node.Claim, node.Real)
	starts := slices.ContainsFunc(node.Real.Spec.Taints, func(t corev1.Taint) bool { return snapshot.IsStartupTaint(node.Claim, t) })
	for _, seating := range held {
		switch {
		case len(seating.Served) == 0:
		case seating.Obstacle.IsNone():
			serves = serves || seating.IsHeldUp || !seating.Served.Has(demand.IsPending)
		default:
			serves, starts = serves || seating.Obstacle.Group, true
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

// countSpoiled stops the loop of purchases that would follow if something tainted every node soon after it had started.
func (r *Round) countSpoiled() {
	maps.DeleteFunc(r.spoiled, func(_ snapshot.Key, s streak) bool { return r.Now.Sub(s.last) > spoiledMemory })
	for _, lost := range r.lapses {
		node := lost.Node
		if !lost.IsSpoiled || node.Claim == nil || !node.IsInService() || node.IsOverdue(r.Now) || len(node.Pods) > 0 {
			continue
		}
		key := r.Keys.Of(lost.Pods[0])
		// Nodes that were bought before the last loss are of one wave with that one.
		if before := r.spoiled[key]; !node.Claim.CreationTimestamp.Time.Before(before.last.Truncate(time.Second)) {
			r.spoiled[key] = streak{before.nodes + 1, r.Now}
		}
		if count := r.spoiled[key].nodes; count >= spoiledLimit {
			message := fmt.Sprintf("%d new nodes in a row were lost soon after they started: %s", count, refusalMessage(lost))
			r.fail(node, breaker.Failure{Reason: v1alpha1.ReasonNodeRefusesPods, Message: message}, true)
		}
	}
}
