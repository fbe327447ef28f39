package disruption

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// busyTick is how often a move is looked at whose pods are leaving, or against which something speaks.
	busyTick = time.Second
	// idleTick only guards against a change that no event announced.
	idleTick = 5 * time.Minute
)

// Pass is one decision on a live cluster, with the writes that carry the moves under way a step further.
//
// It may take long, so the engine runs it beside itself. The next begins only once its writes have ended.
type Pass struct {
	*decision
	chart *seats.Chart
	// Actions come before the new moves start. Next is when to pass again if nothing changes.
	Actions []writes.Action
	Next    time.Time
	// departing are the moves whose pods may leave in this pass.
	departing []*departing
}

// Pass decides on a chart, which must no longer change. If the planner fails, the pass holds all but what needed it.
func (decider *Decider) Pass(ctx context.Context, chart *seats.Chart) (*Pass, error) {
	p := &Pass{decision: decider.begin(new(chart.ForPlanning(decider.Seats))), chart: chart, Next: chart.Now.Add(idleTick)}
	p.searches, p.unbound = p.isSearchDue(), chart.Pending
	p.waiting = chart.Unseated.Where(func(d *demand.Demand) bool { return d.Buys && !d.Yields && d.NodesOf == "" })
	err := p.decide(ctx)
	if p.pause.Reason == v1alpha1.ReasonDryRun && err == nil {
		err = p.rehearse(ctx)
	}
	p.noteSearch()
	p.lookAgainAt(p.result.Next)
	p.tend()
	p.reportPools()
	p.reportNodes()
	return p, err
}

// Shunned is as in a Decision.
func (p *Pass) Shunned() sets.Set[string] { return p.result.Shunned }

func (p *Pass) lookAgainAt(at time.Time) { p.Next = earlier(p.Next, at) }

// write adds an action on the claims of some nodes.
func (p *Pass) write(nodes []*Candidate, do writes.Step) {
	action := writes.Action{Do: do}
	for _, node := range nodes {
		if node.Claim != nil {
			action.Objects = append(action.Objects, writes.Claim(node.Claim.Name))
		}
	}
	p.Actions = append(p.Actions, action)
}

type nodeStep func(context.Context, *writes.Client, *Candidate) error

func forEach(nodes []*Candidate, do nodeStep) writes.Step {
	return func(ctx context.Context, c *writes.Client) error {
		return writes.Each(ctx, c, nodes, func(ctx context.Context, node *Candidate) error { return do(ctx, c, node) })
	}
}

func normal(reason, message string) writes.Event {
	return writes.Event{Action: writes.Descheduling, Type: corev1.EventTypeNormal, Reason: reason, Message: message}
}
