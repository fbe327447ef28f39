// Package leader stops a leader's writes once it can no longer be sure of its lease.
//
// client-go's elector does not: a leader that wakes from a pause goes on
// for a whole renew deadline, beside the one that has taken over.
package leader

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var (
	errNotLeading = errors.New("this replica is not sure to hold the leader's lease")
	errDeposed    = errors.New("another replica has led since this one did, so it must start afresh")
)

// TermLock is an elector's lock that knows until when it is sure to be held.
type TermLock struct {
	resourcelock.Interface
	renewDeadline time.Duration

	mu        sync.Mutex
	sureUntil time.Time
	isTaken   bool
	hasLed    bool
}

// NewTermLock wraps a lock. Each renewal is trusted for renewDeadline, which leaves the rest of the lease for a write
// to arrive in.
func NewTermLock(lock resourcelock.Interface, renewDeadline time.Duration) *TermLock {
	return &TermLock{Interface: lock, renewDeadline: renewDeadline}
}

// Get ends the term if another has the lease, as one may at once after the Lease was deleted.
func (t *TermLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := t.Interface.Get(ctx)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.isTaken = record.HolderIdentity != t.Identity(); t.isTaken {
			t.sureUntil = time.Time{}
		}
	}
	return record, raw, err
}

// Create begins a term.
func (t *TermLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Create)
}

// Update begins, extends or gives up a term.
func (t *TermLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Update)
}

func (t *TermLock) write(
	ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	t.mu.Lock()
	isTaken, hasLed := t.isTaken, t.hasLed
	t.mu.Unlock()
	if record.HolderIdentity != t.Identity() {
		t.mu.Lock()
		t.sureUntil = time.Time{}
		t.mu.Unlock()
		// An elector that timed out before it saw its successor would release that one's lease.
		if isTaken {
			return nil
		}
		return write(ctx, record)
	}
	// The elector would take a lease that its successor has released as a mere renewal, and
	// the program would go on from caches that lack the successor's work.
	if isTaken && hasLed {
		return errDeposed
	}
	// A rival counts from when it sees the write, which is later.
	sent := time.Now()
	if err := write(ctx, record); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sureUntil, t.isTaken, t.hasLed = sent.Add(t.renewDeadline), false, true
	return nil
}

func (t *TermLock) isSure() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.sureUntil)
}

// Guard is for rest.Config.Wrap. It fails the writes made outside the term, but for those of the election itself.
func (t *TermLock) Guard(next http.RoundTripper) http.RoundTripper { return guard{t, next} }

type guard struct {
	term *TermLock
	next http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || g.term.isSure() || strings.Contains(request.URL.Path, "/apis/"+coordinationv1.GroupName+"/") {
		return g.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errNotLeading
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (g guard) WrappedRoundTripper() http.RoundTripper { return g.next }
