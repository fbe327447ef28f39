package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

// A removal that the API server refuses is tried again after firstRetry, doubled each time up to longestRetry.
const firstRetry, longestRetry = time.Second, 30 * time.Second

// refusal is why the API server did not remove a pod, and when to try again.
type refusal struct {
	why       string
	count     int
	retryTime time.Time
}

// removal is an eviction or, once forced, a deletion that no budget can refuse.
type removal struct {
	pod    *corev1.Pod
	forced bool
	err    error
}

// remove sees off the pods whose turn it is, and deletes those whose grace period would not fit before the deadline otherwise.
func (d *Drainer) remove(ctx context.Context, state *drain, claim *v1alpha1.NodeClaim, pods []*corev1.Pod, turn wave, deadline time.Time) (Progress, error) {
	now := d.cluster.Clock.Now()
	progress := Progress{Reason: ReasonEvicting, Recheck: recheckInterval}
	blockers, budgets := map[*corev1.Pod]string{}, map[string]protection.Budgets{}
	var removals []removal
	var departures []handover.Departure
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || state.removed[pod.UID] {
			continue
		}
		lastCall := deadline.Add(-gracePeriod(pod))
		if progress.Recheck = min(progress.Recheck, successorInterval); lastCall.After(now) {
			progress.Recheck = min(progress.Recheck, lastCall.Sub(now))
		}
		mustWait := waveOf(pod) != turn || now.Before(state.refusals[pod.UID].retryTime)
		switch {
		// Workloads need their daemons to the end, so a deadline brings no daemon forward.
		case !deadline.IsZero() && !now.Before(lastCall) && (!isDaemon(pod) || waveOf(pod) == turn):
			removals = append(removals, removal{pod: pod, forced: true})
		case !isDaemon(pod):
			if budgets[pod.Namespace] == nil {
				budgets[pod.Namespace] = protection.IndexBudgets(d.cluster.BudgetsIn(pod.Namespace))
			}
			departure, blocker := d.departure(claim, pod, budgets[pod.Namespace], mustWait, now)
			if departures = append(departures, departure); blocker != "" && waveOf(pod) == turn {
				blockers[pod] = "it " + blocker
			}
		// A daemon is on every node, so honouring its annotation would end all drains.
		case !mustWait:
			removals = append(removals, removal{pod: pod})
		}
	}
	workqueue.ParallelizeUntil(ctx, d.cluster.Workers, len(removals), func(i int) {
		if r := &removals[i]; r.forced {
			r.err = d.delete(ctx, r.pod, deadline.Sub(now))
		} else if r.err = handover.Evict(ctx, d.cluster.Kube, r.pod); isRefusal(r.err) {
			// A budget over daemon pods often allows nothing, ever, and a daemon has nowhere else to go.
			r.err = d.delete(ctx, r.pod, gracePeriod(r.pod))
		}
	})
	tried, serving, err := d.seeOff(ctx, claim, departures, now)
	for _, done := range append(removals, tried...) {
		d.note(ctx, state, claim, done, now)
	}
	for _, pod := range serving {
		delete(blockers, pod)
	}
	progress.Reason, progress.Message = state.describe(pods, serving, blockers)
	return progress, err
}

// describe names the pod that a drain most waits for.
func (s *drain) describe(pods, serving []*corev1.Pod, blockers map[*corev1.Pod]string) (reason, message string) {
	var stopping []*corev1.Pod
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || s.removed[pod.UID] {
			stopping = append(stopping, pod)
		} else if why := s.refusals[pod.UID].why; why != "" && blockers[pod] == "" && !slices.Contains(serving, pod) {
			blockers[pod] = why
		}
	}
	switch i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return blockers[pod] != "" }); {
	case i >= 0:
		message = fmt.Sprintf("pod %s cannot be evicted: %s", klog.KObj(pods[i]), blockers[pods[i]])
		if len(blockers) > 1 {
			message += fmt.Sprintf(" (and %d more)", len(blockers)-1)
		}
		return ReasonPodBlocks, message
	case len(serving) > 0:
		return ReasonWaitingForSuccessor, fmt.Sprintf("pod %s serves until its successor is Ready", klog.KObj(serving[0]))
	case len(stopping) > 0:
		// Naming the pod that may take longest, and of those the last evicted, changes the message least often.
		slices.Reverse(stopping)
		slowest := slices.MaxFunc(stopping, func(a, b *corev1.Pod) int { return cmp.Compare(gracePeriod(a), gracePeriod(b)) })
		message = fmt.Sprintf("waiting for pod %s to stop", klog.KObj(slowest))
	}
	return ReasonEvicting, message
}

func (d *Drainer) note(ctx context.Context, state *drain, claim *v1alpha1.NodeClaim, done removal, now time.Time) {
	pod := done.pod
	if isRefusal(done.err) {
		count := state.refusals[pod.UID].count + 1
		state.refusals[pod.UID] = refusal{why: done.err.Error(), count: count, retryTime: d.cluster.Clock.Now().Add(min(firstRetry<<min(count-1, 8), longestRetry))}
		return
	}
	method := "evicted"
	if done.forced {
		method = "deleted"
		d.cluster.History.Pod(history.ReasonDrainDeadline, pod, claim, now)
	}
	state.removed[pod.UID] = true
	metrics.DrainedPods.Inc(claim.Spec.NodePool, method)
	klog.FromContext(ctx).V(2).Info("Drained a pod", "pod", klog.KObj(pod), "method", method)
}

// delete gives a pod its grace period, or what is left. A period of 0 would free its name while it still runs.
func (d *Drainer) delete(ctx context.Context, pod *corev1.Pod, left time.Duration) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(1, int64(math.Ceil(min(left, gracePeriod(pod)).Seconds()))))
	return d.cluster.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
}

// DeletePods deletes pods at once. Call it only when their instance no longer runs.
func (d *Drainer) DeletePods(ctx context.Context, pods []*corev1.Pod) error {
	var errs []error
	for _, pod := range pods {
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		options.GracePeriodSeconds = new(int64(0))
		err := d.cluster.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
		if isRefusal(err) && !apierrors.IsConflict(err) {
			errs = append(errs, fmt.Errorf("deleting pod %s: %w", klog.KObj(pod), err))
		}
	}
	return errors.Join(errs...)
}

// isRefusal is false for a pod that has gone anyway.
func isRefusal(err error) bool { return err != nil && !apierrors.IsNotFound(err) }
