package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Annotations with which a pod says how its containers would behave. A length
// of time is written as 30s, or as never.
const (
	// AnnotationReadyAfter is how long the pod runs before it is Ready, such as "10s" or "never".
	AnnotationReadyAfter = "sandbox.mortise.dev/ready-after"
	// AnnotationCompleteAfter is how long the pod runs before it succeeds.
	AnnotationCompleteAfter = "sandbox.mortise.dev/complete-after"
	// AnnotationStopAfter is how long the pod takes to stop. Its grace period cuts that short.
	AnnotationStopAfter = "sandbox.mortise.dev/stop-after"
	// AnnotationRemoveAfter is how long a deleted pod stays once it has stopped. A real kubelet takes a second or two
	// to clean up, in which its instance may end.
	AnnotationRemoveAfter = "sandbox.mortise.dev/remove-after"
	// AnnotationRemovesTaint is the key of a taint that the pod takes off its node once it is Ready.
	AnnotationRemovesTaint = "sandbox.mortise.dev/removes-taint"
	// AnnotationImageArch is the only architecture that the pod's image runs on. On another it crashes.
	AnnotationImageArch = "sandbox.mortise.dev/image-arch"
)

const forever = 100 * 365 * 24 * time.Hour

// The exit codes of a process that a signal has ended.
const (
	exitKilled     = 137
	exitTerminated = 143
)

func annotatedDuration(pod *corev1.Pod, annotation string, fallback time.Duration) time.Duration {
	text, ok := pod.Annotations[annotation]
	if !ok {
		return fallback
	}
	if length, err := time.ParseDuration(text); err == nil {
		return length
	}
	return forever
}

// delayOf is how long a pod takes to start or stop. A daemon's takes no time unless it says so, like the
// many agents that have no readiness probe and nothing to finish.
func delayOf(pod *corev1.Pod, annotation string, usual time.Duration) time.Duration {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		usual = 0
	}
	return annotatedDuration(pod, annotation, usual)
}

func (n *node) crashes(pod *corev1.Pod) bool {
	arch := pod.Annotations[AnnotationImageArch]
	return arch != "" && arch != n.machine.Type.Arch
}

// breakage keeps the matching pods that start after a time from becoming Ready.
type breakage struct {
	namespace string
	selector  labels.Selector
	since     time.Time
}

// BreakNewPods keeps the matching pods that start from now on from becoming Ready, until Clear.
// Those that run already stay as they are, as when something that is read only at start-up has gone.
func (f *Fleet) BreakNewPods(namespace string, selector labels.Selector) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.breakages = append(f.breakages, breakage{namespace, selector, time.Now()})
}

func (f *Fleet) isBroken(state *podState) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.ContainsFunc(f.breakages, func(b breakage) bool {
		return state.started.After(b.since) && b.namespace == state.pod.Namespace && b.selector.Matches(labels.Set(state.pod.Labels))
	})
}

// run brings a running pod's state up to the present.
func (n *node) run(state *podState) {
	pod := state.pod
	switch {
	case n.crashes(pod):
		state.crashing = true
	case n.due(state.started.Add(annotatedDuration(pod, AnnotationCompleteAfter, forever))):
		state.exit(0)
	default:
		delay := delayOf(pod, AnnotationReadyAfter, n.fleet.delays.PodStart)
		state.ready = n.due(state.started.Add(delay)) && !n.unhealthy && !n.fleet.isBroken(state)
	}
}

// stop ends a deleted pod's containers when they would have ended. Until then it stays as Ready as it was.
func (n *node) stop(state *podState) {
	pod := state.pod
	if state.stopping.IsZero() {
		state.stopping = time.Now()
	}
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	delay := delayOf(pod, AnnotationStopAfter, n.fleet.delays.PodStop)
	switch {
	case state.phase == corev1.PodPending, state.crashing:
		state.exit(exitKilled)
	case !n.due(state.stopping.Add(min(delay, grace))):
	case delay > grace:
		state.exit(exitKilled)
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		// Work that is cut short has failed, while a server shuts down cleanly.
		state.exit(exitTerminated)
	default:
		state.exit(0)
	}
}

func (p *podState) exit(code int32) {
	p.phase, p.exitCode, p.ready = corev1.PodFailed, code, false
	if code == 0 {
		p.phase = corev1.PodSucceeded
	}
}

func (p *podState) containerState() corev1.ContainerState {
	started := metav1.NewTime(p.started)
	switch {
	case p.phase == corev1.PodPending:
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	case p.phase == corev1.PodRunning && p.crashing:
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "exec format error"}}
	case p.phase == corev1.PodRunning:
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
	}
	ended := &corev1.ContainerStateTerminated{Reason: "Completed", ExitCode: p.exitCode, StartedAt: started, FinishedAt: metav1.Now()}
	if p.exitCode != 0 {
		ended.Reason = "Error"
	}
	return corev1.ContainerState{Terminated: ended}
}
