package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

// checkReservations only warns, since a pool may have other capacity, and a reservation may be bought later.
func (p *Preflight) checkReservations(ctx context.Context, class *v1alpha1.EC2NodeClass, subnets []cloud.Subnet) Check {
	found, err := p.cloud.Reservations(ctx, class.Spec.CapacityReservationSelectorTerms)
	var group *cloud.PlacementGroup
	if selector := class.Spec.PlacementGroupSelector; err == nil && selector != nil {
		group, err = p.cloud.PlacementGroup(ctx, *selector)
	}
	if err != nil {
		return unknown(err)
	}
	if len(found) == 0 {
		return warning(p.edit(class), "spec.capacityReservationSelectorTerms select nothing that is active or to come")
	}
	var notes []string
	var fix string
	for _, reservation := range found {
		note := fmt.Sprintf("%s has %d %s in %s", reservation.ID, reservation.Total, reservation.InstanceType, reservation.Zone)
		if why := nodeclass.Unusable(reservation, subnets, group); why != "" {
			notes, fix = append(notes, reservation.ID+" cannot be used, since it is "+why), p.edit(class)
			continue
		}
		pools := p.poolsFor(class, reservation, subnets)
		if reservation.IsBlock() {
			note += fmt.Sprintf(" from %s until %s",
				reservation.StartTime.UTC().Format(time.RFC3339), reservation.ReclaimTime.UTC().Format(time.RFC3339))
			for _, pool := range pools {
				p.blockOf[pool] = reservation.ID
			}
		}
		if len(pools) == 0 {
			note += ", but no pool of the class allows that type and zone with the capacity type reserved"
			fix = cmp.Or(fix, p.kubectl("edit", "nodepools.mortise.dev"))
		}
		notes = append(notes, note)
	}
	if fix != "" {
		return warning(fix, "%s", strings.Join(notes, "; "))
	}
	return passed("%s", strings.Join(notes, "; "))
}

// poolsFor names those of a class's pools whose requirements admit a reservation.
func (p *Preflight) poolsFor(class *v1alpha1.EC2NodeClass, reservation cloud.Reservation, subnets []cloud.Subnet) (names []string) {
	offering := v1alpha1.Offering{
		Zone: reservation.Zone, CapacityType: v1alpha1.CapacityTypeReserved,
		ReservationID: reservation.ID, ReclaimTime: reservation.ReclaimTime,
	}
	for _, subnet := range subnets {
		if subnet.Zone == offering.Zone {
			offering.ZoneID = subnet.ZoneID
		}
	}
	isReserved := func(t cloud.InstanceType) bool { return t.Name == reservation.InstanceType }
	for _, pool := range p.pools {
		if pool.Spec.Template.Spec.NodeClassRef.Name == class.Name && nodepool.AdmitsOffering(nodepool.Requirements(pool), offering) &&
			slices.ContainsFunc(p.admittedBy(pool), isReserved) {
			names = append(names, pool.Name)
		}
	}
	return names
}
