package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	schedulerprofile "k8s.io/kubernetes/pkg/scheduler/profile"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/provisioning"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// Config is what an Engine is built from.
type Config struct {
	Kube    kubernetes.Interface
	Mortise clientset.Interface
	// API reaches the resources that have no clientset here.
	API       *rest.Config
	Informers informers.SharedInformerFactory
	Own       mortiseinformers.SharedInformerFactory
	Dynamic   dynamicinformer.DynamicSharedInformerFactory
	Recorders schedulerprofile.RecorderFactory
	// Tell takes the pods' new dispositions, and must not wait.
	Tell func([]seats.Change)

	// Profile is as the user wrote it, and Plugins are the user's own.
	Profile schedulerconfig.KubeSchedulerProfile
	Args    profile.Args
	Plugins frameworkruntime.Registry
	// Options are upstream's, beside the profile.
	Options []scheduler.Option
	// Namespace carries the switch that pauses disruption.
	Namespace string

	Clock  clock.Clock
	Random *rand.Rand
	// Beside, if set, is given all that would run in other goroutines, to run between two calls of Step. The same
	// events then give the same result. Optional is as in an optional.Server.
	Beside   func(task func())
	Optional map[schema.GroupVersionResource]toolscache.SharedIndexInformer
}

// New builds kube-scheduler with Mortise in it. Call it before the informers start.
func New(ctx context.Context, cfg Config) (e *Engine, err error) {
	e = &Engine{
		config: cfg, tasks: newTasks(),
		client: writes.Client{Kube: cfg.Kube, Mortise: cfg.Mortise, Clock: cfg.Clock}.Watch(cfg.Own),
	}
	if e.client.Workers = writesAtOnce; cfg.Beside != nil {
		e.client.Workers = 1
	}
	e.board.Store(&seats.Board{})
	if e.Cache, err = cache.New(cache.Config{
		Client: e.client, Informers: cfg.Informers, Own: cfg.Own, Namespace: cfg.Namespace,
		SchedulerName: cfg.Profile.SchedulerName, OtherSchedulers: cfg.Args.OtherSchedulers,
		PreemptAfter: cfg.Args.PreemptAfter.Duration,
	}); err != nil {
		return nil, err
	}
	if e.features, err = features.Watch(e.Cache, optional.Server{Config: cfg.API, Informers: cfg.Optional}, cfg.Args); err != nil {
		return nil, err
	}
	if err := e.wireScheduler(ctx); err != nil {
		return nil, err
	}
	return e, e.wireDeciders(ctx)
}

func (e *Engine) wireScheduler(ctx context.Context) (err error) {
	cfg, core := e.config, e.config.Informers.Core().V1()
	e.Cycle = plugin.Config{
		Board: e.Board, Cluster: e.Cache, Keys: &e.Cache.Keys, RequireReplicaSpread: cfg.Args.RequireReplicaSpread,
		Hooks: e.features.Plugin,
	}
	facts := &plugin.Facts{Config: e.Cycle}
	if e.Scheduler, err = e.newScheduler(ctx, facts); err != nil {
		return err
	}
	if e.Queue, e.refresh, err = (upstream.Patches{
		Cache: e.Cache.Follow, FailureHandler: e.Cycle.CaptureFailures,
		Pods: core.Pods().Lister(), ParksUntried: e.Cycle.CaptureUntried, MayHaveVictims: e.Cache.MayHaveVictims,
		OnPreemption: func(victim, by *corev1.Pod, priority int32) {
			e.client.History.Preempted(victim, workloads.NameOf(by).String(), by.Namespace, priority, cfg.Clock.Now())
		},
	}).Apply(e.Scheduler, cfg.Profile.SchedulerName); err != nil {
		return err
	}
	e.client.Events = e.Scheduler.Profiles[cfg.Profile.SchedulerName].EventRecorder()
	e.client.PodsOn = func(name string) []*corev1.Pod {
		// The error says that there is no such node.
		info, _ := e.Scheduler.Cache.GetNode(name)
		return snapshot.Workloads(cmp.Or(info, framework.NewNodeInfo()))
	}
	return cache.OnChange(core.Nodes().Informer(), func(_, after *corev1.Node) {
		// A cycle under way may have brought back the facts of an earlier one.
		if after == nil {
			facts.Forget(func(name string) bool { _, err := core.Nodes().Lister().Get(name); return err != nil })
		}
	})
}

