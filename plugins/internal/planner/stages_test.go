package planner_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func static(replicas int64, lacks int) poolOption {
	return func(p *snapshot.Pool) { p.NodePool.Spec.Replicas, p.Staying = &replicas, int(replicas)-lacks }
}

func TestLimitsInDollarsAndAcrossPools(t *testing.T) {
	limitReached := func(count int) map[string]int { return map[string]int{v1alpha1.ReasonLimitReached: count} }
	runCases(t, map[string]planCase{
		"a pool's dollars": {
			pools: pools(pool("p", "m5.large", limited("hourlyCost", "0.3"), using("hourlyCost", "0.096"))), pods: replicas("web", 3, "1500m"),
			bought: map[string]int{"m5.large": 2}, unplaced: limitReached(1), mentions: []string{"hourlyCost: 0.3 leaves", "counts 0.096", "spec.limits.hourlyCost"},
		},
		"no alternative passes the dollars": {
			pools: pools(pool("p", "m5.large m5d.large", limited("hourlyCost", "0.1"))), pods: replicas("web", 1, "1"), bought: map[string]int{"m5.large": 1},
		},
		"all pools together": {
			pools:    pools(pool("a", "m5.large", using("cpu", "2")), pool("b", "c5.large", using("cpu", "2"))),
			settings: planner.Config{Limits: resources("cpu", "8")}, pods: replicas("web", 3, "1500m"),
			bought: map[string]int{"c5.large": 2}, unplaced: limitReached(1), mentions: []string{"cpu: 8 on all pools together"},
		},
		"a static pool comes first": {
			pools:    pools(pool("fixed", "m5.large", static(2, 2), tainted("own", corev1.TaintEffectNoSchedule)), pool("rest", "c5.large")),
			settings: planner.Config{Limits: resources("nodes", "3")}, pods: replicas("web", 2, "1500m"),
			bought: map[string]int{"m5.large": 2, "c5.large": 1}, unplaced: limitReached(1),
		},
	})
}

func TestStaticPools(t *testing.T) {
	runCases(t, map[string]planCase{
		"evens out the zones, with no pod": {
			pools: pools(pool("default", "m5.large m5.xlarge", static(3, 2))), nodes: []snapshot.Node{node("old", "m5.large", "a")},
			bought: map[string]int{"m5.large/b": 1, "m5.large/c": 1},
		},
		"leaves room for daemons": {
			pools: pools(pool("p", "m5.large m5.xlarge", static(1, 1))), daemons: []daemons.Daemon{daemon("agent", "3")}, bought: map[string]int{"m5.xlarge": 1},
		},
		"pods use its new nodes, and get no more": {
			pools: pools(pool("p", "m5.large", static(2, 2))), pods: replicas("web", 3, "1500m"),
			bought: map[string]int{"m5.large": 2}, unplaced: map[string]int{v1alpha1.ReasonLimitReached: 1}, mentions: []string{"static", "2 nodes"},
		},
		"says why it stays short": {
			pools: pools(pool("p", "m5.large", static(3, 3), limited("nodes", "1"))), bought: map[string]int{"m5.large": 1},
			unplaced: map[string]int{v1alpha1.ReasonLimitReached: 2}, mentions: []string{"nodes: 1"},
			check: func(t *testing.T, result planner.Result) {
				for _, u := range result.Unplaced {
					if u.NodeOf != "p" || strings.Contains(u.Message, "pod") {
						t.Errorf("a node of the pool %q is lacking because %s", u.NodeOf, u.Message)
					}
				}
			},
		},
	})
}

