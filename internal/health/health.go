// Package health says what is wrong with a node that has opened, and when it is due for repair.
package health

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

const (
	// acceleratorTolerance caps unhealthyAfter for a failed GPU, which does not mend and is dear to keep.
	acceleratorTolerance = 10 * time.Minute
	// unreachableTolerance caps it for an instance that fails EC2's status checks. It leaves time for a reboot.
	unreachableTolerance = 5 * time.Minute
)

// UnhealthyAfter returns how long a pool puts up with a fault. The pool may be nil.
func UnhealthyAfter(pool *v1alpha1.NodePool) v1alpha1.Duration {
	const byDefault = "30m"
	if pool == nil {
		return byDefault
	}
	return pool.Spec.Disruption.UnhealthyAfter.Or(byDefault)
}

// Fault is a bad condition, with the time until which it is put up with.
type Fault struct {
	corev1.NodeCondition
	Tolerated time.Time
}

// FaultOf returns the bad condition whose time runs out first. All but Ready and ours are the EKS node monitoring agent's.
func FaultOf(node *corev1.Node, tolerance time.Duration) (worst Fault, isFaulty bool) {
	for _, condition := range node.Status.Conditions {
		isBad, allowed := condition.Status == corev1.ConditionFalse, tolerance
		switch condition.Type {
		case corev1.NodeReady:
			isBad = condition.Status != corev1.ConditionTrue
		case "AcceleratedHardwareReady":
			allowed = min(tolerance, acceleratorTolerance)
		case v1alpha1.NodeConditionInstanceReachable:
			allowed = min(tolerance, unreachableTolerance)
		case "StorageReady", "NetworkingReady", "KernelReady", "ContainerRuntimeReady", v1alpha1.NodeConditionVolumesReachable:
		default:
			continue
		}
		if until := condition.LastTransitionTime.Add(allowed); isBad && (!isFaulty || until.Before(worst.Tolerated)) {
			worst, isFaulty = Fault{condition, until}, true
		}
	}
	return worst, isFaulty
}

// repairHolds are the scheduler's verdicts that keep even a dead node.
var repairHolds = []string{
	v1alpha1.ReasonPaused, v1alpha1.ReasonDryRun, v1alpha1.ReasonZoneAvoided, v1alpha1.ReasonTooManyUnhealthy,
}

// liveHolds keep a faulty node whose pods still run.
var liveHolds = []string{v1alpha1.ReasonFrozen, v1alpha1.ReasonKept, v1alpha1.ReasonNeedsMortise, v1alpha1.ReasonLocalData}

func saysDown(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
}

// DownSince returns since when a node has not been Ready, or the zero time.
func DownSince(node *corev1.Node) time.Time {
	if at := slices.IndexFunc(node.Status.Conditions, saysDown); at >= 0 {
		return node.Status.Conditions[at].LastTransitionTime.Time
	}
	return time.Time{}
}

// Repair returns when a node is due for repair, and a clause that says so. The time is zero if the node has no fault,
// or if time alone will bring no repair.
func Repair(node *corev1.Node, claim *v1alpha1.NodeClaim, pool *v1alpha1.NodePool, now time.Time) (time.Time, string) {
	tolerance, isFinite := UnhealthyAfter(pool).Finite()
	fault, isFaulty := FaultOf(node, tolerance)
	annotation, protectedUntil := protection.OfNode(node, now)
	verdict := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionRemovable)
	isDown := slices.ContainsFunc(node.Status.Conditions, saysDown)
	switch {
	case !isFaulty:
		return time.Time{}, ""
	case !isFinite:
		return time.Time{}, "it will not be repaired, since its NodePool's unhealthyAfter is Never"
	case annotation != "" && protectedUntil.IsZero():
		return time.Time{}, "it will not be repaired while it has the annotation " + annotation
	case verdict != nil && verdict.Reason == v1alpha1.ReasonKept && isDown:
		return time.Time{}, "it is repaired only if it still has pods after unhealthyAfter, since " + verdict.Message
	case verdict != nil && (slices.Contains(repairHolds, verdict.Reason) || slices.Contains(liveHolds, verdict.Reason) && !isDown):
		return time.Time{}, "its repair is held back: " + verdict.Message
	}
	// A failed status check brings the repair forward, but not the end of the node's protections.
	if isDown && verdict != nil && (slices.Contains(liveHolds, verdict.Reason) || verdict.Reason == v1alpha1.ReasonDoNotDisrupt) {
		fault.Tolerated = DownSince(node).Add(tolerance)
	}
	due := slices.MaxFunc([]time.Time{fault.Tolerated, protectedUntil}, time.Time.Compare)
	return due, "it is due for repair at " + due.UTC().Format(time.RFC3339)
}

// Condition returns a claim's ConditionNodeHealthy. Its time is zero unless the node says when the trouble began.
func Condition(node *corev1.Node, claim *v1alpha1.NodeClaim, pool *v1alpha1.NodePool, now time.Time) metav1.Condition {
	state := metav1.Condition{Type: v1alpha1.ConditionNodeHealthy, Status: metav1.ConditionFalse}
	fault, isFaulty := FaultOf(node, 0)
	_, repair := Repair(node, claim, pool, now)
	down := slices.IndexFunc(node.Status.Conditions, saysDown)
	has := func(annotation string) bool { return metav1.HasAnnotation(node.ObjectMeta, annotation) }
	switch {
	case down >= 0:
		state.Reason, state.Message = v1alpha1.ReasonNotReady, "the node is not Ready; "+repair
		state.LastTransitionTime = node.Status.Conditions[down].LastTransitionTime
	case isFaulty:
		state.Reason, state.Message = v1alpha1.ReasonFaulty, fmt.Sprintf("its condition %s is False; %s", fault.Type, repair)
		state.LastTransitionTime = fault.LastTransitionTime
	// These two cordons are Mortise's own, and soon over.
	case !node.Spec.Unschedulable || has(v1alpha1.AnnotationOpening) || has(v1alpha1.AnnotationAwaitedDaemons):
		state.Status, state.Reason = metav1.ConditionTrue, v1alpha1.ReasonNodeHealthy
	case has(v1alpha1.AnnotationCordonedForJobs):
		state.Reason, state.Message = v1alpha1.ReasonCordoned, "the node is due to go, and takes no new pods while it waits for its Jobs or its turn"
	default:
		state.Reason = v1alpha1.ReasonCordoned
		state.Message = "the node takes no new pods, and no repair lifts a cordon: run kubectl uncordon " + node.Name
	}
	return state
}
