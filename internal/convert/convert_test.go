package convert

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/internal/manifest"
)

func document(apiVersion, kind string) func(name, spec string) string {
	return func(name, spec string) string {
		return "---\n{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
	}
}

var (
	provisioner  = document("karpenter.sh/v1alpha5", "Provisioner")
	nodeTemplate = document("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate")
	betaPool     = document("karpenter.sh/v1beta1", "NodePool")
	betaClass    = document("karpenter.k8s.aws/v1beta1", "EC2NodeClass")
	v1Pool       = document("karpenter.sh/v1", "NodePool")
	v1Class      = document("karpenter.k8s.aws/v1", "EC2NodeClass")
	overlay      = document("karpenter.sh/v1alpha1", "NodeOverlay")
)

const (
	oldNetwork = "subnetSelector: {a: b}, securityGroupSelector: {a: b}"
	network    = "role: r, subnetSelectorTerms: [{tags: {a: b}}], securityGroupSelectorTerms: [{tags: {a: b}}]"
	plainClass = network + ", amiSelectorTerms: [{alias: al2023@latest}]"
	ofClassC   = "template: {spec: {nodeClassRef: {name: c}}}"
)

// lookUp returns, as JSON, the value at KIND/NAME/field/... in converted output.
func lookUp(t *testing.T, output, path string) string {
	t.Helper()
	steps := strings.Split(path, "/")
	for text := range strings.SplitSeq(output, "---\n") {
		var object map[string]any
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		if object["apiVersion"] != "mortise.dev/v1alpha1" || object["kind"] != steps[0] || object["metadata"].(map[string]any)["name"] != steps[1] {
			continue
		}
		var value any = object
		for _, step := range steps[2:] {
			value = value.(map[string]any)[step]
		}
		return canonical(t, value)
	}
	t.Fatalf("no %s in:\n%s", path, output)
	return ""
}

