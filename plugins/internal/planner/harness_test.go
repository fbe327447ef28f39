package planner_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/staticpools"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// planCase is a plan and what it must be. Every case's plan is also confirmed by the upstream framework.
type planCase struct {
	pools   []snapshot.Pool
	nodes   []snapshot.Node
	daemons []daemons.Daemon
	objects []runtime.Object
	pods    []*corev1.Pod
	// gangs are by namespace/name. standIns are headroom.
	gangs    map[string]*demand.Group
	standIns []*corev1.Pod
	// plugin, if set, is a user's. args replace the profile's for their plugins.
	plugin   fwk.Plugin
	args     map[string]runtime.Object
	settings planner.Config

	// bought counts new nodes by any of "type", "type/zone", "pool:" and "/zone".
	bought map[string]int
	// placed counts the pods that go to each existing node, and unplaced the rest by reason.
	placed, unplaced map[string]int
	// mentions are in the message of every unplaced pod.
	mentions []string
	check    func(*testing.T, planner.Result)
}

func pools(p ...snapshot.Pool) []snapshot.Pool { return p }

func (c planCase) snapshot() snapshot.Snapshot {
	return snapshot.Snapshot{Nodes: c.nodes, Pools: c.pools, Daemons: c.daemons}
}

// wanted is the demand of a case's pods, gangs and headroom.
func (c planCase) wanted() demand.List {
	list := demand.Of(c.pods)
	for i := range list {
		list[i].Group = c.gangs[gang.Of(list[i].Pods[0])]
	}
	return append(list, buffers.Demand(c.standIns)...)
}

func runCases(t *testing.T, cases map[string]planCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c)
			result := r.planDemand(c.snapshot(), c.wanted())
			r.confirm(c.snapshot(), c.wanted().Pods(), result, rand.New(rand.NewPCG(1, 1)))
			c.compare(t, result)
			if t.Failed() {
				t.Log("the plan:\n" + strings.Join(summary(result), "\n"))
			}
		})
	}
}

func (c planCase) compare(t *testing.T, result planner.Result) {
	bought, placed, unplaced := map[string]int{}, map[string]int{}, map[string]int{}
	for _, n := range result.NewNodes {
		first := n.Offerings[0]
		spellings := []string{first.InstanceType + "/" + first.Zone, first.InstanceType, n.Pool.Name + ":", "/" + first.Zone}
		bought[spellings[max(0, slices.IndexFunc(spellings, func(s string) bool { return c.bought[s] > 0 }))]]++
	}
	for _, p := range result.Placements {
		placed[p.Node] = len(p.Pods)
	}
	for _, u := range result.Unplaced {
		unplaced[u.Reason]++
		for _, mention := range c.mentions {
			if !strings.Contains(u.Message, mention) {
				t.Errorf("the message for %s does not mention %q", u.Pod.Name, mention)
			}
		}
	}
	if c.check != nil {
		c.check(t, result)
		if c.bought == nil {
			bought = nil
		}
	}
	if diff := cmp.Diff([]map[string]int{c.bought, c.placed, c.unplaced}, []map[string]int{bought, placed, unplaced}, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("bought, placed and unplaced (-want +got):\n%s", diff)
	}
}

// summary is the whole of a result, as lines.
func summary(result planner.Result) []string {
	namesOf := func(pods []*corev1.Pod) (names []string) {
		for _, pod := range pods {
			names = append(names, pod.Name)
		}
		return names
	}
	var lines []string
	for _, n := range result.NewNodes {
		var offerings []string
		for _, o := range n.Offerings {
			offerings = append(offerings, fmt.Sprintf("%s/%s/%.1s", o.InstanceType, o.Zone, o.CapacityType))
		}
		lines = append(lines, fmt.Sprint("buy ", n.Pool.Name, " ", n.Labels["rack"], offerings, namesOf(n.Pods), n.DaemonSets))
	}
	for _, p := range result.Placements {
		lines = append(lines, fmt.Sprint("on ", p.Node, namesOf(p.Pods)))
	}
	for _, u := range result.Unplaced {
		lines = append(lines, fmt.Sprint("not ", u.Pod.Name, ": ", u.Reason, ": ", u.Message))
	}
	return lines
}

