package kubelet

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// This file shares no arithmetic with Mortise's own prediction, so that it can prove that wrong.

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	// filesystemOverhead is what the partition table and the filesystem take of a root disk.
	filesystemOverhead = 76 * mebibyte
	defaultEvictionMiB = 100
)

// resources returns what a kubelet with these settings reports, devices aside.
func (s *settings) resources(machine Machine) (capacity, allocatable corev1.ResourceList, err error) {
	facts := machine.Type
	pods := cmp.Or(s.maxPods, defaultMaxPods(facts))
	if s.podsPerCore > 0 {
		pods = min(pods, s.podsPerCore*facts.VCPUs)
	}
	// nodeadm sizes its reservation by the network's limit, whatever maxPods says.
	reservedForPods := defaultMaxPods(facts)
	if s.bottlerocket {
		reservedForPods = pods
	}
	cpu := facts.VCPUs * 1000
	if facts.Stated != nil {
		cpu = facts.Stated.CPUMilli + reservedCPU(facts.VCPUs)
	}
	memory, storage := memoryCapacityMiB(facts)*mebibyte, s.storageCapacity(machine)

	capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(facts.VCPUs, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(memory, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(storage, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(pods, resource.DecimalSI),
		// A kubelet lists each size of huge pages that the processor has, though none is set aside.
		corev1.ResourceHugePagesPrefix + "2Mi": {},
		corev1.ResourceHugePagesPrefix + "1Gi": {},
	}
	allocatable = capacity.DeepCopy()
	allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(cpu, resource.DecimalSI)
	for name, deductions := range map[corev1.ResourceName][]string{
		corev1.ResourceCPU: {
			cmp.Or(s.kubeReserved["cpu"], fmt.Sprintf("%dm", reservedCPU(facts.VCPUs))),
			s.systemReserved["cpu"],
		},
		corev1.ResourceMemory: {
			cmp.Or(s.kubeReserved["memory"], fmt.Sprintf("%dMi", reservedMemoryMiB(reservedForPods))),
			s.systemReserved["memory"],
			cmp.Or(s.evictionHard["memory.available"], fmt.Sprintf("%dMi", defaultEvictionMiB)),
		},
		corev1.ResourceEphemeralStorage: {
			cmp.Or(s.kubeReserved["ephemeral-storage"], "1Gi"),
			s.systemReserved["ephemeral-storage"],
			cmp.Or(s.evictionHard["nodefs.available"], "10%"),
		},
	} {
		left := allocatable[name]
		for _, deduction := range deductions {
			amount, err := parseAmount(deduction, capacity[name])
			if err != nil {
				return nil, nil, fmt.Errorf("reserving %q of %s: %w", deduction, name, err)
			}
			left.Sub(amount)
		}
		if left.Sign() < 0 {
			return nil, nil, fmt.Errorf("more %s is reserved than a %s has", name, facts.Name)
		}
		allocatable[name] = left
	}
	return capacity, allocatable, nil
}

// parseAmount reads a quantity, or a percentage of whole.
func parseAmount(text string, whole resource.Quantity) (resource.Quantity, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	if !isPercentage {
		return resource.ParseQuantity(cmp.Or(text, "0"))
	}
	percent, err := strconv.ParseFloat(number, 64)
	if percent == 100 {
		// The kubelet reads 100% as no threshold.
		percent = 0
	}
	// It keeps the share in single precision.
	share := float32(percent) / 100
	return *resource.NewQuantity(int64(float64(whole.Value())*float64(share)), resource.BinarySI), err
}

func defaultMaxPods(facts instance.Type) int64 {
	if facts.Stated != nil {
		return facts.Stated.MaxPods
	}
	return facts.ENIs*(facts.IPv4PerENI-1) + 2
}

func reservedMemoryMiB(pods int64) int64 { return 255 + 11*pods }

// reservedCPU is the EKS images' reservation, in millicores.
func reservedCPU(vcpus int64) int64 {
	return 60 + 10*min(vcpus-1, 1) + 5*min(max(vcpus-2, 0), 2) + 25*max(vcpus-4, 0)/10
}

// memoryCapacityMiB is what the guest's kernel sees. The line runs through two
// measurements: 15,702 MiB on an r5.large and 63,518 MiB on a g4dn.4xlarge.
func memoryCapacityMiB(facts instance.Type) int64 {
	if facts.Stated != nil {
		return facts.Stated.MemoryMiB + reservedMemoryMiB(facts.Stated.MaxPods) + defaultEvictionMiB
	}
	return facts.MemoryMiB - min(237+facts.MemoryMiB*2718/100_000, facts.MemoryMiB*15/100)
}

func (s *settings) storageCapacity(machine Machine) int64 {
	if s.localDisks && machine.Type.LocalNVMeGB > 0 {
		return machine.Type.LocalNVMeGB*1e9 - filesystemOverhead
	}
	device := "/dev/xvda"
	if s.bottlerocket {
		device = "/dev/xvdb"
	}
	const imageDiskGiB = 20
	return cmp.Or(machine.DiskGiB[device], imageDiskGiB)*gibibyte - filesystemOverhead
}

// devices are the resources that a device plugin would advertise.
func devices(facts instance.Type) map[corev1.ResourceName]int64 {
	switch {
	case facts.Neuron.Count > 0:
		return map[corev1.ResourceName]int64{"aws.amazon.com/neuron": facts.Neuron.Count, "aws.amazon.com/neuroncore": facts.Neuron.Cores}
	case facts.GPU.Count == 0:
		return nil
	case facts.GPU.Manufacturer == "habana":
		return map[corev1.ResourceName]int64{"habana.ai/gaudi": facts.GPU.Count}
	}
	return map[corev1.ResourceName]int64{corev1.ResourceName(facts.GPU.Manufacturer + ".com/gpu"): facts.GPU.Count}
}

// volumeLimit is what the EBS driver reports: the type's slots, less the boot
// disks and, where slots are shared, the first network interface.
func volumeLimit(machine Machine) int32 {
	facts, disks := machine.Type, max(int64(len(machine.DiskGiB)), 1)
	switch {
	case facts.EBSDedicated:
		return int32(facts.EBSAttachments - disks)
	case facts.Hypervisor == "xen":
		return int32(40 - disks)
	}
	return int32(cmp.Or(facts.EBSAttachments, 27) - disks)
}
