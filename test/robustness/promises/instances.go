package promises

import (
	"maps"
	"slices"
	"strings"
)

func (c *checker) noteInstance(instance *Instance, ended bool) {
	switch {
	case instance.Foreign && ended:
		c.report(OneInstancePerClaim, "%s is not Mortise's, and was terminated", instance.ID)
	case instance.Foreign:
		c.foreign[instance.ID] = true
	case !ended:
		c.launched[instance.Launch] = append(c.launched[instance.Launch], instance.ID)
	default:
		c.checkLocalVolumes(instance.ID)
	}
}

func (c *checker) checkOwnership(before, claim *Claim, gone bool) {
	if claim.Launch != "" {
		c.launchSizes[claim.Launch] = claim.LaunchSize
	}
	if before.Instance != "" && before.Instance != claim.Instance {
		c.report(OneInstancePerClaim, "claim %s had %s, and now has %q", claim.Name, before.Instance, claim.Instance)
	}
	if claim.Instance == "" {
		return
	}
	if owner := c.owners[claim.Instance]; owner != nil && owner.UID != claim.UID {
		c.report(OneInstancePerClaim, "claims %s and %s both have %s", owner.Name, claim.Name, claim.Instance)
	} else {
		c.owners[claim.Instance] = claim
	}
	if c.foreign[claim.Instance] {
		c.report(OneInstancePerClaim, "%s is not Mortise's, and claim %s has taken it", claim.Instance, claim.Name)
	}
	if gone && c.live[claim.Instance] != nil {
		c.report(OneInstancePerClaim, "%s outlives its claim %s", claim.Instance, claim.Name)
	}
}

// checkLaunches waits for a mark, because an instance exists a moment before its claim shows it.
func (c *checker) checkLaunches() {
	for _, token := range slices.Sorted(maps.Keys(c.launched)) {
		ids := c.launched[token]
		if size := c.launchSizes[token]; len(ids) > size {
			c.report(OneInstancePerClaim, "launch %q was for %d claims, and gave %s", token, size, strings.Join(ids, ", "))
			continue
		}
		for _, id := range ids {
			if c.owners[id] == nil {
				c.report(OneInstancePerClaim, "%s was launched, and no claim ever had it", id)
			}
		}
	}
}

func (c *checker) checkForeignWrite(write *Write) {
	name := write.Name
	switch resource, _, _ := strings.Cut(write.Resource, "/"); {
	case resource == "pods" && c.lastPods[name] != nil && write.removesPod():
		name = c.lastPods[name].Node
	case resource != "nodes":
		return
	}
	if node := c.lastNodes[name]; node != nil && c.foreign[node.Instance] {
		c.report(OneInstancePerClaim, "node %s is not Mortise's, and %s made a %s of %s %s", name, write.Replica, write.Verb, write.Resource, write.Name)
	}
}

func (c *checker) checkEmptied() {
	for _, instance := range sorted(c.live) {
		if !instance.Foreign {
			c.report(NothingRemains, "%s still runs", instance.ID)
		}
	}
	for _, claim := range sorted(c.claims) {
		if !claim.awaitsEC2() {
			c.report(NothingRemains, "claim %s remains", claim.Name)
		}
	}
	for _, node := range sorted(c.nodes) {
		if !c.foreign[node.Instance] {
			c.report(NothingRemains, "node %s remains", node.Name)
		}
	}
}

// awaitsEC2 is true for a deleted claim without an instance. After a call that got
// no answer it is kept for five minutes, in case EC2 lists one late.
func (c *Claim) awaitsEC2() bool { return c.Deleting && c.Instance == "" }
