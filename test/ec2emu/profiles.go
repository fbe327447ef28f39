package ec2emu

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	iamNamePattern = regexp.MustCompile(`^[\w+=,.@-]{1,128}$`)
	iamPathPattern = regexp.MustCompile(`^/([!-~]{1,510}/)?$`)
	// IAM takes fewer characters in tags than EC2 does.
	iamTagPattern = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)
)

// profile is an IAM instance profile.
type profile struct {
	name, path, role string
	tags             map[string]string
	created          time.Time
	knownToEC2       time.Time
}

func (p *profile) arn() string {
	return "arn:aws:iam::" + AccountID + ":instance-profile" + p.path + p.name
}

func roleARN(name string) string { return "arn:aws:iam::" + AccountID + ":role/" + name }

// InstanceProfiles returns the role of each instance profile, by the profile's name.
func (s *Server) InstanceProfiles() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	roles := map[string]string{}
	for _, p := range s.profiles {
		roles[p.name] = p.role
	}
	return roles
}

func (s *Server) profileByName(name string) *profile {
	return find(s.profiles, func(p *profile) bool { return strings.EqualFold(p.name, name) })
}

func iamName(f *form, key string) string {
	name := f.text(key)
	if !iamNamePattern.MatchString(name) {
		f.fail(badRequest("ValidationError", "The specified value for %s is invalid. It must contain only alphanumeric characters and/or the following: +=,.@_-", key))
	}
	return name
}

func noSuchEntity(format string, args ...any) *apiError {
	return newError(http.StatusNotFound, "NoSuchEntity", format, args...)
}

// namedProfile finds and authorizes the request's profile. One that does not
// exist has no path, so a policy that names a path denies it before it is missed.
func (s *Server) namedProfile(r *request, alsoNeeds ...access) (*profile, error) {
	name := iamName(r.form, "InstanceProfileName")
	p := s.profileByName(name)
	target := cmp.Or(p, &profile{name: name, path: "/"})
	need := access{action: "iam:" + r.action, resource: target.arn(), context: tagContext("aws:ResourceTag/", target.tags)}
	if err := cmp.Or(r.form.check(), s.authorize(r, append(alsoNeeds, need)...)); err != nil {
		return nil, err
	}
	if p == nil {
		return nil, noSuchEntity("Instance Profile %s cannot be found.", name)
	}
	return p, nil
}

type profileXML struct {
	Name    string      `xml:"InstanceProfileName"`
	ID      string      `xml:"InstanceProfileId"`
	Path    string      `xml:"Path"`
	ARN     string      `xml:"Arn"`
	Created string      `xml:"CreateDate"`
	Roles   []roleXML   `xml:"Roles>member"`
	Tags    []iamTagXML `xml:"Tags>member"`
}

type roleXML struct {
	Name string `xml:"RoleName"`
	Path string `xml:"Path"`
	ARN  string `xml:"Arn"`
}

type iamTagXML struct{ Key, Value string }

// summaryXML has no tags, as IAM's listings have none.
func (p *profile) summaryXML() profileXML {
	described := profileXML{Name: p.name, ID: fmt.Sprintf("AIPA%016X", hash(p.name)), Path: p.path, ARN: p.arn(), Created: timestamp(p.created)}
	if p.role != "" {
		described.Roles = []roleXML{{p.role, "/", roleARN(p.role)}}
	}
	return described
}

func (p *profile) reply() reply {
	described := p.summaryXML()
	described.Tags = mapped(slices.Sorted(maps.Keys(p.tags)), func(key string) iamTagXML { return iamTagXML{key, p.tags[key]} })
	return struct{ InstanceProfile profileXML }{described}
}

func (s *Server) getInstanceProfile(r *request) (reply, error) {
	p, err := s.namedProfile(r)
	if err != nil {
		return nil, err
	}
	return p.reply(), nil
}

func (s *Server) createInstanceProfile(r *request) (reply, error) {
	f := r.form
	p := &profile{name: iamName(f, "InstanceProfileName"), path: cmp.Or(f.text("Path"), "/"), tags: f.tags("Tags.member"), created: time.Now()}
	p.knownToEC2 = p.created.Add(s.config.Quirks.ProfileDelay)
	if !iamPathPattern.MatchString(p.path) {
		f.fail(badRequest("ValidationError", "The specified value for path is invalid. It must begin and end with /."))
	}
	for key, value := range p.tags {
		if !iamTagPattern.MatchString(key + value) {
			f.fail(badRequest("ValidationError", "The tag '%s' holds a character that IAM does not take.", key))
		}
	}
	context := tagContext("aws:RequestTag/", p.tags)
	needs := []access{{"iam:CreateInstanceProfile", p.arn(), context}}
	if len(p.tags) > 0 {
		needs = append(needs, access{"iam:TagInstanceProfile", p.arn(), context})
	}
	if err := cmp.Or(f.check(), s.authorize(r, needs...)); err != nil {
		return nil, err
	}
	if s.profileByName(p.name) != nil {
		return nil, newError(http.StatusConflict, "EntityAlreadyExists", "Instance Profile %s already exists.", p.name)
	}
	s.profiles = append(s.profiles, p)
	return p.reply(), nil
}

func (s *Server) addRoleToInstanceProfile(r *request) (reply, error) {
	role := iamName(r.form, "RoleName")
	p, err := s.namedProfile(r, passing(role))
	switch {
	case err != nil:
		return nil, err
	case !s.hasRole(role):
		return nil, noSuchEntity("The role with name %s cannot be found.", role)
	case p.role != "":
		return nil, newError(http.StatusConflict, "LimitExceeded", "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1")
	}
	p.role, p.knownToEC2 = role, time.Now().Add(s.config.Quirks.ProfileDelay)
	return struct{}{}, nil
}

func (s *Server) removeRoleFromInstanceProfile(r *request) (reply, error) {
	role := iamName(r.form, "RoleName")
	p, err := s.namedProfile(r)
	if err != nil {
		return nil, err
	}
	if p.role != role {
		return nil, noSuchEntity("The role with name %s cannot be found in the instance profile.", role)
	}
	p.role = ""
	return struct{}{}, nil
}

func (s *Server) deleteInstanceProfile(r *request) (reply, error) {
	p, err := s.namedProfile(r)
	if err != nil {
		return nil, err
	}
	if p.role != "" {
		return nil, newError(http.StatusConflict, "DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.")
	}
	s.profiles = slices.DeleteFunc(s.profiles, func(other *profile) bool { return other == p })
	return struct{}{}, nil
}

func (s *Server) listInstanceProfiles(r *request) (reply, error) {
	f := r.form
	prefix, size, marker := cmp.Or(f.text("PathPrefix"), "/"), cmp.Or(f.number("MaxItems", 1, 1000), 100), f.text("Marker")
	need := access{action: "iam:ListInstanceProfiles", resource: (&profile{path: prefix}).arn()}
	if err := cmp.Or(f.check(), s.authorize(r, need)); err != nil {
		return nil, err
	}
	under := slices.DeleteFunc(slices.Clone(s.profiles), func(p *profile) bool { return !strings.HasPrefix(p.path, prefix) })
	page, next, err := paginate(s, r, under, (*profile).arn, size, marker)
	return struct {
		Profiles    []profileXML `xml:"InstanceProfiles>member"`
		IsTruncated bool
		Marker      string `xml:",omitempty"`
	}{mapped(page, (*profile).summaryXML), next != "", next}, err
}
