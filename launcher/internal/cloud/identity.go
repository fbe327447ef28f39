package cloud

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// RoleARN returns the ARN of a role, with its path, or "" if there is none of that name.
func (c *Client) RoleARN(ctx context.Context, role string) (string, error) {
	out, err := c.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: aws.String(lastSegment(role))})
	if hasCode(err, codeNoSuchEntity) {
		return "", nil
	}
	if err != nil {
		return "", wrap(err)
	}
	return aws.ToString(orZero(out.Role).Arn), nil
}

// PodIdentityRole returns the ARN of the role that EKS gives a service account's pods, or "".
func (c *Client) PodIdentityRole(ctx context.Context, namespace, serviceAccount string) (string, error) {
	listed, err := c.eks.ListPodIdentityAssociations(ctx, &eks.ListPodIdentityAssociationsInput{
		ClusterName: &c.cluster, Namespace: &namespace, ServiceAccount: &serviceAccount,
	})
	if err != nil || len(listed.Associations) == 0 {
		return "", wrap(err)
	}
	out, err := c.eks.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{
		ClusterName: &c.cluster, AssociationId: listed.Associations[0].AssociationId,
	})
	if err != nil {
		return "", wrap(err)
	}
	association := orZero(out.Association)
	if target := aws.ToString(association.TargetRoleArn); target != "" {
		return target, nil
	}
	return aws.ToString(association.RoleArn), nil
}

// AccessEntryType returns the type of a role's access entry, such as EC2_LINUX, or "" if it has none.
func (c *Client) AccessEntryType(ctx context.Context, roleARN string) (string, error) {
	out, err := c.eks.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &c.cluster, PrincipalArn: &roleARN})
	if hasCode(err, "ResourceNotFoundException") {
		return "", nil
	}
	if err != nil {
		return "", wrap(err)
	}
	return aws.ToString(orZero(out.AccessEntry).Type), nil
}

// SimulatedAccess is what IAM's simulator says of an action.
type SimulatedAccess int

// The decisions.
const (
	Allowed SimulatedAccess = iota
	// NotGranted means that no policy of the role allows the action.
	NotGranted
	// Denied is by a statement of the role's policies, or by its permissions boundary.
	Denied
	// DeniedByOrganization may be wrong, since a service control policy can ask for more context than was given.
	DeniedByOrganization
)

// Simulate asks whether a role may do something in this region. It does not do it.
func (c *Client) Simulate(
	ctx context.Context, roleARN, action, resource string, keys map[string]string,
) (SimulatedAccess, error) {
	input := &iam.SimulatePrincipalPolicyInput{PolicySourceArn: &roleARN, ActionNames: []string{action}}
	if resource != "*" {
		input.ResourceArns = []string{resource}
	}
	all := map[string]string{"aws:RequestedRegion": c.region}
	maps.Copy(all, keys)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		entry := iamtypes.ContextEntry{ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString,
			ContextKeyValues: []string{all[key]}}
		if key == KeyGrantIsForAWS {
			entry.ContextKeyType = iamtypes.ContextKeyTypeEnumBoolean
		}
		input.ContextEntries = append(input.ContextEntries, entry)
	}
	out, err := c.iam.SimulatePrincipalPolicy(ctx, input)
	if err != nil {
		return 0, wrap(err)
	}
	if len(out.EvaluationResults) == 0 {
		return 0, errors.New("SimulatePrincipalPolicy gave no result for " + action)
	}
	switch result := out.EvaluationResults[0]; {
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeAllowed:
		return Allowed, nil
	case result.OrganizationsDecisionDetail != nil && !result.OrganizationsDecisionDetail.AllowedByOrganizations:
		return DeniedByOrganization, nil
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny,
		result.PermissionsBoundaryDecisionDetail != nil && !result.PermissionsBoundaryDecisionDetail.AllowedByPermissionsBoundary:
		return Denied, nil
	}
	return NotGranted, nil
}
