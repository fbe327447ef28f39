package seats

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// longestUntried keeps a planner that fails from hiding pods that have no seat.
	longestUntried = 30 * time.Second
	// retryCalledAfter is how often a pod is tried again on open seats that refused it.
	retryCalledAfter = time.Second
	// awakeWhenRefused is how many of a key's refused pods stay in the queue. When these find room, as many more
	// follow. Otherwise every pod that ends would put thousands back, ahead of newer pods that can be placed.
	awakeWhenRefused = 4
)

// Condition is the content of Mortise's pod condition. The zero value is none.
type Condition struct {
	Status          corev1.ConditionStatus
	Reason, Message string
}

// SeeCondition is for a pod's PodScheduled condition. It never changes, and so costs no writes.
const SeeCondition = "The pod waits for Mortise to find it a node, and its condition " +
	v1alpha1.PodConditionNodePlanned + " says how that stands."

// Stage is how far a pending pod has come.
type Stage int

const (
	// Unseated has no seat, and nor have its twins.
	Unseated Stage = iota
	// Seated waits for a seat, its own or a twin's.
	Seated
	// Called has an open seat.
	Called
)

// Disposition is why a pending pod waits, and what is done with it meanwhile. The scheduling queue follows it,
// and the pod's condition shows its Condition, which is what mortise explain reads.
type Disposition struct {
	Stage Stage
	// Condition is none until the pod is planned. Twins are told the same, since a message about one seat would
	// change whenever another pod took it.
	Condition
	// IsParked is true while trying the pod would be wasted work.
	IsParked bool
	// IsImpatient is true once it has waited for a new node as long as it needs to, and may preempt.
	IsImpatient bool

	isCaptured, isGated bool
}

// Change is a pod's new Disposition.
type Change struct {
	Pod *corev1.Pod
	Disposition
	// Wakes is true when it should be tried now. IsOver is true when it no longer waits.
	Wakes, IsOver bool
	// IsSample is true for one of the twins that are told together, which speaks for its workload.
	IsSample bool
}

// Dispositions are those that the pending pods were last given. The zero value has none.
type Dispositions struct {
	byKey   map[snapshot.Key]*disposed
	updates int64
}

// given is a pod's disposition, and the last update in which the pod waited.
type given struct {
	Change
	update int64
}

// disposed is changed in place, since a surge has thousands of pods and a round changes few.
type disposed struct {
	each map[types.UID]*given
	// standing, if set, is all that the dispositions followed from.
	standing basis
}

// basis lets thousands of refused pods cost a round no more than one.
type basis struct {
	first   **corev1.Pod
	count   int
	verdict Condition
}

// ofKey is the pending pods of one key in a chart.
type ofKey struct {
	seatings []*Seating
	unseated demand.List
}

// Update returns the dispositions that a chart changes, those that have ended first, and the board that goes with
// them. next is when time alone may change one, or zero.
func (d *Dispositions) Update(c *Chart) (changes []Change, board *Board, next time.Time) {
	board = c.board()
	var keys []snapshot.Key
	pending := map[snapshot.Key]*ofKey{}
	of := func(key snapshot.Key) *ofKey {
		if pending[key] == nil {
			pending[key], keys = &ofKey{}, append(keys, key)
		}
		return pending[key]
	}
	for _, s := range c.Seatings {
		if s.Served.Has(demand.IsPending) {
			of(s.Key).seatings = append(of(s.Key).seatings, s)
		}
	}
	for _, waiting := range c.Unseated.Where(demand.IsPending) {
		of(waiting.Key).unseated = append(of(waiting.Key).unseated, waiting)
	}
	var ended []Change
	known := d.byKey
	d.byKey, d.updates = make(map[snapshot.Key]*disposed, len(keys)), d.updates+1
	for _, key := range keys {
		var now basis
		if own := pending[key]; len(own.unseated) == 1 && own.unseated[0].Patience == 0 && len(board.ByKey[key]) == 0 &&
			c.Refused[key] != (Condition{}) {
			now = basis{&own.unseated[0].Pods[0], len(own.unseated[0].Pods), c.Refused[key]}
		}
		pods := known[key]
		if pods == nil {
			pods = &disposed{each: map[types.UID]*given{}}
		}
		d.byKey[key] = pods
		delete(known, key)
		if now != (basis{}) && now == pods.standing {
			continue
		}
		p := disposal{Chart: c, board: board, each: pods.each, update: d.updates, changes: changes, next: next}
		if p.dispose(key, pending[key]); p.waiting < len(pods.each) {
			ended = pods.end(d.updates, ended)
		}
		pods.standing, changes, next = now, p.changes, p.next
	}
	for _, pods := range known {
		ended = pods.end(d.updates, ended)
	}
	return append(ended, changes...), board, next
}

