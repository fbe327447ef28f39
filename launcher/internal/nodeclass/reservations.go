package nodeclass

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// BlockClosesBefore is how long before EC2 reclaims a capacity block its nodes are drained, and no more are launched.
// It leaves time to boot a GPU node elsewhere, and to load a model there.
const BlockClosesBefore = 30 * time.Minute

const (
	// lateBlockRetry is the pause between look-ups while EC2 is late in making a block active.
	lateBlockRetry = 5 * time.Second
	// From endingWatch before a block is reclaimed, it is looked up every endingRetry, so that no drain misses an extension.
	endingWatch = 2 * time.Hour
	endingRetry = 30 * time.Second
)

// findReservations returns the usable reservations even beside an error that names the others.
// It needs the class's subnets and placement group.
func (r *Resolver) findReservations(ctx context.Context, class *Resolved) ([]cloud.Reservation, error) {
	terms := class.Class.Spec.CapacityReservationSelectorTerms
	if len(terms) == 0 {
		return nil, nil
	}
	// Counted before the look-up, a launch in between is missed and never counted twice.
	held := map[string]int32{}
	for _, claim := range r.config.Cluster.AllClaims() {
		held[claim.Status.ReservationID]++
	}
	found, err := r.cloud.Reservations(ctx, terms)
	if err != nil {
		return nil, err
	}
	var usable []cloud.Reservation
	var refused []string
	for _, reservation := range found {
		if why := Unusable(reservation, class.Subnets, class.Group); why != "" {
			refused = append(refused, reservation.ID+" is "+why)
			continue
		}
		reservation.Free = min(reservation.Total, reservation.Free+held[reservation.ID])
		usable = append(usable, reservation)
	}
	start := func(reservation cloud.Reservation) time.Time {
		return ptr.Deref(reservation.StartTime, metav1.Time{}).Time
	}
	slices.SortStableFunc(usable, func(a, b cloud.Reservation) int { return start(a).Compare(start(b)) })
	if len(refused) > 0 {
		return usable, problemf(reasonUnsupported, "Mortise cannot use these capacity reservations: %s", strings.Join(refused, "; "))
	}
	return usable, nil
}

// Unusable says what a reservation is if a class with these subnets and this group, which may be nil, cannot launch into it.
func Unusable(reservation cloud.Reservation, subnets []cloud.Subnet, group *cloud.PlacementGroup) string {
	inZone := func(subnet cloud.Subnet) bool { return subnet.Zone == reservation.Zone }
	switch arn := reservation.PlacementGroupARN; {
	case arn != "" && (group == nil || group.ARN != arn):
		return "in a placement group that the class does not select"
	case reservation.Unsupported != "" || !reservation.IsBlock():
		return reservation.Unsupported
	case group != nil:
		return "a capacity block, which takes no instance of a placement group"
	case len(subnets) > 0 && !slices.ContainsFunc(subnets, inZone):
		return "a capacity block in " + reservation.Zone + ", where the class selects no subnet"
	}
	return ""
}

// findFormerReservations keeps an eye on blocks that the class has stopped selecting, since their nodes may stay to the end.
func (r *Resolver) findFormerReservations(ctx context.Context, class *Resolved) []cloud.Reservation {
	var terms []v1alpha1.CapacityReservationSelectorTerm
	for _, claim := range r.config.Cluster.ClaimsOfClass(class.Class.Name) {
		if _, isSelected := class.Reservation(claim.Status.ReservationID); claim.Status.ReservationID != "" && !isSelected {
			terms = append(terms, v1alpha1.CapacityReservationSelectorTerm{ID: claim.Status.ReservationID})
		}
	}
	found, err := r.cloud.Reservations(ctx, terms)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not look up the capacity reservations of the class's nodes")
	}
	return found
}

// ReclaimTime returns when EC2 takes back the instances of a reservation, or nil if that is not known to be a capacity block.
func (r *Resolved) ReclaimTime(id string) *metav1.Time {
	for _, reservation := range slices.Concat(r.Reservations, r.formerReservations) {
		if reservation.ID == id {
			return reservation.ReclaimTime
		}
	}
	return nil
}

// outsideWindow returns why a capacity block takes no node at some time, or nil.
func outsideWindow(block cloud.Reservation, now time.Time) *pricing.Shortage {
	if !block.IsBlock() {
		return nil
	}
	start := block.StartTime.UTC().Format(time.RFC3339)
	waiting := func(message string) *pricing.Shortage {
		return &pricing.Shortage{Reason: v1alpha1.ReasonCapacityBlockNotStarted, Message: "capacity block " + block.ID + message}
	}
	switch {
	case !now.Before(block.ReclaimTime.Add(-BlockClosesBefore)):
		return new(pricing.BlockEnding(block.ID, block.ReclaimTime.Time))
	case block.Inactive == "":
		return nil
	case now.Before(block.StartTime.Time):
		return waiting(" begins at " + start)
	}
	return waiting(" was to begin at " + start + ", and EC2 still shows it as " + block.Inactive)
}

// untilBlocksChange returns how long the look-ups can stand, up to a limit, before a capacity block opens, closes or
// is about to be drained.
func (r *Resolved) untilBlocksChange(now time.Time, pause time.Duration) time.Duration {
	for _, block := range slices.Concat(r.Reservations, r.formerReservations) {
		if !block.IsBlock() {
			continue
		}
		pause = min(pause, max(block.ReclaimTime.Sub(now)-endingWatch, endingRetry))
		if closes := block.ReclaimTime.Sub(now) - BlockClosesBefore; closes > 0 {
			pause = min(pause, closes)
		}
		if opens := block.StartTime.Sub(now); block.Inactive != "" && opens > 0 {
			pause = min(pause, opens)
		} else if block.Inactive != "" {
			// The later it is, the less likely is the next moment.
			pause = min(pause, max(lateBlockRetry, -opens/10))
		}
	}
	return pause
}
