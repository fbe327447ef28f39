package cluster

import (
	"iter"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Waiter is a pod that needs room: a pending one, or the successor
// of one on a leaving node, which has that pod's name and node.
type Waiter struct {
	Pod *corev1.Pod
	Key seats.Key
	// Capture is zero unless the pod has failed to schedule.
	Capture Capture
	// Demands is true when a node may be bought for the pod. The others only keep their seats.
	Demands bool
	// KeepsSeat is true for a successor that may come a while after its pod has gone.
	KeepsSeat bool
	// Foreseen is true for a stand-in of a pod that its controller has not created yet, or that a buffer keeps room for.
	Foreseen bool
}

// IsPending reports whether the pod itself waits, not one that is to come.
func (w Waiter) IsPending() bool { return w.Pod.Spec.NodeName == "" && !w.Foreseen }

// Twins yields each run of waiters that differ only in their pods and captures. Thousands of
// pods are mostly a few runs, so what holds for a key is worked out once for each run.
func Twins(waiters []Waiter) iter.Seq[[]Waiter] {
	return func(yield func([]Waiter) bool) {
		for rest := waiters; len(rest) > 0; {
			length := 1
			for length < len(rest) && rest[length].isLike(&rest[0]) {
				length++
			}
			if !yield(rest[:length:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

func (w Waiter) isLike(other *Waiter) bool {
	return w.Key == other.Key && w.Demands == other.Demands && w.KeepsSeat == other.KeepsSeat && w.Foreseen == other.Foreseen
}

// Serves reports whether Mortise buys nodes for a pod's scheduler.
func (c *Cluster) Serves(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == c.SchedulerName || slices.Contains(c.OtherSchedulers, pod.Spec.SchedulerName)
}

func (v *View) pendingPods(ledger seats.Ledger, captured map[types.UID]Capture, successors map[seats.Key]int) []Waiter {
	c := v.cluster
	waiters, demanding := make([]Waiter, 0, len(c.backlog.inOrder)), sets.Set[seats.Key]{}
	var owed []Waiter
	seated := sync.OnceValue(ledger.Keys)
	for _, entry := range c.backlog.inOrder {
		pod := entry.pod
		// Asking the scheduler's cache for a pod that it lacks is slow.
		isAssumed, _ := c.Cache.IsAssumedPod(pod)
		if (entry.isNominated || isAssumed || !c.backlog.isCurrent(entry)) && v.countOnItsNode(pod) {
			continue
		}
		capture, isCaptured := captured[entry.uid]
		if entry.isDaemon {
			if isCaptured {
				v.StuckDaemons = append(v.StuckDaemons, pod)
			}
			continue
		}
		v.HasRivals = v.HasRivals || (isCaptured && !entry.isOurs)
		if !entry.isServed {
			// A node is bought for such a pod only if it succeeds one that Mortise has displaced.
			if successors[entry.key] > 0 {
				successors[entry.key]--
				owed = append(owed, Waiter{Pod: pod, Key: entry.key, Demands: true})
			} else if c.Seats(pod) && seated().Has(entry.key) {
				waiters = append(waiters, Waiter{Pod: pod, Key: entry.key})
			}
			continue
		}
		waiters = append(waiters, Waiter{Pod: pod, Key: entry.key, Capture: capture})
	}
	// When one pod finds no room its twins will find none, so a surge is planned
	// whole without waiting for the scheduler to try each of them.
	for twins := range Twins(waiters) {
		if slices.ContainsFunc(twins, func(w Waiter) bool { return !w.Capture.Time.IsZero() }) {
			demanding.Insert(twins[0].Key)
		}
		if slices.ContainsFunc(twins, func(w Waiter) bool { return !w.Capture.Time.IsZero() && !w.Capture.Untried }) {
			v.failed.Insert(twins[0].Key)
		}
	}
	for twins := range Twins(waiters) {
		demands := demanding.Has(twins[0].Key)
		for i := range twins {
			twins[i].Demands = demands
		}
	}
	return append(waiters, owed...)
}

// countOnItsNode puts a pod that is being bound, or that preemption has nominated, on its node.
func (v *View) countOnItsNode(pod *corev1.Pod) bool {
	name := pod.Status.NominatedNodeName
	assumed, err := v.cluster.Cache.GetPod(pod)
	isAssumed := err == nil
	if isAssumed {
		name = assumed.Spec.NodeName
	}
	node := v.byName[name]
	if node == nil || (node.Leaving && !isAssumed) {
		return isAssumed
	}
	if !slices.ContainsFunc(node.Info.GetPods(), func(p fwk.PodInfo) bool { return p.GetPod().UID == pod.UID }) {
		node.Info = snapshot.WithPods(node.Info, []*corev1.Pod{snapshot.OnNode(pod, name)})
	}
	return true
}
