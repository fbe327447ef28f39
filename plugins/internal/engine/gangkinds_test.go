package engine_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// nativeGroup is basic if its minCount is 0.
func nativeGroup(name string, minCount int32) *schedulingv1beta1.PodGroup {
	group := &schedulingv1beta1.PodGroup{
		TypeMeta:   metav1.TypeMeta{APIVersion: schedulingv1beta1.SchemeGroupVersion.String(), Kind: "PodGroup"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
	}
	if minCount > 0 {
		group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: minCount}
	}
	return group
}

func inNativeGroup(name string) scenario.PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name}
	}
}

func TestKubernetesOwnPodGroupIsAGang(t *testing.T) {
	start(t, "", func(w *world) {
		pool := limited(standardPool("m5.large"), v1alpha1.ResourceNodes, "2")
		// The other API's group of the same name is another group.
		w.apply(nativeGroup("loose", 0), podGroup("train", 1))
		w.pass(10 * time.Second)
		w.apply(pool, Deployment("train", 3, "1500m", "100Mi", inNativeGroup("train")))
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "spec.schedulingGroup names PodGroup default/train, which does not exist")
		w.apply(nativeGroup("train", 4))
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "minCount 4, and fewer pods")
		w.apply(nativeGroup("train", 3))
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "needs 3 pods placed together, and there is room for 2")
		w.expectLaunched()
		w.apply(limited(pool, v1alpha1.ResourceNodes, "4"))
		w.awaitReady("train", 3)
		w.awaitRemovable("default", "", "PodGroup default/train, which is never split")

		w.apply(Deployment("loose", 3, "1500m", "100Mi", inNativeGroup("loose")))
		w.awaitReady("loose", 1)
	})
}

func TestGangsThatAreNotReadGetAWarning(t *testing.T) {
	start(t, "", func(w *world) {
		slip := podGroup("slip", 1)
		slip.Annotations = map[string]string{v1alpha1.AnnotationCollectFor: "2d"}
		w.apply(slip, Pool("default", "m5.large"), Deployment("slip", 1, "100m", "100Mi", memberOf("slip")),
			Deployment("volcano", 3, "100m", "100Mi", Annotated("scheduling.k8s.io/group-name", "train")),
			Deployment("older", 1, "100m", "100Mi", inNativeGroup("train")))
		w.awaitEvent("volcano", "GangNotRead", "Volcano")
		w.awaitEvent("older", "GangNotRead", "cannot list podgroups of scheduling.k8s.io/v1beta1")
		w.awaitEvent("slip", "GangNotRead", `"2d" is not a duration`)
		w.awaitReady("volcano", 3)
		w.awaitReady("older", 1)
		warnings := where(w.events.all(), func(line string) bool { return strings.Contains(line, "GangNotRead") })
		w.expect(len(warnings) == 3, "the warnings are %q", warnings)
	})
}

func TestAGangPrefersOneZoneAndOneGPUModel(t *testing.T) {
	for name, c := range map[string]struct {
		lacks         func(o v1alpha1.ClaimOffering, running int) bool
		option        scenario.PodOption
		zones, models int
	}{
		"when launches would scatter it": {zones: 1, models: 1, lacks: func(o v1alpha1.ClaimOffering, _ int) bool {
			return o.InstanceType == "g4dn.xlarge" && o.Zone == zones[0]
		}},
		"but spreads if its pods ask to": {zones: 3, models: 1, option: SpreadOver(corev1.LabelTopologyZone)},
		"but leaves a zone that runs out": {zones: 2, models: 1, lacks: func(o v1alpha1.ClaimOffering, running int) bool {
			return running >= 2 && o.Zone == zones[0]
		}},
		"but mixes models when one runs out": {zones: 1, models: 2, lacks: func(o v1alpha1.ClaimOffering, running int) bool {
			return running >= 2 && o.InstanceType == "g4dn.xlarge"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.set(func() { w.launcher.lacks = c.lacks })
				options := []scenario.PodOption{GPUs(1), memberOf("train")}
				if c.option != nil {
					options = append(options, c.option)
				}
				w.apply(podGroup("train", 4), Pool("default", "g4dn.xlarge", "g5.xlarge"), Deployment("train", 4, "1", "100Mi", options...))
				w.awaitReady("train", 4)
				inZones, onModels := w.countBy("train", corev1.LabelTopologyZone), w.countBy("train", v1alpha1.LabelInstanceGPUName)
				w.expect(len(inZones) == c.zones && len(onModels) == c.models, "it runs in %v on %v", inZones, onModels)
				w.expect(len(w.machines()) == 4, "%d instances were launched", len(w.machines()))
			})
		})
	}
}

