package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
)

func (s stage) expectEvictions(want int) {
	s.t.Helper()
	if s.bill.Evictions != want {
		s.t.Errorf("%d pods were evicted, want %d", s.bill.Evictions, want)
	}
}

func TestAGangPreemptsNoProtectedPod(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	s.deploy("pinned", 1, 1500, annotated(v1alpha1.AnnotationDoNotDisrupt, "true"))
	s.awaitReady(s.deploy("web", 1, 1500), 2*time.Minute)
	s.deploy("train", 2, 1500, gangOf(2), priority(1000))
	s.pass(10 * time.Minute)
	s.expectEvictions(0)
	s.end()
}

func TestAGangThatOnlyAZoneWideRuleKeepsOutHoldsNobodyUp(t *testing.T) {
	for name, traits := range map[string][]trait{"on the same types": nil, "on others": {withGPU}} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, requirement(corev1.LabelTopologyZone, 0, zones[0]), neverConsolidates)
			s.awaitReady(s.deploy("web", 1, 1500), 3*time.Minute)
			s.deploy("train", 2, 1500, append(traits, gangOf(2), priority(1000), apart(corev1.LabelTopologyZone, "web"))...)
			s.pass(time.Minute)
			s.awaitReady(s.deploy("later", 1, 1500), 3*time.Minute)
			s.pass(time.Hour)
			s.expectEvictions(0)
		})
	}
}

func TestAKeptLimitHoldsBackOnlyWhatCountsAgainstIt(t *testing.T) {
	s := staged(t, limit(ec2.ResourceNVIDIAGPU, 1), limit(corev1.ResourceCPU, 1000))
	s.createApp(appSpec{name: "job", replicas: 1, milliCPU: 3000, completions: 1, runs: 48 * time.Hour},
		[]trait{withGPU, selects(corev1.LabelTopologyZone, zones[0])})
	s.pass(4 * time.Minute)
	s.deploy("infer", 1, 1500, withGPU, priority(1000), selects(corev1.LabelTopologyZone, zones[1]))
	s.pass(time.Minute)
	s.awaitReady(s.deploy("web", 2, 1500), 3*time.Minute)
}

func TestAGangPreemptsNoBystander(t *testing.T) {
	s := staged(t, requirement(corev1.LabelInstanceTypeStable, 0, "g4dn.xlarge"), limit(v1alpha1.ResourceNodes, 2))
	s.awaitReady(s.deploy("holder", 2, 200, withGPU), 4*time.Minute)
	s.awaitReady(s.deploy("web", 10, 100), 4*time.Minute)
	s.awaitReady(s.deploy("train", 2, 200, withGPU, gangOf(2), priority(1000)), 3*time.Minute)
	s.expectEvictions(2)
}

func TestAGangPreemptsAnotherLast(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 5))
	low := s.deploy("low", 3, 1500, gangOf(3))
	s.awaitReady(low, 4*time.Minute)
	s.awaitReady(s.deploy("web", 2, 1500), 4*time.Minute)
	s.awaitReady(s.deploy("train", 2, 1500, gangOf(2), priority(1000)), 3*time.Minute)
	if s.expectEvictions(2); low.ready != 3 {
		t.Errorf("%d members of the other gang run", low.ready)
	}
}

func TestAGangPreemptsOnlyOnceItsNewNodesAreUp(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
	s.quota = 4
	web := s.deploy("web", 2, 1500)
	s.awaitReady(web, 4*time.Minute)
	train := s.deploy("train", 3, 1500, gangOf(3), priority(1000))
	s.pass(2 * time.Hour)
	s.expectEvictions(0)
	s.awaitReady(web, time.Second)
	s.quota = 6
	s.awaitReady(train, 32*time.Minute)
	s.expectEvictions(2)
}

func TestAGangThatMustBuyAndPreemptRecoversFromAFailedLaunch(t *testing.T) {
	for _, failure := range []string{v1alpha1.ReasonNotPermitted, v1alpha1.ReasonInstanceDied, v1alpha1.ReasonTaintStayed} {
		t.Run(failure, func(t *testing.T) {
			s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 4))
			s.awaitReady(s.deploy("web", 1, 1500), 4*time.Minute)
			s.spoilNext = failure
			s.awaitReady(s.deploy("train", 4, 1500, gangOf(4), priority(1000)), 22*time.Minute)
			s.expectEvictions(1)
			s.end()
		})
	}
}

func TestHopelessGangsDoNotTakeEveryTurn(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	s.awaitReady(s.deploy("web", 2, 1500), 4*time.Minute)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.deploy(name, 3, 1500, gangOf(3), priority(2000))
	}
	s.awaitReady(s.deploy("train", 2, 1500, gangOf(2), priority(1000)), 3*time.Minute)
}

