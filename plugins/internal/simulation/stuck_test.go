package simulation

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestNoDrainStartsThatCannotFinish(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	web := s.deploy("web", 4, 800, guarded(1))
	s.awaitReady(web, 2*time.Minute)
	s.expire(s.Claims.All()[0])
	s.pass(10 * time.Minute)
	rolling := meta.FindStatusCondition(s.NodePools.All()[0].Status.Conditions, v1alpha1.ConditionRolling)
	if s.bill.Evictions > 0 || rolling == nil || !strings.Contains(rolling.Message, "raise spec.limits.nodes") {
		t.Errorf("%d pods were evicted, and the pool says %v", s.bill.Evictions, rolling)
	}
	s.editPool(poolNames[0], []trait{limit(v1alpha1.ResourceNodes, 3)})
	s.end()
}

func TestADrainByHandBorrowsItsOwnShareOfTheLimit(t *testing.T) {
	for name, pool := range map[string][]trait{"dynamic": nil, "static": {static(2)}} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, append(pool, onlyLarge, limit(v1alpha1.ResourceNodes, 2))...)
			web := s.deploy("web", 4, 800, guarded(1))
			s.awaitReady(web, 2*time.Minute)
			deleted := s.Claims.All()[0]
			s.doom(deleted)
			if s.pass(5 * time.Minute); s.Claims.Get(deleted.Name) != nil || web.ready != 4 || len(s.Claims.All()) != 2 {
				t.Errorf("%d pods are Ready on %d nodes", web.ready, len(s.Claims.All()))
			}
			s.end()
		})
	}
}

func TestPodsAndReplacementsTakeALimitFromHeadroom(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	web := s.deploy("web", 2, 800, selects(corev1.LabelTopologyZone, zones[0]))
	s.keepHeadroom(web, 12)
	s.pass(3 * time.Minute)
	s.changeImage()
	s.pass(20 * time.Minute)
	for _, claim := range s.Claims.All() {
		if s.outdated[claim.Name] {
			t.Errorf("node %s has not been replaced", claim.Name)
		}
	}
	s.scale(web, 0)
	s.pass(time.Minute)
	s.awaitReady(s.deploy("db", 1, 800, selects(corev1.LabelTopologyZone, zones[2])), 3*time.Minute)
	s.end()
}

func TestAStaticPoolsNodesAreChosenForItsPods(t *testing.T) {
	s := staged(t, onlyLarge, static(2))
	s.pass(2 * time.Minute)
	s.createApp(appSpec{name: "db", replicas: 1, milliCPU: 800, firstZone: new(2)}, nil)
	s.awaitReady(s.apps["db"], 3*time.Minute)
	before := s.bill.Launches
	s.setHealth(s.podsOf(s.apps["db"])[0].Spec.NodeName, corev1.ConditionUnknown)
	if s.awaitReady(s.apps["db"], 35*time.Minute); s.bill.Launches != before+1 {
		t.Errorf("%d nodes were bought in place of one", s.bill.Launches-before)
	}
	s.end()
}

func TestMinValuesRefusesOnlyThePodsThatConflictWithIt(t *testing.T) {
	s := staged(t, requirement(corev1.LabelTopologyZone, 2, zones...))
	strict := s.deploy("strict", 3, 400, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule), selects(corev1.LabelInstanceTypeStable, "c5.xlarge"))
	s.pass(5 * time.Second)
	s.expectTold(strict, "minValues")
	loose, plain := s.deploy("loose", 3, 400, spread(corev1.LabelTopologyZone, corev1.ScheduleAnyway)), s.deploy("plain", 2, 400)
	s.awaitReady(loose, 2*time.Minute)
	s.awaitReady(plain, time.Second)
	s.end()
}

func TestTheBootingNodesOfADeletedPoolAreCancelled(t *testing.T) {
	s := staged(t)
	s.deploy("web", 2, 800)
	s.pass(10 * time.Second)
	s.fail(s.NodePools.delete(poolNames[0]))
	if s.pass(5 * time.Second); s.bill.Launches == 0 || len(s.Claims.All())+len(s.NodePools.All()) > 0 {
		t.Errorf("after %d launches, %d claims and %d pools are left", s.bill.Launches, len(s.Claims.All()), len(s.NodePools.All()))
	}
}

