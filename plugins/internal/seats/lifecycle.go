package seats

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// UnwantedGrace keeps a seat for a pod that is about to be re-created.
	UnwantedGrace = 3 * time.Second
	// stalledAfter is how long the filters may refuse an owner's pods all their open seats.
	stalledAfter = 3 * time.Second
	// foreignStalledAfter outlasts another scheduler's longest back-off. We never hear its refusals.
	foreignStalledAfter = 15 * time.Second
	// successorGrace keeps a seat for a controller that is slow to replace an evicted pod.
	successorGrace = time.Minute
	// rejectionMemory spans two lapses in a row.
	rejectionMemory = 3 * foreignStalledAfter
	// barredFor is how long a node that has long been up is not offered again to pods that it refused.
	barredFor = 5 * time.Minute
)

// State is where a seat stands. It begins as Starting or Open, and Tend ends it in one of three ways:
//
//	Starting ─► Open ◄─► HeldUp
//	   │         ├─► its pods are bound
//	   ▼         ├─► Unwanted or Kept ─► no pod has come in time
//	Blocked ─────┴─► it lapses, and its pods are planned again
type State int

const (
	// Starting waits for its node to open, or for the rest of its pods' group.
	Starting State = iota
	// Blocked has an obstacle that is no part of starting.
	Blocked
	// Open has called its pods.
	Open
	// HeldUp is refused by the filters only for pods and nodes that are on their way out.
	HeldUp
	// Kept waits for a successor that does not exist yet.
	Kept
	// Unwanted has no pod that waits for it.
	Unwanted
)

// State returns where the seat stands.
func (s *Seating) State() State {
	switch {
	case s.Obstacle.Lasting:
		return Blocked
	case !s.Obstacle.IsNone():
		return Starting
	case len(s.Served) > 0 && s.IsHeldUp:
		return HeldUp
	case len(s.Served) > 0:
		return Open
	case s.IsKept:
		return Kept
	default:
		return Unwanted
	}
}

func (s *Seating) isDone() bool { return s.Count <= s.Present }

func (s *Seating) shrink() { s.Count, s.UnwantedSince = s.Wanted(), time.Time{} }

// IsOnTrial reports whether the loss of the seat would mean that its node has failed to start.
func (s *Seating) IsOnTrial() bool {
	return s.Node.Claim != nil && !s.Node.IsInService() && !s.Node.IsOverdue(s.Made)
}

// Unseat ends a seat, so that its pods are planned again.
func (c *Chart) Unseat(s *Seating) {
	if group := s.Group(); group != nil {
		group.Seated, group.Waiting = group.Seated-s.Served.Len(), group.Waiting+s.Served.Len()
		group.Nodes = slices.DeleteFunc(group.Nodes, func(node *snapshot.Node) bool { return node == s.Node })
	}
	c.Unseated, s.Served = append(c.Unseated, s.Served...), nil
	s.shrink()
}

// Lapse is a node on which seats were lost although their pods still wait.
type Lapse struct {
	Node *snapshot.Node
	Pods []*corev1.Pod
	// Refusal is what the scheduling cycle said of one of them, if anything.
	Refusal string
	// IsFailedStart is true when the node was on trial for the seats.
	IsFailedStart bool
	// IsSpoiled is true when the cause is a taint, or a resource that has gone.
	IsSpoiled bool
}

// Stalls says, of each open seat whose pods have long failed to take it, what refuses them. scheduler is our own.
func (c *Chart) Stalls(scheduler string) map[*Seating]string {
	// The owner's progress counts, since its pods may be waiting for each other's nodes.
	progress, stalls := map[snapshot.Key]time.Time{}, map[*Seating]string{}
	for _, s := range c.Seatings {
		if s.Progress.After(progress[s.Key]) {
			progress[s.Key] = s.Progress
		}
	}
	for _, s := range c.Seatings {
		since := progress[s.Key]
		if !s.Obstacle.IsNone() || c.Now.Sub(since) <= stalledAfter {
			continue
		}
		for _, d := range s.Served.Where(demand.IsPending) {
			refused := slices.IndexFunc(d.Captures, func(c snapshot.Capture) bool { return c.Refusal != "" && c.Time.After(since) })
			if own := d.Pods[0].Spec.SchedulerName; own != scheduler && c.Now.Sub(since) > foreignStalledAfter {
				stalls[s] = "the scheduler " + own + " has not bound it there"
			} else if own == scheduler && refused >= 0 {
				stalls[s] = d.Captures[refused].Refusal
			}
		}
	}
	return stalls
}