// rig is a planner, and beside it an unmodified scheduler framework that shares nothing with it but the informers.
type rig struct {
	t        testing.TB
	planner  *planner.Planner
	upstream framework.Framework
	lister   *swappedLister
	csiNodes toolscache.Indexer
	objects  []runtime.Object
}

type swappedLister struct{ fwk.SharedLister }

func newRig(t testing.TB, c planCase) *rig {
	t.Helper()
	profile := must(latest.Default()).Profiles[0]
	profile.SchedulerName = v1alpha1.SchedulerName
	// No pod with resource claims is placed, and the plugin would need a manager of its own.
	profile.Plugins.MultiPoint.Enabled = slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(p config.Plugin) bool { return p.Name == names.DynamicResources })
	for i, plugin := range profile.PluginConfig {
		if args, ok := c.args[plugin.Name]; ok {
			profile.PluginConfig[i].Args = args
		}
	}
	cfg := c.settings
	cfg.Policies = features.Policies
	if c.plugin != nil {
		profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, config.Plugin{Name: c.plugin.Name()})
		cfg.Plugins = frameworkruntime.Registry{c.plugin.Name(): func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return c.plugin, nil }}
	}
	cfg.Profile, cfg.Client = profile, fake.NewSimpleClientset(c.objects...)
	cfg.Informers = informers.NewSharedInformerFactory(cfg.Client, 0)
	r := &rig{
		t: t, planner: must(planner.New(t.Context(), cfg)), objects: c.objects,
		lister: &swappedLister{cache.NewEmptySnapshot()}, csiNodes: toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil),
	}
	registry := plugins.NewInTreeRegistry()
	maps.Copy(registry, cfg.Plugins)
	r.upstream = must(frameworkruntime.NewFramework(t.Context(), registry, &profile,
		frameworkruntime.WithClientSet(cfg.Client), frameworkruntime.WithInformerFactory(cfg.Informers), frameworkruntime.WithParallelism(1), frameworkruntime.WithLogger(klog.Logger{}),
		frameworkruntime.WithSnapshotSharedLister(r.lister), frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(storagelisters.NewCSINodeLister(r.csiNodes)))))
	cfg.Informers.Start(t.Context().Done())
	if err := cfg.Informers.WaitForCacheSyncWithContext(t.Context()).AsError(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) plan(state snapshot.Snapshot, pods []*corev1.Pod) planner.Result {
	return r.planDemand(state, demand.Of(pods))
}

// planDemand adds the nodes that static pools lack.
func (r *rig) planDemand(state snapshot.Snapshot, wanted demand.List) planner.Result {
	all := demand.Collection{Snapshot: &state, List: wanted}
	staticpools.Demand(&all)
	return must(r.planner.Plan(r.t.Context(), state, all.List))
}

// cluster is nodes and bound pods as the upstream framework is shown them.
type cluster struct {
	nodes []*corev1.Node
	pods  []*corev1.Pod
}

func (r *rig) clusterOf(state snapshot.Snapshot) *cluster {
	c := &cluster{}
	var reported []any
	for _, object := range r.objects {
		if csiNode, ok := object.(*storagev1.CSINode); ok {
			reported = append(reported, csiNode)
		}
	}
	for _, n := range state.Nodes {
		if n.Leaving {
			continue
		}
		c.add(n.Info.Node(), state.Daemons, n.Info.GetPods()...)
		if n.VolumeLimits != nil {
			reported = append(reported, csiNode(n.Info.Node().Name, n.VolumeLimits))
		}
	}
	if err := r.csiNodes.Replace(reported, ""); err != nil {
		r.t.Fatal(err)
	}
	return c
}