func (e *Engine) wireDeciders(ctx context.Context) error {
	cfg := e.config
	planning := planner.Config{
		Profile: cfg.Profile, Plugins: cfg.Plugins, Client: cfg.Kube, Informers: cfg.Informers, KubeConfig: cfg.API,
		DRA: e.Scheduler.Profiles[cfg.Profile.SchedulerName].SharedDRAManager(), Policies: features.Policies,
		IgnorePreferences: cfg.Args.IgnorePreferences, RequireReplicaSpread: cfg.Args.RequireReplicaSpread, Limits: cfg.Args.Limits,
	}
	// Each has its own, so that a search never delays buying.
	forBuying, buyingErr := planner.New(ctx, planning)
	forMoves, movesErr := planner.New(ctx, planning)
	pacer, pacerErr := handover.NewPacer(cfg.Kube, cfg.Informers, cfg.Clock)
	e.provisioner = provisioning.New(provisioning.Config{
		Planner: timed{forBuying}, Args: cfg.Args, Scheduler: cfg.Profile.SchedulerName, Seats: e.Cache.Seats, Random: cfg.Random,
		TieAll: cfg.Args.RequireReplicaSpread || len(plugin.DefaultSpread(cfg.Profile)) > 0, Hooks: e.features.Provisioning,
	})
	e.disruptor = &disruption.Decider{Config: disruption.Config{
		Planner: forMoves, Args: cfg.Args, Scheduler: cfg.Profile.SchedulerName, Seats: e.Cache.Seats, Pacer: pacer,
		Successors: e.features.Successors, VolumeClaims: cfg.Informers.Core().V1().PersistentVolumeClaims().Lister(),
		Hooks: e.features.Disruption,
	}}
	return cmp.Or(buyingErr, movesErr, pacerErr)
}

// timed measures the plans that may buy.
type timed struct{ planner.Interface }

func (t timed) Plan(ctx context.Context, s snapshot.Snapshot, wanted demand.List) (planner.Result, error) {
	if len(s.Pools) > 0 {
		defer metrics.PlanDuration.Since(time.Now())
	}
	return t.Interface.Plan(ctx, s, wanted)
}

func (e *Engine) newScheduler(ctx context.Context, facts *plugin.Facts) (*scheduler.Scheduler, error) {
	cfg, registry := e.config, frameworkruntime.Registry{}
	for name, factory := range cfg.Plugins {
		registry[name] = upstream.Guarded(factory)
	}
	registry[profile.ShapePluginName] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
		return plugin.ShapeScorer{Facts: facts}, nil
	}
	if err := registry.Register(profile.PluginName, func(
		_ context.Context, _ runtime.Object, handle fwk.Handle,
	) (fwk.Plugin, error) {
		return e.features.Extend(plugin.New(facts, handle), handle), nil
	}); err != nil {
		return nil, err
	}
	live, err := plugin.SpreadWithoutLeavingNodes(cfg.Profile, registry, facts)
	if err != nil {
		return nil, err
	}
	predicted := filters.PredictedCSINodes(cfg.Informers, func(node string) (map[string]int32, bool) {
		// One of our nodes is held to these until its drivers report the real ones.
		return ptr.Deref(e.Board().Snapshot.Node(node), snapshot.Node{}).VolumeLimits, false
	})
	if live, err = upstream.WithCSINodes(live, registry, predicted); err != nil {
		return nil, err
	}
	return scheduler.New(ctx, cfg.Kube, cfg.Informers, cfg.Dynamic, cfg.Recorders, append(cfg.Options,
		scheduler.WithProfiles(live), scheduler.WithFrameworkOutOfTreeRegistry(registry), scheduler.WithKubeConfig(cfg.API))...)
}
