package ec2emu

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

const (
	vpcID = "vpc-0a1b2c3d4e5f60718"
	// A subnet is a /18, of which AWS keeps the first four addresses and the last.
	subnetSize      = 1 << 14
	firstHost       = 4
	subnetAddresses = subnetSize - firstHost - 1
)

// Subnet is a subnet of the cluster's VPC.
type Subnet struct {
	ID   string
	Zone string
	// Addresses is how many instances it has room for. When 0, those of a /18.
	Addresses int
	Tags      map[string]string
}

type subnet struct {
	Subnet
	index    int
	taken    map[int]bool
	lastHost int
}

// SecurityGroup is a security group of the cluster's VPC.
type SecurityGroup struct {
	ID   string
	Name string
	Tags map[string]string
}

// AddSubnet adds a subnet and returns its id.
func (s *Server) AddSubnet(n Subnet) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addSubnet(n)
}

func (s *Server) addSubnet(n Subnet) string {
	n.ID, n.Tags = cmp.Or(n.ID, s.newID("subnet")), maps.Clone(n.Tags)
	n.Addresses = min(cmp.Or(n.Addresses, subnetAddresses), subnetAddresses)
	s.subnets = append(s.subnets, &subnet{Subnet: n, index: len(s.subnets), taken: map[int]bool{}, lastHost: -1})
	return n.ID
}

// Subnets returns the subnets: at first two tagged ones in each zone, then one that is not tagged.
func (s *Server) Subnets() []Subnet {
	s.mu.Lock()
	defer s.mu.Unlock()
	return mapped(s.subnets, func(n *subnet) Subnet {
		public := n.Subnet
		public.Tags = maps.Clone(n.Tags)
		return public
	})
}

func (s *Server) addSecurityGroup(g SecurityGroup) string {
	g.ID, g.Tags = cmp.Or(g.ID, s.newID("sg")), maps.Clone(g.Tags)
	s.groups = append(s.groups, g)
	return g.ID
}

func (s *Server) subnetByID(id string) *subnet {
	return find(s.subnets, func(n *subnet) bool { return n.ID == id })
}

func (s *Server) freeAddresses(n *subnet) int {
	if left, isCrowded := s.faults.freeAddresses[n.ID]; isCrowded {
		return left
	}
	return n.Addresses - len(n.taken)
}

// takeHost needs a free address.
func (n *subnet) takeHost(lowest bool) int {
	if lowest {
		n.lastHost = -1
	}
	for {
		if n.lastHost = (n.lastHost + 1) % subnetAddresses; !n.taken[n.lastHost] {
			n.taken[n.lastHost] = true
			return n.lastHost
		}
	}
}

func (n *subnet) ipv4(offset int) netip.Addr {
	at := n.index*subnetSize + offset
	return netip.AddrFrom4([4]byte{10, byte(at >> 16), byte(at >> 8), byte(at)})
}

// ipv6 is in the range that is kept for documentation.
func (n *subnet) ipv6(offset int) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("2001:db8:0:%x::%x", n.index, offset))
}

type subnetXML struct {
	ID         string         `xml:"subnetId"`
	ARN        string         `xml:"subnetArn"`
	State      string         `xml:"state"`
	VPC        string         `xml:"vpcId"`
	Owner      string         `xml:"ownerId"`
	CIDR       string         `xml:"cidrBlock"`
	IPv6       []ipv6BlockXML `xml:"ipv6CidrBlockAssociationSet>item"`
	Free       int            `xml:"availableIpAddressCount"`
	Zone       string         `xml:"availabilityZone"`
	ZoneID     string         `xml:"availabilityZoneId"`
	MapsPublic bool           `xml:"mapPublicIpOnLaunch"`
	Tags       []tagXML       `xml:"tagSet>item"`
}

type ipv6BlockXML struct {
	CIDR  string `xml:"ipv6CidrBlock"`
	State string `xml:"ipv6CidrBlockState>state"`
}

