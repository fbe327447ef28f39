package snapshot

import (
	"maps"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// Catalog is a class's instance types, sorted by name. It is replaced, never
// changed, so what is derived from it can be kept between plans.
type Catalog []v1alpha1.InstanceType

// Find returns the type of a name, or nil.
func (c Catalog) Find(name string) *v1alpha1.InstanceType {
	i, found := slices.BinarySearchFunc(c, name, func(t v1alpha1.InstanceType, name string) int {
		return strings.Compare(t.Name, name)
	})
	if !found {
		return nil
	}
	return &c[i]
}

// Offering returns the catalog's entry for what a claim may launch, or nil if it has none any more.
func (c Catalog) Offering(chosen v1alpha1.ClaimOffering) *v1alpha1.Offering {
	instanceType := c.Find(chosen.InstanceType)
	if instanceType == nil {
		return nil
	}
	for i, o := range instanceType.Offerings {
		if o.Zone == chosen.Zone && o.CapacityType == chosen.CapacityType && o.ReservationID == chosen.ReservationID {
			return &instanceType.Offerings[i]
		}
	}
	return nil
}

// Labels returns those that follow from launching an offering.
func (c Catalog) Labels(chosen v1alpha1.ClaimOffering) map[string]string {
	labels := map[string]string{}
	if instanceType := c.Find(chosen.InstanceType); instanceType != nil {
		maps.Copy(labels, instanceType.Labels)
	}
	if offering := c.Offering(chosen); offering != nil {
		maps.Copy(labels, nodepool.OfferingLabels(*offering))
	}
	return labels
}

// VolumeLimits predicts the least attach limits of what a claim has launched or may launch.
func (c Catalog) VolumeLimits(claim *v1alpha1.NodeClaim) map[string]int32 {
	if launched := c.Find(claim.Status.InstanceType); launched != nil {
		return launched.VolumeLimits
	}
	least := map[string]int32{}
	for _, offering := range claim.Spec.Offerings {
		instanceType := c.Find(offering.InstanceType)
		if instanceType == nil {
			continue
		}
		for driver, limit := range instanceType.VolumeLimits {
			if known, ok := least[driver]; !ok || limit < known {
				least[driver] = limit
			}
		}
	}
	return least
}

// launched returns what a claim got, which has no type until it has launched.
func launched(claim *v1alpha1.NodeClaim) v1alpha1.ClaimOffering {
	s := claim.Status
	return v1alpha1.ClaimOffering{
		InstanceType: s.InstanceType, Zone: s.Zone, CapacityType: s.CapacityType,
		ReservationID: s.ReservationID, Price: s.Price,
	}
}
