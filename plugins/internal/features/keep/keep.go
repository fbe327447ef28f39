// Package keep holds on to a node that a person has cordoned or asked to keep, as for a look at what went wrong on it.
package keep

import (
	"fmt"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// Protect says for how long a node is kept, and what that costs.
func Protect(survey disruption.Survey, node *disruption.Candidate) disruption.Verdict {
	kept := actions.KeepOf(node.Real, survey.Snapshot().Now)
	// A StatefulSet's pod runs nowhere until its dead node has gone.
	if kept == nil || survey.IsDead(node) && len(node.Pods) > 0 || kept.IsByCordon && actions.IsToReplace(node.Real, node.Claim) {
		return disruption.Verdict{}
	}
	survey.LookAgainAt(kept.End)
	return disruption.Verdict{
		Reason:  v1alpha1.ReasonKept,
		Message: fmt.Sprintf("the node %s, at %s an hour", kept, printing.Hourly(node.Claim.Status.Price)),
	}
}
