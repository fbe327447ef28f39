package binding

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
)

// PassOverParked returns a queue whose events do not reach parked pods, which the buying loop wakes.
// Upstream would ask the plugins about each of them at every binding, with the queue locked.
func PassOverParked(upstream queue.SchedulingQueue, c *cluster.Cluster) queue.SchedulingQueue {
	return parkingQueue{upstream, c}
}

type parkingQueue struct {
	queue.SchedulingQueue
	cluster *cluster.Cluster
}

func (q parkingQueue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, before, after any, check queue.PreEnqueueCheck) {
	parked := q.cluster.Board().Parked
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, before, after, func(pod *corev1.Pod) bool {
		return !parked.Has(pod.UID) && (check == nil || check(pod))
	})
}
