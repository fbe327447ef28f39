// Package resourceslices reads what the drivers of dynamic resource allocation have published on a node.
package resourceslices

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// maxLearnedBytes keeps a CatalogSlice, which has the devices of a whole family, small enough for the API server.
const maxLearnedBytes = 48 << 10

// Complete leaves out the slices that are out of date, or whose pool is still being published.
func Complete(all []*resourcev1.ResourceSlice) []*resourcev1.ResourceSlice {
	complete := slices.DeleteFunc(slices.Clone(all), func(slice *resourcev1.ResourceSlice) bool {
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
	slices.SortFunc(complete, func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Or(strings.Compare(a.Spec.Driver, b.Spec.Driver), strings.Compare(a.Name, b.Name))
	})
	return complete
}

// Learn returns what another node of the same type can be expected to publish. It leaves out the drivers whose
// devices are too many to store, or overlap, as partitions that are made on demand do.
func Learn(published []*resourcev1.ResourceSlice) (learned []v1alpha1.DeviceGroup) {
	byDriver, overlaps := map[string][]v1alpha1.DeviceGroup{}, map[string]bool{}
	identities := map[string]string{}
	for _, slice := range Complete(published) {
		driver := slice.Spec.Driver
		for _, device := range slice.Spec.Devices {
			overlaps[driver] = overlaps[driver] || len(device.ConsumesCounters) > 0
			model := v1alpha1.DeviceModel{
				Driver: driver, Attributes: anonymous(device.Attributes, identities), Capacity: device.Capacity,
				AllowMultipleAllocations: ptr.Deref(device.AllowMultipleAllocations, false),
			}
			if groups := byDriver[driver]; len(groups) > 0 && equality.Semantic.DeepEqual(groups[len(groups)-1].DeviceModel, model) {
				groups[len(groups)-1].Count++
			} else {
				byDriver[driver] = append(groups, v1alpha1.DeviceGroup{DeviceModel: model, Count: 1, Learned: true})
			}
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(byDriver)) {
		more := slices.Concat(learned, byDriver[driver])
		// These types always encode.
		if encoded, _ := json.Marshal(more); !overlaps[driver] && len(encoded) <= maxLearnedBytes {
			learned = more
		}
	}
	return learned
}

// anonymous replaces UUIDs, which no other node will have. Those that were equal stay so.
func anonymous(
	attributes map[resourcev1.QualifiedName]resourcev1.DeviceAttribute, identities map[string]string,
) map[resourcev1.QualifiedName]resourcev1.DeviceAttribute {
	attributes = maps.Clone(attributes)
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if value := attributes[name].StringValue; value != nil && strings.HasSuffix(strings.ToLower(string(name)), "uuid") {
			identities[*value] = cmp.Or(identities[*value], "unknown-"+strconv.Itoa(len(identities)))
			attributes[name] = resourcev1.DeviceAttribute{StringValue: new(identities[*value])}
		}
	}
	return attributes
}

// Replace returns some devices with those of others in their place, driver by driver.
func Replace(groups, others []v1alpha1.DeviceGroup) []v1alpha1.DeviceGroup {
	replaced := ByDriver(others)
	kept := slices.DeleteFunc(slices.Clone(groups), func(g v1alpha1.DeviceGroup) bool { return replaced[g.Driver] != nil })
	kept = append(kept, others...)
	slices.SortStableFunc(kept, func(a, b v1alpha1.DeviceGroup) int { return strings.Compare(a.Driver, b.Driver) })
	return kept
}

// Likeliest returns, for each driver that some nodes have shown, the devices that the next one will have. A node that has
// as many as predicted is taken to be healthy and as it was launched, and failing that the one that has the most.
func Likeliest(predicted []v1alpha1.DeviceGroup, nodes [][]v1alpha1.DeviceGroup) (likeliest []v1alpha1.DeviceGroup) {
	seen := map[string][][]v1alpha1.DeviceGroup{}
	for _, node := range nodes {
		for driver, devices := range ByDriver(node) {
			seen[driver] = append(seen[driver], devices)
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(seen)) {
		expected := Count(ByDriver(predicted)[driver])
		rank := func(devices []v1alpha1.DeviceGroup) int32 {
			if Count(devices) == expected {
				return math.MaxInt32
			}
			return Count(devices)
		}
		likeliest = append(likeliest, slices.MaxFunc(seen[driver], func(a, b []v1alpha1.DeviceGroup) int {
			return cmp.Compare(rank(a), rank(b))
		})...)
	}
	return likeliest
}

// ByDriver sorts devices by their driver.
func ByDriver(groups []v1alpha1.DeviceGroup) map[string][]v1alpha1.DeviceGroup {
	byDriver := map[string][]v1alpha1.DeviceGroup{}
	for _, group := range groups {
		byDriver[group.Driver] = append(byDriver[group.Driver], group)
	}
	return byDriver
}

// Count adds up some devices.
func Count(groups []v1alpha1.DeviceGroup) (count int32) {
	for _, group := range groups {
		count += group.Count
	}
	return count
}
