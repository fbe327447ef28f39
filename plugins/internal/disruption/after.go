package disruption

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Cost is what the nodes that Mortise launched add to the bill beyond the commitments, with their pools' nodeCost.
// covered is what they use of the commitments.
func Cost(s snapshot.Snapshot) (cost snapshot.Amount, covered v1alpha1.Price) {
	all := s.BilledWhere(func(node *snapshot.Node) bool { return node.Claim != nil || !node.Leaving })
	others := s.BilledWhere(func(node *snapshot.Node) bool { return node.Claim == nil && !node.Leaving })
	for node := range s.AllNodes {
		if node.Claim != nil && s.Pool(node.Claim.Spec.NodePool) != nil {
			nodeCost := s.Pool(node.Claim.Spec.NodePool).NodePool.Spec.NodeCost
			cost = cost.Plus(snapshot.Amount{Paid: nodeCost, Effective: nodeCost})
		}
	}
	return cost.Plus(s.OnTop(all)).Minus(s.OnTop(others)), s.Cover(all).Total() - s.Cover(others).Total()
}

// Rehearsal makes moves on paper.
type Rehearsal struct {
	snapshot.Snapshot
	launches int
}

// Apply makes the cluster what it would be if a decision's moves all went well: each new node launches its first
// offering, and each successor keeps its pod's name.
func (r *Rehearsal) Apply(decision Decision) {
	gone := sets.Set[string]{}
	for _, move := range decision.Moves {
		for _, node := range move.Nodes {
			gone.Insert(node.Name())
		}
	}
	before := r.Snapshot
	r.Snapshot = r.Without(func(node snapshot.Node) bool { return gone.Has(node.Name()) })
	r.Version.Changes++
	for i := range r.Pools {
		pool := &r.Pools[i]
		if status, isSet := decision.Pools[pool.NodePool.Name]; isSet {
			pool.NodePool = new(*pool.NodePool)
			pool.NodePool.Status.Roll = status.Roll
		}
		for name := range gone {
			pool.Remove(before.Node(name))
		}
	}
	for _, move := range decision.Moves {
		for _, placement := range move.Plan.Placements {
			r.run(r.Node(placement.Node), placement.Pods, move)
		}
		for _, bought := range move.Plan.NewNodes {
			r.run(r.launch(bought), bought.Pods, move)
		}
	}
}

// NewNodeName is what a Rehearsal calls the nth node that it makes up, counting from 1.
func NewNodeName(n int) string { return fmt.Sprintf("new-%d", n) }

func (r *Rehearsal) launch(bought planner.NewNode) *snapshot.Node {
	r.launches++
	first, claim := bought.Offerings[0], bought.Claim(NewNodeName(r.launches))
	claim.CreationTimestamp, claim.Status = metav1.NewTime(r.Now), v1alpha1.NodeClaimStatus{
		InstanceType: first.InstanceType, Zone: first.Zone, CapacityType: first.CapacityType,
		ReservationID: first.ReservationID, Price: first.Price,
	}
	node := snapshot.Expected(claim, r.Pool(bought.Pool.Name).InstanceTypes, r.Daemons)
	node.Real = node.Info.Node()
	node.Real.Annotations = claim.Spec.Annotations
	r.Prepare(&node)
	for i := range r.Pools {
		r.Pools[i].Add(&node)
	}
	r.Nodes = append(r.Nodes, node)
	return &r.Nodes[len(r.Nodes)-1]
}

// run gives a node the successors of some of a move's pods.
func (r *Rehearsal) run(node *snapshot.Node, pods []*corev1.Pod, move Move) {
	var successors []*corev1.Pod
	for _, pod := range pods {
		if slices.ContainsFunc(move.Nodes, func(from *Candidate) bool { return slices.Contains(from.Yielding, pod) }) {
			node.Yielding = append(slices.Clip(node.Yielding), pod)
			continue
		}
		successor := snapshot.OnNode(pod, node.Name())
		successor.CreationTimestamp, successor.DeletionTimestamp = metav1.NewTime(r.Now), nil
		successor.UID = cmp.Or(successor.UID, types.UID(pod.Namespace+"/"+pod.Name))
		successors = append(successors, successor)
	}
	node.Info, node.Pods, node.Revision = snapshot.WithPods(node.Info, successors), slices.Concat(node.Pods, successors), 0
	r.Prepare(node)
}
