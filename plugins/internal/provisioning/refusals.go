package provisioning

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// A refused pod is planned again after refusalHolds if the supply has changed, and after refusalExpires anyway.
const (
	refusalHolds   = 500 * time.Millisecond
	refusalExpires = 10 * time.Second
	// oldRefusalExpires is for a fundamental one that has stood that long, since little but the set-up can end it.
	oldRefusalExpires = time.Minute
	// createRetry is the pause after the API server has refused a claim.
	createRetry = 5 * time.Second
)

// refusal is why the pods of a key got no node.
type refusal struct {
	reason, message string
	supply          snapshot.Supply
	made, expires   time.Time
	// stood is how long the same refusal had been given when this one was made.
	stood time.Duration
}

// renewing returns the refusal, which may follow an earlier one, with its expiry.
func (r refusal) renewing(earlier refusal) refusal {
	if planner.IsFundamental(r.reason) && r.reason == earlier.reason && earlier.standsWith(r.supply) {
		r.stood = earlier.stood + r.made.Sub(earlier.made)
	}
	r.expires = r.made.Add(min(max(r.stood, refusalExpires), oldRefusalExpires))
	return r
}

// isForLimit is true too for a group, whose reason does not tell.
func (r refusal) isForLimit() bool {
	return r.reason == v1alpha1.ReasonLimitReached || r.reason == v1alpha1.ReasonGangIncomplete
}

// isForOthers is true when other pods, or their nodes, may be all that is in the way. The reason is that for new nodes,
// and does not tell if a spread keeps the pod off the existing ones.
func (r refusal) isForOthers(pod *corev1.Pod) bool {
	return r.isForLimit() || r.reason == v1alpha1.ReasonPlacementRules ||
		r.reason != "" && len(pod.Spec.TopologySpreadConstraints) > 0
}

// standsWith reports whether nothing that bears on the refusal has changed.
func (r refusal) standsWith(supply snapshot.Supply) bool {
	return r.supply == supply || (planner.IsFundamental(r.reason) && r.supply.Setup == supply.Setup)
}

// holdsForTwinsOf reports whether the refusal of one pod is certain to be that of the others of its key.
func (r refusal) holdsForTwinsOf(pod *corev1.Pod) bool {
	return planner.IsFundamental(r.reason) && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
}

// toPlan is the demand that is worth a plan.
type toPlan struct {
	// sampled is all, but that one pod of each key that has been refused stands for its twins.
	all, sampled demand.List
	samples      []*corev1.Pod
	// isWhole is true when no pod is left out that could fare better than its sample.
	isWhole bool
}

// haveHope reports whether any sample was placed, so that the plan must be made again with the rest.
func (t toPlan) haveHope(unplaced []planner.Unplaced) bool {
	placed := sets.New(t.samples...)
	for _, u := range unplaced {
		placed.Delete(u.Pod)
	}
	return len(placed) > 0
}

// due returns the demand to plan: none if the planner would only repeat itself.
func (r *Round) due() (t toPlan) {
	wanted, counts := r.Unseated.Where(buys), map[snapshot.Key]int{}
	for _, d := range wanted {
		counts[d.Key] += len(d.Pods)
	}
	maps.DeleteFunc(r.refusals, func(key snapshot.Key, _ refusal) bool { return counts[key] == 0 })
	// When one refusal runs out all are tried again, or each would cost a round of its own.
	isAnyDue := false
	for _, refused := range r.refusals {
		isAnyDue = r.isDue(refused) || isAnyDue
	}
	if !isAnyDue && len(r.refusals) == len(counts) {
		return toPlan{}
	}
	// A node that is wanted for its own sake may suit any of them.
	isAnyDue = isAnyDue || wanted.Has(func(d *demand.Demand) bool { return d.NodesOf != "" })
	// Once the supply has changed they are planned with any newcomer, which might otherwise take what their priority
	// entitles them to.
	isWorthIt := func(d *demand.Demand) bool {
		refused, isRefused := r.refusals[d.Key]
		return d.Buys && (!isRefused || isAnyDue || !refused.standsWith(r.Version.Supply))
	}
	groups := sets.Set[*demand.Group]{}
	for _, d := range wanted.Where(isWorthIt) {
		groups.Insert(d.Group)
	}
	t.all = r.Unseated.Where(func(d *demand.Demand) bool {
		// A group is planned whole.
		return isWorthIt(d) || d.Group != nil && groups.Has(d.Group) && (d.Buys || d.Source != demand.Successor)
	})
	// Twins can differ in what the key leaves out, such as a volume, so a sample is not believed for long.
	t.isWhole = isAnyDue && r.Now.Sub(r.plannedWhole) >= refusalExpires
	for _, d := range t.all {
		switch refused, isRefused := r.refusals[d.Key]; {
		case !isRefused || counts[d.Key] == 1 || d.Group != nil || d.NodesOf != "" || t.isWhole && !refused.holdsForTwinsOf(d.Pods[0]):
			t.sampled = append(t.sampled, d)
		case counts[d.Key] > 0:
			sample, _ := d.Split(1)
			t.sampled, t.samples, counts[d.Key] = append(t.sampled, sample), append(t.samples, d.Pods[0]), 0
		}
	}
	return t
}

