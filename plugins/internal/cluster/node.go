package cluster

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Node is a node of the snapshot with the seats that are held on it, in one View.
type Node struct {
	snapshot.Node
	Host seats.Host
	// Seats are those held here, with the pods that they serve now.
	Seats []*Seating
}

// IsOnTrial reports whether the loss of a seat would mean that the node has failed to start.
func (n *Node) IsOnTrial(seat *seats.Seat) bool {
	return n.Claim != nil && !n.IsInService() && !n.IsOverdue(seat.Made)
}

// Obstacle is what keeps a seat's pods off a node that may yet take them.
type Obstacle struct {
	// Unopened is also set, with Gang, while the seat waits only for the rest of its pods' gang.
	Unopened, Gang bool
	Taint          *corev1.Taint
	Resource       corev1.ResourceName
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
	case o.Resource != "":
		return fmt.Sprintf("does not offer %s, which usually means that its device plugin is not running there", o.Resource)
	default:
		return "is starting"
	}
}

// obstacleTo is only for deciding when to try a pod and what to tell it; the filters judge.
func (n *Node) obstacleTo(logger klog.Logger, seat *seats.Seat, pod *corev1.Pod) Obstacle {
	if !n.IsOpen() || metav1.HasAnnotation(n.Real.ObjectMeta, v1alpha1.AnnotationAwaitedDaemons) {
		return Obstacle{Unopened: true}
	}
	if pod != nil {
		taint, blocked := corehelpers.FindMatchingUntoleratedTaint(logger, n.Real.Spec.Taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
			return t.Effect != corev1.TaintEffectPreferNoSchedule
		}, true)
		if blocked {
			lasting := taints.TaintKeyExists(n.Info.Node().Spec.Taints, taint.Key)
			// These two linger for a moment in every start, and are not worth a word to the pod.
			if !lasting && (taint.Key == corev1.TaintNodeUnschedulable || taint.Key == corev1.TaintNodeNotReady) {
				return Obstacle{Unopened: true}
			}
			return Obstacle{Taint: &taint, Lasting: lasting}
		}
	}
	if n.Claim == nil {
		return Obstacle{}
	}
	for _, name := range slices.Sorted(maps.Keys(seat.Each)) {
		offered, expected := n.Real.Status.Allocatable[name], n.Claim.Spec.Allocatable[name]
		if seat.Each[name] > 0 && offered.IsZero() && !expected.IsZero() {
			planned := n.Info.Node().Status.Allocatable[name]
			return Obstacle{Resource: name, Lasting: planned.IsZero()}
		}
	}
	return Obstacle{}
}
