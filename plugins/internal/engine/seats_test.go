package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

func slowToBoot(m *machine) { m.bootTime = time.Hour }

func TestSeatsHoldAgainstOtherPodsButYieldToPriority(t *testing.T) {
	start(t, "", func(w *world) {
		// The taint keeps the seated pod off its open node, while pods that tolerate it could come.
		const agent = "example.com/agent"
		w.inject(tainted(agent))
		w.apply(limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1"), Deployment("seated", 1, "1200m", "64Mi"))
		w.awaitReason("seated", v1alpha1.ReasonWaitingForNode, agent)

		w.apply(Deployment("small", 1, "300m", "64Mi", Tolerating(agent)), Deployment("intruder", 1, "1", "64Mi", Tolerating(agent)))
		w.awaitReady("small", 1)
		w.awaitReason("intruder", v1alpha1.ReasonLimitReached)

		w.restartEngine()
		w.apply(Deployment("witness", 1, "10m", "64Mi", Tolerating(agent)))
		w.awaitReady("witness", 1)
		w.expect(w.bound("intruder") == 0, "the intruder has the seat")

		w.apply(Deployment("urgent", 1, "1", "64Mi", Tolerating(agent), w.priority("urgent", 1000)))
		w.awaitReady("urgent", 1)
		w.awaitReason("seated", v1alpha1.ReasonLimitReached)
		w.expectLaunched("m5.large")
	})
}

func TestAPodPreemptsInsteadOfBuyingButNotOnceItHasASeat(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large"), Pod("victim", "1500m", "64Mi"))
		w.awaitReady("victim", 1)

		// With the node cordoned there is nobody to evict, so a node is bought.
		first := w.claims()[0].Name
		w.changeNode(first, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.inject(slowToBoot)
		w.apply(Pod("seated", "1500m", "64Mi", w.priority("important", 1000)))
		w.awaitReason("seated", v1alpha1.ReasonWaitingForNode)
		w.changeNode(first, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		w.holds("the seated pod evicts nobody", time.Minute, func() bool { return w.ready("victim") == 1 })

		w.apply(Pod("preemptor", "1600m", "64Mi", w.priority("top", 2000)))
		w.awaitReady("preemptor", 1)
		w.expectEvicted("victim", 1)
		w.expectLaunched(large(2)...)

		w.apply(Pod("lowest", "1500m", "64Mi"))
		w.await("no victim is looked for", func() bool { return w.told("lowest", corev1.PodScheduled, "no pod has a lower priority") == 1 })
	})
}

func TestBuyingInsteadOfPreempting(t *testing.T) {
	start(t, "{preemptAfter: 1h}", func(w *world) {
		pool, patient := Pool("default", "m5.large"), w.priority("patient", 1000)
		brief := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "brief"}, Value: 1000}
		brief.Annotations = map[string]string{v1alpha1.AnnotationPreemptAfter: "20s"}
		low := func(pod *corev1.PodTemplateSpec) { pod.Labels["app"] = "low" }
		w.apply(pool, brief, Pod("low-1", "1500m", "100Mi", low), Pod("low-2", "1500m", "100Mi", low))
		w.awaitReady("low", 2)

		// A pod waits for a new node.
		w.haltLauncher(true)
		w.apply(Pod("first", "1500m", "100Mi", patient))
		w.awaitReason("first", v1alpha1.ReasonWaitingForNode, "After 1h0m0s without a node it may evict")

		// Its class bounds the wait.
		w.apply(Pod("second", "1500m", "100Mi", ofClass("brief")))
		w.pass(19 * time.Second)
		w.expectEvicted("low", 0)
		w.awaitReady("second", 1)
		w.expectEvicted("low", 1)
		w.haltLauncher(false)
		w.awaitReady("first", 1)
		w.awaitNodes("default", large(3)...)

		// It does not wait when nothing can be bought.
		w.apply(limited(pool, v1alpha1.ResourceNodes, "3"), Pod("third", "1500m", "100Mi", patient))
		w.awaitReady("third", 1)
		w.expectEvicted("low", 2)
	})
}