func (s *Server) describeSubnets(r *request) (reply, error) {
	id := func(n *subnet) string { return n.ID }
	page, next, err := listing[*subnet]{
		key: id, tags: func(n *subnet) map[string]string { return n.Tags },
		filters: map[string]func(*subnet) string{
			"subnet-id":         id,
			"availability-zone": func(n *subnet) string { return n.Zone },
			"vpc-id":            func(*subnet) string { return vpcID },
			"state":             func(*subnet) string { return "available" },
		},
		idParam: "SubnetId", notFound: "InvalidSubnetID.NotFound", minPage: 5, maxPage: 1000,
	}.list(s, r, s.subnets)
	return struct {
		Items []subnetXML `xml:"subnetSet>item"`
		Next  string      `xml:"nextToken,omitempty"`
	}{mapped(page, s.subnetXML), next}, err
}

func (s *Server) subnetXML(n *subnet) subnetXML {
	described := subnetXML{
		ID: n.ID, ARN: ec2ARN("subnet", n.ID), State: "available", VPC: vpcID, Owner: AccountID, CIDR: n.ipv4(0).String() + "/18",
		Free: s.freeAddresses(n), Zone: n.Zone, ZoneID: zoneIDs[n.Zone], Tags: tagsXML(n.Tags),
	}
	if s.isIPv6() {
		described.IPv6 = []ipv6BlockXML{{n.ipv6(0).String() + "/64", "associated"}}
	}
	return described
}

type groupXML struct {
	ID      string    `xml:"groupId"`
	Name    string    `xml:"groupName,omitempty"`
	VPC     string    `xml:"vpcId,omitempty"`
	Tags    []tagXML  `xml:"tagSet>item"`
	Ingress []ruleXML `xml:"ipPermissions>item"`
	Egress  []ruleXML `xml:"ipPermissionsEgress>item"`
}

type ruleXML struct {
	Protocol string     `xml:"ipProtocol"`
	Groups   []groupXML `xml:"groups>item"`
	Ranges   []rangeXML `xml:"ipRanges>item"`
}

type rangeXML struct {
	CIDR string `xml:"cidrIp"`
}

// groupXML gives a group the rules of EKS's own: all traffic from its members, and to anywhere.
func (s *Server) groupXML(g SecurityGroup) groupXML {
	described := groupXML{ID: g.ID, Name: g.Name, VPC: vpcID, Tags: tagsXML(g.Tags)}
	if !slices.Contains(s.faults.closed, "ingress") {
		described.Ingress = []ruleXML{{Protocol: "-1", Groups: []groupXML{{ID: g.ID}}}}
	}
	if !slices.Contains(s.faults.closed, "egress") {
		described.Egress = []ruleXML{{Protocol: "-1", Ranges: []rangeXML{{"0.0.0.0/0"}}}}
	}
	return described
}

// SecurityGroups returns the groups: first the tagged one, which is the cluster's too, then one that is not tagged.
func (s *Server) SecurityGroups() []SecurityGroup {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.groups)
}

func (s *Server) describeSecurityGroups(r *request) (reply, error) {
	id := func(g SecurityGroup) string { return g.ID }
	page, next, err := listing[SecurityGroup]{
		key: id, tags: func(g SecurityGroup) map[string]string { return g.Tags },
		filters: map[string]func(SecurityGroup) string{
			"group-id":   id,
			"group-name": func(g SecurityGroup) string { return g.Name },
			"vpc-id":     func(SecurityGroup) string { return vpcID },
		},
		idParam: "GroupId", notFound: "InvalidGroup.NotFound", minPage: 5, maxPage: 1000,
	}.list(s, r, s.groups)
	return struct {
		Items []groupXML `xml:"securityGroupInfo>item"`
		Next  string     `xml:"nextToken,omitempty"`
	}{mapped(page, s.groupXML), next}, err
}
