package seats

import (
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Obstacle is what keeps a seat's pods off a node that may yet take them.
type Obstacle struct {
	// Unopened is also set, with Group, while the seat waits only for the rest of its pods' group.
	Unopened, Group bool
	Taint           *corev1.Taint
	Resource        corev1.ResourceName
	// Claims is true when the devices that the node has published do not satisfy the pods' resource claims.
	Claims bool
	// Lasting is true when the obstacle is no part of starting, so that plans see it too.
	Lasting bool
}

// IsNone reports whether the pods can be tried on the node.
func (o Obstacle) IsNone() bool { return o == Obstacle{} }

// String completes a sentence about the node.
func (o Obstacle) String() string {
	switch {
	case o.Taint != nil:
		return "has the taint " + o.Taint.ToString()
	case devices.IsClass(o.Resource):
		return fmt.Sprintf("has published no device of DeviceClass %s, which usually means that its driver is not running there",
			path.Base(string(o.Resource)))
	case o.Claims:
		return "has published no devices that satisfy the pod's resource claims"
	case o.Resource != "":
		return fmt.Sprintf("does not offer %s, which usually means that its device plugin or driver is not running there", o.Resource)
	default:
		return "is starting"
	}
}

// obstacleTo is only for deciding when to try a pod and what to tell it; the filters judge.
func (c *Chart) obstacleTo(seat *Seating, queue demand.List) Obstacle {
	n := seat.Node
	if !n.IsOpen() || snapshot.AwaitsDaemons(n.Real) {
		return Obstacle{Unopened: true}
	}
	if len(queue) > 0 {
		if taint := nodeselect.Untolerated(queue[0].Pods[0], n.Real.Spec.Taints); taint != nil {
			lasting := taints.TaintKeyExists(n.Info.Node().Spec.Taints, taint.Key)
			// These two linger for a moment in every start, and are not worth a word to the pod.
			if !lasting && (taint.Key == corev1.TaintNodeUnschedulable || taint.Key == corev1.TaintNodeNotReady) {
				return Obstacle{Unopened: true}
			}
			return Obstacle{Taint: taint, Lasting: lasting}
		}
	}
	if n.Claim == nil {
		return Obstacle{}
	}
	for _, name := range slices.Sorted(maps.Keys(seat.Each)) {
		offered, expected := n.Real.Status.Allocatable[name], n.Claim.Spec.Allocatable[name]
		if devices.Needs(name, seat.Each[name]) && offered.IsZero() && !expected.IsZero() {
			planned := n.Info.Node().Status.Allocatable[name]
			return Obstacle{Resource: name, Lasting: planned.IsZero()}
		}
	}
	if len(queue) == 0 || len(queue[0].Pods[0].Spec.ResourceClaims) == 0 {
		return Obstacle{}
	}
	// A move evicts a pod once its successor's seat is open, and counts say nothing of a claim's selectors.
	fits := func(expected []v1alpha1.DeviceGroup) bool {
		return c.onEmptyNodes().Fits(queue[0].Pods[0], devices.Node{Node: n.Real, Expected: expected}) == nil
	}
	if fits(nil) {
		return Obstacle{}
	}
	return Obstacle{Claims: true, Lasting: !slices.ContainsFunc(n.ExpectedDevices(), fits)}
}
