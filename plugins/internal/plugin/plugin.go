// Package plugin is Mortise's part in the scheduling cycle: it captures the
// pods that find no room, sends seated pods to their seats, and keeps other
// pods out of the room that is held.
package plugin

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// Plugin is the framework plugin named Mortise.
type Plugin struct {
	cluster *cluster.Cluster
	handle  fwk.Handle
	facts   *Facts

	requireReplicaSpread bool
}

var (
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.FilterPlugin      = (*Plugin)(nil)
	_ fwk.PostFilterPlugin  = (*Plugin)(nil)
	_ fwk.ReservePlugin     = (*Plugin)(nil)
)

// New returns the plugin.
func New(facts *Facts, handle fwk.Handle, args profile.Args) *Plugin {
	return &Plugin{cluster: facts.cluster, handle: handle, facts: facts, requireReplicaSpread: args.RequireReplicaSpread}
}

// Name implements fwk.Plugin.
func (*Plugin) Name() string { return profile.PluginName }

func waitsForNode() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod has a seat on a node that is starting")
}

// EventsToRegister names what can end one of Filter's refusals. Seated pods are
// woken by the buying loop instead, as many as there are seats for.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeTaint | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete | fwk.UpdatePodScaleDown}},
	}, nil
}

// PostFilter captures a pod that neither free room nor preemption could serve.
func (p *Plugin) PostFilter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	p.cluster.Pending.Capture(pod, nil)
	return nil, fwk.NewStatus(fwk.Unschedulable)
}

// CaptureFailures wraps the scheduler's failure handler, which also sees the
// pods that PostFilter does not: those in a cluster with no node, those that a
// PreFilter or an error stopped, and those refused their own seats.
func CaptureFailures(c *cluster.Cluster, next scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(ctx context.Context, f framework.Framework, queued *framework.QueuedPodInfo, status *fwk.Status, nomination *fwk.NominatingInfo, start time.Time) {
		pod := queued.Pod
		_, isFailedCall := errors.AsType[upstream.BindError](status.AsError())
		switch {
		case nomination.Mode() == fwk.ModeOverride && nomination.NominatedNodeName != "":
			c.Pending.Release(pod.UID)
			c.Wake()
		case !isFailedCall && hasOpenSeat(c.Board().ByKey[c.Keys.Of(pod)]):
			c.Pending.Capture(pod, status.AsError())
		default:
			c.Pending.Capture(pod, nil)
		}
		// A nomination left over from waiting for its gang would count as the pod's place.
		if pod.Status.NominatedNodeName != "" && c.RosterOf(pod).IsGated() {
			nomination = &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride}
		}
		next(ctx, f, queued, status, nomination, start)
	}
}

func hasOpenSeat(places []seats.Place) bool {
	for _, place := range places {
		if place.Node != "" {
			return true
		}
	}
	return false
}

// Reserve looks again whether the node is leaving. The pod is in the cache by
// now, so whoever marks a node and then reads its pods misses none of ours.
func (p *Plugin) Reserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
	if err != nil {
		return fwk.AsStatus(err)
	}
	if daemons.Of(pod) != "" {
		return nil
	}
	return closed(snapshot.IsOpen(node.Node()), p.cluster.IsLeaving(node.Node()))
}
