package ec2emu

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// The states of an instance.
const (
	StatePending      = "pending"
	StateRunning      = "running"
	StateShuttingDown = "shutting-down"
	StateTerminated   = "terminated"
	StateStopping     = "stopping"
	StateStopped      = "stopped"
)

var stateCodes = map[string]int{
	StatePending: 0, StateRunning: 16, StateShuttingDown: 32, StateTerminated: 48, StateStopping: 64, StateStopped: 80,
}

// Instance is an instance as it really is, whatever the API shows of it so far.
type Instance struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID"`
	State  string `json:"state"`
	// CapacityType is on-demand, spot or reserved.
	CapacityType string `json:"capacityType"`
	// Price is per hour, at launch. A reservation is paid for already, so there it is 0.
	Price            v1alpha1.Price    `json:"price"`
	SubnetID         string            `json:"subnetID"`
	PrivateIP        string            `json:"privateIP"`
	IPv6             string            `json:"ipv6,omitempty"`
	PrivateDNSName   string            `json:"privateDNSName"`
	InstanceProfile  string            `json:"instanceProfile,omitempty"`
	ReservationID    string            `json:"reservationID,omitempty"`
	PlacementGroupID string            `json:"placementGroupID,omitempty"`
	Partition        int               `json:"partition,omitempty"`
	Image            Image             `json:"image"`
	Disks            []Disk            `json:"disks"`
	Tags             map[string]string `json:"tags"`
	LaunchedAt       time.Time         `json:"launchedAt"`
	// EndedAt is when it began to shut down or stop, which is when billing ends.
	EndedAt time.Time `json:"endedAt,omitzero"`

	Facts instance.Type `json:"-"`
	// UserData has its base64 undone, and nothing else.
	UserData         []byte   `json:"-"`
	SecurityGroupIDs []string `json:"-"`
	Settings         Settings `json:"-"`
}

// ProviderID returns the spec.providerID of the instance's Node.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

type machine struct {
	Instance
	subnet       *subnet
	host         int
	reservation  *reservation
	token        string
	protected    bool
	failedChecks []string
	stateReason  string
	unlistedFor  time.Duration
	terminatedAt time.Time
}

func (m *machine) isLive() bool { return m.EndedAt.IsZero() }

func (m *machine) snapshot() Instance {
	snapshot := m.Instance
	snapshot.Tags = maps.Clone(m.Tags)
	return snapshot
}

// Instances returns every instance in the order of launch, ended ones too.
func (s *Server) Instances() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return mapped(s.machines, (*machine).snapshot)
}

// AddInstance starts an on-demand instance as another caller would, from wanted's Type, Zone, Tags, PlacementGroupID,
// SecurityGroupIDs and UserData, and at its LaunchedAt if that is set. It runs the custom image, and is announced to OnLaunch.
func (s *Server) AddInstance(wanted Instance) (Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	facts, sold := instance.Lookup(s.config.Catalog, wanted.Type)
	home := find(s.subnets, func(n *subnet) bool { return n.Zone == wanted.Zone && s.freeAddresses(n) > 0 })
	if !sold || home == nil {
		return Instance{}, fmt.Errorf("there is no %q to be had in the zone %q", wanted.Type, wanted.Zone)
	}
	custom := s.images[0]
	return s.start(&machine{subnet: home, Instance: Instance{
		CapacityType: string(v1alpha1.CapacityTypeOnDemand), Price: facts.Price, Tags: maps.Clone(wanted.Tags), LaunchedAt: wanted.LaunchedAt,
		InstanceProfile: InstanceProfile, Facts: facts, Image: custom, Disks: custom.disks(), UserData: wanted.UserData, PlacementGroupID: wanted.PlacementGroupID,
		SecurityGroupIDs: wanted.SecurityGroupIDs,
	}}).snapshot(), nil
}

func (s *Server) start(m *machine) *machine {
	m.ID, m.Type = s.newID("i"), m.Facts.Name
	m.unlistedFor = max(s.config.Quirks.InstanceDelay, s.faults.listingDelay)
	m.Zone, m.ZoneID, m.SubnetID = m.subnet.Zone, zoneIDs[m.subnet.Zone], m.subnet.ID
	m.host = m.subnet.takeHost(s.config.Quirks.ReuseAddresses)
	m.PrivateIP = m.subnet.ipv4(firstHost + m.host).String()
	m.PrivateDNSName = "ip-" + strings.ReplaceAll(m.PrivateIP, ".", "-") + ".ec2.internal"
	if m.Settings.IPv6Addresses > 0 {
		m.IPv6 = m.subnet.ipv6(firstHost + m.host).String()
	}
	if m.LaunchedAt.IsZero() {
		m.LaunchedAt = time.Now()
	}
	if m.reservation != nil {
		m.reservation.used++
		m.ReservationID = m.reservation.ID
	}
	s.machines, s.machineByID[m.ID] = append(s.machines, m), m
	s.transition(m, StatePending, StateRunning, s.config.Quirks.TransitionDelay)
	// Without an access entry an instance runs, and its kubelet is turned away.
	if !slices.Contains(s.faults.lacking, "access-entry") {
		s.notify(s.config.OnLaunch, m)
	}
	return m
}

