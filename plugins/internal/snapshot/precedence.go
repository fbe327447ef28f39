package snapshot

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Precedence keeps room from pods of a lower priority as it frees up, for some pods that need more of it at once
// than any one of those leaves. The zero value keeps none.
type Precedence struct {
	Key Key
	// Name says to people whose it is.
	Name     string
	Priority int32
	// Nodes names those whose room is kept, and Pools those whose limits are.
	Nodes, Pools sets.Set[string]
}

// Outranks reports whether a pod is one of those that the room is kept from.
func (p Precedence) Outranks(pod *corev1.Pod) bool { return corehelpers.PodPriority(pod) < p.Priority }

// KeepsOff reports whether a pod may not have a node's room.
func (p Precedence) KeepsOff(pod *corev1.Pod, node string) bool {
	return p.Nodes.Has(node) && p.Outranks(pod)
}

// Block returns what it means for one of its pools.
func (p Precedence) Block() Block {
	return Block{
		Pods: p.Outranks, Reason: v1alpha1.ReasonLimitReached,
		Message: fmt.Sprintf("what its limits leave is kept for %s, which has a higher priority; raise them", p.Name),
	}
}
