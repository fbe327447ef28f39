package handover

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// Urgency is how much a pod's leaving may cost its workload.
type Urgency int

const (
	// ToSave leaves no workload without a Ready pod, and fails rather than wait for ever.
	ToSave Urgency = iota
	// Due evicts a single replica too.
	Due
	// Draining cannot fail: once successors have been waited for in vain, the pods go.
	Draining
	// Imminent starts every successor at once, and keeps one pod Ready up to the deadline.
	Imminent
)

// Departure is a pod that is to leave its node.
type Departure struct {
	Pod     *corev1.Pod
	Urgency Urgency
	// Obstacle says why its successor does not start first, or is "".
	Obstacle string
	// IsTied is as the function says.
	IsTied bool
	// IsHeld is true while it may not be evicted. With no Obstacle, its successor starts all the same.
	IsHeld bool
	// GoesElsewhere is true when another autoscaler is to buy for its successor, which is unschedulable meanwhile.
	GoesElsewhere bool
	// Budgets, if there are any, say how many pods may be down.
	Budgets protection.Selection
}

// Situation is where one workload stands.
type Situation struct {
	workloads.Workload
	// Pods are all that it has, released ones too, and Leaving some of those.
	Pods    []*corev1.Pod
	Leaving []Departure
	// Since is when its leaving pods last came a step further.
	Since, Now time.Time
}

// NextStep is what a Situation allows now.
type NextStep struct {
	Evict   []Eviction
	Release []*corev1.Pod
	// Waiting are the pods that serve until another is Ready.
	Waiting []Departure
	// IsRefused is true while a successor cannot be created or gets no node.
	IsRefused bool
	// Failure says why the pods are waited for no longer, unless this step takes one further.
	Failure string

	// ready is how many pods count as Ready after the evictions. fresh are
	// those, other than successors, that lack only their minReadySeconds.
	ready, fresh int
	since        time.Time
}

// awaited is how many others must count as Ready before a pod that is released now may go.
func (s NextStep) awaited() int { return s.ready + s.fresh }

// Eviction is a pod that may go. Gap, if set, is the warning that it is owed.
type Eviction struct {
	Pod *corev1.Pod
	Gap string
}

// Next returns the step to take. It changes nothing.
func (s Situation) Next() NextStep {
	p := s.count()
	leaving := slices.SortedFunc(slices.Values(s.Leaving), func(a, b Departure) int {
		return cmp.Or(cmp.Compare(turnOf(a), turnOf(b)), strings.Compare(a.Pod.Name, b.Pod.Name))
	})
	for _, d := range leaving {
		switch {
		case d.Pod.DeletionTimestamp != nil:
		case IsReleased(d.Pod):
			p.finishHandover(d)
		case !protection.IsReady(d.Pod) || workloads.RunsToCompletion(d.Pod):
			p.evict(d, "")
		case d.Obstacle == "":
			p.beginHandover(d)
		case p.maySpare(d):
			p.evict(d, p.gapOf(d, d.Obstacle))
		default:
			p.Waiting = append(p.Waiting, d)
		}
	}
	if p.isHopeless && len(p.Evict)+len(p.Release) == 0 {
		p.giveUp()
	}
	return p.NextStep
}

// turnOf puts first the pods whose going costs least, and frees the surge for the others.
func turnOf(d Departure) int {
	switch {
	case !protection.IsReady(d.Pod):
		return 0
	case IsReleased(d.Pod):
		return 1
	}
	return 2
}

// pace is a NextStep in the making.
type pace struct {
	Situation
	NextStep
	// surge counts the pods beyond the workload's replicas, be they a handover's or a rollout's.
	surge int
	// refusal is set once a successor has been refused for long enough.
	refusal refusal
	// isHopeless is true once waiting is unlikely to bring a successor.
	isHopeless bool
	// spent counts the evictions of Ready pods.
	spent int
}

