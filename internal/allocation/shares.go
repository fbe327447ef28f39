package allocation

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Pod is one on a node, with its requests in the form in which the scheduler keeps them.
type Pod struct {
	*corev1.Pod
	MilliCPU, Memory, EphemeralStorage int64
	// Scalars are GPUs, huge pages and the like.
	Scalars map[corev1.ResourceName]int64
}

// NewPod adds up a pod's requests, as the scheduler does.
func NewPod(pod *corev1.Pod) Pod {
	p := Pod{Pod: pod}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}) {
		switch name {
		case corev1.ResourceCPU:
			p.MilliCPU = amount.MilliValue()
		case corev1.ResourceMemory:
			p.Memory = amount.Value()
		case corev1.ResourceEphemeralStorage:
			p.EphemeralStorage = amount.Value()
		default:
			if p.Scalars == nil {
				p.Scalars = map[corev1.ResourceName]int64{}
			}
			p.Scalars[name] = amount.Value()
		}
	}
	return p
}

// fill is how much of one of a node's resources its pods take.
type fill struct{ whole, taken float64 }

func fillOf(allocatable corev1.ResourceList, name corev1.ResourceName) fill {
	whole := allocatable[name]
	return fill{whole: whole.AsApproximateFloat64()}
}

// take returns the share of the resource that an amount is.
func (f *fill) take(amount float64) float64 {
	if amount <= 0 || f.whole <= 0 {
		return 0
	}
	f.taken += amount / f.whole
	return amount / f.whole
}

// shareOut appends each pod's share of a node, and returns the idle rest. That is the node's waste: what is left of
// its fullest resource. Pods share the remainder by the resource that each takes most of, so no resource needs a price
// of its own, and no pod pays for more of the node than it takes of that resource.
func shareOut(allocatable corev1.ResourceList, pods []Pod, shares []float64) (_ []float64, idle float64) {
	cpu, memory := fillOf(allocatable, corev1.ResourceCPU), fillOf(allocatable, corev1.ResourceMemory)
	storage := fillOf(allocatable, corev1.ResourceEphemeralStorage)
	scalars := map[corev1.ResourceName]fill{}
	var sum, fullest float64
	for _, pod := range pods {
		share := max(cpu.take(float64(pod.MilliCPU)/1000), memory.take(float64(pod.Memory)),
			storage.take(float64(pod.EphemeralStorage)))
		for name, amount := range pod.Scalars {
			scalar, seen := scalars[name]
			if !seen {
				scalar = fillOf(allocatable, name)
			}
			share = max(share, scalar.take(float64(amount)))
			scalars[name], fullest = scalar, max(fullest, scalar.taken)
		}
		shares, sum = append(shares, share), sum+share
	}
	used := min(1, max(fullest, cpu.taken, memory.taken, storage.taken))
	if sum > 0 {
		for i := range shares {
			shares[i] *= used / sum
		}
	}
	return shares, 1 - used
}
