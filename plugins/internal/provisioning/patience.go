package provisioning

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
)

// impatient returns the pods that would rather have a new node than preempt, but have waited long enough or can get none.
func (r *round) impatient() sets.Set[types.UID] {
	pods := sets.Set[types.UID]{}
	judge := func(twins []cluster.Waiter, isRefused bool) {
		patience := r.Cluster.Patience(twins[0].Pod)
		if patience == 0 {
			return
		}
		for _, waiter := range twins {
			switch left := waiter.Capture.First.Add(patience).Sub(r.view.Now); {
			case !waiter.IsPending() || waiter.Capture.First.IsZero():
			case left <= 0 || isRefused:
				pods.Insert(waiter.Pod.UID)
			default:
				r.lookAgainIn(left)
			}
		}
	}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			for twins := range cluster.Twins(seating.Waiters) {
				judge(twins, false)
			}
		}
	}
	for twins := range cluster.Twins(r.view.Unseated) {
		_, isRefused := r.refusals[twins[0].Key]
		judge(twins, isRefused)
	}
	return pods
}
