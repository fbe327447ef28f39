// Package stack works out what the published CloudFormation template would create.
package stack

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mortise-autoscaler/mortise/manifests"
)

// Stack is the template with its parameters given, and enough of CloudFormation to read it.
type Stack struct {
	template struct {
		Parameters map[string]struct {
			Type    string `yaml:"Type"`
			Default string `yaml:"Default"`
		} `yaml:"Parameters"`
		Conditions map[string]yaml.Node `yaml:"Conditions"`
		Resources  map[string]struct {
			Type       string               `yaml:"Type"`
			Condition  string               `yaml:"Condition"`
			Properties map[string]yaml.Node `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	// values are those of parameters and of references.
	values map[string]string
	err    error
}

// New reads the template. references has what only AWS knows, such as AWS::Region and NodeRole.Arn.
func New(parameters, references map[string]string) (*Stack, error) {
	text, err := manifests.Files.ReadFile("iam/cloudformation.yaml")
	if err != nil {
		return nil, err
	}
	s := &Stack{values: maps.Clone(references)}
	if err := yaml.Unmarshal(text, &s.template); err != nil {
		return nil, err
	}
	for name, parameter := range s.template.Parameters {
		s.values[name] = parameter.Default
	}
	for name, value := range parameters {
		if _, ok := s.template.Parameters[name]; !ok {
			return nil, fmt.Errorf("the template has no parameter %s", name)
		}
		s.values[name] = value
	}
	return s, nil
}

// Types returns the type of each resource that would be created, by its name.
func (s *Stack) Types() map[string]string {
	types := map[string]string{}
	for name, resource := range s.template.Resources {
		if resource.Condition == "" || s.holds(resource.Condition) {
			types[name] = resource.Type
		}
	}
	return types
}

// Properties returns a resource's properties as YAML.
func (s *Stack) Properties(resource string) ([]byte, error) {
	properties := map[string]*yaml.Node{}
	for name, property := range s.template.Resources[resource].Properties {
		properties[name] = s.evaluate(&property)
	}
	text, err := yaml.Marshal(properties)
	return text, errors.Join(s.err, err)
}

// Property returns one property of a resource as YAML.
func (s *Stack) Property(resource, name string) ([]byte, error) {
	property, ok := s.template.Resources[resource].Properties[name]
	if !ok {
		return nil, fmt.Errorf("the template has no property %s of %s", name, resource)
	}
	text, err := yaml.Marshal(s.evaluate(&property))
	return text, errors.Join(s.err, err)
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// evaluate returns a copy of node with the intrinsic functions worked out.
func (s *Stack) evaluate(node *yaml.Node) *yaml.Node {
	var args []*yaml.Node
	for _, child := range node.Content {
		args = append(args, s.evaluate(child))
	}
	switch node.Tag {
	case "!Ref", "!GetAtt":
		return s.reference(node.Value)
	case "!Sub":
		return scalar(os.Expand(node.Value, s.value))
	case "!Join":
		var items []string
		s.err = errors.Join(s.err, args[1].Decode(&items))
		return scalar(strings.Join(items, args[0].Value))
	case "!Equals":
		return scalar(fmt.Sprint(args[0].Value == args[1].Value))
	case "!If":
		if s.holds(args[0].Value) {
			return args[1]
		}
		return args[2]
	}
	if !strings.HasPrefix(node.Tag, "!!") {
		s.err = errors.Join(s.err, fmt.Errorf("line %d: the function %q is not emulated", node.Line, node.Tag))
	}
	if node.Kind == yaml.SequenceNode {
		args = slices.DeleteFunc(args, func(item *yaml.Node) bool { return item.Tag == "!!null" })
	}
	return &yaml.Node{Kind: node.Kind, Tag: node.Tag, Value: node.Value, Content: args}
}

func (s *Stack) holds(name string) bool {
	condition := s.template.Conditions[name]
	return s.evaluate(&condition).Value == "true"
}

func (s *Stack) reference(name string) *yaml.Node {
	if name == "AWS::NoValue" {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	}
	if s.template.Parameters[name].Type != "CommaDelimitedList" {
		return scalar(s.value(name))
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for item := range strings.SplitSeq(s.value(name), ",") {
		list.Content = append(list.Content, scalar(item))
	}
	return list
}

func (s *Stack) value(name string) string {
	value, ok := s.values[name]
	if !ok {
		s.err = errors.Join(s.err, fmt.Errorf("%s has no value in this account", name))
	}
	return value
}
