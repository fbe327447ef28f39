package snapshot

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// Amount is money per hour, as it is paid and as it counts when choices are compared.
type Amount struct{ Paid, Effective v1alpha1.Price }

// Plus returns a sum.
func (a Amount) Plus(other Amount) Amount {
	return Amount{a.Paid + other.Paid, a.Effective + other.Effective}
}

// Minus returns a difference.
func (a Amount) Minus(other Amount) Amount {
	return Amount{a.Paid - other.Paid, a.Effective - other.Effective}
}

// Billed is an instance with its price before any commitment.
type Billed struct {
	commitment.Instance
	Amount
}

// Billed returns the node's instance. It has its labels and list price only while there are commitments.
func (n *Node) Billed() Billed {
	if n.Claim == nil {
		return Billed{n.instance, Amount{n.instance.ListPrice, n.instance.ListPrice}}
	}
	return Billed{n.instance, Amount{n.Price, n.Price + n.premium}}
}

// Prices are what one pool pays.
type Prices struct {
	catalog Catalog
	pricer  effective.Pricer
}

// Prices returns those of the pool.
func (p *Pool) Prices() Prices {
	return Prices{p.InstanceTypes, effective.For(p.NodePool, p.InstanceTypes)}
}

// Effective returns the effective price of what a claim may launch.
func (p Prices) Effective(chosen v1alpha1.ClaimOffering) v1alpha1.Price {
	offering := v1alpha1.Offering{Price: chosen.Price}
	if listed := p.catalog.Offering(chosen); listed != nil {
		offering.InterruptionRate = listed.InterruptionRate
	}
	if t := p.catalog.Find(chosen.InstanceType); t != nil {
		return p.pricer.Price(t, &offering)
	}
	return chosen.Price
}

// Billed returns the instance that an offering would launch.
func (p Prices) Billed(chosen v1alpha1.ClaimOffering) Billed {
	launched := commitment.Instance{Labels: p.catalog.Labels(chosen), CapacityType: chosen.CapacityType, ListPrice: chosen.Price}
	if listed := p.catalog.Offering(chosen); listed != nil {
		launched.ListPrice = instance.ListPrice(*listed)
	}
	return Billed{launched, Amount{chosen.Price, p.Effective(chosen)}}
}

// price works out what a node's instance counts for. A claim that has not launched counts at its first offering.
func (s *Snapshot) price(node *Node) {
	node.isPriced = true
	if node.Claim == nil {
		if len(s.Commitments) > 0 {
			node.instance = s.instanceOf(node.Info.Node().Labels)
		}
		return
	}
	got, prices := launched(node.Claim), Prices{catalog: node.catalog}
	if got.InstanceType == "" && len(node.Claim.Spec.Offerings) > 0 {
		got = node.Claim.Spec.Offerings[0]
	}
	if pool := s.Pool(node.Claim.Spec.NodePool); pool != nil {
		prices.pricer = pool.Prices().pricer
	}
	got.Price = node.Price
	if node.premium = prices.Effective(got) - node.Price; len(s.Commitments) == 0 {
		return
	}
	if node.instance = prices.Billed(got).Instance; node.catalog.Offering(got) == nil {
		labels := map[string]string{corev1.LabelInstanceTypeStable: got.InstanceType, corev1.LabelTopologyZone: got.Zone}
		maps.Copy(labels, node.Info.Node().Labels)
		if node.instance.Labels = s.instanceOf(labels).Labels; node.Claim.Status.Overlay != "" {
			node.instance.ListPrice = node.Claim.Status.ListPrice
		}
	}
}

// instanceOf prices a node by any pool's catalog, and failing that by the built-in one.
func (s *Snapshot) instanceOf(labels map[string]string) commitment.Instance {
	found := commitment.OfNode(labels, instance.Builtin())
	for _, pool := range s.Pools {
		if t := pool.InstanceTypes.Find(labels[corev1.LabelInstanceTypeStable]); t != nil {
			for _, offering := range t.Offerings {
				if offering.CapacityType == v1alpha1.CapacityTypeOnDemand {
					found.ListPrice = instance.ListPrice(offering)
					return found
				}
			}
		}
	}
	return found
}

// BilledWhere returns the instances of the nodes that pass a test.
func (s *Snapshot) BilledWhere(counts func(*Node) bool) (billed []Billed) {
	for node := range s.AllNodes {
		if counts(node) {
			billed = append(billed, node.Billed())
		}
	}
	return billed
}

// Cover applies the commitments to some instances.
func (s *Snapshot) Cover(billed []Billed) commitment.Coverage {
	instances := make([]commitment.Instance, len(billed))
	for i := range billed {
		instances[i] = billed[i].Instance
	}
	return commitment.Cover(s.Commitments, s.Now, instances)
}

// OnTop returns what some instances cost beyond the commitments, if they are all that run.
func (s *Snapshot) OnTop(billed []Billed) (sum Amount) {
	coverage := s.Cover(billed)
	for i, each := range billed {
		sum = sum.Plus(each.OnTop(coverage.Of(i)))
	}
	return sum
}

// OnTop returns what an instance costs once so much of its list price is covered.
func (b Billed) OnTop(covered v1alpha1.Price) Amount {
	return Amount{commitment.OnTop(b.Paid, b.ListPrice, covered), commitment.OnTop(b.Effective, b.ListPrice, covered)}
}

// Unused returns the parts of the commitments that no node uses, the narrowest first. A node that is leaving has
// given its part back, since its replacement overlaps it only briefly.
func (s *Snapshot) Unused() (unused []*v1alpha1.Commitment) {
	if len(s.Commitments) == 0 {
		return nil
	}
	for _, use := range s.Cover(s.BilledWhere(func(node *Node) bool { return !node.Leaving })) {
		if use.Idle() > 0 {
			rest := *use.Commitment
			rest.Spec.HourlyListCost = use.Idle()
			unused = append(unused, &rest)
		}
	}
	return unused
}
