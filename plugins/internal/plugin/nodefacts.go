package plugin

import (
	"maps"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/share"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// nodeFacts is what a cycle would otherwise work out for every node, kept until the node or its pods change.
type nodeFacts struct {
	generation     int64
	daemons        *daemons.Set
	node           *corev1.Node
	host           seats.Host
	isOpen, isSpot bool
	// leaving is the last answer of Cluster.IsLeaving.
	leaving atomic.Pointer[leavingAt]
	// free is the room left once the node's daemons have theirs.
	free        room.Amounts
	present     func() map[seats.Key]int
	controllers func() sets.Set[types.UID]
	labelValues func() sets.Set[string]
}

type leavingAt struct {
	claimChanges int64
	isLeaving    bool
}

// Facts keeps each node's facts for the plugins of this package.
type Facts struct {
	cluster *cluster.Cluster

	mu     sync.RWMutex
	byName map[string]*nodeFacts
}

// NewFacts returns a Facts. Call it before the informers start.
func NewFacts(c *cluster.Cluster) (*Facts, error) {
	f, nodes := &Facts{cluster: c, byName: map[string]*nodeFacts{}}, c.Informers.Core().V1().Nodes().Informer()
	return f, cluster.OnChange(nodes, func(_, after *corev1.Node) {
		if after != nil {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		// A node's facts keep all its pods in memory, and a cycle under way may have brought back those of an earlier one.
		maps.DeleteFunc(f.byName, func(name string, _ *nodeFacts) bool {
			_, exists, _ := nodes.GetStore().GetByKey(name)
			return !exists
		})
	})
}

// of returns a node's facts in the cycle of a pod.
func (f *Facts) of(pod *corev1.Pod, info fwk.NodeInfo, set *daemons.Set) *nodeFacts {
	// While upstream places one of its pod groups, a node gains and loses pods without a new generation.
	if pod.Spec.SchedulingGroup != nil {
		return f.read(info, set)
	}
	f.mu.RLock()
	facts := f.byName[info.Node().Name]
	f.mu.RUnlock()
	if facts != nil && facts.generation == info.GetGeneration() && facts.daemons == set {
		return facts
	}
	facts = f.read(info, set)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byName[info.Node().Name] = facts
	return facts
}

func (f *Facts) read(info fwk.NodeInfo, set *daemons.Set) *nodeFacts {
	node := info.Node()
	absent, growth := daemons.Owed(set.All, f.cluster.Steady(node), info)
	facts := &nodeFacts{
		generation: info.GetGeneration(), daemons: set, free: room.Free(info),
		node: node, host: seats.HostOf(node), isOpen: snapshot.IsOpen(node), isSpot: share.IsSpot(node),
		// Few cycles need these.
		present:     sync.OnceValue(func() map[seats.Key]int { return f.cluster.Present(info) }),
		controllers: sync.OnceValue(func() sets.Set[types.UID] { return controllersOn(info) }),
		labelValues: sync.OnceValue(func() sets.Set[string] { return labelValuesOn(info) }),
	}
	facts.free.Take(absent, 1)
	facts.free.Take(growth, 1)
	return facts
}

// isLeaving may be a moment behind Cluster.IsLeaving, which Reserve asks itself.
func (f *Facts) isLeaving(facts *nodeFacts) bool {
	known, changes := facts.leaving.Load(), f.cluster.ClaimChanges()
	if known == nil || known.claimChanges != changes {
		known = &leavingAt{changes, f.cluster.IsLeaving(facts.node)}
		facts.leaving.Store(known)
	}
	return known.isLeaving
}

func controllersOn(node fwk.NodeInfo) sets.Set[types.UID] {
	controllers := sets.Set[types.UID]{}
	for _, info := range node.GetPods() {
		if controller := metav1.GetControllerOfNoCopy(info.GetPod()); controller != nil && info.GetPod().DeletionTimestamp == nil {
			controllers.Insert(controller.UID)
		}
	}
	return controllers
}

func labelValuesOn(node fwk.NodeInfo) sets.Set[string] {
	values := sets.Set[string]{}
	for _, info := range node.GetPods() {
		for _, value := range info.GetPod().Labels {
			values.Insert(value)
		}
	}
	return values
}
