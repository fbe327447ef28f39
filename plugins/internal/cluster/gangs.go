package cluster

import (
	corev1 "k8s.io/api/core/v1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/internal/gang"
)

// Gang is a PodGroup that has waiting members, in one View.
type Gang struct {
	gang.Gang
	gang.Members
	// Seatings are those of its waiting members.
	Seatings []*Seating
	// IsHeld is true while none of its members is bound, or being bound.
	IsHeld bool
}

// Roster is how far the binding of a pod's gang has come.
type Roster struct {
	// Group is nil when the pod names none, or one that does not exist.
	Group *coscheduling.PodGroup
	// Assumed members have been given a node, but are not bound yet.
	Bound, Assumed int

	name string
}

// IsGated reports whether the members may only be bound together.
func (r Roster) IsGated() bool {
	return r.name != "" && r.Bound == 0 && (r.Group == nil || r.Group.Spec.MinMember > 1)
}

// RosterOf returns that of a pod's gang.
func (c *Cluster) RosterOf(pod *corev1.Pod) Roster {
	roster := Roster{name: gang.Of(pod)}
	if roster.name == "" {
		return roster
	}
	item, _, _ := c.groups.GetStore().GetByKey(roster.name)
	roster.Group, _ = item.(*coscheduling.PodGroup)
	for _, member := range indexedPods(c.pods, indexGang, roster.name) {
		switch {
		case member.DeletionTimestamp != nil:
		case member.Spec.NodeName != "":
			roster.Bound++
		case c.NodeOf(member) != "":
			roster.Assumed++
		}
	}
	return roster
}

// NodeOf returns the node that a pod is bound to, or being bound to, or "".
func (c *Cluster) NodeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		if assumed, err := c.Cache.GetPod(pod); err == nil {
			return assumed.Spec.NodeName
		}
	}
	return pod.Spec.NodeName
}

// readGangs keeps a gang's seats shut until enough of them could be taken at once.
func (v *View) readGangs() {
	samples := map[string]*corev1.Pod{}
	gangOf := func(waiter Waiter) *Gang {
		name := gang.Of(waiter.Pod)
		if name != "" && v.Gangs[name] == nil {
			v.Gangs[name], samples[name] = &Gang{}, waiter.Pod
		}
		return v.Gangs[name]
	}
	for twins := range Twins(v.Unseated) {
		if g := gangOf(twins[0]); g != nil {
			g.Waiting += len(twins)
		}
	}
	for _, node := range v.Nodes {
		for _, seating := range node.Seats {
			if len(seating.Waiters) == 0 {
				continue
			}
			if g := gangOf(seating.Waiters[0]); g != nil {
				g.Seated, g.Seatings = g.Seated+len(seating.Waiters), append(g.Seatings, seating)
			}
		}
	}
	for name, g := range v.Gangs {
		roster := v.cluster.RosterOf(samples[name])
		for _, member := range indexedPods(v.cluster.pods, indexGang, name) {
			if node := v.byName[member.Spec.NodeName]; node != nil && !node.Leaving && member.DeletionTimestamp == nil {
				g.Running++
			}
		}
		g.Seated += roster.Assumed
		g.Gang, g.IsHeld = gang.New(roster.Group, g.Members), roster.IsGated() && roster.Assumed == 0
		if roster.IsGated() && (g.Missing || roster.Assumed+g.ready() < g.MinMember) {
			g.shutSeats()
		}
	}
}

// ready counts the members that could be bound now.
func (g *Gang) ready() (count int) {
	for _, seating := range g.Seatings {
		for _, waiter := range seating.Waiters {
			if waiter.IsPending() && seating.Obstacle.IsNone() {
				count++
			}
		}
	}
	return count
}

func (g *Gang) shutSeats() {
	for _, seating := range g.Seatings {
		if seating.Obstacle.IsNone() {
			seating.Obstacle = Obstacle{Unopened: true, Gang: true}
		}
	}
}
