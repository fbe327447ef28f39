package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// podState is what the kubelet has done with a pod, which its cache may not show yet.
type podState struct {
	pod               *corev1.Pod
	started, stopping time.Time
	ended             time.Time
	phase             corev1.PodPhase
	ready, crashing   bool
	exitCode          int32
	refusal           refusal
	volumes           []corev1.UniqueVolumeName
	// reportedPhase is the phase that the API server has been told.
	reportedPhase corev1.PodPhase
	// reportedGeneration lags the pod's until a resize in place has been reported.
	reportedGeneration int64
	removedTaint       bool
	gone               bool
}

type refusal struct{ reason, message string }

func (p *podState) holdsRoom() bool { return !podutil.IsPodPhaseTerminal(p.phase) }

// runs reports whether a pod runs here that has some text in its name.
func (n *node) runs(name string) bool {
	for _, state := range n.pods {
		if state.phase == corev1.PodRunning && strings.Contains(state.pod.Name, name) {
			return true
		}
	}
	return false
}

func (n *node) syncPods(ctx context.Context, object *corev1.Node) error {
	cached, err := n.fleet.podInformer.GetIndexer().ByIndex(byNodeName, n.name)
	if err != nil {
		return err
	}
	var arrivals []*corev1.Pod
	present := make(map[types.UID]bool, len(cached))
	for _, item := range cached {
		pod := item.(*corev1.Pod)
		present[pod.UID] = true
		if state := n.pods[pod.UID]; state != nil {
			state.pod = pod
		} else {
			arrivals = append(arrivals, pod)
		}
	}
	maps.DeleteFunc(n.pods, func(uid types.UID, _ *podState) bool { return !present[uid] })

	slices.SortFunc(arrivals, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	errs := []error{n.admit(ctx, object, arrivals)}
	for _, state := range n.pods {
		if err := n.syncPod(ctx, state, object); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("pod %s: %w", state.pod.Name, err))
		}
	}
	return errors.Join(errs...)
}

// admit accepts the arrivals that fit beside the pods already here, and fails the others.
func (n *node) admit(ctx context.Context, object *corev1.Node, arrivals []*corev1.Pod) error {
	if len(arrivals) == 0 {
		return nil
	}
	info := framework.NewNodeInfo()
	info.SetNode(object)
	for _, state := range n.pods {
		if state.holdsRoom() {
			info.AddPod(withoutClaimed(state.pod))
		}
	}
	for _, pod := range arrivals {
		state := &podState{pod: pod, started: time.Now(), phase: pod.Status.Phase, reportedPhase: pod.Status.Phase}
		if pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) {
			n.pods[pod.UID] = state
			continue
		}
		if state.refusal = n.refuse(pod, info); state.refusal.reason != "" {
			// The cached Node may be older than the one that the pod was bound by.
			current, err := n.fleet.client.CoreV1().Nodes().Get(ctx, n.name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			info.SetNode(current)
			state.refusal = n.refuse(pod, info)
		}
		if state.refusal.reason == "" {
			state.phase = corev1.PodPending
			info.AddPod(withoutClaimed(pod))
		} else {
			state.phase = corev1.PodFailed
			n.fleet.recordRejection(pod, state.refusal.message)
		}
		n.pods[pod.UID] = state
	}
	return nil
}

