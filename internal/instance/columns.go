package instance

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// group says when a catalog file has a column.
type group int

const (
	// required columns are in every file, though most may be blank.
	required group = iota
	// stated columns come all together or not at all.
	stated
	// detail columns that a file lacks come from the built-in catalog.
	detail
)

// column binds one column of a catalog file to a field. A stated column needs Type.Stated set.
type column struct {
	name  string
	group group
	cell  func(*Type) cell
}

// cell is a field as text.
type cell interface {
	parse(text string) error
	format() string
}

var columns = []column{
	{"type", required, func(t *Type) cell { return nameCell{&t.Name} }},
	{"arch", required, func(t *Type) cell { return archCell{&t.Arch} }},
	{"cpu_manufacturer", required, func(t *Type) cell { return wordCell{&t.CPUManufacturer} }},
	{"hypervisor", required, func(t *Type) cell { return wordCell{&t.Hypervisor} }},
	{"vcpus", required, func(t *Type) cell { return numberCell{&t.VCPUs, 1} }},
	{"memory_mib", required, func(t *Type) cell { return numberCell{&t.MemoryMiB, 1} }},
	{"gpus", required, func(t *Type) cell { return numberCell{&t.GPU.Count, 0} }},
	{"gpu_manufacturer", required, func(t *Type) cell { return wordCell{&t.GPU.Manufacturer} }},
	{"gpu_name", required, func(t *Type) cell { return wordCell{&t.GPU.Name} }},
	{"gpu_memory_mib", required, func(t *Type) cell { return numberCell{&t.GPU.MemoryMiB, 0} }},
	{"local_nvme_gb", required, func(t *Type) cell { return numberCell{&t.LocalNVMeGB, 0} }},
	{"network_mbps", required, func(t *Type) cell { return numberCell{&t.NetworkMbps, 0} }},
	{"enis", required, func(t *Type) cell { return numberCell{&t.ENIs, 0} }},
	{"ipv4_per_eni", required, func(t *Type) cell { return numberCell{&t.IPv4PerENI, 0} }},
	{"usd_per_hour", required, func(t *Type) cell { return priceCell{&t.Price} }},

	{"allocatable_cpu_milli", stated, func(t *Type) cell { return numberCell{&t.Stated.CPUMilli, 1} }},
	{"allocatable_memory_mib", stated, func(t *Type) cell { return numberCell{&t.Stated.MemoryMiB, 0} }},
	{"max_pods", stated, func(t *Type) cell { return numberCell{&t.Stated.MaxPods, 1} }},

	{"cpu_mhz", detail, func(t *Type) cell { return numberCell{&t.ClockMHz, 0} }},
	{"cpu_score", detail, func(t *Type) cell { return numberCell{&t.CPUScore, 0} }},
	{"neuron_devices", detail, func(t *Type) cell { return numberCell{&t.Neuron.Count, 0} }},
	{"neuron_name", detail, func(t *Type) cell { return wordCell{&t.Neuron.Name} }},
	{"neuron_cores", detail, func(t *Type) cell { return numberCell{&t.Neuron.Cores, 0} }},
	{"branch_enis", detail, func(t *Type) cell { return numberCell{&t.BranchENIs, 0} }},
	{"ebs_mbps", detail, func(t *Type) cell { return numberCell{&t.EBSMbps, 0} }},
	{"ebs_attachments", detail, func(t *Type) cell { return numberCell{&t.EBSAttachments, 0} }},
	{"ebs_dedicated", detail, func(t *Type) cell { return flagCell{&t.EBSDedicated} }},
	{"encryption_in_transit", detail, func(t *Type) cell { return flagCell{&t.EncryptionInTransit} }},
	{"network_cards", detail, func(t *Type) cell { return numberCell{&t.NetworkCards, 0} }},
	{"efa_interfaces", detail, func(t *Type) cell { return numberCell{&t.EFAs, 0} }},
	{"no_cluster_group", detail, func(t *Type) cell { return flagCell{&t.NoClusterGroup} }},
}

// columnIndex returns -1 for a column of the user's own.
func columnIndex(name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func requiredColumns() string {
	var names []string
	for _, c := range columns {
		if c.group == required {
			names = append(names, c.name)
		}
	}
	return strings.Join(names, ", ")
}

// maxLabelLength bounds the cells that become label values.
const maxLabelLength = 63

type nameCell struct{ value *string }

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*\.[a-z0-9]+(-[a-z0-9]+)*$`)

func (c nameCell) format() string { return *c.value }

func (c nameCell) parse(text string) error {
	*c.value = strings.ToLower(text)
	if len(text) > maxLabelLength || !namePattern.MatchString(*c.value) {
		return fmt.Errorf("%.70q is not an instance type such as m6i.large", text)
	}
	return nil
}

type archCell struct{ value *string }

func (c archCell) format() string { return *c.value }

func (c archCell) parse(text string) error {
	switch strings.ToLower(text) {
	case "amd64", "x86_64":
		*c.value = "amd64"
	case "arm64", "aarch64":
		*c.value = "arm64"
	default:
		return fmt.Errorf("%.70q is neither amd64 nor arm64", text)
	}
	return nil
}

func isArch(text string) bool { return archCell{new(string)}.parse(text) == nil }

type wordCell struct{ value *string }

func (c wordCell) format() string { return *c.value }

func (c wordCell) parse(text string) error {
	if *c.value = LabelValue(text); len(*c.value) > maxLabelLength {
		return fmt.Errorf("it becomes a label: use at most %d characters", maxLabelLength)
	}
	return nil
}

type numberCell struct {
	value *int64
	least int64
}

// maxNumber keeps every product of cells within 64 bits.
const maxNumber = 100_000_000

// A spreadsheet may pad with decimals. Three zeros could be thousands, so they are refused.
var paddedDecimals = regexp.MustCompile(`[.,]00?$`)

func (c numberCell) format() string { return formatKnown(*c.value) }

func (c numberCell) parse(text string) error {
	if text == "" && c.least == 0 {
		*c.value = 0
		return nil
	}
	n, err := strconv.ParseInt(paddedDecimals.ReplaceAllString(text, ""), 10, 64)
	if err != nil || n < c.least || n > maxNumber {
		return fmt.Errorf("%.70q is not a whole number from %d to %d, without separators", text, c.least, maxNumber)
	}
	*c.value = n
	return nil
}

type priceCell struct{ value *v1alpha1.Price }

// maxDollars is the most that a resource's price field holds.
const maxDollars = 999_999

func (c priceCell) format() string { return c.value.String() }

func (c priceCell) parse(text string) error {
	price, err := v1alpha1.ParsePrice(strings.Replace(strings.Trim(text, "$ \u00a0"), ",", ".", 1))
	if err != nil || price == 0 || price.Dollars() > maxDollars {
		return fmt.Errorf("%.70q is not a price: write dollars per hour, above 0, such as 0.192", text)
	}
	*c.value = price
	return nil
}

type flagCell struct{ value *bool }

// Digits, because spreadsheets translate the words true and false.
func (c flagCell) format() string {
	if *c.value {
		return "1"
	}
	return "0"
}

func (c flagCell) parse(text string) error {
	value, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return errors.New("write 1 for yes and 0 for no")
	}
	*c.value = value
	return nil
}
