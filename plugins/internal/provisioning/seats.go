package provisioning

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// unwantedGrace keeps a seat for a pod that is about to be re-created.
	unwantedGrace = 3 * time.Second
	// stalledAfter is how long the filters may refuse an owner's pods all their open seats.
	stalledAfter = 3 * time.Second
	// foreignStalledAfter outlasts another scheduler's longest back-off. We never hear its refusals.
	foreignStalledAfter = 15 * time.Second
	// successorGrace keeps a seat for a controller that is slow to replace an evicted pod.
	successorGrace = time.Minute
	// stallMemory spans two lapses in a row.
	stallMemory = 3 * foreignStalledAfter
	// barredFor is how long a node that has long been up is not offered again to pods that it refused.
	barredFor = 5 * time.Minute
	// storeAfter spares the writes for seats on open nodes, most of which are filled sooner.
	storeAfter = time.Second
)

// lapse is a node on which seats were lost although their pods still wait.
type lapse struct {
	node *cluster.Node
	pods []*corev1.Pod
	// refusal is what the scheduling cycle said of one of them, if anything.
	refusal string
	// isFailedStart is true when the node was on trial for the seats.
	isFailedStart bool
	// isSpoiled is true when the cause is a taint, or a resource that has gone.
	isSpoiled bool
}

type stall struct {
	refusal string
	at      time.Time
}

type bar struct {
	key  seats.Key
	host seats.Host
}

// tendSeats drops the seats that are filled, unwanted or stalled.
func (r *round) tendSeats(ctx context.Context) (lapses []lapse) {
	maps.DeleteFunc(r.stalls, func(_ bar, s stall) bool { return r.view.Now.Sub(s.at) > stallMemory })
	hosts := map[seats.Host]bool{}
	progress := map[seats.Key]time.Time{}
	for _, node := range r.view.Nodes {
		hosts[node.Host] = !node.Leaving
		for _, seating := range node.Seats {
			seat := seating.Seat
			if seat.Filled != seating.Present || (!seating.Obstacle.IsNone() && !seating.Obstacle.Lasting) {
				seat.Filled, seat.Progress = seating.Present, r.view.Now
			}
			if seat.Progress.After(progress[seat.Key]) {
				progress[seat.Key] = seat.Progress
			}
		}
	}
	maps.DeleteFunc(r.ledger, func(host seats.Host, _ map[seats.Key]*seats.Seat) bool { return !hosts[host] })
	r.awaitDepartures(ctx, progress)
	r.keepForStoppingJobs()

	for _, node := range r.view.Nodes {
		lost := lapse{node: node}
		for _, seating := range node.Seats {
			pods := podsOf(seating.Squeezed)
			if refusal := r.refusalOf(node, seating, progress[seating.Seat.Key]); refusal != "" {
				lost.refusal, pods = refusal, podsOf(seating.Waiters)
				if seating.Obstacle.IsNone() {
					r.noteRefusal(node, seating.Seat.Key, refusal)
				} else {
					lost.isSpoiled = true
				}
				r.unseat(seating)
			} else {
				r.trim(seating)
			}
			lost.pods = append(lost.pods, pods...)
			lost.isFailedStart = lost.isFailedStart || (len(pods) > 0 && node.IsOnTrial(seating.Seat))
		}
		if len(lost.pods) > 0 {
			lapses = append(lapses, lost)
		}
	}
	if slices.ContainsFunc(r.view.Nodes, func(node *cluster.Node) bool { return slices.ContainsFunc(node.Seats, r.hasDeadline) }) {
		r.lookAgainIn(busyTick)
	}
	return lapses
}

// hasDeadline is false for headroom that is in place and stored, which may stay for ever.
func (r *round) hasDeadline(s *cluster.Seating) bool {
	return !s.Seat.Key.IsHeadroom() || !s.Obstacle.IsNone() || s.Wanted() != s.Seat.Count || r.view.Now.Sub(s.Seat.Made) <= storeAfter+busyTick
}

// refusalOf says what keeps a seat's pods off it, once that has gone on for too long.
func (r *round) refusalOf(node *cluster.Node, seating *cluster.Seating, progress time.Time) string {
	if seating.Obstacle.Lasting && len(seating.Waiters) > 0 &&
		(!node.IsOnTrial(seating.Seat) || r.view.Now.Sub(seating.Seat.Progress) > foreignStalledAfter) {
		return "the node " + seating.Obstacle.String()
	}
	return r.stallOf(seating, progress)
}

// stallOf says why pending pods have not taken a seat that has long been open to them.
func (r *round) stallOf(seating *cluster.Seating, progress time.Time) string {
	if !seating.Obstacle.IsNone() {
		return ""
	}
	// The owner's progress counts, since its pods may be waiting for each other's nodes.
	waited := r.view.Now.Sub(progress)
	for _, waiter := range seating.Waiters {
		switch {
		case !waiter.IsPending():
		case waiter.Pod.Spec.SchedulerName != r.Cluster.SchedulerName:
			if waited > foreignStalledAfter {
				return "the scheduler " + waiter.Pod.Spec.SchedulerName + " has not bound it there"
			}
		case waited > stalledAfter && waiter.Capture.Refusal != "" && waiter.Capture.Time.After(progress):
			return waiter.Capture.Refusal
		}
	}
	return ""
}

