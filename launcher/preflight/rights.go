package preflight

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

var errNoRole = errors.New("the launcher's role is not known")

func (p *Preflight) checkLauncherRole(ctx context.Context) Check {
	role, how := p.options.LauncherRole, "--launcher-role"
	if role == "" {
		account, err := p.options.Kube.CoreV1().ServiceAccounts(systemNamespace).Get(ctx, p.launcher.serviceAccount,
			metav1.GetOptions{})
		if kube.IgnoreGone(err) != nil {
			return unknown(err)
		} else if err == nil {
			role, how = account.Annotations["eks.amazonaws.com/role-arn"], "IRSA"
		}
	}
	var err error
	if role == "" && p.launcher.isEKS {
		role, err = p.cloud.PodIdentityRole(ctx, systemNamespace, p.launcher.serviceAccount)
		how = "Pod Identity"
	}
	if err == nil && role != "" {
		p.roleARN, err = p.cloud.RoleARN(ctx, role)
	}
	switch {
	case err != nil:
		return unknown(err)
	case role == "":
		return failed(p.deployStack(), "the service account %s has neither a Pod Identity association nor IRSA's annotation. "+
			"If it gets its credentials in another way, pass --launcher-role", p.launcher.serviceAccount)
	case p.roleARN == "":
		return failed(p.deployStack(), "the role %s, which %s names, does not exist", role, how)
	}
	return passed("the launcher is %s, by %s", p.roleARN, how)
}

// right is one action on one resource, with the condition keys that the launcher's call carries.
type right struct {
	action, resource string
	keys             map[string]string
}

func rights(resource string, keys map[string]string, actions ...string) []right {
	list := make([]right, len(actions))
	for i, action := range actions {
		list[i] = right{action, resource, keys}
	}
	return list
}

// account returns the partition and the account of the launcher's role.
func (p *Preflight) account() (partition, id string) {
	role, _ := arn.Parse(p.roleARN) // IAM has given it.
	return role.Partition, role.AccountID
}

// neededRights are those of the published policy, as far as this cluster's classes use them.
func (p *Preflight) neededRights() []right {
	partition, account := p.account()
	named := func(service, region, owner, resource string) string {
		return arn.ARN{Partition: partition, Service: service, Region: region, AccountID: owner, Resource: resource}.String()
	}
	ec2 := func(kind string) string { return named("ec2", p.Region, account, kind+"/*") }
	tagged := map[string]string{"aws:RequestTag/" + cloud.TagCluster: p.Cluster}
	owned := map[string]string{"aws:ResourceTag/" + cloud.TagCluster: p.Cluster}
	const fleet, run = "ec2:CreateFleet", "ec2:RunInstances"
	needed := slices.Concat(
		rights("*", map[string]string{"aws:RequestedRegion": p.Region},
			"ec2:DescribeCapacityReservations", "ec2:DescribeImages", "ec2:DescribeInstances", "ec2:DescribeInstanceStatus",
			"ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes", "ec2:DescribeLaunchTemplates",
			"ec2:DescribePlacementGroups", "ec2:DescribeSecurityGroups", "ec2:DescribeSpotPriceHistory", "ec2:DescribeSubnets"),
		rights("*", nil, "pricing:GetProducts"),
		rights(ec2("fleet"), tagged, fleet),
		rights(ec2("instance"), tagged, fleet, run),
		rights(ec2("launch-template"), tagged, "ec2:CreateLaunchTemplate"),
		rights(ec2("launch-template"), owned, fleet, run, "ec2:DeleteLaunchTemplate"),
		rights(named("ec2", p.Region, "", "image/*"), nil, fleet, run),
		rights(ec2("subnet"), nil, fleet, run),
		rights(ec2("security-group"), nil, run),
		rights(ec2("network-interface"), nil, run),
		rights(ec2("volume"), nil, run),
		rights(ec2("instance"), map[string]string{"ec2:CreateAction": "CreateFleet"}, "ec2:CreateTags"),
		rights(ec2("instance"), map[string]string{"ec2:CreateAction": "RunInstances"}, "ec2:CreateTags"),
		rights(ec2("launch-template"), map[string]string{"ec2:CreateAction": "CreateLaunchTemplate"}, "ec2:CreateTags"),
		rights(ec2("instance"), owned, "ec2:TerminateInstances"),
		rights(named("ssm", p.Region, "", "parameter/aws/service/*"), nil, "ssm:GetParameter"),
	)
	if p.launcher.isEKS {
		needed = append(needed, rights(named("eks", p.Region, account, "cluster/"+p.Cluster), nil, "eks:DescribeCluster")...)
	}
	if shifted := p.eks.ZonalShiftARN; shifted != "" {
		needed = append(needed, rights("*", map[string]string{"arc-zonal-shift:ResourceIdentifier": shifted},
			"arc-zonal-shift:GetManagedResource")...)
	}
	if p.queueARN != "" {
		needed = append(needed, rights(p.queueARN, nil, "sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage")...)
	}
	service := "ec2.amazonaws.com"
	if partition == "aws-cn" {
		service += ".cn"
	}
	for _, role := range slices.Compact(slices.Sorted(slices.Values(p.nodeRoles))) {
		needed = append(needed, rights(role, map[string]string{"iam:PassedToService": service}, "iam:PassRole")...)
	}
	if slices.ContainsFunc(p.classes, func(class *v1alpha1.EC2NodeClass) bool { return class.Spec.Role != "" }) {
		needed = slices.Concat(needed,
			rights(named("iam", "", account, "instance-profile"+p.cloud.ProfilePath()+"*"), nil, "iam:AddRoleToInstanceProfile",
				"iam:CreateInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile", "iam:TagInstanceProfile"),
			rights(named("iam", "", account, "instance-profile/*"), nil, "iam:GetInstanceProfile"),
			rights("*", nil, "iam:ListInstanceProfiles"))
	}
	return needed
}

