package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestAGangRecoversFromAFailedLaunchAsSoonAsOtherPods(t *testing.T) {
	for _, failure := range []string{v1alpha1.ReasonNotPermitted, v1alpha1.ReasonInstanceDied} {
		t.Run(failure, func(t *testing.T) {
			s := staged(t, onlyLarge)
			s.spoilNext = failure
			// Each boot takes up to 70 s, and the pause after a dead one a minute.
			s.awaitReady(s.deploy("train", 2, 1500, gangOf(2)), 4*time.Minute)
			if s.bill.Launches > 3 {
				t.Errorf("%d instances were launched", s.bill.Launches)
			}
			s.end()
		})
	}
}

func TestTheLastPodsOfAGangsJobRun(t *testing.T) {
	s := staged(t)
	s.createApp(appSpec{name: "train", replicas: 3, milliCPU: 400, completions: 5, runs: time.Minute}, []trait{gangOf(3)})
	if s.pass(6 * time.Minute); s.apps["train"].unfinished > 0 {
		t.Errorf("%d pods have not run", s.apps["train"].unfinished)
	}
	s.end()
}

func TestAGangOfAHighPriorityDoesNotStarve(t *testing.T) {
	for name, milliCPU := range map[string]int64{"it preempts": 1500, "room is kept for larger nodes": 3000} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, limit(corev1.ResourceCPU, 8))
			// Each of the stream's pods takes a small node to itself.
			s.createApp(appSpec{name: "stream", replicas: 9, milliCPU: 400, completions: endless, runs: 100 * time.Second},
				[]trait{apart(corev1.LabelHostname, "")})
			s.pass(3 * time.Minute)
			s.awaitReady(s.deploy("train", 2, milliCPU, gangOf(2), priority(100000)), 5*time.Minute)
			s.end()
		})
	}
}

func TestAGangAboveTheQuotaIsTriedLessAndLessOften(t *testing.T) {
	s := staged(t, onlyLarge)
	s.quota = 4
	train := s.deploy("train", 4, 1500, gangOf(4))
	s.pass(time.Hour)
	first := s.bill.Launches
	if s.pass(time.Hour); first > 12 || s.bill.Launches-first > 4 {
		t.Errorf("%d instances were launched in the first hour, and %d in the second", first, s.bill.Launches-first)
	}
	s.quota = 8
	s.awaitReady(train, 32*time.Minute)
	s.quota = 6
	s.crash(s.Claims.All()[0])
	s.pass(2 * time.Minute)
	s.expectTold(train, "runs in part, with 3 of 4 members")
	s.end()
}

func TestAHopelessGangDoesNotAlwaysTakeAnothersQuota(t *testing.T) {
	s := staged(t)
	s.quota = 8
	s.deploy("large", 3, 6000, gangOf(3))
	s.awaitReady(s.deploy("small", 3, 800, gangOf(3), apart(corev1.LabelHostname, "")), time.Hour)
}

func TestTheLastPodOfAGangsJobPreemptsOnce(t *testing.T) {
	s := staged(t, limit(v1alpha1.ResourceNodes, 2))
	s.createApp(appSpec{name: "stream", replicas: 12, milliCPU: 800, completions: endless, runs: 100 * time.Second}, nil)
	s.createApp(appSpec{name: "train", replicas: 3, milliCPU: 3000, completions: 4, runs: 4 * time.Minute},
		[]trait{gangOf(3), priority(1000)})
	if s.pass(10 * time.Minute); s.apps["train"].unfinished > 0 {
		t.Errorf("%d pods have not run", s.apps["train"].unfinished)
	}
	if stopped := s.preempted + s.bill.Evictions; stopped > 3 {
		t.Errorf("%d pods made way, and three are enough", stopped)
	}
}

func TestAGangGrowsBesideAMemberWhoseDrainIsStuck(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
	train := s.deploy("train", 2, 1500, gangOf(2), annotated(v1alpha1.AnnotationDoNotDisrupt, "true"))
	s.awaitReady(train, 2*time.Minute)
	for _, claim := range s.Claims.All() {
		s.doom(claim)
	}
	s.pass(6 * time.Minute)
	s.scale(train, 3)
	s.awaitReady(train, 3*time.Minute)
}

func TestAGangGetsSeveralPlacesInAStaticPool(t *testing.T) {
	s := staged(t, static(3))
	s.pass(2 * time.Minute)
	if s.awaitReady(s.deploy("train", 3, 6000, gangOf(3)), 4*time.Minute); s.bill.Launches != 6 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
	s.end()
}

func TestAGangRecoversFromANodeThatDiesBeforeItStarts(t *testing.T) {
	for _, members := range []int32{2, 7} {
		t.Run(fmt.Sprint(members), func(t *testing.T) {
			s := staged(t, onlyLarge)
			train := s.deploy("train", members, 1500, gangOf(members))
			for !slices.ContainsFunc(s.Claims.All(), isServing) {
				s.pass(time.Second)
			}
			s.pass(time.Second)
			claims := s.Claims.All()
			s.crash(claims[slices.IndexFunc(claims, isServing)])
			s.awaitReady(train, 4*time.Minute)
			s.end()
		})
	}
}

func TestAGangThatHasStartedMayPreemptAgainAtOnce(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	s.awaitReady(s.deploy("web", 2, 1500), 2*time.Minute)
	// Its third pod always waits.
	train := s.deploy("train", 3, 1500, gangOf(2), priority(1000))
	for round := range 6 {
		if s.pass(3 * time.Minute); train.ready != 2 {
			t.Fatalf("in round %d, %d of the gang's pods are Ready", round, train.ready)
		}
		for _, pod := range s.podsOf(train) {
			if pod.Spec.NodeName != "" {
				s.stop(pod, false)
			}
		}
	}
}

