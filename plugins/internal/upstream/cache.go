// Package upstream holds every patch to kube-scheduler, and every reach into it. Read it first when Kubernetes is
// upgraded. It knows nothing of Mortise.
package upstream

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Cache is the scheduler's cache, with a copy of its nodes that costs only what has changed. Dump would copy every
// pod, and UpdateSnapshot uses up the changes to volume claims that the scheduler's own snapshot needs.
type Cache struct {
	schedulercache.Cache

	mu      sync.Mutex
	changed sets.Set[string]

	copies map[string]*framework.NodeInfo
}

// NewCache wraps a cache that is still empty. The scheduler must use the result in its place.
func NewCache(empty schedulercache.Cache) *Cache {
	return &Cache{Cache: empty, changed: sets.Set[string]{}, copies: map[string]*framework.NodeInfo{}}
}

// Nodes returns the nodes with their pods, in no order. None ever changes. Only one goroutine may call it.
func (c *Cache) Nodes() []*framework.NodeInfo {
	c.mu.Lock()
	changed := c.changed
	c.changed = sets.Set[string]{}
	c.mu.Unlock()
	for name := range changed {
		// The cache keeps the pods of a node that has gone.
		if info, err := c.GetNode(name); err == nil && info.Node() != nil {
			c.copies[name] = info
		} else {
			delete(c.copies, name)
		}
	}
	return slices.AppendSeq(make([]*framework.NodeInfo, 0, len(c.copies)), maps.Values(c.copies))
}

// changePod also notes the node that the cache had the pod on, since a pod may be bound elsewhere than it was assumed.
func (c *Cache) changePod(pod *corev1.Pod, change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isAssumed, _ := c.IsAssumedPod(pod); isAssumed {
		assumed, _ := c.GetPod(pod)
		c.changed.Insert(assumed.Spec.NodeName)
	}
	c.changed.Insert(pod.Spec.NodeName)
	return change()
}

func (c *Cache) changeNode(node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Insert(node.Name)
}

// AssumePod implements the scheduler's cache.
func (c *Cache) AssumePod(logger klog.Logger, pod *corev1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.AssumePod(logger, pod) })
}

// ForgetPod implements the scheduler's cache.
func (c *Cache) ForgetPod(logger klog.Logger, pod *corev1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.ForgetPod(logger, pod) })
}

// RemoveAssumedPod implements the scheduler's cache.
func (c *Cache) RemoveAssumedPod(logger klog.Logger, pod *corev1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.RemoveAssumedPod(logger, pod) })
}

// AddPod implements the scheduler's cache.
func (c *Cache) AddPod(logger klog.Logger, pod *corev1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.AddPod(logger, pod) })
}

// UpdatePod implements the scheduler's cache.
func (c *Cache) UpdatePod(logger klog.Logger, before, after *corev1.Pod) error {
	return c.changePod(after, func() error { return c.Cache.UpdatePod(logger, before, after) })
}

// RemovePod implements the scheduler's cache.
func (c *Cache) RemovePod(logger klog.Logger, pod *corev1.Pod) error {
	return c.changePod(pod, func() error { return c.Cache.RemovePod(logger, pod) })
}

// AddNode implements the scheduler's cache.
func (c *Cache) AddNode(logger klog.Logger, node *corev1.Node) {
	defer c.changeNode(node)
	c.Cache.AddNode(logger, node)
}

// UpdateNode implements the scheduler's cache.
func (c *Cache) UpdateNode(logger klog.Logger, before, after *corev1.Node) {
	defer c.changeNode(after)
	c.Cache.UpdateNode(logger, before, after)
}

// RemoveNode implements the scheduler's cache.
func (c *Cache) RemoveNode(logger klog.Logger, node *corev1.Node) error {
	defer c.changeNode(node)
	return c.Cache.RemoveNode(logger, node)
}
