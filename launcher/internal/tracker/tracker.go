// Package tracker follows the state of the cluster's instances, and terminates them in batches.
package tracker

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const (
	// closeLookInterval is how often instances that are ending, or suspected of it, are looked at.
	closeLookInterval = time.Second
	suspicionLength   = 30 * time.Second
	terminateLinger   = 50 * time.Millisecond
	terminateBatch    = 500
	longestRetry      = 30 * time.Second
	// wholeEvery is how often a poll lists the running instances too. They are many, and all that they tell is who is absent.
	wholeEvery = 4
	// These bound the calls of a round in which EC2 refuses every id, as it does those of instances that are too new.
	splitsPerBatch  = 10
	singlesPerRound = 4
)

// EC2 is what a Tracker asks of AWS.
type EC2 interface {
	Instances(ctx context.Context) ([]cloud.Instance, error)
	EndingInstances(ctx context.Context) ([]cloud.Instance, error)
	InstancesByID(ctx context.Context, ids ...string) ([]cloud.Instance, error)
	Terminate(ctx context.Context, ids []string) (map[string]cloud.InstanceState, error)
}

// InstanceStatus is what EC2 has told of an instance. A failed call changes none of it.
type InstanceStatus struct {
	// State is empty until EC2 has shown the instance.
	State cloud.InstanceState
	// Reason is EC2's word on why the instance stopped.
	Reason string
	// Vanished is true once successful listings have lacked the instance for longer than EC2 may lag.
	Vanished bool
	// Err is why the last try to terminate the instance failed.
	Err error
}

type record struct {
	InstanceStatus
	missingSince time.Time
	suspectUntil time.Time

	doomed    bool
	failures  int
	retryTime time.Time
	// alone keeps an instance that EC2 refused from failing the next batch too.
	alone bool
}

// Tracker follows the instances of NodeClaims, and those that it was told to terminate.
type Tracker struct {
	ec2          EC2
	pollInterval time.Duration
	claimed      func() []string
	changed      func(id string)
	wake         chan struct{}

	mu      sync.Mutex
	records map[string]*record
	// blind is set while listings fail, as they may throughout one zone's outage.
	blind bool
}

// New returns a tracker of the claimed instances. It calls changed, which must not block, when a status has news.
func New(ec2 EC2, pollInterval time.Duration, claimed func() []string, changed func(id string)) *Tracker {
	return &Tracker{ec2: ec2, pollInterval: pollInterval, claimed: claimed, changed: changed, wake: make(chan struct{}, 1), records: map[string]*record{}}
}

// record needs the lock.
func (t *Tracker) record(id string) *record {
	if t.records[id] == nil {
		t.records[id] = &record{}
	}
	return t.records[id]
}

// Status returns what is known of an instance.
func (t *Tracker) Status(id string) InstanceStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.record(id).InstanceStatus
}

// Suspect looks closely for a while at an instance that may have died.
func (t *Tracker) Suspect(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record(id).suspectUntil = time.Now().Add(suspicionLength)
}

// Terminate ends an instance soon, and keeps trying until EC2 shows it terminated.
func (t *Tracker) Terminate(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.record(id); !r.doomed {
		r.doomed = true
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// Run follows and terminates instances until the context ends.
func (t *Tracker) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; round == 0 || kube.Sleep(ctx, t.pollInterval); round++ {
			t.poll(ctx, round%wholeEvery == 0)
		}
	})
	running.Go(func() {
		for kube.Sleep(ctx, closeLookInterval) {
			t.lookClosely(ctx)
		}
	})
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(closeLookInterval):
		case <-t.wake:
			kube.Sleep(ctx, terminateLinger)
		}
		t.terminateDue(ctx)
	}
	running.Wait()
}

func (t *Tracker) poll(ctx context.Context, whole bool) {
	followed := map[string]bool{}
	for _, id := range t.claimed() {
		followed[id] = true
	}
	var ids []string
	t.mu.Lock()
	for id := range followed {
		t.record(id)
	}
	for id, r := range t.records {
		if followed[id] || (r.doomed && r.State != cloud.StateTerminated && !r.Vanished) {
			ids = append(ids, id)
			whole = whole || r.State == "" || !r.missingSince.IsZero()
		} else {
			delete(t.records, id)
		}
	}
	t.mu.Unlock()
	if len(ids) == 0 {
		return
	}
	list := t.ec2.EndingInstances
	if whole {
		list = t.ec2.Instances
	}
	found, err := list(ctx)
	t.observe(ctx, ids, found, err, whole)
}

