package publisher

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

func TestRealNodesReplaceThePrediction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		class := &nodeclass.Resolved{Class: &v1alpha1.EC2NodeClass{}, Setup: "first"}
		slice := &v1alpha1.CatalogSlice{Spec: v1alpha1.CatalogSliceSpec{InstanceTypes: []v1alpha1.InstanceType{{Name: "g5.xlarge"}}}}
		start := func() *Lessons {
			return NewLessons(func(string) []*v1alpha1.CatalogSlice { return []*v1alpha1.CatalogSlice{slice} }, func(string) {})
		}
		lessons := start()
		claim := func(name string) *v1alpha1.NodeClaim {
			return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeClaimStatus{InstanceType: "g5.xlarge"}}
		}
		learn := func(name, memory string, volumes int32) {
			node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				corev1.ResourceMemory: resource.MustParse(memory), instance.ResourceNVIDIAGPU: {}, "example.com/one-pools": resource.MustParse("1"),
			}}}
			drivers := &storagev1.CSINode{Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
				{Name: instance.EBSDriver, Allocatable: &storagev1.VolumeNodeResources{Count: &volumes}},
			}}}
			lessons.Learn(class, claim(name), node, drivers)
		}
		expect := func(when, memory string, volumes int32) {
			t.Helper()
			got := v1alpha1.InstanceType{
				Allocatable:  corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("14Gi"), instance.ResourceNVIDIAGPU: resource.MustParse("1")},
				VolumeLimits: map[string]int32{instance.EBSDriver: 25},
			}
			lessons.of(class)["g5.xlarge"].applyTo(&got)
			gpus := got.Allocatable[instance.ResourceNVIDIAGPU]
			if got.Allocatable.Memory().String() != memory || got.VolumeLimits[instance.EBSDriver] != volumes || gpus.Value() != 1 || len(got.Allocatable) != 2 {
				t.Errorf("%s: got %v and %v, want %s, %d volumes and the GPU", when, got.Allocatable, got.VolumeLimits, memory, volumes)
			}
		}

		learn("large", "15Gi", 27)
		expect("after a larger node", "15Gi", 27)
		learn("small", "13Gi", 5)
		expect("after a smaller one", "13Gi", 5)
		lessons.Retire(claim("small"))
		expect("once that is gone", "13Gi", 5)
		annotateLessons(slice, class.Setup, lessons.of(class))
		lessons = start()
		expect("after a restart", "13Gi", 5)
		learn("large", "15Gi", 27)
		time.Sleep(pastLifetime)
		expect("a day later", "15Gi", 27)
		class.Setup = "second"
		expect("after the class has changed", "14Gi", 25)
	})
}
