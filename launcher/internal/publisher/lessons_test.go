package publisher

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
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
			lessons.Learn(class, claim(name), node, drivers, nil)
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

func TestWhatNodesHavePublishedLastsButAnOddNodeDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const fpga, gpu, efa = "fpga.example.com", instance.NVIDIADriver, instance.EFADriver
		class := &nodeclass.Resolved{Class: &v1alpha1.EC2NodeClass{}}
		slice := &v1alpha1.CatalogSlice{}
		start := func() *Lessons {
			return NewLessons(func(string) []*v1alpha1.CatalogSlice { return []*v1alpha1.CatalogSlice{slice} }, func(string) {})
		}
		lessons, adapters := start(), int32(1)
		expect := func(when, want string) {
			t.Helper()
			built := v1alpha1.InstanceType{Name: "p5.48xlarge", Devices: []v1alpha1.DeviceGroup{
				{DeviceModel: v1alpha1.DeviceModel{Driver: efa}, Count: adapters}, {DeviceModel: v1alpha1.DeviceModel{Driver: gpu}, Count: 8},
			}}
			built.Devices = lessons.devicesOf(class, built)
			var got []string
			for _, group := range built.Devices {
				got = append(got, fmt.Sprint(group.Count, map[bool]string{true: " seen"}[group.Learned]))
			}
			if strings.Join(got, ", ") != want {
				t.Errorf("%s: got %q, want %s", when, got, want)
			}
			slice.Spec.InstanceTypes = []v1alpha1.InstanceType{built}
			annotateLessons(slice, class.Setup, lessons.of(class))
		}
		claim := func(name string) *v1alpha1.NodeClaim {
			return &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeClaimStatus{InstanceType: "p5.48xlarge"}}
		}
		publish := func(name string, counts map[string]int) {
			var published []*resourcev1.ResourceSlice
			for driver, count := range counts {
				published = append(published, &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{
					Driver: driver, Pool: resourcev1.ResourcePool{ResourceSliceCount: 1}, Devices: make([]resourcev1.Device, count),
				}})
			}
			node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Ti")}}}
			lessons.Learn(class, claim(name), node, nil, published)
		}

		publish("broken", map[string]int{efa: 1, fpga: 2, gpu: 7})
		expect("after one node", "1 seen, 2 seen, 7 seen")
		publish("broken", nil)
		lessons.Retire(claim("broken"))
		expect("once it has gone", "1 seen, 2 seen, 7 seen")
		lessons = start()
		expect("after a restart", "1 seen, 2 seen, 7 seen")
		time.Sleep(sightingLifetime)
		expect("an hour later", "1 seen, 2 seen, 8")
		publish("whole", map[string]int{gpu: 8})
		publish("whole", map[string]int{gpu: 7})
		publish("partitioned", map[string]int{gpu: 56})
		expect("beside a node that was as predicted", "1 seen, 2 seen, 8 seen")
		class.Setup, adapters = "more adapters", 32
		expect("after the class has changed", "32, 2 seen, 8 seen")
	})
}
