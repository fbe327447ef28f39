package planner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
)

// confined replaces the pods that keep to some CPU architectures by copies that the filters keep to them, and says
// which pod each copy stands for.
func confined(wanted demand.List) (_ demand.List, originals map[*corev1.Pod]*corev1.Pod) {
	originals = map[*corev1.Pod]*corev1.Pod{}
	for i, d := range wanted {
		if len(d.Architectures) == 0 {
			continue
		}
		wanted[i].Pods = make([]*corev1.Pod, len(d.Pods))
		for j, pod := range d.Pods {
			wanted[i].Pods[j] = requiring(pod,
				corev1.NodeSelectorRequirement{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: d.Architectures})
			originals[wanted[i].Pods[j]] = pod
		}
		if d.OnDemand != nil {
			wanted[i].OnDemand = func(pod *corev1.Pod, pool *v1alpha1.NodePool) bool { return d.OnDemand(originals[pod], pool) }
		}
	}
	return wanted, originals
}

// requiring returns a copy of a pod whose node must also meet one of some requirements.
func requiring(pod *corev1.Pod, either ...corev1.NodeSelectorRequirement) *corev1.Pod {
	confined := *pod
	affinity := cmp.Or(pod.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	affinity.NodeAffinity = cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		&corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	var terms []corev1.NodeSelectorTerm
	for _, term := range required.NodeSelectorTerms {
		for _, requirement := range either {
			terms = append(terms, corev1.NodeSelectorTerm{
				MatchFields: term.MatchFields, MatchExpressions: append(slices.Clip(term.MatchExpressions), requirement),
			})
		}
	}
	required.NodeSelectorTerms = terms
	affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, confined.Spec.Affinity = required, affinity
	return &confined
}
