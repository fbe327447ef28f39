package deschedule

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// carryTimeout bounds how long a slow API server can make buying wait for a move.
const carryTimeout = 5 * time.Second

// started is a move whose seats are held.
type started struct {
	disruption.Move
	replacements []*v1alpha1.NodeClaim
}

// outside returns the moves that need no record in any of some pools.
func outside(pools sets.Set[string], decided []disruption.Move) []disruption.Move {
	return slices.DeleteFunc(decided, func(move disruption.Move) bool {
		return slices.ContainsFunc(move.Nodes, func(node *disruption.Node) bool { return pools.Has(node.Claim.Spec.NodePool) })
	})
}

// start closes the nodes of some moves, holds their seats, orders their
// replacements, and records each move on its claims. The next pass taints the nodes.
func (p *pass) start(ctx context.Context, decided []disruption.Move) error {
	if len(decided) == 0 {
		return nil
	}
	p.lookAgainAt(time.Now())
	var standing []started
	var errs []error
	reopen := make([]func(), len(decided))
	p.Engine.Do(ctx, func(ledger seats.Ledger) {
		began := time.Now()
		for i, move := range decided {
			reopen[i] = p.closeNodes(move)
		}
		view := p.Cluster.View(klog.FromContext(ctx), ledger)
		for i, move := range decided {
			if !move.Forced && !p.stillHolds(view, ledger, move) {
				// Left closed while buying runs, the nodes would lose the seats that they have just been given.
				reopen[i]()
				continue
			}
			replacements, err := p.carry(ctx, view, ledger, move)
			if errs = append(errs, err); err == nil {
				standing = append(standing, started{move, replacements})
			}
		}
		klog.FromContext(ctx).Info("Starting moves", "moves", len(standing), "heldUpBuying", time.Since(began))
	})
	errs = append(errs, writes.Each(ctx, standing, p.record))
	// Once a move is on its claims, that keeps them closed. If it never got there, nobody wants its seats and they go.
	for _, each := range reopen {
		if each != nil {
			each()
		}
	}
	return errors.Join(errs...)
}

// carry holds a move's seats and orders its replacements. A move that cannot is put off, or it would be the only one ever tried.
func (p *pass) carry(ctx context.Context, view *cluster.View, ledger seats.Ledger, move disruption.Move) ([]*v1alpha1.NodeClaim, error) {
	if len(move.Plan.Placements)+len(move.Plan.NewNodes) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, carryTimeout)
	defer cancel()
	replacements, err := p.Engine.Carry(ctx, view, ledger, move.Plan)
	if err != nil && !writes.OnlyConflicts(err) {
		for _, node := range move.Nodes {
			p.leaveAlone(node, "its replacements could not be ordered; the scheduler's log has the error", firstRest)
		}
	}
	return replacements, err
}

func (p *pass) closeNodes(move disruption.Move) (reopen func()) {
	var each []func()
	for _, node := range move.Nodes {
		each = append(each, p.Cluster.Close(node.Claim.Name))
	}
	return func() {
		for _, reopen := range each {
			reopen()
		}
	}
}

// stillHolds reports whether, since the search, no pod has come to a move's nodes or taken the room that it counts on.
func (p *pass) stillHolds(view *cluster.View, ledger seats.Ledger, move disruption.Move) bool {
	for _, node := range move.Nodes {
		now := view.Node(node.Name())
		if now == nil || now.Claim == nil || p.Cluster.IsDeleted(now.Claim) || hasGainedSeats(node, ledger[now.Host]) ||
			slices.ContainsFunc(now.Workloads(), func(pod *corev1.Pod) bool { return !isKnown(node, pod) }) {
			return false
		}
	}
	for _, placement := range move.Plan.Placements {
		destination := view.Node(placement.Node)
		if destination == nil || destination.Leaving {
			return false
		}
		free := room.Free(destination.Info)
		free.Take(p.Cluster.Held(view.Daemons, destination.Info), 1)
		for _, seating := range destination.Seats {
			free.Take(seating.Seat.Each, len(seating.Waiters))
		}
		for _, pod := range placement.Pods {
			needs := room.OfPod(room.Requests(pod))
			if free.Holds(needs) == 0 {
				return false
			}
			free.Take(needs, 1)
		}
	}
	return true
}

// hasGainedSeats reports whether a node has any seat but the headroom that its move takes along.
func hasGainedSeats(node *disruption.Node, held map[seats.Key]*seats.Seat) bool {
	standIns := 0
	for key, seat := range held {
		if standIns += seat.Count; !key.IsHeadroom() {
			return true
		}
	}
	return standIns > len(node.Headroom)
}

func (p *pass) record(ctx context.Context, move started) error {
	stored := &v1alpha1.Move{Reason: move.Reason, Message: move.Message, Evictions: int32(move.Evictions), EvictedFirst: move.EvictedFirst, StartTime: metav1.Now()}
	for _, node := range move.Nodes {
		stored.NodeClaims = append(stored.NodeClaims, node.Claim.Name)
	}
	for _, claim := range move.replacements {
		stored.Replacements = append(stored.Replacements, claim.Name)
	}
	slices.Sort(stored.Replacements)
	return writes.Each(ctx, move.Nodes, func(ctx context.Context, node *disruption.Node) error {
		if err := p.Cluster.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Move = stored }); err != nil {
			return err
		}
		p.announce(ctx, node.Claim, corev1.EventTypeNormal, string(move.Reason), move.Message)
		if move.Forced {
			return p.drain(ctx, node)
		}
		return nil
	})
}
