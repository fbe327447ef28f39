package simulation_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bill"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/simulation"
)

func poolBuying(capacityTypes string) string {
	return `
apiVersion: mortise.dev/v1alpha1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {team: web}}]
  securityGroupSelectorTerms: [{tags: {team: web}}]
---
apiVersion: mortise.dev/v1alpha1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [` + capacityTypes + `]}]
`
}

func commitmentTo(family, dollars, more string) string {
	return fmt.Sprintf(`---
apiVersion: mortise.dev/v1alpha1
kind: Commitment
metadata: {name: %s}
spec:
  requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [%[1]s]}]
  hourlyListCost: %q
  %s
`, family, dollars, more)
}

// pricedCluster is a simulation that a test steps through.
type pricedCluster struct {
	*simulation.Cluster
	t *testing.T
}

func startPriced(t *testing.T, config simulation.Config) pricedCluster {
	t.Helper()
	c, err := simulation.New(quiet(t), config)
	if err != nil {
		t.Fatal(err)
	}
	return pricedCluster{c, t}
}

// scale gives a workload so many pods, each of which needs an xlarge to itself.
func (c pricedCluster) scale(name string, replicas int32) {
	c.Apply(timeline.Row{Name: name, Replicas: replicas, MilliCPU: 3000, MemoryMiB: 1024})
}

func (c pricedCluster) runUntil(at time.Duration) {
	c.t.Helper()
	if err := c.RunUntil(at); err != nil {
		c.t.Fatal(err)
	}
}

func (c pricedCluster) expectAt(at time.Duration, want map[string]int, launches int) {
	c.t.Helper()
	c.runUntil(at)
	got := map[string]int{}
	for _, claim := range c.Claims.All() {
		got[claim.Status.InstanceType+" "+string(claim.Status.CapacityType)]++
	}
	if !maps.Equal(got, want) || c.Bill().Launches != launches {
		c.t.Fatalf("After %s there are %v from %d launches, want %v from %d", at, got, c.Bill().Launches, want, launches)
	}
}

func (c pricedCluster) expectStatus(state v1alpha1.CommitmentState, used v1alpha1.Price) {
	c.t.Helper()
	if got := c.API.Commitments.All()[0].Status; got.State != state || got.UsedHourlyListCost != used {
		c.t.Errorf("The status is %+v, want %s and %s", got, state, used)
	}
}

func TestACommitmentIsUsedUpToItsQuantityAndUntilItExpires(t *testing.T) {
	setup := poolBuying("on-demand, spot") + commitmentTo("m6i", "0.384", `expires: "2026-01-07T00:00:00Z"`)
	c := startPriced(t, configOf(t, setup, "m6i.xlarge", "m6a.xlarge"))
	c.scale("web", 5)
	steady := map[string]int{"m6i.xlarge on-demand": 2, "m6a.xlarge spot": 3}
	c.expectAt(time.Hour, steady, 5)
	c.expectStatus(v1alpha1.CommitmentUsed, 384_000)
	c.expectAt(47*time.Hour, steady, 5)
	if run := c.Bill(); run.CoveredDollars < 0.999*run.CommittedDollars || run.Dollars > 47*3*0.06912 || run.Dollars < 46*3*0.06912 {
		t.Errorf("The bill is $%.3f, with $%.3f of $%.3f covered", run.Dollars, run.CoveredDollars, run.CommittedDollars)
	}

	c.runUntil(49 * time.Hour)
	c.expectStatus(v1alpha1.CommitmentExpired, 0)
	c.expectAt(50*time.Hour, map[string]int{"m6a.xlarge spot": 5}, 7)
}

func TestPodsMoveOntoACommitmentThatHasBecomeIdle(t *testing.T) {
	for capacityTypes, other := range map[string]string{"on-demand": "m6a.xlarge on-demand", "on-demand, spot": "m6a.xlarge spot"} {
		c := startPriced(t, configOf(t, poolBuying(capacityTypes)+commitmentTo("m6i", "0.384", ""), "m6i.xlarge", "m6a.xlarge"))
		c.scale("first", 2)
		c.expectAt(time.Hour, map[string]int{"m6i.xlarge on-demand": 2}, 2)
		c.scale("second", 4)
		c.expectAt(2*time.Hour, map[string]int{"m6i.xlarge on-demand": 2, other: 4}, 6)
		c.scale("first", 0)
		c.expectAt(72*time.Hour, map[string]int{"m6i.xlarge on-demand": 2, other: 2}, 8)
	}
}

