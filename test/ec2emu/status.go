package ec2emu

import "slices"

type instanceStatusXML struct {
	ID       string   `xml:"instanceId"`
	State    stateXML `xml:"instanceState"`
	System   string   `xml:"systemStatus>status"`
	Instance string   `xml:"instanceStatus>status"`
	Volumes  string   `xml:"attachedEbsStatus>status"`
}

func (m *machine) status(check string) string {
	if slices.Contains(m.failedChecks, check) {
		return "impaired"
	}
	return "ok"
}

// describeInstanceStatus lists the running instances, whoever owns them: it has no filter on tags.
func (s *Server) describeInstanceStatus(r *request) (reply, error) {
	statuses := listing[*machine]{
		key: func(m *machine) string { return m.ID }, filters: map[string]func(*machine) string{},
		idParam: "InstanceId", notFound: "InvalidInstanceID.NotFound", minPage: 5, maxPage: 1000,
	}
	for _, check := range []string{"system", "instance", "attached-ebs"} {
		statuses.filters[check+"-status.status"] = func(m *machine) string { return m.status(check) }
	}
	running := slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !s.isListed(m) || m.State != StateRunning })
	page, next, err := statuses.list(s, r, running)
	return struct {
		Items []instanceStatusXML `xml:"instanceStatusSet>item"`
		Next  string              `xml:"nextToken,omitempty"`
	}{mapped(page, func(m *machine) instanceStatusXML {
		return instanceStatusXML{m.ID, m.stateXML(), m.status("system"), m.status("instance"), m.status("attached-ebs")}
	}), next}, err
}