// end forgets the pods that did not wait in an update, and adds them to some changes.
func (d *disposed) end(update int64, ended []Change) []Change {
	for uid, last := range d.each {
		if last.update != update {
			ended = append(ended, Change{Pod: last.Pod, IsOver: true})
			delete(d.each, uid)
		}
	}
	return ended
}

// disposal gives the pods of one key their dispositions.
type disposal struct {
	*Chart
	board   *Board
	each    map[types.UID]*given
	update  int64
	waiting int
	changes []Change
	next    time.Time
}

func (p *disposal) dispose(key snapshot.Key, own *ofKey) {
	verdict, isRefused := p.Refused[key]
	hasScout, awake := false, 0
	if len(own.seatings) > 0 {
		waits := Disposition{Condition: Condition{corev1.ConditionTrue, v1alpha1.ReasonWaitingForNode, p.waitMessage(own.seatings)}}
		for _, s := range own.seatings {
			if waits.Stage = Called; !s.Obstacle.IsNone() {
				waits.Stage = Seated
			}
			p.give(s.Served.Where(demand.IsPending), waits, false, func(snapshot.Capture, *demand.Demand) bool {
				// One pod of each key stays awake, to find free room that comes sooner.
				parks := waits.Stage == Seated && (s.Tied || hasScout)
				hasScout = hasScout || waits.Stage == Seated && !s.Tied
				return parks
			})
		}
	}
	waits := Disposition{Condition: verdict}
	if len(own.unseated) > 0 && own.unseated[0].Awaits != "" && p.isBefore(own.unseated[0].Until) {
		waits.Condition = Condition{corev1.ConditionTrue, v1alpha1.ReasonWaitingForNode, own.unseated[0].Awaits}
	}
	if len(p.board.ByKey[key]) > 0 {
		waits.Stage = Seated
	}
	p.give(own.unseated, waits, isRefused, func(capture snapshot.Capture, d *demand.Demand) bool {
		// Once its key is refused it is tried after all, since alerts go by the condition that this leaves.
		if capture.Untried {
			return p.board.Waiting.Has(key) && p.isBefore(capture.First.Add(longestUntried))
		}
		awake++
		return isRefused && waits.Stage == Unseated && d.Group == nil && awake > awakeWhenRefused
	})
}

// isBefore reports whether a moment is still to come, and asks for an update then if so.
func (p *disposal) isBefore(moment time.Time) bool {
	if p.Now.Before(moment) && (p.next.IsZero() || moment.Before(p.next)) {
		p.next = moment
	}
	return p.Now.Before(moment)
}

