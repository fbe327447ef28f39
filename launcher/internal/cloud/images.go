package cloud

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// Image is an available AMI.
type Image struct {
	v1alpha1.AMI
	Created             time.Time
	Deprecated, Windows bool
	Disks               []instance.ImageDisk
}

// Parameter returns the value of an SSM parameter, or "" if there is none.
func (c *Client) Parameter(ctx context.Context, name string) (string, error) {
	out, err := c.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if hasCode(err, "ParameterNotFound") || hasCode(err, "ParameterVersionNotFound") {
		return "", nil
	}
	if err != nil {
		return "", wrap(err)
	}
	return aws.ToString(orZero(out.Parameter).Value), nil
}

// ImagesByID returns those of the images that exist.
func (c *Client) ImagesByID(ctx context.Context, ids []string) ([]Image, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return c.images(ctx, nil, []ec2types.Filter{filter("image-id", ids...)})
}

// SearchImages returns the images with a term's tags, name and owner.
func (c *Client) SearchImages(ctx context.Context, term v1alpha1.AMISelectorTerm) ([]Image, error) {
	filters := tagFilters(term.Tags)
	var owners []string
	if term.Name != "" {
		filters = append(filters, filter("name", term.Name))
		// Anyone can publish an image under any name.
		owners = []string{"self", "amazon"}
	}
	if term.Owner != "" {
		owners = []string{term.Owner}
	}
	if len(filters) == 0 {
		return nil, nil
	}
	return c.images(ctx, owners, filters)
}

func (c *Client) images(ctx context.Context, owners []string, filters []ec2types.Filter) ([]Image, error) {
	var images []Image
	pages := ec2.NewDescribeImagesPaginator(c.ec2, &ec2.DescribeImagesInput{
		Owners:            owners,
		Filters:           append(filters, filter("state", "available")),
		IncludeDeprecated: aws.Bool(true),
		MaxResults:        aws.Int32(pageSize),
	})
	err := eachPage(ctx, pages, func(page *ec2.DescribeImagesOutput) {
		for _, image := range page.Images {
			deprecation := parseTime(image.DeprecationTime)
			images = append(images, Image{
				AMI: v1alpha1.AMI{
					ID:           aws.ToString(image.ImageId),
					Name:         aws.ToString(image.Name),
					Architecture: kubernetesArch(string(image.Architecture)),
				},
				Created:    parseTime(image.CreationDate),
				Deprecated: !deprecation.IsZero() && deprecation.Before(time.Now()),
				// The one platform that has a value, which EC2 spells with either case.
				Windows: image.Platform != "",
				Disks:   disksOf(image),
			})
		}
	})
	return images, err
}

func disksOf(image ec2types.Image) []instance.ImageDisk {
	var disks []instance.ImageDisk
	for _, mapping := range image.BlockDeviceMappings {
		// The others are instance store, or devices that the image suppresses.
		if ebs := mapping.Ebs; ebs != nil {
			disks = append(disks, instance.ImageDisk{DeviceName: aws.ToString(mapping.DeviceName), VolumeType: string(ebs.VolumeType)})
		}
	}
	return disks
}

// parseTime returns the zero time for a date that is absent or unreadable.
func parseTime(text *string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, aws.ToString(text))
	return parsed
}
