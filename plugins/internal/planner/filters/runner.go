// Package filters runs a scheduler profile's PreFilter and Filter plugins on
// nodes that need not exist.
package filters

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/mortise-autoscaler/mortise/internal/volumes"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

// Kind sorts plugins by what they read, which says how long their verdict stays true.
type Kind uint8

// The kinds of plugin. They combine with |.
const (
	// Fixed plugins read the pod and the Node object.
	Fixed Kind = 1 << iota
	// Ports reads the host ports in use on the node.
	Ports
	// Resources reads the requests of the node's pods.
	Resources
	// Volumes read the pod's claims, which differ between replicas.
	Volumes
	// Devices reads the resource claims of the pod, and of the node's pods.
	Devices
	// Spread reads the pods of other nodes, and the set of nodes.
	Spread
	// Affinity reads the pods of other nodes.
	Affinity
	// Users are plugins that may read anything.
	Users
)

var kinds = map[string]Kind{
	names.NodePorts:          Ports,
	names.NodeResourcesFit:   Resources,
	names.VolumeBinding:      Volumes,
	names.VolumeZone:         Volumes,
	names.VolumeRestrictions: Volumes,
	names.NodeVolumeLimits:   Volumes,
	names.PodTopologySpread:  Spread,
	names.InterPodAffinity:   Affinity,
}

// leftOut are plugins that act on the live cluster.
var leftOut = []string{
	profile.PluginName, profile.ShapePluginName, names.DefaultPreemption, names.DynamicResources, names.GangScheduling,
}

type plugin struct {
	name      string
	kind      Kind
	preFilter fwk.PreFilterPlugin
	filter    fwk.FilterPlugin
}

// Runner holds one instance of each of a profile's filter plugins. It calls
// them itself, not through the framework, so that each can be shown just the
// pods that concern it and a panic can be laid at one plugin's door. It is not
// safe for concurrent use.
type Runner struct {
	// preFilters and filters are in the profile's order, and index plugins.
	preFilters, filters []int
	plugins             []plugin
	lister              *lister
	// muted plugins accept everything.
	muted Kind
	// UsersRefusal is the last that a user's plugin has given since Reset.
	UsersRefusal *fwk.Status
}

// New builds the plugins. Call it before the informers start.
func New(ctx context.Context, cfg config.KubeSchedulerProfile, users frameworkruntime.Registry,
	factory informers.SharedInformerFactory, options ...frameworkruntime.Option) (*Runner, error) {
	metrics.Register()
	r := &Runner{lister: newLister()}
	inTree := plugins.NewInTreeRegistry()
	built := map[string]plugin{}
	registry := frameworkruntime.Registry{}
	for _, source := range []frameworkruntime.Registry{users, inTree} {
		for name, build := range source {
			kind := max(kinds[name], Fixed)
			if inTree[name] == nil {
				kind = Users
			}
			registry[name] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
				if kind == Spread || kind == Affinity {
					handle = serialHandle{handle}
				}
				instance, err := build(ctx, args, handle)
				if err != nil {
					return nil, err
				}
				p := plugin{name: name, kind: kind}
				p.preFilter, _ = instance.(fwk.PreFilterPlugin)
				p.filter, _ = instance.(fwk.FilterPlugin)
				built[instance.Name()] = p
				return instance, nil
			}
		}
	}
	options = append(options,
		frameworkruntime.WithLogger(klog.FromContext(ctx).V(4)),
		frameworkruntime.WithInformerFactory(volumes.Foreseeing(factory, r.lister.expectedCapacity)),
		frameworkruntime.WithSnapshotSharedLister(r.lister),
		frameworkruntime.WithSharedCSIManager(PredictedCSINodes(factory, r.lister.volumeLimits)),
		frameworkruntime.WithWaitingPods(frameworkruntime.NewWaitingPodsMap()),
		// A recorder without a channel drops events, which would be about nodes that do not exist.
		frameworkruntime.WithEventRecorder(&events.FakeRecorder{}),
	)
	framework, err := frameworkruntime.NewFramework(ctx, registry, filtersOnly(cfg), options...)
	if err != nil {
		return nil, fmt.Errorf("building the filter plugins of profile %q: %w", cfg.SchedulerName, err)
	}
	enabled := framework.ListPlugins()
	r.preFilters, r.filters = r.enlist(enabled.PreFilter, built), r.enlist(enabled.Filter, built)
	claims, last := claimsPlugin{r.lister}, len(r.plugins)
	r.plugins = append(r.plugins, plugin{claims.Name(), Devices, claims, claims})
	r.preFilters, r.filters = append(r.preFilters, last), append(r.filters, last)
	return r, nil
}

func (r *Runner) enlist(set config.PluginSet, built map[string]plugin) []int {
	var order []int
	for _, enabled := range set.Enabled {
		p := built[enabled.Name]
		i := slices.IndexFunc(r.plugins, func(known plugin) bool { return known.name == p.name })
		if i < 0 {
			i, r.plugins = len(r.plugins), append(r.plugins, p)
		}
		order = append(order, i)
	}
	return order
}

// filtersOnly keeps the two filter extension points, and the two that a framework must have.
func filtersOnly(cfg config.KubeSchedulerProfile) *config.KubeSchedulerProfile {
	own := cfg.Plugins.DeepCopy()
	if own == nil {
		own = &config.Plugins{}
	}
	for _, set := range []*config.PluginSet{&own.MultiPoint, &own.PreFilter, &own.Filter} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(p config.Plugin) bool { return slices.Contains(leftOut, p.Name) })
	}
	only := func(enabled ...config.Plugin) config.PluginSet {
		return config.PluginSet{Enabled: enabled, Disabled: []config.Plugin{{Name: "*"}}}
	}
	cfg.SchedulerName += "-planner"
	cfg.Plugins = &config.Plugins{
		MultiPoint: own.MultiPoint, PreFilter: own.PreFilter, Filter: own.Filter,
		QueueSort: only(config.Plugin{Name: names.PrioritySort}), Bind: only(config.Plugin{Name: names.DefaultBinder}),
		Score: only(), PlacementScore: only(),
	}
	return &cfg
}

// Has reports whether the profile has a plugin of a kind.
func (r *Runner) Has(kind Kind) bool {
	return slices.ContainsFunc(r.plugins, func(p plugin) bool { return p.kind&kind != 0 })
}

// KindOf returns the kind of the plugin that gave a status.
func (r *Runner) KindOf(status *fwk.Status) Kind {
	for _, p := range r.plugins {
		if p.name == status.Plugin() {
			return p.kind
		}
	}
	return 0
}

// Reset begins a plan, which may leave out users' plugins.
func (r *Runner) Reset(withoutUsers bool) {
	if r.muted, r.UsersRefusal = 0, nil; withoutUsers {
		r.muted = Users
	}
}

// Show makes a cluster the one that plugins see.
func (r *Runner) Show(cluster ClusterView) { r.lister.cluster = cluster }

// serialHandle spares plugins that are shown a few nodes the cost of starting goroutines.
type serialHandle struct{ fwk.Handle }

func (h serialHandle) Parallelizer() fwk.Parallelizer { return h }

func (serialHandle) Until(_ context.Context, pieces int, work workqueue.DoWorkPieceFunc, _ string) {
	for i := range pieces {
		work(i)
	}
}
