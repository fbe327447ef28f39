// Package gauges reads the launcher's gauges from what it knows.
package gauges

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/sweep"
)

// CacheSource reads the gauges from the caches and the sweep.
type CacheSource struct {
	Cluster *kube.Cluster
	Sweeper *sweep.Sweeper
}

// Run serves the gauges and times removals until the context ends.
func (s CacheSource) Run(ctx context.Context) {
	// The only error is an informer that has stopped, with the context.
	if kube.Watch(s.Cluster.Claims, timeRemoval) == nil {
		metrics.Launcher.Lead(ctx, s)
	}
}

// timeRemoval goes by the claim's disappearance, which happens once. The last step of leaving may be repeated.
func timeRemoval(before, after *v1alpha1.NodeClaim) {
	if after == nil && before.DeletionTimestamp != nil && before.Status.InstanceID != "" {
		metrics.RemovalDuration.Since(before.DeletionTimestamp.Time, before.Spec.NodePool)
	}
}

// Pools implements metrics.GaugeSource.
func (s CacheSource) Pools() sets.Set[string] {
	pools := sets.New(s.Cluster.Pools.GetStore().ListKeys()...)
	for _, claim := range s.Cluster.AllClaims() {
		pools.Insert(claim.Spec.NodePool)
	}
	return pools
}

// Read implements metrics.GaugeSource.
func (s CacheSource) Read(r metrics.Reading) {
	orphans, halted := s.Sweeper.Found()
	r[metrics.OrphanedInstances.Of()], r[metrics.SweepHalted.Of()] = float64(orphans), 0
	if halted {
		r[metrics.SweepHalted.Of()] = 1
	}
	for pool := range s.Pools() {
		r[metrics.OldestDrain.Of(pool, drain.ReasonPodBlocks)], r[metrics.OldestTermination.Of(pool)] = 0, 0
	}
	for _, claim := range s.Cluster.AllClaims() {
		drained := kube.Condition(claim, v1alpha1.ConditionDrained)
		switch {
		case claim.DeletionTimestamp == nil || claim.Status.InstanceID == "":
		case kube.Is(claim, v1alpha1.ConditionDrained):
			r.Raise(metrics.OldestTermination.Of(claim.Spec.NodePool), time.Since(drained.LastTransitionTime.Time).Seconds())
		default:
			r.Raise(metrics.OldestDrain.Of(claim.Spec.NodePool, cmp.Or(drained.Reason, drain.ReasonEvicting)), time.Since(claim.DeletionTimestamp.Time).Seconds())
		}
	}
}
