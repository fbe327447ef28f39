package disruption

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

const (
	defaultPerPod  v1alpha1.Price = 500
	defaultPercent int32          = 5
	// movedAgainPercent of a node's price is required on top, if moves put all its pods
	// there. Without it each move's leftovers would be worth another, for a small gain.
	movedAgainPercent = 10
	// intactPercent is the same for a node that still has all the pods that it
	// was bought for. Pods that came in several batches can always be packed a little better.
	intactPercent = 7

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

// required is what a move must save for taking this node away.
func (n *candidate) required() float64 {
	p := n.pool
	perPod, percent := p.threshold()
	required := max(float64(perPod)*n.burden, float64(n.price())*float64(percent)/100)
	reluctance := min(float64(n.Moved)/float64(max(len(n.pods), 1)), 1) * movedAgainPercent
	if n.Intact {
		reluctance = max(reluctance, intactPercent)
	}
	required += float64(n.price()) * reluctance / 100
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateBalanced && p.burden > 0 {
		// The share of the pool's cost saved must reach half the share of its pods disturbed.
		required = max(required, float64(p.price)*n.burden/p.burden/2)
	}
	return required
}

func (n *candidate) notWorthIt() Verdict {
	p := n.pool
	perPod, percent := p.threshold()
	message := fmt.Sprintf("no move of its pods saves enough: NodePool %s asks for $%s an hour for each evicted pod, and %d%% of the node's price", p.name, perPod, percent)
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateBalanced {
		message += ", and has consolidationPolicy: Balanced"
	}
	if n.Moved > 0 || n.Intact {
		message += "; more is asked of a node that has lost no pod since it was filled"
	}
	return Verdict{v1alpha1.ReasonNotWorthMoving, message}
}

// saving is judged at the dearest offering that each new node may launch.
func (t *trial) saving() (saving v1alpha1.Price) {
	for _, node := range t.nodes {
		saving += node.price()
	}
	for _, bought := range t.plan.NewNodes {
		saving -= bought.Pool.Spec.NodeCost + nodepool.Dearest(bought.Offerings)
	}
	return saving
}

// gain is the saving beyond what is required. A move is worth it when that is above zero.
func (t *trial) gain() float64 {
	gain := float64(t.saving())
	for _, node := range t.nodes {
		gain -= node.required()
	}
	return gain
}

func byPrice(a, b v1alpha1.ClaimOffering) int { return cmp.Compare(a.Price, b.Price) }

// narrowed returns a trial whose new nodes keep only the offerings within some
// percent of their first, and as many more as they must have. It reports false if a spot node has too few.
func (d *decision) narrowed(t *trial, percent v1alpha1.Price) (*trial, bool) {
	narrowed, isEnough := *t, true
	narrowed.plan.NewNodes = slices.Clone(t.plan.NewNodes)
	// A move that ends with fewer nodes cannot be repeated for ever.
	chasesSpot := len(t.plan.NewNodes) >= len(t.nodes) &&
		slices.ContainsFunc(t.nodes, func(node *candidate) bool { return node.Claim.Status.CapacityType == v1alpha1.CapacityTypeSpot })
	for i, bought := range t.plan.NewNodes {
		pool, best := d.poolNamed(bought.Pool.Name), bought.Offerings[0]
		wanted := pool.requirements
		if best.CapacityType == v1alpha1.CapacityTypeSpot {
			wanted = append(slices.Clone(wanted), v1alpha1.Requirement{Key: corev1.LabelInstanceTypeStable, MinValues: minSpotTypes})
		}
		ceiling := best.Price + best.Price*percent/100
		for _, requirement := range wanted {
			price, values := pool.priceOfValues(bought.Offerings, requirement)
			ceiling = max(ceiling, price)
			isEnough = isEnough && (!chasesSpot || requirement.Key != corev1.LabelInstanceTypeStable || values >= int(requirement.MinValues))
		}
		narrowed.plan.NewNodes[i].Offerings = slices.DeleteFunc(slices.Clone(bought.Offerings), func(o v1alpha1.ClaimOffering) bool { return o.Price > ceiling })
	}
	return &narrowed, isEnough
}

// priceOfValues returns the lowest price up to which the offerings have a requirement's minValues, or as many as there are.
func (p *pool) priceOfValues(offerings []v1alpha1.ClaimOffering, requirement v1alpha1.Requirement) (price v1alpha1.Price, values int) {
	if requirement.MinValues <= 1 {
		return 0, 1
	}
	seen := sets.Set[string]{}
	for _, offering := range slices.SortedStableFunc(slices.Values(offerings), byPrice) {
		if value := p.InstanceTypes.Labels(offering)[requirement.Key]; seen.Len() < int(requirement.MinValues) && !seen.Has(value) {
			seen.Insert(value)
			price = offering.Price
		}
	}
	return price, seen.Len()
}

// describe says what a move does, why, what it saves and how many pods it evicts.
func describe(move Move, nodes []*candidate, note string) string {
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
	case nodes[0].due:
		action += ", since " + nodes[0].why
	}
	money := fmt.Sprintf("saves %s an hour", printing.Hourly(move.Saving))
	switch {
	case move.Forced:
		money = note + ", so it is drained with no replacement waiting"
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
