package disruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Cost is the price of the nodes that Mortise launched, with their pools' nodeCost.
func (c *Cluster) Cost() (cost v1alpha1.Price) {
	for _, node := range c.Nodes {
		if node.Claim == nil {
			continue
		}
		if cost += node.Price; c.Pool(node.Claim.Spec.NodePool) != nil {
			cost += c.Pool(node.Claim.Spec.NodePool).NodePool.Spec.NodeCost
		}
	}
	return cost
}

// Pool returns the pool of a name, or nil.
func (c *Cluster) Pool(name string) *Pool {
	if i := slices.IndexFunc(c.Pools, func(p *Pool) bool { return p.NodePool.Name == name }); i >= 0 {
		return c.Pools[i]
	}
	return nil
}

// After returns the cluster as it would be if a decision's moves all went well:
// each new node launches its first offering, and each successor keeps its pod's name.
func (c *Cluster) After(decision Decision) *Cluster {
	after := *c
	after.Version++
	after.Nodes, after.Pools = slices.Clone(c.Nodes), make([]*Pool, len(c.Pools))
	for i, pool := range c.Pools {
		changed, nodePool := *pool, *pool.NodePool
		if status, isSet := decision.Pools[nodePool.Name]; isSet {
			nodePool.Status.Roll = status.Roll
		}
		changed.NodePool = &nodePool
		after.Pools[i] = &changed
	}
	for _, move := range decision.Moves {
		after.Nodes = slices.DeleteFunc(after.Nodes, func(node *Node) bool { return slices.Contains(move.Nodes, node) })
		for _, node := range move.Nodes {
			for _, pool := range after.Pools {
				pool.Remove(&node.Node)
			}
		}
		for _, placement := range move.Plan.Placements {
			i := slices.IndexFunc(after.Nodes, func(node *Node) bool { return node.Name() == placement.Node })
			after.Nodes[i] = after.Nodes[i].with(placement.Pods, c.Now)
		}
		for _, bought := range move.Plan.NewNodes {
			after.Nodes = append(after.Nodes, after.launch(bought).with(bought.Pods, c.Now))
		}
	}
	return &after
}

// NewNodeName is what After calls the nth node that it makes up, counting from 1.
func NewNodeName(n int) string { return fmt.Sprintf("new-%d", n) }

func (c *Cluster) launch(bought planner.NewNode) *Node {
	c.launches++
	pool, first, claim := c.Pool(bought.Pool.Name), bought.Offerings[0], bought.Claim(NewNodeName(c.launches))
	claim.CreationTimestamp, claim.Status = metav1.NewTime(c.Now), v1alpha1.NodeClaimStatus{
		InstanceType: first.InstanceType, Zone: first.Zone, CapacityType: first.CapacityType, ReservationID: first.ReservationID, Price: first.Price,
	}
	node := snapshot.Expected(claim, pool.InstanceTypes, c.Daemons)
	node.Real = node.Info.Node()
	node.Real.Annotations = claim.Spec.Annotations
	snapshot.Snapshot{Now: c.Now, Pools: []snapshot.Pool{pool.Pool}, Daemons: c.Daemons}.Prepare(&node)
	for _, pool := range c.Pools {
		pool.Add(&node)
	}
	return &Node{Node: node, Intact: true}
}

// with returns a copy of a node that also runs the successors of some pods.
func (n *Node) with(pods []*corev1.Pod, now time.Time) *Node {
	changed := *n
	changed.Info, changed.Pods = n.Info.Snapshot(), slices.Clone(n.Pods)
	for _, pod := range pods {
		if headroom.Of(pod) != "" {
			changed.Headroom = append(slices.Clip(changed.Headroom), pod)
			continue
		}
		changed.Moved++
		successor := successorOn(pod, n.Name(), now)
		info, _ := framework.NewPodInfo(successor) // The API server has checked its terms.
		changed.Info.AddPodInfo(info)
		changed.Pods = append(changed.Pods, successor)
	}
	return &changed
}

func successorOn(pod *corev1.Pod, node string, now time.Time) *corev1.Pod {
	successor := *pod
	successor.Spec.NodeName, successor.CreationTimestamp, successor.DeletionTimestamp = node, metav1.NewTime(now), nil
	if successor.UID == "" {
		successor.UID = types.UID(pod.Namespace + "/" + pod.Name)
	}
	return &successor
}
