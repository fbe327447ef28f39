package cloud

import (
	"context"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	templatesPageSize = 200
	// templateVersion is the only one: a template is named for its content and never changed.
	templateVersion = "1"
	bytesPerGiB     = 1 << 30
)

// Template is the content of a launch template. The image is left to each
// launch, so that architectures and image releases share templates.
type Template struct {
	InstanceProfile    string
	SecurityGroups     []string
	UserData           []byte
	Disks              []v1alpha1.BlockDeviceMapping
	Metadata           v1alpha1.MetadataOptions
	PublicAddress      *bool
	IPPrefixCount      int32
	IPv6               bool
	DetailedMonitoring bool
	ReservationID      string
	// IsBlock says that the reservation is a capacity block. A template is named for its JSON, which others keep.
	IsBlock          bool `json:",omitempty"`
	PlacementGroupID string
	// Partition is 0 to let EC2 choose.
	Partition int32
	// Interfaces is empty for the usual one.
	Interfaces []v1alpha1.NetworkInterface
	Tags       map[string]string
}

// CreateTemplate creates a launch template, unless one of that name exists.
func (c *Client) CreateTemplate(ctx context.Context, name string, template Template) error {
	_, err := c.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name,
		LaunchTemplateData: templateData(template),
		TagSpecifications:  tagSpecifications(template.Tags, ec2types.ResourceTypeLaunchTemplate),
	})
	if hasCode(err, "InvalidLaunchTemplateName.AlreadyExistsException") {
		return nil
	}
	return withoutUserData(wrap(err), template.UserData)
}

// Templates lists the names of this cluster's launch templates.
func (c *Client) Templates(ctx context.Context) ([]string, error) { return c.templates(ctx) }

// TemplatesOfClass lists those that were made for one class.
func (c *Client) TemplatesOfClass(ctx context.Context, class string) ([]string, error) {
	return c.templates(ctx, filter("tag:"+TagNodeClass, class))
}

func (c *Client) templates(ctx context.Context, filters ...ec2types.Filter) ([]string, error) {
	var names []string
	pages := ec2.NewDescribeLaunchTemplatesPaginator(c.ec2, &ec2.DescribeLaunchTemplatesInput{
		Filters:    append(filters, tagFilters(c.OwnerTags())...),
		MaxResults: aws.Int32(templatesPageSize),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeLaunchTemplatesOutput) {
		for _, template := range page.LaunchTemplates {
			if c.owns(template.Tags) {
				names = append(names, aws.ToString(template.LaunchTemplateName))
			}
		}
	})
	return names, err
}

// DeleteTemplate deletes a launch template if it exists.
func (c *Client) DeleteTemplate(ctx context.Context, name string) error {
	_, err := c.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: &name})
	if err = wrap(err); KindOf(err) != TemplateMissing {
		return err
	}
	return nil
}

func (t Template) hasInterfaces() bool {
	return t.PublicAddress != nil || t.IPv6 || t.IPPrefixCount > 0 || len(t.Interfaces) > 0
}

