package disruption

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

var mostUrgentFirst = []v1alpha1.MoveReason{
	v1alpha1.MoveRebalance, v1alpha1.MoveUnhealthy, v1alpha1.MoveRequested, v1alpha1.MoveLeave, v1alpha1.MoveExpired, v1alpha1.MoveTooSmall,
	v1alpha1.MoveSpotShare, v1alpha1.MoveDrifted, v1alpha1.MoveRetired,
}

// replace starts a move of nodes that are due to go, and reports whether it found one.
func (d *decision) replace(ctx context.Context) (bool, error) {
	var ready []*Candidate
	for _, node := range d.toReplace {
		switch pool := node.pool; {
		case node.isChosen:
		case node.due == v1alpha1.MoveUnhealthy && !pool.brake.IsNone():
			d.stay(node, pool.brake)
		case isRolled(node.due) && pool.isHalted:
			d.stay(node, pool.rolling)
		case pool.allowance(node.due, node) <= 0 &&
			(pool.budgets.tightest(node.due).cap == 0 || d.hasCome(pool.lastMove.Add(stuckAfter))):
			d.stay(node, pool.budgetVerdict(node.due))
		default:
			if outrun := d.outrunsPDB(node, nil); !outrun.IsNone() && d.hasCome(pool.lastMove.Add(stuckAfter)) {
				d.stay(node, outrun)
				continue
			}
			d.stay(node, Verdict{v1alpha1.ReasonWaitingForRoll, "it waits its turn"})
			ready = append(ready, node)
		}
	}
	// After a bad image is withdrawn, the node that got it is the first to go.
	slices.SortStableFunc(ready, func(a, b *Candidate) int { return cmp.Compare(b.unreadyShare(), a.unreadyShare()) })
	ready = d.untried(ready, nil)
	for _, reason := range mostUrgentFirst {
		nodes := slices.DeleteFunc(slices.Clone(ready), func(node *Candidate) bool { return node.due != reason })
		if moved, err := d.replaceFor(ctx, reason, nodes); moved || err != nil {
			return moved, err
		}
	}
	return false, nil
}

func (n *Candidate) unreadyShare() float64 {
	unready := 0
	for _, pod := range n.pods {
		if !podutil.IsPodReady(pod) {
			unready++
		}
	}
	return float64(unready) / float64(max(len(n.pods), 1))
}

func (d *decision) replaceFor(ctx context.Context, reason v1alpha1.MoveReason, nodes []*Candidate) (bool, error) {
	size := maxMoveNodes
	for {
		batch := d.allowed(nodes, reason)
		if len(batch) == 0 || d.isSpent() {
			return false, nil
		}
		batch = batch[:min(len(batch), size)]
		// The move that was dropped may have asked a quota for more than its pods need.
		squeezes := batch[0].goesAlone() && len(batch[0].pods) > 0
		t, err := d.tryDue(ctx, question{reason: reason, nodes: batch, squeezes: squeezes})
		if err != nil {
			return false, err
		}
		// Under a limit, the pods of several zones could all get one node. They keep their zones if fewer go at a time,
		// or once the nodes that are leaving have freed their share.
		pool := batch[0].pool
		mayWait := isRolled(reason) && pool.leaving > 0 && !d.hasCome(pool.lastMove.Add(stuckAfter))
		if (len(batch) > 1 || mayWait) && !batch[0].goesElsewhere && !d.arrangement().worsened(t, true).IsNone() {
			if size = len(batch) / 2; size == 0 {
				nodes, size = slices.DeleteFunc(nodes, func(node *Candidate) bool { return node.pool == pool }), maxMoveNodes
			}
			continue
		}
		refusal := d.startUnlessRefused(t)
		switch {
		case refusal.IsNone():
			return true, nil
		case len(batch) > 1:
			// Under a limit, or beside a pod that fits nowhere, fewer nodes may still go.
			size = len(batch) / 2
			continue
		case batch[0].isDead():
			// Its pods are down already, and a StatefulSet's is not made again until the node has gone.
			d.start(Move{Reason: reason, Force: ForcedAnyway}, batch, "not all its pods have other room")
			return true, nil
		case refusal.Reason == v1alpha1.ReasonLimitReached || batch[0].Claim.Status.ReservationID != "":
			// A reservation is a limit too.
			if moved, err := d.replaceAtLimit(ctx, t.question); moved || err != nil {
				return moved, err
			}
		case len(batch[0].Yielding) > 0 && !t.squeezes:
			// Stand-ins that yield keep no node that has to go.
			t.squeezes = true
			if t, err = d.tryDue(ctx, t.question); err != nil || d.startUnlessRefused(t).IsNone() {
				return err == nil, err
			}
		}
		d.refuse(batch[0], refusal, 0)
		nodes = slices.DeleteFunc(nodes, func(node *Candidate) bool { return node == batch[0] })
	}
}

// startUnlessRefused starts the move of a trial of nodes that are due to go, or says why not.
func (d *decision) startUnlessRefused(t *trial) (refusal Verdict) {
	for _, node := range t.nodes {
		refusal = first(refusal, t.stranded()[node], d.noCure(node, t.plan))
	}
	if refusal.IsNone() {
		d.start(d.moveOf(t), t.nodes, "")
		d.beginWave(t.nodes)
	}
	return refusal
}

// avoidAdvised keeps a replacement out of the spot market that EC2 advises leaving.
func avoidAdvised(nodes []*Candidate) func(*snapshot.Pool) {
	return func(pool *snapshot.Pool) {
		if len(nodes) == 0 || nodes[0].due != v1alpha1.MoveRebalance {
			return
		}
		pool.Block(snapshot.Block{
			Message: "EC2 advises leaving this offering",
			Offerings: func(instanceType string, offering v1alpha1.Offering) bool {
				return slices.ContainsFunc(nodes, func(node *Candidate) bool {
					status := node.Claim.Status
					return status.InstanceType == instanceType && status.Zone == offering.Zone && status.CapacityType == offering.CapacityType
				})
			},
		})
	}
}

// noCure refuses replacements that would be due to go for the same cause, so that no mistake becomes a loop.
func (d *decision) noCure(node *Candidate, plan planner.Result) Verdict {
	for _, bought := range plan.NewNodes {
		key := d.poolNamed(bought.Pool.Name).unmetRequirement(func(key string) (string, bool) {
			value, isSet := bought.Labels[key]
			return value, isSet
		})
		if key != "" {
			return Verdict{v1alpha1.ReasonNoRoom,
				fmt.Sprintf("a new node of NodePool %s would not meet its requirement on %s", bought.Pool.Name, key)}
		}
		if node.due != v1alpha1.MoveTooSmall {
			continue
		}
		daemon := d.shutOutDaemon(node)
		if room.Of(bought.Allocatable).Holds(room.OfPod(room.Requests(daemon))) == 0 && bought.Pool.Name == node.pool.name {
			return Verdict{v1alpha1.ReasonNoRoom, fmt.Sprintf("a new node would have no room for DaemonSet %s either", daemons.Of(daemon))}
		}
	}
	return Verdict{}
}

func byName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
