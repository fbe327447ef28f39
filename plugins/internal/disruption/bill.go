package disruption

import (
	"cmp"
	"math"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// price is a node's effective price with its pool's nodeCost, whatever commitments cover of it.
func (n *Candidate) price() v1alpha1.Price {
	return n.Billed().Effective + n.pool.NodePool.Spec.NodeCost
}

func (n *Candidate) isStaying() bool { return !n.Leaving && !n.isChosen }

// savingOf returns by how much the whole bill falls when some nodes go and others come, each at the offering that
// choose returns. What a commitment no longer covers saves nothing.
func (d *decision) savingOf(
	nodes []*Candidate, bought []planner.NewNode, choose func(planner.NewNode, snapshot.Prices) snapshot.Billed,
) snapshot.Amount {
	var before, after []snapshot.Billed
	var nodeCosts v1alpha1.Price
	// Without commitments, the nodes that stay cost the same either way.
	for i := 0; len(d.Commitments) > 0 && i < len(d.candidates); i++ {
		if node := d.candidates[i]; node.isStaying() && !slices.Contains(nodes, node) {
			after = append(after, node.Billed())
		}
	}
	before = slices.Clone(after)
	for _, node := range nodes {
		before, nodeCosts = append(before, node.Billed()), nodeCosts+node.pool.NodePool.Spec.NodeCost
	}
	for _, node := range bought {
		after, nodeCosts = append(after, choose(node, d.poolNamed(node.Pool.Name).Prices())), nodeCosts-node.Pool.Spec.NodeCost
	}
	return d.OnTop(before).Minus(d.OnTop(after)).Plus(snapshot.Amount{Paid: nodeCosts, Effective: nodeCosts})
}

// savingWithout returns what removing one node saves.
func (d *decision) savingWithout(node *Candidate) v1alpha1.Price {
	return d.savingOf([]*Candidate{node}, nil, nil).Paid
}

func firstOffering(node planner.NewNode, prices snapshot.Prices) snapshot.Billed {
	return prices.Billed(node.Offerings[0])
}

// worstOffering is the dearest, and one that the node's commitment does not cover if there is any.
func worstOffering(node planner.NewNode, prices snapshot.Prices) snapshot.Billed {
	offerings := node.Offerings
	if node.CoveredBy != nil {
		if uncovered := slices.DeleteFunc(slices.Clone(offerings), func(o v1alpha1.ClaimOffering) bool {
			return commitment.Selects(node.CoveredBy, prices.Billed(o).Instance)
		}); len(uncovered) > 0 {
			offerings = uncovered
		}
	}
	worst := prices.Billed(slices.MaxFunc(offerings, func(a, b v1alpha1.ClaimOffering) int {
		return cmp.Compare(prices.Effective(a), prices.Effective(b))
	}))
	worst.Paid = slices.MaxFunc(offerings, byPrice).Price
	return worst
}

// pledge is a commitment as estimates see it, in list prices.
type pledge struct {
	*v1alpha1.Commitment
	// idle is what no node uses, and excess what it would cover if it were larger.
	idle, excess float64
	// covers has what it absorbs of each node, and reachable, by pool, what its pods could be moved to within it.
	covers    map[*Candidate]float64
	reachable map[*pool]reach
}

// reach is the shapes within a commitment. exchange is the most that a dollar of them would cost without it.
type reach struct {
	shapes   []shape
	exchange float64
}

// readPledges also tells each node how much of it is covered.
func (d *decision) readPledges() (pledges []pledge) {
	if len(d.Commitments) == 0 {
		return nil
	}
	var staying []*Candidate
	var billed []snapshot.Billed
	for _, node := range d.candidates {
		if node.isStaying() {
			staying, billed = append(staying, node), append(billed, node.Billed())
		}
	}
	coverage := d.Cover(billed)
	for _, use := range coverage {
		p := pledge{
			Commitment: use.Commitment, idle: float64(use.Idle()),
			covers: map[*Candidate]float64{}, reachable: map[*pool]reach{},
		}
		for i, node := range staying {
			if node.covered = coverage.Of(i); commitment.Selects(use.Commitment, billed[i].Instance) {
				p.covers[node], p.excess = float64(use.Of[i]), p.excess+float64(billed[i].ListPrice-node.covered)
			}
		}
		pledges = append(pledges, p)
	}
	return pledges
}

// reachOf returns what a node's pods could be moved to within a commitment.
func (d *decision) reachOf(p pledge, node *Candidate) reach {
	within, isKnown := p.reachable[node.pool]
	if !isKnown {
		within = reach{d.reachableShapes(node.pool, node.contents().overhead, p.Commitment), math.SmallestNonzeroFloat64}
		for _, s := range within.shapes {
			within.exchange = max(within.exchange, fairPrice(node.pool.reachable, s.room)/max(s.price, 1))
		}
		p.reachable[node.pool] = within
	}
	return within
}

// worthOf is what a node's pods would cost on full nodes of the best types. As far as a commitment covers the node, that
// is in the commitment's dollars, which may buy less. Pods that suit its types badly waste what others could use.
func (d *decision) worthOf(node *Candidate) float64 {
	all, price := node.contents().all, float64(node.price())
	plain := min(fairPrice(node.pool.reachable, all), price)
	worth := plain
	for _, p := range d.pledges {
		if covered := p.covers[node]; covered > 0 {
			worth += (min(plain/d.reachOf(p, node).exchange, price) - plain) * covered / float64(node.Billed().ListPrice)
		}
	}
	return worth
}

// relief estimates how commitments change what a move saves. lost is the part of the nodes' prices that goes idle
// instead of being saved. credit is what all that is then idle would pay of new nodes for some pods.
func (d *decision) relief(nodes []*Candidate, homeless size) (lost, credit float64) {
	for _, p := range d.pledges {
		freed, excess, list, price := 0.0, p.excess, 0.0, 0.0
		for _, node := range nodes {
			if covered, isSelected := p.covers[node]; isSelected {
				billed := node.Billed()
				freed, excess = freed+covered, excess-float64(billed.ListPrice-node.covered)
				list, price = list+float64(billed.ListPrice), price+float64(billed.Effective)
			}
		}
		if freed = max(freed-excess, 0); freed > 0 {
			lost += freed * price / list
		}
		if homeless == (size{}) || p.idle+freed == 0 {
			continue
		}
		// The commitment takes the pods that suit it, and the rest are paid for.
		shapes := nodes[0].pool.reachable
		whole := fairPrice(shapes, homeless)
		least := whole
		for _, s := range d.reachOf(p, nodes[0]).shapes {
			rest := homeless
			rest.add(s.room, -(p.idle+freed)/max(s.price, 1))
			least = min(least, fairPrice(shapes, rest))
		}
		if !math.IsInf(whole, 1) {
			credit += whole - least
		}
	}
	return lost, credit
}

// withoutCovered returns the nodes of a trial that are paid for, in part at least, on top of the commitments.
func (t *trial) withoutCovered() []*Candidate {
	return slices.DeleteFunc(slices.Clone(t.nodes), func(node *Candidate) bool {
		return node.covered > 0 && node.covered == node.Billed().ListPrice
	})
}
