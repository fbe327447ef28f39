package cache

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// classCatalog is a class's CatalogSlices, joined. It is kept until one changes, since the planner keeps what it
// derives from it.
type classCatalog struct {
	types  snapshot.Catalog
	slices int
}

func (c *Cache) catalogOf(claim *v1alpha1.NodeClaim) snapshot.Catalog {
	return c.catalog(claim.Spec.NodeClass).types
}

func (c *Cache) catalog(class string) classCatalog {
	joined, isKnown := c.catalogs[class]
	if isKnown {
		return joined
	}
	// A lister only fails on a bad selector.
	all, _ := c.Own.Mortise().V1alpha1().CatalogSlices().Lister().List(labels.Everything())
	for _, slice := range all {
		if slice.Spec.NodeClass == class {
			joined.types, joined.slices = append(joined.types, slice.Spec.InstanceTypes...), joined.slices+1
		}
	}
	slices.SortFunc(joined.types, func(a, b v1alpha1.InstanceType) int { return strings.Compare(a.Name, b.Name) })
	joined.types = c.Devices.Equip(joined.types)
	c.catalogs[class] = joined
	return joined
}

// readPools returns the pools with what they can buy.
func (c *Cache) readPools() (pools []snapshot.Pool) {
	for _, nodePool := range c.Client.Pools.List() {
		className := nodePool.Spec.Template.Spec.NodeClassRef.Name
		catalog := c.catalog(className)
		pool := snapshot.Pool{NodePool: nodePool, InstanceTypes: catalog.types, Lessons: c.daemons.set.LessonsFor(nodePool.Name)}
		// The error says that there is no such class.
		pool.Class, _ = c.Own.Mortise().V1alpha1().EC2NodeClasses().Lister().Get(className)
		pool.AwaitsCatalog, pool.Setup = !isCoveredBy(&pool, catalog), breaker.SetupOf(&pool, c.daemons.set.Digest)
		pool.Reason, pool.NotReady = readiness(&pool)
		pools = append(pools, pool)
	}
	return pools
}

func isCoveredBy(p *snapshot.Pool, catalog classCatalog) bool {
	if p.Class == nil {
		return false
	}
	ready := meta.FindStatusCondition(p.Class.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.Status == metav1.ConditionUnknown || ready.ObservedGeneration != p.Class.Generation {
		return false
	}
	covered := p.Class.Status.Catalog
	return ready.Status == metav1.ConditionFalse || p.NodePool.DeletionTimestamp != nil ||
		covered != nil && covered.NodePools[p.NodePool.Name] == p.NodePool.Generation && int(covered.Slices) == catalog.slices
}

func readiness(p *snapshot.Pool) (reason, message string) {
	className := p.NodePool.Spec.Template.Spec.NodeClassRef.Name
	if p.NodePool.DeletionTimestamp != nil {
		return snapshot.ReasonPoolDeleted, "it is being deleted, and its nodes leave as their pods find other room"
	}
	if err := nodepool.Validate(p.NodePool).ToAggregate(); err != nil {
		return snapshot.ReasonInvalidTemplate, err.Error()
	}
	if p.Class == nil {
		return snapshot.ReasonNodeClassMissing,
			fmt.Sprintf("its EC2NodeClass %s does not exist: create it, or change nodeClassRef", className)
	}
	if p.Class.DeletionTimestamp != nil {
		return snapshot.ReasonNodeClassNotReady, fmt.Sprintf("its EC2NodeClass %s is being deleted", className)
	}
	ready := meta.FindStatusCondition(p.Class.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready != nil && ready.Status != metav1.ConditionTrue:
		return snapshot.ReasonNodeClassNotReady, fmt.Sprintf("its EC2NodeClass %s is not ready: %s", className, ready.Message)
	case ready != nil && admitsAnOffering(p):
		return snapshot.ReasonPoolReady, ""
	case p.AwaitsCatalog:
		return snapshot.ReasonCatalogPending, fmt.Sprintf(
			"the launcher has not published what its EC2NodeClass %s can launch: is mortise-launcher running?", className)
	default:
		return snapshot.ReasonNoInstanceTypes, fmt.Sprintf(
			"its requirements match no instance type in the zones of its EC2NodeClass %s: widen them", className)
	}
}

func admitsAnOffering(p *snapshot.Pool) bool {
	requirements := nodepool.Requirements(p.NodePool)
	return slices.ContainsFunc(p.InstanceTypes, func(t v1alpha1.InstanceType) bool {
		return nodepool.AdmitsType(requirements, t.Labels) &&
			slices.ContainsFunc(t.Offerings, func(o v1alpha1.Offering) bool { return nodepool.AdmitsOffering(requirements, o) })
	})
}
