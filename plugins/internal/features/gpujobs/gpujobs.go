// Package gpujobs keeps a Job from being left alone on a GPU node that is far too dear for it. A Job is never moved,
// and some run a thousand times longer than most, so the last one on a node may keep it for days.
package gpujobs

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// lasting is the age from which a Job is expected to outlast a new one.
const lasting = 3 * time.Hour

// Demand has pending Jobs avoid such nodes.
func Demand(all *demand.Collection) {
	passing := sync.OnceValue(func() []*snapshot.Node { return passingNodes(all.Snapshot) })
	for i := range all.List {
		if d := &all.List[i]; d.Source == demand.Pending && protection.HasWork(d.Pods[0]) {
			d.Avoids = tooDear(d.Pods[0], withRoomFor(d.Pods[0], passing(), all.Snapshot), all.Snapshot)
		}
	}
}

// Restrict leaves it to the planner to place a Job for which such a node has room.
func Restrict(pod *corev1.Pod, board *seats.Board) plugin.Restriction {
	// A pod for which no node comes must be free to preempt.
	_, planned := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned)
	if !protection.HasWork(pod) || board.Impatient.Has(pod.UID) || planned != nil && planned.Status == corev1.ConditionFalse {
		return plugin.Restriction{}
	}
	nodes := passingNodes(&board.Snapshot)
	// A pod with a seat is tried again when room comes free, which is before the board shows that.
	if len(nodes) > 0 && len(board.ByKey[snapshot.KeyOf(pod)]) == 0 {
		nodes = withRoomFor(pod, nodes, &board.Snapshot)
	}
	if len(tooDear(pod, nodes, &board.Snapshot)) == 0 {
		return plugin.Restriction{}
	}
	return plugin.Restriction{
		OnlySeats: "the pod could be left alone on a dearer GPU node than it needs, so Mortise looks for a cheaper one",
	}
}

// passingNodes returns the GPU nodes that will be given back as soon as some young Jobs have ended.
func passingNodes(s *snapshot.Snapshot) (nodes []*snapshot.Node) {
	for node := range s.AllNodes {
		if node.Type == nil || node.Type.Labels[v1alpha1.LabelInstanceGPUCount] == "" || node.Leaving ||
			node.IsOpen() && len(node.Pods) == 0 || !node.IsOpen() && !isForJobs(node.Claim) {
			continue
		}
		pool := s.Pool(node.Claim.Spec.NodePool)
		if pool == nil || pool.HasFixedSize() {
			continue
		}
		// A pool that keeps empty nodes for a while wants them used again.
		wait, isFinite := pool.NodePool.Spec.Disruption.ConsolidateAfter.Or("0s").Finite()
		if isFinite && wait == 0 && !slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
			return !workloads.RunsToCompletion(pod) || pod.Status.StartTime != nil && s.Now.Sub(pod.Status.StartTime.Time) > lasting
		}) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func isForJobs(claim *v1alpha1.NodeClaim) bool {
	return len(claim.Spec.Seats) > 0 &&
		!slices.ContainsFunc(claim.Spec.Seats, func(seat v1alpha1.Seat) bool { return snapshot.KindOf(seat.Owner) != "Job" })
}

func withRoomFor(pod *corev1.Pod, nodes []*snapshot.Node, s *snapshot.Snapshot) []*snapshot.Node {
	if len(nodes) == 0 {
		return nil
	}
	needs := s.Needs(pod)
	return slices.DeleteFunc(slices.Clone(nodes), func(node *snapshot.Node) bool { return !node.Free.Covers(needs) })
}

// tooDear names those of some nodes that would take a pod, and cost more than one of its own would.
func tooDear(pod *corev1.Pod, nodes []*snapshot.Node, s *snapshot.Snapshot) (names sets.Set[string]) {
	own := snapshot.Owner(pod)
	for _, node := range nodes {
		// The pods of one Job end together.
		if admits(node, pod) && !slices.ContainsFunc(node.Pods, func(p *corev1.Pod) bool { return snapshot.Owner(p) == own }) &&
			!slices.ContainsFunc(node.Claim.Spec.Seats, func(seat v1alpha1.Seat) bool { return seat.Owner == own }) &&
			hasCheaper(s.Pool(node.Claim.Spec.NodePool), s.Devices.Counted(pod), node) {
			names = names.Union(sets.New(node.Info.Node().Name))
		}
	}
	return names
}

func admits(node *snapshot.Node, pod *corev1.Pod) bool {
	isSelected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node.Info.Node())
	return isSelected && nodeselect.Untolerated(pod, node.Claim.Spec.Taints) == nil
}

// hasCheaper only estimates. The planner has the last word, and falls back on the node.
func hasCheaper(pool *snapshot.Pool, pod *corev1.Pod, than *snapshot.Node) bool {
	needs, selector := room.OfPod(room.Requests(pod)), nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, info := range than.Info.GetPods() {
		if !snapshot.IsWorkload(info.GetPod()) {
			needs.Add(room.OfPod(room.Requests(info.GetPod())), 1)
		}
	}
	for instanceType, offering := range nodepool.Admitted(pool.NodePool, pool.InstanceTypes) {
		if !offering.Available || offering.Price >= than.Price || !room.Of(instanceType.Allocatable).Covers(needs) {
			continue
		}
		like := &corev1.Node{}
		like.Labels = labels.Merge(labels.Merge(than.Info.Node().Labels, instanceType.Labels), nodepool.OfferingLabels(*offering))
		if isSelected, _ := selector.Match(like); isSelected {
			return true
		}
	}
	return false
}
