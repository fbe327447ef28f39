// Package demand is what wants room in a cluster. Each source says what it wants and by which policy, so that
// planning, seats and moves know policies, and no source by name.
package demand

import (
	"maps"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Source says where a demand comes from. A feature that adds demand names a source of its own.
type Source string

const (
	// Pending pods exist. The pods of every other source are stand-ins, which exist only in memory.
	Pending Source = "Pending"
	// Successor is the stand-in for the successor of a pod on a leaving node. It has that pod's name and node.
	Successor Source = "Successor"
)

// Demand is some pods that can take each other's seats.
type Demand struct {
	Key    snapshot.Key
	Source Source
	Pods   []*corev1.Pod
	// Captures has one for each pod, if they are pending and Mortise serves their scheduler.
	Captures []snapshot.Capture
	Policy
}

// Policy is how a demand is to be met. The zero value keeps the seats that it has, and asks for no more.
type Policy struct {
	// Buys is true when the pods are planned, and nodes may be bought for them.
	Buys bool
	// Awaits, if set, tells pending pods why none is bought before Until.
	Awaits string
	Until  time.Time
	// IsUrgent demand waits for no workloads that are about to come.
	IsUrgent bool
	// KeepsSeat is true for a pod that may come a while after its stand-in has gone.
	KeepsSeat bool
	// Overlaps is true for a successor whose pod is expected to stay where it is meanwhile.
	Overlaps bool
	// Yields is true when any pod may take the room. Such demand is planned last, and again once it is squeezed out.
	Yields bool
	// IsFirm is true when a pod of a higher priority takes the room only if it can get no other.
	IsFirm bool
	// Inherits are the keys of stand-ins whose seats the pods take over, as far as those no longer want them.
	Inherits []snapshot.Key
	// Patience is how long the pods wait for a new node before they may evict others.
	Patience time.Duration
	// Architectures, if there are any, are the CPU architectures that the pods keep to.
	Architectures []string
	// Avoids names nodes that the pods get only if no other can be had.
	Avoids sets.Set[string]
	// Group, if set, gets room for enough of its members or for none.
	Group *Group
	// OnDemand, if set, reports whether a pod must stay off a pool's spot nodes. The pool may be nil.
	OnDemand func(*corev1.Pod, *v1alpha1.NodePool) bool
	// NodesOf names a pool of which each pod wants a new node. The pods get no seats.
	NodesOf string
}

// Group is pods that are of no use unless enough of them run.
type Group struct {
	// Name is for people, and has the kind in it.
	Name    string
	Created time.Time
	// Least is how many must start together, and LeastField what its owner knows that by.
	Least      int
	LeastField string
	// Alike are the labels in which its nodes should agree if they can. The first gives way first.
	Alike []string
	// CollectsFor is how long it keeps the room that it has won while the rest cannot be bought.
	CollectsFor time.Duration
	// BuysNothing is true when it only takes room on nodes that are open.
	BuysNothing bool
	// Refusal, if set, says why no room would let the group start.
	Refusal string
	// IsGated is true while its members may only be bound together.
	IsGated bool
	// Running are on nodes that stay, and Binding have been given one. Seated have room held, and Waiting have not.
	Running, Binding, Seated, Waiting int
	// Nodes are those on which members run or have seats.
	Nodes []*snapshot.Node
}

// SameZoneAndGPU is an Alike. Traffic between zones is slow and billed, and a job runs at the pace of its slowest GPU.
var SameZoneAndGPU = []string{corev1.LabelTopologyZone, v1alpha1.LabelInstanceGPUName}

// Needs returns how many more members must get a node before any of them may.
func (g *Group) Needs() int {
	if g == nil {
		return 0
	}
	if g.Refusal != "" {
		return math.MaxInt32
	}
	needs := max(0, g.Least-g.Running-g.Binding-g.Seated)
	if g.Running > 0 {
		// Members that have finished do not come back.
		return min(needs, g.Waiting)
	}
	return needs
}

// RunsInPart reports whether some of the members run, and too few.
func (g *Group) RunsInPart() bool {
	return g.Running > 0 && g.Running < g.Least
}

// IsHeld reports whether none of the members is bound, or being bound.
func (g *Group) IsHeld() bool { return g.IsGated && g.Binding == 0 }

// Split returns the first pods of a demand, and the rest.
func (d Demand) Split(count int) (first, rest Demand) {
	first, rest = d, d
	first.Pods, rest.Pods = d.Pods[:count:count], d.Pods[count:]
	if d.Captures != nil {
		first.Captures, rest.Captures = d.Captures[:count:count], d.Captures[count:]
	}
	return first, rest
}

// List is some demands, none of them empty.
type List []Demand

// Of returns the demand of some pods that ask for nothing special. It has no keys, which only seats need.
func Of(pods []*corev1.Pod) (list List) {
	for rest := pods; len(rest) > 0; {
		count := 1
		for count < len(rest) && areAlike(rest[0], rest[count]) {
			count++
		}
		list, rest = append(list, Demand{Source: Pending, Pods: rest[:count:count], Policy: Policy{Buys: true}}), rest[count:]
	}
	return list
}

// areAlike reports whether one policy suits two pods.
func areAlike(a, b *corev1.Pod) bool {
	x, y := metav1.GetControllerOfNoCopy(a), metav1.GetControllerOfNoCopy(b)
	return x != nil && y != nil && x.Name == y.Name && x.Kind == y.Kind &&
		a.Namespace == b.Namespace && maps.Equal(a.Labels, b.Labels)
}

// Len counts the pods.
func (l List) Len() (count int) {
	for i := range l {
		count += len(l[i].Pods)
	}
	return count
}

// Pods returns them all.
func (l List) Pods() (pods []*corev1.Pod) {
	for i := range l {
		pods = append(pods, l[i].Pods...)
	}
	return pods
}

// Where returns the demands that pass a test.
func (l List) Where(test func(*Demand) bool) (passed List) {
	for i := range l {
		if test(&l[i]) {
			passed = append(passed, l[i])
		}
	}
	return passed
}

// Has reports whether any demand passes a test.
func (l List) Has(test func(*Demand) bool) bool {
	for i := range l {
		if test(&l[i]) {
			return true
		}
	}
	return false
}

// IsPending is a test for Where and Has.
func IsPending(d *Demand) bool { return d.Source == Pending }

// Yields is another.
func Yields(d *Demand) bool { return d.Yields }

// Split returns the first pods of a list, and the rest.
func (l List) Split(count int) (first, rest List) {
	for ; len(l) > 0 && len(l[0].Pods) <= count; l = l[1:] {
		first, count = append(first, l[0]), count-len(l[0].Pods)
	}
	if len(l) == 0 || count == 0 {
		return first, l
	}
	head, tail := l[0].Split(count)
	return append(first, head), append(List{tail}, l[1:]...)
}

// Collection is the demand of one snapshot, as its providers add to it in turn.
type Collection struct {
	*snapshot.Snapshot
	List List
	// Seated are the controllers whose pods have seats.
	Seated []*metav1.OwnerReference
	// IsTrial is true when the snapshot is a variant in which a move is tried. Vacated then names, once for
	// each, the pools of the nodes that the move takes from a pool which keeps its size.
	IsTrial bool
	Vacated []string
}

// Provider adds demand, or sets the policy of what is there.
type Provider func(*Collection)

// From runs some providers, and returns the result.
func (c Collection) From(providers []Provider) List {
	for _, provide := range providers {
		provide(&c)
	}
	return c.List
}
