package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"
)

const (
	// ManagedDiskKey is the key that AWS keeps for EBS in each account. It is made at its first use.
	ManagedDiskKey = "alias/aws/ebs"
	// KeyGrantIsForAWS is a condition key of KMS, and the only one of ours that is no string.
	KeyGrantIsForAWS = "kms:GrantIsForAWSResource"
)

// KMSKey is a key that may encrypt volumes.
type KMSKey struct {
	ARN string
	// State is such as Enabled, Disabled or PendingDeletion.
	State        string
	IsAWSManaged bool
}

// DefaultDiskKey returns the key of the encrypted disks that name none.
func (c *Client) DefaultDiskKey(ctx context.Context) (string, error) {
	out, err := c.ec2.GetEbsDefaultKmsKeyId(ctx, &ec2.GetEbsDefaultKmsKeyIdInput{})
	if err != nil {
		return "", wrap(err)
	}
	return aws.ToString(out.KmsKeyId), nil
}

// Key returns the key of an id, alias or ARN, or nil if there is none.
func (c *Client) Key(ctx context.Context, name string) (*KMSKey, error) {
	out, err := kms.NewFromConfig(c.config).DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: &name})
	if hasCode(err, "NotFoundException") {
		return nil, nil
	}
	if err != nil {
		return nil, wrap(err)
	}
	key := orZero(out.KeyMetadata)
	return &KMSKey{aws.ToString(key.Arn), string(key.KeyState), key.KeyManager == kmstypes.KeyManagerTypeAws}, nil
}

// KeyPolicy returns a key's policy, which KMS shows only within the key's account.
func (c *Client) KeyPolicy(ctx context.Context, arn string) (ResourcePolicy, error) {
	out, err := kms.NewFromConfig(c.config).GetKeyPolicy(ctx, &kms.GetKeyPolicyInput{KeyId: &arn})
	if err != nil {
		return ResourcePolicy{}, wrap(err)
	}
	return parsePolicy(aws.ToString(out.Policy))
}

// HasGrant reports whether a grant lets a role pass a key on to EBS.
func (c *Client) HasGrant(ctx context.Context, keyARN, roleARN string) (found bool, err error) {
	pages := kms.NewListGrantsPaginator(kms.NewFromConfig(c.config), &kms.ListGrantsInput{KeyId: &keyARN, GranteePrincipal: &roleARN})
	err = eachPage(ctx, pages, func(page *kms.ListGrantsOutput) {
		for _, grant := range page.Grants {
			found = found || slices.Contains(grant.Operations, kmstypes.GrantOperationCreateGrant)
		}
	})
	return found, err
}
