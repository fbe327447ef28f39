// Package plancommand is mortise plan: what would be bought for some manifests, with no cluster and no AWS account.
package plancommand

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/repository"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

type options struct {
	files                      repository.FilesFlag
	catalog, config, namespace string
	advisor                    string
	format                     printing.Format
	repack                     repackOptions
}

// New returns the command. plugins gives the users' own, when the command runs.
func New(plugins func() (frameworkruntime.Registry, error)) *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "plan -f FILE|DIR|- [-f ...] [-k DIR]",
		Short: "Show the nodes that some workloads need, and their cost",
		Long: `Plans every pod and workload in the files, with the planner that buys nodes in a
cluster. It needs no cluster and no AWS account. Pools may be Mortise's or
Karpenter's. Nodes and bound pods in the files are the existing cluster.

A folder with a kustomization is built, and nothing remote is fetched. With
autoscalers, it also gives the cost at their maximum. Whatever appears to make
pods that it cannot count, such as a HelmRelease, is named under the total.

Exits with 0 when every pod has a node, 2 when some have none, and 1 on bad input.`,
		Example: `  # What would these workloads cost?
  mortise plan -f deploy/

  # What would one kustomize overlay cost?
  mortise plan -k overlays/prod

  # With your own pools, for a script
  helm template shop ./chart | mortise plan -f - -f pools.yaml -o json

  # What would a new workload add to a running cluster?
  kubectl get nodes,pods,daemonsets,nodepools,ec2nodeclasses -A -o yaml > cluster.yaml
  mortise plan -f cluster.yaml -f new.yaml

  # What would consolidation save, in a cluster that need not run Mortise?
  mortise plan --repack --cluster`,
		Args:         repository.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			registry, err := plugins()
			if err != nil {
				return err
			}
			if err := o.repack.validate(command); err != nil {
				return err
			}
			planned, err := o.plan(command, registry)
			if err != nil {
				return err
			}
			if err := o.format.Write(command.OutOrStdout(), planned); err != nil {
				return err
			}
			if purchase, ok := planned.(*report); ok && len(purchase.Unplaced) > 0 {
				return unplacedError(len(purchase.Unplaced))
			}
			return nil
		},
	}
	o.files.AddFlag(command)
	o.format.AddFlag(command)
	o.repack.addFlags(command)
	flags := command.Flags()
	flags.StringVar(&o.catalog, "catalog", "", "A CSV file of instance types and prices, in place of the built-in catalog")
	flags.StringVar(&o.advisor, "spot-advisor", "", "AWS's spot-advisor-data.json, a `file` with the interruption rates of spot types")
	flags.StringVar(&o.config, "config", "", "The scheduler's configuration file")
	flags.StringVarP(&o.namespace, "namespace", "n", metav1.NamespaceDefault, "The namespace of objects that name none")
	cobra.CheckErr(command.MarkFlagFilename("catalog", "csv"))
	return command
}

// unplacedError is the outcome of a plan that leaves this many pods without a node.
type unplacedError int

func (e unplacedError) Error() string { return printing.Count(e, "pod") + " without a node" }

// ExitCode tells this outcome from bad input.
func (unplacedError) ExitCode() int { return 2 }

