package ec2emu

import (
	"cmp"
	"slices"
)

const (
	spotRole      = "AWSServiceRoleForEC2Spot"
	associationID = "a-0123456789abcdefg"
)

func (s *Server) hasRole(name string) bool {
	return slices.Contains([]string{NodeRole, OtherNodeRole, ForbiddenRole, LauncherRole}, name) || name == spotRole &&
		!s.faults.noSpotRole
}

func (s *Server) getRole(r *request) (reply, error) {
	name := iamName(r.form, "RoleName")
	if err := cmp.Or(r.form.check(), s.authorize(r, access{action: "iam:GetRole", resource: roleARN(name)})); err != nil {
		return nil, err
	}
	if !s.hasRole(name) {
		return nil, noSuchEntity("The role with name %s cannot be found.", name)
	}
	return struct{ Role roleXML }{roleXML{name, "/", roleARN(name)}}, nil
}

type evaluationXML struct {
	EvalActionName, EvalDecision string
	ByOrganization               bool `xml:"OrganizationsDecisionDetail>AllowedByOrganizations"`
}

// simulatePrincipalPolicy judges one action on one resource. Like IAM's, it knows only the context that it is given.
func (s *Server) simulatePrincipalPolicy(r *request) (reply, error) {
	f := r.form
	principal := f.required("PolicySourceArn")
	need := access{f.required("ActionNames.member.1"), cmp.Or(f.text("ResourceArns.member.1"), "*"),
		map[string]string{"aws:RequestedRegion": ""}}
	for _, entry := range f.members("ContextEntries.member") {
		f.oneOf(entry+".ContextKeyType", "string", "boolean")
		need.context[f.required(entry+".ContextKeyName")] = f.required(entry + ".ContextKeyValues.member.1")
	}
	if err := cmp.Or(f.check(), s.authorize(r, access{action: "iam:" + r.action, resource: principal})); err != nil {
		return nil, err
	}
	result := evaluationXML{need.action, "implicitDeny", true}
	switch {
	case s.faults.forbids(need):
		result.EvalDecision, result.ByOrganization = "explicitDeny", false
	case principal == roleARN(LauncherRole) && s.permits(need):
		result.EvalDecision = "allowed"
	}
	return struct {
		Results []evaluationXML `xml:"EvaluationResults>member"`
	}{[]evaluationXML{result}}, nil
}

// describeAccessEntry has an entry for nodes for each of the two node roles, and one for a person.
func (s *Server) describeAccessEntry(r *request) (reply, error) {
	if err := s.useCluster(r); err != nil {
		return nil, err
	}
	kind := map[string]string{roleARN(NodeRole): "EC2_LINUX", roleARN(OtherNodeRole): "EC2_LINUX",
		roleARN(ForbiddenRole): "STANDARD"}[r.member]
	if kind == "" || slices.Contains(s.faults.lacking, "access-entry") {
		return nil, notFound("The specified access entry resource is not found.")
	}
	return map[string]map[string]string{"accessEntry": {"principalArn": r.member, "type": kind}}, nil
}

func (s *Server) listPodIdentityAssociations(r *request) (reply, error) {
	found := []map[string]string{}
	if r.query.Get("namespace") == "mortise-system" && r.query.Get("serviceAccount") == "mortise-launcher" &&
		!slices.Contains(s.faults.lacking, "pod-identity") {
		found = append(found, map[string]string{"associationId": associationID})
	}
	return map[string][]map[string]string{"associations": found}, s.useCluster(r)
}

func (s *Server) describePodIdentityAssociation(r *request) (reply, error) {
	if r.member != associationID {
		return nil, notFound("No association has the id %s.", r.member)
	}
	return map[string]map[string]string{"association": {"roleArn": roleARN(LauncherRole)}}, s.useCluster(r)
}
