package simulation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	schedulerqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// These are upstream's defaults.
const longestBackoff, longestUnschedulable = 10 * time.Second, 5 * time.Minute

// queue stands for upstream's scheduling queue and cycle, which have goroutines and choose among equals at random.
// The plugins are the real ones.
type queue struct {
	// SchedulingQueue is nil: upstream's event handlers call only the methods below.
	schedulerqueue.SchedulingQueue
	*process
	framework framework.Framework
	nodes     *schedulercache.Snapshot

	waiting map[types.UID]*queued
	// active are to be tried in order, and failed once something has changed.
	active, failed []*queued
	// permitted are those that have been given a node, and wait for a plugin's permission.
	permitted []*binding
	// firstNode is where the search for nodes begins, in a cluster so large that it ends early.
	firstNode int
}

type queued struct {
	pod                *corev1.Pod
	attempts           int
	retryAt            time.Time
	isActive, isParked bool
}

func newQueue(p *process) *queue {
	q := &queue{process: p, framework: p.engine.Scheduler.Profiles[p.cluster.Profile.SchedulerName], waiting: map[types.UID]*queued{}}
	// The engine has checked this.
	q.nodes = q.framework.SnapshotSharedLister().(*schedulercache.Snapshot)
	q.framework.SetPodNominator(nominator{p.engine.Scheduler.SchedulingQueue, q})
	return q
}

// nominator is upstream's, which knows only the name of a pod that is not in upstream's queue.
type nominator struct {
	fwk.PodNominator
	queue *queue
}

func (n nominator) NominatedPodsForNode(node string) []fwk.PodInfo {
	pods := n.PodNominator.NominatedPodsForNode(node)
	for i, named := range pods {
		if each := n.queue.waiting[named.GetPod().UID]; each != nil {
			// The error is about affinity terms, which upstream ignores too.
			pods[i], _ = framework.NewPodInfo(each.pod)
		}
	}
	return pods
}

func (q *queue) Add(_ context.Context, pod *corev1.Pod) {
	q.waiting[pod.UID] = &queued{pod: pod}
	q.activate(q.waiting[pod.UID])
	q.nominate(pod, pod.Status.NominatedNodeName)
}

func (q *queue) Update(_ context.Context, _, pod *corev1.Pod) {
	if each := q.waiting[pod.UID]; each != nil {
		each.pod = pod
	}
}

func (q *queue) Delete(_ klog.Logger, pod *corev1.Pod) {
	delete(q.waiting, pod.UID)
	q.framework.DeleteNominatedPodIfExists(pod)
}

func (q *queue) nominate(pod *corev1.Pod, node string) {
	if q.framework.DeleteNominatedPodIfExists(pod); node != "" {
		// The error is about affinity terms, which upstream ignores too.
		info, _ := framework.NewPodInfo(pod)
		q.framework.AddNominatedPod(klog.FromContext(q.ctx), info, &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: node})
	}
}

func (q *queue) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, _, _ any, _ schedulerqueue.PreEnqueueCheck) {
	if event.Resource != fwk.Node && event.ActionType&(fwk.Add|fwk.Delete) == 0 {
		return
	}
	for _, each := range q.failed {
		q.cluster.after(max(each.retryAt.Sub(q.cluster.clock.Now()), 0), func() { q.activate(each) })
	}
	q.failed = nil
}

// Park implements engine.PodParker.
func (q *queue) Park(_ context.Context, parked map[types.UID]bool, woken map[string]*corev1.Pod) {
	for uid, isParked := range parked {
		if each := q.waiting[uid]; each != nil {
			each.isParked = isParked
		}
	}
	for _, pod := range slices.SortedFunc(maps.Values(woken), byAge) {
		if each := q.waiting[pod.UID]; each != nil {
			q.activate(each)
		}
	}
}

func byAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
}

