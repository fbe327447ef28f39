package engine_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

func podTemplate(name, cpu string, options ...scenario.PodOption) *corev1.PodTemplate {
	return scenario.PodTemplate(name, cpu, "100Mi", options...)
}

// request asks for room for some pods of the template of its own name.
func request(name, class string, count int32, parameters ...string) *provreq.ProvisioningRequest {
	r := &provreq.ProvisioningRequest{
		TypeMeta:   metav1.TypeMeta{APIVersion: provreq.GroupVersion.String(), Kind: provreq.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Spec: provreq.Spec{
			ProvisioningClassName: class, Parameters: map[string]provreq.Parameter{},
			PodSets: []provreq.PodSet{{PodTemplateRef: provreq.TemplateReference{Name: name}, Count: count}},
		},
	}
	for pair := range slices.Chunk(parameters, 2) {
		r.Spec.Parameters[pair[0]] = provreq.Parameter(pair[1])
	}
	return r
}

func consuming(request string) scenario.PodOption {
	return Annotated(provreq.AnnotationConsume, request)
}

func (w *world) request(name string) *provreq.ProvisioningRequest {
	var stored provreq.ProvisioningRequest
	w.optional.get(provreq.Resource.GroupVersionResource, name, &stored)
	return &stored
}

func (w *world) awaitRequest(name, kind, reason string, phrases ...string) time.Duration {
	w.Helper()
	defer func() {
		if w.Failed() {
			w.Log("The request has", describe(w.request(name).Status.Conditions))
		}
	}()
	return w.await(fmt.Sprintf("request %s is %s for %s %q", name, kind, reason, phrases), func() bool {
		return hasCondition(w.request(name).Status.Conditions, kind, reason, phrases...)
	})
}

func (w *world) awaitProvisioned(name string) {
	w.Helper()
	w.awaitRequest(name, provreq.ConditionProvisioned, provreq.ReasonProvisioned)
}

// standardPool has the default disruption settings.
func standardPool(instanceTypes ...string) *v1alpha1.NodePool {
	return consolidating(Pool("default", instanceTypes...), "10%")
}

// hasOnly has EC2 run no more than so many instances.
func (w *world) hasOnly(count int) {
	w.set(func() {
		w.launcher.lacks = func(_ v1alpha1.ClaimOffering, running int) bool { return running >= count }
	})
	w.changeOfferings(func(_ string, o *v1alpha1.Offering) { o.Available, o.Reason = true, "" })
}

func TestARequestsRoomIsHeldForItsOwnPods(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(func(m *machine) { m.bootTime += time.Duration(len(w.machines())) * 20 * time.Second })
		w.apply(standardPool("m5.large"), podTemplate("train", "1500m"), request("train", provreq.ClassAtomic, 3))
		w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonProvisioning, "for 2 of its 3 pods")
		w.expect(w.request("train").Is(provreq.ConditionAccepted), "it is not accepted")
		w.awaitProvisioned("train")
		booked := w.claims()
		w.expect(!slices.ContainsFunc(booked, func(c v1alpha1.NodeClaim) bool {
			return !meta.IsStatusConditionTrue(c.Status.Conditions, v1alpha1.ConditionOpened)
		}), "it is provisioned before its last node is open")

		// Neither a new leader, nor consolidation, nor other pods of any priority take the room.
		w.inject(nil)
		w.stopEngine()
		w.apply(Deployment("web", 1, "1500m", "100Mi"), Deployment("vip", 1, "1500m", "100Mi", w.priority("high", 1000)))
		w.restartEngine()
		w.pass(5 * time.Minute)
		w.expect(w.ready("web")+w.ready("vip") == 2 && w.kept(booked...) == 3, "the others do not run beside the booking")
		w.expectLaunched(large(5)...)

		// Its pods have another owner and shape, and come slowly, also across a restart.
		w.set(func() { w.podTakes = 20 * time.Second })
		w.apply(Deployment("train", 2, "1600m", "200Mi", consuming("train"), Tolerating("added-by-kueue")))
		w.awaitReady("train", 2)
		w.restartEngine()
		w.pass(time.Minute)
		w.scale("train", 3)
		w.awaitReady("train", 3)
		w.awaitRequest("train", provreq.ConditionBookingExpired, provreq.ReasonBookingUsed)
		w.expectLaunched(large(5)...)
		w.expect(w.kept(booked...) == 3, "a booked node has gone")

		// Later pods are ordinary ones.
		w.scale("train", 4)
		w.awaitReady("train", 4)
		w.scale("train", 0)
		w.awaitNodes("default", large(2)...)
	})
}

