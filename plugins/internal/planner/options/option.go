package options

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// NodeOption is one node that could be bought, in stock or not: an offer, as one line sells it.
type NodeOption struct {
	*Line
	*Offer
	at int
}

// Offer is an offering of a catalog, whichever pool buys it.
type Offer struct {
	Type     *v1alpha1.InstanceType
	Offering *v1alpha1.Offering
	// Capacity is the type's.
	Capacity           room.Amounts
	Accelerated, Metal bool

	// effective is the price that options are compared by.
	effective v1alpha1.Price
	// typeIndex and order are the places of the type and the offering in the catalog.
	typeIndex, order int
}

// Line is the options that may be alternatives in one claim. They have one pool, one variant of its labels, one
// capacity type and one set of daemons.
type Line struct {
	// Pool indexes the market's pools.
	Pool    int
	Daemons *DaemonSet
	// MinValues are the pool's requirements that set minValues. They do not hold for reservations.
	MinValues []v1alpha1.Requirement
	// Options are all of the line's.
	Options Set

	*priceList
	index, variant int
	source         *PoolListing
	labels         map[string]string
	// first is the sample of every partition, and has the same name in every line.
	first   fwk.NodeInfo
	samples map[int]fwk.NodeInfo
}

func (l *Line) option(at int) NodeOption { return NodeOption{l, l.offers[at], at} }

// Dearest returns the line's option with the highest Charge.
func (l *Line) Dearest() NodeOption { return l.option(l.dearest) }

// IsBeside reports whether another line differs from this one in nothing but the capacity type.
func (l *Line) IsBeside(other *Line) bool {
	return l.Pool == other.Pool && l.variant == other.variant && slices.Equal(l.Daemons.Names, other.Daemons.Names)
}

// Cost is the effective price with the pool's cost per node.
func (o NodeOption) Cost() v1alpha1.Price { return o.effective + o.source.NodePool.Spec.NodeCost }

// CostOnTop is Cost once so much of the list price is paid for.
func (o NodeOption) CostOnTop(covered v1alpha1.Price) v1alpha1.Price {
	return commitment.OnTop(o.effective, o.ListPrice(), covered) + o.source.NodePool.Spec.NodeCost
}

// Charge is what the option counts against a limit on spending.
func (o NodeOption) Charge() v1alpha1.Price {
	return o.Offering.Price + o.source.NodePool.Spec.NodeCost
}

// ListPrice is the price without any overlay.
func (o *Offer) ListPrice() v1alpha1.Price { return instance.ListPrice(*o.Offering) }

// Compare orders options by cost, and puts last among equals the metal ones, which take long to boot.
func Compare(a, b NodeOption) int {
	return cmp.Or(cmp.Compare(a.rank(a.Cost()), b.rank(b.Cost())), a.Pool-b.Pool, a.order-b.order, a.variant-b.variant)
}

func (o *Offer) rank(cost v1alpha1.Price) v1alpha1.Price {
	if o.Metal {
		return 2*cost + 1
	}
	return 2 * cost
}

// Room returns what the daemons and the pool's reserve leave, which may be negative.
func (o NodeOption) Room() room.Amounts {
	left := room.Of(o.Type.Allocatable)
	left.Take(room.Of(nodepool.Reserved(o.source.NodePool, o.Type.Allocatable)), 1)
	left.Take(o.Daemons.Requests, 1)
	return left
}

// Labels returns the node's labels, without the hostname and old spellings.
func (o NodeOption) Labels() map[string]string {
	labels := maps.Clone(o.labels)
	maps.Copy(labels, o.Type.Labels)
	maps.Copy(labels, nodepool.OfferingLabels(*o.Offering))
	return labels
}

// Label returns one of the labels that Labels would, by its standard key.
func (o NodeOption) Label(key string) (value string, ok bool) {
	if value, ok = o.label(key); !ok {
		value, ok = o.labels[key]
	}
	return value, ok
}

func (o *Offer) label(key string) (value string, ok bool) {
	switch key {
	case corev1.LabelTopologyZone:
		return o.Offering.Zone, true
	case v1alpha1.LabelCapacityType:
		return string(o.Offering.CapacityType), true
	case v1alpha1.LabelZoneID:
		return o.Offering.ZoneID, o.Offering.ZoneID != ""
	case v1alpha1.LabelReservationID, v1alpha1.LabelReservationType:
		value, ok = nodepool.OfferingLabels(*o.Offering)[key]
	default:
		value, ok = o.Type.Labels[key]
	}
	return value, ok
}

// NodeInfo returns the option as a node that runs its daemon pods.
func (o NodeOption) NodeInfo(name string) fwk.NodeInfo {
	node := hypothetical.Node(name, o.Labels(), o.source.NodePool.Spec.Template.Spec.Taints, o.Type.Allocatable)
	node.Status.Capacity = o.Type.Capacity
	info := framework.NewNodeInfo()
	info.SetNode(node)
	for _, daemon := range o.Daemons.Pods {
		info.AddPodInfo(daemon)
	}
	return info
}

// Sample is like NodeInfo, but has a name of its own and is kept. Never change it.
func (o NodeOption) Sample() fwk.NodeInfo {
	if o.samples[o.at] == nil {
		o.samples[o.at] = o.NodeInfo("mortise-sample-" + strconv.Itoa(o.index) + "-" + strconv.Itoa(o.at))
	}
	return o.samples[o.at]
}
