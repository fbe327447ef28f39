package provisioning

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// reportQPS keeps each kind of report from crowding out bindings.
	reportQPS = 50
	// waitingDelay spares the writes for pods that are bound sooner.
	waitingDelay = time.Second
	reportRetry  = 5 * time.Second
)

// verdict is the content of Mortise's pod condition. The zero value is none.
type verdict struct {
	status          corev1.ConditionStatus
	reason, message string
}

// report is a verdict for twins.
type report struct {
	pods    []*corev1.Pod
	verdict verdict
}

func (r *report) add(waiters []cluster.Waiter) {
	r.pods = slices.Grow(r.pods, len(waiters))
	for _, waiter := range waiters {
		if waiter.IsPending() {
			r.pods = append(r.pods, waiter.Pod)
		}
	}
}

// told is what a pod should show and what it does show.
type told struct {
	pod           *corev1.Pod
	wanted, shown verdict
	since         metav1.Time
	isWriting     bool
	// round is the latest in which the pod waited.
	round int
}

// reporter writes verdicts to pods in the background, each once, with an event.
// It takes the condition off a pod that no longer waits.
type reporter struct {
	cluster *cluster.Cluster
	events  events.EventRecorder
	// A surge's thousands of waiting pods can delay neither refusals, nor the sample that speaks for each workload.
	refused, samples, rest workqueue.TypedDelayingInterface[types.UID]
	// writing keeps the queues from writing one pod's verdicts out of order.
	writing sync.Mutex

	mu    sync.Mutex
	pods  map[types.UID]*told
	round int
}

func newReporter(c *cluster.Cluster, recorder events.EventRecorder) *reporter {
	return &reporter{
		cluster: c, events: recorder, pods: map[types.UID]*told{},
		refused: workqueue.NewTypedDelayingQueue[types.UID](), samples: workqueue.NewTypedDelayingQueue[types.UID](),
		rest: workqueue.NewTypedDelayingQueue[types.UID](),
	}
}

// set takes the reports for all pods that wait. One with no verdict leaves its pod as it is.
func (p *reporter) set(reports []report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round++
	for _, report := range reports {
		for i, pod := range report.pods {
			state := p.stateOf(pod)
			state.pod, state.round = pod, p.round
			if report.verdict == (verdict{}) || report.verdict == state.wanted {
				continue
			}
			switch state.wanted = report.verdict; {
			case state.wanted.status == corev1.ConditionFalse:
				p.refused.Add(pod.UID)
			// The last seat is filled last.
			case i == len(report.pods)-1:
				p.samples.AddAfter(pod.UID, waitingDelay)
			default:
				p.rest.AddAfter(pod.UID, waitingDelay)
			}
		}
	}
	for uid, state := range p.pods {
		switch {
		case state.round == p.round:
		case state.shown == verdict{} && !state.isWriting:
			delete(p.pods, uid)
		case state.wanted != verdict{}:
			state.wanted = verdict{}
			p.rest.Add(uid)
		}
	}
}

func (p *reporter) stateOf(pod *corev1.Pod) *told {
	state := p.pods[pod.UID]
	if state == nil {
		state = &told{}
		if _, shown := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned); shown != nil {
			state.shown, state.since = verdict{shown.Status, shown.Reason, shown.Message}, shown.LastTransitionTime
		}
		state.wanted, p.pods[pod.UID] = state.shown, state
	}
	return state
}

func (p *reporter) start(ctx context.Context) {
	for _, queue := range []workqueue.TypedDelayingInterface[types.UID]{p.refused, p.samples, p.rest} {
		context.AfterFunc(ctx, queue.ShutDown)
		go p.work(ctx, queue)
	}
}

func (p *reporter) work(ctx context.Context, queue workqueue.TypedDelayingInterface[types.UID]) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(reportQPS, 2*reportQPS)
	for uid, stopped := queue.Get(); !stopped; uid, stopped = queue.Get() {
		done, err := p.tell(ctx, uid)
		queue.Done(uid)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Could not write a pod's condition", "uid", uid)
			queue.AddAfter(uid, reportRetry)
		}
		if done != nil {
			time.Sleep(done.pause(queue.Len()))
			limiter.Accept()
		}
	}
}

// telling is one write of a pod's condition.
type telling struct {
	from, to verdict
	took     time.Duration
}

// pause is how long to make way after a write, with so many behind it. An API server that is slow has bindings to do first.
func (t telling) pause(behind int) time.Duration {
	const crowd, brisk, factor, longest = 100, 20 * time.Millisecond, 10, time.Second
	// A refusal is neither given nor taken back late.
	if behind <= crowd || t.from.status == corev1.ConditionFalse || t.to.status == corev1.ConditionFalse {
		return 0
	}
	return min(factor*max(t.took-brisk, 0), longest)
}

// tell returns nil if the pod needs no write.
func (p *reporter) tell(ctx context.Context, uid types.UID) (*telling, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	state := p.pods[uid]
	if state == nil || state.wanted == state.shown {
		p.mu.Unlock()
		return nil, nil
	}
	pod, wanted, since := state.pod, state.wanted, state.since
	if wanted.status != state.shown.status || wanted.reason != state.shown.reason {
		since = metav1.Now()
	}
	state.isWriting = true
	done := &telling{from: state.shown, to: wanted}
	p.mu.Unlock()

	start := time.Now()
	err := p.patch(ctx, pod, wanted, since)
	done.took = time.Since(start)
	// A pod re-created under the same name fails the check on its UID as invalid.
	isGone := apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err)

	p.mu.Lock()
	defer p.mu.Unlock()
	state.isWriting = false
	if err != nil && !isGone {
		return done, err
	}
	state.shown, state.since = wanted, since
	if !isGone && wanted != (verdict{}) {
		eventType := corev1.EventTypeNormal
		if wanted.status == corev1.ConditionFalse {
			eventType = corev1.EventTypeWarning
		}
		p.events.Eventf(pod, nil, eventType, wanted.reason, "Planning", "%s", writes.EventNote(wanted.message))
	}
	return done, nil
}

// conditionPatch is a strategic merge patch of one pod condition.
type conditionPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status struct {
		Conditions [1]struct {
			corev1.PodCondition
			Directive string `json:"$patch,omitempty"`
		} `json:"conditions"`
	} `json:"status"`
}

func (p *reporter) patch(ctx context.Context, pod *corev1.Pod, v verdict, since metav1.Time) error {
	if current, err := p.cluster.Informers.Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name); err != nil || current.UID != pod.UID {
		return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	}
	var patch conditionPatch
	patch.Metadata.UID = pod.UID
	condition := &patch.Status.Conditions[0]
	condition.PodCondition = corev1.PodCondition{
		Type: v1alpha1.PodConditionNodePlanned, Status: v.status, Reason: v.reason, Message: v.message, LastTransitionTime: since,
	}
	if v == (verdict{}) {
		condition.Directive = "delete"
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	_, err = p.cluster.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, "status")
	return err
}
