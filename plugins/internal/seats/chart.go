package seats

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Chart is a snapshot's demand, matched to the seats that are held. Seats belong to owners, so which of an owner's
// pods is matched to which seat is arbitrary.
type Chart struct {
	snapshot.Snapshot
	// Seatings are on open nodes first, and then on the oldest.
	Seatings []*Seating
	// Unseated is the demand that no seat serves.
	Unseated demand.List
	// Groups are those that have waiting members.
	Groups []*demand.Group
	// Refused says why the last plan found no node for the pods of a key. Provisioning fills it.
	Refused    map[snapshot.Key]Condition
	Rejections map[Place]Rejection

	// byHost also has the seats that have been held since the match, which added lists.
	byHost map[snapshot.Host][]*Seating
	added  []*Seating
	// onEmptyNodes judges resource claims during the match.
	onEmptyNodes func() *devices.Allocator
}

// Seating is a seat with the pods that it serves in one Chart.
type Seating struct {
	Seat
	Node   *snapshot.Node
	Served demand.List
	// Squeezed are pods that the seat counts but the node has no room left for.
	Squeezed demand.List
	Obstacle Obstacle
	// IsKept is true while the seat waits for a successor that does not exist yet.
	IsKept bool
	// Added counts the places that this chart has been told to hold.
	Added int
}

// Wanted is the count that the seat would have without its unwanted places.
func (s *Seating) Wanted() int { return s.Present + s.Served.Len() + s.Added }

// IsAwaited reports whether any pod waits for the seat.
func (s *Seating) IsAwaited() bool { return len(s.Served) > 0 || s.IsKept }

// Group returns that of the seat's pods, or nil.
func (s *Seating) Group() *demand.Group {
	if len(s.Served) == 0 {
		return nil
	}
	return s.Served[0].Group
}

// Match gives the seats to those who want them. The seats that are left over are on the claims least worth waiting
// for. Those of nodes that have gone or are leaving are dropped.
func Match(s snapshot.Snapshot, ledger Ledger, wanted demand.List) *Chart {
	c := match(s, ledger, wanted)
	if c.bequeath() {
		c = match(s, c.Ledger(), wanted)
	}
	c.countGroups()
	return c
}

func match(s snapshot.Snapshot, ledger Ledger, wanted demand.List) *Chart {
	s.Precedence = ledger.Precedence
	c := &Chart{Snapshot: s, Rejections: maps.Clone(ledger.Rejections), byHost: map[snapshot.Host][]*Seating{}}
	c.onEmptyNodes = sync.OnceValue(func() *devices.Allocator {
		return c.Devices.NewAllocator(context.Background(), func(string) []fwk.PodInfo { return nil })
	})
	queues := map[snapshot.Key]demand.List{}
	var nodes []*snapshot.Node
	for _, seat := range ledger.Seats {
		if node := c.At(seat.Host); node != nil && !node.Leaving {
			if c.byHost[seat.Host] == nil {
				nodes = append(nodes, node)
			}
			c.byHost[seat.Host], queues[seat.Key] = append(c.byHost[seat.Host], &Seating{Seat: seat, Node: node}), nil
		}
	}
	// A seat yields only if the first in its queue does, so those that yield come last.
	for _, yields := range []bool{false, true} {
		for _, d := range wanted {
			if queue, hasSeats := queues[d.Key]; hasSeats && d.Yields == yields {
				queues[d.Key] = append(queue, d)
			}
		}
	}
	slices.SortFunc(nodes, snapshot.ByAge)
	for _, isOpen := range []bool{true, false} {
		for _, node := range nodes {
			if node.IsOpen() == isOpen {
				c.seatOn(node, queues)
			}
		}
	}
	for _, d := range wanted {
		if queue, hasSeats := queues[d.Key]; hasSeats {
			c.Unseated, queues[d.Key] = append(c.Unseated, queue...), nil
		} else {
			c.Unseated = append(c.Unseated, d)
		}
	}
	return c
}

