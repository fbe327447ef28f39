package scenario

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

func wideClaimIsLaunched(_ *testing.T, c *Cluster) {
	const templates = 55
	defaults, err := instance.NewProfile(nil)
	c.Must(err)
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "wide", Finalizers: []string{v1alpha1.Finalizer}},
		Spec:       v1alpha1.NodeClaimSpec{NodePool: "default", NodeClass: "default"},
	}
	seen := map[string]bool{}
	for _, facts := range instance.Builtin() {
		if sizing := fmt.Sprint(defaults.Kubelet(facts)); !seen[sizing] && len(seen) < templates && facts.Family() != "a1" {
			seen[sizing] = true
			claim.Spec.Offerings = append(claim.Spec.Offerings,
				v1alpha1.ClaimOffering{InstanceType: facts.Name, Zone: "us-east-1a", CapacityType: v1alpha1.CapacityTypeOnDemand})
		}
	}
	c.Must(Expect(len(seen) == templates, "the catalog has only %d kinds of kubelet settings", len(seen)))

	before := len(c.Launched())
	c.Apply(Class("default"), Pool("default", "m5.large"), claim)
	got := c.AwaitClaim("wide", v1alpha1.ConditionLaunched, metav1.ConditionTrue).Status.InstanceType
	c.Must(Expect(got == claim.Spec.Offerings[0].InstanceType && len(c.Launched()) == before+1, "it got %s, of %v", got, c.Launched()))
}
