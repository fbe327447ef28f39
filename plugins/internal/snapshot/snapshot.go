// Package snapshot is the one model of a cluster. The live scheduler and the
// plan command build it with the same function, and every decision starts from it.
package snapshot

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// Snapshot is a cluster at one moment. It never changes. To make a variant, Fork it and
// replace what differs: nodes and pools are values, and all that they point to is shared.
type Snapshot struct {
	Now     time.Time
	Version Version
	// Nodes are oldest first, and hold one for every claim. Pools are sorted by name.
	Nodes   []Node
	Pools   []Pool
	Daemons []daemons.Daemon
	// Commitments are those in force.
	Commitments []*v1alpha1.Commitment
	// Devices may be nil. Nodes and catalogs show them already.
	Devices *devices.Inventory

	// Waiting are the pods that have no node, oldest first. Arrivals are those that have begun to fail since the
	// last snapshot.
	Waiting  []Twins
	Arrivals Arrivals
	// StuckDaemons are daemon pods that their scheduler could not place.
	StuckDaemons []*corev1.Pod
	// Nominated are the pods for which preemption is making room. Each counts on its node.
	Nominated []*corev1.Pod

	PDBs    []*policyv1.PodDisruptionBudget
	Volumes []*corev1.PersistentVolume
	// Namespace is Mortise's own, which carries the switch that pauses disruption. It may be nil.
	Namespace *corev1.Namespace
	// Namespaces are by name, but only those that ask something of Mortise in a label or an annotation.
	Namespaces map[string]*corev1.Namespace
	Keys       *Keys

	// Precedence comes from the seats.
	Precedence Precedence
	// KeepsYielding keeps pods out of the room of stand-ins that yield, which pending pods are welcome to.
	KeepsYielding bool
	// ProbesAtAnySize lets a node that is bought in spite of a block be larger than the smallest that holds a pod.
	ProbesAtAnySize bool
	// WithoutPlugins has a plan leave out users' plugins, to show what they cost. Nothing is done by such a plan.
	WithoutPlugins bool

	// byName and byClaim give places in Nodes. They are nil in a variant that has other nodes.
	byName, byClaim map[string]int
}

// Version counts what has changed, so that what was found in one snapshot can be believed of another.
type Version struct {
	Supply
	// Changes counts all that bears on a move. Edits leaves out what comes of pods and nodes coming and going.
	Changes, Edits int64
	// Definitions counts the changes to pools, catalogs, commitments and daemons, which bear on every node.
	Definitions int64
	// Slices counts the changes to nodes' ResourceSlices.
	Slices int64
}

// Supply differs between two snapshots when a pod that could get no node might get one.
type Supply struct {
	// Nodes counts the changes to nodes and claims, and Setup those to all else, such as pools, prices and daemons.
	Nodes, Setup int64
}

// Twins are waiting pods of one key.
type Twins struct {
	Key  Key
	Pods []*corev1.Pod
	// Captures has one for each pod.
	Captures []Capture
	// IsCaptured is true if any of them has been captured, and HasFailed if any has been tried too.
	IsCaptured, HasFailed bool
}

// Capture is a pod's latest failure to schedule. The zero value is none.
type Capture struct {
	// First is when it began to fail.
	Time, First time.Time
	// Refusal is what the filters said, when the pod was tried on its own seats.
	Refusal string
	// Untried is true while only the pod's twins have failed.
	Untried bool
}

// Arrivals are the first and last moments at which pods began to need room. The zero value is none.
type Arrivals struct{ First, Last time.Time }

// Add takes in later arrivals.
func (a *Arrivals) Add(later Arrivals) {
	a.First, a.Last = cmp.Or(a.First, later.First), cmp.Or(later.Last, a.Last)
}

// Fork returns a copy whose nodes and pools can be replaced.
func (s Snapshot) Fork() Snapshot {
	s.Nodes, s.Pools = slices.Clone(s.Nodes), slices.Clone(s.Pools)
	return s
}

