// Package effective has the price by which offerings are compared: what they cost, for what they give and risk.
// What commitments absorb comes off that price, but depends on what else runs.
package effective

import (
	"math"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
)

// What it costs to take pods off a node, whether Mortise or EC2 decides it.
const (
	// Overlap is how long a node that leaves is paid for beside its replacement: while that boots, while successors
	// start, and while its own pods stop.
	Overlap = time.Minute
	// An eviction costs EvictionPrice, and as much again as the pod does in EvictionTime.
	EvictionPrice v1alpha1.Price = 15_000
	EvictionTime                 = 15 * time.Minute
)

const (
	// podsPerCPU stands in for the pods of a node that is not bought yet.
	podsPerCPU = 2
	// interruptedPod is how many evictions an interrupted pod counts for. It waits for no successor and no
	// disruption budget.
	interruptedPod = 10
	// tenfoldRisk is the share of its price that a tenfold interruption rate adds to an offering, so that low rates
	// count too.
	tenfoldRisk = 0.02
	// A CPU is clearly faster from clearlyFasterPercent more, and then worth fasterPercent more by default.
	clearlyFasterPercent, fasterPercent = 10, 1
)

// Pricer prices the offerings of one pool. The zero value takes no account of speed.
type Pricer struct {
	// typical is the score that is priced at face value, and slowest the one assumed of a type that has none.
	typical, slowest int64
}

// For returns the Pricer of a pool that buys from some types.
func For(pool *v1alpha1.NodePool, types []v1alpha1.InstanceType) (p Pricer) {
	if pool.Spec.CPUSpeed != v1alpha1.CPUSpeedPerDollar {
		return p
	}
	var sum, scored int64
	for i := range types {
		if score := types[i].CPUScore; score > 0 {
			if sum, scored = sum+score, scored+1; p.slowest == 0 || score < p.slowest {
				p.slowest = score
			}
		}
	}
	p.typical = sum / max(scored, 1)
	return p
}

// Price returns the effective price of one of a type's offerings.
func (p Pricer) Price(t *v1alpha1.InstanceType, offering *v1alpha1.Offering) v1alpha1.Price {
	price := float64(offering.Price) + riskOf(t, offering)
	// A type with an accelerator is not bought for its CPU.
	if p.typical > 0 && !IsAccelerated(t) {
		price *= float64(p.typical) / float64(max(t.CPUScore, p.slowest))
	}
	return v1alpha1.Price(math.Round(price))
}

// riskOf returns what an offering's interruptions cost an hour, beyond those that any spot instance must expect.
func riskOf(t *v1alpha1.InstanceType, offering *v1alpha1.Offering) float64 {
	if offering.InterruptionRate <= spotrisk.UsualRate {
		return 0
	}
	price, rate := float64(offering.Price), float64(offering.InterruptionRate)
	evictions := EvictionTime.Hours()*price + float64(EvictionPrice)*podsPerCPU*t.Capacity.Cpu().AsApproximateFloat64()
	each := Overlap.Hours()*price + interruptedPod*evictions
	return spotrisk.PerHour(rate-spotrisk.UsualRate)*each + price*tenfoldRisk*math.Log10(rate/spotrisk.UsualRate)
}

// IsRiskier reports whether an offering is interrupted more often than another, and than is usual.
func IsRiskier(offering, other *v1alpha1.Offering) bool {
	return offering.InterruptionRate > max(other.InterruptionRate, spotrisk.UsualRate)
}

// IsAccelerated reports whether a type has a GPU or another accelerator.
func IsAccelerated(t *v1alpha1.InstanceType) bool {
	return t.Labels[v1alpha1.LabelInstanceGPUCount] != "" || t.Labels[v1alpha1.LabelInstanceAcceleratorCount] != "" ||
		t.Labels[v1alpha1.LabelInstanceAcceleratorManufacturer] != ""
}

// IsNearTie reports whether a price is so little above the lowest that the better type should win.
func IsNearTie(price, lowest v1alpha1.Price) bool { return price*100 <= lowest*(100+fasterPercent) }

// WinsNearTie reports whether a pool would rather have one type than another that costs about the same. It is no part
// of the price, so no node is replaced for it.
func WinsNearTie(pool *v1alpha1.NodePool, t, other *v1alpha1.InstanceType) bool {
	return pool.Spec.CPUSpeed != v1alpha1.CPUSpeedIgnore && pool.Spec.CPUSpeed != v1alpha1.CPUSpeedPerDollar &&
		other.CPUScore > 0 && t.CPUScore*100 >= other.CPUScore*(100+clearlyFasterPercent)
}
