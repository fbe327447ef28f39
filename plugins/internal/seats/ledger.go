// Package seats keeps the room that is held on nodes for pods that are to come.
package seats

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Place is where the pods of a key may have a seat.
type Place struct {
	Key  snapshot.Key
	Host snapshot.Host
}

// Seat is room on one host for pods of one key.
type Seat struct {
	Place
	// Each is what one pod takes.
	Each room.Amounts
	// Count is the total wanted on the host, so binding changes nothing here. Present is how many are there.
	Count, Present int
	Priority       int32
	// Controller is the pods', or nil if they have none or the seat was held before a restart.
	Controller *metav1.OwnerReference
	// Tied pods have rules about other pods, or are the subject of some. They
	// wait for their seats, since taking other room could undo the plan.
	Tied bool
	// Yields is that of its demand's policy. Such a seat keeps no pod out of its room.
	Yields bool
	// IsFirm is that of its demand's policy too.
	IsFirm bool
	// IsHeldUp is true while its pods were last found to wait only for other pods to go.
	IsHeldUp bool

	// Made is when this leader first held the seat. Progress is when a pod last came, or last could not have.
	Made, Progress time.Time
	// UnwantedSince is when the seat began to count more pods than there are.
	UnwantedSince time.Time
	// KeptUntil is how long the seat waits for the successor of an evicted pod whose controller takes its time.
	KeptUntil time.Time
	// company is a digest of the pods beside a seat that yields.
	company uint64
}

// Ledger is what the leader remembers of seats from one round to the next. NodeClaims hold a copy of the seats for
// the next leader.
type Ledger struct {
	Seats      []Seat
	Rejections map[Place]Rejection
	Precedence snapshot.Precedence
}

// Rejection is the scheduling cycle's refusal of a seat's pods, for which the seat has lapsed.
type Rejection struct {
	Message string
	Time    time.Time
	// IsBarred is true once the host is not to be offered to the pods again.
	IsBarred bool
}

// Restore takes over the seats that an earlier leader wrote on a claim.
func (l *Ledger) Restore(claim *v1alpha1.NodeClaim, now time.Time) {
	for _, stored := range claim.Spec.Seats {
		l.Seats = append(l.Seats, Seat{
			Place: Place{snapshot.Key{Owner: stored.Owner, Shape: stored.Shape}, snapshot.Host{Claim: claim.Name}},
			Each:  room.OfPod(stored.Requests), Count: int(stored.Count), Priority: stored.Priority,
			// Waiting is the safe side of not knowing.
			Tied: true, Made: now, Progress: now,
		})
	}
}

// Holders returns the claims that have seats, and the controllers of the seats' pods.
func (l *Ledger) Holders() (claims sets.Set[string], controllers []*metav1.OwnerReference) {
	claims = sets.Set[string]{}
	for i := range l.Seats {
		if claims.Insert(l.Seats[i].Host.Claim); l.Seats[i].Controller != nil {
			controllers = append(controllers, l.Seats[i].Controller)
		}
	}
	return claims, controllers
}

// rank is lowest for a seat that yields, whatever the priority of its pods.
func (s *Seating) rank() int64 {
	if s.Yields {
		return int64(s.Priority) - math.MaxUint32
	}
	return int64(s.Priority)
}

func byPriority(a, b *Seating) int {
	return cmp.Or(cmp.Compare(b.rank(), a.rank()),
		cmp.Compare(a.Key.Owner, b.Key.Owner), cmp.Compare(a.Key.Shape, b.Key.Shape))
}

// Stored returns seats as a NodeClaim holds them.
func Stored(held []*Seating) (stored []v1alpha1.Seat) {
	for _, seat := range slices.SortedFunc(slices.Values(held), byPriority) {
		requests := seat.Each.List()
		for name := range devices.Shared(seat.Each) {
			requests[name] = resource.Quantity{}
		}
		delete(requests, corev1.ResourcePods)
		stored = append(stored, v1alpha1.Seat{
			Owner: seat.Key.Owner, Shape: seat.Key.Shape, Requests: requests, Count: int32(seat.Count), Priority: seat.Priority,
		})
	}
	return stored
}
