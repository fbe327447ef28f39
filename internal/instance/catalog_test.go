package instance

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const cleanCatalog = `type,arch,cpu_manufacturer,hypervisor,vcpus,memory_mib,gpus,gpu_manufacturer,gpu_name,gpu_memory_mib,local_nvme_gb,network_mbps,enis,ipv4_per_eni,usd_per_hour,allocatable_cpu_milli,allocatable_memory_mib,max_pods
z9.large,arm64,aws,nitro,2,8192,0,,,,,750,3,10,0.096,1930,6900,29
g9.xlarge,amd64,intel,nitro,4,16384,1,nvidia,t4,16384,125,5000,3,10,0.526,,,
`

var cleanTypes = []Type{
	{
		Name: "g9.xlarge", Arch: "amd64", CPUManufacturer: "intel", Hypervisor: "nitro", VCPUs: 4, MemoryMiB: 16384,
		GPU: GPU{1, "nvidia", "t4", 16384}, LocalNVMeGB: 125, NetworkMbps: 5000, ENIs: 3, IPv4PerENI: 10, Price: 526_000,
	},
	{
		Name: "z9.large", Arch: "arm64", CPUManufacturer: "aws", Hypervisor: "nitro", VCPUs: 2, MemoryMiB: 8192,
		NetworkMbps: 750, ENIs: 3, IPv4PerENI: 10, Price: 96_000, Stated: &Stated{1930, 6900, 29},
	},
}

func replaced(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCatalog) }

func byRow(change func(cells []string) []string) string {
	var text strings.Builder
	for line := range strings.FieldsSeq(cleanCatalog) {
		text.WriteString(strings.Join(change(strings.Split(line, ",")), ",") + "\n")
	}
	return text.String()
}

func TestACatalogReadsTheSameHoweverItIsSaved(t *testing.T) {
	unicodeText, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replaced(",", "\t", "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":                        cleanCatalog,
		"Excel's CSV UTF-8":            "\uFEFF" + replaced("\n", "\r\n"),
		"Excel's Unicode text":         unicodeText,
		"Excel's CSV for Macintosh":    replaced("\n", "\r"),
		"decimal commas":               replaced(",", ";", ",0.", ";0,", "0.", "0,"),
		"a named separator":            "sep=;\n" + replaced(",", ";"),
		"blank rows":                   ",,,\n\n" + replaced("\n", "\n,,,,\n \n"),
		"comments":                     "# prices, of \"today\"\n" + cleanCatalog,
		"a title":                      "Prices\n" + cleanCatalog,
		"titles with other separators": "Our \"best\" prices, by type, arch, vcpus, and more\nFrom;prices.csv;;;;\n\n" + replaced(",", ";"),
		"headings of column groups":    "What,,CPU,,,Memory,GPU,,,,Disk,Network,,,Price\n" + cleanCatalog,
		"no last line end":             strings.TrimSpace(cleanCatalog),
		"empty cells dropped":          replaced(",,,\n", "\n"),
		"empty columns added":          replaced("\n", ",,\n"),
		"spaces and capitals":          strings.ToUpper(replaced(",", ", ")),
		"formatted numbers":            replaced("0.096", "$0.096", "0.526", "5.26E-01", "8192", "8192.00"),
		"a quoted decimal comma":       replaced("0.096", `"0,096"`),
		"every cell quoted":            `"` + strings.TrimSuffix(replaced(",", `","`, "\n", "\"\n\""), `"`),
		"reordered columns":            byRow(func(cells []string) []string { slices.Reverse(cells); return cells }),
		"a column of the user's own":   byRow(func(cells []string) []string { return append([]string{"caf\xe9"}, cells...) }),
	} {
		got, err := ReadCatalog(strings.NewReader(text))
		if diff := cmp.Diff(cleanTypes, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestMissingColumnsComeFromTheBuiltinCatalog(t *testing.T) {
	text := strings.Replace(byRow(func(cells []string) []string { return cells[:15] }), "z9.large", "inf2.xlarge", 1)
	got, err := ReadCatalog(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	if inf2 := got[1]; inf2.Stated != nil || inf2.VCPUs != 2 || inf2.Neuron != (Neuron{1, "inferentia2", 2}) {
		t.Errorf("got %+v, want the file's vCPUs and the built-in Neuron devices", inf2)
	}
}

func TestABadCatalogNamesTheLineAndColumn(t *testing.T) {
	for text, want := range map[string]string{
		"": "no instance type",
		"Prices\n\n" + replaced("arm64", "sparc"):          "line 4, column arch",
		"a9.large,arm64,aws,nitro,2,8192\n" + cleanCatalog: "line 1: put the header above the types",
		"PK\x03\x04\x14\x00":                               "save it as CSV in UTF-8",
		replaced("vcpus", "cpus"):                          "line 1: the header lacks vcpus",
		replaced("max_pods", "pods"):                       "line 1: the header lacks max_pods",
		replaced("enis,", "arch,"):                         "the column arch twice",
		replaced("z9.large", "z9 large"):                   "line 2, column type",
		replaced("g9.xlarge", "z9.large"):                  "line 3, column type: z9.large is on line 2 already",
		"\r\n" + replaced("arm64", "sparc"):                "line 3, column arch",
		replaced("8192", "8.000"):                          "line 2, column memory_mib",
		replaced("nitro,4", "nitro,0"):                     "line 3, column vcpus",
		replaced("0.526", ""):                              "line 3, column usd_per_hour",
		replaced("0.526", "NaN"):                           "line 3, column usd_per_hour",
		replaced("0.096", "0,096"):                         "line 2, column 19: the header has only 18",
		replaced("nvidia", ""):                             "line 3, column gpu_manufacturer",
		replaced("6900", ""):                               "line 2, column allocatable_memory_mib: fill all three",
		replaced("1930", "2001"):                           "line 2, column allocatable_cpu_milli",
		replaced("t4", `t"4`):                              "line 3, column 47",
		strings.Repeat("x", 17<<20):                        "limit of 16 MiB",
	} {
		if _, err := ReadCatalog(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAWrittenCatalogReadsBack(t *testing.T) {
	for _, types := range [][]Type{cleanTypes, Builtin()} {
		var file bytes.Buffer
		if err := WriteCatalog(&file, types); err != nil {
			t.Fatal(err)
		}
		got, err := parseCatalog(file.String(), nil)
		if diff := cmp.Diff(types, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}