func TestPodsWithRulesAboutEachOtherReachTheirSeatsWithNoSecondPlan(t *testing.T) {
	start(t, "", func(w *world) {
		// Zones that open at different times would tempt pods into the first.
		w.inject(func(m *machine) { m.bootTime += time.Duration(slices.Index(zones, m.Zone)) * 20 * time.Second })
		w.apply(Pool("default", "m5.large", "m5.xlarge"),
			Deployment("zonal", 9, "500m", "64Mi", SpreadOver(corev1.LabelTopologyZone)),
			Deployment("apart", 3, "200m", "64Mi", onePerNode),
			Deployment("together", 2, "1500m", "64Mi", TogetherIn(corev1.LabelTopologyZone)))
		w.pass(bootTime / 2)
		planned := w.launches.Load()
		for app, count := range map[string]int{"zonal": 9, "apart": 3, "together": 2} {
			w.awaitReady(app, count)
		}
		perZone := w.countBy("zonal", corev1.LabelTopologyZone)
		w.expect(slices.Equal(slices.Collect(maps.Values(perZone)), []int{3, 3, 3}), "the spread is %v", perZone)
		w.expect(w.launches.Load() == planned, "%d nodes were planned, and %d bought", planned, w.launches.Load())
		for _, m := range w.machines() {
			w.expect(slices.ContainsFunc(w.pods(), func(pod corev1.Pod) bool { return pod.Spec.NodeName == m.node.Name }), "%s is unused", m.node.Name)
		}
		w.await("the seats are cleared", func() bool {
			return !slices.ContainsFunc(w.claims(), func(claim v1alpha1.NodeClaim) bool { return len(claim.Spec.Seats) > 0 })
		})
	})
}

func TestASurgeIsBoughtForBeforeItsPodsExist(t *testing.T) {
	start(t, "", func(w *world) {
		w.inject(slowToBoot)
		w.set(func() { w.podTakes = 5 * time.Second })
		w.apply(Pool("default", "m5.24xlarge"), Deployment("surge", 90, "10", "64Mi"))
		w.await("all ten nodes are claimed", func() bool { return len(w.claims()) == 10 })
		w.expect(len(w.podsOf("surge")) < 20, "%d pods existed first", len(w.podsOf("surge")))
		w.scale("surge", 0)
		w.awaitEmpty()
	})
}

func TestRequiredReplicaSpreadBuysASecondZoneThoughTheFirstHasRoom(t *testing.T) {
	start(t, "{requireReplicaSpread: true}", func(w *world) {
		w.apply(Pool("default", "m5.large"), Deployment("web", 1, "100m", "64Mi"))
		w.awaitReady("web", 1)
		w.scale("web", 4)
		w.awaitReady("web", 4)
		w.expectLaunched(large(2)...)
		w.expect(len(w.countBy("web", corev1.LabelTopologyZone)) == 2, "the pods are in one zone")

		// Replicas confined to one zone still run.
		w.apply(Deployment("pinned", 2, "100m", "64Mi", Selecting(corev1.LabelTopologyZone, w.machines()[0].Zone)))
		w.awaitReady("pinned", 2)
	})
}

func TestRefusedTwinsAreNotAllRetriedYetAllTakeRoomThatComesFree(t *testing.T) {
	start(t, "", func(w *world) {
		pool := limited(Pool("default", "m5.large"), v1alpha1.ResourceNodes, "1")
		pool.Spec.Disruption.ConsolidateAfter = v1alpha1.Never
		w.apply(pool, Deployment("hog", 1, "1900m", "64Mi"))
		w.awaitReady("hog", 1)
		const twins = 20
		w.apply(Deployment("queued", twins, "90m", "64Mi"))
		w.await("all have been tried and refused", func() bool {
			return w.told("queued", v1alpha1.PodConditionNodePlanned, v1alpha1.ReasonLimitReached) == twins &&
				w.told("queued", corev1.PodScheduled, "0/1 nodes") == twins
		})

		// A pod that is tried again is told of the second node. The end of a pod would have them all tried.
		w.apply(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cordoned"}, Spec: corev1.NodeSpec{Unschedulable: true}},
			Deployment("passing", 1, "10m", "1Mi"))
		w.awaitReady("passing", 1)
		w.scale("passing", 0)
		w.await("some are tried again", func() bool { return w.told("queued", corev1.PodScheduled, "0/2 nodes") > 0 })
		w.holds("most are not", 30*time.Second, func() bool { return w.told("queued", corev1.PodScheduled, "0/2 nodes") < twins/2 })

		w.scale("hog", 0)
		w.awaitReady("queued", twins)
	})
}

