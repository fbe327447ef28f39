package drain

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const (
	parallelEvictions = 8
	longestRetry      = 30 * time.Second
)

// refusal is why a pod could not be removed, and when to try again.
type refusal struct {
	namespace string
	why       string
	count     int
	retryTime time.Time
	// awaitsSuccessor is true when nothing is amiss: the pod is being handed over.
	awaitsSuccessor bool
}

// removal is an eviction or, once forced, a deletion that no budget can refuse.
type removal struct {
	pod    *corev1.Pod
	forced bool
	err    error
	// waits is true when the pod stays for its successor. gap says why it does not, although it asks to.
	waits bool
	gap   string
}

// remove evicts the pods whose turn it is, and deletes those whose grace period would not fit before the deadline otherwise.
func (d *Drainer) remove(ctx context.Context, state *drain, claim *v1alpha1.NodeClaim, pods []*corev1.Pod, turn wave, deadline time.Time) Progress {
	now := time.Now()
	progress := Progress{Reason: ReasonEvicting, Recheck: recheckInterval}
	recheckAt := func(at time.Time) {
		if at.After(now) {
			progress.Recheck = min(progress.Recheck, at.Sub(now))
		}
	}
	blockers := map[*corev1.Pod]string{}
	var removals []removal
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || state.removed[pod.UID] {
			continue
		}
		lastCall := deadline.Add(-gracePeriod(pod))
		recheckAt(lastCall)
		protected, until := protection.DoNotDisrupt(pod, now)
		switch {
		// Workloads need their daemons to the end, so a deadline brings no daemon forward.
		case !deadline.IsZero() && !now.Before(lastCall) && (waveOf(pod) < daemons || waveOf(pod) == turn):
			removals = append(removals, removal{pod: pod, forced: true})
		case waveOf(pod) != turn:
			d.dropRefusal(state, pod)
		// A daemon is on every node, so honouring its annotation would end all drains.
		case protected && turn < daemons:
			blockers[pod] = "it is annotated do-not-disrupt"
			recheckAt(until)
			d.dropRefusal(state, pod)
		case !now.Before(d.refusalOf(state, pod).retryTime):
			removals = append(removals, removal{pod: pod})
		}
	}
	workqueue.ParallelizeUntil(ctx, parallelEvictions, len(removals), func(i int) {
		r := &removals[i]
		if r.forced {
			r.err = d.delete(ctx, r.pod, time.Until(deadline))
			return
		}
		if r.waits, r.gap, r.err = d.handOver(ctx, r.pod); r.waits || r.err != nil {
			return
		}
		// A budget over daemon pods often allows nothing, ever, and a daemon has nowhere else to go.
		if r.err = d.evict(ctx, r.pod); kube.IgnoreGone(r.err) != nil && waveOf(r.pod) >= daemons {
			r.err = d.delete(ctx, r.pod, gracePeriod(r.pod))
		}
	})
	for _, done := range removals {
		d.note(ctx, state, claim, done)
	}

	var stopping, serving []*corev1.Pod
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || state.removed[pod.UID] {
			stopping = append(stopping, pod)
		} else if refused := d.refusalOf(state, pod); refused.count > 0 {
			if refused.awaitsSuccessor {
				serving = append(serving, pod)
			} else {
				blockers[pod] = refused.why
			}
			progress.Recheck = min(progress.Recheck, max(time.Until(refused.retryTime), 0))
		}
	}
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return blockers[pod] != "" }); i >= 0 {
		progress.Reason = ReasonPodBlocks
		progress.Message = fmt.Sprintf("pod %s cannot be evicted: %s", klog.KObj(pods[i]), blockers[pods[i]])
		if len(blockers) > 1 {
			progress.Message += fmt.Sprintf(" (and %d more)", len(blockers)-1)
		}
	} else if len(serving) > 0 {
		progress.Reason, progress.Message = ReasonWaitingForSuccessor, fmt.Sprintf("pod %s serves until its successor is Ready", klog.KObj(serving[0]))
	} else if len(stopping) > 0 {
		// Naming the pod that may take longest, and of those the last evicted, changes the message least often.
		slices.Reverse(stopping)
		slowest := slices.MaxFunc(stopping, func(a, b *corev1.Pod) int { return int(gracePeriod(a)/time.Second - gracePeriod(b)/time.Second) })
		progress.Message = fmt.Sprintf("waiting for pod %s to stop", klog.KObj(slowest))
	}
	return progress
}

func (d *Drainer) refusalOf(state *drain, pod *corev1.Pod) refusal {
	d.mu.Lock()
	defer d.mu.Unlock()
	if refused := state.refusals[pod.UID]; refused != nil {
		return *refused
	}
	return refusal{}
}

func (d *Drainer) dropRefusal(state *drain, pod *corev1.Pod) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(state.refusals, pod.UID)
}

func (d *Drainer) note(ctx context.Context, state *drain, claim *v1alpha1.NodeClaim, done removal) {
	pod := done.pod
	if done.waits && done.err == nil {
		d.setRefusal(state, pod, awaitSuccessor(pod))
		return
	}
	if kube.IgnoreGone(done.err) == nil {
		if done.gap != "" {
			d.warnOfGap(pod, done.gap)
		}
		method := "evicted"
		if done.forced {
			method = "deleted"
			d.cluster.Events.Eventf(pod, corev1.EventTypeWarning, "DrainDeadline", "Deleted so that its grace period ends before node %s goes", pod.Spec.NodeName)
		}
		state.removed[pod.UID] = true
		metrics.DrainedPods.Inc(claim.Spec.NodePool, method)
		klog.FromContext(ctx).V(2).Info("Drained a pod", "pod", klog.KObj(pod), "method", method)
		d.dropRefusal(state, pod)
		return
	}
	count := d.refusalOf(state, pod).count + 1
	d.setRefusal(state, pod, &refusal{namespace: pod.Namespace, why: d.explain(pod, done.err), count: count, retryTime: time.Now().Add(kube.Backoff(count+2, longestRetry))})
}

func (d *Drainer) setRefusal(state *drain, pod *corev1.Pod, refused *refusal) {
	d.mu.Lock()
	defer d.mu.Unlock()
	state.refusals[pod.UID] = refused
}

func (d *Drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// The typed client would sleep through each refusal's Retry-After, and hold up other drains.
	return d.cluster.Kube.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// delete gives a pod its grace period, or what is left. A period of 0 would free its name while it still runs.
func (d *Drainer) delete(ctx context.Context, pod *corev1.Pod, left time.Duration) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(1, int64(math.Ceil(min(left, gracePeriod(pod)).Seconds()))))
	return d.cluster.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
}

func (d *Drainer) explain(pod *corev1.Pod, err error) string {
	var budgets []string
	for _, budget := range d.cluster.BudgetsIn(pod.Namespace) {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			budgets = append(budgets, budget.Name)
		}
	}
	slices.Sort(budgets)
	switch {
	case len(budgets) > 1:
		return fmt.Sprintf("the PodDisruptionBudgets %s all select it, and the eviction API allows only one", strings.Join(budgets, " and "))
	case len(budgets) == 1 && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return fmt.Sprintf("PodDisruptionBudget %s allows no disruption now", budgets[0])
	}
	return err.Error()
}

// DeletePods deletes pods at once. Call it only when their instance no longer runs.
func (d *Drainer) DeletePods(ctx context.Context, pods []*corev1.Pod) error {
	for _, pod := range pods {
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		options.GracePeriodSeconds = new(int64(0))
		err := d.cluster.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
		if kube.IgnoreGone(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting pod %s: %w", klog.KObj(pod), err)
		}
	}
	return nil
}
