package nodeclass

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

func blockAt(start, reclaim time.Time, inactive string) cloud.Reservation {
	return cloud.Reservation{Inactive: inactive, CapacityReservation: v1alpha1.CapacityReservation{
		ID: "cr-1", Zone: "us-east-1a", StartTime: &metav1.Time{Time: start}, ReclaimTime: &metav1.Time{Time: reclaim},
	}}
}

func TestAClassIsLookedUpWhenItsBlockChanges(t *testing.T) {
	now, day := time.Now(), 24*time.Hour
	for name, test := range map[string]struct {
		start, reclaim time.Duration
		inactive       string
		want           time.Duration
	}{
		"far from both ends": {-day, day, "", time.Hour},
		"about to begin":     {time.Minute, day, "scheduled", time.Minute},
		"late":               {-time.Second, day, "scheduled", lateBlockRetry},
		"very late":          {-time.Hour, day, "payment-pending", 6 * time.Minute},
		"near its end":       {-day, endingWatch + time.Minute, "", time.Minute},
		"about to close":     {-day, BlockClosesBefore + time.Second, "", time.Second},
		"closed":             {-day, time.Minute, "", endingRetry},
	} {
		class := &Resolved{Reservations: []cloud.Reservation{blockAt(now.Add(test.start), now.Add(test.reclaim), test.inactive)}}
		if got := class.untilBlocksChange(now, time.Hour); got != test.want {
			t.Errorf("%s: the pause is %s, want %s", name, got, test.want)
		}
	}
}

func TestWhichBlocksAClassCannotUse(t *testing.T) {
	block := blockAt(time.Now(), time.Now(), "")
	in := func(zone string) []cloud.Subnet { return []cloud.Subnet{{Subnet: v1alpha1.Subnet{Zone: zone}}} }
	if why := Unusable(block, in("us-east-1a"), nil); why != "" {
		t.Errorf("A sound block is %s", why)
	}
	if why := Unusable(block, in("us-east-1b"), nil); !strings.Contains(why, "no subnet") {
		t.Errorf("A block in another zone is %q", why)
	}
	if why := Unusable(block, in("us-east-1a"), &cloud.PlacementGroup{}); !strings.Contains(why, "placement group") {
		t.Errorf("With a placement group, a block is %q", why)
	}
}
