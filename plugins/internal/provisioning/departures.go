package provisioning

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// stuckAfter is how long past its grace period a pod on a node that stays is still expected to go.
const stuckAfter = time.Minute

// awaitDepartures starts the wait afresh for stalled seats that the filters refuse as things
// are, and would not once the pods that are on their way out have gone.
func (r *Round) awaitDepartures(ctx context.Context) {
	stalls := r.Stalls(r.Scheduler)
	present, future := sync.OnceValue(r.beforeDepartures), sync.OnceValue(r.afterDepartures)
	isHeldUp, renewed, groups := map[snapshot.Key]bool{}, sets.Set[snapshot.Key]{}, sets.Set[*demand.Group]{}
	for _, s := range r.Seatings {
		if stalls[s] == "" || isHeldUp[s.Key] {
			continue
		}
		// The pod is shown on its seat, from where the planner lifts it.
		pod := snapshot.OnNode(s.Served.Where(demand.IsPending)[0].Pods[0], s.Node.Name())
		fits := func(variant snapshot.Snapshot) bool {
			// The only error is the end of the context.
			result, _ := r.planOn(ctx, variant, s.Node, pod)
			return len(result.Placements) > 0
		}
		if isHeldUp[s.Key] = !fits(present()) && fits(future()); isHeldUp[s.Key] && s.Group() != nil {
			groups.Insert(s.Group())
		}
		// Pods that were held up until now get one more wait, since their last refusal may be out of date.
		if isHeldUp[s.Key] || s.IsHeldUp {
			renewed.Insert(s.Key)
		}
	}
	for _, s := range r.Seatings {
		if !s.Served.Has(demand.IsPending) {
			s.IsHeldUp = false
		} else if renewed.Has(s.Key) || groups.Has(s.Group()) {
			s.Progress, s.IsHeldUp = r.Now, isHeldUp[s.Key]
		}
	}
}

// planOn asks which of some pods one node would take.
func (r *Round) planOn(
	ctx context.Context, variant snapshot.Snapshot, node *snapshot.Node, pods ...*corev1.Pod,
) (planner.Result, error) {
	variant.Pools = nil
	for each := range variant.AllNodes {
		each.Closed = each.Name() != node.Name()
	}
	return r.Planner.Plan(ctx, variant, demand.Of(pods))
}

// beforeDepartures is the cluster with the pods of leaving nodes where they
// are, and without those that are held up, for which others may be waiting in turn.
func (r *Round) beforeDepartures() snapshot.Snapshot {
	variant := r.ForPlanning(r.Seats)
	for i := range variant.Nodes {
		if variant.Nodes[i].Leaving {
			variant.Nodes[i].Info = r.Nodes[i].Info
		}
	}
	for _, s := range r.Seatings {
		if node := variant.At(s.Host); s.IsHeldUp && !s.Yields {
			node.Info = snapshot.WithoutPods(node.Info, s.Served.Where(demand.IsPending).Pods())
		}
	}
	return variant
}

// afterDepartures is the cluster as plans see it, and without its terminating pods.
func (r *Round) afterDepartures() snapshot.Snapshot {
	variant := r.ForPlanning(r.Seats)
	for node := range variant.AllNodes {
		var stopping []*corev1.Pod
		for _, info := range r.Node(node.Name()).Info.GetPods() {
			if end := info.GetPod().DeletionTimestamp; end != nil && r.Now.Sub(end.Time) < stuckAfter {
				stopping = append(stopping, info.GetPod())
			}
		}
		node.Info = snapshot.WithoutPods(node.Info, stopping)
	}
	return variant
}
