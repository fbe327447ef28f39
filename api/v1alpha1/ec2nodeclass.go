package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// EC2NodeClass says how nodes are launched: image, network, disks and kubelet settings.
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mortise,shortName=mclass
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name becomes a node label: use at most 63 characters"
type EC2NodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EC2NodeClassSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status EC2NodeClassStatus `json:"status,omitzero"`
}

// EC2NodeClassList is a list of EC2NodeClasses.
// +kubebuilder:object:root=true
type EC2NodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EC2NodeClass `json:"items"`
}

// EC2NodeClassSpec is written by the user. In each list of selector terms, a
// resource is selected when it matches every field of any one term.
// +kubebuilder:validation:XValidation:rule="!(has(self.role) && has(self.instanceProfile))",message="set role or instanceProfile, not both"
// +kubebuilder:validation:XValidation:rule="has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))",message="set amiFamily to AL2023, Bottlerocket or Custom, or select the image by an alias such as al2023@latest"
// +kubebuilder:validation:XValidation:rule="!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(t, !has(t.alias) || t.alias.startsWith('bottlerocket@') == (self.amiFamily == 'Bottlerocket'))",message="amiFamily and the alias name different families: remove amiFamily"
// +kubebuilder:validation:XValidation:rule="!has(self.allEFAInterfaces) || !self.allEFAInterfaces || !has(self.networkInterfaces) || size(self.networkInterfaces) == 0",message="set allEFAInterfaces or networkInterfaces, not both",fieldPath=".allEFAInterfaces"
// +kubebuilder:validation:XValidation:rule="!has(self.associatePublicIPAddress) || !self.associatePublicIPAddress || ((!has(self.allEFAInterfaces) || !self.allEFAInterfaces) && (!has(self.networkInterfaces) || self.networkInterfaces.filter(n, n.interfaceType == 'interface').size() <= 1))",message="EC2 gives no public address to an instance with several addressed interfaces: remove this, or list one interface and any number of efa-only in networkInterfaces",fieldPath=".associatePublicIPAddress"
// +kubebuilder:validation:XValidation:rule="!has(self.connectionTracking)",message="connectionTracking is not supported: remove it",fieldPath=".connectionTracking"
// +kubebuilder:validation:XValidation:rule="!has(self.cpuOptions)",message="cpuOptions is not supported: remove it",fieldPath=".cpuOptions"
// +kubebuilder:validation:XValidation:rule="!has(self.context)",message="context is not supported: remove it",fieldPath=".context"
type EC2NodeClassSpec struct {
	// subnetSelectorTerms select the subnets, and so the zones, that nodes may be in.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	// +listType=atomic
	SubnetSelectorTerms []SubnetSelectorTerm `json:"subnetSelectorTerms"`

	// securityGroupSelectorTerms select the security groups of every node.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	// +listType=atomic
	SecurityGroupSelectorTerms []SecurityGroupSelectorTerm `json:"securityGroupSelectorTerms"`

	// amiSelectorTerms select the images. Each instance type gets the newest that suits it.
	// Only an alias picks by accelerator. With other terms every type of an architecture gets the same image.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=30
	// +listType=atomic
	// +kubebuilder:validation:XValidation:rule="size(self) == 1 || !self.exists(t, has(t.alias))",message="an alias must be the only term: remove the others"
	AMISelectorTerms []AMISelectorTerm `json:"amiSelectorTerms"`

	// amiFamily decides the format of the user data. It follows from an alias, and is required without one.
	// +optional
	AMIFamily AMIFamily `json:"amiFamily,omitempty"`

	// role is the nodes' IAM role. Mortise makes an instance profile for it.
	// +kubebuilder:validation:MaxLength=576
	// +kubebuilder:validation:XValidation:rule="self != '' && !self.startsWith('arn:')",message="give the role's name, not its ARN"
	// +optional
	Role string `json:"role,omitempty"`

	// instanceProfile is an existing instance profile for the nodes. With neither
	// this nor role, the launcher's --default-instance-profile applies.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self != '' && !self.startsWith('arn:')",message="give the instance profile's name, not its ARN"
	// +optional
	InstanceProfile string `json:"instanceProfile,omitempty"`

	// capacityReservationSelectorTerms select on-demand capacity reservations and capacity blocks, which are used
	// first. Reservations that are interruptible, dedicated, not for Linux, or in another placement group are not
	// used. The condition CapacityReservationsReady names them.
	// +kubebuilder:validation:MaxItems=30
	// +listType=atomic
	// +optional
	CapacityReservationSelectorTerms []CapacityReservationSelectorTerm `json:"capacityReservationSelectorTerms,omitempty"`

	// userData is a script, a cloud-config, a NodeConfig or a MIME archive of them for AL2023, and TOML for
	// Bottlerocket. Mortise adds the cluster's address, the labels and the taints. Kubelet settings in it hold and
	// count in a node's predicted size, unless kubelet sets them too. A Custom image gets the text untouched.
	// +optional
	UserData string `json:"userData,omitempty"`

	// tags are put on instances, volumes, network interfaces and launch templates. Every instance also gets
	// kubernetes.io/cluster/CLUSTER=owned, mortise.dev/cluster, mortise.dev/nodepool, mortise.dev/ec2nodeclass and
	// mortise.dev/launch, which is the launch call's client token. Its Name is CLUSTER/POOL unless you set one.
	// +kubebuilder:validation:MaxProperties=44
	// +kubebuilder:validation:XValidation:rule="self.all(k, k != '' && !k.startsWith('aws:') && !k.startsWith('mortise.dev/') && !k.startsWith('kubernetes.io/cluster/'))",message="tags that begin with aws:, mortise.dev/ or kubernetes.io/cluster/ are set by AWS or Mortise: remove them"
	// +kubebuilder:validation:XValidation:rule="!('karpenter.sh/nodepool' in self) && !('karpenter.sh/nodeclaim' in self) && !('karpenter.sh/provisioner-name' in self) && !('karpenter.sh/managed-by' in self) && !('karpenter.k8s.aws/ec2nodeclass' in self)",message="Karpenter terminates instances that carry its ownership tags: remove them"
	// +optional
	Tags map[string]string `json:"tags,omitempty"`

	// kubelet changes the kubelet's settings, and with them the room predicted for pods. It wins over userData,
	// key by key. A Custom image is not given these settings: they must describe what it does.
	// +optional
	Kubelet *Kubelet `json:"kubelet,omitempty"`

	// blockDeviceMappings are the nodes' disks. When omitted, 20Gi of encrypted gp3.
	// A disk of the image that is not listed keeps its size, and is encrypted too. If it is gp2, it becomes gp3.
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="self.filter(d, has(d.rootVolume) && d.rootVolume).size() <= 1",message="mark only one disk as rootVolume"
	// +listType=atomic
	// +optional
	BlockDeviceMappings []BlockDeviceMapping `json:"blockDeviceMappings,omitempty"`

	// instanceStorePolicy RAID0 makes a type's local NVMe disks the node's ephemeral storage.
	// +kubebuilder:validation:Enum=RAID0
	// +optional
	InstanceStorePolicy string `json:"instanceStorePolicy,omitempty"`

	// metadataOptions configure the instance metadata service. When omitted, IMDSv2 with a hop limit of 1.
	// +optional
	MetadataOptions *MetadataOptions `json:"metadataOptions,omitempty"`

	// associatePublicIPAddress gives or denies nodes a public address. When omitted, the subnet decides.
	// +optional
	AssociatePublicIPAddress *bool `json:"associatePublicIPAddress,omitempty"`

	// ipPrefixCount is how many address prefixes the first network interface has at launch.
	// +kubebuilder:validation:Minimum=0
	// +optional
	IPPrefixCount int32 `json:"ipPrefixCount,omitempty"`

	// detailedMonitoring turns on EC2's one-minute metrics.
	// +optional
	DetailedMonitoring bool `json:"detailedMonitoring,omitempty"`

	// podNetwork describes the cluster's network plugin, which decides how many pods a node holds.
	// +optional
	PodNetwork *PodNetwork `json:"podNetwork,omitempty"`

	// extraResources are what every node has because of its user data or a device
	// plugin, such as hugepages-2Mi. Huge pages are taken from allocatable memory.
	// +optional
	ExtraResources corev1.ResourceList `json:"extraResources,omitempty"`

	// devices declare what drivers of dynamic resource allocation publish, so that the first node can be bought for
	// a ResourceClaim. NVIDIA's GPUs and EFA need no entry. What a real node publishes replaces an entry, and
	// changing one drifts no node.
	// +kubebuilder:validation:MaxItems=50
	// +listType=atomic
	// +optional
	Devices []DeclaredDevices `json:"devices,omitempty"`

	// avoidZones, by name or id, get no new nodes. Nodes that are there stay, and
	// while the list is not empty no node of the class is disrupted voluntarily.
	// An ARC zonal shift has the same effect, if the EKS cluster has zonal shift enabled.
	// +kubebuilder:validation:MaxItems=30
	// +listType=set
	// +optional
	AvoidZones []string `json:"avoidZones,omitempty"`

	// overlays correct the prices and resources of instance types, for every pool of the class.
	// +kubebuilder:validation:MaxItems=100
	// +listType=map
	// +listMapKey=name
	// +optional
	Overlays []Overlay `json:"overlays,omitempty"`

	// placementGroupSelector names the placement group that every node is launched in. In a cluster group the first
	// launch fixes the zone. A spread group holds seven instances in a zone, and once it is full its nodes cannot be
	// replaced. In a partition group EC2 chooses the partition, unless the pool requires
	// karpenter.k8s.aws/placement-group-partition to be In some numbers. Only then do nodes get that label.
	// +optional
	PlacementGroupSelector *PlacementGroupSelector `json:"placementGroupSelector,omitempty"`

	// networkInterfaces replace the one interface that a node starts with. Types that
	// cannot have them all are not offered. Each efa-only is one vpc.amazonaws.com/efa.
	// +kubebuilder:validation:MaxItems=150
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || self.exists(n, n.networkCardIndex == 0 && n.deviceIndex == 0 && n.interfaceType == 'interface')",message="list the primary interface too: networkCardIndex 0, deviceIndex 0, interfaceType interface"
	// +kubebuilder:validation:XValidation:rule="self.all(n, n.interfaceType != 'efa-only' || self.exists_one(m, m.networkCardIndex == n.networkCardIndex && m.interfaceType == 'efa-only'))",message="a network card takes one efa-only interface: give the others another networkCardIndex"
	// +listType=map
	// +listMapKey=networkCardIndex
	// +listMapKey=deviceIndex
	// +optional
	NetworkInterfaces []NetworkInterface `json:"networkInterfaces,omitempty"`

	// allEFAInterfaces gives each node as many Elastic Fabric Adapters as its type can
	// have, as vpc.amazonaws.com/efa. A type that can have none is offered without.
	// +optional
	AllEFAInterfaces bool `json:"allEFAInterfaces,omitempty"`

	// connectionTracking is Karpenter's field. It is refused.
	// +optional
	ConnectionTracking *runtime.RawExtension `json:"connectionTracking,omitempty"`
	// cpuOptions is Karpenter's field. It is refused.
	// +optional
	CPUOptions *runtime.RawExtension `json:"cpuOptions,omitempty"`
	// context is Karpenter's field. It is refused.
	// +optional
	Context string `json:"context,omitempty"`
}

