package v1alpha1

// AnnotationDisruption on the namespace that Mortise runs in stops all voluntary disruption. Its value is "paused"
// or "dry-run". Any other value pauses too.
const AnnotationDisruption = "mortise.dev/disruption"

// The values of AnnotationDisruption. Any other pauses too.
const (
	DisruptionPaused = "paused"
	DisruptionDryRun = "dry-run"
)

// AnnotationSuccessorFirst on a Deployment's pod says whether its successor must be Ready before it is evicted.
// Without it, a successor starts first wherever the Deployment's strategy allows a surge. "false" evicts the pod
// first. "true" starts the successor first even under the Recreate strategy, so do not use it for a workload that
// must never run twice. "true" also lets the pod move past a PodDisruptionBudget that allows no disruption, and
// keeps it from being moved for savings if no successor can start first. A duration such as "30m" means "true", and
// gives the successor that long to become Ready.
const AnnotationSuccessorFirst = "mortise.dev/successor-first"

// Mortise puts these on a pod that it has released from its ReplicaSet, so that this makes a successor.
const (
	// LabelReleased replaces the pod-template-hash label of a pod that waits for its successor, and has its value.
	LabelReleased = "mortise.dev/released"
	// AnnotationReleaseTime is when a pod was released from its ReplicaSet, in RFC 3339.
	AnnotationReleaseTime = "mortise.dev/release-time"
	// AnnotationAwaitedReplicas is how many of the Deployment's pods were Ready when this one was released, itself
	// included.
	AnnotationAwaitedReplicas = "mortise.dev/awaited-replicas"
)

// Mortise puts these on one pod of a workload whose move has failed, and then moves none of its pods.
const (
	// AnnotationLeftAloneUntil is on one pod of a workload whose move has failed. It says when the workload is tried
	// again, in RFC 3339. Remove it to try sooner.
	AnnotationLeftAloneUntil = "mortise.dev/left-alone-until"
	// AnnotationLeftAloneReason says why the move of this pod's workload failed.
	AnnotationLeftAloneReason = "mortise.dev/left-alone-reason"
)

// Mortise puts these on a node that is due to go, and waits for its Jobs and bare pods to end or for its turn in a leave.
const (
	// AnnotationAwaitsJobsSince is when an outdated node began to wait for its Jobs and bare pods, or for its turn in a
	// leave, in RFC 3339.
	AnnotationAwaitsJobsSince = "mortise.dev/awaits-jobs-since"
	// AnnotationCordonedForJobs marks the cordon of a node that waits for its Jobs or its turn as Mortise's own.
	AnnotationCordonedForJobs = "mortise.dev/cordoned-for-jobs"
)

// ReasonEvictedBeforeSuccessor is of the event on a pod whose eviction leaves a gap in its service.
const ReasonEvictedBeforeSuccessor = "EvictedBeforeSuccessor"

// Disruption says when a pool's nodes may be taken away.
type Disruption struct {
	// consolidationPolicy says which nodes may go to save money. WhenEmpty moves only pods whose priority or deletion
	// cost is so low that evicting them counts for nothing. Balanced also requires that a move's share of the pool's
	// cost is at least half its share of the pool's pods.
	// +kubebuilder:default=WhenEmptyOrUnderutilized
	// +optional
	ConsolidationPolicy ConsolidationPolicy `json:"consolidationPolicy,omitempty"`

	// consolidateAfter is how long a node's pods must stay the same before it may go to save money. It counts from the
	// scheduler's start at the earliest. Never keeps even empty nodes.
	// +kubebuilder:default="0s"
	// +optional
	ConsolidateAfter Duration `json:"consolidateAfter,omitempty"`

	// budgets cap how many nodes may be leaving or not Ready at once. The smallest active one applies. Your budgets
	// replace the default, so keep one without a schedule or reasons. A budget of one node rules out merging several
	// nodes into a larger one, so a lone budget of 10% always lets two nodes be consolidated.
	// +kubebuilder:default={{nodes: "10%"}}
	// +kubebuilder:validation:MaxItems=50
	// +listType=atomic
	// +optional
	Budgets []Budget `json:"budgets,omitzero"`

	// savingsThreshold is what a move must save to be worth its evictions.
	// +optional
	SavingsThreshold SavingsThreshold `json:"savingsThreshold,omitzero"`

	// unhealthyAfter is how long a node may be not Ready, or report a fault, before it is replaced. A fault is a False
	// StorageReady, NetworkingReady, KernelReady, ContainerRuntimeReady or AcceleratedHardwareReady condition, or a
	// failed status check of EC2. A failed accelerator is tolerated for ten minutes at most, and an instance that EC2
	// cannot reach for five. Repairs ignore budgets and do not wait for Jobs. They stop while over
	// 20% of the pool is unhealthy. Never leaves such nodes alone. When omitted, 30m.
	// +optional
	UnhealthyAfter Duration `json:"unhealthyAfter,omitempty"`

	// onRebalanceRecommendation replaces a spot node when EC2 advises leaving it, which may be earlier than the
	// two-minute warning. Only budgets without reasons apply to that.
	// +optional
	OnRebalanceRecommendation bool `json:"onRebalanceRecommendation,omitempty"`
}

