// Package disruption decides which nodes to take away and where their pods go, and sees each move through. It reads
// no clock and makes no call, so the live scheduler, the plan and simulate commands and the tests share it.
package disruption

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
)

// Move takes some nodes away together.
type Move struct {
	Reason v1alpha1.MoveReason
	Nodes  []*Candidate
	// Plan seats the successors of their pods.
	Plan  planner.Result
	Force Force
	// HandedOver are the pods that are evicted only once their successors are Ready.
	HandedOver []*corev1.Pod
	// These two are as in the API's Move.
	EvictedFirst []string
	UsesDueNodes bool
	// Saving is judged at the dearest offering of each new node, and LikelySaving at the first.
	Saving, LikelySaving v1alpha1.Price
	Evictions            int
	// Message says all of this to a person.
	Message string

	squeezes bool
}

// Force says whether a move's nodes are drained at once, and bought for afterwards.
type Force int

const (
	// Unforced waits for the seats of its pods' successors.
	Unforced Force = iota
	// ForcedAsJudged drains at once, unless a pod has come since it was decided.
	ForcedAsJudged
	// ForcedAnyway drains at once, whatever pods have come.
	ForcedAnyway
)

// Verdict says why a node stays or goes. Its message changes only with its cause. The zero value is none.
type Verdict struct{ Reason, Message string }

// IsNone reports whether there is no verdict.
func (v Verdict) IsNone() bool { return v == Verdict{} }

// Decision is what to do about a cluster now.
type Decision struct {
	// Moves are any number that need no plan, and at most one that does.
	Moves []Move
	// Stays says, by claim, what keeps each node. A node that is only passing through a state has no entry.
	Stays map[string]Verdict
	// Doubts says, by claim, what now speaks against a move that has started.
	Doubts map[string]Verdict
	// AwaitingJobs names the nodes that are to take no new pods, so that their Jobs can come to an end.
	AwaitingJobs sets.Set[string]
	// Pools are by name.
	Pools map[string]PoolStatus
	// Due names the nodes that should go for a reason other than money.
	Due sets.Set[string]
	// Shunned nodes should get no new pods while others have room. It is nil without a search for savings.
	Shunned sets.Set[string]
	// Next is when time alone could change the decision, or zero if never. It is Now if the search was cut short.
	Next time.Time
}

// PoolStatus is what a decision has to say on a pool. Its Roll must be stored before the moves start.
type PoolStatus struct {
	// Hold is what holds back the whole pool's moves.
	Hold Verdict
	// Rolling is none while no node is due to go.
	Rolling Verdict
	Roll    *v1alpha1.Roll
}
