package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// defaultDelay is how long a pod takes to be Ready and to stop, unless its template says otherwise.
const defaultDelay = 10 * time.Second

// onKubelet runs something for a pod that is still there after a delay, or later if its node is not Ready then.
func (c *Cluster) onKubelet(pod *corev1.Pod, delay time.Duration, run func(*corev1.Pod)) {
	c.after(delay, func() {
		switch latest, node := c.Pods.Get(keyOf(pod)), c.Nodes.Get(pod.Spec.NodeName); {
		case latest == nil || latest.UID != pod.UID:
		case node == nil:
			c.Pods.remove(latest)
		case !snapshot.IsReady(node):
			c.onKubelet(pod, defaultDelay, run)
		default:
			run(latest)
		}
	})
}

// start runs a pod that has been bound.
func (c *Cluster) start(pod *corev1.Pod, w *workload) {
	delay := defaultDelay
	if probe := pod.Spec.Containers[0].ReadinessProbe; probe != nil {
		delay = time.Duration(probe.InitialDelaySeconds) * time.Second
	}
	c.onKubelet(pod, delay, func(pod *corev1.Pod) { c.setReady(pod, corev1.ConditionTrue) })
	if w.runs > 0 {
		c.onKubelet(pod, w.runs, func(pod *corev1.Pod) {
			if pod.DeletionTimestamp == nil {
				w.unfinished--
				c.Pods.remove(pod)
			}
		})
	}
}

func (c *Cluster) setReady(pod *corev1.Pod, status corev1.ConditionStatus) {
	c.Pods.change(pod, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(c.clock.Now())},
		}
	})
}

// stop tells a pod to stop.
func (c *Cluster) stop(pod *corev1.Pod, isEviction bool) {
	if pod.DeletionTimestamp != nil {
		return
	}
	if isEviction && !daemons.Is(pod) {
		c.bill.Evictions++
	}
	if pod.Spec.NodeName == "" {
		c.Pods.remove(pod)
		return
	}
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	c.Pods.change(pod, func(pod *corev1.Pod) {
		pod.DeletionTimestamp = &metav1.Time{Time: c.clock.Now().Add(time.Duration(grace) * time.Second)}
		pod.DeletionGracePeriodSeconds = &grace
	})
	c.onKubelet(pod, min(stopTime(pod), time.Duration(grace)*time.Second), c.Pods.remove)
}

func stopTime(pod *corev1.Pod) time.Duration {
	if hooks := pod.Spec.Containers[0].Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
		return time.Duration(hooks.PreStop.Sleep.Seconds) * time.Second
	}
	return defaultDelay
}
