// Package options lists every node that some pools could buy. What pools have in common is held once, so memory grows
// with the pools plus the offerings.
package options

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// PoolListing is one pool's part of a market.
type PoolListing struct {
	NodePool      *v1alpha1.NodePool
	InstanceTypes []v1alpha1.InstanceType
	// Variants are the sets of labels, from nodepool.Variants, that the pool's nodes may be given.
	Variants []map[string]string
	// Closed puts all of the pool's options out of stock.
	Closed bool
}

// catalogID is the same for sources with the same InstanceTypes, which are replaced and never changed.
type catalogID struct {
	first  *v1alpha1.InstanceType
	length int
}

func (s *PoolListing) catalog() catalogID {
	if len(s.InstanceTypes) == 0 {
		return catalogID{}
	}
	return catalogID{&s.InstanceTypes[0], len(s.InstanceTypes)}
}

// priceList is some offers in order of effective price. Lines with the same offers share one.
type priceList struct {
	id     int
	offers []*Offer
	all    bitset.Bits
	// dearest is the place of the offer that costs the most money.
	dearest int
	// cells divide the offers by their values of some labels.
	cells map[string][]bitset.Bits
}

// Market is the options of some pools.
type Market struct {
	All, InStock, Accelerated, Reserved, Spot Set
	// Largest is the most of each resource that any type has.
	Largest room.Amounts

	sources []PoolListing
	daemons *Daemons
	lists   []*priceList
	rooms   map[string]*Rooms
	covered map[string]Set
}

// New returns the market of the sources.
func New(sources []PoolListing, daemons *Daemons) *Market {
	m := &Market{Largest: room.Amounts{}, sources: sources, daemons: daemons, rooms: map[string]*Rooms{}, covered: map[string]Set{}}
	var lines []Line
	type pricing struct {
		catalogID
		pricer effective.Pricer
	}
	catalogs := map[pricing][]*Offer{}
	for i := range sources {
		key := pricing{sources[i].catalog(), effective.For(sources[i].NodePool, sources[i].InstanceTypes)}
		if catalogs[key] == nil {
			catalogs[key] = m.offersOf(sources[i].InstanceTypes, key.pricer)
		}
		lines = append(lines, m.linesOf(i, catalogs[key])...)
	}
	m.setLines(lines)
	m.setLines(m.divideByDaemons())
	m.Accelerated = m.selectAlike(nil, func(o NodeOption) bool { return o.Accelerated })
	m.Reserved = m.selectAlike(nil, func(o NodeOption) bool { return o.Offering.ReservationID != "" })
	m.Spot = m.All.OnLines(func(line *Line) bool { return line.offers[0].Offering.CapacityType == v1alpha1.CapacityTypeSpot })
	m.InStock = m.selectAlike(nil, func(o NodeOption) bool { return o.Offering.Available }).
		OnLines(func(line *Line) bool { return !line.source.Closed })
	return m
}

// Serves reports whether New would return the same market again.
func (m *Market) Serves(sources []PoolListing, daemons *Daemons) bool {
	return m != nil && m.daemons == daemons && slices.EqualFunc(m.sources, sources, func(have, want PoolListing) bool {
		a, b := have.NodePool, want.NodePool
		return have.catalog() == want.catalog() && have.Closed == want.Closed &&
			slices.EqualFunc(have.Variants, want.Variants, maps.Equal) &&
			(a == b || a.Name == b.Name && equality.Semantic.DeepEqual(&a.Spec, &b.Spec))
	})
}

// InPool returns the options of one of the sources.
func (m *Market) InPool(pool int) Set {
	return m.All.OnLines(func(line *Line) bool { return line.Pool == pool })
}

// CoveredBy returns the options that a commitment can pay for.
func (m *Market) CoveredBy(c *v1alpha1.Commitment) Set {
	key := fmt.Sprint(c.Spec.Requirements)
	covered, known := m.covered[key]
	if !known {
		covered = m.selectAlike(nil, func(o NodeOption) bool {
			labels := nodepool.OfferingLabels(*o.Offering)
			for _, r := range c.Spec.Requirements {
				if value, ok := o.Type.Labels[r.Key]; ok {
					labels[r.Key] = value
				}
			}
			return commitment.Selects(c, commitment.Instance{Labels: labels, CapacityType: o.Offering.CapacityType})
		})
		m.covered[key] = covered
	}
	return covered
}