func TestOnlyAnEditThatCouldMendAFailureEndsThePause(t *testing.T) {
	s := staged(t, onlyLarge)
	s.spoilAll = v1alpha1.ReasonNotPermitted
	web := s.deploy("web", 1, 800)
	for i := range 20 {
		s.pass(20 * time.Second)
		s.editPool(poolNames[0], []trait{limit(corev1.ResourceCPU, 10+i)})
	}
	if failures := s.NodePools.All()[0].Status.Breakers[0].Failures; failures != 8 {
		t.Errorf("the breaker counts %d failures", failures)
	}
	s.spoilAll = ""
	s.changeImage()
	s.awaitReady(web, 90*time.Second)
}

func TestALaggingWatchDoesNotMakeTheEngineSpin(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	s.pass(time.Minute)
	pools := s.byResource[v1alpha1.SchemeGroupVersion.WithResource("nodepools")]
	pools.lag()
	s.editPool(poolNames[0], []trait{limit(v1alpha1.ResourceNodes, 3)})
	web := s.deploy("web", 1, 800)
	s.pass(2 * time.Minute)
	pools.catchUp()
	s.awaitReady(web, 2*time.Minute)
	s.end()
}

func TestRoomIsFreedLessAndLessOftenForPodsThatCannotUseIt(t *testing.T) {
	for name, pool := range map[string]trait{"static": static(2), "headroom": limit(v1alpha1.ResourceNodes, 2)} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, onlyLarge, pool)
			lacking := v1alpha1.ClaimOffering{Zone: zones[2]}
			s.lacking[lacking]++
			if web := s.deploy("web", 1, 1500); name == "headroom" {
				s.keepHeadroom(web, 1)
			}
			s.pass(3 * time.Minute)
			s.createApp(appSpec{name: "db", replicas: 1, milliCPU: 800, firstZone: new(2)}, nil)
			if s.pass(2 * time.Hour); s.bill.Launches > 10 {
				t.Errorf("%d instances were launched", s.bill.Launches)
			}
			s.lacking[lacking]--
			s.awaitReady(s.apps["db"], 35*time.Minute)
		})
	}
}

func TestRoomIsFreedLessAndLessOftenForAReplacementThatFails(t *testing.T) {
	s := staged(t, limit(v1alpha1.ResourceNodes, 2), requirement(corev1.LabelInstanceTypeStable, 0, "m5.large", "m5.2xlarge"))
	big := s.deploy("big", 1, 7000)
	s.awaitReady(big, 2*time.Minute)
	s.keepHeadroom(s.deploy("web", 0, 1500), 1)
	s.pass(3 * time.Minute)
	s.quota = 10
	s.expire(s.Claims.Get(s.podsOf(big)[0].Spec.NodeName))
	if s.pass(3 * time.Hour); s.bill.Launches < 4 || s.bill.Launches > 12 || s.bill.Outages > 0 {
		t.Errorf("%d instances were launched, and there were %d outages", s.bill.Launches, s.bill.Outages)
	}
}

func TestADrainByHandEndsBesideAReplicaThatNeverFitted(t *testing.T) {
	s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2))
	web := s.deploy("web", 5, 800, guarded(2))
	s.pass(4 * time.Minute)
	deleted := s.Claims.All()[0]
	s.doom(deleted)
	if s.pass(10 * time.Minute); s.Claims.Get(deleted.Name) != nil || web.ready != 4 {
		t.Errorf("%d pods are Ready on %d nodes", web.ready, len(s.Claims.All()))
	}
}

func TestTheLastNodeGoesToTheMostImportantPodsWhateverOthersRules(t *testing.T) {
	for name, pool := range map[string]trait{"static": static(1), "limited": limit(v1alpha1.ResourceNodes, 1)} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, pool)
			s.deploy("apart", 3, 3000, apart(corev1.LabelTopologyZone, ""))
			s.awaitReady(s.deploy("web", 2, 3000, priority(100000)), 3*time.Minute)
		})
	}
}

func TestHeadroomKeepsItsNodesWhenTheirReplacementFails(t *testing.T) {
	s := staged(t, onlyLarge)
	web := s.deploy("web", 0, 1500)
	s.keepHeadroom(web, 1)
	s.pass(3 * time.Minute)
	old := s.Claims.All()[0]
	s.spoilAll = v1alpha1.ReasonNotPermitted
	s.expire(old)
	if s.pass(2 * time.Minute); s.Claims.Get(old.Name) == nil {
		t.Error("the node went without a replacement")
	}
	s.spoilAll = ""
	s.end()
}