func TestAGangThatFitsTheFreeRoomBuysNothingToBeInOneZone(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(podGroup("train", 3), Pool("default", "m5.large"), Deployment("web", 3, "100m", "10Mi", SpreadOver(corev1.LabelTopologyZone)))
		w.awaitReady("web", 3)
		w.apply(Deployment("train", 3, "1500m", "100Mi", memberOf("train")))
		w.awaitReady("train", 3)
		w.expectLaunched(large(3)...)
	})
}

func TestALaterMemberJoinsItsGangsZone(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(podGroup("train", 2), Require(Pool("default", "m5.large"), corev1.LabelTopologyZone, zones[2]),
			Deployment("train", 2, "1500m", "100Mi", memberOf("train"), SpreadOver(corev1.LabelHostname)))
		w.awaitReady("train", 2)
		w.apply(Pool("default", "m5.large"))
		w.scale("train", 4)
		w.awaitReady("train", 4)
		w.expect(w.countBy("train", corev1.LabelTopologyZone)[zones[2]] == 4, "it runs in %v", w.countBy("train", corev1.LabelTopologyZone))
	})
}

func TestAGangCollectsItsNodesForAsLongAsItAsks(t *testing.T) {
	start(t, "", func(w *world) {
		group := podGroup("train", 4)
		group.Annotations = map[string]string{v1alpha1.AnnotationCollectFor: "10m"}
		w.hasOnly(1)
		w.apply(group, standardPool("g5.xlarge"), Deployment("train", 4, "1", "100Mi", GPUs(1), memberOf("train")))
		w.awaitReason("train", "", "has room for 1 of its 4 pods, and keeps it for up to 10m")
		w.pass(4 * time.Minute)
		w.restartEngine()
		w.hasOnly(3)
		w.awaitLaunches(3)
		w.holds("it keeps them, and none is bound", 4*time.Minute, func() bool { return len(w.running()) == 3 && w.bound("train") == 0 })
		w.awaitEmpty()
		held := time.Since(w.machines()[0].launched)
		w.expect(held > 10*time.Minute && held < 11*time.Minute, "its first node was held for %s", held)

		// From then on it gets all or nothing.
		w.hasOnly(2)
		w.awaitLaunches(5)
		took := w.await("nothing is billed", func() bool { return len(w.running()) == 0 })
		w.expect(took < time.Minute, "that took %s", took)
	})
}

func TestAGangsTimeToCollectBeginsWithItsFirstNode(t *testing.T) {
	start(t, "", func(w *world) {
		group := podGroup("train", 2)
		group.Annotations = map[string]string{v1alpha1.AnnotationCollectFor: "10m"}
		w.hasOnly(0)
		w.apply(group, standardPool("g5.xlarge"), Deployment("train", 2, "1", "100Mi", GPUs(1), memberOf("train")))
		w.pass(15 * time.Minute)
		w.hasOnly(1)
		w.await("it has a node", func() bool { return len(w.running()) == 1 })
		w.holds("it keeps it", 8*time.Minute, func() bool { return len(w.running()) == 1 })
	})
}

func TestAGangCollectsNothingThatALimitWouldNeverLetItComplete(t *testing.T) {
	start(t, "", func(w *world) {
		group := podGroup("train", 3)
		group.Annotations = map[string]string{v1alpha1.AnnotationCollectFor: "1h"}
		w.apply(group, limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "2"),
			Deployment("train", 3, "1500m", "100Mi", memberOf("train")))
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "the limit nodes: 2")
		w.expectLaunched()
	})
}
