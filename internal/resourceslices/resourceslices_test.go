package resourceslices

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func sliceOf(driver string, generation, of int64, devices ...resourcev1.Device) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{
		Driver: driver, Devices: devices, Pool: resourcev1.ResourcePool{Name: "node", Generation: generation, ResourceSliceCount: of},
	}}
}

func device(attribute resourcev1.QualifiedName, value string) resourcev1.Device {
	return resourcev1.Device{Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{attribute: {StringValue: &value}}}
}

func summary(groups []v1alpha1.DeviceGroup) (parts []string) {
	for _, group := range groups {
		part := fmt.Sprint(group.Count, " ", group.Driver)
		for _, attribute := range group.Attributes {
			part += " " + *attribute.StringValue
		}
		parts = append(parts, part)
	}
	return parts
}

func TestLearn(t *testing.T) {
	x, y := device("model", "x"), device("model", "y")
	var many []resourcev1.Device
	for i := range 1000 {
		many = append(many, device("core", strconv.Itoa(i)))
	}
	partition := resourcev1.Device{ConsumesCounters: []resourcev1.DeviceCounterConsumption{{CounterSet: "gpu"}}}
	for name, test := range map[string]struct {
		published []*resourcev1.ResourceSlice
		want      []string
	}{
		"alike devices are counted": {[]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, x, x, y)}, []string{"2 a x", "1 a y"}},
		"the latest generation":     {[]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, x), sliceOf("a", 2, 1, y)}, []string{"1 a y"}},
		"part of a pool":            {[]*resourcev1.ResourceSlice{sliceOf("a", 1, 2, x), sliceOf("b", 1, 1, y)}, []string{"1 b y"}},
		"too many to store":         {[]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, many...), sliceOf("b", 1, 1, y)}, []string{"1 b y"}},
		"devices that overlap":      {[]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, x, partition)}, nil},
		"identities are not kept, but what shares one still does": {
			[]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, device("uuid", "1"), device("uuid", "2"), device("parentUUID", "1"))},
			[]string{"1 a unknown-0", "1 a unknown-1", "1 a unknown-0"},
		},
	} {
		if got := summary(Learn(test.published)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTheLikeliestNodeIsThePredictedOneOrElseTheLargest(t *testing.T) {
	x, y := device("model", "x"), device("model", "y")
	one := Learn([]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, x, x), sliceOf("b", 1, 1, x), sliceOf("c", 1, 1, y, y)})
	other := Learn([]*resourcev1.ResourceSlice{sliceOf("a", 1, 1, y), sliceOf("c", 1, 1, x)})
	predicted := []v1alpha1.DeviceGroup{{DeviceModel: v1alpha1.DeviceModel{Driver: "a"}, Count: 1}}
	for _, nodes := range [][][]v1alpha1.DeviceGroup{{one, other}, {other, one}} {
		if got, want := summary(Likeliest(predicted, nodes)), []string{"1 a y", "1 b x", "2 c y"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