func TestNewTwinsOfAWaitingPodGoUntriedYetAreToldWhyAndRun(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large"), Deployment("web", 1, "10m", "1Mi"))
		w.awaitReason("web", v1alpha1.ReasonWaitingForNode)
		const twins = 12
		w.scale("web", twins)
		w.await("all are told why they wait", func() bool { return w.told("web", v1alpha1.PodConditionNodePlanned) == twins })
		// The one that stays awake can be another than the first.
		tried, marked := w.told("web", corev1.PodScheduled, "nodes are available"), w.told("web", corev1.PodScheduled, "Unschedulable")
		w.expect(tried <= 2 && marked == twins, "%d pods were tried, and %d are marked unschedulable", tried, marked)
		w.awaitReady("web", twins)
		w.expectLaunched("m5.large")
	})
}

func TestASeatWaitsForThePodThatIsStoppingInItsWay(t *testing.T) {
	t.Parallel()
	// This is longer than a new node takes, and then the filters may refuse a seat twice.
	stopsSlowly := Annotated(kubelet.AnnotationStopAfter, "1m")
	t.Run("by its anti-affinity", func(t *testing.T) {
		start(t, "", func(w *world) {
			w.patience = 10 * time.Minute
			pool, zonal := Pool("default", "m5.large"), Deployment("zonal", 3, "1", "64Mi", onePerNode, stopsSlowly)
			zonal.Spec.Template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
			w.apply(pool, zonal)
			w.awaitReady("zonal", 3)
			old := w.claims()
			pool.Spec.Template.Metadata.Labels = map[string]string{"revision": "two"}
			w.apply(pool)
			w.await("the nodes are replaced", func() bool { return w.kept(old...) == 0 && w.ready("zonal") == 3 })
			w.expectNoBreaker("default")
			w.expectLaunched(large(6)...)
		})
	})
	t.Run("by its volume", func(t *testing.T) {
		start(t, "", func(w *world) {
			volume, claim := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "data"}}, scenario.VolumeClaim("data", "")
			claim.Spec.AccessModes, claim.Spec.VolumeName = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}, volume.Name
			claim.Annotations, claim.Status.Phase = map[string]string{storagehelpers.AnnBindCompleted: "yes"}, corev1.ClaimBound
			w.apply(Pool("default", "m5.large"), volume, claim, Deployment("single", 1, "1", "64Mi", scenario.Mounting("data"), stopsSlowly))
			w.awaitReady("single", 1)
			w.remove(&w.claims()[0])
			w.awaitReason("single", v1alpha1.ReasonWaitingForNode, "pods that are stopping")
			w.awaitReady("single", 1)
			w.expectNoBreaker("default")
			w.expectLaunched(large(2)...)
		})
	})
}

func TestAPodThatIsBeingBoundCountsOnItsNode(t *testing.T) {
	run(t, nil, func(w *world) {
		w.deploy("first", 1, "100m")
		w.awaitReady("first", 1)
		node := w.claims()[0]
		w.set(func() { w.bindTakes = 25 * time.Second })
		w.deploy("binding", 1, "1500m")
		w.pass(time.Second)

		// The node is not empty, and has no room for another such pod.
		w.scale("first", 0)
		w.deploy("second", 1, "1500m")
		w.holds("the node stays", 20*time.Second, func() bool { return w.bound("binding") == 0 && w.kept(node) == 1 && !w.isLeaving(node.Name) })
		w.expectLaunched(large(2)...)
		w.awaitReady("binding", 1)
		w.expect(w.podsOf("binding")[0].Spec.NodeName == node.Name, "the pod went elsewhere")
	})
}

// If the twins that were waiting already took the successors' seats, the successors would be bought for again.
func TestOnlyTheSuccessorsAmongAnotherSchedulersPodsAreBoughtFor(t *testing.T) {
	t.Parallel()
	for _, waiting := range []int32{0, 3} {
		t.Run(fmt.Sprint(waiting, " twins wait"), func(t *testing.T) {
			start(t, "", func(w *world) {
				pool := Pool("default", "m5.large")
				w.apply(pool, Deployment("wedge", 2, "10m", "10Mi", onePerNode))
				w.awaitReady("wedge", 2)
				w.apply(Deployment("dns", 2+waiting, "1500m", "10Mi", byDefault))
				w.awaitReady("dns", 2)
				w.scale("wedge", 0)
				old := w.claims()
				w.remove(&old[0])
				w.remove(&old[1])
				w.await("the nodes have gone", func() bool { return w.ready("dns") == 0 })
				took := w.awaitReady("dns", 2)
				w.expect(took < bootTime+readyTime+5*time.Second, "the successors took %s", took)
				w.pass(time.Minute)
				w.expectLaunched(large(4)...)
			})
		})
	}
}
