package engine_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestTwoGangsTakeTurnsUnderALimit(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "4"), Deployment("a", 2, "1500m", "100Mi", memberOf("a")))
		w.awaitReason("a", v1alpha1.ReasonGangIncomplete, "PodGroup default/a, which does not exist")
		w.apply(podGroup("a", 3), podGroup("b", 3))
		w.awaitReason("a", v1alpha1.ReasonGangIncomplete, "minMember 3, and fewer pods")
		w.expectLaunched()

		w.stopEngine()
		w.apply(Deployment("b", 3, "1500m", "100Mi", memberOf("b")))
		w.scale("a", 3)
		w.restartEngine()
		w.await("one gang runs", func() bool { return w.ready("a") == 3 || w.ready("b") == 3 })
		winner, loser := "a", "b"
		if w.ready("b") == 3 {
			winner, loser = "b", "a"
		}
		w.awaitReason(loser, v1alpha1.ReasonGangIncomplete, "needs 3 pods placed together, and there is room for 1", "the limit nodes: 4")
		w.expectLaunched(large(3)...)

		// Room for some of a gang binds none of it.
		w.apply(Deployment("filler", 1, "1500m", "100Mi"))
		w.awaitReady("filler", 1)
		w.scale(winner, 1)
		w.awaitReason(loser, v1alpha1.ReasonGangIncomplete, "there is room for 2")
		w.holds("none is bound", time.Minute, func() bool { return w.bound(loser) == 0 })
		w.scale(winner, 0)
		w.awaitReady(loser, 3)
	})
}

func TestAGangMovesOnWhenPartOfItCannotLaunch(t *testing.T) {
	start(t, "", func(w *world) {
		w.set(func() {
			w.launcher.lacks = func(o v1alpha1.ClaimOffering, _ int) bool { return o.InstanceType == "c5.large" && o.Zone == zones[0] }
		})
		// The heavier pool draws the gang to the zone that cannot launch its leader.
		near := Require(Pool("near", "m5.large", "c5.large"), corev1.LabelTopologyZone, zones[0])
		far := consolidating(Require(Pool("far", "m5.large", "c5.large"), corev1.LabelTopologyZone, zones[1]), "100%")
		near.Spec.Weight = 10
		member := func(name, instanceType string) *corev1.Pod {
			return Pod(name, "1500m", "100Mi", memberOf("train"), TogetherIn(corev1.LabelTopologyZone),
				Selecting(corev1.LabelInstanceTypeStable, instanceType), Annotated(v1alpha1.AnnotationDoNotDisrupt, "false"))
		}
		w.apply(podGroup("train", 3), near, far, member("leader", "c5.large"), member("worker-1", "m5.large"), member("worker-2", "m5.large"))
		w.awaitReady("train", 3)
		w.awaitNodes("near")
		w.awaitNodes("far", "c5.large", "m5.large", "m5.large")
		w.expect(w.machines()[0].Zone == zones[0], "nothing was launched in the first zone, so nothing had to be given back")
		w.awaitRemovable("far", "", "PodGroup default/train, which is never split")
	})
}

func TestAGangThatCannotLaunchWholeGivesTheRestBack(t *testing.T) {
	start(t, "", func(w *world) {
		w.set(func() { w.launcher.lacks = func(_ v1alpha1.ClaimOffering, running int) bool { return running >= 2 } })
		w.apply(podGroup("train", 3), Pool("default", "m5.large"), Deployment("train", 3, "1500m", "100Mi", memberOf("train")))
		w.awaitLaunches(2)
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "needs 3 pods placed together")
		w.awaitEmpty()
		w.expect(w.bound("train") == 0, "part of the gang is bound")
	})
}

func TestNoMemberIsBoundBeforeTheLastNodeOpens(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(podGroup("train", 3), Require(Pool("default", "m5.large"), corev1.LabelTopologyZone, zones[0]),
			Deployment("web", 2, "100m", "10Mi", onePerNode))
		w.awaitReady("web", 2)
		w.haltLauncher(true)
		w.apply(Deployment("train", 3, "1500m", "100Mi", memberOf("train")))
		w.awaitReason("train", v1alpha1.ReasonWaitingForNode, "waits for the nodes of PodGroup default/train")
		w.restartEngine()
		w.holds("none is bound", time.Minute, func() bool { return w.bound("train") == 0 })
		w.haltLauncher(false)
		w.awaitReady("train", 3)
		w.expectLaunched(large(3)...)
	})
}
