package disruption

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	defaultPerPod  v1alpha1.Price = 500
	defaultPercent int32          = 5
	// minSpotTypes is how many instance types a spot replacement for a spot node
	// must have. With fewer, moves would chase the cheapest market, which is often the next to be reclaimed.
	minSpotTypes = 5
	// alternativesPercent is how much dearer than its first a replacement's other offerings may be.
	alternativesPercent = 3
)

func (p *pool) threshold() (perPod v1alpha1.Price, percent int32) {
	written := p.NodePool.Spec.Disruption.SavingsThreshold
	return ptr.Deref(written.PerPod, defaultPerPod), ptr.Deref(written.Percent, defaultPercent)
}

// threshold is what a node's pool asks a move to save for taking it away.
func (n *Candidate) threshold() float64 {
	p := n.pool
	perPod, percent := p.threshold()
	required := max(float64(perPod)*n.burden, float64(n.price())*float64(percent)/100)
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateBalanced && p.burden > 0 {
		// The share of the pool's cost saved must reach half the share of its pods disturbed.
		required = max(required, float64(p.price)*n.burden/p.burden/2)
	}
	return required
}

// gainOf returns, for each hour that it lasts, what a move gains that saves so much an hour by taking some nodes away.
// That is the saving, less the overlap of old and new nodes and the price of the evictions. A move is worth making
// when its gain is above zero, which it is not unless the saving passes its pools' thresholds.
func (d *decision) gainOf(nodes []*Candidate, saving float64) float64 {
	if saving <= 0 {
		return saving
	}
	var once, threshold float64
	for _, node := range nodes {
		once, threshold = once+effective.Overlap.Hours()*float64(node.price()), threshold+node.threshold()
		// A pool that says what an eviction must save has set its price.
		if node.pool.NodePool.Spec.Disruption.SavingsThreshold.PerPod == nil {
			once += node.burden * (float64(effective.EvictionPrice) +
				effective.EvictionTime.Hours()*node.worth/float64(max(len(node.pods), 1)))
		}
	}
	p := nodes[0].pool
	// Room that the pool is about to grow into would only be bought again.
	return saving - p.lackingAfter(d, saving) - max(once/p.horizon().Hours(), threshold)
}

func (p *pool) horizon() time.Duration { return cmp.Or(p.Trend.Horizon, snapshot.SteadyHorizon) }

// lackingAfter returns the worth of the room for growth that a pool would lose by saving so much.
func (p *pool) lackingAfter(d *decision, saving float64) float64 {
	if len(p.Trend.Growth) == 0 {
		return 0
	}
	typical, wanted, fitting := sizeOfAmounts(p.Trend.Typical), 0, 0.0
	for _, growth := range p.Trend.Growth {
		wanted += growth.Pods
	}
	for _, free := range d.free {
		if free.node.pool == p {
			fitting += math.Floor(1 / typical.shareOf(free.size))
		}
	}
	each := fairPrice(p.reachable, typical)
	if each == 0 || math.IsInf(each, 1) {
		return 0
	}
	lost := min(float64(wanted), fitting) - min(float64(wanted), max(fitting-saving/each, 0))
	// The premium counts twice, so that no purchase is undone for a near tie.
	return lost * each * snapshot.GrowthPremium * snapshot.GrowthPremium
}

func (n *Candidate) notWorthIt() Verdict {
	p := n.pool
	perPod, percent := p.threshold()
	message := fmt.Sprintf("no move of its pods saves enough: a saving must pay for the move before the pool changes again, and "+
		"NodePool %s asks for $%s an hour for each evicted pod, and %d%% of the node's price", p.name, perPod, percent)
	if len(p.Trend.Growth) > 0 {
		message += ", and is growing into its free room"
	}
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateBalanced {
		message += ", and has consolidationPolicy: Balanced"
	}
	return Verdict{v1alpha1.ReasonNotWorthMoving, message}
}

// saving is judged at the dearest offering that each new node may launch.
func (d *decision) saving(t *trial) snapshot.Amount {
	return d.savingOf(t.nodes, t.plan.NewNodes, worstOffering)
}

func (d *decision) gain(t *trial) float64 {
	saving, isByWork := d.saving(t), sets.Set[bool]{}
	for _, node := range t.nodes {
		isByWork.Insert(node.pool.NodePool.Spec.CPUSpeed == v1alpha1.CPUSpeedPerDollar)
	}
	for _, node := range t.plan.NewNodes {
		isByWork.Insert(node.Pool.Spec.CPUSpeed == v1alpha1.CPUSpeedPerDollar)
	}
	// A price for work cannot be compared with a plain one, so a move between such pools must save money too.
	if isByWork.Len() > 1 {
		saving.Effective = min(saving.Effective, saving.Paid)
	}
	return d.gainOf(t.nodes, float64(saving.Effective))
}

