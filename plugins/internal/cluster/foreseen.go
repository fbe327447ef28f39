package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/lookahead"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// foreseenPods returns the pods still to come from the controllers of pods that
// have found no room. Those of a controller with seats are returned too, only to
// keep the seats, since all that it has created so far may be bound already.
func (v *View) foreseenPods(pending []Waiter, ledger seats.Ledger) (waiters []Waiter) {
	c := v.cluster
	if c.owners == nil {
		return nil
	}
	var controllers []types.UID
	demands := map[types.UID]bool{}
	note := func(controller *metav1.OwnerReference, demanding bool) {
		if controller == nil {
			return
		}
		if _, noted := demands[controller.UID]; !noted {
			controllers = append(controllers, controller.UID)
		}
		demands[controller.UID] = demands[controller.UID] || demanding
	}
	unbound, samples := map[types.UID]int{}, map[types.UID]*corev1.Pod{}
	for twins := range Twins(pending) {
		if controller := metav1.GetControllerOfNoCopy(twins[0].Pod); controller != nil {
			note(controller, twins[0].Demands)
			unbound[controller.UID], samples[controller.UID] = unbound[controller.UID]+len(twins), twins[0].Pod
		}
	}
	for _, node := range v.Nodes {
		for _, seat := range ledger.On(node.Host) {
			note(seat.Controller, false)
		}
	}

	forecast := c.owners.Forecast(v.Now)
	for _, controller := range controllers {
		if sample := samples[controller]; sample != nil && forecast.WantsAtMost(sample, unbound[controller]) {
			continue
		}
		for _, pod := range forecast.Pods(v.seenPodsOf(controller)) {
			waiters = append(waiters, Waiter{Pod: pod, Key: c.Keys.Of(pod), Demands: demands[controller], Foreseen: true})
		}
	}
	return waiters
}

// seenPodsOf returns a controller's pods, but for those created since the view
// listed the unbound ones: they must be foreseen, or they would count nowhere.
func (v *View) seenPodsOf(controller types.UID) []*corev1.Pod {
	return slices.DeleteFunc(indexedPods(v.cluster.pods, indexController, string(controller)), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && !v.cluster.backlog.uids.Has(pod.UID)
	})
}

// ExpectsOtherPods reports whether the pods that need nodes should wait for a workload
// that is about to create some. Those cannot be foreseen, since it has none waiting yet.
func (v *View) ExpectsOtherPods(patience time.Duration) bool {
	c, begun := v.cluster, sets.Set[types.UID]{}
	for twins := range Twins(v.Unseated) {
		if controller := metav1.GetControllerOfNoCopy(twins[0].Pod); controller != nil && twins[0].Demands {
			begun.Insert(controller.UID)
		}
	}
	if c.owners == nil || !slices.ContainsFunc(v.Unseated, func(waiter Waiter) bool { return waiter.Demands }) {
		return false
	}
	for _, node := range v.Nodes {
		for _, seating := range node.Seats {
			if controller := seating.Seat.Controller; controller != nil {
				begun.Insert(controller.UID)
			}
		}
	}
	return c.owners.IsScaling(lookahead.Expectation{
		Now: v.Now, Patience: patience, Schedulers: append([]string{c.SchedulerName}, c.OtherSchedulers...), HasBegun: begun.Has,
	})
}
