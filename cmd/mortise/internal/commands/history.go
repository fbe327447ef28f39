package commands

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

func newHistory() *cobra.Command {
	var connection inventory.Connection
	var format printing.Format
	var all bool
	command := &cobra.Command{
		Use:   "history",
		Short: "List the nodes that were lately bought and removed, and why",
		Long: `Lists recent purchases and removals, oldest first, with their reasons, prices and pods.
It reads the cluster's events, which Kubernetes keeps for an hour by default.`,
		Example: `  # What has happened to the nodes lately?
  mortise history

  # Keep a copy for a post-mortem
  mortise history -o json > history.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := connection.Connect()
			if err != nil {
				return err
			}
			report, err := explain.Explainer{Client: client, Now: time.Now()}.History(command.Context(), all)
			if err != nil {
				return err
			}
			return format.Write(command.OutOrStdout(), report)
		},
	}
	connection.AddFlags(command.Flags())
	format.AddFlag(command)
	command.Flags().BoolVar(&all, "all", false, "List every purchase and removal, instead of the last 20")
	return command
}
