package disruption

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/roll"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// reasonWouldMove is that of a dry run's events.
	reasonWouldMove = "WouldMove"

	// reportsPerPass keeps a change to every node's verdict from crowding out buying's writes.
	reportsPerPass = 100
	// verdictHolds spares two writes to a claim for each pod that passes through its node.
	verdictHolds = time.Minute
)

// reportNodes writes to each claim why its node stays or goes, and its history, when those have changed.
func (p *Pass) reportNodes() {
	reports := 0
	for _, node := range p.candidates {
		if node.Claim == nil || node.Draining || node.isChosen {
			continue
		}
		claim, verdict, history := node.Claim, p.result.Stays[node.Claim.Name], node.memory.history
		wanted := metav1.Condition{
			Type: v1alpha1.ConditionRemovable, Status: metav1.ConditionFalse, Reason: verdict.Reason, Message: verdict.Message,
			LastTransitionTime: metav1.NewTime(p.Now),
		}
		if move := claim.Spec.Move; move != nil {
			wanted.Status, wanted.Reason, wanted.Message = metav1.ConditionTrue, string(move.Reason), move.Message
			if pod := node.memory.serving; pod != "" {
				wanted.Message += "; pod " + pod + " serves until its successor is Ready"
			}
		}
		// The history of a node that is leaving matters only if it stays after all.
		isNews := p.isNews(node, wanted)
		outdated, isChanged := p.outdated(node)
		if !isNews && !isChanged && (node.Leaving || history.DroppedMove.Time.Equal(&claim.Status.History.DroppedMove.Time)) {
			continue
		}
		if reports++; reports > reportsPerPass {
			// Only a search finds most verdicts again.
			p.search.next = p.Now
			p.lookAgainAt(p.Now.Add(busyTick))
			continue
		}
		p.Actions = append(p.Actions, writes.Action{
			Do: func(ctx context.Context, c *writes.Client) error {
				err := c.UpdateClaimStatus(ctx, claim, func(status *v1alpha1.NodeClaimStatus) {
					if status.History = history; isNews {
						conditions.Set(&status.Conditions, wanted)
					}
					if isChanged && outdated == nil {
						meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionOutdated)
					} else if isChanged {
						// A further reason to replace the node makes it no less overdue, so its time stays.
						meta.SetStatusCondition(&status.Conditions, *outdated)
					}
				})
				if err == nil && isNews && isRehearsed(verdict) {
					c.Announce(ctx, claim, normal(reasonWouldMove, wanted.Message))
				}
				return err
			},
			Then: func(err error) {
				if err != nil {
					p.search.next = p.Now
				}
			},
		})
	}
}

// outdated returns the ConditionOutdated that a node should have, if any, and whether its claim shows otherwise.
func (p *Pass) outdated(node *Candidate) (_ *metav1.Condition, isChanged bool) {
	shown := meta.FindStatusCondition(node.Claim.Status.Conditions, v1alpha1.ConditionOutdated)
	// A more urgent reason to go hides whether the node is outdated too.
	if !roll.Covers(node.due) {
		return nil, shown != nil && node.due == "" && !node.Leaving
	}
	return &metav1.Condition{
		Type: v1alpha1.ConditionOutdated, Status: metav1.ConditionTrue, Reason: string(node.due), Message: node.why,
		LastTransitionTime: metav1.NewTime(p.Now),
	}, shown == nil || shown.Reason != string(node.due) || shown.Message != node.why
}

// isNews reports whether a condition is worth a write now.
func (p *Pass) isNews(node *Candidate, wanted metav1.Condition) bool {
	if wanted.Reason == "" {
		return false
	}
	shown, since := meta.FindStatusCondition(node.Claim.Status.Conditions, wanted.Type), node.memory.outdatedSince
	node.memory.outdatedSince = time.Time{}
	if shown != nil && shown.Reason == wanted.Reason && shown.Message == wanted.Message {
		return false
	}
	if due := cmp.Or(since, p.Now).Add(verdictHolds); mayPass(shown, wanted, !p.searches) && due.After(p.Now) {
		node.memory.outdatedSince, p.search.next = cmp.Or(since, p.Now), earlier(p.search.next, due)
		p.lookAgainAt(due)
		return false
	}
	return true
}