func TestPartOfAnInstanceIsCoveredOnlyWhenThatPays(t *testing.T) {
	// An m6i.xlarge costs 0.192, and an m6a.xlarge 0.1728.
	for dollars, want := range map[string]map[string]int{
		"0.25":  {"m6i.xlarge on-demand": 2, "m6a.xlarge on-demand": 1},
		"0.2":   {"m6i.xlarge on-demand": 1, "m6a.xlarge on-demand": 2},
		"0.1":   {"m6i.xlarge on-demand": 1, "m6a.xlarge on-demand": 2},
		"0.015": {"m6a.xlarge on-demand": 3},
	} {
		c := startPriced(t, configOf(t, poolBuying("on-demand")+commitmentTo("m6i", dollars, ""), "m6i.xlarge", "m6a.xlarge"))
		c.scale("web", 3)
		c.expectAt(48*time.Hour, want, 3)
	}
}

func TestReplicasGetDifferentSpotPoolsAtAboutTheSamePrice(t *testing.T) {
	const oneZone = "}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a]}]\n"
	setup := strings.TrimSuffix(poolBuying("spot"), "}]\n") + oneZone
	c := startPriced(t, configOf(t, setup, "c6a.xlarge", "c5a.xlarge"))
	c.scale("web", 1)
	c.expectAt(time.Hour, map[string]int{"c6a.xlarge spot": 1}, 1)
	c.scale("web", 2)
	c.expectAt(48*time.Hour, map[string]int{"c6a.xlarge spot": 1, "c5a.xlarge spot": 1}, 2)

	c = startPriced(t, configOf(t, setup, "c6a.xlarge", "c6i.xlarge"))
	c.scale("web", 2)
	c.expectAt(time.Hour, map[string]int{"c6a.xlarge spot": 2}, 2)
}

// hosts counts the types and zones that run a workload's pods.
func (c pricedCluster) hosts(name string) int {
	found := map[[2]string]bool{}
	for _, pod := range c.Pods.All() {
		if claim := c.Claims.Get(pod.Spec.NodeName); claim != nil && pod.Labels[timeline.LabelApp] == name {
			found[[2]string{claim.Status.InstanceType, claim.Status.Zone}] = true
		}
	}
	return len(found)
}

func TestReplicasThatFitOneSpotNodeArePartedAtAboutTheSamePrice(t *testing.T) {
	for name, each := range map[string]struct {
		capacityType string
		milliCPU     int64
		want         map[string]int
		hosts        int
	}{
		"two halves cost as much":   {"spot", 1500, map[string]int{"c6a.xlarge spot": 2}, 2},
		"a second node costs twice": {"spot", 100, map[string]int{"c6a.xlarge spot": 1}, 1},
		"on demand":                 {"on-demand", 1500, map[string]int{"c6a.2xlarge on-demand": 1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := startPriced(t, configOf(t, poolBuying(each.capacityType), "c6a.xlarge", "c6a.2xlarge"))
			c.Apply(timeline.Row{Name: "web", Replicas: 4, MilliCPU: each.milliCPU, MemoryMiB: 512})
			if c.expectAt(48*time.Hour, each.want, each.hosts); c.hosts("web") != each.hosts {
				t.Errorf("The replicas are in %d pairs of type and zone, want %d", c.hosts("web"), each.hosts)
			}
		})
	}
}

func TestReplicasAreNotPartedAtTheCostOfALimit(t *testing.T) {
	config := configOf(t, poolBuying("spot"), "c6a.xlarge", "c6a.2xlarge")
	config.Args.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("2")}
	c := startPriced(t, config)
	c.Apply(timeline.Row{Name: "web", Replicas: 4, MilliCPU: 1500, MemoryMiB: 512})
	c.expectAt(time.Hour, map[string]int{"c6a.2xlarge spot": 1}, 1)
}