// offersOf returns a catalog's offers in order of effective price.
func (m *Market) offersOf(types []v1alpha1.InstanceType, pricer effective.Pricer) (offers []*Offer) {
	for i := range types {
		t := &types[i]
		common := Offer{Type: t, Capacity: room.Of(t.Capacity), Metal: strings.Contains(t.Name, ".metal"), typeIndex: i}
		common.Accelerated = effective.IsAccelerated(t)
		for name, amount := range common.Capacity {
			m.Largest[name] = max(m.Largest[name], amount)
		}
		for j := range t.Offerings {
			offer := common
			offer.Offering, offer.order, offer.effective = &t.Offerings[j], len(offers), pricer.Price(t, &t.Offerings[j])
			offers = append(offers, &offer)
		}
	}
	slices.SortFunc(offers, func(a, b *Offer) int {
		return cmp.Or(cmp.Compare(a.rank(a.effective), b.rank(b.effective)), a.order-b.order)
	})
	return offers
}

// linesOf returns a pool's lines as they would be without daemons.
func (m *Market) linesOf(pool int, offers []*Offer) (lines []Line) {
	source := &m.sources[pool]
	admitted := make(map[*v1alpha1.Offering]bool, len(offers))
	for _, offering := range nodepool.Admitted(source.NodePool, source.InstanceTypes) {
		admitted[offering] = true
	}
	byCapacityType := map[v1alpha1.CapacityType][]*Offer{}
	for _, offer := range offers {
		if admitted[offer.Offering] {
			byCapacityType[offer.Offering.CapacityType] = append(byCapacityType[offer.Offering.CapacityType], offer)
		}
	}
	labels := nodepool.Labels(source.NodePool)
	// A template's label that EC2 decides is a requirement, and the node has EC2's value.
	maps.DeleteFunc(labels, func(key, _ string) bool { return nodepool.IsDecidedByEC2(key) })
	for _, capacityType := range slices.Sorted(maps.Keys(byCapacityType)) {
		line := Line{Pool: pool, Daemons: &DaemonSet{}, priceList: m.listOf(byCapacityType[capacityType]), source: source}
		line.MinValues = slices.DeleteFunc(nodepool.Requirements(source.NodePool), func(r v1alpha1.Requirement) bool {
			return r.MinValues <= 1 || capacityType == v1alpha1.CapacityTypeReserved
		})
		for i, variant := range source.Variants {
			line.variant, line.labels = i, maps.Clone(labels)
			maps.Copy(line.labels, variant)
			lines = append(lines, line)
		}
	}
	return lines
}

func (m *Market) listOf(offers []*Offer) *priceList {
	at := slices.IndexFunc(m.lists, func(list *priceList) bool { return slices.Equal(list.offers, offers) })
	if at < 0 {
		all := bitset.Of(len(offers), func(int) bool { return true })
		dearest := slices.Index(offers, slices.MaxFunc(offers, func(a, b *Offer) int {
			return cmp.Compare(a.Offering.Price, b.Offering.Price)
		}))
		at, m.lists = len(m.lists), append(m.lists, &priceList{len(m.lists), offers, all, dearest, map[string][]bitset.Bits{}})
	}
	return m.lists[at]
}

// setLines puts lines with the same offers side by side, where sets can share their bits.
func (m *Market) setLines(lines []Line) {
	slices.SortStableFunc(lines, func(a, b Line) int { return a.id - b.id })
	m.All = make(Set, len(lines))
	for i := range lines {
		line := &lines[i]
		m.All[i] = span{line, line.all}
		line.index, line.Options, line.first, line.samples = i, m.All[i:i+1:i+1], nil, map[int]fwk.NodeInfo{}
	}
}

// selectAlike is All.Select for a test that says the same of an offer in any two lines, or any that are alike.
func (m *Market) selectAlike(alike func(a, b *Line) bool, test func(NodeOption) bool) (passed Set) {
	var last span
	for line := range m.All.Lines() {
		if last.line == nil || last.line.priceList != line.priceList || alike != nil && !alike(last.line, line) {
			last = span{line, bitset.Of(len(line.offers), func(at int) bool { return test(line.option(at)) })}
		}
		passed = passed.with(line, last.bits)
	}
	return passed
}
