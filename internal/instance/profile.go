package instance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// The extended resources that follow from an instance type.
const (
	ResourceNVIDIAGPU  corev1.ResourceName = "nvidia.com/gpu"
	ResourceAMDGPU     corev1.ResourceName = "amd.com/gpu"
	ResourceGaudi      corev1.ResourceName = "habana.ai/gaudi"
	ResourceNeuron     corev1.ResourceName = "aws.amazon.com/neuron"
	ResourceNeuronCore corev1.ResourceName = "aws.amazon.com/neuroncore"
	ResourcePodENI     corev1.ResourceName = "vpc.amazonaws.com/pod-eni"
	ResourceEFA        corev1.ResourceName = "vpc.amazonaws.com/efa"
)

// EBSDriver is the name of the EBS CSI driver.
const EBSDriver = "ebs.csi.aws.com"

var gpuResources = map[string]corev1.ResourceName{
	"nvidia": ResourceNVIDIAGPU, "amd": ResourceAMDGPU, "habana": ResourceGaudi,
}

// Profile predicts the nodes of one EC2NodeClass.
type Profile struct {
	kubelet       ClassKubelet
	network       v1alpha1.PodNetwork
	extra         corev1.ResourceList
	declared      []v1alpha1.DeclaredDevices
	overlays      Overlays
	interfaces    []v1alpha1.NetworkInterface
	allEFAs       bool
	group         v1alpha1.PlacementGroup
	instanceStore bool
	diskBytes     int64
	bootVolumes   int64
}

// NewProfile checks the settings of a class that bear on a node's size and price. A nil spec has the defaults.
func NewProfile(spec *v1alpha1.EC2NodeClassSpec) (*Profile, error) {
	spec = cmp.Or(spec.DeepCopy(), &v1alpha1.EC2NodeClassSpec{})
	p := &Profile{
		network:       *cmp.Or(spec.PodNetwork, &v1alpha1.PodNetwork{}),
		extra:         spec.ExtraResources,
		declared:      spec.Devices,
		interfaces:    spec.NetworkInterfaces,
		allEFAs:       spec.AllEFAInterfaces,
		instanceStore: spec.InstanceStorePolicy == "RAID0",
	}
	var err error
	if p.kubelet, err = KubeletOf(spec); err != nil {
		return nil, err
	}
	if p.network.ReservedENIs < 0 {
		return nil, fmt.Errorf("spec.podNetwork.reservedENIs: %d is negative", p.network.ReservedENIs)
	}
	if err := validateExtra("spec.extraResources", p.extra); err != nil {
		return nil, err
	}
	if err := validateDevices(p.declared); err != nil {
		return nil, err
	}
	if p.overlays, err = newOverlays(spec.Overlays); err != nil {
		return nil, err
	}
	if p.diskBytes, p.bootVolumes, err = measureDisks(spec); err != nil {
		return nil, err
	}
	return p, nil
}

func validateExtra(field string, extra corev1.ResourceList) error {
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		if !isHugePages(name) && !strings.Contains(string(name), "/") {
			return fmt.Errorf("%s: %q is neither huge pages nor an extended resource such as example.com/device", field, name)
		}
		if quantity := extra[name]; quantity.Sign() < 0 {
			return fmt.Errorf("%s[%s]: %s is negative", field, name, &quantity)
		}
	}
	return nil
}

// Overlays returns the class's overlays.
func (p *Profile) Overlays() Overlays { return p.overlays }

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// InstanceType predicts a node of the given type, without offerings. It fails
// when the class's settings leave that type no room for a pod, or EC2 would refuse them for it.
func (p *Profile) InstanceType(t Type, region string) (v1alpha1.InstanceType, error) {
	if err := p.checkNetwork(t); err != nil {
		return v1alpha1.InstanceType{}, err
	}
	kubelet := p.Kubelet(t)
	if kubelet.MaxPods == 0 {
		return v1alpha1.InstanceType{}, fmt.Errorf("%s has no network interface left for pods", t.Name)
	}
	if cpus := p.kubelet.reservedCPUs.List(); len(cpus) > 0 {
		if last := int64(slices.Max(cpus)); last >= t.VCPUs {
			return v1alpha1.InstanceType{}, fmt.Errorf("%s has no CPU number %d, which spec.userData reserves", t.Name, last)
		}
		// The kubelet reserves these CPUs in place of both amounts.
		kubelet.KubeReserved["cpu"] = strconv.Itoa(len(cpus))
		delete(kubelet.SystemReserved, "cpu")
	}
	labels, capacity := p.Labels(t, region), p.capacity(t, kubelet)
	p.overlays.addCapacity(labels, capacity)
	allocatable, err := allocatableOf(capacity, kubelet)
	if err != nil {
		return v1alpha1.InstanceType{}, fmt.Errorf("%s: %w", t.Name, err)
	}
	// A catalog may state more room than the default reservations would leave.
	if capacity.Memory().Value() > t.MemoryMiB*mebibyte {
		capacity[corev1.ResourceMemory] = bytesOf(t.MemoryMiB * mebibyte)
	}
	return v1alpha1.InstanceType{
		Name:         t.Name,
		Labels:       labels,
		Capacity:     capacity,
		Allocatable:  allocatable,
		CPUScore:     t.CPUScore,
		Devices:      p.devices(t, labels),
		VolumeLimits: map[string]int32{EBSDriver: p.volumeLimit(t)},
	}, nil
}

