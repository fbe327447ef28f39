package provisioning

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// incompleteFor is how long a group that has not started keeps its seats while it lacks members. A Job's back-off is
// shorter.
const incompleteFor = 15 * time.Second

// tendGroups takes the seats from the groups that have lost members before they could start.
func (r *Round) tendGroups() {
	since, binding := map[string]time.Time{}, sets.Set[string]{}
	for _, g := range r.Groups {
		if g.IsGated && g.Binding > 0 {
			binding.Insert(g.Name)
		} else if g.IsGated && r.binding.Has(g.Name) {
			// The filters have given nodes to too few of its members, and those have let go of them.
			r.noteSetback(g)
		}
		if g.IsHeld() && g.Seated > 0 && g.Waiting < g.Needs() {
			if since[g.Name] = cmp.Or(r.incomplete[g.Name], r.Now); r.Now.Sub(since[g.Name]) > incompleteFor {
				r.disband(g)
			}
		}
	}
	r.incomplete, r.binding = since, binding
	r.endCollections()
	for name, last := range r.setbacks {
		switch g := r.unstarted(name); {
		case g == nil:
			delete(r.setbacks, name)
		case g.Seated > 0 && last.retried.IsZero() && !r.Now.Before(last.until):
			last.retried = r.Now
			r.setbacks[name] = last
		}
	}
}

// unstarted returns a group that has waiting members and too few that run, or nil.
func (r *Round) unstarted(name string) *demand.Group {
	if at := slices.IndexFunc(r.Groups, func(g *demand.Group) bool { return g.Name == name && g.Running < g.Least }); at >= 0 {
		return r.Groups[at]
	}
	return nil
}

// endCollections has a group that has collected for as long as it asked to get all of its nodes or none from then on.
func (r *Round) endCollections() {
	began := map[string]time.Time{}
	for _, s := range r.Seatings {
		if g := s.Group(); g != nil && g.CollectsFor > 0 && (s.Node.Real != nil || s.Node.Type != nil) {
			began[g.Name] = slices.MinFunc([]time.Time{cmp.Or(began[g.Name], r.Now), wonAt(s)}, time.Time.Compare)
		}
	}
	for _, g := range r.Groups {
		if first, isKnown := r.collecting[g.Name]; isKnown && g.IsHeld() {
			began[g.Name] = first
		}
		if first, hasBegun := began[g.Name]; !g.IsHeld() || hasBegun && r.Now.Sub(first) >= g.CollectsFor {
			g.CollectsFor = 0
		}
	}
	r.collecting = began
}

// wonAt goes by the claim where it can, so that a new leader does not begin the count again.
func wonAt(s *seats.Seating) time.Time {
	if claim := s.Node.Claim; claim != nil && len(s.Node.Pods) == 0 && strings.Contains(claim.Spec.Purpose, " "+s.Key.Owner+" (") {
		return claim.CreationTimestamp.Time
	}
	return s.Made
}

// The pause after a group has given back new nodes is twice as long as the wait before it bought them, within these.
const shortestSetback, longestSetback = 10 * time.Second, 30 * time.Minute

// setback is the last time that a group gave back new nodes. It buys again from until, and did at retried.
type setback struct {
	count                int
	time, until, retried time.Time
}

// noteSetback pauses a group that keeps buying a part of its nodes, as under a quota. No breaker would: launches work.
func (r *Round) noteSetback(g *demand.Group) {
	last := r.setbacks[g.Name]
	// During its pause, it can only have had seats on others' nodes.
	if r.Now.Before(last.until) {
		return
	}
	next := setback{count: last.count + 1, time: r.Now, until: r.Now}
	if last.count > 0 {
		pause := min(max(2*last.retried.Sub(last.time), 2*last.until.Sub(last.time), shortestSetback), longestSetback)
		// Groups that failed together would try together for ever, and a hopeless one would take the others' quota.
		next.until = r.Now.Add(pause - time.Duration(r.Random.Int64N(int64(pause/4))))
	}
	r.setbacks[g.Name] = next
}

// pauseGroups keeps the groups that have had setbacks from buying.
func (r *Round) pauseGroups(variant *snapshot.Snapshot, wanted demand.List) {
	for _, g := range r.Groups {
		last := r.setbacks[g.Name]
		if !r.Now.Before(last.until) {
			continue
		}
		members := sets.Set[klog.ObjectRef]{}
		for _, pod := range wanted.Where(func(d *demand.Demand) bool { return d.Group == g }).Pods() {
			members.Insert(klog.KObj(pod))
		}
		for i := range variant.Pools {
			variant.Pools[i].Block(snapshot.Block{
				Pods: func(pod *corev1.Pod) bool { return members.Has(klog.KObj(pod)) },
				// Those may fail to launch as the group's own did.
				HoldsUnjoined: true,
				Message: fmt.Sprintf("%d times in a row only a part of the group's nodes could be had, and was given back; "+
					"they are tried again from %s", last.count, last.until.UTC().Format(time.RFC3339)),
			})
		}
	}
}

// disbandShort gives back what a group has when the rest cannot be had beside it.
// The next plan may find room for all of it elsewhere, or let another group have the nodes.
func (r *Round) disbandShort(planned demand.List) {
	for _, d := range planned {
		if g := d.Group; g != nil && g.IsHeld() && g.Seated > 0 && g.Needs() > 0 && g.Waiting >= g.Needs() &&
			r.refusals[d.Key].reason == v1alpha1.ReasonGangIncomplete && !r.keepsSeats(g) {
			isNew := func(s *seats.Seating) bool { return s.Group() == g && s.Node.Claim != nil && len(s.Node.Pods) == 0 }
			if slices.ContainsFunc(r.Seatings, isNew) {
				r.noteSetback(g)
			}
			r.disband(g)
		}
	}
}

func (r *Round) disband(g *demand.Group) {
	for _, s := range r.Seatings {
		if s.Group() == g {
			delete(r.refusals, s.Key)
			r.Unseat(s)
		}
	}
	r.lookAgainIn(0)
}
