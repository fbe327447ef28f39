// Package provisioning decides which nodes to buy for the demand, and sees each claim through until its pods run or
// it has failed. It reads no clock and makes no call.
package provisioning

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// busyTick is how often deadlines are checked while anything is under way, and idleTick otherwise.
	busyTick = time.Second
	idleTick = 30 * time.Second
)

// Reasons of the events on claims and pools, beside those of their conditions.
const (
	reasonCancelled      = "Cancelled"
	reasonLaunchesResume = "LaunchesResumed"
)

// Config is what a Provisioner is built from.
type Config struct {
	Planner   planner.Interface
	Args      profile.Args
	Scheduler string
	// Seats reports whether room is held for the successor of a pod whose node leaves.
	Seats func(*corev1.Pod) bool
	// TieAll is true when the configuration gives every replica a spread rule.
	TieAll bool
	// Random names the claims.
	Random *rand.Rand
	Hooks
}

// Hooks are where features have their say.
type Hooks struct {
	// ExpectsMore, if set, reports whether to wait for a workload that is about to create pods.
	ExpectsMore func(*seats.Chart) bool
	// Spares, if set, reports whether a pod may not be preempted for a group.
	Spares func(*snapshot.Snapshot, *snapshot.Node, *corev1.Pod) bool
	// IsNeeded, if set, reports whether other pods can do nothing without one.
	IsNeeded   func(*corev1.Pod) bool
	PoolStatus []Amendment
	Reports    []Reporter
}

// Amendment adds to what is written of a pool.
type Amendment func(*seats.Chart, *snapshot.Pool, *v1alpha1.NodePoolStatus)

// Reporter returns the writes that tell how a feature's own demand fares, and whether more are to follow.
type Reporter func(*seats.Chart) (actions []writes.Action, isBehind bool)

// Provisioner is what provisioning remembers from round to round.
type Provisioner struct {
	Config
	batch batch
	// refusals spare the planner the pods for which nothing has changed.
	refusals map[snapshot.Key]refusal
	// plannedWhole is when every refused pod was last planned, and not only one of each key.
	plannedWhole time.Time
	// failures are by claim, until they have been written.
	failures map[string]failure
	// spoiled counts, for each key, the young nodes in a row that served it and then ceased to.
	spoiled map[snapshot.Key]streak
	// daemonsStopped is when a node held for its daemons last had one that was still stopping.
	daemonsStopped map[string]time.Time
	// incomplete is since when each seated group has lacked members.
	incomplete map[string]time.Time
	setbacks   map[string]setback
	// binding names the groups of which some members have been given nodes, and wait for the others.
	binding sets.Set[string]
	// collecting is when each group that collects won its first node.
	collecting map[string]time.Time
	// contended is when each contender was lately tried in vain.
	contended   map[string]time.Time
	preemptions map[string]preemption
	pools       map[string]*poolMemory
	// freedLimit is when a node was last seen leaving so that its share of a limit could be had.
	freedLimit time.Time
}

type poolMemory struct {
	// noticed is when the pool was first seen with these generations of it and its class.
	noticed     time.Time
	generations [2]int64
	// written paces the writes that only update its figures.
	written time.Time
	// freed is freedLimit for its own nodes.
	freed time.Time
	// keptEmpty is when one of its nodes was last seen to stay, although it was empty and its share of a limit was needed.
	keptEmpty time.Time
	// isUnwritable is true while its failures cannot be recorded.
	isUnwritable bool
}

// New returns a Provisioner.
func New(cfg Config) *Provisioner {
	return &Provisioner{
		Config: cfg, refusals: map[snapshot.Key]refusal{}, failures: map[string]failure{}, spoiled: map[snapshot.Key]streak{},
		daemonsStopped: map[string]time.Time{}, pools: map[string]*poolMemory{}, setbacks: map[string]setback{},
		contended: map[string]time.Time{}, preemptions: map[string]preemption{},
	}
}

// Round is the deciding on one chart, which it changes.
type Round struct {
	*Provisioner
	*seats.Chart
	// Actions are the writes to make, and Next is when to decide again if nothing changes.
	Actions []writes.Action
	Next    time.Time

	lapses []seats.Lapse
}

// Tend ends the seats that have run their course. It is quick, so that the chart can be published before Decide.
func (d *Provisioner) Tend(ctx context.Context, chart *seats.Chart) *Round {
	r := &Round{Provisioner: d, Chart: chart, Next: chart.Now.Add(idleTick)}
	r.awaitDepartures(ctx)
	r.lapses = chart.Tend(d.Scheduler)
	r.tendGroups()
	r.tendPrecedence()
	r.showRefusals()
	r.explainStuckDaemons()
	if slices.ContainsFunc(r.Seatings, r.hasDeadline) {
		r.lookAgainIn(busyTick)
	}
	return r
}

// Decide buys what the cluster lacks. isWritten reports whether a write to an object is under way. If the planner
// fails, the round holds all but what needed it.
func (r *Round) Decide(ctx context.Context, isWritten func(writes.Object) bool) error {
	r.notePools()
	r.batch.note(r.Chart)
	r.holdForDaemons()
	r.holdBackYielding()
	reseated, err := r.findFailures(ctx)
	// A plan from before a pool's new charges or breakers would be refused, or would repeat the failure.
	isCurrent := !r.recordFailures() && !reseated &&
		!slices.ContainsFunc(r.Pools, func(pool snapshot.Pool) bool { return isWritten(writes.Pool(pool.NodePool.Name)) })
	isPlanned, planErr := r.plan(ctx, isCurrent)
	r.cancelUnneeded(isPlanned)
	r.updateClaims()
	if isCurrent || isPlanned {
		r.updatePools()
	}
	for _, report := range r.Reports {
		actions, isBehind := report(r.Chart)
		if r.Actions = append(r.Actions, actions...); isBehind {
			r.lookAgainIn(busyTick)
		}
	}
	return errors.Join(err, planErr)
}

func (r *Round) lookAgainIn(wait time.Duration) {
	if at := r.Now.Add(max(wait, 0)); at.Before(r.Next) {
		r.Next = at
	}
}

// hasDeadline is false for a seat that yields, and is in place and stored, which may stay for ever.
func (r *Round) hasDeadline(s *seats.Seating) bool {
	return !s.Yields || s.State() != seats.Open || s.Wanted() != s.Count || r.Now.Sub(s.Made) <= storeAfter+busyTick
}

func (r *Round) write(object writes.Object, do writes.Step) {
	r.Actions = append(r.Actions, writes.On(object, do))
}
