package engine_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// letShrink lets a pool of m5.xlarge save money.
func (w *world) letShrink(name string) {
	w.apply(consolidating(Pool(name, "m5.large", "m5.xlarge", "m6g.large"), "1"))
}

func TestANodeOfAHardHostSpreadIsRemovedWithNothingBought(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("default", "m5.large")
		w.apply(pool, Deployment("wedge", 5, "100m", "100Mi", onePerNode))
		w.awaitReady("wedge", 5)
		w.apply(Deployment("web", 5, "100m", "100Mi", SpreadOver(corev1.LabelHostname)))
		w.awaitReady("web", 5)
		w.scale("wedge", 0)
		w.apply(consolidating(pool, "1"))
		w.await("the replicas stand 2, 1, 1, 1", func() bool { return len(w.countBy("web", corev1.LabelHostname)) == 4 && w.ready("web") == 5 })
		w.await("a second node has gone", func() bool { return len(w.running()) <= 3 })
		w.awaitReady("web", 5)
		w.expectLaunched(large(5)...)
	})
}

func TestAMoveIsDroppedWhenTheFactsChangeAndOutlivesARestart(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("default", "m5.xlarge")
		w.apply(pool, Deployment("web", 1, "1", "100Mi"))
		w.awaitReady("web", 1)
		old := w.claims()[0].Name

		// While its replacement boots, a protected pod is bound to the node past the taint.
		w.apply(consolidating(ofTypes(pool, "m5.large", "m5.xlarge"), "1"))
		w.await("the node is tainted", func() bool { return w.isLeaving(old) && len(w.running()) == 2 })
		late := Pod("late", "10m", "10Mi", doNotDisrupt, onNode(old))
		w.apply(late)
		w.awaitEvent("default-", v1alpha1.ReasonMoveDropped, "a pod has come")
		w.expect(!w.isLeaving(old), "the node is still tainted")
		w.awaitNodes("default", "m5.xlarge")

		// The next replacement fails.
		w.remove(late)
		w.awaitRemovable("default", string(v1alpha1.MoveUnderutilized))
		w.awaitLaunches(3)
		w.setCondition(w.machines()[2].node.Name, v1alpha1.ConditionLaunchFailed, v1alpha1.ReasonInstanceDied)
		w.awaitEvent("default-", v1alpha1.ReasonMoveDropped, "has failed")
		w.expect(!w.isLeaving(old), "the node is still tainted")
		w.expectEvicted("web", 0)

		// The third is on its way when the scheduler is killed.
		w.await("the node is tainted again", func() bool { return w.isLeaving(old) })
		w.restartEngine()
		w.awaitNodes("default", "m5.large")
		w.awaitReady("web", 1)
		w.expectEvicted("web", 1)
		w.expectLaunched(append(large(3), "m5.xlarge")...)
	})
}

func TestTheMarkOfADrainOutlastsTheMoveThatCameFirst(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.xlarge"), Deployment("web", 1, "1", "100Mi", Annotated(kubelet.AnnotationStopAfter, "2m")))
		w.awaitReady("web", 1)
		old := w.claims()[0]
		w.letShrink("default")
		w.awaitLaunches(2)
		w.remove(&old)
		w.setCondition(w.machines()[1].node.Name, v1alpha1.ConditionLaunchFailed, v1alpha1.ReasonInstanceDied)
		w.holds("the node is marked as leaving", time.Minute, func() bool { return w.isLeaving(old.Name) })
	})
}

func TestAnEmptyNodeStaysForPodsThatComeAtTheLastMoment(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large"), Deployment("web", 1, "1", "100Mi"))
		w.awaitReady("web", 1)

		// With the scheduler stopped between the decision and the taint, the pods cannot come too late.
		w.stopEngine()
		w.scale("web", 0)
		claim := w.claims()[0]
		w.changeClaim(claim.Name, func(claim *v1alpha1.NodeClaim) {
			claim.Spec.Move = &v1alpha1.Move{Reason: v1alpha1.MoveEmpty, NodeClaims: []string{claim.Name}, StartTime: metav1.Now()}
		})
		for i := range 8 {
			w.apply(Pod(fmt.Sprint("late-", i), "10m", "10Mi", doNotDisrupt, neverReady, onNode(claim.Name)))
		}
		w.restartEngine()
		w.awaitRemovable("default", v1alpha1.ReasonMoveDropped)
		w.pass(time.Second)
		w.expect(w.kept(claim) == 1 && !w.isLeaving(claim.Name) && w.claims()[0].Spec.Move == nil, "the node is still being removed")
		w.expect(w.evictions == 0, "a pod was evicted")
	})
}

