package planner

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// maxInstanceTypes is the most that one claim offers.
const maxInstanceTypes = 60

func (r *run) used(n *node) packing.Vector {
	used := make(packing.Vector, r.dimensions.Len())
	for _, d := range n.pods {
		used.Add(d.class.size, 1)
	}
	return used
}

// substitutes returns the options that could take a planned node's place and leave the whole plan valid, room aside.
func (r *run) substitutes(n *node, settled []*scope) options.Set {
	return r.substitutesAmong(r.keepingCredit(n.option.Options, n.spent), n, settled).Or(options.Of(n.option))
}

func (r *run) substitutesAmong(among options.Set, n *node, settled []*scope) options.Set {
	able := among.And(n.options).And(r.market.InStock)
	blocks := r.blocksOf(n)
	for i, b := range r.blocks {
		if blocks[i] == 1 && !b.options.Has(n.option) {
			able = able.Without(b.options)
		}
	}
	for _, scope := range settled {
		scope.present(r)
		current := scope.domainOf(n)
		for _, cell := range scope.marketCells(r) {
			opensDomain := !scope.known[cell.domain] && (!scope.perNode() || current == nowhere)
			if cell.domain != nowhere && opensDomain {
				able = able.Without(cell.options)
			}
		}
	}
	for _, d := range n.pods {
		if d.class.volumes.zonal {
			able = able.And(r.inZone(n.option.Offering.Zone))
		}
	}
	// Another type's disks may hold each of the volumes, and not all of them.
	if slices.ContainsFunc(n.pods, func(d *pendingPod) bool { return d.class.volumes.zonal && r.capacity().IsPerNode(d.pod) }) {
		able = able.Select(func(o options.NodeOption) bool { return o.Type == n.option.Type })
	}
	return able
}

// settledScopes returns the scopes of the spreads that a new empty domain would break.
func (r *run) settledScopes() []*scope {
	var scopes []*scope
	r.countRules()
	for _, c := range r.classes {
		for _, u := range c.required {
			if c.placed > 0 && u.needsNoEmptyDomain() && !slices.Contains(scopes, u.rule.scope) {
				scopes = append(scopes, u.rule.scope)
			}
		}
	}
	return scopes
}

// couldStandIn reports whether another option has the devices for all of a node's pods, and users' plugins would let them on.
func (r *run) couldStandIn(n *node, option options.NodeOption) bool {
	if option != n.option && !r.hasDevicesFor(n, option) {
		return false
	}
	if option == n.option || !r.filters.Has(filters.Users) {
		return true
	}
	defer func(planned *node, before node) {
		*planned = before
		r.showInfo(planned)
	}(n, *n)
	n.info = option.NodeInfo(n.name())
	r.showInfo(n)
	for _, d := range n.pods {
		cycle := r.filters.Begin()
		if cycle.PreFilter(r.ctx, filters.Users, d.pod, r.Nodes()) != nil || cycle.Filter(r.ctx, filters.Users, n.info) != nil {
			return false
		}
		n.info.AddPodInfo(d)
	}
	return true
}

// shrink gives a node that has lost pods the cheapest option of its zone that holds the rest, which frees its budgets.
func (r *run) shrink(n *node, settled []*scope) {
	n.shrunk = false
	if needsPeers(n.option) {
		return
	}
	used, blocks := r.used(n), r.blocksOf(n)
	packing.Charge(r.draws(n.option, blocks), r.left, -1)
	for option := range r.substitutes(n, settled).And(r.inZone(n.option.Offering.Zone)).All() {
		if option == n.option {
			break
		}
		if r.rooms.Of(option).Holds(used) && isAlternative(option, n.option) &&
			packing.Affordable(r.draws(option, blocks), r.left) && r.couldStandIn(n, option) {
			r.retype(n, option)
			break
		}
	}
	packing.Charge(r.draws(n.option, blocks), r.left, 1)
}

// retype gives a planned node another option that holds its pods.
func (r *run) retype(n *node, option options.NodeOption) {
	n.option, n.peers, n.free, n.base = option, nil, slices.Clone(r.rooms.Of(option)), option.NodeInfo(n.name())
	n.free.Add(r.used(n), -1)
	r.rebuild(n)
	r.version++
}

func (r *run) listOfferings(result *Result) {
	if len(r.planned()) == 0 {
		return
	}
	settled := r.settledScopes()
	r.spendRest(settled)
	r.leaveRoomForGrowth(settled)
	order := ranking{r, map[string]sets.Set[spotPool]{}}
	for _, n := range r.planned() {
		result.NewNodes = append(result.NewNodes, r.describe(n, order.rank(n, r.alternatives(n, settled))))
	}
}