func (t *Tracker) lookClosely(ctx context.Context) {
	ids := t.selectIDs(func(r *record) bool {
		// An id that EC2 has forgotten may fail the look-up for all.
		forgotten := !r.missingSince.IsZero() && time.Since(r.missingSince) > suspicionLength
		return r.State != cloud.StateTerminated && !forgotten && (r.doomed || time.Now().Before(r.suspectUntil))
	})
	if len(ids) > 0 {
		found, err := t.ec2.InstancesByID(ctx, ids...)
		t.observe(ctx, ids, found, err, false)
	}
}

func (t *Tracker) selectIDs(wanted func(*record) bool) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var ids []string
	for id, r := range t.records {
		if wanted(r) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// observe takes in a listing. Only a whole one counts toward an instance's absence.
func (t *Tracker) observe(ctx context.Context, asked []string, found []cloud.Instance, err error, whole bool) {
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not list instances")
	}
	byID := make(map[string]cloud.Instance, len(found))
	for _, instance := range found {
		byID[instance.ID] = instance
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.blind = err != nil
	for _, id := range asked {
		r := t.record(id)
		instance, listed := byID[id]
		switch {
		case !listed && !whole:
		case err != nil:
			// Time in which EC2 did not answer is no time in which the instance was missing.
			r.missingSince = time.Time{}
		case listed:
			r.missingSince, r.Vanished = time.Time{}, false
			if instance.State.IsEnding() {
				r.Reason = instance.StateReason
			}
			t.setState(id, r, instance.State)
		case r.missingSince.IsZero():
			r.missingSince = time.Now()
		case !r.Vanished && time.Since(r.missingSince) > cloud.ConsistencyWindow:
			r.Vanished = true
			t.changed(id)
		}
	}
}

// setState needs the lock. A listing can lag, but no instance comes back from terminating.
func (t *Tracker) setState(id string, r *record, state cloud.InstanceState) {
	if state == r.State || r.State == cloud.StateTerminated || (r.State.IsTerminating() && !state.IsTerminating()) {
		return
	}
	r.State = state
	if state.IsEnding() {
		t.changed(id)
	}
}

func (t *Tracker) terminateDue(ctx context.Context) {
	due := func(alone bool) []string {
		return t.selectIDs(func(r *record) bool {
			// Terminating again does no harm, and its answer shows the state when no listing will.
			needed := !r.State.IsTerminating() || (t.blind && r.State != cloud.StateTerminated)
			return r.doomed && needed && r.alone == alone && time.Now().After(r.retryTime)
		})
	}
	for batch := range slices.Chunk(due(false), terminateBatch) {
		t.terminate(ctx, batch, new(splitsPerBatch))
	}
	refused := due(true)
	for _, id := range refused[:min(len(refused), singlesPerRound)] {
		t.terminate(ctx, []string{id}, new(0))
	}
}

func (t *Tracker) terminate(ctx context.Context, ids []string, splitsLeft *int) {
	states, err := t.ec2.Terminate(ctx, ids)
	// One id fails the whole call. Halving finds it in few calls.
	if err != nil && !cloud.IsPassing(err) && len(ids) > 1 && *splitsLeft > 0 {
		*splitsLeft--
		// Random halves, so that a round that runs out of splits does not always leave the same ids.
		rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		t.terminate(ctx, ids[:len(ids)/2], splitsLeft)
		t.terminate(ctx, ids[len(ids)/2:], splitsLeft)
		return
	}
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not terminate instances", "instances", ids)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		r := t.record(id)
		r.Err, r.alone = err, err != nil && !cloud.IsPassing(err) && len(ids) == 1
		r.failures++
		r.retryTime = time.Now().Add(kube.Backoff(r.failures, longestRetry))
		if state, ok := states[id]; ok {
			t.setState(id, r, state)
		} else {
			t.changed(id)
		}
	}
}
