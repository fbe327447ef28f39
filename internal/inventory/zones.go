package inventory

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// maxZones keeps the catalog, which has every type in every zone, within reason.
const maxZones = 100

var regionOfZone = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-[0-9]+`)

// RegionOf returns the region that a zone is named after, or "".
func RegionOf(zone string) string { return regionOfZone.FindString(zone) }

// geography collects the regions and zones that objects name.
type geography struct {
	zones sets.Set[string]
	// votes count mentions of a region. A node or a pool says more than a pod that may have strayed in.
	votes map[string]int
}

const (
	podVotes  = 1
	poolVotes = 1 << 20
)

func (g geography) add(votes int, key string, wanted bool, values ...string) {
	for _, value := range values {
		switch key {
		case corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion:
			if wanted && value != "" {
				g.votes[value] += votes
			}
		case corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, nodepool.LabelEBSZone:
			if wanted && value != "" {
				g.zones.Insert(value)
			}
			if region := RegionOf(value); region != "" {
				g.votes[region] += votes
			}
		}
	}
}

func (g geography) addRequirements(requirements []corev1.NodeSelectorRequirement) {
	for _, r := range requirements {
		g.add(podVotes, r.Key, r.Operator == corev1.NodeSelectorOpIn, r.Values...)
	}
}

// Region is where an offline cluster is.
type Region struct {
	Name  string
	Zones []string
}

// BuiltinPricesNote returns a warning if the built-in catalog is not of this region, or nothing.
func BuiltinPricesNote(region string) []string {
	if region == instance.BuiltinRegion {
		return nil
	}
	return []string{fmt.Sprintf("Types and prices are those of %s, not of %s. For your own, pass what mortise catalog export writes to --catalog.", instance.BuiltinRegion, region)}
}

// Region returns the one that the objects and pods name, with its zones a to c and any other zone that they name.
func (o *Objects) Region(pods []*corev1.Pod) (Region, error) {
	g := geography{zones: sets.New[string](), votes: map[string]int{}}
	for _, node := range o.Nodes {
		for key, value := range node.Labels {
			g.add(poolVotes, key, true, value)
		}
	}
	for _, pool := range o.Pools {
		for _, r := range nodepool.Requirements(pool) {
			g.add(poolVotes, r.Key, r.Operator == v1alpha1.OperatorIn, r.Values...)
		}
	}
	for _, pod := range pods {
		g.addRequirements(NodeRequirements(&pod.Spec))
	}
	for _, volume := range o.Volumes {
		if affinity := volume.Spec.NodeAffinity; affinity != nil {
			g.addRequirements(nodeselect.Expressions(affinity.Required))
		}
		for key, value := range volume.Labels {
			g.add(podVotes, key, true, strings.Split(value, "__")...)
		}
	}
	for _, class := range o.StorageClasses {
		g.addRequirements(nodeselect.OfStorageClass(class))
	}
	for _, capacity := range o.StorageCapacities {
		g.addRequirements(nodeselect.OfStorageCapacity(capacity))
	}
	// An account's commitments may be for other regions too, so they only speak if nothing else does.
	committed := geography{zones: sets.New[string](), votes: map[string]int{}}
	for _, c := range o.Commitments {
		for _, r := range c.Spec.Requirements {
			committed.add(podVotes, r.Key, r.Operator == v1alpha1.OperatorIn, r.Values...)
		}
	}
	if len(g.votes) == 0 {
		g.votes = committed.votes
	}

	name := instance.BuiltinRegion
	regions := slices.Sorted(maps.Keys(g.votes))
	for _, region := range regions {
		if g.votes[region] > g.votes[name] {
			name = region
		}
	}
	if len(regions) > 1 {
		o.Notef("The files name several regions (%s), but a cluster has one. The plan takes it to be %s.", printing.Some(regions, 5), name)
	}
	for zone := range committed.zones {
		if RegionOf(zone) == name {
			g.zones.Insert(zone)
		}
	}
	if g.zones.Insert(name+"a", name+"b", name+"c").Len() > maxZones {
		return Region{}, fmt.Errorf("the files name %d zones; the limit is %d", g.zones.Len(), maxZones)
	}
	return Region{Name: name, Zones: sets.List(g.zones)}, nil
}
