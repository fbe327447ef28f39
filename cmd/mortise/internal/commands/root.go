// Package commands is the command line of mortise.
package commands

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/version"
	"github.com/mortise-autoscaler/mortise/plugins"
)

// Run runs a command line, and returns its exit code.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot(args[0])
	root.SetArgs(args[1:])
	// kubectl completes a plugin's arguments by running a program of this name.
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return printing.Exit(root.Execute(), stderr)
}

func newRoot(program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "mortise",
		Short: "Estimate what workloads cost, and see what the Mortise node autoscaler is doing",
		Example: `  # What would these workloads cost? This needs no cluster
  mortise plan -f deploy/

  # What does a cluster cost, and why does a pod wait?
  mortise status --context prod
  mortise explain pod web-0 -n shop

  # What would change if this namespace moved from Karpenter?
  mortise explain namespace shop`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	version.AddFlag(root, root.Flags())
	if strings.HasPrefix(filepath.Base(program), "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl mortise"}
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(plugins.NewPlanCommand(), plugins.NewSimulateCommand(),
		newExplain(), newStatus(), newCost(), newHistory(), newRecord(), newConvert(), newCatalog(), newBreakGlass(), newPreflight(), newVersion())
	root.AddCommand(newReplace(), newKeep(), newPause(), newResume(), newLeave())
	addCompletions(root)
	return root
}
