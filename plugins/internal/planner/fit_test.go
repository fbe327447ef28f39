package planner_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

type counts = map[string]int

func withDisk(size string) poolOption {
	return func(p *snapshot.Pool) {
		p.InstanceTypes = catalogOf(&v1alpha1.EC2NodeClassSpec{BlockDeviceMappings: []v1alpha1.BlockDeviceMapping{
			{DeviceName: "/dev/xvda", RootVolume: true, EBS: v1alpha1.EBS{VolumeSize: new(resource.MustParse(size))}},
		}}, "m5.large")
	}
}

func withInit(cpu string, sidecar bool) podOption {
	return func(p *corev1.Pod) {
		container := corev1.Container{Name: cpu, Resources: corev1.ResourceRequirements{Requests: resources("cpu", cpu)}}
		if sidecar {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		p.Spec.InitContainers = append(p.Spec.InitContainers, container)
	}
}

func TestSizeOfPodsAndDaemons(t *testing.T) {
	sized := func(r corev1.ResourceRequirements) podOption {
		return func(p *corev1.Pod) { p.Spec.Containers[0].Resources = r }
	}
	blueAndGreen := pools(pool("blue", "m5.large"), pool("green", "m5.large"))
	greenDaemon := []daemons.Daemon{daemon("agent", "1", needingNode(v1alpha1.LabelNodePool, corev1.NodeSelectorOpIn, "green"))}
	runCases(t, map[string]planCase{
		"a daemon's limit stands in for its request": {
			pools:   pools(pool("default", "m5.large m5.xlarge")),
			daemons: []daemons.Daemon{daemon("agent", "0", sized(corev1.ResourceRequirements{Limits: resources("cpu", "1")}))},
			pods:    replicas("web", 1, "1500m"),
			bought:  counts{"m5.xlarge": 1},
		},
		"only daemons that tolerate a pool's taint count": {
			pools: pools(pool("default", "m5.large m5.xlarge", tainted("team", corev1.TaintEffectNoSchedule))),
			daemons: []daemons.Daemon{
				daemon("a", "250m", tolerating("")), daemon("b", "250m", tolerating("")), daemon("c", "250m", tolerating("")),
				daemon("d", "250m", tolerating("")), daemon("intolerant", "2"),
			},
			pods:   replicas("web", 1, "1500m", tolerating("team")),
			bought: counts{"m5.xlarge": 1},
		},
		"a daemon confined to another pool takes no room": {
			pools: blueAndGreen, daemons: greenDaemon,
			pods:   replicas("web", 1, "1500m", selecting(v1alpha1.LabelNodePool, "blue")),
			bought: counts{"blue:": 1},
		},
		"a refusal gives the daemons' overhead": {
			pools: blueAndGreen, daemons: greenDaemon,
			pods:     replicas("web", 1, "1500m", selecting(v1alpha1.LabelNodePool, "green")),
			unplaced: counts{v1alpha1.ReasonNoInstanceTypeFits: 1},
			mentions: []string{"NodePool green: needs 1.5 CPU; the nearest type, m5.large, has 0.93 CPU free (1.93 allocatable, less 1 for DaemonSets)", "NodePool blue: the pod asks for mortise.dev/nodepool=green"},
		},
		"a daemon for some types counts on those alone": {
			pools:   pools(pool("default", "m6g.large m5.large")),
			daemons: []daemons.Daemon{daemon("agent", "1", selecting(corev1.LabelArchStable, "arm64"))},
			pods:    replicas("web", 1, "1500m"),
			bought:  counts{"m5.large": 1},
		},
		"a LimitRange's default counts for a daemon": {
			pools: pools(pool("default", "m5.4xlarge m5.8xlarge")),
			daemons: []daemons.Daemon{daemonOf(replicas("agent", 1, "0", sized(corev1.ResourceRequirements{}))[0], &corev1.LimitRange{
				Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: resources("cpu", "1")}}},
			})},
			pods:   replicas("web", 1, "15"),
			bought: counts{"m5.8xlarge": 1},
		},
		"a node too small for its daemons is not bought even for a pod without requests": {
			pools:   pools(pool("default", "m5.large m5.xlarge")),
			daemons: []daemons.Daemon{daemon("agent", "3")},
			pods:    replicas("web", 1, "0"),
			bought:  counts{"m5.xlarge": 1},
		},
		"a sidecar runs beside a later init container": {
			pools:  pools(pool("default", "m5.xlarge m5.2xlarge")),
			pods:   replicas("web", 1, "500m", withInit("1", true), withInit("3500m", false)),
			bought: counts{"m5.2xlarge": 1},
		},
		"a sidecar does not run beside an earlier init container": {
			pools:  pools(pool("default", "m5.xlarge m5.2xlarge")),
			pods:   replicas("web", 1, "500m", withInit("3500m", false), withInit("1", true)),
			bought: counts{"m5.xlarge": 1},
		},
		"pod-level requests and overhead count": {
			pools: pools(pool("default", "m5.large m5.xlarge m5.2xlarge")),
			pods: replicas("web", 1, "100m", func(p *corev1.Pod) {
				p.Spec.Resources, p.Spec.Overhead = &corev1.ResourceRequirements{Requests: resources("cpu", "3")}, resources("cpu", "1")
			}),
			bought: counts{"m5.2xlarge": 1},
		},
		"a resource that no node offers is named": {
			pools:    pools(pool("default", "m5.large")),
			pods:     all(replicas("db", 1, "1", requesting("hugepages-2Mi", "2Gi")), replicas("web", 1, "1")),
			bought:   counts{"m5.large": 1},
			unplaced: counts{v1alpha1.ReasonNoInstanceTypeFits: 1},
			mentions: []string{"needs 2Gi hugepages-2Mi, and none of its types has any"},
		},
		"huge pages that a pool offers are counted": {
			pools: pools(pool("default", "m5.large", func(p *snapshot.Pool) {
				p.InstanceTypes[0].Allocatable["hugepages-2Mi"], p.InstanceTypes[0].Capacity["hugepages-2Mi"] = resource.MustParse("3Gi"), resource.MustParse("3Gi")
			})),
			pods: replicas("db", 2, "100m", requesting("hugepages-2Mi", "2Gi")), bought: counts{"m5.large": 2},
		},
		"a request nearly as large as the disk is compared with allocatable": {
			pools:    pools(pool("default", "", withDisk("50Gi"))),
			pods:     replicas("web", 1, "1", requesting("ephemeral-storage", "50G")),
			unplaced: counts{v1alpha1.ReasonNoInstanceTypeFits: 1},
			mentions: []string{"needs 46.57Gi ephemeral-storage", "allocatable", "larger disk"},
		},
		"a larger disk holds it": {
			pools:  pools(pool("default", "", withDisk("100Gi"))),
			pods:   replicas("web", 1, "1", requesting("ephemeral-storage", "50G")),
			bought: counts{"m5.large": 1},
		},
		"pod slots run out": {
			pools:   pools(pool("default", "m5.large")),
			daemons: []daemons.Daemon{daemon("agent", "0")},
			pods:    replicas("web", 29, "1m"),
			bought:  counts{"m5.large": 2},
		},
		"an absurd request is refused and harms no other": {
			pools:    pools(pool("default", "m5.large")),
			pods:     all(replicas("absurd", 200, "1e30", requesting("memory", "9E")), replicas("web", 1, "1")),
			bought:   counts{"m5.large": 1},
			unplaced: counts{v1alpha1.ReasonNoInstanceTypeFits: 200},
		},
		"a pool's reserve stays free": {
			pools: pools(pool("default", "m5.large", func(p *snapshot.Pool) {
				p.NodePool.Spec.Reserve = map[corev1.ResourceName]v1alpha1.Reserve{"cpu": {IntOrString: intstr.FromString("50%")}}
			})),
			pods:     all(replicas("web", 2, "900m"), replicas("large", 1, "1")),
			bought:   counts{"m5.large": 2},
			unplaced: counts{v1alpha1.ReasonNoInstanceTypeFits: 1},
			mentions: []string{"less 0.965 in reserve"},
		},
		"a resource that the profile ignores is not looked for": {
			pools: pools(pool("default", "m5.large")),
			args: map[string]runtime.Object{names.NodeResourcesFit: &config.NodeResourcesFitArgs{
				IgnoredResourceGroups: []string{"example.com"}, ScoringStrategy: &config.ScoringStrategy{Type: config.MostAllocated},
			}},
			pods:   replicas("web", 1, "1", requesting("example.com/licence", "1")),
			bought: counts{"m5.large": 1},
		},
		"a pod whose resource claim does not exist is told so": {
			pools: pools(pool("default", "m5.large")),
			pods: replicas("web", 1, "1", func(p *corev1.Pod) {
				p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
			}),
			unplaced: counts{v1alpha1.ReasonResourceClaims: 1},
		},
	})
}

