package engine_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/resourceclaim"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// runDriver starts Kubernetes' controller of claims, and a driver that publishes each node's one GPU some time after
// the node has joined.
func (w *world) runDriver(delay time.Duration) {
	w.inject(withoutGPU)
	w.apply(scenario.GPUClass())
	kube, _, _ := w.clients()
	factory := informers.NewSharedInformerFactory(kube, 0)
	api := factory.Resource().V1()
	go must(resourceclaim.NewController(klog.FromContext(w.ctx), kube, factory.Core().V1().Pods(), nil,
		api.ResourceClaims(), api.ResourceClaimTemplates())).Run(w.ctx, 1)
	must(w, cache.OnChange(factory.Core().V1().Nodes().Informer(), func(before, node *corev1.Node) {
		if before != nil || node.Labels[v1alpha1.LabelInstanceGPUCount] == "" {
			return
		}
		gpu := catalog().Find(node.Labels[corev1.LabelInstanceTypeStable]).Devices[0]
		time.AfterFunc(delay, func() {
			must(kube.ResourceV1().ResourceSlices().Create(w.ctx, &resourcev1.ResourceSlice{
				ObjectMeta: metav1.ObjectMeta{Name: node.Name},
				Spec: resourcev1.ResourceSliceSpec{
					Driver: gpu.Driver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1},
					Devices: []resourcev1.Device{{Name: "gpu-0", Attributes: gpu.Attributes, Capacity: gpu.Capacity}},
				},
			}, metav1.CreateOptions{}))
		})
	}))
	factory.Start(w.ctx.Done())
}

const largeGPU = `device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("20Gi")) >= 0`

func gpuPool() *v1alpha1.NodePool { return Pool("default", "m5.large", "g4dn.xlarge", "g5.xlarge") }

func TestClaimsGetTheCheapestNodesOnceHoweverLateTheSlicesAre(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(90 * time.Second)
		w.apply(consolidating(gpuPool(), "100%"), scenario.GPUTemplate("any", 1), scenario.GPUTemplate("large", 1, largeGPU),
			Deployment("small", 3, "500m", "1Gi", scenario.Claiming("any"), scenario.SpreadOver(corev1.LabelTopologyZone)),
			Deployment("large", 1, "500m", "1Gi", scenario.Claiming("large")))
		w.pass(time.Minute)
		w.expect(w.told("small", v1alpha1.PodConditionNodePlanned, "DeviceClass gpu.nvidia.com") == 3, "the pods are not told of the slices")
		w.restartEngine()
		w.awaitReady("small", 3)
		w.awaitReady("large", 1)
		w.pass(time.Hour)
		w.expectLaunched("g4dn.xlarge", "g4dn.xlarge", "g4dn.xlarge", "g5.xlarge")
		w.expectEvicted("small", 0)
		w.scale("small", 0)
		w.scale("large", 0)
		w.awaitEmpty()
	})
}

func TestAClaimThatNothingSatisfiesBuysNothingUntilItChanges(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(time.Second)
		const hopper = `device.attributes["gpu.nvidia.com"].architecture == "Hopper"`
		w.apply(gpuPool(), scenario.GPUTemplate("new", 1, hopper), Deployment("model", 2, "500m", "1Gi", scenario.Claiming("new")))
		w.awaitReason("model", v1alpha1.ReasonResourceClaims, "ResourceClaimTemplate new", hopper, "Tesla T4 (15Gi)")
		w.pass(time.Minute)
		w.expectLaunched()
		w.apply(scenario.GPUTemplate("old", 1), Deployment("model", 2, "500m", "1Gi", scenario.Claiming("old")))
		w.awaitReady("model", 2)
	})
}

func TestSlicesThatNeverComeCostOneNodeAndStopNoOtherPod(t *testing.T) {
	for name, claim := range map[string]scenario.PodOption{"own": scenario.Claiming("gpu"), "shared": scenario.Sharing("gpu")} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.runDriver(24 * time.Hour)
				w.apply(hasty(Pool("default", "g4dn.xlarge")), scenario.GPUTemplate("gpu", 1), scenario.GPUClaim("gpu", 1),
					Deployment("model", 1, "500m", "1Gi", claim))
				w.awaitBreaker("default", v1alpha1.ReasonResourceMissing, 1)
				w.awaitReason("model", v1alpha1.ReasonLaunchesPaused, "DeviceClass gpu.nvidia.com")
				w.expectLaunched("g4dn.xlarge")
				w.scale("model", 0)
				w.apply(Deployment("web", 3, "3", "1Gi"))
				w.expect(w.awaitReady("web", 3) < time.Minute, "pods without claims were held back")
			})
		})
	}
}