// refuse returns why a kubelet would not admit the pod, or nothing.
func (n *node) refuse(pod *corev1.Pod, info *framework.NodeInfo) refusal {
	if failures := scheduler.AdmissionCheck(withoutClaimed(pod), info, false); len(failures) > 0 {
		short := failures[0].InsufficientResource
		if short == nil {
			return refusal{failures[0].Name, failures[0].Reason}
		}
		return refusal{
			"OutOf" + string(short.ResourceName),
			fmt.Sprintf("not enough %s: requested %d, used %d, capacity %d", short.ResourceName, short.Requested, short.Used, short.Capacity),
		}
	}
	noExecute := func(taint *corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	if taint, found := schedulinghelpers.FindMatchingUntoleratedTaint(n.fleet.logger, info.Node().Spec.Taints, pod.Spec.Tolerations, noExecute, true); found {
		return refusal{"TaintToleration", "untolerated taint " + taint.ToString()}
	}
	if pod.Spec.OS != nil && pod.Spec.OS.Name != corev1.Linux {
		return refusal{"PodOSNotSupported", "the node runs Linux"}
	}
	return refusal{}
}

func (n *node) syncPod(ctx context.Context, state *podState, object *corev1.Node) error {
	pod := state.pod
	switch {
	case !state.holdsRoom():
	case pod.DeletionTimestamp != nil:
		n.stop(state)
	case state.phase == corev1.PodPending:
		mounted, err := n.mount(ctx, state, object)
		if err != nil {
			return err
		}
		if !mounted {
			break
		}
		state.phase, state.started = corev1.PodRunning, time.Now()
		fallthrough
	default:
		n.run(state)
	}
	if key := pod.Annotations[AnnotationRemovesTaint]; key != "" && state.ready && !state.removedTaint {
		state.removedTaint = true
		n.edits = append(n.edits, edit{apply: removeTaint(key)})
		n.fleet.queue.Add(n.name)
	}
	if err := n.reportPod(ctx, state); err != nil || pod.DeletionTimestamp == nil || state.holdsRoom() || state.gone {
		return err
	}
	if state.ended.IsZero() {
		state.ended = time.Now()
	}
	if !n.due(state.ended.Add(annotatedDuration(pod, AnnotationRemoveAfter, 0))) {
		return nil
	}
	err := n.fleet.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
	state.gone = err == nil
	return err
}

func (n *node) reportPod(ctx context.Context, state *podState) error {
	pod := state.pod
	// While the cache is behind our last write, its readiness says nothing.
	isResized := state.phase == corev1.PodRunning && pod.Generation != state.reportedGeneration && pod.DeletionTimestamp == nil
	if state.phase == state.reportedPhase && !isResized && (pod.Status.Phase != state.phase || podutil.IsPodReady(pod) == state.ready) {
		return nil
	}
	body, err := json.Marshal(statusPatch(state))
	if err != nil {
		return err
	}
	_, err = n.fleet.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	if err == nil {
		state.reportedPhase, state.reportedGeneration = state.phase, pod.Generation
	}
	return err
}

type podPatch struct {
	// Metadata keeps the patch from a later pod of the same name.
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   corev1.PodStatus  `json:"status"`
}

func statusPatch(state *podState) podPatch {
	condition := func(kind corev1.PodConditionType, holds bool, since time.Time) corev1.PodCondition {
		status := corev1.ConditionFalse
		if holds {
			status = corev1.ConditionTrue
		}
		return corev1.PodCondition{Type: kind, Status: status, LastTransitionTime: metav1.NewTime(since)}
	}
	isRunning := state.phase == corev1.PodRunning
	status := corev1.PodStatus{
		Phase: state.phase, Reason: state.refusal.reason, Message: state.refusal.message,
		StartTime: new(metav1.NewTime(state.started)),
		Conditions: []corev1.PodCondition{
			condition(corev1.PodReadyToStartContainers, isRunning, state.started),
			condition(corev1.PodInitialized, true, state.started),
			condition(corev1.PodReady, state.ready, time.Now()),
			condition(corev1.ContainersReady, state.ready, time.Now()),
		},
	}
	if state.refusal.reason == "" {
		for _, container := range state.pod.Spec.Containers {
			status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
				Name: container.Name, Image: container.Image, Ready: state.ready, State: state.containerState(),
				Started:   new(isRunning && !state.crashing),
				Resources: &container.Resources, AllocatedResources: container.Resources.Requests,
			})
		}
	}
	return podPatch{Metadata: metav1.ObjectMeta{UID: state.pod.UID}, Status: status}
}
