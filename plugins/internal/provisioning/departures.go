package provisioning

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// stuckAfter is how long past its grace period a pod on a node that stays is still expected to go.
const stuckAfter = time.Minute

// awaitDepartures starts the wait afresh for stalled seats that the filters refuse as things
// are, and would not once the pods and nodes that are on their way out have gone.
func (r *round) awaitDepartures(ctx context.Context, progress map[seats.Key]time.Time) {
	present := sync.OnceValue(r.beforeDepartures)
	future := sync.OnceValue(r.afterDepartures)
	heldUp, renewed, gangs := sets.Set[seats.Key]{}, sets.Set[seats.Key]{}, sets.Set[string]{}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			key := seating.Seat.Key
			if heldUp.Has(key) || r.stallOf(seating, progress[key]) == "" {
				continue
			}
			// The pod is shown on its seat, from where the planner lifts it.
			pod := snapshot.OnNode(seating.Waiters[slices.IndexFunc(seating.Waiters, cluster.Waiter.IsPending)].Pod, node.Name())
			fits := func(variant snapshot.Snapshot) bool {
				// The only error is the end of the context.
				result, _ := r.planOn(ctx, variant, node, pod)
				return len(result.Placements) > 0
			}
			if !fits(present()) && fits(future()) {
				heldUp.Insert(key)
				gangs.Insert(gang.Of(pod))
			}
			// Pods that were held up until now get one more wait, since their last refusal may be out of date.
			if heldUp.Has(key) || r.heldUp.Has(key) {
				renewed.Insert(key)
			}
		}
	}
	gangs.Delete("")
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			switch key := seating.Seat.Key; {
			case !slices.ContainsFunc(seating.Waiters, cluster.Waiter.IsPending):
			case renewed.Has(key) || gangs.Has(gang.Of(seating.Waiters[0].Pod)):
				seating.Seat.Progress, progress[key] = r.view.Now, r.view.Now
			case r.heldUp.Has(key):
				heldUp.Insert(key)
			}
		}
	}
	r.heldUp = heldUp
}

// keepForStoppingJobs goes on keeping a Job's seats while its evicted pods stop, since it may replace a pod only once that has ended.
func (r *round) keepForStoppingJobs() {
	stopping := sets.Set[string]{}
	for _, node := range r.view.Nodes {
		if !node.Leaving {
			continue
		}
		for _, pod := range node.Workloads() {
			if owner := metav1.GetControllerOfNoCopy(pod); pod.DeletionTimestamp != nil && owner != nil && owner.Kind == "Job" {
				stopping.Insert(seats.Owner(pod))
			}
		}
	}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			if seating.Kept && stopping.Has(seating.Seat.Key.Owner) {
				seating.Seat.KeptUntil = r.view.Now.Add(successorGrace)
			}
		}
	}
}

// beforeDepartures is the cluster with the pods of leaving nodes where they
// are, and without those that are held up, for which others may be waiting in turn.
func (r *round) beforeDepartures() snapshot.Snapshot {
	variant := r.view.Snapshot()
	for i, planned := range variant.Nodes {
		node := r.view.Node(planned.Info.Node().Name)
		if node.Leaving {
			variant.Nodes[i].Info = node.Info
		}
		for _, seating := range node.PodSeats() {
			if r.heldUp.Has(seating.Seat.Key) {
				variant.Nodes[i].Info = snapshot.WithoutPods(variant.Nodes[i].Info, podsOf(seating.Waiters))
			}
		}
	}
	return variant
}

// afterDepartures is the cluster without its leaving nodes and terminating pods.
func (r *round) afterDepartures() snapshot.Snapshot {
	variant := r.view.Snapshot()
	variant.Nodes = slices.DeleteFunc(variant.Nodes, func(node snapshot.Node) bool { return node.Leaving })
	for i, planned := range variant.Nodes {
		var stopping []*corev1.Pod
		for _, info := range r.view.Node(planned.Info.Node().Name).Info.GetPods() {
			if end := info.GetPod().DeletionTimestamp; end != nil && r.view.Now.Sub(end.Time) < stuckAfter {
				stopping = append(stopping, info.GetPod())
			}
		}
		variant.Nodes[i].Info = snapshot.WithoutPods(planned.Info, stopping)
	}
	return variant
}
