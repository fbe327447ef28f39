package disruption

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/util/taints"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

const (
	// daemonStuckFor leaves time for a daemon pod to preempt, or for a pod to end.
	daemonStuckFor = 5 * time.Second
	// forcedPercent is the share of a pool that may be draining when an overdue node is forced out.
	forcedPercent = 10
)

func (d *decision) orderFor(node *Candidate) (reason v1alpha1.MoveReason, why string) {
	for i := 0; reason == "" && i < len(d.Orders); i++ {
		reason, why = d.Orders[i](Survey{d}, node)
	}
	return reason, why
}

// dueReason returns the most urgent reason, other than money, for which a node should go.
func (d *decision) dueReason(node *Candidate, order v1alpha1.MoveReason, ordered string) (v1alpha1.MoveReason, string) {
	pool, conditions := node.pool, node.Claim.Status.Conditions
	if pool.tolerance >= 0 && node.isFaulty {
		if found, _ := health.FaultOf(node.Real, pool.tolerance); d.hasCome(found.Tolerated) {
			return v1alpha1.MoveUnhealthy, fmt.Sprintf("its condition %s has stayed %s", found.Type, found.Status)
		}
	}
	if order != "" {
		return order, ordered
	}
	advice := meta.FindStatusCondition(conditions, v1alpha1.ConditionInterrupted)
	if pool.NodePool.Spec.Disruption.OnRebalanceRecommendation &&
		advice != nil && advice.Status == metav1.ConditionTrue && advice.Reason == v1alpha1.ReasonRebalanceRecommended {
		return v1alpha1.MoveRebalance, "EC2 advises leaving it"
	}
	if why := pool.Retirement(); why != "" {
		return v1alpha1.MoveRetired, why
	}
	isExpired := pool.life >= 0 && d.hasCome(node.Claim.CreationTimestamp.Add(pool.life))
	drift, daemon := node.drift, d.shutOutDaemon(node)
	// Of several reasons, one that no budget freezes is the one to act on.
	if isExpired && (drift == "" && daemon == nil || pool.budgets.tightest(v1alpha1.MoveExpired).cap > 0) {
		return v1alpha1.MoveExpired, fmt.Sprintf("it is older than the expireAfter of %s", pool.expireAfter())
	}
	if drift != "" {
		return v1alpha1.MoveDrifted, drift
	}
	if daemon != nil {
		return v1alpha1.MoveTooSmall, "it has no room for DaemonSet " + daemons.Of(daemon)
	}
	return "", ""
}

// driftOf compares a node with its pool field by field. A stored digest would
// change with Mortise's own version, and could not say what differs.
func (p *pool) driftOf(node *Candidate) string {
	// A mistake in the pool or its class must not move the fleet to other pools.
	if p.NotReady != "" {
		return ""
	}
	template, claim := p.NodePool.Spec.Template, node.Claim
	if name := template.Spec.NodeClassRef.Name; name != claim.Spec.NodeClass {
		return "its NodePool now names EC2NodeClass " + name
	}
	drifted := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionClassDrifted)
	if drifted != nil && drifted.Status == metav1.ConditionTrue {
		return fmt.Sprintf("its EC2NodeClass has changed (%s)", strings.TrimSuffix(drifted.Message, "."))
	}
	label := func(key string) (string, bool) {
		if nodepool.IsDecidedByEC2(key) {
			value, isSet := node.Real.Labels[key]
			return value, isSet
		}
		value, isSet := claim.Spec.Labels[key]
		return value, isSet
	}
	if key := p.unmetRequirement(label); key != "" {
		return "it no longer meets its NodePool's requirement on " + key
	}
	given := p.givenTo(node)
	if key := p.changedLabel(given.Labels); key != "" {
		return fmt.Sprintf("its NodePool's label %s has changed", key)
	}
	if !sameTaints(template.Spec.Taints, given.Taints) {
		return "its NodePool's taints have changed"
	}
	if !maps.Equal(template.Metadata.Annotations, given.Annotations) {
		return "its NodePool's annotations have changed"
	}
	return ""
}

// givenTo returns the labels, taints and annotations that a node has from its pool.
// Of an adopted node's, only those that the pool names now can be told from other programs'.
func (p *pool) givenTo(node *Candidate) v1alpha1.NodeClaimSpec {
	claim, template := node.Claim, p.NodePool.Spec.Template
	if !metav1.HasAnnotation(claim.ObjectMeta, v1alpha1.AnnotationAdopted) {
		return claim.Spec
	}
	return v1alpha1.NodeClaimSpec{
		Labels:      onlyKeysOf(template.Metadata.Labels, claim.Spec.Labels),
		Annotations: onlyKeysOf(template.Metadata.Annotations, node.Real.Annotations),
		Taints: slices.DeleteFunc(slices.Clone(claim.Spec.Taints), func(taint corev1.Taint) bool {
			return !taints.TaintExists(template.Spec.Taints, &taint)
		}),
	}
}

func onlyKeysOf(wanted, have map[string]string) map[string]string {
	kept := map[string]string{}
	for key := range wanted {
		if value, isSet := have[key]; isSet {
			kept[key] = value
		}
	}
	return kept
}

// unmetRequirement passes over labels that EC2 decides and the node lacks: an older Mortise may not have set them.
func (p *pool) unmetRequirement(label func(string) (string, bool)) string {
	for _, requirement := range p.requirements {
		value, isSet := label(requirement.Key)
		if (isSet || !nodepool.IsDecidedByEC2(requirement.Key)) && !nodepool.Allows(requirement, value, isSet) {
			return requirement.Key
		}
	}
	return ""
}

