package actions

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// CordonKeepsFor is how long a person's cordon keeps a node. It has an end, since cordons are forgotten.
const CordonKeepsFor = 24 * time.Hour

// HasOwnCordon reports whether a node's cordon, if it has one, is Mortise's.
func HasOwnCordon(node *corev1.Node) bool {
	return slices.ContainsFunc(
		[]string{v1alpha1.AnnotationOpening, v1alpha1.AnnotationAwaitedDaemons, v1alpha1.AnnotationCordonedForJobs},
		func(mark string) bool { return metav1.HasAnnotation(node.ObjectMeta, mark) })
}

// IsToReplace reports whether someone has asked for a node's replacement. The claim has what its pool gave it.
func IsToReplace(node *corev1.Node, claim *v1alpha1.NodeClaim) bool {
	return isOn(node, v1alpha1.AnnotationReplace) && claim.Spec.Annotations[v1alpha1.AnnotationReplace] != On
}

// Keep is a person's wish that a node stay.
type Keep struct {
	Term
	// IsByCordon is true if only a cordon asks for it. Its End is then zero until Kubernetes has dated the cordon.
	IsByCordon bool
}

// KeepOf returns what keeps a node now, or nil.
func KeepOf(node *corev1.Node, now time.Time) *Keep {
	term, isAsked := termOf(node, v1alpha1.AnnotationKeep)
	if isAsked && term.HoldsAt(now) {
		return &Keep{Term: term}
	}
	if !node.Spec.Unschedulable || HasOwnCordon(node) {
		return nil
	}
	keep := &Keep{IsByCordon: true}
	// The node controller mirrors a cordon as a taint, with the time. So no write is needed, and no restart loses it.
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			// An annotation that has run out speaks for the cordon that it came with, and not for a later one.
			if keep.End = taint.TimeAdded.Add(CordonKeepsFor); isAsked && !term.End.Before(taint.TimeAdded.Time) {
				return nil
			}
		}
	}
	if !keep.HoldsAt(now) {
		return nil
	}
	return keep
}

// String says why and for how long, as the end of a sentence about the node.
func (k Keep) String() string {
	switch {
	case !k.IsByCordon:
		return "has the annotation " + v1alpha1.AnnotationKeep + ", and is kept " + k.Term.String()
	case k.End.IsZero():
		return "is cordoned, and so is kept for a day"
	}
	return "is cordoned, and so is kept " + k.Term.String()
}
