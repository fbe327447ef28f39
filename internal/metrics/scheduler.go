package metrics

import "github.com/mortise-autoscaler/mortise/api/v1alpha1"

// Scheduler is the metrics of mortise-scheduler, beside those that kube-scheduler has.
var Scheduler = newSet("scheduler")

// The values of PodWait's label.
const (
	OnNewNode      = "new_node"
	OnExistingNode = "existing_node"
)

// The values of the result of NodeMoves.
const (
	MoveCompleted = "completed"
	MoveDropped   = "dropped"
)

var (
	capacityType = oneOf("capacity_type", v1alpha1.CapacityTypeOnDemand, v1alpha1.CapacityTypeSpot, v1alpha1.CapacityTypeReserved)
	reason       = label{name: "reason"}
	commitment   = label{name: "commitment"}
	resource     = label{name: "resource"}
	moveReason   = oneOf("reason", v1alpha1.MoveEmpty, v1alpha1.MoveUnderutilized, v1alpha1.MoveDrifted, v1alpha1.MoveExpired,
		v1alpha1.MoveUnhealthy, v1alpha1.MoveTooSmall, v1alpha1.MoveRetired, v1alpha1.MoveRebalance, v1alpha1.MoveSpotShare,
		v1alpha1.MoveLimitNeeded, v1alpha1.MoveRequested, v1alpha1.MoveLeave)
)

// The scheduler's metrics. Their help texts describe them.
var (
	Cost = Scheduler.gauge("cost_dollars_per_hour",
		"The nodes' prices at launch, adjusted by their classes' overlays. A node that is not launched yet counts at its first offering.", nodePool, capacityType)
	Waste = Scheduler.gauge("waste_dollars_per_hour",
		"The part of the cost that no pod requests: each joined node's price, times the unrequested share of its fullest resource.", nodePool)
	Committed = Scheduler.gauge("commitment_dollars_per_hour",
		"The usage that a Commitment covers, at list prices. It is 0 once the Commitment has expired.", commitment)
	CommitmentUsed = Scheduler.gauge("commitment_used_dollars_per_hour",
		"The part of a Commitment that the cluster's nodes use, at list prices.", commitment)
	Nodes = Scheduler.gauge("nodes",
		"NodeClaims, by the state that kubectl shows.", nodePool, label{name: "state"})
	Requested = Scheduler.gauge("requested_resources",
		"What pods request on the joined nodes, in cores, bytes or devices.", nodePool, resource)
	Allocatable = Scheduler.gauge("allocatable_resources",
		"What the joined nodes offer to pods, in cores, bytes or devices.", nodePool, resource)

	PoolReady = Scheduler.gauge("nodepool_ready",
		"1 while a NodePool can buy, and otherwise 0.", nodePool)
	PoolLimit = Scheduler.gauge("nodepool_limit",
		"A NodePool's limit on a resource, in cores, bytes, devices or nodes.", nodePool, resource)
	PoolUsage = Scheduler.gauge("nodepool_usage",
		"What counts against a limit of a NodePool.", nodePool, resource)
	OpenBreakers = Scheduler.gauge("open_breakers",
		"Breakers that hold back launches, by the reason of the failure.", nodePool, reason)
	UnfitNodes = Scheduler.counter("unfit_nodes_total",
		"New nodes that were given back because they served none of the pods that they were bought for.",
		nodePool, oneOf("reason", v1alpha1.ReasonTaintStayed, v1alpha1.ReasonResourceMissing, v1alpha1.ReasonNodeRefusesPods))

	PendingPods = Scheduler.gauge("pending_pods",
		"Pods that Mortise serves and that wait for a node, by the reason of their NodePlanned condition, or Unplanned. Pods with scheduling gates do not count.", reason)
	OldestPendingPod = Scheduler.gauge("oldest_pending_pod_age_seconds",
		"The longest that a pending pod has waited so far.", reason)
	PodWait = Scheduler.timer("pod_pending_duration_seconds",
		"Time from a pod's creation, or the lifting of its scheduling gates, until it is bound. The placement is new_node if the node opened meanwhile, and otherwise existing_node.",
		[]float64{0.1, 0.5, 1, 2.5, 5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800, 3600}, oneOf("placement", OnNewNode, OnExistingNode))
	PlanDuration = Scheduler.timer("plan_duration_seconds",
		"Time taken to plan one batch of pending pods.",
		[]float64{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30})

	NextRepair = Scheduler.gauge("next_repair_timestamp_seconds",
		"When the first of a pool's unhealthy nodes is due for repair, in Unix time, or 0 if none is.", nodePool)
	OutdatedNodes = Scheduler.gauge("outdated_nodes",
		"Nodes that are due to be replaced in a roll.", nodePool, reason)
	OldestOutdatedNode = Scheduler.gauge("oldest_outdated_node_age_seconds",
		"The longest that a node has been due to be replaced so far.", nodePool)
	RollHalted = Scheduler.gauge("roll_halted",
		"1 while a NodePool's roll has halted, and otherwise 0.", nodePool)

	FreezeRemaining = Scheduler.gauge("freeze_remaining_seconds",
		"How long a freeze of evictions has left, or +Inf if it has no end. The scope is cluster, nodepool or namespace, and the name is that of the annotated object. "+
			"The cluster's is 0 without a freeze, and +Inf while all disruption is paused.", label{name: "scope"}, label{name: "name"})
	KeptCost = Scheduler.gauge("kept_dollars_per_hour",
		"The part of the cost that is for nodes which people have cordoned or asked to keep.", nodePool)

	MovingNodes = Scheduler.gauge("moving_nodes",
		"Nodes that a move is taking away.", nodePool, moveReason)
	MovedPods = Scheduler.counter("evicted_pods_total",
		"Pods that moves evicted before their nodes' drains began.", nodePool)
	SchedulerEvictions = Scheduler.evictions()
	NodeMoves          = Scheduler.counter("node_moves_total",
		"Nodes whose move has ended. The result is completed if the node is gone, and dropped if it stays.",
		nodePool, moveReason, oneOf("result", MoveCompleted, MoveDropped))
)
