package planner_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

var small = pools(pool("default", "m5.large"))

func TestTopologySpread(t *testing.T) {
	old := replicas("old", 2, "1500m", labelled("app", "web"), labelled("revision", "1"))
	revision := func(domains int32) []*corev1.Pod {
		return replicas("web", 3, "1500m", labelled("revision", "2"), spreadBy(zoneKey, minDomains(domains), func(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = []string{"revision"} }))
	}
	oldNodes := []snapshot.Node{node("old-0", "m5.large", "a", old[:1]), node("old-1", "m5.large", "a", old[1:])}
	withStray := pools(pool("main", "m5.large"), pool("stray", "m5.large", inZones("z")))
	oneEach := replicas("web", 5, "100m", spreadBy(hostKey))
	draining := func(scheduler string) planCase {
		c := planCase{pools: small, pods: replicas("next", 1, "100m", labelled("app", "web"), spreadBy(hostKey), func(p *corev1.Pod) { p.Spec.SchedulerName = scheduler })}
		for i := range 4 {
			c.nodes = append(c.nodes, node(fmt.Sprint("node-", i), "m5.large", "a", oneEach[i:i+1]))
		}
		c.nodes = append(c.nodes, snapshot.Node{Info: node("leaving", "m5.large", "a").Info, Leaving: true})
		return c
	}
	ours, theirs := draining(v1alpha1.SchedulerName), draining(corev1.DefaultSchedulerName)
	ours.placed, theirs.bought = counts{"node-0": 1}, counts{"m5.large": 1}
	upset := draining(v1alpha1.SchedulerName)
	upset.pods, upset.bought = all(upset.pods, replicas("large", 1, "1850m")), counts{"m5.large": 2}
	taintedZone := nodeWith(node("tainted", "m5.large", "c").Info.Node(), nil)
	taintedZone.Info.Node().Spec.Taints = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoSchedule}}
	twoZones := pools(pool("default", "m5.large", inZones("a", "b")))

	runCases(t, map[string]planCase{
		"pods of another revision do not count": {
			pools: twoZones, nodes: oldNodes, pods: revision(2), bought: counts{"/a": 1, "/b": 2},
		},
		"too few domains leave a pod out": {
			pools: twoZones, nodes: oldNodes, pods: revision(3), bought: counts{"/a": 1, "/b": 1},
			unplaced: counts{v1alpha1.ReasonPlacementRules: 1}, mentions: []string{"topology spread", "minDomains 3 and finds 2"},
		},
		"one plan spreads over single-zone pools": {
			pools: pools(pool("a", "m5.large", inZones("a"), weighing(10)), pool("b", "m5.large", inZones("b"))),
			pods:  replicas("web", 10, "1500m", spreadBy(zoneKey)), bought: counts{"/a": 5, "/b": 5},
		},
		"a zone that does not exist is no domain": {
			pools: withStray, pods: replicas("web", 6, "1500m", selecting(v1alpha1.LabelNodePool, "main"), spreadBy(zoneKey)),
			bought: counts{"/a": 2, "/b": 2, "/c": 2},
		},
		"nor for a soft spread": {
			pools: withStray, pods: replicas("web", 6, "1500m", selecting(v1alpha1.LabelNodePool, "main"), spreadBy(zoneKey, softly)),
			bought: counts{"/a": 2, "/b": 2, "/c": 2},
		},
		"an empty zone is a domain, and existing room takes its share": {
			pools: small, nodes: []snapshot.Node{node("roomy", "m5.4xlarge", "a")},
			pods: replicas("web", 9, "500m", spreadBy(zoneKey)), placed: counts{"roomy": 3}, bought: counts{"/b": 1, "/c": 1},
		},
		"a zone out of stock is no domain": {
			pools: pools(pool("default", "m5.large", eachOffering(func(_ string, o *v1alpha1.Offering) { o.Available = o.Zone != "c" }))),
			pods:  replicas("web", 6, "1500m", spreadBy(zoneKey)), bought: counts{"/a": 3, "/b": 3},
		},
		"a limit is shared among the zones, whatever their prices": {
			pools: pools(pool("default", "m5.large", limited("nodes", "4"), eachOffering(func(_ string, o *v1alpha1.Offering) { o.Price += 1000 * v1alpha1.Price(o.Zone[0]) }))),
			pods:  replicas("web", 9, "1500m", spreadBy(zoneKey)), bought: counts{"/a": 2, "/b": 1, "/c": 1},
			unplaced: counts{v1alpha1.ReasonLimitReached: 5},
		},
		"a node that may go anywhere opens no empty domain": {
			pools:  pools(pool("main", "m5.large", inZones("a", "b")), pool("batch", "m5.large", tainted("batch", corev1.TaintEffectNoSchedule))),
			pods:   all(replicas("web", 6, "1500m", spreadBy(zoneKey)), replicas("job", 1, "1", tolerating("batch"), selecting(v1alpha1.LabelNodePool, "batch"))),
			bought: counts{"/a": 4, "/b": 3},
		},
		"a limit on nodes makes those of a spread over nodes larger": {
			pools: pools(pool("default", "m5.large m5.2xlarge", limited("nodes", "2"))), pods: replicas("web", 6, "1500m", spreadBy(hostKey)),
			bought: counts{"m5.2xlarge": 2},
		},
		"low priority does not take the room that a spread must double up in": {
			pools:  pools(pool("default", "m5.large", limited("nodes", "2"))),
			pods:   all(replicas("high", 4, "900m", spreadBy(hostKey), withPriority(100)), replicas("low", 2, "900m")),
			bought: counts{"m5.large": 2}, unplaced: counts{v1alpha1.ReasonLimitReached: 2}, check: only("low"),
		},
		"a tainted node is a domain by default": {
			pools: twoZones, nodes: []snapshot.Node{taintedZone}, pods: replicas("web", 4, "1500m", spreadBy(zoneKey)),
			bought: counts{"/a": 1, "/b": 1}, unplaced: counts{v1alpha1.ReasonPlacementRules: 2}, mentions: []string{"a has 1, b has 1, c has 0"},
		},
		"and is none if taints are honoured": {
			pools: twoZones, nodes: []snapshot.Node{taintedZone},
			pods:   replicas("web", 4, "1500m", spreadBy(zoneKey, func(c *corev1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) })),
			bought: counts{"/a": 2, "/b": 2},
		},
		"a zone outside the pod's affinity counts if affinity is ignored": {
			pools: small, nodes: []snapshot.Node{node("other", "m5.large", "c")},
			pods: replicas("web", 3, "1500m", selecting(zoneKey, "a"),
				spreadBy(zoneKey, func(c *corev1.TopologySpreadConstraint) { c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) })),
			bought: counts{"/a": 1}, unplaced: counts{v1alpha1.ReasonPlacementRules: 2},
		},
		"a pool's own label is a domain": {
			pools: pools(pool("default", "m5.large", allowing("rack", "r1", "r2"))),
			pods:  replicas("web", 4, "100m", spreadBy("rack")), check: labelsOfNodes("rack", "r1", "r2"),
		},
		"the capacity type is a domain": {
			pools: pools(pool("default", "m5.large", allowing(v1alpha1.LabelCapacityType, "spot", "on-demand"))),
			pods:  replicas("web", 4, "100m", spreadBy(v1alpha1.LabelCapacityType)), check: labelsOfNodes(v1alpha1.LabelCapacityType, "on-demand", "spot"),
		},
		"a key that no node has is named": {
			pools: small, pods: replicas("web", 1, "1", spreadBy("rack")),
			unplaced: counts{v1alpha1.ReasonPlacementRules: 1}, mentions: []string{"need the label rack"},
		},
		"spreads by zone and by node hold together": {
			pools: small, pods: replicas("web", 6, "100m", spreadBy(zoneKey), spreadBy(hostKey)), bought: counts{"/a": 2, "/b": 2, "/c": 2},
		},
		"a wide skew buys no more nodes than it must": {
			pools: small, pods: replicas("web", 3, "100m", spreadBy(zoneKey, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 3 })),
			bought: counts{"m5.large": 1},
		},
		"under a limit, a spread over nodes doubles up": {
			pools: pools(pool("default", "m5.large", limited("nodes", "2"))), pods: replicas("web", 5, "100m", spreadBy(hostKey)),
			bought: counts{"m5.large": 2},
		},
		"a leaving node is no domain for Mortise's pods":      ours,
		"a leaving node is a domain for another scheduler's":  theirs,
		"a node bought for another pod is a domain once more": upset,
		"the profile's default constraints hold": {
			pools: small, pods: replicas("web", 3, "100m"),
			objects: []runtime.Object{&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.ReplicaSetSpec{Selector: app("web")}}},
			args: map[string]runtime.Object{names.PodTopologySpread: &config.PodTopologySpreadArgs{
				DefaultingType:     config.ListDefaulting,
				DefaultConstraints: []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: zoneKey, WhenUnsatisfiable: corev1.DoNotSchedule}},
			}},
			bought: counts{"/a": 1, "/b": 1, "/c": 1},
		},
	})
}

