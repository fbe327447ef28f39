package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Carry carries out a plan: it holds the seats and creates the claims, and
// returns those that were created. The view is a current one, and limits are checked against it again.
func (b *Buyer) Carry(ctx context.Context, view *cluster.View, ledger seats.Ledger, plan planner.Result) ([]*v1alpha1.NodeClaim, error) {
	defer b.Cluster.Wake()
	hold := b.holder(view, ledger, plan)
	for _, placement := range plan.Placements {
		node := view.Node(placement.Node)
		if node == nil || node.Leaving {
			return nil, fmt.Errorf("node %s has left since the plan was made", placement.Node)
		}
		// The planner saw only the seats that pods wait for, and may have given the others' room away.
		for _, seating := range node.Seats {
			ledger.Shrink(seating.Seat, seating.Wanted())
		}
		hold(node.Host, placement.Pods, b.Cluster.Present(node.Info))
	}

	orders, taken := map[string][]*v1alpha1.NodeClaim{}, sets.Set[string]{}
	for _, node := range plan.NewNodes {
		claim := b.newClaim(view, node, taken)
		host := seats.Host{Claim: claim.Name}
		hold(host, node.Pods, nil)
		claim.Spec.Seats = ledger.Stored(host)
		orders[node.Pool.Name] = append(orders[node.Pool.Name], claim)
	}
	// The seats of a claim that is not created go with the next view, which has no such host.
	var created []*v1alpha1.NodeClaim
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(orders)) {
		if err := b.charge(ctx, view, name, orders[name]); err != nil {
			// The charges may have been stored all the same, and these claims will never exist.
			for _, claim := range orders[name] {
				b.Cluster.NoteGone(claim)
			}
			errs = append(errs, err)
			continue
		}
		claims, err := b.create(ctx, orders[name])
		created, errs = append(created, claims...), append(errs, err)
	}
	return created, errors.Join(errs...)
}

