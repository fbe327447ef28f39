package admission

import (
	"slices"
	"testing"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodGetsItsOwnPriorityClassOrTheLowestDefault(t *testing.T) {
	class := func(name string, value int32, isDefault bool) *schedulingv1.PriorityClass {
		return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, GlobalDefault: isDefault}
	}
	batch, low, high := class("batch", 1, false), class("low", 10, true), class("high", 100, true)
	classes := []*schedulingv1.PriorityClass{batch, low, high}
	for range 2 {
		slices.Reverse(classes)
		for name, want := range map[string]*schedulingv1.PriorityClass{"": low, "batch": batch, "high": high, "missing": nil} {
			if got := PriorityClass(name, classes); got != want {
				t.Errorf("a pod that names %q gets %v, want %v", name, got, want)
			}
		}
	}
}