func (p *disposal) give(list demand.List, common Disposition, isRefused bool, parks func(snapshot.Capture, *demand.Demand) bool) {
	for _, d := range list {
		for i, pod := range d.Pods {
			now, before := Change{Pod: pod, Disposition: common}, p.each[pod.UID]
			if before == nil {
				before = &given{}
				p.each[pod.UID] = before
			}
			var capture snapshot.Capture
			if d.Captures != nil {
				capture = d.Captures[i]
			}
			now.isGated = d.Group != nil && d.Group.IsGated
			if now.isCaptured = !capture.Time.IsZero(); now.isCaptured {
				now.IsImpatient = d.Patience > 0 && (isRefused || !p.isBefore(capture.First.Add(d.Patience)))
				now.IsParked = !now.IsImpatient && parks(capture, &d)
				// The queue sets a pod aside itself when it captures it untried.
				wasParked := before.IsParked || capture.Untried && !before.isCaptured
				now.Wakes = !now.IsParked && (wasParked || now.IsImpatient && !before.IsImpatient ||
					now.Stage == Unseated && before.Stage != Unseated || before.isGated && !now.isGated ||
					// Firm seats yield to it from now on.
					isRefused && before.Status != now.Status && corehelpers.PodPriority(pod) > p.board.lowestFirm ||
					now.Stage == Called && (before.Stage != Called || !before.isCaptured || p.Now.Sub(capture.Time) > retryCalledAfter))
			}
			if now.IsImpatient {
				p.board.Impatient.Insert(pod.UID)
			}
			// The last seat is filled last.
			if now.IsSample = i == len(d.Pods)-1; now.Wakes || now.Disposition != before.Disposition {
				p.changes = append(p.changes, now)
			}
			*before, p.waiting = given{now, p.update}, p.waiting+1
		}
	}
}

// waitMessage says what the pods of some seats wait for.
func (c *Chart) waitMessage(held []*Seating) string {
	s := held[max(0, slices.IndexFunc(held, (*Seating).isNoteworthy))]
	node, isOneOfSeveral := s.Node, len(held) > 1
	var message string
	switch rejection, wasRejected := c.Rejections[s.Place]; {
	case s.State() == HeldUp:
		message = "Has a seat, and waits for pods that are stopping or being moved to get out of its way"
	case wasRejected && s.Obstacle.IsNone():
		message = fmt.Sprintf("Has a seat on node %s, but is not bound yet: %s", node.Name(), rejection.Message)
	case launchTrouble(node) != "":
		message = fmt.Sprintf("Has a seat in NodePool %s, whose launch waits: %s", node.Claim.Spec.NodePool, launchTrouble(node))
	case s.isNoteworthy() && isOneOfSeveral:
		message = "Has a seat on a new node that " + s.Obstacle.String()
	case s.isNoteworthy():
		message = fmt.Sprintf("Has a seat on node %s, which %s", node.Name(), s.Obstacle)
	case s.Group() != nil:
		message = fmt.Sprintf("Has a seat, and waits for the nodes of %s to open", s.Group().Name)
	case node.Claim == nil:
		message = "Has a seat on an existing node, and waits to be bound"
	case isOneOfSeveral:
		message = "Has a seat on one of the nodes planned for its owner, and waits for it to open"
	default:
		message = fmt.Sprintf("Has a seat on NodeClaim %s of NodePool %s, and waits for its node to open",
			node.Claim.Name, node.Claim.Spec.NodePool)
	}
	if patience := s.Served[0].Patience; patience > 0 && s.Group() == nil {
		message += fmt.Sprintf(". After %s without a node it may evict pods of lower priority", patience)
	}
	return message
}

// isNoteworthy reports whether a seat waits for more than an ordinary start.
func (s *Seating) isNoteworthy() bool {
	return launchTrouble(s.Node) != "" || !s.Obstacle.IsNone() && !s.Obstacle.Unopened
}

// launchTrouble returns what the launcher says holds up a launch, or "".
func launchTrouble(node *snapshot.Node) string {
	if node.Claim == nil || !meta.IsStatusConditionFalse(node.Claim.Status.Conditions, v1alpha1.ConditionLaunched) {
		return ""
	}
	return meta.FindStatusCondition(node.Claim.Status.Conditions, v1alpha1.ConditionLaunched).Message
}
