package pricing

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// How long each kind of shortage is believed before EC2 is tried again.
const (
	capacityPause    = 3 * time.Minute
	quotaPause       = 3 * time.Minute
	subnetPause      = time.Minute
	reservationPause = time.Minute
	groupPause       = 30 * time.Second
	deniedPause      = 10 * time.Minute
)

// StandardQuota is the vCPU quota of the ordinary families.
const StandardQuota = "Standard"

// Reasons why one offering is unavailable though EC2 may have plenty of it.
const (
	reasonForbidden   = "Forbidden"
	reasonUnsupported = "Unsupported"
)

// Shortage is why a launch would fail now.
type Shortage struct {
	Reason, Message string
	// Until is set if it is EC2's answer, which is believed for a while.
	Until *metav1.Time
}

// LaunchReason is why a claim fails that has no other offering. A refusal of some offerings counts as a want of
// capacity, because for any other reason the scheduler holds back the pool's whole capacity type.
func (s Shortage) LaunchReason() string {
	switch s.Reason {
	case reasonForbidden, reasonUnsupported, v1alpha1.ReasonCapacityBlockNotStarted, v1alpha1.ReasonCapacityBlockEnding:
		return v1alpha1.ReasonNoCapacity
	}
	return s.Reason
}

// Origin is the class that a launch is made with, and its placement group if it has one.
type Origin struct {
	Class, GroupID string
}

// scope is what a shortage covers. Each kind of shortage sets only its own fields.
type scope struct {
	capacityType       v1alpha1.CapacityType
	instanceType, zone string
	quota              string
	class              string
	subnet             string
	reservation        string
	// group is a placement group's id. It may well lack room where EC2 has plenty.
	group string
}

type entry struct {
	Shortage
	// fromVCPUs spares the smaller types, which may still fit under a quota.
	fromVCPUs int64
}

// Shortages remembers for a while what EC2 has refused.
type Shortages struct {
	changed func()

	mu      sync.RWMutex
	entries map[scope]entry
}

// NewShortages returns a record that calls changed when a shortage begins or ends.
func NewShortages(changed func()) *Shortages {
	return &Shortages{changed: changed, entries: map[scope]entry{}}
}

