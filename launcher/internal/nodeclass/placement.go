package nodeclass

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// spreadLimit is how many instances EC2 lets a spread group have in one zone.
const spreadLimit = 7

func (r *Resolver) findGroup(ctx context.Context, selector *v1alpha1.PlacementGroupSelector) (*cloud.PlacementGroup, error) {
	if selector == nil {
		return nil, nil
	}
	group, err := r.cloud.PlacementGroup(ctx, *selector)
	switch {
	case err != nil:
		return nil, err
	case group == nil:
		return nil, problemf(reasonNotFound, "%s has no placement group %s: create it with aws ec2 create-placement-group, or change spec.placementGroupSelector",
			r.cloud.Region(), cmp.Or(selector.Name, selector.ID))
	case group.OnHosts:
		return nil, problemf(reasonUnsupported, "placement group %s spreads over hosts, which only an Outpost can do: use the spread level rack", group.Name)
	case !slices.Contains([]v1alpha1.PlacementStrategy{v1alpha1.PlacementCluster, v1alpha1.PlacementPartition, v1alpha1.PlacementSpread}, group.Strategy):
		return nil, problemf(reasonUnsupported, "placement group %s has the strategy %s: use cluster, partition or spread", group.Name, group.Strategy)
	}
	return group, nil
}

// GroupID returns the id of the class's placement group, or "".
func (r *Resolved) GroupID() string {
	if r.Group == nil {
		return ""
	}
	return r.Group.ID
}

// Occupancy is what a class's placement group holds now. The zero value stands for no group.
type Occupancy struct {
	// Group has its zone, if it is a cluster group that is bound to one.
	Group  *v1alpha1.PlacementGroup
	inZone map[string]int
}

// Occupancy counts this cluster's instances by their claims, since EC2 lists a new one late.
func (r *Resolver) Occupancy(class *Resolved) Occupancy {
	if class.Group == nil {
		return Occupancy{}
	}
	o := Occupancy{Group: new(class.Group.PlacementGroup), inZone: map[string]int{}}
	maps.Copy(o.inZone, class.Group.Others)
	for _, claim := range r.config.Cluster.AllClaims() {
		if claim.Status.PlacementGroupID == o.Group.ID {
			o.inZone[claim.Status.Zone]++
		}
	}
	zones := slices.Sorted(maps.Keys(o.inZone))
	for _, reservation := range class.Reservations {
		if reservation.PlacementGroupARN != "" {
			zones = append(zones, reservation.Zone)
		}
	}
	if o.Group.Strategy == v1alpha1.PlacementCluster && len(zones) > 0 {
		o.Group.Zone = zones[0]
	}
	return o
}

// shortageIn returns why the group can take no instance in a zone, or nil.
func (o Occupancy) shortageIn(zone string, shortages *pricing.Shortages) *pricing.Shortage {
	switch group := o.Group; {
	case group == nil:
		return nil
	case group.Zone != "" && group.Zone != zone:
		return &pricing.Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("cluster placement group %s is in %s, and cannot span zones", group.Name, group.Zone)}
	case group.Strategy == v1alpha1.PlacementSpread && (o.inZone[zone] >= spreadLimit || shortages.IsGroupFull(group.ID, zone)):
		return &pricing.Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("spread placement group %s has the %d instances that EC2 allows it in %s", group.Name, spreadLimit, zone)}
	}
	return nil
}

// checkGroupZone finds a cluster group that others have bound to a zone where the class cannot launch.
func (r *Resolver) checkGroupZone(class *Resolved) *problem {
	group := r.Occupancy(class).Group
	if group == nil || group.Zone == "" || len(class.Subnets) == 0 || slices.ContainsFunc(class.Subnets, func(subnet cloud.Subnet) bool { return subnet.Zone == group.Zone }) {
		return nil
	}
	return problemf(reasonInvalid, "cluster placement group %s is in %s, where spec.subnetSelectorTerms select no subnet", group.Name, group.Zone)
}
