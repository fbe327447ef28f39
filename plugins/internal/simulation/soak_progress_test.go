package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

// These are the stated times, from the end of the last fault.
const (
	// runsWithin is how long a pod that could run may wait, leaving out the time that launches are paused or under way.
	// One for which nothing has to make way gets less.
	runsWithin, runsUnaidedWithin = 10 * time.Minute, 7 * time.Minute
	// longestWait is for a workload that is left alone after a failed move. restsWithin also spans repairs and pauses.
	longestWait, restsWithin = 70 * time.Minute, 3 * time.Hour
	// restFor is how long Mortise must do nothing to be at rest.
	restFor = 10 * time.Minute
	// streamsGoOnFor is how long the streams of Jobs outlast the faults.
	streamsGoOnFor = 2 * runsWithin
)

// play returns the promise that a story breaks, or nil.
func (w *world) play(s story) error {
	for _, each := range s {
		if w.RunUntil(w.Elapsed()+each.wait) == nil {
			w.note(strings.TrimSpace(story{{text: each.text, traits: each.traits}}.String()[11:]))
			each.do(w, each.traits)
		}
	}
	w.writesToLive = 0
	if w.RunUntil(max(w.calmFrom, w.Elapsed())) != nil {
		return w.err
	}
	w.note("the faults have ended")
	w.spoilNext = ""
	w.after(streamsGoOnFor, func() {
		for _, a := range w.apps {
			if a.unfinished > endless/2 {
				a.unfinished = 0
			}
		}
	})
	w.awaitRest()
	w.note("everything is deleted")
	w.awaitEmptying()
	return w.err
}

func (w *world) awaitRest() {
	waited, waitedUnaided, start := map[types.UID]time.Duration{}, map[types.UID]time.Duration{}, w.Elapsed()
	for w.stir("the faults ended"); w.RunUntil(w.Elapsed()+time.Minute) == nil; {
		stuck := w.stuckPods()
		for _, each := range stuck {
			if w.isExcused(each.pod) {
				continue
			}
			if waited[each.pod.UID] += time.Minute; each.how == unaided {
				waitedUnaided[each.pod.UID] += time.Minute
			}
			if waited[each.pod.UID] > runsWithin || waitedUnaided[each.pod.UID] > runsUnaidedWithin {
				w.violate("a pod that can run does", "%s", each)
			}
		}
		unrest := w.unrest(stuck)
		if unrest == (violation{}) {
			return
		}
		if w.Elapsed()-start > restsWithin || w.Elapsed()-w.stirred > longestWait {
			w.violate(unrest.promise, "%s", unrest.message)
		}
	}
}

type stuckPod struct {
	pod *corev1.Pod
	how string
}

func (s stuckPod) String() string {
	return "pod " + s.pod.Name + " could run " + s.how + ", and is told: " + refusalOf(s.pod)
}

func refusalOf(pod *corev1.Pod) string {
	if conditions := pod.Status.Conditions; len(conditions) > 0 && conditions[0].Status == corev1.ConditionFalse {
		return conditions[0].Reason + ": " + conditions[0].Message
	}
	return ""
}