func TestAStaticPoolWaitsForTheShareOfTheNodeThatItGivesUp(t *testing.T) {
	s := staged(t, static(1), limit(corev1.ResourceCPU, 9))
	s.pass(2 * time.Minute)
	if s.awaitReady(s.deploy("web", 1, 6000), 3*time.Minute); s.bill.Launches != 2 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
}

func TestHeadroomThatFitsNowhereElseKeepsNoExpiredNode(t *testing.T) {
	s := staged(t)
	web := s.deploy("web", 2, 3000, apart(corev1.LabelTopologyZone, ""))
	s.keepHeadroom(web, 3)
	s.pass(2 * time.Minute)
	for _, claim := range s.Claims.All() {
		s.expire(claim)
	}
	s.end()
}

func TestAStuckDrainKeepsNoRoomFromPodsThatExist(t *testing.T) {
	for name, zone := range map[string]string{"its room": zones[0], "its share of the limit": zones[1]} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 2), budgetOf("100%"))
			pinned := s.deploy("pinned", 1, 1500, annotated(v1alpha1.AnnotationDoNotDisrupt, "true"),
				selects(corev1.LabelTopologyZone, zones[0]))
			s.awaitReady(pinned, 2*time.Minute)
			s.doom(s.Claims.All()[0])
			s.pass(time.Minute)
			web := s.deploy("web", 1, 1500, selects(corev1.LabelTopologyZone, zone))
			if s.pass(3 * time.Minute); web.ready > 0 {
				t.Error("a drain that has only just begun has lost its successor's seat")
			}
			s.awaitReady(web, 4*time.Minute)
			s.end()
		})
	}
}

func TestAStaticPoolsNodeSuitsPodsWhateverTheirNeighboursRules(t *testing.T) {
	s := staged(t, static(3), requirement(corev1.LabelInstanceTypeStable, 2, instanceTypes...))
	s.deploy("db", 2, 3000)
	s.createApp(appSpec{name: "job", replicas: 3, milliCPU: 3000, completions: 6, runs: 4 * time.Minute}, nil)
	s.deploy("apart", 3, 3000, apart(corev1.LabelTopologyZone, "db"))
	s.pass(10 * time.Second)
	s.deploy("web", 2, 3000)
	s.pass(75 * time.Second)
	for _, claim := range s.Claims.All() {
		s.expire(claim)
	}
	s.end()
}

func TestJobsOfALowerPriorityGiveUpANodeThatUpsetsASpread(t *testing.T) {
	s := staged(t, limit(corev1.ResourceCPU, 4))
	s.createApp(appSpec{name: "early", replicas: 2, milliCPU: 800, completions: 3, runs: 4 * time.Minute}, nil)
	s.pass(3 * time.Second)
	s.createApp(appSpec{name: "urgent", replicas: 12, milliCPU: 800, completions: endless, runs: 100 * time.Second},
		[]trait{spread(corev1.LabelTopologyZone, corev1.DoNotSchedule), together, priority(100000)})
	s.pass(time.Second)
	s.createApp(appSpec{name: "late", replicas: 5, milliCPU: 800, completions: 7, runs: 4 * time.Minute}, nil)
	s.end()
}

func TestHeadroomDoesNotKeepJobsOnANodeWhoseShareIsNeeded(t *testing.T) {
	s := staged(t, requirement(corev1.LabelInstanceTypeStable, 0, "m5.xlarge"), limit(v1alpha1.ResourceNodes, 1))
	s.createApp(appSpec{name: "stream", replicas: 4, milliCPU: 1500, completions: endless, runs: 100 * time.Second},
		[]trait{selects(corev1.LabelTopologyZone, zones[0])})
	s.pass(2 * time.Minute)
	s.keepHeadroom(s.deploy("spare", 0, 400), 1)
	s.pass(10 * time.Second)
	s.awaitReady(s.deploy("db", 1, 1500, priority(1000), selects(corev1.LabelTopologyZone, zones[1])), 5*time.Minute)
}

