// Package nodeclass turns an EC2NodeClass into what AWS has for it now:
// subnets, security groups, images, an instance profile and launch templates.
package nodeclass

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// Resolved is one generation of a class with the results of its look-ups. It is never changed.
type Resolved struct {
	Class *v1alpha1.EC2NodeClass
	Time  time.Time

	Cluster        cloud.EKSCluster
	Subnets        []cloud.Subnet
	SecurityGroups []cloud.SecurityGroup
	// Images are sorted best first.
	Images []cloud.Image
	// Reservations count as Free those instances too that this cluster's claims hold.
	// Capacity blocks come last, in the order of their start.
	Reservations []cloud.Reservation
	// formerReservations are those that the class's nodes are in, and that it can no longer launch into.
	formerReservations []cloud.Reservation
	// Group is nil for a class that selects no placement group.
	Group           *cloud.PlacementGroup
	InstanceProfile string
	// AvoidedZones gives, by zone name, why the zone is avoided.
	AvoidedZones map[string]string
	// Sizes is nil if the class's settings are invalid.
	Sizes *instance.Profile
	// Digests are the ClassDigests of a node that is launched now.
	Digests map[string]string
	// Setup changes when a node of the same type may come out another size.
	Setup string

	authorities []*x509.Certificate
	// problems has, by condition, what is wrong.
	problems map[string]*problem
	// passing is set when a look-up failed in a way that is worth trying again soon.
	passing bool
	dryRun  dryRunResult
}

// problem is a fault of the class, as a condition shows it.
type problem struct {
	reason, message string
}

func (p *problem) Error() string { return p.message }

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason, fmt.Sprintf(format, args...)}
}

// required are the conditions that Ready needs, in the order in which it reports them.
var required = []string{
	v1alpha1.ConditionSubnetsReady,
	v1alpha1.ConditionSecurityGroupsReady,
	v1alpha1.ConditionAMIsReady,
	v1alpha1.ConditionInstanceProfileReady,
	v1alpha1.ConditionPlacementGroupReady,
	v1alpha1.ConditionValidationSucceeded,
}

func (r *Resolved) firstProblem() *problem {
	if r.Class.DeletionTimestamp != nil {
		return problemf("Deleting", "the class is deleted, and stays only until its last node is gone")
	}
	for _, kind := range required {
		if found := r.problems[kind]; found != nil {
			return found
		}
	}
	return nil
}

// NotReady returns why nothing can be launched with the class, or "". Passing
// is true when AWS did not answer, so that the class itself may well be fine.
func (r *Resolved) NotReady() (why string, passing bool) {
	if found := r.firstProblem(); found != nil {
		return found.message, r.passing && found.reason == reasonLookupFailed
	}
	return "", false
}

// Conditions returns the class's conditions, with Ready.
func (r *Resolved) Conditions() []metav1.Condition {
	condition := func(kind string, found *problem) metav1.Condition {
		if found != nil {
			return kube.NewCondition(kind, false, found.reason, found.message)
		}
		return kube.NewCondition(kind, true, kind, "")
	}
	conditions := []metav1.Condition{condition(v1alpha1.ConditionReady, r.firstProblem())}
	// A misspelt zone must be seen, but must not stop the launches that have to flee it.
	unknown := slices.DeleteFunc(slices.Clone(r.Class.Spec.AvoidZones), func(zone string) bool {
		return slices.ContainsFunc(r.Subnets, func(subnet cloud.Subnet) bool { return subnet.Zone == zone || subnet.ZoneID == zone })
	})
	if ready := &conditions[0]; ready.Status == metav1.ConditionTrue && len(unknown) > 0 {
		ready.Message = "spec.avoidZones has " + strings.Join(unknown, ", ") + ", where the class has no subnet"
	}
	for _, kind := range append(slices.Clone(required), v1alpha1.ConditionCapacityReservationsReady) {
		conditions = append(conditions, condition(kind, r.problems[kind]))
	}
	if doubt := r.dryRun.doubt; doubt != nil && r.firstProblem() == nil {
		validation := meta.FindStatusCondition(conditions, v1alpha1.ConditionValidationSucceeded)
		validation.Status, validation.Reason, validation.Message = metav1.ConditionUnknown, doubt.reason, doubt.message
		conditions[0].Message = strings.TrimPrefix(conditions[0].Message+"; "+doubt.message, "; ")
	}
	if ready := conditions[0]; ready.Reason == reasonInvalid || ready.Reason == reasonUnsupported {
		conditions = append(conditions, kube.NewCondition(v1alpha1.ConditionStalled, true, ready.Reason, ready.Message))
	}
	return conditions
}