func TestPodAffinity(t *testing.T) {
	anyNamespace := podTerm("db", hostKey)
	anyNamespace.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "data"}}
	sizes := pools(pool("default", "m5.large m5.xlarge m5.2xlarge"))
	invalid := podTerm("not a label value", hostKey)
	teamNode := node("full", "m5.large", "a", replicas("db", 1, "1500m"))
	teamNode.Info.Node().Labels["team"] = "x"
	together := replicas("web", 2, "1500m", near("web", zoneKey))
	runCases(t, map[string]planCase{
		"pods with affinity for each other share a zone": {pools: small, pods: together, bought: counts{"/a": 2}},
		"also when the first one's node is still on its way": {
			pools: small, nodes: []snapshot.Node{node("booting", "m5.large", "c", together[:1])}, pods: together[1:], bought: counts{"/c": 1},
		},
		"a pod goes where its follower can follow": {
			pools: small, pods: all(replicas("a-follower", 1, "1500m", near("db", zoneKey), selecting(zoneKey, "c")), replicas("db", 1, "1500m")),
			bought: counts{"/c": 2},
		},
		"affinity for a pod that does not exist buys nothing": {
			pools: small, pods: replicas("web", 1, "1", near("db", zoneKey)),
			unplaced: counts{v1alpha1.ReasonPlacementRules: 1}, mentions: []string{`affinity for pods with "app=db"`, "finds no such pod"},
		},
		"pods that must share a node get one that holds them all": {
			pools: sizes, nodes: []snapshot.Node{node("tight", "m5.large", "a")}, pods: replicas("web", 4, "1500m", near("web", hostKey)),
			bought: counts{"m5.2xlarge": 1},
		},
		"each web pod gets a node with its cache": {
			pools:  sizes,
			pods:   all(replicas("cache", 3, "1500m", avoiding("cache", hostKey)), replicas("web", 3, "1500m", avoiding("web", hostKey), near("cache", hostKey))),
			bought: counts{"m5.xlarge": 3},
		},
		"a pod passes over existing room that would strand its follower": {
			pools: small, nodes: []snapshot.Node{node("tight", "m5.large", "a", replicas("old", 1, "1700m"))},
			pods: all(replicas("cache", 1, "100m"), replicas("web", 1, "1", near("cache", hostKey))), bought: counts{"m5.large": 1},
		},
		"a daemon that runs in a zone already serves another pool's node there": {
			pools:   pools(pool("default", "m5.large", limited("nodes", "1"), using("nodes", "1")), pool("other", "m5.large")),
			daemons: []daemons.Daemon{daemon("store", "1500m", selecting(v1alpha1.LabelNodePool, "default"))}, nodes: []snapshot.Node{node("one", "m5.large", "b")},
			pods: replicas("web", 1, "1", near("store", zoneKey)), bought: counts{"/b": 1},
		},
		"a pool that may give a label any value gives the one that affinity needs": {
			pools: pools(pool("default", "m5.large", requiring(v1alpha1.Requirement{Key: "team", Operator: v1alpha1.OperatorExists}))),
			nodes: []snapshot.Node{teamNode}, pods: replicas("web", 1, "1", near("db", "team")), check: labelsOfNodes("team", "x"),
		},
		"affinity for a daemon picks the nodes that run it": {
			pools:   pools(pool("plain", "m5.large"), pool("storage", "m5.xlarge")),
			daemons: []daemons.Daemon{daemon("store", "10m", selecting(v1alpha1.LabelNodePool, "storage"))},
			pods:    replicas("web", 1, "1", near("store", hostKey)), bought: counts{"storage:": 1},
		},
		"a daemon's anti-affinity keeps a pod off its nodes": {
			pools:   pools(pool("plain", "m5.xlarge"), pool("storage", "m5.large")),
			daemons: []daemons.Daemon{daemon("store", "10m", selecting(v1alpha1.LabelNodePool, "storage"), avoiding("web", hostKey))},
			pods:    replicas("web", 1, "1"), bought: counts{"plain:": 1},
		},
		"zone anti-affinity runs out of zones": {
			pools: small, pods: replicas("db", 4, "100m", avoiding("db", zoneKey)), bought: counts{"/a": 1, "/b": 1, "/c": 1},
			unplaced: counts{v1alpha1.ReasonPlacementRules: 1}, mentions: []string{"anti-affinity", "a, b, c"},
		},
		"an existing pod's anti-affinity holds against new pods": {
			pools: pools(pool("default", "m5.large", inZones("a", "b"))),
			nodes: []snapshot.Node{node("guard", "m5.4xlarge", "a", replicas("db", 1, "1", avoiding("web", zoneKey)))},
			pods:  replicas("web", 2, "1500m"), bought: counts{"/b": 2},
		},
		"pods that others avoid leave them a zone": {
			pools: pools(pool("default", "m5.large", inZones("a", "b"))),
			pods:  all(replicas("noisy", 4, "1500m"), replicas("quiet", 2, "1500m", avoiding("noisy", zoneKey))), bought: counts{"/a": 4, "/b": 2},
		},
		"anti-affinity reaches the namespaces that it selects": {
			pools:   small,
			objects: []runtime.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "data", Labels: map[string]string{"tier": "data"}}}},
			pods:    all(replicas("db", 1, "100m", inNamespace("data")), replicas("web", 1, "100m", avoidingTerm(anyNamespace, 0))),
			bought:  counts{"m5.large": 2},
		},
		"and no others": {
			pools: small, pods: all(replicas("db", 1, "100m", inNamespace("data")), replicas("web", 1, "100m", avoiding("db", hostKey))),
			bought: counts{"m5.large": 1},
		},
		"a selector that does not parse stops only its own pod": {
			pools: small, nodes: []snapshot.Node{node("full", "m5.large", "a", replicas("old", 1, "1900m", avoidingTerm(invalid, 0)))},
			daemons: []daemons.Daemon{daemon("agent", "10m", avoidingTerm(invalid, 0))},
			pods: all(replicas("web", 1, "1"), replicas("shy", 1, "1", avoidingTerm(invalid, 0)),
				replicas("wide", 1, "1", spreadBy(zoneKey, func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = invalid.LabelSelector }))),
			bought: counts{"m5.large": 1}, unplaced: counts{v1alpha1.ReasonPlacementRules: 2}, mentions: []string{"valid"},
		},
		"a rule may select one replica of a StatefulSet": {
			pools: small,
			pods: all(
				replicas("db", 2, "1500m", func(p *corev1.Pod) { p.Labels[appsv1.StatefulSetPodNameLabel] = p.Name }),
				replicas("backup", 1, "100m", nearTerm(corev1.PodAffinityTerm{
					TopologyKey: hostKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{appsv1.StatefulSetPodNameLabel: "db-1"}},
				}, 0))),
			bought: counts{"m5.large": 2},
		},
	})
}