func TestRoomIsKeptForAGangOnANodeThatCouldNotBeBoughtAgain(t *testing.T) {
	s := staged(t, requirement(corev1.LabelInstanceTypeStable, 0, "m5.2xlarge"), limit(corev1.ResourceCPU, 8))
	s.createApp(appSpec{name: "stream", replicas: 12, milliCPU: 800, completions: endless, runs: 100 * time.Second},
		[]trait{annotated(v1alpha1.AnnotationDoNotDisrupt, "true")})
	s.pass(2 * time.Minute)
	s.editPool(poolNames[0], []trait{limit(corev1.ResourceCPU, 4)})
	s.awaitReady(s.deploy("train", 2, 3000, gangOf(2), priority(1000)), 3*time.Minute)
}

func TestAStaticPoolIsEmptiedLessAndLessOftenForAGangAboveTheQuota(t *testing.T) {
	s := staged(t, static(2))
	s.quota = 4
	s.pass(2 * time.Minute)
	s.deploy("train", 2, 6000, gangOf(2))
	s.pass(2 * time.Hour)
	before := s.bill.Launches
	if s.pass(time.Hour); s.bill.Launches-before > 4 {
		t.Errorf("%d instances were launched in the third hour", s.bill.Launches-before)
	}
	s.end()
}

func TestADeadNodeGoesAlthoughTheGangOfItsStoppingPodHasNotStarted(t *testing.T) {
	s := staged(t, onlyLarge, static(2))
	s.createApp(appSpec{name: "db", replicas: 2, milliCPU: 1500, firstZone: new(int)}, []trait{gangOf(2)})
	s.awaitReady(s.apps["db"], 3*time.Minute)
	dead, crashed := s.Claims.All()[0], s.Claims.All()[1]
	s.setHealth(dead.Name, corev1.ConditionUnknown)
	s.pass(6 * time.Minute)
	s.crash(crashed)
	s.awaitGone(dead, 35*time.Minute)
	s.awaitReady(s.apps["db"], time.Minute)
	s.end()
}

func TestAGangThatRunsInPartIsReportedBesideAMemberWhoseDrainIsStuck(t *testing.T) {
	s := staged(t)
	train := s.deploy("train", 2, 6000, gangOf(2), apart(corev1.LabelHostname, ""), annotated(v1alpha1.AnnotationDoNotDisrupt, "true"))
	s.awaitReady(train, 2*time.Minute)
	s.editPool(poolNames[0], []trait{onlyLarge})
	claims := s.Claims.All()
	s.doom(claims[0])
	s.pass(6 * time.Minute)
	s.crash(claims[1])
	s.pass(2 * time.Minute)
	s.expectTold(train, "runs in part")
}

func TestAStaticPoolsEmptyNodeDoesNotUpsetTheSpreadOfAGangOnItsOthers(t *testing.T) {
	s := staged(t, static(3))
	s.pass(2 * time.Minute)
	train := s.deploy("train", 4, 3000, gangOf(3), spread(corev1.LabelHostname, corev1.DoNotSchedule))
	if s.pass(5 * time.Minute); train.ready < 3 {
		t.Errorf("%d members are Ready", train.ready)
	}
	s.end()
}

func TestAGangSpreadsOverNoMoreZonesThanALimitHasNodesFor(t *testing.T) {
	for _, running := range []int32{0, 1} {
		t.Run(fmt.Sprint(running, " nodes run"), func(t *testing.T) {
			s := staged(t, limit(v1alpha1.ResourceNodes, int(running)+1))
			s.awaitReady(s.deploy("web", running, 1500), 2*time.Minute)
			s.awaitReady(s.deploy("train", 4, 1500, gangOf(4), spread(corev1.LabelTopologyZone, corev1.DoNotSchedule)), 2*time.Minute)
		})
	}
}

func TestPodsThatNeedNoOthersKeepTheirZonesAtALimit(t *testing.T) {
	s := staged(t, limit(corev1.ResourceCPU, 20))
	s.awaitReady(s.deploy("other", 1, 1500), 2*time.Minute)
	web := s.deploy("web", 30, 1100, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule))
	if s.pass(10 * time.Minute); s.zonesOf(web).Len() != len(zones) {
		t.Errorf("the pods run in %v", s.zonesOf(web))
	}
}

func TestAGangIsNotKeptOutByTheRulesOfOneThatCannotStart(t *testing.T) {
	s := staged(t, requirement(corev1.LabelTopologyZone, 0, zones[1:]...))
	s.createApp(appSpec{name: "db", replicas: 3, milliCPU: 1500, firstZone: new(int)}, []trait{gangOf(3), apart(corev1.LabelTopologyZone, "train")})
	s.awaitReady(s.deploy("train", 3, 1500, gangOf(3)), 2*time.Minute)
}

func TestAGangWhoseSpreadNeedsTheNodeThatAQuotaRefusesTriesLessAndLessOften(t *testing.T) {
	s := staged(t)
	s.createApp(appSpec{name: "db", replicas: 1, milliCPU: 1500, firstZone: new(1)}, nil)
	s.awaitReady(s.deploy("web", 1, 3000, selects(corev1.LabelTopologyZone, zones[2])), 2*time.Minute)
	s.quota = 8
	s.deploy("train", 5, 400, gangOf(4), spread(corev1.LabelTopologyZone, corev1.DoNotSchedule))
	s.pass(2 * time.Hour)
	before := s.bill.Launches
	if s.pass(time.Hour); s.bill.Launches-before > 4 {
		t.Errorf("%d instances were launched in the third hour", s.bill.Launches-before)
	}
}