func TestEachPodGetsTheRoomOfItsOwnSet(t *testing.T) {
	start(t, "", func(w *world) {
		onC5 := Selecting(corev1.LabelInstanceTypeStable, "c5.large")
		r := request("worker", provreq.ClassAtomic, 2)
		r.Spec.PodSets = append(r.Spec.PodSets, request("leader", "", 1).Spec.PodSets[0], request("server", "", 1).Spec.PodSets[0])
		w.apply(standardPool("m5.large", "c5.large", "g4dn.xlarge"), r, podGroup("all", 4),
			podTemplate("worker", "1", GPUs(1)), podTemplate("leader", "1500m", onC5), podTemplate("server", "1500m"))
		w.awaitProvisioned("worker")
		launched := len(w.machines())
		// They are a gang too, whose last members come late.
		own := []scenario.PodOption{consuming("worker"), memberOf("all")}
		w.apply(Pod("server", "1500m", "100Mi", own...), Pod("leader", "1500m", "100Mi", append(own, onC5)...))
		w.pass(2 * time.Minute)
		w.apply(Deployment("all", 2, "1", "100Mi", append(own, GPUs(1))...))
		took := w.awaitReady("all", 4)
		w.expect(len(w.machines()) == launched && took < bootTime, "the pods took %s, and %d nodes more", took, len(w.machines())-launched)
	})
}

func TestTheReplicasOfOneOwnerMayEachHaveARequest(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(standardPool("m5.large"), podTemplate("a", "1500m"), podTemplate("b", "1500m"),
			request("a", provreq.ClassAtomic, 1), request("b", provreq.ClassAtomic, 1))
		w.awaitProvisioned("a")
		w.awaitProvisioned("b")
		w.set(func() {
			names := []string{"a", "b"}
			w.admit = func(object runtime.Object) error {
				if pod, isPod := object.(*corev1.Pod); isPod {
					pod.Annotations, names = map[string]string{provreq.AnnotationConsume: names[0]}, names[1:]
				}
				return nil
			}
			w.refusesBindings = true
		})
		w.apply(Deployment("serve", 2, "1500m", "100Mi"))
		w.pass(10 * time.Second)
		w.set(func() { w.refusesBindings = false })
		w.awaitReady("serve", 2)
		w.expectLaunched(large(2)...)
	})
}

func TestARequestWithClaimsWaitsForItsNodesDevices(t *testing.T) {
	start(t, "", func(w *world) {
		w.runDriver(90 * time.Second)
		w.apply(consolidating(gpuPool(), "10%"), scenario.GPUTemplate("gpu", 1),
			podTemplate("train", "1", scenario.Claiming("gpu")), request("train", provreq.ClassAtomic, 3))
		w.holds("it is not provisioned", 90*time.Second, func() bool { return !w.request("train").Is(provreq.ConditionProvisioned) })
		w.awaitProvisioned("train")
		w.apply(Pod("other", "1", "100Mi", scenario.Claiming("gpu")))
		w.awaitLaunches(4)
		w.apply(Deployment("train", 3, "1", "100Mi", scenario.Claiming("gpu"), consuming("train")))
		took := w.awaitReady("train", 3)
		w.expect(took < bootTime && len(w.countBy("train", corev1.LabelTopologyZone)) == 1,
			"the pods took %s, and run in %v", took, w.countBy("train", corev1.LabelTopologyZone))
		w.expectLaunched(slices.Repeat([]string{"g4dn.xlarge"}, 4)...)
	})
}

func TestARequestsPodsThatDifferFromItsTemplateStillRun(t *testing.T) {
	for name, c := range map[string]struct {
		pods *appsv1.Deployment
		want []string
	}{
		"too large for the room": {Deployment("train", 2, "3", "100Mi", consuming("train")), []string{"m5.large", "m5.large", "m5.xlarge", "m5.xlarge"}},
		"more than were booked":  {Deployment("train", 3, "1500m", "100Mi", consuming("train")), large(3)},
		"of another scheduler":   {Deployment("train", 2, "1500m", "100Mi", consuming("train"), byDefault), large(2)},
		"refused by the nodes": {
			Deployment("train", 2, "1500m", "100Mi", consuming("train"), Selecting(corev1.LabelInstanceTypeStable, "r5.large")),
			[]string{"m5.large", "m5.large", "r5.large", "r5.large"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.apply(Pool("default", "m5.large"), podTemplate("train", "1500m"), request("train", provreq.ClassAtomic, 2))
				w.awaitProvisioned("train")
				w.apply(Pool("default", "m5.large", "m5.xlarge", "r5.large"), c.pods)
				w.awaitReady("train", int(*c.pods.Spec.Replicas))
				w.awaitRequest("train", provreq.ConditionBookingExpired, provreq.ReasonBookingUsed)
				w.await("no node is left empty", func() bool { return len(w.running()) == int(*c.pods.Spec.Replicas) })
				w.expectLaunched(c.want...)
				w.expectNoBreaker("default")
			})
		})
	}
}

