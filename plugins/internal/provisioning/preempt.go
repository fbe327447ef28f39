package provisioning

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// The pause between two preemptions for a group that still waits doubles, within these.
	shortestPreemptionPause, longestPreemptionPause = time.Minute, 8 * time.Hour
	// heldForVictims is how long a group's new nodes stand idle while its victims stop. It buys them again afterwards.
	heldForVictims = 5 * time.Minute
)

// preemption is how far a group that has not started has come in taking others' room.
type preemption struct {
	// time is that of its last evictions.
	time    time.Time
	pause   time.Duration
	victims sets.Set[types.UID]
	// seated is how many members have seats that were taken ahead of the next ones.
	seated int
}

// keepsSeats reports whether a group that is short has all the new nodes that it has bought in order to preempt.
func (r *Round) keepsSeats(g *demand.Group) bool {
	seated := r.preemptions[g.Name].seated
	return r.Precedence.Name == g.Name && seated > 0 && g.Seated >= seated
}

// preemptFor evicts the pods that stand in a group's way, and reports whether that will let it start. Unlike upstream,
// it takes no pod that is protected, or that a PodDisruptionBudget cannot spare. If the group needs nodes that are not
// up yet, it first returns that part of its plan, so that no pod is evicted for a launch that fails.
func (r *Round) preemptFor(ctx context.Context, c contender) (first planner.Result, willStart bool) {
	g := c.wanted[0].Group
	// Upstream preempts for the members that may be bound one by one, and would take victims of its own.
	if g.Needs() == 0 || !g.IsGated || c.wanted.Has(r.mayNotPreempt) {
		return first, false
	}
	last := r.preemptions[c.Name]
	defer func() { r.preemptions[c.Name] = last }()
	since := r.Now.Sub(last.time)
	// Those that have been evicted may be enough. Their evictions take a while to be made, and to be seen.
	isEvicted := func(pod *corev1.Pod) bool { return since < shortestPreemptionPause && last.victims.Has(pod.UID) }
	if !last.time.IsZero() {
		if _, isPlaced := r.tryWithout(ctx, c, isEvicted, nil); isPlaced {
			if since > heldForVictims {
				last.seated = 0
				maps.DeleteFunc(r.Precedence.Hosts, func(name string, _ sets.Empty) bool { return len(r.Node(name).Pods) == 0 })
			}
			return first, true
		}
	}
	var victims []*corev1.Pod
	var plan planner.Result
	isPaused := r.Namespace != nil && metav1.HasAnnotation(r.Namespace.ObjectMeta, v1alpha1.AnnotationDisruption)
	if !isPaused && since >= last.pause {
		victims, plan = r.victimsFor(ctx, c)
	}
	if len(victims) == 0 {
		r.Precedence, last.seated = snapshot.Precedence{}, 0
		return first, false
	}
	first, members := r.partOnNewNodes(plan)
	last.seated = g.Seated + members
	if members == 0 && c.wanted.Len()-len(plan.Unplaced) >= g.Needs() && !r.isStartingFor(g) {
		last.time, last.pause = r.Now, min(max(2*last.pause, shortestPreemptionPause), longestPreemptionPause)
		last.victims = sets.Set[types.UID]{}
		for _, pod := range victims {
			last.victims.Insert(pod.UID)
		}
		r.evict(victims, c)
	}
	return first, true
}

// partOnNewNodes returns what a plan puts on nodes that have not opened, and how many pods that is.
func (r *Round) partOnNewNodes(plan planner.Result) (part planner.Result, pods int) {
	for _, node := range plan.NewNodes {
		part.NewNodes, pods = append(part.NewNodes, node), pods+len(node.Pods)
	}
	for _, placement := range plan.Placements {
		if !r.Node(placement.Node).IsOpen() {
			part.Placements, pods = append(part.Placements, placement), pods+len(placement.Pods)
		}
	}
	return part, pods
}

// isStartingFor reports whether any seat of a group waits for more than the other members.
func (r *Round) isStartingFor(g *demand.Group) bool {
	return slices.ContainsFunc(r.Seatings, func(s *seats.Seating) bool {
		return s.Group() == g && !s.Obstacle.IsNone() && !s.Obstacle.Group
	})
}

func (r *Round) evict(victims []*corev1.Pod, c contender) {
	r.write(writes.Object{Kind: history.ReasonPreempted, Name: c.Name}, func(ctx context.Context, client *writes.Client) error {
		return writes.Each(ctx, client, victims, func(ctx context.Context, pod *corev1.Pod) error {
			err := handover.Evict(ctx, client.Kube, pod)
			if err == nil {
				client.History.Preempted(pod, c.Name, c.wanted[0].Pods[0].Namespace, c.Priority, r.Now)
			}
			return writes.UnlessGone(err, "preempting pod "+klog.KObj(pod).String())
		})
	})
}

