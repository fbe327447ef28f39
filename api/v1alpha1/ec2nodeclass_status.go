package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// EC2NodeClass conditions. Ready needs all but ConditionCapacityReservationsReady.
const (
	// ConditionSubnetsReady is True when the terms select at least one subnet.
	ConditionSubnetsReady = "SubnetsReady"
	// ConditionSecurityGroupsReady is True when the terms select at least one security group.
	ConditionSecurityGroupsReady = "SecurityGroupsReady"
	// ConditionAMIsReady is True when the terms select at least one Linux image.
	ConditionAMIsReady = "AMIsReady"
	// ConditionInstanceProfileReady is True when nodes have an instance profile to launch with.
	ConditionInstanceProfileReady = "InstanceProfileReady"
	// ConditionPlacementGroupReady is True when the class selects no placement group, or one that it can launch in.
	ConditionPlacementGroupReady = "PlacementGroupReady"
	// ConditionCapacityReservationsReady is False when reservations cannot be
	// looked up, or the terms select one that cannot be used.
	ConditionCapacityReservationsReady = "CapacityReservationsReady"
	// ConditionValidationSucceeded is True when the settings make valid user
	// data and a dry run of a launch is not refused.
	ConditionValidationSucceeded = "ValidationSucceeded"
)

// EC2NodeClassStatus is written by the launcher.
type EC2NodeClassStatus struct {
	// observedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// catalog says what the published CatalogSlices cover.
	// +optional
	Catalog *CatalogStatus `json:"catalog,omitempty"`

	// subnets are those that the selector terms find.
	// +listType=atomic
	// +optional
	Subnets []Subnet `json:"subnets,omitempty"`

	// securityGroups are those that the selector terms find.
	// +listType=atomic
	// +optional
	SecurityGroups []SecurityGroup `json:"securityGroups,omitempty"`

	// amis are the images that new nodes get.
	// +listType=atomic
	// +optional
	AMIs []AMI `json:"amis,omitempty"`

	// capacityReservations are the active ones that the selector terms find, and the capacity blocks that are to come.
	// +listType=atomic
	// +optional
	CapacityReservations []CapacityReservation `json:"capacityReservations,omitempty"`

	// placementGroup is the one that the selector finds.
	// +optional
	PlacementGroup *PlacementGroup `json:"placementGroup,omitempty"`

	// instanceProfile is the one that new nodes get.
	// +optional
	InstanceProfile string `json:"instanceProfile,omitempty"`

	// avoidedZones are those in which nothing is launched for now. While there
	// are any, no node of the class is disrupted voluntarily.
	// +listType=set
	// +optional
	AvoidedZones []string `json:"avoidedZones,omitempty"`

	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Subnet is a subnet that a class selects.
type Subnet struct {
	ID     string `json:"id"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID"`
}

// SecurityGroup is a security group that a class selects.
type SecurityGroup struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// AMI is an image that a class selects.
type AMI struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// architecture is amd64 or arm64.
	Architecture string `json:"architecture"`
	// variant is standard, nvidia or neuron for an image that an alias found.
	// +optional
	Variant string `json:"variant,omitempty"`
}

// CapacityReservation is an on-demand capacity reservation or a capacity block that a class selects.
type CapacityReservation struct {
	ID           string `json:"id"`
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	// startTime is when a capacity block begins.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// reclaimTime is when EC2 begins to terminate a capacity block's instances: 30 minutes before its end, or 60
	// for UltraServers.
	// +optional
	ReclaimTime *metav1.Time `json:"reclaimTime,omitempty"`
}