func TestALimitThatLeavesTooFewTypesForMinValuesIsNamed(t *testing.T) {
	s := staged(t, requirement(corev1.LabelInstanceTypeStable, 2, instanceTypes...), limit(corev1.ResourceCPU, 2))
	web := s.deploy("web", 1, 400)
	s.pass(5 * time.Second)
	s.expectTold(web, v1alpha1.ReasonLimitReached)
}

func TestAReplicaThatFitsNowhereDoesNotSpoilTheMoveOfAnother(t *testing.T) {
	s := staged(t)
	s.deploy("db", 3, 1500, apart(corev1.LabelTopologyZone, ""))
	s.pass(2 * time.Minute)
	web := s.deploy("web", 2, 3000, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule), together)
	s.pass(2 * time.Minute)
	for _, pod := range s.podsOf(web) {
		if claim := s.Claims.Get(pod.Spec.NodeName); claim != nil {
			s.expire(claim)
		}
	}
	before := s.bill.Launches
	if s.pass(30 * time.Minute); s.bill.Launches > before+1 {
		t.Errorf("%d instances were launched in place of one", s.bill.Launches-before)
	}
	s.end()
}

func TestAStaticPoolsNodeSuitsPodsThatASharedLimitLeavesNoOther(t *testing.T) {
	s := staged(t, static(1))
	s.createPool(poolNames[1], nil)
	s.limitAllPools(limit(v1alpha1.ResourceNodes, 1))
	s.pass(2 * time.Minute)
	s.awaitReady(s.deploy("web", 1, 6000), 3*time.Minute)
	s.end()
}

func TestAFreshDrainTakesTheSeatOfAStuckOneOfTheSameWorkload(t *testing.T) {
	for first := range 2 {
		t.Run(strconv.Itoa(first), func(t *testing.T) {
			s := staged(t, onlyLarge, limit(v1alpha1.ResourceNodes, 3))
			s.awaitReady(s.deploy("web", 2, 1500, annotated(v1alpha1.AnnotationDoNotDisrupt, "true")), 2*time.Minute)
			claims := s.Claims.All()
			s.doom(claims[first])
			s.pass(6 * time.Minute)
			s.doom(claims[1-first])
			s.pass(2 * time.Minute)
		})
	}
}

func TestAStaticPoolGivesUpSeveralSmallNodesForALargeOne(t *testing.T) {
	s := staged(t, static(2), limit(corev1.ResourceCPU, 4))
	s.pass(2 * time.Minute)
	if s.awaitReady(s.deploy("web", 1, 3000), 3*time.Minute); s.bill.Launches != 3 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
	s.end()
}

func TestAStaticPoolsIdleNodesAreReplacedForThePodsOfANodeThatHasToGo(t *testing.T) {
	for name, replicas := range map[string]int32{"one": 1, "two": 2} {
		t.Run(name, func(t *testing.T) {
			s := staged(t)
			s.createPool(poolNames[1], []trait{static(3)})
			s.pass(2 * time.Minute)
			web := s.deploy("web", replicas, 6000)
			s.awaitReady(web, 2*time.Minute)
			before := s.bill.Launches
			s.fail(s.NodePools.delete(poolNames[0]))
			s.pass(15 * time.Minute)
			if left, bought := len(s.claimsOf(poolNames[0])), s.bill.Launches-before; left > 0 || bought != int(replicas) || s.bill.Outages > 0 {
				t.Errorf("%d nodes are left, after %d launches and %d outages", left, bought, s.bill.Outages)
			}
			s.end()
		})
	}
}

func TestAPoolThatIsDeletedDuringItsFirstPurchaseGetsNoNode(t *testing.T) {
	s := staged(t)
	s.pass(time.Minute)
	pools := s.byResource[v1alpha1.SchemeGroupVersion.WithResource("nodepools")]
	pools.lag()
	s.fail(s.NodePools.delete(poolNames[0]))
	s.deploy("web", 1, 800)
	if s.pass(10 * time.Second); s.bill.Launches > 0 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
}

func TestTheBootingNodesOfAPoolThatHasVanishedAreCancelled(t *testing.T) {
	s := staged(t)
	s.deploy("web", 2, 800)
	s.pass(10 * time.Second)
	s.NodePools.remove(s.NodePools.Get(poolNames[0]))
	if s.pass(5 * time.Second); s.bill.Launches == 0 || len(s.Claims.All()) > 0 {
		t.Errorf("after %d launches, %d claims are left", s.bill.Launches, len(s.Claims.All()))
	}
}