// Record notes what an error says about one option of a launch. It reports
// false for an error that is no shortage, such as throttling.
func (s *Shortages) Record(failure *cloud.Error, from Origin, t instance.Type, capacityType v1alpha1.CapacityType, option v1alpha1.LaunchOption) bool {
	pool := scope{capacityType: capacityType, instanceType: option.InstanceType, zone: option.Zone, group: from.GroupID}
	add := func(where scope, pause time.Duration, fromVCPUs int64, reason, format string, args ...any) {
		s.add(where, pause, fromVCPUs, Shortage{Reason: reason, Message: fmt.Sprintf(format, args...) + " (" + failure.Code + ")"})
	}
	switch kind := failure.Kind; {
	case kind == cloud.SubnetFull:
		add(scope{subnet: option.SubnetID}, subnetPause, 0, v1alpha1.ReasonSubnetFull, "subnet %s has no free address", option.SubnetID)
	case kind == cloud.GroupFull:
		add(scope{group: from.GroupID, zone: option.Zone}, groupPause, 0, v1alpha1.ReasonNoCapacity, "the placement group is full in %s", option.Zone)
	case kind == cloud.SpotNotPermitted:
		add(scope{capacityType: v1alpha1.CapacityTypeSpot}, deniedPause, 0, v1alpha1.ReasonNotPermitted,
			"the account lacks the role for spot: run aws iam create-service-linked-role --aws-service-name spot.amazonaws.com")
	case kind != cloud.NoCapacity && kind != cloud.ReservationFull && kind != cloud.NotOffered && kind != cloud.QuotaExceeded:
		return false
	case option.ReservationID != "":
		add(scope{reservation: option.ReservationID}, reservationPause, 0, v1alpha1.ReasonNoCapacity, "capacity reservation %s has no free instance", option.ReservationID)
	case kind == cloud.NotOffered:
		// The cause may as well be the class's image or disks.
		pool.class = from.Class
		add(pool, capacityPause, 0, reasonUnsupported, "EC2 does not launch %s %s in %s: %s", capacityType, option.InstanceType,
			option.Zone, failure.Message)
	case kind != cloud.QuotaExceeded && from.GroupID != "":
		add(pool, capacityPause, 0, v1alpha1.ReasonNoCapacity, "EC2 has no %s capacity for %s in %s within placement group %s", capacityType, option.InstanceType, option.Zone, from.GroupID)
	case kind != cloud.QuotaExceeded:
		add(pool, capacityPause, 0, v1alpha1.ReasonNoCapacity, "EC2 has no %s capacity for %s in %s", capacityType, option.InstanceType, option.Zone)
	case failure.Code == "MaxFleetCountExceeded":
		add(scope{capacityType: capacityType}, subnetPause, 0, v1alpha1.ReasonQuotaExceeded, "the account has reached its quota of EC2 fleets")
	case capacityType == v1alpha1.CapacityTypeSpot && QuotaOf(t) == StandardQuota:
		// Pausing only this quota would send ordinary pods to spot GPUs, one quota after another.
		add(scope{capacityType: capacityType}, quotaPause, 0, v1alpha1.ReasonQuotaExceeded, "the account has reached its quota of spot vCPUs: raise it in Service Quotas")
	default:
		fromVCPUs := t.VCPUs
		if capacityType == v1alpha1.CapacityTypeSpot {
			fromVCPUs = 0
		}
		add(scope{capacityType: capacityType, quota: QuotaOf(t)}, quotaPause, fromVCPUs, v1alpha1.ReasonQuotaExceeded,
			"the account has reached its quota of %s vCPUs for %s instances: raise it in Service Quotas", capacityType, QuotaOf(t))
	}
	return true
}

// RecordDenial notes that a policy forbids one option of a launch. It may as well judge the class's tags or image.
func (s *Shortages) RecordDenial(failure *cloud.Error, from Origin, capacityType v1alpha1.CapacityType,
	option v1alpha1.LaunchOption) {
	where := scope{capacityType: capacityType, instanceType: option.InstanceType, zone: option.Zone, class: from.Class}
	if option.ReservationID != "" {
		where = scope{reservation: option.ReservationID}
	}
	s.add(where, deniedPause, 0, Shortage{Reason: reasonForbidden, Message: fmt.Sprintf(
		"a policy in AWS forbids %s %s in %s (%v)", capacityType, option.InstanceType, option.Zone, failure)})
}

// Forget ends the shortages that a class's own settings may have caused.
func (s *Shortages) Forget(class string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.entries, func(where scope, found entry) bool {
		return where.class == class && (found.Reason == reasonForbidden || found.Reason == reasonUnsupported)
	})
}

// RecordInterruption notes that EC2 is reclaiming spot instances of a type in a zone.
func (s *Shortages) RecordInterruption(instanceType, zone string) {
	s.add(scope{capacityType: v1alpha1.CapacityTypeSpot, instanceType: instanceType, zone: zone}, capacityPause, 0,
		Shortage{Reason: v1alpha1.ReasonNoCapacity, Message: fmt.Sprintf("EC2 is reclaiming spot %s in %s", instanceType, zone)})
}

// RecordBlockEnding notes that EC2 is about to take a capacity block's instances back.
func (s *Shortages) RecordBlockEnding(id string, reclaim time.Time) {
	s.add(scope{reservation: id}, time.Until(reclaim), 0, BlockEnding(id, reclaim))
}

