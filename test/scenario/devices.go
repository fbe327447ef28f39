package scenario

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// GPUClass is the DeviceClass that NVIDIA's driver installs.
func GPUClass() *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: instance.NVIDIAClass}, Spec: resourcev1.DeviceClassSpec{
		ExtendedResourceName: new(string(instance.ResourceNVIDIAGPU)),
		Selectors:            selecting(`device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "gpu"`),
	}}
}

func selecting(expressions ...string) (selectors []resourcev1.DeviceSelector) {
	for _, expression := range expressions {
		selectors = append(selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return selectors
}

// GPUClaim asks for GPUs that pass some CEL expressions.
func GPUClaim(name string, count int64, expressions ...string) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: instance.NVIDIAClass, Selectors: selecting(expressions...),
		AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count,
	}}}
	return claim
}

// GPUTemplate gives each pod a GPUClaim of its own.
func GPUTemplate(name string, count int64, expressions ...string) *resourcev1.ResourceClaimTemplate {
	claim := GPUClaim(name, count, expressions...)
	return &resourcev1.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

// Claiming gives a pod a claim from a template.
func Claiming(template string) PodOption {
	return withClaim(corev1.PodResourceClaim{Name: template, ResourceClaimTemplateName: &template})
}

// Sharing has a pod use a claim that exists.
func Sharing(claim string) PodOption {
	return withClaim(corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
}

func withClaim(claim corev1.PodResourceClaim) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		resources := &pod.Spec.Containers[0].Resources
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, claim)
		resources.Claims = append(resources.Claims, corev1.ResourceClaim{Name: claim.Name})
	}
}
