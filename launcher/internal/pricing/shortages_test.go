package pricing

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

func TestAShortageOutlivesARestartButNotItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := func(zone string, left time.Duration) v1alpha1.Offering {
			return v1alpha1.Offering{Zone: zone, CapacityType: spot, Message: "none", RetryTime: &metav1.Time{Time: time.Now().Add(left)}}
		}
		slice := &v1alpha1.CatalogSlice{}
		slice.Spec.NodeClass, slice.Spec.InstanceTypes = "default", []v1alpha1.InstanceType{{
			Name: "m5.large", Offerings: []v1alpha1.Offering{refused("a", time.Minute), refused("b", -time.Second), {Zone: "c", CapacityType: spot}},
		}}
		shortages := NewShortages(func() {})
		shortages.Remember([]*v1alpha1.CatalogSlice{slice})
		in := func(zone string) *Shortage {
			return shortages.Of(Origin{Class: "default", GroupID: "pg-1"}, instance.Type{Name: "m5.large"}, zone, spot, "")
		}
		if in("a") == nil || in("a").Message != "none" || in("b") != nil || in("c") != nil {
			t.Errorf("the shortages are %v, %v and %v", in("a"), in("b"), in("c"))
		}
		if time.Sleep(time.Minute + time.Second); in("a") != nil {
			t.Error("the shortage has outlived its time")
		}
	})
}
