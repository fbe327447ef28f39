package writes

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAConflictHidesNoOtherError(t *testing.T) {
	conflict := fmt.Errorf("patching: %w", apierrors.NewConflict(corev1.Resource("nodes"), "a", errors.New("changed")))
	forbidden := apierrors.NewForbidden(corev1.Resource("nodes"), "b", errors.New("no"))
	for name, test := range map[string]struct {
		err  error
		want bool
	}{
		"none":                  {nil, false},
		"one":                   {conflict, true},
		"several":               {errors.Join(conflict, errors.Join(nil, conflict)), true},
		"before a refusal":      {errors.Join(conflict, forbidden), false},
		"after a lost call":     {errors.Join(errors.New("timeout"), conflict), false},
		"joined, then in words": {fmt.Errorf("buying: %w", errors.Join(conflict, forbidden)), false},
	} {
		if got := OnlyConflicts(test.err); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
