// Package plugin is Mortise's part in the scheduling cycle: it captures the
// pods that find no room, sends seated pods to their seats, and keeps other
// pods out of the room that is held.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// Config is what the plugins of this package are built from.
type Config struct {
	// Board returns what the engine has last published. The scheduling cycle never waits for the engine.
	Board   func() *seats.Board
	Cluster FailedPodSink
	Keys    *snapshot.Keys

	RequireReplicaSpread bool
	Hooks
}

// FailedPodSink takes the pods that fail. None of its methods waits.
type FailedPodSink interface {
	Capture(pod *corev1.Pod, capture snapshot.Capture, isNew bool)
	Release(*corev1.Pod)
	// Patience returns how long a pod waits for a new node before it may evict others.
	Patience(*corev1.Pod) time.Duration
}

// Hooks are where features have their say.
type Hooks struct {
	Rules  []Restrictor
	OnBind func(ctx context.Context, pod *corev1.Pod, node string, board *seats.Board)
}

// Restrictor restricts the room that a pod may take beside its own seats.
type Restrictor func(*corev1.Pod, *seats.Board) Restriction

// Restriction holds for one scheduling cycle. The zero value is none.
type Restriction struct {
	// OnlySeats, if set, says why the pod takes no other room, and evicts nobody.
	OnlySeats string
	// Refuses, if set, says what is wrong with a node, or returns "".
	Refuses func(*corev1.Node) string
}

// Plugin is the framework plugin named Mortise.
type Plugin struct {
	*Facts
	handle fwk.Handle
}

var (
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.FilterPlugin      = (*Plugin)(nil)
	_ fwk.PostFilterPlugin  = (*Plugin)(nil)
	_ fwk.PostBindPlugin    = (*Plugin)(nil)
)

// New returns the plugin.
func New(facts *Facts, handle fwk.Handle) *Plugin { return &Plugin{facts, handle} }

// Name implements fwk.Plugin.
func (*Plugin) Name() string { return profile.PluginName }

func waitsForNode() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod has a seat on a node that is starting")
}

// EventsToRegister names what can end one of Filter's refusals. Seated pods are
// woken by the engine instead, as many as there are seats for.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeTaint | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete | fwk.UpdatePodScaleDown}},
	}, nil
}

// PostFilter captures a pod that neither free room nor preemption could serve.
func (p *Plugin) PostFilter(
	_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	p.Cluster.Capture(pod, snapshot.Capture{}, false)
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// CaptureFailures wraps the scheduler's failure handler, which also sees the
// pods that PostFilter does not: those in a cluster with no node, those that a
// PreFilter or an error stopped, and those refused their own seats.
func (c Config) CaptureFailures(next scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(ctx context.Context, f framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status,
		nomination *fwk.NominatingInfo, start time.Time,
	) {
		pod := queued.Pod
		if nomination.Mode() == fwk.ModeOverride && nomination.NominatedNodeName != "" {
			c.Cluster.Release(pod)
		} else {
			c.Fail(pod, status.AsError(), queued.Attempts <= 1)
			status = reworded(status)
		}
		// A nomination left over from waiting for its seats would count as the pod's place.
		if pod.Status.NominatedNodeName != "" && c.restrict(pod, c.Board()).OnlySeats != "" {
			nomination = &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride}
		}
		next(ctx, f, queued, status, nomination, start)
	}
}

// reworded keeps a pod's first event from reading as if no node would come.
func reworded(status *fwk.Status) *fwk.Status {
	var unfit framework.FitError
	if found, isUnfit := errors.AsType[*framework.FitError](status.AsError()); isUnfit {
		unfit = *found
	} else if errors.Is(status.AsError(), scheduler.ErrNoNodesAvailable) {
		unfit.Diagnosis.NodeToStatus, unfit.Diagnosis.PreFilterMsg = framework.NewDefaultNodeToStatus(), "the cluster has no node yet"
	} else {
		return status
	}
	unfit.Diagnosis.PostFilterMsg = strings.TrimSpace(seats.SeeCondition + " " + unfit.Diagnosis.PostFilterMsg)
	return fwk.NewStatus(status.Code()).WithError(&unfit)
}

// Fail captures a pod that could not be bound, with the cause if that speaks against its seats.
func (c Config) Fail(pod *corev1.Pod, cause error, isFirstAttempt bool) {
	var capture snapshot.Capture
	_, isFailedCall := errors.AsType[upstream.BindError](cause)
	if !isFailedCall && cause != nil && c.Board().HasOpenSeat(c.Keys.Of(pod)) {
		capture.Refusal = cause.Error()
	}
	c.Cluster.Capture(pod, capture, isFirstAttempt)
}

// CaptureUntried captures a new pod whose twins wait, and reports whether it did. Each attempt that fails holds
// up the scheduling cycle for a write, so in a surge the last workload would be noticed only after minutes.
func (c Config) CaptureUntried(pod *corev1.Pod) bool {
	if waiting := c.Board().Waiting; len(waiting) == 0 || !waiting.Has(c.Keys.Of(pod)) {
		return false
	}
	c.Cluster.Capture(pod, snapshot.Capture{Untried: true}, true)
	return true
}

// restrict returns all the rules' restrictions as one.
func (c Config) restrict(pod *corev1.Pod, board *seats.Board) (all Restriction) {
	for _, rule := range c.Rules {
		own, earlier := rule(pod, board), all.Refuses
		if all.OnlySeats = cmp.Or(all.OnlySeats, own.OnlySeats); own.Refuses == nil {
			continue
		}
		if all.Refuses = own.Refuses; earlier != nil {
			all.Refuses = func(node *corev1.Node) string { return cmp.Or(earlier(node), own.Refuses(node)) }
		}
	}
	return all
}

// PostBind tells the features of a binding.
func (p *Plugin) PostBind(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, node string) {
	p.OnBind(ctx, pod, node, p.Board())
}

// Reserve looks again whether the node is leaving. The pod is in the cache by
// now, so whoever marks a node and then reads its pods misses none of ours.
func (p *Plugin) Reserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if daemons.Is(pod) {
		return nil
	}
	return closed(snapshot.IsOpen(node.Node()), p.Board().IsLeaving(node.Node()))
}
