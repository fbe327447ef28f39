package cluster

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

func TestAPodRecreatedDuringAGapInTheWatchIsCaptured(t *testing.T) {
	c := &Cluster{Config: Config{SchedulerName: v1alpha1.SchedulerName}, Pending: newPending(func() {}, func() {})}
	c.Successors = successors.New(informers.NewSharedInformerFactory(nil, 0))
	c.board.Store(&seats.Board{})
	refused := func(uid types.UID) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "db-0", UID: uid},
			Spec:       corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
			}},
		}
	}
	c.podChanged(nil, refused("old"))
	c.podChanged(refused("old"), refused("new"))
	if got := slices.Collect(maps.Keys(c.Pending.copy())); !slices.Equal(got, []types.UID{"new"}) {
		t.Errorf("captured %v, want only the new pod", got)
	}
}
