package disruption

import (
	"math"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// keepRoomForGrowth returns the free room that moved pods may take, which is not what a pool is about to fill. They
// would take it first, and what it costs to buy again would hide what a move saves by packing them better.
func keepRoomForGrowth(free []freeRoom) []freeRoom {
	for _, f := range slices.Backward(free) {
		if p := f.node.pool; p != nil && len(p.Trend.Growth) > 0 {
			if fitting := p.typicalPodsIn(f.size); p.keptForGrowth+fitting <= p.Trend.Expected() {
				f.node.keptForGrowth, p.keptForGrowth = fitting, p.keptForGrowth+fitting
			}
		}
	}
	return slices.DeleteFunc(free, func(f freeRoom) bool { return f.node.keptForGrowth > 0 })
}

func (p *pool) typicalPodsIn(room size) int {
	typical := sizeOfAmounts(p.Trend.Typical)
	return int(1 / typical.shareOf(room))
}

// lackingAfter returns the worth of the room for growth that a pool would lose by saving so much on some nodes.
func (p *pool) lackingAfter(d *decision, nodes []*Candidate, saving float64) float64 {
	if len(p.Trend.Growth) == 0 {
		return 0
	}
	each := fairPrice(p.reachable, sizeOfAmounts(p.Trend.Typical))
	if each == 0 || math.IsInf(each, 1) {
		return 0
	}
	wanted, fitting, lost := float64(p.Trend.Expected()-p.keptForGrowth), 0.0, 0.0
	for _, free := range d.free {
		if free.node.pool == p {
			fitting += float64(p.typicalPodsIn(free.size))
		}
	}
	for _, node := range nodes {
		lost += float64(node.keptForGrowth)
	}
	// The rest of the saving is taken to come from the room that is not kept.
	sold := max(saving/each-lost, 0)
	lost += min(wanted, fitting) - min(wanted, max(fitting-sold, 0))
	// The premium counts twice, so that no purchase is undone for a near tie.
	return lost * each * snapshot.GrowthPremium * snapshot.GrowthPremium
}

// bidsFor returns those of the pods that the next hour is expected to bring.
func (d *decision) bidsFor(commitment *v1alpha1.Commitment) (bids snapshot.Bids) {
	for _, p := range d.surveyed {
		for _, kind := range p.Trend.Influx {
			each := sizeOfAmounts(kind.Each)
			bids.Add(kind.Pods, fairPrice(d.shapes(p, commitment), each), fairPrice(d.shapes(p, nil), each))
		}
	}
	return bids
}

// worthToGrowth returns what so much of an idle commitment would save the pods that are about to come, over a pool's
// horizon. No more counts than the cluster pays for on top, since those pods could use it if the growth stopped short.
func (p pledge) worthToGrowth(idle float64, of *pool) float64 {
	// They come within the hour.
	const meanWait = time.Hour / 2
	with, _ := p.bids.Worth(p.othersIdle + min(idle, p.uncovered))
	without, _ := p.bids.Worth(p.othersIdle)
	return (with - without) * (1 - meanWait.Hours()/of.horizon().Hours())
}

// leftToGrowth returns the worth of what a trial frees of the commitments, which is negative if it takes from them.
func (d *decision) leftToGrowth(t *trial) (worth float64) {
	if !slices.ContainsFunc(d.pledges, func(p pledge) bool { return len(p.bids) > 0 }) {
		return 0
	}
	after := d.billedWithout(t.nodes)
	for _, node := range t.plan.NewNodes {
		after = append(after, firstOffering(node, d.poolNamed(node.Pool.Name).Prices()))
	}
	for i, use := range d.Cover(after) {
		p, of := d.pledges[i], t.nodes[0].pool
		worth += p.worthToGrowth(float64(use.Idle()), of) - p.worthToGrowth(p.idle, of)
	}
	return worth
}
