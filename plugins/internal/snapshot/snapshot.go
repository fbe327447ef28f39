// Package snapshot is the one model of a cluster. The live scheduler and the
// plan command build it with the same function, and every decision starts from it.
package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

// Snapshot is a cluster at one moment. To make a variant, Fork it and replace
// what differs: nodes and pools are values, and all that they point to is shared.
type Snapshot struct {
	Now time.Time
	// Nodes are oldest first, and hold one for every claim.
	Nodes   []Node
	Pools   []Pool
	Daemons []daemons.Daemon
	// Gangs are by namespace/name. A member of any other group is planned as an ordinary pod.
	Gangs map[string]gang.Gang
	// KeepsHeadroom keeps pods out of the room that buffers hold, which pending pods are welcome to.
	KeepsHeadroom bool
}

// Fork returns a copy whose nodes and pools can be replaced.
func (s Snapshot) Fork() Snapshot {
	s.Nodes, s.Pools = slices.Clone(s.Nodes), slices.Clone(s.Pools)
	return s
}

// Pool returns the pool of a name, or nil.
func (s Snapshot) Pool(name string) *Pool {
	if i := slices.IndexFunc(s.Pools, func(p Pool) bool { return p.NodePool.Name == name }); i >= 0 {
		return &s.Pools[i]
	}
	return nil
}

// Node is a node that exists or is on its way.
type Node struct {
	// Info is the node as it will be once it has started, with its pods.
	// The planner adds the daemon pods that are not there yet.
	Info fwk.NodeInfo
	// Real is the Node object, and nil until the instance has joined.
	Real *corev1.Node
	// Claim is nil for a node that Mortise did not launch.
	Claim *v1alpha1.NodeClaim
	// Type is what the claim launched, or nil if it has not or the catalog no longer lists it.
	Type *v1alpha1.InstanceType
	// Price is what its instance costs today, or will at the offering that its claim asks for first.
	Price v1alpha1.Price

	// Closed nodes count for spread and affinity rules, but take no pod.
	Closed bool
	// Leaving nodes take no pod, and are no spread domain for pods of Mortise's profile.
	Leaving bool
	// Draining is true once its claim has been deleted.
	Draining bool

	// Reserve is kept free of all but daemon pods. Like the fields below, it is set by ForPlanning.
	Reserve corev1.ResourceList
	// VolumeLimits hold for the CSI drivers that have not registered on the node.
	// With them it is also taken to get every driver of the cluster, unless it is Overdue.
	VolumeLimits map[string]int32
	Overdue      bool
	// Headroom are the buffers' stand-ins that hold room here. They are not in Info.
	Headroom []*corev1.Pod

	// catalog is that of its claim's class.
	catalog Catalog
}

// Pool is a NodePool with what it can buy now.
type Pool struct {
	NodePool *v1alpha1.NodePool
	// Class is nil when it does not exist.
	Class *v1alpha1.EC2NodeClass
	// InstanceTypes are the class's; the planner applies the pool's requirements.
	InstanceTypes Catalog
	// NotReady, when set, says why the pool can buy nothing.
	NotReady string
	Blocks   []Block

	// Used counts against the pool's limits, the number of nodes included.
	Used corev1.ResourceList
	// Charges are those of the pool's status that still hold.
	Charges []v1alpha1.Charge
	// ReservationsUsed counts the cluster's claims by capacity reservation.
	ReservationsUsed map[string]int32
	// Lacks is how many nodes to buy for a static pool, pods or no pods.
	Lacks int
}

// Block holds back some of a pool's offerings from some pods.
type Block struct {
	Offerings func(instanceType string, offering v1alpha1.Offering) bool
	// Pods is nil when the block holds for every pod.
	Pods func(*corev1.Pod) bool
	// Probes is how many nodes may be bought in spite of the block.
	Probes int
	// Reason and Message are told to the pods that the block leaves without a node.
	// The reason defaults to LaunchesPaused.
	Reason, Message string
}
