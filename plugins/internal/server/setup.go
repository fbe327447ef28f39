package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	"github.com/mortise-autoscaler/mortise/plugins/internal/binding"
	"github.com/mortise-autoscaler/mortise/plugins/internal/buying"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/deschedule"
	"github.com/mortise-autoscaler/mortise/plugins/internal/monitor"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

// setUp does the work of upstream's app.Setup, which would not let us change
// the profile between reading it and building the scheduler.
func setUp(ctx context.Context, opts *options.Options, args profile.Args, plugins frameworkruntime.Registry) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
	if err := errors.Join(opts.Validate()...); err != nil {
		return nil, nil, err
	}
	incomplete, err := opts.Config(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := replaceClient(incomplete); err != nil {
		return nil, nil, err
	}
	cc := incomplete.Complete()
	written := cc.ComponentConfig.Profiles[0]
	if err := options.LogOrWriteConfig(klog.FromContext(ctx), opts.WriteConfigTo, &cc.ComponentConfig, cc.ComponentConfig.Profiles); err != nil {
		return nil, nil, err
	}

	c, err := newCluster(&cc, args)
	if err != nil {
		return nil, nil, err
	}
	sched, err := newScheduler(ctx, &cc, c, args, plugins)
	if err != nil {
		return nil, nil, err
	}
	c.Cache = sched.Cache
	queue := binding.NewQueue(sched.SchedulingQueue, c, cc.InformerFactory.Core().V1().Pods().Lister())
	sched.SchedulingQueue, sched.NextEntity = queue, queue.Pop
	sched.FailureHandler = binding.CaptureFailures(c, sched.FailureHandler)

	live := sched.Profiles[written.SchedulerName]
	binding.SpareHopelessPreemption(live, c)
	planning := planner.Config{
		Profile: written, Plugins: plugins,
		Client: cc.Client, Informers: cc.InformerFactory, KubeConfig: cc.KubeConfig, DRA: live.SharedDRAManager(),
		IgnorePreferences: args.IgnorePreferences, RequireReplicaSpread: args.RequireReplicaSpread, Limits: args.Limits,
	}
	forBuying, err := planner.New(ctx, planning)
	if err != nil {
		return nil, nil, err
	}
	buyer := buying.New(buying.Config{
		Cluster: c, Planner: forBuying, Args: args, Queue: queue, Events: live.EventRecorder(),
		TieAll: args.RequireReplicaSpread || len(binding.DefaultSpread(written)) > 0,
	})

	forMoves, err := planner.New(ctx, planning)
	if err != nil {
		return nil, nil, err
	}
	descheduler, err := deschedule.New(deschedule.Config{
		Cluster: c, Planner: forMoves, Buyer: buyer, Args: args, Events: live.EventRecorder(),
		Namespace: cc.ComponentConfig.LeaderElection.ResourceNamespace,
	})
	if err != nil {
		return nil, nil, err
	}

	gauges, err := monitor.New(c)
	if err != nil {
		return nil, nil, err
	}

	snapshot, ok := live.SnapshotSharedLister().(*schedulercache.Snapshot)
	if !ok {
		return nil, nil, errors.New("the scheduler's framework has no snapshot")
	}

	c.Start(ctx)
	whenLeading(ctx, &cc, sched, c, buyer.Run, descheduler.Run, gauges.Run, refreshWhileIdle(sched, snapshot))
	return &cc, sched, nil
}

func newCluster(cc *appconfig.CompletedConfig, args profile.Args) (*cluster.Cluster, error) {
	// Custom resources do not speak protobuf.
	asJSON := rest.CopyConfig(cc.KubeConfig)
	asJSON.ContentType, asJSON.AcceptContentTypes = runtime.ContentTypeJSON, ""
	client, err := clientset.NewForConfig(asJSON)
	if err != nil {
		return nil, err
	}
	return cluster.New(cluster.Config{
		Kube: cc.Client, Mortise: client, Informers: cc.InformerFactory,
		SchedulerName: cc.ComponentConfig.Profiles[0].SchedulerName, OtherSchedulers: args.OtherSchedulers, LookAhead: args.LookAhead,
		PreemptAfter: args.PreemptAfter.Duration, API: cc.KubeConfig,
	})
}

func newScheduler(ctx context.Context, cc *appconfig.CompletedConfig, c *cluster.Cluster, args profile.Args, plugins frameworkruntime.Registry) (*scheduler.Scheduler, error) {
	registry := frameworkruntime.Registry{}
	for name, factory := range plugins {
		registry[name] = binding.Guarded(factory)
	}
	facts, err := binding.NewFacts(c)
	if err != nil {
		return nil, err
	}
	if err := registry.Register(profile.PluginName, func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		return binding.New(facts, handle, args), nil
	}); err != nil {
		return nil, err
	}
	cfg := cc.ComponentConfig
	live, err := binding.SpreadWithoutLeavingNodes(cfg.Profiles[0], registry, facts)
	if err != nil {
		return nil, err
	}
	if live, err = binding.WithPredictedVolumeLimits(live, registry, c); err != nil {
		return nil, err
	}
	return scheduler.New(ctx, cc.Client, cc.InformerFactory, cc.DynInformerFactory,
		func(name string) events.EventRecorderLogger { return cc.EventBroadcaster.NewRecorder(name) },
		scheduler.WithProfiles(live),
		scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithKubeConfig(cc.KubeConfig),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithExtenders(cfg.Extenders...),
		scheduler.WithParallelism(cfg.Parallelism),
		scheduler.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(cfg.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(cfg.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(cc.PodMaxInUnschedulablePodsDuration),
	)
}

// whenLeading starts the loops when the scheduler first asks for a pod, which
// means that it leads and has synced. No pod is bound until the seats are held again.
func whenLeading(ctx context.Context, cc *appconfig.CompletedConfig, sched *scheduler.Scheduler, c *cluster.Cluster, loops ...func(context.Context)) {
	lead := sync.OnceFunc(func() {
		err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := awaitBindings(ctx, cc, sched.Cache)
			if err == nil {
				err = c.Lead(ctx)
			}
			if err != nil {
				klog.FromContext(ctx).Error(err, "Could not take over as leader yet")
			}
			return err == nil, nil
		})
		if err != nil {
			return
		}
		for _, loop := range loops {
			go loop(ctx)
		}
	})
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		lead()
		return next(logger)
	}
}
