package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	indexNode = "mortise.dev/node"
	// compiledSelectors is how many of the DeviceClasses' selectors are kept compiled.
	compiledSelectors = 64
)

// watchDevices has a node read again when its ResourceSlices change, and all that have some when a DeviceClass does.
func (c *Cache) watchDevices() error {
	c.selectors = cel.NewCache(compiledSelectors, cel.Features{EnableConsumableCapacity: true})
	api := c.Informers.Resource().V1()
	published := api.ResourceSlices().Informer()
	changed := func(nodes ...string) {
		c.note(Urgent, func(n *news) { n.nodes.Insert(nodes...); n.Nodes++ })
	}
	return errors.Join(
		published.AddIndexers(toolscache.Indexers{indexNode: func(slice any) ([]string, error) {
			return []string{ptr.Deref(slice.(*resourcev1.ResourceSlice).Spec.NodeName, "")}, nil
		}}),
		OnChange(published, func(before, after *resourcev1.ResourceSlice) {
			if node := cmp.Or(after, before).Spec.NodeName; node != nil {
				changed(*node)
			}
		}),
		OnAny[resourcev1.DeviceClass](api.DeviceClasses().Informer(), func() {
			changed(published.GetIndexer().ListIndexFuncValues(indexNode)...)
		}),
	)
}

// withDevices returns a node, which may be nil, with the devices that its pods can ask for as extended resources.
func (c *Cache) withDevices(name string, info *framework.NodeInfo) *framework.NodeInfo {
	devices := c.devicesOf(name, info)
	if !maps.Equal(devices, c.setup.Devices[name]) {
		// Snapshots share the map.
		all := map[string]snapshot.Devices{}
		maps.Copy(all, c.setup.Devices)
		if all[name], c.setup.Devices = devices, all; len(devices) == 0 {
			delete(all, name)
		}
	}
	return devices.On(info)
}

func (c *Cache) devicesOf(name string, info *framework.NodeInfo) snapshot.Devices {
	// The only error is an unknown index.
	items, _ := c.Informers.Resource().V1().ResourceSlices().Informer().GetIndexer().ByIndex(indexNode, name)
	if info == nil || len(items) == 0 {
		return nil
	}
	published := make([]*resourcev1.ResourceSlice, len(items))
	for i, item := range items {
		published[i] = item.(*resourcev1.ResourceSlice)
	}
	devices, claimed, classes := snapshot.Devices{}, c.claimedOn(info), c.backingClasses()
	for _, slice := range ofCompletePools(published) {
		for _, device := range slice.Spec.Devices {
			if claimed.Has(structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, device.Name)) ||
				slices.ContainsFunc(device.Taints, func(t resourcev1.DeviceTaint) bool { return t.Effect != resourcev1.DeviceTaintEffectNone }) {
				continue
			}
			for resource, class := range classes {
				if c.selects(class, slice.Spec.Driver, device) {
					devices[resource]++
				}
			}
		}
	}
	return devices
}

// backingClasses returns the class behind each extended resource. Of several, Kubernetes takes the newest, and then the
// first by name.
func (c *Cache) backingClasses() map[corev1.ResourceName]*resourcev1.DeviceClass {
	// A lister only fails on a bad selector.
	all, _ := c.Informers.Resource().V1().DeviceClasses().Lister().List(labels.Everything())
	slices.SortFunc(all, func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	backing := map[corev1.ResourceName]*resourcev1.DeviceClass{}
	for _, class := range all {
		if name := class.Spec.ExtendedResourceName; name != nil {
			backing[corev1.ResourceName(*name)] = class
		}
	}
	return backing
}

// selects takes a selector that fails for a refusal, since upstream then allocates nothing.
func (c *Cache) selects(class *resourcev1.DeviceClass, driver string, device resourcev1.Device) bool {
	return !slices.ContainsFunc(class.Spec.Selectors, func(selector resourcev1.DeviceSelector) bool {
		compiled := c.selectors.GetOrCompile(ptr.Deref(selector.CEL, resourcev1.CELDeviceSelector{}).Expression)
		if compiled.Error != nil {
			return true
		}
		matches, _, err := compiled.DeviceMatches(context.Background(), cel.Device{
			Driver: driver, Attributes: device.Attributes, Capacity: device.Capacity,
			AllowMultipleAllocations: device.AllowMultipleAllocations,
		})
		return err != nil || !matches
	})
}

// ofCompletePools leaves out the slices that are out of date, or whose pool is still being published.
func ofCompletePools(all []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	return slices.DeleteFunc(slices.Clone(all), func(slice *resourcev1.ResourceSlice) bool {
		pool, present := slice.Spec.Pool, int64(0)
		for _, other := range all {
			switch {
			case other.Spec.Driver != slice.Spec.Driver || other.Spec.Pool.Name != pool.Name:
			case other.Spec.Pool.Generation > pool.Generation:
				return true
			case other.Spec.Pool.Generation == pool.Generation:
				present++
			}
		}
		return present < pool.ResourceSliceCount
	})
}

// claimedOn returns the devices that a node's pods hold through claims of their own, which their requests do not show.
func (c *Cache) claimedOn(info *framework.NodeInfo) sets.Set[structured.DeviceID] {
	claimed := sets.Set[structured.DeviceID]{}
	for _, each := range info.GetPods() {
		pod := each.GetPod()
		for _, reference := range pod.Spec.ResourceClaims {
			// Both errors say that the claim does not exist.
			name, _, _ := resourceclaim.Name(pod, &reference)
			claim, _ := c.Informers.Resource().V1().ResourceClaims().Lister().ResourceClaims(pod.Namespace).Get(ptr.Deref(name, ""))
			if claim == nil || claim.Status.Allocation == nil {
				continue
			}
			for _, result := range claim.Status.Allocation.Devices.Results {
				if !ptr.Deref(result.AdminAccess, false) {
					claimed.Insert(structured.MakeDeviceID(result.Driver, result.Pool, result.Device))
				}
			}
		}
	}
	return claimed
}