// AMIFamily is a kind of image, with its own format of user data.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="!self.startsWith('Windows')",message="Windows is not supported: use AL2023, Bottlerocket or Custom"
// +kubebuilder:validation:XValidation:rule="self != 'AL2'",message="AL2 is not supported, and has no image for Kubernetes 1.33 or later: use AL2023"
// +kubebuilder:validation:XValidation:rule="self in ['AL2023', 'Bottlerocket', 'Custom', 'AL2'] || self.startsWith('Windows')",message="use AL2023, Bottlerocket or Custom"
type AMIFamily string

// The supported image families.
const (
	AMIFamilyAL2023       AMIFamily = "AL2023"
	AMIFamilyBottlerocket AMIFamily = "Bottlerocket"
	AMIFamilyCustom       AMIFamily = "Custom"
)

// SubnetSelectorTerm selects subnets by tags or by id.
// +kubebuilder:validation:XValidation:rule="has(self.id) != (has(self.tags) && size(self.tags) > 0)",message="set either tags or id"
type SubnetSelectorTerm struct {
	// tags must all be present. The value * matches any value.
	// +kubebuilder:validation:MaxProperties=20
	// +optional
	Tags map[string]string `json:"tags,omitempty"`
	// id names one subnet.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^subnet-[0-9a-z]+$')",message="write an id such as subnet-0123456789abcdef0"
	// +optional
	ID string `json:"id,omitempty"`
}

