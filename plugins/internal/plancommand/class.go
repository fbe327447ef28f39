package plancommand

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// fromClass is what a node's class changes about it. Most nodes have none of it.
type fromClass struct {
	Overlays []string `json:"overlays,omitempty"`
	// ListHourlyCost is the node's cost without the overlays, if one sets its price.
	ListHourlyCost float64 `json:"listHourlyCost,omitempty"`
	PlacementGroup string  `json:"placementGroup,omitempty"`
	EFAInterfaces  int64   `json:"efaInterfaces,omitempty"`

	listCost v1alpha1.Price
}

// addClassSettings fills in each node's fromClass, and sums them up by pool.
func (r *report) addClassSettings(pools []inventory.Pool) {
	for _, pool := range pools {
		var nodes []newNode
		for i := range r.Nodes {
			if node := &r.Nodes[i]; node.NodePool == pool.Name {
				node.fromClass = classSettings(pool, node)
				nodes = append(nodes, *node)
			}
		}
		if len(nodes) > 0 {
			r.classLines = append(r.classLines, describeClassSettings(pool, nodes)...)
		}
	}
}

func classSettings(pool inventory.Pool, node *newNode) fromClass {
	settings := fromClass{PlacementGroup: pool.PlacementGroup(), listCost: node.price}
	i, found := slices.BinarySearchFunc(pool.InstanceTypes, node.InstanceType, func(t v1alpha1.InstanceType, name string) int {
		return strings.Compare(t.Name, name)
	})
	if !found {
		return settings
	}
	t := pool.InstanceTypes[i]
	settings.EFAInterfaces = inventory.EFAs(t)
	for _, offering := range t.Offerings {
		if offering.Zone != node.Zone || offering.CapacityType != node.CapacityType {
			continue
		}
		settings.Overlays = pool.OverlaysOf(t, offering)
		if offering.Overlay != "" {
			settings.listCost = instance.ListPrice(offering) + pool.Spec.NodeCost
			settings.ListHourlyCost = settings.listCost.Dollars()
		}
	}
	return settings
}

func describeClassSettings(pool inventory.Pool, nodes []newNode) (lines []string) {
	var cost, listCost v1alpha1.Price
	var efas int64
	overlaid := map[string]int{}
	for _, node := range nodes {
		cost, listCost, efas = cost+node.price, listCost+node.listCost, efas+node.EFAInterfaces
		for _, name := range node.Overlays {
			overlaid[name]++
		}
	}
	say := func(format string, args ...any) {
		lines = append(lines, "NodePool "+pool.Name+": "+fmt.Sprintf(format, args...))
	}
	for _, overlay := range pool.Class.Spec.Overlays {
		if count := overlaid[overlay.Name]; count > 0 {
			say("overlay %s holds for %s.", inventory.DescribeOverlay(overlay), printing.Count(count, "node"))
		}
	}
	if cost != listCost {
		say("its nodes cost %s an hour, and would cost %s at list prices.", printing.Hourly(cost), printing.Hourly(listCost))
	}
	if group := pool.PlacementGroup(); group != "" {
		say("%s in placement group %s.", printing.Count(len(nodes), "node"), group)
	}
	if efas > 0 {
		say("%s in all.", printing.Count(efas, "EFA interface"))
	}
	return lines
}
