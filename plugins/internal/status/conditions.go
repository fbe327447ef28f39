package status

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// reportQPS keeps each kind of report from crowding out bindings.
	reportQPS = 50
	// waitingDelay spares the writes for pods that are bound sooner.
	waitingDelay = time.Second
	reportRetry  = 5 * time.Second
	// conflictRetry lets the cache catch up with a pod that has changed.
	conflictRetry = 200 * time.Millisecond
)

// told is what a pod should show and what it does show.
type told struct {
	pod           *corev1.Pod
	wanted, shown seats.Condition
	since         metav1.Time
	isWriting     bool
	// isOver is true once the pod no longer waits.
	isOver bool
}

// Conditions writes verdicts to pods in the background, each once, with an event.
// It takes the condition off a pod that no longer waits.
type Conditions struct {
	client kubernetes.Interface
	lister corelisters.PodLister
	events events.EventRecorder
	// A surge's thousands of waiting pods can delay neither refusals, nor the sample that speaks for each workload.
	refused, samples, rest workqueue.TypedDelayingInterface[types.UID]
	// writing keeps the queues from writing one pod's verdicts out of order.
	writing sync.Mutex

	mu   sync.Mutex
	pods map[types.UID]*told
}

// NewConditions returns a Conditions, which writes once it runs.
func NewConditions(client kubernetes.Interface, pods corelisters.PodLister, recorder events.EventRecorder) *Conditions {
	return &Conditions{
		client: client, lister: pods, events: recorder, pods: map[types.UID]*told{},
		refused: workqueue.NewTypedDelayingQueue[types.UID](), samples: workqueue.NewTypedDelayingQueue[types.UID](),
		rest: workqueue.NewTypedDelayingQueue[types.UID](),
	}
}

// Tell takes new dispositions. One with no verdict leaves its pod as it is.
func (p *Conditions) Tell(changes []seats.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, change := range changes {
		uid, state := change.Pod.UID, p.stateOf(change.Pod)
		if state.isOver = change.IsOver; !change.IsOver && (change.Condition == seats.Condition{} || change.Condition == state.wanted) {
			continue
		}
		switch state.wanted = change.Condition; {
		case change.IsOver && state.shown == seats.Condition{} && !state.isWriting:
			delete(p.pods, uid)
		case change.IsOver:
			p.rest.Add(uid)
		case change.Status == corev1.ConditionFalse:
			p.refused.Add(uid)
		case change.IsSample:
			p.samples.AddAfter(uid, waitingDelay)
		default:
			p.rest.AddAfter(uid, waitingDelay)
		}
	}
}

func (p *Conditions) stateOf(pod *corev1.Pod) *told {
	state := p.pods[pod.UID]
	if state == nil {
		state = &told{pod: pod}
		if _, shown := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned); shown != nil {
			state.shown = seats.Condition{Status: shown.Status, Reason: shown.Reason, Message: shown.Message}
			state.since = shown.LastTransitionTime
		}
		state.wanted, p.pods[pod.UID] = state.shown, state
	}
	return state
}

// Run starts writing, until the context ends.
func (p *Conditions) Run(ctx context.Context) {
	for _, queue := range []workqueue.TypedDelayingInterface[types.UID]{p.refused, p.samples, p.rest} {
		context.AfterFunc(ctx, queue.ShutDown)
		go p.work(ctx, queue)
	}
}

