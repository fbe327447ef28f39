package cluster

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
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
	// HasRivals is true while another scheduler has pods that would take any room that comes free.
	HasRivals bool

	cluster *Cluster
	logger  klog.Logger
	byName  map[string]*Node
	// failed are the keys of which a waiting pod has been tried.
	failed sets.Set[seats.Key]
}

// View reads the cluster. The caller holds the ledger; the result can be read without it, but for its Seats.
func (c *Cluster) View(logger klog.Logger, ledger seats.Ledger) *View {
	v := &View{
		Now: time.Now(), Supply: Supply{c.nodeChanges.Load(), c.setupChanges.Load()}, Daemons: c.Daemons(logger), Gangs: map[string]*Gang{},
		Architectures: map[seats.Key][]string{},
		cluster:       c, logger: logger, byName: map[string]*Node{}, failed: sets.Set[seats.Key]{},
	}
	// In this order a pod that binds meanwhile is in the dump, or still among the unbound, or both.
	captured := c.Pending.copy()
	c.backlog.refresh()
	dump := c.Cache.Dump()

	v.readNodes(dump, ledger)
	v.readPools()
	c.Pending.keepOnly(c.backlog.uids, v.Now)
	displaced, successors := v.displacedPods()
	pending := v.pendingPods(ledger, captured, dump.AssumedPods, successors)
	v.seat(ledger, append(pending, slices.Concat(displaced, v.foreseenPods(pending, ledger), v.readBuffers())...))
	v.readGangs()
	return v
}

// Node returns the node of a name, as in Snapshot, or nil.
func (v *View) Node(name string) *Node { return v.byName[name] }

func (v *View) readNodes(dump *schedulercache.Dump, ledger seats.Ledger) {
	c := v.cluster
	claims := map[string]*v1alpha1.NodeClaim{}
	// A Node that has lost its labels is still its claim's, until the launcher puts them back.
	opened := map[string]string{}
	for _, claim := range c.Claims.List() {
		claims[claim.Name] = claim
		if meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened) {
			opened[claim.Status.InstanceID] = claim.Name
		}
	}
	for _, info := range dump.Nodes {
		joined := info.Node()
		// The cache keeps pods whose node is gone.
		if joined == nil {
			continue
		}
		node := &Node{Host: seats.HostOf(joined), Real: joined, Info: info, Leaving: c.IsLeaving(joined)}
		if claim, ok := opened[path.Base(joined.Spec.ProviderID)]; ok {
			node.Host = seats.Host{Claim: claim}
		} else if hasTaint(joined, v1alpha1.TaintUnregistered) {
			// Until the launcher has labelled a node, its claim stands for it.
			continue
		}
		if _, held := joined.Annotations[v1alpha1.AnnotationAwaitedDaemons]; held {
			info.SetNode(uncordoned(joined))
		}
		if node.Claim = claims[node.Host.Claim]; node.Claim != nil {
			delete(claims, node.Host.Claim)
			node.Type = c.catalog.lookUp(node.Claim.Spec.NodeClass, node.Claim.Status.InstanceType)
			if !node.Leaving && (!node.IsOpen() || !node.IsOverdue(v.Now)) {
				info.SetNode(node.started(!node.IsOpen() || len(ledger[node.Host]) > 0 || node.isEmpty()))
			}
		}
		v.Nodes = append(v.Nodes, node)
	}
	for _, claim := range claims {
		node := &Node{Host: seats.Host{Claim: claim.Name}, Claim: claim, Type: c.catalog.lookUp(claim.Spec.NodeClass, claim.Status.InstanceType), Leaving: c.isClaimLeaving(claim)}
		node.Info = expected(claim, node.Type, v.Daemons)
		v.Nodes = append(v.Nodes, node)
	}
	for _, node := range v.Nodes {
		v.byName[node.Name()] = node
	}
	slices.SortFunc(v.Nodes, func(a, b *Node) int {
		return cmp.Or(a.created().Compare(b.created()), strings.Compare(a.Host.Claim, b.Host.Claim), strings.Compare(a.Name(), b.Name()))
	})
}

func (n *Node) created() time.Time {
	if n.Claim != nil {
		return n.Claim.CreationTimestamp.Time
	}
	return n.Real.CreationTimestamp.Time
}

// Snapshot returns the view as the planner takes it, with seated pods on their nodes.
func (v *View) Snapshot() planner.Snapshot {
	snapshot := planner.Snapshot{Daemons: v.cluster.LatestDaemons(v.logger).All}
	for _, pool := range v.Pools {
		snapshot.Pools = append(snapshot.Pools, pool.Pool)
	}
	for _, node := range v.Nodes {
		if node.Real != nil || !node.Leaving {
			snapshot.Nodes = append(snapshot.Nodes, v.forPlanner(node))
		}
	}
	return snapshot
}

func (v *View) forPlanner(node *Node) planner.Node {
	info := node.Info
	if node.Leaving || len(node.Seats) > 0 {
		info = info.SnapshotConcrete()
	}
	if node.Leaving {
		// Left in place, a pod would count against its own successor.
		for _, pod := range node.Workloads() {
			if node.Claim != nil && (pod.DeletionTimestamp != nil || (seats.HasSuccessor(pod) && v.cluster.Seats(pod))) {
				// The pod was just read from this node, so it is there to remove.
				_ = info.RemovePod(v.logger, pod)
			}
		}
		return planner.Node{Info: info, Leaving: true}
	}
	for _, seating := range node.PodSeats() {
		var first *framework.PodInfo
		for _, waiter := range seating.Waiters {
			if first == nil {
				// The error is about affinity terms, which the API server has accepted; upstream ignores it too.
				first, _ = framework.NewPodInfo(waiter.Pod)
				first.CalculateResource()
			}
			// Twins have the same requests and terms, which are slow to work out.
			twin := *first
			twin.Pod = OnNode(waiter.Pod, node.Name())
			info.AddPodInfo(&twin)
		}
	}
	_, reserve := v.cluster.owed(v.Daemons, node.Info)
	planned := planner.Node{Info: info, Reserve: reserve.List(), Headroom: node.Headroom(), Closed: protection.AwaitsJobs(info.Node())}
	if node.Claim != nil {
		planned.VolumeLimits, planned.Overdue = v.cluster.VolumeLimits(node.Claim), node.IsOpen() && node.IsOverdue(v.Now)
	}
	return planned
}

// VolumeLimits predicts the least attach limits of what a claim has launched or may launch.
func (c *Cluster) VolumeLimits(claim *v1alpha1.NodeClaim) map[string]int32 {
	class := planner.Pool{InstanceTypes: c.catalog.of(claim.Spec.NodeClass).types}
	if launched := findType(class.InstanceTypes, claim.Status.InstanceType); launched != nil {
		return launched.VolumeLimits
	}
	return class.LeastVolumeLimits(claim.Spec.Offerings)
}
