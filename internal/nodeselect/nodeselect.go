// Package nodeselect reads what pods and volumes ask of node labels.
package nodeselect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Required returns every test of a node label in a pod's selector, by key, and then in its required node affinity.
func Required(spec *corev1.PodSpec) (tests []corev1.NodeSelectorRequirement) {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		tests = append(tests, in(key, spec.NodeSelector[key]))
	}
	return append(tests, Expressions(RequiredAffinity(spec))...)
}

// Preferred returns the terms of a pod's preferred node affinity.
func Preferred(spec *corev1.PodSpec) []corev1.PreferredSchedulingTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
}

// RequiredAffinity returns a pod's required node affinity, or nil.
func RequiredAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if affinity := spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// Expressions returns the tests of node labels in all of a selector's terms.
func Expressions(selector *corev1.NodeSelector) []corev1.NodeSelectorRequirement {
	if selector == nil {
		return nil
	}
	var all []corev1.NodeSelectorRequirement
	for _, term := range selector.NodeSelectorTerms {
		all = append(all, term.MatchExpressions...)
	}
	return all
}

// OfVolume returns what a volume asks, by its node affinity and its own labels.
func OfVolume(volume *corev1.PersistentVolume) (tests []corev1.NodeSelectorRequirement) {
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		tests = Expressions(affinity.Required)
	}
	for _, key := range []string{
		corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone,
		corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion,
	} {
		if value, ok := volume.Labels[key]; ok {
			tests = append(tests, in(key, strings.Split(value, "__")...))
		}
	}
	return tests
}

// OfStorageClass returns the tests in all of a class's allowed topologies.
func OfStorageClass(class *storagev1.StorageClass) (tests []corev1.NodeSelectorRequirement) {
	for _, term := range class.AllowedTopologies {
		for _, e := range term.MatchLabelExpressions {
			tests = append(tests, in(e.Key, e.Values...))
		}
	}
	return tests
}

// OfStorageCapacity returns what a driver's report asks of the labels of the nodes that it holds for.
func OfStorageCapacity(capacity *storagev1.CSIStorageCapacity) (tests []corev1.NodeSelectorRequirement) {
	topology := capacity.NodeTopology
	if topology == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(topology.MatchLabels)) {
		tests = append(tests, in(key, topology.MatchLabels[key]))
	}
	for _, e := range topology.MatchExpressions {
		tests = append(tests, corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOperator(e.Operator), Values: e.Values})
	}
	return tests
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// Keys returns the labels that some tests read.
func Keys(tests []corev1.NodeSelectorRequirement) []string {
	keys := make([]string, len(tests))
	for i, test := range tests {
		keys[i] = test.Key
	}
	return keys
}

// Describe words a test.
func Describe(test corev1.NodeSelectorRequirement) string {
	if test.Operator == corev1.NodeSelectorOpIn && len(test.Values) == 1 {
		return test.Key + "=" + test.Values[0]
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", test.Key, test.Operator, printing.Distinct(test.Values, ", ")))
}

// DescribeValues words some tests, with all the values that they allow for a key together.
func DescribeValues(tests []corev1.NodeSelectorRequirement) string {
	var described []string
	byKey := map[string][]string{}
	for _, test := range tests {
		if test.Operator == corev1.NodeSelectorOpIn {
			byKey[test.Key] = append(byKey[test.Key], test.Values...)
		} else {
			described = append(described, Describe(test))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		described = append(described, key+" "+printing.Distinct(byKey[key], " or "))
	}
	return strings.Join(described, " and ")
}
