package engine_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

var slow = Annotated(kubelet.AnnotationReadyAfter, "150s")

func in(length time.Duration) string { return time.Now().Add(length).Format(time.RFC3339) }

func (w *world) annotateNode(name, key, value string) {
	w.changeNode(name, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) })
}

func (w *world) annotateNamespace(name, key, value string) {
	w.apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{key: value}}})
}

// cordon does what kubectl and the node controller did a while ago.
func (w *world) cordon(name string, ago time.Duration) {
	w.changeNode(name, func(node *corev1.Node) {
		taint := noSchedule(corev1.TaintNodeUnschedulable)
		taint.TimeAdded = &metav1.Time{Time: time.Now().Add(-ago)}
		node.Spec.Unschedulable, node.Spec.Taints = true, append(node.Spec.Taints, taint)
	})
}

// awaitRecord waits until a pod of a workload has left its node in some way, and the workload has been told.
func (w *world) awaitRecord(workload, action, reason string, phrases ...string) {
	w.Helper()
	w.await(workload+" has a record "+action, func() bool {
		events := must(w.kube.CoreV1().Events("").List(w.ctx, metav1.ListOptions{})).Items
		return slices.ContainsFunc(must(history.Pods(w.ctx, w.kube, "")), func(record history.PodRecord) bool {
			return record.Workload == workload && record.Action == action && record.Reason == reason && containsAll(record.Message, phrases) &&
				slices.ContainsFunc(events, func(event corev1.Event) bool {
					return event.InvolvedObject.Kind == "Deployment" && event.Message == record.Sentence("pod "+record.Pod)
				})
		})
	})
}

func (w *world) keepHistory() {
	w.keepsHistory = true
	// An engine that is stopped before it leads leaves its queues behind.
	w.pass(time.Second)
	w.restartEngine()
}

func TestANodeIsReplacedOnRequestUnderTheUsualProtections(t *testing.T) {
	run(t, nil, func(w *world) {
		w.keepHistory()
		w.apply(Deployment("web", 1, "1500m", "100Mi", slow))
		w.awaitReady("web", 1)
		old := w.claims()[0]
		w.annotateNode(old.Name, v1alpha1.AnnotationReplace, "yes please")
		w.holds("a mistake replaces nothing", 30*time.Second, func() bool { return len(w.claims()) == 1 && !w.isLeaving(old.Name) })

		// A request outweighs a cordon, but no protection and no budget.
		w.cordon(old.Name, 0)
		w.annotateNode(old.Name, v1alpha1.AnnotationDoNotDisrupt, "true")
		w.annotateNode(old.Name, v1alpha1.AnnotationReplace, "true")
		w.awaitRemovable("default", v1alpha1.ReasonDoNotDisrupt, "asked for its replacement")
		budget := func(nodes string) {
			update(w, w.mortise.MortiseV1alpha1().NodePools(), "default", func(pool *v1alpha1.NodePool) { budgeted(pool, nodes) })
		}
		budget("0")
		w.pass(time.Second) // Pools and nodes come by different watches.
		w.annotateNode(old.Name, v1alpha1.AnnotationDoNotDisrupt, "false")
		w.awaitRemovable("default", v1alpha1.ReasonBudget)
		budget("1")
		w.await("the node has gone", func() bool {
			w.expect(w.ready("web") > 0, "the service is down")
			return w.kept(old) == 0
		})
		w.awaitRecord("Deployment default/web", history.ReasonEvicted, string(v1alpha1.MoveRequested), old.Name)
		w.expectLaunched(large(2)...)
	})
}

func TestAPoolsTemplateCannotAskForEveryNodesReplacement(t *testing.T) {
	run(t, func(spec *v1alpha1.NodePoolSpec) {
		spec.Template.Metadata.Annotations = map[string]string{v1alpha1.AnnotationReplace: "true"}
	}, func(w *world) {
		w.deploy("web", 1, "1500m")
		w.awaitReady("web", 1)
		w.annotateNode(w.claims()[0].Name, v1alpha1.AnnotationReplace, "true")
		w.pass(time.Minute)
		w.expectLaunched(large(1)...)
	})
}