// SavingsThreshold is what a move must save. For each node that goes, the higher of the two applies.
type SavingsThreshold struct {
	// perPod is in dollars per hour for each evicted pod. A pod counts for more
	// with a volume or a higher priority or deletion cost, and for less as its node nears
	// expiry. When omitted, it is "0.0005", and rises the faster the pool's pods come and go.
	// +optional
	PerPod *Price `json:"perPod,omitempty"`

	// percent is of the price of the nodes that go. When omitted, 5.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	// +optional
	Percent *int32 `json:"percent,omitempty"`
}

// ConsolidationPolicy says which nodes may go to save money.
// +kubebuilder:validation:Enum=WhenEmpty;WhenEmptyOrUnderutilized;Balanced
type ConsolidationPolicy string

// The consolidation policies.
const (
	ConsolidateWhenEmpty                ConsolidationPolicy = "WhenEmpty"
	ConsolidateWhenEmptyOrUnderutilized ConsolidationPolicy = "WhenEmptyOrUnderutilized"
	ConsolidateBalanced                 ConsolidationPolicy = "Balanced"
)

// DisruptionReason is why a node is taken away, as a Budget names it.
// +kubebuilder:validation:Enum=Empty;Underutilized;Drifted;Expired
type DisruptionReason string

// The reasons that a Budget can name.
const (
	DisruptionEmpty         DisruptionReason = "Empty"
	DisruptionUnderutilized DisruptionReason = "Underutilized"
	DisruptionDrifted       DisruptionReason = "Drifted"
	DisruptionExpired       DisruptionReason = "Expired"
)

// Budget caps how many of a pool's nodes may be leaving at once.
// +kubebuilder:validation:XValidation:rule="has(self.schedule) == has(self.duration)",message="set schedule and duration together, or neither"
// +kubebuilder:validation:XValidation:rule="!has(self.timeZone) || has(self.schedule)",message="timeZone applies to a schedule: add one, or remove timeZone"
type Budget struct {
	// nodes is a count, or a percentage of the pool's nodes rounded up.
	// +kubebuilder:default="10%"
	// +kubebuilder:validation:MaxLength=9
	// +kubebuilder:validation:XValidation:rule="self.matches('^((100|[0-9]{1,2})%|[0-9]+)$')",message="use a quoted count or percentage, such as \"5\" or \"10%\""
	// +optional
	Nodes string `json:"nodes,omitempty"`

	// reasons are those that the budget applies to. Drifted also covers nodes
	// that are too small for a DaemonSet, those of a deleted pool or class, those
	// beyond a static pool's replicas, and those that break a spot share.
	// When omitted, all.
	// +kubebuilder:validation:MaxItems=10
	// +listType=set
	// +optional
	Reasons []DisruptionReason `json:"reasons,omitempty"`

	// schedule is a cron expression for when the budget starts to apply. When omitted, it always does.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	Schedule string `json:"schedule,omitempty"`

	// duration is how long the budget applies after each start.
	// +kubebuilder:validation:XValidation:rule="self != 'Never'",message="use a length of time, such as 8h"
	// +optional
	Duration Duration `json:"duration,omitempty"`

	// timeZone is the schedule's IANA time zone, such as Europe/Berlin. When omitted, UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}