// mayPass reports whether a new reason for a node to stay is likely to be gone before anyone reads it.
func mayPass(shown *metav1.Condition, wanted metav1.Condition, isBusy bool) bool {
	if shown == nil || shown.Status != metav1.ConditionFalse || wanted.Status != metav1.ConditionFalse {
		return false
	}
	// Which of these two holds changes with the other nodes' free room.
	savesNothing := func(reason string) bool {
		return reason == v1alpha1.ReasonNotWorthMoving || reason == v1alpha1.ReasonPlacementRules
	}
	wasWorthKeeping := savesNothing(shown.Reason) || isLackOfRoom(shown.Reason)
	return isBusy || (wasWorthKeeping && wanted.Reason == v1alpha1.ReasonRecentlyUsed) ||
		(savesNothing(shown.Reason) && savesNothing(wanted.Reason) && shown.Reason != wanted.Reason)
}

// reportPools writes each pool's conditions and roll.
func (p *Pass) reportPools() {
	for _, each := range p.Pools {
		pool, wanted := each.NodePool, p.result.Pools[each.NodePool.Name]
		status := pool.Status
		status.Roll, status.Conditions = wanted.Roll, slices.Clone(status.Conditions)
		if setConditions(&status.Conditions, wanted, p.Now); slices.Equal(status.Conditions, pool.Status.Conditions) &&
			equality.Semantic.DeepEqual(status.Roll, pool.Status.Roll) {
			continue
		}
		action := writes.On(writes.Pool(pool.Name), func(ctx context.Context, c *writes.Client) error {
			// The rest of the status is provisioning's, which may have written since.
			latest, exists := c.Pools.Get(pool.Name)
			if !exists {
				return nil
			}
			status := *latest.Status.DeepCopy()
			status.Roll = wanted.Roll
			warnings := setConditions(&status.Conditions, wanted, p.Now)
			err := c.UpdatePoolStatus(ctx, latest, status)
			for i := 0; err == nil && i < len(warnings); i++ {
				c.Announce(ctx, pool, writes.Event{
					Action: writes.Descheduling, Type: corev1.EventTypeWarning, Reason: warnings[i].Reason, Message: warnings[i].Message,
				})
			}
			return err
		})
		action.Then = func(err error) {
			// A wave that began without its record would not be waited for.
			if err != nil && !equality.Semantic.DeepEqual(wanted.Roll, pool.Status.Roll) {
				p.result.Moves = slices.DeleteFunc(p.result.Moves, func(move Move) bool { return move.Nodes[0].pool.name == pool.Name })
			}
		}
		p.Actions = append(p.Actions, action)
	}
}

// setConditions returns those that have just turned False, or are False for another reason.
func setConditions(shown *[]metav1.Condition, wanted PoolStatus, now time.Time) (warnings []metav1.Condition) {
	set := func(kind string, isTrue bool, verdict Verdict) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionTrue, Reason: verdict.Reason, Message: verdict.Message,
			LastTransitionTime: metav1.NewTime(now),
		}
		if !isTrue {
			condition.Status = metav1.ConditionFalse
			if !slices.ContainsFunc(*shown, func(c metav1.Condition) bool { return c.Type == kind && c.Reason == verdict.Reason }) {
				warnings = append(warnings, condition)
			}
		}
		conditions.Set(shown, condition)
	}
	if wanted.Hold.IsNone() {
		set(v1alpha1.ConditionDisruptible, true, Verdict{Reason: v1alpha1.ReasonDisruptionAllowed})
	} else {
		set(v1alpha1.ConditionDisruptible, false, wanted.Hold)
	}
	if wanted.Rolling.IsNone() {
		meta.RemoveStatusCondition(shown, v1alpha1.ConditionRolling)
	} else {
		set(v1alpha1.ConditionRolling, wanted.Rolling.Reason == v1alpha1.ReasonRollInProgress, wanted.Rolling)
	}
	return warnings
}
