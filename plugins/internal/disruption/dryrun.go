package disruption

import (
	"context"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	// rehearsedPasses is how far a dry run looks ahead.
	rehearsedPasses = 5
	wouldMove       = "dry run; the move would be: "
)

// rehearse replaces the verdicts of a dry run's decision with what would happen to each node if moves were made.
func (p *Pass) rehearse(ctx context.Context) error {
	decision := &p.result
	if clear(decision.Stays); !p.searches {
		return nil
	}
	now := Rehearsal{Snapshot: *p.Snapshot}
	now.Namespace = now.Namespace.DeepCopy()
	delete(now.Namespace.Annotations, v1alpha1.AnnotationDisruption)
	// What is refused in a cluster that is made up must not be remembered of the real one.
	decider := Decider{Config: p.Config}
	for range rehearsedPasses {
		step, err := decider.Decide(ctx, now.Snapshot)
		if err != nil {
			return err
		}
		for claim, verdict := range step.Stays {
			if decision.Stays[claim].IsNone() {
				decision.Stays[claim] = verdict
			}
		}
		if step.Next.After(p.Now) {
			decision.Next = earlier(decision.Next, step.Next)
		}
		for _, move := range step.Moves {
			for _, node := range move.Nodes {
				decision.Stays[node.Claim.Name] = Verdict{Reason: v1alpha1.ReasonDryRun, Message: wouldMove + move.Message}
			}
		}
		if len(step.Moves) == 0 || slices.ContainsFunc(step.Moves, func(move Move) bool { return move.Force != Unforced }) {
			break
		}
		now.Apply(step)
	}
	return nil
}

func isRehearsed(verdict Verdict) bool {
	return strings.HasPrefix(verdict.Message, wouldMove)
}
