package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Commitment is on-demand usage that is paid for already, by a Savings Plan or Reserved Instances.
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=mortise,shortName=mcommit
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="USD/h",type=string,JSONPath=`.spec.hourlyListCost`
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=`.status.usedHourlyListCost`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.expires`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Commitment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CommitmentSpec `json:"spec"`
	// +optional
	Status CommitmentStatus `json:"status,omitzero"`
}

// CommitmentList is a list of Commitments.
// +kubebuilder:object:root=true
type CommitmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Commitment `json:"items"`
}

// CommitmentSpec is written by the user.
type CommitmentSpec struct {
	// requirements select the instances that are covered, by the labels of the instance type and the zone. When
	// omitted, any on-demand instance is. Spot instances and capacity reservations never are.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:XValidation:rule="self.all(r, r.key.startsWith('karpenter.k8s.aws/instance-') || r.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch', 'kubernetes.io/os', 'topology.kubernetes.io/region', 'topology.kubernetes.io/zone', 'topology.k8s.aws/zone-id'])",message="a commitment covers on-demand instances of every pool: select by labels of the instance type or the zone"
	// +kubebuilder:validation:XValidation:rule="self.all(r, !has(r.minValues))",message="minValues belongs to a NodePool: remove it"
	// +listType=atomic
	// +optional
	Requirements []Requirement `json:"requirements,omitempty"`

	// hourlyListCost is how much usage is covered, in dollars per hour at on-demand list prices. It is not what the
	// commitment costs: twenty reserved m6i.xlarge, listed at 0.192 each, are "3.84" whatever was paid for them.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="write dollars per hour above 0 as a quoted decimal, such as \"3.84\""
	HourlyListCost Price `json:"hourlyListCost"`

	// expires is when the commitment ends, such as "2028-03-01T00:00:00Z". When omitted, it does not.
	// +optional
	Expires *metav1.Time `json:"expires,omitempty"`
}

// CommitmentState says in a word how much of a commitment is used.
// +kubebuilder:validation:Enum=Used;PartlyUsed;Unused;Expired
type CommitmentState string

// The states of a Commitment.
const (
	CommitmentUsed       CommitmentState = "Used"
	CommitmentPartlyUsed CommitmentState = "PartlyUsed"
	CommitmentUnused     CommitmentState = "Unused"
	CommitmentExpired    CommitmentState = "Expired"
)

// CommitmentStatus is written by the scheduler.
type CommitmentStatus struct {
	// observedGeneration is the generation of the spec that the status is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// usedHourlyListCost is the part of hourlyListCost that the cluster's nodes use.
	// +optional
	UsedHourlyListCost Price `json:"usedHourlyListCost"`
	// state says in a word how much is used.
	// +optional
	State CommitmentState `json:"state,omitempty"`
}
