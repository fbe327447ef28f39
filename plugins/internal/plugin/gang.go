package plugin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

var _ fwk.PermitPlugin = (*Plugin)(nil)

// Permit binds no member of a gang until the filters have given its minimum a node each.
func (p *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	roster := p.cluster.RosterOf(pod)
	if roster.IsGated() && (roster.Group == nil || roster.Assumed < int(roster.Group.Spec.MinMember)) {
		return fwk.NewStatus(fwk.Wait), gang.Timeout(roster.Group)
	}
	p.forWaitingMates(pod, func(mate fwk.WaitingPod) { mate.Allow(profile.PluginName) })
	return nil, 0
}

// Unreserve frees the nodes of the members that wait for a pod. Seats need no undoing: they are counted from the pods on a node.
func (p *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	p.forWaitingMates(pod, func(mate fwk.WaitingPod) {
		mate.Reject(profile.PluginName, "another member of its PodGroup has lost its node")
	})
}

func (p *Plugin) forWaitingMates(pod *corev1.Pod, act func(fwk.WaitingPod)) {
	if name := gang.Of(pod); name != "" {
		p.handle.IterateOverWaitingPods(func(waiting fwk.WaitingPod) {
			if gang.Of(waiting.GetPod()) == name {
				act(waiting)
			}
		})
	}
}
