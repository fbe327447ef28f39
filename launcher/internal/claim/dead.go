package claim

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const reasonNodeDead = "NodeDead"

// deadAfter is how long Kubernetes itself leaves pods on a node that is not Ready, whatever their budgets.
const deadAfter = 5 * time.Minute

// isDead reports whether a deleted claim's node has been down for so long that no drain will work.
// A drain that is not done comes back every few seconds, so this needs no timer.
func (c *Controller) isDead(claim *v1alpha1.NodeClaim, node *corev1.Node) bool {
	if node == nil || kube.IsReady(node) {
		c.endWait(claim.Name, waitForKubelet)
		return false
	}
	patience := patienceForKubelet(c.Cluster.Pool(claim.Spec.NodePool))
	if wasDeletedDead(claim, node, patience) {
		return true
	}
	if isOutage(c.Cluster.AllNodes()) {
		// Nodes come back from an outage one by one, so the last of them needs the whole wait again.
		c.endWait(claim.Name, waitForKubelet)
		return false
	}
	return min(c.waited(claim.Name, waitForKubelet), time.Since(downSince(node))) >= patience
}

// patienceForKubelet is never more than the pool's unhealthyAfter, so that a repair does not wait twice.
func patienceForKubelet(pool *v1alpha1.NodePool) time.Duration {
	if pool != nil {
		if after, finite := pool.Spec.Disruption.UnhealthyAfter.Or(v1alpha1.Never).Finite(); finite {
			return min(after, deadAfter)
		}
	}
	return deadAfter
}

// wasDeletedDead reports whether a repair, which has a brake of its own, or a person gave the node up when it was dead.
func wasDeletedDead(claim *v1alpha1.NodeClaim, node *corev1.Node, patience time.Duration) bool {
	givenUp := !kube.IsInterrupted(claim)
	if move := claim.Spec.Move; move != nil {
		givenUp = move.Reason == v1alpha1.MoveUnhealthy
	}
	return givenUp && claim.DeletionTimestamp.Sub(downSince(node)) >= patience
}

func downSince(node *corev1.Node) time.Time {
	if changed := kube.ReadyCondition(node).LastTransitionTime; !changed.IsZero() {
		return changed.Time
	}
	return node.CreationTimestamp.Time
}

// isOutage reports whether most of the cluster's nodes, or most of ours, are down. The fault is then
// more likely the network's or the control plane's, and their pods may well be running.
func isOutage(nodes []*corev1.Node) bool {
	var all, allDown, ours, oursDown int
	for _, node := range nodes {
		if isOpening(node) || kube.HasTaint(node, v1alpha1.TaintUnregistered) {
			continue
		}
		down := 0
		if !kube.IsReady(node) {
			down = 1
		}
		all, allDown = all+1, allDown+down
		if node.Labels[v1alpha1.LabelManaged] != "" {
			ours, oursDown = ours+1, oursDown+down
		}
	}
	isMost := func(down, of int) bool { return down > 1 && 2*down > of }
	return isMost(allDown, all) || isMost(oursDown, ours)
}

// giveUpDrain announces that a dead node goes with its pods on it.
func (c *Controller) giveUpDrain(claim *v1alpha1.NodeClaim, node *corev1.Node) drain.Progress {
	message := fmt.Sprintf("node %s has not been Ready since %s, so it cannot be drained. "+
		"Its instance is terminated with any data on its own disks, and then its pods are deleted",
		node.Name, downSince(node).UTC().Format(time.RFC3339))
	c.Cluster.Events.Event(claim, corev1.EventTypeWarning, reasonNodeDead, message)
	c.Cluster.Events.Event(node, corev1.EventTypeWarning, reasonNodeDead, message)
	return drain.Progress{Done: true, Reason: reasonNodeDead, Message: message}
}
