// Package app puts the launcher's parts together.
package app

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/launcher/internal/claim"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/coexist"
	"github.com/mortise-autoscaler/mortise/launcher/internal/gauges"
	"github.com/mortise-autoscaler/mortise/launcher/internal/interruption"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/launch"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/publisher"
	"github.com/mortise-autoscaler/mortise/launcher/internal/statuschecks"
	"github.com/mortise-autoscaler/mortise/launcher/internal/sweep"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
	"github.com/mortise-autoscaler/mortise/launcher/internal/uninstall"
)

// Config is the launcher's settings, checked and loaded.
type Config struct {
	Kube  *rest.Config
	Cloud *cloud.Client
	// Cluster is set, but for its version, when the cluster is not described by EKS.
	Cluster *cloud.EKSCluster
	// KnownTypes fill in what AWS does not tell.
	KnownTypes             []instance.Type
	DefaultInstanceProfile string
	InterruptionQueue      string
	// SpotHistory is nil if interruptions are to have no price.
	SpotHistory *spotrisk.History

	RefreshInterval, InstancePollInterval, SweepInterval, LoadBalancerDelay time.Duration
}

// app's parts wake one another, so each is handed functions that reach the others once all exist.
type app struct {
	Config
	cluster   *kube.Cluster
	market    *pricing.Market
	shortages *pricing.Shortages
	templates *nodeclass.Templates
	classes   *nodeclass.Resolver
	publisher *publisher.Publisher
	instances *tracker.Tracker
	claims    *claim.Controller
	guard     *uninstall.Guard
	sweeper   *sweep.Sweeper
}

// Run runs the launcher until the context ends. Only the leader may call it.
func Run(ctx context.Context, config Config) error {
	a := &app{Config: config}
	if err := a.assemble(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	start := func(run func(context.Context)) { running.Go(func() { run(ctx) }) }
	start(a.market.Run)
	start(a.templates.Load)
	if err := a.cluster.Start(ctx); err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	a.market.Remember(a.cluster.AllSlices())
	a.shortages.Remember(a.cluster.AllSlices())
	for _, slice := range a.cluster.AllSlices() {
		a.SpotHistory.Restore(slice.Spec.SpotHistory)
	}
	klog.FromContext(ctx).Info("Started", "region", a.Cloud.Region())
	start(a.guard.Run)
	start(a.classes.Run)
	start(a.publisher.Run)
	start(a.instances.Run)
	start(a.claims.Run)
	start((&coexist.Watcher{Cluster: a.cluster, Queue: a.InterruptionQueue, Interval: a.SweepInterval}).Run)
	start((&statuschecks.HealthReporter{Cluster: a.cluster, Cloud: a.Cloud, Interval: a.RefreshInterval}).Run)
	start(a.sweeper.Run)
	start(gauges.CacheSource{Cluster: a.cluster, Sweeper: a.sweeper}.Run)
	if a.InterruptionQueue != "" {
		start((&interruption.Listener{
			Queue: a.InterruptionQueue, Cluster: a.cluster, Cloud: a.Cloud,
			Instances: a.instances, Shortages: a.shortages, Publish: a.publisher.Publish,
			History: a.SpotHistory, Counted: a.forEachClass(a.publisher.Enqueue),
		}).Run)
	}
	running.Wait()
	return nil
}

func (a *app) assemble(ctx context.Context) (err error) {
	if a.cluster, err = kube.New(ctx, a.Kube); err != nil {
		return err
	}
	publish := func(class string) { a.publisher.Enqueue(class) }
	a.market = pricing.New(a.Cloud, a.KnownTypes, a.forEachClass(func(class string) { a.classes.Refresh(class) }))
	a.shortages = pricing.NewShortages(a.forEachClass(publish))
	a.templates = nodeclass.NewTemplates(a.Cloud)
	a.instances = tracker.New(a.Cloud, a.InstancePollInterval, a.claimedInstances, func(id string) { a.claims.EnqueueInstance(id) })
	lessons := publisher.NewLessons(a.cluster.SlicesOfClass, publish)

	a.classes, err = nodeclass.NewResolver(nodeclass.Config{
		Cluster: a.cluster, Cloud: a.Cloud, Market: a.market, Templates: a.templates, Describe: a.describeCluster,
		DefaultInstanceProfile: a.DefaultInstanceProfile, RefreshInterval: a.RefreshInterval, Revised: a.shortages.Forget,
		Changed: func(class string) {
			publish(class)
			a.claims.EnqueueClass(class)
		},
	})
	if err != nil {
		return err
	}
	if a.guard, err = uninstall.NewGuard(a.cluster); err != nil {
		return err
	}
	a.sweeper = &sweep.Sweeper{
		Cluster: a.cluster, Cloud: a.Cloud, Terminate: a.instances.Terminate,
		Templates: a.templates, Classes: a.classes, Interval: a.SweepInterval,
	}
	a.publisher, err = publisher.New(publisher.Config{
		Cluster: a.cluster, Classes: a.classes, Market: a.market, Shortages: a.shortages, Lessons: lessons,
		Guard: a.guard, Region: a.Cloud.Region(), Release: a.sweeper.Release, SpotHistory: a.SpotHistory,
	})
	if err != nil {
		return err
	}
	launcher := launch.New(launch.Config{
		Cluster: a.cluster, Cloud: a.Cloud, Classes: a.classes, Templates: a.templates, Market: a.market, Shortages: a.shortages,
		Publish: a.publisher.Publish, Terminate: a.instances.Terminate, Released: func(name string) { a.claims.Enqueue(name) },
	})
	a.claims, err = claim.New(claim.Config{
		Cluster: a.cluster, Cloud: a.Cloud, Classes: a.classes, Market: a.market, Lessons: lessons, Launcher: launcher, Instances: a.instances,
		LoadBalancerDelay: a.LoadBalancerDelay,
	})
	return err
}

func (a *app) forEachClass(do func(class string)) func() {
	return func() {
		for _, class := range a.cluster.AllClasses() {
			do(class.Name)
		}
	}
}

func (a *app) claimedInstances() []string {
	var ids []string
	for _, claim := range a.cluster.AllClaims() {
		if claim.Status.InstanceID != "" {
			ids = append(ids, claim.Status.InstanceID)
		}
	}
	return ids
}

func (a *app) describeCluster(ctx context.Context) (cloud.EKSCluster, error) {
	if a.Cluster == nil {
		return a.Cloud.Cluster(ctx)
	}
	version, err := kube.Version(a.cluster.Kube.Discovery())
	if err != nil {
		return cloud.EKSCluster{}, &cloud.Error{
			Kind: cloud.Unanswered, Action: "reading the API server's version", Message: err.Error(),
		}
	}
	cluster := *a.Cluster
	cluster.Version = version
	return cluster, nil
}
