package upstream

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// patchPreemption does nothing in a profile that has turned preemption off.
func (p Patches) patchPreemption(f framework.Framework) {
	for _, plugin := range f.EnqueueExtensions() {
		found, ok := plugin.(*defaultpreemption.DefaultPreemption)
		if !ok {
			continue
		}
		found.Evaluator.Interface = preemptor{found.Evaluator.Interface, p.MayHaveVictims}
		preempt := found.Executor.PreemptPod
		found.Executor.PreemptPod = func(
			ctx context.Context, c preemption.Candidate, by preemption.ExecutorPreemptor, victim *corev1.Pod, name string,
		) (bool, error) {
			isOnlyInMemory, err := preempt(ctx, c, by, victim, name)
			if pods := by.Pods(); len(pods) > 0 && err == nil && !isOnlyInMemory && victim.DeletionTimestamp == nil {
				p.OnPreemption(victim, pods[slices.Min(slices.Collect(maps.Keys(pods)))], by.Priority())
			}
			return isOnlyInMemory, err
		}
	}
}

// preemptor looks for no victims where there can be none. Upstream would go through every pod of the cluster for each
// one that fails, while all others wait.
type preemptor struct {
	preemption.Interface
	mayHaveVictims func(int32) bool
}

func (p preemptor) PodEligibleToPreemptOthers(ctx context.Context, pod *corev1.Pod, nominated *fwk.Status) (bool, string) {
	// Only the search takes back a nomination.
	if pod.Status.NominatedNodeName == "" && !p.mayHaveVictims(corehelpers.PodPriority(pod)) {
		return false, "no pod has a lower priority."
	}
	return p.Interface.PodEligibleToPreemptOthers(ctx, pod, nominated)
}
