package requests

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// governing returns the request that decides where a pod goes, or nil. Once the booking has ended, none does.
func (f *Feature) governing(pod *corev1.Pod, own *corev1.Namespace) *provreq.ProvisioningRequest {
	if key := provreq.ConsumedBy(pod); key != "" {
		if r := f.find(key, own); r != nil && r.DeletionTimestamp == nil && !r.Is(provreq.ConditionBookingExpired) {
			return r
		}
	}
	return nil
}

// Restrict keeps a request's pods to its room. Any that they took elsewhere would leave a booked node unused.
func (f *Feature) Restrict(pod *corev1.Pod, board *seats.Board) plugin.Restriction {
	if r := f.governing(pod, board.Snapshot.Namespace); r != nil {
		return plugin.Restriction{OnlySeats: "the pod takes only the room of " + r.Describe()}
	}
	return plugin.Restriction{}
}

// consumers are the pending pods of one request.
type consumers struct {
	// heirs are given seats now, and the others must wait.
	heirs   []*demand.Demand
	pending sets.Set[types.UID]
}

// receive sets the policy of the requests' own pods, and returns them by request.
func (f *Feature) receive(all *demand.Collection) map[types.UID]consumers {
	// A controller's next pods are foreseen by their request, which for a Deployment under Kueue is one of their own.
	all.List = slices.DeleteFunc(all.List, func(d demand.Demand) bool {
		return d.Source != demand.Pending && d.Source != demand.Successor && provreq.ConsumedBy(d.Pods[0]) != ""
	})
	came, members := map[types.UID]consumers{}, map[*demand.Group]int{}
	for _, d := range all.List {
		members[d.Group] += len(d.Pods)
	}
	for i := range all.List {
		d := &all.List[i]
		r := f.governing(d.Pods[0], all.Namespace)
		if r == nil || d.Source != demand.Pending {
			continue
		}
		own := came[r.UID]
		if own.pending == nil {
			own.pending = sets.Set[types.UID]{}
		}
		for _, pod := range d.Pods {
			own.pending.Insert(pod.UID)
		}
		switch g := d.Group; {
		case r.Is(provreq.ConditionFailed):
			d.Buys, d.Until = false, all.Now.Add(time.Hour)
			d.Awaits = r.Describe() + " has failed, so no node is bought for its pods until it is deleted"
		case !r.Is(provreq.ConditionProvisioned):
			d.Buys, d.Until = false, all.Now.Add(time.Hour)
			d.Awaits = "Waits until " + r.Describe() + " has room for all of its pods"
		// A gang that lacks members would soon lose its seats, and with them the booking.
		case g == nil || !g.IsHeld() || g.Refusal == "" && members[g] >= g.Least:
			own.heirs = append(own.heirs, d)
		}
		came[r.UID] = own
	}
	return came
}

// handOver names to a request's pods the seats that they inherit, and returns the stand-ins that no pod has replaced.
func (f *Feature) handOver(r *request, came consumers) [][]*corev1.Pod {
	left := slices.Clone(r.sets)
	// replace takes away one stand-in of the first of some sets that has any, and returns that set or -1.
	replace := func(places []int) int {
		for _, at := range places {
			if count := len(left[at]); count > 0 {
				left[at] = left[at][: count-1 : count-1]
				return at
			}
		}
		return -1
	}
	for _, at := range r.used {
		replace([]int{at})
	}
	pods := f.cache.Indexed(indexConsumer, r.Namespace+"/"+r.Name)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		// The snapshot may lag the informer, and decides whether a pod still waits.
		// A pod that is nominated for a node counts there already.
		if _, isCounted := r.used[pod.UID]; isCounted || came.pending.Has(pod.UID) || pod.DeletionTimestamp != nil ||
			cmp.Or(f.cache.NodeOf(pod), pod.Status.NominatedNodeName) == "" {
			continue
		}
		if at := replace(provreq.SetsOf(pod, r.sets)); at >= 0 && pod.Spec.NodeName != "" {
			r.used[pod.UID] = at
		}
	}
	for _, d := range came.heirs {
		places := provreq.SetsOf(d.Pods[0], r.sets)
		for range d.Pods {
			replace(places)
		}
		for _, at := range places {
			d.Inherits, d.IsFirm = append(d.Inherits, r.keys[at]), true
		}
	}
	return left
}
