package snapshot

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

const (
	// SteadyHorizon is how long a saving is expected to last in a pool that is not changing, unless it has been so for longer.
	SteadyHorizon = 4 * time.Hour
	// GrowthPremium is how much more than the best rate the room for a pod to come is worth. Bought later, it would be
	// on a small node with daemons of its own.
	GrowthPremium = 1.15
)

// Trend is where a pool is going. The zero value is a pool that does not change.
type Trend struct {
	// Typical is what its average long-running pod requests, or nil.
	Typical room.Amounts
	// Growth is the pods that are expected soon, by the family of instance types that suits them.
	Growth []Growth
	// Influx is the pods that would come in an hour at the pace of the last minutes, also by family.
	Influx []Growth
	// Horizon is how long a saving can be expected to last, or zero for SteadyHorizon.
	Horizon time.Duration
}

// Growth is so many pods of about one size.
type Growth struct {
	Pods int
	Each room.Amounts
}

// Expected counts the pods of its Growth.
func (t Trend) Expected() (pods int) {
	for _, growth := range t.Growth {
		pods += growth.Pods
	}
	return pods
}

// CPUPerByte is the millicores that its pods request with a byte of memory, or zero if that is not known.
func (t Trend) CPUPerByte() float64 {
	if t.Typical[corev1.ResourceMemory] == 0 {
		return 0
	}
	return float64(t.Typical[corev1.ResourceCPU]) / float64(t.Typical[corev1.ResourceMemory])
}

// Balance is CPU and memory, with the memory counted in the CPU that a pool's pods request with it.
type Balance struct{ CPU, Memory float64 }

// LostTo returns how much of some free room a pod takes from pods of the usual shape. What is left over of one
// resource is of no use to them.
func (free Balance) LostTo(pod Balance) float64 {
	// Taken as differences, equal losses are equal to the last bit.
	return max(pod.CPU-max(free.CPU-free.Memory, 0), pod.Memory-max(free.Memory-free.CPU, 0))
}
