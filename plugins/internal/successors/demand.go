package successors

import (
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// predictionHolds is how long a successor is not foreseen again, unless something has been edited.
	predictionHolds = 10 * time.Second
	// stuckAfter is how long a drain may go without a pod's leaving before its successors give way to pods that exist.
	stuckAfter = 5 * time.Minute
)

// Watch has the Predictor learn from its informers' events. Call it before they start.
func (p *Predictor) Watch(c *cache.Cache) error {
	core, apps := p.factory.Core().V1(), p.factory.Apps().V1()
	return errors.Join(
		cache.OnChange(core.Pods().Informer(), p.PodChanged),
		c.OnAdmissionChange(p.AdmissionChanged),
		cache.OnChange(apps.ReplicaSets().Informer(), forgetGone[appsv1.ReplicaSet](p)),
		cache.OnChange(apps.StatefulSets().Informer(), forgetGone[appsv1.StatefulSet](p)),
		cache.OnChange(core.ReplicationControllers().Informer(), forgetGone[corev1.ReplicationController](p)),
	)
}

func forgetGone[T any, P cache.ObjectPointer[T]](predictor *Predictor) func(before, after *T) {
	return func(before, after *T) {
		if after == nil {
			predictor.Forget(P(before).GetUID())
		}
	}
}

type prediction struct {
	demand.Demand
	made  time.Time
	edits int64
}

// Demand provides the successors that the pods of our leaving nodes are still to get. Those that they have got keep
// to the same CPU architectures, and are bought for even if they are the default scheduler's.
func (p *Predictor) Demand(c *cache.Cache) demand.Provider {
	pods := p.factory.Core().V1().Pods().Lister()
	var known map[*corev1.Pod]prediction
	return func(all *demand.Collection) {
		before, made, architectures := known, map[snapshot.Key]int{}, map[snapshot.Key][]string{}
		known = map[*corev1.Pod]prediction{}
		var promised, awaited demand.List
		for node := range all.Unsettled {
			for i := 0; node.Leaving && i < len(node.Pods); i++ {
				// The scheduler's cache may lag the list that already has the pod's successor, and both would want a seat.
				pod, err := pods.Pods(node.Pods[i].Namespace).Get(node.Pods[i].Name)
				if err != nil || pod.UID != node.Pods[i].UID || workloads.ControllerOf(pod) == nil || !c.Seats(pod) {
					continue
				}
				foreseen := before[pod]
				if all.Now.Sub(foreseen.made) > predictionHolds || foreseen.edits != all.Version.Edits {
					foreseen = prediction{p.demandOf(pod, node), all.Now, all.Version.Edits}
				}
				known[pod], architectures[foreseen.Key] = foreseen, foreseen.Architectures
				foreseen.Overlaps = foreseen.Overlaps && handover.ObstacleIn(node.Claim.Spec.Move, pod) == ""
				if !snapshot.HasSuccessor(pod) {
					made[foreseen.Key]++
				} else if move := node.Claim.Spec.Move; move != nil && move.DepartureTime == nil && !node.Draining {
					promised = append(promised, foreseen.Demand)
				} else if move != nil || !protection.AwaitsWork(node.Claim, pod, all.Now) {
					awaited = append(awaited, withPolicy(foreseen.Demand, pod, node, c.SchedulerName, all.Now))
				}
			}
		}
		// Seats go by this order, so another scheduler's pods that are nobody's successors come last. If they took the
		// seats, the successors would be bought for again.
		var others demand.List
		for i := 0; len(architectures) > 0 && i < len(all.List); i++ {
			d := &all.List[i]
			if d.Architectures, d.IsUrgent = architectures[d.Key]; d.IsUrgent && !c.Serves(d.Pods[0]) {
				count := min(made[d.Key], len(d.Pods))
				if first, rest := d.Split(count); len(rest.Pods) > 0 {
					*d, others = first, append(others, rest)
				}
				d.Buys, made[d.Key] = true, made[d.Key]-count
			}
		}
		if len(others) > 0 {
			all.List = slices.DeleteFunc(all.List, func(d demand.Demand) bool { return len(d.Pods) == 0 })
		}
		// No pod that waits is a successor of a move whose pods have not begun to leave, so none gets its seats.
		all.List = slices.Concat(promised, all.List, awaited, others)
	}
}

func (p *Predictor) demandOf(pod *corev1.Pod, node *snapshot.Node) demand.Demand {
	// A successor that admission would refuse is planned all the same, as the rules may be mended.
	successor, _ := p.Of(pod)
	successor.Spec.NodeName = node.Name()
	return demand.Demand{
		Key: snapshot.KeyOf(successor), Source: demand.Successor, Pods: []*corev1.Pod{successor},
		// The node may have two minutes to live.
		Policy: demand.Policy{IsUrgent: true, Overlaps: p.overlaps(pod), Architectures: p.Architectures(successor, node.Info.Node())},
	}
}

// overlaps reports whether a pod's successor starts first, or must join replicas that leave only after it.
func (p *Predictor) overlaps(pod *corev1.Pod) bool {
	workload := p.Controllers.Of(pod)
	return handover.Obstacle(pod, workload, p.factory.Core().V1().PersistentVolumeClaims().Lister()) == "" ||
		workload.Replicas > 1 && !workloads.RunsToCompletion(pod) && snapshot.JoinsItsSiblings(pod)
}

func withPolicy(d demand.Demand, pod *corev1.Pod, node *snapshot.Node, scheduler string, now time.Time) demand.Demand {
	move, kind := node.Claim.Spec.Move, workloads.ControllerOf(pod).Kind
	isDeparting := move != nil && move.DepartureTime != nil
	// A move whose pods have not begun to leave is dropped, not bought for, when it loses a seat. A terminating pod
	// may have no successor after all.
	d.Buys = (node.Draining || isDeparting) && pod.DeletionTimestamp == nil
	// A Job backs off first, and an ordered StatefulSet takes one pod at a time.
	d.KeepsSeat = node.Draining && (kind == "Job" || kind == "StatefulSet") || isDeparting && pod.Spec.SchedulerName == scheduler
	// A protected pod may stay for ever.
	deleted := node.Claim.DeletionTimestamp
	d.Yields = deleted != nil && min(now.Sub(deleted.Time), now.Sub(node.LastUsed)) > stuckAfter
	d.Overlaps = d.Overlaps || d.Yields
	return d
}