func labelsOfNodes(key string, want ...string) func(*testing.T, planner.Result) {
	return func(t *testing.T, result planner.Result) {
		var got []string
		for _, n := range result.NewNodes {
			got = append(got, n.Labels[key])
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the nodes have %s %q, want %q", key, got, want)
		}
	}
}

func TestSelectorsTaintsAndPorts(t *testing.T) {
	mixed := pools(pool("default", "m6g.large m5.large m5.xlarge m5d.large m7i.large"))
	picks := func(option podOption, want string) planCase {
		return planCase{pools: mixed, pods: replicas("web", 1, "1", option), bought: counts{want: 1}}
	}
	racks := pools(pool("default", "m5.large", allowing("rack", "r1", "r2", "r3")))
	runCases(t, map[string]planCase{
		"without a selector the cheapest architecture wins": picks(func(*corev1.Pod) {}, "m6g.large"),
		"an architecture by its old spelling":               picks(selecting("beta.kubernetes.io/arch", "amd64"), "m5.large"),
		"NotIn":                                             picks(needingNode(v1alpha1.LabelInstanceFamily, corev1.NodeSelectorOpNotIn, "m6g", "m5"), "m7i.large"),
		"Exists":                                            picks(needingNode(v1alpha1.LabelInstanceLocalNVMe, corev1.NodeSelectorOpExists), "m5d.large"),
		"DoesNotExist":                                      picks(needingNode(v1alpha1.LabelInstanceGPUName, corev1.NodeSelectorOpDoesNotExist), "m6g.large"),
		"Gt":                                                picks(needingNode(v1alpha1.LabelInstanceCPU, corev1.NodeSelectorOpGt, "2"), "m5.xlarge"),
		"Lt":                                                picks(needingNode(v1alpha1.LabelInstanceGeneration, corev1.NodeSelectorOpLt, "6"), "m5.large"),
		"a pool's own label takes the value that pods ask for": {
			pools: racks,
			pods:  all(replicas("a", 1, "100m", selecting("rack", "r3")), replicas("b", 1, "100m", needingNode("rack", corev1.NodeSelectorOpNotIn, "r1", "r3")), replicas("c", 1, "100m")),
			check: labelsOfNodes("rack", "r2", "r3"),
		},
		"a label that a pool only requires to exist takes any value": {
			pools: pools(pool("default", "m5.large", requiring(v1alpha1.Requirement{Key: "team", Operator: v1alpha1.OperatorExists}))),
			pods:  all(replicas("a", 1, "100m", selecting("team", "red")), replicas("b", 1, "100m", needingNode("team", corev1.NodeSelectorOpGt, "41"))),
			check: labelsOfNodes("team", "42", "red"),
		},
		"a value that a pool lacks is named with those it has": {
			pools: racks, pods: replicas("a", 1, "100m", selecting("rack", "r9")),
			unplaced: counts{v1alpha1.ReasonNoNodePoolMatches: 1},
			mentions: []string{"the pod asks for rack=r9, and the pool has r1, r2, r3"},
		},
		"the profile's added affinity holds": {
			pools: mixed,
			args: map[string]runtime.Object{names.NodeAffinity: &config.NodeAffinityArgs{AddedAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeTerm(v1alpha1.LabelInstanceFamily, corev1.NodeSelectorOpIn, "m7i")}},
			}}},
			pods: replicas("web", 1, "1"), bought: counts{"m7i.large": 1},
		},
		"a taint is named": {
			pools:    pools(pool("default", "m5.large", tainted("gpu", corev1.TaintEffectNoExecute))),
			pods:     replicas("web", 1, "1"),
			unplaced: counts{v1alpha1.ReasonNoNodePoolMatches: 1},
			mentions: []string{"does not tolerate its taint gpu:NoExecute"},
		},
		"a start-up taint needs no toleration": {
			pools: pools(pool("default", "m5.large", func(p *snapshot.Pool) {
				p.NodePool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
			})),
			pods: replicas("web", 1, "1"), bought: counts{"m5.large": 1},
		},
		"a pool that would rather not have a pod comes last": {
			pools: pools(pool("shy", "m5.large", weighing(50), tainted("batch", corev1.TaintEffectPreferNoSchedule)), pool("plain", "m5.xlarge", limited("nodes", "1"))),
			pods:  replicas("web", 3, "1500m"), bought: counts{"plain:": 1, "shy:": 1},
		},
		"pods on one host port get a node each": {
			pools:  pools(pool("default", "m5.large m5.xlarge")),
			pods:   all(replicas("a", 2, "100m", onPort(80)), replicas("b", 1, "100m", onPort(80)), replicas("c", 3, "100m", onPort(443))),
			bought: counts{"m5.large": 3},
		},
		"a daemon's host port is named": {
			pools: pools(pool("default", "m5.large")), daemons: []daemons.Daemon{daemon("proxy", "10m", onPort(80))},
			pods:     replicas("web", 1, "1", onPort(80)),
			unplaced: counts{v1alpha1.ReasonNoNodePoolMatches: 1},
			mentions: []string{"DaemonSet default/proxy has host port 80"},
		},
	})
}