// alternatives returns what a node's claim may offer, its own option first, and charges the most of them to the budgets.
func (r *run) alternatives(n *node, settled []*scope) []options.NodeOption {
	own := n.option
	if own.Offering.CapacityType == v1alpha1.CapacityTypeReserved {
		return []options.NodeOption{own}
	}
	used, blocks := r.used(n), r.blocksOf(n)
	if n.extra != nil {
		used.Add(n.extra, 1)
	}
	draws := r.charge(n.option, n.peers, blocks)
	packing.Charge(draws, r.left, -1)
	chosen, types := []options.NodeOption{own}, sets.New(own.Type)
	offer := func(option options.NodeOption) {
		if !r.rooms.Of(option).Holds(used) {
			return
		}
		more := r.draws(option, blocks)
		if (len(types) < maxInstanceTypes || types.Has(option.Type)) && packing.Affordable(more, r.left) &&
			!slices.Contains(chosen, option) && r.couldStandIn(n, option) {
			chosen, draws = append(chosen, option), packing.Greater(draws, more)
			types.Insert(option.Type)
		}
	}
	if needsPeers(n.option) {
		for option := range n.peers.All() {
			offer(option)
		}
	}
	for option := range r.substitutes(n, settled).All() {
		cost := float64(option.Cost())
		wantsMore := isSpot(own) && len(chosen) < spotPools
		if cost > stretchedPrice*float64(own.Cost()) || cost > nearPrice*float64(own.Cost()) && !wantsMore {
			break
		}
		if isAlternative(option, n.option) {
			offer(option)
		}
	}
	packing.Charge(draws, r.left, 1)
	return chosen
}

func (r *run) describe(n *node, offered []options.NodeOption) NewNode {
	first := offered[0]
	described := NewNode{
		Pool: r.pools[first.Pool].NodePool, Labels: first.Labels(), Pods: originals(n.pods),
		Allocatable: first.Type.Allocatable.DeepCopy(), Capacity: first.Type.Capacity.DeepCopy(),
		DaemonSets: slices.Clone(first.Daemons.Names),
		Offerings:  make([]v1alpha1.ClaimOffering, 0, len(offered)),
	}
	types, zones := sets.New(first.Type), sets.New(first.Offering.Zone)
	for _, o := range offered {
		described.Offerings = append(described.Offerings, v1alpha1.ClaimOffering{
			InstanceType: o.Type.Name, Zone: o.Offering.Zone, CapacityType: o.Offering.CapacityType,
			Price: o.Offering.Price, ReservationID: o.Offering.ReservationID,
		})
		if types.Has(o.Type) && zones.Has(o.Offering.Zone) {
			continue
		}
		maps.DeleteFunc(described.Labels, func(key, value string) bool {
			other, ok := o.Label(key)
			return !ok || other != value
		})
		narrowTo(described.Allocatable, o.Type.Allocatable)
		widenTo(described.Capacity, o.Type.Capacity)
		types.Insert(o.Type)
		zones.Insert(o.Offering.Zone)
	}
	if c := r.creditOf(n.spent); c != nil {
		described.CoveredBy = c.source
	}
	described.Why = r.why(n, first, len(types))
	return described
}

func narrowTo(least, other corev1.ResourceList) {
	for name, quantity := range least {
		if smaller, ok := other[name]; !ok {
			delete(least, name)
		} else if smaller.Cmp(quantity) < 0 {
			least[name] = smaller.DeepCopy()
		}
	}
}

func widenTo(most, other corev1.ResourceList) {
	for name, quantity := range other {
		if quantity.Cmp(most[name]) > 0 {
			most[name] = quantity.DeepCopy()
		}
	}
}

func (r *run) why(n *node, o options.NodeOption, types int) string {
	used := r.used(n)
	load := fmt.Sprintf("%s (%s, %s)", plural(len(n.pods), "pod"),
		r.amount(options.CPU, used[options.CPU]), r.amount(options.Memory, used[options.Memory]))
	if daemons := len(o.Daemons.Names); daemons > 0 {
		load += " and " + plural(daemons, "daemon pod")
	}
	if n.growth > 0 {
		load += ", with room for " + plural(n.growth, "more pod") + " since the pool is growing"
	}
	if at := o.Offering.ReclaimTime; at != nil {
		return fmt.Sprintf("%s is paid for by capacity block %s until %s, and holds %s",
			o.Type.Name, o.Offering.ReservationID, at.UTC().Format(time.RFC3339), load)
	}
	if o.Offering.ReservationID != "" {
		return fmt.Sprintf("%s is paid for by capacity reservation %s, and holds %s", o.Type.Name, o.Offering.ReservationID, load)
	}
	merit := "is the cheapest suitable type that holds"
	switch c := r.creditOf(n.spent); {
	case c != nil:
		merit = "uses Commitment " + c.source.Name + ", and holds"
	case o.Type != n.option.Type && o.Cost() >= n.option.Cost():
		merit = "is faster or safer than " + n.option.Type.Name + " at about the same price, and holds"
	case o.Cost() != o.Charge():
		merit = "is the best value, with speed and interruptions counted, that holds"
	}
	why := fmt.Sprintf("%s, %s at $%s an hour, %s %s", o.Type.Name, o.Offering.CapacityType, o.Offering.Price, merit, load)
	if types > 1 {
		why += fmt.Sprintf("; %s may stand in", plural(types-1, "other"))
	}
	return why
}
