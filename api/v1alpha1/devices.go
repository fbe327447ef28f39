package v1alpha1

import resourcev1 "k8s.io/api/resource/v1"

// DeviceModel is a device as its driver describes it in a ResourceSlice.
type DeviceModel struct {
	// driver is the name of the dynamic resource allocation driver, such as gpu.nvidia.com.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Driver string `json:"driver"`
	// attributes are what selectors read, written as in a ResourceSlice.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute `json:"attributes,omitempty"`
	// capacity is what one device has, written as in a ResourceSlice.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Capacity map[resourcev1.QualifiedName]resourcev1.DeviceCapacity `json:"capacity,omitempty"`
	// allowMultipleAllocations is true when several claims can share a device's capacity.
	// +optional
	AllowMultipleAllocations bool `json:"allowMultipleAllocations,omitempty"`
}

// DeviceGroup is some devices of one node that are alike.
type DeviceGroup struct {
	DeviceModel `json:",inline"`
	Count       int32 `json:"count"`
	// learned is true when a real node published them.
	// +optional
	Learned bool `json:"learned,omitempty"`
}

// DeclaredDevices says what a driver publishes on the nodes of some instance types.
type DeclaredDevices struct {
	DeviceModel `json:",inline"`

	// requirements select instance types by their labels. When omitted, all are selected.
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:XValidation:rule="self.all(r, (r.key.startsWith('karpenter.k8s.aws/instance-') || r.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch']) && !has(r.minValues))",message="select by labels of the instance type alone, and without minValues"
	// +listType=atomic
	// +optional
	Requirements []Requirement `json:"requirements,omitempty"`

	// count is how many such devices a node has. Entries with a count replace what Mortise predicts of their
	// driver, and 0 says that the driver does not run. An entry without a count adds its attributes and capacity
	// to the driver's other devices.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=128
	// +optional
	Count *int32 `json:"count,omitempty"`
}
