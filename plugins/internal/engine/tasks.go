package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// writesAtOnce is how many actions run at once, purchases and pools aside, and how many objects each writes at once.
	writesAtOnce = 16
	// retryAfter is how long an object is not written again after a failure.
	retryAfter = time.Second
	// promptRetries is how many conflicts in a row are no failure. After those the cache is lagging, and to go on would
	// only load the API server.
	promptRetries = 3
)

// writeFailure is how the latest writes to an object went wrong.
type writeFailure struct {
	at        time.Time
	conflicts int
	isError   bool
}

// tasks are the work that runs beside the engine.
type tasks struct {
	// reports are what it has for the engine to run.
	reports chan func()
	slots   chan struct{}

	// written are the objects that an action is changing, and failed those that one lately could not.
	written sets.Set[writes.Object]
	failed  map[writes.Object]writeFailure
	// closed counts, by claim, the actions that keep our pods off its node.
	closed map[string]int
}

func newTasks() tasks {
	return tasks{
		reports: make(chan func()), slots: make(chan struct{}, writesAtOnce),
		written: sets.Set[writes.Object]{}, failed: map[writes.Object]writeFailure{}, closed: map[string]int{},
	}
}

// isBusy reports whether what the cache has of an object is about to change.
func (t *tasks) isBusy(o writes.Object) bool {
	return t.written.Has(o) || t.failed[o].conflicts > promptRetries
}

// forgetWriteFailures drops the old ones. It returns when the next object that lags may be tried again, or zero.
func (t *tasks) forgetWriteFailures(now time.Time) (next time.Time) {
	maps.DeleteFunc(t.failed, func(_ writes.Object, last writeFailure) bool { return now.Sub(last.at) >= retryAfter })
	for _, last := range t.failed {
		if last.conflicts > promptRetries {
			next = earliest(last.at.Add(retryAfter), next)
		}
	}
	return next
}

// beside runs some work, and then on the engine's goroutine what that returns.
func (e *Engine) beside(ctx context.Context, work func() (report func())) {
	if e.config.Beside != nil {
		e.config.Beside(func() { work()() })
		return
	}
	go func() {
		select {
		case e.reports <- work():
		case <-ctx.Done():
		}
	}()
}

// write starts an action, unless it must give way to another.
func (e *Engine) write(ctx context.Context, action writes.Action) {
	now, isPurchase := e.client.Clock.Now(), len(action.Creates) > 0
	e.forgetWriteFailures(now)
	mustWait := func(o writes.Object) bool { return e.isBusy(o) || !isPurchase && e.failed[o].isError }
	if slices.ContainsFunc(action.Objects, mustWait) {
		if e.next = earliest(e.next, now.Add(retryAfter)); action.Then != nil {
			action.Then(writes.ErrBusy)
		}
		return
	}
	e.written.Insert(action.Objects...)
	reopen := e.close(action.Closes)
	for _, claim := range action.Creates {
		assumed := *claim
		assumed.CreationTimestamp = metav1.NewTime(now)
		e.Cache.Assume(claim.Name, &assumed)
	}
	e.beside(ctx, func() func() {
		err := e.do(ctx, action, isPurchase)
		return func() {
			e.written.Delete(action.Objects...)
			for _, claim := range action.Creates {
				e.Cache.Assume(claim.Name, nil)
			}
			if reopen(); action.Then != nil {
				action.Then(err)
			}
			e.noteOutcome(ctx, action, err)
		}
	})
}

func (e *Engine) do(ctx context.Context, action writes.Action, isPurchase bool) error {
	// Plans wait for a write to a pool, so that must not queue behind evictions.
	if !isPurchase && !slices.ContainsFunc(action.Objects, func(o writes.Object) bool { return o == writes.Pool(o.Name) }) {
		e.slots <- struct{}{}
		defer func() { <-e.slots }()
	}
	// A leader that was paused past its lease must not create claims whose charges have lapsed.
	timeout := writes.Timeout
	if isPurchase {
		timeout = snapshot.ChargeTTL / 2
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return action.Do(ctx, e.client)
}

func (e *Engine) noteOutcome(ctx context.Context, action writes.Action, err error) {
	// A plan may have waited for it.
	if len(action.Objects) > 0 {
		e.Cache.Wake()
	}
	isConflict := writes.OnlyConflicts(err)
	if isConflict {
		klog.FromContext(ctx).V(4).Info("Deciding again from newer objects", "err", err)
	} else if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "A write failed and will be tried again")
	}
	for _, object := range action.Objects {
		switch {
		case isConflict:
			e.failed[object] = writeFailure{at: e.client.Clock.Now(), conflicts: e.failed[object].conflicts + 1}
		case err != nil:
			e.failed[object] = writeFailure{at: e.client.Clock.Now(), isError: true}
		default:
			delete(e.failed, object)
		}
	}
}

// close closes some claims' nodes to our own pods, until the function that it returns is called. A pod that is not in
// the scheduler's cache once this returns is refused when it reserves the node.
func (e *Engine) close(claims []string) (reopen func()) {
	if len(claims) > 0 {
		e.amend(func(board *seats.Board) { board.Closing = board.Closing.Union(sets.New(claims...)) })
	}
	for _, name := range claims {
		e.closed[name]++
	}
	// The board shows this only with the next snapshot, which has whatever has kept the nodes closed since.
	return func() {
		for _, name := range claims {
			if e.closed[name]--; e.closed[name] == 0 {
				delete(e.closed, name)
			}
		}
	}
}