func TestACordonedNodeStaysForADayEvenIfItIsOutdatedOrInTheWay(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 10 * time.Minute
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"), Deployment("web", 1, "1500m", "100Mi"))
		w.awaitReady("web", 1)
		old := w.claims()[0]
		w.cordon(old.Name, 24*time.Hour-4*time.Minute)
		w.remove(&w.podsOf("web")[0])
		w.awaitRemovable("default", v1alpha1.ReasonKept, "is cordoned", "kept until", "$0.0960 an hour")
		w.awaitReason("web", v1alpha1.ReasonLimitReached)
		w.releaseImage()
		w.restartEngine()
		w.holds("the node is kept", 3*time.Minute, func() bool { return w.kept(old) == 1 })
		waited := w.await("the node has gone", func() bool { return w.kept(old) == 0 })
		w.expect(waited < time.Minute, "it outlasted its day by %s", waited)
		w.awaitReady("web", 1)
	})
}

func TestACordonedNodeThatIsDeadIsRepairedOnlyForItsPods(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("default", "m5.large")
		pool.Spec.Disruption.UnhealthyAfter = "30s"
		w.apply(pool, Deployment("web", 1, "1500m", "100Mi"))
		w.awaitReady("web", 1)
		busy := w.claims()[0]
		w.cordon(busy.Name, 0)
		w.setHealthy(busy.Name, false)
		w.await("the node is repaired", func() bool { return w.kept(busy) == 0 && w.ready("web") == 1 && len(w.claims()) == 1 })

		empty := w.claims()[0]
		w.cordon(empty.Name, 0)
		w.scale("web", 0)
		w.setHealthy(empty.Name, false)
		w.holds("the evidence is kept", 2*time.Minute, func() bool { return w.kept(empty) == 1 })
	})
}

func TestAFreezeDropsAMoveUnderWayAndLiftsItself(t *testing.T) {
	for scope, freeze := range map[string]func(w *world, value string){
		"the whole cluster":  func(w *world, value string) { w.annotateNamespace(namespace, v1alpha1.AnnotationFreeze, value) },
		"the namespace shop": func(w *world, value string) { w.annotateNamespace("shop", v1alpha1.AnnotationFreeze, value) },
		"NodePool default": func(w *world, value string) {
			update(w, w.mortise.MortiseV1alpha1().NodePools(), "default", func(pool *v1alpha1.NodePool) {
				metav1.SetMetaDataAnnotation(&pool.ObjectMeta, v1alpha1.AnnotationFreeze, value)
			})
		},
	} {
		t.Run(scope, func(t *testing.T) {
			run(t, nil, func(w *world) {
				web := Deployment("web", 1, "1500m", "100Mi", slow)
				web.Namespace = "shop"
				w.apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, web)
				w.awaitReady("web", 1)
				old := w.releaseImage()
				w.await("a successor starts", func() bool { return w.bound("web") == 2 })

				freeze(w, "tomorrow")
				w.awaitRemovable("default", v1alpha1.ReasonFrozen, scope, "cannot be read")
				w.await("the move is undone, and its empty node has gone", func() bool {
					return len(w.claims()) == 1 && len(w.podsOf("web")) == 1 && !handover.IsReleased(&w.podsOf("web")[0])
				})
				freeze(w, in(3*time.Minute))
				w.holds("nothing moves", 175*time.Second, func() bool { return len(w.claims()) == 1 && !w.isLeaving(old[0].Name) })
				w.expectEvicted("web", 0)
				waited := w.await("the move begins again", func() bool { return w.isLeaving(old[0].Name) })
				w.expect(waited < 15*time.Second, "that took %s", waited)
			})
		})
	}
}

func TestAFrozenNamespaceKeepsOnlyItsOwnNodes(t *testing.T) {
	run(t, nil, func(w *world) {
		w.annotateNamespace("shop", v1alpha1.AnnotationFreeze, "true")
		web := Deployment("web", 1, "1500m", "100Mi", inPool("shop"))
		web.Namespace = "shop"
		w.apply(Pool("shop", "m5.large"), web, Deployment("mail", 1, "1500m", "100Mi", inPool("default")))
		w.awaitReady("web", 1)
		w.awaitReady("mail", 1)
		old := w.releaseImage()
		w.await("one node is replaced", func() bool { return w.kept(old...) == 1 })
		w.pass(time.Minute)
		w.expectEvicted("web", 0)
		w.expectEvicted("mail", 1)
	})
}

