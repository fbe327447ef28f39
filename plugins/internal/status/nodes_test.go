package status

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
)

func TestOnlyARollThatHasHaltedRaisesItsGauge(t *testing.T) {
	for rolling, want := range map[metav1.ConditionStatus]float64{metav1.ConditionTrue: 0, metav1.ConditionFalse: 1} {
		pool, reading := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, metrics.Reading{}
		pool.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionRolling, Status: rolling}}
		readPool(reading, pool)
		if got, isServed := reading[metrics.RollHalted.Of("web")]; got != want || !isServed {
			t.Errorf("while Rolling is %s the gauge is %v (served: %t)", rolling, got, isServed)
		}
	}
}
