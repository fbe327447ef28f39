package commands

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/launcher/preflight"
)

type preflightOptions struct {
	connection  inventory.Connection
	format      printing.Format
	checks      preflight.Options
	trial       preflight.TrialOptions
	launch, yes bool
	maxCost     string
}

// trialFlags mean nothing without --launch.
var trialFlags = []string{"yes", "max-cost", "timeout", "nodepool", "namespace", "image"}

func newPreflight() *cobra.Command {
	var o preflightOptions
	command := &cobra.Command{
		Use:   "preflight",
		Short: "Check that an AWS account and a cluster have all that a first node needs",
		Long: `Checks the launcher's rights, the queue, the spot role and the quotas, and each
EC2NodeClass's subnets, security groups, image, role, access entry and KMS keys. It
only reads, with the same credentials as the AWS CLI. Each failure comes with a command.

With --launch it then buys one small node, runs a pod on it and terminates it. That
costs money, so it asks first.

Exits with 0 when every check passes, 2 when one fails or cannot be made, and 1 on an error.`,
		Example: `  # Buy nothing and change nothing
  mortise preflight

  # Take one node through its life, for ten cents at most
  mortise preflight --launch --max-cost 0.10`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	flags := command.Flags()
	o.connection.AddFlags(flags)
	o.format.AddFlag(command)
	flags.StringVar(&o.checks.ClusterName, "cluster-name", "", "The cluster's name in EKS. When omitted, the installed launcher's")
	flags.StringVar(&o.checks.Region, "region", "", "The AWS region. When omitted, the installed launcher's, or else that of $AWS_REGION or the AWS profile")
	flags.StringVar(&o.checks.Queue, "interruption-queue", "", "The name or URL of the queue. When omitted, the installed launcher's")
	flags.StringVar(&o.checks.LauncherRole, "launcher-role", "", "The launcher's IAM role. When omitted, the one that IRSA or Pod Identity gives it")
	flags.BoolVar(&o.launch, "launch", false, "After the checks, buy one node, run a pod on it and terminate it")
	flags.BoolVar(&o.yes, "yes", false, "Launch without asking")
	flags.StringVar(&o.maxCost, "max-cost", "0.25", "The most that the launch may cost, in `dollars`")
	flags.DurationVar(&o.trial.Timeout, "timeout", 15*time.Minute, "How long the launch has to get its pod running")
	flags.StringVar(&o.trial.NodePool, "nodepool", "", "The NodePool whose class, types and zones the launch uses. When omitted, the first by name")
	flags.StringVarP(&o.trial.Namespace, "namespace", "n", "", "The namespace of the launch's pod. When omitted, the context's")
	flags.StringVar(&o.trial.Image, "image", "registry.k8s.io/pause:3.10", "The image of the launch's pod. It must keep running")
	return command
}

func (o *preflightOptions) validate(command *cobra.Command) (err error) {
	if i := slices.IndexFunc(trialFlags, command.Flags().Changed); i >= 0 && !o.launch {
		return fmt.Errorf("--%s applies only with --launch", trialFlags[i])
	}
	if o.trial.MaxCost, err = v1alpha1.ParsePrice(o.maxCost); err != nil || o.trial.MaxCost <= 0 {
		return fmt.Errorf("--max-cost %q: write a positive number of dollars, such as 0.25", o.maxCost)
	}
	if o.trial.Timeout < time.Second {
		return errors.New("--timeout must be at least 1s")
	}
	// The question goes to standard error, which must be seen too.
	stdin, _ := command.InOrStdin().(*os.File)
	if o.launch && !o.yes && (stdin == nil || !printing.IsTerminal(stdin) || !printing.IsTerminal(command.ErrOrStderr())) {
		return fmt.Errorf("--launch spends up to $%s, and there is no terminal to ask on: add --yes to agree", o.trial.MaxCost)
	}
	return nil
}

func (o *preflightOptions) run(command *cobra.Command) error {
	if err := o.validate(command); err != nil {
		return err
	}
	client, err := o.connection.Connect()
	if err != nil {
		return err
	}
	o.checks.Kube, o.checks.Mortise, o.checks.Server = client.Kube, client.Mortise, client.Config.Host
	o.checks.Stopped = func(ctx context.Context) ([]string, error) { return stoppedPrograms(ctx, client) }
	o.trial.Namespace = cmp.Or(o.trial.Namespace, client.Namespace)
	for _, name := range []string{"kubeconfig", "context"} {
		if flag := command.Flags().Lookup(name); flag.Changed {
			o.checks.KubectlFlags = append(o.checks.KubectlFlags, "--"+name+"="+flag.Value.String())
		}
	}
	progress := printing.StartProgress(command.ErrOrStderr(), "Checking the cluster and the account")
	checked, err := preflight.Run(command.Context(), o.checks)
	progress.Stop()
	if err != nil {
		return err
	}
	// Without AWS, nothing could hold the cap if the launcher failed.
	isBlind := slices.ContainsFunc(checked.Checks, func(c preflight.Check) bool { return c.Name == "cluster" && c.Status == preflight.Unknown })
	if o.launch && checked.Count(preflight.Failed) > 0 {
		command.PrintErrln("Nothing is launched, because a check has failed.")
	} else if o.launch && isBlind {
		command.PrintErrln("Nothing is launched, because AWS could not be asked about the cluster.")
	} else if o.launch {
		if err := o.runTrial(command, checked); err != nil {
			return err
		}
	}
	if err := o.format.Write(command.OutOrStdout(), &checked.Report); err != nil || checked.Passed {
		return err
	}
	return preflightError{}
}

func stoppedPrograms(ctx context.Context, client *inventory.Client) (messages []string, err error) {
	findings, err := explain.Explainer{Client: client, Now: time.Now()}.Stopped(ctx)
	for _, finding := range findings {
		if finding.Reason == explain.ReasonCannotRead {
			return nil, errors.New(finding.Message)
		}
		messages = append(messages, finding.Message)
	}
	return messages, err
}

func (o *preflightOptions) runTrial(command *cobra.Command, checked *preflight.Preflight) error {
	trial, err := checked.PlanTrial(o.trial)
	if err != nil {
		return err
	}
	if err := printing.Format("").Write(command.ErrOrStderr(), trial); err != nil {
		return err
	}
	if !o.yes {
		command.PrintErr("Type yes to go ahead: ")
		if answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n'); strings.TrimSpace(answer) != "yes" {
			return errors.New("nothing was bought or changed")
		}
	}
	// Neither a second Ctrl-C, a closed terminal nor a pipe whose reader has gone may cut the clean-up short.
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	trial.Run(ctx, func(step string) { command.PrintErrln(step + "...") })
	return nil
}

// preflightError is the outcome of a preflight that did not pass.
type preflightError struct{}

func (preflightError) Error() string { return "the preflight did not pass" }

// ExitCode tells this outcome from a failure.
func (preflightError) ExitCode() int { return 2 }
