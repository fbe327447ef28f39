package successors

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"
)

// FullQuotas names a ResourceQuota that would refuse a pod's successor while the
// pod exists, and one that would refuse it even after. Each is "" if there is none. claimed is what the pod's
// resource claims count.
func (p *Predictor) FullQuotas(pod *corev1.Pod, claimed corev1.ResourceList) (beside, after string) {
	// A lister only fails on a bad selector.
	quotas, _ := p.factory.Core().V1().ResourceQuotas().Lister().ResourceQuotas(pod.Namespace).List(labels.Everything())
	if len(quotas) == 0 {
		return "", ""
	}
	// The evaluator fails only on what is not a pod, or on a scope that the API server would not have stored.
	evaluator := core.NewPodEvaluator(nil, clock.RealClock{})
	successor, _ := p.Of(pod)
	successorUsage, _ := evaluator.Usage(successor)
	podUsage, _ := evaluator.Usage(pod)
	for _, each := range quotas {
		var asked, freed corev1.ResourceList
		if matches, _ := evaluator.Matches(each, successor); matches {
			asked, freed = successorUsage, podUsage
		}
		// No scope selects a claim.
		if len(each.Spec.Scopes) == 0 && each.Spec.ScopeSelector == nil {
			asked, freed = quota.Add(asked, claimed), quota.Add(freed, claimed)
		}
		admits := func(used corev1.ResourceList) bool {
			total := quota.Mask(quota.Add(used, asked), quota.ResourceNames(quota.RemoveZeros(asked)))
			fits, _ := quota.LessThanOrEqual(total, each.Status.Hard)
			return fits
		}
		if !admits(each.Status.Used) {
			beside = max(beside, each.Name)
		}
		if !admits(quota.SubtractWithNonNegativeResult(each.Status.Used, freed)) {
			after = max(after, each.Name)
		}
	}
	return beside, after
}
