package binding

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Queue is upstream's scheduling queue, with the parked pods on a shelf beside it until they are
// activated. Upstream goes through all its waiting pods at every binding, and binds none meanwhile.
type Queue struct {
	queue.SchedulingQueue
	board func() *seats.Board

	// mu keeps a pod from being updated, deleted or activated on its way between the two.
	mu    sync.Mutex
	shelf map[types.UID]*corev1.Pod
}

// NewQueue returns a Queue.
func NewQueue(upstream queue.SchedulingQueue, board func() *seats.Board) *Queue {
	return &Queue{SchedulingQueue: upstream, board: board, shelf: map[types.UID]*corev1.Pod{}}
}

// MoveAllToActiveOrBackoffQueue shelves the parked pods that an event comes across.
func (q *Queue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	q.mu.Lock()
	defer q.mu.Unlock()
	parked := q.board().Parked
	var found []*corev1.Pod
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, func(pod *corev1.Pod) bool {
		// Leaving the queue would cost a pod its nomination.
		if parked.Has(pod.UID) && pod.Status.NominatedNodeName == "" {
			found = append(found, pod)
			return false
		}
		return check == nil || check(pod)
	})
	for _, pod := range found {
		q.SchedulingQueue.Delete(logger, pod)
		if q.shelf[pod.UID] == nil {
			metrics.GatedPods().Inc()
		}
		q.shelf[pod.UID] = pod
	}
}

// Activate puts shelved pods back in the queue too.
func (q *Queue) Activate(logger klog.Logger, pods map[string]*corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queued := map[string]*corev1.Pod{}
	for name, pod := range pods {
		if latest := q.take(pod.UID); latest != nil {
			q.Add(klog.NewContext(context.Background(), logger), latest)
		} else {
			queued[name] = pod
		}
	}
	q.SchedulingQueue.Activate(logger, queued)
}

// Update leaves a shelved pod where it is. Upstream would add it again.
func (q *Queue) Update(ctx context.Context, before, after *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.shelf[after.UID] != nil {
		q.shelf[after.UID] = after
		return
	}
	q.take(before.UID)
	q.SchedulingQueue.Update(ctx, before, after)
}

// Delete forgets a pod, wherever it is.
func (q *Queue) Delete(logger klog.Logger, pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.take(pod.UID)
	q.SchedulingQueue.Delete(logger, pod)
}

func (q *Queue) take(uid types.UID) *corev1.Pod {
	pod := q.shelf[uid]
	if pod != nil {
		delete(q.shelf, uid)
		metrics.GatedPods().Dec()
	}
	return pod
}

// Sweep runs until the context ends. As upstream's flush does for its queue, it keeps a missed activation from stranding a pod.
func (q *Queue) Sweep(ctx context.Context) {
	wait.UntilWithContext(ctx, q.sweep, time.Minute)
}

func (q *Queue) sweep(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	parked := q.board().Parked
	for uid := range q.shelf {
		if !parked.Has(uid) {
			q.Add(ctx, q.take(uid))
		}
	}
}