func TestPodsThatShareAClaimShareANodeAndMoveTogether(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(5 * time.Second)
		w.apply(consolidating(gpuPool(), "100%"), scenario.GPUClaim("gpu", 1),
			Deployment("server", 2, "500m", "1Gi", scenario.Sharing("gpu")), Deployment("client", 1, "1", "1Gi", scenario.Sharing("gpu")))
		w.awaitReady("server", 2)
		w.awaitReady("client", 1)
		// The claim is where it is, so no node helps a pod that does not fit there.
		w.apply(Deployment("late", 1, "3", "1Gi", scenario.Sharing("gpu")))
		w.awaitReason("late", v1alpha1.ReasonResourceClaims, "ResourceClaim gpu", w.claims()[0].Name)
		w.scale("late", 0)
		w.pass(time.Hour)
		w.expectLaunched("g4dn.xlarge")

		w.remove(&w.claims()[0])
		w.pass(2 * time.Minute)
		w.awaitReady("server", 2)
		w.awaitReady("client", 1)
		w.expectLaunched("g4dn.xlarge", "g4dn.xlarge")
	})
}

func TestAMoveTakesAClaimToACheaperGPUThatSatisfiesIt(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 3 * time.Hour
		w.runDriver(20 * time.Second)
		w.set(func() { w.launcher.forbidsDrains = true })
		w.apply(consolidating(Pool("default", "g5.xlarge"), "100%"), scenario.GPUTemplate("any", 1), scenario.GPUTemplate("large", 1, largeGPU),
			Deployment("small", 1, "500m", "1Gi", scenario.Claiming("any")), Deployment("large", 1, "500m", "1Gi", scenario.Claiming("large")))
		w.awaitReady("small", 1)
		w.awaitReady("large", 1)
		w.apply(consolidating(gpuPool(), "100%"))
		w.await("the small pod has moved", func() bool {
			w.expect(w.ready("small") > 0, "the only replica was down")
			return slices.Equal(w.nodes(), []string{"g4dn.xlarge", "g5.xlarge"})
		})
		w.pass(time.Hour)
		w.expectLaunched("g4dn.xlarge", "g5.xlarge", "g5.xlarge")
		w.expectEvicted("large", 0)
	})
}

func TestASeatHoldsItsGPUAndGPUsCountAgainstALimit(t *testing.T) {
	for name, claim := range map[string]scenario.PodOption{"own": scenario.Claiming("gpu"), "shared": scenario.Sharing("gpu")} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.runDriver(time.Second)
				// The taint keeps the seat's pod out for a while, and not the other.
				w.inject(func(m *machine) {
					withoutGPU(m)
					m.node.Spec.Taints = append(m.node.Spec.Taints, noSchedule("example.com/starting"))
				})
				w.apply(limited(gpuPool(), "nvidia.com/gpu", "1"), scenario.GPUTemplate("gpu", 1), scenario.GPUClaim("gpu", 1),
					Deployment("first", 1, "500m", "1Gi", claim))
				w.pass(time.Minute)
				w.apply(Deployment("second", 1, "500m", "1Gi", scenario.Claiming("gpu"), scenario.Tolerating("")))
				w.awaitReason("second", v1alpha1.ReasonLimitReached, "nvidia.com/gpu")
				w.untaint(w.claims()[0].Name, "example.com/starting")
				w.awaitReady("first", 1)
				w.expect(w.bound("second") == 0, "two pods have the one GPU")
				w.expectLaunched("g4dn.xlarge")
			})
		})
	}
}

