package provisioning

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// catalogWait is how long a new or changed pool may hold up planning. Without
	// it, pods applied together with their pool would get another pool's nodes.
	catalogWait = 10 * time.Second
	// classWait is the same for a pool whose class does not exist, which is more likely a mistake.
	classWait = time.Second
)

// plan finds room for the unseated demand. It reports false if it had to put that off.
func (r *Round) plan(ctx context.Context, isCurrent bool) (bool, error) {
	wait := max(r.waitForBatch(), r.waitForCatalog())
	wanted := r.due()
	switch {
	case len(wanted.all) == 0:
		r.batch.end()
		return true, nil
	case wait > 0:
		r.lookAgainIn(wait)
		return false, nil
	case !isCurrent:
		// The end of the write brings another round.
		return false, nil
	}
	r.batch.end()
	planned := wanted.sampled
	result, err := r.Planner.Plan(ctx, r.snapshotFor(planned), planned)
	if err == nil && wanted.haveHope(result.Unplaced) {
		planned = wanted.all
		result, err = r.Planner.Plan(ctx, r.snapshotFor(planned), planned)
	}
	if err != nil {
		r.lookAgainIn(busyTick)
		return false, fmt.Errorf("planning %d pods: %w", planned.Len(), err)
	}
	klog.FromContext(ctx).V(2).Info("Planned",
		"pods", planned.Len(), "newNodes", len(result.NewNodes), "unplaced", len(result.Unplaced))
	if wanted.isWhole {
		r.plannedWhole = r.Now
	}
	r.noteRefusals(klog.FromContext(ctx), planned, result)
	r.disbandShort(planned)
	var lender *snapshot.Node
	// Both start from the chart as it is, so they wait for a round in which nothing else is found.
	if len(result.NewNodes)+len(result.Placements) == 0 {
		if result, lender = r.borrow(ctx, wanted.all); lender == nil {
			result = r.takePrecedence(ctx, wanted.all)
		}
	}
	for _, purchase := range r.carry(r.Chart, result, lender) {
		purchase.Then = r.refuseIfNotCreated(planned, purchase.Creates)
		r.Actions = append(r.Actions, purchase)
	}
	// The next round publishes the new seats and tells the pods.
	r.lookAgainIn(0)
	return true, nil
}

// snapshotFor closes the nodes on which the planner would misjudge some of the pods.
func (r *Round) snapshotFor(wanted demand.List) snapshot.Snapshot {
	variant := r.ForPlanning(r.Seats)
	for node := range variant.AllNodes {
		node.Closed = node.Closed || len(node.Barred) > 0 && wanted.Has(func(d *demand.Demand) bool { return node.Barred.Has(d.Key) })
	}
	for i, pool := range variant.Pools {
		if r.pools[pool.NodePool.Name].isUnwritable {
			variant.Pools[i].Block(snapshot.Block{
				Offerings: func(string, v1alpha1.Offering) bool { return true },
				Message:   "a failed launch is being recorded",
			})
		}
	}
	r.pauseGroups(&variant, wanted)
	return variant
}

func (r *Round) notePools() {
	maps.DeleteFunc(r.pools, func(name string, _ *poolMemory) bool { return r.Pool(name) == nil })
	for _, pool := range r.Pools {
		name, generations := pool.NodePool.Name, [2]int64{pool.NodePool.Generation}
		if pool.Class != nil {
			generations[1] = pool.Class.Generation
		}
		if r.pools[name] == nil {
			r.pools[name] = &poolMemory{}
		}
		if known := r.pools[name]; known.generations != generations || known.noticed.IsZero() {
			known.generations, known.noticed = generations, r.Now
		}
	}
}

func (r *Round) waitForCatalog() (wait time.Duration) {
	for _, pool := range r.Pools {
		limit := catalogWait
		if pool.Class == nil {
			limit = classWait
		}
		if pool.AwaitsCatalog {
			wait = max(wait, limit-r.Now.Sub(r.pools[pool.NodePool.Name].noticed))
		}
	}
	return wait
}
