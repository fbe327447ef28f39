package commands

import (
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/catalog"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/repository"
	"github.com/mortise-autoscaler/mortise/launcher"
)

type catalogOptions struct {
	connection inventory.Connection
	files      repository.FilesFlag
	catalog    string
	format     printing.Format
}

func newCatalog() *cobra.Command {
	var o catalogOptions
	command := &cobra.Command{
		Use:   "catalog [NODEPOOL]",
		Short: "List the instance types that pools can buy",
		Long: `Lists the instance types that the cluster's NodePools can buy, cheapest first, with
their current prices and availability.

With -f it reads Mortise's or Karpenter's pools from files, and needs no cluster.`,
		Example: `  # What can this pool buy now?
  mortise catalog default

  # What would these pools allow?
  mortise catalog -f pools.yaml`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return completeNames(command.Context(), &o.connection, "NodePool", "")
		},
		RunE: func(command *cobra.Command, args []string) error {
			read := o.readCluster
			if len(o.files) > 0 {
				read = o.readFiles
			}
			pools, notes, err := read(command)
			if err != nil {
				return err
			}
			if len(pools) == 0 {
				return errors.New("found no NodePool; mortise catalog export --built-in lists every instance type")
			}
			if len(args) > 0 {
				pool, err := inventory.FindPool(pools, args[0])
				if err != nil {
					return err
				}
				pools = []inventory.Pool{pool}
			}
			return o.format.Write(command.OutOrStdout(), catalog.New(pools, notes))
		},
	}
	o.connection.AddFlags(command.Flags())
	o.files.AddFlag(command)
	o.format.AddFlag(command)
	command.Flags().StringVar(&o.catalog, "catalog", "", "A CSV file of instance types and prices to use instead of the built-in catalog. Needs -f")
	for _, flag := range []string{"kubeconfig", "context", "request-timeout"} {
		command.MarkFlagsMutuallyExclusive("filename", flag)
	}
	command.AddCommand(newCatalogExport(), newCatalogCommitments())
	return command
}

func (o *catalogOptions) readCluster(command *cobra.Command) ([]inventory.Pool, []string, error) {
	if o.catalog != "" {
		return nil, nil, errors.New("--catalog applies to pools in files: add -f, or leave it out for the cluster's own catalog")
	}
	client, err := o.connection.Connect()
	if err != nil {
		return nil, nil, err
	}
	objects, err := client.Read(command.Context(), "", "NodePool", "EC2NodeClass", "CatalogSlice")
	return objects.PublishedPools(), nil, err
}

func (o *catalogOptions) readFiles(command *cobra.Command) ([]inventory.Pool, []string, error) {
	input, err := o.files.Read(command)
	if err != nil {
		return nil, nil, err
	}
	objects, err := inventory.FromFiles(input, metav1.NamespaceDefault)
	if err != nil {
		return nil, nil, err
	}
	types, err := instance.ReadCatalogFile(o.catalog)
	if err != nil {
		return nil, nil, err
	}
	region, err := objects.Region(objects.Pods)
	if err != nil {
		return nil, nil, err
	}
	if o.catalog == "" {
		objects.Notes = append(objects.Notes, inventory.BuiltinPricesNote(region.Name)...)
	}
	pools, err := objects.OfflinePools(types, region)
	return pools, objects.Notes, err
}

func newCatalogExport() *cobra.Command {
	var region string
	var builtIn bool
	command := &cobra.Command{
		Use:   "export",
		Short: "Write an AWS account's instance types and prices as CSV, for offline plans",
		Long: `Reads instance types and on-demand prices from AWS, with the same credentials as the
AWS CLI. It needs ec2:DescribeInstanceTypes and pricing:GetProducts.`,
		Example: `  # Plan with the types and prices of another region
  mortise catalog export --region eu-west-1 > eu-west-1.csv
  mortise plan -f deploy/ --catalog eu-west-1.csv

  # Export the built-in catalog, and edit its prices
  mortise catalog export --built-in > ours.csv`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if builtIn {
				return instance.WriteCatalog(command.OutOrStdout(), instance.Builtin())
			}
			return launcher.WriteAccountCatalog(command.Context(), region, command.OutOrStdout())
		},
	}
	command.Flags().StringVar(&region, "region", "", "The AWS region. The default comes from $AWS_REGION or the AWS profile")
	command.Flags().BoolVar(&builtIn, "built-in", false, "Write the built-in catalog instead of calling AWS")
	command.MarkFlagsMutuallyExclusive("region", "built-in")
	return command
}
