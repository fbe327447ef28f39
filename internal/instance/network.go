package instance

import (
	"fmt"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// InterfaceTypeEFA is an Elastic Fabric Adapter that carries IP traffic too. Only allEFAInterfaces makes them.
const InterfaceTypeEFA v1alpha1.InterfaceType = "efa"

// InGroup returns the profile of nodes that are launched in a placement group. A nil group is none.
func (p *Profile) InGroup(group *v1alpha1.PlacementGroup) *Profile {
	if group == nil {
		return p
	}
	grouped := *p
	grouped.group = *group
	return &grouped
}

// Labels returns the node labels that follow from the type, the region and the class.
func (p *Profile) Labels(t Type, region string) map[string]string {
	labels := t.Labels(region)
	if p.group.ID != "" {
		labels[v1alpha1.LabelPlacementGroupID] = p.group.ID
	}
	return labels
}

// Interfaces returns those that a node of the type is launched with, or nil for the usual one.
func (p *Profile) Interfaces(t Type) []v1alpha1.NetworkInterface {
	if !p.allEFAs || t.EFAs == 0 {
		return p.interfaces
	}
	all := []v1alpha1.NetworkInterface{{InterfaceType: InterfaceTypeEFA}}
	if t.hasPlainFirstCard() {
		all[0].InterfaceType = v1alpha1.InterfaceTypeInterface
	}
	for card := int32(1); countEFAs(all) < t.EFAs && int64(card) < t.NetworkCards; card++ {
		all = append(all, v1alpha1.NetworkInterface{NetworkCardIndex: card, DeviceIndex: 1, InterfaceType: InterfaceTypeEFA})
	}
	return all
}

// AddressesAtStart returns how many IPv4 addresses a new node needs in its subnet. The VPC CNI fills the first
// interface as it starts. With fewer the node may well join, and its pods then get none.
func (p *Profile) AddressesAtStart(t Type, isIPv6 bool) int32 {
	switch {
	// Under custom networking, pods have subnets of their own.
	case isIPv6 || p.network.Mode == v1alpha1.PodNetworkOverlay || p.network.ReservedENIs > 0:
		return 1
	case p.network.Mode == v1alpha1.PodNetworkPrefixDelegation && t.Hypervisor != "xen":
		return 1 + addressesPerPrefix
	}
	return int32(max(1, t.IPv4PerENI))
}

// hasPlainFirstCard is true of types such as p6-b300, whose first network card takes no adapter.
func (t Type) hasPlainFirstCard() bool { return t.NetworkCards > t.EFAs }

func isEFA(nic v1alpha1.NetworkInterface) bool {
	return nic.InterfaceType != v1alpha1.InterfaceTypeInterface
}

func countEFAs(interfaces []v1alpha1.NetworkInterface) (count int64) {
	for _, nic := range interfaces {
		if isEFA(nic) {
			count++
		}
	}
	return count
}

// checkNetwork says why EC2 would refuse a type the class's placement group or interfaces.
func (p *Profile) checkNetwork(t Type) error {
	if p.group.Strategy == v1alpha1.PlacementCluster && t.NoClusterGroup {
		return fmt.Errorf("%s cannot be in a cluster placement group", t.Name)
	}
	if wanted := countEFAs(p.interfaces); wanted > t.EFAs {
		return fmt.Errorf("%s takes %d EFA interfaces, and spec.networkInterfaces has %d", t.Name, t.EFAs, wanted)
	}
	onCard := map[int32]int64{}
	for _, nic := range p.interfaces {
		card := nic.NetworkCardIndex
		switch onCard[card]++; {
		case int64(card) >= max(1, t.NetworkCards):
			return fmt.Errorf("%s has no network card %d, which spec.networkInterfaces uses", t.Name, card)
		case t.ENIs > 0 && (onCard[card] > t.ENIs || int64(nic.DeviceIndex) >= max(2, t.ENIs)):
			return fmt.Errorf("%s takes %d interfaces on a network card, and spec.networkInterfaces needs more on card %d", t.Name, t.ENIs, card)
		case card == 0 && isEFA(nic) && t.hasPlainFirstCard():
			return fmt.Errorf("%s takes no EFA interface on network card 0", t.Name)
		}
	}
	return nil
}
