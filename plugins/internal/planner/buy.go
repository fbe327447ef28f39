package planner

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// chosenNode is a node that the packer has chosen. Its content indexes the round's parts.
type chosenNode struct {
	packing.Loaded
	shape
	blocks string
	apart  bool
	// spent is what it takes from the credits.
	spent []packing.Draw
}

// buyer packs one round's parts.
type buyer struct {
	*run
	stock     packing.Stock
	purchases []*chosenNode
	// unpacked counts each part's units that have no node yet.
	unpacked []int
	// dealing keeps pods within their tier while they are moved between nodes.
	dealing bool
}

// packingStage is parts that are packed together. Earlier stages' nodes give their spare room to later ones.
type packingStage struct {
	priority int32
	plain    int
	blocks   string
	// apart is one more than the index of a part that shares no node.
	apart int
}

func compareStages(a, b packingStage) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.plain, b.plain),
		cmp.Compare(b.blocks, a.blocks), cmp.Compare(a.apart, b.apart))
}

// buy adds nodes for the round's parts, and returns the pods that are meant for each.
func (r *run) buy() map[*class][]booking {
	r.parts = slices.DeleteFunc(r.parts, func(p *part) bool { return len(p.units) == 0 })
	b := &buyer{run: r}
	stages := map[packingStage][]int{}
	upsetting := r.upsettingOptions()
	for i, p := range r.parts {
		if harmless := p.options.Without(upsetting); harmless.Meets(r.rooms.Holding(p.size)) {
			p.options = harmless
		}
		b.stock.Items = append(b.stock.Items, packing.Item{Size: p.size, Count: len(p.units), Shares: p.shares})
		b.unpacked = append(b.unpacked, len(p.units))
		key := packingStage{blocks: p.lead().blocks}
		if tier := r.bestTier(p.lead().pod, p.options, p.size); !tier.Meets(r.market.Accelerated) {
			key.plain = 1
		}
		if r.byPriority {
			key.priority = p.lead().priority
		}
		if p.lead().apart {
			key.apart = i + 1
		}
		stages[key] = append(stages[key], i)
	}
	for _, key := range slices.SortedFunc(maps.Keys(stages), compareStages) {
		for more := true; more && r.ctx.Err() == nil; {
			more = b.pack(key, stages[key])
		}
	}
	b.chooseZones()
	b.dealing = true
	b.stock.Deal()
	return b.book()
}

// upsettingOptions returns those that would open an empty domain for a spread which could not then hold.
func (r *run) upsettingOptions() options.Set {
	var upsetting options.Set
	for _, c := range r.classes {
		for _, u := range c.required {
			if !u.needsNoEmptyDomain() || u.rule.scope.perNode() || c.placed+c.promises == 0 {
				continue
			}
			for _, cell := range u.rule.scope.marketCells(r) {
				if cell.domain != nowhere && u.rule.counts[cell.domain] == 0 && !u.rule.scope.known[cell.domain] {
					upsetting = upsetting.Or(cell.options)
				}
			}
		}
	}
	return upsetting
}

