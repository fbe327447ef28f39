// Package conditions writes the conditions of Mortise's resources.
package conditions

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Set is meta.SetStatusCondition, but that a new reason is a transition too. People read a condition's time as that of
// its reason.
func Set(all *[]metav1.Condition, wanted metav1.Condition) {
	if shown := meta.FindStatusCondition(*all, wanted.Type); shown != nil && shown.Reason != wanted.Reason {
		shown.Status = ""
	}
	meta.SetStatusCondition(all, wanted)
}
