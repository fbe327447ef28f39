package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Launch is one CreateFleet call for NodeClaims that are alike. It is written
// on the first of them before the call is made, so that after a crash the very
// same call can be repeated, which launches nothing more.
type Launch struct {
	// token is the call's client token, and a tag on its instances.
	Token string `json:"token"`
	// time is when the call was first made.
	Time metav1.Time `json:"time"`
	// nodeClaims get one instance each.
	// +listType=atomic
	NodeClaims   []string     `json:"nodeClaims"`
	CapacityType CapacityType `json:"capacityType"`
	// prioritized makes a spot launch follow the order of the options, where overlays have changed it from that of EC2's prices.
	// +optional
	Prioritized bool `json:"prioritized,omitempty"`
	// placementGroupID is the group that the options' launch templates name.
	// +optional
	PlacementGroupID string `json:"placementGroupID,omitempty"`
	// +listType=atomic
	Options []LaunchOption    `json:"options"`
	Tags    map[string]string `json:"tags"`
	// classDigests goes to each claim that gets an instance.
	ClassDigests map[string]string `json:"classDigests"`
	// certificateAuthorities goes to each claim too.
	// +listType=atomic
	// +optional
	CertificateAuthorities []string `json:"certificateAuthorities,omitempty"`
}

// LaunchOption is one thing that a Launch lets EC2 choose, best first.
type LaunchOption struct {
	LaunchTemplate string `json:"launchTemplate"`
	InstanceType   string `json:"instanceType"`
	Zone           string `json:"zone"`
	ZoneID         string `json:"zoneID"`
	SubnetID       string `json:"subnetID"`
	ImageID        string `json:"imageID"`
	// +optional
	ReservationID string `json:"reservationID,omitempty"`
	// reclaimTime is set if the reservation is a capacity block.
	// +optional
	ReclaimTime *metav1.Time `json:"reclaimTime,omitempty"`
}
