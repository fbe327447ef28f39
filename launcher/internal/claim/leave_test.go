package claim

import (
	"testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
)

func TestAClaimIsShuttingDownOnlyOnceEC2SaysSo(t *testing.T) {
	for state, want := range map[cloud.InstanceState]bool{"running": false, cloud.StateStopped: false, cloud.StateShuttingDown: true} {
		var claim v1alpha1.NodeClaim
		var instance tracker.InstanceStatus
		instance.State = state
		if noteEnding(&claim, instance); kube.Is(&claim, v1alpha1.ConditionShuttingDown) != want {
			t.Errorf("with an instance that is %s, the conditions are %v", state, claim.Status.Conditions)
		}
	}
}
