package ec2emu

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/mortise-autoscaler/mortise/test/stack"
)

// texts is a YAML list of strings, or one string.
type texts []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (t *texts) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*t = texts{node.Value}
		return nil
	}
	return node.Decode((*[]string)(t))
}

// publishedPolicy returns the launcher's policy as the CloudFormation template would create it in this account.
func publishedPolicy(clusterName string, overrides map[string]string) (policy, error) {
	parameters := map[string]string{"ClusterName": clusterName, "ExistingNodeRoleArns": roleARN(NodeRole) + "," + roleARN(OtherNodeRole)}
	maps.Copy(parameters, overrides)
	created, err := stack.New(parameters, map[string]string{
		"AWS::Partition": "aws", "AWS::Region": Region, "AWS::AccountId": AccountID,
		"NodeRole.Arn": roleARN(NodeRole), "InterruptionQueue.Arn": queueARN,
	})
	if err != nil {
		return policy{}, err
	}
	var published policy
	var inline []struct {
		Name     string `yaml:"PolicyName"`
		Document policy `yaml:"PolicyDocument"`
	}
	err = errors.Join(
		decodeProperty(created, "LauncherPolicy", "PolicyDocument", &published),
		decodeProperty(created, "LauncherRole", "Policies", &inline))
	for _, added := range inline {
		published.Statements = append(published.Statements, added.Document.Statements...)
	}
	return published, errors.Join(err, published.validate())
}

func decodeProperty[T any](created *stack.Stack, resource, name string, into *T) error {
	document, err := created.Property(resource, name)
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(document))
	decoder.KnownFields(true)
	return decoder.Decode(into)
}

// PermittedActions returns every action that the published policy allows the launcher.
func (s *Server) PermittedActions() []string {
	var actions []string
	for _, st := range s.policy.Statements {
		actions = append(actions, st.Actions...)
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}
