package upstream

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// RefreshWhileIdle returns a loop that updates the scheduler's snapshot between cycles. Upstream does
// that only for a new pod, so after a scale-down it would keep every pod that has gone in memory.
func RefreshWhileIdle(sched *scheduler.Scheduler, snapshot *cache.Snapshot) func(context.Context) {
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
