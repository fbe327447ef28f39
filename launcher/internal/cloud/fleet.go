package cloud

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// FleetResult is a definite answer to a launch. It can hold instances, errors or both.
type FleetResult struct {
	Instances []Instance
	Errors    []FleetError
}

// FleetError is why some options of a launch gave no instance. A field that is empty stands for all.
type FleetError struct {
	*Error
	InstanceType, Zone, SubnetID string
}

// Concerns reports whether the error is about an option.
func (e FleetError) Concerns(option v1alpha1.LaunchOption) bool {
	matches := func(named, value string) bool { return named == "" || named == value }
	return matches(e.InstanceType, option.InstanceType) && matches(e.Zone, option.Zone) && matches(e.SubnetID, option.SubnetID)
}

// Launch makes one CreateFleet call, the same one for the same launch. Call AwaitLaunchTurn first.
func (c *Client) Launch(ctx context.Context, launch *v1alpha1.Launch) (FleetResult, error) {
	// A retry inside the SDK could hide an unanswered attempt behind a refused one.
	out, err := c.ec2.CreateFleet(ctx, fleetInput(launch), func(o *ec2.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return FleetResult{}, wrap(err)
	}
	var result FleetResult
	for _, group := range out.Instances {
		chosen := orZero(orZero(group.LaunchTemplateAndOverrides).Overrides)
		for _, id := range group.InstanceIds {
			result.Instances = append(result.Instances, Instance{
				ID:       id,
				Type:     string(cmp.Or(group.InstanceType, chosen.InstanceType)),
				Zone:     aws.ToString(cmp.Or(group.AvailabilityZone, chosen.AvailabilityZone)),
				SubnetID: aws.ToString(cmp.Or(group.SubnetId, chosen.SubnetId)),
			})
		}
	}
	for _, failure := range out.Errors {
		tried := orZero(orZero(failure.LaunchTemplateAndOverrides).Overrides)
		result.Errors = append(result.Errors, FleetError{
			Error:        newError(actionCreateFleet, aws.ToString(failure.ErrorCode), aws.ToString(failure.ErrorMessage)),
			InstanceType: string(tried.InstanceType),
			Zone:         aws.ToString(tried.AvailabilityZone),
			SubnetID:     aws.ToString(tried.SubnetId),
		})
	}
	return result, nil
}

var instanceResources = []ec2types.ResourceType{ec2types.ResourceTypeInstance, ec2types.ResourceTypeVolume, ec2types.ResourceTypeNetworkInterface}

func fleetInput(launch *v1alpha1.Launch) *ec2.CreateFleetInput {
	input := &ec2.CreateFleetInput{
		Type:        ec2types.FleetTypeInstant,
		ClientToken: &launch.Token,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity:       aws.Int32(int32(len(launch.NodeClaims))),
			DefaultTargetCapacityType: ec2types.DefaultTargetCapacityTypeOnDemand,
		},
		TagSpecifications: tagSpecifications(launch.Tags, append(slices.Clone(instanceResources), ec2types.ResourceTypeFleet)...),
	}
	spot := launch.CapacityType == v1alpha1.CapacityTypeSpot
	block := slices.ContainsFunc(launch.Options, func(option v1alpha1.LaunchOption) bool { return option.ReclaimTime != nil })
	switch {
	case block:
		input.TargetCapacitySpecification.DefaultTargetCapacityType = ec2types.DefaultTargetCapacityTypeCapacityBlock
	case spot:
		input.TargetCapacitySpecification.DefaultTargetCapacityType = ec2types.DefaultTargetCapacityTypeSpot
		input.SpotOptions = &ec2types.SpotOptionsRequest{AllocationStrategy: ec2types.SpotAllocationStrategyPriceCapacityOptimized}
		if launch.Prioritized {
			input.SpotOptions.AllocationStrategy = ec2types.SpotAllocationStrategyCapacityOptimizedPrioritized
		}
	default:
		input.OnDemandOptions = &ec2types.OnDemandOptionsRequest{AllocationStrategy: ec2types.FleetOnDemandAllocationStrategyPrioritized}
	}
	configOf := map[string]int{}
	for rank, option := range launch.Options {
		if _, ok := configOf[option.LaunchTemplate]; !ok {
			configOf[option.LaunchTemplate] = len(input.LaunchTemplateConfigs)
			input.LaunchTemplateConfigs = append(input.LaunchTemplateConfigs, ec2types.FleetLaunchTemplateConfigRequest{
				LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{
					LaunchTemplateName: &option.LaunchTemplate,
					Version:            aws.String(templateVersion),
				},
			})
		}
		override := ec2types.FleetLaunchTemplateOverridesRequest{
			InstanceType:     ec2types.InstanceType(option.InstanceType),
			AvailabilityZone: &option.Zone,
			SubnetId:         &option.SubnetID,
			ImageId:          &option.ImageID,
		}
		if input.OnDemandOptions != nil || launch.Prioritized {
			override.Priority = aws.Float64(float64(rank))
		}
		config := &input.LaunchTemplateConfigs[configOf[option.LaunchTemplate]]
		config.Overrides = append(config.Overrides, override)
	}
	return input
}
