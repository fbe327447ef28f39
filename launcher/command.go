package launcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/internal/leader"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/version"
	"github.com/mortise-autoscaler/mortise/launcher/internal/app"
)

const (
	component = "mortise-launcher"
	// leaseTolerance is how long past its lease a leader may hang before it fails its liveness probe.
	leaseTolerance = 20 * time.Second
)

// NewCommand returns the mortise-launcher command.
func NewCommand() *cobra.Command {
	o := newOptions()
	command := &cobra.Command{
		Use: component,
		Long: `mortise-launcher launches one EC2 instance for each NodeClaim. When the claim is deleted,
it drains the node and terminates the instance. It also publishes the types and prices
that each EC2NodeClass can launch. The region, credentials and endpoints come from the
AWS SDK's usual environment. Port 10260 serves /livez, /readyz and /metrics over HTTPS.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := errors.Join(logsapi.ValidateAndApply(o.logs, nil), o.validate()); err != nil {
				return err
			}
			klog.InfoS("Starting Mortise's launcher", "version", version.Get())
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := o.run(ctx); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	sets := o.flags()
	version.AddFlag(command, sets.FlagSet("global"))
	globalflag.AddGlobalFlags(sets.FlagSet("global"), component, logs.SkipLoggingConfigurationFlags())
	for _, set := range sets.FlagSets {
		command.Flags().AddFlagSet(set)
	}
	columns, _, _ := term.TerminalSize(command.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(command, *sets, columns)
	return command
}

func (o *options) run(ctx context.Context) error {
	if err := o.load(ctx); err != nil {
		return err
	}
	metrics.Launcher.Register()
	watchdog := leaderelection.NewLeaderHealthzAdaptor(leaseTolerance)
	if err := o.serve(ctx, healthz.PingHealthz, watchdog); err != nil {
		return fmt.Errorf("serving probes and metrics: %w", err)
	}
	if !o.election.LeaderElect {
		return app.Run(ctx, o.Config)
	}
	return o.lead(ctx, watchdog)
}

// lead runs the launcher while it holds the lease, and gives the lease up only once the launcher has stopped.
func (o *options) lead(ctx context.Context, watchdog *leaderelection.HealthzAdaptor) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	lock, err := resourcelock.NewFromKubeconfig(o.election.ResourceLock, o.election.ResourceNamespace, o.election.ResourceName,
		resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()}, o.Kube, o.election.RenewDeadline.Duration)
	if err != nil {
		return fmt.Errorf("preparing leader election: %w", err)
	}
	guarded, config := leader.NewTermLock(lock, o.election.RenewDeadline.Duration), o.Config
	config.Kube = rest.CopyConfig(o.Kube)
	config.Kube.Wrap(guarded.Guard)
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:            component,
		Lock:            guarded,
		LeaseDuration:   o.election.LeaseDuration.Duration,
		RenewDeadline:   o.election.RenewDeadline.Duration,
		RetryPeriod:     o.election.RetryPeriod.Duration,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("preparing leader election: %w", err)
	}
	watchdog.SetLeaderElection(elector)

	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(campaign)
	}()
	defer func() {
		resign()
		<-resigned
	}()
	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		work, stop := context.WithCancel(ctx)
		defer stop()
		context.AfterFunc(term, stop)
		if err := app.Run(work, config); term.Err() == nil {
			return err
		}
		return errors.New("lost the leader's lease")
	}
}