// pack buys for some parts from the best tier that each has left, and reports whether there was any to try.
func (b *buyer) pack(key packingStage, indexes []int) bool {
	var trying []int
	var priorities []int32
	for _, i := range indexes {
		p := b.parts[i]
		if b.unpacked[i] -= b.stock.TopUp(i, b.unpacked[i]); b.unpacked[i] == 0 {
			continue
		}
		left := p.options.Without(p.lead().struck).And(b.buyable(key.blocks))
		if p.fitted {
			left = left.And(b.rooms.Holding(p.size))
		}
		if tier := b.bestTier(p.lead().pod, left, p.size); !tier.Empty() {
			p.tier = b.withoutLargeProbes(tier, p.size, key.blocks)
			trying, priorities = append(trying, i), append(priorities, p.lead().priority)
		}
	}
	if len(trying) == 0 {
		return false
	}
	slices.Sort(priorities)
	priorities = slices.Compact(priorities)

	problem := packing.Problem{Budgets: b.left}
	tiers := make([]options.Set, len(trying))
	for at, i := range trying {
		item := b.stock.Items[i]
		item.Count, tiers[at] = b.unpacked[i], b.parts[i].tier
		if len(b.whole) > 0 {
			item.Rank, _ = slices.BinarySearch(priorities, b.parts[i].lead().priority)
		}
		problem.Items = append(problem.Items, item)
	}
	shapes := b.offerShapes(&problem, tiers, key.blocks)
	bins := packing.Pack(b.ctx, problem)
	for _, bin := range bins {
		for at := range bin.Content {
			bin.Content[at].Item = trying[bin.Content[at].Item]
		}
		b.purchase(shapes[bin.Shape], bin.Content, key)
	}
	if len(bins) == 0 && len(trying) == 1 {
		b.giveUp(b.parts[trying[0]])
	}
	// What the parts have in common may lack the variety that each has alone.
	for i := 0; len(bins) == 0 && len(trying) > 1 && i < len(trying); i++ {
		b.pack(key, trying[i:i+1])
	}
	return true
}

// withoutLargeProbes keeps, of a tier's blocked options, only the cheapest that hold a unit. A probe is likely to be wasted.
func (r *run) withoutLargeProbes(tier options.Set, size packing.Vector, blocks string) options.Set {
	probes := tier.And(r.blocked(blocks)).OnLines(func(line *options.Line) bool { return len(line.MinValues) == 0 })
	fitting := probes.And(r.rooms.Holding(size))
	if fitting.Empty() || r.probesAtAnySize {
		return tier
	}
	least := fitting.Cheapest().Cost()
	return tier.Without(probes.Select(func(o options.NodeOption) bool { return o.Cost() > least }))
}

// giveUp deals with a tier that has room for a unit and yet no shape for it, which minValues causes.
func (b *buyer) giveUp(p *part) {
	if p.fitted {
		b.strike(p.lead(), p.tier)
	}
	p.fitted = true
}

func (r *run) strike(c *class, failed options.Set) {
	r.ruledOut = r.ruledOut || !failed.Within(c.struck)
	c.struck = c.struck.Or(failed)
}

func (b *buyer) purchase(s shape, content []packing.Portion, key packingStage) {
	bought := &chosenNode{shape: s, blocks: key.blocks, apart: key.apart > 0}
	bought.Content, bought.Free = content, slices.Clone(s.room)
	bought.Takes = func(item int) bool { return b.takes(bought, b.parts[item]) }
	for _, portion := range content {
		bought.Free.Add(b.parts[portion.Item].size, -portion.Count)
		b.unpacked[portion.Item] -= portion.Count
	}
	packing.Charge(b.charge(s.option, s.peers, key.blocks), b.left, 1)
	bought.spent = b.spend(s.option)
	clear(b.affordable)
	b.purchases, b.stock.Bins = append(b.purchases, bought), append(b.stock.Bins, &bought.Loaded)
}

func (b *buyer) takes(bought *chosenNode, p *part) bool {
	suitable := p.options
	if b.dealing {
		suitable = p.tier
	}
	if !suitable.Has(bought.option) || !bought.peers.Within(suitable) || bought.apart || p.lead().apart {
		return false
	}
	if p.lead().blocks == bought.blocks {
		return true
	}
	blocked := b.blocked(p.lead().blocks)
	return !blocked.Has(bought.option) && !blocked.Meets(bought.peers)
}

