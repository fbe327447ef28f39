package claim

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func taints(keys ...string) (all []corev1.Taint) {
	for _, key := range keys {
		all = append(all, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return all
}

func TestRegisteringAndOpening(t *testing.T) {
	claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.NodeClaimSpec{Taints: taints("pool"), StartupTaints: taints("startup")}}
	for name, test := range map[string]struct {
		labels             map[string]string
		booted, registered corev1.NodeSpec
		staysCordoned      bool
	}{
		"a start-up taint that was lifted stays lifted": {
			booted:     corev1.NodeSpec{Taints: taints(v1alpha1.TaintUnregistered, "pool")},
			registered: corev1.NodeSpec{Taints: taints("pool"), Unschedulable: true},
		},
		"a custom image gets its taints": {
			booted:     corev1.NodeSpec{Taints: taints(karpenterUnregistered)},
			registered: corev1.NodeSpec{Taints: taints("pool", "startup"), Unschedulable: true},
		},
		"another's cordon stays": {
			booted:        corev1.NodeSpec{Taints: taints(v1alpha1.TaintUnregistered, "pool"), Unschedulable: true},
			registered:    corev1.NodeSpec{Taints: taints("pool"), Unschedulable: true},
			staysCordoned: true,
		},
		"an adopted node is left as it is": {labels: map[string]string{v1alpha1.LabelNodeClaim: "a"}},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: test.labels}, Spec: test.booted}
		register(node, claim, nil)
		register(node, claim, nil)
		if diff := cmp.Diff(test.registered, node.Spec, cmpopts.EquateEmpty()); diff != "" || len(node.Finalizers) != 1 {
			t.Errorf("%s: finalizers %v\n%s", name, node.Finalizers, diff)
		}
		if uncordon(node); node.Spec.Unschedulable != test.staysCordoned || isOpening(node) {
			t.Errorf("%s: once open, cordoned is %t and the annotations are %v", name, node.Spec.Unschedulable, node.Annotations)
		}
	}
}

func TestANodeThatRegistersAgainDoesNotOpenAgain(t *testing.T) {
	claim := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Taints: taints("pool")}}
	claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionOpened, Status: metav1.ConditionTrue}}
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: taints(v1alpha1.TaintUnregistered)}}

	register(node, claim, nil)

	if diff := cmp.Diff(corev1.NodeSpec{Taints: taints("pool")}, node.Spec); diff != "" || isOpening(node) {
		t.Errorf("the annotations are %v\n%s", node.Annotations, diff)
	}
}

func TestOnlyLabelsThatEC2DecidesRuleADaemonOut(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelArchStable: "amd64"}}}
	needing := func(keys ...string) *corev1.PodSpec {
		var terms []corev1.NodeSelectorTerm
		for _, key := range keys {
			terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpExists}}})
		}
		return &corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}}
	}
	for name, test := range map[string]struct {
		template *corev1.PodSpec
		want     bool
	}{
		"another architecture":    {&corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelArchStable: "arm64"}}, false},
		"a label set after boot":  {&corev1.PodSpec{NodeSelector: map[string]string{"nvidia.com/gpu.present": "true"}}, true},
		"a GPU that it lacks":     {needing(v1alpha1.LabelInstanceGPUName), false},
		"a GPU, or a later label": {needing(v1alpha1.LabelInstanceGPUName, "nvidia.com/gpu.present"), true},
	} {
		if got := suitsOffering(test.template, node); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
