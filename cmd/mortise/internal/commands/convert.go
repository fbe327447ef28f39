package commands

import (
	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/internal/convert"
	"github.com/mortise-autoscaler/mortise/internal/repository"
)

func newConvert() *cobra.Command {
	var files repository.FilesFlag
	var poolPrefix string
	command := &cobra.Command{
		Use:   "convert -f FILE|DIR|- [-f ...]",
		Short: "Turn Karpenter's pools and classes into Mortise's",
		Long: `Converts Karpenter's NodePools, EC2NodeClasses and NodeOverlays, and writes the result
to standard output. It also reads the older v1beta1 and v1alpha5 kinds. Other objects
pass through unchanged.

Read the notes on standard error before you apply the result. They list what was dropped
or will behave differently, and the kubelet settings that were found in user data.`,
		Example: `  # Convert files, and read the notes before applying the result
  mortise convert -f karpenter.yaml > mortise.yaml

  # Convert a cluster's pools, so that Mortise can run beside Karpenter
  kubectl get nodepools.karpenter.sh,ec2nodeclasses.karpenter.k8s.aws -o yaml | mortise convert -f - --pool-prefix mortise-`,
		Args: repository.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			input, err := files.Read(command)
			if err != nil {
				return err
			}
			return convert.Write(input, poolPrefix, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	files.AddFlag(command)
	command.Flags().StringVar(&poolPrefix, "pool-prefix", "", "A prefix for the pools' names, so that Karpenter does not count Mortise's nodes against its own limits")
	return command
}