// transition puts an instance in a passing state, and later in the one that it leads to.
func (s *Server) transition(m *machine, passing, settled string, delay time.Duration) {
	m.State = passing
	s.announceState(m)
	s.later(delay, func() {
		if m.State != passing {
			return
		}
		m.State = settled
		s.announceState(m)
		if settled == StateTerminated {
			m.terminatedAt = time.Now()
			delete(m.subnet.taken, m.host)
		}
	})
}

func (s *Server) end(m *machine, passing, settled, reason string) {
	if m.State == StateShuttingDown || m.State == StateTerminated {
		return
	}
	m.stateReason = reason
	s.transition(m, passing, settled, s.config.Quirks.ShutdownDelay)
	if !m.isLive() {
		return
	}
	m.EndedAt = time.Now()
	if m.reservation != nil {
		m.reservation.used--
	}
	s.notify(s.config.OnTerminate, m)
}

const userShutdown = "Client.UserInitiatedShutdown"

func (s *Server) terminate(m *machine, reason string) {
	s.end(m, StateShuttingDown, StateTerminated, reason)
}

// isListed reports whether the API knows of an instance: not at first, and not for long after its end.
func (s *Server) isListed(m *machine) bool {
	return m != nil && time.Since(m.LaunchedAt) >= m.unlistedFor &&
		(m.terminatedAt.IsZero() || time.Since(m.terminatedAt) < s.config.Quirks.TerminatedListed)
}

