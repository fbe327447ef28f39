package actions

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Scope is what a freeze covers.
type Scope string

// The scopes. That of the cluster is asked for on Mortise's own namespace.
const (
	ScopeCluster   Scope = "cluster"
	ScopeNodePool  Scope = "nodepool"
	ScopeNamespace Scope = "namespace"
)

// Freeze stops the evictions of a scope.
type Freeze struct {
	Scope Scope
	// Name is that of the object with the annotation.
	Name string
	Term
}

// FreezeOn returns the freeze that an object asks for now, or nil.
func FreezeOn(scope Scope, object metav1.Object, now time.Time) *Freeze {
	if term, isAsked := termOf(object, v1alpha1.AnnotationFreeze); isAsked && term.HoldsAt(now) {
		return &Freeze{scope, object.GetName(), term}
	}
	return nil
}

// Freezes returns all that hold now. own names Mortise's namespace.
func Freezes(own string, namespaces []*corev1.Namespace, pools []*v1alpha1.NodePool, now time.Time) (all []Freeze) {
	add := func(scope Scope, object metav1.Object) {
		if freeze := FreezeOn(scope, object, now); freeze != nil {
			all = append(all, *freeze)
		}
	}
	for _, namespace := range namespaces {
		if namespace.Name == own {
			add(ScopeCluster, namespace)
		} else {
			add(ScopeNamespace, namespace)
		}
	}
	for _, pool := range pools {
		add(ScopeNodePool, pool)
	}
	return all
}

// HasScopeOf reports whether another freeze covers just the same.
func (f Freeze) HasScopeOf(other Freeze) bool { return f.Scope == other.Scope && f.Name == other.Name }

// Covers returns a phrase such as "in NodePool general".
func (f Freeze) Covers() string {
	switch f.Scope {
	case ScopeNodePool:
		return "in NodePool " + f.Name
	case ScopeNamespace:
		return "in the namespace " + f.Name
	}
	return "in the whole cluster"
}

// Resume returns the command that lifts the freeze.
func (f Freeze) Resume() string {
	switch f.Scope {
	case ScopeNodePool:
		return "mortise resume --pool " + f.Name
	case ScopeNamespace:
		return "mortise resume --namespace " + f.Name
	}
	return "mortise resume"
}

// String says what is frozen and for how long, as a clause.
func (f Freeze) String() string {
	return fmt.Sprintf("evictions are frozen %s %s (%s)", f.Covers(), f.Term, v1alpha1.AnnotationFreeze)
}
