package commitments

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

// prices are by instance type.
type prices = map[string]v1alpha1.Price

// purchase is a Savings Plan or some Reserved Instances, in a Commitment's terms.
type purchase struct {
	name, title  string
	remarks      []string
	requirements []v1alpha1.Requirement
	// hourlyListCost is in millionths of a dollar, and is rounded once the share is taken.
	hourlyListCost float64
	end            time.Time
	// unusable says why it makes no Commitment.
	unusable string
}

// fixedSizeFamilies are those whose regional Reserved Instances cover only the size that was bought.
var fixedSizeFamilies = sets.New(
	"g4ad", "g4dn", "g5", "g5g", "g6", "g6e", "g6f", "gr6", "gr6f", "hpc7a", "p5", "inf1", "inf2", "u7i-6tb", "u7i-8tb")

func is(key, value string) v1alpha1.Requirement {
	return v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: []string{value}}
}

func ofReservedInstances(r cloud.ReservedInstances, list prices) purchase {
	price, family := list[r.InstanceType], instance.Type{Name: r.InstanceType}.Family()
	p := purchase{
		name: "ri-" + r.ID, title: fmt.Sprintf("Reserved Instances %s (%d x %s)", r.ID, r.Count, r.InstanceType),
		hourlyListCost: float64(price) * float64(r.Count), end: r.End, unusable: r.Unusable,
	}
	if p.unusable == "" && price == 0 {
		p.unusable = "the list price of " + r.InstanceType + " is not known"
	}
	switch {
	case r.Zone != "":
		p.requirements = []v1alpha1.Requirement{
			is(corev1.LabelInstanceTypeStable, r.InstanceType), is(corev1.LabelTopologyZone, r.Zone),
		}
	case fixedSizeFamilies.Has(family):
		p.requirements = []v1alpha1.Requirement{is(corev1.LabelInstanceTypeStable, r.InstanceType)}
	default:
		// AWS converts between sizes by factors that follow their list prices.
		p.requirements = []v1alpha1.Requirement{is(v1alpha1.LabelInstanceFamily, family)}
	}
	return p
}

// ofSavingsPlan converts a commitment, which is counted at the plan's rates, to list prices.
func ofSavingsPlan(plan cloud.SavingsPlan, rates, list prices) purchase {
	p := purchase{
		name: "sp-" + plan.ID, title: fmt.Sprintf("Savings Plan %s ($%s an hour)", plan.ID, plan.Commitment),
		end: plan.End, unusable: plan.Unusable,
	}
	if plan.Family != "" {
		p.requirements = []v1alpha1.Requirement{is(v1alpha1.LabelInstanceFamily, plan.Family)}
	}
	// A Compute plan's discount differs by family. The general ones stand for what a cluster runs.
	var stretches []float64
	for name, rate := range rates {
		t := instance.Type{Name: name}
		isGeneral := slices.Contains([]string{"c", "m", "r"}, t.Category())
		if list[name] > 0 && (t.Family() == plan.Family || plan.Family == "" && isGeneral) {
			stretches = append(stretches, float64(list[name])/float64(rate))
		}
	}
	if len(stretches) == 0 {
		p.unusable = cmp.Or(p.unusable, "no instance type has both a rate in it and a list price")
		return p
	}
	slices.Sort(stretches)
	median := stretches[(len(stretches)-1)/2]
	p.hourlyListCost = float64(plan.Commitment) * median
	discount := func(stretch float64) float64 { return 100 * (1 - 1/stretch) }
	p.remarks = []string{fmt.Sprintf("It is counted at %.0f%% off list prices.", discount(median))}
	if plan.Family == "" {
		p.remarks = append(p.remarks,
			fmt.Sprintf("That is the median of the c, m and r types, which get from %.0f%% to %.0f%% off.",
				discount(stretches[0]), discount(slices.Max(stretches))),
			"Other regions, Fargate and Lambda draw on a Compute plan too.")
	}
	return p
}
