package snapshot

import (
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// ChargeTTL is how long a charge stays in a pool's status. It is far longer
// than the call that creates the claim, or than a healthy cache lags.
const ChargeTTL = 2 * time.Minute

// countUsage counts a node for as long as its claim exists, since it is billed until then.
func (s Snapshot) countUsage(freed sets.Set[string]) {
	reservations, counted, pools := map[string]int32{}, sets.Set[string]{}, map[string]*Pool{}
	for i := range s.Pools {
		pool := &s.Pools[i]
		pool.Used = corev1.ResourceList{v1alpha1.ResourceNodes: *resource.NewQuantity(0, resource.DecimalSI)}
		pool.ReservationsUsed, pools[pool.NodePool.Name] = reservations, pool
	}
	for i := range s.Nodes {
		node := &s.Nodes[i]
		if node.Claim == nil {
			continue
		}
		counted.Insert(node.Claim.Name)
		node.countReservations(reservations, 1)
		if pool := pools[node.Claim.Spec.NodePool]; pool != nil {
			addTo(pool.Used, node.Charge(pool.NodePool))
		}
	}
	for _, pool := range pools {
		for _, charge := range pool.NodePool.Status.Charges {
			// A charge outlasts its claim's creation, for the sake of a leader whose cache lags.
			if s.Now.Sub(charge.Time.Time) > ChargeTTL || freed.Has(charge.NodeClaim) {
				continue
			}
			if pool.Charges = append(pool.Charges, charge); !counted.Has(charge.NodeClaim) {
				addTo(pool.Used, charge.Resources)
			}
		}
	}
}

// addTo spares the copy that quota.Add would make for each node.
func addTo(sum, resources corev1.ResourceList) {
	for name, quantity := range resources {
		total := sum[name]
		total.Add(quantity)
		sum[name] = total
	}
}

// Charge returns what one of our nodes takes from its pool's limits: until the launch, the most that it could,
// and then what it got, at the price of that day.
func (n *Node) Charge(pool *v1alpha1.NodePool) corev1.ResourceList {
	capacity, price := n.Claim.Spec.Capacity, n.Claim.Status.Price
	if n.Type != nil {
		capacity = n.Type.Capacity
	}
	if n.Claim.Status.InstanceType == "" {
		price = nodepool.Dearest(n.Claim.Spec.Offerings)
	}
	return nodepool.Charge(pool, capacity, price)
}

// countReservations counts a claim that has not launched in every reservation that it may use.
func (n *Node) countReservations(used map[string]int32, change int32) {
	offerings := n.Claim.Spec.Offerings
	if n.Claim.Status.InstanceType != "" {
		offerings = []v1alpha1.ClaimOffering{launched(n.Claim)}
	}
	for _, offering := range offerings {
		if offering.ReservationID != "" {
			used[offering.ReservationID] += change
		}
	}
}

// Add counts one more of our nodes, of this pool or another, in a variant of the pool.
func (p *Pool) Add(node *Node) {
	p.changeReservations(node, 1)
	if node.Claim.Spec.NodePool != p.NodePool.Name {
		return
	}
	p.Used, p.Blocks = quota.Add(p.Used, node.Charge(p.NodePool)), slices.Clone(p.Blocks)
	first := node.Claim.Spec.Offerings[0]
	for i, block := range p.Blocks {
		offering := v1alpha1.Offering{Zone: first.Zone, CapacityType: first.CapacityType}
		if block.Offerings == nil || block.Offerings(first.InstanceType, offering) {
			p.Blocks[i].Probes--
		}
	}
}

// Remove is the opposite of Add, but for the probes that have been used.
func (p *Pool) Remove(node *Node) {
	if p.changeReservations(node, -1); node.Claim.Spec.NodePool == p.NodePool.Name {
		p.Used = quota.SubtractWithNonNegativeResult(p.Used, node.Charge(p.NodePool))
	}
}

func (p *Pool) changeReservations(node *Node, change int32) {
	used := map[string]int32{}
	maps.Copy(used, p.ReservationsUsed)
	node.countReservations(used, change)
	p.ReservationsUsed = used
}

// Lacking returns how many nodes a static pool lacks, which is negative if it has too many. Any other lacks none.
func Lacking(pool *v1alpha1.NodePool, nodes iter.Seq[*Node]) int {
	if !nodepool.IsStatic(pool) {
		return 0
	}
	lacks := int(*pool.Spec.Replicas)
	for node := range nodes {
		if node.Claim != nil && node.Claim.Spec.NodePool == pool.Name && !node.Leaving {
			lacks--
		}
	}
	return lacks
}

// AllNodes yields the snapshot's own nodes, not copies.
func (s Snapshot) AllNodes(yield func(*Node) bool) {
	for i := range s.Nodes {
		if !yield(&s.Nodes[i]) {
			return
		}
	}
}
