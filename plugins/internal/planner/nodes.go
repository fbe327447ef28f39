package planner

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/volumes"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// clusterState is the snapshot's nodes with the plan so far.
type clusterState struct {
	// nodes are the snapshot's, then the planned ones.
	nodes         []*node
	existingCount int
	// version changes with the set of nodes.
	version     int
	infos       []fwk.NodeInfo
	nodesByZone map[string]int
	// moving are the pods of the demand that the snapshot still has on a node.
	moving sets.Set[*corev1.Pod]
	// takenVolumes are the ready-made volumes that placed pods will bind, by claim.
	takenVolumes map[string]*corev1.PersistentVolume
	// book is nil until capacity opens it.
	book *volumes.Book
}

// node is an existing or a planned node.
type node struct {
	// given and record are nil for a planned node.
	given  *snapshot.Node
	record *record
	at     int
	// base is the node without the plan's pods, and info with them.
	base, info fwk.NodeInfo
	pods       []*pendingPod
	free       packing.Vector

	// option is what a planned node is bought as, and options what would suit its pods, their size aside.
	option  options.NodeOption
	options options.Set
	// peers are the options that the packer left room for.
	peers options.Set
	// spent is what it takes from the credits.
	spent []packing.Draw
	// extra is room that it must have beside its pods, for so much growth.
	extra  packing.Vector
	growth int
	// shrunk is set when the node has lost pods that it was sized for.
	shrunk bool
}

func (n *node) name() string { return n.base.Node().Name }

func (n *node) isOpen() bool { return n.given == nil || !n.given.Closed && !n.given.Leaving }

// hasRoom reports whether a node has the resources that a size asks for. It may be short of others.
func (n *node) hasRoom(size packing.Vector) bool {
	for i, amount := range size {
		if amount > 0 && amount > n.free[i] {
			return false
		}
	}
	return true
}

func (c *clusterState) existing() []*node { return c.nodes[:c.existingCount] }
func (c *clusterState) planned() []*node  { return c.nodes[c.existingCount:] }

func (r *run) enterNodes(given []snapshot.Node, pods []*corev1.Pod) {
	r.bound = r.bound.next(r.daemons, len(given))
	all := make([]node, len(given))
	r.nodes = make([]*node, 0, len(given))
	for i := range given {
		if given[i].Info == nil || given[i].Info.Node() == nil {
			continue
		}
		record := r.bound.enter(given[i].Info)
		all[i] = node{given: &given[i], record: record, at: len(r.nodes), base: record.info, info: record.info}
		r.nodes = append(r.nodes, &all[i])
	}
	r.existingCount, r.moving = len(r.nodes), sets.New[*corev1.Pod]()
	for _, pod := range pods {
		// What is still on a leaving node stays until its successor runs.
		if n := r.existingNode(pod.Spec.NodeName); n != nil && !n.given.Leaving {
			r.lift(pod, n)
		}
	}
}

// lift takes a pod that is to be moved off its node, where it would stand in its own way.
func (r *run) lift(pod *corev1.Pod, n *node) {
	at := slices.IndexFunc(n.base.GetPods(), func(p fwk.PodInfo) bool { return comparePods(p.GetPod(), pod) == 0 })
	if at < 0 {
		return
	}
	if n.base == n.record.info {
		n.base = n.base.Snapshot()
		n.info = n.base
	}
	if bound := n.base.GetPods()[at].GetPod(); n.base.RemovePod(klog.FromContext(r.ctx), bound) == nil {
		r.moving.Insert(bound)
	}
}

func (r *run) existingNode(name string) *node {
	if record := r.bound.records[name]; record != nil && record.plan == r.bound.plan {
		return r.nodes[record.at]
	}
	return nil
}

func (r *run) isPresent(e entry) bool {
	return e.record.plan == r.bound.plan && !r.moving.Has(e.pod.GetPod())
}

// boundAntiAffinity yields the required anti-affinity terms that pods on the snapshot's nodes have.
func (r *run) boundAntiAffinity(yield func(fwk.AffinityTerm) bool) {
	for _, held := range r.bound.antiAffinity {
		if slices.ContainsFunc(held.holders, r.isPresent) && !yield(held.term) {
			return
		}
	}
}

func (r *run) resetNodes() {
	r.nodes, r.infos, r.takenVolumes = r.existing(), nil, map[string]*corev1.PersistentVolume{}
	r.book.Reset()
	r.version++
	width := r.dimensions.Len()
	amounts := make(packing.Vector, width*len(r.nodes))
	for i, n := range r.nodes {
		n.info, n.pods, n.free = n.base, nil, amounts[i*width:(i+1)*width]
		if n.isOpen() {
			r.measureFree(n)
		}
	}
}

func (r *run) measureFree(n *node) {
	has, used := n.base.GetAllocatable(), n.base.GetRequested()
	for i, name := range r.dimensions.Resources {
		switch name {
		case corev1.ResourceCPU:
			n.free[i] = has.GetMilliCPU() - used.GetMilliCPU()
		case corev1.ResourceMemory:
			n.free[i] = has.GetMemory() - used.GetMemory()
		case corev1.ResourcePods:
			n.free[i] = int64(has.GetAllowedPodNumber() - len(n.base.GetPods()))
		case corev1.ResourceEphemeralStorage:
			n.free[i] = has.GetEphemeralStorage() - used.GetEphemeralStorage()
		default:
			n.free[i] = has.GetScalarResources()[name] - used.GetScalarResources()[name]
		}
		if reserve, ok := n.given.Reserve[name]; ok {
			n.free[i] -= room.Amount(name, reserve)
		}
	}
	// The filters count the volumes that an existing node has attached.
	for i := len(r.dimensions.Resources); i < len(n.free); i++ {
		n.free[i] = packing.Unlimited
	}
}

