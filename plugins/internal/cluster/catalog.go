package cluster

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	listers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/listers/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// catalog joins each class's CatalogSlices. It hands out the same list until
// one changes, since the planner keeps what it derives from it.
type catalog struct {
	slices listers.CatalogSliceLister

	mu      sync.Mutex
	classes map[string]classCatalog
}

type classCatalog struct {
	types  snapshot.Catalog
	slices int
}

func (c *catalog) invalidate(class string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.classes, class)
}

func (c *catalog) of(class string) classCatalog {
	c.mu.Lock()
	defer c.mu.Unlock()
	joined, ok := c.classes[class]
	if ok {
		return joined
	}
	// A lister only fails on a bad selector.
	all, _ := c.slices.List(labels.Everything())
	for _, slice := range all {
		if slice.Spec.NodeClass == class {
			joined.types = append(joined.types, slice.Spec.InstanceTypes...)
			joined.slices++
		}
	}
	slices.SortFunc(joined.types, func(a, b v1alpha1.InstanceType) int { return strings.Compare(a.Name, b.Name) })
	if c.classes == nil {
		c.classes = map[string]classCatalog{}
	}
	c.classes[class] = joined
	return joined
}

// CatalogOf returns what a claim's class can launch.
func (c *Cluster) CatalogOf(claim *v1alpha1.NodeClaim) snapshot.Catalog {
	return c.catalog.of(claim.Spec.NodeClass).types
}

// PredictedVolumeLimits returns the attach limits that one of our nodes is held to until its drivers report the real ones.
func (c *Cluster) PredictedVolumeLimits(name string) map[string]int32 {
	if node, err := c.Informers.Core().V1().Nodes().Lister().Get(name); err == nil {
		if claim, isOurs := c.Claims.Get(seats.HostOf(node).Claim); isOurs {
			return c.CatalogOf(claim).VolumeLimits(claim)
		}
	}
	return nil
}
