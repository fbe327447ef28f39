package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// StatusCheck is one of the checks that EC2 makes of a running instance every minute.
type StatusCheck string

// The status checks, as EC2's filters name them.
const (
	CheckSystem   StatusCheck = "system"
	CheckInstance StatusCheck = "instance"
	CheckVolumes  StatusCheck = "attached-ebs"
)

// FailedChecks returns the checks that fail, by instance. EC2 cannot confine them to this cluster's instances.
func (c *Client) FailedChecks(ctx context.Context) (map[string][]StatusCheck, error) {
	failed := map[string][]StatusCheck{}
	// All of a call's filters must match, so each check takes a listing.
	for _, check := range []StatusCheck{CheckSystem, CheckInstance, CheckVolumes} {
		pages := ec2.NewDescribeInstanceStatusPaginator(c.ec2, &ec2.DescribeInstanceStatusInput{
			Filters:    []ec2types.Filter{filter(string(check)+"-status.status", string(ec2types.SummaryStatusImpaired))},
			MaxResults: aws.Int32(pageSize),
		})
		err := eachPage(ctx, pages, func(page *ec2.DescribeInstanceStatusOutput) {
			for _, status := range page.InstanceStatuses {
				id := aws.ToString(status.InstanceId)
				failed[id] = append(failed[id], check)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return failed, nil
}
