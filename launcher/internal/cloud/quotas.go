package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
)

// Quota returns the account's value of one of EC2's quotas.
func (c *Client) Quota(ctx context.Context, code string) (int64, error) {
	out, err := servicequotas.NewFromConfig(c.config).GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{
		ServiceCode: aws.String("ec2"), QuotaCode: &code,
	})
	if err != nil {
		return 0, wrap(err)
	}
	return int64(aws.ToFloat64(orZero(out.Quota).Value)), nil
}
