package deschedule

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	action = "Descheduling"
	// Reasons of events, beside those of moves and conditions.
	reasonInvalidAnnotation = "InvalidAnnotation"
	reasonWouldMove         = "WouldMove"

	// reportsPerPass keeps a change to every node's verdict from crowding out buying's writes.
	reportsPerPass = 100
	// verdictHolds spares two writes to a claim for each pod that passes through its node.
	verdictHolds = time.Minute
)

// reportNodes writes to each claim why its node stays or goes, and its history, when those have changed.
func (p *pass) reportNodes(ctx context.Context, stays map[string]disruption.Verdict) error {
	var steps []step
	known := p.outdatedSince
	p.outdatedSince = map[string]time.Time{}
	for _, node := range p.state.Nodes {
		if node.Claim == nil || node.Draining {
			continue
		}
		claim, exists := p.Cluster.Claims.Get(node.Claim.Name)
		if !exists {
			continue
		}
		verdict := stays[claim.Name]
		wanted := metav1.Condition{Type: v1alpha1.ConditionRemovable, Status: metav1.ConditionFalse, Reason: verdict.Reason, Message: verdict.Message}
		if move := claim.Spec.Move; move != nil {
			wanted.Status, wanted.Reason, wanted.Message = metav1.ConditionTrue, string(move.Reason), move.Message
			if pod := p.serving[node.Name()]; pod != "" {
				wanted.Message += "; pod " + pod + " serves until its successor is Ready"
			}
		}
		isNews := p.isNews(claim, wanted, known[claim.Name])
		history := p.historyOf(claim).NodeHistory
		// The history of a node that is leaving matters only if it stays after all.
		if !isNews && (node.Leaving || equality.Semantic.DeepEqual(history, claim.Status.History)) {
			continue
		}
		if len(steps) == reportsPerPass {
			p.lookAgainAt(p.view.Now.Add(busyTick))
			continue
		}
		steps = append(steps, func(ctx context.Context) error {
			err := p.Cluster.UpdateClaimStatus(ctx, claim, func(status *v1alpha1.NodeClaimStatus) {
				if status.History = history; isNews {
					meta.SetStatusCondition(&status.Conditions, wanted)
				}
			})
			if err == nil && isNews && isRehearsed(verdict) {
				p.announce(ctx, claim, corev1.EventTypeNormal, reasonWouldMove, wanted.Message)
			}
			return err
		})
	}
	return writes.Each(ctx, steps, func(ctx context.Context, next step) error { return next(ctx) })
}

// isNews reports whether a condition is worth a write now. since is when an earlier pass first put one off, if it did.
func (p *pass) isNews(claim *v1alpha1.NodeClaim, wanted metav1.Condition, since time.Time) bool {
	shown := meta.FindStatusCondition(claim.Status.Conditions, wanted.Type)
	if wanted.Reason == "" || (shown != nil && shown.Reason == wanted.Reason && shown.Message == wanted.Message) {
		return false
	}
	if mayPass(shown, wanted, p.state.Busy) {
		p.outdatedSince[claim.Name] = cmp.Or(since, p.view.Now)
		if due := p.outdatedSince[claim.Name].Add(verdictHolds); due.After(p.view.Now) {
			p.lookAgainAt(due)
			return false
		}
	}
	return true
}

// mayPass reports whether a new reason for a node to stay is likely to be gone before anyone reads it.
func mayPass(shown *metav1.Condition, wanted metav1.Condition, isBusy bool) bool {
	if shown == nil || shown.Status != metav1.ConditionFalse || wanted.Status != metav1.ConditionFalse {
		return false
	}
	wasWorthKeeping := shown.Reason == v1alpha1.ReasonNotWorthMoving || shown.Reason == v1alpha1.ReasonNoRoom
	return isBusy || (wasWorthKeeping && wanted.Reason == v1alpha1.ReasonRecentlyUsed)
}

// reportPools writes each pool's conditions and roll, and returns the pools whose roll it could not store.
func (p *pass) reportPools(ctx context.Context, statuses map[string]disruption.PoolStatus) (unrecorded sets.Set[string], _ error) {
	unrecorded = sets.Set[string]{}
	var errs []error
	for name, wanted := range statuses {
		pool, exists := p.Cluster.Pools.Get(name)
		if !exists {
			continue
		}
		status := *pool.Status.DeepCopy()
		status.Roll = wanted.Roll
		warnings := setConditions(&status.Conditions, wanted)
		if equality.Semantic.DeepEqual(status, pool.Status) {
			continue
		}
		written := &cluster.Pool{Pool: snapshot.Pool{NodePool: pool}}
		err := writes.Each(ctx, []*cluster.Pool{written}, func(ctx context.Context, pool *cluster.Pool) error {
			return p.Cluster.UpdatePoolStatus(ctx, pool, status)
		})
		if errs = append(errs, err); err != nil {
			if !equality.Semantic.DeepEqual(status.Roll, pool.Status.Roll) {
				unrecorded.Insert(name)
			}
			continue
		}
		for _, warning := range warnings {
			p.announcer.Pool(ctx, written.NodePool, corev1.EventTypeWarning, warning.Reason, warning.Message)
		}
	}
	return unrecorded, errors.Join(errs...)
}

// setConditions returns those that have just turned False, or are False for another reason.
func setConditions(conditions *[]metav1.Condition, wanted disruption.PoolStatus) (warnings []metav1.Condition) {
	set := func(kind string, isTrue bool, verdict disruption.Verdict) {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: verdict.Reason, Message: verdict.Message}
		if !isTrue {
			condition.Status = metav1.ConditionFalse
			if !slices.ContainsFunc(*conditions, func(c metav1.Condition) bool { return c.Type == kind && c.Reason == verdict.Reason }) {
				warnings = append(warnings, condition)
			}
		}
		meta.SetStatusCondition(conditions, condition)
	}
	if wanted.Hold.IsNone() {
		set(v1alpha1.ConditionDisruptible, true, disruption.Verdict{Reason: v1alpha1.ReasonDisruptionAllowed})
	} else {
		set(v1alpha1.ConditionDisruptible, false, wanted.Hold)
	}
	if wanted.Rolling.IsNone() {
		meta.RemoveStatusCondition(conditions, v1alpha1.ConditionRolling)
	} else {
		set(v1alpha1.ConditionRolling, wanted.Rolling.Reason == v1alpha1.ReasonRollInProgress, wanted.Rolling)
	}
	return warnings
}

// announce records an event on a claim as it was last written.
func (p *pass) announce(ctx context.Context, claim *v1alpha1.NodeClaim, eventType, reason, message string) {
	if latest, exists := p.Cluster.Claims.Get(claim.Name); exists && latest.UID == claim.UID {
		claim = latest
	}
	p.announcer.Claim(ctx, claim, eventType, reason, message)
}
