package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// IsLeaving reports whether a node is on its way out.
func (c *Cluster) IsLeaving(node *corev1.Node) bool {
	if snapshot.IsLeaving(node) {
		return true
	}
	name := seats.HostOf(node).Claim
	if name == "" {
		return false
	}
	claim, ok := c.Claims.Get(name)
	if !ok {
		return false
	}
	c.leavingMu.RLock()
	defer c.leavingMu.RUnlock()
	return c.leaving.Has(name) || c.IsDeleted(claim) || snapshot.IsGivenUp(claim)
}

func (c *Cluster) closing() sets.Set[string] {
	c.leavingMu.RLock()
	defer c.leavingMu.RUnlock()
	return c.leaving.Clone()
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
		c.leaving.Insert(claim)
	} else {
		c.leaving.Delete(claim)
	}
}

// Steady is snapshot.Steady for a node of the scheduling cycle.
func (c *Cluster) Steady(node *corev1.Node) *corev1.Node {
	claim, _ := c.Claims.Get(seats.HostOf(node).Claim)
	return snapshot.Steady(node, claim)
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
