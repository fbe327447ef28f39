package filters

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// CountingDevices returns a manager, or nil for nil, by which no DeviceClass backs an extended resource. A snapshot shows
// such devices as allocatable, so NodeResourcesFit must count them, and not leave them to a plugin that plans do not run.
func CountingDevices(live fwk.SharedDRAManager) fwk.SharedDRAManager {
	if live == nil {
		return nil
	}
	return countingDevices{live}
}

type countingDevices struct{ fwk.SharedDRAManager }

func (c countingDevices) DeviceClassResolver() fwk.DeviceClassResolver { return c }

func (countingDevices) GetDeviceClass(corev1.ResourceName) *resourcev1.DeviceClass { return nil }
