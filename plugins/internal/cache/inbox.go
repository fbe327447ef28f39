package cache

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// ChangeUrgency is how soon the engine should look at what has changed.
type ChangeUrgency int32

const (
	// Quiet changes can wait for whenever it next looks.
	Quiet ChangeUrgency = iota
	// Routine changes, such as a pod that came to or left a node, can change little while nothing waits.
	Routine
	// Urgent changes call for a round at once.
	Urgent
)

// news is what has changed since the last snapshot.
type news struct {
	// Version counts the changes.
	snapshot.Version
	nodes, claims, classes sets.Set[string]
	pods                   map[types.UID]podNews
	// daemonPods has the latest new or resized pod of each DaemonSet, or nil if one has only gone.
	daemonPods map[string]*corev1.Pod

	arePoolsChanged, areDaemonsRedefined, areNodesRelabelled, areObjectsChanged, areDeviceClassesChanged bool
}

// podNews is about a pod that is, or was, unbound.
type podNews struct {
	pod        *corev1.Pod
	capture    snapshot.Capture
	isReleased bool
}

type inbox struct {
	// signal has a value ready whenever the urgency has risen.
	signal chan struct{}

	mu      sync.Mutex
	isOpen  bool
	urgency ChangeUrgency
	news    news
	// used is when a pod last came to or left each node, or the node opened. A standby keeps it too, so that it
	// knows how long each node has been quiet when it comes to lead.
	used map[string]time.Time
}

func newInbox() inbox {
	return inbox{signal: make(chan struct{}, 1), news: noNews(), used: map[string]time.Time{}}
}

func noNews() news {
	return news{
		nodes: sets.Set[string]{}, claims: sets.Set[string]{}, classes: sets.Set[string]{},
		pods: map[types.UID]podNews{}, daemonPods: map[string]*corev1.Pod{},
	}
}

func (i *inbox) open() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.isOpen = true
}

func (c *Cache) note(urgency ChangeUrgency, write func(*news)) {
	i := &c.inbox
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.isOpen {
		return
	}
	if write(&i.news); urgency > i.urgency {
		i.urgency = urgency
		select {
		case i.signal <- struct{}{}:
		default:
		}
	}
}

func (i *inbox) take() (taken news) {
	i.mu.Lock()
	defer i.mu.Unlock()
	taken, i.news, i.urgency = i.news, noNews(), Quiet
	return taken
}

// noteUse records that a node was used now. Only its own event can add one, so none is kept that has gone.
func (c *Cache) noteUse(node string, isNew bool) {
	c.inbox.mu.Lock()
	defer c.inbox.mu.Unlock()
	if _, isKnown := c.inbox.used[node]; isKnown || isNew {
		c.inbox.used[node] = c.Client.Clock.Now()
	}
}

func (i *inbox) forgetUse(node string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.used, node)
}

func (i *inbox) lastUsed(node string, now time.Time) time.Time {
	i.mu.Lock()
	defer i.mu.Unlock()
	return cmp.Or(i.used[node], now)
}

// Urgency returns that of what has changed since the last snapshot.
func (c *Cache) Urgency() ChangeUrgency {
	c.inbox.mu.Lock()
	defer c.inbox.mu.Unlock()
	return c.inbox.urgency
}

// Signal has a value ready whenever Urgency has risen.
func (c *Cache) Signal() <-chan struct{} { return c.inbox.signal }

// Wake calls for a round.
func (c *Cache) Wake() { c.note(Urgent, func(*news) {}) }

// SetupChanged is for a change that may get a node for a pod that could have none.
func (c *Cache) SetupChanged() { c.note(Urgent, func(n *news) { n.Setup++ }) }

// Capture records that a pod has found no room. isNew is false if it is known to have failed before.
func (c *Cache) Capture(pod *corev1.Pod, capture snapshot.Capture, isNew bool) {
	capture.Time = c.Client.Clock.Now()
	urgency := Urgent
	if !isNew && capture.Refusal == "" {
		urgency = Routine
	}
	c.note(urgency, func(n *news) {
		capture.First = cmp.Or(n.pods[pod.UID].capture.First, capture.Time)
		n.pods[pod.UID] = podNews{pod: pod, capture: capture, isReleased: n.pods[pod.UID].isReleased}
	})
}

// Release forgets the failures of a pod that preemption has nominated for a node.
func (c *Cache) Release(pod *corev1.Pod) {
	c.note(Urgent, func(n *news) { n.pods[pod.UID] = podNews{pod: pod, isReleased: true} })
}