// Without returns a fork that lacks some nodes, and to which others may be added.
func (s Snapshot) Without(isLeftOut func(Node) bool) Snapshot {
	s = s.Fork()
	s.Nodes, s.byName, s.byClaim = slices.DeleteFunc(s.Nodes, isLeftOut), nil, nil
	return s
}

// Pool returns the pool of a name, or nil.
func (s Snapshot) Pool(name string) *Pool {
	for i := range s.Pools {
		if s.Pools[i].NodePool.Name == name {
			return &s.Pools[i]
		}
	}
	return nil
}

// Node returns the node of a name, or nil.
func (s *Snapshot) Node(name string) *Node { return s.find(s.byName, name, (*Node).Name) }

// OfClaim returns a claim's node, or nil if there is no such claim.
func (s *Snapshot) OfClaim(name string) *Node { return s.find(s.byClaim, name, (*Node).claimName) }

// LostReplacement names a claim that a move has ordered and that has failed or gone, or returns "".
func (s *Snapshot) LostReplacement(move *v1alpha1.Move) string {
	for _, name := range move.Replacements {
		if node := s.OfClaim(name); node == nil || node.Draining || Failure(node.Claim) != nil {
			return name
		}
	}
	return ""
}

// At returns the node that is a host, or nil.
func (s *Snapshot) At(host Host) *Node {
	if host.Claim != "" {
		return s.OfClaim(host.Claim)
	}
	return s.Node(host.Node)
}

func (s *Snapshot) find(index map[string]int, name string, nameOf func(*Node) string) *Node {
	if i, isKnown := index[name]; isKnown {
		return &s.Nodes[i]
	}
	for i := 0; index == nil && name != "" && i < len(s.Nodes); i++ {
		if nameOf(&s.Nodes[i]) == name {
			return &s.Nodes[i]
		}
	}
	return nil
}

// AllNodes yields the snapshot's own nodes, not copies.
func (s *Snapshot) AllNodes(yield func(*Node) bool) {
	for i := range s.Nodes {
		if !yield(&s.Nodes[i]) {
			return
		}
	}
}

// Pending yields the waiting pods.
func (s *Snapshot) Pending(yield func(*corev1.Pod) bool) {
	for _, twins := range s.Waiting {
		for _, pod := range twins.Pods {
			if !yield(pod) {
				return
			}
		}
	}
}

// Unsettled yields those of our nodes that are starting or leaving, or that record seats or a cordon of ours.
// A large cluster has few.
func (s *Snapshot) Unsettled(yield func(*Node) bool) {
	for i := range s.Nodes {
		if s.Nodes[i].isUnsettled && !yield(&s.Nodes[i]) {
			return
		}
	}
}

// Node is a node that exists or is on its way.
type Node struct {
	// Info is the node as it will be once it has started, with its pods.
	// The planner adds the daemon pods that are not there yet.
	Info fwk.NodeInfo
	// Pods are those that are on it, but for daemon and static pods, which live and die with it.
	Pods []*corev1.Pod
	// Real is the Node object, and nil until the instance has joined.
	Real *corev1.Node
	// Claim is nil for a node that Mortise did not launch.
	Claim *v1alpha1.NodeClaim
	// Type is what the claim launched, or nil if it has not or the catalog no longer lists it.
	Type *v1alpha1.InstanceType
	// Price is what its instance costs today, or will at the offering that its claim asks for first.
	Price v1alpha1.Price
	// LastUsed is when a pod last came or left, or the node opened.
	LastUsed time.Time
	// Revision is the same in two snapshots only if all of the above is. It is zero in a node that was made up.
	Revision int64

	// Reserve is kept free of all but daemon pods. Free is the room that is left for the others.
	Reserve corev1.ResourceList
	Free    room.Amounts
	// VolumeLimits hold for the CSI drivers that have not registered on the node.
	// With them it is also taken to get every driver of the cluster, unless it is Overdue.
	VolumeLimits map[string]int32
	Overdue      bool

	// Closed nodes count for spread and affinity rules, but take no pod.
	Closed bool
	// Leaving nodes take no pod, and are no spread domain for pods of Mortise's profile.
	// Draining is true once its claim has been deleted.
	Leaving, Draining bool

	// The next three come from its seats, and are set in the variant that plans start from.
	// Awaited is true while a pod has a seat here.
	Awaited bool
	// Yielding are the stand-ins that hold room here until a pod wants it. They are not in Info.
	Yielding []*corev1.Pod
	// Barred are the pods that the scheduling cycle has refused here, although the planner would not.
	Barred sets.Set[Key]

	isUnsettled, isPriced bool
	// premium is what its effective price is above Price, and instance what commitments see of it.
	premium  v1alpha1.Price
	instance commitment.Instance
	// catalog is that of its claim's class.
	catalog Catalog
	origin  *origin
}

