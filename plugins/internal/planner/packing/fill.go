package packing

import (
	"math"
	"slices"
)

// shapeGroup is the shapes that may hold the same items.
type shapeGroup struct {
	// shapes are in order of price.
	shapes []int
	rates  []float64

	// The rest describes what is left to pack, as of a number of purchases.
	asOf  int
	kinds []*itemKind
	value float64
	// urgent are the lots that need several bins, neediest first.
	urgent []urgentLot
}

type urgentLot struct {
	lot  *lot
	bins int
}

// style is the part of the search's behaviour that varies between rounds.
type style struct {
	// pace caps a bin's value, as a multiple of an even share, while counters
	// call for several more bins. That leaves something to fill those with.
	pace float64
	// focus, from 0 to 1, is how far an item's bulk is that of its scarcest resource alone.
	focus float64
	// stride is the part of a bin's remaining room that one step gives to one kind.
	stride float64
}

// filler is the state of the bin being filled.
type filler struct {
	style
	room       Vector
	inverse    []float64
	counters   counters
	takes      []take
	candidates []takeable
}

// unrolled is how many resources every problem has at least, and the inner loop reads without indirection.
const unrolled = 3

// takeable is a kind that the bin may still take.
type takeable struct {
	amount [unrolled]float64
	appeal float64
	kind   *itemKind
	// cursor is the first of the kind's lots that the bin may still take from.
	cursor int
}

// urgency is the part of the bins to come that a lot must need to be put in first.
const urgency = 0.8

// window is how many kinds one step chooses among.
const window = 96

func (s *solver) refresh(g *shapeGroup) {
	if g.asOf == s.purchases {
		return
	}
	g.asOf, g.value, g.urgent = s.purchases, 0, g.urgent[:0]
	g.kinds = slices.DeleteFunc(g.kinds, func(k *itemKind) bool { return k.left == 0 })
	most := 0
	for _, k := range g.kinds {
		g.value += k.value * float64(k.left)
		most = max(most, s.binsNeeded(k.lots[0]))
	}
	for _, k := range g.kinds {
		for _, l := range k.lots {
			bins := s.binsNeeded(l)
			if bins < 2 || float64(bins) < urgency*float64(most) {
				break
			}
			g.urgent = append(g.urgent, urgentLot{l, bins})
		}
	}
	slices.SortStableFunc(g.urgent, func(a, b urgentLot) int { return b.bins - a.bins })
	s.work += 4*len(g.kinds) + 16*len(g.urgent)
}

// fill packs a trial bin of a shape into s.takes, and returns the value that it counts for.
func (s *solver) fill(shape *Shape) float64 {
	g := &s.groups[shape.Group]
	s.refresh(g)
	s.room, s.takes = append(s.room[:0], shape.Room...), s.takes[:0]
	s.inverse = slices.Grow(s.inverse[:0], len(s.room))[:len(s.room)]
	s.counters.reset()

	ceiling := math.Inf(1)
	if len(g.urgent) > 0 {
		needed := float64(g.urgent[0].bins)
		ceiling = s.pace * g.value / needed
		s.takeUrgent(g, max(needed, g.value/shape.Worth))
	}
	samples := (len(g.kinds) + window - 1) / window
	for first := range samples {
		s.candidates = s.candidates[:0]
		for i := first; i < len(g.kinds); i += samples {
			k := g.kinds[i]
			s.candidates = append(s.candidates, takeable{amount: [unrolled]float64(k.amount), appeal: s.appeal(k), kind: k})
		}
		s.takeBest()
	}

	value, boosted := 0.0, 0.0
	for i := range s.takes {
		t := &s.takes[i]
		t.count, t.lot.taken = t.lot.taken, 0
		value += t.lot.kind.value * float64(t.count)
		boosted += s.appeal(t.lot.kind) * float64(t.count)
	}
	s.work += 2*len(g.kinds) + 4*len(s.takes) + 16
	if value > ceiling {
		return boosted * ceiling / value
	}
	return boosted
}

func (s *solver) appeal(k *itemKind) float64 {
	if s.surcharge > 0 {
		return k.value * k.boost
	}
	return k.value
}

// takeUrgent gives the bin its share of the lots that must be in nearly every one of the bins to come.
func (s *solver) takeUrgent(g *shapeGroup, binsToCome float64) {
	if s.surcharge > 0 && slices.ContainsFunc(g.kinds, func(k *itemKind) bool { return k.boost > g.urgent[0].lot.kind.boost }) {
		return
	}
	for _, urgent := range g.urgent {
		if float64(urgent.bins) < urgency*binsToCome {
			break
		}
		share := int(math.Ceil(float64(urgent.lot.left) / binsToCome))
		s.takeFrom(urgent.lot, min(share, s.room.Times(urgent.lot.kind.size)))
		s.work += 4
	}
}

// takeBest fills the bin from the candidates, by value over bulk. Bulk is
// measured against the room that is left, so the mix follows the bin's proportions.
func (s *solver) takeBest() {
	for {
		best, share := s.best()
		if best == nil {
			return
		}
		k := best.kind
		for wanted := max(1, int(min(s.stride/share, Unlimited))); wanted > 0 && best.cursor < len(k.lots); s.work += 4 {
			l := k.lots[best.cursor]
			if wanted -= s.takeFrom(l, wanted); wanted > 0 || l.taken == l.left {
				best.cursor++
			}
		}
		if best.cursor == len(k.lots) {
			last := len(s.candidates) - 1
			*best, s.candidates = s.candidates[last], s.candidates[:last]
		}
	}
}

// best returns the candidate to take next, and the largest share that one takes of any resource left.
// It drops those that no longer fit. Most of the search's time is spent here.
func (s *solver) best() (best *takeable, share float64) {
	inverse, candidates, focus := s.inverse, s.candidates, s.focus
	for d, amount := range s.room {
		inverse[d] = 1 / max(float64(amount), 0.5)
	}
	first, rest := [unrolled]float64(inverse), inverse[unrolled:]
	bestAppeal, bestBulk := -1.0, 1.0
	s.work += len(candidates) + 4
	for i := 0; i < len(candidates); i++ {
		c := &candidates[i]
		a, b, d := c.amount[0]*first[0], c.amount[1]*first[1], c.amount[2]*first[2]
		most, sum := max(a, b, d), a+b+d
		for r, factor := range rest {
			part := c.kind.amount[unrolled+r] * factor
			most, sum = max(most, part), sum+part
		}
		if most > 0.999 && (most > 1.001 || !s.room.Holds(c.kind.size)) {
			last := len(candidates) - 1
			*c, candidates = candidates[last], candidates[:last]
			i--
			continue
		}
		if bulk := sum + focus*(most-sum); c.appeal*bestBulk > bestAppeal*bulk || best == nil {
			best, bestAppeal, bestBulk, share = c, c.appeal, bulk, most
		}
	}
	s.candidates = candidates
	return best, share
}

// takeFrom puts up to so many of a lot in the bin, which has the room, and returns how many.
func (s *solver) takeFrom(l *lot, wanted int) int {
	count := min(wanted, l.left-l.taken, s.counters.room(l.shares))
	if count <= 0 {
		return 0
	}
	if l.taken == 0 {
		s.takes = append(s.takes, take{lot: l})
	}
	l.taken += count
	s.counters.add(l.shares, count)
	s.room.Add(l.kind.size, -count)
	return count
}
