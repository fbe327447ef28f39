package ec2emu

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// policy is an IAM policy document that only allows.
type policy struct {
	Version    string      `yaml:"Version"`
	Statements []statement `yaml:"Statement"`
}

type statement struct {
	Sid       string `yaml:"Sid"`
	Effect    string `yaml:"Effect"`
	Actions   texts  `yaml:"Action"`
	Resources texts  `yaml:"Resource"`
	// Conditions are by operator, then by key.
	Conditions map[string]map[string]texts `yaml:"Condition"`
}

var operators = map[string]func(wanted []string, value string) bool{
	"StringEquals": slices.Contains[[]string],
	"StringLike":   matchesAny,
	"Bool":         slices.Contains[[]string],
}

// validate refuses what allows would misjudge.
func (p policy) validate() error {
	for _, st := range p.Statements {
		if st.Effect != "Allow" {
			return fmt.Errorf("statement %s: the effect %q is not emulated", st.Sid, st.Effect)
		}
		for operator := range st.Conditions {
			if operators[operator] == nil {
				return fmt.Errorf("statement %s: the operator %s is not emulated", st.Sid, operator)
			}
		}
	}
	return nil
}

// access is one thing that a call must be allowed. A call may need many.
type access struct {
	action, resource string
	context          map[string]string
}

func (st statement) allows(a access) bool {
	if !matchesAny(st.Actions, a.action) || !matchesAny(st.Resources, a.resource) {
		return false
	}
	for operator, keys := range st.Conditions {
		for key, wanted := range keys {
			value, present := a.context[key]
			if key == "aws:RequestedRegion" && !present {
				value, present = Region, true
			}
			if !present || !operators[operator](wanted, value) {
				return false
			}
		}
	}
	return true
}

// permits reports whether the launcher's own policies allow an access.
func (s *Server) permits(need access) bool {
	allowed := s.config.Quirks.NoIAM || slices.ContainsFunc(s.policy.Statements, func(st statement) bool { return st.allows(need) })
	return allowed && !matchesAny(s.faults.denied, need.action)
}

// forbids reports whether a service control policy denies an access. A key that is absent equals nothing.
func (f *faults) forbids(need access) bool {
	if need.action != "ec2:RunInstances" || need.resource != ec2ARN("instance", "*") {
		return false
	}
	instanceType := need.context["ec2:InstanceType"]
	return matchesAny(f.forbiddenTypes, instanceType) || len(f.onlyTypes) > 0 && !matchesAny(f.onlyTypes, instanceType) ||
		f.requireIMDSv2 && need.context["ec2:MetadataHttpTokens"] != "required"
}

func (s *Server) authorize(r *request, needs ...access) error {
	for _, need := range needs {
		cause := "with an explicit deny in a service control policy"
		if !s.faults.forbids(need) {
			if r.byOperator || s.permits(need) {
				continue
			}
			cause = "because no identity-based policy allows the " + need.action + " action"
		}
		why := fmt.Sprintf("User: arn:aws:sts::%s:assumed-role/%s/session is not authorized to perform: %s on resource: %s %s",
			AccountID, LauncherRole, need.action, need.resource, cause)
		switch r.service {
		case "ec2":
			return newError(http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. %s.", why)
		case "iam", "sqs":
			return newError(http.StatusForbidden, "AccessDenied", "%s", why)
		}
		return newError(http.StatusForbidden, "AccessDeniedException", "%s", why)
	}
	return nil
}

func tagContext(prefix string, tags map[string]string) map[string]string {
	context := map[string]string{}
	for key, value := range tags {
		context[prefix+key] = value
	}
	return context
}

// using is an action on an EC2 resource that exists.
func using(action, resourceType, id string, tags map[string]string) access {
	return access{action, ec2ARN(resourceType, id), tagContext("aws:ResourceTag/", tags)}
}

// creating is an action that makes an EC2 resource. It sees only the tags meant for that type.
func creating(action, resourceType string, specs tagSpecs) access {
	return access{action, ec2ARN(resourceType, "*"), tagContext("aws:RequestTag/", specs[resourceType])}
}

// tagging is what EC2 asks for, beside the action itself, when resources are tagged at creation.
func tagging(createAction string, specs tagSpecs) []access {
	return mapped(slices.Sorted(maps.Keys(specs)), func(resourceType string) access {
		need := creating("ec2:CreateTags", resourceType, specs)
		need.context["ec2:CreateAction"] = createAction
		return need
	})
}

func passing(role string) access {
	return access{"iam:PassRole", roleARN(role), map[string]string{"iam:PassedToService": "ec2.amazonaws.com"}}
}
