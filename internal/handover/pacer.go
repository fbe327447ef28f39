package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

const (
	indexWorkload = "mortise.dev/workload"
	// resumedWithin tells the next step of one departure from the first step of another.
	resumedWithin = time.Minute
)

// Pacer takes the steps of departures. What it remembers only times their waits: a new process carries on without it.
type Pacer struct {
	client      kubernetes.Interface
	controllers workloads.Controllers
	pods        cache.Indexer

	mu    sync.Mutex
	known *utilcache.Expiring
}

// progress is what is remembered of a workload. Its lock is held for a whole step.
type progress struct {
	sync.Mutex
	since, seen time.Time
	// replicas is the most pods that it has had, for a controller that cannot be asked how many it wants.
	replicas int
	// refusal is the API server's of a release.
	refusal string
}

// NewPacer registers the informers that pacing needs. Call it before they start.
func NewPacer(client kubernetes.Interface, factory informers.SharedInformerFactory, clock clock.Clock) (*Pacer, error) {
	pods := factory.Core().V1().Pods().Informer()
	p := &Pacer{
		client: client, controllers: workloads.NewControllers(factory), pods: pods.GetIndexer(), known: utilcache.NewExpiringWithClock(clock),
	}
	if p.pods.GetIndexers()[indexWorkload] != nil {
		return p, nil
	}
	return p, pods.AddIndexers(cache.Indexers{indexWorkload: func(object any) ([]string, error) {
		return []string{workloads.NameOf(object.(*corev1.Pod)).String()}, nil
	}})
}

// Outcome is a NextStep as it was taken: Evict and Release hold the pods that were evicted and released.
type Outcome struct {
	NextStep
	// Refusals are the API server's of the other evictions.
	Refusals map[types.UID]error
}

// Advance takes the next step for some pods of one workload.
func (p *Pacer) Advance(ctx context.Context, leaving []Departure, now time.Time) (Outcome, error) {
	s := Situation{Workload: p.controllers.Of(leaving[0].Pod), Leaving: slices.Clone(leaving), Now: now}
	state := p.progressOf(s.Name)
	state.Lock()
	defer state.Unlock()

	s.Pods = p.cached(s.Name)
	step := state.next(s)
	if step.risksService() {
		// The cache may lack the last step, or another program's.
		var err error
		if s.Pods, err = p.listed(ctx, s.Workload); err != nil {
			return Outcome{}, err
		}
		// A pod that has changed since it was judged waits until it has been judged again.
		s.Leaving = slices.DeleteFunc(s.Leaving, func(d Departure) bool {
			return !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
				return pod.UID == d.Pod.UID && pod.ResourceVersion == d.Pod.ResourceVersion
			})
		})
		if len(s.Leaving) == 0 {
			return Outcome{}, nil
		}
		step = state.next(s)
	}
	return p.take(ctx, step, state, now)
}

func (s NextStep) risksService() bool {
	return len(s.Release) > 0 || slices.ContainsFunc(s.Evict, func(e Eviction) bool { return !workloads.RunsToCompletion(e.Pod) })
}

func (p *Pacer) progressOf(name workloads.Name) *progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, _ := p.known.Get(name)
	state, isKnown := known.(*progress)
	if !isKnown {
		state = &progress{}
	}
	p.known.Set(name, state, workloads.DefaultPatience)
	return state
}

func (state *progress) next(s Situation) NextStep {
	if s.Now.Sub(state.seen) > resumedWithin {
		state.since, state.refusal = s.Now, ""
		// A released pod says itself how long it has waited.
		if slices.ContainsFunc(s.Leaving, func(d Departure) bool { return IsReleased(d.Pod) }) {
			state.since = time.Time{}
		}
	}
	state.seen, s.Since = s.Now, state.since
	if s.Controller == nil {
		state.replicas = max(state.replicas, len(slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool {
			return isReplaced(pod, s.Pods) || IsReleased(pod)
		})))
		s.Replicas = state.replicas
	}
	for i, d := range s.Leaving {
		s.Leaving[i].Obstacle = cmp.Or(d.Obstacle, state.refusal)
	}
	step := s.Next()
	state.since = step.since
	// Nothing that time could bring would let these pods go.
	if state.refusal != "" && s.Leaving[0].Urgency < Draining && (IsAsked(s.Leaving[0].Pod) || s.Replicas <= 1 && len(step.Evict) == 0) {
		return NextStep{Failure: state.refusal}
	}
	return step
}

// isReplaced reports whether a pod is stopping, and another has been created since it began to.
func isReplaced(pod *corev1.Pod, all []*corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	began := pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	return slices.ContainsFunc(all, func(other *corev1.Pod) bool { return other != pod && !other.CreationTimestamp.Time.Before(began) })
}

func (p *Pacer) take(ctx context.Context, step NextStep, state *progress, now time.Time) (Outcome, error) {
	outcome := Outcome{NextStep: step, Refusals: map[types.UID]error{}}
	outcome.Evict, outcome.Release = nil, nil
	for _, eviction := range step.Evict {
		if err := Evict(ctx, p.client, eviction.Pod); err == nil {
			outcome.Evict = append(outcome.Evict, eviction)
		} else if !apierrors.IsNotFound(err) {
			outcome.Refusals[eviction.Pod.UID] = err
			if outcome.Failure != "" {
				outcome.Failure = "it cannot be evicted: " + err.Error()
			}
		}
	}
	hasAdvanced := len(outcome.Evict) > 0
	var errs []error
	// The releases count on the surge that the evictions were to free.
	for _, pod := range step.Release {
		if len(outcome.Refusals) > 0 && slices.ContainsFunc(step.Evict, func(e Eviction) bool { return protection.IsReady(e.Pod) }) {
			break
		}
		switch err := release(ctx, p.client, pod, step.awaited(), now); {
		case err == nil:
			outcome.Release, hasAdvanced = append(outcome.Release, pod), true
		case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			state.refusal = err.Error()
		case !apierrors.IsConflict(err):
			errs = append(errs, err)
		}
	}
	if hasAdvanced {
		state.since, outcome.Failure = now, ""
	}
	return outcome, errors.Join(errs...)
}

func (p *Pacer) cached(name workloads.Name) (pods []*corev1.Pod) {
	// The only error is an unknown index.
	items, _ := p.pods.ByIndex(indexWorkload, name.String())
	for _, item := range items {
		if pod := item.(*corev1.Pod); !workloads.IsFinished(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (p *Pacer) listed(ctx context.Context, workload workloads.Workload) (pods []*corev1.Pod, _ error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(workload.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("reading the selector of %s: %w", workload.Name, err)
	}
	list, err := p.client.CoreV1().Pods(workload.Name.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", workload.Name, err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; !workloads.IsFinished(pod) && workloads.NameOf(pod) == workload.Name {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// ByWorkload groups departures for Advance, in the order in which each workload first comes.
func ByWorkload(departures []Departure) (groups [][]Departure) {
	at := map[workloads.Name]int{}
	for _, d := range departures {
		name := workloads.NameOf(d.Pod)
		if _, isKnown := at[name]; !isKnown {
			at[name], groups = len(groups), append(groups, nil)
		}
		groups[at[name]] = append(groups[at[name]], d)
	}
	return groups
}
