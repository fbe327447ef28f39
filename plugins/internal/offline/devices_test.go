package offline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

func claimSpec(requests, more string) string {
	return "devices: {requests: [" + requests + "], " + more + "}"
}

func claimTemplate(requests, more string) string {
	return object("resource.k8s.io/v1", "ResourceClaimTemplate", "name: t", "spec: {spec: {"+claimSpec(requests, more)+"}}")
}

func namedClaim(name string) string {
	return object("resource.k8s.io/v1", "ResourceClaim", "name: "+name, "spec: {"+claimSpec(gpus("count: 1"), "")+"}")
}

func gpus(rest string) string {
	return "{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, " + rest + "}}"
}

func where(expression string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}]", expression)
}

func claiming(name string, replicas int, source string) string {
	return object("apps/v1", "Deployment", "name: "+name, fmt.Sprintf("spec: {replicas: %d, %s}", replicas,
		template(containers+", resourceClaims: [{name: accelerator, "+source+"}]")))
}

func poolOf(types string) string {
	return pool("p", "", "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, "+
		"{key: node.kubernetes.io/instance-type, operator: In, values: ["+types+"]}]")
}

// planOf returns the types that a plan buys, and what it tells the pods that it leaves out.
func planOf(t *testing.T, text string) (bought map[string]int, told string) {
	t.Helper()
	input, err := manifest.Read([]string{manifest.Stdin}, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	objects, err := inventory.FromFiles(input, "default")
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := Load(objects, slices.DeleteFunc(slices.Clone(instance.Builtin()), func(t instance.Type) bool {
		return !strings.Contains(text, t.Name)
	}))
	if err != nil {
		return nil, err.Error()
	}
	written, _, err := profile.Load("")
	p, plannerErr := cluster.NewPlanner(t.Context(), planner.Config{Profile: written})
	if err = errors.Join(err, plannerErr); err != nil {
		t.Fatal(err)
	}
	result, err := p.Plan(t.Context(), cluster.Snapshot, demand.Of(cluster.Demand))
	if err != nil {
		t.Fatal(err)
	}
	bought = map[string]int{}
	for _, node := range result.NewNodes {
		types := sets.Set[string]{}
		for _, offering := range node.Offerings {
			types.Insert(offering.InstanceType)
		}
		bought[strings.Join(sets.List(types), " or ")]++
	}
	for _, unplaced := range result.Unplaced {
		told = unplaced.Reason + ": " + unplaced.Message
	}
	return bought, told
}

func TestResourceClaims(t *testing.T) {
	const (
		own       = "resourceClaimTemplateName: t"
		attribute = `device.attributes["gpu.nvidia.com"].`
		large     = `device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("30Gi")) > 0`
		fpga      = "{name: f, exactly: {deviceClassName: fpga}}"
		efa       = "{name: efa, exactly: {deviceClassName: efa.networking.k8s.aws, count: %d}}"
		sameRoot  = "constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]"
	)
	usual := poolOf("m5.large, g4dn.xlarge, g4dn.12xlarge, g5.xlarge, g6.xlarge, g6e.xlarge")
	class := func(spec string) string {
		return object("mortise.dev/v1alpha1", "EC2NodeClass", "name: c", "spec: {role: r, amiSelectorTerms: [{alias: al2023@latest}], "+
			"subnetSelectorTerms: [{id: subnet-01}], securityGroupSelectorTerms: [{id: sg-01}], "+spec+"}")
	}
	fpgaClass := object("resource.k8s.io/v1", "DeviceClass", "name: fpga", "spec: {"+where(`device.driver == "fpga.example.com"`)+"}")
	slice := func(place, devices string) string {
		return object("resource.k8s.io/v1", "ResourceSlice", "name: s",
			"spec: {driver: fpga.example.com, pool: {name: p, resourceSliceCount: 1}, "+place+", devices: ["+devices+"]}")
	}
	ourNode := node("first", "mortise.dev/nodepool: p, node.kubernetes.io/instance-type: m5.xlarge")
	shareable := class("devices: [{driver: gpu.nvidia.com, allowMultipleAllocations: true}]")
	var separate, fractions string
	for i := range 16 {
		name := fmt.Sprint("c", i)
		separate += namedClaim(name) + claiming(name, 2, "resourceClaimName: "+name)
		fractions += claiming(name, 1, own)
	}
	type counts = map[string]int
	tests := map[string]struct {
		input  string
		bought counts
		told   []string
	}{
		"a GPU each": {input: usual + claimTemplate(gpus(""), "") + claiming("a", 3, own), bought: counts{"g4dn.xlarge": 3}},
		"a count":    {input: usual + claimTemplate(gpus("count: 2"), "") + claiming("a", 2, own), bought: counts{"g4dn.12xlarge": 1}},
		"by memory":  {input: usual + claimTemplate(gpus(where(large)), "") + claiming("a", 2, own), bought: counts{"g6e.xlarge": 2}},
		"by model, with no other to stand in": {
			input:  usual + claimTemplate(gpus(where(attribute+`productName == "NVIDIA L4"`)), "") + claiming("a", 1, own),
			bought: counts{"g6.xlarge": 1},
		},
		"all of a node's": {
			input:  poolOf("g4dn.12xlarge") + claimTemplate(gpus("allocationMode: All"), "") + claiming("a", 3, own),
			bought: counts{"g4dn.12xlarge": 3},
		},
		"the first that is available": {
			input: poolOf("g4dn.xlarge, g4dn.12xlarge") + claiming("a", 4, own) + claimTemplate("{name: gpu, firstAvailable: ["+
				"{name: one, deviceClassName: gpu.nvidia.com, "+where(large)+"}, {name: two, deviceClassName: gpu.nvidia.com, count: 2}]}", ""),
			bought: counts{"g4dn.12xlarge": 2},
		},
		"claims and extended resources take the same GPUs": {
			input: poolOf("g4dn.12xlarge") + claimTemplate(gpus("count: 3"), "") + claiming("a", 1, own) +
				deployment("b", "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 2}}}]"),
			bought: counts{"g4dn.12xlarge": 2},
		},
		"a shared claim": {
			input: poolOf("g4dn.xlarge, g4dn.2xlarge, g4dn.4xlarge") + namedClaim("s") +
				claiming("a", 7, "resourceClaimName: s") + claiming("b", 3, "resourceClaimName: s"),
			bought: counts{"g4dn.4xlarge": 1},
		},
		"many shared claims": {input: poolOf("p4d.24xlarge") + separate, bought: counts{"p4d.24xlarge": 2}},
		"parts of a GPU": {
			input:  poolOf("g4dn.12xlarge") + shareable + claimTemplate(gpus("capacity: {requests: {memory: 7Gi}}"), "") + fractions,
			bought: counts{"g4dn.12xlarge": 2},
		},
		"a GPU with the adapters beside it": {
			input: poolOf("g4dn.xlarge, p4d.24xlarge, p5.48xlarge") + class("allEFAInterfaces: true") + claiming("a", 8, own) +
				claimTemplate(gpus("")+", "+fmt.Sprintf(efa, 4), sameRoot),
			bought: counts{"p5.48xlarge": 1},
		},
		"a declared driver": {
			input: poolOf("m5.large, m5.xlarge") + fpgaClass + claimTemplate(fpga, "") + claiming("a", 3, own) +
				class("devices: [{driver: fpga.example.com, count: 2, "+requires("node.kubernetes.io/instance-type", "m5.xlarge")+"}]"),
			bought: counts{"m5.xlarge": 2},
		},
		"a driver that a node has shown": {
			input: poolOf("m5.large, m5.xlarge") + fpgaClass + claimTemplate(fpga, "") + claiming("a", 3, own) +
				ourNode + slice("nodeName: first", "{name: a}"),
			bought: counts{"m5.xlarge": 2},
		},
		"devices that every node reaches": {
			input:  poolOf("m5.large") + fpgaClass + claimTemplate(fpga, "") + claiming("a", 1, own) + slice("allNodes: true", "{name: a}"),
			bought: counts{"m5.large": 1},
		},
		"a declared attribute": {
			input: usual + class("devices: [{driver: gpu.nvidia.com, attributes: {driverVersion: {version: 580.1.0}}}]") +
				claimTemplate(gpus(where(attribute+"driverVersion.major() >= 580")), "") + claiming("a", 1, own),
			bought: counts{"g4dn.xlarge": 1},
		},

		"a selector that nothing satisfies": {
			input: usual + claimTemplate(gpus(where(attribute+`architecture == "Hopper"`)), "") + claiming("a", 1, own),
			told:  []string{"ResourceClaims: ", "claim accelerator (ResourceClaimTemplate t)", `architecture == "Hopper"`, "Tesla T4 (15Gi)"},
		},
		"more than any type has": {input: usual + claimTemplate(gpus("count: 5"), "") + claiming("a", 1, own), told: []string{"5 of DeviceClass"}},
		"an attribute that is not predicted": {
			input: usual + claimTemplate(gpus(where(attribute+"driverVersion.major() >= 580")), "") + claiming("a", 1, own),
			told:  []string{"no such key: driverVersion", "declare"},
		},
		"a class whose nodes run no driver": {
			input: usual + class("devices: [{driver: gpu.nvidia.com, count: 0}]") + claimTemplate(gpus(""), "") + claiming("a", 1, own),
			told:  []string{"its types have none"},
		},
		"no template":    {input: usual + claiming("a", 1, own), told: []string{"ResourceClaimTemplate t) does not exist"}},
		"no DeviceClass": {input: usual + claimTemplate(fpga, "") + claiming("a", 1, own), told: []string{"DeviceClass fpga, which does not exist"}},
		"a request in the form of a beta": {
			input: usual + claimTemplate("{name: gpu, deviceClassName: gpu.nvidia.com}", ""),
			told:  []string{"ResourceClaimTemplate", "spec.spec.devices.requests[0]: set one of exactly and firstAvailable"},
		},
		"a version that is none": {
			input: usual + class("devices: [{driver: d, count: 1, attributes: {v: {version: new}}}]"),
			told:  []string{"EC2NodeClass", `spec.devices[0].attributes[v].version: "new"`},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			bought, told := planOf(t, test.input)
			if !maps.Equal(bought, test.bought) || (told == "") != (len(test.told) == 0) ||
				slices.ContainsFunc(test.told, func(phrase string) bool { return !strings.Contains(told, phrase) }) {
				t.Errorf("bought %v and told %q, want %v and %q", bought, told, test.bought, test.told)
			}
		})
	}
}
