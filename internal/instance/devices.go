package instance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/resourceslices"
)

// The drivers of dynamic resource allocation whose devices follow from an instance type, and their DeviceClasses.
const (
	NVIDIADriver = "gpu.nvidia.com"
	NVIDIAClass  = "gpu.nvidia.com"
	EFADriver    = "dra.net"
	EFAClass     = "efa.networking.k8s.aws"
	// EFAProduct is an adapter's attribute dra.net/pciDevice.
	EFAProduct = "Elastic Fabric Adapter (EFA)"
)

type attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute

// gpuModel is what NVIDIA's driver says of a GPU. roots counts the PCIe roots of a type that has eight.
type gpuModel struct {
	product, architecture, capability, memory string
	roots                                     int64
}

// gpuModels are by EC2's name for the GPU, with its memory in GiB where that tells two apart.
var gpuModels = map[string]gpuModel{
	"t4":      {"Tesla T4", "Turing", "7.5.0", "15Gi", 0},
	"a10g":    {"NVIDIA A10G", "Ampere", "8.6.0", "23028Mi", 0},
	"l4":      {"NVIDIA L4", "Ada Lovelace", "8.9.0", "23034Mi", 0},
	"l40s":    {"NVIDIA L40S", "Ada Lovelace", "8.9.0", "46068Mi", 0},
	"a100 40": {"NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi", 4},
	"a100 80": {"NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", "80Gi", 4},
	"h100":    {"NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "81152Mi", 8},
	"h200":    {"NVIDIA H200", "Hopper", "9.0.0", "140Gi", 8},
	"b200":    {"NVIDIA B200", "Blackwell", "10.0.0", "182784Mi", 8},
	"b300":    {"NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0", "268Gi", 8},
}

func text(value string) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{StringValue: &value}
}

// devices returns what the drivers will publish on a node of a type, as far as the catalog and the class say.
func (p *Profile) devices(t Type, labels map[string]string) []v1alpha1.DeviceGroup {
	var counted []v1alpha1.DeviceGroup
	var additions []v1alpha1.DeviceModel
	for _, declared := range p.declared {
		switch {
		case !nodepool.AdmitsType(declared.Requirements, labels):
		case declared.Count == nil:
			additions = append(additions, declared.DeviceModel)
		default:
			counted = append(counted, v1alpha1.DeviceGroup{DeviceModel: declared.DeviceModel, Count: *declared.Count})
		}
	}
	var groups []v1alpha1.DeviceGroup
	for _, group := range resourceslices.Replace(predictDevices(t, countEFAs(p.Interfaces(t))), counted) {
		for _, more := range additions {
			if more.Driver == group.Driver {
				group.Attributes, group.Capacity = joined(group.Attributes, more.Attributes), joined(group.Capacity, more.Capacity)
				group.AllowMultipleAllocations = group.AllowMultipleAllocations || more.AllowMultipleAllocations
			}
		}
		if group.Count > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

func joined[V any](a, b map[resourcev1.QualifiedName]V) map[resourcev1.QualifiedName]V {
	if len(a) == 0 {
		return b
	}
	a = maps.Clone(a)
	maps.Copy(a, b)
	return a
}

func predictDevices(t Type, efas int64) []v1alpha1.DeviceGroup {
	known := cmp.Or(gpuModels[t.GPU.Name], gpuModels[fmt.Sprintf("%s %d", t.GPU.Name, t.GPU.MemoryMiB/1024)])
	if t.GPU.Count < 8 {
		known.roots = 0
	}
	groups := dealToRoots(v1alpha1.DeviceModel{Driver: EFADriver, Attributes: attributes{
		"dra.net/pciDevice": text(EFAProduct), "dra.net/rdma": {BoolValue: new(true)},
	}}, efas, known.roots)
	if t.GPU.Manufacturer != "nvidia" {
		return groups
	}
	// Error correction can take a sixteenth of what EC2 lists.
	gpu, memory := attributes{"type": text("gpu")}, bytesOf(t.GPU.MemoryMiB*15/16*mebibyte)
	if known.product != "" {
		gpu["productName"], gpu["architecture"] = text(known.product), text(known.architecture)
		gpu["cudaComputeCapability"] = resourcev1.DeviceAttribute{VersionValue: &known.capability}
		memory = resource.MustParse(known.memory)
	}
	return append(groups, dealToRoots(v1alpha1.DeviceModel{
		Driver: NVIDIADriver, Attributes: gpu, Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: memory}},
	}, t.GPU.Count, known.roots)...)
}

// dealToRoots spreads devices evenly over the PCIe roots, by which claims pair a GPU with the adapter beside it.
func dealToRoots(model v1alpha1.DeviceModel, count, roots int64) (groups []v1alpha1.DeviceGroup) {
	if roots == 0 && count > 0 {
		return []v1alpha1.DeviceGroup{{DeviceModel: model, Count: int32(count)}}
	}
	for root := range min(roots, count) {
		group := v1alpha1.DeviceGroup{DeviceModel: model, Count: int32((count - root + roots - 1) / roots)}
		group.Attributes = joined(model.Attributes, attributes{"resource.kubernetes.io/pcieRoot": text(fmt.Sprint("unknown-", root))})
		groups = append(groups, group)
	}
	return groups
}

func validateDevices(declared []v1alpha1.DeclaredDevices) error {
	for i, entry := range declared {
		for _, name := range slices.Sorted(maps.Keys(entry.Attributes)) {
			value, set := entry.Attributes[name], 0
			for _, isSet := range []bool{
				value.IntValue != nil, value.BoolValue != nil, value.StringValue != nil, value.VersionValue != nil,
				value.IntValues != nil, value.BoolValues != nil, value.StringValues != nil, value.VersionValues != nil,
			} {
				if isSet {
					set++
				}
			}
			if set != 1 {
				return fmt.Errorf("spec.devices[%d].attributes[%s]: set exactly one of int, bool, string and version", i, name)
			}
			if value.VersionValue == nil {
				continue
			}
			if _, err := version.ParseSemantic(*value.VersionValue); err != nil {
				return fmt.Errorf("spec.devices[%d].attributes[%s].version: %q is not a version such as 1.2.0", i, name, *value.VersionValue)
			}
		}
	}
	return nil
}
