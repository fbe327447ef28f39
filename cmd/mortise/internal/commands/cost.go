package commands

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/costreport"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/repository"
)

var costFormats = []string{"table", "json", "yaml", "csv"}

type costOptions struct {
	connection      inventory.Connection
	files           repository.FilesFlag
	by              costreport.By
	catalog, format string
}

func newCost() *cobra.Command {
	o := costOptions{by: costreport.ByNamespace}
	command := &cobra.Command{
		Use:   "cost",
		Short: "Split a cluster's bill by namespace, workload, label or pool",
		Long: `Shows what each namespace, workload, label or pool costs by the hour and by the month,
at this moment. Daemons and idle room have rows of their own, and the rows add up to the
total. It counts every node, so the cluster need not run Mortise.

With -f it reads a dump, and needs no cluster.`,
		Example: `  # What does each namespace cost?
  mortise cost

  # The same by a label of the pods or of their namespaces, for a spreadsheet
  mortise cost --by label:team -o csv > teams.csv

  # From a dump
  kubectl get nodes,pods -A -o yaml | mortise cost -f - --by workload`,
		Args: repository.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command) },
	}
	flags := command.Flags()
	o.connection.AddFlags(flags)
	o.files.AddFlag(command)
	flags.Var(&o.by, "by", "What a row is: namespace, workload, pool, or label:KEY")
	flags.StringVarP(&o.format, "output", "o", "table", "Output `format`: table, json, yaml or csv")
	flags.StringVar(&o.catalog, "catalog", "",
		"A CSV file of prices to use instead of the built-in catalog, for nodes that Mortise has no price for")
	for flag, values := range map[string][]string{"by": {"namespace", "workload", "pool", "label:"}, "output": costFormats} {
		complete := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
		cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, complete))
	}
	for _, flag := range []string{"kubeconfig", "context", "request-timeout"} {
		command.MarkFlagsMutuallyExclusive("filename", flag)
		command.MarkFlagsMutuallyExclusive("kustomize", flag)
	}
	return command
}

func (o *costOptions) run(command *cobra.Command) error {
	if !slices.Contains(costFormats, o.format) {
		return fmt.Errorf("--output %q: use table, json, yaml or csv", o.format)
	}
	catalog, err := optionalCatalog(o.catalog)
	if err != nil {
		return err
	}
	objects, err := o.read(command)
	if err != nil {
		return err
	}
	report, out := costreport.New(objects, catalog, o.by, time.Now()), command.OutOrStdout()
	switch o.format {
	case "table":
		return printing.Format("").Write(out, report)
	case "csv":
		if err := report.WriteCSV(out); err != nil {
			return err
		}
		return writeList(command.ErrOrStderr(), "Warnings", report.Warnings)
	}
	return printing.Format(o.format).Write(out, report)
}

func (o *costOptions) read(command *cobra.Command) (*inventory.Objects, error) {
	if len(o.files) > 0 {
		input, err := o.files.Read(command)
		if err != nil {
			return nil, err
		}
		return costreport.ReadDump(input, o.by)
	}
	client, err := o.connection.Connect()
	if err != nil {
		return nil, err
	}
	return costreport.ReadCluster(command.Context(), client, o.by)
}

// optionalCatalog returns nil when no file is named.
func optionalCatalog(path string) ([]instance.Type, error) {
	if path == "" {
		return nil, nil
	}
	return instance.ReadCatalogFile(path)
}

func writeList(out io.Writer, title string, points []string) error {
	page := printing.NewPage(out)
	page.List(title, points)
	return page.Flush()
}
