// Package status tells people how things stand: the pods' conditions and events, and the metrics. It derives them
// from what it watches and is told, so that the code which decides need not know of them.
package status

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	utilwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
)

// Monitor is the source of the scheduler's gauges, and counts its events.
type Monitor struct {
	cluster *cache.Cache
	pending *pendingPods
	dollars *dollars
}

// New registers the metrics. Call it once, before the informers start.
func New(c *cache.Cache) (*Monitor, error) {
	metrics.Scheduler.Register()
	m := &Monitor{cluster: c, pending: newPendingPods(c.Serves), dollars: newDollars()}
	return m, errors.Join(
		cache.OnChange(c.Informers.Core().V1().Pods().Informer(), m.podChanged),
		cache.OnChange(c.Informers.Core().V1().Pods().Informer(), m.warnOfUnreadable),
		cache.OnChange(c.Informers.Core().V1().Nodes().Informer(), m.warnOfUnreadableOnNode),
		cache.OnChange(c.Own.Mortise().V1alpha1().NodeClaims().Informer(), claimChanged),
		cache.OnChange(c.Own.Mortise().V1alpha1().NodeClaims().Informer(), m.dollars.claimChanged),
		cache.OnChange(c.Informers.Core().V1().Nodes().Informer(), warnOfMistakes[corev1.Node](c.Client, "v1", "Node")),
		cache.OnChange(c.Informers.Core().V1().Namespaces().Informer(), warnOfMistakes[corev1.Namespace](c.Client, "v1", "Namespace")),
		cache.OnChange(c.Own.Mortise().V1alpha1().NodePools().Informer(),
			warnOfMistakes[v1alpha1.NodePool](c.Client, v1alpha1.SchemeGroupVersion.String(), "NodePool")),
	)
}

// Run serves the gauges and counts events until the context ends. Only the leader runs it.
func (m *Monitor) Run(ctx context.Context) {
	go utilwait.Until(func() { m.meter() }, meterInterval, ctx.Done())
	metrics.Scheduler.Lead(ctx, m)
}

// Pools implements metrics.GaugeSource.
func (m *Monitor) Pools() sets.Set[string] {
	pools := sets.Set[string]{}
	for _, pool := range m.cluster.Client.Pools.List() {
		pools.Insert(pool.Name)
	}
	for _, claim := range m.cluster.Client.Claims.List() {
		pools.Insert(claim.Spec.NodePool)
	}
	return pools
}

// Read implements metrics.GaugeSource.
func (m *Monitor) Read(r metrics.Reading) {
	for _, pool := range m.cluster.Client.Pools.List() {
		readPool(r, pool)
	}
	for _, claim := range m.cluster.Client.Claims.List() {
		readClaim(r, claim)
		if info, err := m.cluster.Scheduler.GetNode(claim.Status.NodeName); err == nil && info.Node() != nil {
			pool, _ := m.cluster.Client.Pools.Get(claim.Spec.NodePool)
			readUse(r, claim, info)
			readRepair(r, claim, info.Node(), pool)
		}
	}
	for _, each := range m.cluster.Commitments() {
		readCommitment(r, each)
	}
	m.pending.read(r)
	m.readBill(r)
	m.readFreezes(r)
}

func claimChanged(before, after *v1alpha1.NodeClaim) {
	// A standby sees the same changes.
	if before == nil || !metrics.Scheduler.IsLeading() {
		return
	}
	pool := before.Spec.NodePool
	switch move := before.Spec.Move; {
	case move != nil && after == nil:
		metrics.NodeMoves.Inc(pool, string(move.Reason), metrics.MoveCompleted)
	case move != nil && after.Spec.Move == nil:
		metrics.NodeMoves.Inc(pool, string(move.Reason), metrics.MoveDropped)
	}
	if after != nil && isUnfit(after) && !isUnfit(before) {
		metrics.UnfitNodes.Inc(pool, meta.FindStatusCondition(after.Status.Conditions, v1alpha1.ConditionUnfit).Reason)
	}
}

func isUnfit(claim *v1alpha1.NodeClaim) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionUnfit)
}
