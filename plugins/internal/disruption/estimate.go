package disruption

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// roomiest is how many nodes' free room an estimate looks at.
const roomiest = 128

// usualMarkup is what a plan for small pods commonly costs, beside their fair price.
const usualMarkup = 1.03

// size is CPU, memory, pod slots, and all devices together. Estimates know of
// little else, so they err towards hope: they only choose what to try.
type size [4]float64

func sizeOfAmounts(amounts room.Amounts) size {
	s := size{float64(amounts[corev1.ResourceCPU]), float64(amounts[corev1.ResourceMemory]), float64(amounts[corev1.ResourcePods])}
	for name, amount := range amounts {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory &&
			name != corev1.ResourcePods && name != corev1.ResourceEphemeralStorage {
			s[3] += float64(max(amount, 0))
		}
	}
	return s
}

func sizeOfPod(info fwk.PodInfo) size {
	requests := info.CalculateResource().Resource
	s := size{float64(requests.GetMilliCPU()), float64(requests.GetMemory()), 1}
	for _, amount := range requests.GetScalarResources() {
		s[3] += float64(amount)
	}
	return s
}

func (s *size) add(other size, times float64) {
	for i := range s {
		s[i] += other[i] * times
	}
}

func (s *size) holds(other size) bool {
	return other[0] <= s[0] && other[1] <= s[1] && other[2] <= s[2] && other[3] <= s[3]
}

// shareOf returns the part of some room that a size takes, in its scarcest resource.
func (s *size) shareOf(room size) (share float64) {
	for i, wanted := range s {
		if wanted > 0 {
			share = max(share, wanted/max(room[i], 0))
		}
	}
	return share
}

// bulk orders sizes, at the usual 4 GiB to a CPU.
func (s *size) bulk() float64 { return max(s[0]/1000, s[1]/(4<<30), 16*s[3]) }

// piece is a pod as estimates see it.
type piece struct {
	size
	// zone is set if a spread keeps the pod to its own.
	zone string
	// owner is set if no two of the owner's pods may share a node.
	owner types.UID
}

// contents is what estimates know of a node.
type contents struct {
	// pieces are the largest first.
	pieces              []piece
	all, overhead, free size
	owners              sets.Set[types.UID]
}

func contentsOf(node *snapshot.Node) *contents {
	free := room.Free(node.Info)
	free.Take(room.Of(node.Reserve), 1)
	c := &contents{free: sizeOfAmounts(free), owners: sets.Set[types.UID]{}}
	for _, info := range node.Info.GetPods() {
		pod, each := info.GetPod(), piece{size: sizeOfPod(info)}
		if !snapshot.IsWorkload(pod) {
			c.overhead.add(each.size, 1)
			continue
		}
		if slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == corev1.LabelTopologyZone && c.WhenUnsatisfiable == corev1.DoNotSchedule
		}) {
			each.zone = node.Info.Node().Labels[corev1.LabelTopologyZone]
		}
		owner, terms := workloads.ControllerOf(pod), info.GetRequiredAntiAffinityTerms()
		if owner != nil && slices.ContainsFunc(terms, func(t fwk.AffinityTerm) bool {
			return t.TopologyKey == corev1.LabelHostname && t.Matches(pod, nil)
		}) {
			each.owner = owner.UID
			c.owners.Insert(owner.UID)
		}
		c.pieces = append(c.pieces, each)
		c.all.add(each.size, 1)
	}
	slices.SortStableFunc(c.pieces, func(a, b piece) int { return cmp.Compare(b.bulk(), a.bulk()) })
	return c
}

func (n *Candidate) contents() *contents {
	// Its revision says nothing of the pods that have seats on it.
	if n.Awaited {
		return contentsOf(n.Node)
	}
	if n.known == nil {
		n.known = contentsOf(n.Node)
	}
	return n.known
}

// shape is an instance type that a pool can buy, at its lowest price.
type shape struct {
	room  size
	price float64
}

