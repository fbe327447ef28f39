package seats

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Board is what the engine publishes for the scheduling cycle. It never changes.
type Board struct {
	Snapshot snapshot.Snapshot
	ByKey    map[snapshot.Key][]Posting
	ByHost   map[snapshot.Host][]Posting
	// Waiting are the keys of which a pod has found no room, and which have neither an open seat nor a refusal yet.
	// Their new pods are set aside untried.
	Waiting sets.Set[snapshot.Key]
	// Architectures are those that the pods of a key keep to.
	Architectures map[snapshot.Key][]string
	// Refused is as in a Chart.
	Refused map[snapshot.Key]Condition
	// Impatient is as in a Disposition.
	Impatient sets.Set[types.UID]

	// Closing names claims whose nodes take no pod, although their Node objects may not say so yet.
	Closing sets.Set[string]
	// Shunned names the nodes that get no new pods while others have room.
	Shunned sets.Set[string]

	// lowestFirm is the lowest priority of a firm seat.
	lowestFirm int32
}

// Posting is a seat with the node that its pods can go to.
type Posting struct {
	Seat
	// Node is empty while the host cannot take the pods yet.
	Node string
}

// IsLeaving reports whether a node is on its way out.
func (b *Board) IsLeaving(node *corev1.Node) bool {
	return snapshot.IsLeaving(node) || b.Closing.Has(snapshot.HostOf(node).Claim)
}

// HasOpenSeat reports whether the pods of a key have been called.
func (b *Board) HasOpenSeat(key snapshot.Key) bool {
	return slices.ContainsFunc(b.ByKey[key], func(p Posting) bool { return p.Node != "" })
}

func (c *Chart) board() *Board {
	b := &Board{
		Snapshot: c.Snapshot, ByKey: map[snapshot.Key][]Posting{}, ByHost: map[snapshot.Host][]Posting{},
		Waiting: sets.Set[snapshot.Key]{}, Architectures: map[snapshot.Key][]string{}, Impatient: sets.Set[types.UID]{},
		Closing: sets.Set[string]{}, Refused: c.Refused, lowestFirm: math.MaxInt32,
	}
	for node := range c.Unsettled {
		if node.Leaving {
			b.Closing.Insert(node.Claim.Name)
		}
	}
	for _, twins := range c.Waiting {
		if _, isRefused := c.Refused[twins.Key]; twins.HasFailed && !isRefused {
			b.Waiting.Insert(twins.Key)
		}
	}
	note := func(list demand.List) {
		for i := range list {
			if len(list[i].Architectures) > 0 {
				b.Architectures[list[i].Key] = list[i].Architectures
			}
			if list[i].Group != nil {
				b.Waiting.Delete(list[i].Key)
			}
		}
	}
	note(c.Unseated)
	for _, s := range c.Seatings {
		if note(s.Served); s.Yields || s.isDone() {
			continue
		}
		if s.IsFirm {
			b.lowestFirm = min(b.lowestFirm, s.Priority)
		}
		posting := Posting{Seat: s.Seat}
		if s.Obstacle.IsNone() {
			posting.Node = s.Node.Name()
			b.Waiting.Delete(s.Key)
		}
		b.ByKey[s.Key], b.ByHost[s.Host] = append(b.ByKey[s.Key], posting), append(b.ByHost[s.Host], posting)
	}
	for _, s := range c.Seatings {
		// A seat that yields holds no room, but its owner's pods may prefer it to the one that they were matched to.
		if s.Yields && !s.isDone() && s.Obstacle.IsNone() && b.HasOpenSeat(s.Key) {
			b.ByKey[s.Key] = append(b.ByKey[s.Key], Posting{s.Seat, s.Node.Name()})
		}
	}
	return b
}
