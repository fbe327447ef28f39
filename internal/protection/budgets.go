package protection

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Budgets files each PodDisruptionBudget under a label that it demands, if it has one, so that a pod is tried against few.
type Budgets map[budgetKey][]selectingBudget

type budgetKey struct{ namespace, label, value string }

type selectingBudget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// IndexBudgets files some PodDisruptionBudgets.
func IndexBudgets(budgets []*policyv1.PodDisruptionBudget) Budgets {
	index := Budgets{}
	for _, budget := range budgets {
		// The eviction API too passes over a selector that does not parse.
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Spec.Selector == nil {
			continue
		}
		key := budgetKey{namespace: budget.Namespace}
		if demanded := budget.Spec.Selector.MatchLabels; len(demanded) > 0 {
			key.label = slices.Min(slices.Collect(maps.Keys(demanded)))
			key.value = demanded[key.label]
		}
		index[key] = append(index[key], selectingBudget{budget, selector})
	}
	return index
}

// Selecting returns the budgets that select a pod.
func (index Budgets) Selecting(pod *corev1.Pod) (found Selection) {
	if len(index) == 0 {
		return nil
	}
	try := func(key budgetKey) {
		for _, budget := range index[key] {
			if budget.selector.Matches(labels.Set(pod.Labels)) {
				found = append(found, budget.PodDisruptionBudget)
			}
		}
	}
	try(budgetKey{namespace: pod.Namespace})
	for label, value := range pod.Labels {
		try(budgetKey{pod.Namespace, label, value})
	}
	return found
}

// Selection is the PodDisruptionBudgets that select one pod.
type Selection []*policyv1.PodDisruptionBudget

// Refusal foresees the eviction API's answer, as the end of a sentence about the pod. It is "" if the pod may go.
func (s Selection) Refusal(pod *corev1.Pod) string {
	if len(s) == 0 || pod.Status.Phase == corev1.PodPending {
		return ""
	}
	if len(s) > 1 {
		names := make([]string, len(s))
		for i, budget := range s {
			names[i] = budget.Name
		}
		slices.Sort(names)
		return fmt.Sprintf("is selected by the PodDisruptionBudgets %s, and Kubernetes evicts no pod that has more than one", strings.Join(names, " and "))
	}
	status := s[0].Status
	letsUnreadyGo := s.EvictsUnready() || status.DesiredHealthy > 0 && s.IsMet()
	if status.DisruptionsAllowed > 0 || letsUnreadyGo && !IsReady(pod) {
		return ""
	}
	return fmt.Sprintf("is protected by PodDisruptionBudget %s, which allows no disruption", s[0].Name)
}

// IsMet reports whether there is one budget, and one more healthy pod would let one go.
func (s Selection) IsMet() bool {
	return len(s) == 1 && s[0].Status.CurrentHealthy >= s[0].Status.DesiredHealthy
}

// AwaitsPods reports whether there is one budget, and some of its pods are not healthy, so that its refusal may pass.
func (s Selection) AwaitsPods() bool {
	return len(s) == 1 && (s[0].Status.CurrentHealthy < s[0].Status.ExpectedPods || len(s[0].Status.DisruptedPods) > 0)
}

// EvictsUnready reports whether there is one budget, and it lets any pod go that is not Ready.
func (s Selection) EvictsUnready() bool {
	return len(s) == 1 && ptr.Deref(s[0].Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
}

// IsReady reports whether a pod is Ready and not stopping.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