// shapes returns those that no cheaper one holds, the cheapest first. With a commitment, it returns those that
// the commitment covers, at their list prices.
func (d *decision) shapes(p *pool, within *v1alpha1.Commitment) []shape {
	if p.memory.shapesFor != d.Version.Definitions || p.memory.shapes == nil {
		p.memory.shapes, p.memory.shapesFor = map[*v1alpha1.Commitment][]shape{}, d.Version.Definitions
	}
	if known, isKnown := p.memory.shapes[within]; isKnown && d.Version.Definitions != 0 && len(p.ReservationsUsed) == 0 {
		return known
	}
	pricer := effective.For(p.NodePool, p.InstanceTypes)
	var all, kept []shape
	for instanceType, offering := range nodepool.Admitted(p.NodePool, p.InstanceTypes) {
		isUsedUp := offering.ReservationID != "" && p.ReservationsUsed[offering.ReservationID] >= offering.ReservedCount
		price := pricer.Price(instanceType, offering) + p.NodePool.Spec.NodeCost
		if within != nil {
			labels := nodepool.OfferingLabels(*offering)
			maps.Copy(labels, instanceType.Labels)
			if price = instance.ListPrice(*offering); !commitment.Selects(within, commitment.Instance{
				Labels: labels, CapacityType: offering.CapacityType,
			}) {
				continue
			}
		}
		if offering.Available && !isUsedUp && p.NotReady == "" {
			free := room.Of(instanceType.Allocatable)
			free.Take(room.Of(nodepool.Reserved(p.NodePool, instanceType.Allocatable)), 1)
			all = append(all, shape{sizeOfAmounts(free), float64(price)})
		}
	}
	slices.SortStableFunc(all, func(a, b shape) int { return cmp.Compare(a.price, b.price) })
	for _, each := range all {
		if !slices.ContainsFunc(kept, func(cheaper shape) bool { return cheaper.room.holds(each.room) }) {
			kept = append(kept, each)
		}
	}
	p.memory.shapes[within] = kept
	return kept
}

// reachableShapes leaves out the pools whose taints none of a pool's pods tolerates. The rooms are those beside the
// daemons of one of its nodes.
func (d *decision) reachableShapes(from *pool, overhead size, within *v1alpha1.Commitment) (shapes []shape) {
	for _, p := range d.surveyed {
		isTolerated := func(pod *corev1.Pod) bool {
			return nodeselect.Untolerated(pod, p.NodePool.Spec.Template.Spec.Taints) == nil
		}
		if p == from ||
			slices.ContainsFunc(from.nodes, func(node *Candidate) bool { return slices.ContainsFunc(node.pods, isTolerated) }) {
			shapes = append(shapes, d.shapes(p, within)...)
		}
	}
	for i := range shapes {
		shapes[i].room.add(overhead, -1)
	}
	slices.SortStableFunc(shapes, func(a, b shape) int { return cmp.Compare(a.price, b.price) })
	return shapes
}

// fairPrice is what some pods would pay on the best of the shapes, if others filled the rest of it. They may be divided
// between the best shape in which they run short of memory and the best of the others.
func fairPrice(shapes []shape, pods size) float64 {
	cpu, memory := max(pods[0], 0), max(pods[1], 0)
	var best [2]shape
	prices := [2]float64{math.Inf(1), math.Inf(1)}
	for _, shape := range shapes {
		side := 0
		if memory*shape.room[0] <= cpu*shape.room[1] {
			side = 1
		}
		// A shape that lacks a resource is of no use, even if it is free.
		if share := pods.shareOf(shape.room); !math.IsInf(share, 1) && share*shape.price < prices[side] {
			best[side], prices[side] = shape, share*shape.price
		}
	}
	price, lean, heavy := min(prices[0], prices[1]), best[0], best[1]
	if apart := lean.room[0]*heavy.room[1] - lean.room[1]*heavy.room[0]; apart > 0 && min(cpu, memory) > 0 {
		// So many of each have just that CPU and memory.
		leans, heavies := (cpu*heavy.room[1]-memory*heavy.room[0])/apart, (memory*lean.room[0]-cpu*lean.room[1])/apart
		var both size
		both.add(lean.room, leans)
		both.add(heavy.room, heavies)
		price = min(price, (leans*lean.price+heavies*heavy.price)*pods.shareOf(both))
	}
	return price
}

