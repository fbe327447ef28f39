package v1alpha1

// SchedulerName is the spec.schedulerName that Mortise serves by default.
const SchedulerName = "mortise"

// Labels that Mortise puts on its nodes and NodeClaims.
const (
	// LabelManaged is "true" on every node that Mortise launched.
	LabelManaged = "mortise.dev/managed"
	// LabelNodePool names the NodePool that a node or NodeClaim belongs to.
	LabelNodePool = "mortise.dev/nodepool"
	// LabelNodeClass names the EC2NodeClass of a node, NodeClaim or CatalogSlice.
	LabelNodeClass = "mortise.dev/ec2nodeclass"
	// LabelNodeClaim names a node's NodeClaim.
	LabelNodeClaim = "mortise.dev/nodeclaim"
)

// Labels that workloads written for Karpenter select. Mortise's nodes carry them too.
const (
	LabelKarpenterNodePool    = "karpenter.sh/nodepool"
	LabelKarpenterNodeClass   = "karpenter.k8s.aws/ec2nodeclass"
	LabelKarpenterRegistered  = "karpenter.sh/registered"
	LabelKarpenterInitialized = "karpenter.sh/initialized"
	LabelCapacityType         = "karpenter.sh/capacity-type"
	LabelZoneID               = "topology.k8s.aws/zone-id"
	LabelReservationID        = "karpenter.k8s.aws/capacity-reservation-id"
	LabelReservationType      = "karpenter.k8s.aws/capacity-reservation-type"
	LabelPlacementGroupID     = "karpenter.k8s.aws/placement-group-id"
	LabelPlacementPartition   = "karpenter.k8s.aws/placement-group-partition"

	LabelInstanceFamily          = "karpenter.k8s.aws/instance-family"
	LabelInstanceSize            = "karpenter.k8s.aws/instance-size"
	LabelInstanceCategory        = "karpenter.k8s.aws/instance-category"
	LabelInstanceGeneration      = "karpenter.k8s.aws/instance-generation"
	LabelInstanceCPU             = "karpenter.k8s.aws/instance-cpu"
	LabelInstanceMemory          = "karpenter.k8s.aws/instance-memory"
	LabelInstanceCPUManufacturer = "karpenter.k8s.aws/instance-cpu-manufacturer"
	LabelInstanceCPUClockSpeed   = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz"
	LabelInstanceHypervisor      = "karpenter.k8s.aws/instance-hypervisor"
	LabelInstanceNetwork         = "karpenter.k8s.aws/instance-network-bandwidth"
	LabelInstanceEBSBandwidth    = "karpenter.k8s.aws/instance-ebs-bandwidth"
	LabelInstanceLocalNVMe       = "karpenter.k8s.aws/instance-local-nvme"
	LabelInstanceEncryption      = "karpenter.k8s.aws/instance-encryption-in-transit-supported"
	LabelInstanceFlex            = "karpenter.k8s.aws/instance-capability-flex"
	LabelInstanceTenancy         = "karpenter.k8s.aws/instance-tenancy"

	LabelInstanceGPUName                 = "karpenter.k8s.aws/instance-gpu-name"
	LabelInstanceGPUManufacturer         = "karpenter.k8s.aws/instance-gpu-manufacturer"
	LabelInstanceGPUCount                = "karpenter.k8s.aws/instance-gpu-count"
	LabelInstanceGPUMemory               = "karpenter.k8s.aws/instance-gpu-memory"
	LabelInstanceAcceleratorName         = "karpenter.k8s.aws/instance-accelerator-name"
	LabelInstanceAcceleratorManufacturer = "karpenter.k8s.aws/instance-accelerator-manufacturer"
	LabelInstanceAcceleratorCount        = "karpenter.k8s.aws/instance-accelerator-count"
)

// Taints, each with its effect.
const (
	// TaintUnregistered (NoExecute) is on a node from boot until the launcher has labelled it.
	TaintUnregistered = "mortise.dev/unregistered"
	// TaintLeaving (NoSchedule) is on a node that is being drained, or is about to be.
	TaintLeaving = "mortise.dev/leaving"
)

const (
	// AnnotationOpening marks a node's cordon as Mortise's own. It is lifted,
	// with this annotation, once the node's daemon pods have their room.
	AnnotationOpening = "mortise.dev/opening"
	// AnnotationAwaitedDaemons marks a cordon that the scheduler has set while the DaemonSets that it names replace
	// their pods on the node. The cordon keeps other schedulers' pending pods out of their room.
	AnnotationAwaitedDaemons = "mortise.dev/awaited-daemons"
	// AnnotationAdopted marks a NodeClaim that was written for a node that was already running. The origin of that
	// node's labels and taints is unknown, so removing one from the pool does not make it drift.
	AnnotationAdopted = "mortise.dev/adopted"
	// AnnotationDoNotDisrupt protects a pod or node from voluntary disruption. Its value is "true", or a duration such
	// as "4h" that counts from the pod's start or the node's creation. A value that cannot be read, such as "7d",
	// means "true". On a pod, "false" gives up the protections that it would have by default, as
	// cluster-autoscaler.kubernetes.io/safe-to-evict: "true" does.
	AnnotationDoNotDisrupt = "mortise.dev/do-not-disrupt"
	// AnnotationMinOnDemand on a pod keeps a count or a percentage of its controller's pods off spot nodes. A
	// percentage rounds up, and a value that cannot be read means 100%. Reserved nodes count as on demand. Mortise
	// gives a Deployment's on-demand pods a pod-deletion-cost of 1000 unless they have one, so that scaling down
	// removes spot pods first. If the share stays short for ten seconds, Mortise replaces just enough spot nodes.
	// Other schedulers ignore the share.
	AnnotationMinOnDemand = "mortise.dev/min-on-demand"
	// AnnotationCollectFor on a PodGroup is how long the gang keeps the nodes that it has won while EC2 lacks the rest.
	// It is a duration such as "2h", of at most a week, and counts from the first node. Those nodes are billed.
	AnnotationCollectFor = "mortise.dev/collect-for"
	// AnnotationPreemptAfter on a PriorityClass is how long its pods wait for a new node before they may evict others.
	// The wait restarts when the scheduler's leader changes. mortise plan never preempts.
	AnnotationPreemptAfter = "mortise.dev/preempt-after"
	// AnnotationTrialLength marks the NodePool that mortise preflight --launch creates. Once the pool is older than
	// this duration, the launcher deletes its NodeClaims, even while disruption is paused.
	AnnotationTrialLength = "mortise.dev/trial-length"
)

// Finalizer keeps a NodeClaim and its Node until the instance is terminated,
// and a NodePool or EC2NodeClass until its last NodeClaim is gone.
const Finalizer = "mortise.dev/termination"

// CapacityType is how an instance is paid for.
// +kubebuilder:validation:Enum=on-demand;spot;reserved
type CapacityType string

// The values of LabelCapacityType.
const (
	CapacityTypeOnDemand CapacityType = "on-demand"
	CapacityTypeSpot     CapacityType = "spot"
	CapacityTypeReserved CapacityType = "reserved"
)

// The values of LabelReservationType.
const (
	ReservationTypeDefault       = "default"
	ReservationTypeCapacityBlock = "capacity-block"
)
