package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/test/demo"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

func demoCommand() *cobra.Command {
	var printManifests bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Show pods getting nodes, and the nodes going when they are empty",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if printManifests {
				_, err := fmt.Print(demo.Manifests)
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			cli, err := findProgram(self, "mortise")
			if err != nil {
				return err
			}
			dir, err := os.MkdirTemp("", "mortise-demo-")
			if err != nil {
				return err
			}
			launch := func(ctx context.Context) (*sandbox.Sandbox, error) {
				config := usualConfig()
				config.Dir = dir
				return start(ctx, config)
			}
			if err := demo.Run(command.Context(), os.Stdout, os.Args[0], cli, launch); err != nil {
				return fmt.Errorf("%w\nThe logs are in %s/logs", err, dir)
			}
			return os.RemoveAll(dir)
		},
	}
	command.Flags().BoolVar(&printManifests, "manifests", false, "print the demo's NodePool and workloads instead of running it")
	return command
}
