package promises

import "slices"

// hasTrueReason accepts only reasons that outlast the faults, and works each out for itself.
// It relies on the workloads' pods fitting either a pool's smallest type, or none.
func (c *checker) hasTrueReason(pod *Pod) bool {
	pool := c.pools[pod.Pool]
	switch {
	case pool == nil:
		return pod.Reason == "NoNodePoolMatches" || pod.Reason == "NoNodePool"
	case pod.MilliCPU > 1000*pool.MostVCPUs:
		return pod.Reason == "NoInstanceTypeFits"
	case pod.Reason == "GangIncomplete":
		return c.gangIsShort(pod, pool)
	case c.canGrow(pool, 1):
		return false
	case pod.HasRules:
		return pod.Reason == "LimitReached" || pod.Reason == "PlacementRules"
	case pod.HasVolume:
		// The room that there is may be in another zone.
		return pod.Reason == "LimitReached"
	}
	return pod.Reason == "LimitReached" && c.places(pod, pool) == 0
}

// canGrow reports whether a pool may buy so many more of its smallest type.
func (c *checker) canGrow(pool *Pool, more int64) bool {
	nodes, vcpus := c.usage(pool.Name)
	return pool.allows(nodes+more, vcpus+more*pool.LeastVCPUs) && (pool.Replicas == nil || nodes+more <= *pool.Replicas)
}

// places counts the pods like this one that a pool's open nodes would hold, if it preempted all that it may.
func (c *checker) places(pod *Pod, pool *Pool) (count int64) {
	for _, node := range c.nodes {
		if node.Pool != pool.Name || node.Closed {
			continue
		}
		milliCPU, gpus := c.room(node), node.GPUs
		for _, other := range c.podsOn(node.Name) {
			if other.Priority < pod.Priority && other.Daemon == "" {
				milliCPU += other.MilliCPU
			} else {
				gpus -= other.GPUs
			}
		}
		if pod.GPUs == 0 {
			count += milliCPU / pod.MilliCPU
		} else {
			count += min(milliCPU/pod.MilliCPU, gpus/pod.GPUs)
		}
	}
	return count
}

// gangIsShort reports whether a pod's gang lacks members, or room for them.
func (c *checker) gangIsShort(pod *Pod, pool *Pool) bool {
	members := slices.DeleteFunc(sorted(c.pods), func(other *Pod) bool {
		return other.Workload != pod.Workload || other.Deleting || other.isFinished()
	})
	lacking := int64(pod.GangSize) - c.places(pod, pool)
	return len(members) < pod.GangSize || (lacking > 0 && !c.canGrow(pool, lacking))
}
