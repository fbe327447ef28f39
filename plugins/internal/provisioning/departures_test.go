package provisioning

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAJobsSeatIsKeptForAsLongAsItsEvictedPodStops(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		kind                        string
		stopping, leaving, wantKept bool
	}{
		"its pod is stopping on a leaving node": {"Job", true, true, true},
		"its pod has not been evicted":          {"Job", false, true, false},
		"another of its pods is stopping":       {"Job", true, false, false},
		"a ReplicaSet waits for no pod to stop": {"ReplicaSet", true, true, false},
	} {
		pod := &corev1.Pod{}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: test.kind, Name: "work", Controller: new(true)}}
		if test.stopping {
			pod.DeletionTimestamp = new(metav1.NewTime(now.Add(time.Hour)))
		}
		seat := &seats.Seat{Key: seats.KeyOf(pod), KeptUntil: now.Add(time.Second)}
		r := &round{view: &cluster.View{Now: now, Nodes: []*cluster.Node{
			{Node: snapshot.Node{Leaving: test.leaving, Info: framework.NewNodeInfo(pod)}},
			{Node: snapshot.Node{Info: framework.NewNodeInfo()}, Seats: []*cluster.Seating{{Seat: seat, Kept: true}}},
		}}}

		r.keepForStoppingJobs()

		if kept := seat.KeptUntil.Equal(now.Add(successorGrace)); kept != test.wantKept {
			t.Errorf("%s: kept is %t", name, kept)
		}
	}
}