func TestGangs(t *testing.T) {
	members := func(name string, count int, options ...podOption) []*corev1.Pod {
		return replicas(name, count, "1500m", append(options, labelled(gang.Label, name))...)
	}
	// The groups are oldest first.
	needing := func(needs int, names ...string) map[string]*demand.Group {
		gangs := map[string]*demand.Group{}
		for i, name := range names {
			gangs["default/"+name] = &demand.Group{Name: "PodGroup " + name, Least: needs, LeastField: "minMember", Created: time.Unix(int64(i), 0)}
		}
		return gangs
	}
	refused := func(count int) map[string]int { return map[string]int{v1alpha1.ReasonGangIncomplete: count} }
	onlyRefuses := func(name string) func(*testing.T, planner.Result) {
		return func(t *testing.T, result planner.Result) {
			for _, unplaced := range result.Unplaced {
				if unplaced.Pod.Labels["app"] != name {
					t.Errorf("%s has no node", unplaced.Pod.Name)
				}
			}
		}
	}
	four := pools(pool("p", "m5.large", limited("nodes", "4")))
	runCases(t, map[string]planCase{
		"whole":           {pools: four, gangs: needing(3, "a"), pods: members("a", 3), bought: map[string]int{"m5.large": 3}},
		"or not at all":   {pools: four, gangs: needing(5, "a"), pods: members("a", 5), unplaced: refused(5), mentions: []string{"needs 5 pods", "room for 4", "nodes: 4"}},
		"too few members": {pools: four, gangs: needing(3, "a"), pods: members("a", 2), unplaced: refused(2), mentions: []string{"minMember 3"}},
		"the minimum is enough": {
			pools: four, gangs: needing(3, "a"), pods: members("a", 5), bought: map[string]int{"m5.large": 4}, unplaced: map[string]int{v1alpha1.ReasonLimitReached: 1},
		},
		"the older of two": {
			pools: four, gangs: needing(3, "z", "a"), pods: all(members("a", 3), members("z", 3)),
			bought: map[string]int{"m5.large": 3}, unplaced: refused(3), check: onlyRefuses("a"),
		},
		"priority before age": {
			pools: four, gangs: needing(3, "z", "a"), pods: all(members("a", 3, withPriority(1)), members("z", 3)),
			bought: map[string]int{"m5.large": 3}, unplaced: refused(3), check: onlyRefuses("z"),
		},
		"other pods get what a gang cannot use": {
			pools: four, gangs: needing(5, "a"), pods: all(members("a", 5), replicas("web", 4, "1500m")),
			bought: map[string]int{"m5.large": 4}, unplaced: refused(5), check: onlyRefuses("a"),
		},
		"not the zone where only some would fit": {
			pools: pools(pool("p", "m5.large", inZones("b"))), nodes: []snapshot.Node{node("free", "m5.large", "a")},
			gangs: needing(3, "a"), pods: members("a", 3, near("a", zoneKey)), bought: map[string]int{"m5.large/b": 3},
		},
	})
}

func TestSpotShare(t *testing.T) {
	both := allowing(v1alpha1.LabelCapacityType, "spot", "on-demand")
	keeping := func(least string) podOption {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{v1alpha1.AnnotationMinOnDemand: least} }
	}
	poolKeeping := func(p *snapshot.Pool) { p.NodePool.Spec.MinOnDemand = new(intstr.FromString("50%")) }
	buys := func(onDemand, spot int) func(*testing.T, planner.Result) {
		return func(t *testing.T, result planner.Result) {
			got := map[v1alpha1.CapacityType]int{}
			for _, n := range result.NewNodes {
				got[n.Offerings[0].CapacityType] += len(n.Pods)
			}
			if got[v1alpha1.CapacityTypeOnDemand] != onDemand || got[v1alpha1.CapacityTypeSpot] != spot {
				t.Errorf("the pods on new nodes are %v, want %d on demand and %d on spot", got, onDemand, spot)
			}
		}
	}
	spotNode := node("spot", "m5.2xlarge", "a")
	spotNode.Info.Node().Labels[v1alpha1.LabelCapacityType] = "spot"
	mixed := pools(pool("p", "m5.large", both))
	runCases(t, map[string]planCase{
		"a count":                     {pools: mixed, pods: replicas("web", 5, "1500m", keeping("2")), check: buys(2, 3)},
		"a percentage rounds up":      {pools: mixed, pods: replicas("web", 5, "1500m", keeping("41%")), check: buys(3, 2)},
		"a mistake keeps all of them": {pools: mixed, pods: replicas("web", 2, "1500m", keeping("half")), check: buys(2, 0)},
		"the pool's, for each workload": {
			pools: pools(pool("p", "m5.large", both, poolKeeping)), pods: all(replicas("a", 4, "1500m"), replicas("b", 1, "1500m")), check: buys(3, 2),
		},
		"not the pool's for a pod that selects spot": {
			pools: pools(pool("p", "m5.large", both, poolKeeping)), pods: replicas("a", 2, "1500m", selecting(v1alpha1.LabelCapacityType, "spot")), check: buys(0, 2),
		},
		"running pods count": {
			pools: mixed, nodes: []snapshot.Node{node("old", "m5.large", "a", replicas("web", 1, "1500m"))},
			pods: replicas("web", 4, "1500m", keeping("2"))[1:], check: buys(1, 2),
		},
		"free spot room is for the rest": {
			pools: mixed, nodes: []snapshot.Node{spotNode}, pods: replicas("web", 3, "1500m", keeping("1")), placed: map[string]int{"spot": 2}, check: buys(1, 0),
		},
		"with only spot to buy": {
			pools: pools(pool("p", "m5.large", allowing(v1alpha1.LabelCapacityType, "spot"))), pods: replicas("web", 2, "1500m", keeping("1")),
			unplaced: map[string]int{v1alpha1.ReasonOnDemandShare: 1}, check: buys(0, 1),
		},
	})
}

