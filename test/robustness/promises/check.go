package promises

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Promise is one of the eight, numbered as in docs/reliability.md.
type Promise int

// The promises.
const (
	OneInstancePerClaim Promise = iota + 1
	NothingExceeded
	PodsHaveRoom
	Settles
	NothingRemains
	NoOutage
	NoDataLost
	NoJobKilled
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	// Line is that of the history's file at which it shows.
	Line    int
	At      time.Time
	Message string
}

func (v Violation) String() string {
	return fmt.Sprintf("promise %d, line %d, %s: %s", v.Promise, v.Line, v.At.Format("15:04:05.000"), v.Message)
}

// Check replays a history, and returns each violation once.
func Check(h History) []Violation {
	c := &checker{
		pods: map[string]*Pod{}, lastPods: map[string]*Pod{}, nodes: map[string]*Node{}, lastNodes: map[string]*Node{}, claims: map[string]*Claim{},
		pools: map[string]*Pool{}, daemons: map[string]*Daemon{}, live: map[string]*Instance{},
		owners: map[string]*Claim{}, launched: map[string][]string{}, launchSizes: map[string]int{}, foreign: map[string]bool{},
		doomed: map[string]bool{}, deletedByUser: map[string]bool{}, past: map[string][]pastPool{}, reported: map[string]bool{},
		workloads: map[string]*Workload{}, services: map[string]*service{}, volumes: map[string]*Volume{},
		boundAt: map[string]time.Time{}, deletedAt: map[string]time.Time{}, told: map[string]bool{},
	}
	for i, event := range h.Events {
		c.line, c.now = lineOf(i), event.At
		c.apply(event)
	}
	return c.violations
}

// checker is the cluster as of one event.
type checker struct {
	line int
	now  time.Time

	// These are by name. The last ones keep what is gone, since a write is recorded after its effect.
	pods, lastPods   map[string]*Pod
	nodes, lastNodes map[string]*Node
	claims           map[string]*Claim
	pools            map[string]*Pool
	daemons          map[string]*Daemon
	workloads        map[string]*Workload
	services         map[string]*service
	volumes          map[string]*Volume
	boundAt          map[string]time.Time

	// These are by UID: of a claim, and of a pod.
	deletedAt map[string]time.Time
	told      map[string]bool
	// mustBeTold are the last Ready pods that a move was allowed to evict.
	mustBeTold []*Pod

	// These are by instance.
	live            map[string]*Instance
	owners          map[string]*Claim
	foreign, doomed map[string]bool

	// These are by client token.
	launched    map[string][]string
	launchSizes map[string]int

	deletedByUser map[string]bool
	past          map[string][]pastPool
	lastWrite     Event

	reported   map[string]bool
	violations []Violation
}

func (c *checker) report(promise Promise, format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !c.reported[message] {
		c.reported[message] = true
		c.violations = append(c.violations, Violation{promise, c.line, c.now, message})
	}
}

// put stores an object's new state, and returns the one before, which is empty for a new object.
func put[T any](objects map[string]*T, name string, object *T, gone bool) *T {
	before := cmp.Or(objects[name], new(T))
	if objects[name] = object; gone {
		delete(objects, name)
	}
	return before
}

func sorted[T any](objects map[string]*T) []*T {
	var all []*T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		all = append(all, objects[name])
	}
	return all
}

func (c *checker) apply(e Event) {
	switch {
	case e.Pod != nil:
		c.lastPods[e.Pod.Name] = e.Pod
		before := put(c.pods, e.Pod.Name, e.Pod, e.Gone)
		c.checkRoom(before, e.Pod)
		c.checkLoss(before, e.Pod, e.Gone)
	case e.Workload != nil:
		c.noteWorkload(put(c.workloads, e.Workload.Name, e.Workload, e.Gone), e.Workload)
	case e.Volume != nil:
		if before := put(c.volumes, e.Volume.Name, e.Volume, e.Gone); !before.Bound {
			c.boundAt[e.Volume.Name] = c.now
		}
	case e.Notice != nil:
		c.told[e.Notice.PodUID] = true
	case e.Node != nil:
		c.lastNodes[e.Node.Name] = e.Node
		put(c.nodes, e.Node.Name, e.Node, e.Gone)
	case e.Claim != nil:
		c.rememberPool(e.Claim.Pool)
		before := put(c.claims, e.Claim.Name, e.Claim, e.Gone)
		if !before.Deleting {
			c.deletedAt[e.Claim.UID] = c.now
		}
		c.checkOwnership(before, e.Claim, e.Gone)
		c.checkLimits(before, e.Claim)
		c.checkMove(before, e.Claim)
	case e.Pool != nil:
		c.rememberPool(e.Pool.Name)
		put(c.pools, e.Pool.Name, e.Pool, e.Gone)
	case e.Daemon != nil:
		put(c.daemons, e.Daemon.Name, e.Daemon, e.Gone)
	case e.Instance != nil:
		put(c.live, e.Instance.ID, e.Instance, e.Gone)
		c.noteInstance(e.Instance, e.Gone)
	case e.Write != nil:
		c.lastWrite = e
		c.checkForeignWrite(e.Write)
		c.checkRemoval(e.Write)
	case e.Step != nil:
		c.noteStep(e.Step)
	case e.Mark == Settled:
		c.checkLaunches()
		c.checkSettled()
		c.checkTold()
	case e.Mark == Emptied:
		c.checkLaunches()
		c.checkEmptied()
	}
}

func (c *checker) noteStep(step *Step) {
	if step.Dooms != "" {
		c.doomed[step.Dooms] = true
	}
	if step.Deletes != "" {
		c.deletedByUser[step.Deletes] = true
	}
}

// podsOn returns the pods that hold room on a node.
func (c *checker) podsOn(node string) []*Pod {
	return slices.DeleteFunc(sorted(c.pods), func(pod *Pod) bool { return node == "" || pod.Node != node || pod.isFinished() })
}

func (c *checker) claimsOf(pool string) []*Claim {
	return slices.DeleteFunc(sorted(c.claims), func(claim *Claim) bool { return claim.Pool != pool })
}

func (p *Pod) isFinished() bool { return p.Phase == "Succeeded" || p.Phase == "Failed" }
