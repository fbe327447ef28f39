package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

var alsoSpot = requirement(v1alpha1.LabelCapacityType, 0, "spot", "on-demand")

func TestANodeThatWaitsForAStuckDrainNamesTheirBudget(t *testing.T) {
	s := staged(t, limit(v1alpha1.ResourceNodes, 1), trait{pool: func(spec *v1alpha1.NodePoolSpec) {
		spec.Weight, spec.Template.Spec.TerminationGracePeriod = 1, "10m"
	}})
	s.createPool(poolNames[1], nil)
	s.awaitReady(s.deploy("db", 2, 6000, guarded(0)), 3*time.Minute)
	s.doom(s.claimsOf(poolNames[1])[0])
	s.pass(time.Minute)
	s.changeImage()
	s.end()
}

func TestAMoveThatAQuotaKeepsDroppingIsTriedLessAndLessOften(t *testing.T) {
	s := staged(t)
	s.createApp(appSpec{name: "db", replicas: 5, milliCPU: 1500, firstZone: new(int)}, []trait{guarded(1)})
	s.awaitReady(s.apps["db"], 3*time.Minute)
	s.quota = 12
	s.changeImage()
	s.pass(2 * time.Hour)
	before := s.bill.Launches
	if s.pass(time.Hour); s.bill.Launches-before > 4 {
		t.Errorf("%d instances were launched in the third hour", s.bill.Launches-before)
	}
}

func TestNoMoveBuysHeadroomANodeThatUpsetsItsPodsSpread(t *testing.T) {
	s := staged(t, alsoSpot, limit(corev1.ResourceCPU, 27),
		trait{pool: func(spec *v1alpha1.NodePoolSpec) { spec.MinOnDemand = new(intstr.FromString("50%")) }})
	s.keepHeadroom(s.deploy("web", 4, 800, spread(corev1.LabelHostname, corev1.DoNotSchedule)), 3)
	if s.pass(time.Hour); s.bill.Evictions > 4 {
		t.Errorf("%d pods were evicted", s.bill.Evictions)
	}
	s.end()
}

func TestAReplacementTakesWhatAQuotaLeavesFromHeadroom(t *testing.T) {
	s := staged(t, onlyLarge)
	web := s.deploy("web", 2, 800, spread(corev1.LabelHostname, corev1.DoNotSchedule))
	s.awaitReady(web, 2*time.Minute)
	old := s.Claims.All()[0]
	s.keepHeadroom(web, 2)
	s.pass(3 * time.Minute)
	s.quota = 2*int64(len(s.Claims.All())) + 2
	s.expire(old)
	s.awaitGone(old, 15*time.Minute)
}

func TestASurgeIsNoRoomForADrainAtALimit(t *testing.T) {
	s := staged(t, static(2), limit(corev1.ResourceCPU, 4))
	s.createPool(poolNames[1], []trait{static(2)})
	s.pass(10 * time.Second)
	s.deploy("web", 3, 800, guarded(1), gangOf(2))
	s.pass(85 * time.Second)
	for _, claim := range s.Claims.All() {
		s.expire(claim)
	}
	s.end()
}

func TestAGangTakesPlacesBesideAProtectedNodeThatIsDue(t *testing.T) {
	s := staged(t, static(3))
	web := s.deploy("web", 1, 6000)
	s.awaitReady(web, 2*time.Minute)
	large := s.podsOf(web)[0].Spec.NodeName
	s.editNode(large, func(node *corev1.Node) { node.Annotations = map[string]string{v1alpha1.AnnotationDoNotDisrupt: "true"} })
	s.expire(s.Claims.Get(large))
	s.deleteApp(web)
	s.awaitReady(s.deploy("train", 3, 6000, gangOf(3)), 6*time.Minute)
}

func TestNoRoomIsKeptOnANodeThatABudgetNeverLetsGo(t *testing.T) {
	s := staged(t, budgetOf("0"), neverConsolidates, limit(corev1.ResourceCPU, 4))
	s.createApp(appSpec{name: "job", replicas: 1, milliCPU: 3000, completions: 2, runs: time.Minute}, nil)
	s.pass(25 * time.Second)
	s.deploy("infer", 1, 400, priority(1000), withGPU)
	if s.pass(10 * time.Minute); s.apps["job"].unfinished > 0 {
		t.Error("the Job's second pod has not run")
	}
}

