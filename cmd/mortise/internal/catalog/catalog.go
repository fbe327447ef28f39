// Package catalog lists what NodePools can buy.
package catalog

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Report is what some pools can buy.
type Report struct {
	NodePools []pool   `json:"nodePools"`
	Warnings  []string `json:"warnings"`
}

type pool struct {
	Name string `json:"name"`
	// InstanceTypes are as a CatalogSlice has them, with only the pool's offerings, cheapest first.
	InstanceTypes []v1alpha1.InstanceType `json:"instanceTypes"`
}

// New lists the pools' types. notes come before its own warnings.
func New(pools []inventory.Pool, notes []string) *Report {
	r := &Report{NodePools: []pool{}, Warnings: append([]string{}, notes...)}
	for _, p := range pools {
		types := append([]v1alpha1.InstanceType{}, p.Admitted()...)
		slices.SortStableFunc(types, func(a, b v1alpha1.InstanceType) int { return cmp.Compare(lowestPrice(a), lowestPrice(b)) })
		r.NodePools = append(r.NodePools, pool{Name: p.Name, InstanceTypes: types})
		if p.Class == nil {
			r.Warnings = append(r.Warnings, "NodePool "+p.Name+" can buy nothing: "+p.NoClass+".")
		} else if len(types) == 0 {
			r.Warnings = append(r.Warnings, diagnose.MatchesNoType(p).Message)
		}
	}
	r.Warnings = slices.Compact(r.Warnings)
	return r
}

func byPrice(a, b v1alpha1.Offering) int { return cmp.Compare(a.Price, b.Price) }

func lowestPrice(t v1alpha1.InstanceType) v1alpha1.Price {
	return slices.MinFunc(t.Offerings, byPrice).Price
}

// Print implements printing.Report.
func (r *Report) Print(page *printing.Page) {
	for _, p := range r.NodePools {
		page.Heading(printing.Strong, "NodePool %s: %s", p.Name, printing.Count(len(p.InstanceTypes), "instance type"))
		var rows [][]string
		for _, t := range p.InstanceTypes {
			rows = append(rows, row(t))
		}
		if len(rows) > 0 {
			page.Table([]string{"TYPE", "ARCH", "CPU", "MEMORY", "PODS", "GPUS", "ON DEMAND", "SPOT", "ZONES", "NOTES"}, rows)
		}
	}
	page.Heading(printing.Faint, "CPU, memory and pods are allocatable. Prices are per hour, in the cheapest zone; ~ marks an estimate.")
	page.List("Warnings", r.Warnings)
}

func row(t v1alpha1.InstanceType) []string {
	amount := func(name corev1.ResourceName) string { return printing.Amount(name, t.Allocatable[name]) }
	gpus := "-"
	if count := t.Labels[v1alpha1.LabelInstanceGPUCount]; count != "" {
		gpus = strings.TrimSpace(count + " " + t.Labels[v1alpha1.LabelInstanceGPUName])
	}
	var zones, notes []string
	for _, offering := range t.Offerings {
		switch {
		case !offering.Available:
			notes = append(notes, offering.Reason+" for "+string(offering.CapacityType)+" in "+offering.Zone)
			continue
		case offering.ReclaimTime != nil:
			notes = append(notes, printing.Number(offering.ReservedCount)+" in a capacity block in "+offering.Zone)
		case offering.CapacityType == v1alpha1.CapacityTypeReserved:
			notes = append(notes, printing.Number(offering.ReservedCount)+" reserved in "+offering.Zone)
		}
		zones = append(zones, offering.Zone)
	}
	var overlays []string
	for _, offering := range t.Offerings {
		if offering.Overlay != "" && !slices.Contains(overlays, offering.Overlay) {
			overlays = append(overlays, offering.Overlay)
		}
	}
	if len(overlays) > 0 {
		notes = append(notes, "priced by overlay "+strings.Join(overlays, ", "))
	}
	if t.Learned {
		notes = append(notes, "allocatable as real nodes report it")
	}
	return []string{
		t.Name, t.Labels[corev1.LabelArchStable], amount(corev1.ResourceCPU), amount(corev1.ResourceMemory), amount(corev1.ResourcePods), gpus,
		price(t, v1alpha1.CapacityTypeOnDemand), price(t, v1alpha1.CapacityTypeSpot), cmp.Or(printing.Zones(zones), "-"), printing.Some(notes, 2),
	}
}

func price(t v1alpha1.InstanceType, capacityType v1alpha1.CapacityType) string {
	offerings := slices.DeleteFunc(slices.Clone(t.Offerings), func(o v1alpha1.Offering) bool { return o.CapacityType != capacityType })
	if len(offerings) == 0 {
		return "-"
	}
	cheapest := slices.MinFunc(offerings, byPrice)
	if cheapest.Estimated {
		return "~" + printing.Hourly(cheapest.Price)
	}
	return printing.Hourly(cheapest.Price)
}
