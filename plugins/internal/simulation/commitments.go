package simulation

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
)

func (c *Cluster) publishCommitments() {
	for _, given := range c.Config.Commitments {
		c.API.Commitments.create(&v1alpha1.Commitment{ObjectMeta: metav1.ObjectMeta{Name: given.Name}, Spec: given.Spec})
		if expires := given.Spec.Expires; expires != nil && expires.After(Start) {
			c.after(expires.Sub(Start), c.applyCommitments)
		}
	}
	c.applyCommitments()
}

// applyCommitments settles the bill so far, and shares the commitments out anew. They apply moment by moment,
// while AWS averages over each hour, which can only cover more.
func (c *Cluster) applyCommitments() {
	if len(c.Config.Commitments) == 0 {
		return
	}
	hours := (c.Elapsed() - c.applied).Hours()
	c.bill.CoveredDollars += c.covered.Dollars() * hours
	c.bill.CommittedDollars += c.committed.Dollars() * hours

	names := slices.Sorted(maps.Keys(c.instances))
	running := make([]commitment.Instance, len(names))
	for at, name := range names {
		running[at] = c.instances[name].bought.Instance
	}
	coverage := commitment.Cover(c.Config.Commitments, c.clock.Now(), running)
	for at, name := range names {
		i := c.instances[name]
		c.charge(i, c.Elapsed())
		i.price = i.bought.OnTop(coverage.Of(at)).Paid + i.nodeCost
	}
	c.applied, c.covered, c.committed = c.Elapsed(), coverage.Total(), 0
	for _, use := range coverage {
		c.committed += use.Commitment.Spec.HourlyListCost
	}
}
