package snapshot

import (
	"cmp"
	"math"
	"slices"
)

// Bids say what an idle commitment is worth to the pods that are about to come. Those that suit its types best get it first.
type Bids []bid

// bid is for so many dollars an hour of the commitment, each of which saves so much.
type bid struct{ dollars, saves float64 }

// Add enters some pods, with the least that each costs on the commitment's types and on any.
func (b *Bids) Add(pods int, within, without float64) {
	if within > 0 && !math.IsInf(within, 1) {
		*b = append(*b, bid{float64(pods) * within, without / within})
		slices.SortStableFunc(*b, func(x, y bid) int { return cmp.Compare(y.saves, x.saves) })
	}
}

// Worth returns what so many dollars would save in all, and what the last of them would.
func (b Bids) Worth(dollars float64) (all, last float64) {
	for _, each := range b {
		if dollars < each.dollars {
			return all + dollars*each.saves, each.saves
		}
		all, dollars = all+each.dollars*each.saves, dollars-each.dollars
	}
	return all, 0
}
