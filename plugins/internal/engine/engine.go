// Package engine puts the live scheduler together, and runs the one goroutine that owns its seats.
//
// That goroutine buys in rounds. The scheduling cycle reads what a round has published, and the
// deschedule loop reads the view that a round has left, so neither shares a lock with it.
package engine

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/deschedule"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/provisioning"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// staleAfter is the age at which a round's view is too old to evict pods by.
const staleAfter = 250 * time.Millisecond

// Engine is kube-scheduler with Mortise in it.
type Engine struct {
	// Scheduler is for the caller to run, once it leads.
	Scheduler *scheduler.Scheduler
	Cluster   *cluster.Cluster

	buyer       *provisioning.Buyer
	descheduler *deschedule.Loop
	refresh     func(context.Context)

	tasks chan func(seats.Ledger)
	// lookers get the view of the next round.
	lookers []chan *cluster.View
}

// Start starts watching, so that a standby is ready to lead. The engine and the other loops start when the scheduler
// first asks for a pod, which means that it leads and has synced. No pod is bound until catchUp has succeeded.
func (e *Engine) Start(ctx context.Context, catchUp func(context.Context) error, others ...func(context.Context)) {
	e.Cluster.Start(ctx)
	lead := sync.OnceFunc(func() {
		var ledger seats.Ledger
		err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := catchUp(ctx)
			if err == nil {
				ledger, err = e.Cluster.Lead(ctx)
			}
			if err != nil {
				klog.FromContext(ctx).Error(err, "Could not take over as leader yet")
			}
			return err == nil, nil
		})
		if err != nil {
			return
		}
		go e.run(ctx, ledger)
		for _, loop := range append(others, e.descheduler.Run, e.refresh) {
			go loop(ctx)
		}
	})
	next := e.Scheduler.NextEntity
	e.Scheduler.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		lead()
		return next(logger)
	}
}

func (e *Engine) run(ctx context.Context, ledger seats.Ledger) {
	e.buyer.Start(ctx)
	for ctx.Err() == nil {
		round := e.buyer.Round(ctx, ledger)
		view := round.View
		if len(e.lookers) > 0 && time.Since(view.Now) > staleAfter {
			view = e.Cluster.View(klog.FromContext(ctx), ledger)
			view.Barred = round.View.Barred
		}
		for _, looker := range e.lookers {
			looker <- view
		}
		e.lookers = nil
		due := time.After(round.Next)
		e.serve(ctx, ledger, time.After(round.Rest), nil)
		e.serve(ctx, ledger, due, e.Cluster.Changed())
	}
}

// serve runs tasks until a time, or until something has changed.
func (e *Engine) serve(ctx context.Context, ledger seats.Ledger, until <-chan time.Time, changed <-chan struct{}) {
	for {
		select {
		case task := <-e.tasks:
			task(ledger)
			continue
		case <-until:
		case <-changed:
		case <-ctx.Done():
		}
		return
	}
}

// Do implements deschedule.Engine.
func (e *Engine) Do(ctx context.Context, task func(seats.Ledger)) {
	done := make(chan struct{})
	select {
	case e.tasks <- func(ledger seats.Ledger) { task(ledger); close(done) }:
		<-done
	case <-ctx.Done():
	}
}

// Look implements deschedule.Engine.
func (e *Engine) Look(ctx context.Context) *cluster.View {
	looker := make(chan *cluster.View, 1)
	e.Do(ctx, func(seats.Ledger) {
		e.lookers = append(e.lookers, looker)
		e.Cluster.Wake()
	})
	select {
	case view := <-looker:
		return view
	case <-ctx.Done():
		return nil
	}
}

// Carry implements deschedule.Engine.
func (e *Engine) Carry(ctx context.Context, view *cluster.View, ledger seats.Ledger, plan planner.Result) ([]*v1alpha1.NodeClaim, error) {
	return e.buyer.Carry(ctx, view, ledger, plan)
}
