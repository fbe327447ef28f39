package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Supply differs between two views when a pod that could get no node might get one.
type Supply struct {
	// Nodes counts the changes to nodes and claims, and Setup those to all else, such as pools, prices and daemons.
	Nodes, Setup int64
}

// View is the cluster at one moment, with each waiting pod matched to a seat if there is one.
type View struct {
	Now     time.Time
	Daemons *daemons.Set
	Supply  Supply
	// Pools are sorted by name. Nodes are oldest first, and hold one for every claim.
	Pools []*Pool
	Nodes []*Node
	// Unseated are the waiting pods that no seat serves.
	Unseated []Waiter
	// StuckDaemons are daemon pods that their scheduler could not place.
	StuckDaemons []*corev1.Pod
	// Buffers are sorted by namespace and name, and Gangs are by namespace/name.
	Buffers []Buffer
	Gangs   map[string]*Gang
	// Architectures are as on the seats.Board.
	Architectures map[seats.Key][]string
	// Impatient is for the buying loop to fill before it publishes the view; see seats.Board.
	Impatient sets.Set[types.UID]
	// Refused is for it to fill too: the keys for whose pods the last plan found no node.
	Refused sets.Set[seats.Key]
	// Barred is for it to fill as well: by host, the pods that the planner accepts there and the scheduling cycle does not.
	Barred map[seats.Host]sets.Set[seats.Key]
	// HasRivals is true while another scheduler has pods that would take any room that comes free.
	HasRivals bool

	cluster *Cluster
	logger  klog.Logger
	byName  map[string]*Node
	// failed are the keys of which a waiting pod has been tried.
	failed sets.Set[seats.Key]
}

// View reads the cluster. Only the engine may call it.
func (c *Cluster) View(logger klog.Logger, ledger seats.Ledger) *View {
	v := &View{
		Now: time.Now(), Supply: Supply{c.nodeChanges.Load(), c.setupChanges.Load()}, Daemons: c.Daemons(logger), Gangs: map[string]*Gang{},
		Architectures: map[seats.Key][]string{},
		cluster:       c, logger: logger, byName: map[string]*Node{}, failed: sets.Set[seats.Key]{},
	}
	// In this order a pod that binds meanwhile is on its node, or still among the unbound, or both.
	captured := c.Pending.copy()
	c.backlog.refresh()
	v.read(c.Cache.Nodes(), ledger)
	c.Pending.keepOnly(c.backlog.uids, v.Now)
	displaced, successors := v.displacedPods()
	pending := v.pendingPods(ledger, captured, successors)
	v.seat(ledger, append(pending, slices.Concat(displaced, v.foreseenPods(pending, ledger), v.readBuffers())...))
	v.readGangs()
	return v
}

// Node returns the node of a name, as in Snapshot, or nil.
func (v *View) Node(name string) *Node { return v.byName[name] }

func (v *View) read(nodes []*framework.NodeInfo, ledger seats.Ledger) {
	c := v.cluster
	// A node is let go of only once its move is on its claim, so in this order one of the two shows.
	closing := c.closing()
	objects := snapshot.Objects{
		Now: v.Now, Nodes: nodes, Claims: c.Claims.List(), Daemons: v.Daemons.All, CatalogOf: c.CatalogOf,
		Closing: closing, Deleted: sets.Set[string]{}, Freed: sets.Set[string]{}, Seated: sets.Set[string]{},
	}
	for _, claim := range objects.Claims {
		if c.IsDeleted(claim) {
			objects.Deleted.Insert(claim.Name)
		}
	}
	for host := range ledger {
		objects.Seated.Insert(host.Claim)
	}
	for _, nodePool := range c.Pools.List() {
		pool := c.readPool(nodePool)
		v.Pools, objects.Pools = append(v.Pools, pool), append(objects.Pools, pool.Pool)
		for _, charge := range nodePool.Status.Charges {
			if c.isGone(charge.NodeClaim) {
				objects.Freed.Insert(charge.NodeClaim)
			}
		}
	}

	built, byPool := snapshot.Build(objects), map[string][]*Node{}
	for _, each := range built.Nodes {
		node := &Node{Node: each}
		if each.Claim == nil {
			node.Host = seats.HostOf(each.Real)
		} else {
			node.Host = seats.Host{Claim: each.Claim.Name}
			byPool[each.Claim.Spec.NodePool] = append(byPool[each.Claim.Spec.NodePool], node)
		}
		v.Nodes, v.byName[node.Name()] = append(v.Nodes, node), node
	}
	for i, pool := range v.Pools {
		pool.Pool, pool.Nodes = built.Pools[i], byPool[pool.NodePool.Name]
		v.readBreakers(pool)
	}
}

// Snapshot returns the view as plans start from it, with seated pods on their nodes.
func (v *View) Snapshot() snapshot.Snapshot {
	c := v.cluster
	current := snapshot.Snapshot{Now: v.Now, Daemons: c.LatestDaemons(v.logger).All, Nodes: make([]snapshot.Node, len(v.Nodes))}
	for _, pool := range v.Pools {
		current.Pools = append(current.Pools, pool.Pool)
	}
	for i, node := range v.Nodes {
		current.Nodes[i] = node.Node
	}
	planned := current.ForPlanning(func(pod *corev1.Pod) bool { return seats.HasSuccessor(pod) && c.Seats(pod) })
	for each := range planned.AllNodes {
		if node := v.Node(each.Name()); len(node.Seats) > 0 && !node.Leaving {
			each.Info, each.Headroom = node.withSeatedPods(), node.Headroom()
		}
	}
	return planned
}

func (n *Node) withSeatedPods() fwk.NodeInfo {
	info := n.Info.Snapshot()
	for _, seating := range n.PodSeats() {
		var first *framework.PodInfo
		for _, waiter := range seating.Waiters {
			if first == nil {
				// The error is about affinity terms, which the API server has accepted; upstream ignores it too.
				first, _ = framework.NewPodInfo(waiter.Pod)
				first.CalculateResource()
			}
			// Twins have the same requests and terms, which are slow to work out.
			twin := *first
			twin.Pod = snapshot.OnNode(waiter.Pod, n.Name())
			info.AddPodInfo(&twin)
		}
	}
	return info
}