func (w *world) stuckPods() (stuck []stuckPod) {
	for _, name := range slices.Sorted(maps.Keys(w.apps)) {
		a := w.apps[name]
		pending := slices.DeleteFunc(w.podsOf(a), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		together := max(1, int(a.minMember)-w.running(a))
		// The last pods of a Job may be fewer than its gang. A StatefulSet replaces a pod only once that has gone.
		if a.firstZone == nil || !slices.ContainsFunc(w.podsOf(a), isStopping) {
			together = max(1, min(together, len(pending)))
		}
		for i := 0; i+together <= len(pending); i++ {
			if how := w.howToRun(pending[i : i+together]); how != "" {
				stuck = append(stuck, stuckPod{pending[i], how})
			}
		}
	}
	return stuck
}

func isStopping(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func (w *world) running(a *app) int {
	return len(slices.DeleteFunc(w.podsOf(a), func(pod *corev1.Pod) bool {
		claim := w.Claims.Get(pod.Spec.NodeName)
		return claim == nil || claim.DeletionTimestamp != nil || pod.DeletionTimestamp != nil
	}))
}

// isExcused reports whether launches are paused or under way, or room may be kept for a more important pod.
func (w *world) isExcused(pod *corev1.Pod) bool {
	const longestPause = 31 * time.Minute
	now, wasted := w.clock.Now(), w.appOf(pod).wasted
	for _, pool := range w.NodePools.All() {
		if slices.ContainsFunc(pool.Status.Breakers, func(b v1alpha1.Breaker) bool { return b.RetryTime.After(now) }) {
			return true
		}
	}
	return len(wasted) > 1 && now.Sub(wasted[len(wasted)-1]) < longestPause ||
		slices.ContainsFunc(w.Claims.All(), func(claim *v1alpha1.NodeClaim) bool {
			timeout, _ := claim.Spec.StartupTimeout.Finite()
			return claim.DeletionTimestamp == nil && (!isServing(claim) || w.spoiled[claim.Name]) && now.Sub(claim.CreationTimestamp.Time) <= timeout
		}) ||
		slices.ContainsFunc(w.podsBy(indexNode, ""), func(other *corev1.Pod) bool {
			return corehelpers.PodPriority(other) > corehelpers.PodPriority(pod)
		})
}

// unrest returns the first thing that is not yet as it must be in the end.
func (w *world) unrest(stuck []stuckPod) violation {
	if w.Elapsed()-w.stirred < restFor {
		return violation{"the cluster comes to rest", w.lastStir}
	}
	if len(stuck) > 0 {
		return violation{"a pod that can run does", stuck[0].String()}
	}
	for _, pod := range w.podsBy(indexNode, "") {
		a := w.appOf(pod)
		if refusalOf(pod) == "" && !w.awaitsBlockedDrain(pod) {
			return violation{"a pod that waits is told why", "pod " + pod.Name + " is not"}
		}
		// The members on a node whose drain is stuck still run.
		bound := len(slices.DeleteFunc(w.podsOf(a), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }))
		if w.running(a) > 0 && bound < int(a.minMember) && !strings.Contains(refusalOf(pod), "in part") {
			return violation{"a gang that runs in part is reported", "pod " + pod.Name + " is told: " + refusalOf(pod)}
		}
	}
	for _, claim := range w.Claims.All() {
		if lie := w.wronglyStays(claim); lie != "" {
			return violation{"a node that is due goes, or names a true blocker", "node " + claim.Name + " " + lie}
		}
	}
	for _, pool := range w.NodePools.All() {
		anyPod := &corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1), Tolerations: make([]corev1.Toleration, 1)}}
		anyPod.Spec.NodeSelector = map[string]string{v1alpha1.LabelNodePool: pool.Name}
		if pool.Spec.Replicas != nil && w.sketch().buyFor(anyPod) {
			return violation{"a static pool has its nodes", "pool " + pool.Name + " lacks one"}
		}
	}
	return violation{}
}

// awaitsBlockedDrain reports whether a pod is truly told that its rules tie it to pods which have yet to leave a node.
func (w *world) awaitsBlockedDrain(pod *corev1.Pod) bool {
	conditions := pod.Status.Conditions
	return len(conditions) > 0 && strings.Contains(conditions[0].Message, "get out of its way") && hasRulesAboutPods(pod) &&
		slices.ContainsFunc(w.Claims.All(), func(claim *v1alpha1.NodeClaim) bool {
			return claim.DeletionTimestamp != nil && len(w.workloadsOn(claim.Name)) > 0
		})
}

