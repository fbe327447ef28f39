// Package commitment says what Savings Plans and Reserved Instances absorb of the instances that run.
package commitment

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

// Instance is one that runs, or is about to.
type Instance struct {
	// Labels are those of its type and its zone.
	Labels       map[string]string
	CapacityType v1alpha1.CapacityType
	// ListPrice is AWS's, without any overlay.
	ListPrice v1alpha1.Price
}

// Use is what one commitment absorbs, at list prices.
type Use struct {
	Commitment *v1alpha1.Commitment
	// Of has an amount for each instance, in the order in which they were given. Total is their sum.
	Of    []v1alpha1.Price
	Total v1alpha1.Price
}

// Idle returns what is paid for and not used.
func (u Use) Idle() v1alpha1.Price { return u.Commitment.Spec.HourlyListCost - u.Total }

// Coverage has the use of each commitment that is in force, the narrowest first.
type Coverage []Use

// Of returns how much of the list price of the instance at an index is absorbed.
func (c Coverage) Of(instance int) (covered v1alpha1.Price) {
	for _, use := range c {
		covered += use.Of[instance]
	}
	return covered
}

// Total returns how much is absorbed of all instances, at list prices.
func (c Coverage) Total() (covered v1alpha1.Price) {
	for _, use := range c {
		covered += use.Total
	}
	return covered
}

// Cover applies the commitments that are in force at a time. Each serves first the instances that the fewest
// broader ones could, then the smallest, and covers part of an instance when it runs short.
func Cover(commitments []*v1alpha1.Commitment, now time.Time, instances []Instance) Coverage {
	active := InForce(commitments, now)
	if len(active) == 0 {
		return nil
	}
	selected := make([][]int, len(active))
	uncovered, chances := make([]v1alpha1.Price, len(instances)), make([]int, len(instances))
	for i, instance := range instances {
		uncovered[i] = instance.ListPrice
		for c, commitment := range active {
			if Selects(commitment, instance) {
				selected[c] = append(selected[c], i)
				chances[i]++
			}
		}
	}
	coverage := make(Coverage, len(active))
	for c, commitment := range active {
		slices.SortStableFunc(selected[c], func(a, b int) int {
			return cmp.Or(cmp.Compare(chances[a], chances[b]), cmp.Compare(instances[a].ListPrice, instances[b].ListPrice))
		})
		use := Use{Commitment: commitment, Of: make([]v1alpha1.Price, len(instances))}
		for _, i := range selected[c] {
			use.Of[i] = min(uncovered[i], use.Idle())
			use.Total += use.Of[i]
			uncovered[i] -= use.Of[i]
			chances[i]--
		}
		coverage[c] = use
	}
	return coverage
}

// OnTop returns what is still paid for an instance once part of its list price is covered. An overlay, which makes
// price differ from listPrice, applies to the rest.
func OnTop(price, listPrice, covered v1alpha1.Price) v1alpha1.Price {
	if covered <= 0 {
		return price
	}
	if covered >= listPrice {
		return 0
	}
	high, low := bits.Mul64(uint64(price), uint64(listPrice-covered))
	rest, _ := bits.Div64(high, low, uint64(listPrice))
	return v1alpha1.Price(rest)
}

// Selects reports whether a commitment can cover an instance. Commitments are for Linux, whose prices Mortise knows.
func Selects(commitment *v1alpha1.Commitment, instance Instance) bool {
	return instance.CapacityType == v1alpha1.CapacityTypeOnDemand && instance.Labels[corev1.LabelOSStable] != string(corev1.Windows) &&
		!slices.ContainsFunc(commitment.Spec.Requirements, func(r v1alpha1.Requirement) bool {
			value, present := instance.Labels[r.Key]
			return !nodepool.Allows(r, value, present)
		})
}

// HasExpired reports whether a commitment has ended.
func HasExpired(commitment *v1alpha1.Commitment, now time.Time) bool {
	return commitment.Spec.Expires != nil && !now.Before(commitment.Spec.Expires.Time)
}

// InForce returns the commitments that have not expired, in the order in which AWS applies them: the narrowest first.
func InForce(commitments []*v1alpha1.Commitment, now time.Time) []*v1alpha1.Commitment {
	active := slices.DeleteFunc(slices.Clone(commitments), func(c *v1alpha1.Commitment) bool { return HasExpired(c, now) })
	slices.SortFunc(active, func(a, b *v1alpha1.Commitment) int {
		return cmp.Or(slices.Compare(breadth(a), breadth(b)), strings.Compare(a.Name, b.Name))
	})
	return active
}

// breadth compares commitments: those that name types, then families, then anything else of a type, then nothing.
// Among those, the one with fewer names is narrower, and then the one with more conditions, such as a zone.
func breadth(commitment *v1alpha1.Commitment) []int {
	const types, families, traits, everything = 0, 1, 2, 3
	narrowest, conditions := []int{everything, 0}, 0
	for _, r := range commitment.Spec.Requirements {
		own := []int{traits, 0}
		switch isList := r.Operator == v1alpha1.OperatorIn; {
		case r.Key == corev1.LabelTopologyRegion || r.Key == corev1.LabelOSStable || r.Key == v1alpha1.LabelInstanceTenancy:
			continue // These hardly differ within a cluster.
		case isList && r.Key == corev1.LabelInstanceTypeStable:
			own = []int{types, len(r.Values)}
		case isList && r.Key == v1alpha1.LabelInstanceFamily:
			own = []int{families, len(r.Values)}
		}
		if conditions++; slices.Compare(own, narrowest) < 0 {
			narrowest = own
		}
	}
	return append(narrowest, -conditions)
}
