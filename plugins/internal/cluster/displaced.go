package cluster

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

// Seats reports whether room is held for the successor of a pod whose node leaves.
func (c *Cluster) Seats(pod *corev1.Pod) bool {
	return c.Serves(pod) || pod.Spec.SchedulerName == corev1.DefaultSchedulerName
}

func (c *Cluster) watchSuccessors() error {
	core, apps := c.Informers.Core().V1(), c.Informers.Apps().V1()
	return errors.Join(
		OnChange(apps.ReplicaSets().Informer(), forgetGone[appsv1.ReplicaSet](c.Successors)),
		OnChange(apps.StatefulSets().Informer(), forgetGone[appsv1.StatefulSet](c.Successors)),
		OnChange(core.ReplicationControllers().Informer(), forgetGone[corev1.ReplicationController](c.Successors)),
	)
}

func forgetGone[T any, P interface {
	*T
	metav1.Object
}](predictor *successors.Predictor) func(before, after *T) {
	return func(before, after *T) {
		if after == nil {
			predictor.Forget(P(before).GetUID())
		}
	}
}

// Replaces reports whether the pods of a key take the place of one on a leaving node.
func (v *View) Replaces(key seats.Key) bool {
	_, isLeaving := v.Architectures[key]
	return isLeaving
}

// displacedPods returns the successors that the pods of our leaving nodes are still to get, and counts those that they have got.
func (v *View) displacedPods() (waiters []Waiter, made map[seats.Key]int) {
	c, made := v.cluster, map[seats.Key]int{}
	pods := c.Informers.Core().V1().Pods().Lister()
	for _, node := range v.Nodes {
		if !node.Leaving || node.Claim == nil {
			continue
		}
		move, isDraining := node.Claim.Spec.Move, node.Draining
		isDeparting := move != nil && move.DepartureTime != nil
		for _, cached := range node.Workloads() {
			// The scheduler's cache may lag the list that already has the pod's successor, and both would want a seat.
			pod, err := pods.Pods(cached.Namespace).Get(cached.Name)
			if err != nil || pod.UID != cached.UID || workloads.ControllerOf(pod) == nil || !c.Seats(pod) {
				continue
			}
			// A successor that admission would refuse is planned all the same, as the rules may be mended.
			successor, _ := c.Successors.Of(pod)
			successor.Spec.NodeName = node.Name()
			key := seats.KeyOf(successor)
			v.Architectures[key] = c.Successors.Architectures(successor, node.Info.Node())
			if !seats.HasSuccessor(pod) {
				made[key]++
				continue
			}
			if move == nil && protection.AwaitsWork(node.Claim, pod, v.Now) {
				continue
			}
			kind := workloads.ControllerOf(pod).Kind
			waiters = append(waiters, Waiter{
				Pod: successor, Key: key,
				// A move whose pods have not begun to leave is dropped, not bought for,
				// when it loses a seat. A terminating pod may have no successor after all.
				Demands: (isDraining || isDeparting) && pod.DeletionTimestamp == nil,
				// A Job backs off first, and an ordered StatefulSet takes one pod at a time.
				KeepsSeat: isDraining && (kind == "Job" || kind == "StatefulSet") || isDeparting && pod.Spec.SchedulerName == c.SchedulerName,
			})
		}
	}
	return waiters, made
}
