package v1alpha1

// ConditionReady summarises a NodePool, EC2NodeClass or NodeClaim.
const ConditionReady = "Ready"

// ConditionStalled is True on a NodePool or EC2NodeClass that cannot become
// Ready until its spec is changed, and absent otherwise. Flux reads it as a failure.
const ConditionStalled = "Stalled"

// ConditionLaunchesHealthy is False on a NodePool while one of its breakers is open.
const ConditionLaunchesHealthy = "LaunchesHealthy"

// ConditionReplicasMet is False on a static NodePool while it cannot buy the nodes that it lacks. Its reason is the
// one that a pending pod would get. Other pools do not have it.
const ConditionReplicasMet = "ReplicasMet"

// NodeClaim conditions that the launcher writes.
const (
	// ConditionLaunched is True once EC2 has an instance for the claim. While
	// False, its message says what the launch waits for.
	ConditionLaunched = "Launched"
	// ConditionRegistered is True once the Node exists and carries the claim's labels.
	ConditionRegistered = "Registered"
	// ConditionOpened is True once the opening cordon has been lifted.
	ConditionOpened = "Opened"
	// ConditionResourcesReady is False while the node lacks an extended
	// resource that its instance type should have.
	ConditionResourcesReady = "ResourcesReady"
	// ConditionNodeHealthy is False while a node that has opened is not Ready, reports a fault or is cordoned. Its
	// message says when a repair is due.
	ConditionNodeHealthy = "NodeHealthy"
	// ConditionLaunchFailed is True when the launcher has given up on the claim.
	// The scheduler records that on the NodePool, then deletes the claim.
	ConditionLaunchFailed = "LaunchFailed"
	// ConditionClassDrifted is True when the EC2NodeClass would no longer launch this node.
	ConditionClassDrifted = "ClassDrifted"
	// ConditionInterrupted is True when EC2 is taking the instance away, or
	// advises leaving it.
	ConditionInterrupted = "Interrupted"
	// ConditionDrained is False during a drain, and names the pod that blocks it.
	ConditionDrained = "Drained"
	// ConditionShuttingDown is True once EC2 is shutting a drained node's instance down, which can take minutes. The
	// node then no longer counts against its pool's budgets.
	ConditionShuttingDown = "ShuttingDown"
)

// Node conditions that the launcher writes. Each is False while one of EC2's status checks fails, and absent otherwise.
const (
	// NodeConditionInstanceReachable stands for the checks of the instance and of its host.
	NodeConditionInstanceReachable = "mortise.dev/InstanceReachable"
	// NodeConditionVolumesReachable stands for the check of the instance's EBS volumes.
	NodeConditionVolumesReachable = "mortise.dev/VolumesReachable"
)

// NodeClaim conditions that the scheduler writes.
const (
	// ConditionUnfit is True when the node can serve none of the pods that it was bought for,
	// and False once it has served some, after which it is never deleted as a failed launch.
	ConditionUnfit = "Unfit"
	// ConditionRemovable is True while the node leaves, and otherwise says what keeps it. While pods come and go, a
	// new reason may take a minute to show.
	ConditionRemovable = "Removable"
	// ConditionOutdated is True from when a node is due to be replaced in a roll, and absent otherwise. Its reason is
	// the move's.
	ConditionOutdated = "Outdated"
)

// Reasons of ConditionNodeHealthy, beside ReasonNotReady.
const (
	ReasonNodeHealthy = "Healthy"
	ReasonFaulty      = "Faulty"
	ReasonCordoned    = "Cordoned"
)

// Reasons of ConditionLaunchFailed. The first four are also reasons why an Offering is unavailable.
const (
	ReasonNoCapacity    = "NoCapacity"
	ReasonQuotaExceeded = "QuotaExceeded"
	ReasonSubnetFull    = "SubnetFull"
	ReasonZoneAvoided   = "ZoneAvoided"
	ReasonNotPermitted  = "NotPermitted"
	ReasonLaunchError   = "LaunchError"
	ReasonNeverJoined   = "NeverJoined"
	ReasonNeverReady    = "NeverReady"
	ReasonInstanceDied  = "InstanceDied"
)

// Reasons why the Offering of a capacity block is unavailable. The second is also a reason of ConditionInterrupted.
const (
	ReasonCapacityBlockNotStarted = "CapacityBlockNotStarted"
	ReasonCapacityBlockEnding     = "CapacityBlockEnding"
)

// Reasons of ConditionUnfit.
const (
	ReasonTaintStayed     = "TaintStayed"
	ReasonResourceMissing = "ResourceMissing"
	ReasonNodeRefusesPods = "NodeRefusesPods"
)

// Reasons of ConditionUnfit while it is False.
const (
	ReasonInService       = "InService"
	ReasonPartlyInService = "PartlyInService"
)

// ReasonRebalanceRecommended is the one reason of ConditionInterrupted that is
// advice: the instance is not being taken away yet.
const ReasonRebalanceRecommended = "RebalanceRecommended"

// PodConditionNodePlanned is Mortise's condition on a pending pod. It is True while room is held for the pod on a
// node, and False with the reason when the pod can get no node. In a large surge, refused pods and one pod of each
// workload get it first. The others follow at up to 50 a second.
const PodConditionNodePlanned = "mortise.dev/NodePlanned"

// Reasons of PodConditionNodePlanned, and of unplaced pods in a plan.
const (
	ReasonWaitingForNode     = "WaitingForNode"
	ReasonNoNodePool         = "NoNodePool"
	ReasonNodePoolNotReady   = "NodePoolNotReady"
	ReasonNoNodePoolMatches  = "NoNodePoolMatches"
	ReasonNoInstanceTypeFits = "NoInstanceTypeFits"
	ReasonNoOfferingInStock  = "NoOfferingInStock"
	ReasonLimitReached       = "LimitReached"
	ReasonLaunchesPaused     = "LaunchesPaused"
	ReasonPlacementRules     = "PlacementRules"
	ReasonVolumeUnavailable  = "VolumeUnavailable"
	ReasonResourceClaims     = "ResourceClaims"
	ReasonRefusedByPlugin    = "RefusedByPlugin"
	ReasonPluginError        = "PluginError"
	ReasonClaimNotCreated    = "ClaimNotCreated"
	ReasonDaemonNodeFull     = "DaemonNodeFull"
	ReasonGangIncomplete     = "GangIncomplete"
	ReasonOnDemandShare      = "OnDemandShare"
)
