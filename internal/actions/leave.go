package actions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// IsLeaving reports whether Mortise has been asked to give up its nodes. own is its namespace, and may be nil.
func IsLeaving(own *corev1.Namespace) bool { return own != nil && isOn(own, v1alpha1.AnnotationLeave) }

// SendsToMortise reports whether the admission policies give Mortise a namespace's new pods. It may be nil.
func SendsToMortise(namespace *corev1.Namespace) bool {
	return namespace != nil && namespace.Labels[v1alpha1.LabelScheduling] == "enabled"
}

// NeedsMortise says what would tie the next pod of a template to Mortise's scheduler or to its nodes, and how to undo
// that, or returns "".
func NeedsMortise(template *corev1.PodTemplateSpec, namespace *corev1.Namespace, scheduler string) string {
	isOurs := func(label string) bool { return strings.HasPrefix(label, v1alpha1.GroupName+"/") }
	selected := slices.Sorted(maps.Keys(template.Spec.NodeSelector))
	selected = append(selected, requiredByEveryTerm(template.Spec.Affinity, isOurs))
	switch at := slices.IndexFunc(selected, isOurs); {
	case template.Spec.SchedulerName == scheduler:
		return fmt.Sprintf("its template names the scheduler %s; take schedulerName out of it", scheduler)
	case at >= 0:
		return fmt.Sprintf("its template selects nodes by %s; take that out of it", selected[at])
	case SendsToMortise(namespace) && template.Labels[v1alpha1.LabelScheduling] != "disabled":
		return fmt.Sprintf("its namespace sends new pods to Mortise; run kubectl label namespace %s %s-",
			namespace.Name, v1alpha1.LabelScheduling)
	}
	return ""
}

// requiredByEveryTerm returns one of some labels if a node must have one of them to meet an affinity, or "".
func requiredByEveryTerm(affinity *corev1.Affinity, isOneOf func(string) bool) (label string) {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		at := slices.IndexFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return isOneOf(r.Key) && r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist
		})
		if at < 0 {
			return ""
		}
		label = term.MatchExpressions[at].Key
	}
	return label
}
