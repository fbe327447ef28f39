// Package deschedule is the loop that takes nodes away. Package disruption decides;
// this one reads the cluster for it, and carries its moves out.
package deschedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// busyTick is how often a move under way is looked at, and a failed pass repeated.
	busyTick = time.Second
	// idleTick only guards against a change that no event announced.
	idleTick = 5 * time.Minute
	// shortestRest keeps a stream of changes from running passes back to back.
	shortestRest = 250 * time.Millisecond
	// The search for savings waits until no pod has come or left for lull, but
	// no longer than longestBusy. Moves made halfway through a change are often made again.
	lull        = 3 * time.Second
	longestBusy = 30 * time.Second
)

// Engine owns the seats. The loop runs beside it, and so holds it up for no search and no eviction.
type Engine interface {
	// Look returns a view that is newer than the call, or nil if the context has ended.
	Look(context.Context) *cluster.View
	// Do runs a function between two rounds of buying, unless the context has ended.
	Do(context.Context, func(seats.Ledger))
	// Carry holds a plan's seats and creates its claims. Call it within Do.
	Carry(context.Context, *cluster.View, seats.Ledger, planner.Result) ([]*v1alpha1.NodeClaim, error)
}

// Config is what a Loop is built from.
type Config struct {
	Cluster *cluster.Cluster
	// Planner is the loop's own, so that a search never delays buying.
	Planner *planner.Planner
	Engine  Engine
	Args    profile.Args
	Events  events.EventRecorder
	// Namespace carries the cluster-wide switch.
	Namespace string
}

// Loop is the deschedule loop. Only the leader runs one.
type Loop struct {
	Config
	announcer writes.Announcer
	activity  *activity
	decider   disruption.Decider
	pacer     *handover.Pacer
	// underway is by move, histories by claim, and terms by pool.
	underway  map[string]*progress
	histories map[string]*history
	terms     map[string]terms
	// outdatedSince is, by claim, since when a new reason for its node to stay has waited to be written.
	outdatedSince map[string]time.Time
	// busySince is when the search was first put off.
	busySince time.Time
	lastRead  time.Time
}

// New returns a Loop. Call it before the informers start.
func New(cfg Config) (*Loop, error) {
	activity, err := watch(cfg)
	if err != nil {
		return nil, fmt.Errorf("watching for nodes to take away: %w", err)
	}
	pacer, err := handover.NewPacer(cfg.Cluster.Kube, cfg.Cluster.Informers)
	if err != nil {
		return nil, fmt.Errorf("indexing pods by workload: %w", err)
	}
	return &Loop{
		Config: cfg, activity: activity, pacer: pacer, decider: disruption.Decider{Planner: cfg.Planner, IgnorePreferences: cfg.Args.IgnorePreferences},
		announcer: writes.Announcer{Recorder: cfg.Events, Action: action},
		histories: map[string]*history{},
	}, nil
}

// Run takes nodes away until the context ends.
func (l *Loop) Run(ctx context.Context) {
	for woken := false; ctx.Err() == nil; {
		version, view := l.activity.count(), l.Engine.Look(ctx)
		if view == nil {
			return
		}
		start := time.Now()
		p := &pass{Loop: l, view: view, version: version, next: start.Add(idleTick), serving: map[string]string{}}
		if woken {
			// The scheduler's cache hears of a change on a goroutine of its own, so this view may not have it yet.
			p.lookAgainAt(start.Add(busyTick))
		}
		switch err := p.run(ctx); {
		case writes.OnlyConflicts(err):
			klog.FromContext(ctx).V(4).Info("Deciding again from newer objects", "err", err)
			p.lookAgainAt(start)
		case err != nil && ctx.Err() == nil:
			klog.FromContext(ctx).Error(err, "Part of a deschedule pass failed and will be tried again")
			p.lookAgainAt(time.Now().Add(busyTick))
		}
		// Resting in proportion keeps the loop to a third of a core, and out of buying's way.
		rest := 2 * p.thinkTime
		if p.state.Busy {
			rest *= 3
		}
		// While pods come and go and no node is leaving, a pass seldom finds anything to do.
		if p.state.Busy && len(l.underway) == 0 && !p.hasDecided {
			rest = max(rest, min(3*rest, lull))
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(shortestRest, rest)):
		}
		select {
		case <-ctx.Done():
		case <-l.activity.changed:
			woken = true
		case <-time.After(time.Until(p.next)):
			woken = false
		}
	}
}

// pass is one turn of the loop.
type pass struct {
	*Loop
	view *cluster.View
	// version counts the changes from before the view.
	version int64
	state   *disruption.Cluster
	// serving names, by node, a pod that stays there until another is Ready.
	serving map[string]string
	// departing are the moves whose pods may leave in this pass.
	departing []*departing

	thinkTime  time.Duration
	hasDecided bool
	next       time.Time
}

func (p *pass) lookAgainAt(at time.Time) {
	if !at.IsZero() && at.Before(p.next) {
		p.next = at
	}
}

// run takes every step even if one fails, so that a fault with one node stops nothing else.
func (p *pass) run(ctx context.Context) error {
	start := time.Now()
	p.read()
	decision, err := p.decider.Decide(ctx, p.state)
	if p.state.Pause.Reason == v1alpha1.ReasonDryRun && err == nil {
		err = p.rehearse(ctx, &decision)
	}
	p.thinkTime, p.hasDecided = time.Since(start), len(decision.Moves) > 0
	p.lookAgainAt(decision.Next)
	if decision.Shunned != nil {
		p.Cluster.Shunned.Store(&decision.Shunned)
	}

	errs := []error{err, p.tend(ctx, decision)}
	// A wave that began without its record would not be waited for.
	unrecorded, err := p.reportPools(ctx, decision.Pools)
	return errors.Join(append(errs, err, p.start(ctx, outside(unrecorded, decision.Moves)), p.reportNodes(ctx, decision.Stays))...)
}
