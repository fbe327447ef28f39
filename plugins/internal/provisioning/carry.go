package provisioning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// parallelCreates is a multiple of other writes' workers, or a surge's later claims would queue behind all the writes
// that its first ones set off.
const parallelCreates = 4

// Carry holds a plan's seats on a chart, and returns the purchases, one for each pool. The seats of a claim that is
// not created go with the next chart, which has no such host.
func (d *Provisioner) Carry(chart *seats.Chart, plan planner.Result) []writes.Action {
	return d.carry(chart, plan, nil)
}

// carry leaves the lender, if there is one, out of what counts against the limits.
func (d *Provisioner) carry(chart *seats.Chart, plan planner.Result, lender *snapshot.Node) (purchases []writes.Action) {
	isTied := d.tie(chart, plan)
	for _, placement := range plan.Placements {
		chart.Hold(chart.Node(placement.Node).Host(), placement.Pods, isTied)
	}
	orders, taken := map[string][]*v1alpha1.NodeClaim{}, sets.Set[string]{}
	for _, node := range plan.NewNodes {
		claim := node.Claim(d.newName(&chart.Snapshot, node.Pool.Name, taken))
		host := snapshot.Host{Claim: claim.Name}
		chart.Hold(host, node.Pods, isTied)
		claim.Spec.Purpose, claim.Spec.Seats = purpose(node), seats.Stored(chart.On(host))
		orders[node.Pool.Name] = append(orders[node.Pool.Name], claim)
	}
	counted := withoutShareOf(lender, chart.Snapshot)
	used := planner.UsedByAll(counted.Pools)
	for _, name := range slices.Sorted(maps.Keys(orders)) {
		p := &purchase{
			Snapshot: chart.Snapshot, pool: chart.Pool(name), name: name, claims: orders[name],
			shared: d.Args.Limits, planned: taken,
		}
		used = p.check(counted.Pool(name), used)
		purchases = append(purchases, p.action())
	}
	if len(purchases) > 0 && len(d.Args.Limits) > 0 {
		// Two plans that charged at once would each see the other's charge, and both give up.
		purchases[0].Objects = append(purchases[0].Objects, writes.SharedLimits)
	}
	return purchases
}

// tie returns which keys are selected by the rules of a plan's pods, or of any that are seated.
func (d *Provisioner) tie(chart *seats.Chart, plan planner.Result) func(snapshot.Key) bool {
	var ties seats.Ties
	samples := map[snapshot.Key]*corev1.Pod{}
	sample := func(pods []*corev1.Pod) {
		for _, pod := range pods {
			if key := chart.Keys.Of(pod); samples[key] == nil {
				samples[key] = pod
				ties.Add(pod)
			}
		}
	}
	for _, node := range plan.NewNodes {
		sample(node.Pods)
	}
	for _, placement := range plan.Placements {
		sample(placement.Pods)
	}
	for _, s := range chart.Seatings {
		if len(s.Served) > 0 {
			sample(s.Served[0].Pods[:1])
		}
	}
	tied := map[snapshot.Key]bool{}
	for key, pod := range samples {
		tied[key] = d.TieAll || ties.Bind(pod)
	}
	// The new pods may have rules about some that were seated before.
	for _, s := range chart.Seatings {
		s.Tied = s.Tied || tied[s.Key]
	}
	return func(key snapshot.Key) bool { return tied[key] }
}

// newName adds the name to taken, since the random ones of a large plan would now and then collide.
func (d *Provisioner) newName(s *snapshot.Snapshot, pool string, taken sets.Set[string]) string {
	// These spell no words.
	const characters = "bcdfghjklmnpqrstvwxz2456789"
	name := strings.TrimRight(pool[:min(len(pool), 50)], ".-") + "-"
	for range 5 {
		name += string(characters[d.Random.IntN(len(characters))])
	}
	if s.OfClaim(name) != nil || s.Node(name) != nil || taken.Has(name) {
		return d.newName(s, pool, taken)
	}
	taken.Insert(name)
	return name
}

// purpose outlives the seats, so that a node can always say why it exists.
func purpose(node planner.NewNode) string {
	const named = 5
	if len(node.Pods) == 0 {
		return node.Why
	}
	counts := map[string]int{}
	for _, pod := range node.Pods {
		counts[snapshot.Owner(pod)]++
	}
	owners := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, owner := range owners[:min(len(owners), named)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", owner, counts[owner]))
	}
	if len(owners) > named {
		parts = append(parts, fmt.Sprintf("and %d more", len(owners)-named))
	}
	return fmt.Sprintf("Bought for the pods of %s. %s", strings.Join(parts, ", "), node.Why)
}