// Tend ends the seats that are filled, unwanted, stalled or blocked.
func (c *Chart) Tend(scheduler string) (lapses []Lapse) {
	maps.DeleteFunc(c.Rejections, func(_ Place, r Rejection) bool {
		return c.Now.Sub(r.Time) > barredFor || !r.IsBarred && c.Now.Sub(r.Time) > rejectionMemory
	})
	c.keepForStoppingJobs()
	stalls := c.Stalls(scheduler)
	for _, s := range c.Seatings {
		pods, refusal := s.Squeezed.Pods(), stalls[s]
		if s.State() == Blocked && len(s.Served) > 0 && (!s.IsOnTrial() || c.Now.Sub(s.Progress) > foreignStalledAfter) {
			refusal = "the node " + s.Obstacle.String()
		} else if refusal != "" {
			c.reject(s, refusal)
		}
		if refusal != "" {
			pods = s.Served.Pods()
			c.Unseat(s)
		} else if c.trim(s); s.hasNewCompany() {
			c.Unseat(s)
		}
		if len(pods) == 0 {
			continue
		}
		if len(lapses) == 0 || lapses[len(lapses)-1].Node != s.Node {
			lapses = append(lapses, Lapse{Node: s.Node})
		}
		lost := &lapses[len(lapses)-1]
		lost.Pods, lost.Refusal = append(lost.Pods, pods...), cmp.Or(refusal, lost.Refusal)
		lost.IsFailedStart = lost.IsFailedStart || s.IsOnTrial()
		lost.IsSpoiled = lost.IsSpoiled || refusal != "" && s.Obstacle.Lasting
	}
	return lapses
}

// reject remembers a refusal for the pods' sake. The planner may not see its cause, an extender for one, so a node
// that cannot be still starting is barred when it refuses the same pods twice running.
func (c *Chart) reject(s *Seating, refusal string) {
	_, isRepeated := c.Rejections[s.Place]
	if c.Rejections == nil {
		c.Rejections = map[Place]Rejection{}
	}
	c.Rejections[s.Place] = Rejection{refusal, c.Now, isRepeated && (s.Node.Claim == nil || s.Node.IsOverdue(c.Now))}
}

func (c *Chart) trim(s *Seating) {
	if s.Served.Has(func(d *demand.Demand) bool { return d.KeepsSeat }) {
		s.KeptUntil = c.Now.Add(successorGrace)
	}
	switch {
	case len(s.Squeezed) > 0:
		s.shrink()
	case s.Wanted() >= s.Count || s.IsKept:
		s.UnwantedSince = time.Time{}
	case s.UnwantedSince.IsZero():
		s.UnwantedSince = c.Now
	case c.Now.Sub(s.UnwantedSince) > UnwantedGrace:
		s.shrink()
	}
}

// hasNewCompany reports whether the filters must judge a seat that yields again, since it has rules about other pods
// and those on its node have changed. Other seats need only room, which each match checks.
func (s *Seating) hasNewCompany() bool {
	if !s.Yields || len(s.Served) == 0 || !s.Tied && len(schedulerutil.GetHostPorts(s.Served[0].Pods[0])) == 0 {
		return false
	}
	before := s.company
	s.company = 1
	for _, pod := range s.Node.Pods {
		s.company += uint64(crc32.ChecksumIEEE([]byte(pod.UID))) + 1
	}
	return before != 0 && before != s.company && len(s.Node.Pods) > 0
}

// keepForStoppingJobs goes on keeping a Job's seats while its evicted pods stop, since it may replace a pod only once
// that has ended.
func (c *Chart) keepForStoppingJobs() {
	if !slices.ContainsFunc(c.Seatings, func(s *Seating) bool { return s.IsKept }) {
		return
	}
	stopping := sets.Set[string]{}
	for node := range c.AllNodes {
		for i := 0; node.Leaving && i < len(node.Pods); i++ {
			pod := node.Pods[i]
			if owner := metav1.GetControllerOfNoCopy(pod); pod.DeletionTimestamp != nil && owner != nil && owner.Kind == "Job" {
				stopping.Insert(snapshot.Owner(pod))
			}
		}
	}
	for _, s := range c.Seatings {
		if s.IsKept && stopping.Has(s.Key.Owner) {
			s.KeptUntil = c.Now.Add(successorGrace)
		}
	}
}
