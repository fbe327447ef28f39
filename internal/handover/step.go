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

// refusedFor outlasts a round of planning and a few of a ReplicaSet's tries, since a successor may be refused only for a moment.
const refusedFor = 20 * time.Second

// Urgency is how much a pod's leaving may cost its workload.
type Urgency int

const (
	// ToSave leaves no workload without a Ready pod, and fails rather than wait for ever.
	ToSave Urgency = iota
	// Due evicts a single replica too.
	Due
	// Draining cannot fail: once successors have been waited for in vain, the pods go.
	Draining
	// Imminent starts every successor at once, and keeps only one pod Ready meanwhile.
	Imminent
)

// Departure is a pod that is to leave its node.
type Departure struct {
	Pod     *corev1.Pod
	Urgency Urgency
	// Obstacle says why its successor does not start first, or is "".
	Obstacle string
	// IsHeld is true while it may not be evicted. With no Obstacle, its successor starts all the same.
	IsHeld bool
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

// Step is what a Situation allows now.
type Step struct {
	Evict   []Eviction
	Release []*corev1.Pod
	// Waiting are the pods that serve until another is Ready.
	Waiting []Departure
	// IsRefused is true while a successor cannot be created or gets no node.
	IsRefused bool
	// Failure says why the pods are waited for no longer, unless this step takes one further.
	Failure string

	// ready is how many pods are still Ready after the evictions.
	ready int
	since time.Time
}

// Eviction is a pod that may go. Gap, if set, is the warning that it is owed.
type Eviction struct {
	Pod *corev1.Pod
	Gap string
}

// Next returns the step to take. It changes nothing.
func (s Situation) Next() Step {
	p := s.count()
	leaving := slices.SortedFunc(slices.Values(s.Leaving), func(a, b Departure) int {
		return cmp.Or(cmp.Compare(turnOf(a), turnOf(b)), strings.Compare(a.Pod.Name, b.Pod.Name))
	})
	for _, d := range leaving {
		switch {
		case d.Pod.DeletionTimestamp != nil:
		case !protection.IsReady(d.Pod) || workloads.RunsToCompletion(d.Pod):
			p.evict(d, "")
		case IsReleased(d.Pod):
			p.finishHandover(d)
		case d.Obstacle == "":
			p.beginHandover(d)
		case p.maySpare(d):
			p.evict(d, p.gapOf(d, d.Obstacle))
		default:
			p.Waiting = append(p.Waiting, d)
		}
	}
	if p.Failure != "" && len(p.Evict)+len(p.Release) == 0 {
		p.giveUp()
	}
	return p.Step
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

// pace is a Step in the making.
type pace struct {
	Situation
	Step
	// surge counts the pods beyond the workload's replicas, be they a handover's or a rollout's.
	surge int
	// refusal is set once a successor has been refused for long enough.
	refusal string
	// spent counts the evictions of Ready pods.
	spent int
}

func (s Situation) count() *pace {
	p := &pace{Situation: s, Step: Step{since: s.Since}}
	controlled := 0
	for _, pod := range s.Pods {
		switch {
		case pod.DeletionTimestamp != nil:
			// Its successor may need its name, its volume or its place.
			p.since = later(p.since, slices.MinFunc([]time.Time{s.Now, pod.DeletionTimestamp.Time}, time.Time.Compare))
			continue
		case IsReleased(pod):
			p.surge, p.since = p.surge+1, later(p.since, ReleaseTime(pod))
		default:
			controlled++
		}
		if s.isAvailable(pod) {
			p.ready++
		}
	}
	p.surge += max(controlled-s.Replicas, 0)

	patience, waited := cmp.Or(askedPatience(s.Leaving[0].Pod), s.Patience), s.Now.Sub(p.since)
	refusal := s.refusal()
	switch p.IsRefused = refusal != ""; {
	case p.IsRefused && waited >= refusedFor:
		p.refusal, p.Failure = refusal, refusal
	case waited >= patience:
		p.Failure = fmt.Sprintf("its successor was not Ready within %s", patience)
	}
	return p
}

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

// refusal says why no successor is on its way, or returns "".
func (s Situation) refusal() (why string) {
	if s.CreateFailure != "" {
		why = "its successor cannot be created: " + s.CreateFailure
	}
	for _, pod := range s.Pods {
		if pod.DeletionTimestamp != nil || s.isAvailable(pod) {
			continue
		}
		planned := cmp.Or(condition(pod, v1alpha1.PodConditionNodePlanned), condition(pod, corev1.PodScheduled))
		switch age := s.Now.Sub(pod.CreationTimestamp.Time); {
		case pod.Spec.NodeName == "" && planned.Status == corev1.ConditionFalse && age >= refusedFor:
			why = cmp.Or(why, fmt.Sprintf("its successor %s gets no node: %s", pod.Name, planned.Message))
		case age < s.Patience:
			return ""
		}
	}
	return why
}

// MayLose returns how many of its Ready pods a workload can do without, under the budgets that select one of them.
func (s Situation) MayLose(budgets protection.Selection) int {
	ready := 0
	for _, pod := range s.Pods {
		if s.isAvailable(pod) {
			ready++
		}
	}
	return s.spare(ready, budgets, 0)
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
	// In a move the plan has found room beside the pod, so only a quota says that the pod itself is in the way.
	isInTheWay := p.refusal != "" && !IsAsked(d.Pod) && (d.Urgency >= Draining || strings.Contains(p.refusal, "exceeded quota"))
	switch {
	case p.ready > awaited || awaited == 0:
		p.evict(d, "")
	case isInTheWay && p.maySpare(d):
		p.evict(d, p.gapOf(d, p.refusal))
	default:
		p.Waiting = append(p.Waiting, d)
	}
}

// giveUp evicts the pods whose nodes go whatever happens.
func (p *pace) giveUp() {
	p.Waiting = slices.DeleteFunc(p.Waiting, func(d Departure) bool {
		if d.Urgency >= Draining {
			p.evict(d, p.Failure)
		}
		return d.Urgency >= Draining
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
	}
	if protection.IsReady(d.Pod) {
		p.spent++
	}
	if IsReleased(d.Pod) {
		p.surge--
	}
}
