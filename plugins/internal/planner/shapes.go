package planner

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// shape is an option as the packer may fill it: no further than its peers, if it has any, could be filled too.
type shape struct {
	option options.NodeOption
	room   packing.Vector
	peers  options.Set
}

const (
	// spotPools is how many pairs of type and zone a spot claim should offer, so that EC2 can choose a deep one.
	spotPools = 10
	// nearPrice is how much dearer than the planned offering an alternative may be, and stretchedPrice to reach spotPools.
	nearPrice, stretchedPrice = 1.25, 1.5
	// nearRoom is the least part of an option's room that a peer of its size has.
	nearRoom = 0.85
	// lonelySpot is how much dearer a spot option is taken to be without enough peers.
	lonelySpot = 1.2
	// prepaidDiscount keeps the order of sizes among options that are paid for already.
	prepaidDiscount = 1e-4
)

// optionGroup is options that the same parts may have. Its reach is all that those parts may have in common.
type optionGroup struct {
	options, reach options.Set
}

// offerShapes gives a problem its groups and shapes, from the options that each item may have.
func (r *run) offerShapes(problem *packing.Problem, tiers []options.Set, blocks string) []shape {
	groups := []optionGroup{{r.market.All, r.market.All}}
	var anyTier options.Set
	var distinct []options.Set
	tierOf := make([]int, len(tiers))
	for i, tier := range tiers {
		tierOf[i] = slices.IndexFunc(distinct, func(s options.Set) bool { return s.Within(tier) && tier.Within(s) })
		if tierOf[i] >= 0 {
			continue
		}
		tierOf[i], distinct, anyTier = len(distinct), append(distinct, tier), anyTier.Or(tier)
		var divided []optionGroup
		for _, g := range groups {
			if g.options.Meets(tier) {
				divided = append(divided, optionGroup{g.options.And(tier), g.reach.And(tier)})
			}
			if !g.options.Within(tier) {
				divided = append(divided, optionGroup{g.options.Without(tier), g.reach})
			}
		}
		groups = divided
	}
	groups = slices.DeleteFunc(groups, func(g optionGroup) bool { return !g.options.Meets(anyTier) })
	slices.SortFunc(groups, func(a, b optionGroup) int { return options.Compare(a.options.Cheapest(), b.options.Cheapest()) })
	problem.Groups = len(groups)

	totals := make([]packing.Vector, len(groups))
	for g := range totals {
		totals[g] = make(packing.Vector, r.dimensions.Len())
	}
	groupsOf := make([]bitset.Bits, len(distinct))
	for i, tier := range distinct {
		groupsOf[i] = bitset.Of(len(groups), func(g int) bool { return groups[g].options.Meets(tier) })
	}
	for i := range problem.Items {
		item := &problem.Items[i]
		item.Groups = groupsOf[tierOf[i]]
		for g := range item.Groups.All() {
			totals[g].Add(item.Size, item.Count)
		}
	}

	var shapes []shape
	for g, group := range groups {
		offer := func(s shape, markup float64) {
			price, worth := r.prices(s.option)
			shapes = append(shapes, s)
			problem.Shapes = append(problem.Shapes, packing.Shape{
				Group: g, Room: s.room, Price: price * markup, Worth: worth * markup, Draws: r.charge(s.option, s.peers, blocks),
			})
		}
		for _, option := range r.frontier(group.options, totals[g], blocks) {
			alone := shape{option: option, room: r.rooms.Of(option)}
			if !isSpot(option) && !needsPeers(option) {
				offer(alone, 1)
				continue
			}
			withPeers, ok := r.findPeers(option, group.reach, totals[g])
			if ok {
				offer(withPeers, 1)
			}
			if !needsPeers(option) && (!ok || !withPeers.room.Holds(useful(alone.room, totals[g]))) {
				offer(alone, lonelySpot)
			}
		}
		for _, c := range r.credits {
			if r.left[c.budget] == 0 || r.sparesLimits {
				continue
			}
			// An option that a credit pays for is a shape of its own, which draws on it. The plain one serves after that.
			for _, option := range r.frontier(group.options.And(c.options), totals[g], blocks) {
				paidFor, ok := shape{option: option, room: r.rooms.Of(option)}, true
				if needsPeers(option) {
					paidFor, ok = r.findPeers(option, group.reach, totals[g])
				}
				if ok {
					offer(paidFor, 1)
					r.drawOn(c, option, &problem.Shapes[len(problem.Shapes)-1])
				}
			}
		}
	}
	return shapes
}

// prices returns what an option costs the packer, and what it would cost without a reservation.
func (r *run) prices(o options.NodeOption) (price, worth float64) {
	const leastPrice = 1e-6
	price = max(leastPrice, o.Cost().Dollars())
	if o.Offering.CapacityType != v1alpha1.CapacityTypeReserved {
		return price, price
	}
	// Without an on-demand price, a CPU is taken to cost what they commonly do.
	const dollarsPerMilliCPU = 0.05 / 1000
	worth = max(leastPrice, dollarsPerMilliCPU*float64(bulk(r.rooms.Of(o))))
	for _, other := range o.Type.Offerings {
		if other.CapacityType == v1alpha1.CapacityTypeOnDemand && other.Price > 0 {
			worth = other.Price.Dollars()
		}
	}
	return price + worth*prepaidDiscount, price + worth
}

// useful returns the part of some room that a demand could fill.
func useful(room, total packing.Vector) packing.Vector {
	capped := make(packing.Vector, len(room))
	for i := range room {
		capped[i] = min(room[i], total[i])
	}
	return capped
}

