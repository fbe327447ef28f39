package cluster

import (
	"cmp"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Pending records which pods a scheduler has found no room for.
type Pending struct {
	// stir is for a pod that only fails again as before.
	wake, stir func()

	mu       sync.Mutex
	captured map[types.UID]Capture
	// first and last are the arrivals of the batch that has not been planned yet.
	first, last time.Time
}

// Capture is a pod's latest failure to schedule.
type Capture struct {
	// First is when it began to fail.
	Time, First time.Time
	// Refusal is what the filters said, when the pod was tried on its own seats.
	Refusal string
	// Untried is true while only the pod's twins have failed.
	Untried bool
}

func newPending(wake, stir func()) *Pending {
	return &Pending{wake: wake, stir: stir, captured: map[types.UID]Capture{}}
}

// Capture records that a pod found no room. refusal is set when it was refused its own seats.
func (p *Pending) Capture(pod *corev1.Pod, refusal error) {
	capture := Capture{Time: time.Now()}
	if refusal != nil {
		capture.Refusal = refusal.Error()
	}
	p.mu.Lock()
	earlier, known := p.captured[pod.UID]
	capture.First = cmp.Or(earlier.First, capture.Time)
	p.captured[pod.UID] = capture
	if !known {
		p.arrived(capture.Time)
	}
	p.mu.Unlock()
	if known && refusal == nil {
		p.stir()
	} else {
		p.wake()
	}
}

// captureUntried records a pod as if it had found no room, unless it is known already.
func (p *Pending) captureUntried(pod types.UID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.captured[pod]; known {
		return false
	}
	now := time.Now()
	p.captured[pod] = Capture{Time: now, First: now, Untried: true}
	p.arrived(now)
	p.wake()
	return true
}

// NoteArrival keeps the batch open as a new pod would.
func (p *Pending) NoteArrival(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrived(now)
}

func (p *Pending) arrived(now time.Time) { p.first, p.last = cmp.Or(p.first, now), now }

// Release forgets a pod that is bound, nominated or gone, and reports whether it had been captured.
func (p *Pending) Release(pod types.UID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.captured[pod]
	delete(p.captured, pod)
	return known
}

// TakeBatch returns how long to wait for more arrivals. When that is zero, the next arrival starts a new batch.
func (p *Pending) TakeBatch(now time.Time, idle, longest time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wait := min(p.last.Add(idle).Sub(now), p.first.Add(longest).Sub(now)); !p.first.IsZero() && wait > 0 {
		return wait
	}
	p.first = time.Time{}
	return 0
}

func (p *Pending) copy() map[types.UID]Capture {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.captured)
}

// keepOnly drops captures, older than a moment, of pods that were bound or deleted just as they failed.
func (p *Pending) keepOnly(unbound sets.Set[types.UID], before time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.captured, func(pod types.UID, capture Capture) bool {
		return !unbound.Has(pod) && capture.Time.Before(before)
	})
}