// Host names a node for as long as it lives: by its claim, or by its own name if Mortise did not launch it.
type Host struct{ Claim, Node string }

// HostOf returns the host that a Node object is.
func HostOf(node *corev1.Node) Host {
	if claim := node.Labels[v1alpha1.LabelNodeClaim]; claim != "" {
		return Host{Claim: claim}
	}
	return Host{Node: node.Name}
}

// Reasons of a NodePool's Ready condition.
const (
	ReasonPoolReady         = "Ready"
	ReasonPoolDeleted       = "Deleting"
	ReasonInvalidTemplate   = "InvalidTemplate"
	ReasonNodeClassMissing  = "NodeClassMissing"
	ReasonNodeClassNotReady = "NodeClassNotReady"
	ReasonCatalogPending    = "CatalogPending"
	ReasonNoInstanceTypes   = "NoInstanceTypes"
)

// Pool is a NodePool with what it can buy now.
type Pool struct {
	NodePool *v1alpha1.NodePool
	// Class is nil when it does not exist.
	Class *v1alpha1.EC2NodeClass
	// InstanceTypes are the class's; the planner applies the pool's requirements.
	InstanceTypes Catalog
	// NotReady, when set, says why the pool can buy nothing. Reason is that of its Ready condition.
	NotReady, Reason string
	// AwaitsCatalog is true until the launcher has caught up with the pool and its class.
	AwaitsCatalog bool
	// Setup tells its breakers what has been edited.
	Setup string
	// Lessons are what its status keeps of the daemons.
	Lessons []v1alpha1.LearnedDaemon

	// Breakers and Charges are those of its status that still hold.
	Breakers []v1alpha1.Breaker
	Charges  []v1alpha1.Charge
	Blocks   []Block
	Usage
	Trend Trend
}

// Retirement says of one of the pool's nodes why they must all go, or returns "".
func (p *Pool) Retirement() string {
	switch {
	case p.NodePool.DeletionTimestamp != nil:
		return "its NodePool " + p.NodePool.Name + " has been deleted"
	case p.Class != nil && p.Class.DeletionTimestamp != nil:
		return "its EC2NodeClass " + p.Class.Name + " has been deleted"
	}
	return ""
}

// Block holds back some of a pool's offerings from some pods.
type Block struct {
	Offerings func(instanceType string, offering v1alpha1.Offering) bool
	// Pods is nil when the block holds for every pod.
	Pods func(*corev1.Pod) bool
	// HoldsUnjoined also keeps the pods off the nodes that were bought for others and have not joined.
	HoldsUnjoined bool
	// Probes is how many nodes may be bought in spite of the block.
	Probes int
	// MayEndSoon is true when a probe is under way or about to be, whose success would lift it.
	MayEndSoon bool
	// Reason and Message are told to the pods that the block leaves without a node.
	// The reason defaults to LaunchesPaused.
	Reason, Message string
}
