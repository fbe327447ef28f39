// Package spotrisk estimates how often EC2 takes spot instances back. A rate is in interruptions for each 100
// instances and month, which is the spot advisor's percentage.
package spotrisk

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	// UsualRate is what any spot instance must expect. It is the top of the advisor's lowest range.
	UsualRate = 5

	month = 730 * time.Hour
	// A starting rate counts for as much as so many interruptions seen: a type's advice, failing that the rate of the
	// whole cluster, and for the cluster the usual rate. That is a mere guess, which a bad day must soon outweigh.
	advisedWeight, clusterWeight, usualWeight = 2, 0.5, 0.01
	// otherZones is how much a type's history in the other zones counts, beside that in its own.
	otherZones = 0.5
	// quietFleet is how many instances a time without interruptions counts as, for the rate of the whole cluster. One
	// burst can price all spot above on-demand, and then no instance runs that would show that it is over.
	quietFleet = 100
)

// PerHour returns the interruptions that one instance can expect in an hour.
func PerHour(rate float64) float64 { return rate / 100 / month.Hours() }

// Advice gives the rates that some types start from.
type Advice map[string]float64

// History learns rates from what happens to a cluster's spot instances. It is safe for concurrent use. A nil History
// learns nothing and knows nothing.
type History struct {
	advice Advice

	mu sync.Mutex
	// seen is by type and then by zone.
	seen map[string]map[string]*record
	// quiet is the whole hours from quietSince, which is the last interruption or this history's start, to the last Fade.
	quietSince time.Time
	quiet      time.Duration
}

type record struct {
	interruptions, minutes int64
	since                  time.Time
}

// NewHistory returns one that has seen nothing.
func NewHistory(advice Advice) *History {
	return &History{advice: advice, seen: map[string]map[string]*record{}}
}

// Ran counts some time for which an instance has run.
func (h *History) Ran(instanceType, zone string, length time.Duration, now time.Time) {
	h.change(instanceType, zone, now, func(r *record) { r.minutes += int64(length / time.Minute) })
}

// Interrupted counts one interruption.
func (h *History) Interrupted(instanceType, zone string, now time.Time) {
	h.change(instanceType, zone, now, func(r *record) { r.interruptions, h.quietSince, h.quiet = r.interruptions+1, now, 0 })
}

// Restore takes over what Records has returned. Several classes may each have kept a copy.
func (h *History) Restore(records []v1alpha1.SpotHistory) {
	for _, kept := range records {
		h.change(kept.InstanceType, kept.Zone, kept.Since.Time, func(r *record) {
			r.interruptions = max(r.interruptions, kept.Interruptions)
			r.minutes = max(r.minutes, kept.InstanceHours*60)
		})
	}
}

func (h *History) change(instanceType, zone string, now time.Time, change func(*record)) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seen[instanceType] == nil {
		h.seen[instanceType] = map[string]*record{}
	}
	if h.seen[instanceType][zone] == nil {
		h.seen[instanceType][zone] = &record{since: now.Truncate(time.Second)}
	}
	change(h.seen[instanceType][zone])
}

// Fade halves the counts that are a month old, so that a type which was shunned gets another chance.
func (h *History) Fade(now time.Time) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.quietSince = cmp.Or(h.quietSince, now)
	h.quiet = now.Sub(h.quietSince).Truncate(time.Hour)
	for _, zones := range h.seen {
		for zone, r := range zones {
			if now.Sub(r.since) < month {
				continue
			}
			r.interruptions, r.minutes, r.since = r.interruptions/2, r.minutes/2, now.Truncate(time.Second)
			if r.interruptions == 0 && r.minutes < 60 {
				delete(zones, zone)
			}
		}
	}
}

// Records returns what has been seen of a type, to be kept over a restart.
func (h *History) Records(instanceType string) (records []v1alpha1.SpotHistory) {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for zone, r := range h.seen[instanceType] {
		if hours := r.minutes / 60; hours > 0 || r.interruptions > 0 {
			records = append(records, v1alpha1.SpotHistory{
				InstanceType: instanceType, Zone: zone, Interruptions: r.interruptions, InstanceHours: hours, Since: metav1.NewTime(r.since),
			})
		}
	}
	slices.SortFunc(records, func(a, b v1alpha1.SpotHistory) int { return strings.Compare(a.Zone, b.Zone) })
	return records
}

// Rate sets the interruption rate of each spot offering of a type. Without advice it sets none, until the
// cluster has seen an interruption.
func (h *History) Rate(instanceType string, offerings []v1alpha1.Offering) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	start, weight := PerHour(h.advice[instanceType]), float64(advisedWeight)
	if start == 0 {
		// A type that has not been tried must not look safer than one that has proved itself.
		start, weight = h.clusterRate(), clusterWeight
	}
	for i, offering := range offerings {
		if offering.CapacityType != v1alpha1.CapacityTypeSpot || start == 0 {
			continue
		}
		var interruptions, minutes float64
		for zone, r := range h.seen[instanceType] {
			share := otherZones
			if zone == offering.Zone {
				share = 1
			}
			interruptions, minutes = interruptions+share*float64(r.interruptions), minutes+share*float64(r.minutes)
		}
		offerings[i].InterruptionRate = max(1, int64(math.Round(updated(start, weight, interruptions, minutes)/PerHour(1))))
	}
}

// clusterRate returns the interruptions an hour over all types, or 0 if there has been none.
func (h *History) clusterRate() float64 {
	var all record
	for _, zones := range h.seen {
		for _, r := range zones {
			all.interruptions, all.minutes = all.interruptions+r.interruptions, all.minutes+r.minutes
		}
	}
	if all.interruptions == 0 {
		return 0
	}
	return updated(PerHour(UsualRate), usualWeight, float64(all.interruptions), float64(all.minutes)+quietFleet*h.quiet.Minutes())
}

// updated returns the interruptions an hour to expect, from a starting rate and what has been seen since.
func updated(start, weight, interruptions, minutes float64) float64 {
	return (weight + interruptions) / (weight/start + minutes/60)
}
