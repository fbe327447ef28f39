// Package allocation says what a cluster's nodes cost, and splits that among the pods on them.
package allocation

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
)

const labelNodeGroup = "eks.amazonaws.com/nodegroup"

// PricedCluster is what bears on the prices of one cluster's nodes.
type PricedCluster struct {
	Nodes       []*corev1.Node
	Claims      []*v1alpha1.NodeClaim
	Slices      []*v1alpha1.CatalogSlice
	Commitments []*v1alpha1.Commitment
	// Catalog prices what neither a claim nor a slice does. When nil, the built-in one does.
	Catalog []instance.Type
}

// Node is an instance that is paid for, whoever launched it.
type Node struct {
	// Name is the claim's until the instance has joined.
	Name, Pool, InstanceType string
	CapacityType             v1alpha1.CapacityType
	Allocatable              corev1.ResourceList
	// Claim is nil unless Mortise launched it.
	Claim *v1alpha1.NodeClaim

	// Cost is what is paid on top of commitments. Covered is what they, or a capacity reservation, absorb at list price.
	Cost, Covered v1alpha1.Price
	// Estimated is true when AWS did not quote the price for this node's region and market.
	Estimated bool
	// Unpriced says why no price is known, and is empty when one is.
	Unpriced string
}

// Price returns the nodes and the instances that have yet to join, by name, and what each commitment absorbs of them.
func (c PricedCluster) Price(now time.Time) ([]Node, commitment.Coverage) {
	prices := newPriceList(c)
	machines := c.machines()
	nodes, instances := make([]Node, len(machines)), make([]commitment.Instance, len(machines))
	for i, m := range machines {
		nodes[i], instances[i] = prices.price(m)
	}
	coverage := commitment.Cover(c.Commitments, now, instances)
	for i := range nodes {
		covered := coverage.Of(i)
		nodes[i].Cost = commitment.OnTop(nodes[i].Cost, instances[i].ListPrice, covered)
		nodes[i].Covered += covered
	}
	return nodes, coverage
}

// machine has a node, a claim that has been launched, or both.
type machine struct {
	name  string
	node  *corev1.Node
	claim *v1alpha1.NodeClaim
}

// machines are sorted, so that a commitment covers the same ones each time.
func (c PricedCluster) machines() []machine {
	machines := make([]machine, len(c.Nodes))
	// A node joins a moment before its claim names it, so it is also found by its instance.
	found := make(map[string]int, 2*len(c.Nodes))
	for i, node := range c.Nodes {
		machines[i] = machine{name: node.Name, node: node}
		found[path.Base(node.Spec.ProviderID)], found[node.Name] = i, i
	}
	for _, claim := range c.Claims {
		at, joined := found[claim.Status.InstanceID]
		if !joined {
			at, joined = found[claim.Status.NodeName]
		}
		switch {
		case claim.Status.InstanceType == "":
		case joined && machines[at].claim == nil:
			machines[at].claim = claim
		default:
			machines = append(machines, machine{name: claim.Name, claim: claim})
		}
	}
	slices.SortFunc(machines, func(a, b machine) int { return strings.Compare(a.name, b.name) })
	return machines
}

type priceList struct {
	published map[string][]*v1alpha1.InstanceType
	catalog   []instance.Type
	isBuiltin bool
}

func newPriceList(c PricedCluster) priceList {
	list := priceList{published: map[string][]*v1alpha1.InstanceType{}, catalog: c.Catalog}
	if c.Catalog == nil {
		list.catalog, list.isBuiltin = instance.Builtin(), true
	}
	for _, slice := range c.Slices {
		for i := range slice.Spec.InstanceTypes {
			t := &slice.Spec.InstanceTypes[i]
			list.published[t.Name] = append(list.published[t.Name], t)
		}
	}
	return list
}

// describe returns an instance without its price.
func (p priceList) describe(m machine) commitment.Instance {
	if m.claim == nil {
		return commitment.OfNode(m.node.Labels, p.catalog)
	}
	status := &m.claim.Status
	// Mortise's nodes have every label already, and copying those would be most of the work.
	if m.node != nil && m.node.Labels[v1alpha1.LabelInstanceFamily] != "" {
		return commitment.Instance{Labels: m.node.Labels, CapacityType: status.CapacityType}
	}
	return commitment.OfNode(map[string]string{
		corev1.LabelInstanceTypeStable: status.InstanceType, v1alpha1.LabelCapacityType: string(status.CapacityType),
		corev1.LabelTopologyRegion: inventory.RegionOf(status.Zone), corev1.LabelTopologyZone: status.Zone,
		v1alpha1.LabelZoneID: status.ZoneID,
	}, p.catalog)
}

// price returns a node as it would be without commitments, and the instance that they may cover.
func (p priceList) price(m machine) (Node, commitment.Instance) {
	described := p.describe(m)
	labels := described.Labels
	node := Node{
		Name: m.name, Claim: m.claim,
		InstanceType: labels[corev1.LabelInstanceTypeStable], CapacityType: described.CapacityType,
	}
	if m.node != nil {
		node.Pool, node.Allocatable = cmp.Or(inventory.PoolOf(m.node), labels[labelNodeGroup]), m.node.Status.Allocatable
	}
	if m.claim != nil {
		node.Pool = m.claim.Spec.NodePool
		// An overlay may say that a node is free. Otherwise 0 is a reservation, or a price that is not known yet.
		if status := &m.claim.Status; status.Price > 0 || status.Overlay != "" {
			bought := v1alpha1.Offering{Price: status.Price, Overlay: status.Overlay, ListPrice: status.ListPrice}
			node.Cost, described.ListPrice = bought.Price, instance.ListPrice(bought)
			return node, described
		}
	}
	described.ListPrice = 0
	switch price, estimated := p.quote(node.InstanceType, labels[corev1.LabelTopologyZone], node.CapacityType); {
	case node.InstanceType == "":
		node.Unpriced = "it has no label " + corev1.LabelInstanceTypeStable
	case labels[corev1.LabelOSStable] == string(corev1.Windows):
		node.Unpriced = "the catalog has no prices for Windows"
	// Some types are sold only in capacity blocks. They have no list price, and are paid for all the same.
	case node.CapacityType == v1alpha1.CapacityTypeReserved:
		node.Covered, node.Estimated = price, estimated
	case price == 0:
		node.Unpriced = "the catalog has no price for " + node.InstanceType
	default:
		node.Cost, node.Estimated, described.ListPrice = price, estimated, price
	}
	return node, described
}

// quote returns a list price, or 0. For a reservation it is that of on demand.
func (p priceList) quote(name, zone string, capacityType v1alpha1.CapacityType) (price v1alpha1.Price, estimated bool) {
	market := v1alpha1.CapacityTypeOnDemand
	if capacityType == v1alpha1.CapacityTypeSpot {
		market = capacityType
	}
	for _, t := range p.published[name] {
		for _, offering := range t.Offerings {
			if offering.Zone == zone && offering.CapacityType == market {
				return instance.ListPrice(offering), offering.Estimated
			}
		}
	}
	known, _ := instance.Lookup(p.catalog, name)
	if market == v1alpha1.CapacityTypeSpot {
		return instance.SpotEstimate(known.Price), true
	}
	return known.Price, p.isBuiltin && inventory.RegionOf(zone) != instance.BuiltinRegion
}
