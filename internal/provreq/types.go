// Package provreq reads the ProvisioningRequest API, through which Kueue and others ask an autoscaler for room for some
// pods that do not exist yet, and turns a request into stand-ins for those pods.
// +groupName=autoscaling.x-k8s.io
// +versionName=v1
package provreq

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mortise-autoscaler/mortise/internal/optional"
)

// GroupVersion is the API's.
var GroupVersion = schema.GroupVersion{Group: "autoscaling.x-k8s.io", Version: "v1"}

// Resource is the requests' in the API.
var Resource = optional.Resource{
	GroupVersionResource: GroupVersion.WithResource("provisioningrequests"),
	Object:               &ProvisioningRequest{}, List: &ProvisioningRequestList{},
}

const (
	// Kind is also that of a stand-in's controller.
	Kind = "ProvisioningRequest"
	// AnnotationConsume on a pod names the request whose room it is to take.
	AnnotationConsume = "autoscaling.x-k8s.io/consume-provisioning-request"
	// annotationConsumeBeta is what clients of v1beta1 write.
	annotationConsumeBeta = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
)

// The classes that Mortise serves.
const (
	// ClassAtomic buys all that the pods lack, or nothing.
	ClassAtomic = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	// ClassCheck books room that exists, and buys nothing.
	ClassCheck = "check-capacity.autoscaling.x-k8s.io"
)

// The parameters that Mortise reads.
const (
	// ParameterNoRetry, if "true", fails a request at its first miss.
	ParameterNoRetry = "noRetry"
	// ParameterValidUntil fails a request that has no room so many seconds after its creation.
	ParameterValidUntil = "ValidUntilSeconds"
	// ParameterCollectFor is as a PodGroup's annotation. Kueue cannot pass on a name with a slash.
	ParameterCollectFor = "collectFor"
)

// A request's conditions. The last three never cease to be True.
const (
	ConditionAccepted       = "Accepted"
	ConditionProvisioned    = "Provisioned"
	ConditionBookingExpired = "BookingExpired"
	ConditionFailed         = "Failed"
)

// Their reasons.
const (
	ReasonAccepted            = "Accepted"
	ReasonProvisioning        = "Provisioning"
	ReasonProvisioned         = "Provisioned"
	ReasonCapacityIsNotFound  = "CapacityIsNotFound"
	ReasonPodTemplateNotFound = "PodTemplateNotFound"
	ReasonInvalidRequest      = "InvalidRequest"
	ReasonWorkloadHasNoQuota  = "WorkloadHasNoQuota"
	ReasonBookingUsed         = "BookingUsed"
	ReasonBookingUnused       = "BookingUnused"
)

// ProvisioningRequest asks for room for some pods, all of them or none.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=provreq;provreqs
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Provisioned",type=string,JSONPath=`.status.conditions[?(@.type=="Provisioned")].status`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.conditions[-1:].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ProvisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a request cannot be changed: delete it and create another"
	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// ProvisioningRequestList is a list of ProvisioningRequests.
// +kubebuilder:object:root=true
type ProvisioningRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProvisioningRequest `json:"items"`
}

// Spec gives the pods, and how room is found for them.
// +kubebuilder:object:generate=true
type Spec struct {
	// podSets are the kinds of pod, each with its number.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	PodSets []PodSet `json:"podSets"`

	// provisioningClassName says how room is found. Mortise serves best-effort-atomic-scale-up.autoscaling.x-k8s.io and
	// check-capacity.autoscaling.x-k8s.io, and leaves any other class to another controller.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ProvisioningClassName string `json:"provisioningClassName"`

	// parameters are the class's settings. Mortise reads noRetry, ValidUntilSeconds and collectFor.
	// +kubebuilder:validation:MaxProperties=100
	// +optional
	Parameters map[string]Parameter `json:"parameters,omitempty"`
}

// Parameter is the value of a setting.
// +kubebuilder:validation:MaxLength=255
type Parameter string

// PodSet is some pods that are alike.
type PodSet struct {
	// podTemplateRef names a PodTemplate of the same namespace.
	PodTemplateRef TemplateReference `json:"podTemplateRef"`
	// count is the number of pods.
	// +kubebuilder:validation:Minimum=1
	Count int32 `json:"count"`
}

// TemplateReference names a PodTemplate.
type TemplateReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Status is written by the autoscaler.
// +kubebuilder:object:generate=true
type Status struct {
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// provisioningClassDetails are what other classes tell their clients. Mortise writes none.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	ProvisioningClassDetails map[string]string `json:"provisioningClassDetails,omitempty"`
}
