package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// Kubelet holds kubelet settings, with the meanings that they have in the kubelet's own configuration.
// +kubebuilder:validation:XValidation:rule="!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent",message="imageGCHighThresholdPercent must be above imageGCLowThresholdPercent"
// +kubebuilder:validation:XValidation:rule="!has(self.evictionSoft) || self.evictionSoft.all(s, has(self.evictionSoftGracePeriod) && s in self.evictionSoftGracePeriod)",message="give each signal of evictionSoft a period in evictionSoftGracePeriod"
type Kubelet struct {
	// clusterDNS lists the addresses of the pods' name servers.
	// +listType=atomic
	// +optional
	ClusterDNS []string `json:"clusterDNS,omitempty"`
	// maxPods replaces the pod count that follows from the type's network interfaces.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxPods *int32 `json:"maxPods,omitempty"`
	// podsPerCore caps the pod count at this many for each vCPU.
	// +kubebuilder:validation:Minimum=0
	// +optional
	PodsPerCore *int32 `json:"podsPerCore,omitempty"`
	// systemReserved is kept from pods for the operating system, by resource.
	// +kubebuilder:validation:MaxProperties=4
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['cpu', 'memory', 'ephemeral-storage', 'pid'])",message="use the keys cpu, memory, ephemeral-storage and pid"
	// +optional
	SystemReserved map[string]string `json:"systemReserved,omitempty"`
	// kubeReserved is kept from pods for the kubelet and the runtime, by resource.
	// +kubebuilder:validation:MaxProperties=4
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['cpu', 'memory', 'ephemeral-storage', 'pid'])",message="use the keys cpu, memory, ephemeral-storage and pid"
	// +optional
	KubeReserved map[string]string `json:"kubeReserved,omitempty"`
	// evictionHard gives, by signal such as memory.available, the level at which pods are evicted at once.
	// +kubebuilder:validation:MaxProperties=6
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['memory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'pid.available'])",message="use the signals memory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree and pid.available"
	// +optional
	EvictionHard map[string]string `json:"evictionHard,omitempty"`
	// evictionSoft gives the levels at which pods are evicted after evictionSoftGracePeriod.
	// +kubebuilder:validation:MaxProperties=6
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['memory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'pid.available'])",message="use the signals memory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree and pid.available"
	// +optional
	EvictionSoft map[string]string `json:"evictionSoft,omitempty"`
	// evictionSoftGracePeriod gives, by signal, how long a soft level must be passed.
	// +kubebuilder:validation:MaxProperties=6
	// +kubebuilder:validation:XValidation:rule="self.all(k, k in ['memory.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree', 'pid.available'])",message="use the signals memory.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree and pid.available"
	// +optional
	EvictionSoftGracePeriod map[string]string `json:"evictionSoftGracePeriod,omitempty"`
	// evictionMaxPodGracePeriod caps, in seconds, the time that a pod gets to stop in a soft eviction.
	// +optional
	EvictionMaxPodGracePeriod *int32 `json:"evictionMaxPodGracePeriod,omitempty"`
	// imageGCHighThresholdPercent is the disk use at which unused images are deleted.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	ImageGCHighThresholdPercent *int32 `json:"imageGCHighThresholdPercent,omitempty"`
	// imageGCLowThresholdPercent is the disk use at which deleting them stops.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	ImageGCLowThresholdPercent *int32 `json:"imageGCLowThresholdPercent,omitempty"`
	// cpuCFSQuota says whether CPU limits are enforced.
	// +optional
	CPUCFSQuota *bool `json:"cpuCFSQuota,omitempty"`
}

// BlockDeviceMapping is one disk.
type BlockDeviceMapping struct {
	// deviceName is where the disk is attached, such as /dev/xvda.
	DeviceName string `json:"deviceName"`
	// rootVolume marks the disk that holds the kubelet's directory, and so the ephemeral storage.
	// +optional
	RootVolume bool `json:"rootVolume,omitempty"`
	EBS        EBS  `json:"ebs"`
}

// EBS describes an EBS volume, with the meanings that the fields have in EC2.
// +kubebuilder:validation:XValidation:rule="has(self.volumeSize) || has(self.snapshotID)",message="set volumeSize, such as 50Gi, or snapshotID"
// +kubebuilder:validation:XValidation:rule="!has(self.volumeInitializationRate) || has(self.snapshotID)",message="volumeInitializationRate applies to a snapshot: set snapshotID, or remove it"
type EBS struct {
	// volumeSize is a quantity such as 100Gi. When omitted, the snapshot's.
	// +optional
	VolumeSize *resource.Quantity `json:"volumeSize,omitempty"`
	// snapshotID names the snapshot that the volume starts from.
	// +optional
	SnapshotID string `json:"snapshotID,omitempty"`
	// volumeType is EC2's. When omitted, gp3.
	// +kubebuilder:validation:Enum=standard;io1;io2;gp2;gp3;sc1;st1
	// +optional
	VolumeType string `json:"volumeType,omitempty"`
	// kmsKeyID names the key that encrypts the volume.
	// +optional
	KMSKeyID string `json:"kmsKeyID,omitempty"`
	// iops is the provisioned operations per second.
	// +optional
	IOPS *int32 `json:"iops,omitempty"`
	// throughput is the provisioned MiB per second of a gp3 volume.
	// +optional
	Throughput *int32 `json:"throughput,omitempty"`
	// volumeInitializationRate is the MiB per second at which the snapshot is loaded.
	// +optional
	VolumeInitializationRate *int32 `json:"volumeInitializationRate,omitempty"`
	// encrypted says whether the volume is encrypted. When omitted, it is.
	// +optional
	Encrypted *bool `json:"encrypted,omitempty"`
	// deleteOnTermination says whether the volume goes with its instance. When omitted, it does.
	// +optional
	DeleteOnTermination *bool `json:"deleteOnTermination,omitempty"`
}

// MetadataOptions configure the instance metadata service.
type MetadataOptions struct {
	// httpEndpoint is enabled when omitted.
	// +kubebuilder:validation:Enum=enabled;disabled
	// +optional
	HTTPEndpoint string `json:"httpEndpoint,omitempty"`
	// httpProtocolIPv6 is disabled when omitted.
	// +kubebuilder:validation:Enum=enabled;disabled
	// +optional
	HTTPProtocolIPv6 string `json:"httpProtocolIPv6,omitempty"`
	// httpPutResponseHopLimit is 1 when omitted, which shuts out pods without host networking.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	// +optional
	HTTPPutResponseHopLimit int32 `json:"httpPutResponseHopLimit,omitempty"`
	// httpTokens is required when omitted.
	// +kubebuilder:validation:Enum=required;optional
	// +optional
	HTTPTokens string `json:"httpTokens,omitempty"`
}

// PodNetwork describes how pods get their addresses.
type PodNetwork struct {
	// mode is SecondaryIPs (the VPC CNI's default, and ours), PrefixDelegation,
	// or Overlay for plugins such as Cilium that use no VPC address per pod.
	// +optional
	Mode PodNetworkMode `json:"mode,omitempty"`
	// reservedENIs is how many network interfaces carry no pods: 1 with custom networking.
	// +kubebuilder:validation:Minimum=0
	// +optional
	ReservedENIs int32 `json:"reservedENIs,omitempty"`
	// podENI says that security groups for pods are on, so that nodes offer vpc.amazonaws.com/pod-eni.
	// +optional
	PodENI bool `json:"podENI,omitempty"`
}

// PodNetworkMode is how pods get their addresses.
// +kubebuilder:validation:Enum=SecondaryIPs;PrefixDelegation;Overlay
type PodNetworkMode string

// The pod network modes.
const (
	PodNetworkSecondaryIPs     PodNetworkMode = "SecondaryIPs"
	PodNetworkPrefixDelegation PodNetworkMode = "PrefixDelegation"
	PodNetworkOverlay          PodNetworkMode = "Overlay"
)
