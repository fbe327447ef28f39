package plugin

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// nodeFacts is what a cycle would otherwise work out for every node, kept until the node or its pods change.
type nodeFacts struct {
	generation, definitions, slices int64
	node                            *corev1.Node
	host                            snapshot.Host
	// isLeaving is what the Node object says.
	isOpen, isLeaving bool
	// A cycle needs the rest of few nodes.
	present     func() map[snapshot.Key]int
	controllers func() sets.Set[types.UID]
	labelValues func() sets.Set[string]

	measure      sync.Once
	unused, free room.Amounts
}

// room returns what no pod has of the node, and what is left of that once its daemons and its pool have theirs.
// The facts keep no board, or each node would hold a snapshot of its own in memory.
func (f *nodeFacts) room(info fwk.NodeInfo, board *seats.Board) (unused, free room.Amounts) {
	f.measure.Do(func() {
		if concrete, isConcrete := info.(*framework.NodeInfo); isConcrete {
			info = board.Snapshot.Devices.Show(concrete)
		}
		node := snapshot.Node{Info: info, Claim: ptr.Deref(board.Snapshot.OfClaim(f.host.Claim), snapshot.Node{}).Claim}
		board.Snapshot.Prepare(&node)
		f.unused, f.free = room.Free(info), node.Free
	})
	return f.unused, f.free
}

// Facts keeps each node's facts for the plugins of this package.
type Facts struct {
	Config
	// byName holds *nodeFacts.
	byName sync.Map
}

// Forget drops the facts of the nodes that have gone, which keep all their pods in memory.
func (f *Facts) Forget(isGone func(node string) bool) {
	for name := range f.byName.Range {
		if isGone(name.(string)) {
			f.byName.Delete(name)
		}
	}
}

// of returns a node's facts in the cycle of a pod.
func (f *Facts) of(pod *corev1.Pod, info fwk.NodeInfo, board *seats.Board) *nodeFacts {
	// While upstream places one of its pod groups, a node gains and loses pods without a new generation.
	if pod.Spec.SchedulingGroup != nil {
		return f.read(info, board)
	}
	known, _ := f.byName.Load(info.Node().Name)
	facts, isKnown := known.(*nodeFacts)
	if !isKnown || facts.generation != info.GetGeneration() || facts.definitions != board.Snapshot.Version.Definitions ||
		facts.slices != board.Snapshot.Version.Slices {
		facts = f.read(info, board)
		f.byName.Store(info.Node().Name, facts)
	}
	return facts
}

func (f *Facts) read(info fwk.NodeInfo, board *seats.Board) *nodeFacts {
	object, version := info.Node(), board.Snapshot.Version
	return &nodeFacts{
		generation: info.GetGeneration(), slices: version.Slices, definitions: version.Definitions,
		node: object, host: snapshot.HostOf(object), isOpen: snapshot.IsOpen(object), isLeaving: snapshot.IsLeaving(object),
		present:     sync.OnceValue(func() map[snapshot.Key]int { return f.Keys.Present(snapshot.Workloads(info)) }),
		controllers: sync.OnceValue(func() sets.Set[types.UID] { return controllersOn(info) }),
		labelValues: sync.OnceValue(func() sets.Set[string] { return labelValuesOn(info) }),
	}
}

func (f *nodeFacts) isLeavingOn(board *seats.Board) bool {
	return f.isLeaving || board.Closing.Has(f.host.Claim)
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