func (p *Profile) capacity(t Type, kubelet Kubelet) corev1.ResourceList {
	diskBytes := p.diskBytes
	if p.instanceStore && t.LocalNVMeGB > 0 {
		diskBytes = t.LocalNVMeGB * gigabyte
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              countOf(t.VCPUs),
		corev1.ResourceMemory:           bytesOf(kernelMemoryMiB(t) * mebibyte),
		corev1.ResourceEphemeralStorage: bytesOf(filesystemBytes(diskBytes)),
		corev1.ResourcePods:             countOf(int64(kubelet.MaxPods)),
	}
	devices := map[corev1.ResourceName]int64{ResourceNeuron: t.Neuron.Count, ResourceNeuronCore: t.Neuron.Cores, ResourceEFA: countEFAs(p.Interfaces(t))}
	if name, ok := gpuResources[t.GPU.Manufacturer]; ok {
		devices[name] = t.GPU.Count
	}
	if p.network.PodENI {
		devices[ResourcePodENI] = t.BranchENIs
	}
	for name, count := range devices {
		if count > 0 {
			capacity[name] = countOf(count)
		}
	}
	maps.Copy(capacity, p.extra.DeepCopy())
	return capacity
}

func allocatableOf(capacity corev1.ResourceList, kubelet Kubelet) (corev1.ResourceList, error) {
	allocatable := capacity.DeepCopy()
	for _, shared := range []struct {
		name   corev1.ResourceName
		signal string
	}{{corev1.ResourceCPU, ""}, {corev1.ResourceMemory, signalMemory}, {corev1.ResourceEphemeralStorage, signalNodeFS}} {
		name := shared.name
		whole, room := capacity[name], allocatable[name]
		for _, text := range []string{
			kubelet.KubeReserved[string(name)], kubelet.SystemReserved[string(name)], kubelet.EvictionHard[shared.signal],
		} {
			held, err := parseThreshold(cmp.Or(text, "0"))
			if err != nil {
				return nil, err
			}
			room.Sub(held.of(whole))
		}
		for other, pages := range capacity {
			if name == corev1.ResourceMemory && isHugePages(other) {
				room.Sub(pages)
			}
		}
		if room.Sign() <= 0 {
			return nil, fmt.Errorf("reservations take all of its %s (%s)", name, &whole)
		}
		allocatable[name] = room
	}
	return allocatable, nil
}

// lastMeasuredGeneration names, by category, the newest generation whose
// kernels were seen to lose no more than 300 MiB and 4.5% of the advertised memory.
var lastMeasuredGeneration = map[string]int64{
	"a": 1, "c": 6, "d": 3, "g": 5, "h": 1, "i": 4, "im": 4, "inf": 2, "is": 4,
	"m": 6, "p": 4, "r": 6, "t": 4, "trn": 1, "x": 2, "z": 1,
}

// kernelMemoryMiB predicts the memory that the kubelet finds. It errs low: a
// node that is larger than predicted is corrected once seen, and a smaller one is a wasted launch.
func kernelMemoryMiB(t Type) int64 {
	if t.Stated != nil {
		return t.Stated.MemoryMiB + reservedMemoryMiB(t.Stated.MaxPods) + defaultEvictionMiB
	}
	category, generation := t.lineage()
	lostMiB, lostPerMille := int64(300), int64(55)
	switch {
	case category == "vt":
		lostMiB, lostPerMille = 0, 90
	case generation > 0 && generation <= lastMeasuredGeneration[category]:
		lostPerMille = 45
	}
	return max(0, t.MemoryMiB*(1000-lostPerMille)/1000-lostMiB)
}

// sharedAttachments is what most Nitro types before the seventh generation have.
const sharedAttachments = 27

func (p *Profile) volumeLimit(t Type) int32 {
	limit := cmp.Or(t.EBSAttachments, sharedAttachments) - p.bootVolumes
	if !t.EBSDedicated && t.Hypervisor != "xen" {
		limit -= int64(max(0, len(p.Interfaces(t))-1))
		if p.network.Mode != v1alpha1.PodNetworkOverlay {
			limit-- // The VPC CNI attaches a spare interface before the driver counts.
		}
	}
	return int32(max(0, limit))
}

func countOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }
