package seats

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// Host is what seats are on: a NodeClaim, or a node that Mortise did not launch.
type Host struct {
	Claim string
	Node  string
}

// HostOf returns the host that a node is.
func HostOf(node *corev1.Node) Host {
	if claim := node.Labels[v1alpha1.LabelNodeClaim]; claim != "" {
		return Host{Claim: claim}
	}
	return Host{Node: node.Name}
}

// Seat is room on one host for pods of one key.
type Seat struct {
	Key  Key
	Host Host
	// Each is what one pod takes.
	Each room.Amounts
	// Count is the total wanted on the host, so binding changes nothing here.
	Count    int
	Priority int32
	// Controller is the pods', or nil if they have none or the seat was held before a restart.
	Controller *metav1.OwnerReference
	// Tied pods have rules about other pods, or are the subject of some. They
	// wait for their seats, since taking other room could undo the plan.
	Tied bool

	// Made is when the seat was first held by this leader.
	Made time.Time
	// Filled is how many were there at the last look, and Progress when that
	// last changed or the pods last could not come.
	Filled   int
	Progress time.Time
	// UnwantedSince is when the seat began to count more pods than there are.
	UnwantedSince time.Time
	// KeptUntil is how long the seat waits for the successor of an evicted pod whose controller takes its time.
	KeptUntil time.Time
}

// Ledger is every seat. The leader's copy is the authority, and NodeClaims hold
// a copy for the next leader. It is not safe for concurrent use: readers get a Board.
type Ledger map[Host]map[Key]*Seat

// Hold adds a seat for one more pod. filled is how many of its key are on the host already.
func (l Ledger) Hold(host Host, key Key, pod *corev1.Pod, filled int, now time.Time) *Seat {
	seat := l[host][key]
	if seat == nil {
		seat = &Seat{
			Key: key, Host: host, Each: room.OfPod(room.Requests(pod)), Priority: corehelpers.PodPriority(pod),
			Controller: metav1.GetControllerOf(pod), Count: filled, Filled: filled, Made: now,
		}
		l.put(seat)
	}
	seat.Count = max(seat.Count, filled) + 1
	seat.Progress = now
	return seat
}

func (l Ledger) put(seat *Seat) {
	if l[seat.Host] == nil {
		l[seat.Host] = map[Key]*Seat{}
	}
	l[seat.Host][seat.Key] = seat
}

// Shrink lowers a seat's count, and drops the seat once no more pods are to come.
func (l Ledger) Shrink(seat *Seat, count int) {
	seat.Count, seat.UnwantedSince = count, time.Time{}
	if count > seat.Filled {
		return
	}
	delete(l[seat.Host], seat.Key)
	if len(l[seat.Host]) == 0 {
		delete(l, seat.Host)
	}
}

// On returns a host's seats, those of the highest priority first.
func (l Ledger) On(host Host) []*Seat {
	if len(l[host]) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(l[host]), func(a, b *Seat) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Key.Owner, b.Key.Owner), cmp.Compare(a.Key.Shape, b.Key.Shape))
	})
}

// Keys returns those that have a seat anywhere.
func (l Ledger) Keys() sets.Set[Key] {
	keys := sets.Set[Key]{}
	for _, held := range l {
		keys.Insert(slices.Collect(maps.Keys(held))...)
	}
	return keys
}

// Restore takes over the seats that an earlier leader wrote on a claim.
func (l Ledger) Restore(claim *v1alpha1.NodeClaim, now time.Time) {
	for _, stored := range claim.Spec.Seats {
		l.put(&Seat{
			Key: Key{Owner: stored.Owner, Shape: stored.Shape}, Host: Host{Claim: claim.Name},
			Each: room.OfPod(stored.Requests), Count: int(stored.Count), Priority: stored.Priority,
			// Waiting is the safe side of not knowing.
			Tied: true, Made: now, Progress: now,
		})
	}
}

// Stored returns a host's seats as a NodeClaim holds them.
func (l Ledger) Stored(host Host) (stored []v1alpha1.Seat) {
	for _, seat := range l.On(host) {
		requests := seat.Each.List()
		delete(requests, corev1.ResourcePods)
		stored = append(stored, v1alpha1.Seat{
			Owner: seat.Key.Owner, Shape: seat.Key.Shape, Requests: requests, Count: int32(seat.Count), Priority: seat.Priority,
		})
	}
	return stored
}

// Board is a copy of the ledger for the scheduling cycle. It never changes.
type Board struct {
	// Time is that of the view behind it.
	Time   time.Time
	ByKey  map[Key][]Place
	ByHost map[Host][]Seat
	// Parked pods wait for nodes that cannot take them yet, or behind twins that have found no room, so trying them would be wasted work.
	// Nominated pods, and members of Kubernetes' own pod groups, are tried all the same.
	Parked sets.Set[types.UID]
	// Waiting are the keys of which a pod has found no room, and which have neither an open seat nor a refusal yet.
	Waiting sets.Set[Key]
	// Architectures are those that the pods of a key keep to, while one of them is on a leaving node.
	Architectures map[Key][]string
	// Impatient pods have waited for a new node as long as they need to, and may now preempt.
	Impatient sets.Set[types.UID]
}

// Place is a seat with the node that its pods can go to.
type Place struct {
	Seat
	// Node is empty while the host cannot take the pods yet.
	Node string
}
