package snapshot

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Devices counts what a node offers of the extended resources that a DeviceClass backs. Its ResourceSlices have these,
// and its allocatable does not.
type Devices map[corev1.ResourceName]int64

// On returns a node as it would be if a device plugin advertised the devices, so that room is counted in one way.
func (d Devices) On(info *framework.NodeInfo) *framework.NodeInfo {
	if len(d) == 0 {
		return info
	}
	node := *info.Node()
	node.Status.Allocatable = corev1.ResourceList{}
	maps.Copy(node.Status.Allocatable, info.Node().Status.Allocatable)
	for name, count := range d {
		// As upstream has it, a device plugin that does advertise some comes first.
		if advertised := node.Status.Allocatable[name]; advertised.IsZero() {
			node.Status.Allocatable[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return showing(info, &node)
}
