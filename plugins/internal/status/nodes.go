package status

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/roll"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// stateRequested is that of a claim on which the launcher has not written yet.
	stateRequested = "Requested"
	stateRunning   = "Running"
)

// readPool comes before the pool's claims. Its zeros tell a pool without nodes from a scheduler that is down.
func readPool(r metrics.Reading, pool *v1alpha1.NodePool) {
	name := pool.Name
	r[metrics.Cost.Of(name, string(v1alpha1.CapacityTypeOnDemand))] = 0
	r[metrics.Waste.Of(name)], r[metrics.Nodes.Of(name, stateRunning)], r[metrics.PoolReady.Of(name)] = 0, 0, 0
	r[metrics.MovingNodes.Of(name, string(v1alpha1.MoveEmpty))] = 0
	r[metrics.OutdatedNodes.Of(name, string(v1alpha1.MoveDrifted))], r[metrics.OldestOutdatedNode.Of(name)] = 0, 0
	r[metrics.NextRepair.Of(name)], r[metrics.RollHalted.Of(name)], r[metrics.KeptCost.Of(name)] = 0, 0, 0
	if roll.Halt(pool) != nil {
		r[metrics.RollHalted.Of(name)] = 1
	}
	if meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.ConditionReady) {
		r[metrics.PoolReady.Of(name)] = 1
	}
	for limited, limit := range pool.Spec.Limits {
		used := pool.Status.Resources[limited]
		r[metrics.PoolLimit.Of(name, string(limited))] = limit.AsApproximateFloat64()
		r[metrics.PoolUsage.Of(name, string(limited))] = used.AsApproximateFloat64()
	}
	for _, breaker := range pool.Status.Breakers {
		r[metrics.OpenBreakers.Of(name, breaker.Reason)]++
	}
}

func readCommitment(r metrics.Reading, c *v1alpha1.Commitment) {
	r[metrics.Committed.Of(c.Name)] = c.Spec.HourlyListCost.Dollars()
	if r[metrics.CommitmentUsed.Of(c.Name)] = c.Status.UsedHourlyListCost.Dollars(); c.Status.State == v1alpha1.CommitmentExpired {
		r[metrics.Committed.Of(c.Name)] = 0
	}
}

func readClaim(r metrics.Reading, claim *v1alpha1.NodeClaim) {
	pool, state, capacityType := claim.Spec.NodePool, stateRequested, claim.Status.CapacityType
	if ready := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		state = ready.Reason
	}
	if capacityType == "" {
		capacityType = claim.Spec.Offerings[0].CapacityType
	}
	r[metrics.Nodes.Of(pool, state)]++
	r[metrics.Cost.Of(pool, string(capacityType))] += snapshot.LaunchPrice(claim).Dollars()
	if move := claim.Spec.Move; move != nil {
		r[metrics.MovingNodes.Of(pool, string(move.Reason))]++
	}
	if verdict := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionRemovable); verdict != nil &&
		verdict.Reason == v1alpha1.ReasonKept && claim.DeletionTimestamp == nil {
		r[metrics.KeptCost.Of(pool)] += claim.Status.Price.Dollars()
	}
	if outdated := roll.Outdated(claim); outdated != nil {
		r[metrics.OutdatedNodes.Of(pool, outdated.Reason)]++
		r.Raise(metrics.OldestOutdatedNode.Of(pool), time.Since(outdated.LastTransitionTime.Time).Seconds())
	}
}

func readRepair(r metrics.Reading, claim *v1alpha1.NodeClaim, node *corev1.Node, pool *v1alpha1.NodePool) {
	if claim.DeletionTimestamp != nil || !meta.IsStatusConditionFalse(claim.Status.Conditions, v1alpha1.ConditionNodeHealthy) {
		return
	}
	due, _ := health.Repair(node, claim, pool, time.Now())
	if next := metrics.NextRepair.Of(claim.Spec.NodePool); !due.IsZero() && (r[next] == 0 || float64(due.Unix()) < r[next]) {
		r[next] = float64(due.Unix())
	}
}

// readUse takes the sums that the scheduler's cache keeps, so that a scrape need not add up every pod.
func readUse(r metrics.Reading, claim *v1alpha1.NodeClaim, info *framework.NodeInfo) {
	requested := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(info.Requested.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(info.Requested.Memory, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(info.Requested.EphemeralStorage, resource.BinarySI),
	}
	for name, amount := range info.Requested.ScalarResources {
		requested[name] = *resource.NewQuantity(amount, resource.DecimalSI)
	}
	pool, allocatable := claim.Spec.NodePool, info.Node().Status.Allocatable
	r[metrics.Waste.Of(pool)] += claim.Status.Price.Dollars() * inventory.WastedShare(requested, allocatable)

	requested[corev1.ResourcePods] = *resource.NewQuantity(int64(len(info.Pods)), resource.DecimalSI)
	for name, whole := range allocatable {
		if used := requested[name]; !whole.IsZero() {
			r[metrics.Allocatable.Of(pool, string(name))] += whole.AsApproximateFloat64()
			r[metrics.Requested.Of(pool, string(name))] += used.AsApproximateFloat64()
		}
	}
}
