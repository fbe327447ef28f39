package server

import (
	"context"
	"errors"
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/engine"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/status"
)

// setUp does the work of upstream's app.Setup, which would not let us change
// the profile between reading it and building the scheduler.
func setUp(
	ctx context.Context, opts *options.Options, args profile.Args, plugins frameworkruntime.Registry,
) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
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
	if err := options.LogOrWriteConfig(klog.FromContext(ctx), opts.WriteConfigTo,
		&cc.ComponentConfig, cc.ComponentConfig.Profiles); err != nil {
		return nil, nil, err
	}

	// Custom resources do not speak protobuf.
	asJSON := rest.CopyConfig(cc.KubeConfig)
	asJSON.ContentType, asJSON.AcceptContentTypes = runtime.ContentTypeJSON, ""
	client, err := clientset.NewForConfig(asJSON)
	if err != nil {
		return nil, nil, err
	}
	cfg := cc.ComponentConfig
	conditions := status.NewConditions(cc.Client, cc.InformerFactory.Core().V1().Pods().Lister(),
		cc.EventBroadcaster.NewRecorder(cfg.Profiles[0].SchedulerName))
	e, err := engine.New(ctx, engine.Config{
		Own: mortiseinformers.NewSharedInformerFactory(client, 0), Tell: conditions.Tell,
		Clock: clock.RealClock{}, Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		Kube: cc.Client, Mortise: client, API: cc.KubeConfig, Informers: cc.InformerFactory, Dynamic: cc.DynInformerFactory,
		Recorders: func(name string) events.EventRecorderLogger { return cc.EventBroadcaster.NewRecorder(name) },
		Profile:   cfg.Profiles[0], Args: args, Plugins: plugins, Namespace: cfg.LeaderElection.ResourceNamespace,
		Options: []scheduler.Option{
			scheduler.WithComponentConfigVersion(cfg.APIVersion),
			scheduler.WithExtenders(cfg.Extenders...),
			scheduler.WithParallelism(cfg.Parallelism),
			scheduler.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
			scheduler.WithPodInitialBackoffSeconds(cfg.PodInitialBackoffSeconds),
			scheduler.WithPodMaxBackoffSeconds(cfg.PodMaxBackoffSeconds),
			scheduler.WithPodMaxInUnschedulablePodsDuration(cc.PodMaxInUnschedulablePodsDuration),
		},
	})
	if err != nil {
		return nil, nil, err
	}
	gauges, err := status.New(e.Cache)
	if err != nil {
		return nil, nil, err
	}
	past := history.NewRecorder(cc.Client, workloads.NewControllers(cc.InformerFactory), "mortise-scheduler", metrics.SchedulerEvictions)
	e.Cache.Client.History = past
	e.Start(ctx, func(ctx context.Context) error { return awaitBindings(ctx, &cc, e.Scheduler.Cache) },
		gauges.Run, conditions.Run, past.Run)
	return &cc, e.Scheduler, nil
}
