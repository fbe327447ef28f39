package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeClaim is the request for one node, and then the record of it. Deleting it
// drains the node and terminates the instance.
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mortise,shortName=mclaim
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.status.instanceType`
// +kubebuilder:printcolumn:name="Capacity",type=string,JSONPath=`.status.capacityType`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.status.zone`
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.status.price`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Instance",type=string,JSONPath=`.status.instanceID`,priority=1
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.status.imageID`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeClaimSpec `json:"spec"`
	// +optional
	Status NodeClaimStatus `json:"status,omitzero"`
}

// NodeClaimList is a list of NodeClaims.
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeClaim `json:"items"`
}

// NodeClaimSpec is written by the scheduler.
type NodeClaimSpec struct {
	// nodePool names the pool that the node is bought from.
	NodePool string `json:"nodePool"`
	// nodeClass names the EC2NodeClass that it is launched with.
	NodeClass string `json:"nodeClass"`

	// offerings are what may be launched, best first. Each holds all the seats,
	// and all have one capacity type.
	// +kubebuilder:validation:MinItems=1
	// +listType=atomic
	Offerings []ClaimOffering `json:"offerings"`

	// labels are those that the node has whichever offering is launched. The
	// launcher adds those of the offering that it gets.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
	// +listType=atomic
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`
	// +listType=atomic
	// +optional
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`

	// allocatable is the least room that any of the offerings has.
	// +optional
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// capacity is the most that any of the offerings counts against the pool's limits.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`

	// daemonSets, each as namespace/name, get their pods on the node before it opens.
	// +listType=atomic
	// +optional
	DaemonSets []string `json:"daemonSets,omitempty"`

	// seats are the room held for the pods that the node was bought for. They
	// are cleared once filled or unwanted.
	// +listType=atomic
	// +optional
	Seats []Seat `json:"seats,omitempty"`

	// move is set while the node is about to be taken away, and says why.
	// +optional
	Move *Move `json:"move,omitempty"`

	// purpose says whom the node was bought for, and why this type.
	// +optional
	Purpose string `json:"purpose,omitempty"`

	// startupTimeout is the pool's, counted from the claim's creation.
	// +optional
	StartupTimeout Duration `json:"startupTimeout,omitempty"`
	// terminationGracePeriod is the pool's, counted from the claim's deletion.
	// +optional
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
}

// ClaimOffering is one thing that a NodeClaim may launch.
type ClaimOffering struct {
	InstanceType string       `json:"instanceType"`
	Zone         string       `json:"zone"`
	CapacityType CapacityType `json:"capacityType"`
	// price is what the plan assumed, in dollars per hour.
	Price Price `json:"price"`
	// +optional
	ReservationID string `json:"reservationID,omitempty"`
}

// Seat is room on a node for pods of one owner and one shape.
type Seat struct {
	// owner is namespace/Kind/name: the pods' controller, or the pod itself if
	// it is bare or has volumes of its own.
	Owner string `json:"owner"`
	// shape is a digest of the pods' requests and placement rules, which tells
	// apart one owner's unlike pods.
	Shape string `json:"shape"`
	// requests are those of one pod.
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// count is how many such pods are wanted on the node, those already there included.
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`
	// priority is the pods'. A seat yields to a pod of higher priority.
	// +optional
	Priority int32 `json:"priority,omitempty"`
}

// NodeClaimStatus is written by the launcher, but for the scheduler's own conditions.
type NodeClaimStatus struct {
	// +optional
	InstanceID string `json:"instanceID,omitempty"`
	// +optional
	InstanceType string `json:"instanceType,omitempty"`
	// +optional
	Zone string `json:"zone,omitempty"`
	// +optional
	ZoneID string `json:"zoneID,omitempty"`
	// +optional
	CapacityType CapacityType `json:"capacityType,omitempty"`
	// +optional
	ReservationID string `json:"reservationID,omitempty"`
	// reclaimTime is set if the reservation is a capacity block. It is when EC2 begins to terminate the block's
	// instances, and moves if the block is extended. The node is drained before then.
	// +optional
	ReclaimTime *metav1.Time `json:"reclaimTime,omitempty"`
	// +optional
	PlacementGroupID string `json:"placementGroupID,omitempty"`
	// price is the instance's at launch, in dollars per hour, with the class's overlays as they are now.
	// +optional
	Price Price `json:"price,omitempty"`
	// overlay names the overlay that sets the price, if any does.
	// +optional
	Overlay string `json:"overlay,omitempty"`
	// listPrice is what the price would be without that overlay.
	// +optional
	ListPrice Price `json:"listPrice,omitempty"`
	// +optional
	ImageID string `json:"imageID,omitempty"`
	// +optional
	SubnetID string `json:"subnetID,omitempty"`
	// classDigests has a digest of each setting of the class that the instance
	// was launched with. The node has drifted when one of them differs.
	// +optional
	ClassDigests map[string]string `json:"classDigests,omitempty"`
	// certificateAuthorities has a digest of each of the cluster's certificate authorities that the node trusts.
	// The node has drifted when the cluster has another.
	// +listType=atomic
	// +optional
	CertificateAuthorities []string `json:"certificateAuthorities,omitempty"`
	// launch is a call to EC2 whose result is not yet on all of its NodeClaims.
	// +optional
	Launch *Launch `json:"launch,omitempty"`
	// interruptionTime is when EC2 takes the instance away. The drain ends by then.
	// +optional
	InterruptionTime *metav1.Time `json:"interruptionTime,omitempty"`
	// nodeName is set once the instance has joined the cluster.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// history is written by the scheduler, so that its next leader judges moves as this one does.
	// +optional
	History NodeHistory `json:"history,omitzero"`

	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeHistory is what has happened to a node that bears on moving its pods.
type NodeHistory struct {
	// droppedMove is the latest move of the node that was given up.
	// +optional
	DroppedMove DroppedMove `json:"droppedMove,omitzero"`
}

// DroppedMove keeps a node out of moves for a while.
type DroppedMove struct {
	// message says why the move was dropped.
	Message string `json:"message"`
	// time is when that was, and retryTime when the node may be in a move again.
	Time      metav1.Time `json:"time"`
	RetryTime metav1.Time `json:"retryTime"`
}