func TestExistingNodes(t *testing.T) {
	with := func(n snapshot.Node, change func(*snapshot.Node)) snapshot.Node {
		change(&n)
		return n
	}
	runCases(t, map[string]planCase{
		"the tightest node is filled first, then the first of equals": {
			nodes:  []snapshot.Node{node("roomy", "m5.4xlarge", "a"), node("z", "m5.large", "a"), node("y", "m5.large", "a")},
			pods:   replicas("web", 3, "900m"),
			placed: counts{"z": 2, "y": 1},
		},
		"closed and leaving nodes take no pod": {
			nodes: []snapshot.Node{
				with(node("closed", "m5.large", "a"), func(n *snapshot.Node) { n.Closed = true }),
				with(node("leaving", "m5.large", "a"), func(n *snapshot.Node) { n.Leaving = true }),
			},
			pods: replicas("web", 1, "1"), unplaced: counts{v1alpha1.ReasonNoNodePool: 1},
		},
		"room is kept for the reserve and for daemon pods to come": {
			pools:   pools(pool("default", "m5.large")),
			nodes:   []snapshot.Node{with(node("one", "m5.large", "a"), func(n *snapshot.Node) { n.Reserve = resources("cpu", "500m") })},
			daemons: []daemons.Daemon{daemon("agent", "500m")},
			pods:    replicas("web", 3, "500m"),
			placed:  counts{"one": 1}, bought: counts{"m5.large": 1},
		},
		"a pod that is being moved does not stand in its own way": {
			nodes: []snapshot.Node{
				with(node("old", "m5.large", "a", replicas("db", 1, "1", avoiding("db", zoneKey))), func(n *snapshot.Node) { n.Closed = true }),
				node("other", "m5.large", "a"),
			},
			pods:   []*corev1.Pod{boundTo(replicas("db", 1, "1", avoiding("db", zoneKey))[0], "old")},
			placed: counts{"other": 1},
		},
		"a pod that lingers on a leaving node counts against its successor": {
			nodes: []snapshot.Node{
				with(node("old", "m5.large", "a", replicas("db", 1, "1", avoiding("db", zoneKey))), func(n *snapshot.Node) { n.Leaving = true }),
				node("beside", "m5.large", "a"), node("other", "m5.large", "b"),
			},
			pods:   []*corev1.Pod{boundTo(replicas("db", 1, "1", avoiding("db", zoneKey))[0], "old")},
			placed: counts{"other": 1},
		},
	})
}