func (c *cluster) add(node *corev1.Node, all []daemons.Daemon, pods ...fwk.PodInfo) (running []string) {
	c.nodes = append(c.nodes, node)
	for _, pod := range pods {
		c.pods = append(c.pods, pod.GetPod())
	}
	for _, d := range all {
		if d.RunsOn(node) {
			c.pods, running = append(c.pods, boundTo(d.Pod, node.Name)), append(running, d.Name)
		}
	}
	return running
}

// launch returns the node that an offering becomes, as the launcher would label it.
func (r *rig) launch(name string, pool snapshot.Pool, labels map[string]string, offering v1alpha1.ClaimOffering) (*corev1.Node, v1alpha1.InstanceType) {
	t := pool.InstanceTypes[slices.IndexFunc(pool.InstanceTypes, func(t v1alpha1.InstanceType) bool { return t.Name == offering.InstanceType })]
	listed := t.Offerings[slices.IndexFunc(t.Offerings, func(o v1alpha1.Offering) bool {
		return o.Zone == offering.Zone && o.CapacityType == offering.CapacityType
	})]
	actual := maps.Clone(labels)
	maps.Copy(actual, t.Labels)
	maps.Copy(actual, nodepool.OfferingLabels(listed))
	for key, value := range labels {
		if actual[key] != value {
			r.t.Errorf("%s is promised the label %s=%s, but %s has %s", name, key, value, t.Name, actual[key])
		}
	}
	for _, requirement := range nodepool.Requirements(pool.NodePool) {
		if value, ok := actual[requirement.Key]; !nodepool.Allows(requirement, value, ok) || !listed.Available {
			r.t.Errorf("%s offers %v, which is out of stock or against %v", name, offering, requirement)
		}
	}
	if err := r.csiNodes.Add(csiNode(name, t.VolumeLimits)); err != nil {
		r.t.Fatal(err)
	}
	allocatable := t.Allocatable.DeepCopy()
	for resourceName, reserved := range nodepool.Reserved(pool.NodePool, t.Allocatable) {
		left := allocatable[resourceName]
		left.Sub(reserved)
		allocatable[resourceName] = left
	}
	return hypothetical.Node(name, actual, pool.NodePool.Spec.Template.Spec.Taints, allocatable), t
}

// judge returns what the upstream framework says of a pod on a node.
func (r *rig) judge(c *cluster, pod *corev1.Pod, node string) *fwk.Status {
	r.lister.SharedLister = cache.NewSnapshot(c.pods, c.nodes)
	state, pending := framework.NewCycleState(), boundTo(pod, "")
	named, status, _ := r.upstream.RunPreFilterPlugins(r.t.Context(), state, pending)
	if !status.IsSuccess() {
		return status
	}
	if !named.AllNodes() && !named.NodeNames.Has(node) {
		return fwk.NewStatus(fwk.Unschedulable, "not among the named nodes")
	}
	return r.upstream.RunFilterPlugins(r.t.Context(), state, pending, must(r.lister.NodeInfos().Get(node)))
}

func poolOf(state snapshot.Snapshot, n planner.NewNode) snapshot.Pool {
	return state.Pools[slices.IndexFunc(state.Pools, func(p snapshot.Pool) bool { return p.NodePool == n.Pool })]
}

// confirm checks that a plan accounts for every pod and keeps to the limits, and
// that the upstream framework binds all of it: with the first offerings, and with any others.
func (r *rig) confirm(state snapshot.Snapshot, pods []*corev1.Pod, result planner.Result, random *rand.Rand) *cluster {
	r.t.Helper()
	r.confirmAccounts(state, pods, result)
	r.bind(state, result, random, random.IntN)
	return r.bind(state, result, random, func(int) int { return 0 })
}

