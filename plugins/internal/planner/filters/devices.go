package filters

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// CountingDevices returns a manager, or nil for nil, by which no DeviceClass backs an extended resource. A snapshot shows
// such devices as allocatable, so NodeResourcesFit must count them, and not leave them to DynamicResources.
func CountingDevices(live fwk.SharedDRAManager) fwk.SharedDRAManager {
	if live == nil {
		return nil
	}
	return countingDevices{live}
}

type countingDevices struct{ fwk.SharedDRAManager }

func (c countingDevices) DeviceClassResolver() fwk.DeviceClassResolver { return c }

func (countingDevices) GetDeviceClass(corev1.ResourceName) *resourcev1.DeviceClass { return nil }

// claimsPlugin takes the place of DynamicResources, which can show a node only the slices that exist, and tells what it
// has allocated only by reserving it. The view runs the same allocator.
type claimsPlugin struct{ *lister }

func (claimsPlugin) Name() string { return names.DynamicResources }

func (claimsPlugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (p claimsPlugin) PreFilter(
	_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	if len(pod.Spec.ResourceClaims) == 0 {
		return nil, noClaims
	}
	return nil, refusal(p.cluster.CheckClaims(pod))
}

var noClaims = fwk.NewStatus(fwk.Skip)

func (p claimsPlugin) Filter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	return refusal(p.cluster.Allocate(pod, node))
}

func refusal(err error) *fwk.Status {
	if err == nil {
		return nil
	}
	return fwk.NewStatus(fwk.Unschedulable, err.Error())
}