func TestABudgetIsSpentOnTheNodeThatAGangNeeds(t *testing.T) {
	for _, zone := range zones[:2] {
		t.Run(zone, func(t *testing.T) {
			s := staged(t, onlyLarge, requirement(corev1.LabelTopologyZone, 0, zones[:2]...), limit(v1alpha1.ResourceNodes, 2))
			s.awaitReady(s.deploy("web", 2, 1500, guarded(1), apart(corev1.LabelTopologyZone, "")), 4*time.Minute)
			s.awaitReady(s.deploy("train", 2, 700, gangOf(2), priority(1000), selects(corev1.LabelTopologyZone, zone)), 3*time.Minute)
			s.expectEvictions(1)
		})
	}
}

func TestRoomIsKeptInAPoolWhoseBudgetLetsItBeUsed(t *testing.T) {
	s := staged(t, limit(v1alpha1.ResourceNodes, 2), budgetOf("0"))
	s.createPool(poolNames[1], []trait{limit(v1alpha1.ResourceNodes, 2)})
	s.createApp(appSpec{name: "stream", replicas: 9, milliCPU: 400, completions: endless, runs: 100 * time.Second},
		[]trait{apart(corev1.LabelHostname, "")})
	s.pass(5 * time.Minute)
	s.awaitReady(s.deploy("web", 1, 3000, priority(1000)), 8*time.Minute)
}

func TestJobsGiveUpANodeThatKeepsAPodOffTheLastOneOfItsZone(t *testing.T) {
	s := staged(t, onlyLarge)
	s.createApp(appSpec{name: "db", replicas: 3, milliCPU: 400, firstZone: new(int)},
		[]trait{spread(corev1.LabelHostname, corev1.DoNotSchedule), priority(1000), annotated(v1alpha1.AnnotationDoNotDisrupt, "true")})
	db := s.apps["db"]
	s.awaitReady(db, 3*time.Minute)
	s.editPool(poolNames[0], []trait{requirement(corev1.LabelTopologyZone, 0, zones[2])})
	s.createApp(appSpec{name: "stream", replicas: 1, milliCPU: 1600, completions: endless, runs: 100 * time.Second}, nil)
	s.pass(3 * time.Minute)
	s.scale(db, 4)
	s.awaitReady(db, 6*time.Minute)
}

func TestAGangOfTwoRolesBuysAndPreemptsOnce(t *testing.T) {
	for _, heads := range []int32{1, 2} {
		for _, milliCPU := range []int64{1400, 1600} {
			t.Run(fmt.Sprint(heads, "x", milliCPU), func(t *testing.T) {
				s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
				s.awaitReady(s.deploy("web", 1, 1500), 4*time.Minute)
				s.deploy("head", heads, milliCPU, priority(1000), trait{app: func(a *app) { a.minMember = 3 }})
				workers := s.deploy("work", 3-heads, 1500, priority(1000), trait{app: func(a *app) { a.template.Labels[gang.Label] = "head" }})
				s.awaitReady(workers, 3*time.Minute)
				if s.expectEvictions(1); s.bill.Launches != 3 {
					t.Errorf("%d instances were launched", s.bill.Launches)
				}
			})
		}
	}
}

func TestAGangEvictsNobodyWhileANodeThatItCountsOnIsStarting(t *testing.T) {
	s := staged(t, onlyLarge, static(1))
	s.awaitReady(s.deploy("web", 1, 1500), 4*time.Minute)
	s.spoilNext = v1alpha1.ReasonNeverJoined
	s.editPool(poolNames[0], []trait{static(2)})
	s.pass(5 * time.Second)
	train := s.deploy("train", 2, 1500, gangOf(2), priority(1000))
	s.pass(5 * time.Minute)
	s.expectEvictions(0)
	s.awaitReady(train, 20*time.Minute)
}

func TestAGangKeepsItsNewNodesWhileItsEvictionsAreSlowToShow(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
	s.awaitReady(s.deploy("web", 1, 1500), 4*time.Minute)
	train := s.deploy("train", 3, 1500, gangOf(3), priority(1000))
	s.pass(5 * time.Second)
	for s.Pods.lag(); s.bill.Evictions == 0 && s.Elapsed() < 10*time.Minute; {
		s.pass(time.Second)
	}
	s.pass(22 * time.Second)
	s.Pods.catchUp()
	s.awaitReady(train, time.Minute)
	if s.expectEvictions(1); s.bill.Launches != 3 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
}

func TestAGangsNewNodesDoNotStandIdleWhileAVictimTakesLongToStop(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
	s.awaitReady(s.deploy("web", 1, 1500, trait{app: func(a *app) {
		a.template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		a.template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1800}}}
	}}), 2*time.Minute)
	train := s.deploy("train", 3, 1500, gangOf(3), priority(1000))
	if s.pass(15 * time.Minute); len(s.Claims.All()) != 1 {
		t.Errorf("%d nodes run while the victim stops", len(s.Claims.All()))
	}
	s.awaitReady(train, 25*time.Minute)
	s.expectEvictions(1)
}
