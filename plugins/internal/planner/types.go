// Package planner decides which nodes to buy for some pods, and where each pod
// goes. Buying, descheduling and the plan command all call it.
package planner

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

// Config is what a Planner is built from. Build it before the informers start.
type Config struct {
	// Profile is the scheduler's, defaulted. The planner leaves out Mortise's own plugin and preemption.
	Profile config.KubeSchedulerProfile
	// Plugins are the users' own.
	Plugins frameworkruntime.Registry

	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	// KubeConfig and DRA are the live scheduler's, and nil offline.
	KubeConfig *rest.Config
	DRA        fwk.SharedDRAManager

	// IgnorePreferences plans as if pods had no preferred rules.
	IgnorePreferences bool
	// RequireReplicaSpread puts the replicas of a controller on at least two nodes and zones.
	RequireReplicaSpread bool
	// Limits cap all pools together.
	Limits corev1.ResourceList
}

// Snapshot is the cluster that a plan starts from. The planner changes nothing in it.
type Snapshot struct {
	Nodes   []Node
	Pools   []Pool
	Daemons []daemons.Daemon
	// Gangs are by namespace/name. A member of any other group is planned as an ordinary pod.
	Gangs map[string]gang.Gang
	// KeepsHeadroom keeps pods out of the room that buffers hold, which pending pods are welcome to.
	KeepsHeadroom bool

	// usedByOthers is what pools that are left out take from the shared limits.
	usedByOthers corev1.ResourceList
}

// Node is a node that exists or is on its way.
type Node struct {
	// Info holds the node as it will be once it has started, with its bound and
	// seated pods. The planner adds the daemon pods that are not there yet.
	Info fwk.NodeInfo
	// Reserve is kept free of all but daemon pods.
	Reserve corev1.ResourceList
	// Headroom are the buffers' stand-ins that hold room here. They are not in Info.
	Headroom []*corev1.Pod
	// VolumeLimits hold for the CSI drivers that have not registered on the node.
	// With them it is also taken to get every driver of the cluster, unless it is Overdue.
	VolumeLimits map[string]int32
	Overdue      bool
	// Closed nodes count for spread and affinity rules, but take no pod.
	Closed bool
	// Leaving nodes take no pod, and are no spread domain for pods of Mortise's profile.
	Leaving bool
}

// Pool is a NodePool with what it can buy now.
type Pool struct {
	NodePool *v1alpha1.NodePool
	// InstanceTypes are the class's, sorted by name; the planner applies the
	// pool's requirements. The slice is replaced, never changed, so what is
	// derived from it can be kept between plans.
	InstanceTypes []v1alpha1.InstanceType
	// Used counts against the pool's limits, the number of nodes included.
	Used corev1.ResourceList
	// ReservationsUsed counts the cluster's claims by capacity reservation.
	ReservationsUsed map[string]int32
	// NotReady, when set, says why the pool can buy nothing.
	NotReady string
	Blocks   []Block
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
	// Reason and Message are told to the pods that the block leaves without a node. The reason defaults to LaunchesPaused.
	Reason, Message string
}

// Result is a plan. Every pod of the demand is in exactly one of its first three lists, as the pointer that was passed in.
type Result struct {
	NewNodes   []NewNode
	Placements []Placement
	Unplaced   []Unplaced
	// Relaxed are the placed pods that had to give up a preferred rule.
	Relaxed []*corev1.Pod
	// Shortfalls are the static pools that cannot get all the nodes that they lack.
	Shortfalls []Shortfall
}

// Shortfall is why a static pool stays short, in the words that a pod would get.
type Shortfall struct{ Pool, Reason, Message string }

// NewNode is a node to buy.
type NewNode struct {
	Pool *v1alpha1.NodePool
	// Offerings each hold all the pods, best first. They have one capacity type
	// and one set of daemons, and agree on every topology key that the pods use.
	Offerings []v1alpha1.ClaimOffering
	// Labels are those common to the offerings, with the pool's own.
	Labels map[string]string
	// Allocatable is the least of the offerings', and Capacity the most.
	Allocatable, Capacity corev1.ResourceList
	// DaemonSets are named namespace/name.
	DaemonSets []string
	Pods       []*corev1.Pod
	// Why says in a sentence why the first offering was chosen.
	Why string
}

// Placement puts pods on a node of the snapshot.
type Placement struct {
	Node string
	Pods []*corev1.Pod
}

// Unplaced is a pod that gets no node.
type Unplaced struct {
	Pod *corev1.Pod
	// Reason is one of the reasons of v1alpha1.PodConditionNodePlanned.
	Reason string
	// Message gives, pool by pool, what refused the pod in numbers, the nearest
	// miss and the fix. It stays the same for as long as the cause does.
	Message string
}