func TestANodeThatCannotBeDrainedGetsNoNewPodsWhileAnotherHasRoom(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(consolidating(Pool("default", "m5.large"), "1"), Deployment("wedge", 2, "10m", "10Mi", onePerNode))
		w.awaitReady("wedge", 2)
		// Packing alone would choose the first node, which is fuller. It is also the one with fewer pods to outlive.
		nodes := w.claims()
		for i, cpu := range []string{"600m", "10m", "10m", "10m"} {
			w.apply(Pod(fmt.Sprint("bare-", i), cpu, "10Mi", onNode(nodes[min(i, 1)].Name)))
		}
		// Nodes are judged only after a lull.
		w.pass(time.Minute)
		w.apply(Pod("probe", "10m", "10Mi"))
		w.awaitReady("probe", 1)
		w.expect(w.podsOf("probe")[0].Spec.NodeName == nodes[1].Name, "it went to the node that should empty")
	})
}

func TestAPodThatShrinksInPlaceIsNotMovedWhereItsSuccessorDoesNotFit(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("web", "m5.xlarge"), Deployment("web", 1, "3", "100Mi"))
		w.awaitReady("web", 1)
		update(w, w.kube.CoreV1().Pods(namespace), w.podsOf("web")[0].Name, func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("200m")
		})
		w.letShrink("web")
		w.awaitRemovable("web", v1alpha1.ReasonNotWorthMoving)
		w.pass(2 * time.Minute)
		w.expectLaunched("m5.xlarge")
	})
}

func TestATolerationThatComparesDecidesWhereAPodIsMoved(t *testing.T) {
	eachComparison(t, func(w *world, toleration scenario.PodOption, tolerates bool) {
		w.apply(Pool("dear", "m5.xlarge"), Deployment("web", 1, "1", "100Mi", toleration))
		w.awaitReady("web", 1)
		w.apply(levelled(Pool("cheap", "m5.large")), consolidating(Pool("dear", "m5.xlarge"), "1"))
		w.pass(2 * time.Minute)
		want := map[bool]string{true: "m5.large", false: "m5.xlarge"}[tolerates]
		w.expect(slices.Equal(w.nodes(), []string{want}) && w.ready("web") == 1, "the nodes are %v, want %s", w.nodes(), want)
	})
}

// releaseImage drifts every node, as the launcher does when there is a new image.
func (w *world) releaseImage() []v1alpha1.NodeClaim {
	w.pass(time.Second)
	old := w.claims()
	for _, claim := range old {
		w.setCondition(claim.Name, v1alpha1.ConditionClassDrifted, "ImageChanged")
	}
	return old
}

func TestARollWaitsForItsFirstPodsAndRestartsEachPodOnce(t *testing.T) {
	start(t, "", func(w *world) {
		serve := func() {
			for _, pod := range w.podsOf("web") {
				if pod.Spec.NodeName != "" && !protection.IsReady(&pod) {
					w.makeReady(&pod)
				}
			}
		}
		w.apply(consolidating(Pool("default", "m5.large"), "100%"), Deployment("web", 4, "1500m", "100Mi", neverReady))
		w.await("web serves", func() bool { serve(); return w.ready("web") == 4 })

		old := w.releaseImage()
		w.awaitPool("default", v1alpha1.ConditionRolling, v1alpha1.ReasonRollInProgress, "waits for the moved pod default/web-")
		w.restartEngine()
		w.awaitPool("default", v1alpha1.ConditionRolling, v1alpha1.ReasonRollHalted, "moved pod default/web-")
		w.restartEngine()
		w.holds("the roll stays halted", time.Minute, func() bool {
			return meta.FindStatusCondition(w.poolStatus("default").Conditions, v1alpha1.ConditionRolling).Reason == v1alpha1.ReasonRollHalted
		})
		w.expectLaunched(large(5)...)

		w.await("the roll is over", func() bool { serve(); return w.kept(old...) == 0 && w.poolStatus("default").Roll == nil })
		w.expectEvicted("web", 4)
		w.expectLaunched(large(8)...)
	})
}

