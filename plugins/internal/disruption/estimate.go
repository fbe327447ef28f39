package disruption

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// roomiest is how many nodes' free room an estimate looks at.
const roomiest = 128

// size is CPU, memory, pod slots, and all devices together. Estimates know of
// nothing else, so they err towards hope: they only choose what to try.
type size [4]float64

func sizeOfAmounts(amounts room.Amounts) size {
	s := size{float64(amounts[corev1.ResourceCPU]), float64(amounts[corev1.ResourceMemory]), float64(amounts[corev1.ResourcePods])}
	for name, amount := range amounts {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourcePods && name != corev1.ResourceEphemeralStorage {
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

// shape is an instance type that a pool can buy, at its lowest price.
type shape struct {
	room  size
	price float64
}

func (p *pool) shapes() (shapes []shape) {
	if p.NotReady != "" {
		return nil
	}
	type place struct {
		zone, reservation string
		capacity          v1alpha1.CapacityType
	}
	admitted := map[place]bool{}
	for i := range p.InstanceTypes {
		instanceType, lowest := &p.InstanceTypes[i], math.Inf(1)
		if !nodepool.AdmitsType(p.requirements, instanceType.Labels) {
			continue
		}
		for _, offering := range instanceType.Offerings {
			at := place{offering.Zone, offering.ReservationID, offering.CapacityType}
			if _, known := admitted[at]; !known {
				admitted[at] = nodepool.AdmitsOffering(p.requirements, offering)
			}
			isUsedUp := offering.ReservationID != "" && p.ReservationsUsed[offering.ReservationID] >= offering.ReservedCount
			if offering.Available && admitted[at] && !isUsedUp {
				lowest = min(lowest, float64(offering.Price+p.NodePool.Spec.NodeCost))
			}
		}
		if !math.IsInf(lowest, 1) {
			free := room.Of(instanceType.Allocatable)
			free.Take(room.Of(nodepool.Reserved(p.NodePool, instanceType.Allocatable)), 1)
			shapes = append(shapes, shape{sizeOfAmounts(free), lowest})
		}
	}
	return shapes
}

// fairPrice is what some pods would pay on the best of the shapes, if others filled the rest of it.
func fairPrice(shapes []shape, pods, daemons size) float64 {
	if pods == (size{}) {
		return 0
	}
	best := math.Inf(1)
	for _, shape := range shapes {
		share := 0.0
		for i, wanted := range pods {
			if wanted > 0 {
				share = max(share, wanted/max(shape.room[i]-daemons[i], 0))
			}
		}
		if price := share * shape.price; price < best {
			best = price
		}
	}
	return best
}

// freeRoom is what one node has left.
type freeRoom struct {
	node *candidate
	size
}

// estimate sets, for each node, its waste: how much more it costs than its pods
// are worth; and its promise: what it would save if they first took other nodes' free room.
func (d *decision) estimate(nodes []*candidate) {
	own := map[*pool][]shape{}
	for _, p := range d.pools {
		own[p] = p.shapes()
	}
	reachable := map[*pool][]shape{}
	free := d.freeRoom()
	left := make([]freeRoom, len(free))
	for _, node := range nodes {
		if _, known := reachable[node.pool]; !known {
			reachable[node.pool] = d.reachableShapes(node.pool, own)
		}
		var all, homeless, overhead size
		copy(left, free)
		for _, info := range node.Info.GetPods() {
			pod := sizeOfPod(info)
			if daemons.Of(info.GetPod()) != "" {
				overhead.add(pod, 1)
				continue
			}
			all.add(pod, 1)
			if !takeRoom(left, pod, node) {
				homeless.add(pod, 1)
			}
		}
		price := float64(node.price())
		node.waste = price - min(fairPrice(reachable[node.pool], all, overhead), price)
		node.promise = price - fairPrice(reachable[node.pool], homeless, overhead)
	}
}

// reachableShapes leaves out the pools whose taints a pool's pods are not known to tolerate.
func (d *decision) reachableShapes(from *pool, own map[*pool][]shape) (shapes []shape) {
	tolerated := from.NodePool.Spec.Template.Spec.Taints
	for _, p := range d.pools {
		if !slices.ContainsFunc(p.NodePool.Spec.Template.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(tolerated, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		}) {
			shapes = append(shapes, own[p]...)
		}
	}
	return shapes
}

// freeRoom lists the nodes that have the most, by the scarcer of CPU and memory at the usual 4 GiB to a CPU.
func (d *decision) freeRoom() (free []freeRoom) {
	for _, node := range d.nodes {
		if node.takesMovedPods(true) && !node.Info.Node().Spec.Unschedulable {
			left := room.Free(node.Info)
			left.Take(room.Of(node.Reserve), 1)
			free = append(free, freeRoom{node, sizeOfAmounts(left)})
		}
	}
	usable := func(f freeRoom) float64 { return min(f.size[0]/1000, f.size[1]/(4<<30), f.size[2]) }
	slices.SortStableFunc(free, func(a, b freeRoom) int { return cmp.Compare(usable(b), usable(a)) })
	return free[:min(len(free), roomiest)]
}

// takeRoom puts a pod in the least roomy place that holds it, other than its own node.
func takeRoom(free []freeRoom, pod size, own *candidate) bool {
	for i := len(free) - 1; i >= 0; i-- {
		if free[i].holds(pod) && free[i].node != own {
			free[i].add(pod, -1)
			return true
		}
	}
	return false
}

// shunned returns the nodes that are better left to empty: those that are due to
// go, and those that cannot be drained but whose pods would all fit on the rest.
func (d *decision) shunned() sets.Set[string] {
	shunned := sets.Set[string]{}
	for _, node := range d.nodes {
		// While a roll has halted, the old nodes may be the good ones.
		if node.due != "" && node.pool.hold.IsNone() && node.pool.rolling.Reason != v1alpha1.ReasonRollHalted && node.pool.budgets.tightest(node.due).cap > 0 {
			shunned.Insert(node.Name())
		}
	}
	if len(d.stuck) == 0 {
		return shunned
	}
	free := d.freeRoom()
	for _, node := range byWaste(d.stuck) {
		left := slices.DeleteFunc(slices.Clone(free), func(f freeRoom) bool { return f.node == node })
		if float64(node.price()) > node.required() && !slices.ContainsFunc(node.Info.GetPods(), func(info fwk.PodInfo) bool {
			return daemons.Of(info.GetPod()) == "" && !takeRoom(left, sizeOfPod(info), node)
		}) {
			free = left
			shunned.Insert(node.Name())
		}
	}
	return shunned
}

// byWaste returns some nodes with the most waste per eviction first.
func byWaste(nodes []*candidate) []*candidate {
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.perEviction(b.waste), a.perEviction(a.waste)), cmp.Compare(a.burden, b.burden))
	})
}

func (n *candidate) perEviction(saving float64) float64 { return saving / max(n.burden, 0.1) }