func relaxes(count int) func(*testing.T, planner.Result) {
	return func(t *testing.T, result planner.Result) {
		if len(result.Relaxed) != count {
			t.Errorf("%d pods gave up a preference, want %d", len(result.Relaxed), count)
		}
	}
}

func TestPreferences(t *testing.T) {
	families := pools(pool("default", "m5.large m7i.large"))
	apart := replicas("web", 3, "100m", avoidingTerm(podTerm("web", hostKey), 100))
	runCases(t, map[string]planCase{
		"a preference is kept though it costs more": {
			pools: families, pods: replicas("web", 1, "1", preferringNode(1, v1alpha1.LabelInstanceFamily, "m7i")), bought: counts{"m7i.large": 1}, check: relaxes(0),
		},
		"of two that clash, the weaker goes": {
			pools: families, pods: replicas("web", 1, "1", preferringNode(10, zoneKey, "b"), preferringNode(90, zoneKey, "c")), bought: counts{"/c": 1}, check: relaxes(1),
		},
		"one that nothing meets takes no weaker one with it": {
			pools: families, pods: replicas("web", 1, "1", preferringNode(90, zoneKey, "z"), preferringNode(10, v1alpha1.LabelInstanceFamily, "m7i")),
			bought: counts{"m7i.large": 1},
		},
		"a preferred zone does not shrink a required spread": {
			pools: small, pods: replicas("web", 3, "100m", preferringNode(100, zoneKey, "a"), spreadBy(zoneKey)), bought: counts{"/a": 1, "/b": 1, "/c": 1},
		},
		"preferred anti-affinity buys a node each": {pools: small, pods: apart, bought: counts{"m5.large": 3}},
		"a setting ignores preferences": {
			pools: small, pods: apart, settings: planner.Config{IgnorePreferences: true}, bought: counts{"m5.large": 1},
		},
		"preferred zone anti-affinity ends evenly": {
			pools: small, pods: replicas("web", 6, "1500m", avoidingTerm(podTerm("web", zoneKey), 50)), bought: counts{"/a": 2, "/b": 2, "/c": 2}, check: relaxes(3),
		},
		"a preference never costs a pod its node under a limit": {
			pools: pools(pool("default", "m5.large m5.2xlarge", limited("nodes", "1"))),
			pods:  replicas("web", 4, "1500m", avoidingTerm(podTerm("web", hostKey), 100)), bought: counts{"m5.2xlarge": 1},
		},
	})
}

