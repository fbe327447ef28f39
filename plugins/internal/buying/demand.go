package buying

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// A refused pod is planned again after refusalHolds if the supply has changed, and after refusalExpires anyway.
const (
	refusalHolds   = 500 * time.Millisecond
	refusalExpires = 10 * time.Second
)

// refusal is why the pods of a key got no node.
type refusal struct {
	reason, message string
	supply          int64
	made, expires   time.Time
}

// twins are refused pods that are left out of a plan, in which one pod of their key stands for them.
type twins struct {
	scouts []*corev1.Pod
	rest   []*corev1.Pod
	// isWhole is true when every waiting pod is planned.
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
	for _, waiter := range r.view.Unseated {
		if !waiter.Demands {
			continue
		}
		known := waiting[waiter.Key]
		if known == nil {
			keys = append(keys, waiter.Key)
		}
		waiting[waiter.Key] = append(known, waiter.Pod)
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
		case isRefused && refused.supply == r.view.Supply && !isAnyDue:
		case isRefused && !left.isWhole && len(waiting[key]) > 1 && gang.Of(waiting[key][0]) == "":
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
	if refused.supply != r.view.Supply {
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
