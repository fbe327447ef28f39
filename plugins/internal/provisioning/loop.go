// Package provisioning turns waiting pods into NodeClaims with seats, and sees each
// claim through until its pods run or it has failed.
package provisioning

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// busyTick is how often deadlines are checked while anything is under way, and idleTick otherwise.
	busyTick = time.Second
	idleTick = 30 * time.Second
	// parallelCreates is more than for other writes, or a surge's later claims would queue behind all the writes that its first ones set off.
	parallelCreates = 64
)

// Reasons of the events on claims and pools, beside those of their conditions.
const (
	reasonCancelled      = "Cancelled"
	reasonLaunchesResume = "LaunchesResumed"
)

// Queue is the scheduling queue.
type Queue interface {
	fwk.PodActivator
	// Unshelve puts back the pods that the board no longer parks.
	Unshelve(context.Context)
}

// Config is what a Buyer is built from.
type Config struct {
	Cluster *cluster.Cluster
	Planner *planner.Planner
	Args    profile.Args
	Queue   Queue
	Events  events.EventRecorder
	// TieAll is true when the configuration gives every replica a spread rule.
	TieAll bool
}

// Buyer is what buying remembers from round to round. Only the leader's engine calls it.
type Buyer struct {
	Config
	announcer writes.Announcer
	reporter  *reporter
	waker     waker
	pace      pace

	// refusals spare the planner the pods for which nothing has changed.
	refusals map[seats.Key]refusal
	// plannedWhole is when every refused pod was last planned, and not only one of each key.
	plannedWhole time.Time
	// stalls are the seats that have lately lapsed because their pods were refused.
	stalls map[bar]stall
	// barred are the hosts that the planner accepts for a key and the scheduling cycle does not, until a time.
	barred map[bar]time.Time
	// heldUp are the keys whose seats were last found to wait only for other pods to go.
	heldUp sets.Set[seats.Key]
	// spoiled counts, for each key, the young nodes in a row that served it and then ceased to.
	spoiled map[seats.Key]streak
	// daemonsStopped is when a node held for its daemons last had one that was still stopping.
	daemonsStopped map[string]time.Time
	// noticed is when each pool was first seen in its present form.
	noticed map[string]notice
	series  series
	// statusWritten paces the writes that only update a pool's figures.
	statusWritten map[string]time.Time
	bufferWritten map[types.UID]time.Time
	// shortfalls are the refusals of static pools, by name.
	shortfalls map[string]refusal
	// incomplete is since when each seated gang has lacked members.
	incomplete map[string]time.Time
	// company is the pods beside each seat of headroom, and headroomMissing how many stand-ins had none, at the last look.
	company         map[bar]uint64
	headroomMissing int
}

// New returns a Buyer.
func New(cfg Config) *Buyer {
	return &Buyer{
		Config: cfg, announcer: writes.Announcer{Recorder: cfg.Events, Action: "Buying"}, reporter: newReporter(cfg.Cluster, cfg.Events),
		stalls: map[bar]stall{}, barred: map[bar]time.Time{}, daemonsStopped: map[string]time.Time{},
		refusals: map[seats.Key]refusal{}, noticed: map[string]notice{}, statusWritten: map[string]time.Time{},
		bufferWritten: map[types.UID]time.Time{}, shortfalls: map[string]refusal{}, spoiled: map[seats.Key]streak{},
	}
}

// Start starts writing the pods' conditions in the background.
func (b *Buyer) Start(ctx context.Context) { b.reporter.start(ctx) }

// Outcome is what a round saw, and when the next is due.
type Outcome struct {
	// View no longer changes.
	View *cluster.View
	// Rest is the least time until the next round, and Next the most.
	Rest, Next time.Duration
}

// Round looks at the cluster once, and buys what it lacks.
func (b *Buyer) Round(ctx context.Context, ledger seats.Ledger) Outcome {
	logger, r := klog.FromContext(ctx), &round{Buyer: b, ledger: ledger, next: idleTick}
	err := r.run(ctx)
	rest := b.pace.restAfter(r.lookTime, time.Now())
	switch {
	case writes.OnlyConflicts(err):
		logger.V(4).Info("Planning again from newer objects", "err", err)
		r.lookAgainIn(shortestRest)
	case err != nil && ctx.Err() == nil:
		logger.Error(err, "Part of a buying round failed and will be tried again")
		rest = max(rest, busyTick/4)
		r.lookAgainIn(busyTick)
	}
	return Outcome{View: r.view, Rest: rest, Next: r.next}
}

// round is one pass of the loop over one view.
type round struct {
	*Buyer
	ledger seats.Ledger
	view   *cluster.View

	lookTime time.Duration
	next     time.Duration
}

func (r *round) lookAgainIn(wait time.Duration) { r.next = min(r.next, max(wait, 0)) }

// run takes every step even if one fails, so that a fault with one object stops nothing else.
func (r *round) run(ctx context.Context) error {
	logger, start := klog.FromContext(ctx), time.Now()
	r.view = r.Cluster.View(logger, r.ledger)
	lapses := r.tendSeats(ctx)
	r.tendGangs()
	r.recheckHeadroom()
	r.view.Impatient, r.view.Refused, r.view.Barred = r.impatient(), sets.KeySet(r.refusals), r.barredByHost()
	r.Cluster.Publish(r.view)
	r.Queue.Unshelve(ctx)
	r.waker.wake(logger, r.Queue, r.view, r.Cluster.Board())
	r.report()
	r.lookTime = time.Since(start)

	holdErr := r.holdForDaemons(ctx)
	outdated, failureErr := r.handleFailures(ctx, lapses)
	if outdated {
		// The next view has the breakers and seats without which the same launch would be made again.
		r.lookAgainIn(0)
		return errors.Join(holdErr, failureErr)
	}
	planned, planErr := r.plan(ctx)
	var cancelErr error
	if planned {
		cancelErr = r.cancelUnneeded(ctx)
	}
	return errors.Join(holdErr, failureErr, planErr, cancelErr, r.recordService(ctx), r.storeSeats(ctx), r.updatePools(ctx), r.updateBuffers(ctx))
}
