package snapshot

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// Precedence keeps room from pods of a lower priority as it frees up, for some pods that need more of it at once
// than any one of those leaves. The zero value keeps none.
type Precedence struct {
	Key Key
	// Name says to people whose it is.
	Name     string
	Priority int32
	// Nodes names those whose room is kept, and Limits has those that are kept of each pool.
	Nodes  sets.Set[string]
	Limits map[string][]corev1.ResourceName
	// Hosts names those of the Nodes that the pods are to run on. The others are to go.
	Hosts sets.Set[string]
}

// Outranks reports whether a pod is one of those that the room is kept from.
func (p Precedence) Outranks(pod *corev1.Pod) bool { return corehelpers.PodPriority(pod) < p.Priority }

// KeepsOff reports whether a pod may not have a node's room.
func (p Precedence) KeepsOff(pod *corev1.Pod, node string) bool {
	return p.Nodes.Has(node) && p.Outranks(pod)
}

// Block returns what it means for one of its pools: only the types that count against the kept limits are held back.
func (p Precedence) Block(pool *Pool) Block {
	counts := map[string]bool{}
	for _, each := range pool.InstanceTypes {
		charge := nodepool.Charge(pool.NodePool, each.Capacity, 1)
		counts[each.Name] = len(quota.RemoveZeros(quota.Mask(charge, p.Limits[pool.NodePool.Name]))) > 0
	}
	return Block{
		Offerings: func(instanceType string, _ v1alpha1.Offering) bool { return counts[instanceType] },
		Pods:      p.Outranks, Reason: v1alpha1.ReasonLimitReached,
		Message: fmt.Sprintf("what its limits leave is kept for %s, which has a higher priority; raise them", p.Name),
	}
}
