package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

const (
	writeQPS, writeBurst = 50, 300
	writeTimeout         = 15 * time.Second
	// The retries of one event double from a second, and so span about eight minutes.
	mostRetries = 9
)

// Recorder writes records in the background, so that a slow API server holds up no drain. A nil one writes nothing.
//
// It creates the events itself. Of a hundred about one workload, client-go's recorders would merge or drop most. An
// event's name follows from what it tells, so a step that is repeated, even by another program, is told once.
type Recorder struct {
	client      kubernetes.Interface
	controllers workloads.Controllers
	component   string
	evictions   *metrics.NamespaceCounter
	queue       workqueue.TypedRateLimitingInterface[*entry]
}

type entry struct {
	event *corev1.Event
	// ifNew, if set, logs and counts. It runs once, even if the event cannot be written.
	ifNew func(klog.Logger)
}

// NewRecorder returns a Recorder for one of the programs, which writes once it runs.
func NewRecorder(
	client kubernetes.Interface, controllers workloads.Controllers, component string, evictions *metrics.NamespaceCounter,
) *Recorder {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[*entry](time.Second, time.Hour)
	return &Recorder{client, controllers, component, evictions, workqueue.NewTypedRateLimitingQueue(backoff)}
}

// Run writes until the context ends.
func (r *Recorder) Run(ctx context.Context) {
	context.AfterFunc(ctx, r.queue.ShutDown)
	limiter := flowcontrol.NewTokenBucketRateLimiter(writeQPS, writeBurst)
	for next, stopped := r.queue.Get(); !stopped && limiter.Wait(ctx) == nil; next, stopped = r.queue.Get() {
		r.write(ctx, next)
		r.queue.Done(next)
	}
}

func (r *Recorder) write(ctx context.Context, next *entry) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := r.client.CoreV1().Events(next.event.Namespace).Create(ctx, next.event, metav1.CreateOptions{})
	isKnown := apierrors.IsAlreadyExists(err)
	if !isKnown && next.ifNew != nil {
		next.ifNew(klog.FromContext(ctx))
		next.ifNew = nil
	}
	switch {
	case err == nil || isKnown || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
	case r.queue.NumRequeues(next) < mostRetries && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err):
		r.queue.AddRateLimited(next)
		return
	default:
		klog.FromContext(ctx).Error(err, "Could not write an event", "event", klog.KObj(next.event))
	}
	r.queue.Forget(next)
}

// Step records what a step of a handover.Pacer has done to the pods of some claims' nodes.
func (r *Recorder) Step(outcome handover.Outcome, claimOf func(*corev1.Pod) *v1alpha1.NodeClaim, now time.Time) {
	for _, pod := range outcome.Release {
		r.Pod(ReasonSuccessorStarted, pod, claimOf(pod), now)
	}
	for _, eviction := range outcome.Evict {
		r.Pod(ReasonEvicted, eviction.Pod, claimOf(eviction.Pod), now)
	}
}

// Pod records that a pod leaves the node of a claim. It passes over pods that belong to the node, or have ended.
func (r *Recorder) Pod(action string, pod *corev1.Pod, claim *v1alpha1.NodeClaim, now time.Time) {
	r.pod(action, pod, claim.Name, CauseOf(claim), now)
}

// Preempted records that a pod has had to make room for a workload or a gang of some namespace. Its owner is not
// told names from other namespaces, which it may have no right to read.
func (r *Recorder) Preempted(pod *corev1.Pod, who, namespace string, priority int32, now time.Time) {
	if namespace != pod.Namespace {
		who = "a workload of another namespace"
	}
	why := fmt.Sprintf("%s needed its room, and has the higher priority %d", who, priority)
	r.pod(ReasonPreempted, pod, "", Cause{ReasonPreempted, why}, now)
}