func (q *queue) activate(each *queued) {
	if !each.isActive {
		at := len(q.active)
		for at > 0 && corehelpers.PodPriority(q.active[at-1].pod) < corehelpers.PodPriority(each.pod) {
			at--
		}
		each.isActive, q.active = true, slices.Insert(q.active, at, each)
	}
}

// scheduleOne takes the next pod's turn, and reports whether there was one.
func (q *queue) scheduleOne() bool {
	if len(q.active) == 0 {
		return false
	}
	next := q.active[0]
	q.active, next.isActive = q.active[1:], false
	if q.waiting[next.pod.UID] == nil || next.isParked && next.pod.Status.NominatedNodeName == "" || q.engine.Cache.NodeOf(next.pod) != "" {
		return true
	}
	if next.attempts++; next.attempts == 1 && q.engine.Cycle.CaptureUntried(next.pod) {
		next.isParked = true
		return true
	}
	state := framework.NewCycleState()
	if node, status := q.choose(state, next.pod); node != "" {
		q.assume(&binding{queued: next, state: state, assumed: snapshot.OnNode(next.pod, node)})
	} else {
		q.fail(next, status.AsError(), q.cluster.preempt(q, state, next.pod))
	}
	return true
}

// fail does the work of upstream's failure handler.
func (q *queue) fail(each *queued, cause error, nominated string) {
	if nominated == "" {
		q.engine.Cycle.Fail(each.pod, cause, each.attempts == 1)
	} else {
		q.engine.Cache.Release(each.pod)
	}
	if nominated != each.pod.Status.NominatedNodeName {
		q.cluster.Pods.change(each.pod, func(pod *corev1.Pod) { pod.Status.NominatedNodeName = nominated })
		q.nominate(each.pod, nominated)
	}
	each.retryAt = q.cluster.clock.Now().Add(min(time.Second<<min(each.attempts-1, 4), longestBackoff))
	q.failed = append(slices.DeleteFunc(q.failed, func(other *queued) bool { return other == each }), each)
	attempts := each.attempts
	q.cluster.after(longestUnschedulable, func() {
		if each.attempts == attempts {
			q.activate(each)
		}
	})
}

// choose returns the node for a pod, or why there is none.
func (q *queue) choose(state fwk.CycleState, pod *corev1.Pod) (string, *fwk.Status) {
	q.cluster.fail(q.engine.Scheduler.Cache.UpdateSnapshot(klog.FromContext(q.ctx), q.nodes))
	// A snapshot's list cannot fail.
	all, _ := q.nodes.NodeInfos().List()
	narrowed, status, _ := q.framework.RunPreFilterPlugins(q.ctx, state, pod)
	var feasible []fwk.NodeInfo
	// This is upstream's default for how many are worth scoring.
	enough, tried := max(100, len(all)*max(5, 50-len(all)/125)/100), 0
	for isRefused := !status.IsSuccess(); !isRefused && tried < len(all) && len(feasible) < enough; tried++ {
		node := all[(q.firstNode+tried)%len(all)]
		if !narrowed.AllNodes() && !narrowed.NodeNames.Has(node.Node().Name) {
			continue
		}
		if verdict := q.framework.RunFilterPluginsWithNominatedPods(q.ctx, state, pod, node); verdict.IsSuccess() {
			feasible = append(feasible, node)
		} else {
			status = verdict
		}
	}
	if q.firstNode += tried; len(feasible) == 0 {
		return "", status
	} else if len(feasible) == 1 {
		return feasible[0].Node().Name, nil
	}
	q.cluster.fail(q.framework.RunPreScorePlugins(q.ctx, state, pod, feasible).AsError())
	scores, status := q.framework.RunScorePlugins(q.ctx, state, pod, feasible)
	if !status.IsSuccess() {
		return "", status
	}
	q.cluster.random.Shuffle(len(scores), func(i, j int) { scores[i], scores[j] = scores[j], scores[i] })
	return slices.MaxFunc(scores, func(a, b fwk.NodePluginScores) int { return cmp.Compare(a.TotalScore, b.TotalScore) }).Name, nil
}
