package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// ExpectedDevices returns what drivers may still publish on a node: one list for each type that its claim may launch.
func (n *Node) ExpectedDevices() (byType [][]v1alpha1.DeviceGroup) {
	switch {
	case n.Claim == nil || n.Overdue:
	case n.Type != nil:
		byType = append(byType, n.Type.Devices)
	case n.Real == nil:
		for _, offering := range n.Claim.Spec.Offerings {
			byType = append(byType, ptr.Deref(n.catalog.Find(offering.InstanceType), v1alpha1.InstanceType{}).Devices)
		}
	}
	return byType
}

// Needs returns what a pod that is not bound yet will take of a node, its devices and its slot included.
func (s *Snapshot) Needs(pod *corev1.Pod) room.Amounts {
	return room.OfPod(room.Requests(s.Devices.Counted(pod)))
}
