package cloud

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// EC2 begins to terminate a capacity block's instances this long before the block's end.
const (
	reclaimLead            = 30 * time.Minute
	ultraServerReclaimLead = time.Hour
)

// ultraServerType matches the instance types that are sold only as parts of an UltraServer.
var ultraServerType = regexp.MustCompile(`^(p\de-gb\d+r?|trn\du)\.`)

// Reservation is an active capacity reservation, or a capacity block that is not over.
type Reservation struct {
	v1alpha1.CapacityReservation
	Free, Total int32
	// PlacementGroupARN is set for a reservation that only launches in that cluster placement group can use.
	PlacementGroupARN string
	// Unsupported says what the reservation is when Mortise cannot use it.
	Unsupported string
	// Inactive is the state of a capacity block that takes no instance now.
	Inactive string
}

// IsBlock reports whether the reservation is a capacity block, which has both a StartTime and a ReclaimTime.
func (r Reservation) IsBlock() bool { return r.ReclaimTime != nil }

// Reservations returns those that any term selects, by id.
func (c *Client) Reservations(ctx context.Context, terms []v1alpha1.CapacityReservationSelectorTerm) ([]Reservation, error) {
	if len(terms) == 0 {
		return nil, nil
	}
	// One listing serves all terms. Asking by id would fail as a whole once one reservation is gone,
	// and the filter on states is not documented for those of a block that is to come.
	pages := ec2.NewDescribeCapacityReservationsPaginator(c.ec2, &ec2.DescribeCapacityReservationsInput{MaxResults: aws.Int32(pageSize)})
	found := map[string]Reservation{}
	err := eachPage(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput) {
		for _, r := range page.CapacityReservations {
			isSelected := slices.ContainsFunc(terms, func(term v1alpha1.CapacityReservationSelectorTerm) bool { return selects(term, r) })
			if isSelected && isCurrent(r) {
				found[aws.ToString(r.CapacityReservationId)] = reservationOf(r)
			}
		}
	})
	return valuesByKey(found), err
}

func isCurrent(r ec2types.CapacityReservation) bool {
	if r.ReservationType != ec2types.CapacityReservationTypeCapacityBlock {
		return r.State == ec2types.CapacityReservationStateActive
	}
	return r.StartDate != nil && r.EndDate != nil && !slices.Contains([]ec2types.CapacityReservationState{
		ec2types.CapacityReservationStateExpired, ec2types.CapacityReservationStateCancelled, ec2types.CapacityReservationStateFailed,
	}, r.State)
}

func reservationOf(r ec2types.CapacityReservation) Reservation {
	found := Reservation{
		CapacityReservation: v1alpha1.CapacityReservation{
			ID: aws.ToString(r.CapacityReservationId), InstanceType: aws.ToString(r.InstanceType), Zone: aws.ToString(r.AvailabilityZone),
		},
		Free:              aws.ToInt32(r.AvailableInstanceCount),
		Total:             aws.ToInt32(r.TotalInstanceCount),
		PlacementGroupARN: aws.ToString(r.PlacementGroupArn),
		Unsupported:       unsupported(r),
	}
	if r.ReservationType != ec2types.CapacityReservationTypeCapacityBlock {
		return found
	}
	lead := reclaimLead
	// Only UltraServers have a launch status.
	if r.LaunchStatus != "" || ultraServerType.MatchString(found.InstanceType) {
		lead = ultraServerReclaimLead
	}
	// The API server keeps whole seconds.
	found.StartTime = &metav1.Time{Time: r.StartDate.Truncate(time.Second)}
	found.ReclaimTime = &metav1.Time{Time: r.EndDate.Add(-lead).Truncate(time.Second)}
	if r.State != ec2types.CapacityReservationStateActive {
		found.Inactive = string(r.State)
	} else if r.LaunchStatus == ec2types.CapacityReservationLaunchStatusUnlaunchable {
		found.Inactive = string(r.LaunchStatus)
	}
	return found
}

func selects(term v1alpha1.CapacityReservationSelectorTerm, r ec2types.CapacityReservation) bool {
	tags := tagMap(r.Tags)
	for key, want := range term.Tags {
		if have, ok := tags[key]; !ok || (want != "*" && want != have) {
			return false
		}
	}
	matches := func(want, have string) bool { return want == "" || want == have }
	return matches(term.ID, aws.ToString(r.CapacityReservationId)) &&
		matches(term.OwnerID, aws.ToString(r.OwnerId)) &&
		matches(term.InstanceMatchCriteria, string(r.InstanceMatchCriteria))
}

func unsupported(r ec2types.CapacityReservation) string {
	switch {
	case r.State == ec2types.CapacityReservationStatePaymentFailed:
		return "a capacity block whose payment failed"
	case aws.ToBool(r.Interruptible):
		return "interruptible"
	case r.Tenancy == ec2types.CapacityReservationTenancyDedicated:
		return "for dedicated tenancy"
	case r.InstancePlatform != ec2types.CapacityReservationInstancePlatformLinuxUnix:
		return "for " + string(r.InstancePlatform)
	}
	return ""
}
