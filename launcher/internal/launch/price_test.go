package launch

import (
	"testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestOnlyAChangeOfOrderTakesSpotFromEC2sOwnStrategy(t *testing.T) {
	overlaid := func(list, price v1alpha1.Price) v1alpha1.Offering {
		return v1alpha1.Offering{Overlay: "a", ListPrice: list, Price: price}
	}
	for name, test := range map[string]struct {
		offerings []v1alpha1.Offering
		want      bool
	}{
		"no overlay":                     {[]v1alpha1.Offering{{Price: 20}, {Price: 10}, {Price: 10}}, false},
		"one discount on all":            {[]v1alpha1.Offering{overlaid(20, 10), overlaid(10, 5)}, false},
		"the dearer becomes the cheaper": {[]v1alpha1.Offering{overlaid(20, 5), {Price: 10}}, true},
		"one of two equals is cheaper":   {[]v1alpha1.Offering{overlaid(10, 5), {Price: 10}}, true},
	} {
		if got := isReordered(test.offerings); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestSpotFollowsAPlanThatChoseADearerOffering(t *testing.T) {
	for first, want := range map[v1alpha1.Price]bool{900: false, 1010: false, 1020: true} {
		if got := isChosenAgainstPrice([]v1alpha1.ClaimOffering{{Price: first}, {Price: 1200}, {Price: 1000}}); got != want {
			t.Errorf("With a first offering at %s: got %t", first, got)
		}
	}
}
