package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestADrainBuysForASuccessorBesideItsPod(t *testing.T) {
	for _, rule := range []trait{together, apart(corev1.LabelTopologyZone, "")} {
		for _, zone := range zones {
			t.Run(rule.text+" "+zone, func(t *testing.T) {
				s := staged(t, onlyLarge, requirement(corev1.LabelTopologyZone, 0, zone))
				web := s.deploy("web", 1, 1500, rule)
				s.awaitReady(web, 2*time.Minute)
				s.editPool(poolNames[0], []trait{requirement(corev1.LabelTopologyZone, 0, zones...)})
				s.pass(time.Minute)
				old := s.Claims.All()[0]
				s.doom(old)
				if s.awaitGone(old, 3*time.Minute); s.bill.Outages > 0 || s.bill.Launches != 2 || web.ready != 1 {
					t.Errorf("%d pods are Ready, after %d outages and %d launches", web.ready, s.bill.Outages, s.bill.Launches)
				}
			})
		}
	}
}

func TestADrainDoesNotWaitForASuccessorThatCannotRunBesideItsPod(t *testing.T) {
	s := staged(t, onlyLarge)
	web := s.deploy("web", 3, 1500, apart(corev1.LabelTopologyZone, ""))
	s.awaitReady(web, 2*time.Minute)
	old := s.Claims.All()[0]
	s.doom(old)
	s.awaitGone(old, 2*time.Minute)
	s.awaitReady(web, 2*time.Minute)
	s.end()
}

func TestAMoveAllowsForAPodThatBecomesReadyMeanwhile(t *testing.T) {
	for _, replicas := range []int32{1, 3} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			s := staged(t, onlyLarge)
			web := s.deploy("web", replicas, 1500, apart(corev1.LabelTopologyZone, ""))
			for s.running(web) < int(replicas) {
				s.pass(time.Second)
			}
			old := s.Claims.Get(s.podsOf(web)[0].Spec.NodeName)
			for _, pod := range s.podsOf(web) {
				if pod.Status.Conditions == nil || pod.Status.Conditions[0].Status != corev1.ConditionTrue {
					old = s.Claims.Get(pod.Spec.NodeName)
				}
			}
			s.expire(old)
			s.awaitGone(old, 4*time.Minute)
			s.end()
		})
	}
}

func TestADrainKeepsToTheOrderOfTheMoveThatItInterrupts(t *testing.T) {
	s := staged(t, onlyLarge)
	web := s.deploy("web", 3, 1500, apart(corev1.LabelTopologyZone, ""))
	s.awaitReady(web, 2*time.Minute)
	old := s.Claims.All()[0]
	s.expire(old)
	for s.Claims.Get(old.Name).Spec.Move == nil {
		s.pass(time.Second)
	}
	s.doom(s.Claims.Get(old.Name))
	if s.awaitGone(old, 2*time.Minute); web.ready != 3 || s.bill.Launches != 4 {
		t.Errorf("%d pods are Ready after %d launches", web.ready, s.bill.Launches)
	}
}

func TestNoSeatWaitsForAPodWhoseDrainIsStuck(t *testing.T) {
	s := staged(t, onlyLarge, requirement(corev1.LabelTopologyZone, 0, zones[0]))
	s.createApp(appSpec{name: "pinned", replicas: 1, milliCPU: 1500, completions: 1, runs: 48 * time.Hour},
		[]trait{annotated(v1alpha1.AnnotationDoNotDisrupt, "true")})
	s.pass(2 * time.Minute)
	s.doom(s.Claims.All()[0])
	web := s.deploy("web", 1, 1500, apart(corev1.LabelTopologyZone, "pinned"))
	s.pass(10 * time.Minute)
	s.editPool(poolNames[0], []trait{requirement(corev1.LabelTopologyZone, 0, zones...)})
	s.awaitReady(web, 2*time.Minute)
}

func TestAVictimsSuccessorKeepsOutOfTheZoneThatIsBeingCleared(t *testing.T) {
	s := staged(t, onlyLarge, requirement(corev1.LabelTopologyZone, 0, zones[0]),
		trait{pool: func(spec *v1alpha1.NodePoolSpec) { spec.Disruption.ConsolidateAfter = v1alpha1.Never }})
	filler := s.deploy("filler", 3, 1500)
	s.awaitReady(filler, 2*time.Minute)
	s.scale(filler, 0)
	s.awaitReady(s.deploy("web", 1, 400), time.Minute)
	s.awaitReady(s.deploy("urgent", 1, 400, priority(1000), apart(corev1.LabelTopologyZone, "web")), time.Minute)
	if s.pass(10 * time.Minute); s.preempted > 2 {
		t.Errorf("%d pods were preempted", s.preempted)
	}
}