func (c *Chart) seatOn(node *snapshot.Node, queues map[snapshot.Key]demand.List) {
	held, present := c.byHost[node.Host()], c.Keys.Present(node.Pods)
	// Until the launch the labels are too few to say exactly which daemons come, so the plan is trusted.
	free := room.Amounts{}
	if node.Real != nil || node.Type != nil {
		free = maps.Clone(node.Free)
	}
	slices.SortFunc(held, byPriority)
	for _, s := range held {
		queue := queues[s.Key]
		if s.Obstacle = c.obstacleTo(s, queue); s.Present != present[s.Key] || s.State() == Starting {
			s.Present, s.Progress = present[s.Key], c.Now
		}
		wanted := min(queue.Len(), max(s.Count-s.Present, 0))
		fitting := min(wanted, free.Holds(s.Each))
		free.Take(s.Each, fitting)
		s.Served, queues[s.Key] = queue.Split(fitting)
		s.Squeezed, _ = queues[s.Key].Split(wanted - fitting)
		if s.IsKept = c.Now.Before(s.KeptUntil) && s.Present < s.Count; len(queue) > 0 {
			s.Yields, s.IsFirm, s.Tied = queue[0].Yields, queue[0].IsFirm, s.Tied || queue[0].Group != nil
		}
	}
	c.Seatings = append(c.Seatings, held...)
}

// countGroups also keeps a group's seats shut until enough of them could be taken at once.
func (c *Chart) countGroups() {
	ready := map[*demand.Group]int{}
	note := func(group *demand.Group, count int) {
		if _, isKnown := ready[group]; !isKnown {
			c.Groups = append(c.Groups, group)
		}
		ready[group] += count
	}
	for _, d := range c.Unseated {
		if d.Group != nil {
			note(d.Group, 0)
			d.Group.Waiting += len(d.Pods)
		}
	}
	for _, s := range c.Seatings {
		if group := s.Group(); group != nil {
			if note(group, 0); s.Obstacle.IsNone() {
				note(group, s.Served.Where(demand.IsPending).Len())
			}
			group.Seated, group.Nodes = group.Seated+s.Served.Len(), append(group.Nodes, s.Node)
		}
	}
	for _, s := range c.Seatings {
		if g := s.Group(); g != nil && g.IsGated && (g.Refusal != "" || g.Binding+ready[g] < g.Least) && s.Obstacle.IsNone() {
			s.Obstacle, s.Progress = Obstacle{Unopened: true, Group: true}, c.Now
		}
	}
}

// On returns the seats that are held on a host.
func (c *Chart) On(host snapshot.Host) []*Seating {
	if !slices.ContainsFunc(c.byHost[host], (*Seating).isDone) {
		return c.byHost[host]
	}
	return slices.DeleteFunc(slices.Clone(c.byHost[host]), (*Seating).isDone)
}

// IsAwaited reports whether any pod waits for a node.
func (c *Chart) IsAwaited(node *snapshot.Node) bool {
	return slices.ContainsFunc(c.byHost[node.Host()], (*Seating).IsAwaited)
}

// Hold adds a seat for each of some pods.
func (c *Chart) Hold(host snapshot.Host, pods []*corev1.Pod, isTied func(snapshot.Key) bool) {
	// The planner saw only the seats that pods wait for, and may have given the others' room away.
	for _, s := range c.byHost[host] {
		if s.Node != nil {
			s.shrink()
		}
	}
	c.add(host, pods, isTied)
}

func (c *Chart) add(host snapshot.Host, pods []*corev1.Pod, isTied func(snapshot.Key) bool) {
	var present map[snapshot.Key]int
	if node := c.At(host); node != nil {
		present = c.Keys.Present(node.Pods)
	}
	byKey := map[snapshot.Key]*Seating{}
	for _, s := range c.On(host) {
		byKey[s.Key] = s
	}
	for _, pod := range pods {
		key := c.Keys.Of(pod)
		if byKey[key] == nil {
			byKey[key] = &Seating{Seat: Seat{
				Place: Place{key, host}, Each: c.Needs(pod), Priority: corehelpers.PodPriority(pod),
				Controller: metav1.GetControllerOf(pod), Count: present[key], Present: present[key], Made: c.Now,
			}}
			c.byHost[host], c.added = append(c.byHost[host], byKey[key]), append(c.added, byKey[key])
		}
		s := byKey[key]
		s.Count, s.Added, s.Progress, s.Tied = s.Count+1, s.Added+1, c.Now, isTied(key)
	}
}