func TestARollHaltsOnAnImageThatDoesNotBootAndGoesOnWithTheNext(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 10 * time.Minute
		pool := hasty(Pool("default", "m5.large"))
		w.apply(pool, Deployment("web", 3, "1500m", "100Mi"))
		w.awaitReady("web", 3)

		w.inject(neverOpens(v1alpha1.ReasonNeverJoined))
		old := w.releaseImage()
		w.awaitPool("default", v1alpha1.ConditionRolling, v1alpha1.ReasonRollHalted, "new nodes fail")
		w.awaitEvent("default ", v1alpha1.ReasonRollHalted)
		w.awaitEvent("default-", v1alpha1.ReasonMoveDropped)
		w.expect(w.kept(old...) == 3 && w.ready("web") == 3, "a node or a pod has gone")
		w.expectEvicted("web", 0)

		w.switchDisruption(v1alpha1.DisruptionPaused)
		w.awaitNodes("default", large(3)...)
		w.inject(nil)
		pool.Spec.StartupTimeout = "75s"
		w.apply(pool)
		w.switchDisruption("")
		w.await("the roll is over", func() bool { return w.kept(old...) == 0 && len(w.claims()) == 3 && w.poolStatus("default").Roll == nil })
		w.awaitReady("web", 3)
		w.expectEvicted("web", 3)
	})
}

func TestAnExpiredNodeWaitsForItsBudgetAndItsReplacement(t *testing.T) {
	start(t, "", func(w *world) {
		pool := budgeted(Pool("default", "m5.large"), "0", "Expired")
		w.apply(pool, Deployment("web", 1, "1", "100Mi"))
		w.awaitReady("web", 1)
		old := w.claims()[0]

		// A claim follows its pool's deadline, for a drain that someone begins by hand.
		for _, deadline := range []v1alpha1.Duration{"1h", ""} {
			pool.Spec.Template.Spec.TerminationGracePeriod = deadline
			w.apply(pool)
			w.await("the claim has its pool's deadline", func() bool { return w.claims()[0].Spec.TerminationGracePeriod == deadline })
		}

		pool.Spec.Template.Spec.ExpireAfter = "3m"
		w.apply(pool)
		w.awaitRemovable("default", v1alpha1.ReasonBudget, "older than the expireAfter of 3m")
		w.holds("the node is kept", time.Minute, func() bool { return w.kept(old) == 1 && len(w.claims()) == 1 })

		w.apply(budgeted(pool, "1"))
		w.awaitRemovable("default", string(v1alpha1.MoveExpired), "with m5.large")
		w.await("the node has gone", func() bool {
			w.expect(w.ready("web") > 0, "the service is down")
			return w.kept(old) == 0
		})
		w.expectEvicted("web", 1)
	})
}

func TestAtItsDeadlineAnExpiredNodeGoesInSpiteOfBudgets(t *testing.T) {
	start(t, "", func(w *world) {
		pool := budgeted(Pool("default", "m5.large"), "0", "Expired")
		pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Template.Spec.TerminationGracePeriod = "2m", "1m"
		w.apply(pool, Deployment("db", 1, "1", "100Mi"), guard("db", "db", 0))
		w.awaitReady("db", 1)
		old := w.claims()[0]
		w.awaitEvent(old.Name, string(v1alpha1.MoveExpired), "terminationGracePeriod is running out")
		w.await("the pod runs elsewhere", func() bool {
			return w.kept(old) == 0 && w.ready("db") == 1 && w.podsOf("db")[0].Spec.NodeName != old.Name
		})
	})
}

func TestAnUnhealthyNodeIsReplacedUnlessManyAre(t *testing.T) {
	start(t, "", func(w *world) {
		pool := budgeted(Pool("default", "m5.large"), "0")
		pool.Spec.Disruption.UnhealthyAfter = "30s"
		w.apply(pool, Deployment("web", 3, "1", "100Mi", onePerNode))
		w.awaitReady("web", 3)
		old := w.claims()
		w.setHealthy(old[0].Name, false)
		w.setHealthy(old[1].Name, false)
		w.awaitPool("default", v1alpha1.ConditionDisruptible, v1alpha1.ReasonTooManyUnhealthy)
		w.awaitRemovable("default", v1alpha1.ReasonTooManyUnhealthy, "Ready has stayed False")
		w.holds("the brake holds", time.Minute, func() bool { return len(w.claims()) == 3 })

		// When one recovers, the other is replaced, whatever the budget.
		w.setHealthy(old[1].Name, true)
		w.awaitEvent(old[0].Name, string(v1alpha1.MoveUnhealthy), "with m5.large")
		w.await("the node has gone", func() bool { return w.kept(old[0]) == 0 && len(w.claims()) == 3 })
		w.awaitReady("web", 3)
		w.expect(w.kept(old...) == 2, "a healthy node has gone")
		w.expectLaunched(large(4)...)
	})
}
