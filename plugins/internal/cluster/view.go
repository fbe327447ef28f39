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
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// View is the cluster at one moment, with each waiting pod matched to a seat if there is one.
type View struct {
	Now     time.Time
	Daemons *daemons.Set
	// Supply differs between two views when a pod that could get no node might get one.
	Supply int64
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
	// Impatient is for the buying loop to fill before it publishes the view; see seats.Board.
	Impatient sets.Set[types.UID]
	// Refused is for it to fill too: the keys for whose pods the last plan found no node.
	Refused sets.Set[seats.Key]
	// HasRivals is true while another scheduler has pods that would take any room that comes free.
	HasRivals bool

	cluster *Cluster
	logger  klog.Logger
	byName  map[string]*Node
}

// Waiter is a pod that needs room: a pending one, or one on a leaving node that
// stands for its successor.
type Waiter struct {
	Pod *corev1.Pod
	Key seats.Key
	// Capture is zero unless the pod has failed to schedule.
	Capture Capture
	// Demands is true when a node may be bought for the pod. The others only keep their seats.
	Demands bool
	// Evicted is true for a pod whose node is being drained.
	Evicted bool
	// Foreseen is true for a stand-in of a pod that its controller has not created yet, or that a buffer keeps room for.
	Foreseen bool
}

// IsPending reports whether the pod itself waits, not one that is to come.
func (w Waiter) IsPending() bool { return w.Pod.Spec.NodeName == "" && !w.Foreseen }

// View reads the cluster. The caller holds the ledger; the result can be read without it, but for its Seats.
func (c *Cluster) View(logger klog.Logger, ledger seats.Ledger) *View {
	v := &View{Now: time.Now(), Supply: c.supply.Load(), Daemons: c.Daemons(logger), cluster: c, logger: logger, byName: map[string]*Node{}, Gangs: map[string]*Gang{}}
	// In this order a pod that binds meanwhile is in the dump, or still among the unbound, or both.
	captured := c.Pending.copy()
	unbound := indexedPods(c.pods, indexUnbound, "")
	dump := c.Cache.Dump()

	v.readNodes(dump, ledger)
	v.readPools()
	stillUnbound := make(sets.Set[types.UID], len(unbound))
	for _, pod := range unbound {
		stillUnbound.Insert(pod.UID)
	}
	c.Pending.keepOnly(stillUnbound, v.Now)
	pending := v.pendingPods(unbound, captured)
	v.seat(ledger, slices.Concat(pending, v.displacedPods(), v.foreseenPods(pending, stillUnbound, ledger), v.readBuffers()))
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

// Serves reports whether Mortise buys nodes for a pod's scheduler.
func (c *Cluster) Serves(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName == c.SchedulerName || slices.Contains(c.OtherSchedulers, pod.Spec.SchedulerName)
}

func (v *View) pendingPods(unbound []*corev1.Pod, captured map[types.UID]Capture) (waiters []Waiter) {
	c := v.cluster
	failed := sets.Set[seats.Key]{}
	for _, pod := range unbound {
		capture, isCaptured := captured[pod.UID]
		if pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 || v.countOnItsNode(pod) {
			continue
		}
		if daemons.Of(pod) != "" {
			if isCaptured {
				v.StuckDaemons = append(v.StuckDaemons, pod)
			}
			continue
		}
		v.HasRivals = v.HasRivals || (isCaptured && pod.Spec.SchedulerName != c.SchedulerName)
		if c.Serves(pod) {
			waiters = append(waiters, Waiter{Pod: pod, Key: c.Keys.Of(pod), Capture: capture})
			if isCaptured {
				failed.Insert(waiters[len(waiters)-1].Key)
			}
		}
	}
	// When one pod finds no room its twins will find none, so a surge is planned
	// whole without waiting for the scheduler to try each of them.
	for i := range waiters {
		waiters[i].Demands = failed.Has(waiters[i].Key)
	}
	slices.SortFunc(waiters, func(a, b Waiter) int {
		return cmp.Or(a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time), strings.Compare(a.Pod.Name, b.Pod.Name))
	})
	return waiters
}

// countOnItsNode puts a pod that is being bound, or that preemption has nominated, on its node.
func (v *View) countOnItsNode(pod *corev1.Pod) bool {
	name := pod.Status.NominatedNodeName
	assumed, err := v.cluster.Cache.GetPod(pod)
	isAssumed := err == nil
	if isAssumed {
		name = assumed.Spec.NodeName
	}
	node := v.byName[name]
	if node == nil || (node.Leaving && !isAssumed) {
		return isAssumed
	}
	if !slices.ContainsFunc(node.Info.GetPods(), func(p fwk.PodInfo) bool { return p.GetPod().UID == pod.UID }) {
		node.Info.AddPod(OnNode(pod, name))
	}
	return true
}

func (v *View) displacedPods() (waiters []Waiter) {
	for _, node := range v.Nodes {
		if !node.Leaving || node.Claim == nil {
			continue
		}
		for _, pod := range node.Workloads() {
			// The scheduler's cache may lag the list that already has the pod's successor, and both would want a seat.
			if latest, err := v.cluster.Informers.Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name); err != nil || latest.UID != pod.UID {
				continue
			} else if latest.DeletionTimestamp != nil {
				pod = latest
			}
			if seats.HasSuccessor(pod) && v.cluster.Serves(pod) {
				// A move that is not under way yet is dropped, not bought for, when
				// it loses a seat. A terminating pod may have no successor after all.
				demands := v.cluster.IsDeleted(node.Claim) && pod.DeletionTimestamp == nil
				waiters = append(waiters, Waiter{Pod: pod, Key: v.cluster.Keys.Of(pod), Demands: demands, Evicted: v.cluster.IsDeleted(node.Claim)})
			}
		}
	}
	return waiters
}

// Snapshot returns the view as the planner takes it, with seated pods on their nodes.
func (v *View) Snapshot() planner.Snapshot {
	snapshot := planner.Snapshot{Daemons: v.Daemons.All}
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
			if node.Claim != nil && seats.HasSuccessor(pod) && v.cluster.Serves(pod) {
				// The pod was just read from this node, so it is there to remove.
				_ = info.RemovePod(v.logger, pod)
			}
		}
		return planner.Node{Info: info, Leaving: true}
	}
	for _, seating := range node.PodSeats() {
		for _, waiter := range seating.Waiters {
			info.AddPod(OnNode(waiter.Pod, node.Name()))
		}
	}
	_, reserve := v.cluster.owed(v.Daemons, node.Info)
	planned := planner.Node{Info: info, Reserve: reserve.List(), Headroom: node.Headroom()}
	// Past the deadline, a driver that has not registered is not going to.
	if node.Claim != nil && (!node.IsOpen() || !node.IsOverdue(v.Now)) {
		planned.VolumeLimits = v.volumeLimits(node)
	}
	return planned
}

// volumeLimits returns the least attach limits of what a claim has launched or may launch.
func (v *View) volumeLimits(node *Node) map[string]int32 {
	if node.Type != nil {
		return node.Type.VolumeLimits
	}
	class := planner.Pool{InstanceTypes: v.cluster.catalog.of(node.Claim.Spec.NodeClass).types}
	return class.LeastVolumeLimits(node.Claim.Spec.Offerings)
}
