package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// IsOpen reports whether the launcher has opened a node. Other people's nodes are always open.
func IsOpen(node *corev1.Node) bool {
	_, opening := node.Annotations[v1alpha1.AnnotationOpening]
	return !opening && !hasTaint(node, v1alpha1.TaintUnregistered)
}

// IsLeaving reports whether a node is on its way out.
func (c *Cluster) IsLeaving(node *corev1.Node) bool {
	if node.DeletionTimestamp != nil || hasTaint(node, v1alpha1.TaintLeaving) {
		return true
	}
	name := seats.HostOf(node).Claim
	if name == "" {
		return false
	}
	claim, ok := c.Claims.Get(name)
	return ok && c.isClaimLeaving(claim)
}

func (c *Cluster) isClaimLeaving(claim *v1alpha1.NodeClaim) bool {
	c.leavingMu.RLock()
	defer c.leavingMu.RUnlock()
	return c.leaving[claim.Name] || claim.Spec.Move != nil || c.IsDeleted(claim) || Failure(claim) != nil
}

// ClaimChanges grows whenever IsLeaving may have a new answer for the same Node.
func (c *Cluster) ClaimChanges() int64 { return c.Claims.changes.Load() }

// SetLeaving closes a claim's node to our own pods, or opens it again. A pod
// that is not in Cache once this returns is refused when it reserves the node.
func (c *Cluster) SetLeaving(claim string, leaving bool) {
	c.leavingMu.Lock()
	defer c.leavingMu.Unlock()
	defer c.Claims.changes.Add(1)
	if leaving {
		c.leaving[claim] = true
	} else {
		delete(c.leaving, claim)
	}
}

// Failure returns the condition with which either side has given up on a claim, or nil.
func Failure(claim *v1alpha1.NodeClaim) *metav1.Condition {
	for _, kind := range []string{v1alpha1.ConditionLaunchFailed, v1alpha1.ConditionUnfit} {
		if meta.IsStatusConditionTrue(claim.Status.Conditions, kind) {
			return meta.FindStatusCondition(claim.Status.Conditions, kind)
		}
	}
	return nil
}

// Steady returns a node without the taints that pass as it starts, for judging which daemons it will run.
func (c *Cluster) Steady(node *corev1.Node) *corev1.Node {
	claim, ours := c.Claims.Get(seats.HostOf(node).Claim)
	if !ours || len(node.Spec.Taints) == 0 {
		return node
	}
	steady := *node
	steady.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || IsStartupTaint(claim, t)
	})
	return &steady
}

// IsStartupTaint reports whether a claim declares a taint to pass as its node starts.
func IsStartupTaint(claim *v1alpha1.NodeClaim, taint corev1.Taint) bool {
	return slices.ContainsFunc(claim.Spec.StartupTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// Reserved returns what a node's pool keeps free on it.
func (c *Cluster) Reserved(node *corev1.Node) corev1.ResourceList {
	pool, ok := c.Pools.Get(node.Labels[v1alpha1.LabelNodePool])
	if !ok {
		return nil
	}
	return nodepool.Reserved(pool, node.Status.Allocatable)
}

// HasReserves reports whether Reserved can return anything for any node.
func (c *Cluster) HasReserves() bool {
	return slices.ContainsFunc(c.Pools.List(), func(pool *v1alpha1.NodePool) bool { return len(pool.Spec.Reserve) > 0 })
}
