package disruption

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Moves returns those that the pass has decided on. Start each once the pass's Actions have ended.
func (p *Pass) Moves() []Move { return p.result.Moves }

// Claims names those of the move's nodes.
func (m Move) Claims() (names []string) {
	for _, node := range m.Nodes {
		names = append(names, node.Claim.Name)
	}
	return names
}

// StillHolds reports whether, since the search, no pod has come to a move's nodes or taken the room that it counts
// on. The chart must be from after the nodes were closed.
func (m Move) StillHolds(chart *seats.Chart) bool {
	for _, node := range m.Nodes {
		now := chart.OfClaim(node.Claim.Name)
		if m.Force != ForcedAnyway && (now == nil || now.Real == nil || now.Draining || hasGainedSeats(node, chart.On(now.Host())) ||
			slices.ContainsFunc(now.Pods, func(pod *corev1.Pod) bool { return !isKnown(node, pod) })) {
			return false
		}
	}
	for _, placement := range m.Plan.Placements {
		destination := chart.Node(placement.Node)
		if destination == nil || destination.Leaving {
			return false
		}
		free := maps.Clone(destination.Free)
		for _, s := range chart.On(destination.Host()) {
			if !s.Yields || !m.squeezes {
				free.Take(s.Each, s.Wanted()-s.Present)
			}
		}
		for _, pod := range placement.Pods {
			needs := chart.Needs(pod)
			if free.Holds(needs) == 0 {
				return false
			}
			free.Take(needs, 1)
		}
	}
	return true
}

// hasGainedSeats reports whether a node has any seat but those that yield, which its move takes along.
func hasGainedSeats(node *Candidate, held []*seats.Seating) bool {
	standIns := 0
	for _, seat := range held {
		if standIns += seat.Count; !seat.Yields {
			return true
		}
	}
	return standIns > len(node.Yielding)
}

// Start returns the action that makes a move's purchases and then records it on its claims, which keeps their nodes
// closed. If it never gets there, nobody wants its seats and they go. The next pass taints the nodes.
func (p *Pass) Start(move Move, purchases []writes.Action, now time.Time) writes.Action {
	stored := &v1alpha1.Move{
		Reason: move.Reason, Message: move.Message, NodeClaims: move.Claims(),
		Evictions: int32(move.Evictions), EvictedFirst: move.EvictedFirst, StartTime: metav1.NewTime(now),
		UsesDueNodes: move.UsesDueNodes,
	}
	action := writes.Action{Closes: stored.NodeClaims}
	for _, name := range stored.NodeClaims {
		action.Objects = append(action.Objects, writes.Claim(name))
	}
	for _, purchase := range purchases {
		action.Objects, action.Creates = append(action.Objects, purchase.Objects...), append(action.Creates, purchase.Creates...)
	}
	for _, claim := range action.Creates {
		stored.Replacements = append(stored.Replacements, claim.Name)
	}
	slices.Sort(stored.Replacements)
	var notOrdered error
	action.Do = func(ctx context.Context, c *writes.Client) error {
		for _, purchase := range purchases {
			if notOrdered = purchase.Do(ctx, c); notOrdered != nil {
				return notOrdered
			}
		}
		return forEach(move.Nodes, func(ctx context.Context, c *writes.Client, node *Candidate) error {
			if err := c.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Move = stored }); err != nil {
				return err
			}
			c.Announce(ctx, node.Claim, normal(string(move.Reason), move.Message))
			switch move.Force {
			case ForcedAnyway:
				return p.drain(ctx, c, node)
			case ForcedAsJudged:
				return ifPodsAreKnown([]*Candidate{node}, p.drain)(ctx, c)
			default:
				return nil
			}
		})(ctx, c)
	}
	action.Then = func(error) {
		// Unless it is put off, it would be the only move ever tried.
		for i := 0; notOrdered != nil && !writes.OnlyConflicts(notOrdered) && i < len(move.Nodes); i++ {
			p.leaveAlone(move.Nodes[i], "its replacements could not be ordered; the scheduler's log has the error", firstRest)
		}
	}
	return action
}
