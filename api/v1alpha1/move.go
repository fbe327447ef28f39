package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Move is a decision to take some nodes away together. Once every pod on them has a seat on an open node, the
// pods leave at the pace of their own rollouts, and then the claims are deleted. Until then it can be dropped.
type Move struct {
	// reason is why the nodes go.
	Reason MoveReason `json:"reason"`
	// message gives the saving and the evictions.
	// +optional
	Message string `json:"message,omitempty"`
	// nodeClaims are all that leave together, this one included.
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	NodeClaims []string `json:"nodeClaims"`
	// replacements are the NodeClaims that were created for the move.
	// +listType=atomic
	// +optional
	Replacements []string `json:"replacements,omitempty"`
	// evictions counts the pods on those nodes. The move is dropped if more come.
	// +optional
	Evictions int32 `json:"evictions,omitempty"`
	// evictedFirst are the Deployments, each as namespace/name, whose successors
	// could not run beside the pods that they replace.
	// +listType=atomic
	// +optional
	EvictedFirst []string `json:"evictedFirst,omitempty"`
	// usesDueNodes is true when its pods may go to nodes that are due to go
	// themselves, since the pool's limits leave room for no replacement.
	// +optional
	UsesDueNodes bool `json:"usesDueNodes,omitempty"`
	// startTime is when the move was decided.
	StartTime metav1.Time `json:"startTime"`
	// departureTime is when its pods began to leave.
	// +optional
	DepartureTime *metav1.Time `json:"departureTime,omitempty"`
}

// Roll is how far the replacing of a pool's drifted, expired or retired nodes has come.
type Roll struct {
	// target is a digest of the pool's template, its class and the images. The roll starts again when they change.
	Target string `json:"target"`
	// step is how many nodes may go at once. It starts at 1, and doubles each time that moved pods become Ready.
	Step int32 `json:"step"`
	// wave is the latest move, until its pods are Ready.
	// +optional
	Wave *Wave `json:"wave,omitempty"`
}

// Wave is one move of a Roll.
type Wave struct {
	// nodeClaims are those that go.
	// +listType=atomic
	NodeClaims []string `json:"nodeClaims"`
	// owners are the controllers, as namespace/Kind/name, of the moved pods that were Ready.
	// +listType=atomic
	// +optional
	Owners []string `json:"owners,omitempty"`
	// pods counts those pods.
	// +optional
	Pods int32 `json:"pods,omitempty"`
	// startTime is when the move was decided.
	StartTime metav1.Time `json:"startTime"`
	// drainTime is when the last pod had left.
	// +optional
	DrainTime *metav1.Time `json:"drainTime,omitempty"`
}

// MoveReason is why a Move takes nodes away.
type MoveReason string

// The reasons of a Move. They are also those of ConditionRemovable while it is True.
const (
	MoveEmpty         MoveReason = "Empty"
	MoveUnderutilized MoveReason = "Underutilized"
	MoveDrifted       MoveReason = "Drifted"
	MoveExpired       MoveReason = "Expired"
	MoveUnhealthy     MoveReason = "Unhealthy"
	// MoveTooSmall is for a node that has no room for one of its DaemonSets.
	MoveTooSmall MoveReason = "TooSmall"
	// MoveRetired is for a node whose NodePool or EC2NodeClass has been deleted, or that a static pool no longer wants.
	MoveRetired MoveReason = "Retired"
	// MoveRebalance is for a spot node that EC2 advises leaving.
	MoveRebalance MoveReason = "Rebalance"
	// MoveSpotShare is for a spot node with a pod whose workload has too few replicas on demand.
	MoveSpotShare MoveReason = "SpotShare"
	// MoveLimitNeeded is for a node without pods that stands in the way of another, under a limit or in a static pool.
	MoveLimitNeeded MoveReason = "LimitNeeded"
	// MoveRequested is for a node that has AnnotationReplace.
	MoveRequested MoveReason = "Requested"
	// MoveLeave is for every node while AnnotationLeave is set. Nothing is bought for its pods.
	MoveLeave MoveReason = "Leave"
)

// InBudgets returns the reason by which a budget knows a move.
func (r MoveReason) InBudgets() DisruptionReason {
	switch r {
	case MoveTooSmall, MoveRetired, MoveSpotShare, MoveLeave:
		return DisruptionDrifted
	case MoveLimitNeeded:
		return DisruptionEmpty
	}
	return DisruptionReason(r)
}

// NodePool conditions about disruption.
const (
	// ConditionDisruptible is False while something holds back the moves of the whole pool.
	ConditionDisruptible = "Disruptible"
	// ConditionRolling is True while a pool's outdated nodes are being replaced, and False with the reason RollHalted
	// when that has stopped. Otherwise it is absent.
	ConditionRolling = "Rolling"
)

// Reasons of those two conditions while they are True.
const (
	ReasonDisruptionAllowed = "Allowed"
	ReasonRollInProgress    = "InProgress"
)

// Reasons of ConditionRemovable while it is False: what keeps the node. The
// first four are also reasons of ConditionDisruptible, and ReasonZoneAvoided is one of both.
const (
	ReasonPaused           = "Paused"
	ReasonDryRun           = "DryRun"
	ReasonInvalidBudget    = "InvalidBudget"
	ReasonTooManyUnhealthy = "TooManyUnhealthy"

	ReasonPolicy              = "ConsolidationPolicy"
	ReasonRecentlyUsed        = "RecentlyUsed"
	ReasonBudget              = "Budget"
	ReasonDoNotDisrupt        = "DoNotDisrupt"
	ReasonPodDisruptionBudget = "PodDisruptionBudget"
	ReasonUnmovablePod        = "UnmovablePod"
	ReasonOnlyReplica         = "OnlyReplica"
	ReasonWorkloadNotReady    = "WorkloadNotReady"
	ReasonLocalData           = "LocalData"
	ReasonWaitingForJobs      = "WaitingForJobs"
	ReasonHoldsSeats          = "HoldsSeats"
	ReasonNotReady            = "NotReady"
	ReasonNoRoom              = "NoRoom"
	ReasonNotWorthMoving      = "NotWorthMoving"
	ReasonFewSpotTypes        = "FewSpotTypes"
	ReasonPreference          = "Preference"
	ReasonWaitingForRoll      = "WaitingForRoll"
	ReasonRollHalted          = "RollHalted"
	ReasonMoveDropped         = "MoveDropped"
)