// Ledger returns what the next round starts from.
func (c *Chart) Ledger() Ledger {
	ledger := Ledger{Rejections: c.Rejections, Precedence: c.Precedence}
	for _, s := range slices.Concat(c.Seatings, c.added) {
		if !s.isDone() {
			ledger.Seats = append(ledger.Seats, s.Seat)
		}
	}
	return ledger
}

// ForPlanning returns the variant that plans start from, with seated pods on their nodes and only the others
// waiting. isSeatable says which pods of our leaving nodes get seats for their successors.
func (c *Chart) ForPlanning(isSeatable func(*corev1.Pod) bool) snapshot.Snapshot {
	variant, overlapping := c.Fork(), sync.OnceValue(c.overlapping)
	samples := map[snapshot.Key]*framework.PodInfo{}
	for node := range variant.Unsettled {
		if node.Leaving {
			// Left in place, a pod that goes first would count against its own successor.
			node.Info = snapshot.WithoutPods(node.Info, slices.DeleteFunc(slices.Clone(node.Pods), func(pod *corev1.Pod) bool {
				return pod.DeletionTimestamp == nil &&
					(!snapshot.HasSuccessor(pod) || !isSeatable(pod) || overlapping().Has(klog.KObj(pod)))
			}))
		}
	}
	for _, s := range c.Seatings {
		node := variant.At(s.Host)
		// A seat that no pod waits for is kept a moment, for one that is being re-created.
		if node.Awaited = node.Awaited || !s.isDone() && (!s.Yields || s.Wanted() < s.Count); s.Yields {
			node.Yielding = append(node.Yielding, s.Served.Pods()...)
		} else if len(s.Served) > 0 {
			if node.Info == s.Node.Info {
				node.Info = node.Info.Snapshot()
			}
			if samples[s.Key] == nil {
				samples[s.Key] = c.sampleOf(s.Served[0].Pods[0])
			}
			for _, pod := range s.Served.Pods() {
				twin := *samples[s.Key]
				twin.Pod = snapshot.OnNode(c.Devices.Counted(pod), node.Name())
				node.Info.AddPodInfo(&twin)
			}
		}
	}
	// One that has been emptied for some pods would otherwise go before their next plan.
	for name := range c.Precedence.Hosts {
		if node := variant.Node(name); node != nil && len(node.Pods) == 0 {
			node.Awaited = true
		}
	}
	for name := range c.Precedence.Limits {
		if pool := variant.Pool(name); pool != nil {
			pool.Block(c.Precedence.Block(pool))
		}
	}
	variant.Waiting = nil
	for _, d := range c.Unseated.Where(demand.IsPending) {
		variant.Waiting = append(variant.Waiting, snapshot.Twins{Key: d.Key, Pods: d.Pods, Captures: d.Captures})
	}
	for place, rejection := range c.Rejections {
		if node := variant.At(place.Host); node != nil && rejection.IsBarred {
			node.Barred = node.Barred.Union(sets.New(place.Key))
		}
	}
	return variant
}

// overlapping names the pods of leaving nodes that stay until their successors run.
func (c *Chart) overlapping() sets.Set[klog.ObjectRef] {
	names := sets.Set[klog.ObjectRef]{}
	note := func(list demand.List) {
		for _, d := range list {
			if d.Overlaps {
				names.Insert(klog.KObj(d.Pods[0]))
			}
		}
	}
	note(c.Unseated)
	for _, s := range c.Seatings {
		note(s.Served)
	}
	return names
}

// sampleOf works out the requests and terms that a pod shares with its twins, which is slow.
func (c *Chart) sampleOf(pod *corev1.Pod) *framework.PodInfo {
	// The error is about affinity terms, which the API server has accepted; upstream ignores it too.
	sample, _ := framework.NewPodInfo(c.Devices.Counted(pod))
	sample.CalculateResource()
	return sample
}