// BlockEnding says that a capacity block is about to be taken back.
func BlockEnding(id string, reclaim time.Time) Shortage {
	return Shortage{Reason: v1alpha1.ReasonCapacityBlockEnding, Message: fmt.Sprintf(
		"capacity block %s is ending, and EC2 terminates its instances from %s", id, reclaim.UTC().Format(time.RFC3339))}
}

// Remember takes over the shortages that an earlier launcher has published.
func (s *Shortages) Remember(published []*v1alpha1.CatalogSlice) {
	for _, slice := range published {
		for _, t := range slice.Spec.InstanceTypes {
			for _, o := range t.Offerings {
				if o.RetryTime == nil || time.Until(o.RetryTime.Time) <= 0 {
					continue
				}
				where := scope{capacityType: o.CapacityType, instanceType: t.Name, zone: o.Zone, class: slice.Spec.NodeClass}
				if o.ReservationID != "" {
					where = scope{reservation: o.ReservationID}
				}
				s.add(where, time.Until(o.RetryTime.Time), 0, Shortage{Reason: o.Reason, Message: o.Message})
			}
		}
	}
}

func (s *Shortages) add(where scope, pause time.Duration, fromVCPUs int64, shortage Shortage) {
	s.mu.Lock()
	if old, ok := s.entries[where]; ok {
		fromVCPUs = min(fromVCPUs, old.fromVCPUs)
	} else {
		time.AfterFunc(pause, func() { s.expire(where) })
	}
	shortage.Until = &metav1.Time{Time: time.Now().Add(pause)}
	s.entries[where] = entry{shortage, fromVCPUs}
	s.mu.Unlock()
	s.changed()
}

func (s *Shortages) expire(where scope) {
	s.mu.Lock()
	var left time.Duration
	if found, ok := s.entries[where]; ok {
		left = time.Until(found.Until.Time)
	}
	if left <= 0 {
		delete(s.entries, where)
	}
	s.mu.Unlock()
	if left > 0 {
		time.AfterFunc(left, func() { s.expire(where) })
		return
	}
	s.changed()
}

// Of returns the shortage that covers an offering, or nil.
func (s *Shortages) Of(from Origin, t instance.Type, zone string, capacityType v1alpha1.CapacityType, reservation string) *Shortage {
	if reservation != "" {
		return s.find(t.VCPUs, scope{reservation: reservation})
	}
	return s.find(t.VCPUs,
		scope{capacityType: capacityType},
		scope{capacityType: capacityType, quota: QuotaOf(t)},
		scope{capacityType: capacityType, instanceType: t.Name, zone: zone},
		scope{capacityType: capacityType, instanceType: t.Name, zone: zone, group: from.GroupID},
		scope{capacityType: capacityType, instanceType: t.Name, zone: zone, group: from.GroupID, class: from.Class},
		scope{capacityType: capacityType, instanceType: t.Name, zone: zone, class: from.Class})
}

// IsGroupFull reports whether EC2 has lately said that a spread placement group has no room in a zone.
func (s *Shortages) IsGroupFull(id, zone string) bool {
	return s.find(0, scope{group: id, zone: zone}) != nil
}

// IsFull reports whether a subnet has no address left.
func (s *Shortages) IsFull(subnet cloud.Subnet) bool {
	return subnet.FreeAddresses == 0 || s.find(0, scope{subnet: subnet.ID}) != nil
}

func (s *Shortages) find(vCPUs int64, scopes ...scope) *Shortage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, where := range scopes {
		if found, ok := s.entries[where]; ok && vCPUs >= found.fromVCPUs {
			return &found.Shortage
		}
	}
	return nil
}

// QuotaOf names the regional vCPU quota that a type counts against.
func QuotaOf(t instance.Type) string {
	switch category := t.Category(); category {
	case "g", "gr", "vt":
		return "G and VT"
	case "u":
		return "High Memory"
	case "p", "f", "x", "dl", "inf", "trn", "hpc":
		return strings.ToUpper(category)
	}
	return StandardQuota
}
