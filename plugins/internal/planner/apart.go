package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// fewNodes is the largest plan that is made twice. A larger one parts replicas by dealing them over its nodes.
const fewNodes = 8

// solveApart plans again if one new spot node would get all the replicas of a workload. It takes the plan that parts
// them if that costs about the same.
func (d *draft) solveApart(cluster snapshot.Snapshot, pods []*corev1.Pod) Result {
	r := d.prepare(d.ctx, cluster, pods, nil)
	together := r.solve()
	if len(together.NewNodes) == 0 || len(together.NewNodes) > fewNodes || len(together.Unplaced) > 0 ||
		d.config.RequireReplicaSpread {
		return together
	}
	if d.parted = r.ownersOnOneSpotNode(together); d.parted.Len() == 0 {
		return together
	}
	defer func() { d.parted = nil }()
	mostCost := addedCost(&cluster, together) * (100 + apartPercent)
	// Left to itself, the packer fills the first node and strands one replica on a second, which seldom pays.
	for _, d.largestPart = range []float64{0.5, 1} {
		apart := d.prepare(d.ctx, cluster, pods, nil).solve()
		if len(apart.Unplaced) == 0 && len(apart.Relaxed) <= len(together.Relaxed) &&
			(len(apart.NewNodes) <= len(together.NewNodes) || !d.strainsNodeLimit(&cluster, apart)) &&
			addedCost(&cluster, apart)*100 <= mostCost {
			return apart
		}
	}
	return together
}

// strainsNodeLimit reports whether a plan would leave less than half of a limit on nodes, which later pods may need.
func (d *draft) strainsNodeLimit(cluster *snapshot.Snapshot, plan Result) bool {
	strains := func(limits corev1.ResourceList, used int) bool {
		limit, isLimited := limits[v1alpha1.ResourceNodes]
		return isLimited && int64(2*(used+len(plan.NewNodes))) > limit.Value()
	}
	all := 0
	for _, pool := range cluster.Pools {
		all += pool.Claims
	}
	return strains(d.config.Limits, all) || slices.ContainsFunc(plan.NewNodes, func(bought NewNode) bool {
		return strains(bought.Pool.Spec.Limits, cluster.Pool(bought.Pool.Name).Claims)
	})
}

// ownersOnOneSpotNode returns the controllers that have several replicas on a new spot node, and none on another node.
// The workers of a job are left together, since it stops when it loses any one.
func (r *run) ownersOnOneSpotNode(plan Result) sets.Set[string] {
	most := map[string]int{}
	for _, bought := range plan.NewNodes {
		if bought.Offerings[0].CapacityType != v1alpha1.CapacityTypeSpot {
			continue
		}
		here := map[string]int{}
		for _, pod := range bought.Pods {
			owner, _ := labelOf(pod, ownerKey)
			here[owner]++
			most[owner] = max(most[owner], here[owner])
		}
	}
	all := map[string]int{}
	for _, c := range r.classes {
		if owner, _ := labelOf(c.pod, ownerKey); most[owner] > 1 && isReplica(c.pod) && !workloads.RunsToCompletion(c.pod) {
			all[owner] += len(slices.DeleteFunc(r.replicasOf(c), func(replica podOnNode) bool {
				return replica.node.given != nil && replica.node.given.Leaving
			}))
		}
	}
	owners := sets.Set[string]{}
	for owner, replicas := range all {
		if replicas <= most[owner] {
			owners.Insert(owner)
		}
	}
	return owners
}

// addedCost is what a plan's new nodes add to the effective price of a cluster.
func addedCost(cluster *snapshot.Snapshot, plan Result) (cost v1alpha1.Price) {
	billed := cluster.BilledWhere(func(n *snapshot.Node) bool { return len(cluster.Commitments) > 0 && !n.Leaving })
	cost -= cluster.OnTop(billed).Effective
	for _, bought := range plan.NewNodes {
		billed = append(billed, cluster.Pool(bought.Pool.Name).Prices().Billed(bought.Offerings[0]))
		cost += bought.Pool.Spec.NodeCost
	}
	return cost + cluster.OnTop(billed).Effective
}
