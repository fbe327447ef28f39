package nodeclass

import (
	"context"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	maxTagKey   = 127
	maxTagValue = 256
)

// validate finds what would make every launch fail, and sets the class's Sizes.
func (r *Resolver) validate(ctx context.Context, resolved *Resolved, snapshot pricing.MarketSnapshot) error {
	spec := &resolved.Class.Spec
	var err error
	if resolved.Sizes, err = instance.NewProfile(spec); err != nil {
		return problemf(reasonInvalid, "%v", err)
	}
	if resolved.Group != nil {
		resolved.Sizes = resolved.Sizes.InGroup(&resolved.Group.PlacementGroup)
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Tags)) {
		if utf8.RuneCountInString(key) > maxTagKey || utf8.RuneCountInString(spec.Tags[key]) > maxTagValue {
			return problemf(reasonInvalid, "spec.tags[%q] is too long: EC2 takes keys of %d characters and values of %d", key, maxTagKey, maxTagValue)
		}
	}
	if snapshot.Err != nil {
		return snapshot.Err
	}
	if resolved.firstProblem() != nil {
		return problemf(reasonNotChecked, "this check waits until the class's other conditions are True")
	}
	if err := checkNetwork(resolved); err != nil {
		return err
	}
	return r.dryRun(ctx, resolved, snapshot)
}

func checkNetwork(r *Resolved) error {
	vpc := r.SecurityGroups[0].VPC
	for _, group := range r.SecurityGroups {
		if group.VPC != vpc {
			return problemf(reasonInvalid, "the security groups %s and %s are in different VPCs: narrow spec.securityGroupSelectorTerms", r.SecurityGroups[0].ID, group.ID)
		}
	}
	for _, subnet := range r.Subnets {
		if subnet.VPC != r.Subnets[0].VPC {
			return problemf(reasonInvalid, "the subnets %s and %s are in different VPCs: narrow spec.subnetSelectorTerms", r.Subnets[0].ID, subnet.ID)
		}
	}
	return nil
}
