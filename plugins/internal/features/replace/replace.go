// Package replace makes a node due to go when a person has asked for that.
package replace

import (
	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// Order gives such a node its reason to go.
func Order(_ disruption.Survey, node *disruption.Candidate) (v1alpha1.MoveReason, string) {
	if !actions.IsToReplace(node.Real, node.Claim) {
		return "", ""
	}
	return v1alpha1.MoveRequested, "someone asked for its replacement with the annotation " + v1alpha1.AnnotationReplace
}
