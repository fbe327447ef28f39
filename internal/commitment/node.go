package commitment

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// spotLabels are those by which managed node groups, and users of other groups, mark spot nodes.
var spotLabels = []string{"eks.amazonaws.com/capacityType", "node.kubernetes.io/lifecycle", "node-lifecycle", "lifecycle"}

// OfNode returns the instance of a node with these labels, whoever launched it. What the labels do not say of its type
// comes from types, which are sorted by name, as does the on-demand list price. That is 0 for a type that they lack.
func OfNode(labels map[string]string, types []instance.Type) Instance {
	name := labels[corev1.LabelInstanceTypeStable]
	facts, _ := instance.Lookup(types, name)
	facts.Name = name
	all := facts.Labels(labels[corev1.LabelTopologyRegion])
	maps.Copy(all, labels)
	return Instance{Labels: all, CapacityType: capacityTypeOf(labels), ListPrice: facts.Price}
}

func capacityTypeOf(labels map[string]string) v1alpha1.CapacityType {
	if stated := labels[v1alpha1.LabelCapacityType]; stated != "" {
		return v1alpha1.CapacityType(stated)
	}
	for _, key := range spotLabels {
		if strings.HasSuffix(strings.ToLower(labels[key]), "spot") {
			return v1alpha1.CapacityTypeSpot
		}
	}
	return v1alpha1.CapacityTypeOnDemand
}
