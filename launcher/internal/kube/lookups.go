package kube

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Every look-up here returns the cache's own objects, or nil: copy before changing.

type store interface {
	GetByKey(key string) (any, bool, error)
}

// get ignores the error, which an in-memory store does not have.
func get[T any](from store, key string) *T {
	object, _, _ := from.GetByKey(key)
	typed, _ := object.(*T)
	return typed
}

// indexed ignores the error, which only an index that New did not add would give.
func indexed[T any](informer cache.SharedIndexInformer, from store, index, value string) []*T {
	keys, _ := informer.GetIndexer().IndexKeys(index, value)
	return getAll[T](from, keys)
}

func getAll[T any](from store, keys []string) []*T {
	objects := make([]*T, 0, len(keys))
	for _, key := range keys {
		if object := get[T](from, key); object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func first[T any](objects []*T) *T {
	if len(objects) == 0 {
		return nil
	}
	return objects[0]
}

// Claim returns a NodeClaim by name.
func (c *Cluster) Claim(name string) *v1alpha1.NodeClaim {
	return get[v1alpha1.NodeClaim](c.claims, name)
}

// AllClaims returns every NodeClaim.
func (c *Cluster) AllClaims() []*v1alpha1.NodeClaim {
	return getAll[v1alpha1.NodeClaim](c.claims, c.Claims.GetStore().ListKeys())
}

// ClaimOfInstance returns the NodeClaim that records an instance.
func (c *Cluster) ClaimOfInstance(id string) *v1alpha1.NodeClaim {
	return first(indexed[v1alpha1.NodeClaim](c.Claims, c.claims, byInstance, id))
}

// ClaimOfNode returns the NodeClaim of the node that has a name now.
func (c *Cluster) ClaimOfNode(name string) *v1alpha1.NodeClaim {
	if node := c.Node(name); node != nil {
		return c.ClaimOfInstance(InstanceID(node))
	}
	return nil
}

// ClaimsOfClass returns the NodeClaims that use a class.
func (c *Cluster) ClaimsOfClass(class string) []*v1alpha1.NodeClaim {
	return indexed[v1alpha1.NodeClaim](c.Claims, c.claims, byClass, class)
}

// Node returns a Node by name.
func (c *Cluster) Node(name string) *corev1.Node { return get[corev1.Node](c.nodes, name) }

// AllNodes returns every Node.
func (c *Cluster) AllNodes() []*corev1.Node {
	return getAll[corev1.Node](c.nodes, c.Nodes.GetStore().ListKeys())
}

// NodeOfInstance returns the Node that an instance registered.
func (c *Cluster) NodeOfInstance(id string) *corev1.Node {
	return first(indexed[corev1.Node](c.Nodes, c.nodes, byInstance, id))
}

// NodeLabelledFor returns the Node whose label names a NodeClaim.
func (c *Cluster) NodeLabelledFor(claim string) *corev1.Node {
	return first(indexed[corev1.Node](c.Nodes, c.nodes, byClaim, claim))
}

// Class returns an EC2NodeClass by name.
func (c *Cluster) Class(name string) *v1alpha1.EC2NodeClass {
	return get[v1alpha1.EC2NodeClass](c.Classes.GetStore(), name)
}

// AllClasses returns every EC2NodeClass.
func (c *Cluster) AllClasses() []*v1alpha1.EC2NodeClass {
	return getAll[v1alpha1.EC2NodeClass](c.Classes.GetStore(), c.Classes.GetStore().ListKeys())
}

// CanGo reports whether a class is deleted and has no NodeClaim left.
func (c *Cluster) CanGo(class *v1alpha1.EC2NodeClass) bool {
	return class.DeletionTimestamp != nil && len(c.ClaimsOfClass(class.Name)) == 0
}

// Pool returns a NodePool by name.
func (c *Cluster) Pool(name string) *v1alpha1.NodePool {
	return get[v1alpha1.NodePool](c.Pools.GetStore(), name)
}

// PoolsOfClass returns the NodePools that name a class.
func (c *Cluster) PoolsOfClass(class string) []*v1alpha1.NodePool {
	return indexed[v1alpha1.NodePool](c.Pools, c.Pools.GetStore(), byClass, class)
}

// AllSlices returns every CatalogSlice.
func (c *Cluster) AllSlices() []*v1alpha1.CatalogSlice {
	return getAll[v1alpha1.CatalogSlice](c.Slices.GetStore(), c.Slices.GetStore().ListKeys())
}

// SlicesOfClass returns the published catalog of a class.
func (c *Cluster) SlicesOfClass(class string) []*v1alpha1.CatalogSlice {
	return indexed[v1alpha1.CatalogSlice](c.Slices, c.Slices.GetStore(), byClass, class)
}

// PodsOn returns the pods that are bound to a node, with only the fields that trimPod keeps.
func (c *Cluster) PodsOn(node string) []*corev1.Pod {
	return indexed[corev1.Pod](c.Pods, c.Pods.GetStore(), byNode, node)
}

// DisksOn returns the volumes that are attached to a node.
func (c *Cluster) DisksOn(node string) []*storagev1.VolumeAttachment {
	return indexed[storagev1.VolumeAttachment](c.Disks, c.Disks.GetStore(), byNode, node)
}

// ResourceSlicesOn returns what a node's drivers of dynamic resource allocation have published.
func (c *Cluster) ResourceSlicesOn(node string) []*resourcev1.ResourceSlice {
	return indexed[resourcev1.ResourceSlice](c.ResourceSlices, c.ResourceSlices.GetStore(), byNode, node)
}

// CSINode returns what a node's storage drivers report.
func (c *Cluster) CSINode(node string) *storagev1.CSINode {
	return get[storagev1.CSINode](c.CSINodes.GetStore(), node)
}

// DaemonSet returns a DaemonSet by namespace/name.
func (c *Cluster) DaemonSet(key string) *appsv1.DaemonSet {
	return get[appsv1.DaemonSet](c.DaemonSets.GetStore(), key)
}

// HasNodePorts reports whether any Service may have a load balancer send its traffic to nodes.
func (c *Cluster) HasNodePorts() bool {
	return slices.ContainsFunc([]corev1.ServiceType{corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort}, func(kind corev1.ServiceType) bool {
		return len(indexed[corev1.Service](c.services, c.services.GetStore(), byType, string(kind))) > 0
	})
}

// BudgetsIn returns a namespace's PodDisruptionBudgets.
func (c *Cluster) BudgetsIn(namespace string) []*policyv1.PodDisruptionBudget {
	return indexed[policyv1.PodDisruptionBudget](c.Budgets, c.Budgets.GetStore(), cache.NamespaceIndex, namespace)
}