func TestASecondReplicaTakesFreeRoomInAnotherSpotPool(t *testing.T) {
	c := startPriced(t, configOf(t, poolBuying("spot"), "c6a.xlarge"))
	// The fuller node has the first replica, and packing alone would give it the second.
	c.Apply(timeline.Row{Name: "large", Replicas: 1, MilliCPU: 2900, MemoryMiB: 4800})
	c.Apply(timeline.Row{Name: "web", Replicas: 1, MilliCPU: 300, MemoryMiB: 500})
	c.expectAt(time.Hour, map[string]int{"c6a.xlarge spot": 1}, 1)
	c.Apply(timeline.Row{Name: "small", Replicas: 1, MilliCPU: 900, MemoryMiB: 1500})
	c.expectAt(2*time.Hour, map[string]int{"c6a.xlarge spot": 2}, 2)
	c.Apply(timeline.Row{Name: "web", Replicas: 2, MilliCPU: 300, MemoryMiB: 500})
	if c.expectAt(3*time.Hour, map[string]int{"c6a.xlarge spot": 2}, 2); c.hosts("web") != 2 {
		t.Error("Both replicas are in one spot pool")
	}
}

func TestACommitmentThatGrowthWillUseUpIsKeptForPodsThatSuitIt(t *testing.T) {
	for dollars, want := range map[string]string{"10": "r6a.xlarge", "1000": "m6i.2xlarge"} {
		c := startPriced(t, configOf(t, poolBuying("on-demand")+commitmentTo("m6i", dollars, ""), "m6i.2xlarge", "r6a.xlarge"))
		for i := range 16 {
			c.Apply(timeline.Row{Name: fmt.Sprint("web-", i), Replicas: 1, MilliCPU: 7000, MemoryMiB: 8192})
			if i == 15 {
				c.Apply(timeline.Row{Name: "cache", Replicas: 1, MilliCPU: 1000, MemoryMiB: 26_000})
			}
			c.runUntil(time.Duration(i+1) * 10 * time.Second)
		}
		got := map[string]int{"m6i.2xlarge on-demand": 16}
		got[want+" on-demand"]++
		c.expectAt(165*time.Second, got, 17)
		// The growth does not come, so the idle commitment gets the pod after all.
		c.runUntil(3 * time.Hour)
		paid := c.Bill().Dollars
		if c.runUntil(4 * time.Hour); c.Bill().Dollars > paid {
			t.Errorf("With $%s an hour committed, a node is still paid for on top", dollars)
		}
	}
}

func TestAGrowingPoolBuysLargerNodesWithinACommitment(t *testing.T) {
	c := startPriced(t, configOf(t, poolBuying("on-demand")+commitmentTo("m6i", "10", ""), "m6i.large", "m6i.4xlarge"))
	for i := range 60 {
		c.Apply(timeline.Row{Name: fmt.Sprint("web-", i), Replicas: 1, MilliCPU: 1000, MemoryMiB: 1024})
		c.runUntil(time.Duration(i+1) * 10 * time.Second)
	}
	if run := c.Bill(); run.Launches > 20 || run.Dollars > 0 {
		t.Errorf("60 pods took %d launches, and $%.3f on top", run.Launches, run.Dollars)
	}
}

func TestInterruptionsAreSeededAndAvoided(t *testing.T) {
	spot := simulation.Spot{Rates: []float64{0, 10_000}}
	for spot.RateOf("c6a.xlarge") == 0 || spot.RateOf("c5a.xlarge") > 0 {
		spot.Seed++
	}
	play := func(isBlind, isTold bool) bill.Run {
		config := configOf(t, poolBuying("spot"), "c6a.xlarge", "c5a.xlarge")
		config.Spot = spot
		config.Spot.IsBlind, config.Spot.IsTold = isBlind, isTold
		rows := []timeline.Row{{Name: "web", Replicas: 6, MilliCPU: 3000, MemoryMiB: 1024}}
		run, err := simulation.Run(quiet(t), config, rows, 48*time.Hour, func(float64) {})
		if err != nil || run.UnplacedPods > 0 {
			t.Fatalf("%d pods have no node: %v", run.UnplacedPods, err)
		}
		return run
	}
	blind, learning, told := play(true, false), play(false, false), play(false, true)
	if diff := cmp.Diff(blind, play(true, false)); diff != "" {
		t.Errorf("One seed gave two runs:\n%s", diff)
	}
	if blind.InterruptedPods < 15 || learning.InterruptedPods*2 > blind.InterruptedPods || told.InterruptedPods > 0 {
		t.Errorf("%d pods are interrupted blindly, %d when learning and %d when told",
			blind.InterruptedPods, learning.InterruptedPods, told.InterruptedPods)
	}
}
