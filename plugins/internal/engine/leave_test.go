package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
)

// migrate gives new pods to Mortise, with the fence, until the flag that it returns is cleared.
func (w *world) migrate() *atomic.Bool {
	isOn := &atomic.Bool{}
	isOn.Store(true)
	w.set(func() {
		w.admit = func(object runtime.Object) error {
			if pod, isPod := object.(*corev1.Pod); isPod && isOn.Load() && pod.Spec.NodeName == "" {
				pod.Spec.SchedulerName, pod.Spec.NodeSelector = v1alpha1.SchedulerName, map[string]string{v1alpha1.LabelManaged: "true"}
			}
			return nil
		}
	})
	return isOn
}

// addForeignNode makes one whose name says so Karpenter's.
func (w *world) addForeignNode(name, cpu string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelArchStable: "amd64"}}}
	if strings.HasPrefix(name, "karpenter-") {
		node.Labels[v1alpha1.LabelKarpenterNodePool] = "theirs"
	}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("20"),
	}
	w.apply(node)
}

// installKarpenter returns what takes its next step: a pod that has waited for 70 s gets a node.
func (w *world) installKarpenter() func() {
	w.addForeignNode("system", "100m")
	controller := Pod("karpenter", "100m", "10Mi", byDefault, onNode("system"))
	controller.Labels[karpenter.LabelApp] = karpenter.App
	w.apply(controller)
	served := map[string]bool{}
	return func() {
		for _, pod := range w.pods() {
			if pod.Spec.NodeName == "" && !served[pod.Name] && time.Since(pod.CreationTimestamp.Time) > 70*time.Second {
				served[pod.Name] = true
				w.addForeignNode(fmt.Sprint("karpenter-", len(served)), "1")
			}
		}
	}
}

func recreated(name, cpu string) *appsv1.Deployment {
	deployment := Deployment(name, 1, cpu, "100Mi", byDefault)
	deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	return deployment
}

func (w *world) leave() { w.annotateNamespace(namespace, v1alpha1.AnnotationLeave, "true") }

func TestLeavingIsPacedAndOnlyTheOtherAutoscalerBuys(t *testing.T) {
	start(t, "{otherSchedulers: [default-scheduler]}", func(w *world) {
		w.patience = time.Hour
		w.keepHistory()
		w.set(func() { w.launcher.forbidsDrains = true })
		karpenterActs, isMigrated := w.installKarpenter(), w.migrate()
		w.apply(consolidating(Pool("default", "m5.large"), "10%"), recreated("db", "1"), Deployment("web", 2, "1", "100Mi", byDefault, slow))
		w.awaitReady("web", 2)
		isMigrated.Store(false)
		// This pod is the default scheduler's already, and every node has room for another such.
		w.apply(Deployment("operator", 1, "300m", "100Mi", byDefault))
		w.awaitReady("operator", 1)
		old, dbNode := w.claims(), w.podsOf("db")[0].Spec.NodeName

		w.leave()
		w.await("every node has gone", func() bool {
			karpenterActs()
			w.expect(w.ready("web") >= 2 && w.ready("operator") >= 1, "a service has lost a pod")
			w.expect(len(where(w.claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Spec.Move != nil })) <= 1, "the budget is overdrawn")
			w.expect(w.ready("db") == 1 || slices.ContainsFunc(w.claims(), func(claim v1alpha1.NodeClaim) bool {
				return claim.Name == dbNode && claim.DeletionTimestamp == nil
			}), "db's node went before it was Ready elsewhere")
			return len(w.claims()) == 0
		})
		w.expect(int(w.launches.Load()) == len(old), "Mortise has ordered %d nodes, and had %d", w.launches.Load(), len(old))
		for app, pods := range map[string]int{"web": 2, "db": 1, "operator": 1} {
			w.expectEvicted(app, pods)
			w.awaitRecord("Deployment default/"+app, history.ReasonEvicted, string(v1alpha1.MoveLeave), "buys nothing")
		}
	})
}

func TestLeavingKeepsWhatStillNeedsMortiseAndGoesOnServingIt(t *testing.T) {
	run(t, nil, func(w *world) {
		w.installKarpenter()
		w.deploy("web", 1, "1500m")
		w.awaitReady("web", 1)
		w.leave()
		w.awaitRemovable("default", v1alpha1.ReasonNeedsMortise, "Deployment default/web", "schedulerName")
		w.scale("web", 2)
		w.awaitReady("web", 2)
		w.pass(time.Minute)
		w.expectEvicted("web", 0)
		w.expectLaunched(large(2)...)
	})
}

