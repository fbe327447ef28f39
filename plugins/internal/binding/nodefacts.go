package binding

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// cachedNodes is above the 5,000 nodes that Kubernetes supports.
const cachedNodes = 8192

// nodeFacts is what takes a pass over a node's pods, kept until they change.
type nodeFacts struct {
	generation int64
	daemons    *daemons.Set
	// free is the room left once the node's daemons have theirs.
	free        room.Amounts
	present     func() map[seats.Key]int
	controllers func() sets.Set[types.UID]
	labelValues func() sets.Set[string]
}

// Facts keeps each node's facts for the plugins of this package.
type Facts struct {
	cluster *cluster.Cluster
	byName  *lru.Cache
}

// NewFacts returns a Facts. Call it before the informers start.
func NewFacts(c *cluster.Cluster) (*Facts, error) {
	f := &Facts{cluster: c, byName: lru.New(cachedNodes)}
	return f, cluster.OnChange(c.Informers.Core().V1().Nodes().Informer(), func(before, after *corev1.Node) {
		// A node's facts keep all its pods in memory.
		if after == nil {
			f.byName.Remove(before.Name)
		}
	})
}

func (f *Facts) of(node fwk.NodeInfo, set *daemons.Set) *nodeFacts {
	cached, _ := f.byName.Get(node.Node().Name)
	if facts, ok := cached.(*nodeFacts); ok && facts.generation == node.GetGeneration() && facts.daemons == set {
		return facts
	}
	absent, growth := set.Owed(f.cluster.Steady(node.Node()), node)
	facts := &nodeFacts{
		generation: node.GetGeneration(), daemons: set, free: room.Free(node),
		// Few cycles need these.
		present:     sync.OnceValue(func() map[seats.Key]int { return f.cluster.Present(node) }),
		controllers: sync.OnceValue(func() sets.Set[types.UID] { return controllersOn(node) }),
		labelValues: sync.OnceValue(func() sets.Set[string] { return labelValuesOn(node) }),
	}
	facts.free.Take(absent, 1)
	facts.free.Take(growth, 1)
	f.byName.Add(node.Node().Name, facts)
	return facts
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
