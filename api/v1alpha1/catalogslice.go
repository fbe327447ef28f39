package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CatalogSlice lists what one EC2NodeClass can launch from one instance family.
// The launcher writes it.
// +genclient
// +genclient:nonNamespaced
// +genclient:noStatus
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mortise,shortName=mslice
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.nodeClass`
// +kubebuilder:printcolumn:name="Family",type=string,JSONPath=`.spec.family`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CatalogSlice struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CatalogSliceSpec `json:"spec"`
}

// CatalogSliceList is a list of CatalogSlices.
// +kubebuilder:object:root=true
type CatalogSliceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CatalogSlice `json:"items"`
}

// CatalogSliceSpec holds the instance types of one family.
type CatalogSliceSpec struct {
	// nodeClass names the EC2NodeClass.
	NodeClass string `json:"nodeClass"`
	// family is the part of the types' names before the dot.
	Family string `json:"family"`
	// instanceTypes are those that some NodePool of the class admits.
	// +listType=atomic
	InstanceTypes []InstanceType `json:"instanceTypes"`
	// spotHistory is what the cluster has seen of the family's spot instances. A new launcher goes on from it.
	// +listType=atomic
	// +optional
	SpotHistory []SpotHistory `json:"spotHistory,omitempty"`
}

// SpotHistory counts the interruptions of one type in one zone, and the hours that such instances ran.
type SpotHistory struct {
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	// +optional
	Interruptions int64 `json:"interruptions,omitempty"`
	// +optional
	InstanceHours int64 `json:"instanceHours,omitempty"`
	// since is when the counts began, or were last halved so that old events fade.
	Since metav1.Time `json:"since"`
}

// InstanceType is an EC2 instance type as a node of one class.
type InstanceType struct {
	Name string `json:"name"`
	// labels are the node labels that follow from the type and the region.
	Labels map[string]string `json:"labels"`
	// capacity is what a node counts against a pool's limits.
	Capacity corev1.ResourceList `json:"capacity"`
	// allocatable is the room that a node has for pods.
	Allocatable corev1.ResourceList `json:"allocatable"`
	// learned is true when allocatable is what real nodes reported, not a prediction.
	// +optional
	Learned bool `json:"learned,omitempty"`
	// cpuScore is the speed of one vCPU, in any unit that all types share. When omitted, it is unknown.
	// +optional
	CPUScore int64 `json:"cpuScore,omitempty"`
	// volumeLimits is how many volumes a node can attach, by CSI driver.
	// +optional
	VolumeLimits map[string]int32 `json:"volumeLimits,omitempty"`
	// devices are what a node publishes for dynamic resource allocation, if its drivers run.
	// +listType=atomic
	// +optional
	Devices []DeviceGroup `json:"devices,omitempty"`
	// +listType=atomic
	Offerings []Offering `json:"offerings"`
}

// Offering is one way to buy an instance type.
type Offering struct {
	Zone string `json:"zone"`
	// +optional
	ZoneID       string       `json:"zoneID,omitempty"`
	CapacityType CapacityType `json:"capacityType"`
	// price is in dollars per hour. A reservation is paid for already, so its price is 0.
	Price Price `json:"price"`
	// overlay names the class's overlay that set the price, if any did.
	// +optional
	Overlay string `json:"overlay,omitempty"`
	// listPrice is what the price would be without that overlay.
	// +optional
	ListPrice Price `json:"listPrice,omitempty"`
	// estimated is true when the price is not one that AWS quoted.
	// +optional
	Estimated bool `json:"estimated,omitempty"`
	// interruptionRate is how many interruptions 100 such spot instances can expect in a month. When omitted,
	// nothing is known of it.
	// +optional
	InterruptionRate int64 `json:"interruptionRate,omitempty"`

	// available is false while a launch would fail.
	Available bool `json:"available"`
	// reason says in a word why the offering is not available.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message says in a sentence why the offering is not available.
	// +optional
	Message string `json:"message,omitempty"`
	// retryTime is when an offering that EC2 has refused is tried again.
	// +optional
	RetryTime *metav1.Time `json:"retryTime,omitempty"`

	// reservationID names the capacity reservation of a reserved offering.
	// +optional
	ReservationID string `json:"reservationID,omitempty"`
	// reservedCount is how many of the reservation's instances this cluster can
	// have: those that are free, and those that its NodeClaims hold.
	// +optional
	ReservedCount int32 `json:"reservedCount,omitempty"`
	// reclaimTime is set if the reservation is a capacity block. It is when EC2 begins to terminate its instances.
	// +optional
	ReclaimTime *metav1.Time `json:"reclaimTime,omitempty"`
}

// CatalogStatus says what a class's CatalogSlices cover, so that the scheduler
// does not plan while only some of them are written.
type CatalogStatus struct {
	// nodePools gives the generation of each NodePool whose types are published.
	// +optional
	NodePools map[string]int64 `json:"nodePools,omitempty"`
	// slices counts the class's CatalogSlices.
	Slices int32 `json:"slices"`
}
