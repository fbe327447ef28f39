package status

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

func TestOnlyAnUntriedPodIsMarkedUnschedulableAndNeverOverABinding(t *testing.T) {
	waits := seats.Condition{Status: corev1.ConditionTrue, Reason: "WaitingForNode"}
	for name, test := range map[string]struct {
		node, scheduled string
		told            seats.Condition
		isMarked        bool
	}{
		"untried":           {told: waits, isMarked: true},
		"no longer gated":   {scheduled: corev1.PodReasonSchedulingGated, told: waits, isMarked: true},
		"tried":             {scheduled: corev1.PodReasonUnschedulable, told: waits},
		"bound":             {node: "a", told: waits},
		"no longer waiting": {},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}, Spec: corev1.PodSpec{NodeName: test.node}}
		if test.scheduled != "" {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: test.scheduled}}
		}
		patch := newConditionPatch(pod, test.told, metav1.Now())
		if (len(patch.Status.Conditions) == 2) != test.isMarked || (patch.Metadata.ResourceVersion == "7") != test.isMarked {
			t.Errorf("%s: got %+v", name, patch)
		}
	}
}