var instanceIDPattern = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// checkIDs fails on the first id that the API does not know.
func (s *Server) checkIDs(ids []string) error {
	for _, id := range ids {
		if !instanceIDPattern.MatchString(id) {
			return badRequest("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
		if !s.isListed(s.machineByID[id]) {
			return badRequest("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
		}
	}
	return nil
}

type stateXML struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

func (m *machine) stateXML() stateXML { return stateXML{stateCodes[m.State], m.State} }

type stateChangeXML struct {
	ID       string   `xml:"instanceId"`
	Previous stateXML `xml:"previousState"`
	Current  stateXML `xml:"currentState"`
}

const maxIDsPerCall = 1000

func (s *Server) terminateInstances(r *request) (reply, error) {
	r.form.need("InstanceId")
	ids, dryRun := r.form.texts("InstanceId"), r.form.flag("DryRun")
	if len(ids) > maxIDsPerCall {
		r.form.fail(invalidValue("At most %d instance IDs may be given.", maxIDsPerCall))
	}
	if err := cmp.Or(r.form.check(), s.checkIDs(ids)); err != nil {
		return nil, err
	}
	machines := mapped(ids, func(id string) *machine { return s.machineByID[id] })
	needs := mapped(machines, func(m *machine) access { return using("ec2:TerminateInstances", "instance", m.ID, m.Tags) })
	if err := cmp.Or(s.authorize(r, needs...), dryRunError(dryRun)); err != nil {
		return nil, err
	}
	if !s.take(terminatedInstances, limits[terminatedInstances], len(ids)) {
		return nil, throttled(r.service)
	}

	// A protected instance fails the call and saves its zone's instances, but not the other zones'.
	var failure error
	spared := map[string]bool{}
	for _, m := range machines {
		if m.protected {
			spared[m.Zone] = true
			failure = badRequest("OperationNotPermitted", "The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.", m.ID)
		}
	}
	var changes []stateChangeXML
	for _, m := range machines {
		if previous := m.stateXML(); !spared[m.Zone] {
			s.terminate(m, userShutdown)
			changes = append(changes, stateChangeXML{m.ID, previous, m.stateXML()})
		}
	}
	return struct {
		Changes []stateChangeXML `xml:"instancesSet>item"`
	}{changes}, failure
}

type instanceXML struct {
	ID            string      `xml:"instanceId"`
	ImageID       string      `xml:"imageId"`
	State         stateXML    `xml:"instanceState"`
	StateReason   *reasonXML  `xml:"stateReason"`
	Type          string      `xml:"instanceType"`
	Arch          string      `xml:"architecture"`
	Launched      string      `xml:"launchTime"`
	Zone          string      `xml:"placement>availabilityZone"`
	ZoneID        string      `xml:"placement>availabilityZoneId"`
	GroupID       string      `xml:"placement>groupId,omitempty"`
	GroupName     string      `xml:"placement>groupName"`
	Partition     int         `xml:"placement>partitionNumber,omitempty"`
	Lifecycle     string      `xml:"instanceLifecycle,omitempty"`
	ReservationID string      `xml:"capacityReservationId,omitempty"`
	Token         string      `xml:"clientToken"`
	DNSName       string      `xml:"privateDnsName"`
	IP            string      `xml:"privateIpAddress,omitempty"`
	IPv6          string      `xml:"ipv6Address,omitempty"`
	SubnetID      string      `xml:"subnetId,omitempty"`
	VPC           string      `xml:"vpcId,omitempty"`
	Groups        []groupXML  `xml:"groupSet>item"`
	Profile       *profileRef `xml:"iamInstanceProfile"`
	Tags          []tagXML    `xml:"tagSet>item"`
}

type reasonXML struct {
	Code    string `xml:"code"`
	Message string `xml:"message"`
}

type profileRef struct {
	ARN string `xml:"arn"`
}

func (s *Server) instanceXML(m *machine) instanceXML {
	described := instanceXML{
		ID: m.ID, ImageID: m.Image.ID, State: m.stateXML(), Type: m.Type, Arch: ec2Arch(m.Facts.Arch), Launched: timestamp(m.LaunchedAt.Truncate(time.Second)),
		Zone: m.Zone, ZoneID: m.ZoneID, Token: m.token, Tags: tagsXML(m.Tags),
		GroupID: m.PlacementGroupID, GroupName: s.placementGroupByID(m.PlacementGroupID).Name, Partition: m.Partition,
	}
	if m.CapacityType == string(v1alpha1.CapacityTypeSpot) {
		described.Lifecycle = m.CapacityType
	} else if m.reservation != nil && m.reservation.CapacityBlock {
		described.Lifecycle = marketBlock
	}
	if m.stateReason != "" {
		described.StateReason = &reasonXML{m.stateReason, m.stateReason}
	}
	if m.State == StateTerminated {
		return described // It has lost its network and its profile.
	}
	described.DNSName, described.IP, described.IPv6, described.SubnetID, described.VPC = m.PrivateDNSName, m.PrivateIP, m.IPv6, m.SubnetID, vpcID
	described.Groups = mapped(m.SecurityGroupIDs, func(id string) groupXML { return groupXML{ID: id} })
	if m.reservation != nil && m.reservation.state() == "active" {
		described.ReservationID = m.ReservationID
	}
	if p := s.profileByName(m.InstanceProfile); p != nil {
		described.Profile = &profileRef{p.arn()}
	}
	return described
}

// launchGroupXML is what EC2 calls a reservation: instances that were launched together.
type launchGroupXML struct {
	ID        string        `xml:"reservationId"`
	Owner     string        `xml:"ownerId"`
	Instances []instanceXML `xml:"instancesSet>item"`
}

func (s *Server) describeInstances(r *request) (reply, error) {
	id := func(m *machine) string { return m.ID }
	instances := listing[*machine]{
		key: id, tags: func(m *machine) map[string]string { return m.Tags },
		filters: map[string]func(*machine) string{
			"instance-id":          id,
			"instance-state-name":  func(m *machine) string { return m.State },
			"instance-type":        func(m *machine) string { return m.Type },
			"availability-zone":    func(m *machine) string { return m.Zone },
			"placement-group-name": func(m *machine) string { return s.placementGroupByID(m.PlacementGroupID).Name },
			"client-token":         func(m *machine) string { return m.token },
		},
		idParam: "InstanceId", notFound: "InvalidInstanceID.NotFound", minPage: 5, maxPage: 1000,
	}
	page, next, err := instances.list(s, r, slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !s.isListed(m) }))
	for _, f := range instances.readFilters(r.form) {
		if f.name == "instance-id" && s.config.Quirks.UnknownIDFailsFilter {
			err = cmp.Or(err, s.checkIDs(f.values))
		}
	}
	var groups []launchGroupXML
	groupOf := map[string]int{}
	for _, m := range page {
		together := m.token + m.Type + m.Zone
		if _, ok := groupOf[together]; !ok {
			groupOf[together] = len(groups)
			groups = append(groups, launchGroupXML{ID: fmt.Sprintf("r-0%016x", hash(together)), Owner: AccountID})
		}
		group := &groups[groupOf[together]]
		group.Instances = append(group.Instances, s.instanceXML(m))
	}
	return struct {
		Groups []launchGroupXML `xml:"reservationSet>item"`
		Next   string           `xml:"nextToken,omitempty"`
	}{groups, next}, err
}