func (p *Preflight) checkRights(ctx context.Context) Check {
	if p.roleARN == "" {
		return unknown(errNoRole)
	}
	return p.simulate(ctx, p.neededRights())
}

// simulate asks IAM about the launcher's role, since a call of our own would only show the rights of whoever runs this.
func (p *Preflight) simulate(ctx context.Context, needed []right) Check {
	byDecision := map[cloud.SimulatedAccess][]right{}
	for _, need := range needed {
		decision, err := p.cloud.Simulate(ctx, p.roleARN, need.action, need.resource, need.keys)
		if err != nil {
			return unknown(err)
		}
		byDecision[decision] = append(byDecision[decision], need)
	}
	if denied := byDecision[cloud.Denied]; len(denied) > 0 {
		fix := p.aws("iam", "simulate-principal-policy", "--policy-source-arn", p.roleARN,
			"--action-names", denied[0].action, "--resource-arns", denied[0].resource)
		return failed(fix, "a policy or the permissions boundary of the launcher's role denies %s. "+
			"No grant outweighs that, so remove the statement that this command shows", describe(denied))
	}
	if missing := byDecision[cloud.NotGranted]; len(missing) > 0 {
		return failed(p.grant(missing), "the launcher's role lacks %s. Update the stack or the module, or grant just that",
			describe(missing))
	}
	if doubtful := byDecision[cloud.DeniedByOrganization]; len(doubtful) > 0 {
		return warning("", "a service control policy may deny %s. IAM's simulator cannot tell for certain, and --launch can",
			describe(doubtful))
	}
	return passed("the launcher's role has the %s that it needs", printing.Count(len(needed), "right"))
}

func describe(list []right) string {
	names := make([]string, len(list))
	for i, need := range list {
		names[i] = strings.TrimSuffix(need.action+" on "+need.resource, " on *")
	}
	return printing.Some(slices.Compact(names), 4)
}

// policyDocument and statement are IAM's.
type policyDocument struct {
	Version   string
	Statement []statement
}

type statement struct {
	Effect, Action, Resource string
	Principal                map[string]string            `json:",omitempty"`
	Condition                map[string]map[string]string `json:",omitempty"`
}

const policyVersion = "2012-10-17"

// grant adds a policy that is as narrow as the published one. It is named for its content, so it replaces no other.
func (p *Preflight) grant(missing []right) string {
	policy := policyDocument{Version: policyVersion}
	for _, need := range missing {
		allow := statement{Effect: "Allow", Action: need.action, Resource: need.resource}
		if need.keys[cloud.KeyGrantIsForAWS] != "" {
			allow.Condition = map[string]map[string]string{"Bool": need.keys}
		} else if need.keys != nil {
			allow.Condition = map[string]map[string]string{"StringEquals": need.keys}
		}
		policy.Statement = append(policy.Statement, allow)
	}
	document := asJSON(policy)
	sum := sha256.Sum256([]byte(document))
	return p.aws("iam", "put-role-policy", "--role-name", path.Base(p.roleARN),
		"--policy-name", fmt.Sprintf("mortise-%x", sum[:4]), "--policy-document", document)
}
