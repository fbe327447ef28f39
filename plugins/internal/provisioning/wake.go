package provisioning

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// retryRefusedAfter is how often a pod is tried again on open seats that refused it.
const retryRefusedAfter = time.Second

// stance is what the board last told the scheduling cycle to do with a pod.
type stance int

const (
	free stance = iota
	parked
	scouting
	called
	// surplus pods have no seat themselves, but wait like their twins that do.
	surplus
	impatient
)

// waker puts pods back in the scheduling queue when their stance changes.
type waker struct {
	last map[types.UID]stance
}

func (w *waker) wake(logger klog.Logger, queue fwk.PodActivator, view *cluster.View, board *seats.Board) {
	current, woken := make(map[types.UID]stance, len(w.last)), map[string]*corev1.Pod{}
	note := func(waiter cluster.Waiter, now stance) {
		if !waiter.IsPending() || waiter.Capture.Time.IsZero() {
			return
		}
		uid := waiter.Pod.UID
		if now != called && board.Impatient.Has(uid) {
			now = impatient
		}
		last := w.last[uid]
		current[uid] = now
		changed := last != now && (now == called || now == free || now == impatient || last == parked)
		if changed || (now == called && view.Now.Sub(waiter.Capture.Time) > retryRefusedAfter) {
			woken[string(uid)] = waiter.Pod
		}
	}
	for _, node := range view.Nodes {
		for _, seating := range node.Seats {
			for _, waiter := range seating.Waiters {
				switch {
				case seating.Obstacle.IsNone():
					note(waiter, called)
				case board.Parked.Has(waiter.Pod.UID):
					note(waiter, parked)
				default:
					note(waiter, scouting)
				}
			}
		}
	}
	for twins := range cluster.Twins(view.Unseated) {
		hasSeats := len(board.ByKey[twins[0].Key]) > 0
		for _, waiter := range twins {
			switch {
			case hasSeats:
				note(waiter, surplus)
			case board.Parked.Has(waiter.Pod.UID):
				note(waiter, parked)
			default:
				note(waiter, free)
			}
		}
	}
	w.last = current
	if len(woken) > 0 {
		queue.Activate(logger, woken)
	}
}
