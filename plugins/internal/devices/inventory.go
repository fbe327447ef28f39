// Package devices is what Mortise knows of dynamic resource allocation.
//
// Room is counted by DeviceClass, as if each were an extended resource: a node shows its devices as allocatable, and a
// pod shows its claims as overhead. The counts only guide packing and hold seats. Upstream's allocator is the judge.
package devices

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"
)

const (
	// indexNode has "" for what belongs to no single node.
	indexNode = "mortise.dev/node"
	// compiledSelectors is how many are kept compiled.
	compiledSelectors = 256
)

// Stores hold a cluster's objects. An informer may be filling each. TaintRules may be nil.
type Stores struct{ Classes, Slices, Claims, Templates, TaintRules toolscache.Indexer }

// Inventory is a cluster's devices and the claims on them. It is safe for concurrent use. Nil is a cluster with none.
type Inventory struct {
	stores    Stores
	features  feature.Features
	selectors func() *cel.Cache
	classes   atomic.Pointer[classes]
}

// New returns the inventory of some stores. It knows no DeviceClass until Refresh is called.
func New(stores Stores) (*Inventory, error) {
	v := &Inventory{stores: stores, features: feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)}
	v.selectors = sync.OnceValue(func() *cel.Cache {
		return cel.NewCache(compiledSelectors, cel.Features{
			EnableConsumableCapacity: v.features.EnableDRAConsumableCapacity,
			EnableListTypeAttributes: v.features.EnableDRAListTypeAttributes,
		})
	})
	v.classes.Store(&classes{})
	return v, errors.Join(
		stores.Slices.AddIndexers(toolscache.Indexers{indexNode: func(slice any) ([]string, error) {
			return []string{ptr.Deref(slice.(*resourcev1.ResourceSlice).Spec.NodeName, "")}, nil
		}}),
		stores.Claims.AddIndexers(toolscache.Indexers{indexNode: func(item any) ([]string, error) {
			if claim := item.(*resourcev1.ResourceClaim); claim.Status.Allocation != nil {
				return []string{NodeOf(claim)}, nil
			}
			return nil, nil
		}}),
	)
}

func typed[T any](items []any) []*T {
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = item.(*T)
	}
	return objects
}

func on[T any](store toolscache.Indexer, node string) []*T {
	// The only error is an unknown index.
	items, _ := store.ByIndex(indexNode, node)
	return typed[T](items)
}

// slicesOn returns a node's slices, or for "" those of no single node, with the taints that rules give their devices.
func (v *Inventory) slicesOn(node string) []*resourcev1.ResourceSlice {
	published := on[resourcev1.ResourceSlice](v.stores.Slices, node)
	if len(published) == 0 || v.stores.TaintRules == nil {
		return published
	}
	passes := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	for _, rule := range typed[resourcev1.DeviceTaintRule](v.stores.TaintRules.List()) {
		for i, slice := range published {
			by := rule.Spec.DeviceSelector
			if by == nil || !passes(by.Driver, slice.Spec.Driver) || !passes(by.Pool, slice.Spec.Pool.Name) {
				continue
			}
			published[i] = slice.DeepCopy()
			for j, device := range slice.Spec.Devices {
				if passes(by.Device, device.Name) {
					published[i].Spec.Devices[j].Taints = append(slices.Clip(device.Taints), rule.Spec.Taint)
				}
			}
		}
	}
	return published
}

// Nodes names those that have published slices.
func (v *Inventory) Nodes() []string {
	return slices.DeleteFunc(v.stores.Slices.ListIndexFuncValues(indexNode), func(name string) bool { return name == "" })
}

// NodeOf returns the one node that a claim's devices are on, or "" if there are none or other nodes reach them too.
func NodeOf(claim *resourcev1.ResourceClaim) string {
	if claim == nil || claim.Status.Allocation == nil || claim.Status.Allocation.NodeSelector == nil {
		return ""
	}
	if terms := claim.Status.Allocation.NodeSelector.NodeSelectorTerms; len(terms) == 1 {
		for _, field := range terms[0].MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// deviceClass is a DeviceClass with the resources that count its devices.
type deviceClass struct {
	*resourcev1.DeviceClass
	// own is empty if the class has devices that are on no single node, which a node's room cannot stand for.
	// backed is the extended resource that the class serves, if any.
	own, backed corev1.ResourceName
}

type classes map[string]deviceClass

// Refresh reads the DeviceClasses again, and reports whether room is now counted differently.
func (v *Inventory) Refresh() bool {
	all, backing := typed[resourcev1.DeviceClass](v.stores.Classes.List()), map[string]*resourcev1.DeviceClass{}
	// Of several classes that back a resource, Kubernetes takes the newest, and then the first by name.
	slices.SortFunc(all, func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	for _, each := range all {
		backing[ptr.Deref(each.Spec.ExtendedResourceName, "")] = each
	}
	fresh, remote := classes{}, on[resourcev1.ResourceSlice](v.stores.Slices, "")
	for _, each := range all {
		counted := deviceClass{DeviceClass: each}
		if !slices.ContainsFunc(remote, func(slice *resourcev1.ResourceSlice) bool {
			return slices.ContainsFunc(slice.Spec.Devices, func(d resourcev1.Device) bool { return v.selects(each, slice.Spec.Driver, d) })
		}) {
			counted.own = corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + each.Name)
			if name := ptr.Deref(each.Spec.ExtendedResourceName, ""); backing[name] == each {
				counted.backed = corev1.ResourceName(name)
			}
		}
		fresh[each.Name] = counted
	}
	return !maps.Equal(fresh, *v.classes.Swap(&fresh))
}

// selects takes a selector that fails for a refusal, since upstream then allocates nothing.
func (v *Inventory) selects(class *resourcev1.DeviceClass, driver string, device resourcev1.Device) bool {
	return !slices.ContainsFunc(class.Spec.Selectors, func(selector resourcev1.DeviceSelector) bool {
		compiled := v.selectors().GetOrCompile(ptr.Deref(selector.CEL, resourcev1.CELDeviceSelector{}).Expression)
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

// classLister serves upstream's allocator.
type classLister struct {
	resourcelisters.DeviceClassLister
}

func (l classLister) List() ([]*resourcev1.DeviceClass, error) {
	return l.DeviceClassLister.List(labels.Everything())
}