// holder returns a function that seats pods, tying those that the rules of the plan's or any seated pods select.
func (b *Buyer) holder(view *cluster.View, ledger seats.Ledger, plan planner.Result) func(seats.Host, []*corev1.Pod, map[seats.Key]int) {
	var ties seats.Ties
	samples := map[seats.Key]*corev1.Pod{}
	sample := func(pods []*corev1.Pod) {
		for _, pod := range pods {
			if key := b.Cluster.Keys.Of(pod); samples[key] == nil {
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
	for _, node := range view.Nodes {
		for _, seating := range node.Seats {
			sample(podsOf(seating.Waiters[:min(1, len(seating.Waiters))]))
		}
	}
	tied := map[seats.Key]bool{}
	for key, pod := range samples {
		tied[key] = b.TieAll || ties.Bind(pod) || gang.Of(pod) != ""
	}
	// The new pods may have rules about some that were seated before.
	for _, held := range ledger {
		for key, seat := range held {
			seat.Tied = seat.Tied || tied[key]
		}
	}
	return func(host seats.Host, pods []*corev1.Pod, present map[seats.Key]int) {
		for _, pod := range pods {
			key := b.Cluster.Keys.Of(pod)
			ledger.Hold(host, key, pod, present[key], view.Now).Tied = tied[key]
		}
	}
}

// newClaim adds the name to taken, since the random ones of a large plan would now and then collide.
func (b *Buyer) newClaim(view *cluster.View, node planner.NewNode, taken sets.Set[string]) *v1alpha1.NodeClaim {
	name := names.SimpleNameGenerator.GenerateName(strings.TrimRight(node.Pool.Name[:min(len(node.Pool.Name), 50)], ".-") + "-")
	if _, exists := b.Cluster.Claims.Get(name); exists || view.Node(name) != nil || taken.Has(name) {
		return b.newClaim(view, node, taken)
	}
	taken.Insert(name)
	claim := node.Claim(name)
	claim.Spec.Purpose = purpose(node)
	return claim
}

// purpose outlives the seats, so that a node can always say why it exists.
func purpose(node planner.NewNode) string {
	const named = 5
	if len(node.Pods) == 0 {
		return node.Why
	}
	counts := map[string]int{}
	for _, pod := range node.Pods {
		counts[seats.Owner(pod)]++
	}
	owners := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, owner := range owners[:min(len(owners), named)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", owner, counts[owner]))
	}
	if len(owners) > named {
		parts = append(parts, fmt.Sprintf("and %d more", len(owners)-named))
	}
	return fmt.Sprintf("Bought for the pods of %s. %s", strings.Join(parts, ", "), node.Why)
}

// charge records claims in their pool's status before they exist. The write is
// guarded by the resourceVersion that the view saw, so two leaders, or one with
// a stale cache, cannot both spend the last of a limit.
func (b *Buyer) charge(ctx context.Context, view *cluster.View, poolName string, claims []*v1alpha1.NodeClaim) error {
	pool := view.Pool(poolName)
	if pool == nil || pool.NotReady != "" {
		return fmt.Errorf("NodePool %s can no longer buy", poolName)
	}
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	if err := b.Cluster.SetPoolFinalizer(ctx, pool, true); err != nil {
		return err
	}
	limits, shared := pool.NodePool.Spec.Limits, b.Args.Limits
	if len(limits)+len(shared) == 0 {
		return nil
	}
	added := corev1.ResourceList{}
	charges := slices.Clone(pool.Charges)
	for _, claim := range claims {
		whole := nodepool.Charge(pool.NodePool, claim.Spec.Capacity, nodepool.Dearest(claim.Spec.Offerings))
		resources := quota.Mask(whole, append(quota.ResourceNames(limits), quota.ResourceNames(shared)...))
		added = quota.Add(added, quota.RemoveZeros(resources))
		charges = append(charges, v1alpha1.Charge{NodeClaim: claim.Name, Resources: resources, Time: metav1.Now()})
	}
	var usedByAll corev1.ResourceList
	for _, each := range view.Pools {
		usedByAll = quota.Add(usedByAll, each.Used)
	}
	if names := append(exceeded(limits, pool.Used, added), exceeded(shared, usedByAll, added)...); len(names) > 0 {
		return fmt.Errorf("NodePool %s has reached a limit on %v since the plan was made", poolName, names)
	}
	status := poolStatus(pool)
	status.Charges = charges
	if err := b.Cluster.UpdatePoolStatus(ctx, pool, status); err != nil {
		return err
	}
	// Of two leaders that charge different pools, at least one sees the other's charge now.
	if len(shared) > 0 {
		if err := b.Cluster.CheckOtherPools(ctx, view, poolName); err != nil {
			return err
		}
	}
	pool.Charges, pool.Used = charges, quota.Add(pool.Used, added)
	return nil
}

// exceeded returns the limits that an addition would break.
func exceeded(limits, used, added corev1.ResourceList) []corev1.ResourceName {
	_, names := quota.LessThanOrEqual(quota.Mask(quota.Add(used, added), quota.ResourceNames(added)), limits)
	return names
}

func (b *Buyer) create(ctx context.Context, claims []*v1alpha1.NodeClaim) (created []*v1alpha1.NodeClaim, _ error) {
	// A leader that was paused past its lease must not create claims whose charges have lapsed.
	ctx, cancel := context.WithTimeout(ctx, snapshot.ChargeTTL/2)
	defer cancel()
	var mu sync.Mutex
	err := writes.InParallel(ctx, parallelCreates, claims, func(ctx context.Context, claim *v1alpha1.NodeClaim) error {
		stored, err := b.Cluster.CreateClaim(ctx, claim)
		if err != nil {
			// After any other error the claim may exist, so its charge stands.
			if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.Status().Code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err) {
				b.Cluster.NoteGone(claim)
			}
			return err
		}
		first := claim.Spec.Offerings[0]
		klog.FromContext(ctx).Info("Created NodeClaim", "nodeClaim", klog.KObj(claim), "instanceType", first.InstanceType,
			"zone", first.Zone, "capacityType", first.CapacityType, "price", first.Price, "purpose", claim.Spec.Purpose)
		mu.Lock()
		defer mu.Unlock()
		created = append(created, stored)
		return nil
	})
	return created, err
}