func TestAVictimsSuccessorDoesNotTakeTheRoomOfTheGangThatPreempted(t *testing.T) {
	s := staged(t, requirement(corev1.LabelTopologyZone, 2, zones...))
	web := s.deploy("web", 4, 400)
	s.pass(10 * time.Second)
	s.keepHeadroom(web, 3)
	s.pass(25 * time.Second)
	s.awaitReady(s.deploy("train", 2, 1500, together, priority(100000), gangOf(2)), 3*time.Minute)
	s.expectEvictions(4)
}

func TestAPoolThatHasGoneUnseenDoesNotMakeTheEngineSpin(t *testing.T) {
	s := staged(t, static(1))
	s.pass(25 * time.Second)
	if err := s.NodePools.delete(poolNames[0]); err != nil {
		t.Fatal(err)
	}
	s.NodePools.lag()
	s.pass(2 * time.Minute)
}

func TestAFreeingThatLetSomePodsRunCausesNoPause(t *testing.T) {
	s := staged(t, static(1), alsoSpot)
	s.createApp(appSpec{name: "stream", replicas: 12, milliCPU: 800, completions: endless, runs: 100 * time.Second},
		[]trait{annotated(v1alpha1.AnnotationMinOnDemand, "1")})
	s.pass(time.Minute)
	s.editPool(poolNames[0], []trait{limit(v1alpha1.ResourceNodes, 1)})
	for _, wait := range []time.Duration{25 * time.Second, 160 * time.Second} {
		s.pass(wait)
		s.interrupt(s.Claims.All()[0])
	}
	s.end()
}

func TestASeatOnALaunchThatFailsEndsNoPauseInFreeing(t *testing.T) {
	s := staged(t, static(2))
	s.pass(time.Second)
	s.quota = 4
	s.pass(time.Second)
	s.deploy("web", 3, 6000)
	s.end()
}

func TestARolloutAndADepartureDoNotWaitForEachOther(t *testing.T) {
	for name, remove := range map[string]func(*world, *v1alpha1.NodeClaim){"a move": (*world).expire, "a drain": (*world).doom} {
		for i, rolloutAt := range []time.Duration{0, 9 * time.Second, 15 * time.Second, 35 * time.Second} {
			t.Run(fmt.Sprint(name, " at 10s and a rollout at ", rolloutAt), func(t *testing.T) {
				s := staged(t)
				web := s.deploy("web", 3, 3000, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule))
				s.awaitReady(web, 2*time.Minute)
				old := s.podsOf(web)
				s.after(10*time.Second, func() { remove(s.world, s.Claims.Get(old[i%len(old)].Spec.NodeName)) })
				s.after(rolloutAt, func() { s.rollOut(web) })
				s.pass(7 * time.Minute)
				if slices.ContainsFunc(s.podsOf(web), func(pod *corev1.Pod) bool { return pod.Annotations["revision"] == "" }) {
					t.Error("a pod of the old revision still runs")
				}
				s.end()
			})
		}
	}
}

func TestAPreferenceYieldsWhenAQuotaKeepsDroppingAMove(t *testing.T) {
	s := staged(t, requirement(corev1.LabelTopologyZone, 0, zones[1:]...))
	s.createApp(appSpec{name: "db", replicas: 1, milliCPU: 3000, firstZone: new(2)}, nil)
	s.awaitReady(s.deploy("web", 5, 400, spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway)), 2*time.Minute)
	old := s.Claims.Get(s.podsOf(s.apps["db"])[0].Spec.NodeName)
	s.editPool(poolNames[0], []trait{requirement(corev1.LabelTopologyZone, 0, zones...)})
	s.quota = usageOfAll(s.Claims.All()).vcpus + 4
	s.expire(old)
	s.awaitGone(old, 20*time.Minute)
	s.end()
}

func TestADrainAtALimitGetsANodeThatIsLargeEnoughToEndIt(t *testing.T) {
	for name, trouble := range map[string]func(stage){
		"as a probe":       func(s stage) { s.spoilNext = v1alpha1.ReasonNotPermitted },
		"once it is stuck": func(s stage) { s.quota = 4; s.after(7*time.Minute, func() { s.quota = 20 }) },
	} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, limit(v1alpha1.ResourceNodes, 1))
			s.awaitReady(s.deploy("web", 4, 800, guarded(1)), 2*time.Minute)
			deleted := s.Claims.All()[0]
			trouble(s)
			s.doom(deleted)
			s.awaitGone(deleted, 14*time.Minute)
		})
	}
}

