package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Node is a node that exists or is on its way, in one View.
type Node struct {
	Host seats.Host
	// Claim is nil for a node that Mortise did not launch.
	Claim *v1alpha1.NodeClaim
	// Type is what the claim launched, or nil if it has not or the catalog no longer lists it.
	Type *v1alpha1.InstanceType
	// Real is the Node object, and nil until the instance has joined.
	Real *corev1.Node
	// Info is the node as it will be once it has started, with its bound and nominated pods.
	Info    *framework.NodeInfo
	Leaving bool
	// Seats are those held here, with the pods that they serve now.
	Seats []*Seating
}

// Name is the node's name, or its claim's until it has joined.
func (n *Node) Name() string { return n.Info.Node().Name }

// IsOpen reports whether the node has joined and been opened.
func (n *Node) IsOpen() bool { return n.Real != nil && IsOpen(n.Real) }

// Workloads returns the node's pods, but for daemon and static pods, which live and die with it.
func (n *Node) Workloads() (pods []*corev1.Pod) {
	for _, info := range n.Info.GetPods() {
		if isWorkload(info) {
			pods = append(pods, info.GetPod())
		}
	}
	return pods
}

// isEmpty begins with the newest pods, since daemons come first and every view asks this of every node.
func (n *Node) isEmpty() bool {
	for _, info := range slices.Backward(n.Info.GetPods()) {
		if isWorkload(info) {
			return false
		}
	}
	return true
}

func isWorkload(info fwk.PodInfo) bool {
	_, static := info.GetPod().Annotations[corev1.MirrorPodAnnotationKey]
	return !static && daemons.Of(info.GetPod()) == ""
}

// Deadline returns when a claim's node must be usable, and false if it may take for ever.
func Deadline(claim *v1alpha1.NodeClaim) (time.Time, bool) {
	timeout, finite := claim.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout).Finite()
	return claim.CreationTimestamp.Add(timeout), finite
}

// IsOverdue reports whether the time for one of our nodes to start has run out.
func (n *Node) IsOverdue(now time.Time) bool {
	deadline, finite := Deadline(n.Claim)
	return finite && now.After(deadline)
}

// Service returns the reason for which one of our nodes is not Unfit, or "" while it has served nobody.
func (n *Node) Service() string {
	// A node that is older than its claim was adopted at work.
	if n.IsOpen() && n.Real.CreationTimestamp.Before(&n.Claim.CreationTimestamp) {
		return v1alpha1.ReasonInService
	}
	if conditions := n.Claim.Status.Conditions; meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionUnfit) {
		return meta.FindStatusCondition(conditions, v1alpha1.ConditionUnfit).Reason
	}
	return ""
}

// IsInService reports whether one of our nodes has finished starting, so that whatever ails it now is a change.
func (n *Node) IsInService() bool { return n.Service() == v1alpha1.ReasonInService }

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
			lasting := hasTaint(n.Info.Node(), taint.Key)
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

// expected returns the node that a claim promises before its instance has joined.
func expected(claim *v1alpha1.NodeClaim, launched *v1alpha1.InstanceType, set *daemons.Set) *framework.NodeInfo {
	labels, allocatable := map[string]string{}, claim.Spec.Allocatable
	maps.Copy(labels, claim.Spec.Labels)
	if launched != nil {
		allocatable = launched.Allocatable
		maps.Copy(labels, launched.Labels)
		for _, offering := range launched.Offerings {
			if offering.Zone == claim.Status.Zone && offering.CapacityType == claim.Status.CapacityType && offering.ReservationID == claim.Status.ReservationID {
				maps.Copy(labels, nodepool.OfferingLabels(offering))
			}
		}
	}
	info := framework.NewNodeInfo()
	info.SetNode(hypothetical.Node(claim.Name, labels, claim.Spec.Taints, allocatable))
	// The labels that the offerings share may be too few to tell which daemons come.
	for _, daemon := range set.All {
		if !daemon.Surge && slices.Contains(claim.Spec.DaemonSets, daemon.Name) {
			info.AddPod(OnNode(daemon.Pod, claim.Name))
		}
	}
	return info
}

// started returns a young node as it will be once it has started, so that
// nothing more is bought while its agents come up. awaited is true while any
// taint may be a start-up taint that the pool does not declare.
func (n *Node) started(awaited bool) *corev1.Node {
	node := *n.Info.Node()
	node.Labels = maps.Clone(node.Labels)
	nodepool.AddOldSpellings(node.Labels)

	isInService := n.IsInService()
	node.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return IsStartupTaint(n.Claim, t) || isStale(&node, t)
	})
	switch {
	case !n.IsOpen():
		node.Spec.Taints, node.Spec.Unschedulable = n.Claim.Spec.Taints, false
	case awaited && !isInService:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return !slices.Contains(ailments, t.Key) })
		node.Spec.Taints = append(node.Spec.Taints, n.Claim.Spec.Taints...)
	}

	predicted := n.Claim.Spec.Allocatable
	if n.Type != nil {
		predicted = n.Type.Allocatable
	}
	node.Status.Allocatable = corev1.ResourceList{}
	maps.Copy(node.Status.Allocatable, predicted)
	for name, reported := range n.Real.Status.Allocatable {
		// A device that the kubelet lists at zero has been there, and has lost its plugin.
		if !reported.IsZero() || isInService {
			node.Status.Allocatable[name] = reported
		}
	}
	return &node
}

// ailments are the taints that say that an open node has broken or been cordoned, as opposed to not having finished starting.
var ailments = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnschedulable, corev1.TaintNodeUnreachable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
}

// isStale reports whether a taint mirrors a state that the node has left. The node
// controller lags, and may even add one of these after the node has opened.
func isStale(node *corev1.Node, taint corev1.Taint) bool {
	return (taint.Key == corev1.TaintNodeNotReady && nodeutil.IsNodeReady(node)) ||
		(taint.Key == corev1.TaintNodeUnschedulable && !node.Spec.Unschedulable)
}

func uncordoned(node *corev1.Node) *corev1.Node {
	open := *node
	open.Spec.Unschedulable = false
	open.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
	return &open
}

// OnNode returns a shallow copy of a pod, bound to a node.
func OnNode(pod *corev1.Pod, node string) *corev1.Pod {
	bound := *pod
	bound.Spec.NodeName = node
	return &bound
}

// IsUndecided reports whether a claim that has not launched may yet gain one of these labels.
func (v *View) IsUndecided(node *Node, labels sets.Set[string]) bool {
	if node.Real != nil || node.Type != nil {
		return false
	}
	for key := range labels {
		if _, decided := node.Info.Node().Labels[key]; decided || !nodepool.IsDecidedByEC2(key) {
			continue
		}
		if !strings.HasPrefix(key, "karpenter.k8s.aws/") || slices.ContainsFunc(node.Claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) bool {
			offered := v.cluster.catalog.lookUp(node.Claim.Spec.NodeClass, o.InstanceType)
			return offered == nil || offered.Labels[key] != ""
		}) {
			return true
		}
	}
	return false
}
