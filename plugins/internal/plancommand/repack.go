package plancommand

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// repackOptions are the flags of a plan that moves running pods.
type repackOptions struct {
	isSet, fromCluster bool
	connection         inventory.Connection
}

func (o *repackOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&o.isSet, "repack", false, "Show what consolidating the existing nodes would save, and the moves")
	flags.BoolVar(&o.fromCluster, "cluster", false,
		"Repack the cluster of the current kubeconfig, which is only read. "+
			"Pools, classes and commitments given with -f replace its own")
	o.connection.AddFlags(flags)
}

func (o *repackOptions) validate(command *cobra.Command) error {
	o.isSet = o.isSet || o.fromCluster
	for _, name := range []string{"kubeconfig", "context", "request-timeout"} {
		if command.Flags().Changed(name) && !o.fromCluster {
			return fmt.Errorf("--%s is for reading a cluster: add --cluster, or remove it", name)
		}
	}
	return nil
}

// readCluster returns a live cluster's objects.
// Where they share a name, the files' pools count over Mortise's, and those over Karpenter's.
func (o *options) readCluster(command *cobra.Command) (*inventory.Objects, error) {
	client, err := o.repack.connection.Connect()
	if err != nil {
		return nil, err
	}
	objects, err := client.Read(command.Context(), metav1.NamespaceAll)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	pools, err := client.ReadKarpenter(command.Context())
	if err != nil {
		return nil, err
	}
	pools.TakeOwnResources(objects)
	triesPools := false
	if len(o.files) > 0 {
		given, _, err := o.readFiles(command)
		if err != nil {
			return nil, err
		}
		if triesPools = len(given.Pools)+len(given.Classes) > 0; !triesPools && len(given.Commitments) == 0 {
			return nil, errors.New("with --cluster, -f gives pools, classes and commitments to try, and these files have none")
		}
		pools.TakeOwnResources(given)
	}
	objects.TakeOwnResources(pools)
	if o.catalog != "" || triesPools {
		// What the launcher has published is for other prices, or other pools.
		objects.Slices = nil
	}
	return objects, nil
}

func (o *options) planMoves(ctx context.Context, config disruption.Config, cluster *offline.LoadedCluster,
	progress *printing.ProgressLine,
) (printing.Report, error) {
	cluster.UseLivePrices(time.Now())
	if err := cluster.SeatYielding(ctx, config.Planner); err != nil {
		return nil, fmt.Errorf("placing the headroom: %w", err)
	}
	movable, err := cluster.Movable(&config)
	if err != nil {
		return nil, err
	}
	if len(movable.Nodes) == 0 && o.repack.fromCluster {
		return nil, errors.New("the cluster has no node to repack: check --context")
	}
	if len(movable.Nodes) == 0 {
		return nil, errors.New("there is no node to repack: " +
			"give a dump of the cluster's nodes, pods, DaemonSets and pools with -f, or use --cluster")
	}
	r, err := repack(ctx, config, movable, progress)
	if err == nil {
		err = r.splitSaving(ctx, config, movable, progress)
	}
	if err != nil {
		return nil, fmt.Errorf("repacking: %w", err)
	}
	r.Warnings = append(r.Warnings, cluster.Notes...)
	if r.Estimated {
		r.Warnings = append(r.Warnings, "Spot prices that AWS did not give are an estimate, made from the on-demand price.")
	}
	if o.catalog == "" && !cluster.HasLivePrices() {
		r.Warnings = append(r.Warnings, inventory.BuiltinPricesNote(cluster.Region)...)
	}
	return r, nil
}

// repack makes the deschedule loop's moves, on paper, until it finds no more.
func repack(
	ctx context.Context, config disruption.Config, today snapshot.Snapshot, progress *printing.ProgressLine,
) (*repackReport, error) {
	decider, cluster := &disruption.Decider{Config: config}, disruption.Rehearsal{Snapshot: today}
	start, r := time.Now(), newRepackReport(today)
	for {
		decision, err := decider.Decide(ctx, cluster.Snapshot)
		if err != nil {
			return nil, err
		}
		if len(decision.Moves) > 0 {
			cluster.Apply(decision)
			r.addMoves(decision.Moves, &cluster.Snapshot)
			progress.Step(fmt.Sprintf("Repacking: %s so far", printing.Count(len(r.Moves), "move")))
		} else if !decision.Next.Equal(cluster.Now) {
			r.finish(cluster.Snapshot, time.Since(start))
			for _, name := range slices.Sorted(maps.Keys(decision.Stays)) {
				r.Staying = append(r.Staying, stayingNode{
					Name: name, Reason: decision.Stays[name].Reason, Message: decision.Stays[name].Message,
				})
			}
			return r, nil
		}
	}
}
