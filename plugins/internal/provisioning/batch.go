package provisioning

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
)

// seriesGap is the longest pause between two workloads of one kubectl apply, Helm release or GitOps sync.
const seriesGap = time.Second

// largeBatch is so many pods that they pack well by themselves, and do not wait on the chance of more.
const largeBatch = 2000

// series notices workloads that are applied one after another.
type series struct {
	// waiting are the ReplicaSets whose pods needed nodes at the last look.
	waiting sets.Set[types.UID]
	// latest is the one that joined them last, and joined when.
	latest types.UID
	joined time.Time
	// until is how long more are expected.
	until time.Time
}

// note takes the ReplicaSets whose pods need nodes now. One alone is no series, however often it grows.
func (s *series) note(waiting sets.Set[types.UID], now time.Time) {
	for set := range waiting.Difference(s.waiting) {
		if set != s.latest && now.Sub(s.joined) < seriesGap {
			s.prolong(now.Add(seriesGap))
		}
		s.latest, s.joined = set, now
	}
	s.waiting = waiting
}

func (s *series) prolong(until time.Time) {
	if until.After(s.until) {
		s.until = until
	}
}

func (s *series) endBy(until time.Time) {
	if until.Before(s.until) {
		s.until = until
	}
}

// waitForBatch returns how long to wait for more pods. Workloads applied together
// pack better together, so the batch stays open while more of them are coming.
func (r *round) waitForBatch(expectsOtherPods bool) time.Duration {
	now, idle, longest, patience := r.view.Now, r.Args.BatchIdle.Duration, r.Args.BatchMax.Duration, r.Args.WorkloadWait.Duration
	waiting, size, isUrgent := sets.Set[types.UID]{}, 0, false
	for twins := range cluster.Twins(r.view.Unseated) {
		waiter := twins[0]
		if _, isRefused := r.refusals[waiter.Key]; waiter.Demands && !isRefused {
			size += len(twins)
		}
		// The node of an evicted pod may have two minutes to live.
		isUrgent = isUrgent || (waiter.Demands && r.view.Replaces(waiter.Key))
		if controller := metav1.GetControllerOfNoCopy(waiter.Pod); waiter.Demands && controller != nil && controller.Kind == "ReplicaSet" {
			waiting.Insert(controller.UID)
		}
	}
	if size < largeBatch {
		r.series.note(waiting, now)
	} else {
		// Its first pods may have begun a series, and the rest may keep arriving for minutes.
		r.series.endBy(now.Add(idle))
		longest = min(longest, idle)
	}
	if expectsOtherPods {
		// The news of a Deployment, its ReplicaSet and their pods comes by three ways, with gaps.
		r.series.prolong(now.Add(idle))
	}
	if isUrgent || !now.Before(r.series.until) {
		return r.Cluster.Pending.TakeBatch(now, idle, longest)
	}
	// No event tells that a controller has acted.
	return min(idle, r.Cluster.Pending.TakeBatch(now, max(patience, idle), max(patience, longest)))
}
