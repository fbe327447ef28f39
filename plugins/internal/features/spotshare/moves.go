package spotshare

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/share"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// shortFor outlasts the moments in which a pod on demand has gone and its successor has not come.
const shortFor = 10 * time.Second

// Restore returns the rule that finds just enough spot nodes whose pods, once moved, would give their workloads their
// share on demand again. No scheduler but our own keeps a share.
func Restore(scheduler string) func(disruption.Survey) {
	isCounted := func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == scheduler && snapshot.HasSuccessor(pod) }
	return func(survey disruption.Survey) {
		s, sums, pools := survey.Snapshot(), byWorkload{}, sets.Set[string]{}
		for node := range s.AllNodes {
			if node.Claim == nil || node.Leaving || !node.IsOpen() || node.Claim.Status.CapacityType != v1alpha1.CapacityTypeSpot {
				continue
			}
			for _, pod := range node.Pods {
				if !ruleOn(s, pod, node.Real).IsNone() && isCounted(pod) {
					sums[workloadOf(pod)] = share.Count{}
					pools.Insert(node.Claim.Spec.NodePool)
				}
			}
		}
		sums.addStaying(s, isCounted)
		// A pending pod is the first to make up what is lacking.
		for pod := range s.Pending {
			if len(sums) == 0 {
				break
			} else if isCounted(pod) {
				sums.add(pod, true)
			}
		}
		for _, pool := range sets.List(pools) {
			for _, node := range survey.Nodes(pool) {
				if !node.Leaving && snapshot.IsSpot(node.Real) {
					restore(survey, node, sums)
				}
			}
		}
	}
}

func restore(survey disruption.Survey, node *disruption.Candidate, sums byWorkload) {
	isLacking := func(pod *corev1.Pod) bool {
		return ruleOn(survey.Snapshot(), pod, node.Real).Lacks(sums[workloadOf(pod)]) > 0
	}
	at := slices.IndexFunc(node.Pods, isLacking)
	if at < 0 {
		return
	}
	own := workloadOf(node.Pods[at])
	short := fmt.Sprintf("%s/%s/%s has too few replicas on demand", own.namespace, own.kind, own.name)
	if !survey.HasHeld(short, shortFor) {
		return
	}
	// If it cannot go, another must.
	if node.MarkDue(v1alpha1.MoveSpotShare, short); survey.IsProtected(node, v1alpha1.MoveSpotShare) {
		return
	}
	for _, pod := range node.Pods {
		if sum := sums[workloadOf(pod)]; isLacking(pod) {
			sums[workloadOf(pod)] = share.Count{Replicas: sum.Replicas, OnDemand: sum.OnDemand + 1}
		}
	}
}

// ruleOn returns how many of a pod's workload must be on demand before it may go to a spot node.
func ruleOn(s *snapshot.Snapshot, pod *corev1.Pod, node *corev1.Node) share.Rule {
	return share.For(pod, ptr.Deref(s.Pool(node.Labels[v1alpha1.LabelNodePool]), snapshot.Pool{}).NodePool)
}
