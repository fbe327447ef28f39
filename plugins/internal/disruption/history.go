package disruption

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// After a move is dropped its nodes are left alone for firstRest, doubled each time up to longestRest. One that
// is broken or empty is worth another try after urgentRest.
const (
	firstRest   = 5 * time.Second
	urgentRest  = 10 * time.Minute
	longestRest = 30 * time.Minute
)

// resting keeps a node whose move was dropped a short while ago.
func (d *decision) resting(node *Candidate) Verdict {
	dropped := &node.memory.history.DroppedMove
	until := dropped.RetryTime.Time
	if node.isFaulty || len(node.Pods) == 0 && !node.needsReplacing() {
		until = earlier(until, dropped.Time.Add(urgentRest))
	}
	if !d.hasCome(until) {
		return Verdict{v1alpha1.ReasonMoveDropped, "its move was dropped: " + dropped.Message}
	}
	if dropped.Message != "" && d.Now.Sub(dropped.RetryTime.Time) > longestRest {
		*dropped, node.memory.quotaRefusals = v1alpha1.DroppedMove{}, 0
	}
	return Verdict{}
}

// goesAlone reports whether a node's last move was dropped. Under a quota, a move of several would get only some of
// its replacements each time, and pay for them.
func (n *Candidate) goesAlone() bool { return n.memory.history.DroppedMove.Message != "" }

// keepsMeetingQuota reports whether a quota has refused the replacements of more than one of a node's moves.
func (n *Candidate) keepsMeetingQuota() bool { return n.memory.quotaRefusals > 1 }

// leaveAlone keeps a node out of moves for at least so long, and for longer each time.
func (p *Pass) leaveAlone(node *Candidate, why string, least time.Duration) {
	dropped, now := &node.memory.history.DroppedMove, metav1.NewTime(p.Now).Rfc3339Copy()
	rest := max(min(2*dropped.RetryTime.Sub(dropped.Time.Time), longestRest), least)
	*dropped = v1alpha1.DroppedMove{Message: why, Time: now, RetryTime: metav1.NewTime(now.Add(rest))}
	if move := node.Claim.Spec.Move; move != nil && p.hasMetQuota(move) {
		node.memory.quotaRefusals++
	}
}

func (p *Pass) hasMetQuota(move *v1alpha1.Move) bool {
	isSince := func(b v1alpha1.Breaker) bool {
		return b.Reason == v1alpha1.ReasonQuotaExceeded && !b.LastFailureTime.Before(&move.StartTime)
	}
	return p.LostReplacement(move) != "" &&
		slices.ContainsFunc(p.Pools, func(pool snapshot.Pool) bool { return slices.ContainsFunc(pool.Breakers, isSince) })
}
