package provisioning

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// ReasonHealthy is that of a pool's condition while nothing is wrong.
const ReasonHealthy = "Healthy"

// poolStatus returns a pool's status as a snapshot has it. Other writers' conditions stay.
func poolStatus(pool *snapshot.Pool, now time.Time) v1alpha1.NodePoolStatus {
	generation := pool.NodePool.Generation
	status := *pool.NodePool.Status.DeepCopy()
	status.ObservedGeneration, status.Nodes, status.Resources = generation, int32(pool.Claims), pool.Used
	// Like the metrics and the command line, the status adds up what the claims record.
	status.Charges, status.Breakers, status.HourlyCost = pool.Charges, pool.Breakers, pool.Cost
	if _, isLimited := pool.NodePool.Spec.Limits[v1alpha1.ResourceHourlyCost]; !isLimited {
		status.Resources = maps.Clone(pool.Used)
		delete(status.Resources, v1alpha1.ResourceHourlyCost)
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: pool.Reason,
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now),
	}
	healthy := ready
	healthy.Type, healthy.Reason = v1alpha1.ConditionLaunchesHealthy, ReasonHealthy
	if pool.NotReady != "" {
		ready.Status, ready.Message = metav1.ConditionFalse, "The NodePool buys nothing: "+pool.NotReady
	}
	conditions.Set(&status.Conditions, ready)
	if pool.Reason == snapshot.ReasonInvalidTemplate || pool.Reason == snapshot.ReasonNoInstanceTypes {
		stalled := ready
		stalled.Type, stalled.Status = v1alpha1.ConditionStalled, metav1.ConditionTrue
		conditions.Set(&status.Conditions, stalled)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}

	if len(pool.Breakers) > 0 {
		latest := slices.MaxFunc(pool.Breakers, func(a, b v1alpha1.Breaker) int {
			return a.LastFailureTime.Compare(b.LastFailureTime.Time)
		})
		healthy.Status, healthy.Reason, healthy.Message = metav1.ConditionFalse, latest.Reason, breaker.Describe(latest)
		if others := len(pool.Breakers) - 1; others > 0 {
			healthy.Message += fmt.Sprintf("; status.breakers has %d more", others)
		}
	}
	conditions.Set(&status.Conditions, healthy)
	return status
}

// updatePools writes each pool's status, and lets a deleted pool go with its last claim.
func (r *Round) updatePools() {
	for i := range r.Pools {
		pool, status := r.Pools[i].NodePool, poolStatus(&r.Pools[i], r.Now)
		if pool.DeletionTimestamp != nil && r.Pools[i].Claims == 0 && slices.Contains(pool.Finalizers, v1alpha1.Finalizer) {
			r.write(writes.Pool(pool.Name), func(ctx context.Context, c *writes.Client) error {
				_, err := c.SetPoolFinalizer(ctx, pool, false)
				return err
			})
			continue
		}
		status.Daemons = r.Pools[i].Lessons
		for _, amend := range r.PoolStatus {
			amend(r.Chart, &r.Pools[i], &status)
		}
		if equality.Semantic.DeepEqual(pool.Status, status) {
			continue
		}
		// The figures change with every launch of a surge; a verdict is worth a write at once.
		memory := r.pools[pool.Name]
		if wait := busyTick - r.Now.Sub(memory.written); wait > 0 &&
			equality.Semantic.DeepEqual(pool.Status.Conditions, status.Conditions) {
			r.lookAgainIn(wait)
			continue
		}
		memory.written = r.Now
		r.write(writes.Pool(pool.Name), func(ctx context.Context, c *writes.Client) error {
			err := c.UpdatePoolStatus(ctx, pool, status)
			if err == nil && len(pool.Status.Breakers) > 0 && len(status.Breakers) == 0 {
				c.Announce(ctx, pool, normal(reasonLaunchesResume, "No launch is held back any more"))
			}
			return err
		})
	}
}