func TestAFreezeStopsTheDeadlineOfExpiryButNoRepair(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = 10 * time.Minute
		pool := budgeted(Pool("default", "m5.large"), "0")
		pool.Spec.Disruption.UnhealthyAfter = "30s"
		pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Template.Spec.TerminationGracePeriod = "2m", "2m"
		w.annotateNamespace(namespace, v1alpha1.AnnotationFreeze, "true")
		w.apply(pool, Deployment("db", 2, "1500m", "100Mi"))
		w.awaitReady("db", 2)
		old := w.claims()
		w.awaitPool("default", v1alpha1.ConditionDisruptible, v1alpha1.ReasonFrozen)
		w.setHealthy(old[0].Name, false)
		w.await("the dead node has gone", func() bool { return w.kept(old[0]) == 0 })
		w.holds("the overdue node stays", 4*time.Minute, func() bool { return w.kept(old[1]) == 1 })

		w.switchDisruption("")
		w.holds("its deadline begins anew", 50*time.Second, func() bool { return w.kept(old[1]) == 1 })
		w.await("it is forced out", func() bool { return w.kept(old[1]) == 0 })
	})
}

func TestAGangPreemptsOnlyOnceAFreezeHasEndedAndItsVictimsAreTold(t *testing.T) {
	start(t, "", func(w *world) {
		w.keepHistory()
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "2"), Deployment("web", 2, "1500m", "100Mi"))
		w.awaitReady("web", 2)
		w.annotateNamespace(namespace, v1alpha1.AnnotationFreeze, in(2*time.Minute))
		w.apply(podGroup("train", 2), Deployment("train", 2, "1500m", "100Mi", memberOf("train"), w.priority("high", 1000)))
		w.pass(110 * time.Second)
		w.expectEvicted("web", 0)
		w.awaitReady("train", 2)
		w.awaitRecord("Deployment default/web", history.ReasonPreempted, history.ReasonPreempted, "default/train", "priority 1000")
	})
}

func TestAPodThatIsPreemptedIsToldButNotByWhomInAnotherNamespace(t *testing.T) {
	start(t, "", func(w *world) {
		w.keepHistory()
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"), Deployment("web", 1, "1500m", "100Mi"))
		w.awaitReady("web", 1)
		urgent := Deployment("urgent", 1, "1500m", "100Mi", w.priority("high", 1000))
		urgent.Namespace = "secret"
		w.apply(urgent)
		w.awaitRecord("Deployment default/web", history.ReasonPreempted, history.ReasonPreempted, "another namespace", "priority 1000")
	})
}

func TestWhileAZoneIsDownAndAvoidedOnlyEmptyNodesElsewhereGo(t *testing.T) {
	start(t, "", func(w *world) {
		inZone := func(zone int) func(*corev1.PodTemplateSpec) { return Selecting(corev1.LabelTopologyZone, zones[zone]) }
		w.apply(consolidating(Pool("default", "m5.large"), "1"), Deployment("down", 1, "1500m", "100Mi", inZone(0)),
			Deployment("idle", 1, "1500m", "100Mi", inZone(0)), Deployment("web", 2, "1500m", "100Mi", inZone(1)))
		w.await("all run", func() bool { return w.ready("down")+w.ready("idle")+w.ready("web") == 4 })
		update(w, w.mortise.MortiseV1alpha1().EC2NodeClasses(), "default", func(class *v1alpha1.EC2NodeClass) {
			class.Status.AvoidedZones = zones[:1]
		})
		w.awaitPool("default", v1alpha1.ConditionDisruptible, v1alpha1.ReasonZoneAvoided)
		w.setHealthy(w.podsOf("down")[0].Spec.NodeName, false)
		old := w.releaseImage()
		w.scale("idle", 0)
		w.scale("web", 1)
		w.await("the empty node elsewhere has gone", func() bool { return len(w.claims()) == 3 })
		w.holds("the others stay", time.Minute, func() bool { return w.kept(old...) == 3 && len(w.claims()) == 3 })
		w.expect(len(where(w.claims(), func(c v1alpha1.NodeClaim) bool { return c.Status.Zone == zones[0] })) == 2, "a node of the zone went")
	})
}