func templateData(t Template) *ec2types.RequestLaunchTemplateData {
	data := &ec2types.RequestLaunchTemplateData{
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &t.InstanceProfile},
		UserData:           optional(base64.StdEncoding.EncodeToString(t.UserData)),
		Monitoring:         &ec2types.LaunchTemplatesMonitoringRequest{Enabled: &t.DetailedMonitoring},
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint:            ec2types.LaunchTemplateInstanceMetadataEndpointState(t.Metadata.HTTPEndpoint),
			HttpProtocolIpv6:        ec2types.LaunchTemplateInstanceMetadataProtocolIpv6(t.Metadata.HTTPProtocolIPv6),
			HttpPutResponseHopLimit: &t.Metadata.HTTPPutResponseHopLimit,
			HttpTokens:              ec2types.LaunchTemplateHttpTokensState(t.Metadata.HTTPTokens),
			// An account can turn these on by default, and EC2 then refuses tag keys that hold a slash, as ours do.
			InstanceMetadataTags: ec2types.LaunchTemplateInstanceMetadataTagsStateDisabled,
		},
	}
	// EC2 takes security groups on the interface or on the instance, never both.
	if t.hasInterfaces() {
		data.NetworkInterfaces = interfaceRequests(t)
	} else {
		data.SecurityGroupIds = t.SecurityGroups
	}
	for _, disk := range t.Disks {
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, diskRequest(disk))
	}
	if t.PlacementGroupID != "" {
		data.Placement = &ec2types.LaunchTemplatePlacementRequest{GroupId: &t.PlacementGroupID}
		if t.Partition > 0 {
			data.Placement.PartitionNumber = &t.Partition
		}
	}
	if t.ReservationID != "" {
		data.CapacityReservationSpecification = &ec2types.LaunchTemplateCapacityReservationSpecificationRequest{
			CapacityReservationPreference: ec2types.CapacityReservationPreferenceCapacityReservationsOnly,
			CapacityReservationTarget:     &ec2types.CapacityReservationTarget{CapacityReservationId: &t.ReservationID},
		}
	}
	if t.IsBlock {
		data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: ec2types.MarketTypeCapacityBlock}
		// A block's instances run nowhere else, so its target says all.
		data.CapacityReservationSpecification.CapacityReservationPreference = ""
	}
	return data
}

func interfaceRequests(t Template) []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
	interfaces := t.Interfaces
	if len(interfaces) == 0 {
		interfaces = []v1alpha1.NetworkInterface{{InterfaceType: v1alpha1.InterfaceTypeInterface}}
	}
	addressed := 0
	for _, nic := range interfaces {
		if nic.InterfaceType != v1alpha1.InterfaceTypeEFAOnly {
			addressed++
		}
	}
	var prefixes *int32
	if t.IPPrefixCount > 0 {
		prefixes = &t.IPPrefixCount
	}
	requests := make([]ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, len(interfaces))
	for i, nic := range interfaces {
		request := &requests[i]
		request.NetworkCardIndex, request.DeviceIndex, request.InterfaceType = &nic.NetworkCardIndex, &nic.DeviceIndex, aws.String(string(nic.InterfaceType))
		request.Groups, request.DeleteOnTermination = t.SecurityGroups, aws.Bool(true)
		if nic.InterfaceType == v1alpha1.InterfaceTypeEFAOnly {
			continue
		}
		// With several such interfaces EC2 gives no public address, and refuses to be told so.
		if addressed == 1 {
			request.AssociatePublicIpAddress = t.PublicAddress
		}
		if t.IPv6 {
			request.Ipv6AddressCount, request.PrimaryIpv6, request.Ipv6PrefixCount = aws.Int32(1), aws.Bool(true), prefixes
		} else {
			request.Ipv4PrefixCount = prefixes
		}
	}
	return requests
}

func diskRequest(disk v1alpha1.BlockDeviceMapping) ec2types.LaunchTemplateBlockDeviceMappingRequest {
	ebs := &ec2types.LaunchTemplateEbsBlockDeviceRequest{
		SnapshotId:               optional(disk.EBS.SnapshotID),
		KmsKeyId:                 optional(disk.EBS.KMSKeyID),
		VolumeType:               ec2types.VolumeType(disk.EBS.VolumeType),
		Iops:                     disk.EBS.IOPS,
		Throughput:               disk.EBS.Throughput,
		VolumeInitializationRate: disk.EBS.VolumeInitializationRate,
		Encrypted:                disk.EBS.Encrypted,
		DeleteOnTermination:      disk.EBS.DeleteOnTermination,
	}
	if size := disk.EBS.VolumeSize; size != nil {
		ebs.VolumeSize = aws.Int32(int32((size.Value() + bytesPerGiB - 1) / bytesPerGiB))
	}
	return ec2types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: &disk.DeviceName, Ebs: ebs}
}
