package disruption

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// holdOn says what stops every move of a node, even a forced one. Call it once the node's reason to go is known.
func (d *decision) holdOn(node *Candidate) Verdict {
	pool, hold := node.pool, node.pool.hold
	isEmpty := len(node.pods)+len(node.Yielding) == 0 && !node.needsReplacing()
	if hold.Reason == v1alpha1.ReasonZoneAvoided && isEmpty && !pool.avoidsZoneOf(node) {
		hold = Verdict{}
	}
	var stop Verdict
	if len(node.pods) > 0 && !node.isDead() {
		stop = d.stopOf(pool, node.pods)
	}
	// Like the end of a pause, that of a stop must not find all its nodes overdue at once.
	if !stop.IsNone() || node.memory.isStopped {
		node.memory.isStopped, node.memory.lastStopped = !stop.IsNone(), d.Now
	}
	return first(hold, stop)
}

// stopOf says what stops the eviction of some of a pool's pods, or without any, of all of them.
func (d *decision) stopOf(p *pool, pods []*corev1.Pod) (stop Verdict) {
	for i := 0; !d.SavingsOnly && i < len(d.Stops); i++ {
		stop = first(stop, d.Stops[i](Survey{d}, p.NodePool, pods))
	}
	return stop
}

// zoneHold keeps a pool still while a zone is in trouble, since capacity in the others may then be hard to get.
func (p *pool) zoneHold() Verdict {
	if p.Class == nil || len(p.Class.Status.AvoidedZones) == 0 {
		return Verdict{}
	}
	return Verdict{v1alpha1.ReasonZoneAvoided, fmt.Sprintf("only empty nodes in other zones go while EC2NodeClass %s avoids %s",
		p.Class.Name, strings.Join(p.Class.Status.AvoidedZones, ", "))}
}

func (p *pool) avoidsZoneOf(node *Candidate) bool {
	return p.Class != nil && slices.Contains(p.Class.Status.AvoidedZones, node.Claim.Status.Zone)
}

// pauseOf reads the cluster-wide switch. A misspelt value pauses, since whoever wrote it meant to stop something.
func pauseOf(namespace *corev1.Namespace) Verdict {
	if namespace == nil || !metav1.HasAnnotation(namespace.ObjectMeta, v1alpha1.AnnotationDisruption) {
		return Verdict{}
	}
	value := namespace.Annotations[v1alpha1.AnnotationDisruption]
	setting := fmt.Sprintf("the namespace %s has the annotation %s=%.32q", namespace.Name, v1alpha1.AnnotationDisruption, value)
	switch value {
	case v1alpha1.DisruptionDryRun:
		return Verdict{v1alpha1.ReasonDryRun, "moves are only reported: " + setting}
	case v1alpha1.DisruptionPaused:
		return Verdict{v1alpha1.ReasonPaused, "disruption is paused: " + setting}
	default:
		return Verdict{v1alpha1.ReasonPaused, fmt.Sprintf("disruption is paused: %s, which is neither %s nor %s; remove it to go on",
			setting, v1alpha1.DisruptionPaused, v1alpha1.DisruptionDryRun)}
	}
}