func (r *run) addNode(option options.NodeOption, free packing.Vector) *node {
	r.version++
	n := &node{at: len(r.nodes), option: option, options: r.market.All, free: slices.Clone(free)}
	n.base = option.NodeInfo("mortise-planned-" + strconv.Itoa(r.version))
	n.info = n.base
	r.nodes, r.infos = append(r.nodes, n), nil
	return n
}

// dropEmpty takes planned nodes without a pod out of the plan, and reports whether there were any.
func (r *run) dropEmpty() bool {
	before := len(r.nodes)
	r.nodes = r.nodes[:r.existingCount+len(slices.DeleteFunc(r.planned(), func(n *node) bool { return len(n.pods) == 0 }))]
	if len(r.nodes) == before {
		return false
	}
	for i, n := range r.planned() {
		n.at = r.existingCount + i
	}
	r.version++
	r.infos = nil
	return true
}

// place puts a pod that the filters have accepted on a node.
func (r *run) place(d *pendingPod, n *node) {
	if n.info == n.base {
		n.info = n.base.Snapshot()
		r.showInfo(n)
	}
	n.info.AddPodInfo(d)
	n.free.Add(d.class.size, -1)
	n.pods, d.node = append(n.pods, d), n
	d.class.placed++
}

// withdraw takes a pod off its node. The node's info is stale until rebuild.
func (r *run) withdraw(d *pendingPod) {
	n := d.node
	n.pods = slices.DeleteFunc(n.pods, func(other *pendingPod) bool { return other == d })
	n.free.Add(d.class.size, 1)
	n.shrunk, d.node = true, nil
	d.class.placed--
}

func (r *run) rebuild(n *node) {
	n.info = n.base.Snapshot()
	for _, d := range n.pods {
		n.info.AddPodInfo(d)
	}
	r.showInfo(n)
}

func (r *run) showInfo(n *node) {
	if r.infos != nil {
		r.infos[n.at] = n.info
	}
}

// Nodes implements filters.ClusterView.
func (r *run) Nodes() []fwk.NodeInfo {
	if r.infos == nil {
		r.infos = make([]fwk.NodeInfo, len(r.nodes))
		for i, n := range r.nodes {
			r.infos[i] = n.info
		}
	}
	return r.infos
}

func (r *run) nodeNamed(name string) *node {
	if n := r.existingNode(name); n != nil {
		return n
	}
	for _, n := range r.planned() {
		if n.name() == name {
			return n
		}
	}
	return nil
}

// Node implements filters.ClusterView.
func (r *run) Node(name string) fwk.NodeInfo {
	if n := r.nodeNamed(name); n != nil {
		return n.info
	}
	return nil
}

// UsesClaim implements filters.ClusterView.
func (r *run) UsesClaim(key string) bool {
	return slices.ContainsFunc(r.nodes, func(n *node) bool { return n.info.GetPVCRefCounts()[key] > 0 })
}

// VolumeLimits implements filters.ClusterView. A sample stands for many types, so it has no limit.
func (r *run) VolumeLimits(name string) (map[string]int32, bool) {
	n := r.nodeNamed(name)
	switch {
	case n == nil:
		return nil, true
	case n.given != nil:
		return n.given.VolumeLimits, n.given.VolumeLimits != nil && !n.given.Overdue
	}
	limits, most := map[string]int32{}, r.rooms.Of(n.option)[len(r.dimensions.Resources):]
	for i, driver := range r.dimensions.Drivers {
		limits[driver] = int32(most[i])
	}
	return limits, true
}

type podOnNode struct {
	node *node
	pod  fwk.PodInfo
}

// partialNode is a node with only the pods that concern some rules.
type partialNode struct {
	fwk.NodeInfo
	pods []fwk.PodInfo
}

func (g *partialNode) GetPods() []fwk.PodInfo { return g.pods }

func (g *partialNode) GetPodsWithRequiredAntiAffinity() []fwk.PodInfo {
	return slices.DeleteFunc(slices.Clone(g.pods), func(p fwk.PodInfo) bool { return len(p.GetRequiredAntiAffinityTerms()) == 0 })
}

// partialNodes returns the nodes of some pods, each with just those pods. An entry without a pod shows its node.
func partialNodes(onNodes []podOnNode) []fwk.NodeInfo {
	nodes := []fwk.NodeInfo{}
	byNode, seen := map[*node]*partialNode{}, make(sets.Set[podOnNode], len(onNodes))
	for _, each := range onNodes {
		g := byNode[each.node]
		if g == nil {
			g = &partialNode{NodeInfo: each.node.info}
			byNode[each.node], nodes = g, append(nodes, g)
		}
		if each.pod != nil && !seen.Has(each) {
			seen.Insert(each)
			g.pods = append(g.pods, each.pod)
		}
	}
	return nodes
}
