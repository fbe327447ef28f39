package staticpools

import (
	"fmt"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// Surplus retires the nodes beyond a static pool's replicas: those that are going anyway, then the easiest to empty.
func Surplus(survey disruption.Survey) {
	for _, pool := range survey.Snapshot().Pools {
		if !pool.HasFixedSize() {
			continue
		}
		// One that is being retired still counts, or its own move would end the surplus.
		unreplaced := []v1alpha1.MoveReason{v1alpha1.MoveRetired, v1alpha1.MoveEmpty, v1alpha1.MoveUnderutilized}
		nodes := slices.DeleteFunc(survey.Nodes(pool.NodePool.Name), func(node *disruption.Candidate) bool {
			move := node.Claim.Spec.Move
			return node.Draining || node.Leaving && (move == nil || !slices.Contains(unreplaced, move.Reason))
		})
		surplus, reluctance := len(nodes)-pool.FixedSize(), map[*disruption.Candidate]int{}
		if surplus <= 0 {
			continue
		}
		for _, node := range nodes {
			switch {
			case node.Leaving:
			case survey.IsProtected(node, v1alpha1.MoveRetired):
				reluctance[node] = 3
			case node.IsDue():
				reluctance[node] = 1
			default:
				reluctance[node] = 2
			}
		}
		slices.SortStableFunc(nodes, func(a, b *disruption.Candidate) int { return reluctance[a] - reluctance[b] })
		for _, node := range nodes[:surplus] {
			node.MarkDue(v1alpha1.MoveRetired, fmt.Sprintf("its NodePool %s has more nodes than its replicas", pool.NodePool.Name))
		}
	}
}