func TestNothingIsBoughtForPodsWhoseClaimsAreRefused(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(time.Second)
		allowed := 2
		w.set(func() {
			w.admit = func(object runtime.Object) error {
				if _, isClaim := object.(*resourcev1.ResourceClaim); isClaim && allowed == 0 {
					return errors.New("exceeded quota")
				} else if isClaim {
					allowed--
				}
				return nil
			}
		})
		w.apply(gpuPool(), scenario.GPUTemplate("gpu", 1), Deployment("model", 5, "500m", "1Gi", scenario.Claiming("gpu")))
		w.awaitReady("model", 2)
		w.pass(time.Minute)
		w.expectLaunched("g4dn.xlarge", "g4dn.xlarge")
		w.set(func() { allowed = 3 })
		w.patience = time.Hour
		w.awaitReady("model", 5)
		w.expectLaunched(slices.Repeat([]string{"g4dn.xlarge"}, 5)...)
	})
}

func TestNoPodIsEvictedForANodeWhoseRealGPUFailsItsSelector(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = time.Hour
		w.runDriver(time.Second)
		w.set(func() { w.launcher.forbidsDrains = true })
		pool := budgeted(Pool("default", "g5.xlarge"), "100%")
		w.apply(pool, scenario.GPUTemplate("large", 1, largeGPU), Deployment("model", 2, "500m", "1Gi",
			scenario.Claiming("large"), Annotated(v1alpha1.AnnotationSuccessorFirst, "false")))
		w.awaitReady("model", 2)
		w.set(func() {
			w.admit = func(object runtime.Object) error {
				if slice, isSlice := object.(*resourcev1.ResourceSlice); isSlice {
					slice.Spec.Devices[0].Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {}}
				}
				return nil
			}
		})
		pool.Spec.Template.Spec.ExpireAfter = "1m"
		w.apply(pool)
		w.awaitBreaker("default", v1alpha1.ReasonNodeRefusesPods, 1)
		w.pass(10 * time.Minute)
		w.expectEvicted("model", 0)
	})
}

func TestAPodGivesUpTheDevicesOfABindingThatFailed(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(time.Second)
		w.set(func() { w.refusesBindings = true })
		w.apply(gpuPool(), scenario.GPUTemplate("gpu", 1), Deployment("model", 1, "500m", "1Gi", scenario.Claiming("gpu")))
		w.pass(40 * time.Second)
		claim := must(w.kube.ResourceV1().ResourceClaims(namespace).List(w.ctx, metav1.ListOptions{})).Items[0]
		w.expect(claim.Status.Allocation != nil, "the claim has no devices yet")
		w.terminate(w.claims()[0].Name)
		w.pass(time.Second)
		w.set(func() { w.refusesBindings = false })
		w.awaitReady("model", 1)
		w.expectLaunched("g4dn.xlarge", "g4dn.xlarge")
	})
}

func TestAGPUThatARuleTaintsIsNoRoom(t *testing.T) {
	for name, asks := range map[string]scenario.PodOption{"claim": scenario.Claiming("gpu"), "extended resource": GPUs(1)} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.runDriver(time.Second)
				w.apply(Pool("default", "g4dn.xlarge"), scenario.GPUTemplate("gpu", 1), Deployment("web", 1, "500m", "1Gi"))
				w.awaitReady("web", 1)
				w.apply(&resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: "broken"}, Spec: resourcev1.DeviceTaintRuleSpec{
					DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &w.claims()[0].Name},
					Taint:          resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule},
				}}, Deployment("model", 1, "500m", "1Gi", asks))
				w.pass(2 * time.Second)
				w.expectLaunched("g4dn.xlarge", "g4dn.xlarge")
			})
		})
	}
}

func TestAQuotaOnDevicesKeepsTheOnlyReplicaWhereItIs(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 3 * time.Hour
		w.runDriver(time.Second)
		one := corev1.ResourceList{"gpu.nvidia.com.deviceclass.resource.k8s.io/devices": resource.MustParse("1")}
		w.apply(consolidating(Pool("default", "g5.xlarge"), "100%"), scenario.GPUTemplate("gpu", 1),
			Deployment("model", 1, "500m", "1Gi", scenario.Claiming("gpu")), &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "gpus"}, Status: corev1.ResourceQuotaStatus{Hard: one, Used: one},
			})
		w.awaitReady("model", 1)
		w.apply(consolidating(gpuPool(), "100%"))
		w.awaitRemovable("default", v1alpha1.ReasonOnlyReplica, "ResourceQuota gpus")
		w.expectLaunched("g5.xlarge")
	})
}
