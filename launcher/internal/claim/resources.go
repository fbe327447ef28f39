package claim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const neuronCause = "the Neuron device plugin does not run on it"

var usualCauses = map[corev1.ResourceName]string{
	instance.ResourceNVIDIAGPU:  "the NVIDIA device plugin does not run on it, or does not tolerate its taints, or the image has no driver",
	instance.ResourceAMDGPU:     "the AMD device plugin does not run on it, or the image has no driver",
	instance.ResourceGaudi:      "the Habana device plugin does not run on it, or the image has no driver",
	instance.ResourceNeuron:     neuronCause,
	instance.ResourceNeuronCore: neuronCause,
	instance.ResourcePodENI:     "the VPC CNI does not have ENABLE_POD_ENI=true",
	instance.ResourceEFA:        "the EFA device plugin does not run on it, or does not tolerate its taints, or the image has no driver",
}

// usualClasses offer the same devices to claims, in which case no device plugin may run.
var usualClasses = map[corev1.ResourceName]string{
	instance.ResourceNVIDIAGPU: instance.NVIDIAClass, instance.ResourceEFA: instance.EFAClass,
}

// resourcesCondition says which of the resources that the claim was promised the node lacks. Those that a DeviceClass
// backs are in no node's allocatable, and are left to the scheduler, which reads the node's ResourceSlices.
func (c *Controller) resourcesCondition(claim *v1alpha1.NodeClaim, node *corev1.Node) metav1.Condition {
	// A lister only fails on a bad selector.
	classes, _ := c.Cluster.DeviceClasses.List(labels.Everything())
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(claim.Spec.Allocatable)) {
		promised, reported := claim.Spec.Allocatable[name], node.Status.Allocatable[name]
		extended := strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		isBacked := slices.ContainsFunc(classes, func(class *resourcev1.DeviceClass) bool {
			return ptr.Deref(class.Spec.ExtendedResourceName, "") == string(name) || class.Name == usualClasses[name] ||
				resourcev1.ResourceDeviceClassPrefix+class.Name == string(name)
		})
		if extended && !isBacked && promised.Sign() > 0 && reported.Sign() <= 0 {
			cause := cmp.Or(usualCauses[name], "the user data or device plugin behind the class's extraResources or overlays has not set it up")
			missing = append(missing, "the node does not advertise "+string(name)+": usually "+cause)
		}
	}
	if len(missing) > 0 {
		return kube.NewCondition(v1alpha1.ConditionResourcesReady, false, v1alpha1.ReasonResourceMissing, strings.Join(missing, "; "))
	}
	return kube.NewCondition(v1alpha1.ConditionResourcesReady, true, "ResourcesReady", "")
}