// noteRefusal remembers a refusal for the pods' sake. The planner may not see
// its cause, an extender for one, so a node that cannot be still starting is
// barred when it refuses the same pods twice running.
func (r *round) noteRefusal(node *cluster.Node, key seats.Key, refusal string) {
	place := bar{key, node.Host}
	if last, ok := r.stalls[place]; ok && r.view.Now.Sub(last.at) < stallMemory && (node.Claim == nil || node.IsOverdue(r.view.Now)) {
		r.barred[place] = r.view.Now.Add(barredFor)
	}
	r.stalls[place] = stall{refusal: refusal, at: r.view.Now}
}

// unseat drops a seat, so that its pods are planned again.
func (r *round) unseat(seating *cluster.Seating) {
	r.view.Unseated = append(r.view.Unseated, seating.Waiters...)
	seating.Waiters = nil
	r.ledger.Shrink(seating.Seat, seating.Present)
}

func (r *round) trim(seating *cluster.Seating) {
	seat := seating.Seat
	if slices.ContainsFunc(seating.Waiters, func(waiter cluster.Waiter) bool { return waiter.KeepsSeat }) {
		seat.KeptUntil = r.view.Now.Add(successorGrace)
	}
	switch {
	case seating.Present >= seat.Count || len(seating.Squeezed) > 0:
		r.ledger.Shrink(seat, seating.Wanted())
	case seating.Wanted() == seat.Count || seating.Kept:
		seat.UnwantedSince = time.Time{}
	case seat.UnwantedSince.IsZero():
		seat.UnwantedSince = r.view.Now
	case r.view.Now.Sub(seat.UnwantedSince) > unwantedGrace:
		r.ledger.Shrink(seat, seating.Wanted())
	}
}

func podsOf(waiters []cluster.Waiter) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(waiters))
	for i, waiter := range waiters {
		pods[i] = waiter.Pod
	}
	return pods
}

// storeSeats copies seats to their claims when they have grown, and clears them when none is left.
func (r *round) storeSeats(ctx context.Context) error {
	var stale []*cluster.Node
	for _, node := range r.view.Nodes {
		if node.Claim != nil && !node.Leaving && r.needsStoring(node) {
			stale = append(stale, node)
		}
	}
	return writes.Each(ctx, stale, func(ctx context.Context, node *cluster.Node) error {
		return r.Cluster.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Seats = r.ledger.Stored(node.Host) })
	})
}

func (r *round) needsStoring(node *cluster.Node) bool {
	held, stored := r.ledger[node.Host], node.Claim.Spec.Seats
	if len(held) == 0 {
		return len(stored) > 0
	}
	for key, seat := range held {
		isStored := slices.ContainsFunc(stored, func(s v1alpha1.Seat) bool {
			return s.Owner == key.Owner && s.Shape == key.Shape && int(s.Count) >= seat.Count
		})
		if !isStored && (!node.IsOpen() || r.view.Now.Sub(seat.Made) >= storeAfter) {
			return true
		}
	}
	return false
}

// cancelUnneeded deletes the claims that nobody waits for and that have not opened.
// An open one is an empty node like any other.
func (r *round) cancelUnneeded(ctx context.Context) error {
	var unneeded []*cluster.Node
	spare := map[string]int{}
	for _, pool := range r.view.Pools {
		if nodepool.IsStatic(pool.NodePool) {
			spare[pool.NodePool.Name] = -pool.Missing()
		}
	}
	for _, node := range slices.Backward(r.view.Nodes) {
		if node.Claim == nil || node.Leaving || node.IsOpen() || len(r.ledger[node.Host]) > 0 || len(node.Workloads()) > 0 {
			continue
		}
		if meta.IsStatusConditionTrue(node.Claim.Status.Conditions, v1alpha1.ConditionOpened) {
			continue
		}
		if left, isStatic := spare[node.Claim.Spec.NodePool]; isStatic {
			if left <= 0 {
				continue
			}
			spare[node.Claim.Spec.NodePool]--
		}
		// A claim that someone else has just made may be about to adopt a working node.
		if age := r.view.Now.Sub(node.Claim.CreationTimestamp.Time); age < unwantedGrace {
			r.lookAgainIn(unwantedGrace - age)
			continue
		}
		unneeded = append(unneeded, node)
	}
	return writes.Each(ctx, unneeded, func(ctx context.Context, node *cluster.Node) error {
		if err := r.Cluster.DeleteClaim(ctx, node.Claim); err != nil {
			return err
		}
		node.Leaving = true
		r.announcer.Claim(ctx, node.Claim, corev1.EventTypeNormal, reasonCancelled, "No pod waits for this node any more")
		return nil
	})
}
