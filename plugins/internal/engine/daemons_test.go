package engine_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

func TestADaemonKeepsItsRoomThroughARollingUpdate(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"),
			DaemonSet("logs", "800m", "64Mi"), Deployment("web", 4, "500m", "64Mi"))
		w.awaitReady("web", 2)
		w.awaitReady("logs", 1)

		// Refusing the new daemon pod widens the gap that pending pods would take.
		w.set(func() {
			w.admit = func(object runtime.Object) error {
				if pod, isPod := object.(*corev1.Pod); isPod && pod.Labels["app"] == "logs" {
					return errors.New("exceeded quota")
				}
				return nil
			}
		})
		w.apply(DaemonSet("logs", "800m", "64Mi", Annotated("version", "2")))
		w.awaitReady("logs", 0)
		w.scale("web", 5)
		w.holds("the daemon's room stays free", 30*time.Second, func() bool { return w.bound("web") == 2 })
		w.set(func() { w.admit = nil })
		w.awaitReady("logs", 1)
		w.expect(w.podsOf("logs")[0].Annotations["version"] == "2", "it is the old pod")
	})
}

func TestAnotherSchedulersPodsCannotTakeTheRoomOfADaemonBeingReplaced(t *testing.T) {
	start(t, "", func(w *world) {
		slow := Annotated(kubelet.AnnotationStopAfter, "4s")
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"),
			DaemonSet("logs", "800m", "64Mi", slow), Deployment("web", 1, "1", "64Mi"))
		w.awaitReady("web", 1)
		w.apply(Deployment("rival", 1, "700m", "64Mi", byDefault))
		w.awaitEvent("rival", "Insufficient cpu")

		node := w.claims()[0].Name
		w.apply(DaemonSet("logs", "800m", "64Mi", slow, Annotated("version", "2")))
		w.await("the node is held", func() bool { return w.node(node).Spec.Unschedulable })
		w.await("the node is let go", func() bool { return !w.node(node).Spec.Unschedulable })
		w.awaitReady("logs", 1)
		w.holds("the rival stays out", 30*time.Second, func() bool { return w.bound("rival") == 0 })
	})
}

func TestAReserveStaysFree(t *testing.T) {
	start(t, "", func(w *world) {
		byShare, byQuantity := Pool("share", "m5.large"), Pool("quantity", "r5.large")
		byShare.Spec.Reserve = map[corev1.ResourceName]v1alpha1.Reserve{corev1.ResourceCPU: {IntOrString: intstr.FromString("50%")}}
		byQuantity.Spec.Reserve = map[corev1.ResourceName]v1alpha1.Reserve{corev1.ResourceMemory: {IntOrString: intstr.FromString("8Gi")}}
		w.apply(byShare, byQuantity, Deployment("a", 2, "400m", "10Mi", inPool("share")), Deployment("b", 2, "10m", "3Gi", inPool("quantity")))
		w.awaitReady("a", 2)
		w.awaitReady("b", 2)
		w.expectLaunched("m5.large", "r5.large")

		// Later pods would fit in the reserve, and get new nodes. A later daemon may use it.
		w.scale("a", 3)
		w.scale("b", 3)
		w.apply(DaemonSet("late", "900m", "10Mi", inPool("quantity")))
		w.awaitReady("a", 3)
		w.awaitReady("b", 3)
		w.awaitReady("late", 2)
		w.expectLaunched("m5.large", "m5.large", "r5.large", "r5.large")
	})
}

func TestPodsOfANamedSchedulerGetNodesToo(t *testing.T) {
	start(t, "{otherSchedulers: [default-scheduler]}", func(w *world) {
		// The default scheduler spreads the small pods, into room that was planned for the large ones.
		w.apply(Pool("default", "m5.large"), DaemonSet("logs", "100m", "10Mi"),
			Deployment("small", 6, "300m", "10Mi", byDefault), Deployment("large", 3, "1700m", "10Mi", byDefault),
			Pod("stray", "1", "10Mi", scenario.ScheduledBy("nobody")))
		w.awaitReady("small", 6)
		w.awaitReady("large", 3)
		w.await("every node has its daemon", func() bool { return w.ready("logs") == len(w.claims()) })
		w.scale("small", 0)
		w.scale("large", 0)
		w.awaitEmpty()
	})
}

func TestANodeTooSmallForANewDaemonIsReplacedOnceThatIsAllowed(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("default", "m5.large", "m5.xlarge")
		w.apply(budgeted(pool, "0"), Deployment("web", 3, "600m", "100Mi"))
		w.awaitReady("web", 3)
		w.apply(DaemonSet("agent", "300m", "100Mi"))
		w.awaitReason("agent", v1alpha1.ReasonDaemonNodeFull, w.claims()[0].Name)
		w.awaitRemovable("default", v1alpha1.ReasonBudget, "kube-system/agent")

		w.switchDisruption(v1alpha1.DisruptionPaused)
		w.awaitPool("default", v1alpha1.ConditionDisruptible, v1alpha1.ReasonPaused)
		w.apply(budgeted(pool, "1"))
		w.awaitRemovable("default", v1alpha1.ReasonPaused)
		w.pass(time.Minute)
		w.expectLaunched("m5.large")

		w.switchDisruption("")
		w.awaitNodes("default", "m5.xlarge")
		w.awaitReady("web", 3)
		w.awaitReady("agent", 1)
		w.expectEvicted("web", 3)
	})
}

// levelled gives a pool's nodes the taint level=5.
func levelled(pool *v1alpha1.NodePool) *v1alpha1.NodePool {
	pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "level", Value: "5", Effect: corev1.TaintEffectNoSchedule}}
	return pool
}

// eachComparison runs a test with tolerations that compare, and says whether each tolerates a levelled pool.
func eachComparison(t *testing.T, test func(w *world, toleration scenario.PodOption, tolerates bool)) {
	t.Parallel()
	for comparison, tolerates := range map[string]bool{"Gt 3": true, "Gt 7": false, "Lt 7": true, "Lt 3": false} {
		operator, value, _ := strings.Cut(comparison, " ")
		t.Run(comparison, func(t *testing.T) {
			start(t, "", func(w *world) {
				test(w, func(pod *corev1.PodTemplateSpec) {
					pod.Spec.Tolerations = []corev1.Toleration{{Key: "level", Operator: corev1.TolerationOperator(operator), Value: value}}
				}, tolerates)
			})
		})
	}
}

func TestADaemonsTolerationThatComparesDecidesWhetherItGetsRoom(t *testing.T) {
	eachComparison(t, func(w *world, toleration scenario.PodOption, tolerates bool) {
		w.apply(levelled(Pool("default", "m5.large", "m5.xlarge")), DaemonSet("agent", "1", "10Mi", toleration),
			Deployment("web", 1, "1500m", "10Mi", Tolerating("level")))
		w.awaitReady("web", 1)
		w.expectLaunched(map[bool]string{true: "m5.xlarge", false: "m5.large"}[tolerates])
		w.expect((w.ready("agent") == 1) == tolerates, "%d daemon pods run", w.ready("agent"))
	})
}

func TestADaemonThatFitsNoTypeStopsNoOtherPod(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large", "m5.xlarge"), DaemonSet("logs", "500m", "64Mi"), DaemonSet("typo", "10m", "500Gi"),
			Deployment("web", 2, "1", "64Mi"))
		w.awaitReady("web", 2)
		w.pass(time.Hour)
		w.expect(w.ready("logs") == 1 && w.bound("typo") == 0, "the other daemon does not run")
		w.expectLaunched("m5.xlarge")
	})
}