func (p *Conditions) work(ctx context.Context, queue workqueue.TypedDelayingInterface[types.UID]) {
	limiter := flowcontrol.NewTokenBucketRateLimiter(reportQPS, 2*reportQPS)
	for uid, stopped := queue.Get(); !stopped; uid, stopped = queue.Get() {
		done, err := p.tell(ctx, uid)
		queue.Done(uid)
		if apierrors.IsConflict(err) {
			queue.AddAfter(uid, conflictRetry)
		} else if err != nil {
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
	from, to seats.Condition
	took     time.Duration
}

// pause is how long to make way after a write, with so many behind it. An API server that is slow has bindings to do first.
func (t telling) pause(behind int) time.Duration {
	const crowd, brisk, factor, longest = 100, 20 * time.Millisecond, 10, time.Second
	// A refusal is neither given nor taken back late.
	if behind <= crowd || t.from.Status == corev1.ConditionFalse || t.to.Status == corev1.ConditionFalse {
		return 0
	}
	return min(factor*max(t.took-brisk, 0), longest)
}

// tell returns nil if the pod needs no write.
func (p *Conditions) tell(ctx context.Context, uid types.UID) (*telling, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	state := p.pods[uid]
	if state == nil || state.wanted == state.shown {
		if state != nil && state.isOver {
			delete(p.pods, uid)
		}
		p.mu.Unlock()
		return nil, nil
	}
	pod, wanted, since := state.pod, state.wanted, state.since
	if wanted.Status != state.shown.Status || wanted.Reason != state.shown.Reason {
		since = metav1.Now()
	}
	state.isWriting = true
	done := &telling{from: state.shown, to: wanted}
	p.mu.Unlock()

	start := time.Now()
	patched, err := p.patch(ctx, pod, wanted, since)
	done.took = time.Since(start)
	// A pod re-created under the same name fails the check on its UID as invalid.
	isGone := apierrors.IsNotFound(err) || apierrors.IsInvalid(err)

	p.mu.Lock()
	defer p.mu.Unlock()
	state.isWriting = false
	if err != nil && !isGone {
		return done, err
	}
	if state.shown, state.since = wanted, since; state.isOver && state.wanted == wanted {
		delete(p.pods, uid)
	}
	if !isGone && wanted != (seats.Condition{}) {
		eventType := corev1.EventTypeNormal
		if wanted.Status == corev1.ConditionFalse {
			eventType = corev1.EventTypeWarning
		}
		// Events of one reason about one version of a pod are counted as one, and keep the first message.
		p.events.Eventf(patched, nil, eventType, wanted.Reason, "Planning", "%s", writes.EventNote(wanted.Message))
	}
	return done, nil
}

// conditionPatch is a strategic merge patch of a pod's conditions.
type conditionPatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []patchedCondition `json:"conditions"`
	} `json:"status"`
}

type patchedCondition struct {
	corev1.PodCondition
	Directive string `json:"$patch,omitempty"`
}

func newConditionPatch(pod *corev1.Pod, v seats.Condition, since metav1.Time) (patch conditionPatch) {
	planned := patchedCondition{PodCondition: corev1.PodCondition{
		Type: v1alpha1.PodConditionNodePlanned, Status: v.Status, Reason: v.Reason, Message: v.Message, LastTransitionTime: since,
	}}
	if v == (seats.Condition{}) {
		planned.Directive = "delete"
	}
	patch.Metadata.UID, patch.Status.Conditions = pod.UID, []patchedCondition{planned}
	// A pod that was parked untried lacks the condition that dashboards and alerts go by.
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	if planned.Directive == "" && pod.Spec.NodeName == "" && (scheduled == nil || scheduled.Reason == corev1.PodReasonSchedulingGated) {
		// Without the resourceVersion, this could overwrite what a binding has just set.
		patch.Metadata.ResourceVersion = pod.ResourceVersion
		patch.Status.Conditions = append(patch.Status.Conditions, patchedCondition{PodCondition: corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: since,
			Message: "Pods like it have found no room. " + seats.SeeCondition,
		}})
	}
	return patch
}

func (p *Conditions) patch(ctx context.Context, pod *corev1.Pod, v seats.Condition, since metav1.Time) (*corev1.Pod, error) {
	current, err := p.lister.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || current.UID != pod.UID {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	}
	patch := newConditionPatch(current, v, since)
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	return p.client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, "status")
}
