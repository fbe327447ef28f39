package disruption

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestOnlyAPassingReasonToStayIsHeldBack(t *testing.T) {
	stays := func(reason string) *metav1.Condition {
		return &metav1.Condition{Status: metav1.ConditionFalse, Reason: reason}
	}
	goes := &metav1.Condition{Status: metav1.ConditionTrue, Reason: string(v1alpha1.MoveEmpty)}
	for name, test := range map[string]struct {
		shown, wanted  *metav1.Condition
		isBusy, isHeld bool
	}{
		"the first verdict":                      {nil, stays(v1alpha1.ReasonRecentlyUsed), true, false},
		"a move begins":                          {stays(v1alpha1.ReasonNoRoom), goes, true, false},
		"a move is dropped":                      {goes, stays(v1alpha1.ReasonRecentlyUsed), true, false},
		"a new reason while pods come":           {stays(v1alpha1.ReasonNoRoom), stays(v1alpha1.ReasonPolicy), true, true},
		"a new reason in a lull":                 {stays(v1alpha1.ReasonNoRoom), stays(v1alpha1.ReasonPolicy), false, false},
		"the room of other nodes comes and goes": {stays(v1alpha1.ReasonNotWorthMoving), stays(v1alpha1.ReasonPlacementRules), false, true},
		"a pod passes a node worth keeping":      {stays(v1alpha1.ReasonNotWorthMoving), stays(v1alpha1.ReasonRecentlyUsed), false, true},
		"a pod passes a node no longer held":     {stays(v1alpha1.ReasonPaused), stays(v1alpha1.ReasonRecentlyUsed), false, false},
	} {
		if held := mayPass(test.shown, *test.wanted, test.isBusy); held != test.isHeld {
			t.Errorf("%s: held back is %t", name, held)
		}
	}
}
