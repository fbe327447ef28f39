package promises

import (
	"cmp"
	"slices"
	"time"
)

// QuietFor is how long a settled cluster has seen no write of Mortise's.
const QuietFor = 5 * time.Second

// room returns what is free on a node, less what its absent daemon pods need.
func (c *checker) room(node *Node) int64 {
	free, pods := node.MilliCPU, c.podsOn(node.Name)
	for _, pod := range pods {
		free -= pod.MilliCPU
	}
	for _, daemon := range c.daemons {
		runsHere := daemon.Pool == "" || daemon.Pool == node.Pool
		if runsHere && !slices.ContainsFunc(pods, func(pod *Pod) bool { return pod.Daemon == daemon.Name }) {
			free -= daemon.MilliCPU
		}
	}
	return free
}

func (c *checker) checkRoom(before, pod *Pod) {
	if pod.Rejection != "" {
		c.report(PodsHaveRoom, "the kubelet of %s rejected pod %s: %s", pod.Node, pod.Name, pod.Rejection)
	}
	if node := c.nodes[pod.Node]; node != nil && before.Node == "" && pod.Daemon == "" && !c.foreign[node.Instance] {
		if room := c.room(node); room < 0 {
			c.report(PodsHaveRoom, "binding pod %s leaves node %s %dm of CPU short for its pods and daemons", pod.Name, node.Name, -room)
		}
	}
}

func (c *checker) checkSettled() {
	if write := c.lastWrite.Write; write != nil && c.now.Sub(c.lastWrite.At) < QuietFor {
		c.report(Settles, "the cluster is not quiet: %s has just made a %s of %s %s", write.Replica, write.Verb, write.Resource, write.Name)
	}
	for _, pod := range sorted(c.pods) {
		switch node := c.nodes[pod.Node]; {
		case pod.isFinished():
		case pod.Node == "":
			if !c.hasTrueReason(pod) {
				c.report(Settles, "pod %s waits without a true reason: it is told %s", pod.Name, cmp.Or(pod.Reason, "nothing"))
			}
		case node == nil || c.live[node.Instance] == nil:
			c.report(Settles, "pod %s is bound to %s, whose instance has ended", pod.Name, pod.Node)
		case pod.Phase != "Running":
			c.report(Settles, "pod %s is bound to %s, and does not run", pod.Name, pod.Node)
		}
	}
	for _, pool := range sorted(c.pools) {
		if pool.Replicas != nil && c.canGrow(pool, 1) {
			c.report(Settles, "the static pool %s has fewer nodes than its %d replicas", pool.Name, *pool.Replicas)
		}
	}
	for _, claim := range sorted(c.claims) {
		switch node := c.nodes[claim.Node]; {
		case claim.awaitsEC2():
		case claim.Deleting:
			if !slices.ContainsFunc(c.podsOn(claim.Node), func(pod *Pod) bool { return pod.Protected || pod.Budgeted }) {
				c.report(Settles, "claim %s is still being deleted, and no pod holds it up", claim.Name)
			}
		case !claim.Opened || claim.Move != "" || node == nil || node.Closed || c.live[claim.Instance] == nil:
			c.report(Settles, "claim %s has no open node", claim.Name)
		}
	}
}
