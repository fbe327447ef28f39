package packing

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
)

// itemKind is the items of one size that the same shapes may hold. The search
// chooses among kinds, of which there are far fewer than items.
type itemKind struct {
	size   Vector
	amount []float64
	groups bitset.Bits
	// boost multiplies the value while budgets are short.
	boost float64
	// fair is the price of one at the market's rates, and value what the search now takes it to be worth.
	fair, value float64
	// lots are those still to pack, the one that needs the most bins first.
	lots []*lot
	left int

	// orderedAt is the purchase after which lots was last put in order.
	orderedAt int
	// paid and sold sum up what the kind has cost in a plan.
	paid, sold float64
}

// lot is one item that has shares, or all the items of a kind that have none.
type lot struct {
	kind   *itemKind
	items  []int
	shares []Share
	left   int
	// taken counts those in the bin being filled.
	taken int
}

type take struct {
	lot   *lot
	count int
}

type bin struct {
	shape int
	takes []take
	// waste orders bins for repacking, and is zero until worked out.
	waste float64
}

type solver struct {
	Problem
	ctx    context.Context
	random *rand.Rand
	demand []take
	// count is the demand's size, and estimate its cost at market rates.
	count    int
	estimate float64
	groups   []shapeGroup
	// kinds are those of the demand being packed, which may be a part of the whole.
	kinds []*itemKind
	// counted is what the unpacked items add to each counter.
	counted []int
	// whole is the budgets before any purchase.
	whole []int64
	// scarce marks the budgets that have refused a bin, and surcharge is what a whole such budget is taken to cost.
	scarce    []bool
	surcharge float64
	// work counts steps, so that the search ends at the same point on every machine.
	work int
	// purchases tells a group that it is out of date.
	purchases int

	filler
	// leading is the content of the best trial since the last purchase.
	leading []take
	trials  []rating
	queue   []*rating
}

// Pack returns bins that hold as much as the budgets allow, for as little as it
// can find. The same problem gives the same bins, unless ctx ends.
func Pack(ctx context.Context, problem Problem) []Bin {
	s := &solver{Problem: problem, ctx: ctx, whole: problem.Budgets, random: rand.New(rand.NewPCG(1, 1))}
	s.Budgets = slices.Clone(problem.Budgets)
	s.scarce = make([]bool, len(s.Budgets))
	s.groups = make([]shapeGroup, problem.Groups)
	for i, shape := range s.Shapes {
		s.groups[shape.Group].shapes = append(s.groups[shape.Group].shapes, i)
	}
	for i := range s.groups {
		slices.SortStableFunc(s.groups[i].shapes, func(a, b int) int { return cmp.Compare(s.Shapes[a].Price, s.Shapes[b].Price) })
	}
	s.gather()
	if len(s.demand) == 0 {
		return nil
	}
	s.appraise()
	return s.itemise(s.search())
}

// gather sorts the items into kinds and lots, leaving out those that no shape holds.
func (s *solver) gather() {
	kinds := map[string]*itemKind{}
	plain := map[*itemKind]int{}
	var key []byte
	for i, item := range s.Items {
		key = binary.AppendVarint(item.Groups.AppendKey(item.Size.AppendKey(key[:0])), int64(item.Rank))
		k, known := kinds[string(key)]
		if !known {
			k = s.newKind(item)
			kinds[string(key)] = k
		}
		if k == nil || item.Count == 0 {
			continue
		}
		for _, share := range item.Shares {
			s.counted = append(s.counted, make([]int, max(0, share.Counter+1-len(s.counted)))...)
		}
		at, merges := plain[k]
		if !merges || len(item.Shares) > 0 {
			at = len(s.demand)
			s.demand = append(s.demand, take{lot: &lot{kind: k, shares: item.Shares}})
		}
		if len(item.Shares) == 0 {
			plain[k] = at
		}
		s.demand[at].lot.items = append(s.demand[at].lot.items, i)
		s.demand[at].count += item.Count
	}
}

