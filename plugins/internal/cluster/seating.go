package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Seating is a seat with the pods that it serves in one View. Seats belong to
// owners, so which of an owner's pods is matched to which seat is arbitrary.
type Seating struct {
	Seat *seats.Seat
	// Count is the seat's when the view was taken. Only the engine may read the seat's own.
	Count int
	// Present is how many of the seat's pods are on the node.
	Present int
	Waiters []Waiter
	// Squeezed are pods that the seat counts but the node has no room left for.
	Squeezed []Waiter
	Obstacle Obstacle
	// Kept is true while the seat waits for a successor that does not exist yet.
	Kept bool
}

// Wanted is the count that the seat would have without its unwanted places.
func (s *Seating) Wanted() int { return s.Present + len(s.Waiters) }

// IsAwaited reports whether any pod waits for the node.
func (n *Node) IsAwaited() bool { return slices.ContainsFunc(n.Seats, (*Seating).IsAwaited) }

// IsAwaited reports whether any pod waits for the seat.
func (s *Seating) IsAwaited() bool { return len(s.Waiters) > 0 || s.Kept }

// Present counts a node's pods by key, leaving out those that are terminating.
func (c *Cluster) Present(node fwk.NodeInfo) map[seats.Key]int {
	present := map[seats.Key]int{}
	for _, info := range node.GetPods() {
		if pod := info.GetPod(); pod.DeletionTimestamp == nil && daemons.Of(pod) == "" {
			present[c.Keys.Of(pod)]++
		}
	}
	return present
}

// Held returns the room on a node that no workload pod may take: what its daemons still need, and its pool's reserve.
func (c *Cluster) Held(set *daemons.Set, node fwk.NodeInfo) room.Amounts {
	held, growth := daemons.Owed(set.All, c.Steady(node.Node()), node)
	held.Add(growth, 1)
	held.Add(room.Of(c.Reserved(node.Node())), 1)
	return held
}

// seat matches the waiting pods to seats. Open nodes come first and then the
// oldest, so that the seats left over are on the claims least worth waiting for.
func (v *View) seat(ledger seats.Ledger, waiters []Waiter) {
	queues := map[seats.Key][]Waiter{}
	var keys []seats.Key
	for twins := range Twins(waiters) {
		if key := twins[0].Key; queues[key] == nil {
			keys, queues[key] = append(keys, key), twins
		} else {
			queues[key] = append(queues[key], twins...)
		}
	}
	for _, open := range []bool{true, false} {
		for _, node := range v.Nodes {
			if node.IsOpen() == open && !node.Leaving {
				v.seatOn(node, ledger.On(node.Host), queues)
			}
		}
	}
	left := make([][]Waiter, len(keys))
	for i, key := range keys {
		left[i] = queues[key]
	}
	v.Unseated = slices.Concat(left...)
}

func (v *View) seatOn(node *Node, held []*seats.Seat, queues map[seats.Key][]Waiter) {
	if len(held) == 0 {
		return
	}
	present := v.cluster.Present(node.Info)
	// Until the launch the labels are too few to say exactly which daemons come, so the plan is trusted.
	free := room.Amounts{}
	if node.Real != nil || node.Type != nil {
		free = room.Free(node.Info)
		free.Take(v.cluster.Held(v.Daemons, node.Info), 1)
	}
	for _, seat := range held {
		queue := queues[seat.Key]
		var sample *corev1.Pod
		if len(queue) > 0 {
			sample = queue[0].Pod
		}
		wanted := min(len(queue), max(seat.Count-present[seat.Key], 0))
		fitting := min(wanted, free.Holds(seat.Each))
		free.Take(seat.Each, fitting)
		queues[seat.Key] = queue[fitting:]
		node.Seats = append(node.Seats, &Seating{
			Seat: seat, Count: seat.Count, Present: present[seat.Key], Waiters: queue[:fitting:fitting],
			Kept:     v.Now.Before(seat.KeptUntil) && present[seat.Key] < seat.Count,
			Squeezed: queue[fitting:wanted], Obstacle: node.obstacleTo(v.logger, seat, sample),
		})
	}
}
