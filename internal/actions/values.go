// Package actions reads what people have asked for: to replace or keep a node, to freeze evictions, or to leave
// Mortise. The scheduler, its metrics and the command line all read the annotations here, and so agree.
//
// A value that cannot be read fails safe: it stops what it may have been meant to stop, and removes nothing.
package actions

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// On is the value that asks for an action, with no end.
const On = "true"

// Term is how long something is asked for.
type Term struct {
	// End is zero if it has none.
	End time.Time
	// IsMistaken is true if it has none only because its value cannot be read.
	IsMistaken bool
}

// Value returns the term as an annotation has it.
func (t Term) Value() string {
	if t.End.IsZero() {
		return On
	}
	return t.End.UTC().Format(time.RFC3339)
}

// String returns a phrase such as "until 2030-01-31T18:00:00Z".
func (t Term) String() string {
	switch {
	case t.IsMistaken:
		return "with no end, since the annotation's value cannot be read"
	case t.End.IsZero():
		return "with no end"
	}
	return "until " + t.Value()
}

// HoldsAt reports whether the term has yet to end.
func (t Term) HoldsAt(now time.Time) bool { return t.End.IsZero() || t.End.After(now) }

// termOf reads an annotation whose value is "true", "false" or a time.
func termOf(object metav1.Object, key string) (_ Term, isAsked bool) {
	value, isSet := object.GetAnnotations()[key]
	if !isSet || strings.EqualFold(value, "false") {
		return Term{}, false
	}
	end, err := time.Parse(time.RFC3339, value)
	// The first moment of the year 1 has long passed, and must not read as no end.
	return Term{End: end, IsMistaken: err != nil && value != On}, err != nil || !end.IsZero()
}

func isOn(object metav1.Object, key string) bool { return object.GetAnnotations()[key] == On }

// Mistakes returns a sentence for each annotation of an object that asks for an action in a way that cannot be read.
func Mistakes(kind string, object metav1.Object) (mistakes []string) {
	const timed, plain = `"true" or a time such as 2030-01-31T18:00:00Z`, `"true"`
	for _, known := range []struct{ key, effect, values string }{
		{v1alpha1.AnnotationFreeze, "freezes evictions with no end", timed},
		{v1alpha1.AnnotationKeep, "keeps the node with no end", timed},
		{v1alpha1.AnnotationLeave, "does nothing", plain},
		{v1alpha1.AnnotationReplace, "does nothing", plain},
	} {
		term, _ := termOf(object, known.key)
		value, isSet := object.GetAnnotations()[known.key]
		if term.IsMistaken || known.values == plain && isSet && value != On && !strings.EqualFold(value, "false") {
			mistakes = append(mistakes, fmt.Sprintf("The annotation %s=%.32q of %s %s cannot be read, and so %s. Use %s, or remove it.",
				known.key, value, kind, object.GetName(), known.effect, known.values))
		}
	}
	return mistakes
}
