package provisioning

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// reasonHealthy is that of a pool's LaunchesHealthy condition while no breaker is open.
const reasonHealthy = "Healthy"

// poolStatus returns a pool's status as a view has it. Other writers' conditions stay.
func poolStatus(pool *cluster.Pool) v1alpha1.NodePoolStatus {
	generation := pool.NodePool.Generation
	status := *pool.NodePool.Status.DeepCopy()
	status.ObservedGeneration, status.Nodes, status.Resources = generation, int32(len(pool.Nodes)), pool.Used
	status.Charges, status.Breakers, status.HourlyCost = pool.Charges, pool.Breakers, 0
	if _, isLimited := pool.NodePool.Spec.Limits[v1alpha1.ResourceHourlyCost]; !isLimited {
		status.Resources = maps.Clone(pool.Used)
		delete(status.Resources, v1alpha1.ResourceHourlyCost)
	}
	for _, node := range pool.Nodes {
		// Like the metrics and the command line, the status adds up what the claims record.
		status.HourlyCost += snapshot.LaunchPrice(node.Claim)
	}

	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: pool.Reason, ObservedGeneration: generation}
	if pool.NotReady != "" {
		ready.Status, ready.Message = metav1.ConditionFalse, "The NodePool buys nothing: "+pool.NotReady
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if pool.Reason == cluster.ReasonInvalidTemplate || pool.Reason == cluster.ReasonNoInstanceTypes {
		stalled := ready
		stalled.Type, stalled.Status = v1alpha1.ConditionStalled, metav1.ConditionTrue
		meta.SetStatusCondition(&status.Conditions, stalled)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}

	healthy := metav1.Condition{Type: v1alpha1.ConditionLaunchesHealthy, Status: metav1.ConditionTrue, Reason: reasonHealthy, ObservedGeneration: generation}
	if len(pool.Breakers) > 0 {
		latest := slices.MaxFunc(pool.Breakers, func(a, b v1alpha1.Breaker) int { return a.LastFailureTime.Compare(b.LastFailureTime.Time) })
		healthy.Status, healthy.Reason, healthy.Message = metav1.ConditionFalse, latest.Reason, breaker.Describe(latest)
		if others := len(pool.Breakers) - 1; others > 0 {
			healthy.Message += fmt.Sprintf("; status.breakers has %d more", others)
		}
	}
	meta.SetStatusCondition(&status.Conditions, healthy)
	return status
}

// updatePools writes each pool's status, and lets a deleted pool go with its last claim.
func (r *round) updatePools(ctx context.Context) error {
	maps.DeleteFunc(r.statusWritten, func(name string, _ time.Time) bool { return r.view.Pool(name) == nil })
	var due []*cluster.Pool
	for _, pool := range r.view.Pools {
		stored, status := pool.NodePool.Status, r.statusOf(pool)
		if !isReleased(pool) && equality.Semantic.DeepEqual(stored, status) {
			continue
		}
		// The figures change with every launch of a surge; a verdict is worth a write at once.
		onlyFigures := equality.Semantic.DeepEqual(stored.Conditions, status.Conditions) && !isReleased(pool)
		if wait := busyTick - r.view.Now.Sub(r.statusWritten[pool.NodePool.Name]); onlyFigures && wait > 0 {
			r.lookAgainIn(wait)
			continue
		}
		r.statusWritten[pool.NodePool.Name] = r.view.Now
		due = append(due, pool)
	}
	return writes.Each(ctx, due, func(ctx context.Context, pool *cluster.Pool) error {
		if isReleased(pool) {
			return r.Cluster.SetPoolFinalizer(ctx, pool, false)
		}
		resumed := len(pool.NodePool.Status.Breakers) > 0 && len(pool.Breakers) == 0
		if err := r.Cluster.UpdatePoolStatus(ctx, pool, r.statusOf(pool)); err != nil {
			return err
		}
		if resumed {
			r.announcer.Pool(ctx, pool.NodePool, corev1.EventTypeNormal, reasonLaunchesResume, "No launch is held back any more")
		}
		return nil
	})
}

func isReleased(pool *cluster.Pool) bool {
	return pool.NodePool.DeletionTimestamp != nil && len(pool.Nodes) == 0
}
