package provisioning

import (
	"context"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// freedFor is how long a pass gets to use the share of a limit that it has freed.
const freedFor = 15 * time.Second

// holdBackYielding keeps demand that yields from buying back the nodes that were taken from it, and from buying while
// a move that has lost a replacement may give its room back.
func (r *Round) holdBackYielding() {
	mayBeDropped := false
	for node := range r.Unsettled {
		move := node.Claim.Spec.Move
		if move == nil {
			continue
		}
		mayBeDropped = mayBeDropped || move.DepartureTime == nil && !node.Draining && r.LostReplacement(move) != ""
		if move.Reason == v1alpha1.MoveLimitNeeded {
			if r.freedLimit = r.Now; r.pools[node.Claim.Spec.NodePool] != nil {
				r.pools[node.Claim.Spec.NodePool].freed = r.Now
			}
		}
	}
	left := freedFor - r.Now.Sub(r.freedLimit)
	if left > 0 {
		r.lookAgainIn(min(left, busyTick))
	}
	for i := 0; (left > 0 || mayBeDropped) && i < len(r.Unseated); i++ {
		d := &r.Unseated[i]
		d.Buys = d.Buys && !d.Yields && !r.awaitsFreeing(d.NodesOf)
	}
}

// awaitsFreeing reports whether a pool's next node of its own would be as small as the last if it were bought now. A larger
// one needs the share of a limit, and a group several places, which a budget may free only in turn.
func (r *Round) awaitsFreeing(name string) bool {
	pool := r.Pool(name)
	return pool != nil && r.Now.Sub(r.pools[name].freed) < freedFor &&
		len(pool.NodePool.Spec.Limits)+len(r.Args.Limits)+len(r.Groups) > 0
}

// borrow ends the deadlock of a drain whose pods wait for successors that wait for its own share of a limit. It returns
// a plan for enough of those that counts on that share, and the node, or nil. The limit is exceeded until the drain ends.
func (r *Round) borrow(ctx context.Context, wanted demand.List) (planner.Result, *snapshot.Node) {
	for node := range r.Unsettled {
		if !node.Draining || r.successorsNeeded(node) == 0 {
			continue
		}
		names := sets.Set[workloads.Name]{}
		for _, pod := range node.Pods {
			names.Insert(workloads.NameOf(pod))
		}
		owed := wanted.Where(func(d *demand.Demand) bool {
			return r.refusals[d.Key].isForLimit() && (d.NodesOf == node.Claim.Spec.NodePool || names.Has(workloads.NameOf(d.Pods[0])))
		})
		// Those of a stuck drain yield, and the node would be chosen without them.
		for i := range owed {
			owed[i].Yields = owed[i].Yields && owed[i].Source != demand.Successor
		}
		variant := withoutShareOf(node, r.snapshotFor(owed))
		variant.ProbesAtAnySize = true
		// The only error is the end of the context.
		if plan, _ := r.Planner.Plan(ctx, variant, owed); len(plan.NewNodes) > 0 &&
			owed.Len()-len(plan.Unplaced) >= min(owed.Len(), r.successorsNeeded(node)) {
			for _, d := range owed {
				delete(r.refusals, d.Key)
			}
			return plan, node
		}
	}
	return planner.Result{}, nil
}

// successorsNeeded returns how many more pods must run before a drain can end. It is 0 too if none would end it.
func (r *Round) successorsNeeded(node *snapshot.Node) (needed int) {
	if node.Claim.Status.InterruptionTime != nil {
		return 0
	}
	budgets, counts := protection.IndexBudgets(r.PDBs), map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range node.Pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		selection := budgets.Selecting(pod)
		if isProtected, _ := protection.DoNotDisrupt(pod, r.Now); isProtected || selection.Refusal(pod) != "" && !selection.AwaitsPods() {
			return 0
		}
		for _, budget := range selection {
			if counts[budget]++; counts[budget] > budget.Status.DisruptionsAllowed {
				needed++
			}
		}
	}
	return needed
}

// withoutShareOf returns a variant in which a node, which may be nil, does not count against its pool's limits.
func withoutShareOf(node *snapshot.Node, s snapshot.Snapshot) snapshot.Snapshot {
	if node != nil && s.Pool(node.Claim.Spec.NodePool) != nil {
		s = s.Fork()
		pool := s.Pool(node.Claim.Spec.NodePool)
		pool.Used = quota.SubtractWithNonNegativeResult(pool.Used, node.Charge(pool.NodePool))
	}
	return s
}