func TestARequestUnderAQuotaDoesNotBuyInALoop(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(standardPool("g5.xlarge"), podTemplate("train", "1", GPUs(1)), request("train", provreq.ClassAtomic, 3))
		// The catalog forgets a shortage much sooner than the launcher's would.
		for range 40 {
			w.hasOnly(2)
			w.pass(30 * time.Second)
		}
		w.expect(len(w.machines()) <= 20, "%d instances were launched in 20 minutes", len(w.machines()))
	})
}

func TestAnUnusedBookingExpires(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = time.Hour
		w.apply(standardPool("m5.large"), podTemplate("train", "1500m"), request("train", provreq.ClassAtomic, 3))
		w.awaitProvisioned("train")
		// A pod that ends does not book its room again, and a node that is lost is replaced.
		once := Pod("once", "1500m", "100Mi", consuming("train"))
		w.apply(once)
		w.awaitReady("once", 1)
		w.remove(once)
		w.awaitNodes("default", large(2)...)
		w.terminate(w.claims()[0].Name)
		w.awaitLaunches(4)
		w.pass(5 * time.Minute)
		w.awaitRequest("train", provreq.ConditionBookingExpired, provreq.ReasonBookingUnused, "Only 1 of its 3 pods")
		shown := w.request("train").Status.Conditions
		held := meta.FindStatusCondition(shown, provreq.ConditionBookingExpired).LastTransitionTime.
			Sub(meta.FindStatusCondition(shown, provreq.ConditionProvisioned).LastTransitionTime.Time)
		w.expect(held.Round(time.Minute) == 10*time.Minute, "the room was held for %s", held)
		w.awaitEmpty()
		w.expectLaunched(large(4)...)
	})
}

func TestADeletedRequestGivesItsNodesBack(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(standardPool("m5.large"), podTemplate("train", "1500m"), request("train", provreq.ClassAtomic, 2))
		w.awaitProvisioned("train")
		w.optional.remove(provreq.Resource.GroupVersionResource, "train")
		took := w.await("nothing is billed", func() bool { return len(w.running()) == 0 })
		w.expect(took < 30*time.Second, "that took %s", took)
	})
}

func TestARequestWhoseLastNodeHasNoCapacityLeavesNothingBilling(t *testing.T) {
	for name, isLate := range map[string]bool{"before the others open": false, "after they have": true} {
		t.Run(name, func(t *testing.T) {
			start(t, "", func(w *world) {
				w.hasOnly(63)
				if isLate {
					w.hasOnly(64)
					w.inject(func(m *machine) {
						if len(w.machines()) == 63 {
							m.bootTime = time.Hour
						}
					})
				}
				w.apply(standardPool("g4dn.xlarge", "g5.xlarge"), podTemplate("train", "1", GPUs(1)), request("train", provreq.ClassAtomic, 64))
				if isLate {
					w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonProvisioning, "for 63 of its 64 pods")
					w.hasOnly(63)
					w.terminate(w.machines()[63].node.Name)
				}
				took := w.await("nothing is billed", func() bool { return len(w.machines()) >= 63 && len(w.running()) == 0 })
				w.Logf("nothing was billed after %s", took)
				w.expect(took <= time.Minute, "that took %s", took)
				w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonCapacityIsNotFound, "needs 64 pods placed together")
				w.expect(len(w.machines()) <= 64, "%d instances were launched", len(w.machines()))

				w.inject(nil)
				w.hasOnly(64)
				w.awaitProvisioned("train")
			})
		})
	}
}

func TestACheckBooksOnlyRoomThatIsThere(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(standardPool("m5.large"), podTemplate("check", "1"), podTemplate("once", "1"),
			request("check", provreq.ClassCheck, 2), request("once", provreq.ClassCheck, 2, provreq.ParameterNoRetry, "true"))
		w.awaitRequest("once", provreq.ConditionFailed, provreq.ReasonCapacityIsNotFound, "buys no node")
		w.apply(Deployment("web", 1, "100m", "100Mi", onePerNode))
		w.awaitRequest("check", provreq.ConditionProvisioned, provreq.ReasonCapacityIsNotFound, "the open nodes have room for 1")
		w.scale("web", 2)
		w.awaitProvisioned("check")
		w.expectLaunched(large(2)...)

		w.apply(Deployment("other", 1, "1", "100Mi"))
		w.awaitReady("other", 1)
		w.apply(Deployment("check", 2, "1", "100Mi", consuming("check")))
		w.awaitReady("check", 2)
		w.expectLaunched(large(3)...)
	})
}

