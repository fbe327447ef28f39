package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// binding is a pod that has been given a node.
type binding struct {
	*queued
	state   fwk.CycleState
	assumed *corev1.Pod
}

// assume takes a pod through Reserve and Permit, and binds those that may now be bound.
func (q *queue) assume(b *binding) {
	node := b.assumed.Spec.NodeName
	q.cluster.fail(q.engine.Scheduler.Cache.AssumePod(klog.FromContext(q.ctx), b.assumed))
	q.nominate(b.pod, "")
	if status := q.framework.RunReservePluginsReserve(q.ctx, b.state, b.assumed, node); !status.IsSuccess() {
		q.forget(b, status.AsError())
		return
	}
	if waits, status := q.framework.RunPermitPlugins(q.ctx, b.state, b.assumed, node); status.IsWait() {
		q.framework.AddWaitingPod(b.assumed, waits)
		q.permitted = append(q.permitted, b)
		q.cluster.after(waits[profile.PluginName], func() { q.endWaits(func(other *binding) bool { return other == b }) })
		return
	}
	q.endWaits(func(other *binding) bool {
		return len(q.framework.GetWaitingPod(other.pod.UID).GetPendingPlugins()) == 0
	})
	q.bind(b)
}

// endWaits binds those of some waiting pods that have been allowed, and rejects the others.
func (q *queue) endWaits(isOver func(*binding) bool) {
	for i := slices.IndexFunc(q.permitted, isOver); i >= 0 && q.ctx.Err() == nil; i = slices.IndexFunc(q.permitted, isOver) {
		b := q.permitted[i]
		q.permitted = slices.Delete(q.permitted, i, i+1)
		q.framework.GetWaitingPod(b.pod.UID).Reject(profile.PluginName, "the wait is over")
		if status := q.framework.WaitOnPermit(q.ctx, b.assumed); status.IsSuccess() {
			q.bind(b)
		} else {
			q.forget(b, status.AsError())
		}
	}
}

func (q *queue) bind(b *binding) {
	node := b.assumed.Spec.NodeName
	request := &corev1.Binding{ObjectMeta: b.pod.ObjectMeta, Target: corev1.ObjectReference{Name: node}}
	if err := q.kube.CoreV1().Pods(Namespace).Bind(q.ctx, request, metav1.CreateOptions{}); err != nil {
		q.forget(b, upstream.BindError{Err: err})
		q.cluster.after(longestBackoff, func() { q.activate(b.queued) })
	} else {
		q.framework.RunPostBindPlugins(q.ctx, b.state, b.assumed, node)
	}
}

func (q *queue) forget(b *binding, cause error) {
	q.framework.RunReservePluginsUnreserve(q.ctx, b.state, b.assumed, b.assumed.Spec.NodeName)
	// It fails for a pod that has been bound after all, or deleted.
	if q.engine.Scheduler.Cache.ForgetPod(klog.FromContext(q.ctx), b.assumed) == nil {
		q.fail(b.queued, cause, "")
	}
}