// Zone is one of a class's zones as it stands now.
type Zone struct {
	Name, ID string
	// Subnets are those with free addresses.
	Subnets []cloud.Subnet
	// Shortage is set when nothing can be launched in the zone.
	Shortage *pricing.Shortage
}

// Zones returns the zones of the class's subnets, by name.
func (r *Resolved) Zones(shortages *pricing.Shortages, group Occupancy) []Zone {
	var zones []Zone
	full := map[string][]string{}
	for _, subnet := range r.Subnets {
		i := slices.IndexFunc(zones, func(zone Zone) bool { return zone.Name == subnet.Zone })
		if i < 0 {
			i, zones = len(zones), append(zones, Zone{Name: subnet.Zone, ID: subnet.ZoneID})
		}
		if shortages.IsFull(subnet) {
			full[subnet.Zone] = append(full[subnet.Zone], subnet.ID)
		} else {
			zones[i].Subnets = append(zones[i].Subnets, subnet)
		}
	}
	for i, zone := range zones {
		if why, avoided := r.AvoidedZones[zone.Name]; avoided {
			zones[i].Shortage = &pricing.Shortage{Reason: v1alpha1.ReasonZoneAvoided, Message: fmt.Sprintf("%s is avoided: %s", zone.Name, why)}
		} else if shortage := group.shortageIn(zone.Name, shortages); shortage != nil {
			zones[i].Shortage = shortage
		} else if len(zone.Subnets) == 0 {
			zones[i].Shortage = &pricing.Shortage{
				Reason:  v1alpha1.ReasonSubnetFull,
				Message: fmt.Sprintf("no subnet in %s has a free IP address (%s)", zone.Name, strings.Join(full[zone.Name], ", ")),
			}
		}
	}
	slices.SortFunc(zones, func(a, b Zone) int { return strings.Compare(a.Name, b.Name) })
	return zones
}

// ShortageOf returns why an offering of the class cannot be launched now, or nil.
func (r *Resolved) ShortageOf(shortages *pricing.Shortages, t instance.Type, zone Zone, capacityType v1alpha1.CapacityType, reservationID string) *pricing.Shortage {
	reservation, _ := r.Reservation(reservationID)
	if closed := outsideWindow(reservation, time.Now()); closed != nil {
		return closed
	}
	if zone.Shortage != nil {
		return zone.Shortage
	}
	needed := r.Sizes.AddressesAtStart(t, r.Cluster.ServiceCIDR.Addr().Is6())
	if !slices.ContainsFunc(zone.Subnets, func(subnet cloud.Subnet) bool { return subnet.FreeAddresses >= needed }) {
		return &pricing.Shortage{Reason: v1alpha1.ReasonSubnetFull, Message: fmt.Sprintf(
			"no subnet in %s has the %d free IP addresses that a new %s takes for itself and its first pods", zone.Name, needed, t.Name)}
	}
	if reservationID != "" && reservation.Free == 0 {
		return &pricing.Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("capacity reservation %s is used up or has ended", reservationID)}
	}
	return shortages.Of(pricing.Origin{Class: r.Class.Name, GroupID: r.GroupID()}, t, zone.Name, capacityType, reservationID)
}
