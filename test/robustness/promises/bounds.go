package promises

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// editLag is how long after an edit of a pool Mortise may still act on what the pool said before.
// It covers a watch that lags, and the steps between a decision and its effect.
const editLag = 30 * time.Second

// pastPool is a pool's spec and size until some time.
type pastPool struct {
	Pool
	nodes int
	until time.Time
}

func (c *checker) rememberPool(name string) {
	if pool := c.pools[name]; pool != nil {
		recent := slices.DeleteFunc(c.past[name], func(p pastPool) bool { return c.now.Sub(p.until) > editLag })
		c.past[name] = append(recent, pastPool{*pool, len(c.claimsOf(name)), c.now})
	}
}

// usage counts a claim for as long as it exists.
func (c *checker) usage(pool string) (nodes, vcpus int64) {
	for _, claim := range c.claimsOf(pool) {
		nodes, vcpus = nodes+1, vcpus+claim.VCPUs
	}
	return nodes, vcpus
}

// loan returns the largest share that a pool may borrow: that of a draining node with pods under a PodDisruptionBudget.
func (c *checker) loan(pool string) (nodes, vcpus int64) {
	for _, claim := range c.claimsOf(pool) {
		if claim.Deleting && slices.ContainsFunc(c.podsOn(claim.Node), func(pod *Pod) bool { return pod.Budgeted }) {
			nodes, vcpus = 1, max(vcpus, claim.VCPUs)
		}
	}
	return nodes, vcpus
}

func (p Pool) allows(nodes, vcpus int64) bool {
	return (p.MaxNodes == 0 || nodes <= p.MaxNodes) && (p.MaxVCPUs == 0 || vcpus <= p.MaxVCPUs)
}

func (c *checker) checkLimits(before, claim *Claim) {
	pool := c.pools[claim.Pool]
	if pool == nil || claim.VCPUs <= before.VCPUs {
		return
	}
	nodes, vcpus := c.usage(pool.Name)
	lentNodes, lentVCPUs := c.loan(pool.Name)
	if !slices.ContainsFunc(c.past[pool.Name], func(p pastPool) bool { return p.allows(nodes-lentNodes, vcpus-lentVCPUs) }) {
		c.report(NothingExceeded, "claim %s takes pool %s to %d nodes and %d vCPUs, past its limits of %d and %d",
			claim.Name, pool.Name, nodes, vcpus, pool.MaxNodes, pool.MaxVCPUs)
	}
}

func (p pastPool) budget() int {
	digits, isPercentage := strings.CutSuffix(p.Budget, "%")
	count, _ := strconv.Atoi(digits) // What cannot be read allows nothing.
	if isPercentage {
		return (count*p.nodes + 99) / 100
	}
	return count
}

// isVoluntary reports whether a claim is being deleted by Mortise's choice alone.
func (c *checker) isVoluntary(claim *Claim) bool { return claim.Deleting && c.isChosen(claim) }

func (c *checker) checkMove(before, claim *Claim) {
	if !c.isVoluntary(claim) {
		return
	}
	if !before.Deleting {
		c.checkBudget(claim)
	}
	for _, pod := range c.podsOn(claim.Node) {
		switch {
		case pod.Daemon != "" || pod.Deleting:
		case pod.Protected && !before.Deleting:
			c.report(NothingExceeded, "node %s is taken away as %s, and has the protected pod %s", claim.Node, claim.Move, pod.Name)
		case claim.Drained && !before.Drained:
			c.report(NothingExceeded, "node %s is to be terminated, and pod %s has not been evicted", claim.Node, pod.Name)
		}
	}
}

func (c *checker) checkBudget(claim *Claim) {
	var leaving []string
	for _, other := range c.claimsOf(claim.Pool) {
		if c.isVoluntary(other) && !other.ShuttingDown {
			leaving = append(leaving, other.Name)
		}
	}
	pool := c.pools[claim.Pool]
	if pool != nil && !slices.ContainsFunc(c.past[pool.Name], func(p pastPool) bool { return len(leaving) <= p.budget() }) {
		c.report(NothingExceeded, "pool %s has a budget of %s, and %s are being taken away at once", pool.Name, pool.Budget, strings.Join(leaving, ", "))
	}
}

func (w *Write) removesPod() bool {
	return w.Resource == "pods/eviction" || (w.Resource == "pods" && w.Verb == "DELETE")
}

// checkRemoval leaves it to the API server to hold evictions to PodDisruptionBudgets, and looks for ways around it.
func (c *checker) checkRemoval(write *Write) {
	pod := c.lastPods[write.Name]
	if pod == nil || !write.removesPod() {
		return
	}
	node := c.lastNodes[pod.Node]
	switch {
	case node == nil || c.doomed[node.Instance] || c.live[node.Instance] == nil:
	case pod.Protected:
		c.report(NothingExceeded, "%s removed the protected pod %s", write.Replica, pod.Name)
	case pod.Budgeted && write.Verb == "DELETE":
		c.report(NothingExceeded, "%s deleted pod %s without asking its PodDisruptionBudget", write.Replica, pod.Name)
	}
}