func TestHeadroomBuysNothingForAMoveThatIsAboutToBeDropped(t *testing.T) {
	s := staged(t, requirement(corev1.LabelInstanceTypeStable, 0, "m5.large", "c5.xlarge"))
	web := s.deploy("web", 2, 800)
	s.awaitReady(web, 2*time.Minute)
	s.scale(web, 3)
	s.keepHeadroom(web, 1)
	s.quota = 6
	if s.pass(2 * time.Hour); s.bill.Launches != 2 {
		t.Errorf("%d instances were launched", s.bill.Launches)
	}
}

func TestNoMoveDrivesHeadroomOffItsNode(t *testing.T) {
	for name, deploy := range map[string]func(stage){
		"by anti-affinity": func(s stage) {
			s.keepHeadroom(s.deploy("spare", 0, 3000), 1)
			s.deploy("web", 2, 400, apart(corev1.LabelHostname, "spare"))
		},
		"by a spread": func(s stage) {
			// Its node has no room for the others, and so keeps the spread at one to a node.
			s.deploy("full", 1, 1500, annotated(v1alpha1.AnnotationDoNotDisrupt, "true"))
			s.awaitReady(s.deploy("web", 2, 800, spread(corev1.LabelHostname, corev1.DoNotSchedule)), 2*time.Minute)
			s.keepHeadroom(s.apps["web"], 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, requirement(corev1.LabelInstanceTypeStable, 0, "m5.large", "c5.xlarge"))
			deploy(s)
			if s.pass(time.Hour); s.bill.Evictions > 2 {
				t.Errorf("%d pods were evicted, and %d instances launched", s.bill.Evictions, s.bill.Launches)
			}
			s.end()
		})
	}
}

func TestAJobThatComesWhileAnEmptyNodeIsJudgedKeepsIt(t *testing.T) {
	for _, delay := range []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second} {
		t.Run(delay.String(), func(t *testing.T) {
			s := staged(t, onlyLarge, static(1), limit(v1alpha1.ResourceNodes, 1))
			s.pass(3 * time.Minute)
			s.slowdowns++
			s.expire(s.Claims.All()[0])
			s.pass(delay)
			s.createApp(appSpec{name: "job", replicas: 1, milliCPU: 800, completions: 1, runs: time.Minute}, nil)
			s.end()
		})
	}
}

func TestPodsAreNotRefusedWithNeighboursWhoseRulesCannotHold(t *testing.T) {
	for name, own := range map[string][]trait{"no rule": nil, "a rule about nodes": {spread(corev1.LabelHostname, corev1.DoNotSchedule)}} {
		t.Run(name, func(t *testing.T) {
			s := staged(t, requirement(corev1.LabelTopologyZone, 2, zones...))
			s.deploy("strict", 3, 400, spread(corev1.LabelTopologyZone, corev1.DoNotSchedule), together)
			s.createApp(appSpec{name: "plain", replicas: 12, milliCPU: 800, completions: 12, runs: time.Hour}, own)
			s.awaitReady(s.apps["plain"], 2*time.Minute)
		})
	}
}

func TestARollGoesOnUnderAQuotaThatLeavesRoomForOneNode(t *testing.T) {
	s := staged(t, onlyLarge, budgetOf("50%"))
	s.awaitReady(s.deploy("web", 6, 1500), 2*time.Minute)
	s.quota = 14
	s.changeImage()
	s.pass(time.Hour)
	if slices.ContainsFunc(s.Claims.All(), func(claim *v1alpha1.NodeClaim) bool { return s.outdated[claim.Name] }) {
		t.Errorf("the roll has not ended after %d launches", s.bill.Launches)
	}
}

func TestAnEmptyNodeThatIsDownGivesUpItsShareOfALimit(t *testing.T) {
	s := staged(t, limit(v1alpha1.ResourceNodes, 1), neverConsolidates)
	old := s.deploy("old", 1, 1500)
	s.awaitReady(old, 2*time.Minute)
	s.deleteApp(old)
	s.pass(time.Minute)
	s.setHealth(s.Claims.All()[0].Name, corev1.ConditionUnknown)
	s.awaitReady(s.deploy("web", 1, 1500), 3*time.Minute)
	s.end()
}
