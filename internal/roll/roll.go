// Package roll reads from NodeClaims how far the replacing of a pool's outdated nodes has come.
package roll

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Covers reports whether nodes that are due to go for a reason take turns, in case their replacements are bad.
func Covers(reason v1alpha1.MoveReason) bool {
	switch reason {
	case v1alpha1.MoveDrifted, v1alpha1.MoveExpired, v1alpha1.MoveTooSmall, v1alpha1.MoveRetired, v1alpha1.MoveSpotShare,
		v1alpha1.MoveLeave:
		return true
	}
	return false
}

// Outdated says why a node is due to be replaced and since when, or returns nil. A move or the launcher may know before
// the scheduler has written its condition.
func Outdated(claim *v1alpha1.NodeClaim) *metav1.Condition {
	if outdated := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionOutdated); outdated != nil {
		return outdated
	}
	if move := claim.Spec.Move; move != nil && Covers(move.Reason) {
		return &metav1.Condition{Reason: string(move.Reason), Message: move.Message, LastTransitionTime: move.StartTime}
	}
	drifted := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionClassDrifted)
	if drifted == nil || drifted.Status != metav1.ConditionTrue {
		return nil
	}
	return &metav1.Condition{Reason: string(v1alpha1.MoveDrifted), Message: drifted.Message, LastTransitionTime: drifted.LastTransitionTime}
}

// Progress returns a pool's outdated claims, and counts its other nodes. A replacement counts only once the nodes that
// it replaces have gone, so that the total holds still.
func Progress(pool string, claims []*v1alpha1.NodeClaim) (outdated []*v1alpha1.NodeClaim, upToDate int) {
	replacements := sets.Set[string]{}
	for _, claim := range claims {
		if move := claim.Spec.Move; move != nil {
			replacements.Insert(move.Replacements...)
		}
	}
	for _, claim := range claims {
		switch {
		case claim.Spec.NodePool != pool || claim.Status.NodeName == "":
		case Outdated(claim) != nil:
			outdated = append(outdated, claim)
		case !replacements.Has(claim.Name):
			upToDate++
		}
	}
	return outdated, upToDate
}

// Halt returns the condition that says why a pool's roll has halted, or nil.
func Halt(pool *v1alpha1.NodePool) *metav1.Condition {
	if !meta.IsStatusConditionFalse(pool.Status.Conditions, v1alpha1.ConditionRolling) {
		return nil
	}
	return meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionRolling)
}