// chooseZones moves each node that is free to move, at no cost, to the zone with the fewest of its pods' fellow replicas.
func (b *buyer) chooseZones() {
	type serviceInZone struct {
		class *class
		zone  string
	}
	replicas, nodes, counted := map[serviceInZone]int{}, map[string]int{}, map[*class]bool{}
	choices := make([][]options.NodeOption, len(b.purchases))
	order := make([]int, len(b.purchases))
	for i, bought := range b.purchases {
		choices[i], order[i] = b.inAnyZone(bought), i
	}
	slices.SortStableFunc(order, func(i, j int) int { return len(choices[i]) - len(choices[j]) })
	for _, i := range order {
		bought := b.purchases[i]
		for _, portion := range bought.Content {
			if c := b.parts[portion.Item].lead(); len(choices[i]) > 1 && !counted[c] {
				counted[c] = true
				for _, replica := range b.replicasOf(c) {
					replicas[serviceInZone{c, replica.node.base.Node().Labels[corev1.LabelTopologyZone]}]++
				}
			}
		}
		var best [2]int
		for at, option := range choices[i] {
			zone := option.Offering.Zone
			rank := [2]int{0, nodes[zone] + b.nodesIn(zone)}
			for _, portion := range bought.Content {
				rank[0] += portion.Count * replicas[serviceInZone{b.parts[portion.Item].lead(), zone}]
			}
			if at == 0 || slices.Compare(rank[:], best[:]) < 0 {
				best, bought.option, bought.Zone = rank, option, zone
			}
		}
		nodes[bought.Zone]++
		for _, portion := range bought.Content {
			replicas[serviceInZone{b.parts[portion.Item].lead(), bought.Zone}] += portion.Count
		}
	}
}

// replicasOf returns the pods of a class's controller that have a node.
func (r *run) replicasOf(c *class) []podOnNode {
	var replicas []podOnNode
	if owner, ok := labelOf(c.pod, ownerKey); ok && r.existingCount > 0 {
		replicas = r.onNodes(r.bound.find(lookup{ownerKey, []string{owner}}), nil)
	}
	return appendPlaced(replicas, []*class{c})
}

// inAnyZone returns the options, the purchase's own among them, that differ from it in nothing but the zone.
func (b *buyer) inAnyZone(bought *chosenNode) (choices []options.NodeOption) {
	own := bought.option
	if needsPeers(own) {
		return []options.NodeOption{own}
	}
	suitable := b.keepingCredit(own.Options, bought.spent).And(b.market.InStock)
	for _, portion := range bought.Content {
		p := b.parts[portion.Item]
		if suitable = suitable.Without(p.lead().struck).And(p.options); p.lead().blocks != bought.blocks {
			suitable = suitable.Without(b.blocked(p.lead().blocks))
		}
	}
	draws := b.draws(own, bought.blocks)
	for o := range suitable.All() {
		if o.Cost() > own.Cost() {
			break
		}
		if o.Type == own.Type && o.Cost() == own.Cost() && slices.Equal(b.draws(o, bought.blocks), draws) {
			choices = append(choices, o)
		}
	}
	if !slices.Contains(choices, own) {
		choices = append(choices, own)
	}
	return choices
}

// booking is pods of one class that are meant for a new node.
type booking struct {
	node *node
	pods []*pendingPod
}

func (b *buyer) book() map[*class][]booking {
	bookings := map[*class][]booking{}
	next := make([]int, len(b.parts))
	for _, bought := range b.purchases {
		n := b.addNode(bought.option, bought.room)
		n.peers, n.spent = bought.peers, bought.spent
		for _, portion := range bought.Content {
			p := b.parts[portion.Item]
			n.options = n.options.And(p.options)
			for _, unit := range p.units[next[portion.Item]:][:portion.Count] {
				for _, d := range unit {
					list := bookings[d.class]
					if len(list) == 0 || list[len(list)-1].node != n {
						list = append(list, booking{node: n})
						bookings[d.class] = list
					}
					list[len(list)-1].pods = append(list[len(list)-1].pods, d)
				}
			}
			next[portion.Item] += portion.Count
		}
	}
	for _, p := range b.parts {
		for _, unit := range p.units {
			for _, d := range unit {
				d.promised = false
			}
		}
	}
	return bookings
}
