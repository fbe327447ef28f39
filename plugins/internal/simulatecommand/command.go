// Package simulatecommand is mortise simulate.
package simulatecommand

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/internal/bill"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/repository"
	"github.com/mortise-autoscaler/mortise/internal/timeline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/simulation"
)

// longest is the longest timeline.
const longest = 366 * 24 * time.Hour

type options struct {
	files, compared                 repository.FilesFlag
	timeline, catalog, config, page string
	duration, bootDelay             time.Duration
	format                          printing.Format
	spot                            spotOptions
}

// New returns the command. plugins gives the users' own, when the command runs.
func New(plugins func() (frameworkruntime.Registry, error)) *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "simulate -f FILE|DIR --timeline FILE.csv --duration 25h",
		Short: "Show what a cluster would cost over days, and how often its pods would move",
		Long: `Plays a timeline of workloads against Mortise's own scheduler on a virtual clock.
The files give the pools, classes, commitments and DaemonSets. It needs no cluster
and no AWS account, and the same input always gives the same result.

mortise record makes a timeline from a running cluster.`,
		Example: `  # What would last week have cost?
  mortise record --prometheus http://localhost:9090 --since 7d > week.csv
  mortise simulate -f pools/ --timeline week.csv --duration 168h

  # Would other pools be cheaper?
  mortise simulate -f pools/ --compare new-pools/ --timeline week.csv --duration 168h --html bill.html`,
		Args:         repository.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			registry, err := plugins()
			if err != nil {
				return err
			}
			return o.run(command, registry)
		},
	}
	o.files.AddFlag(command)
	o.format.AddFlag(command)
	flags := command.Flags()
	o.spot.addFlags(flags)
	flags.StringVar(&o.timeline, "timeline", "", "A CSV `file` that says which workloads run when")
	flags.DurationVar(&o.duration, "duration", 0, "How much time to simulate, such as 25h")
	flags.DurationVar(&o.bootDelay, "boot-delay", 30*time.Second, "The time from a launch until its node takes pods")
	flags.StringVar(&o.catalog, "catalog", "", "A CSV file of instance types and prices, in place of the built-in catalog")
	flags.StringVar(&o.config, "config", "", "The scheduler's configuration file")
	flags.StringArrayVar((*[]string)(&o.compared), "compare", nil,
		"A `file` or folder with a second set of pools, classes and DaemonSets")
	flags.StringVar(&o.page, "html", "", "Also write the charts to this `file`, as one page")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("timeline"), command.MarkFlagRequired("duration"),
		command.MarkFlagFilename("timeline", "csv"), command.MarkFlagFilename("catalog", "csv")))
	return command
}

func (o *options) run(command *cobra.Command, plugins frameworkruntime.Registry) error {
	switch {
	case o.duration < time.Second || o.duration > longest:
		return fmt.Errorf("--duration is %s: give between 1s and %s", o.duration, longest)
	case o.bootDelay < 0:
		return fmt.Errorf("--boot-delay is %s: it must not be negative", o.bootDelay)
	}
	configs, err := o.load(command, plugins)
	if err != nil {
		return err
	}
	rows, err := timeline.ReadFile(o.timeline)
	if err != nil {
		return err
	}
	runs, err := o.simulate(command, configs, rows)
	if err != nil {
		return err
	}
	if o.page != "" {
		var page bytes.Buffer
		if err := errors.Join(bill.WriteHTML(&page, runs...), os.WriteFile(o.page, page.Bytes(), 0o644)); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
	}
	if len(runs) == 1 {
		return o.format.Write(command.OutOrStdout(), runs[0])
	}
	return o.format.Write(command.OutOrStdout(), bill.Comparison{Run: runs[0], Compared: runs[1]})
}

// load reads one set of files, or two for a comparison.
func (o *options) load(command *cobra.Command, plugins frameworkruntime.Registry) (configs []simulation.Config, _ error) {
	written, args, profileErr := profile.Load(o.config, slices.Collect(maps.Keys(plugins))...)
	catalog, catalogErr := instance.ReadCatalogFile(o.catalog)
	if err := cmp.Or(profileErr, catalogErr); err != nil {
		return nil, err
	}
	for i, files := range []repository.FilesFlag{o.files, o.compared} {
		if i > 0 && len(files) == 0 {
			break
		}
		input, err := files.Read(command)
		if err != nil {
			return nil, err
		}
		objects, err := inventory.FromFiles(input, metav1.NamespaceDefault)
		if err != nil {
			return nil, err
		}
		hasOthers := len(objects.Nodes)+len(objects.Buffers)+len(objects.Requests)+len(objects.PodDisruptionBudgets) > 0
		cluster, err := offline.Load(objects, catalog)
		if err != nil {
			return nil, err
		}
		notes := cluster.Notes
		if hasOthers || len(cluster.Demand) > 0 {
			notes = append(notes, "Only the pools, classes and DaemonSets of the files are simulated. The timeline gives the workloads.")
		}
		for _, pool := range cluster.Pools() {
			if pool.Class == nil {
				return nil, fmt.Errorf("NodePool %s could buy nothing: %s", pool.Name, pool.NoClass)
			}
		}
		for _, note := range notes {
			command.PrintErrln("Note: " + printing.Safe(note))
		}
		spot, err := o.spot.model(cluster.Region)
		if err != nil {
			return nil, err
		}
		configs = append(configs, simulation.Config{
			Pools: cluster.Pools(), DaemonSets: cluster.DaemonSets(), Profile: written, Args: args,
			Plugins: plugins, BootDelay: o.bootDelay, Commitments: cluster.Commitments(), Spot: spot,
		})
	}
	return configs, nil
}

func (o *options) simulate(command *cobra.Command, configs []simulation.Config, rows []timeline.Row) (runs []bill.Run, _ error) {
	// The scheduler would log every purchase and eviction.
	ctx, stderr := klog.NewContext(command.Context(), logr.Discard()), command.ErrOrStderr()
	// A simulation makes much garbage and keeps little.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	progress := printing.StartProgress(stderr, "Simulating")
	defer progress.Stop()
	for i, config := range configs {
		run, err := simulation.Run(ctx, config, rows, o.duration, func(done float64) {
			if printing.IsTerminal(stderr) {
				progress.Step("Simulating " + printing.Bar(float64(i)+done, float64(len(configs))))
			}
		})
		if err != nil {
			return nil, fmt.Errorf("simulating: %w", err)
		}
		if len(configs) > 1 {
			run.Name = strings.Join([]repository.FilesFlag{o.files, o.compared}[i], ", ")
		}
		runs = append(runs, run)
	}
	return runs, nil
}
