package plancommand

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// savings split a repacking's saving by what it takes. They add up to the whole.
type savings struct {
	// Packing is saved by buying nothing but today's types, and no spot.
	Packing float64 `json:"packing"`
	// OtherTypes is what the pools' other types add to that, and Spot what buying spot adds to both.
	OtherTypes float64 `json:"otherTypes"`
	Spot       float64 `json:"spot"`

	packing, otherTypes, spot v1alpha1.Price
}

// splitSaving repacks the cluster again with less to choose from, so that each part is one that could be had.
func (r *repackReport) splitSaving(ctx context.Context, config disruption.Config, cluster snapshot.Snapshot,
	progress *printing.ProgressLine) error {
	today := sets.New[string]()
	for _, node := range cluster.Nodes {
		if node.Claim != nil {
			today.Insert(node.Claim.Status.InstanceType)
		}
	}
	stages := []choice{
		func(_ string, capacity v1alpha1.CapacityType) bool { return capacity != v1alpha1.CapacityTypeSpot },
		func(name string, capacity v1alpha1.CapacityType) bool {
			return capacity != v1alpha1.CapacityTypeSpot && today.Has(name)
		},
	}
	saved, last, counted := []v1alpha1.Price{r.before - r.after}, r, r
	for _, mayBuy := range stages {
		if !last.keepsTo(mayBuy) {
			var err error
			if last, err = repack(ctx, config, narrowed(cluster, mayBuy), progress); err != nil {
				return err
			}
		}
		// With less choice the moves may happen to end better, but only the whole's moves are shown.
		if last.effective >= counted.effective {
			counted = last
		}
		saved = append(saved, counted.before-counted.after)
	}
	s := savings{spot: saved[0] - saved[1], otherTypes: saved[1] - saved[2], packing: saved[2]}
	s.Packing, s.OtherTypes, s.Spot = s.packing.Dollars(), s.otherTypes.Dollars(), s.spot.Dollars()
	r.HourlySavings = s
	return nil
}

// choice says what a repacking may buy.
type choice func(instanceType string, capacity v1alpha1.CapacityType) bool

func (r *repackReport) keepsTo(mayBuy choice) bool {
	return !slices.ContainsFunc(r.Moves, func(move reportedMove) bool {
		return slices.ContainsFunc(move.Replacements, func(node replacement) bool {
			return !mayBuy(node.InstanceType, node.CapacityType)
		})
	})
}

// narrowed returns the cluster with all else out of stock.
func narrowed(cluster snapshot.Snapshot, mayBuy choice) snapshot.Snapshot {
	narrow := cluster.Fork()
	for at := range narrow.Pools {
		pool := &narrow.Pools[at]
		pool.InstanceTypes = slices.Clone(pool.InstanceTypes)
		for i := range pool.InstanceTypes {
			t := &pool.InstanceTypes[i]
			t.Offerings = slices.Clone(t.Offerings)
			for j, offering := range t.Offerings {
				t.Offerings[j].Available = offering.Available && mayBuy(t.Name, offering.CapacityType)
			}
		}
	}
	return narrow
}

func (r *repackReport) printSavings(page *printing.Page) {
	row := func(source string, saved v1alpha1.Price, isGuess bool, meaning string) []string {
		return []string{source, printing.Hourly(saved) + guessMark(isGuess && saved != 0), r.share(saved), meaning}
	}
	s := r.HourlySavings
	page.Table([]string{"FROM", "SAVES PER HOUR", "SHARE", "WHAT IT TAKES"}, [][]string{
		row("packing", s.packing, r.isGuessToday, "buying only the instance types that run today, and no spot"),
		row("other types", s.otherTypes, r.isGuessToday, "buying any type that the pools allow, and no spot"),
		row("spot", s.spot, r.Estimated, "buying spot too, which EC2 can take back"),
	})
}
