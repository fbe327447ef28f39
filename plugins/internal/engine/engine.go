// Package engine is the one goroutine that owns the scheduler's mutable state, and the wiring around it.
//
// It works in rounds: take a snapshot, match the demand to the seats, publish that for the scheduling cycle, and
// decide what to buy. Writes, and passes of disruption, run beside it and report back. It reads only the clock that
// it is given, so the simulate command and the tests drive it through days in moments.
package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/provisioning"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// calmEvery is how often routine changes are looked at while nothing is under way. A round for each pod that comes or
// goes would take a third of a core from binding.
const calmEvery = time.Second

// Engine is kube-scheduler with Mortise in it.
type Engine struct {
	// Scheduler is for the caller to run, once it leads.
	Scheduler *scheduler.Scheduler
	Cache     *cache.Cache
	// A caller that does not run Scheduler puts a PodParker of its own here, and tells Cycle of the pods that fail.
	Queue PodParker
	Cycle plugin.Config

	config      Config
	client      *writes.Client
	features    *features.Live
	provisioner *provisioning.Provisioner
	disruptor   *disruption.Decider
	refresh     func(context.Context)
	board       atomic.Pointer[seats.Board]

	ledger       seats.Ledger
	dispositions seats.Dispositions
	// arrivals are those that no round has seen yet.
	arrivals snapshot.Arrivals
	tasks
	passes
	pace pace
	// The last round began at last. The next begins no sooner than rested, and no later than next.
	last, rested, next time.Time
	isCalm             bool
}

// PodParker is told the pods' dispositions.
type PodParker interface {
	Park(ctx context.Context, parked map[types.UID]bool, woken map[string]*corev1.Pod)
}

// Board returns what the engine has last published.
func (e *Engine) Board() *seats.Board { return e.board.Load() }

// Start starts watching, so that a standby is ready to lead. The engine and the other loops start once it does.
// No pod is bound until catchUp has succeeded.
func (e *Engine) Start(ctx context.Context, catchUp func(context.Context) error, others ...func(context.Context)) {
	e.config.Own.Start(ctx.Done())
	for _, informer := range e.features.Informers {
		go informer.RunWithContext(ctx)
	}
	upstream.BeforeFirstPod(e.Scheduler, func() {
		e.config.Own.WaitForCacheSync(ctx.Done())
		for _, informer := range e.features.Informers {
			toolscache.WaitForCacheSync(ctx.Done(), informer.IsSettled)
		}
		if wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := catchUp(ctx)
			if err == nil {
				err = e.Lead(ctx)
			}
			if err != nil {
				klog.FromContext(ctx).Error(err, "Could not take over as leader yet")
			}
			return err == nil, nil
		}) == nil {
			for _, loop := range append(others, e.run, e.refresh) {
				go loop(ctx)
			}
		}
	})
}

// Lead takes over from the previous leader. It returns once the seats that were held are in force again.
func (e *Engine) Lead(ctx context.Context) error {
	// A cache may lack the last claims of that leader, and they would be bought twice.
	claims, err := e.client.Mortise.MortiseV1alpha1().NodeClaims().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing NodeClaims: %w", err)
	}
	e.Cache.Lead(claims.Items)
	for i := range claims.Items {
		e.ledger.Restore(&claims.Items[i], e.client.Clock.Now())
	}
	e.publish(ctx, e.chart(ctx))
	return nil
}

func (e *Engine) run(ctx context.Context) {
	for ctx.Err() == nil {
		timer := e.client.Clock.NewTimer(e.Due().Sub(e.client.Clock.Now()))
		select {
		case report := <-e.reports:
			report()
		case <-e.Cache.Signal():
		case <-timer.C():
			e.Step(ctx)
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// Due returns when Step should next be called, unless more changes by then.
func (e *Engine) Due() time.Time {
	due := earliest(e.next, e.passDue())
	switch urgency := e.Cache.Urgency(); {
	case urgency == cache.Routine && e.isCalm:
		due = earliest(due, e.last.Add(calmEvery))
	case urgency != cache.Quiet:
		due = e.rested
	}
	return slices.MaxFunc([]time.Time{due, e.rested}, time.Time.Compare)
}

// earliest takes a zero b for never.
func earliest(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Step runs one round.
func (e *Engine) Step(ctx context.Context) {
	e.last = e.client.Clock.Now()
	chart := e.chart(ctx)
	e.arrivals = snapshot.Arrivals{}
	round := e.provisioner.Tend(ctx, chart)
	next := e.publish(ctx, chart)
	looked := e.client.Clock.Since(e.last)
	retry := e.forgetWriteFailures(e.last)
	if err := round.Decide(ctx, e.isBusy); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Part of a buying round failed and will be tried again")
	}
	now := e.client.Clock.Now()
	e.ledger, e.isCalm = chart.Ledger(), isCalm(chart)
	e.next, e.rested = earliest(earliest(round.Next, next), retry), now.Add(e.pace.restAfter(looked, now))
	// Room is kept before its pods are evicted, or their successors might take it.
	e.amend(func(board *seats.Board) { board.Snapshot.Precedence = chart.Precedence })
	for _, action := range round.Actions {
		e.write(ctx, action)
	}
	e.passOn(ctx, chart)
}

func (e *Engine) chart(ctx context.Context) *seats.Chart {
	seated, controllers := e.ledger.Holders()
	s := e.Cache.Snapshot(klog.FromContext(ctx), sets.KeySet(e.closed), seated)
	e.arrivals.Add(s.Arrivals)
	s.Arrivals = e.arrivals
	return seats.Match(s, e.ledger, demand.Collection{Snapshot: &s, Seated: controllers}.From(e.features.Demand))
}

// publish shows a chart to the scheduling cycle and the pods. It returns when to do so again, or zero.
func (e *Engine) publish(ctx context.Context, chart *seats.Chart) time.Time {
	changes, board, next := e.dispositions.Update(chart)
	board.Shunned = e.Board().Shunned
	e.board.Store(board)
	parked, woken := make(map[types.UID]bool, len(changes)), map[string]*corev1.Pod{}
	for _, change := range changes {
		if parked[change.Pod.UID] = change.IsParked; change.Wakes {
			woken[string(change.Pod.UID)] = change.Pod
		}
	}
	if len(changes) > 0 {
		e.Queue.Park(ctx, parked, woken)
		e.config.Tell(changes)
	}
	return next
}

// amend publishes a changed copy of the board.
func (e *Engine) amend(change func(*seats.Board)) {
	board := *e.Board()
	change(&board)
	e.board.Store(&board)
}

func isCalm(chart *seats.Chart) bool {
	for node := range chart.Unsettled {
		if !node.IsOpen() {
			return false
		}
	}
	return len(chart.Seatings)+len(chart.StuckDaemons) == 0 &&
		!chart.Unseated.Has(func(d *demand.Demand) bool { return d.Buys && chart.Refused[d.Key] == seats.Condition{} })
}