func (r *Recorder) pod(action string, pod *corev1.Pod, claim string, cause Cause, now time.Time) {
	controller := workloads.ControllerOf(pod)
	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	if r == nil || isStatic || workloads.IsFinished(pod) || controller != nil && controller.Kind == "DaemonSet" {
		return
	}
	record := PodRecord{
		Time: metav1.NewTime(now), Action: action, Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID,
		Workload: workloads.NameOf(pod).String(), Controller: controller, HandoverTime: metav1.NewTime(handover.ReleaseTime(pod)),
		GraceSeconds: ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds),
		Node:         pod.Spec.NodeName, NodeClaim: claim, Cause: cause,
	}
	// A pod stops once, but its handover can be undone and begun again.
	key, eventType := "stop "+string(pod.UID), corev1.EventTypeNormal
	switch action {
	case ReasonSuccessorStarted:
		key = fmt.Sprint(action, pod.UID, now.Unix())
	case ReasonDrainDeadline, ReasonLostWithNode:
		eventType = corev1.EventTypeWarning
	}
	tell := func(about corev1.ObjectReference) *corev1.Event {
		return r.event(about, key, eventType, action, record.Sentence("pod "+pod.Name), record.Time)
	}
	onPod := tell(corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	r.queue.Add(&entry{attach(onPod, subjectPod, record), func(logger klog.Logger) {
		logger.Info("A pod leaves its node", "pod", klog.KRef(record.Namespace, record.Pod), "action", action,
			"workload", record.Workload, "node", record.Node, "reason", record.Reason, "message", record.Message)
		if action != ReasonSuccessorStarted {
			r.evictions.Inc(record.Namespace, record.Reason)
		}
	}})
	if controller != nil {
		r.queue.Add(&entry{event: tell(r.controllers.Reference(pod))})
	}
}

// Bought records that a claim has got its instance.
func (r *Recorder) Bought(claim *v1alpha1.NodeClaim) {
	record := nodeRecord(ReasonBought, claim)
	record.Message, record.Seats = claim.Spec.Purpose, map[string]int32{}
	for _, seat := range claim.Spec.Seats {
		record.Seats[seat.Owner] += seat.Count
	}
	r.node(claimReference(claim), record)
}

// Leaving tells a Node why it is about to go.
func (r *Recorder) Leaving(claim *v1alpha1.NodeClaim, node *corev1.Node) {
	cause := CauseOf(claim)
	why := cause.Reason + ": " + cause.Message
	r.queue.Add(&entry{event: r.event(nodeReference(node), why, corev1.EventTypeNormal, ReasonLeaving, why, metav1.Now())})
}

// Removed records that a claim's instance has gone, or that it never got one.
func (r *Recorder) Removed(claim *v1alpha1.NodeClaim) {
	record, cause := nodeRecord(ReasonRemoved, claim), CauseOf(claim)
	record.Reason, record.Message = cause.Reason, cause.Message
	r.node(claimReference(claim), record)
}

// Swept records the removal of a Node that had no claim.
func (r *Recorder) Swept(node *corev1.Node, instanceID string) {
	r.node(nodeReference(node), NodeRecord{
		Time: metav1.Now(), Action: ReasonRemoved, Node: node.Name, InstanceID: instanceID, Created: node.CreationTimestamp,
		NodeClaim: node.Labels[v1alpha1.LabelNodeClaim], NodePool: node.Labels[v1alpha1.LabelNodePool],
		InstanceType: node.Labels[corev1.LabelInstanceTypeStable], Zone: node.Labels[corev1.LabelTopologyZone],
		CapacityType: v1alpha1.CapacityType(node.Labels[v1alpha1.LabelCapacityType]),
		Reason:       ReasonOrphaned, Message: "it had no NodeClaim, and its instance had ended",
	})
}

func (r *Recorder) node(about corev1.ObjectReference, record NodeRecord) {
	event := r.event(about, record.Action, corev1.EventTypeNormal, record.Action, record.sentence(), record.Time)
	r.queue.Add(&entry{attach(event, subjectNode, record), func(logger klog.Logger) {
		logger.Info("The fleet changed", "action", record.Action, "nodeClaim", record.NodeClaim, "node", record.Node,
			"hourlyCost", record.HourlyCost, "reason", record.Reason, "message", record.Message)
	}})
}

func claimReference(claim *v1alpha1.NodeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "NodeClaim", Name: claim.Name, UID: claim.UID}
}

func nodeReference(node *corev1.Node) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}

// event returns the one event of a key about an object.
func (r *Recorder) event(about corev1.ObjectReference, key, eventType, reason, message string, at metav1.Time) *corev1.Event {
	digest := fnv.New64a()
	_, _ = fmt.Fprint(digest, about.Kind, about.UID, key) // A hash takes every write.
	// The shift keeps the number positive, and the cut leaves room for it in a name.
	const longestPrefix = 200
	prefix := about.Name[:min(len(about.Name), longestPrefix)]
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault),
			Name:      recordutil.GenerateEventName(prefix, int64(digest.Sum64()>>1)),
		},
		InvolvedObject: about, Type: eventType, Reason: reason, Message: Note(printing.Safe(message)),
		Source: corev1.EventSource{Component: r.component}, ReportingController: r.component,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
}

func attach[Record PodRecord | NodeRecord](event *corev1.Event, subject string, record Record) *corev1.Event {
	data, _ := json.Marshal(record) // Neither type can fail.
	event.Labels, event.Annotations = map[string]string{labelSubject: subject}, map[string]string{annotationRecord: string(data)}
	return event
}
