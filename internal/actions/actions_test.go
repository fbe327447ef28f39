package actions

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

var now = time.Date(2030, time.January, 31, 12, 0, 0, 0, time.UTC)

func annotated(key, value string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "x", Annotations: map[string]string{key: value}}
}

func TestAValueThatCannotBeReadStopsAndNeverRemoves(t *testing.T) {
	for value, want := range map[string]struct{ stops, removes, stopIsMistake, removalIsMistake bool }{
		"true":                      {true, true, false, false},
		"false":                     {},
		"2030-01-31T14:00:00+01:00": {true, false, false, true},
		"2030-01-31T12:00:00Z":      {false, false, false, true},
		"0001-01-01T00:00:00Z":      {false, false, false, true},
		"2030-02-01":                {true, false, true, true},
		"4h":                        {true, false, true, true},
		"yes":                       {true, false, true, true},
		"":                          {true, false, true, true},
		"\x1b[2J":                   {true, false, true, true},
	} {
		check := func(key string, got, wanted, isMistake bool) {
			mistakes := Mistakes("Node", &corev1.Node{ObjectMeta: annotated(key, value)})
			text := strings.Join(mistakes, "")
			if got != wanted || (len(mistakes) == 1) != isMistake || isMistake && !strings.Contains(text, key) || strings.Contains(text, "\x1b") {
				t.Errorf("%s=%q holds: %t, with the mistakes %q", key, value, got, mistakes)
			}
		}
		node := func(key string) *corev1.Node { return &corev1.Node{ObjectMeta: annotated(key, value)} }
		key := v1alpha1.AnnotationFreeze
		check(key, FreezeOn(ScopeCluster, node(key), now) != nil, want.stops, want.stopIsMistake)
		key = v1alpha1.AnnotationKeep
		check(key, KeepOf(node(key), now) != nil, want.stops, want.stopIsMistake)
		key = v1alpha1.AnnotationReplace
		check(key, IsToReplace(node(key), &v1alpha1.NodeClaim{}), want.removes, want.removalIsMistake)
		key = v1alpha1.AnnotationLeave
		check(key, IsLeaving(&corev1.Namespace{ObjectMeta: annotated(key, value)}), want.removes, want.removalIsMistake)
	}
}

func TestOnlyAPersonsCordonKeepsANodeAndOnlyForADay(t *testing.T) {
	ago := func(length time.Duration) string { return now.Add(-length).Format(time.RFC3339) }
	for name, test := range map[string]struct {
		meta   metav1.ObjectMeta
		age    time.Duration
		isKept bool
	}{
		"not dated yet":           {isKept: true},
		"almost a day old":        {age: 23 * time.Hour, isKept: true},
		"a day old":               {age: 24 * time.Hour},
		"an opening node's":       {meta: annotated(v1alpha1.AnnotationOpening, "true")},
		"for daemons":             {meta: annotated(v1alpha1.AnnotationAwaitedDaemons, "kube-system/logs")},
		"for Jobs":                {meta: annotated(v1alpha1.AnnotationCordonedForJobs, "true")},
		"kept for longer":         {meta: annotated(v1alpha1.AnnotationKeep, ago(-time.Hour)), age: 48 * time.Hour, isKept: true},
		"kept for less":           {meta: annotated(v1alpha1.AnnotationKeep, ago(time.Hour)), age: 2 * time.Hour},
		"after an old annotation": {meta: annotated(v1alpha1.AnnotationKeep, ago(72*time.Hour)), age: time.Hour, isKept: true},
	} {
		node := &corev1.Node{ObjectMeta: test.meta, Spec: corev1.NodeSpec{Unschedulable: true}}
		if test.age > 0 {
			node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: &metav1.Time{Time: now.Add(-test.age)}}}
		}
		if kept := KeepOf(node, now); (kept != nil) != test.isKept {
			t.Errorf("%s: got %v", name, kept)
		}
	}
}

func TestWhatTiesATemplateToMortise(t *testing.T) {
	labelled := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{v1alpha1.LabelScheduling: "enabled"}}}
	requiring := func(operator corev1.NodeSelectorOperator, keys ...string) (template corev1.PodTemplateSpec) {
		selector := &corev1.NodeSelector{}
		for _, key := range keys {
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms,
				corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator}}})
		}
		template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}}
		return template
	}
	for name, test := range map[string]struct {
		template  corev1.PodTemplateSpec
		namespace *corev1.Namespace
		phrase    string
	}{
		"nothing":          {},
		"the scheduler":    {template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{SchedulerName: "mortise"}}, phrase: "schedulerName"},
		"the fence":        {template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{v1alpha1.LabelManaged: "true"}}}, phrase: v1alpha1.LabelManaged},
		"an affinity":      {template: requiring(corev1.NodeSelectorOpExists, v1alpha1.LabelNodePool), phrase: v1alpha1.LabelNodePool},
		"either's pool":    {template: requiring(corev1.NodeSelectorOpExists, v1alpha1.LabelNodePool, v1alpha1.LabelKarpenterNodePool)},
		"avoiding Mortise": {template: requiring(corev1.NodeSelectorOpDoesNotExist, v1alpha1.LabelManaged)},
		"the namespace":    {namespace: labelled, phrase: "kubectl label namespace shop"},
		"opting out":       {template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelScheduling: "disabled"}}}, namespace: labelled},
	} {
		if got := NeedsMortise(&test.template, test.namespace, "mortise"); (got == "") != (test.phrase == "") || !strings.Contains(got, test.phrase) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
