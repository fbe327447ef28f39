package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// longestUntried keeps a planner that fails from hiding pods that have no seat.
const longestUntried = 30 * time.Second

// Publish shows a view's seats to the scheduling cycle.
func (c *Cluster) Publish(v *View) {
	c.board.Store(v.board())
	c.isCalm.Store(v.isCalm())
}

func (v *View) isCalm() bool {
	for twins := range Twins(v.Unseated) {
		if twins[0].Demands && !v.Refused.Has(twins[0].Key) {
			return false
		}
	}
	return len(v.StuckDaemons) == 0 && !slices.ContainsFunc(v.Nodes, func(node *Node) bool { return len(node.Seats) > 0 || !node.IsOpen() })
}

// Parked implements upstream.Parking.
func (c *Cluster) Parked() (sets.Set[types.UID], time.Time) {
	board := c.Board()
	return board.Parked, board.Time
}

// CaptureUntried captures a new pod whose twins wait, and reports whether it did. Each attempt that fails holds
// up the scheduling cycle for a write, so in a surge the last workload would be noticed only after minutes.
func (c *Cluster) CaptureUntried(pod *corev1.Pod) bool {
	waiting := c.Board().Waiting
	return len(waiting) > 0 && gang.Of(pod) == "" && waiting.Has(c.Keys.Of(pod)) && c.Pending.captureUntried(pod.UID)
}

func (v *View) board() *seats.Board {
	board := &seats.Board{
		Time: v.Now, ByKey: map[seats.Key][]seats.Place{}, ByHost: map[seats.Host][]seats.Seat{},
		Parked: make(sets.Set[types.UID], len(v.cluster.Board().Parked)), Waiting: v.failed.Difference(v.Refused), Impatient: v.Impatient,
		Architectures: v.Architectures,
	}
	scouted := sets.Set[seats.Key]{}
	for _, node := range v.Nodes {
		for _, seating := range node.PodSeats() {
			seat := *seating.Seat
			if seat.Count <= seating.Present {
				continue
			}
			place := seats.Place{Seat: seat}
			if seating.Obstacle.IsNone() {
				place.Node = node.Name()
				board.Waiting.Delete(seat.Key)
			}
			board.ByKey[seat.Key] = append(board.ByKey[seat.Key], place)
			board.ByHost[seat.Host] = append(board.ByHost[seat.Host], seat)
			for _, waiter := range seating.Waiters {
				switch {
				case place.Node != "" || !v.mayPark(waiter):
				case !seat.Tied && !scouted.Has(seat.Key):
					// One pod of each key stays awake, to find free room that comes sooner.
					scouted.Insert(seat.Key)
				default:
					board.Parked.Insert(waiter.Pod.UID)
				}
			}
		}
	}
	v.parkUnseated(board)
	return board
}

func (v *View) mayPark(waiter Waiter) bool {
	return !waiter.Capture.Time.IsZero() && !v.Impatient.Has(waiter.Pod.UID)
}

// parkUnseated keeps only a few of each key's refused pods awake. Otherwise every pod that
// ends would put thousands back in the queue, ahead of newer pods that can be placed.
func (v *View) parkUnseated(board *seats.Board) {
	// When these find room, the next round wakes as many more.
	const scouts = 4
	awake := map[seats.Key]int{}
	for twins := range Twins(v.Unseated) {
		key := twins[0].Key
		isWaiting, isHopeless := board.Waiting.Has(key), v.Refused.Has(key) && len(board.ByKey[key]) == 0 && gang.Of(twins[0].Pod) == ""
		tried := awake[key]
		for _, waiter := range twins {
			switch {
			case !v.mayPark(waiter):
			// Once its key is refused it is tried after all, since alerts go by the condition that this leaves.
			case waiter.Capture.Untried:
				if isWaiting && v.Now.Sub(waiter.Capture.First) < longestUntried {
					board.Parked.Insert(waiter.Pod.UID)
				}
			case isHopeless:
				if tried++; tried > scouts {
					board.Parked.Insert(waiter.Pod.UID)
				}
			}
		}
		awake[key] = tried
	}
}
