package planner

import (
	"math"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// credit is a budget that pays for some options, at their list prices. Unlike a limit it forbids nothing: what it
// does not cover is paid for on top.
type credit struct {
	source  *v1alpha1.Commitment
	options options.Set
	budget  int
	// forgone is what each dollar of it would save if it were left to the pods that are about to come.
	forgone float64
}

// readCredits takes them in the order in which they are spent.
func (r *run) readCredits(unused []*v1alpha1.Commitment) {
	for _, source := range unused {
		if paidFor := r.market.CoveredBy(source); !paidFor.Empty() {
			r.credits = append(r.credits, credit{source, paidFor, len(r.whole), r.worthToGrowth(source, paidFor)})
			r.whole = append(r.whole, int64(source.Spec.HourlyListCost))
		}
	}
}

// worthToGrowth is zero unless growth is about to use up a commitment. If it is, pods that suit the commitment's types
// badly would take room from more that suit them well.
func (r *run) worthToGrowth(unused *v1alpha1.Commitment, paidFor options.Set) float64 {
	// Such a pod could not move onto the commitment if the growth stopped short.
	if slices.ContainsFunc(r.classes, func(c *class) bool { return mayKeepItsNode(c.pods[0]) }) {
		return 0
	}
	var within, without float64
	for i, pool := range r.pools {
		if pool.Trend.Influx == 0 {
			continue
		}
		own := r.market.InStock.OnLines(func(line *options.Line) bool { return line.Pool == i })
		typical, pods := r.vectorOf(pool.Trend.Typical), float64(pool.Trend.Influx)
		if covered := r.costOfEach(typical, own.And(paidFor)); !math.IsInf(covered, 1) {
			within, without = within+pods*covered, without+pods*r.costOfEach(typical, own)
		}
	}
	if within <= float64(unused.Spec.HourlyListCost) {
		return 0
	}
	// Pods that exist come first when they suit it nearly as well.
	return without / within / snapshot.GrowthPremium
}

// costWith is what an option counts for when the credit pays for so much of it.
func (c credit) costWith(o options.NodeOption, covered v1alpha1.Price) v1alpha1.Price {
	return o.CostOnTop(covered) + v1alpha1.Price(c.forgone*float64(o.Cost()-o.CostOnTop(covered)))
}

// creditDraws returns what an option would take from the credits as they stand, and the sum of that.
func (r *run) creditDraws(o options.NodeOption) (draws []packing.Draw, covered v1alpha1.Price) {
	for _, c := range r.credits {
		if amount := min(r.left[c.budget], int64(o.ListPrice()-covered)); amount > 0 && c.options.Has(o) {
			draws, covered = append(draws, packing.Draw{Budget: c.budget, Amount: amount}), covered+v1alpha1.Price(amount)
		}
	}
	return draws, covered
}

// isPaidFor reports whether what is left of the credits covers an option in full.
func (r *run) isPaidFor(o options.NodeOption) bool {
	_, covered := r.creditDraws(o)
	return covered == o.ListPrice()
}

// spend pays for an option from the credits, as far as they go.
func (r *run) spend(o options.NodeOption) []packing.Draw {
	draws, _ := r.creditDraws(o)
	packing.Charge(draws, r.left, 1)
	return draws
}

// drawOn makes an option's shape one that a credit pays for, in part if too little of it is left.
func (r *run) drawOn(c credit, o options.NodeOption, s *packing.Shape) {
	amount := min(r.left[c.budget], int64(o.ListPrice()))
	s.Price = c.costWith(o, v1alpha1.Price(amount)).Dollars() + s.Worth*prepaidDiscount
	s.Draws = append(s.Draws, packing.Draw{Budget: c.budget, Amount: amount})
}

// creditOf returns the first credit that some draws spend, or nil.
func (r *run) creditOf(draws []packing.Draw) *credit {
	if len(draws) == 0 {
		return nil
	}
	return &r.credits[slices.IndexFunc(r.credits, func(c credit) bool { return c.budget == draws[0].Budget })]
}

// keepingCredit returns those of some options that the same credit would pay for.
func (r *run) keepingCredit(among options.Set, spent []packing.Draw) options.Set {
	if c := r.creditOf(spent); c != nil {
		return among.And(c.options)
	}
	return among
}

// spendRest gives what the packer has left of the credits, which is less than a node, to the nodes that gain by it.
func (r *run) spendRest(settled []*scope) {
	for _, c := range r.credits {
		for gained := true; gained && r.left[c.budget] > 0; {
			gained = r.retypeOne(c, settled)
		}
	}
}

// retypeOne gives one node that is paid for in full the option of a credit that saves the most, if any does.
func (r *run) retypeOne(c credit, settled []*scope) bool {
	var best *node
	var bestOption options.NodeOption
	var most v1alpha1.Price
	for _, n := range r.planned() {
		if len(n.spent) > 0 || needsPeers(n.option) || n.option.Offering.ReservationID != "" {
			continue
		}
		used, blocks := r.used(n), r.blocksOf(n)
		packing.Charge(r.draws(n.option, blocks), r.left, -1)
		for o := range r.substitutesAmong(c.options.OnLines(n.option.IsBeside), n, settled).And(r.inZone(n.option.Offering.Zone)).All() {
			_, covered := r.creditDraws(o)
			if saving := n.option.Cost() - c.costWith(o, covered); saving > most && !needsPeers(o) && r.rooms.Of(o).Holds(used) &&
				isAlternative(o, n.option) && packing.Affordable(r.draws(o, blocks), r.left) && r.couldStandIn(n, o) {
				best, bestOption, most = n, o, saving
			}
		}
		packing.Charge(r.draws(n.option, blocks), r.left, 1)
	}
	if best != nil {
		r.retype(best, bestOption)
		r.account()
	}
	return best != nil
}