func TestANodeThatBreaksIsNotLeftAloneForLongAfterDroppedMoves(t *testing.T) {
	s := staged(t)
	s.createApp(appSpec{name: "db", replicas: 5, milliCPU: 1500, firstZone: new(int)}, []trait{guarded(1)})
	s.awaitReady(s.apps["db"], 3*time.Minute)
	resting := s.Claims.All()[0]
	now := metav1.NewTime(s.clock.Now())
	s.Claims.change(resting, func(claim *v1alpha1.NodeClaim) {
		claim.Status.History.DroppedMove = v1alpha1.DroppedMove{Message: "no luck", Time: now, RetryTime: metav1.NewTime(now.Add(30 * time.Minute))}
	})
	s.killScheduler(time.Second)
	s.setHealth(resting.Name, corev1.ConditionFalse)
	s.awaitGone(resting, 20*time.Minute)
}

func TestADrainAtALimitProbesWithOneNodeAtATime(t *testing.T) {
	s := staged(t, limit(corev1.ResourceCPU, 8), budgetOf("0"), requirement(corev1.LabelInstanceTypeStable, 0, "m5.2xlarge"))
	s.awaitReady(s.deploy("web", 4, 1500, guarded(1)), 2*time.Minute)
	s.editPool(poolNames[0], []trait{onlyLarge})
	s.spoilAll = v1alpha1.ReasonNotPermitted
	s.doom(s.Claims.All()[0])
	s.pass(10 * time.Second)
	s.Claims.watch(func(before, _ *v1alpha1.NodeClaim) {
		if open := s.NodePools.Get(poolNames[0]).Status.Breakers; before == nil && len(open) > 0 && len(s.Claims.All()) > 2 {
			t.Error("a second node is tried beside the probe")
		}
	})
	s.pass(20 * time.Minute)
}

func TestPreferencesOutlastMovesThatNoQuotaHasDropped(t *testing.T) {
	s := staged(t, alsoSpot)
	web := s.deploy("web", 2, 800, trait{app: func(a *app) {
		onDemand := corev1.NodeSelectorRequirement{Key: v1alpha1.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{"on-demand"}}
		a.template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
				{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{onDemand}}},
			},
		}}
	}})
	s.awaitReady(web, 2*time.Minute)
	old, toDelete := s.Claims.All()[0], 3
	s.Claims.watch(func(before, after *v1alpha1.NodeClaim) {
		if before == nil && toDelete > 0 {
			toDelete--
			s.after(5*time.Second, func() { s.doom(s.Claims.Get(after.Name)) })
		}
	})
	s.changeImage()
	s.awaitGone(old, 30*time.Minute)
	for _, pod := range s.podsOf(web) {
		if s.Claims.Get(pod.Spec.NodeName).Status.CapacityType != v1alpha1.CapacityTypeOnDemand {
			t.Errorf("pod %s has been moved to spot", pod.Name)
		}
	}
}

func TestARollUnderALimitKeepsARequiredSpreadInItsZones(t *testing.T) {
	for _, nodes := range []int{4, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := staged(t, limit(v1alpha1.ResourceNodes, nodes), budgetOf("100%"))
			web := s.deploy("web", 3, 400, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule))
			s.awaitReady(web, 2*time.Minute)
			s.changeImage()
			if s.pass(30 * time.Minute); s.zonesOf(web).Len() != len(zones) || s.bill.Evictions != 3 {
				t.Errorf("after %d evictions the pods run in %v", s.bill.Evictions, s.zonesOf(web))
			}
		})
	}
}

func TestAPreferenceOpensNoZoneThatKeepsANeighbourFromMoving(t *testing.T) {
	s := staged(t, requirement(corev1.LabelTopologyZone, 0, zones[0]), requirement(corev1.LabelInstanceTypeStable, 0, "m5.2xlarge"))
	s.deploy("db", 4, 6000, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule), together)
	s.awaitReady(s.deploy("web", 2, 800, spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway)), 2*time.Minute)
	s.pass(time.Minute)
	shared := s.Claims.Get(s.podsOf(s.apps["web"])[0].Spec.NodeName)
	s.editPool(poolNames[0], []trait{requirement(corev1.LabelTopologyZone, 0, zones...)})
	s.expire(shared)
	s.awaitGone(shared, 5*time.Minute)
}
