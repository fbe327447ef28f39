package admission

import schedulingv1 "k8s.io/api/scheduling/v1"

// PriorityClass returns the one of some classes that the API server gives a pod which names one, or nil. A pod that
// names none gets the lowest of the global defaults.
func PriorityClass(name string, classes []*schedulingv1.PriorityClass) (found *schedulingv1.PriorityClass) {
	for _, class := range classes {
		if class.Name == name || name == "" && class.GlobalDefault && (found == nil || class.Value < found.Value) {
			found = class
		}
	}
	return found
}
