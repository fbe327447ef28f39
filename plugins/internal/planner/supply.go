package planner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// budgets is how much of the market can be had. Limits, reservations, probes and credits are all budgets.
type budgets struct {
	// whole is the budgets before the plan, and left after the nodes planned so far.
	whole, left []int64
	// limits has the first budgets' names.
	limits []limit
	// limitsOf lists by pool those that it counts against.
	limitsOf     [][]int
	reservations map[string]int
	blocks       []block
	credits      []credit
	// truncated marks the pools that have more ways to label a node than the market lists.
	truncated []bool

	// affordable keeps what buyable returns until the budgets change.
	affordable map[string]options.Set
}

type limit struct {
	pool     int
	resource corev1.ResourceName
}

// allPools is the pool of a limit that they share.
const allPools = -1

// amount returns what an option counts against the limit.
func (l limit) amount(o options.NodeOption) int64 {
	switch l.resource {
	case v1alpha1.ResourceNodes:
		return 1
	case v1alpha1.ResourceHourlyCost:
		return int64(o.Charge())
	}
	return o.Capacity[l.resource]
}

type block struct {
	options options.Set
	budget  int
	verdict
	holdsUnjoined bool
}

func (r *run) appendBlocks(held []byte, pod *corev1.Pod) []byte {
	for _, pool := range r.pools {
		for _, b := range pool.Blocks {
			if held = append(held, 0); b.Pods == nil || b.Pods(pod) {
				held[len(held)-1] = 1
			}
		}
	}
	return held
}

// isHeldOff reports whether a block keeps a class off a node that may yet fail to launch.
func (r *run) isHeldOff(c *class, n *node) bool {
	for i, b := range r.blocks {
		if b.holdsUnjoined && c.blocks[i] == 1 && n.given != nil && n.given.Real == nil {
			return true
		}
	}
	return false
}

func (r *run) readBudgets(usedByOthers corev1.ResourceList) {
	addLimits := func(pool int, limits, used corev1.ResourceList) (added []int) {
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			added, r.limits = append(added, len(r.limits)), append(r.limits, limit{pool, name})
			r.whole = append(r.whole, max(0, room.Amount(name, limits[name])-room.Amount(name, used[name])))
		}
		return added
	}
	var shared []int
	if len(r.config.Limits) > 0 {
		shared = addLimits(allPools, r.config.Limits, quota.Add(UsedByAll(r.pools), usedByOthers))
	}
	for i, pool := range r.pools {
		r.limitsOf = append(r.limitsOf, append(addLimits(i, pool.NodePool.Spec.Limits, pool.Used), shared...))
	}
	r.reservations = map[string]int{}
	for o := range r.market.Reserved.All() {
		id := o.Offering.ReservationID
		if _, known := r.reservations[id]; !known {
			r.reservations[id] = len(r.whole)
			r.whole = append(r.whole, int64(max(0, o.Offering.ReservedCount-r.pools[o.Pool].ReservationsUsed[id])))
		}
	}
	for i, pool := range r.pools {
		for _, b := range pool.Blocks {
			held := r.market.InPool(i)
			if b.Offerings != nil {
				held = held.Select(func(o options.NodeOption) bool { return b.Offerings(o.Type.Name, *o.Offering) })
			}
			why := verdict{cmp.Or(b.Reason, v1alpha1.ReasonLaunchesPaused), b.Message}
			r.blocks, r.whole = append(r.blocks, block{held, len(r.whole), why, b.HoldsUnjoined}), append(r.whole, int64(max(0, b.Probes)))
		}
	}
}

// UsedByAll returns what counts against the limits that the pools share.
func UsedByAll(pools []snapshot.Pool) (used corev1.ResourceList) {
	for _, pool := range pools {
		used = quota.Add(used, pool.Used)
	}
	return used
}

// draws returns what buying an option, for pods that some blocks hold for, takes from the budgets.
func (r *run) draws(option options.NodeOption, blocks string) []packing.Draw {
	return r.appendDraws(nil, option, blocks)
}

func (r *run) appendDraws(draws []packing.Draw, option options.NodeOption, blocks string) []packing.Draw {
	for _, budget := range r.limitsOf[option.Pool] {
		if amount := r.limits[budget].amount(option); amount > 0 {
			draws = append(draws, packing.Draw{Budget: budget, Amount: amount})
		}
	}
	if id := option.Offering.ReservationID; id != "" {
		draws = append(draws, packing.Draw{Budget: r.reservations[id], Amount: 1})
	}
	for i, b := range r.blocks {
		if blocks[i] == 1 && b.options.Has(option) {
			draws = append(draws, packing.Draw{Budget: b.budget, Amount: 1})
		}
	}
	return draws
}

