package disruption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// needsReplacing reports whether a node is one of those that a static pool keeps.
func (n *candidate) needsReplacing() bool {
	return nodepool.IsStatic(n.pool.NodePool) && n.due != v1alpha1.MoveRetired
}

// markSurplus retires the nodes beyond a static pool's replicas: those that are going anyway, then the easiest to empty.
func (d *decision) markSurplus(p *pool) {
	if !nodepool.IsStatic(p.NodePool) {
		return
	}
	// One that is being retired still counts, or its own move would end the surplus.
	nodes := slices.DeleteFunc(slices.Clone(p.nodes), func(node *candidate) bool {
		move := node.Claim.Spec.Move
		return node.Draining || node.Leaving && (move == nil || !slices.Contains([]v1alpha1.MoveReason{v1alpha1.MoveRetired, v1alpha1.MoveEmpty, v1alpha1.MoveUnderutilized}, move.Reason))
	})
	replicas := int(*p.NodePool.Spec.Replicas)
	if len(nodes) <= replicas {
		return
	}
	readiness := map[*candidate]int{}
	for _, node := range nodes {
		switch {
		case node.Leaving:
		case !first(node.protection, d.protectedPods(node, v1alpha1.MoveRetired)).IsNone():
			readiness[node] = 3
		case node.due != "":
			readiness[node] = 1
		default:
			readiness[node] = 2
		}
	}
	slices.SortStableFunc(nodes, func(a, b *candidate) int { return cmp.Or(readiness[a]-readiness[b], cmp.Compare(a.burden, b.burden)) })
	for _, node := range nodes[:len(nodes)-replicas] {
		node.markDue(v1alpha1.MoveRetired, fmt.Sprintf("its NodePool %s has more nodes than its replicas", p.name))
	}
}

// replacedIn returns how many of some leaving nodes a static pool would have to replace.
func replacedIn(pool *v1alpha1.NodePool, leaving []*candidate) (count int) {
	for _, node := range leaving {
		if node.pool.name == pool.Name && node.needsReplacing() {
			count++
		}
	}
	return count
}
