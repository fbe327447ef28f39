package provisioning

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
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
	for _, set := range sets.List(waiting.Difference(s.waiting)) {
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

// batch is the demand that has come since the last plan.
type batch struct {
	snapshot.Arrivals
	series
	// yielding is how many stand-ins that yield had no seat at the last look.
	yielding int
}

// note keeps the batch open while pods go on squeezing stand-ins out, so that those get a few large nodes.
func (b *batch) note(c *seats.Chart) {
	b.Add(c.Arrivals)
	yielding := c.Unseated.Where(demand.Yields).Len()
	if yielding > b.yielding {
		b.Add(snapshot.Arrivals{First: c.Now, Last: c.Now})
	}
	b.yielding = yielding
}

func (b *batch) end() { b.Arrivals = snapshot.Arrivals{} }

// wait returns how long to wait for a pause in the arrivals.
func (b *batch) wait(now time.Time, idle, longest time.Duration) time.Duration {
	return max(0, min(b.Last.Add(idle).Sub(now), b.First.Add(longest).Sub(now)))
}

// waitForBatch returns how long to wait for more pods. Workloads applied together
// pack better together, so the batch stays open while more of them are coming.
func (r *Round) waitForBatch() time.Duration {
	b, idle, longest, patience := &r.batch, r.Args.BatchIdle.Duration, r.Args.BatchMax.Duration, r.Args.WorkloadWait.Duration
	waiting, size, isUrgent := sets.Set[types.UID]{}, 0, false
	for _, d := range r.Unseated.Where(buys) {
		if _, isRefused := r.refusals[d.Key]; !isRefused {
			size, isUrgent = size+len(d.Pods), isUrgent || d.IsUrgent
		}
		if controller := metav1.GetControllerOfNoCopy(d.Pods[0]); controller != nil && controller.Kind == "ReplicaSet" {
			waiting.Insert(controller.UID)
		}
	}
	if size < largeBatch {
		b.series.note(waiting, r.Now)
	} else {
		// Its first pods may have begun a series, and the rest may keep arriving for minutes.
		b.endBy(r.Now.Add(idle))
		longest = min(longest, idle)
	}
	if size > 0 && r.ExpectsMore != nil && r.ExpectsMore(r.Chart) {
		// The news of a Deployment, its ReplicaSet and their pods comes by three ways, with gaps.
		b.prolong(r.Now.Add(idle))
	}
	if isUrgent || !r.Now.Before(b.until) {
		return b.wait(r.Now, idle, longest)
	}
	// No event tells that a controller has acted.
	return min(idle, b.wait(r.Now, max(patience, idle), max(patience, longest)))
}

func buys(d *demand.Demand) bool { return d.Buys }
