package claim

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launchertest"
)

func TestAResourceThatADeviceClassBacksIsNotMissing(t *testing.T) {
	claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{
		Allocatable: corev1.ResourceList{instance.ResourceNVIDIAGPU: resource.MustParse("1")},
	}}
	for backed, want := range map[string]metav1.ConditionStatus{"nvidia.com/gpu": "True", "example.com/other": "False"} {
		var c Controller
		c.Cluster = launchertest.Cluster(t, &resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: "class"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: &backed},
		})
		if got := c.resourcesCondition(claim, &corev1.Node{}); got.Status != want {
			t.Errorf("with a class for %s, the condition is %v", backed, got)
		}
	}
}
