package upstream

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

// Parking says which pods are not worth trying now.
type Parking interface {
	// Parked returns those pods, and the moment of the cluster that they were found in.
	Parked() (sets.Set[types.UID], time.Time)
	// CaptureUntried captures a new pod that would only fail as its twins have, and reports whether it did.
	CaptureUntried(*corev1.Pod) bool
}

// Queue is upstream's scheduling queue, with the parked pods on a shelf beside it. Upstream goes through
// all its waiting pods at every binding, and writes to each pod that fails, and binds none meanwhile.
type Queue struct {
	queue.SchedulingQueue
	parking Parking
	pods    corelisters.PodLister

	// mu keeps a pod from being updated, deleted or unshelved on its way between the two.
	mu    sync.Mutex
	shelf map[types.UID]shelved
}

type shelved struct {
	pod *corev1.Pod
	// captured is set for a pod that there has been no chance to park yet.
	captured time.Time
}

// NewQueue returns a Queue.
func NewQueue(original queue.SchedulingQueue, parking Parking, pods corelisters.PodLister) *Queue {
	return &Queue{SchedulingQueue: original, parking: parking, pods: pods, shelf: map[types.UID]shelved{}}
}

// Pop returns the next pod that is worth trying, and shelves those before it.
func (q *Queue) Pop(logger klog.Logger) (framework.QueuedEntityInfo, error) {
	for {
		next, err := q.SchedulingQueue.Pop(logger)
		if queued, isPod := next.(*framework.QueuedPodInfo); !isPod || !q.passOver(queued.Pod) {
			return next, err
		}
	}
}

func (q *Queue) passOver(popped *corev1.Pod) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	// The queue ignores what happens to a pod once it is popped.
	pod, err := q.pods.Pods(popped.Namespace).Get(popped.Name)
	if err != nil || pod.UID != popped.UID || !canBeShelved(pod) {
		return false
	}
	entry := shelved{pod: pod}
	if parked, _ := q.parking.Parked(); !parked.Has(pod.UID) {
		if entry.captured = time.Now(); !q.parking.CaptureUntried(pod) {
			return false
		}
	}
	q.Done(pod.UID)
	q.put(entry)
	return true
}

// canBeShelved is false for a pod that would lose its nomination by leaving the queue.
func canBeShelved(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == ""
}

// MoveAllToActiveOrBackoffQueue shelves the parked pods that an event comes across.
func (q *Queue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	q.mu.Lock()
	defer q.mu.Unlock()
	parked, _ := q.parking.Parked()
	var found []*corev1.Pod
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, func(pod *corev1.Pod) bool {
		if parked.Has(pod.UID) && canBeShelved(pod) {
			found = append(found, pod)
			return false
		}
		return check == nil || check(pod)
	})
	for _, pod := range found {
		q.SchedulingQueue.Delete(logger, pod)
		q.put(shelved{pod: pod})
	}
}

// Unshelve puts back the pods that are no longer parked, oldest first. Call it whenever Parked has a new answer.
func (q *Queue) Unshelve(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	parked, asOf := q.parking.Parked()
	var freed []*corev1.Pod
	for uid, entry := range q.shelf {
		if !parked.Has(uid) && entry.captured.Before(asOf) {
			freed = append(freed, entry.pod)
		}
	}
	// Among pods of one priority the queue goes by when they were added.
	slices.SortFunc(freed, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range freed {
		q.remove(pod.UID)
		q.Add(ctx, pod)
	}
}

// Update leaves a shelved pod where it is. Upstream would add it again.
func (q *Queue) Update(ctx context.Context, before, after *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if entry, isShelved := q.shelf[after.UID]; isShelved {
		q.shelf[after.UID] = shelved{after, entry.captured}
		return
	}
	q.remove(before.UID)
	q.SchedulingQueue.Update(ctx, before, after)
}

// Delete forgets a pod, wherever it is.
func (q *Queue) Delete(logger klog.Logger, pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(pod.UID)
	q.SchedulingQueue.Delete(logger, pod)
}

func (q *Queue) put(entry shelved) {
	q.remove(entry.pod.UID)
	q.shelf[entry.pod.UID] = entry
	metrics.GatedPods().Inc()
}

func (q *Queue) remove(uid types.UID) {
	if _, isShelved := q.shelf[uid]; isShelved {
		delete(q.shelf, uid)
		metrics.GatedPods().Dec()
	}
}