// blocked returns the options that some blocks hold back.
func (r *run) blocked(blocks string) options.Set {
	var blocked options.Set
	for i, b := range r.blocks {
		if blocks[i] == 1 {
			blocked = blocked.Or(b.options)
		}
	}
	return blocked
}

// blocksOf returns the blocks that hold for any of a node's pods.
func (r *run) blocksOf(n *node) string {
	blocks := make([]byte, len(r.blocks))
	for i := range blocks {
		for _, d := range n.pods {
			blocks[i] |= d.class.blocks[i]
		}
	}
	return string(blocks)
}

// charge returns what a node takes from the budgets. If minValues needs its
// peers, any of them may be launched, so it takes the most of theirs.
func (r *run) charge(option options.NodeOption, peers options.Set, blocks string) []packing.Draw {
	draws := r.draws(option, blocks)
	if needsPeers(option) {
		for peer := range peers.All() {
			draws = packing.Greater(draws, r.draws(peer, blocks))
		}
	}
	return draws
}

// account works out what the planned nodes leave of the budgets.
func (r *run) account() {
	r.left, r.affordable = slices.Clone(r.whole), map[string]options.Set{}
	for _, n := range r.planned() {
		packing.Charge(r.charge(n.option, n.peers, r.blocksOf(n)), r.left, 1)
		n.spent = r.spend(n.option)
	}
}

// buyable returns the options in stock that the budgets still cover, for pods that some blocks hold for.
func (r *run) buyable(blocks string) options.Set {
	buyable, known := r.affordable[blocks]
	if known {
		return buyable
	}
	buyable = r.inStock()
	for i, b := range r.blocks {
		if blocks[i] == 1 && r.left[b.budget] < 1 {
			buyable = buyable.Without(b.options)
		}
	}
	// Most limits are far off, and then no option need be asked.
	nearLimit := buyable.OnLines(func(line *options.Line) bool {
		return slices.ContainsFunc(r.limitsOf[line.Pool], func(budget int) bool {
			l := r.limits[budget]
			return r.left[budget] < max(r.market.Largest[l.resource], l.amount(line.Dearest()))
		})
	})
	var draws []packing.Draw
	r.affordable[blocks] = buyable.Without(nearLimit.Select(func(o options.NodeOption) bool {
		draws = r.appendDraws(draws[:0], o, blocks)
		return !packing.Affordable(draws, r.left)
	}))
	return r.affordable[blocks]
}

// inStock returns the options in stock, less the reservations that are used up.
func (r *run) inStock() options.Set {
	return r.market.InStock.Without(r.market.Reserved.Select(func(o options.NodeOption) bool {
		return r.left[r.reservations[o.Offering.ReservationID]] < 1
	}))
}

// withAwaitedBlock adds to why none of some options can be had when the first capacity block among them begins.
func (r *run) withAwaitedBlock(v verdict, among options.Set) verdict {
	awaited := among.And(r.market.Reserved).Select(func(o options.NodeOption) bool {
		return o.Offering.Reason == v1alpha1.ReasonCapacityBlockNotStarted
	})
	if awaited.Empty() {
		return v
	}
	// A type's blocks are listed in the order of their start.
	first := awaited.Cheapest()
	if v.reason == v1alpha1.ReasonNoOfferingInStock {
		v.message = "nothing else that suits the pod is in stock; allow more types, zones or capacity types to start sooner"
	}
	return because(v.reason, "%s, and has %s for the pod; until then %s", first.Offering.Message, first.Type.Name, v.message)
}

// bestTier returns those of some options that a pod must try first, among which
// price decides. One of them has room for the size, unless the result is empty.
func (r *run) bestTier(pod *corev1.Pod, among options.Set, size packing.Vector) options.Set {
	fitting := among.And(r.rooms.Holding(size))
	best, isBest := int32(math.MinInt32), make([]bool, len(r.pools))
	for line := range fitting.Lines() {
		standing := standingOf(r.pools[line.Pool].NodePool, pod)
		if standing > best {
			best = standing
			clear(isBest)
		}
		isBest[line.Pool] = standing == best
	}
	tier := among.OnLines(func(line *options.Line) bool { return isBest[line.Pool] })
	if plain := tier.Without(r.market.Accelerated); plain.Meets(fitting) {
		return plain
	}
	return tier
}

// standingOf is a pool's weight, and less than any weight if it would rather not have the pod.
func standingOf(pool *v1alpha1.NodePool, pod *corev1.Pod) int32 {
	const maxWeight = 100
	if nodeselect.Dislikes(pod, pool.Spec.Template.Spec.Taints) {
		return pool.Spec.Weight - maxWeight - 1
	}
	return pool.Spec.Weight
}
