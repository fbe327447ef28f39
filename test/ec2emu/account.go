package ec2emu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// What the account has from the start.
const (
	Region    = "us-east-1"
	AccountID = "111122223333"
	// InstanceProfile holds NodeRole.
	InstanceProfile = "nodes"
	// NodeRole and OtherNodeRole may be passed to instances. ForbiddenRole exists, and may not.
	NodeRole      = "nodes"
	OtherNodeRole = "other-nodes"
	ForbiddenRole = "admin"
	// LauncherRole has the published policy, and a Pod Identity association.
	LauncherRole = "launcher"
	QueueName    = "mortise-interruptions"
	// DiscoveryTag has the value DiscoveryValue on six subnets, a security group and a custom image.
	DiscoveryTag   = "karpenter.sh/discovery"
	DiscoveryValue = "sandbox"
)

// zoneIDs are out of step with the names, as in a real account.
var zoneIDs = map[string]string{"us-east-1a": "use1-az6", "us-east-1b": "use1-az1", "us-east-1c": "use1-az2"}

// Zones returns the region's zones.
func Zones() []string { return []string{"us-east-1a", "us-east-1b", "us-east-1c"} }

// pool is an instance type in a zone.
type pool struct{ instanceType, zone string }

type account struct {
	serial          uint64
	version         string
	authorities     []byte
	subnets         []*subnet
	groups          []SecurityGroup
	images          []Image
	placementGroups []PlacementGroup
	releases        int
	parameters      map[string]string
	reservations    []*reservation
	spotPrices      map[pool]v1alpha1.Price
	templates       []*template
	profiles        []*profile
	machines        []*machine
	machineByID     map[string]*machine
	fleets          map[string]fleetRecord

	reservedInstances []ReservedInstances
	savingsPlans      []SavingsPlan
}

func (s *Server) openAccount() {
	s.account = account{
		version: s.config.Cluster.Version, authorities: s.config.Cluster.CA,
		parameters: map[string]string{}, spotPrices: map[pool]v1alpha1.Price{},
		machineByID: map[string]*machine{}, fleets: map[string]fleetRecord{},
		profiles: []*profile{{name: InstanceProfile, path: "/", role: NodeRole}},
	}
	tagged := func(name string) map[string]string {
		return map[string]string{DiscoveryTag: DiscoveryValue, "Name": name}
	}
	for _, zone := range Zones() {
		for n := 1; n <= 2; n++ {
			s.addSubnet(Subnet{Zone: zone, Tags: tagged(fmt.Sprintf("private-%s-%d", zone, n))})
		}
	}
	s.addSecurityGroup(SecurityGroup{Name: "nodes", Tags: tagged("nodes")})
	s.addImage(Image{Name: "custom", Tags: tagged("custom")})
	// A selector that is too wide finds these.
	s.addSubnet(Subnet{Zone: Zones()[0], Tags: map[string]string{"Name": "public"}})
	s.addSecurityGroup(SecurityGroup{Name: "default"})

	s.addPlacementGroup(PlacementGroup{Name: "cluster", Strategy: "cluster"})
	s.addPlacementGroup(PlacementGroup{Name: "partition", Strategy: "partition", Partitions: 3})
	s.addPlacementGroup(PlacementGroup{Name: "spread", Strategy: "spread"})

	s.releaseImages()
	s.releaseImages()
}

// newID returns an id that is the same in every run, and in no order.
func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s-0%016x", prefix, s.serial*0x9E3779B97F4A7C15)
}

func (s *Server) isIPv6() bool { return strings.Contains(s.config.Cluster.ServiceCIDR, ":") }

func ec2ARN(resourceType, id string) string {
	account := AccountID
	if resourceType == "image" || resourceType == "snapshot" {
		account = ""
	}
	return fmt.Sprintf("arn:aws:ec2:%s:%s:%s/%s", Region, account, resourceType, id)
}

// find returns the first item that fits, or the zero value.
func find[T any](items []T, fits func(T) bool) T {
	var found T
	if i := slices.IndexFunc(items, fits); i >= 0 {
		found = items[i]
	}
	return found
}