func TestLeavingMovesAPodOnlyOnceIfAWebhookGivesItBack(t *testing.T) {
	run(t, nil, func(w *world) {
		w.installKarpenter()
		w.migrate()
		w.apply(Deployment("web", 1, "1500m", "100Mi", byDefault))
		w.awaitReady("web", 1)
		w.leave()
		w.awaitRemovable("default", v1alpha1.ReasonNeedsMortise, "after the leave began")
		w.holds("web serves", 3*time.Minute, func() bool { return w.ready("web") > 0 })
		w.expectEvicted("web", 1)
		w.expectLaunched(large(2)...)
	})
}

func TestLeavingWithNoOtherAutoscalerStopsNoPodThatHasNoRoom(t *testing.T) {
	run(t, nil, func(w *world) {
		isMigrated := w.migrate()
		w.apply(recreated("db", "1"))
		w.awaitReady("db", 1)
		isMigrated.Store(false)
		w.leave()
		w.awaitRemovable("default", v1alpha1.ReasonNoRoom, "no other autoscaler runs")
		w.pass(time.Minute)
		w.expectEvicted("db", 0)
		w.addForeignNode("group", "2")
		w.awaitEmpty()
		w.expect(w.ready("db") == 1, "db is not Ready")
	})
}

func TestAnOnlyReplicaStopsOnlyOnceTheOtherAutoscalerHasShownThatItBuys(t *testing.T) {
	for name, allow := range map[string]func(*world){
		"it has a node": func(w *world) { w.addForeignNode("karpenter-full", "100m") },
		"or the pod opts in": func(w *world) {
			update(w, w.kube.CoreV1().Pods(namespace), w.podsOf("db")[0].Name, func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationDoNotDisrupt, "false")
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, nil, func(w *world) {
				w.patience = 5 * time.Minute
				karpenterActs, isMigrated := w.installKarpenter(), w.migrate()
				w.apply(recreated("db", "1"))
				w.awaitReady("db", 1)
				isMigrated.Store(false)
				w.leave()
				w.awaitRemovable("default", v1alpha1.ReasonOnlyReplica, "default/db-", "no node yet")
				w.holds("db serves", time.Minute, func() bool { return w.ready("db") == 1 })
				allow(w)
				w.await("its node has gone", func() bool {
					karpenterActs()
					return len(w.claims()) == 0
				})
			})
		})
	}
}

func TestASuccessorThatStartsFirstTestsTheOtherAutoscalerForAnOnlyReplica(t *testing.T) {
	run(t, nil, func(w *world) {
		w.patience = 10 * time.Minute
		w.installKarpenter()
		isMigrated := w.migrate()
		w.apply(recreated("db", "500m"), Deployment("web", 1, "500m", "100Mi", byDefault))
		w.await("both run on one node", func() bool { return w.ready("db")+w.ready("web") == 2 && len(w.claims()) == 1 })
		isMigrated.Store(false)
		w.leave()
		w.awaitEvent("default-", v1alpha1.ReasonMoveDropped, "gets no node")
		w.expectEvicted("db", 0)
	})
}

func TestAPodThatGetsNoOtherNodeComesBackAndLeavingCanBeUndone(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 10 * time.Minute
		w.installKarpenter()
		w.addForeignNode("karpenter-full", "100m")
		isMigrated := w.migrate()
		w.apply(Pool("default", "m5.large"), recreated("db", "1500m"), Deployment("batch", 1, "1500m", "100Mi", byDefault, doNotDisrupt))
		w.await("both run", func() bool { return w.ready("db")+w.ready("batch") == 2 })
		isMigrated.Store(false)
		old, protected := w.claims(), w.podsOf("batch")[0].Spec.NodeName
		w.leave()
		w.awaitEvent("default-", v1alpha1.ReasonMoveDropped, "got no other node")
		w.awaitReady("db", 1)
		w.holds("both nodes stay", 2*time.Minute, func() bool { return w.kept(old...) == 2 && w.ready("db") == 1 })
		w.expectEvicted("batch", 0)
		why, until := handover.LeftAlone(&w.podsOf("db")[0], time.Now())
		w.expect(time.Until(until) > 23*time.Hour, "db would soon be stopped again: %q", why)
		w.expect(w.node(protected).Spec.Unschedulable, "the node that waits takes new pods")

		w.switchDisruption("")
		w.await("the node is open again", func() bool { return !w.node(protected).Spec.Unschedulable })
	})
}
