package podgroups

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Restrict keeps the members of a gang that has not started to their seats.
func (f *Feature) Restrict(pod *corev1.Pod, _ *seats.Board) plugin.Restriction {
	if f.membershipOf(gang.Of(pod)).isGated {
		return plugin.Restriction{OnlySeats: "the pod waits until there is room for enough of its PodGroup"}
	}
	return plugin.Restriction{}
}

// Permitter is the gangs' part of Mortise's framework plugin.
type Permitter struct {
	Gangs  *Feature
	Handle fwk.Handle
}

// Permit binds no member of a gang until the filters have given its minimum a node each.
func (p Permitter) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	if r := p.Gangs.membershipOf(gang.Of(pod)); r.isGated && (r.group == nil || r.assumed < r.least) {
		return fwk.NewStatus(fwk.Wait), cmp.Or(ptr.Deref(r.group, gang.PodGroup{}).Timeout, time.Minute)
	}
	p.forWaitingMates(pod, func(mate fwk.WaitingPod) { mate.Allow(profile.PluginName) })
	return nil, 0
}

// Unreserve frees the nodes of the members that wait for a pod. Seats need no undoing: they are counted from the
// pods on a node.
func (p Permitter) Unreserve(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	p.forWaitingMates(pod, func(mate fwk.WaitingPod) {
		mate.Reject(profile.PluginName, "another member of its PodGroup has lost its node")
	})
}

func (p Permitter) forWaitingMates(pod *corev1.Pod, act func(fwk.WaitingPod)) {
	if name := gang.Of(pod); name != "" {
		p.Handle.IterateOverWaitingPods(func(waiting fwk.WaitingPod) {
			if gang.Of(waiting.GetPod()) == name {
				act(waiting)
			}
		})
	}
}
