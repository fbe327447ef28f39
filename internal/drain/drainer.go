// Package drain empties a node that is leaving: workloads before daemons,
// ordinary pods before critical ones, and volumes detached in between. The launcher and the simulation both run it.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
)

// Reasons of ConditionDrained.
const (
	ReasonDrained                 = "Drained"
	ReasonDeadlinePassed          = "DeadlinePassed"
	ReasonEvicting                = "Evicting"
	ReasonPodBlocks               = "PodBlocks"
	ReasonWaitingForLoadBalancers = "WaitingForLoadBalancers"
	ReasonWaitingForSuccessor     = "WaitingForSuccessor"
	ReasonWaitingForVolumes       = "WaitingForVolumes"
)

// recheckInterval covers what no event announces, such as a pod becoming stuck.
const recheckInterval = 10 * time.Second

// Progress is where a drain stands.
type Progress struct {
	Done            bool
	Reason, Message string
	// Recheck is when to take the next step at the latest.
	Recheck time.Duration
}

// Drainer takes the steps of every drain. What it remembers only saves calls: a new process carries on without it.
type Drainer struct {
	cluster       ClusterAccess
	balancerDelay time.Duration

	mu     sync.Mutex
	drains map[string]*drain
}

type drain struct {
	// present are the pods that were there at the start. One that tolerates the
	// taint and comes later is a successor, and evicting it only brings another.
	present map[types.UID]bool
	// hadSuccessors is set once the workloads' successors have been given their one round.
	hadSuccessors bool
	startTime     time.Time
	// removed are the pods that the cache may not show as terminating yet.
	removed     map[types.UID]bool
	detachSince time.Time
	warnedTime  time.Time
	refusals    map[types.UID]refusal
}

// New returns a drainer.
func New(cluster ClusterAccess, balancerDelay time.Duration) *Drainer {
	return &Drainer{cluster: cluster, balancerDelay: balancerDelay, drains: map[string]*drain{}}
}

// Forget drops what is remembered of a claim's drain.
func (d *Drainer) Forget(claim string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.drains, claim)
}

// MarkLeaving keeps new pods and load balancers away from a node, for PatchNode.
func MarkLeaving(node *corev1.Node) {
	if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&handover.LeavingTaint) }) {
		node.Spec.Taints = append(node.Spec.Taints, handover.LeavingTaint)
	}
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	node.Labels[corev1.LabelNodeExcludeBalancers] = cmp.Or(node.Labels[corev1.LabelNodeExcludeBalancers], "mortise")
}

// Step does what can be done now for a node that is marked as leaving. It is never called twice at once for a claim.
func (d *Drainer) Step(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) (Progress, error) {
	now, deadline := d.cluster.Clock.Now(), Deadline(claim)
	d.mu.Lock()
	state := d.drains[claim.Name]
	d.mu.Unlock()

	pods := d.cluster.PodsOn(node.Name)
	// The first and the last look must not miss a pod that was bound a moment ago.
	if state == nil || len(state.remaining(pods, claim, node, now)) == 0 {
		var err error
		if pods, err = d.cluster.ReadPodsOn(ctx, node.Name); err != nil {
			return Progress{}, err
		}
	}
	if state == nil {
		state = d.begin(claim.Name, pods)
	}
	remaining := state.remaining(pods, claim, node, now)
	if firstWave(remaining) >= daemons && !state.hadSuccessors {
		for _, pod := range pods {
			if !state.present[pod.UID] && waveOf(pod) < daemons {
				state.present[pod.UID], state.hadSuccessors = true, true
			}
		}
		remaining = state.remaining(pods, claim, node, now)
	}
	if !deadline.IsZero() && !now.Before(deadline) {
		return Progress{Done: true, Reason: ReasonDeadlinePassed, Message: "the drain's deadline has passed"}, nil
	}

	turn := firstWave(remaining)
	var attached []string
	// The storage driver is a daemon, so it must stay until it has unmounted. A node that is down never will.
	if turn >= daemons && isReady(node) {
		attached = d.awaitedVolumes(state, node.Name, pods, now)
	}
	// Load balancers need time to stop sending to the node, and kube-proxy is a daemon too.
	settling := d.balancerDelay - now.Sub(state.startTime)
	balanced := turn >= daemons && settling > 0 && hasOpened(claim) && isReady(node) && d.cluster.HasNodePorts()
	if len(attached) > 0 || balanced {
		turn = noWave
	}
	progress, err := d.remove(ctx, state, claim, remaining, turn, deadline)
	if err != nil {
		// One workload's trouble must not put off another pod's last call.
		klog.FromContext(ctx).Error(err, "Part of a drain's step failed and will be tried again")
	}
	switch {
	case len(attached) > 0:
		progress.Reason, progress.Message = ReasonWaitingForVolumes, fmt.Sprintf("waiting for volume %s to be detached", attached[0])
	case balanced:
		progress.Reason, progress.Message = ReasonWaitingForLoadBalancers, "waiting for load balancers to stop sending traffic to the node"
		progress.Recheck = min(progress.Recheck, settling)
	case len(remaining) == 0:
		return Progress{Done: true, Reason: ReasonDrained, Message: "the node's pods are gone"}, nil
	case progress.Reason == ReasonPodBlocks:
		d.warn(state, claim, node, progress.Message)
		progress.Message += "; draining since " + claim.DeletionTimestamp.UTC().Format(time.RFC3339)
	}
	if !deadline.IsZero() {
		progress.Message += "; the deadline is " + deadline.UTC().Format(time.RFC3339)
		progress.Recheck = min(progress.Recheck, deadline.Sub(now))
	}
	return progress, nil
}

func (d *Drainer) begin(claim string, pods []*corev1.Pod) *drain {
	state := &drain{startTime: d.cluster.Clock.Now(), present: map[types.UID]bool{}, removed: map[types.UID]bool{}, refusals: map[types.UID]refusal{}}
	for _, pod := range pods {
		state.present[pod.UID] = true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drains[claim] = state
	return state
}

// remaining returns, by name, the pods that the drain still has to see off.
func (s *drain) remaining(pods []*corev1.Pod, claim *v1alpha1.NodeClaim, node *corev1.Node, now time.Time) []*corev1.Pod {
	// Daemons have nothing to hand over on a node that never served, and cannot on one that is down.
	withDaemons := hasOpened(claim) && isReady(node)
	remaining := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !needsDraining(pod, now) || (!s.present[pod.UID] && handover.ToleratesLeaving(pod)) || (!withDaemons && waveOf(pod) >= daemons)
	})
	slices.SortFunc(remaining, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return remaining
}

// warnInterval keeps the warning on show without a flood: events expire after an hour.
const warnInterval = 5 * time.Minute

func (d *Drainer) warn(state *drain, claim *v1alpha1.NodeClaim, node *corev1.Node, blocker string) {
	if d.cluster.Clock.Since(state.warnedTime) < warnInterval {
		return
	}
	state.warnedTime = d.cluster.Clock.Now()
	message := fmt.Sprintf("The drain has waited %s: %s", d.cluster.Clock.Since(claim.DeletionTimestamp.Time).Round(time.Second), blocker)
	d.cluster.Events.Event(claim, corev1.EventTypeWarning, "DrainBlocked", message)
	d.cluster.Events.Event(node, corev1.EventTypeWarning, "DrainBlocked", message)
}
