package provisioning

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

type activations struct{ count int }

func (a *activations) Activate(_ klog.Logger, pods map[string]*corev1.Pod) { a.count += len(pods) }

func TestAPodIsWokenOnceWhenItsParkingEnds(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "web"}}
	waiting := &cluster.View{Unseated: []cluster.Waiter{{Pod: pod, Capture: cluster.Capture{Time: time.Now()}}}}
	var w waker
	var woken activations
	for range 2 {
		w.wake(klog.Background(), &woken, waiting, &seats.Board{Parked: sets.New(pod.UID)})
	}
	whileParked := woken.count
	for range 2 {
		w.wake(klog.Background(), &woken, waiting, &seats.Board{})
	}
	if whileParked != 0 || woken.count != 1 {
		t.Errorf("woken %d times, of which %d while parked", woken.count, whileParked)
	}
}
