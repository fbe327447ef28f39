package install

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/test/stack"
)

// The account is that of testdata/terraform. Its partition shows up an "arn:aws:" that is written out.
const (
	partition, dnsSuffix = "aws-cn", "amazonaws.com.cn"
	region, accountID    = "cn-north-1", "111122223333"

	iamPrefix = "arn:" + partition + ":iam::" + accountID + ":"
	queueARN  = "arn:" + partition + ":sqs:" + region + ":" + accountID + ":queue"
	// A mock gives one ARN to all instances of a resource.
	ruleARN = "arn:" + partition + ":events:" + region + ":" + accountID + ":rule/rule"
	issuer  = "oidc.eks.example.com/id/ABC"
)

// setups are the stack's parameters for each run of testdata/terraform.
var setups = map[string]map[string]string{
	"defaults": {"ClusterName": "prod"},
	// YAML would read this name as a number.
	"irsa_and_ipv6": {"ClusterName": "010", "OIDCProvider": issuer, "IPFamily": "ipv6", "ImageParameterPath": "/images/eks/"},
	"existing_roles": {
		"ClusterName": "prod", "IPFamily": "ipv6", "ExistingNodeRoleArns": iamPrefix + "role/a," + iamPrefix + "role/b",
		"DiskKeyArns": "arn:" + partition + ":kms:" + region + ":" + accountID + ":key/disks",
	},
}

func newStack(t *testing.T, setup string) *stack.Stack {
	t.Helper()
	created, err := stack.New(setups[setup], map[string]string{
		"AWS::Partition": partition, "AWS::URLSuffix": dnsSuffix, "AWS::Region": region, "AWS::AccountId": accountID,
		"LauncherPolicy": iamPrefix + "policy/launcher", "LauncherRole.Arn": iamPrefix + "role/LauncherRole",
		"NodeRole.Arn": iamPrefix + "role/NodeRole", "InterruptionQueue": "https://queue", "InterruptionQueue.Arn": queueARN,
		"WarningRule.Arn": ruleARN, "StateChangeRule.Arn": ruleARN, "MaintenanceRule.Arn": ruleARN,
	})
	must(t, err)
	return created
}

// document is a policy or an event pattern, in a form that is the same however it was written.
type document string

// UnmarshalJSON takes an object, or a string with one in it.
func (d *document) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		data = []byte(text)
	}
	sorted, err := yaml.JSONToYAML(data)
	*d = document(sorted)
	return err
}

// facts say what exists in an account, in words that do not depend on the tool that made it.
type facts []string

func (f *facts) add(format string, args ...any) {
	*f = append(*f, fmt.Sprintf(format, args...))
	slices.Sort(*f)
}

// The formats of facts.
const (
	factPolicy   = "the policy %s allows:\n%s"
	factTrust    = "the role %s trusts:\n%s"
	factAttached = "the role %s has the policy %s"
	factInline   = "the role %s has the inline policy:\n%s"
	factIdentity = "in the cluster %s, %s/%s is the role %s"
	factAccess   = "the cluster %s admits %s as %s"
	factQueue    = "the queue %s keeps messages for %d s, encrypted: %t"
	factSenders  = "the queue %s allows:\n%s"
	factRule     = "the target %s gets the events:\n%s"
)

// properties are all that the template uses. A new one fails the test until it is compared.
type properties struct {
	Description                                            string
	PolicyDocument, AssumeRolePolicyDocument, EventPattern document
	ManagedPolicyArns                                      []*string
	Policies                                               []struct {
		PolicyName     string
		PolicyDocument document
	}
	ClusterName, Namespace, ServiceAccount, RoleArn, PrincipalArn, Type, QueueName string
	MessageRetentionPeriod                                                         int
	SqsManagedSseEnabled                                                           bool
	Queues                                                                         []string
	Targets                                                                        []struct{ ID, Arn string }
}

func propertiesOf(t *testing.T, created *stack.Stack, resource string) (p properties) {
	t.Helper()
	text, err := created.Properties(resource)
	must(t, err)
	must(t, yaml.UnmarshalStrict(text, &p))
	return p
}

func factsOfStack(t *testing.T, created *stack.Stack) (f facts) {
	t.Helper()
	for name, kind := range created.Types() {
		switch p := propertiesOf(t, created, name); kind {
		case "AWS::IAM::ManagedPolicy":
			f.add(factPolicy, iamPrefix+"policy/launcher", p.PolicyDocument)
		case "AWS::IAM::Role":
			f.add(factTrust, name, p.AssumeRolePolicyDocument)
			for _, arn := range p.ManagedPolicyArns {
				if arn != nil {
					f.add(factAttached, name, *arn)
				}
			}
			for _, inline := range p.Policies {
				f.add(factInline, name, inline.PolicyDocument)
			}
		case "AWS::EKS::PodIdentityAssociation":
			f.add(factIdentity, p.ClusterName, p.Namespace, p.ServiceAccount, p.RoleArn)
		case "AWS::EKS::AccessEntry":
			f.add(factAccess, p.ClusterName, p.PrincipalArn, p.Type)
		case "AWS::SQS::Queue":
			f.add(factQueue, p.QueueName, p.MessageRetentionPeriod, p.SqsManagedSseEnabled)
		case "AWS::SQS::QueuePolicy":
			f.add(factSenders, strings.Join(p.Queues, ","), p.PolicyDocument)
		case "AWS::Events::Rule":
			for _, target := range p.Targets {
				f.add(factRule, target.Arn, p.EventPattern)
			}
		default:
			t.Errorf("The stack's %s is a %s, which this test cannot compare", name, kind)
		}
	}
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