func canonical(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestConversionKeepsMeaning(t *testing.T) {
	const template = "NodePool/p/spec/template/spec/"
	tests := map[string]struct {
		input string
		want  map[string]string
		notes []string
	}{
		"a bare Provisioner gets its old defaults written out": {
			input: provisioner("p", "providerRef: {name: c}"),
			want: map[string]string{
				template + "requirements": `[{key: kubernetes.io/os, operator: In, values: [linux]}, {key: kubernetes.io/arch, operator: In, values: [amd64]},
					{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]},
					{key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}]`,
				template + "expireAfter":     "Never",
				template + "nodeClassRef":    "{group: mortise.dev, kind: EC2NodeClass, name: c}",
				"NodePool/p/spec/disruption": "{consolidationPolicy: WhenEmpty, consolidateAfter: Never}",
			},
			notes: []string{"budget of 10%", "empty nodes are never removed", "in place of karpenter.sh/provisioner-name"},
		},
		"what a Provisioner constrains, in any spelling, gets no default": {
			input: provisioner("p", `providerRef: {name: c}, labels: {kubernetes.io/os: linux, karpenter.sh/capacity-type: spot}, requirements: [
				{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}, {key: karpenter.k8s.aws/instance-family, operator: Exists}, {key: karpenter.k8s.aws/instance-pods, operator: Gt, values: ["9"]}]`),
			want:  map[string]string{template + "requirements": "[{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}, {key: karpenter.k8s.aws/instance-family, operator: Exists}]"},
			notes: []string{"instance-pods is dropped"},
		},
		"a pool and a class for a capacity block stay so": {
			input: v1Class("c", plainClass+", capacityReservationSelectorTerms: [{id: cr-1}]") + v1Pool("p", `template: {spec: {nodeClassRef: {name: c},
				requirements: [{key: karpenter.k8s.aws/capacity-reservation-type, operator: In, values: [capacity-block]}]}}`),
			want: map[string]string{
				"EC2NodeClass/c/spec/capacityReservationSelectorTerms": "[{id: cr-1}]",
				template + "requirements":                              "[{key: karpenter.k8s.aws/capacity-reservation-type, operator: In, values: [capacity-block]}]",
			},
		},
		"seconds become durations": {
			input: provisioner("p", "providerRef: {name: c}, ttlSecondsUntilExpired: 2592000, ttlSecondsAfterEmpty: 10080, weight: 5, limits: {resources: {cpu: 5k}}"),
			want: map[string]string{
				template + "expireAfter": "720h", "NodePool/p/spec/disruption": "{consolidationPolicy: WhenEmpty, consolidateAfter: 2h48m}",
				"NodePool/p/spec/limits": "{cpu: 5k}", "NodePool/p/spec/weight": "5",
			},
		},
		"consolidation and its annotation are renamed": {
			input: provisioner("p", `providerRef: {name: c}, consolidation: {enabled: true}, annotations: {karpenter.sh/do-not-consolidate: "true"}`),
			want: map[string]string{
				"NodePool/p/spec/disruption":        "{consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s}",
				"NodePool/p/spec/template/metadata": `{annotations: {karpenter.sh/do-not-disrupt: "true"}}`,
			},
		},
		"the old pool label stays for a workload that selects it": {
			input: provisioner("p", "providerRef: {name: c}") + document("v1", "Pod")("a", "nodeSelector: {karpenter.sh/provisioner-name: p}"),
			want:  map[string]string{"NodePool/p/spec/template/metadata": "{labels: {karpenter.sh/provisioner-name: p}}"},
			notes: []string{"since a workload here selects it"},
		},
		"an inline provider becomes a class, under a free name": {
			input: provisioner("p", "provider: {"+oldNetwork+"}, kubeletConfiguration: {maxPods: 20, containerRuntime: dockerd}") + nodeTemplate("p", oldNetwork),
			want: map[string]string{
				template + "nodeClassRef/name": "p-2", "EC2NodeClass/p-2/spec/kubelet": "{maxPods: 20}", "EC2NodeClass/p/spec/kubelet": "null",
				"EC2NodeClass/p-2/spec/amiSelectorTerms": "[{alias: al2023@latest}]", "EC2NodeClass/p-2/spec/metadataOptions": "{httpPutResponseHopLimit: 2}",
			},
			notes: []string{"AL2 becomes AL2023", "dockerd is dropped", "--default-instance-profile"},
		},
		"selectors become terms": {
			input: nodeTemplate("c", `subnetSelector: {Name: "a, b", tier: x}, securityGroupSelector: {aws-ids: "sg-1,sg-2"}, amiSelector: {"aws::name": eks-*, "aws::owners": "self,amazon"},
				tags: {team: web, karpenter.sh/managed-by: x}, userData: echo`),
			want: map[string]string{
				"EC2NodeClass/c/spec/subnetSelectorTerms":        "[{tags: {Name: a, tier: x}}, {tags: {Name: b, tier: x}}]",
				"EC2NodeClass/c/spec/securityGroupSelectorTerms": "[{id: sg-1}, {id: sg-2}]",
				"EC2NodeClass/c/spec/amiSelectorTerms":           "[{name: eks-*, owner: self}, {name: eks-*, owner: amazon}]",
				"EC2NodeClass/c/spec/amiFamily":                  "AL2023",
				"EC2NodeClass/c/spec/tags":                       "{team: web}",
			},
			notes: []string{"must start the kubelet with nodeadm", "bootstrap.sh", "managed-by is dropped"},
		},
		"v1beta1 moves expiry and renames the policy": {
			input: betaPool("p", "template: {spec: {nodeClassRef: {apiVersion: karpenter.k8s.aws/v1beta1, name: c}}}, disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 24h}") +
				betaClass("c", network+", amiFamily: Bottlerocket"),
			want: map[string]string{
				template + "expireAfter": "24h", "NodePool/p/spec/disruption": "{consolidationPolicy: WhenEmptyOrUnderutilized}",
				"EC2NodeClass/c/spec/amiSelectorTerms": "[{alias: bottlerocket@latest}]",
			},
		},
		"pools whose kubelets differ get classes of their own": {
			input: betaPool("p", "template: {spec: {nodeClassRef: {name: c}, kubelet: {maxPods: 20}}}") + betaPool("q", "template: {spec: {nodeClassRef: {name: c}}}") +
				betaClass("c", network+", amiFamily: AL2023"),
			want: map[string]string{
				template + "nodeClassRef/name": "c-p", "EC2NodeClass/c-p/spec/kubelet": "{maxPods: 20}",
				"NodePool/q/spec/template/spec/nodeClassRef/name": "c", "EC2NodeClass/c/spec/kubelet": "null",
			},
		},
		"kubelet settings with no class are not lost": {
			input: betaPool("p", "template: {spec: {nodeClassRef: {name: c}, kubelet: {maxPods: 20}}}"),
			notes: []string{`add to the EC2NodeClass c: kubelet: {"maxPods":20}`},
		},
		"v1 changes its group, and keeps an empty list of budgets": {
			input: v1Pool("p", "template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: c}, terminationGracePeriod: 1h}}, disruption: {consolidateAfter: 1m, budgets: []}"),
			want: map[string]string{
				"NodePool/p/spec": "{template: {spec: {nodeClassRef: {group: mortise.dev, kind: EC2NodeClass, name: c}, terminationGracePeriod: 1h}}, disruption: {consolidateAfter: 1m, budgets: []}}",
			},
		},
		"what is not supported is dropped by name": {
			input: v1Pool("p", "replicas: 3, limits: {}, template: {spec: {nodeClassRef: {name: c}}}") + v1Class("c", network+", amiSelectorTerms: [{alias: al2@v20240807}], cpuOptions: {nestedVirtualization: enabled}"),
			want:  map[string]string{"NodePool/p/spec/replicas": "3", "EC2NodeClass/c/spec/cpuOptions": "null", "EC2NodeClass/c/spec/amiSelectorTerms": "[{alias: al2023@latest}]"},
			notes: []string{"launches its 3 replicas at once", `cpuOptions is not supported and is dropped; it was {"nestedVirtualization":"enabled"}`},
		},
		"a placement group and interfaces are kept": {
			input: v1Class("c", plainClass+", placementGroupSelector: {name: g}, networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}]"),
			want: map[string]string{
				"EC2NodeClass/c/spec/placementGroupSelector": "{name: g}", "EC2NodeClass/c/spec/networkInterfaces": "[{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}]",
			},
		},
		"an overlay goes into every class": {
			input: overlay("o", "weight: 3, priceAdjustment: -10%, requirements: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}]") + v1Class("c", plainClass) + v1Class("d", plainClass),
			want: map[string]string{
				"EC2NodeClass/c/spec/overlays": "[{name: o, weight: 3, priceAdjustment: -10%, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]",
				"EC2NodeClass/d/spec/overlays": "[{name: o, weight: 3, priceAdjustment: -10%, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]",
			},
			notes: []string{"moves to spec.overlays"},
		},
		"an overlay for some pools of a class gives them one copy": {
			input: overlay("o", "price: '0.5', requirements: [{key: karpenter.sh/nodepool, operator: In, values: [q, r]}]") + v1Class("c", plainClass) +
				v1Pool("p", ofClassC) + v1Pool("q", ofClassC) + v1Pool("r", ofClassC),
			want: map[string]string{
				template + "nodeClassRef/name": "c", "EC2NodeClass/c/spec/overlays": "null",
				"NodePool/q/spec/template/spec/nodeClassRef/name": "c-q", "NodePool/r/spec/template/spec/nodeClassRef/name": "c-q",
				"EC2NodeClass/c-q/spec/overlays": "[{name: o, price: '0.5'}]",
			},
		},
		"an overlay's capacity parts from a price that holds for spot alone": {
			input: overlay("o", "price: '1', capacity: {a.io/x: 2}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]") + v1Class("c", plainClass),
			want: map[string]string{
				"EC2NodeClass/c/spec/overlays": "[{name: o, price: '1', requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}, {name: o.capacity, capacity: {a.io/x: '2'}}]",
			},
			notes: []string{"for every capacity type"},
		},
		"overlays with no class are not lost": {
			input: overlay("o", "price: '1'") + overlay("other", "price: '2', requirements: [{key: team, operator: Exists}]") + v1Pool("p", ofClassC),
			notes: []string{`add to the EC2NodeClass c: overlays: [{"name":"o","price":"1"}]`, "NodeOverlay other: it is dropped"},
		},
		"what a cluster added to a dump is dropped": {
			input: `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p, uid: u, resourceVersion: "7", finalizers: [f], labels: {team: web},
				annotations: {karpenter.sh/nodepool-hash: "1", owner: web}}, spec: {template: {spec: {nodeClassRef: {name: c}}}}, status: {nodeClassObservedGeneration: 1}}`,
			want: map[string]string{"NodePool/p/metadata": "{name: p, labels: {team: web}, annotations: {owner: web}}", "NodePool/p/status": "null"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var out, notes strings.Builder
			if err := stream(strings.NewReader(strings.ReplaceAll(test.input, "\t", " ")), &out, &notes); err != nil {
				t.Fatal(err)
			}
			for path, text := range test.want {
				var want any
				if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &want); err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(canonical(t, want), lookUp(t, out.String(), path)); diff != "" {
					t.Errorf("%s (-want +got):\n%s", path, diff)
				}
			}
			for _, phrase := range test.notes {
				if !strings.Contains(notes.String(), phrase) {
					t.Errorf("no note with %q in:\n%s", phrase, &notes)
				}
			}

			var again strings.Builder
			if err := stream(strings.NewReader(out.String()), &again, &notes); err != nil || again.String() != out.String() {
				t.Errorf("converting again changes the output (%v):\n%s", err, cmp.Diff(out.String(), again.String()))
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	other := document("v1", "ConfigMap")("other", "")
	tests := map[string]struct {
		input, want    string
		writesTheOther bool
	}{
		"a misspelt field":          {input: provisioner("p", "requirments: []"), want: "(Provisioner p): spec.requirments: unknown field (did you mean requirements?)"},
		"a field of another age":    {input: v1Pool("p", "template: {spec: {nodeClassRef: {name: c}, kubelet: {}}}"), want: "spec.template.spec.kubelet: unknown field"},
		"a kind of another age":     {input: document("karpenter.sh/v1", "Provisioner")("p", ""), want: "use kind Provisioner with apiVersion karpenter.sh/v1alpha5"},
		"what the schema refuses":   {input: provisioner("p", "weight: 500"), want: "(NodePool p): spec.weight: should be less than or equal to 100"},
		"what a rule refuses":       {input: provisioner("p", "requirements: [{key: a, operator: In}]"), want: "spec.template.spec.requirements[0]: the operator In needs at least one value"},
		"a discount with no sign":   {input: overlay("o", "priceAdjustment: 10%"), want: `(NodeOverlay o): spec.priceAdjustment: "10%": write a sign`},
		"two policies":              {input: provisioner("p", "ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}"), want: "not both"},
		"no subnets":                {input: nodeTemplate("c", "securityGroupSelector: {a: b}"), want: "spec.subnetSelector: required"},
		"Windows stops only itself": {input: betaClass("c", network+", amiFamily: Windows2022"), want: "(EC2NodeClass c): not converted: Windows", writesTheOther: true},
		"so does a launch template": {input: nodeTemplate("c", "launchTemplate: mine"), want: "launchTemplate is not supported", writesTheOther: true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var out, notes strings.Builder
			err := stream(strings.NewReader(test.input+other), &out, &notes)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
			if want := map[bool]string{true: strings.TrimPrefix(other, "---\n")}[test.writesTheOther]; out.String() != want {
				t.Errorf("wrote %q, want %q", out.String(), want)
			}
		})
	}
}

func stream(in io.Reader, out, notes io.Writer) error {
	input, err := manifest.Read([]string{manifest.Stdin}, in)
	if err != nil {
		return err
	}
	return Write(input, "", out, notes)
}