func TestAPlannerSeesWhatChangedSinceItsLastPlan(t *testing.T) {
	r, web := newRig(t, planCase{}), replicas("web", 1, "1")
	state := snapshot.Snapshot{Nodes: []snapshot.Node{node("one", "m5.large", "a")}, Pools: pools(pool("default", "m5.large m5.xlarge"))}
	for _, step := range []struct {
		change func()
		want   planCase
	}{
		{func() {}, planCase{placed: counts{"one": 1}}},
		{func() {
			guard := replicas("guard", 1, "10m", avoiding("web", zoneKey))[0]
			state.Nodes[0].Info.AddPodInfo(must(framework.NewPodInfo(guard)))
		}, planCase{bought: counts{"m5.large/b": 1}}},
		{func() { state.Nodes = nil }, planCase{bought: counts{"m5.large/a": 1}}},
		{func() { state.Daemons = []daemons.Daemon{daemon("agent", "1")} }, planCase{bought: counts{"m5.xlarge/a": 1}}},
		{func() {
			state.Pools[0].NodePool = state.Pools[0].NodePool.DeepCopy()
			inZones("c")(&state.Pools[0])
		}, planCase{bought: counts{"m5.xlarge/c": 1}}},
		{func() { state.Pools[0].InstanceTypes = catalogOf(nil, "c5.xlarge", "c5.large") }, planCase{bought: counts{"c5.xlarge/c": 1}}},
		{func() { notReady(&state.Pools[0]) }, planCase{unplaced: counts{v1alpha1.ReasonNodePoolNotReady: 1}}},
	} {
		step.change()
		step.want.compare(t, r.plan(state, web))
	}
}
