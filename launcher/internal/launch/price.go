package launch

import (
	"cmp"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/effective"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/nodeclass"
)

// overlaid returns an offering of a type with the price that the user pays for it.
func (l *Launcher) overlaid(class *nodeclass.Resolved, t instance.Type, offering v1alpha1.Offering) v1alpha1.Offering {
	offerings := []v1alpha1.Offering{offering}
	if overlays := class.Sizes.Overlays(); len(overlays) > 0 || offering.Overlay != "" {
		overlays.Reprice(t.Labels(l.Cloud.Region()), offerings)
	}
	return offerings[0]
}

// isReordered reports whether overlays have made one offering cheaper than another that EC2 sells for no more.
func isReordered(offerings []v1alpha1.Offering) bool {
	byListPrice := slices.SortedFunc(slices.Values(offerings), func(a, b v1alpha1.Offering) int {
		return cmp.Or(cmp.Compare(instance.ListPrice(a), instance.ListPrice(b)), cmp.Compare(b.Price, a.Price))
	})
	return !slices.IsSortedFunc(byListPrice, func(a, b v1alpha1.Offering) int { return cmp.Compare(a.Price, b.Price) })
}

// isChosenAgainstPrice reports whether a plan has put first an offering that costs clearly more than another, for its
// speed or its safety. EC2's own strategy would undo that.
func isChosenAgainstPrice(offerings []v1alpha1.ClaimOffering) bool {
	return slices.ContainsFunc(offerings, func(o v1alpha1.ClaimOffering) bool { return !effective.IsNearTie(offerings[0].Price, o.Price) })
}

// SetPrice prices a claim's instance. AWS's price is read once, and the class's overlays apply as they are now.
func (l *Launcher) SetPrice(claim *v1alpha1.NodeClaim) {
	status := &claim.Status
	offering := kube.OfferingOf(claim)
	// A node can be adopted before prices are known.
	if instance.ListPrice(offering) == 0 {
		snapshot, _ := l.Market.Snapshot()
		sold, _ := snapshot.Type(status.InstanceType)
		quote, ok := snapshot.Quote(sold, status.Zone, status.CapacityType)
		if !ok {
			status.Price = cmp.Or(status.Price, plannedPrice(claim))
			return
		}
		offering.Price, offering.Overlay = quote.Price, ""
	}
	facts, known := l.Market.Type(status.InstanceType)
	if class := l.Classes.Get(claim.Spec.NodeClass); known && class != nil && class.Sizes != nil {
		offering = l.overlaid(class, facts, offering)
	}
	status.Price, status.Overlay, status.ListPrice = offering.Price, offering.Overlay, offering.ListPrice
}

func plannedPrice(claim *v1alpha1.NodeClaim) v1alpha1.Price {
	for _, offering := range claim.Spec.Offerings {
		if offering.InstanceType == claim.Status.InstanceType && offering.Zone == claim.Status.Zone {
			return offering.Price
		}
	}
	return 0
}
