package packing

import (
	"math"
	"slices"
)

// plan is one way to pack some demand.
type plan struct {
	bins []bin
	cost float64
	// unpacked is the value, boosted by rank, of what the budgets left out.
	unpacked float64
}

const tolerance = 1e-9

// beats prefers the plan that packs more, then the cheaper, then the one with fewer bins.
func (p plan) beats(other plan) bool {
	if math.Abs(p.unpacked-other.unpacked) > 1e-13*other.unpacked {
		return p.unpacked < other.unpacked
	}
	if math.Abs(p.cost-other.cost) > tolerance*other.cost {
		return p.cost < other.cost
	}
	return len(p.bins) < len(other.bins)
}

// rating is a shape's value for money when last filled. It only falls as items
// are packed, so a stale trial need not be filled again until it leads.
type rating struct {
	shape int
	score float64
}

func (t *rating) before(other *rating) bool {
	if t.score != other.score {
		return t.score > other.score
	}
	return t.shape < other.shape
}

// pack makes one plan for the demand by buying, again and again, the trial bin
// with the best value for money. It leaves the budgets as it found them.
func (s *solver) pack(demand []take) plan {
	// A stale trial must look this much better than the leader to be filled again.
	const haste = 0.003
	s.load(demand)
	queue := s.firstTrials()
	var result plan
	var leader *rating
	for queue.Len() > 0 && s.ctx.Err() == nil {
		best := queue.Top()
		shape := &s.Shapes[best.shape]
		switch {
		case leader != nil && leader.score*(1+haste) >= best.score:
			result.bins, leader = s.buy(result.bins, leader), nil
			continue
		case !s.affords(shape):
			best.score = 0
		default:
			best.score = s.fill(shape) / s.outlay(shape)
			if best.score > 0 && (leader == nil || best.before(leader)) {
				leader, s.takes, s.leading = best, s.leading, s.takes
			}
		}
		if best.score == 0 {
			queue.Pop()
		} else {
			queue.Sink()
		}
	}
	for _, k := range s.kinds {
		result.unpacked += k.fair * k.boost * float64(k.left)
	}
	for i := range result.bins {
		s.downsize(&result.bins[i])
	}
	result.cost = s.cost(result.bins)
	s.charge(result.bins, -1)
	return result
}

// firstTrials scores each shape with a hopeful estimate, so that overpriced shapes are never filled.
func (s *solver) firstTrials() *Heap[*rating] {
	// A well-filled bin may be worth a little more than its room at market rates.
	const optimism = 1.05
	queue := s.queue[:0]
	s.trials = slices.Grow(s.trials[:0], len(s.Shapes))[:len(s.Shapes)]
	for i := range s.groups {
		g := &s.groups[i]
		if len(g.kinds) == 0 {
			continue
		}
		total, atRates := 0.0, 0.0
		for _, k := range g.kinds {
			total += s.appeal(k) * float64(k.left)
			atRates += dot(g.rates, k.amount) * float64(k.left)
		}
		markup := optimism * total / atRates
		for _, shape := range g.shapes {
			room, most := 0.0, total
			for d, amount := range s.Shapes[shape].Room {
				room += g.rates[d] * float64(amount)
			}
			if s.surcharge == 0 && room > 0 && atRates > 0 {
				most = min(most, room*markup)
			}
			s.trials[shape] = rating{shape: shape, score: most / s.outlay(&s.Shapes[shape])}
			queue = append(queue, &s.trials[shape])
		}
	}
	s.queue = queue
	s.work += 4 * len(queue)
	return NewHeap(queue, (*rating).before)
}

func (s *solver) affords(shape *Shape) bool {
	affords := true
	for _, draw := range shape.Draws {
		if draw.Amount > s.Budgets[draw.Budget] {
			s.scarce[draw.Budget], affords = true, false
		}
	}
	return affords
}

// outlay is a shape's price with a surcharge for the scarce budgets, and a
// trifle that favours one large bin over two small ones.
func (s *solver) outlay(shape *Shape) float64 {
	outlay := shape.Price + 1e-7
	for _, draw := range shape.Draws {
		if s.surcharge > 0 && s.scarce[draw.Budget] {
			outlay += s.surcharge * float64(draw.Amount) / float64(max(s.whole[draw.Budget], 1))
		}
	}
	return outlay
}

// buy takes the bin of the leading trial, several times over while there is plenty.
func (s *solver) buy(bins []bin, t *rating) []bin {
	shape := &s.Shapes[t.shape]
	times := Unlimited
	for _, taken := range s.leading {
		times = min(times, taken.lot.left/taken.count)
	}
	if len(s.groups[shape.Group].urgent) > 0 {
		times /= 8
	}
	for _, draw := range shape.Draws {
		times = int(min(int64(times), s.Budgets[draw.Budget]/max(draw.Amount, 1)/8))
	}
	times = max(1, times)
	takes := slices.Clone(s.leading)
	for range times {
		bins = append(bins, bin{shape: t.shape, takes: takes})
	}
	Charge(shape.Draws, s.Budgets, times)
	for _, taken := range takes {
		s.adjust(taken.lot, -taken.count*times)
	}
	s.purchases++
	for _, taken := range takes {
		if k := taken.lot.kind; k.orderedAt != s.purchases {
			k.orderedAt = s.purchases
			s.order(k)
		}
	}
	return bins
}

// downsize gives a bin the cheapest shape of its group that holds its content.
func (s *solver) downsize(b *bin) {
	old := &s.Shapes[b.shape]
	used := s.room
	clear(used)
	for _, t := range b.takes {
		used.Add(t.lot.kind.size, t.count)
	}
	Charge(old.Draws, s.Budgets, -1)
	for _, i := range s.groups[old.Group].shapes {
		shape := &s.Shapes[i]
		if shape.Price >= old.Price {
			break
		}
		if shape.Room.Holds(used) && Affordable(shape.Draws, s.Budgets) {
			b.shape = i
			break
		}
	}
	Charge(s.Shapes[b.shape].Draws, s.Budgets, 1)
	s.work += len(b.takes) + len(s.groups[old.Group].shapes)/4
}

func (s *solver) cost(bins []bin) float64 {
	cost := 0.0
	for _, b := range bins {
		cost += s.Shapes[b.shape].Price
	}
	return cost
}

func (s *solver) charge(bins []bin, times int) {
	for _, b := range bins {
		Charge(s.Shapes[b.shape].Draws, s.Budgets, times)
	}
}