// wronglyStays says what is wrong with a node's still being there, or returns "".
func (w *world) wronglyStays(claim *v1alpha1.NodeClaim) string {
	node, pool, pods := w.Nodes.Get(claim.Name), w.NodePools.Get(claim.Spec.NodePool), w.workloadsOn(claim.Name)
	hasPod := func(test func(*corev1.Pod) bool) bool { return slices.ContainsFunc(pods, test) }
	isGuarded := func(pod *corev1.Pod) bool {
		budget := w.countBudget(w.appOf(pod))
		return budget != nil && budget.Status.DisruptionsAllowed == 0
	}
	switch {
	case node == nil || claim.Spec.Move != nil && claim.DeletionTimestamp == nil:
		return "is still on its way in or out"
	case claim.DeletionTimestamp != nil && (hasPod(isProtected) || hasPod(isGuarded)):
		return ""
	case claim.DeletionTimestamp != nil:
		return "is still being drained"
	case pool != nil && pool.DeletionTimestamp == nil && !w.outdated[claim.Name] && node.Status.Conditions[0].Status == corev1.ConditionTrue &&
		claim.Spec.Labels["release"] == pool.Spec.Template.Metadata.Labels["release"]:
		return ""
	}
	blocker := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionRemovable)
	if blocker == nil {
		return "names no blocker"
	}
	isTrue := false
	switch blocker.Reason {
	case v1alpha1.ReasonBudget:
		isTrue = pool == nil || w.away(pool.Name) >= allowance(pool.Spec, len(w.claimsOf(pool.Name)))
	case v1alpha1.ReasonDoNotDisrupt:
		isTrue = hasPod(isProtected) || node.Annotations[v1alpha1.AnnotationDoNotDisrupt] != ""
	case v1alpha1.ReasonPodDisruptionBudget:
		isTrue = hasPod(isGuarded)
	case v1alpha1.ReasonHoldsSeats:
		isTrue = len(claim.Spec.Seats) > 0
	case v1alpha1.ReasonTooManyUnhealthy:
		isTrue = w.away(claim.Spec.NodePool) > 1
	case v1alpha1.ReasonWorkloadNotReady:
		isTrue = hasPod(func(pod *corev1.Pod) bool { return w.appOf(pod).ready < int(w.appOf(pod).replicas) })
	case v1alpha1.ReasonRollHalted:
		isTrue = slices.ContainsFunc(w.Pods.All(), func(pod *corev1.Pod) bool { return w.appOf(pod) != nil && !protection.IsReady(pod) })
	case v1alpha1.ReasonLimitReached, v1alpha1.ReasonNoRoom, v1alpha1.ReasonMoveDropped:
		isTrue = !w.couldReplace(claim, pods)
	}
	if isTrue {
		return ""
	}
	return "says " + blocker.Reason + ": " + blocker.Message
}

// couldReplace reports whether a node's pods, and a static pool's node, could be had beside it, on nodes that are not due.
func (w *world) couldReplace(claim *v1alpha1.NodeClaim, pods []*corev1.Pod) bool {
	pool := w.NodePools.Get(claim.Spec.NodePool)
	isStatic := pool != nil && pool.Spec.Replicas != nil && pool.DeletionTimestamp == nil
	s := w.sketch().remove(func(at *site) bool { return at.claim != claim && w.mayGo(at) && !isStatic })
	for _, at := range s.sites {
		at.isClosed, at.isLeaving = true, at.isLeaving || at.claim == claim
		// A static pool's idle node goes only once the one in its place has opened.
		if at.isVacant {
			s.used[at.claim.Spec.NodePool] = s.used[at.claim.Spec.NodePool].with(at.claim, 1)
		}
	}
	if s.staying[claim.Spec.NodePool]--; isStatic && len(pods) == 0 {
		pods = []*corev1.Pod{{Spec: corev1.PodSpec{
			Containers: make([]corev1.Container, 1), Tolerations: make([]corev1.Toleration, 1),
			NodeSelector: map[string]string{v1alpha1.LabelNodePool: pool.Name},
		}}}
	} else if isStatic && len(w.NodePools.All()) > 1 {
		return false
	}
	return s.places(pods...)
}

// awaitEmptying deletes all that wants nodes, and all that keeps them.
func (w *world) awaitEmptying() {
	for _, name := range slices.Sorted(maps.Keys(w.apps)) {
		w.deleteApp(w.apps[name])
	}
	for _, claim := range w.Claims.All() {
		w.setHealth(claim.Name, corev1.ConditionTrue)
		w.editNode(claim.Name, func(node *corev1.Node) { delete(node.Annotations, v1alpha1.AnnotationDoNotDisrupt) })
	}
	for _, pool := range w.NodePools.All() {
		w.editPool(pool.Name, []trait{{pool: func(spec *v1alpha1.NodePoolSpec) {
			if spec.Disruption = (v1alpha1.Disruption{Budgets: []v1alpha1.Budget{{Nodes: "100%"}}}); spec.Replicas != nil {
				spec.Replicas = new(int64)
			}
		}}})
	}
	for start := w.Elapsed(); len(w.Claims.All()) > 0 && w.RunUntil(w.Elapsed()+time.Minute) == nil; {
		if claims := w.Claims.All(); len(claims) > 0 && w.Elapsed()-start > time.Hour {
			w.violate("nothing remains", "claim %s does:%s", claims[0].Name, summaryOf(claims[0].Status.Conditions))
		}
	}
}
