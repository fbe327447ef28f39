package cloud

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/savingsplans"
	plantypes "github.com/aws/aws-sdk-go-v2/service/savingsplans/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const notStarted = "its term has not begun"

// ReservedInstances is one purchase of Reserved Instances.
type ReservedInstances struct {
	ID, InstanceType string
	// Zone is empty for regional ones.
	Zone  string
	Count int32
	End   time.Time
	// Unusable says why it covers none of Mortise's nodes.
	Unusable string
}

// ReservedInstances returns the account's own in the region that are active or queued, by id.
func (c *Client) ReservedInstances(ctx context.Context) ([]ReservedInstances, error) {
	out, err := c.ec2.DescribeReservedInstances(ctx, &ec2.DescribeReservedInstancesInput{})
	if err != nil {
		return nil, wrap(err)
	}
	found := map[string]ReservedInstances{}
	for _, r := range out.ReservedInstances {
		bought := ReservedInstances{
			ID: aws.ToString(r.ReservedInstancesId), InstanceType: string(r.InstanceType),
			Zone: aws.ToString(r.AvailabilityZone), Count: aws.ToInt32(r.InstanceCount), End: aws.ToTime(r.End),
		}
		switch {
		case r.State == ec2types.ReservedInstanceStateQueued:
			bought.Unusable = notStarted
		case r.State != ec2types.ReservedInstanceStateActive:
			continue
		case !strings.HasPrefix(string(r.ProductDescription), "Linux/UNIX"):
			bought.Unusable = "it is for " + string(r.ProductDescription)
		case r.InstanceTenancy != ec2types.TenancyDefault:
			bought.Unusable = "it is for " + string(r.InstanceTenancy) + " tenancy"
		}
		found[bought.ID] = bought
	}
	return valuesByKey(found), nil
}

// SavingsPlan is a promise to spend so much an hour, counted at discounted rates.
type SavingsPlan struct {
	ID string
	// Family is empty for a Compute plan, which covers them all.
	Family     string
	Commitment v1alpha1.Price
	End        time.Time
	// Unusable says why it covers none of Mortise's nodes.
	Unusable string
}

// SavingsPlans returns the account's own that are active or queued, by id.
func (c *Client) SavingsPlans(ctx context.Context) ([]SavingsPlan, error) {
	client := savingsplans.NewFromConfig(c.config)
	input := &savingsplans.DescribeSavingsPlansInput{
		States:     []plantypes.SavingsPlanState{plantypes.SavingsPlanStateActive, plantypes.SavingsPlanStateQueued},
		MaxResults: aws.Int32(pageSize),
	}
	found := map[string]SavingsPlan{}
	for {
		page, err := client.DescribeSavingsPlans(ctx, input)
		if err != nil {
			return nil, wrap(err)
		}
		for _, plan := range page.SavingsPlans {
			found[aws.ToString(plan.SavingsPlanId)] = c.savingsPlan(plan)
		}
		if input.NextToken = page.NextToken; aws.ToString(page.NextToken) == "" {
			return valuesByKey(found), nil
		}
	}
}

func (c *Client) savingsPlan(p plantypes.SavingsPlan) SavingsPlan {
	commitment, badAmount := v1alpha1.ParsePrice(aws.ToString(p.Commitment))
	end, badEnd := time.Parse(time.RFC3339, aws.ToString(p.End))
	plan := SavingsPlan{
		ID: aws.ToString(p.SavingsPlanId), Family: aws.ToString(p.Ec2InstanceFamily), Commitment: commitment, End: end,
	}
	isForFamily := p.SavingsPlanType == plantypes.SavingsPlanTypeEc2Instance
	switch {
	case !isForFamily && p.SavingsPlanType != plantypes.SavingsPlanTypeCompute:
		plan.Unusable = "it is a " + string(p.SavingsPlanType) + " plan"
	case isForFamily && aws.ToString(p.Region) != c.region:
		plan.Unusable = "it is for " + aws.ToString(p.Region)
	case p.State == plantypes.SavingsPlanStateQueued:
		plan.Unusable = notStarted
	case badAmount != nil:
		plan.Unusable = "its commitment: " + badAmount.Error()
	case badEnd != nil:
		plan.Unusable = "its end: " + badEnd.Error()
	}
	return plan
}

// sharedUsage tells a running instance of shared tenancy from a dedicated one, and from an empty reservation.
var sharedUsage = regexp.MustCompile(`(^|-)BoxUsage(:|$)`)

// SavingsPlanRates returns what a plan charges for Linux instances in the region, by instance type.
func (c *Client) SavingsPlanRates(ctx context.Context, id string) (map[string]v1alpha1.Price, error) {
	client := savingsplans.NewFromConfig(c.config)
	input := &savingsplans.DescribeSavingsPlanRatesInput{
		SavingsPlanId: &id, MaxResults: aws.Int32(pageSize),
		Filters: []plantypes.SavingsPlanRateFilter{
			{Name: plantypes.SavingsPlanRateFilterNameRegion, Values: []string{c.region}},
			{Name: plantypes.SavingsPlanRateFilterNameProductType, Values: []string{string(plantypes.SavingsPlanProductTypeEc2)}},
			// Every platform but Linux has a suffix here.
			{Name: plantypes.SavingsPlanRateFilterNameOperation, Values: []string{"RunInstances"}},
		},
	}
	rates := map[string]v1alpha1.Price{}
	for {
		page, err := client.DescribeSavingsPlanRates(ctx, input)
		if err != nil {
			return nil, wrap(err)
		}
		for _, result := range page.SearchResults {
			rate, err := v1alpha1.ParsePrice(aws.ToString(result.Rate))
			if err != nil || rate == 0 || !sharedUsage.MatchString(aws.ToString(result.UsageType)) {
				continue
			}
			for _, property := range result.Properties {
				if property.Name == plantypes.SavingsPlanRatePropertyKeyInstanceType {
					rates[aws.ToString(property.Value)] = rate
				}
			}
		}
		if input.NextToken = page.NextToken; aws.ToString(page.NextToken) == "" {
			return rates, nil
		}
	}
}