// mayNotPreempt is true too for another scheduler's pods, whose room could not be kept.
func (r *Round) mayNotPreempt(d *demand.Demand) bool {
	spec := &d.Pods[0].Spec
	return d.Source != demand.Pending || spec.SchedulerName != r.Scheduler || ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever ||
		r.Now.Sub(d.Captures[0].First) < d.Patience
}

// victimsFor returns pods without which a plan has placed a contender, or none. Those that others need are the last resort.
func (r *Round) victimsFor(ctx context.Context, c contender) ([]*corev1.Pod, planner.Result) {
	budgets := protection.IndexBudgets(r.PDBs)
	all := r.evictableFor(c)
	loners := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return r.IsNeeded != nil && r.IsNeeded(pod) })
	tried := sets.New(0)
	// The plan shows on which nodes a budget is best spent. If it wants too many, any that the budget spares must do.
	for _, spare := range [][]*corev1.Pod{loners, spared(budgets, loners), all, spared(budgets, all)} {
		if tried.Has(len(spare)) {
			continue
		}
		tried.Insert(len(spare))
		if victims, plan := r.fewestOf(ctx, c, spare); len(victims) > 0 && len(spared(budgets, victims)) == len(victims) {
			return victims, plan
		}
	}
	return nil, planner.Result{}
}

// fewestOf returns those of some pods that stand in a contender's way, or none if it could not start without them.
func (r *Round) fewestOf(ctx context.Context, c contender, spare []*corev1.Pod) ([]*corev1.Pod, planner.Result) {
	plan, isPlaced := r.tryWithout(ctx, c, sets.New(spare...).Has, nil)
	if !isPlaced {
		return nil, planner.Result{}
	}
	var forRoom, onItsNodes []*corev1.Pod
	for _, placement := range plan.Placements {
		there := slices.DeleteFunc(slices.Clone(spare), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != placement.Node })
		forRoom, onItsNodes = append(forRoom, r.inTheWay(placement, there)...), append(onItsNodes, there...)
	}
	// More than room may be at stake, such as a port.
	for _, victims := range [][]*corev1.Pod{forRoom, onItsNodes} {
		if plan, isEnough := r.tryWithout(ctx, c, sets.New(victims...).Has, nil); isEnough {
			return victims, plan
		}
	}
	return nil, planner.Result{}
}

// evictableFor returns the pods that may be evicted for a contender, the most important and oldest first. Another
// scheduler would put its pods' successors straight back.
func (r *Round) evictableFor(c contender) (evictable []*corev1.Pod) {
	for node := range r.AllNodes {
		if node.Real == nil || node.Leaving {
			continue
		}
		if protects, _ := protection.OfNode(node.Real, r.Now); protects != "" {
			continue
		}
		for _, pod := range node.Pods {
			if isProtected, _ := protection.DoNotDisrupt(pod, r.Now); !isProtected && !protection.IsUnsafeToEvict(pod) &&
				c.Outranks(pod) && pod.DeletionTimestamp == nil && pod.Spec.SchedulerName == r.Scheduler &&
				// Room is only kept on nodes, so the successor of a pod that is in the way across a zone would be so again.
				!c.wanted.Has(func(d *demand.Demand) bool { return len(snapshot.KeptApartBy(d.Pods[0], pod)) > 0 }) &&
				(r.Spares == nil || !r.Spares(&r.Snapshot, node, pod)) {
				evictable = append(evictable, pod)
			}
		}
	}
	slices.SortFunc(evictable, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(corehelpers.PodPriority(b), corehelpers.PodPriority(a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return evictable
}

// spared returns as many of some pods as their PodDisruptionBudgets can spare at once.
func spared(budgets protection.Budgets, pods []*corev1.Pod) []*corev1.Pod {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		selection := budgets.Selecting(pod)
		if len(selection) != 1 {
			return len(selection) > 1
		}
		spent[selection[0]]++
		return spent[selection[0]] > selection[0].Status.DisruptionsAllowed
	})
}

// inTheWay returns those of a node's spare pods that cannot stay beside a placement. As upstream does, it puts them
// back in order.
func (r *Round) inTheWay(placement planner.Placement, spare []*corev1.Pod) (victims []*corev1.Pod) {
	node, needs := r.Node(placement.Node), room.Amounts{}
	for _, pod := range placement.Pods {
		needs.Add(r.Needs(pod), 1)
	}
	free := maps.Clone(node.Free)
	for _, pod := range node.Pods {
		if pod.DeletionTimestamp != nil || slices.Contains(spare, pod) {
			free.Add(room.OfPod(room.Requests(pod)), 1)
		}
	}
	for _, pod := range spare {
		takes := room.OfPod(room.Requests(pod))
		if free.Take(takes, 1); free.Holds(needs) == 0 {
			free.Add(takes, 1)
			victims = append(victims, pod)
		}
	}
	return victims
}
