package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func TestANodesPodsAreHiddenFromSpreadOnlyIfNoneCanCount(t *testing.T) {
	node := framework.NewNodeInfo(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web", "tier": "front"}}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db", "canary": ""}}},
	)
	type labels = map[string]string
	notWeb := []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"web"}}}
	for name, test := range map[string]struct {
		selectors []*metav1.LabelSelector
		isShown   bool
	}{
		"a pod's labels":             {[]*metav1.LabelSelector{{MatchLabels: labels{"app": "web", "tier": "front"}}}, true},
		"an empty value":             {[]*metav1.LabelSelector{{MatchLabels: labels{"canary": ""}}}, true},
		"another app":                {[]*metav1.LabelSelector{{MatchLabels: labels{"app": "cache"}}}, false},
		"one label of two":           {[]*metav1.LabelSelector{{MatchLabels: labels{"app": "web", "tier": "back"}}}, false},
		"the second constraint":      {[]*metav1.LabelSelector{{MatchLabels: labels{"app": "cache"}}, {MatchLabels: labels{"app": "db"}}}, true},
		"expressions are not judged": {[]*metav1.LabelSelector{{MatchExpressions: notWeb}}, true},
		"nor is a missing selector":  {[]*metav1.LabelSelector{nil}, true},
	} {
		var constraints []corev1.TopologySpreadConstraint
		for _, selector := range test.selectors {
			constraints = append(constraints, corev1.TopologySpreadConstraint{LabelSelector: selector})
		}
		if isShown := maySelect(constraints, labelValuesOn(node)); isShown != test.isShown {
			t.Errorf("%s: the pods are shown: %t", name, isShown)
		}
	}
}
