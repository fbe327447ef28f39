package commands

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/statusreport"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

type statusOptions struct {
	connection inventory.Connection
	format     printing.Format
	watch, all bool
}

func newStatus() *cobra.Command {
	var o statusOptions
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what Mortise's nodes cost and how full they are",
		Long: `Shows the total cost, each NodePool, and the nodes with the most unused capacity.
It also lists the nodes that are starting, unhealthy, outdated, kept or being removed, and any freeze.`,
		Example: `  # What does the cluster cost now?
  mortise status

  # Follow a scale-up
  mortise status --watch`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := o.connection.Connect()
			if err != nil {
				return err
			}
			if o.watch {
				return o.follow(command.Context(), command.OutOrStdout(), client)
			}
			objects, err := client.Read(command.Context(), "", statusreport.Kinds...)
			if err != nil {
				return err
			}
			report, err := o.report(command.Context(), client, objects)
			if err != nil {
				return err
			}
			return o.format.Write(command.OutOrStdout(), report)
		},
	}
	o.connection.AddFlags(command.Flags())
	o.format.AddFlag(command)
	command.Flags().BoolVarP(&o.watch, "watch", "w", false, "Keep the output up to date until interrupted")
	command.Flags().BoolVar(&o.all, "all", false, "List every pool, node and NodeClaim, instead of the first 10 or 20")
	return command
}

func (o *statusOptions) report(ctx context.Context, client *inventory.Client, objects *inventory.Objects) (*statusreport.Report, error) {
	now := time.Now()
	explainer := explain.Explainer{Client: client, Now: now}
	stopped, err := explainer.Stopped(ctx)
	asked, askedErr := explainer.Asked(ctx, objects)
	report := statusreport.New(objects, append(stopped, asked...), now)
	if o.all {
		report.ShowAll()
	}
	return report, cmp.Or(err, askedErr)
}

// follow shows reports until it is interrupted.
func (o *statusOptions) follow(ctx context.Context, out io.Writer, client *inventory.Client) error {
	const refresh = 2 * time.Second
	// This fails at once where an informer would try again for ever.
	if _, err := client.Read(ctx, "", "NodePool"); err != nil {
		return err
	}
	// The informers would log each watch that the request timeout ends.
	ctx, stop := signal.NotifyContext(klog.NewContext(ctx, logr.Discard()), os.Interrupt)
	defer stop()
	current, err := statusreport.Watch(ctx, client)
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	screen := statusreport.Screen{Out: out, Format: o.format, Scrolls: o.all}
	for {
		report, err := o.report(ctx, client, current())
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			report.Findings = append(report.Findings, diagnose.Finding{Reason: explain.ReasonCannotRead, Message: "This report may be out of date: " + err.Error()})
		}
		if err := screen.Show(report); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(refresh):
		}
	}
}
