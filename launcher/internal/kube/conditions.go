package kube

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
)

// The reasons of a claim's Ready condition, which kubectl shows as its state. Those of ConditionNodeHealthy are too.
const (
	stateLaunching   = "Launching"
	stateBooting     = "Booting"
	stateOpening     = "Opening"
	stateRunning     = "Running"
	stateFailed      = "Failed"
	stateDraining    = "Draining"
	stateTerminating = "Terminating"
)

// ReasonAdopted is that of ConditionLaunched for an instance that was running already.
const ReasonAdopted = "Adopted"

// NewCondition returns a condition that is True or False.
func NewCondition(kind string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

// Set sets one of a claim's conditions.
func Set(claim *v1alpha1.NodeClaim, kind string, holds bool, reason, message string) {
	conditions.Set(&claim.Status.Conditions, NewCondition(kind, holds, reason, message))
}

// Is reports whether one of a claim's conditions is True.
func Is(claim *v1alpha1.NodeClaim, kind string) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, kind)
}

// Condition returns one of a claim's conditions, or an empty one.
func Condition(claim *v1alpha1.NodeClaim, kind string) metav1.Condition {
	if condition := meta.FindStatusCondition(claim.Status.Conditions, kind); condition != nil {
		return *condition
	}
	return metav1.Condition{}
}

// IsInterrupted reports whether EC2 is taking a claim's instance away, as opposed to advising.
func IsInterrupted(claim *v1alpha1.NodeClaim) bool {
	interrupted := Condition(claim, v1alpha1.ConditionInterrupted)
	return interrupted.Status == metav1.ConditionTrue && interrupted.Reason != v1alpha1.ReasonRebalanceRecommended
}

// Interrupt marks a claim whose instance EC2 is taking away, at a deadline unless that is zero. The sooner of two stands.
func Interrupt(claim *v1alpha1.NodeClaim, reason, message string, deadline time.Time) {
	known := claim.Status.InterruptionTime
	sooner := !deadline.IsZero() && (known == nil || deadline.Before(known.Time))
	if sooner {
		claim.Status.InterruptionTime = &metav1.Time{Time: deadline.Truncate(time.Second)}
	}
	if sooner || !IsInterrupted(claim) {
		Set(claim, v1alpha1.ConditionInterrupted, true, reason, message)
	}
}

// StartupTimeout returns the time that a claim's node has to become Ready.
func StartupTimeout(claim *v1alpha1.NodeClaim) v1alpha1.Duration {
	return claim.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout)
}

// StartupTimeLeft returns the time until a claim's startup deadline.
func StartupTimeLeft(claim *v1alpha1.NodeClaim) time.Duration {
	timeout, finite := StartupTimeout(claim).Finite()
	if !finite {
		return time.Hour
	}
	return time.Until(claim.CreationTimestamp.Add(timeout))
}

func summarise(claim *v1alpha1.NodeClaim) {
	state, source := stateRunning, v1alpha1.ConditionResourcesReady
	switch leaving := claim.DeletionTimestamp != nil; {
	case leaving && claim.Status.InstanceID == "":
		state, source = stateTerminating, v1alpha1.ConditionLaunched
	case leaving && Is(claim, v1alpha1.ConditionDrained):
		state, source = stateTerminating, v1alpha1.ConditionDrained
	case leaving:
		state, source = stateDraining, v1alpha1.ConditionDrained
	case Is(claim, v1alpha1.ConditionLaunchFailed):
		state, source = stateFailed, v1alpha1.ConditionLaunchFailed
	case !Is(claim, v1alpha1.ConditionLaunched):
		state, source = stateLaunching, v1alpha1.ConditionLaunched
	case !Is(claim, v1alpha1.ConditionRegistered):
		state, source = stateBooting, v1alpha1.ConditionRegistered
	case !Is(claim, v1alpha1.ConditionOpened):
		state, source = stateOpening, v1alpha1.ConditionOpened
	case meta.IsStatusConditionFalse(claim.Status.Conditions, v1alpha1.ConditionNodeHealthy):
		trouble := Condition(claim, v1alpha1.ConditionNodeHealthy)
		trouble.Type = v1alpha1.ConditionReady
		conditions.Set(&claim.Status.Conditions, trouble)
		return
	}
	Set(claim, v1alpha1.ConditionReady, state == stateRunning, state, Condition(claim, source).Message)
}
