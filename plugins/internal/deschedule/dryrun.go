package deschedule

import (
	"context"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

const (
	// rehearsedPasses is how far a dry run looks ahead.
	rehearsedPasses = 5
	wouldMove       = "dry run; the move would be: "
)

// rehearse replaces the verdicts of a dry run's decision with what would happen to each node if moves were made.
func (p *pass) rehearse(ctx context.Context, decision *disruption.Decision) error {
	clear(decision.Stays)
	if p.state.Busy {
		return nil
	}
	state := *p.state
	state.Pause = disruption.Verdict{}
	// What is refused in a cluster that is made up must not be remembered of the real one.
	decider := disruption.Decider{Planner: p.Planner, IgnorePreferences: p.Args.IgnorePreferences}
	for i, now := 0, &state; i < rehearsedPasses; i++ {
		step, err := decider.Decide(ctx, now)
		if err != nil {
			return err
		}
		for claim, verdict := range step.Stays {
			if decision.Stays[claim].IsNone() {
				decision.Stays[claim] = verdict
			}
		}
		if step.Next.After(state.Now) {
			p.lookAgainAt(step.Next)
		}
		for _, move := range step.Moves {
			for _, node := range move.Nodes {
				decision.Stays[node.Claim.Name] = disruption.Verdict{Reason: v1alpha1.ReasonDryRun, Message: wouldMove + move.Message}
			}
		}
		if len(step.Moves) == 0 || slices.ContainsFunc(step.Moves, func(move disruption.Move) bool { return move.Forced }) {
			break
		}
		now = now.After(step)
	}
	return nil
}

func isRehearsed(verdict disruption.Verdict) bool {
	return strings.HasPrefix(verdict.Message, wouldMove)
}
