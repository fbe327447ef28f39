// Package disruption decides which nodes to take away, and where their pods go. It
// reads no clock and makes no call, so the live loop, the plan command and the
// tests share it.
package disruption

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

// Cluster is what a decision is made from. Deciding changes nothing in it.
type Cluster struct {
	Now time.Time
	// Version differs between two clusters when a move that was refused might be made.
	Version int64
	// Nodes are oldest first.
	Nodes   []*Node
	Pools   []*Pool
	Daemons []daemons.Daemon
	PDBs    []*policyv1.PodDisruptionBudget
	// Pending are the pods that have no node and no seat.
	Pending []*corev1.Pod
	// Foreseen names the seated pods that their controllers have yet to create.
	Foreseen sets.Set[klog.ObjectRef]
	// Scheduler is Mortise's own name. No other keeps a share on demand.
	Scheduler string
	// Seats reports whether room can be planned for a pod of its scheduler.
	Seats        func(*corev1.Pod) bool
	Successors   *successors.Predictor
	Volumes      []*corev1.PersistentVolume
	VolumeClaims corelisters.PersistentVolumeClaimLister
	// Pause is set while the cluster-wide switch is off.
	Pause Verdict
	// Busy puts off the search for savings, while pods come and go.
	Busy bool
	// SavingsOnly leaves out every reason but Empty and Underutilized.
	SavingsOnly bool

	// launches counts the nodes that After has made up.
	launches int
}

// Node is a node that exists or is on its way.
type Node struct {
	// Node is the node as buying plans on it, with its seated pods.
	snapshot.Node
	// Pods are those that are on the node, but for daemon and static pods.
	Pods []*corev1.Pod
	// StuckDaemons are the daemon pods for this node that their scheduler could not place.
	StuckDaemons []*corev1.Pod
	// Awaited is true while a pod has a seat here.
	Awaited bool
	// Barred are the pods that the scheduling cycle has refused here, although the planner would not.
	Barred sets.Set[seats.Key]
	// Moved is how many of its pods moves have put here, since it last lost one.
	Moved int
	// Intact is true while it is not known to have lost a pod.
	Intact bool
	// LastUsed is when a pod last came or left.
	LastUsed time.Time
	// Held keeps the node for a reason of the caller's.
	Held Verdict
}

// Pool is a NodePool with what it can buy.
type Pool struct {
	snapshot.Pool
	// Departed counts the claims that are being deleted and whose nodes have gone. They keep their place in the budgets.
	Departed int
	// LastMove is when the latest of their moves began.
	LastMove time.Time
	// Since is when its present expiry settings came into force. No node is overdue from before then.
	Since time.Time
}

// Move takes some nodes away together.
type Move struct {
	Reason v1alpha1.MoveReason
	Nodes  []*Node
	// Plan seats the successors of their pods.
	Plan planner.Result
	// Forced is true when the nodes are drained at once, and bought for afterwards.
	Forced bool
	// HandedOver are the pods that are evicted only once their successors are Ready.
	HandedOver []*corev1.Pod
	// EvictedFirst is as in the API's Move.
	EvictedFirst []string
	// Saving is judged at the dearest offering of each new node.
	Saving    v1alpha1.Price
	Evictions int
	// Message says all of this to a person.
	Message string
}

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
	// Departures has, by claim, the pods that a move which has started is still to see off.
	Departures map[string][]handover.Departure
	// AwaitingJobs names the nodes that are to take no new pods, so that their Jobs can come to an end.
	AwaitingJobs sets.Set[string]
	// Pools are by name.
	Pools map[string]PoolStatus
	// Due names the nodes that should go for a reason other than money.
	Due sets.Set[string]
	// Shunned nodes should get no new pods while others have room. It is nil when the cluster was Busy.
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
