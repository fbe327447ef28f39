package launcher

import (
	"context"
	"fmt"
	"io"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// WriteAccountCatalog writes, as a catalog file, the instance types that an AWS
// account can buy on demand in a region, with their prices. It only reads from
// AWS, with the SDK's usual credentials. An empty region means the SDK's.
func WriteAccountCatalog(ctx context.Context, region string, out io.Writer) error {
	client, err := cloud.New(ctx, region, "")
	if err != nil {
		return err
	}
	sold, err := pricing.ListTypes(ctx, client, instance.Builtin())
	if err != nil {
		return fmt.Errorf("listing the instance types of %s: %w", client.Region(), err)
	}
	prices, err := client.OnDemandPrices(ctx)
	if err != nil {
		return fmt.Errorf("listing the prices of %s: %w", client.Region(), err)
	}
	var types []instance.Type
	for _, t := range sold {
		if t.Price = prices[t.Name]; t.OnDemand && t.Price > 0 {
			types = append(types, t.Type)
		}
	}
	if len(types) == 0 {
		return fmt.Errorf("the Pricing API has no price for any instance type of %s", client.Region())
	}
	return instance.WriteCatalog(out, types)
}