// changedLabel returns the first of the template's labels that was added, changed or removed since a claim was made.
func (p *pool) changedLabel(claimed map[string]string) (changed string) {
	wanted := p.NodePool.Spec.Template.Metadata.Labels
	note := func(key string) {
		if !nodepool.IsDecidedByEC2(key) && (changed == "" || key < changed) {
			changed = key
		}
	}
	for key, value := range wanted {
		if have, isSet := claimed[key]; !isSet || have != value {
			note(key)
		}
	}
	for key := range claimed {
		if _, isWanted := wanted[key]; !isWanted && !isSetByMortise(key) &&
			!slices.ContainsFunc(p.requirements, func(r v1alpha1.Requirement) bool { return r.Key == key }) {
			note(key)
		}
	}
	return changed
}

// isSetByMortise goes by the prefix, so that labels which come or go with a release are no drift.
func isSetByMortise(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	known := []string{v1alpha1.GroupName, "karpenter.sh", "karpenter.k8s.aws", "kubernetes.io", "topology.k8s.aws"}
	return slices.Contains(known, prefix)
}

func sameTaints(a, b []corev1.Taint) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(b, func(other corev1.Taint) bool { return other.MatchTaint(&taint) && other.Value == taint.Value })
	})
}

// shutOutDaemon returns a daemon pod that is pending for lack of room. Another node would cure nothing else.
func (d *decision) shutOutDaemon(node *Candidate) *corev1.Pod {
	for _, pod := range d.StuckDaemons {
		if daemons.NodeOf(pod) != node.Name() || node.isChanging {
			continue
		}
		needs := room.OfPod(room.Requests(pod))
		if room.Free(node.Info).Holds(needs) == 0 && node.pool.couldHold(needs) && d.hasCome(pod.CreationTimestamp.Add(daemonStuckFor)) {
			return pod
		}
	}
	return nil
}

// couldHold reports whether any of the pool's types has some room.
func (p *pool) couldHold(needs room.Amounts) bool {
	for instanceType := range nodepool.Admitted(p.NodePool, p.InstanceTypes) {
		if room.Of(instanceType.Allocatable).Holds(needs) > 0 {
			return true
		}
	}
	return false
}

// lacksDaemon reports whether a DaemonSet that would run on a node, were it not leaving, has no pod there.
func (d *decision) lacksDaemon(node *Candidate) bool {
	staying := *node.Real
	staying.Spec.Taints = node.Claim.Spec.Taints
	return slices.ContainsFunc(d.Daemons, func(daemon daemons.Daemon) bool {
		return daemon.RunsOn(&staying) && !slices.ContainsFunc(node.Info.GetPods(), func(pod fwk.PodInfo) bool {
			return daemons.Of(pod.GetPod()) == daemon.Name
		})
	})
}

// mayForce reports whether another overdue node may be drained with no replacement
// at hand. Nodes bought together are overdue together, and must not all go at
// once, nor any while their pods could only land on new nodes that do not work.
func (p *pool) mayForce() bool {
	canReplace := p.NotReady == "" && !p.isHalted && !slices.ContainsFunc(p.NodePool.Status.Breakers, func(b v1alpha1.Breaker) bool {
		return len(b.InstanceTypes) == 0
	})
	return canReplace && p.draining-p.shuttingDown+p.forced < max(1, len(p.nodes)*forcedPercent/100)
}

// deadline returns when an expired node must be gone, and false if it may wait for ever.
func (p *pool) deadline(node *Candidate) (time.Time, bool) {
	life, expires := p.life, p.life >= 0
	grace, isLimited := p.drainDeadline()
	expiry := node.Claim.CreationTimestamp.Add(life)
	// Shortening expireAfter, or ending a long pause, must not make a whole fleet overdue at once.
	expiry = slices.MaxFunc([]time.Time{expiry, p.memory.since, node.memory.lastStopped}, time.Time.Compare)
	return expiry.Add(grace), expires && isLimited
}

// drainDeadline returns how long a drain may take, and false if it may take any time.
func (p *pool) drainDeadline() (time.Duration, bool) {
	return p.NodePool.Spec.Template.Spec.TerminationGracePeriod.Finite()
}

// stopTime is what a node's pods need to stop, but no more than half of the pool's terminationGracePeriod.
func (p *pool) stopTime(node *Candidate) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	for _, pod := range node.Pods {
		seconds = max(seconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	}
	grace, _ := p.drainDeadline()
	return time.Duration(min(float64(seconds), grace.Seconds()/2) * float64(time.Second))
}

// leadTime adds the time in which their successors can start, within the same bound.
func (p *pool) leadTime(node *Candidate) time.Duration {
	grace, _ := p.drainDeadline()
	return min(p.stopTime(node)+workloads.DefaultPatience, grace/2)
}

// isOverdue reports whether an expired node can wait no longer for a budget, a replacement or a pod.
func (d *decision) isOverdue(node *Candidate) bool {
	deadline, isSet := node.pool.deadline(node)
	return isSet && !d.SavingsOnly && d.hasCome(deadline.Add(-node.pool.leadTime(node)))
}

// gracePeriod returns how long a drain that starts now may take. The time
// that a node has waited since it expired, or for its Jobs, counts against it.
func (p *pool) gracePeriod(node *Candidate, now time.Time) v1alpha1.Duration {
	written := p.NodePool.Spec.Template.Spec.TerminationGracePeriod
	grace, _ := written.Finite()
	left := grace
	if deadline, isSet := p.deadline(node); isSet {
		left = min(left, deadline.Sub(now))
	}
	if deadline, isSet := p.jobsDeadline(node); isSet && slices.ContainsFunc(node.Pods, protection.HasWork) {
		left = min(left, deadline.Sub(now))
	}
	if left == grace {
		return written
	}
	return v1alpha1.Duration(max(left, p.stopTime(node)).Round(time.Second).String())
}
