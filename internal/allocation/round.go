package allocation

import (
	"cmp"
	"math"
	"slices"
)

// Round rounds amounts that are not negative to whole numbers whose sum is their sum, rounded.
// Those with the largest fractions go up and the others down.
func Round(amounts []float64) []int64 {
	rounded, fractions, order := make([]int64, len(amounts)), make([]float64, len(amounts)), make([]int, len(amounts))
	var left float64
	for i, amount := range amounts {
		whole, fraction := math.Modf(amount)
		rounded[i], fractions[i], order[i], left = int64(whole), fraction, i, left+fraction
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(fractions[b], fractions[a]) })
	for _, i := range order[:int(math.Round(left))] {
		rounded[i]++
	}
	return rounded
}
