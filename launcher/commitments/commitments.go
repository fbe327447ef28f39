// Package commitments writes an AWS account's Savings Plans and Reserved Instances as Commitment objects.
package commitments

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// Options say which cluster the objects are for.
type Options struct {
	// Region is the SDK's when empty.
	Region string
	// Share is the fraction of each commitment that the cluster may use.
	Share float64
	// Catalog has the list prices. When nil, the Pricing API is asked.
	Catalog []instance.Type
}

// Write writes the objects as YAML, or nothing with an error, and returns notes on what it left out.
// It only reads from AWS, with the SDK's usual credentials.
func Write(ctx context.Context, options Options, out io.Writer) (notes []string, err error) {
	client, err := cloud.New(ctx, options.Region, "")
	if err != nil {
		return nil, err
	}
	purchases, err := read(ctx, client, options.Catalog)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, p := range purchases {
		amount := v1alpha1.Price(math.Round(p.hourlyListCost * options.Share))
		if p.unusable == "" && amount == 0 {
			p.unusable = "its share comes to nothing"
		}
		if p.unusable != "" {
			notes = append(notes, fmt.Sprintf("Left out %s: %s.", p.title, p.unusable))
			continue
		}
		if options.Share < 1 {
			p.remarks = append(p.remarks, fmt.Sprintf("This cluster's share is %.6g%%.", 100*options.Share))
		}
		if err := p.write(&text, amount); err != nil {
			return nil, err
		}
	}
	if text.Len() == 0 {
		notes = append(notes, fmt.Sprintf(
			"The account has no Savings Plan or Reserved Instance that covers Linux instances in %s. "+
				"For those that another account of your organisation bought, use that account's credentials.", client.Region()))
	}
	_, err = text.WriteTo(out)
	return notes, err
}

func read(ctx context.Context, client *cloud.Client, catalog []instance.Type) ([]purchase, error) {
	reserved, err := client.ReservedInstances(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the Reserved Instances of %s: %w", client.Region(), err)
	}
	plans, err := client.SavingsPlans(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the Savings Plans: %w", err)
	}
	if len(reserved)+len(plans) == 0 {
		return nil, nil
	}
	list, err := listPrices(ctx, client, catalog)
	if err != nil {
		return nil, err
	}
	var purchases []purchase
	for _, r := range reserved {
		purchases = append(purchases, ofReservedInstances(r, list))
	}
	for _, plan := range plans {
		var rates prices
		if plan.Unusable == "" {
			if rates, err = client.SavingsPlanRates(ctx, plan.ID); err != nil {
				return nil, fmt.Errorf("listing the rates of Savings Plan %s: %w", plan.ID, err)
			}
		}
		purchases = append(purchases, ofSavingsPlan(plan, rates, list))
	}
	return purchases, nil
}

func listPrices(ctx context.Context, client *cloud.Client, catalog []instance.Type) (prices, error) {
	if catalog != nil {
		list := prices{}
		for _, t := range catalog {
			list[t.Name] = t.Price
		}
		return list, nil
	}
	list, err := client.OnDemandPrices(ctx)
	if errors.Is(err, cloud.ErrNoPricing) {
		return nil, fmt.Errorf("%w: pass the region's list prices to --catalog", err)
	} else if err != nil {
		return nil, fmt.Errorf("listing the prices of %s: %w", client.Region(), err)
	}
	return list, nil
}

func (p purchase) write(text *bytes.Buffer, amount v1alpha1.Price) error {
	object := v1alpha1.Commitment{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "Commitment"},
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(p.name)},
		Spec:       v1alpha1.CommitmentSpec{Requirements: p.requirements, HourlyListCost: amount},
	}
	if !p.end.IsZero() {
		object.Spec.Expires = &metav1.Time{Time: p.end}
	}
	data, err := yaml.Marshal(object)
	if err != nil {
		return err
	}
	text.WriteString("---\n")
	for _, line := range append([]string{p.title}, p.remarks...) {
		text.WriteString("# " + printing.Safe(line) + "\n")
	}
	text.Write(data)
	return nil
}
