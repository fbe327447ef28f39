package snapshot

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// IsOverdue reports whether the time for one of our nodes to start has run out.
func (n *Node) IsOverdue(now time.Time) bool { return isPast(startDeadline(n.Claim), now) }

// startDeadline is zero for a claim that may take for ever.
func startDeadline(claim *v1alpha1.NodeClaim) time.Time {
	if timeout, finite := claim.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout).Finite(); finite {
		return claim.CreationTimestamp.Add(timeout)
	}
	return time.Time{}
}

func isPast(deadline, now time.Time) bool { return !deadline.IsZero() && now.After(deadline) }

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

// Steady returns a node without the taints that pass as it starts, for judging which daemons it will run.
// The claim is nil for a node that Mortise did not launch.
func Steady(node *corev1.Node, claim *v1alpha1.NodeClaim) *corev1.Node {
	if claim == nil || len(node.Spec.Taints) == 0 {
		return node
	}
	steady := *node
	steady.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || IsStartupTaint(claim, t)
	})
	return &steady
}

// IsStartupTaint reports whether a claim declares a taint as one that its node starts with.
func IsStartupTaint(claim *v1alpha1.NodeClaim, taint corev1.Taint) bool {
	return slices.ContainsFunc(claim.Spec.StartupTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// HasUnaskedTaints reports whether a node has any that keep pods out and that its claim did not ask to stay.
func HasUnaskedTaints(claim *v1alpha1.NodeClaim, node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(claim.Spec.Taints, func(own corev1.Taint) bool { return own.MatchTaint(&taint) })
	})
}