// isDue reports whether a refusal has run out. If not, it asks for a round when it does.
func (r *Round) isDue(refused refusal) bool {
	due := refused.expires
	if !refused.standsWith(r.Version.Supply) {
		due = refused.made.Add(refusalHolds)
	}
	if r.Now.Before(due) {
		r.lookAgainIn(due.Sub(r.Now))
	}
	return !r.Now.Before(due)
}

// noteRefusals replaces the refusals of the demand that was planned.
func (r *Round) noteRefusals(logger klog.Logger, planned demand.List, result planner.Result) {
	probe, earlier, demandOf := r.nextProbe(), maps.Clone(r.refusals), map[*corev1.Pod]int{}
	for at, d := range planned {
		delete(r.refusals, d.Key)
		for i := 0; len(result.Unplaced) > 0 && i < len(d.Pods); i++ {
			demandOf[d.Pods[i]] = at
		}
	}
	for _, u := range result.Unplaced {
		logger.V(4).Info("No node for pod", "pod", klog.KObj(u.Pod), "reason", u.Reason, "message", u.Message)
		d := &planned[demandOf[u.Pod]]
		// A stand-in that yields shares its key with pods that are told the refusal, and is planned after them.
		if _, isRefused := r.refusals[d.Key]; isRefused && d.Yields {
			continue
		}
		refused := refusal{reason: u.Reason, message: u.Message, supply: r.Version.Supply, made: r.Now}.renewing(earlier[d.Key])
		if probe.Before(refused.expires) {
			refused.expires = probe
		}
		r.refusals[d.Key] = refused
	}
	r.showRefusals()
}

// nextProbe returns when the next breaker lets a launch through, if that is before any refusal expires.
func (r *Round) nextProbe() time.Time {
	next := r.Now.Add(oldRefusalExpires)
	for _, pool := range r.Pools {
		for _, open := range pool.Breakers {
			if open.RetryTime.After(r.Now) && open.RetryTime.Time.Before(next) {
				next = open.RetryTime.Time
			}
		}
	}
	return next
}

func (r *Round) showRefusals() {
	r.Refused = make(map[snapshot.Key]seats.Condition, len(r.refusals))
	for key, refused := range r.refusals {
		r.Refused[key] = seats.Condition{Status: corev1.ConditionFalse, Reason: refused.reason, Message: refused.message}
	}
}

// refuseIfNotCreated returns what to do with the outcome of a purchase.
func (r *Round) refuseIfNotCreated(planned demand.List, claims []*v1alpha1.NodeClaim) func(error) {
	d, now, supply := r.Provisioner, r.Now, r.Version.Supply
	return func(err error) {
		if err == nil || writes.OnlyConflicts(err) {
			return
		}
		// The text names a claim, which differs on every try, so only the cause is told.
		refused := refusal{
			reason: v1alpha1.ReasonClaimNotCreated, message: "A NodeClaim could not be created, and will be tried again: " + causeOf(err),
			supply: supply, made: now, expires: now.Add(createRetry),
		}
		for _, claim := range claims {
			for _, seat := range claim.Spec.Seats {
				d.refusals[snapshot.Key{Owner: seat.Owner, Shape: seat.Shape}] = refused
			}
		}
		for _, wanted := range planned.Where(func(d *demand.Demand) bool { return d.NodesOf == claims[0].Spec.NodePool }) {
			d.refusals[wanted.Key] = refused
		}
	}
}

func causeOf(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return "the scheduler's log has the error"
	}
	if details := status.Status().Details; details != nil && details.Name != "" {
		return strings.ReplaceAll(status.Error(), details.Name, "...")
	}
	return status.Error()
}