// SecurityGroupSelectorTerm selects security groups by tags, id or name.
// +kubebuilder:validation:XValidation:rule="has(self.id) != (has(self.name) || (has(self.tags) && size(self.tags) > 0))",message="set either id, or tags or name"
type SecurityGroupSelectorTerm struct {
	// tags must all be present. The value * matches any value.
	// +kubebuilder:validation:MaxProperties=20
	// +optional
	Tags map[string]string `json:"tags,omitempty"`
	// id names one group.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^sg-[0-9a-z]+$')",message="write an id such as sg-0123456789abcdef0"
	// +optional
	ID string `json:"id,omitempty"`
	// name is the group's name, not its Name tag.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Name string `json:"name,omitempty"`
}

// AMISelectorTerm selects images.
// +kubebuilder:validation:XValidation:rule="[has(self.alias), has(self.id), has(self.ssmParameter), has(self.name) || (has(self.tags) && size(self.tags) > 0)].exists_one(set, set)",message="set just one of alias, id, ssmParameter, or tags and name"
// +kubebuilder:validation:XValidation:rule="!has(self.owner) || has(self.name) || has(self.tags)",message="owner narrows a search by name or tags: add one, or remove owner"
type AMISelectorTerm struct {
	// alias is family@version for the EKS images, such as al2023@latest. It must be the only term.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('windows')",message="Windows is not supported: use al2023@latest or bottlerocket@latest"
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('al2@')",message="AL2 is not supported, and has no image for Kubernetes 1.33 or later: use al2023@latest"
	// +kubebuilder:validation:XValidation:rule="self.matches('^(al2023@(latest|v[0-9]{8})|bottlerocket@(latest|v?[0-9][0-9a-z.-]*)|al2@.*|windows.*)$')",message="write al2023@latest, al2023@v20260101, bottlerocket@latest or bottlerocket@v1.50.0"
	// +optional
	Alias string `json:"alias,omitempty"`
	// tags must all be present. The value * matches any value.
	// +kubebuilder:validation:MaxProperties=20
	// +optional
	Tags map[string]string `json:"tags,omitempty"`
	// id names one image.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^ami-[0-9a-z]+$')",message="write an id such as ami-0123456789abcdef0"
	// +optional
	ID string `json:"id,omitempty"`
	// name may hold the wildcard *.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Name string `json:"name,omitempty"`
	// owner is an account id, self or amazon. When omitted beside a name, self and amazon.
	// +optional
	Owner string `json:"owner,omitempty"`
	// ssmParameter names a parameter whose value is an image id.
	// +kubebuilder:validation:MinLength=1
	// +optional
	SSMParameter string `json:"ssmParameter,omitempty"`
}

// CapacityReservationSelectorTerm selects on-demand capacity reservations and capacity blocks.
// +kubebuilder:validation:XValidation:rule="has(self.id) != (has(self.instanceMatchCriteria) || (has(self.tags) && size(self.tags) > 0))",message="set either id, or tags or instanceMatchCriteria"
type CapacityReservationSelectorTerm struct {
	// tags must all be present. The value * matches any value.
	// +kubebuilder:validation:MaxProperties=20
	// +optional
	Tags map[string]string `json:"tags,omitempty"`
	// id names one reservation.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^cr-[0-9a-z]+$')",message="write an id such as cr-0123456789abcdef0"
	// +optional
	ID string `json:"id,omitempty"`
	// ownerID is the account that owns the reservation.
	// +optional
	OwnerID string `json:"ownerID,omitempty"`
	// instanceMatchCriteria selects only open or only targeted reservations.
	// +kubebuilder:validation:Enum=open;targeted
	// +optional
	InstanceMatchCriteria string `json:"instanceMatchCriteria,omitempty"`
}