func TestPodsThatComeEarlyWaitForTheirRequest(t *testing.T) {
	start(t, "", func(w *world) {
		pool := limited(standardPool("m5.large"), v1alpha1.ResourceNodes, "2")
		w.apply(pool, podTemplate("train", "1500m"), podTemplate("late", "1500m"),
			request("train", provreq.ClassAtomic, 3), request("late", provreq.ClassAtomic, 3, provreq.ParameterValidUntil, "60"))
		w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonCapacityIsNotFound, "the limit nodes: 2")
		w.apply(Deployment("train", 3, "1500m", "100Mi", consuming("train")), Deployment("late", 3, "1500m", "100Mi", consuming("late")))
		w.awaitReason("train", v1alpha1.ReasonWaitingForNode, "until ProvisioningRequest default/train has room")
		w.awaitRequest("late", provreq.ConditionFailed, provreq.ReasonCapacityIsNotFound, "ValidUntilSeconds")
		w.awaitReason("late", v1alpha1.ReasonWaitingForNode, "has failed")
		w.expectLaunched()
		w.apply(limited(pool, v1alpha1.ResourceNodes, "9"))
		w.awaitReady("train", 3)
		w.expectLaunched(large(3)...)
	})
}

func TestABookingYieldsToAHigherPriorityThatCanGetNoNode(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(limited(standardPool("m5.large"), v1alpha1.ResourceNodes, "1"), podTemplate("train", "1500m"),
			request("train", provreq.ClassAtomic, 1))
		w.awaitProvisioned("train")
		w.apply(Deployment("web", 1, "1500m", "100Mi"))
		w.holds("an equal waits", time.Minute, func() bool { return w.bound("web") == 0 })
		w.apply(Deployment("vip", 1, "1500m", "100Mi", w.priority("high", 1000)))
		took := w.awaitReady("vip", 1)
		w.expect(took < bootTime, "it took %s", took)
	})
}

func TestBadRequestsStopNoOther(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(standardPool("m5.large"), podTemplate("huge", "1"), podTemplate("slip", "1"), podTemplate("vast", "900"),
			podTemplate("rule", "1", Selecting("no such key", "x")), podTemplate("theirs", "1"),
			request("huge", provreq.ClassAtomic, math.MaxInt32), request("none", provreq.ClassAtomic, 0),
			request("slip", provreq.ClassAtomic, 1, provreq.ParameterCollectFor, "2 hours"), request("vast", provreq.ClassAtomic, 2),
			request("rule", provreq.ClassAtomic, 1), request("typo", provreq.ClassAtomic, 1),
			request("theirs", "queued-provisioning.example.com", 1), request("good", provreq.ClassAtomic, 1))
		w.awaitRequest("good", provreq.ConditionProvisioned, provreq.ReasonPodTemplateNotFound)
		w.apply(podTemplate("good", "1"))
		w.awaitProvisioned("good")
		w.awaitRequest("huge", provreq.ConditionFailed, provreq.ReasonInvalidRequest, "2147483647 pods, and the limit is 10000")
		w.awaitRequest("none", provreq.ConditionFailed, provreq.ReasonInvalidRequest, "spec.podSets[0].count")
		w.awaitRequest("slip", provreq.ConditionFailed, provreq.ReasonInvalidRequest, "spec.parameters.collectFor")
		w.awaitRequest("rule", provreq.ConditionFailed, provreq.ReasonInvalidRequest, "nodeSelector")
		w.awaitRequest("typo", provreq.ConditionFailed, provreq.ReasonPodTemplateNotFound, `no PodTemplate "typo"`)
		w.awaitRequest("vast", provreq.ConditionProvisioned, provreq.ReasonCapacityIsNotFound, "needs 900 CPU")
		w.expect(len(w.request("theirs").Status.Conditions) == 0, "another controller's request was answered")
		w.expectLaunched(large(1)...)

		// The pods of another controller's request, or of none, are ordinary pods.
		w.apply(Pod("theirs", "1500m", "100Mi", consuming("theirs")), Pod("orphan", "1500m", "100Mi", consuming("gone")))
		w.awaitReady("theirs", 1)
		w.awaitReady("orphan", 1)
	})
}

func TestARequestCollectsItsNodes(t *testing.T) {
	start(t, "", func(w *world) {
		w.hasOnly(2)
		w.apply(standardPool("g5.xlarge"), podTemplate("train", "1", GPUs(1)),
			request("train", provreq.ClassAtomic, 3, provreq.ParameterCollectFor, "1h"))
		w.awaitRequest("train", provreq.ConditionProvisioned, provreq.ReasonCapacityIsNotFound, "has room for 2 of its 3 pods")
		w.pass(15 * time.Minute)
		w.hasOnly(3)
		w.awaitProvisioned("train")
		w.expectLaunched("g5.xlarge", "g5.xlarge", "g5.xlarge")
	})
}
