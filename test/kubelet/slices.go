package kubelet

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gpuProducts are what NVIDIA's driver reports, by EC2's name. Other GPUs get that name and EC2's memory.
var gpuProducts = map[string]struct{ name, memory string }{
	"t4": {"Tesla T4", "15Gi"}, "a10g": {"NVIDIA A10G", "23028Mi"}, "l4": {"NVIDIA L4", "23034Mi"},
	"l40s": {"NVIDIA L40S", "46068Mi"}, "h100": {"NVIDIA H100 80GB HBM3", "81152Mi"},
}

// publishSlices does the work of the drivers of dynamic resource allocation, which withdraw their slices when they stop.
func (n *node) publishSlices(ctx context.Context) error {
	isRunning := n.runs("dra-driver") && !n.hasNoDevices && n.due(n.readyAt().Add(n.deviceDelay))
	if isRunning == n.hasSlices {
		return nil
	}
	client := n.fleet.client.ResourceV1().ResourceSlices()
	for driver, devices := range n.claimableDevices() {
		slice := &resourcev1.ResourceSlice{ObjectMeta: n.ownedMeta(), Spec: resourcev1.ResourceSliceSpec{
			Driver: driver, NodeName: &n.name, Devices: devices,
			Pool: resourcev1.ResourcePool{Name: n.name, Generation: 1, ResourceSliceCount: 1},
		}}
		var err error
		if slice.Name = n.machine.ID + "-" + driver; isRunning {
			_, err = client.Create(ctx, slice, metav1.CreateOptions{})
		} else {
			err = client.Delete(ctx, slice.Name, metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	n.hasSlices = isRunning
	return nil
}

// claimableDevices are by driver.
func (n *node) claimableDevices() map[string][]resourcev1.Device {
	type attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
	devices, gpu := map[string][]resourcev1.Device{}, n.machine.Type.GPU
	product, isKnown := gpuProducts[gpu.Name]
	if !isKnown {
		product.name, product.memory = gpu.Name, fmt.Sprint(gpu.MemoryMiB, "Mi")
	}
	for i := int64(0); gpu.Manufacturer == "nvidia" && i < gpu.Count; i++ {
		devices["gpu.nvidia.com"] = append(devices["gpu.nvidia.com"], resourcev1.Device{
			Name: fmt.Sprint("gpu-", i),
			Attributes: attributes{
				"type": {StringValue: new("gpu")}, "productName": {StringValue: &product.name},
				"uuid": {StringValue: new(fmt.Sprint("GPU-", n.machine.ID, "-", i))}, "driverVersion": {VersionValue: new("580.95.5")},
			},
			Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse(product.memory)}},
		})
	}
	for i := range n.machine.EFAs {
		devices["dra.net"] = append(devices["dra.net"], resourcev1.Device{Name: fmt.Sprint("pci-", i), Attributes: attributes{
			"dra.net/pciDevice": {StringValue: new("Elastic Fabric Adapter (EFA)")}, "dra.net/rdma": {BoolValue: new(true)},
		}})
	}
	return devices
}

// withoutClaimed leaves out the extended resources that the scheduler has met with a claim. A kubelet does not count them.
func withoutClaimed(pod *corev1.Pod) *corev1.Pod {
	if pod.Status.ExtendedResourceClaimStatus == nil {
		return pod
	}
	pod = pod.DeepCopy()
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, met := range pod.Status.ExtendedResourceClaimStatus.RequestMappings {
			delete(container.Resources.Requests, corev1.ResourceName(met.ResourceName))
		}
	}
	return pod
}