// cheapest returns the price of the first shape that holds a size.
func cheapest(shapes []shape, pods size) float64 {
	for i := range shapes {
		if shapes[i].room.holds(pods) {
			return shapes[i].price
		}
	}
	return math.Inf(1)
}

// freeRoom is what one node has left.
type freeRoom struct {
	node *Candidate
	size
	zone  string
	worth float64
	// owners are those that it has, and taken those that the estimate has given it.
	owners sets.Set[types.UID]
	taken  []types.UID
}

func (f *freeRoom) takes(pod *piece) bool {
	if !f.holds(pod.size) || pod.zone != "" && f.zone != "" && pod.zone != f.zone ||
		pod.owner != "" && (f.owners.Has(pod.owner) || slices.Contains(f.taken, pod.owner)) {
		return false
	}
	if f.add(pod.size, -1); pod.owner != "" {
		f.taken = append(slices.Clip(f.taken), pod.owner)
	}
	f.zone = cmp.Or(f.zone, pod.zone)
	return true
}

// readFreeRoom lists the nodes that have the most, with the least roomy of them first.
func (d *decision) readFreeRoom() (free []freeRoom) {
	for _, node := range d.candidates {
		if node.takesMovedPods(true) && !node.Info.Node().Spec.Unschedulable {
			has := node.contents()
			free = append(free, freeRoom{
				node: node, size: has.free, zone: node.Info.Node().Labels[corev1.LabelTopologyZone], owners: has.owners,
			})
		}
	}
	usable := func(f freeRoom) float64 { return min(f.size[0]/1000, f.size[1]/(4<<30), f.size[2]) }
	slices.SortStableFunc(free, func(a, b freeRoom) int { return cmp.Compare(usable(a), usable(b)) })
	return free[max(len(free)-roomiest, 0):]
}

// estimate sets, for each node, its waste: how much more it costs than its pods are worth.
func (d *decision) estimate(nodes []*Candidate) {
	d.free, d.pledges = d.readFreeRoom(), d.readPledges()
	for _, node := range nodes {
		if node.pool.reachable == nil {
			node.pool.reachable = d.reachableShapes(node.pool, node.contents().overhead, nil)
			node.pool.packsTightly = node.pool.hasSmallPods()
		}
		node.worth = d.worthOf(node)
		node.waste = float64(node.price()) - node.worth
	}
	for i, free := range d.free {
		d.free[i].worth = fairPrice(nodes[0].pool.reachable, size{max(free.size[0], 0), max(free.size[1], 0)})
	}
}

func (p *pool) hasSmallPods() bool {
	const many = 8
	var all size
	for _, node := range p.nodes {
		all.add(node.contents().all, 1)
	}
	pods := all[2]
	return slices.ContainsFunc(p.reachable, func(s shape) bool { return many*all.shareOf(s.room) <= pods })
}

// rehouse puts the pods of some nodes into the free room of the others, and returns those that find none.
// Unless it is to keep their rules, it goes by their sizes alone.
func rehouse(free []freeRoom, nodes []*Candidate, keepsRules bool) (left []freeRoom, homeless []piece) {
	var pieces []piece
	for _, node := range nodes {
		pieces = append(pieces, node.contents().pieces...)
	}
	// A spread may let a pod change its zone. Few do, so only a quiet pool is worth the trials that find out.
	keepsZones := keepsRules && nodes[0].pool.horizon() < snapshot.SteadyHorizon
	for i := range pieces {
		if !keepsZones {
			pieces[i].zone = ""
		}
		if !keepsRules {
			pieces[i].owner = ""
		}
	}
	if len(nodes) > 1 {
		slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(b.bulk(), a.bulk()) })
	}
	left = slices.DeleteFunc(slices.Clone(free), func(f freeRoom) bool { return slices.Contains(nodes, f.node) })
	for i := range pieces {
		if len(homeless) > 0 && homeless[len(homeless)-1] == pieces[i] || !placeIn(left, &pieces[i]) {
			homeless = append(homeless, pieces[i])
		}
	}
	return left, homeless
}

