// Package freeze stops the evictions of the whole cluster, a pool or a namespace, for as long as a person has asked.
package freeze

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Stop says what keeps moves from evicting some pods of a pool's nodes.
func Stop(survey disruption.Survey, pool *v1alpha1.NodePool, pods []*corev1.Pod) disruption.Verdict {
	found := over(survey.Snapshot(), pool, pods)
	if found == nil {
		return disruption.Verdict{}
	}
	survey.LookAgainAt(found.End)
	return disruption.Verdict{Reason: v1alpha1.ReasonFrozen, Message: found.String()}
}

// Spares reports whether a pod may not be evicted to make room for a gang.
func Spares(s *snapshot.Snapshot, node *snapshot.Node, pod *corev1.Pod) bool {
	var pool *v1alpha1.NodePool
	if node.Claim != nil && s.Pool(node.Claim.Spec.NodePool) != nil {
		pool = s.Pool(node.Claim.Spec.NodePool).NodePool
	}
	return over(s, pool, []*corev1.Pod{pod}) != nil
}

// over returns the widest freeze that covers any of some pods. Of namespaces it takes the first by name, so that the
// verdict stays the same. The pool may be nil.
func over(s *snapshot.Snapshot, pool *v1alpha1.NodePool, pods []*corev1.Pod) (found *actions.Freeze) {
	if s.Namespace != nil {
		found = actions.FreezeOn(actions.ScopeCluster, s.Namespace, s.Now)
	}
	if found == nil && pool != nil {
		found = actions.FreezeOn(actions.ScopeNodePool, pool, s.Now)
	}
	if found != nil {
		return found
	}
	for _, pod := range pods {
		namespace := s.Namespaces[pod.Namespace]
		if namespace == nil || pod.DeletionTimestamp != nil || found != nil && found.Name <= pod.Namespace {
			continue
		}
		if freeze := actions.FreezeOn(actions.ScopeNamespace, namespace, s.Now); freeze != nil {
			found = freeze
		}
	}
	return found
}
