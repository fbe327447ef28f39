package snapshot

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// ChargeTTL is how long a charge stays in a pool's status. It is far longer
// than the call that creates the claim, or than a healthy cache lags.
const ChargeTTL = 2 * time.Minute

// Usage is what a pool has bought.
type Usage struct {
	// Used counts against the pool's limits, the number of nodes included.
	Used corev1.ResourceList
	// Claims counts its claims, and Staying those that are not leaving. Cost is the sum of their launch prices.
	Claims, Staying int
	Cost            v1alpha1.Price
	// ReservationsUsed counts the whole cluster's claims by capacity reservation.
	ReservationsUsed map[string]int32
}

// usages counts a node for as long as its claim exists, since it is billed until then. Its maps are replaced,
// never changed, since snapshots share them.
type usages struct {
	// byPool leaves out the pools' nodeCost, so that a change to one needs no new count.
	byPool       map[string]Usage
	reservations map[string]int32
}

func (u *usages) replace(was, node *Node) {
	if was != nil && was.Claim == node.Claim && was.Leaving == node.Leaving && was.Type == node.Type {
		return
	}
	if was != nil {
		u.count(was, -1)
	}
	u.count(node, 1)
}

func (u *usages) count(node *Node, change int) {
	if node.Claim == nil {
		return
	}
	if u.byPool == nil {
		u.byPool = map[string]Usage{}
	}
	usage := u.byPool[node.Claim.Spec.NodePool]
	usage.ReservationsUsed = u.reservations
	usage.count(node, &v1alpha1.NodePool{}, change)
	if u.byPool[node.Claim.Spec.NodePool], u.reservations = usage, usage.ReservationsUsed; usage.Claims == 0 {
		delete(u.byPool, node.Claim.Spec.NodePool)
	}
}

func (u *Usage) count(node *Node, pool *v1alpha1.NodePool, change int) {
	if change > 0 {
		u.Used = quota.Add(u.Used, node.Charge(pool))
	} else {
		u.Used = quota.RemoveZeros(quota.SubtractWithNonNegativeResult(u.Used, node.Charge(pool)))
	}
	if !node.Leaving {
		u.Staying += change
	}
	u.Claims, u.Cost = u.Claims+change, u.Cost+LaunchPrice(node.Claim)*v1alpha1.Price(change)
	u.countReservations(node, change)
}

// addTo returns a setup's pools with their usage, and with the charges that still hold.
func (u *usages) addTo(setup Setup) []Pool {
	pools := slices.Clone(setup.Pools)
	for i := range pools {
		pool := &pools[i]
		pool.Usage, pool.Charges = u.byPool[pool.NodePool.Name], nil
		nodeCosts := pool.NodePool.Spec.NodeCost * v1alpha1.Price(pool.Claims)
		pool.ReservationsUsed, pool.Used = u.reservations, quota.Add(pool.Used, corev1.ResourceList{
			v1alpha1.ResourceNodes:      *resource.NewQuantity(0, resource.DecimalSI),
			v1alpha1.ResourceHourlyCost: *resource.NewScaledQuantity(int64(nodeCosts), resource.Micro),
		})
		for _, charge := range pool.NodePool.Status.Charges {
			// A charge outlasts its claim's creation, for the sake of a leader whose cache lags.
			if setup.Now.Sub(charge.Time.Time) > ChargeTTL || setup.IsFreed != nil && setup.IsFreed(charge.NodeClaim) {
				continue
			}
			if pool.Charges = append(pool.Charges, charge); setup.OfClaim(charge.NodeClaim) == nil {
				pool.Used = quota.Add(pool.Used, charge.Resources)
			}
		}
	}
	return pools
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
func (u *Usage) countReservations(node *Node, change int) {
	offerings := node.Claim.Spec.Offerings
	if node.Claim.Status.InstanceType != "" {
		offerings = []v1alpha1.ClaimOffering{launched(node.Claim)}
	}
	for _, offering := range offerings {
		if offering.ReservationID != "" {
			used := map[string]int32{}
			maps.Copy(used, u.ReservationsUsed)
			used[offering.ReservationID] += int32(change)
			u.ReservationsUsed = used
		}
	}
}

// Add counts one more of our nodes, of this pool or another, in a variant of the pool.
func (p *Pool) Add(node *Node) {
	if node.Claim.Spec.NodePool != p.NodePool.Name {
		p.countReservations(node, 1)
		return
	}
	p.count(node, p.NodePool, 1)
	p.Blocks = slices.Clone(p.Blocks)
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
	if node.Claim.Spec.NodePool == p.NodePool.Name {
		p.count(node, p.NodePool, -1)
	} else {
		p.countReservations(node, -1)
	}
}

// HasFixedSize reports whether a pool keeps a number of nodes whatever runs on them, and buys none for pods.
func (p *Pool) HasFixedSize() bool { return nodepool.IsStatic(p.NodePool) }

// FixedSize returns that number, or zero.
func (p *Pool) FixedSize() int {
	if !p.HasFixedSize() {
		return 0
	}
	return int(*p.NodePool.Spec.Replicas)
}

// BuyForPods has a variant's pool lose its fixed size. It then has a NodePool of its own, which may be changed.
func (p *Pool) BuyForPods() {
	p.NodePool = p.NodePool.DeepCopy()
	p.NodePool.Spec.Replicas = nil
}

// Spare returns how many of its nodes a pool could do without. It is negative while one of a fixed size lacks some.
func (p *Pool) Spare() int { return p.Staying - p.FixedSize() }

// Block holds back some more of a variant's offerings.
func (p *Pool) Block(block Block) { p.Blocks = append(slices.Clip(p.Blocks), block) }
