package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// What limits can cap beside a node's own resources.
const (
	// ResourceNodes counts nodes.
	ResourceNodes corev1.ResourceName = "nodes"
	// ResourceHourlyCost counts dollars per hour, a pool's nodeCost included.
	ResourceHourlyCost corev1.ResourceName = "hourlyCost"
)

// NodePool says which nodes Mortise may buy, how many, and when it may take them away.
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mortise,shortName=mpool
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.nodes
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.template.spec.nodeClassRef.name`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.resources.cpu`
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.status.hourlyCost`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Launches",type=string,JSONPath=`.status.conditions[?(@.type=="LaunchesHealthy")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name becomes a node label: use at most 63 characters"
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status NodePoolStatus `json:"status,omitzero"`
}

// NodePoolList is a list of NodePools.
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodePool `json:"items"`
}

// NodePoolSpec is written by the user.
// +kubebuilder:validation:XValidation:rule="has(self.replicas) == has(oldSelf.replicas)",message="adding or removing replicas would change every node's fate at once: create another NodePool instead",fieldPath=".replicas"
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.weight)",message="a pool with replicas buys nothing for pending pods, so weight would do nothing: remove it",fieldPath=".weight"
type NodePoolSpec struct {
	// template describes the pool's nodes. A node drifts when the class, labels, annotations or taints change, or when
	// it no longer meets a requirement. Other changes to the pool cause no drift, and nothing drifts while the pool is
	// not Ready.
	Template NodeTemplate `json:"template"`

	// disruption says when nodes may be taken away.
	// +kubebuilder:default={}
	// +optional
	Disruption Disruption `json:"disruption,omitzero"`

	// limits caps the summed capacity of the pool's nodes. The key "nodes" caps their number. The key "hourlyCost"
	// caps their price in dollars per hour, nodeCost included, such as "12.50". A node counts until its instance has
	// ended. Before it is launched, it counts as the largest and most expensive type that it may get. When omitted,
	// there is no cap.
	// +optional
	Limits corev1.ResourceList `json:"limits,omitempty"`

	// weight orders pools: a pod gets a node from the heaviest pool that can
	// serve it, and price decides among equals. When omitted, 0.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Weight int32 `json:"weight,omitempty"`

	// reserve keeps part of every node free of all but DaemonSet pods. Each value is a quantity, such as 500m, or a
	// percentage of allocatable, such as 10%. Other schedulers do not know of it, and can fill it.
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Reserve map[corev1.ResourceName]Reserve `json:"reserve,omitempty"`

	// nodeCost is what each node costs beside its instance, in dollars per hour:
	// agents licensed per host, or the root disk. It favours fewer, larger nodes.
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9]{1,6}([.][0-9]+)?$')",message="write dollars per hour as a quoted decimal, such as \"0.05\""
	// +optional
	NodeCost Price `json:"nodeCost,omitempty"`

	// cpuSpeed says how a CPU's speed counts beside its price. With Prefer, a clearly faster CPU is bought when it
	// costs at most 1% more, and no node is replaced for its speed. With PerDollar, the pool buys the most work per
	// dollar, and consolidation replaces nodes that give less. With Ignore, only the price counts. When omitted, Prefer.
	// +optional
	CPUSpeed CPUSpeed `json:"cpuSpeed,omitempty"`

	// startupTimeout is how long a new node may take to become usable by the pods that it was bought for, counted from
	// its NodeClaim's creation. After that it is terminated, and the next try waits for a fifteenth of this time. When
	// omitted, 15m.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="use a positive duration, such as 10m"
	// +optional
	StartupTimeout Duration `json:"startupTimeout,omitempty"`

	// replicas makes the pool static: it keeps this many nodes, with or without pods, and buys none for pending ones.
	// Its nodes are never consolidated, but they take pods from other pools' nodes. Scaling down removes the emptiest
	// nodes that nothing protects. The field cannot be added to a pool or removed from it, and cannot be combined with
	// weight.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	// +optional
	Replicas *int64 `json:"replicas,omitempty"`

	// minOnDemand is how many of a workload's replicas must be on nodes that are not spot before any runs on this
	// pool's spot nodes: a count, or a percentage such as 30%. It applies to ReplicaSets, StatefulSets and
	// ReplicationControllers whose pods do not select spot. If a pod's mortise.dev/min-on-demand asks for more, that
	// counts. When omitted, none.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=6
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 999999 : self.matches('^([0-9]{1,6}|([0-9]{1,2}|100)%)$')",message="use a count such as 2, or a percentage up to 100 such as 30%"
	// +optional
	MinOnDemand *intstr.IntOrString `json:"minOnDemand,omitempty"`
}

// CPUSpeed says how a CPU's speed counts beside its price.
// +kubebuilder:validation:Enum=Prefer;PerDollar;Ignore
type CPUSpeed string