func (s Situation) count() *pace {
	p := &pace{Situation: s, NextStep: NextStep{since: s.Since}}
	controlled, firstRelease := 0, s.Now
	for _, pod := range s.Pods {
		switch {
		case pod.DeletionTimestamp != nil:
			// Its successor may need its name, its volume or its place.
			p.since = later(p.since, earlier(s.Now, pod.DeletionTimestamp.Time))
			continue
		case IsReleased(pod):
			p.surge, p.since = p.surge+1, later(p.since, ReleaseTime(pod))
			firstRelease = earlier(firstRelease, ReleaseTime(pod))
		default:
			controlled++
		}
	}
	for _, pod := range s.Pods {
		if s.isAvailable(pod) {
			p.ready++
		} else if protection.IsReady(pod) && (IsReleased(pod) || pod.CreationTimestamp.Time.Before(firstRelease)) {
			p.fresh++
		}
	}
	p.surge += max(controlled-s.Replicas, 0)

	patience, waited := cmp.Or(askedPatience(s.Leaving[0].Pod), s.Patience), s.Now.Sub(p.since)
	refusal := s.refusal()
	if p.IsRefused = refusal.why != ""; p.IsRefused && waited >= refusedFor {
		p.refusal, p.Failure, p.isHopeless = refusal, refusal.why, refusal.cause == noPlace
	}
	if waited >= patience {
		p.Failure, p.isHopeless = cmp.Or(p.Failure, fmt.Sprintf("its successor was not Ready within %s", patience)), true
	}
	return p
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (s Situation) isAvailable(pod *corev1.Pod) bool {
	return protection.IsReady(pod) && (s.MinReady == 0 || s.Now.Sub(condition(pod, corev1.PodReady).LastTransitionTime.Time) >= s.MinReady)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// AllRunBeside reports whether all Ready pods are on one pod's node. If they are not, no volume ties them to it.
func (s Situation) AllRunBeside(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(s.Pods, func(other *corev1.Pod) bool {
		return protection.IsReady(other) && other.Spec.NodeName != pod.Spec.NodeName
	})
}

// MayLose returns how many of its Ready pods a workload can do without, under the budgets that select one of them.
func (s Situation) MayLose(budgets protection.Selection) int {
	ready := 0
	for _, pod := range s.Pods {
		if s.isAvailable(pod) {
			ready++
		}
	}
	surge := 0
	if len(budgets) > 0 {
		// Pods beyond the replicas are about to go anyway.
		status := &budgets[0].Status
		surge = int(min(max(status.CurrentHealthy-status.ExpectedPods, 0), status.DisruptionsAllowed))
	}
	return s.spare(ready, budgets, surge)
}

// spare keeps one pod Ready, unless there is only one to have. spent is what the budget's status does not show yet.
func (s Situation) spare(ready int, budgets protection.Selection, spent int) int {
	switch {
	case s.Replicas <= 1:
		return ready
	case len(budgets) > 0:
		return min(ready-1, int(budgets[0].Status.DisruptionsAllowed)-spent)
	}
	return ready - max(s.Replicas-s.MaxUnavailable, 1)
}

// maySpare reports whether a pod may go before its successor is Ready.
func (p *pace) maySpare(d Departure) bool {
	if d.IsTied && p.AllRunBeside(d.Pod) {
		return d.Urgency >= Due
	}
	if p.ready <= 1 {
		return p.Replicas <= 1 && d.Urgency >= Due
	}
	return d.Urgency == Imminent && len(d.Budgets) == 0 || p.spare(p.ready, d.Budgets, p.spent) > 0
}

func (p *pace) beginHandover(d Departure) {
	if p.surge < max(p.MaxSurge, 1) || d.Urgency == Imminent {
		p.Release, p.surge = append(p.Release, d.Pod), p.surge+1
	}
	p.Waiting = append(p.Waiting, d)
}

// finishHandover asks for no more Ready pods than there were, nor than the workload wants now.
func (p *pace) finishHandover(d Departure) {
	awaited := p.Replicas
	if then, err := strconv.Atoi(d.Pod.Annotations[v1alpha1.AnnotationAwaitedReplicas]); err == nil {
		awaited = min(awaited, then)
	}
	others := p.ready
	if p.isAvailable(d.Pod) {
		others--
	}
	// In a move the plan has found room beside the pod, so only a quota says that the pod itself is in the way.
	isInTheWay := !IsAsked(d.Pod) && (p.refusal.cause == fullQuota || p.refusal.cause == noPlace && d.Urgency >= Draining)
	switch {
	case others >= awaited:
		p.evict(d, "")
	case isInTheWay && (p.maySpare(d) || !protection.IsReady(d.Pod)):
		p.evict(d, p.gapOf(d, p.refusal.why))
	default:
		p.Waiting = append(p.Waiting, d)
	}
}

// giveUp evicts the pods whose nodes go whatever happens, and would otherwise wait for ever.
func (p *pace) giveUp() {
	p.Waiting = slices.DeleteFunc(p.Waiting, func(d Departure) bool {
		if d.Urgency == Draining {
			p.evict(d, p.Failure)
		}
		return d.Urgency == Draining
	})
}

// gapOf passes on why a pod goes before its successor, where its owner would not expect that.
func (p *pace) gapOf(d Departure, why string) string {
	if p.ready <= 1 || IsAsked(d.Pod) {
		return why
	}
	return ""
}

func (p *pace) evict(d Departure, gap string) {
	if d.IsHeld {
		return
	}
	if gap != "" {
		gap = "Evicted before a successor was Ready, since " + gap
		if p.ready <= 1 {
			gap += ". It was the only Ready pod of " + p.Name.String()
		}
	}
	p.Evict = append(p.Evict, Eviction{d.Pod, gap})
	if p.isAvailable(d.Pod) {
		p.ready--
	} else if protection.IsReady(d.Pod) {
		p.fresh--
	}
	if protection.IsReady(d.Pod) {
		p.spent++
	}
	if IsReleased(d.Pod) {
		p.surge--
	}
}