func TestHeadroom(t *testing.T) {
	standIns := func(count int) []*corev1.Pod {
		return replicas("spare+headroom+", count, "1500m", labelled("app", "spare"), func(p *corev1.Pod) { p.OwnerReferences[0].Kind = headroom.Kind })
	}
	holding := node("holding", "m5.large", "a")
	holding.Yielding = standIns(2)[1:]
	runCases(t, map[string]planCase{
		"a pod takes held room":    {pools: pools(pool("p", "m5.large")), nodes: []snapshot.Node{holding}, pods: replicas("web", 1, "1500m"), placed: map[string]int{"holding": 1}},
		"more headroom does not":   {pools: pools(pool("p", "m5.large")), nodes: []snapshot.Node{holding}, standIns: standIns(1), bought: map[string]int{"m5.large": 1}},
		"it fills what pods leave": {pools: pools(pool("p", "m5.xlarge")), standIns: standIns(1), pods: replicas("web", 1, "1500m"), bought: map[string]int{"m5.xlarge": 1}},
		"a limit serves pods first": {
			pools: pools(pool("p", "m5.large", limited("nodes", "2"))), standIns: standIns(2), pods: replicas("web", 2, "1500m", withPriority(-5)),
			bought: map[string]int{"m5.large": 2}, unplaced: map[string]int{v1alpha1.ReasonLimitReached: 2},
			check: func(t *testing.T, result planner.Result) {
				if slices.ContainsFunc(result.Unplaced, func(u planner.Unplaced) bool { return headroom.Of(u.Pod) == "" }) {
					t.Error("a real pod has no node")
				}
			},
		},
	})
}

func TestNoPlanSplitsAGangOrPassesALimit(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := planCase{
			pools: pools(pool("p", "m5.large m5.xlarge c5.2xlarge", limited("cpu", strconv.Itoa(4+random.IntN(40))))),
			nodes: []snapshot.Node{node("old", "m5.xlarge", "a")}, gangs: map[string]*demand.Group{}, pods: replicas("web", random.IntN(6), "700m"),
		}
		for i := range 1 + random.IntN(4) {
			name, size := fmt.Sprint("gang", i), 1+random.IntN(6)
			options := []podOption{labelled(gang.Label, name), withPriority(random.Int32N(2))}
			if random.IntN(2) == 0 {
				options = append(options, near(name, zoneKey))
			}
			c.gangs["default/"+name] = &demand.Group{Name: "PodGroup " + name, Least: size}
			c.pods = append(c.pods, replicas(name, size+random.IntN(2), fmt.Sprint(500+random.IntN(3000), "m"), options...)...)
		}
		r := newRig(t, c)
		result := r.planDemand(c.snapshot(), c.wanted())
		r.confirm(c.snapshot(), c.pods, result, random)
		placed := map[string]int{}
		for _, pod := range c.pods {
			if !slices.ContainsFunc(result.Unplaced, func(u planner.Unplaced) bool { return u.Pod == pod }) {
				placed[gang.Of(pod)]++
			}
		}
		for name, g := range c.gangs {
			if placed[name] > 0 && placed[name] < g.Least {
				t.Errorf("%s has %d of the %d pods that it needs", name, placed[name], g.Least)
			}
		}
		if t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, strings.Join(summary(result), "\n"))
		}
	}
}
