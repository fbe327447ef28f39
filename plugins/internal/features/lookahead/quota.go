package lookahead

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiquota "k8s.io/apiserver/pkg/quota/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// quotaBook tracks what is left of each ResourceQuota as pods are foreseen.
type quotaBook struct {
	quotas corelisters.ResourceQuotaLister
	left   map[types.NamespacedName]room.Amounts
}

func newQuotaBook(quotas corelisters.ResourceQuotaLister) quotaBook {
	return quotaBook{quotas: quotas, left: map[types.NamespacedName]room.Amounts{}}
}

// admitPods returns how many of count more such pods the quotas would let in, and charges them.
func (b quotaBook) admitPods(pod *corev1.Pod, count int) int {
	return b.admit(core.NewPodEvaluator(nil, clock.RealClock{}), pod, pod.Namespace, count)
}

// admitClaim reports whether the quotas would let a volume claim in, and charges it.
func (b quotaBook) admitClaim(claim *corev1.PersistentVolumeClaim) bool {
	return b.admit(core.NewPersistentVolumeClaimEvaluator(nil), claim, claim.Namespace, 1) == 1
}

func (b quotaBook) admit(evaluator apiquota.Evaluator, object runtime.Object, namespace string, count int) int {
	quotas, _ := b.quotas.ResourceQuotas(namespace).List(labels.Everything())
	if count == 0 || len(quotas) == 0 {
		return count
	}
	usage, err := evaluator.Usage(object)
	if err != nil {
		return 0
	}
	each := thousandths(usage)
	var charged []room.Amounts
	for _, quota := range quotas {
		// A quota whose scope cannot be read is taken to apply.
		if matches, err := evaluator.Matches(quota, object); err == nil && !matches && len(quota.Status.Hard) > 0 {
			continue
		}
		name := types.NamespacedName{Namespace: quota.Namespace, Name: quota.Name}
		if b.left[name] == nil {
			b.left[name] = thousandths(quota.Spec.Hard)
			b.left[name].Take(thousandths(quota.Status.Used), 1)
		}
		count, charged = min(count, b.left[name].Holds(each)), append(charged, b.left[name])
	}
	for _, left := range charged {
		left.Take(each, count)
	}
	return count
}

// thousandths keeps the fractions of requests.cpu and limits.cpu, which the scheduler's own units would round up.
func thousandths(list corev1.ResourceList) room.Amounts {
	amounts := room.Of(list)
	for _, name := range []corev1.ResourceName{corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU} {
		if quantity, ok := list[name]; ok {
			amounts[name] = quantity.MilliValue()
		}
	}
	return amounts
}
