package provisioning

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// A refused pod is planned again after refusalHolds if the supply has changed, and after refusalExpires anyway.
const (
	refusalHolds   = 500 * time.Millisecond
	refusalExpires = 10 * time.Second
	// oldRefusalExpires is for a fundamental one that has stood that long, since little but the set-up can end it.
	oldRefusalExpires = time.Minute
)

// refusal is why the pods of a key got no node.
type refusal struct {
	reason, message string
	supply          cluster.Supply
	made, expires   time.Time
	// stood is how long the same refusal had been given when this one was made.
	stood time.Duration
}

// renewing returns the refusal, which may follow an earlier one, with its expiry.
func (r refusal) renewing(earlier refusal) refusal {
	if r.isFundamental() && r.reason == earlier.reason && earlier.standsWith(r.supply) {
		r.stood = earlier.stood + r.made.Sub(earlier.made)
	}
	r.expires = r.made.Add(min(max(r.stood, refusalExpires), oldRefusalExpires))
	return r
}

// isFundamental is true when no node could be bought for such a pod, whatever the limits and the stock.
func (r refusal) isFundamental() bool {
	return r.reason == v1alpha1.ReasonNoInstanceTypeFits || r.reason == v1alpha1.ReasonNoNodePoolMatches
}

// standsWith reports whether nothing that bears on the refusal has changed.
func (r refusal) standsWith(supply cluster.Supply) bool {
	return r.supply == supply || (r.isFundamental() && r.supply.Setup == supply.Setup)
}

// holdsForTwinsOf reports whether the refusal of one pod is certain to be that of the others of its key.
func (r refusal) holdsForTwinsOf(pod *corev1.Pod) bool {
	return r.isFundamental() && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
}

// twins are refused pods that are left out of a plan, in which one pod of their key stands for them.
type twins struct {
	scouts []*corev1.Pod
	rest   []*corev1.Pod
	// isWhole is true when no pod is left out that could fare better than its scout.
	isWhole bool
}

// haveHope reports whether any scout was placed, so that the plan must be made again with the rest.
func (t twins) haveHope(unplaced []planner.Unplaced) bool {
	placed := sets.New(t.scouts...)
	for _, u := range unplaced {
		placed.Delete(u.Pod)
	}
	return len(placed) > 0
}

// demand returns the pods to plan: none if the planner would only repeat itself.
func (r *round) demand() (pods []*corev1.Pod, left twins) {
	var keys []seats.Key
	waiting := map[seats.Key][]*corev1.Pod{}
	for run := range cluster.Twins(r.view.Unseated) {
		if key := run[0].Key; run[0].Demands {
			if waiting[key] == nil {
				keys = append(keys, key)
			}
			waiting[key] = append(waiting[key], podsOf(run)...)
		}
	}
	maps.DeleteFunc(r.refusals, func(key seats.Key, _ refusal) bool { return waiting[key] == nil })
	// When one refusal runs out all are tried again, or each would cost a round of its own.
	isAnyDue := false
	for _, refused := range r.refusals {
		isAnyDue = r.isDue(refused) || isAnyDue
	}
	if !isAnyDue && len(r.refusals) == len(keys) {
		return nil, twins{}
	}
	// Twins can differ in what the key leaves out, such as a volume or a rank in the spot share, so a scout is not believed for long.
	left.isWhole = isAnyDue && r.view.Now.Sub(r.plannedWhole) >= refusalExpires
	for _, key := range keys {
		switch refused, isRefused := r.refusals[key]; {
		// Once the supply has changed they are planned with any newcomer, which might otherwise take what their priority entitles them to.
		case isRefused && refused.standsWith(r.view.Supply) && !isAnyDue:
		case isRefused && (!left.isWhole || refused.holdsForTwinsOf(waiting[key][0])) && len(waiting[key]) > 1 && gang.Of(waiting[key][0]) == "":
			pods, left.scouts = append(pods, waiting[key][0]), append(left.scouts, waiting[key][0])
			left.rest = append(left.rest, waiting[key][1:]...)
		default:
			pods = append(pods, waiting[key]...)
		}
	}
	return r.withGangMates(pods), left
}

// isDue reports whether a refusal, which may be none, has run out. If not, it asks for a round when it does.
func (r *round) isDue(refused refusal) bool {
	due := refused.expires
	if !refused.standsWith(r.view.Supply) {
		due = refused.made.Add(refusalHolds)
	}
	if r.view.Now.Before(due) {
		r.lookAgainIn(due.Sub(r.view.Now))
		return false
	}
	return true
}

// nextRetry returns when the next breaker lets a probe through, or latest.
func (r *round) nextRetry(latest time.Time) time.Time {
	for _, pool := range r.view.Pools {
		for _, open := range pool.Breakers {
			if open.RetryTime.After(r.view.Now) && open.RetryTime.Time.Before(latest) {
				latest = open.RetryTime.Time
			}
		}
	}
	return latest
}