func (o *options) plan(command *cobra.Command, plugins frameworkruntime.Registry) (printing.Report, error) {
	// What the scheduler's plugins would log is in the report.
	ctx, stop := context.WithCancel(klog.NewContext(command.Context(), logr.Discard()))
	defer stop()
	progress := printing.StartProgress(command.ErrOrStderr(), "Reading the files")
	defer progress.Stop()

	schedulerProfile, args, err := profile.Load(o.config, slices.Collect(maps.Keys(plugins))...)
	if err != nil {
		return nil, err
	}
	config := planner.Config{
		Profile: schedulerProfile, Plugins: plugins, IgnorePreferences: args.IgnorePreferences,
		RequireReplicaSpread: args.RequireReplicaSpread, Limits: args.Limits,
	}
	objects, input, err := o.read(command)
	if err != nil {
		return nil, err
	}
	cluster, err := o.load(objects)
	if err != nil {
		return nil, err
	}
	progress.Step("Planning " + printing.Count(len(cluster.Demand), "pod"))
	if o.repack.isSet {
		p, err := cluster.NewPlanner(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("setting up the planner: %w", err)
		}
		return o.planMoves(ctx, disruption.Config{Planner: p, Args: args, Scheduler: schedulerProfile.SchedulerName}, cluster, progress)
	}
	if !canGrow(objects.Autoscaled) {
		input = nil // A dump's text is large.
	}
	r, err := purchase(ctx, cluster, config)
	if err != nil {
		return nil, err
	}
	r.Autoscaled, r.NotPriced = append(r.Autoscaled, objects.Autoscaled...), append(r.NotPriced, objects.Unpriced...)

	findings := cluster.Diagnose(append(args.OtherSchedulers, schedulerProfile.SchedulerName))
	if len(r.Nodes)+len(r.Unplaced)+len(r.Headroom)+len(r.Warnings)+len(r.Autoscaled)+len(r.NotPriced) == 0 {
		findings = slices.Insert(findings, 0, diagnose.NothingPending())
	}
	for _, finding := range findings {
		r.Warnings = append(r.Warnings, finding.Message)
	}
	r.Warnings = append(r.Warnings, cluster.Notes...)
	if input != nil {
		progress.Step("Planning with autoscalers at their maximum")
		if err := o.addMaximum(ctx, r, input, config); err != nil {
			return nil, err
		}
	}
	r.Warnings = append(r.Warnings, o.priceNotes(cluster, r)...)
	return r, nil
}

func purchase(ctx context.Context, cluster *offline.LoadedCluster, config planner.Config) (*report, error) {
	p, err := cluster.NewPlanner(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("setting up the planner: %w", err)
	}
	start := time.Now()
	result, err := p.Plan(ctx, cluster.Snapshot, cluster.Wanted())
	if err != nil {
		return nil, fmt.Errorf("planning: %w", err)
	}
	return newReport(cluster, result, time.Since(start)), nil
}

// read returns the objects to plan and, unless they are a live cluster's, the input that they came from.
func (o *options) read(command *cobra.Command) (*inventory.Objects, *manifest.Input, error) {
	if o.repack.fromCluster {
		objects, err := o.readCluster(command)
		return objects, nil, err
	}
	if o.repack.isSet && len(o.files) == 0 {
		return nil, nil, fmt.Errorf("--repack needs nodes: add --cluster to read a running cluster, or %w", repository.ErrNoFiles)
	}
	return o.readFiles(command)
}

func (o *options) readFiles(command *cobra.Command) (*inventory.Objects, *manifest.Input, error) {
	input, err := o.files.Read(command)
	if err != nil {
		return nil, nil, err
	}
	objects, err := inventory.FromFiles(input, o.namespace)
	return objects, input, err
}

func (o *options) load(objects *inventory.Objects) (*offline.LoadedCluster, error) {
	catalog, err := instance.ReadCatalogFile(o.catalog)
	if err != nil {
		return nil, err
	}
	cluster, err := offline.Load(objects, catalog)
	if err != nil || o.advisor == "" {
		return cluster, err
	}
	advice, err := spotrisk.ReadAdvisorFile(o.advisor, cluster.Region)
	if err != nil {
		return nil, fmt.Errorf("--spot-advisor: %w", err)
	}
	cluster.UseAdvice(advice)
	return cluster, nil
}

func (o *options) priceNotes(cluster *offline.LoadedCluster, r *report) []string {
	var notes []string
	if r.hasSpot {
		notes = append(notes, "Spot prices are an estimate, made from the on-demand price; a running Mortise uses live ones.")
	}
	if o.catalog == "" && (len(r.Nodes) > 0 || r.Maximum != nil) {
		notes = append(notes, inventory.BuiltinPricesNote(cluster.Region)...)
	}
	return notes
}
