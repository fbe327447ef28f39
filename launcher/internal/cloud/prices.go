package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const productsPageSize = 100

// ErrNoPricing is the answer for GovCloud, which has no Pricing API. Its credentials work in no partition that has.
var ErrNoPricing = errors.New("AWS has no Pricing API for GovCloud")

// pricingRegions are the few that serve the Pricing API, by the start of the names of the regions that ask them.
var pricingRegions = []struct{ prefix, region string }{
	{"us-gov-", ""}, {"cn-", "cn-northwest-1"}, {"eusc-", "eusc-de-east-1"},
	{"us-iso-", "us-iso-east-1"}, {"us-isob-", "us-isob-east-1"}, {"us-isof-", "us-isof-south-1"}, {"eu-isoe-", "eu-isoe-west-1"},
	{"eu-", "eu-central-1"}, {"ap-", "ap-south-1"},
}

// pricingRegion returns the nearest in a region's partition, or "" if that has none.
func pricingRegion(region string) string {
	for _, served := range pricingRegions {
		if strings.HasPrefix(region, served.prefix) {
			return served.region
		}
	}
	return "us-east-1"
}

// QuotesDollars is false in China, where every price is in yuan.
func (c *Client) QuotesDollars() bool { return !strings.HasPrefix(c.region, "cn-") }

// OnDemandPrices returns the region's Linux prices by instance type.
func (c *Client) OnDemandPrices(ctx context.Context) (map[string]v1alpha1.Price, error) {
	if pricingRegion(c.region) == "" {
		return nil, ErrNoPricing
	}
	prices := map[string]v1alpha1.Price{}
	for _, kind := range []struct{ tenancy, family string }{
		{"Dedicated", "Compute Instance (bare metal)"},
		{"Shared", "Compute Instance"},
	} {
		input := &pricing.GetProductsInput{ServiceCode: aws.String("AmazonEC2"), MaxResults: aws.Int32(productsPageSize)}
		for _, term := range [][2]string{
			{"regionCode", c.region}, {"operatingSystem", "Linux"}, {"preInstalledSw", "NA"}, {"capacitystatus", "Used"},
			{"marketoption", "OnDemand"}, {"tenancy", kind.tenancy}, {"productFamily", kind.family},
		} {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
		}
		err := eachPage(ctx, pricing.NewGetProductsPaginator(c.pricing, input), func(page *pricing.GetProductsOutput) {
			for _, product := range page.PriceList {
				if name, price := parseProduct(product); price > 0 {
					prices[name] = price
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return prices, nil
}

// parseProduct returns the price 0 for a product that has none.
func parseProduct(text string) (instanceType string, price v1alpha1.Price) {
	var entry struct {
		Product struct {
			Attributes struct{ InstanceType string }
		}
		Terms struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct {
					PricePerUnit struct{ USD, CNY v1alpha1.Price }
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(text), &entry); err != nil {
		return "", 0
	}
	for _, term := range entry.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			// China quotes yuan alone, for spot too, so its prices still compare.
			price = max(price, dimension.PricePerUnit.USD, dimension.PricePerUnit.CNY)
		}
	}
	return entry.Product.Attributes.InstanceType, price
}

// SpotPrices returns the current Linux spot prices. A place with none sells no spot.
func (c *Client) SpotPrices(ctx context.Context) (map[TypeInZone]v1alpha1.Price, error) {
	prices := map[TypeInZone]v1alpha1.Price{}
	quoted := map[TypeInZone]time.Time{}
	pages := ec2.NewDescribeSpotPriceHistoryPaginator(c.ec2, &ec2.DescribeSpotPriceHistoryInput{
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		StartTime:           aws.Time(time.Now()),
		MaxResults:          aws.Int32(pageSize),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, quote := range page.SpotPriceHistory {
			place := TypeInZone{string(quote.InstanceType), aws.ToString(quote.AvailabilityZone)}
			price, err := v1alpha1.ParsePrice(aws.ToString(quote.SpotPrice))
			if at := aws.ToTime(quote.Timestamp); err == nil && price > 0 && !at.Before(quoted[place]) {
				prices[place], quoted[place] = price, at
			}
		}
	})
	return prices, err
}
