package buying

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// stuckAfter is how long past its grace period a pod on a node that stays is still expected to go.
const stuckAfter = time.Minute

// awaitDepartures starts the wait afresh for stalled seats that the filters refuse as things
// are, and would not once the pods and nodes that are on their way out have gone.
func (r *round) awaitDepartures(ctx context.Context, progress map[seats.Key]time.Time) {
	logger := klog.FromContext(ctx)
	present := sync.OnceValue(func() planner.Snapshot { return r.beforeDepartures(logger) })
	future := sync.OnceValue(func() planner.Snapshot { return r.afterDepartures(logger) })
	heldUp, renewed, gangs := sets.Set[seats.Key]{}, sets.Set[seats.Key]{}, sets.Set[string]{}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			key := seating.Seat.Key
			if heldUp.Has(key) || r.stallOf(seating, progress[key]) == "" {
				continue
			}
			// The pod is shown on its seat, from where the planner lifts it.
			pod := cluster.OnNode(seating.Waiters[slices.IndexFunc(seating.Waiters, cluster.Waiter.IsPending)].Pod, node.Name())
			fits := func(snapshot planner.Snapshot) bool {
				// The only error is the end of the context.
				result, _ := r.planOn(ctx, snapshot, node, pod)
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
func (r *round) beforeDepartures(logger klog.Logger) planner.Snapshot {
	snapshot := r.view.Snapshot()
	for i, planned := range snapshot.Nodes {
		node := r.view.Node(planned.Info.Node().Name)
		if node.Leaving {
			snapshot.Nodes[i].Info = node.Info
		}
		for _, seating := range node.PodSeats() {
			if r.heldUp.Has(seating.Seat.Key) {
				snapshot.Nodes[i].Info = without(logger, snapshot.Nodes[i].Info, podsOf(seating.Waiters))
			}
		}
	}
	return snapshot
}

// afterDepartures is the cluster without its leaving nodes and terminating pods.
func (r *round) afterDepartures(logger klog.Logger) planner.Snapshot {
	snapshot := r.view.Snapshot()
	snapshot.Nodes = slices.DeleteFunc(snapshot.Nodes, func(node planner.Node) bool { return node.Leaving })
	for i, planned := range snapshot.Nodes {
		var stopping []*corev1.Pod
		for _, info := range r.view.Node(planned.Info.Node().Name).Info.GetPods() {
			if end := info.GetPod().DeletionTimestamp; end != nil && r.view.Now.Sub(end.Time) < stuckAfter {
				stopping = append(stopping, info.GetPod())
			}
		}
		snapshot.Nodes[i].Info = without(logger, planned.Info, stopping)
	}
	return snapshot
}

func without(logger klog.Logger, node fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	if len(pods) > 0 {
		node = node.Snapshot()
	}
	for _, pod := range pods {
		// Only a stand-in without a UID cannot be removed, and it then counts as staying.
		_ = node.RemovePod(logger, pod)
	}
	return node
}
