package engine_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

const gpuDriver = "gpu.nvidia.com"

// publish adds one of the slices of a node's pool, with a device of each type.
func (w *world) publish(node string, slice, of int, types ...string) {
	published := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(node, "-", slice)},
		Spec: resourcev1.ResourceSliceSpec{
			Driver: gpuDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: int64(of)},
		},
	}
	for i, name := range types {
		published.Spec.Devices = append(published.Spec.Devices, resourcev1.Device{
			Name:       fmt.Sprint(name, "-", slice, "-", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: &name}},
		})
	}
	w.apply(published)
}

func TestGPUsThatADeviceClassBacksCountAsAnyOthers(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(withoutGPU)
		w.apply(scenario.GPUClass(), Pool("default", "g4dn.xlarge"), Deployment("model", 3, "500m", "1Gi", GPUs(1), scenario.SpreadOver(corev1.LabelTopologyZone)))
		w.holds("the pods wait for the slices", 2*time.Minute, func() bool { return w.bound("model") == 0 })
		bought := w.claims()
		for _, claim := range bought {
			w.publish(claim.Name, 0, 1, "gpu")
		}
		w.awaitReady("model", 3)
		w.holds("the nodes stay", time.Hour, func() bool { return w.kept(bought...) == 3 && len(w.claims()) == 3 && w.ready("model") == 3 })
	})
}

func TestDevicesThatNoPodCanHaveAreMissing(t *testing.T) {
	for name, publish := range map[string]func(w *world, node string){
		"no slice":           func(*world, string) {},
		"part of a pool":     func(w *world, node string) { w.publish(node, 0, 2, "gpu") },
		"of some other type": func(w *world, node string) { w.publish(node, 0, 1, "vfio") },
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.inject(withoutGPU)
				w.apply(scenario.GPUClass(), hasty(Pool("default", "g4dn.xlarge")), Deployment("model", 1, "500m", "1Gi", GPUs(1)))
				w.pass(10 * time.Second)
				publish(w, w.claims()[0].Name)
				w.awaitBreaker("default", v1alpha1.ReasonResourceMissing, 1)
				w.expectLaunched("g4dn.xlarge")
			})
		})
	}
}
