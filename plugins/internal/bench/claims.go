package main

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// claimsPrefix begins the name of a GPU case whose pods have resource claims in place of nvidia.com/gpu.
const claimsPrefix = "claims-"

// claimGPUs rewrites some pods, and returns the objects that they then need.
func claimGPUs(pods []*corev1.Pod) (*devices.Inventory, error) {
	store := func() toolscache.Indexer {
		return toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{})
	}
	stores := devices.Stores{Classes: store(), Slices: store(), Claims: store(), Templates: store()}
	inventory, err := devices.New(stores)
	errs := []error{err, stores.Classes.Add(scenario.GPUClass())}
	for _, pod := range pods {
		container := pod.Spec.Containers[0].DeepCopy()
		count := container.Resources.Requests[instance.ResourceNVIDIAGPU]
		if count.IsZero() {
			continue
		}
		template := scenario.GPUTemplate("gpus-"+count.String(), count.Value())
		template.Namespace = pod.Namespace
		delete(container.Resources.Requests, instance.ResourceNVIDIAGPU)
		delete(container.Resources.Limits, instance.ResourceNVIDIAGPU)
		pod.Spec.Containers = []corev1.Container{*container}
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &template.Name}}
		errs = append(errs, stores.Templates.Add(template))
	}
	inventory.Refresh()
	return inventory, errors.Join(errs...)
}