func (s *solver) newKind(item Item) *itemKind {
	// A rank outweighs any difference in value for money. The top ranks merge before a float overflows.
	const rankFactor, ranks = 1 << 10, 64
	k := &itemKind{size: item.Size, groups: item.Groups, boost: math.Pow(rankFactor, float64(min(item.Rank, ranks)))}
	for _, amount := range item.Size {
		k.amount = append(k.amount, float64(amount))
	}
	for g := range item.Groups.All() {
		for _, i := range s.groups[g].shapes {
			if s.Shapes[i].Room.Holds(item.Size) {
				return k
			}
		}
	}
	return nil
}

// load makes demand what is left to pack.
func (s *solver) load(demand []take) {
	for _, k := range s.kinds {
		for _, l := range k.lots {
			l.left = 0
		}
		k.lots, k.left = k.lots[:0], 0
	}
	s.kinds = s.kinds[:0]
	clear(s.counted)
	for _, t := range demand {
		k := t.lot.kind
		if k.left == 0 {
			s.kinds = append(s.kinds, k)
		}
		if t.lot.left == 0 {
			k.lots = append(k.lots, t.lot)
		}
		s.adjust(t.lot, t.count)
	}
	for g := range s.groups {
		s.groups[g].kinds = s.groups[g].kinds[:0]
	}
	for _, k := range s.kinds {
		s.order(k)
		for g := range k.groups.All() {
			s.groups[g].kinds = append(s.groups[g].kinds, k)
		}
	}
	s.purchases++
	s.work += len(demand)
}

func (s *solver) adjust(l *lot, count int) {
	l.left += count
	l.kind.left += count
	for _, share := range l.shares {
		s.counted[share.Counter] += share.Adds * count
	}
}

// order drops a kind's used-up lots, and puts first those that need the most bins.
func (s *solver) order(k *itemKind) {
	k.lots = slices.DeleteFunc(k.lots, func(l *lot) bool { return l.left == 0 })
	slices.SortStableFunc(k.lots, func(a, b *lot) int { return s.binsNeeded(b) - s.binsNeeded(a) })
	s.work += len(k.lots)
}

// binsNeeded is how many bins the counters of a lot call for, whatever their size.
func (s *solver) binsNeeded(l *lot) int {
	needed := 0
	for _, share := range l.shares {
		if share.Adds > 0 && share.Ceiling != Unlimited {
			needed = max(needed, (s.counted[share.Counter]+share.Ceiling-1)/max(share.Ceiling, 1))
		}
	}
	return needed
}

// itemise turns lots back into items. The items of one lot are interchangeable,
// so each is dealt over the lot's bins.
func (s *solver) itemise(bins []bin) []Bin {
	type slot struct {
		bin      int
		position float64
	}
	slots := map[*lot][]slot{}
	result := make([]Bin, len(bins))
	for b, packed := range bins {
		result[b].Shape = packed.shape
		for _, t := range packed.takes {
			if len(t.lot.items) == 1 {
				result[b].Content = Put(result[b].Content, t.lot.items[0], t.count)
				continue
			}
			// Offsets that differ by bin keep the bins with few slots from bunching.
			_, offset := math.Modf(float64(b+1) * math.Phi)
			for i := range t.count {
				slots[t.lot] = append(slots[t.lot], slot{b, (float64(i) + offset) / float64(t.count)})
			}
		}
	}
	for _, whole := range s.demand {
		free := slots[whole.lot]
		slices.SortFunc(free, func(a, b slot) int { return cmp.Or(cmp.Compare(a.position, b.position), a.bin-b.bin) })
		for _, item := range whole.lot.items {
			count := min(s.Items[item].Count, len(free))
			for _, slot := range free[:count] {
				result[slot.bin].Content = Put(result[slot.bin].Content, item, 1)
			}
			free = free[count:]
		}
	}
	return result
}

// Put adds so many of an item to a bin's content, or takes them out if count is negative.
func Put(content []Portion, item, count int) []Portion {
	for i := len(content) - 1; i >= 0; i-- {
		if content[i].Item != item {
			continue
		}
		if content[i].Count += count; content[i].Count == 0 {
			return slices.Delete(content, i, i+1)
		}
		return content
	}
	return append(content, Portion{item, count})
}
