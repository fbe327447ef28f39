package upstream

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Patches go where the framework has no extension point.
type Patches struct {
	// These two wrap the scheduler's own.
	Cache          func(schedulercache.Cache) schedulercache.Cache
	FailureHandler func(scheduler.FailureHandlerFn) scheduler.FailureHandlerFn
	// These two are as for a ParkingQueue.
	Pods         corelisters.PodLister
	ParksUntried func(*corev1.Pod) bool
	// MayHaveVictims reports whether any pod has less than a priority. OnPreemption must not wait.
	MayHaveVictims func(priority int32) bool
	OnPreemption   func(victim, by *corev1.Pod, priority int32)
}

// Apply patches a scheduler that has not started. It returns its new queue, and a loop for the caller to run beside it.
func (p Patches) Apply(sched *scheduler.Scheduler, profile string) (*ParkingQueue, func(context.Context), error) {
	nodes, ok := sched.Profiles[profile].SnapshotSharedLister().(*schedulercache.Snapshot)
	if !ok {
		return nil, nil, errors.New("the scheduler's framework has no snapshot")
	}
	queue := NewParkingQueue(sched.SchedulingQueue, p.Pods, p.ParksUntried)
	sched.Cache, sched.FailureHandler = p.Cache(sched.Cache), p.FailureHandler(sched.FailureHandler)
	sched.SchedulingQueue, sched.NextEntity = queue, queue.Pop
	p.patchPreemption(sched.Profiles[profile])
	return queue, refreshWhileIdle(sched, nodes), nil
}

// BeforeFirstPod has a scheduler call prepare when it first asks for a pod, which means that it leads and has synced.
func BeforeFirstPod(sched *scheduler.Scheduler, prepare func()) {
	next, once := sched.NextEntity, sync.OnceFunc(prepare)
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		once()
		return next(logger)
	}
}

// refreshWhileIdle returns a loop that updates the scheduler's snapshot between cycles. Upstream does
// that only for a new pod, so after a scale-down it would keep every pod that has gone in memory.
func refreshWhileIdle(sched *scheduler.Scheduler, snapshot *schedulercache.Snapshot) func(context.Context) {
	// The scheduling goroutine holds this except while it waits for a pod.
	var cycle sync.Mutex
	cycle.Lock()
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		cycle.Unlock()
		defer cycle.Lock()
		return next(logger)
	}
	return func(ctx context.Context) {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if !cycle.TryLock() {
				return
			}
			defer cycle.Unlock()
			if err := sched.Cache.UpdateSnapshot(klog.FromContext(ctx), snapshot); err != nil {
				klog.FromContext(ctx).Error(err, "Could not refresh the scheduler's snapshot")
			}
		}, 30*time.Second)
	}
}
