package cluster

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Reasons of a NodePool's Ready condition.
const (
	ReasonPoolReady         = "Ready"
	ReasonPoolDeleted       = "Deleting"
	ReasonInvalidTemplate   = "InvalidTemplate"
	ReasonNodeClassMissing  = "NodeClassMissing"
	ReasonNodeClassNotReady = "NodeClassNotReady"
	ReasonCatalogPending    = "CatalogPending"
	ReasonNoInstanceTypes   = "NoInstanceTypes"
)

// Pool is a NodePool in one View.
type Pool struct {
	snapshot.Pool
	Nodes []*Node
	// Reason is that of the Ready condition, whose message is NotReady.
	Reason string
	// Unsettled is true until the launcher has caught up with the pool and its class.
	Unsettled bool
	// Breakers are those of the pool's status that still hold.
	Breakers []v1alpha1.Breaker
}

// Pool returns the pool of a name, or nil.
func (v *View) Pool(name string) *Pool {
	if i := slices.IndexFunc(v.Pools, func(p *Pool) bool { return p.NodePool.Name == name }); i >= 0 {
		return v.Pools[i]
	}
	return nil
}

// Missing returns how many nodes a static pool lacks, which is negative if it has too many.
func (p *Pool) Missing() int {
	return snapshot.Lacking(p.NodePool, func(yield func(*snapshot.Node) bool) {
		for _, node := range p.Nodes {
			if !yield(&node.Node) {
				return
			}
		}
	})
}

// readPool returns a pool with what it can buy.
func (c *Cluster) readPool(nodePool *v1alpha1.NodePool) *Pool {
	className := nodePool.Spec.Template.Spec.NodeClassRef.Name
	catalog := c.catalog.of(className)
	pool := &Pool{Pool: snapshot.Pool{NodePool: nodePool, InstanceTypes: catalog.types}}
	pool.Class, _ = c.Classes.Get(className)
	pool.Unsettled = !pool.isCoveredBy(catalog)
	pool.Reason, pool.NotReady = pool.readiness()
	return pool
}

func (p *Pool) isCoveredBy(catalog classCatalog) bool {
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

func (p *Pool) readiness() (reason, message string) {
	className := p.NodePool.Spec.Template.Spec.NodeClassRef.Name
	if p.NodePool.DeletionTimestamp != nil {
		return ReasonPoolDeleted, "it is being deleted, and its nodes leave as their pods find other room"
	}
	if err := nodepool.Validate(p.NodePool).ToAggregate(); err != nil {
		return ReasonInvalidTemplate, err.Error()
	}
	if p.Class == nil {
		return ReasonNodeClassMissing, fmt.Sprintf("its EC2NodeClass %s does not exist: create it, or change nodeClassRef", className)
	}
	if p.Class.DeletionTimestamp != nil {
		return ReasonNodeClassNotReady, fmt.Sprintf("its EC2NodeClass %s is being deleted", className)
	}
	ready := meta.FindStatusCondition(p.Class.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready != nil && ready.Status != metav1.ConditionTrue:
		return ReasonNodeClassNotReady, fmt.Sprintf("its EC2NodeClass %s is not ready: %s", className, ready.Message)
	case ready != nil && p.admitsAnOffering():
		return ReasonPoolReady, ""
	case p.Unsettled:
		return ReasonCatalogPending, fmt.Sprintf("the launcher has not published what its EC2NodeClass %s can launch: is mortise-launcher running?", className)
	default:
		return ReasonNoInstanceTypes, fmt.Sprintf("its requirements match no instance type in the zones of its EC2NodeClass %s: widen them", className)
	}
}

func (p *Pool) admitsAnOffering() bool {
	requirements := nodepool.Requirements(p.NodePool)
	return slices.ContainsFunc(p.InstanceTypes, func(t v1alpha1.InstanceType) bool {
		return nodepool.AdmitsType(requirements, t.Labels) &&
			slices.ContainsFunc(t.Offerings, func(o v1alpha1.Offering) bool { return nodepool.AdmitsOffering(requirements, o) })
	})
}

func setupDigest(pool *Pool, daemons string) string {
	digest := fnv.New64a()
	_, _ = fmt.Fprint(digest, pool.NodePool.Generation, daemons)
	if pool.Class != nil {
		_, _ = fmt.Fprint(digest, pool.Class.UID, pool.Class.Generation)
	}
	return strconv.FormatUint(digest.Sum64(), 36)
}

// NoteGone frees the charge of a claim that has been deleted, or that was refused.
func (c *Cluster) NoteGone(claim *v1alpha1.NodeClaim) {
	c.gone.Set(claim.Name, claim.UID, snapshot.ChargeTTL)
	c.Claims.changes.Add(1)
}

func (c *Cluster) isGone(claim string) bool {
	_, gone := c.gone.Get(claim)
	return gone
}

func (v *View) readBreakers(pool *Pool) {
	if len(pool.NodePool.Status.Breakers) == 0 {
		return
	}
	launches := v.Launches(pool)
	for _, open := range pool.NodePool.Status.Breakers {
		if !launches.IsClosed(open) {
			pool.Breakers = append(pool.Breakers, open)
			pool.Blocks = append(pool.Blocks, launches.Block(open))
		}
	}
}

// Launches returns how far each of a pool's claims has come, but for those that are leaving.
func (v *View) Launches(pool *Pool) breaker.Pool {
	launches := breaker.Pool{Now: v.Now, Setup: setupDigest(pool, v.Daemons.Digest), ImageKindOf: func(name string) string {
		if instanceType := pool.InstanceTypes.Find(name); instanceType != nil {
			return breaker.ImageKind(instanceType.Labels)
		}
		return ""
	}}
	for _, node := range pool.Nodes {
		if node.Leaving {
			continue
		}
		try := breaker.Try{Claim: node.Claim, Overdue: node.IsOverdue(v.Now), InService: node.IsInService()}
		if node.IsOpen() {
			try.Open, try.Workloads = node.Real, node.Workloads()
		}
		launches.Tries = append(launches.Tries, try)
	}
	return launches
}
