// Package instance knows EC2 instance types, and predicts the nodes that they make.
package instance

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Type holds the facts of an instance type. A zero means none, or unknown.
type Type struct {
	Name string
	// Arch is amd64 or arm64.
	Arch            string
	CPUManufacturer string
	// Hypervisor is nitro or xen, and empty on bare metal.
	Hypervisor string
	VCPUs      int64
	// MemoryMiB is what EC2 advertises, which is more than the kernel reports.
	MemoryMiB int64
	ClockMHz  int64
	// CPUScore is the speed of one vCPU.
	CPUScore int64

	GPU    GPU
	Neuron Neuron

	LocalNVMeGB int64
	// NetworkMbps is the baseline bandwidth, and EBSMbps the maximum.
	NetworkMbps int64
	EBSMbps     int64
	// ENIs counts the interfaces of the default network card, the only one that carries pods.
	ENIs       int64
	IPv4PerENI int64
	// NetworkCards may be 0 for the usual one card. EFAs is how many Elastic Fabric Adapters the type can have.
	NetworkCards int64
	EFAs         int64
	// NoClusterGroup is true for types that EC2 keeps out of cluster placement groups.
	NoClusterGroup bool
	// BranchENIs is how many pods can have security groups of their own.
	BranchENIs     int64
	EBSAttachments int64
	// EBSDedicated is true when network interfaces take none of the attachments.
	EBSDedicated        bool
	EncryptionInTransit bool

	// Price is the on-demand price.
	Price v1alpha1.Price
	// Stated replaces the prediction, when a catalog gives it.
	Stated *Stated
}

// GPU describes a type's GPUs. A fraction of one has a name and a count of 0.
type GPU struct {
	Count        int64
	Manufacturer string
	Name         string
	// MemoryMiB is that of each GPU.
	MemoryMiB int64
}

// Neuron describes a type's Inferentia or Trainium devices.
type Neuron struct {
	Count int64
	Name  string
	// Cores is the sum over all devices.
	Cores int64
}

// Stated is a type's allocatable under default kubelet settings.
type Stated struct {
	CPUMilli  int64
	MemoryMiB int64
	MaxPods   int64
}

// Family returns the name before the dot, such as g4dn.
func (t Type) Family() string {
	family, _, _ := strings.Cut(t.Name, ".")
	return family
}

// Size returns the name after the dot, such as 8xlarge.
func (t Type) Size() string {
	_, size, _ := strings.Cut(t.Name, ".")
	return size
}

// Category returns the family's leading letters, such as g.
func (t Type) Category() string {
	category, _ := t.lineage()
	return category
}

// High-memory families put their size before the generation, as in u-6tb1.
var lineagePattern = regexp.MustCompile(`^([a-z]*)(?:-[0-9]+tb)?([0-9]*)`)

// Generation returns the number in the type's family, or 0 if it has none.
func (t Type) Generation() int64 {
	_, generation := t.lineage()
	return generation
}

func (t Type) lineage() (category string, generation int64) {
	match := lineagePattern.FindStringSubmatch(t.Name)
	generation, _ = strconv.ParseInt(match[2], 10, 32) // A family without digits has none.
	return match[1], generation
}

// Labels returns the node labels that follow from the type and the region.
// Those that do not apply are absent.
func (t Type) Labels(region string) map[string]string {
	category, generation := t.lineage()
	labels := map[string]string{
		corev1.LabelInstanceTypeStable:        t.Name,
		corev1.LabelArchStable:                t.Arch,
		corev1.LabelOSStable:                  string(corev1.Linux),
		corev1.LabelTopologyRegion:            region,
		v1alpha1.LabelInstanceFamily:          t.Family(),
		v1alpha1.LabelInstanceSize:            t.Size(),
		v1alpha1.LabelInstanceCategory:        category,
		v1alpha1.LabelInstanceGeneration:      formatKnown(generation),
		v1alpha1.LabelInstanceCPU:             formatKnown(t.VCPUs),
		v1alpha1.LabelInstanceMemory:          formatKnown(t.MemoryMiB),
		v1alpha1.LabelInstanceCPUManufacturer: t.CPUManufacturer,
		v1alpha1.LabelInstanceCPUClockSpeed:   formatKnown(t.ClockMHz),
		v1alpha1.LabelInstanceHypervisor:      t.Hypervisor,
		v1alpha1.LabelInstanceNetwork:         formatKnown(t.NetworkMbps),
		v1alpha1.LabelInstanceEBSBandwidth:    formatKnown(t.EBSMbps),
		v1alpha1.LabelInstanceLocalNVMe:       formatKnown(t.LocalNVMeGB),
		v1alpha1.LabelInstanceEncryption:      strconv.FormatBool(t.EncryptionInTransit),
		v1alpha1.LabelInstanceFlex:            strconv.FormatBool(strings.HasSuffix(t.Family(), "-flex")),
		v1alpha1.LabelInstanceTenancy:         "default",
	}
	if t.GPU != (GPU{}) {
		labels[v1alpha1.LabelInstanceGPUCount] = strconv.FormatInt(t.GPU.Count, 10)
		labels[v1alpha1.LabelInstanceGPUManufacturer] = t.GPU.Manufacturer
		labels[v1alpha1.LabelInstanceGPUName] = t.GPU.Name
		labels[v1alpha1.LabelInstanceGPUMemory] = formatKnown(t.GPU.MemoryMiB)
	}
	if t.Neuron.Count > 0 {
		labels[v1alpha1.LabelInstanceAcceleratorCount] = formatKnown(t.Neuron.Count)
		labels[v1alpha1.LabelInstanceAcceleratorManufacturer] = "aws"
		labels[v1alpha1.LabelInstanceAcceleratorName] = t.Neuron.Name
	}
	for key, value := range labels {
		if value == "" {
			delete(labels, key)
		}
	}
	return labels
}

func formatKnown(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

var notInLabel = regexp.MustCompile(`[^a-z0-9._]+`)

// LabelValue spells a name from EC2 as labels do: "Radeon Pro V520" becomes radeon-pro-v520.
func LabelValue(name string) string {
	return strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-._")
}

// FilledFrom returns t with what EC2's description of a type leaves out, taken from a catalog's row.
func (t Type) FilledFrom(known Type) Type {
	t.Price = cmp.Or(t.Price, known.Price)
	t.CPUScore = cmp.Or(t.CPUScore, known.CPUScore)
	t.BranchENIs = cmp.Or(t.BranchENIs, known.BranchENIs)
	t.NetworkMbps = cmp.Or(t.NetworkMbps, known.NetworkMbps)
	t.Stated = cmp.Or(t.Stated, known.Stated)
	if t.EBSAttachments == 0 {
		t.EBSAttachments, t.EBSDedicated = known.EBSAttachments, known.EBSDedicated
	}
	return t
}

// Lookup finds a type among types that are sorted by name.
func Lookup(types []Type, name string) (Type, bool) {
	i, found := slices.BinarySearchFunc(types, name, func(t Type, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return Type{}, false
	}
	return types[i], true
}
