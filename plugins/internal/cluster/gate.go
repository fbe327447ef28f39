package cluster

import (
	"slices"
	"sync"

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
	c.closedMu.RLock()
	defer c.closedMu.RUnlock()
	return c.closed[name] > 0 || c.IsDeleted(claim) || snapshot.IsGivenUp(claim)
}

func (c *Cluster) closing() sets.Set[string] {
	c.closedMu.RLock()
	defer c.closedMu.RUnlock()
	return sets.KeySet(c.closed)
}

// ClaimChanges grows whenever IsLeaving may have a new answer for the same Node.
func (c *Cluster) ClaimChanges() int64 { return c.Claims.changes.Load() }

// Close closes a claim's node to our own pods, until the function that it returns is first called. A pod
// that is not in Cache once this returns is refused when it reserves the node.
func (c *Cluster) Close(claim string) (reopen func()) {
	count := func(change int) {
		c.closedMu.Lock()
		defer c.closedMu.Unlock()
		if c.closed[claim] += change; c.closed[claim] == 0 {
			delete(c.closed, claim)
		}
		c.Claims.changes.Add(1)
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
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
