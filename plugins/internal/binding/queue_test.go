package binding

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/queuesort"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

func TestAParkedPodLeavesTheQueueAndComesBack(t *testing.T) {
	metrics.Register()
	logger := klog.Background()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "first", ResourceVersion: "1"}}
	updated, recreated := pod.DeepCopy(), pod.DeepCopy()
	updated.ResourceVersion, recreated.UID = "2", "second"
	activate := func(q *Queue) { q.Activate(logger, map[string]*corev1.Pod{"web": pod}) }
	sweep := func(q *Queue) { q.sweep(t.Context()) }
	update := func(q *Queue) { q.Update(t.Context(), pod, updated) }
	unpark := func(q *Queue) { q.board().Parked.Clear() }
	remove := func(q *Queue) { q.Delete(logger, pod) }
	recreate := func(q *Queue) { q.Update(t.Context(), pod, recreated) }

	for name, test := range map[string]struct {
		steps  []func(*Queue)
		active *corev1.Pod
	}{
		"it stays out while parked":   {[]func(*Queue){update, sweep}, nil},
		"it comes back at its latest": {[]func(*Queue){update, unpark, activate}, updated},
		"even if nobody activates it": {[]func(*Queue){unpark, sweep}, pod},
		"but not once it is deleted":  {[]func(*Queue){remove, unpark, activate, sweep}, nil},
		"nor once it is replaced":     {[]func(*Queue){recreate, unpark, sweep}, recreated},
	} {
		board := &seats.Board{Parked: sets.New(pod.UID)}
		q := NewQueue(queue.NewTestQueue(t.Context(), (&queuesort.PrioritySort{}).Less), func() *seats.Board { return board })
		q.Add(t.Context(), pod)
		popped, err := q.Pop(logger)
		failed, isPod := popped.(*framework.QueuedPodInfo)
		if !isPod {
			t.Fatal(popped, err)
		}
		failed.UnschedulablePlugins = sets.New("NodeResourcesFit")
		if err := q.AddUnschedulablePodIfNotPresent(logger, failed, q.SchedulingCycle()); err != nil {
			t.Fatal(err)
		}
		q.MoveAllToActiveOrBackoffQueue(logger, framework.EventUnschedulableTimeout, nil, nil, nil)

		for _, step := range test.steps {
			step(q)
		}
		waiting, _ := q.PendingPods()
		active := q.PodsInActiveQ()
		if test.active == nil && len(waiting) > 0 || test.active != nil && (len(waiting) != 1 || len(active) != 1 || active[0] != test.active) {
			t.Errorf("%s: the queue has %v, of which %v are active", name, waiting, active)
		}
	}
}
