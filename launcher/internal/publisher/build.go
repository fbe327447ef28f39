// Package publisher publishes what each class can launch, and the class's status.
package publisher

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// prediction is the part of a class's catalog that neither prices nor shortages change.
// It is kept, so that a shortage is published in the time that its offerings take.
type prediction struct {
	class *nodeclass.Resolved
	pools map[string]poolVersion
	types []v1alpha1.InstanceType
}

type poolVersion struct {
	uid        types.UID
	generation int64
}

// predict returns the last prediction if it still holds. New instance types come with a new look-up of the class.
func (p *Publisher) predict(last prediction, class *nodeclass.Resolved, pools []*v1alpha1.NodePool) prediction {
	next := prediction{class: class, pools: map[string]poolVersion{}}
	for _, pool := range pools {
		next.pools[pool.Name] = poolVersion{pool.UID, pool.Generation}
	}
	if last.class == class && maps.Equal(last.pools, next.pools) {
		return last
	}
	snapshot, _ := p.Market.Snapshot()
	admits := nodeclass.Admission(pools)
	for _, sold := range snapshot.Types {
		if _, hasImage := class.ImageFor(sold.Type); !hasImage || !admits(class.Sizes.Labels(sold.Type, p.Region)) {
			continue
		}
		if instanceType, err := class.Sizes.InstanceType(sold.Type, p.Region); err == nil {
			next.types = append(next.types, instanceType)
		}
	}
	return next
}

// build returns the slices of a class that is ready, by name.
func (p *Publisher) build(predicted prediction) map[string]*v1alpha1.CatalogSlice {
	class := predicted.class
	snapshot, _ := p.Market.Snapshot()
	zones := class.Zones(p.Shortages, p.Classes.Occupancy(class))
	learned := p.Lessons.of(class)
	built := map[string]*v1alpha1.CatalogSlice{}
	for _, instanceType := range predicted.types {
		sold, _ := snapshot.Type(instanceType.Name)
		if instanceType.Offerings = p.offerings(class, snapshot, sold, zones); len(instanceType.Offerings) == 0 {
			continue
		}
		class.Sizes.Overlays().Reprice(instanceType.Labels, instanceType.Offerings)
		p.SpotHistory.Rate(sold.Name, instanceType.Offerings)
		if lesson, ok := learned[sold.Name]; ok {
			instanceType = *instanceType.DeepCopy()
			lesson.applyTo(&instanceType)
			instanceType.Devices = p.Lessons.devicesOf(class, instanceType)
		}
		// A family has no dot, so no two classes can arrive at one name.
		name := class.Class.Name + "." + sold.Family()
		if built[name] == nil {
			built[name] = &v1alpha1.CatalogSlice{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelNodeClass: class.Class.Name}},
				Spec:       v1alpha1.CatalogSliceSpec{NodeClass: class.Class.Name, Family: sold.Family()},
			}
		}
		built[name].Spec.InstanceTypes = append(built[name].Spec.InstanceTypes, instanceType)
		built[name].Spec.SpotHistory = append(built[name].Spec.SpotHistory, p.SpotHistory.Records(sold.Name)...)
	}
	for _, slice := range built {
		annotateLessons(slice, class.Setup, learned)
	}
	return built
}

func (p *Publisher) offerings(
	class *nodeclass.Resolved, snapshot pricing.MarketSnapshot, sold cloud.InstanceType, zones []nodeclass.Zone,
) []v1alpha1.Offering {
	var offerings []v1alpha1.Offering
	for _, zone := range zones {
		add := func(offering v1alpha1.Offering) {
			offering.Zone, offering.ZoneID, offering.Available = zone.Name, zone.ID, true
			if shortage := class.ShortageOf(p.Shortages, sold.Type, zone, offering.CapacityType, offering.ReservationID); shortage != nil {
				offering.Available, offering.Reason, offering.Message = false, shortage.Reason, shortage.Message
				// The API server keeps whole seconds, and a slice is written only when it differs.
				if shortage.Until != nil {
					offering.RetryTime = new(shortage.Until.Rfc3339Copy())
				}
			}
			offerings = append(offerings, offering)
		}
		for _, capacityType := range []v1alpha1.CapacityType{v1alpha1.CapacityTypeOnDemand, v1alpha1.CapacityTypeSpot} {
			if quote, ok := snapshot.Quote(sold, zone.Name, capacityType); ok {
				add(v1alpha1.Offering{CapacityType: capacityType, Price: quote.Price, Estimated: quote.Estimated})
			}
		}
		for _, reservation := range class.Reservations {
			if reservation.InstanceType == sold.Name && reservation.Zone == zone.Name {
				add(v1alpha1.Offering{
					CapacityType: v1alpha1.CapacityTypeReserved, ReservationID: reservation.ID,
					ReservedCount: reservation.Free, ReclaimTime: reservation.ReclaimTime,
				})
			}
		}
	}
	return offerings
}

// statusOf returns a class's status, but for its conditions, catalog and placement group.
func statusOf(class *nodeclass.Resolved) v1alpha1.EC2NodeClassStatus {
	status := v1alpha1.EC2NodeClassStatus{
		ObservedGeneration: class.Class.Generation,
		InstanceProfile:    class.InstanceProfile,
		AvoidedZones:       slices.Sorted(maps.Keys(class.AvoidedZones)),
	}
	for _, subnet := range class.Subnets {
		status.Subnets = append(status.Subnets, subnet.Subnet)
	}
	for _, group := range class.SecurityGroups {
		status.SecurityGroups = append(status.SecurityGroups, group.SecurityGroup)
	}
	for _, image := range class.Images {
		status.AMIs = append(status.AMIs, image.AMI)
	}
	for _, reservation := range class.Reservations {
		status.CapacityReservations = append(status.CapacityReservations, reservation.CapacityReservation)
	}
	return status
}
