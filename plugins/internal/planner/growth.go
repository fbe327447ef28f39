package planner

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// lack is the room that a pool lacks for the pods of one size that it expects.
type lack struct {
	pods int
	each packing.Vector
}

// leaveRoomForGrowth makes new nodes larger where their pool is growing by more than it has room for.
func (r *run) leaveRoomForGrowth(settled []*scope) {
	for i, pool := range r.pools {
		if len(pool.Trend.Growth) == 0 {
			continue
		}
		var lacks []*lack
		for _, growth := range pool.Trend.Growth {
			lacks = append(lacks, &lack{growth.Pods, r.vectorOf(growth.Each)})
		}
		largest := func(pods func(*lack) int) *lack {
			return slices.MaxFunc(lacks, func(a, b *lack) int {
				return cmp.Compare(int64(pods(a))*bulk(a.each), int64(pods(b))*bulk(b.each))
			})
		}
		for _, n := range r.nodes {
			if n.isOpen() && n.base.Node().Labels[v1alpha1.LabelNodePool] == pool.NodePool.Name && n.given != nil {
				suited := largest(func(l *lack) int { return holds(n.free, l.each) })
				suited.pods -= holds(n.free, suited.each)
			}
		}
		for _, n := range r.planned() {
			if most := largest(func(l *lack) int { return l.pods }); n.option.Pool == i && most.pods > 0 &&
				!slices.ContainsFunc(n.pods, mayKeepItsNode) {
				most.pods -= r.enlarge(n, most.each, most.pods, settled)
			}
		}
	}
}

func (r *run) vectorOf(amounts room.Amounts) packing.Vector {
	vector := make(packing.Vector, r.dimensions.Len())
	for d, name := range r.dimensions.Resources {
		vector[d] = amounts[name]
	}
	return vector
}

// costOfEach returns the least that one of many pods of a size costs on some options.
func (r *run) costOfEach(size packing.Vector, among options.Set) float64 {
	least := math.Inf(1)
	for option := range among.Without(r.market.Reserved).All() {
		least = min(least, float64(option.Cost())/float64(holds(r.rooms.Of(option), size)))
	}
	return least
}

// mayKeepItsNode reports whether a pod might not be moved to a smaller node, should the growth not come.
func mayKeepItsNode(d *pendingPod) bool {
	isProtected, _ := protection.DoNotDisrupt(d.original, time.Time{})
	return isProtected || protection.IsUnsafeToEvict(d.original) ||
		workloads.TemplateHash(d.original) == "" ||
		slices.ContainsFunc(d.original.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil || v.HostPath != nil
		})
}

// holds returns how many times a size fits into some room.
func holds(room, size packing.Vector) int {
	times := int64(math.MaxInt32)
	for i, amount := range size {
		if amount > 0 {
			times = min(times, max(room[i], 0)/amount)
		}
	}
	return int(times)
}

// enlarge gives a node the option of its zone that is the best buy for its pods and up to so many typical ones. It
// returns for how many it has room. Dear, doubtful and scarce nodes are bought only for the pods that exist,
// and a commitment's node grows only as far as that pays for it.
func (r *run) enlarge(n *node, typical packing.Vector, most int, settled []*scope) int {
	own, blocks, used := n.option, r.blocksOf(n), r.used(n)
	if own.Accelerated || own.Offering.ReservationID != "" || needsPeers(own) ||
		len(r.draws(own, blocks)) > len(r.limitsOf[own.Pool]) {
		return 0
	}
	choices := r.substitutes(n, settled).And(r.inZone(own.Offering.Zone)).Without(r.market.Reserved)
	rate := r.costOfEach(typical, choices)
	packing.Charge(r.charge(own, n.peers, blocks), r.left, -1)
	packing.Charge(n.spent, r.left, -1)
	free, best, extra := make(packing.Vector, len(used)), math.Inf(1), 0
	for option := range choices.All() {
		copy(free, r.rooms.Of(option))
		free.Add(used, -1)
		count := min(holds(free, typical), most)
		// Pods that need other nodes must not find a limit used up.
		twice := r.draws(option, blocks)
		for i := range twice {
			twice[i].Amount *= 2
		}
		cost := float64(option.Cost()) - snapshot.GrowthPremium*rate*float64(count)
		if cost < best && slices.Min(free) >= 0 && (option == own ||
			isAlternative(option, own) && (len(n.spent) == 0 || r.isPaidFor(option)) &&
				packing.Affordable(twice, r.left) && r.couldStandIn(n, option)) {
			best, extra, n.option = cost, count, option
		}
	}
	if n.option != own {
		n.peers, n.growth, n.extra = nil, extra, make(packing.Vector, len(used))
		n.extra.Add(typical, extra)
	}
	packing.Charge(r.charge(n.option, n.peers, blocks), r.left, 1)
	if len(n.spent) > 0 {
		n.spent = r.spend(n.option)
	}
	return extra
}
