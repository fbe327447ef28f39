// Package cloud makes every call to AWS. Nothing outside it sees the SDK's types.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

// Tags that Mortise puts on what it creates.
const (
	TagCluster   = "mortise.dev/cluster"
	TagNodePool  = "mortise.dev/nodepool"
	TagNodeClass = "mortise.dev/ec2nodeclass"
	// TagLaunch holds the client token of the call that launched an instance.
	TagLaunch = "mortise.dev/launch"
)

const (
	pageSize = 1000
	// maxFilterValues is the most that EC2 takes in one call.
	maxFilterValues = 200
	// requestTimeout outlasts a long poll of SQS and a slow CreateFleet.
	requestTimeout = time.Minute
)

// Client calls AWS for one cluster in one region.
type Client struct {
	region  string
	cluster string
	pacer   *pacer
	// config is for the services that only a preflight calls, which the launcher's program then need not hold.
	config aws.Config

	ec2     *ec2.Client
	eks     *eks.Client
	iam     *iam.Client
	ssm     *ssm.Client
	sqs     *sqs.Client
	pricing *pricing.Client
	shifts  *arczonalshift.Client
}

// New returns a client configured by the SDK's usual environment and files.
// A region that is not empty overrides theirs.
func New(ctx context.Context, region, cluster string) (*Client, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithAppID("mortise"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)),
		config.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				// The pacer limits retries. The SDK's own quota would hide the real error.
				o.RateLimiter = ratelimit.None
				o.MaxBackoff = 2 * time.Second
			})
		}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS region is set: set AWS_REGION")
	}
	pacer := newPacer()
	cfg.APIOptions = append(cfg.APIOptions, pacer.install)
	return &Client{
		region:  cfg.Region,
		cluster: cluster,
		pacer:   pacer,
		config:  cfg,
		ec2:     ec2.NewFromConfig(cfg),
		eks:     eks.NewFromConfig(cfg),
		iam:     iam.NewFromConfig(cfg),
		ssm:     ssm.NewFromConfig(cfg),
		sqs:     sqs.NewFromConfig(cfg),
		pricing: pricing.NewFromConfig(cfg, func(o *pricing.Options) { o.Region = pricingRegion(cfg.Region) }),
		shifts:  arczonalshift.NewFromConfig(cfg),
	}, nil
}

// Region returns the region that the client calls.
func (c *Client) Region() string { return c.region }

// OwnerTags returns the tags that mark a resource as this cluster's Mortise's.
func (c *Client) OwnerTags() map[string]string {
	return map[string]string{"kubernetes.io/cluster/" + c.cluster: "owned", TagCluster: c.cluster}
}

// owns checks what the filters have already asked for, since a filter's value is a pattern.
func (c *Client) owns(tags []ec2types.Tag) bool {
	have := tagMap(tags)
	for key, value := range c.OwnerTags() {
		if have[key] != value {
			return false
		}
	}
	return true
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func tagFilters(tags map[string]string) []ec2types.Filter {
	var filters []ec2types.Filter
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tags[key] == "*" {
			filters = append(filters, filter("tag-key", key))
		} else {
			filters = append(filters, filter("tag:"+key, tags[key]))
		}
	}
	return filters
}

func tagMap(tags []ec2types.Tag) map[string]string {
	byKey := make(map[string]string, len(tags))
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}

// tagSpecifications sorts the tags, because a repeated call must not differ in their order.
func tagSpecifications(tags map[string]string, resources ...ec2types.ResourceType) []ec2types.TagSpecification {
	var list []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, ec2types.Tag{Key: aws.String(key), Value: aws.String(tags[key])})
	}
	var specifications []ec2types.TagSpecification
	for _, resource := range resources {
		specifications = append(specifications, ec2types.TagSpecification{ResourceType: resource, Tags: list})
	}
	return specifications
}

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

// eachPage stops at the first page that fails. Callers then drop what they have: half a listing misleads.
func eachPage[Page, Options any](ctx context.Context, pages paginator[Page, Options], read func(*Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return wrap(err)
		}
		read(page)
	}
	return nil
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// lastSegment returns the name at the end of an ARN or a path.
func lastSegment(path string) string { return path[strings.LastIndex(path, "/")+1:] }
