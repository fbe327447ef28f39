package conditions

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAConditionsTimeIsThatOfItsReason(t *testing.T) {
	var all []metav1.Condition
	for second, step := range []struct {
		reason, message string
		wantSince       int64
	}{{"Budget", "a", 0}, {"Budget", "b", 0}, {"NotReady", "b", 2}, {"NotReady", "b", 2}} {
		Set(&all, metav1.Condition{
			Type: "Removable", Status: metav1.ConditionFalse, Reason: step.reason, Message: step.message,
			LastTransitionTime: metav1.Unix(int64(second), 0),
		})
		if got := all[0]; got.LastTransitionTime.Unix() != step.wantSince || got.Status != metav1.ConditionFalse {
			t.Errorf("after %+v the condition is %+v", step, got)
		}
	}
}