func (r *rig) confirmAccounts(state snapshot.Snapshot, pods []*corev1.Pod, result planner.Result) {
	var listed []*corev1.Pod
	for _, p := range result.Placements {
		listed = append(listed, p.Pods...)
	}
	for _, u := range result.Unplaced {
		if u.NodeOf == "" {
			listed = append(listed, u.Pod)
		}
		if u.Reason == "" || u.Message == "" {
			r.t.Errorf("%s has no node and no reason", u.Pod.Name)
		}
	}
	for _, n := range result.NewNodes {
		if listed = append(listed, n.Pods...); len(n.Pods) == 0 && n.Pool.Spec.Replicas == nil {
			r.t.Errorf("a node is bought for no pod")
		}
	}
	if len(listed) != len(pods) || !sets.New(listed...).Equal(sets.New(pods...)) {
		r.t.Errorf("the plan lists %d pods, which are not the %d given", len(listed), len(pods))
	}
	for i, after := range charged(state, result) {
		for name, limit := range after.NodePool.Spec.Limits {
			if used, before := after.Used[name], state.Pools[i].Used[name]; used.Cmp(limit) > 0 && used.Cmp(before) > 0 {
				r.t.Errorf("pool %s uses %s of %s, over its limit of %s", after.NodePool.Name, used.String(), name, limit.String())
			}
		}
	}
}

// charged returns the pools with a plan's nodes counted as used.
func charged(state snapshot.Snapshot, result planner.Result) []snapshot.Pool {
	after := slices.Clone(state.Pools)
	for i := range after {
		after[i].Used = corev1.ResourceList{}
		maps.Copy(after[i].Used, state.Pools[i].Used)
		for _, n := range result.NewNodes {
			if n.Pool != after[i].NodePool {
				continue
			}
			for name, quantity := range nodepool.Charge(n.Pool, n.Capacity, nodepool.Dearest(n.Offerings)) {
				quantity.Add(after[i].Used[name])
				after[i].Used[name] = quantity
			}
		}
	}
	return after
}

// bind launches one offering of each new node, then binds the pods in a random order, retrying as the scheduler does.
func (r *rig) bind(state snapshot.Snapshot, result planner.Result, random *rand.Rand, choose func(offerings int) int) *cluster {
	r.t.Helper()
	c := r.clusterOf(state)
	var waiting []*corev1.Pod
	for _, p := range result.Placements {
		for _, pod := range p.Pods {
			// One that is moved has left its place.
			c.pods = slices.DeleteFunc(c.pods, func(bound *corev1.Pod) bool { return pod.Spec.NodeName != "" && bound.UID == pod.UID })
			waiting = append(waiting, boundTo(pod, p.Node))
		}
	}
	for i, n := range result.NewNodes {
		node, t := r.launch(fmt.Sprint("new-", len(state.Nodes)+i), poolOf(state, n), n.Labels, n.Offerings[choose(len(n.Offerings))])
		if running := c.add(node, state.Daemons); !sets.New(running...).Equal(sets.New(n.DaemonSets...)) {
			r.t.Errorf("%s runs the daemons %v, and lists %v", node.Name, running, n.DaemonSets)
		}
		for name, least := range n.Allocatable {
			if most := n.Capacity[name]; least.Cmp(t.Allocatable[name]) > 0 || most.Cmp(t.Capacity[name]) < 0 {
				r.t.Errorf("the %s of %s is outside the claim's allocatable and capacity", name, t.Name)
			}
		}
		for _, pod := range n.Pods {
			waiting = append(waiting, boundTo(pod, node.Name))
		}
	}
	random.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	for before := -1; len(waiting) != before; {
		before = len(waiting)
		waiting = slices.DeleteFunc(waiting, func(pod *corev1.Pod) bool {
			accepted := r.judge(c, pod, pod.Spec.NodeName).IsSuccess()
			if accepted {
				c.pods = append(c.pods, pod)
			}
			return accepted
		})
	}
	for _, pod := range waiting {
		r.t.Errorf("the scheduler refuses %s on %s: %s", pod.Name, pod.Spec.NodeName, r.judge(c, pod, pod.Spec.NodeName).Message())
	}
	return c
}