// The values of a pool's cpuSpeed.
const (
	CPUSpeedPrefer    CPUSpeed = "Prefer"
	CPUSpeedPerDollar CPUSpeed = "PerDollar"
	CPUSpeedIgnore    CPUSpeed = "Ignore"
)

// DefaultStartupTimeout applies when a NodePool sets no startupTimeout.
const DefaultStartupTimeout Duration = "15m"

// Reserve is a quantity, or a percentage of a node's allocatable.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=24
// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^([0-9]{1,2}([.][0-9]+)?%|[0-9]{1,15}([.][0-9]+)?(m|k|[MGT]|[KMGT]i)?)$')",message="use a quantity such as 500m or 1Gi, or a percentage below 100 such as 10%"
type Reserve struct {
	intstr.IntOrString `json:",inline"`
}

// NodeTemplate describes the nodes of a pool.
type NodeTemplate struct {
	// metadata is put on every node.
	// +optional
	Metadata NodeMetadata `json:"metadata,omitzero"`

	Spec NodeTemplateSpec `json:"spec"`
}

// NodeMetadata holds a node's labels and annotations.
type NodeMetadata struct {
	// labels are put on every node, and pods can select them.
	// +kubebuilder:validation:MaxProperties=100
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are put on every node.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NodeTemplateSpec says what a pool's nodes may be.
type NodeTemplateSpec struct {
	// nodeClassRef names the EC2NodeClass that gives the image, network and disks.
	NodeClassRef NodeClassReference `json:"nodeClassRef"`

	// requirements narrow what may be bought; all must hold. A key that instance
	// types do not define becomes a node label, with a value of the planner's
	// choice. When omitted, everything is allowed.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	Requirements []Requirement `json:"requirements,omitempty"`

	// taints are put on every node. Only pods that tolerate them get nodes from this pool.
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="self.all(t, t.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'])",message="a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute"
	// +listType=atomic
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`

	// startupTaints are put on every node at boot, for an agent to remove.
	// Pods need not tolerate them.
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="self.all(t, t.effect in ['NoSchedule', 'PreferNoSchedule', 'NoExecute'])",message="a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute"
	// +listType=atomic
	// +optional
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`

	// expireAfter is the age at which a node is replaced, or Never. An expired node waits for its replacement, the
	// budgets and its pods' protections. With a terminationGracePeriod it waits only until about ten minutes of that
	// are left, and is then drained. That clock restarts when either setting changes, a pause ends or the scheduler
	// restarts. At most a tenth of the pool is forced out at once, and none while new nodes are failing.
	// +kubebuilder:default="720h"
	// +optional
	ExpireAfter Duration `json:"expireAfter,omitempty"`

	// terminationGracePeriod is the longest that a drain may take. It overrides
	// PodDisruptionBudgets and do-not-disrupt. When omitted, a drain waits for them.
	// +optional
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
}

// NodeClassReference names an EC2NodeClass.
type NodeClassReference struct {
	// group can only be mortise.dev.
	// +kubebuilder:default="mortise.dev"
	// +kubebuilder:validation:XValidation:rule="self == 'mortise.dev'",message="use the group mortise.dev; mortise convert rewrites Karpenter's objects"
	// +optional
	Group string `json:"group,omitempty"`

	// kind can only be EC2NodeClass.
	// +kubebuilder:default=EC2NodeClass
	// +kubebuilder:validation:XValidation:rule="self == 'EC2NodeClass'",message="use the kind EC2NodeClass"
	// +optional
	Kind string `json:"kind,omitempty"`

	// name is the class's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
}

// Operator compares a label with a Requirement's values.
// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist;Gt;Lt;Gte;Lte
type Operator string

// The operators of a Requirement.
const (
	OperatorIn           Operator = "In"
	OperatorNotIn        Operator = "NotIn"
	OperatorExists       Operator = "Exists"
	OperatorDoesNotExist Operator = "DoesNotExist"
	OperatorGt           Operator = "Gt"
	OperatorLt           Operator = "Lt"
	OperatorGte          Operator = "Gte"
	OperatorLte          Operator = "Lte"
)

// Requirement is a condition on one node label.
// +kubebuilder:validation:XValidation:rule="self.operator != 'In' || (has(self.values) && size(self.values) > 0)",message="the operator In needs at least one value"
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['Exists', 'DoesNotExist']) || !has(self.values) || size(self.values) == 0",message="the operators Exists and DoesNotExist take no values: remove them, or use In or NotIn"
// +kubebuilder:validation:XValidation:rule="!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && size(self.values) == 1 && self.values[0].matches('^[0-9]{1,18}$'))",message="the operators Gt, Lt, Gte and Lte take one whole number in quotes, such as [\"4\"]"
// +kubebuilder:validation:XValidation:rule="!has(self.minValues) || self.operator != 'In' || !has(self.values) || size(self.values) >= self.minValues",message="minValues is more than the number of values: lower it or add values"
type Requirement struct {
	// key is a node label, such as karpenter.k8s.aws/instance-family.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	// +kubebuilder:validation:XValidation:rule="self != 'kubernetes.io/hostname'",message="a node's hostname cannot be chosen: remove this requirement"
	Key string `json:"key"`

	Operator Operator `json:"operator"`

	// values are what the operator compares the label with.
	// +kubebuilder:validation:MaxItems=2000
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=atomic
	// +optional
	Values []string `json:"values,omitempty"`

	// minValues is how many different values of this key every NodeClaim's
	// offerings must have, so that EC2 has a choice.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	// +optional
	MinValues int32 `json:"minValues,omitempty"`
}

