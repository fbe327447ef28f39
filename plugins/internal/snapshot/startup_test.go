package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestWhichTaintsOfAYoungNodeAreExpectedToPass(t *testing.T) {
	taints := func(key string) []corev1.Taint {
		return []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
	}
	for name, test := range map[string]struct {
		taint                  string
		cordoned               bool
		whenNew, whenInService bool
	}{
		"an unknown one":                       {taint: "agent", whenNew: true},
		"a declared one":                       {taint: "startup", whenNew: true, whenInService: true},
		"a cordon":                             {taint: corev1.TaintNodeUnschedulable, cordoned: true},
		"that of a cordon that has been ended": {taint: corev1.TaintNodeUnschedulable, whenNew: true, whenInService: true},
		"not-ready on a node that is Ready":    {taint: corev1.TaintNodeNotReady, whenNew: true, whenInService: true},
		"disk pressure":                        {taint: corev1.TaintNodeDiskPressure},
	} {
		for service, want := range map[string]bool{v1alpha1.ReasonPartlyInService: test.whenNew, v1alpha1.ReasonInService: test.whenInService} {
			node := &Node{Claim: &v1alpha1.NodeClaim{}, Real: &corev1.Node{}, Info: framework.NewNodeInfo()}
			node.Claim.Spec.StartupTaints = taints("startup")
			node.Claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionFalse, Reason: service}}
			node.Real.Spec = corev1.NodeSpec{Taints: taints(test.taint), Unschedulable: test.cordoned}
			node.Real.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			node.Info.SetNode(node.Real)
			if passes := len(node.started(true).Spec.Taints) == 0; passes != want {
				t.Errorf("%s, %s: got %t", name, service, passes)
			}
		}
	}
}
