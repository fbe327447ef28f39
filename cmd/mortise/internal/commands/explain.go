package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

type explainOptions struct {
	connection inventory.Connection
	format     printing.Format
	namespace  string
}

func newExplain() *cobra.Command {
	var o explainOptions
	command := &cobra.Command{
		Use:   "explain [KIND NAME | KIND/NAME]",
		Short: "Say why a pod waits or restarted, why a node stays or went, or what is wrong",
		Long: `Explains what Mortise has decided about a pod, a workload, a node or a NodePool.
It also answers for a pod or a node that has lately gone.
With no argument, it checks the whole cluster for anything that stops Mortise.

For a namespace, it says what would not run, or would behave differently, if that
namespace moved from Karpenter to Mortise. This works before Mortise is installed.

KIND is pod, node, nodepool, namespace, or any kind of workload as kubectl names it.
The command only reads the cluster, and exits with 0 whatever it finds.`,
		Example: `  # Why is nothing happening?
  mortise explain

  # What do these pods wait for?
  mortise explain deployment web -n shop

  # Why was this node bought, and why is it still there?
  mortise explain node ip-10-0-1-17.ec2.internal

  # What can this pool buy, and what is failing?
  mortise explain nodepool default -o json

  # What would change if this namespace moved from Karpenter?
  mortise explain namespace shop`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: o.complete,
		RunE: func(command *cobra.Command, args []string) error {
			kind, name, err := subject(args)
			if err != nil {
				return err
			}
			report, err := o.explain(command.Context(), kind, name)
			if err != nil {
				return err
			}
			return o.format.Write(command.OutOrStdout(), report)
		},
	}
	o.connection.AddFlags(command.Flags())
	o.format.AddFlag(command)
	command.Flags().StringVarP(&o.namespace, "namespace", "n", "", "The namespace of the pod or workload. With no argument, check only this namespace's pods")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("namespace", func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return completeNames(command.Context(), &o.connection, "Namespace", "")
	}))
	return command
}

func subject(args []string) (kind, name string, err error) {
	if len(args) == 0 {
		return "", "", nil
	}
	kind, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return "", "", fmt.Errorf("%q is not a kind and a name: write pod web-0 or deployment/web, and give a namespace with -n", strings.Join(args, " "))
	}
	return kind, name, nil
}

// ownKind returns the kinds that have an explanation of their own, under any of their names, and "" for the rest.
// A NodePool is always Mortise's, though Karpenter has one too.
func ownKind(written string) string {
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(written), ".mortise.dev"), "s") {
	case "pod", "po":
		return "Pod"
	case "node", "no":
		return "Node"
	case "nodeclaim", "mclaim":
		return "NodeClaim"
	case "nodepool", "mpool", "pool":
		return "NodePool"
	case "namespace", "n": // ns has lost its s.
		return "Namespace"
	}
	return ""
}

func (o *explainOptions) explain(ctx context.Context, kind, name string) (printing.Report, error) {
	client, err := o.connection.Connect()
	if err != nil {
		return nil, err
	}
	explainer, namespace := explain.Explainer{Client: client, Now: time.Now()}, cmp.Or(o.namespace, client.Namespace)
	switch own := ownKind(kind); {
	case kind == "":
		return explainer.Cluster(ctx, o.namespace)
	case own == "Pod":
		return explainer.Pod(ctx, namespace, name)
	case own == "Node" || own == "NodeClaim":
		return explainer.Node(ctx, name)
	case own == "NodePool":
		return explainer.NodePool(ctx, name)
	case own == "Namespace":
		return explainer.Namespace(ctx, name)
	}
	return explainer.Workload(ctx, kind, namespace, name)
}

func (o *explainOptions) complete(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if kind, _, found := strings.Cut(typed, "/"); found && len(args) == 0 {
		all, directive := o.complete(command, []string{kind}, "")
		for i := range all {
			all[i] = kind + "/" + all[i]
		}
		return all, directive
	}
	switch len(args) {
	case 0:
		return []string{"pod", "deployment", "statefulset", "daemonset", "job", "cronjob", "node", "nodeclaim", "nodepool", "namespace"}, cobra.ShellCompDirectiveNoFileComp
	case 1:
		workloads := map[string]string{
			"deployment": "Deployment", "deploy": "Deployment", "statefulset": "StatefulSet", "sts": "StatefulSet",
			"daemonset": "DaemonSet", "ds": "DaemonSet", "job": "Job", "cronjob": "CronJob", "cj": "CronJob",
		}
		if kind := cmp.Or(ownKind(args[0]), workloads[args[0]], workloads[strings.TrimSuffix(args[0], "s")]); kind != "" {
			return completeNames(command.Context(), &o.connection, kind, o.namespace)
		}
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func completeNames(ctx context.Context, connection *inventory.Connection, kind, namespace string) ([]string, cobra.ShellCompDirective) {
	client, err := connection.Connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	o, err := client.Read(ctx, cmp.Or(namespace, client.Namespace), kind)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	// Only one of the lists has been read.
	return slices.Concat(names(o.Pods), names(o.Nodes), names(o.Claims), names(o.Pools), names(o.Namespaces),
		names(o.Deployments), names(o.StatefulSets), names(o.DaemonSets), names(o.Jobs), names(o.CronJobs)), cobra.ShellCompDirectiveNoFileComp
}

func names[T metav1.Object](objects []T) []string {
	all := make([]string, len(objects))
	for i, object := range objects {
		all[i] = object.GetName()
	}
	return all
}