// NodePoolStatus is written by the scheduler.
type NodePoolStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// nodes counts the pool's NodeClaims.
	// +optional
	Nodes int32 `json:"nodes"`

	// resources is what counts against the limits.
	// +optional
	Resources corev1.ResourceList `json:"resources,omitempty"`

	// hourlyCost is the price of the pool's nodes, in dollars.
	// +optional
	HourlyCost Price `json:"hourlyCost"`

	// charges are NodeClaims about to be created. They are recorded first, so
	// that no stale cache or second leader can pass the limits.
	// +listType=map
	// +listMapKey=nodeClaim
	// +optional
	Charges []Charge `json:"charges,omitempty"`

	// breakers are the kinds of launch that have failed and are being held back. Each is as narrow as the evidence
	// allows, and widens when another type fails in the same way.
	// +listType=atomic
	// +optional
	Breakers []Breaker `json:"breakers,omitempty"`

	// roll is set while nodes that are due to go are being replaced.
	// +optional
	Roll *Roll `json:"roll,omitempty"`

	// daemons are the DaemonSets that real nodes have shown to need more than their templates say. An entry lasts
	// until its DaemonSet changes, even when no node is left.
	// +listType=atomic
	// +optional
	Daemons []LearnedDaemon `json:"daemons,omitempty"`

	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LearnedDaemon is what real nodes have shown of one DaemonSet.
type LearnedDaemon struct {
	// name is namespace/name.
	Name string `json:"name"`
	// revision is its UID and generation. What was learned of another revision does not count.
	Revision string `json:"revision"`
	// requests are those of its pods, if admission has made them larger than the template.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// runsOn says where it runs because of labels that nodes gain after boot. Each entry is the pool, or pool/instance-family.
	// +listType=atomic
	// +optional
	RunsOn []string `json:"runsOn,omitempty"`
}

// Charge is what one NodeClaim takes from its pool's limits.
type Charge struct {
	NodeClaim string              `json:"nodeClaim"`
	Resources corev1.ResourceList `json:"resources"`
	Time      metav1.Time         `json:"time"`
}

// Breaker holds back launches of a kind that failed. Until retryTime none is
// made; after it, one at a time until one succeeds.
type Breaker struct {
	// reason is that of the NodeClaim's LaunchFailed or Unfit condition.
	Reason string `json:"reason"`
	// message describes the latest failure.
	Message string `json:"message"`

	// instanceTypes are the types held back. When omitted, all.
	// +listType=atomic
	// +optional
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	// zones are the zones held back. When omitted, all.
	// +listType=atomic
	// +optional
	Zones []string `json:"zones,omitempty"`
	// capacityTypes are the capacity types held back. When omitted, all.
	// +listType=atomic
	// +optional
	CapacityTypes []CapacityType `json:"capacityTypes,omitempty"`
	// imageKind confines the breaker to the types that boot one kind of image, such as arm64 or amd64/nvidia.
	// +optional
	ImageKind string `json:"imageKind,omitempty"`
	// resource confines the breaker to pods that request it.
	// +optional
	Resource corev1.ResourceName `json:"resource,omitempty"`
	// owners confines the breaker to these owners' pods, named as in seats.
	// +listType=atomic
	// +optional
	Owners []string `json:"owners,omitempty"`
	// shapes extend owners to like pods of other owners, such as a CronJob's next run.
	// +listType=atomic
	// +optional
	Shapes []string `json:"shapes,omitempty"`

	// failures counts the tries that have failed in a row.
	Failures int32 `json:"failures"`
	// lastFailureTime is when the latest try failed.
	LastFailureTime metav1.Time `json:"lastFailureTime"`
	// retryTime is when the next try may start.
	RetryTime metav1.Time `json:"retryTime"`
	// setup is a digest of the pool, its class and the DaemonSets at the time of
	// the failure. The breaker closes on a change that could mend the failure.
	Setup string `json:"setup"`
}
