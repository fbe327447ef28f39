package deschedule

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// After a move is dropped its nodes are left alone for firstRest, doubled each time up to longestRest.
const (
	firstRest   = 5 * time.Second
	longestRest = 10 * time.Minute
)

// history is a node's, of which its claim keeps a copy.
type history struct {
	v1alpha1.NodeHistory
	// pods is how many the node had at the last look.
	pods int
}

// historyOf starts from what an earlier leader has stored.
func (p *pass) historyOf(claim *v1alpha1.NodeClaim) *history {
	if p.histories[claim.Name] == nil {
		p.histories[claim.Name] = &history{NodeHistory: claim.Status.History}
	}
	return p.histories[claim.Name]
}

// recall gives one of our nodes its history. Once it loses a pod, it is judged afresh.
func (p *pass) recall(node *disruption.Node) {
	h := p.historyOf(node.Claim)
	if len(node.Pods) < h.pods {
		h.MovedPods, h.HasLostPod = 0, true
	}
	h.pods, node.Moved, node.Intact = len(node.Pods), int(h.MovedPods), !h.HasLostPod
	if retry := h.DroppedMove.RetryTime.Time; retry.After(p.view.Now) {
		p.lookAgainAt(retry)
		node.Held = disruption.Verdict{Reason: v1alpha1.ReasonMoveDropped, Message: "its move was dropped: " + h.DroppedMove.Message}
	} else if p.view.Now.Sub(retry) > longestRest {
		h.DroppedMove = v1alpha1.DroppedMove{}
	}
}

// countMoved notes where the pods of some nodes that are about to be drained have their seats.
func (p *pass) countMoved(leaving []*disruption.Node) {
	for _, destination := range p.view.Nodes {
		for _, seating := range destination.Seats {
			for _, waiter := range seating.Waiters {
				if destination.Claim != nil && slices.ContainsFunc(leaving, func(node *disruption.Node) bool { return node.Name() == waiter.Pod.Spec.NodeName }) {
					p.historyOf(destination.Claim).MovedPods++
				}
			}
		}
	}
}

// leaveAlone keeps a node out of moves for at least so long, and for longer each time.
func (p *pass) leaveAlone(node *disruption.Node, why string, least time.Duration) {
	dropped, now := &p.historyOf(node.Claim).DroppedMove, metav1.NewTime(p.view.Now).Rfc3339Copy()
	rest := max(min(2*dropped.RetryTime.Sub(dropped.Time.Time), longestRest), least)
	*dropped = v1alpha1.DroppedMove{Message: why, Time: now, RetryTime: metav1.NewTime(now.Add(rest))}
}