// spans returns a check that each service is on at least so many nodes and zones.
func spans(wantNodes, wantZones int) func(*testing.T, planner.Result) {
	return func(t *testing.T, result planner.Result) {
		nodes, zones := map[string]sets.Set[int]{}, map[string]sets.Set[string]{}
		for i, n := range result.NewNodes {
			for _, pod := range n.Pods {
				service := pod.Labels["app"]
				nodes[service], zones[service] = nodes[service].Union(sets.New(i)), zones[service].Union(sets.New(n.Offerings[0].Zone))
			}
		}
		for service := range nodes {
			if len(nodes[service]) < wantNodes || len(zones[service]) < wantZones {
				t.Errorf("%s is on %d nodes in %d zones", service, len(nodes[service]), len(zones[service]))
			}
		}
	}
}

func TestReplicasWithoutRules(t *testing.T) {
	required := planner.Config{RequireReplicaSpread: true}
	runCases(t, map[string]planCase{
		"services are dealt over the nodes and zones that are bought anyway": {
			pools:  small,
			pods:   all(replicas("a", 2, "600m"), replicas("b", 2, "600m"), replicas("c", 4, "300m"), replicas("d", 6, "100m"), replicas("e", 2, "600m")),
			bought: counts{"/a": 1, "/b": 1, "/c": 1}, check: spans(2, 2),
		},
		"no node is bought just for that": {pools: small, pods: replicas("web", 3, "100m"), bought: counts{"m5.large": 1}},
		"a new replica avoids the zones of the others": {
			pools: small,
			nodes: []snapshot.Node{
				node("one", "m5.large", "a", replicas("web", 1, "1500m")), node("two", "m5.large", "c", replicas("web", 2, "1500m")[1:]),
				node("three", "m5.large", "b", replicas("other", 1, "1500m")), node("four", "m5.large", "b", replicas("more", 1, "1500m")),
			},
			pods: replicas("web", 3, "1500m")[2:], bought: counts{"/b": 1},
		},
		"a setting buys a second node and zone, and no third": {
			pools: small, settings: required, pods: all(replicas("a", 5, "100m"), replicas("b", 2, "100m")), bought: counts{"m5.large": 2}, check: spans(2, 2),
		},
		"with one zone it still gives two nodes": {
			pools: pools(pool("default", "m5.large", inZones("a"))), settings: required, pods: replicas("a", 3, "100m"), bought: counts{"m5.large": 2},
		},
		"it counts the replicas that run already": {
			pools: small, settings: required, nodes: []snapshot.Node{node("one", "m5.large", "a", replicas("web", 1, "100m"))},
			pods: replicas("web", 2, "100m")[1:], bought: counts{"/b": 1},
		},
	})
}
