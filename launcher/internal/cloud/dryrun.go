package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// DryRun tries a launch of one option, whose template has the given content. It returns nil
// only if EC2 says that the launch would have been allowed: any other answer has checked nothing.
func (c *Client) DryRun(ctx context.Context, launch *v1alpha1.Launch, template Template) error {
	if err := c.AwaitLaunchTurn(ctx); err != nil {
		return wrap(err)
	}
	fleet := fleetInput(launch)
	fleet.DryRun = aws.Bool(true)
	if _, err := c.ec2.CreateFleet(ctx, fleet); !hasCode(err, codeDryRunAllowed) {
		return wrap(err)
	}
	// A fleet runs its instances with our permissions, which its own dry run does not check.
	if _, err := c.ec2.RunInstances(ctx, dryRunInput(launch, template)); !hasCode(err, codeDryRunAllowed) {
		return wrap(err)
	}
	return nil
}

func dryRunInput(launch *v1alpha1.Launch, template Template) *ec2.RunInstancesInput {
	option := launch.Options[0]
	input := &ec2.RunInstancesInput{
		DryRun:   aws.Bool(true),
		MinCount: aws.Int32(1),
		MaxCount: aws.Int32(1),
		LaunchTemplate: &ec2types.LaunchTemplateSpecification{
			LaunchTemplateName: &option.LaunchTemplate, Version: aws.String(templateVersion),
		},
		ImageId:           &option.ImageID,
		InstanceType:      ec2types.InstanceType(option.InstanceType),
		TagSpecifications: tagSpecifications(launch.Tags, instanceResources...),
		// In a dry run, a policy that requires IMDSv2 does not see the template's options.
		MetadataOptions: &ec2types.InstanceMetadataOptionsRequest{
			HttpEndpoint: ec2types.InstanceMetadataEndpointState(template.Metadata.HTTPEndpoint),
			HttpTokens:   ec2types.HttpTokensState(template.Metadata.HTTPTokens),
		},
	}
	if hops := template.Metadata.HTTPPutResponseHopLimit; hops > 0 {
		input.MetadataOptions.HttpPutResponseHopLimit = &hops
	}
	if launch.CapacityType == v1alpha1.CapacityTypeSpot {
		input.InstanceMarketOptions = &ec2types.InstanceMarketOptionsRequest{MarketType: ec2types.MarketTypeSpot}
	}
	// EC2 takes the subnet on the interfaces or on the instance, never both.
	if !template.hasInterfaces() {
		input.SubnetId = &option.SubnetID
		return input
	}
	for _, nic := range interfaceRequests(template) {
		input.NetworkInterfaces = append(input.NetworkInterfaces, ec2types.InstanceNetworkInterfaceSpecification{
			SubnetId: &option.SubnetID, Groups: nic.Groups, AssociatePublicIpAddress: nic.AssociatePublicIpAddress,
			NetworkCardIndex: nic.NetworkCardIndex, DeviceIndex: nic.DeviceIndex, InterfaceType: nic.InterfaceType,
		})
	}
	return input
}