func placeIn(rooms []freeRoom, pod *piece) bool {
	for i := range rooms {
		if rooms[i].takes(pod) {
			return true
		}
	}
	return false
}

// atBest is a quick bound on promise: no move saves more than the nodes' waste, the room of the others, and what is idle
// of the commitments.
func (d *decision) atBest(nodes []*Candidate) float64 {
	slack := 0.0
	for _, free := range d.free {
		slack += free.worth
	}
	for _, p := range d.pledges {
		slack += p.idle + p.excess
	}
	for _, node := range nodes {
		if slack += node.waste; node.contents().all[3] > 0 {
			return math.Inf(1)
		}
	}
	return d.gainOf(nodes, slack)
}

// promise estimates what taking some nodes away would gain: their pods take the others' free room, and the rest get
// new nodes.
func (d *decision) promise(nodes []*Candidate) float64 {
	price, shapes := 0.0, nodes[0].pool.reachable
	for _, node := range nodes {
		price += float64(node.price())
	}
	if most := d.gainOf(nodes, price); most <= 0 {
		return most
	}
	_, homeless := rehouse(d.free, nodes, true)
	var all size
	for _, pod := range homeless {
		all.add(pod.size, 1)
	}
	lost, credit := d.relief(nodes, all)
	gainAt := func(bought float64) float64 { return d.gainOf(nodes, price-lost-max(bought-credit, 0)) }
	switch fair := fairPrice(shapes, all); {
	case len(homeless) == 0:
		return gainAt(0)
	case len(nodes) > 1 && nodes[0].pool.packsTightly:
		// The planner sorts the pods of several nodes by the types that suit them, which no quick packing can do.
		return gainAt(fair * usualMarkup)
	case gainAt(fair) <= 0:
		return gainAt(fair)
	}
	return gainAt(priceOfNew(shapes, homeless, all))
}

// priceOfNew fills nodes of a shape, and then gives each the cheapest shape that holds what it has got. It tries the
// shapes that are the best value for the pods as a whole, and the best for the largest.
func priceOfNew(shapes []shape, pods []piece, all size) float64 {
	const tries = 4
	able := slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool { return !s.room.holds(pods[0].size) })
	slices.SortStableFunc(able, func(a, b shape) int { return cmp.Compare(fairPrice([]shape{a}, all), fairPrice([]shape{b}, all)) })
	best := math.Inf(1)
	for _, filled := range able[:min(len(able), tries)] {
		var bought []freeRoom
		for i := range pods {
			if !placeIn(bought, &pods[i]) {
				own := freeRoom{size: filled.room, zone: pods[i].zone, taken: []types.UID{pods[i].owner}}
				own.add(pods[i].size, -1)
				bought = append(bought, own)
			}
		}
		price := 0.0
		for _, node := range bought {
			used := filled.room
			used.add(node.size, -1)
			price += cheapest(shapes, used)
		}
		best = min(best, price)
	}
	return best
}

// shunned returns the nodes that are better left to empty: those that are due to
// go, and those that cannot be drained but whose pods would all fit on the rest.
func (d *decision) shunned() sets.Set[string] {
	shunned := sets.Set[string]{}
	for _, node := range d.candidates {
		// While a roll has halted, the old nodes may be the good ones.
		if node.due != "" && node.pool.hold.IsNone() && node.pool.rolling.Reason != v1alpha1.ReasonRollHalted &&
			node.pool.budgets.tightest(node.due).cap > 0 {
			shunned.Insert(node.Name())
		}
	}
	free := d.free
	for _, node := range byWaste(d.stuck) {
		if left, homeless := rehouse(free, []*Candidate{node}, false); len(homeless) == 0 && float64(node.price()) > node.threshold() {
			free = left
			shunned.Insert(node.Name())
		}
	}
	return shunned
}

// byWaste returns some nodes with the most waste per eviction first.
func byWaste(nodes []*Candidate) []*Candidate {
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(b.perEviction(b.waste), a.perEviction(a.waste)), cmp.Compare(a.burden, b.burden))
	})
}

func (n *Candidate) perEviction(saving float64) float64 { return saving / max(n.burden, 0.1) }
