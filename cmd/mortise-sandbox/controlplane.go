package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/test/controlplane"
)

// controlPlaneCommand is the child process that a sandbox starts first.
func controlPlaneCommand() *cobra.Command {
	var config controlplane.Config
	command := &cobra.Command{
		Use:    "control-plane",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// The sandbox passes the socket on, so that the address outlasts a restart.
			config.Socket = os.NewFile(3, "the API server's socket")
			return controlplane.Run(command.Context(), config, func() { fmt.Println("ready") })
		},
	}
	requireDir(command, &config.Dir, "the folder for keys and data")
	flags := command.Flags()
	flags.StringVar(&config.Kubeconfig, "kubeconfig", "", "where to write the kubeconfig")
	flags.StringVar(&config.ServiceCIDR, "service-cidr", "", "the range of Service addresses")
	flags.IntVar(&config.ControllerQPS, "controller-qps", 0, "requests a second for each controller")
	flags.StringVar(&config.WritesLog, "writes-log", "", "a file for an audit log of Mortise's writes")
	flags.StringVar(&config.Version, "kubernetes-version", "", "the version to behave as")
	flags.StringVar(&config.APIServer, "kube-apiserver", "", "a program to run instead of the built-in API server")
	flags.BoolVar(&config.PodGroups, "pod-groups", false, "serve Kubernetes' own PodGroups")
	return command
}
