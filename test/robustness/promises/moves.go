package promises

import (
	"slices"
	"time"
)

// WatchLag is how old a change to a pod or a volume may be, and Mortise still not know of it.
const WatchLag = 10 * time.Second

// service is what the checker remembers of a workload's pods.
type service struct {
	// upset is when it last lost a Ready pod to anything but a move, or last wanted none.
	upset time.Time
	// several is when it last had more than one Ready pod.
	several time.Time
	// awaitsSuccessor is true from a move's leaving it short of Ready pods until another is Ready.
	awaitsSuccessor bool
}

func (c *checker) serviceOf(workload string) *service {
	if c.services[workload] == nil {
		c.services[workload] = &service{}
	}
	return c.services[workload]
}

func (p *Pod) serves() bool { return p.Ready && !p.Deleting }

// isChosen reports whether nothing but Mortise's own choice is taking a claim's node away.
func (c *checker) isChosen(claim *Claim) bool {
	return claim.Move != "" && claim.Move != "Unhealthy" && !c.doomed[claim.Instance] && !c.deletedByUser[claim.Name]
}

func (c *Claim) movesForMoney() bool { return c.Move == "Empty" || c.Move == "Underutilized" }

// movesForMoneyOrDrift leaves out the nodes whose time is running out anyway.
func (c *Claim) movesForMoneyOrDrift() bool { return c.Move != "Expired" && c.Move != "Rebalance" }

// chosenMoveOf returns the claim of a node that Mortise has chosen to take away, or nil.
func (c *checker) chosenMoveOf(node string) *Claim {
	for _, claim := range c.claims {
		if node != "" && claim.Node == node && c.isChosen(claim) {
			return claim
		}
	}
	return nil
}

func (c *checker) noteWorkload(before, workload *Workload) {
	if workload.Replicas == before.Replicas {
		return
	}
	s := c.serviceOf(workload.Name)
	if s.awaitsSuccessor = false; before.Name != "" && before.Replicas == 0 {
		s.upset = c.now
	}
}

// checkLoss judges a change that may have cost a pod its life.
func (c *checker) checkLoss(before, pod *Pod, gone bool) {
	var move *Claim
	if pod.Evicted && !before.Deleting && (pod.Deleting || gone) && !before.isFinished() && pod.Daemon == "" {
		move = c.chosenMoveOf(pod.Node)
	}
	if move != nil && move.movesForMoneyOrDrift() && before.Phase == "Running" {
		if pod.Job {
			c.report(NoJobKilled, "pod %s of a Job was evicted from node %s, which is %s", pod.Name, pod.Node, move.Move)
		}
		if pod.WritesHostPath {
			c.report(NoDataLost, "pod %s writes to a hostPath, and was evicted from node %s, which is %s", pod.Name, pod.Node, move.Move)
		}
	}
	workload, serves := c.workloads[pod.Workload], pod.serves() && !gone
	if workload == nil || before.serves() == serves {
		return
	}
	s, left := c.serviceOf(workload.Name), c.countServing(workload.Name)
	if !serves && left > 0 {
		s.several = c.now
	}
	switch {
	case serves:
		s.awaitsSuccessor = false
	case move == nil:
		s.upset = c.now
	case left == 0 && workload.Replicas > 0:
		c.judgeOutage(workload, pod, move)
	case left < workload.Replicas:
		s.awaitsSuccessor = true
	}
}

func (c *checker) countServing(workload string) (count int) {
	for _, pod := range c.pods {
		if pod.Workload == workload && pod.serves() {
			count++
		}
	}
	return count
}

// judgeOutage follows a move's eviction of a workload's last Ready pod.
func (c *checker) judgeOutage(workload *Workload, pod *Pod, move *Claim) {
	s := c.serviceOf(workload.Name)
	// A drain that began while the workload had other pods is not undone.
	wasLast := !s.several.After(c.decided(move).Add(-WatchLag))
	switch {
	case c.now.Sub(s.upset) < WatchLag:
	case s.awaitsSuccessor, workload.Surges, move.movesForMoney() && wasLast:
		c.report(NoOutage, "%s has no Ready pod, since %s was evicted from node %s, which is %s", workload.Name, pod.Name, pod.Node, move.Move)
	default:
		c.mustBeTold = append(c.mustBeTold, pod)
	}
}

// decided is when a move could last have been dropped.
func (c *checker) decided(move *Claim) time.Time {
	if move.Deleting {
		return c.deletedAt[move.UID]
	}
	return c.now
}

// checkTold waits for a mark, because an event is written some time after what it tells of.
func (c *checker) checkTold() {
	for _, pod := range c.mustBeTold {
		if !c.told[pod.UID] {
			c.report(NoOutage, "%s was the only Ready pod of %s, and a move evicted it with no event to say so", pod.Name, pod.Workload)
		}
	}
}

// checkLocalVolumes follows the end of an instance.
func (c *checker) checkLocalVolumes(instance string) {
	claims := sorted(c.claims)
	i := slices.IndexFunc(claims, func(claim *Claim) bool { return claim.Instance == instance })
	if i < 0 || !c.isChosen(claims[i]) || !claims[i].movesForMoneyOrDrift() {
		return
	}
	move := claims[i]
	for _, volume := range sorted(c.volumes) {
		if volume.Bound && volume.Node == move.Node && c.boundAt[volume.Name].Before(c.decided(move).Add(-WatchLag)) {
			c.report(NoDataLost, "the local volume %s was lost with node %s, which was %s", volume.Name, move.Node, move.Move)
		}
	}
}
