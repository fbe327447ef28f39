package engine

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// A pass looks at every node, and in a larger cluster more is always changing. So it rests for each, within limits.
	passRestPerNode                   = 5 * time.Millisecond
	shortestPassRest, longestPassRest = 250 * time.Millisecond, time.Second
	// staleAfter is the age at which a chart is too old to evict pods by.
	staleAfter = 250 * time.Millisecond
)

// passes are those of disruption, of which one runs at a time.
type passes struct {
	isPassing bool
	// passed is the count of changes that the last one saw, and seen the latest round's.
	passed, seen int64
	// The next begins no sooner than passRested, and no later than nextPass.
	passRested, nextPass time.Time
}

// passDue returns when a round must begin a pass, or zero while one is under way.
func (p *passes) passDue() time.Time {
	switch {
	case p.isPassing:
		return time.Time{}
	case p.seen != p.passed || p.nextPass.Before(p.passRested):
		return p.passRested
	default:
		return p.nextPass
	}
}

// passOn hands a chart that no longer changes to disruption, if a pass is due. Buying never waits for it.
func (e *Engine) passOn(ctx context.Context, chart *seats.Chart) {
	clock := e.client.Clock
	if e.seen = chart.Version.Changes; e.isPassing || chart.Now.Before(e.passDue()) {
		return
	}
	if clock.Since(chart.Now) > staleAfter {
		// The next round must still see what is new in this one.
		chart = e.chart(ctx)
		e.Cache.Wake()
	}
	e.isPassing, e.passed, e.seen = true, chart.Version.Changes, chart.Version.Changes
	e.beside(ctx, func() func() {
		start := clock.Now()
		pass, err := e.disruptor.Pass(ctx, chart)
		rest := min(max(time.Duration(len(chart.Nodes))*passRestPerNode, shortestPassRest), longestPassRest)
		// Resting in proportion keeps long searches to a third of a core.
		rest = max(rest, 2*clock.Since(start))
		return func() {
			if e.nextPass = pass.Next; err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Part of a disruption pass failed and will be tried again")
				e.nextPass = earliest(e.nextPass, clock.Now().Add(retryAfter))
			}
			if shunned := pass.Shunned(); shunned != nil {
				e.amend(func(board *seats.Board) { board.Shunned = shunned })
			}
			e.writeAll(ctx, pass.Actions, func() {
				e.startMoves(ctx, pass, func() { e.isPassing, e.passRested = false, clock.Now().Add(rest) })
			})
		}
	})
}

// writeAll starts some of a pass's actions, and calls done once all have ended.
func (e *Engine) writeAll(ctx context.Context, actions []writes.Action, done func()) {
	left := len(actions) + 1
	end := func(err error) {
		if writes.OnlyConflicts(err) {
			e.nextPass = e.client.Clock.Now()
		} else if err != nil {
			e.nextPass = earliest(e.nextPass, e.client.Clock.Now().Add(retryAfter))
		}
		if left--; left == 0 {
			done()
		}
	}
	for _, action := range actions {
		then := action.Then
		action.Then = func(err error) {
			if then != nil {
				then(err)
			}
			end(err)
		}
		e.write(ctx, action)
	}
	end(nil)
}

// startMoves closes the nodes of a pass's moves, and then checks each against the cluster as it is now. It holds the
// seats of those that still hold, and starts them.
func (e *Engine) startMoves(ctx context.Context, pass *disruption.Pass, done func()) {
	var actions []writes.Action
	if moves := pass.Moves(); len(moves) > 0 {
		var claims []string
		for _, move := range moves {
			claims = append(claims, move.Claims()...)
		}
		// Only the board has them closed yet, or the chart would drop the seats that they may just have been given.
		e.amend(func(board *seats.Board) { board.Closing = board.Closing.Union(sets.New(claims...)) })
		chart := e.chart(ctx)
		for _, move := range moves {
			if move.StillHolds(chart) {
				actions = append(actions, pass.Start(move, e.provisioner.Carry(chart, move.Plan), chart.Now))
			}
		}
		e.ledger, e.nextPass = chart.Ledger(), chart.Now
		e.Cache.Wake()
	}
	e.writeAll(ctx, actions, done)
}
