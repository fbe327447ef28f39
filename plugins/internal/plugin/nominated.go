package plugin

import (
	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// domain is the nodes that have one value of a label.
type domain struct{ key, value string }

func (d domain) has(node *corev1.Node) bool {
	value, isSet := node.Labels[d.key]
	return isSet && value == d.value
}

// clearedOf returns the domains in which a pod would stand in the way of a nominated one. Upstream counts a nomination
// only on its node, so a victim's successor would come back to the zone and be preempted again.
func clearedOf(pod *corev1.Pod, s *snapshot.Snapshot) (cleared []domain) {
	for _, nominated := range s.Nominated {
		if corehelpers.PodPriority(nominated) <= corehelpers.PodPriority(pod) {
			continue
		}
		for _, key := range snapshot.KeptApartBy(pod, nominated) {
			if value, isSet := s.Node(nominated.Status.NominatedNodeName).Info.Node().Labels[key]; isSet {
				cleared = append(cleared, domain{key, value})
			}
		}
	}
	return cleared
}
