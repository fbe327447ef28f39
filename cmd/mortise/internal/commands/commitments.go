package commands

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mortise-autoscaler/mortise/launcher/commitments"
)

func newCatalogCommitments() *cobra.Command {
	var region, share, catalog string
	command := &cobra.Command{
		Use:   "commitments",
		Short: "Write an AWS account's Savings Plans and Reserved Instances as Commitment objects",
		Long: `Reads the account's own Savings Plans and Reserved Instances, with the same credentials as
the AWS CLI, and writes a Commitment for each that covers Linux instances in the region.
It changes nothing. What it leaves out is listed on standard error.

It needs ec2:DescribeReservedInstances, savingsplans:DescribeSavingsPlans,
savingsplans:DescribeSavingsPlanRates and pricing:GetProducts.`,
		Example: `  # This cluster is all that the account runs
  mortise catalog commitments --region eu-west-1 > commitments.yaml

  # Other clusters and services use 60% of them
  mortise catalog commitments --share 40% > commitments.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			options := commitments.Options{Region: region}
			if options.Share, err = parseShare(share); err != nil {
				return err
			}
			if options.Catalog, err = optionalCatalog(catalog); err != nil {
				return err
			}
			notes, err := commitments.Write(command.Context(), options, command.OutOrStdout())
			if err != nil {
				return err
			}
			return writeList(command.ErrOrStderr(), "Notes", notes)
		},
	}
	flags := command.Flags()
	flags.StringVar(&region, "region", "", "The cluster's AWS region. The default comes from $AWS_REGION or the AWS profile")
	flags.StringVar(&share, "share", "100%", "How much of each commitment is this cluster's to use, such as 40% or 0.4")
	flags.StringVar(&catalog, "catalog", "", "A CSV file with the region's list prices, to use instead of the Pricing API")
	return command
}

func parseShare(text string) (float64, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercentage {
		share /= 100
	}
	if isInRange := share > 0 && share <= 1; err != nil || !isInRange {
		return 0, fmt.Errorf("--share %q: use more than 0%% and at most 100%%, such as 40%% or 0.4", text)
	}
	return share, nil
}
