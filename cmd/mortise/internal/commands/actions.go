package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/operate"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// asAction gives a command the flags and the output that all everyday actions share.
func asAction(
	command *cobra.Command, act func(context.Context, operate.ClusterOperator, []string) (*operate.Report, error),
) *cobra.Command {
	var connection inventory.Connection
	var format printing.Format
	var dryRun bool
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connection.Connect()
		if err != nil {
			return err
		}
		operator := operate.ClusterOperator{Explainer: explain.Explainer{Client: client, Now: time.Now()}, DryRun: dryRun}
		report, err := act(command.Context(), operator, args)
		if err != nil {
			return err
		}
		return format.Write(command.OutOrStdout(), report)
	}
	connection.AddFlags(command.Flags())
	format.AddFlag(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Show what would be done, and change nothing")
	return command
}

func newReplace() *cobra.Command {
	var undo bool
	command := &cobra.Command{
		Use:   "replace node NAME",
		Short: "Move a node's pods to other or new nodes, and then remove it",
		Long: `Sets the annotation mortise.dev/replace on a node. Mortise then finds or buys room for the
node's pods, moves them under the usual protections and budgets, and removes the node.
NAME is that of the Node, its NodeClaim or its instance.`,
		Example: `  # See what it would do, then do it
  mortise replace node ip-10-0-1-17.ec2.internal --dry-run
  mortise replace node ip-10-0-1-17.ec2.internal`,
		Args: namesANode,
	}
	command.Flags().BoolVar(&undo, "undo", false, "Take the request back")
	return asAction(command, func(ctx context.Context, o operate.ClusterOperator, args []string) (*operate.Report, error) {
		return o.Replace(ctx, nodeName(args), undo)
	})
}

func newKeep() *cobra.Command {
	var undo bool
	var length time.Duration
	command := &cobra.Command{
		Use:   "keep node NAME",
		Short: "Cordon a node, and keep it for a while even if it is empty",
		Long: `Cordons a node and sets the annotation mortise.dev/keep on it, so that you can drain it and
look at it. A cordon alone, as by kubectl drain, keeps a node for a day.`,
		Example: `  # Keep a node over the weekend
  mortise keep node ip-10-0-1-17.ec2.internal --for 72h

  # Let it go
  mortise keep node ip-10-0-1-17.ec2.internal --undo`,
		Args: cobra.MatchAll(namesANode, isPositive("for", &length)),
	}
	command.Flags().DurationVar(&length, "for", actions.CordonKeepsFor, "How long to keep it")
	command.Flags().BoolVar(&undo, "undo", false, "Uncordon the node, and keep it no longer")
	command.MarkFlagsMutuallyExclusive("for", "undo")
	return asAction(command, func(ctx context.Context, o operate.ClusterOperator, args []string) (*operate.Report, error) {
		return o.Keep(ctx, nodeName(args), length, undo)
	})
}

func newPause() *cobra.Command {
	var scope scopeFlags
	var length time.Duration
	command := &cobra.Command{
		Use:   "pause",
		Short: "Freeze evictions for everything, a NodePool or a namespace",
		Long: `Sets the annotation mortise.dev/freeze. Mortise then evicts no pod there, and drops the moves
that are under way. It still buys nodes, removes empty ones and repairs dead ones.
A freeze with an end lifts itself.`,
		Example: `  # Evict nothing during an incident
  mortise pause --for 4h

  # Leave one team's pods alone until someone resumes
  mortise pause --namespace shop`,
		Args: cobra.MatchAll(cobra.NoArgs, scope.check, isPositive("for", &length)),
	}
	scope.add(command)
	command.Flags().DurationVar(&length, "for", 0, "How long the freeze lasts. When omitted, until mortise resume")
	return asAction(command, func(ctx context.Context, o operate.ClusterOperator, _ []string) (*operate.Report, error) {
		return o.Pause(ctx, scope.freeze(), length)
	})
}

func newResume() *cobra.Command {
	var scope scopeFlags
	command := &cobra.Command{
		Use:   "resume",
		Short: "Lift a freeze of evictions",
		Long:  `Lifts the freeze that mortise pause set with the same flags, and lists any that remain.`,
		Example: `  mortise resume
  mortise resume --pool general`,
		Args: cobra.MatchAll(cobra.NoArgs, scope.check),
	}
	scope.add(command)
	return asAction(command, func(ctx context.Context, o operate.ClusterOperator, _ []string) (*operate.Report, error) {
		return o.Resume(ctx, scope.freeze())
	})
}

func newLeave() *cobra.Command {
	var undo bool
	command := &cobra.Command{
		Use:   "leave",
		Short: "Give up all of Mortise's nodes in waves, to go back to Karpenter or to uninstall",
		Long: `Sets the annotation mortise.dev/leave on Mortise's namespace. Mortise then moves the pods off
its nodes within their budgets and protections, and waits for them to be Ready elsewhere.
It buys nothing for them. A node stays while one of its workloads still names Mortise.`,
		Example: `  # See what still needs Mortise, then leave
  mortise leave --dry-run
  mortise leave`,
		Args: cobra.NoArgs,
	}
	command.Flags().BoolVar(&undo, "undo", false, "Stop leaving, and keep the nodes that are left")
	return asAction(command, func(ctx context.Context, o operate.ClusterOperator, _ []string) (*operate.Report, error) {
		return o.Leave(ctx, undo)
	})
}

// scopeFlags choose what a freeze covers.
type scopeFlags struct{ pool, namespace string }

func (s *scopeFlags) add(command *cobra.Command) {
	command.Flags().StringVar(&s.pool, "pool", "", "Only the nodes of this NodePool")
	command.Flags().StringVarP(&s.namespace, "namespace", "n", "", "Only the pods of this namespace")
	command.MarkFlagsMutuallyExclusive("pool", "namespace")
}

// check keeps a shell variable that is unset from standing for the whole cluster.
func (s *scopeFlags) check(command *cobra.Command, _ []string) error {
	if (command.Flags().Changed("pool") || command.Flags().Changed("namespace")) && s.pool+s.namespace == "" {
		return errors.New("--pool and --namespace need a name; for the whole cluster, leave them out")
	}
	return nil
}

func (s *scopeFlags) freeze() actions.Freeze {
	switch namespace := cmp.Or(s.namespace, explain.SystemNamespace); {
	case s.pool != "":
		return actions.Freeze{Scope: actions.ScopeNodePool, Name: s.pool}
	case namespace == explain.SystemNamespace:
		return actions.Freeze{Scope: actions.ScopeCluster, Name: namespace}
	default:
		return actions.Freeze{Scope: actions.ScopeNamespace, Name: namespace}
	}
}

func isPositive(flag string, length *time.Duration) cobra.PositionalArgs {
	return func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed(flag) && *length <= 0 {
			return fmt.Errorf("--%s %s: use a positive duration, such as 4h", flag, *length)
		}
		return nil
	}
}

// nodeName reads "node NAME" or "node/NAME", and returns "" for anything else.
func nodeName(args []string) string {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if !slices.Contains([]string{"node", "nodes", "no", "nodeclaim", "mclaim"}, kind) || strings.Contains(name, "/") {
		return ""
	}
	return name
}

func namesANode(command *cobra.Command, args []string) error {
	if nodeName(args) == "" {
		return fmt.Errorf("name one node, as in: %s node NAME", command.CommandPath())
	}
	return nil
}
