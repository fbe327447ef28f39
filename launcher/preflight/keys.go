package preflight

import (
	"context"
	"fmt"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// keyOperations are what EBS does with a key on the launcher's behalf, beside CreateGrant.
var keyOperations = []string{"Decrypt", "DescribeKey", "GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"}

// checkKey takes "" for the account's default key.
func (p *Preflight) checkKey(ctx context.Context, class *v1alpha1.EC2NodeClass, name string) Check {
	what, replace := "the key", p.edit(class)
	if name == "" {
		var err error
		if name, err = p.cloud.DefaultDiskKey(ctx); err != nil {
			return unknown(err)
		}
		what = "the account's default key"
	}
	if strings.HasSuffix(name, cloud.ManagedDiskKey) {
		return passed("disks use the key that AWS manages")
	}
	key, err := p.cloud.Key(ctx, name)
	switch {
	case err != nil:
		return unknown(err)
	case key == nil:
		return failed(replace, "%s %s does not exist. Name another as kmsKeyID in spec.blockDeviceMappings", what, name)
	case key.IsAWSManaged:
		return passed("disks use the key that AWS manages")
	case key.State == "Disabled":
		return failed(p.aws("kms", "enable-key", "--key-id", key.ARN), "%s %s is disabled", what, name)
	case key.State != "Enabled":
		return failed(replace, "%s %s is %s. Name another as kmsKeyID in spec.blockDeviceMappings", what, name, key.State)
	case p.roleARN == "":
		return unknown(errNoRole)
	}
	check := p.checkKeyUse(ctx, key.ARN)
	check.Message = fmt.Sprintf("disks use %s %s: %s", what, name, check.Message)
	return check
}

// checkKeyUse tries the three ways in which KMS lets a role use a key: the key's policy, a grant, and IAM.
func (p *Preflight) checkKeyUse(ctx context.Context, key string) Check {
	needed := rights(key, map[string]string{cloud.KeyGrantIsForAWS: "true"}, "kms:CreateGrant")
	for _, operation := range keyOperations {
		needed = append(needed, rights(key, map[string]string{"kms:ViaService": "ec2." + p.Region + ".amazonaws.com"},
			"kms:"+operation)...)
	}
	partition, account := p.account()
	if !strings.Contains(key, ":"+account+":") {
		if check := p.simulate(ctx, needed); check.Status != Passed {
			return check
		}
		return warning("", "its policy is another account's, and cannot be read. --launch shows whether it admits the launcher")
	}
	policy, err := p.cloud.KeyPolicy(ctx, key)
	if err != nil {
		return unknown(err)
	}
	if policy.Names("kms:CreateGrant", p.roleARN, "*") {
		return passed("its policy admits the launcher")
	}
	if isGranted, err := p.cloud.HasGrant(ctx, key, p.roleARN); err != nil {
		return unknown(err)
	} else if isGranted {
		return passed("the launcher has a grant of it")
	}
	if policy.Names("kms:CreateGrant", account, "arn:"+partition+":iam::"+account+":root") {
		return p.simulate(ctx, needed)
	}
	grant := append([]string{"kms", "create-grant", "--key-id", key, "--grantee-principal", p.roleARN, "--operations",
		"CreateGrant"}, keyOperations...)
	return failed(p.aws(grant...),
		"its policy neither names the launcher nor leaves that to IAM, so instances would end as they start")
}