// frontier returns the options that no cheaper one matches in useful room and in thrift with the budgets.
func (r *run) frontier(among options.Set, total packing.Vector, blocks string) []options.NodeOption {
	var candidates []options.NodeOption
	for _, line := range among.Lines() {
		byCost := line.All()
		if len(r.blocks) == 0 && !line.Meets(r.market.Reserved) {
			// A type's dearer offerings then have the same room, and draw no less.
			byCost = line.Types()
		}
		candidates = append(candidates, r.undominated(byCost, true, total, blocks)...)
	}
	slices.SortFunc(candidates, options.Compare)
	return r.undominated(slices.Values(candidates), false, total, blocks)
}

// undominated is frontier for options that come in order of cost. In one line, none beats the first that holds all.
func (r *run) undominated(
	byCost iter.Seq[options.NodeOption], isLine bool, total packing.Vector, blocks string,
) (kept []options.NodeOption) {
	var keptDraws [][]packing.Draw
	var draws []packing.Draw
	room := make(packing.Vector, len(total))
	for o := range byCost {
		for d, amount := range r.rooms.Of(o) {
			room[d] = min(amount, total[d])
		}
		draws = r.appendDraws(draws[:0], o, blocks)
		dominated := room[options.Pods] < 1 || slices.Min(room) < 0
		for i := len(kept) - 1; i >= 0 && !dominated; i-- {
			// One that needs peers may turn out to have none, so it stands in for no other line's.
			other := kept[i]
			dominated = r.rooms.Of(other).Holds(room) && packing.Within(keptDraws[i], draws) &&
				(!needsPeers(other) || other.Line == o.Line) &&
				(o.Offering.ReservationID == "" || other.Type == o.Type && other.Pool == o.Pool && other.Daemons == o.Daemons)
		}
		if dominated {
			continue
		}
		kept, keptDraws = append(kept, o), append(keptDraws, slices.Clone(draws))
		if isLine && len(draws) == 0 && room.Holds(total) {
			break
		}
	}
	return kept
}

func isSpot(o options.NodeOption) bool { return o.Offering.CapacityType == v1alpha1.CapacityTypeSpot }

// needsPeers reports whether a claim for an option is valid only with alternatives.
func needsPeers(o options.NodeOption) bool { return len(o.MinValues) > 0 }

type peer struct {
	option options.NodeOption
	// cover is the part of the option's room that the peer has, in its scarcest resource.
	cover float64
	// far is 0 for a peer of about the option's size and price, and 1 for one that only minValues may need.
	far int
}

// findPeers chooses alternatives for an option that take the least from its
// room: those that minValues needs, and for spot enough near its price. It
// returns false if minValues cannot be met or, without that, the spot peers are too few.
func (r *run) findPeers(option options.NodeOption, reach options.Set, total packing.Vector) (shape, bool) {
	wanted := useful(r.rooms.Of(option), total)
	candidates := r.sparePeers[:0]
	for other := range reach.And(option.Options).All() {
		affordable := float64(other.Cost()) <= stretchedPrice*float64(option.Cost())
		if !affordable && !needsPeers(option) {
			break
		}
		cover := 1.0
		for d, amount := range r.rooms.Of(other) {
			if amount < wanted[d] {
				cover = min(cover, float64(amount)/float64(max(1, wanted[d])))
			}
		}
		switch {
		case other == option:
		case affordable && cover >= nearRoom && isAlternative(other, option):
			candidates = append(candidates, peer{other, cover, 0})
		case cover > 0 && needsPeers(option):
			candidates = append(candidates, peer{other, cover, 1})
		}
	}
	r.sparePeers = candidates
	slices.SortStableFunc(candidates, func(a, b peer) int { return cmp.Or(a.far-b.far, cmp.Compare(b.cover, a.cover)) })

	s := shape{option: option, room: slices.Clone(r.rooms.Of(option))}
	variety := newVariety(option)
	peers := make([]options.NodeOption, 0, spotPools)
	for _, candidate := range candidates {
		if variety.add(candidate.option) || isSpot(option) && len(peers)+1 < spotPools && candidate.far == 0 {
			peers, s.room = append(peers, candidate.option), useful(s.room, r.rooms.Of(candidate.option))
		}
	}
	if s.peers = options.Of(peers...); needsPeers(option) {
		return s, variety.lacking() == nil
	}
	return s, len(peers)+1 >= spotPools
}

// isAlternative reports whether an option may stand in for another of its line without a reason such as minValues.
func isAlternative(o, planned options.NodeOption) bool {
	return (!o.Accelerated || planned.Accelerated) && (!o.Metal || planned.Metal)
}

// variety counts the values that some options have for their pool's minValues.
type variety struct {
	requirements []v1alpha1.Requirement
	values       []sets.Set[string]
}

func newVariety(first options.NodeOption) variety {
	v := variety{requirements: first.MinValues}
	for range v.requirements {
		v.values = append(v.values, sets.New[string]())
	}
	v.add(first)
	return v
}

// add counts an option, and reports whether it brought a value that was lacking.
func (v variety) add(option options.NodeOption) bool {
	helped := false
	for i, requirement := range v.requirements {
		if value, ok := option.Label(requirement.Key); ok && len(v.values[i]) < int(requirement.MinValues) && !v.values[i].Has(value) {
			v.values[i].Insert(value)
			helped = true
		}
	}
	return helped
}

// lacking returns a requirement with too few values, holding those found in place of its own, or nil.
func (v variety) lacking() *v1alpha1.Requirement {
	for i, requirement := range v.requirements {
		if len(v.values[i]) < int(requirement.MinValues) {
			requirement.Values = sets.List(v.values[i])
			return &requirement
		}
	}
	return nil
}
