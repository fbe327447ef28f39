package deschedule

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// read puts the view in the form that deciding takes.
func (p *pass) read() {
	used, lastUsed := p.activity.read(p.view)
	// Whatever could get a pod a node that it had none of could also end a move's refusal.
	version := p.version + p.view.Supply.Nodes + p.view.Supply.Setup
	variant := p.view.Snapshot()
	p.state = &disruption.Cluster{Now: p.view.Now, Version: version, Daemons: variant.Daemons, Scheduler: p.Cluster.SchedulerName, Pause: p.pause()}
	p.state.Seats, p.state.Successors = p.Cluster.Seats, p.Cluster.Successors
	// A lister only fails on a bad selector.
	p.state.PDBs, _ = p.Cluster.Informers.Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	core := p.Cluster.Informers.Core().V1()
	p.state.Volumes, _ = core.PersistentVolumes().Lister().List(labels.Everything())
	p.state.VolumeClaims = core.PersistentVolumeClaims().Lister()
	p.state.Busy = p.isBusy(lastUsed)
	p.readPools()
	p.readWaiters()
	maps.DeleteFunc(p.histories, func(claim string, _ *history) bool {
		_, exists := p.Cluster.Claims.Get(claim)
		return !exists
	})
	stuck := map[string][]*corev1.Pod{}
	for _, pod := range p.view.StuckDaemons {
		stuck[daemons.NodeOf(pod)] = append(stuck[daemons.NodeOf(pod)], pod)
	}
	for _, planned := range variant.Nodes {
		seen := p.view.Node(planned.Info.Node().Name)
		node := &disruption.Node{Node: planned, Pods: seen.Workloads(), LastUsed: used[seen.Name()], Barred: p.view.Barred[seen.Host]}
		node.Awaited = slices.ContainsFunc(seen.PodSeats(), (*cluster.Seating).IsAwaited)
		if seen.Claim != nil {
			p.recall(node)
			node.StuckDaemons = stuck[seen.Name()]
			slices.SortFunc(node.StuckDaemons, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
			// A seat that no pod waits for is kept a moment, for one that is being re-created.
			if !node.Awaited && slices.ContainsFunc(seen.Seats, func(s *cluster.Seating) bool { return !s.Seat.Key.IsHeadroom() || s.Wanted() < s.Count }) {
				node.Awaited = true
				p.lookAgainAt(p.view.Now.Add(busyTick))
			}
		}
		p.state.Nodes = append(p.state.Nodes, node)
	}
}

func (p *pass) readWaiters() {
	for _, waiter := range p.view.Unseated {
		if waiter.IsPending() {
			p.state.Pending = append(p.state.Pending, waiter.Pod)
		}
	}
	p.state.Foreseen = sets.Set[klog.ObjectRef]{}
	for _, node := range p.view.Nodes {
		for _, seating := range node.PodSeats() {
			for _, waiter := range seating.Waiters {
				if waiter.Foreseen {
					p.state.Foreseen.Insert(klog.KObj(waiter.Pod))
				}
			}
		}
	}
}

func (p *pass) isBusy(lastUsed time.Time) bool {
	now := p.view.Now
	if p.busySince.IsZero() {
		p.busySince = now
	}
	until := lastUsed.Add(min(lull, p.busySince.Add(longestBusy).Sub(lastUsed)))
	if !until.After(now) {
		p.busySince = time.Time{}
		return false
	}
	p.lookAgainAt(until)
	return true
}

// terms are what decides when a pool's nodes are overdue, with when that last changed.
type terms struct {
	expireAfter, gracePeriod v1alpha1.Duration
	isHeld                   bool
	since                    time.Time
}

func (p *pass) readPools() {
	known := p.terms
	p.terms = map[string]terms{}
	for _, pool := range p.view.Pools {
		name, template := pool.NodePool.Name, pool.NodePool.Spec.Template.Spec
		isHeld := !p.state.Pause.IsNone() || (pool.Class != nil && len(pool.Class.Status.AvoidedZones) > 0)
		current := terms{template.ExpireAfter, template.TerminationGracePeriod, isHeld, known[name].since}
		if current != known[name] || current.since.IsZero() {
			current.since = p.view.Now
		}
		p.terms[name] = current
		// No event tells that a breaker lets a launch through again.
		for _, open := range pool.Breakers {
			if retry := open.RetryTime.Time; retry.After(p.view.Now) {
				p.lookAgainAt(retry)
			} else if retry.After(p.lastRead) {
				p.activity.note()
			}
		}
		read := &disruption.Pool{Pool: pool.Pool, Since: current.since}
		for _, node := range pool.Nodes {
			if node.Real != nil || !node.Leaving || !meta.IsStatusConditionTrue(node.Claim.Status.Conditions, v1alpha1.ConditionOpened) {
				continue
			}
			read.Departed++
			if move := node.Claim.Spec.Move; move != nil && move.Reason != v1alpha1.MoveEmpty && move.StartTime.After(read.LastMove) {
				read.LastMove = move.StartTime.Time
			}
		}
		p.state.Pools = append(p.state.Pools, read)
	}
	p.lastRead = p.view.Now
}

// pause reads the cluster-wide switch. A misspelt value pauses, since whoever wrote it meant to stop something.
func (p *pass) pause() disruption.Verdict {
	namespace, err := p.Cluster.Informers.Core().V1().Namespaces().Lister().Get(p.Namespace)
	if err != nil {
		return disruption.Verdict{}
	}
	value, isSet := namespace.Annotations[v1alpha1.AnnotationDisruption]
	setting := fmt.Sprintf("the namespace %s has the annotation %s=%.32q", p.Namespace, v1alpha1.AnnotationDisruption, value)
	switch {
	case !isSet:
		return disruption.Verdict{}
	case value == v1alpha1.DisruptionDryRun:
		return disruption.Verdict{Reason: v1alpha1.ReasonDryRun, Message: "moves are only reported: " + setting}
	case value == v1alpha1.DisruptionPaused:
		return disruption.Verdict{Reason: v1alpha1.ReasonPaused, Message: "disruption is paused: " + setting}
	default:
		return disruption.Verdict{Reason: v1alpha1.ReasonPaused, Message: fmt.Sprintf("disruption is paused: %s, which is neither %s nor %s; remove it to go on",
			setting, v1alpha1.DisruptionPaused, v1alpha1.DisruptionDryRun)}
	}
}