func byPrice(a, b v1alpha1.ClaimOffering) int { return cmp.Compare(a.Price, b.Price) }

// narrowed returns a trial whose new nodes keep only the offerings within some
// percent of their first, and as many more as they must have. It reports false if a spot node has too few.
func (d *decision) narrowed(t *trial, percent v1alpha1.Price) (*trial, bool) {
	narrowed, isEnough := *t, true
	narrowed.plan.NewNodes = slices.Clone(t.plan.NewNodes)
	// A move that ends with fewer nodes cannot be repeated for ever.
	chasesSpot := len(t.plan.NewNodes) >= len(t.nodes) &&
		slices.ContainsFunc(t.nodes, func(node *Candidate) bool { return node.Claim.Status.CapacityType == v1alpha1.CapacityTypeSpot })
	for i, bought := range t.plan.NewNodes {
		pool, best := d.poolNamed(bought.Pool.Name), bought.Offerings[0]
		wanted := pool.requirements
		if best.CapacityType == v1alpha1.CapacityTypeSpot {
			wanted = append(slices.Clone(wanted), v1alpha1.Requirement{Key: corev1.LabelInstanceTypeStable, MinValues: minSpotTypes})
		}
		prices := pool.Prices()
		ceiling := prices.Effective(best) + prices.Effective(best)*percent/100
		for _, requirement := range wanted {
			price, values := pool.priceOfValues(bought.Offerings, requirement)
			ceiling = max(ceiling, price)
			isEnough = isEnough &&
				(!chasesSpot || requirement.Key != corev1.LabelInstanceTypeStable || values >= int(requirement.MinValues))
		}
		narrowed.plan.NewNodes[i].Offerings = slices.DeleteFunc(slices.Clone(bought.Offerings),
			func(o v1alpha1.ClaimOffering) bool { return prices.Effective(o) > ceiling })
	}
	return &narrowed, isEnough
}

// priceOfValues returns the lowest effective price up to which the offerings have a requirement's minValues, or as many as there are.
func (p *pool) priceOfValues(
	offerings []v1alpha1.ClaimOffering, requirement v1alpha1.Requirement,
) (price v1alpha1.Price, values int) {
	if requirement.MinValues <= 1 {
		return 0, 1
	}
	seen, prices := sets.Set[string]{}, p.Prices()
	// They are in order of that price, but for those that have been put first.
	for _, offering := range offerings {
		if value := p.InstanceTypes.Labels(offering)[requirement.Key]; seen.Len() < int(requirement.MinValues) && !seen.Has(value) {
			seen.Insert(value)
			price = max(price, prices.Effective(offering))
		}
	}
	return price, seen.Len()
}

// describe says what a move does, why, what it saves and how many pods it evicts.
func describe(move Move, nodes []*Candidate, note string) string {
	const few = 3
	var leaving, bought []string
	for _, node := range nodes {
		leaving = append(leaving, fmt.Sprintf("%s (%s)", node.Name(), node.Claim.Status.InstanceType))
	}
	for _, node := range move.Plan.NewNodes {
		bought = append(bought, node.Offerings[0].InstanceType)
	}
	action := "Remove " + printing.Some(leaving, few)
	if len(bought) > 0 {
		action = fmt.Sprintf("Replace %s with %s", printing.Some(leaving, few), printing.Some(bought, few))
	}
	switch move.Reason {
	case v1alpha1.MoveEmpty:
		action += ", which is empty"
	case v1alpha1.MoveLimitNeeded:
		return fmt.Sprintf("%s, which has no pod, so that NodePool %s can buy for %s", action, nodes[0].pool.name, note)
	case nodes[0].due:
		action += ", since " + nodes[0].why
	}
	money := fmt.Sprintf("saves %s an hour", printing.Hourly(move.Saving))
	switch {
	case move.Force != Unforced:
		money = note + ", so it is drained with no replacement waiting"
	case nodes[0].goesElsewhere:
		money = "buys nothing in its place"
	case move.Saving < 0:
		money = fmt.Sprintf("costs at most %s an hour more", printing.Hourly(-move.Saving))
	case move.Saving == 0:
		money = "costs no more"
	case len(bought) > 0:
		money = fmt.Sprintf("saves at least %s an hour", printing.Hourly(move.Saving))
	}
	evicts := printing.Count(move.Evictions, "pod")
	if len(move.HandedOver) > 0 {
		evicts += fmt.Sprintf(" (%d only once a successor is Ready)", len(move.HandedOver))
	}
	var data []string
	for _, node := range nodes {
		data = append(data, node.data...)
	}
	if len(data) > 0 {
		evicts += ", and loses " + printing.Some(data, few)
	}
	return fmt.Sprintf("%s: %s, evicts %s", action, money, evicts)
}
