package userdata

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"flag"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/bootstrap"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
)

var update = flag.Bool("update", false, "rewrite testdata/nodeconfig.yaml")

func node(family v1alpha1.AMIFamily, userData string) BootingNode {
	return BootingNode{
		Cluster: cloud.EKSCluster{Name: "prod", Endpoint: "https://api.example.com", CA: []byte("PEM"), ServiceCIDR: netip.MustParsePrefix("10.100.0.0/16")},
		Class:   &v1alpha1.EC2NodeClassSpec{AMIFamily: family, UserData: userData},
		Sizing:  instance.Kubelet{MaxPods: 29, KubeReserved: map[string]string{"cpu": "70m"}, EvictionHard: map[string]string{"memory.available": "100Mi"}},
		Labels:  map[string]string{"example.com/team": "true", "node-role.kubernetes.io/worker": "", "node.kubernetes.io/kind": "007"},
		Taints:  []corev1.Taint{{Key: "example.com/a", Value: "no", Effect: "NoSchedule"}, {Key: "example.com/a", Effect: "NoExecute"}},
	}
}

func render(t *testing.T, n BootingNode) []byte {
	t.Helper()
	data, err := Render(n)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type parsedPart struct{ Type, Body string }

func parseMIME(t *testing.T, data io.Reader) []parsedPart {
	t.Helper()
	message, err := mail.ReadMessage(data)
	if err != nil {
		t.Fatal(err)
	}
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	var parts []parsedPart
	for reader := multipart.NewReader(message.Body, parameters["boundary"]); ; {
		next, err := reader.NextPart()
		if err == io.EOF {
			return parts
		}
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(next)
		mediaType, _, _ := mime.ParseMediaType(next.Header.Get("Content-Type"))
		parts = append(parts, parsedPart{mediaType, string(body)})
	}
}

// The file is also read with nodeadm's own types, by hack/nodeadm.
func TestNodeConfigHoldsEverySetting(t *testing.T) {
	n := node(v1alpha1.AMIFamilyAL2023, "")
	n.Class.InstanceStorePolicy = "RAID0"
	n.Sizing.SystemReserved = map[string]string{"memory": "1Gi"}
	n.Class.Kubelet = &v1alpha1.Kubelet{
		ClusterDNS: []string{"169.254.20.10"}, PodsPerCore: new(int32(20)), CPUCFSQuota: new(false),
		EvictionSoft: map[string]string{"memory.available": "5%"}, EvictionSoftGracePeriod: map[string]string{"memory.available": "1m"},
		EvictionMaxPodGracePeriod: new(int32(60)), ImageGCHighThresholdPercent: new(int32(80)), ImageGCLowThresholdPercent: new(int32(70)),
	}
	got := parseMIME(t, bytes.NewReader(render(t, n)))[0].Body
	const golden = "testdata/nodeconfig.yaml"
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Error(diff)
	}
	settings, _ := yaml.Marshal(nodeConfigOf(n, instance.ClassKubelet{Kubelet: *n.Class.Kubelet}).Spec.Kubelet.Config)
	if err := yaml.UnmarshalStrict(settings, &kubeletconfig.KubeletConfiguration{}); err != nil {
		t.Errorf("The kubelet would not take the settings: %v", err)
	}
}

func TestTheUsersPartsComeBeforeOurs(t *testing.T) {
	const script, config = "text/x-shellscript", "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
	const archive = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\nContent-Type: text/x-shellscript\n\n#!/bin/sh\necho\n" +
		"--//\nContent-Type: application/node.eks.aws\n\n" + config + "\n--//--\n"
	both := []parsedPart{{script, "#!/bin/sh\necho"}, {bootstrap.NodeConfigType, config}}
	for name, test := range map[string]struct {
		userData string
		want     []parsedPart
	}{
		"none":                    {" \n", []parsedPart{}},
		"a script":                {"#!/bin/sh\necho --//--", []parsedPart{{script, "#!/bin/sh\necho --//--"}}},
		"commands":                {"echo", []parsedPart{{script, "#!/bin/bash\necho"}}},
		"a cloud-config":          {"#cloud-config\npackages: [jq]", []parsedPart{{"text/cloud-config", "#cloud-config\npackages: [jq]"}}},
		"a NodeConfig":            {"---\n" + config, []parsedPart{{bootstrap.NodeConfigType, "---\n" + config}}},
		"an archive":              {archive, both},
		"an archive from Windows": {"\ufeff\r\n" + strings.ReplaceAll(archive, "\n", "\r\n"), both},
	} {
		t.Run(name, func(t *testing.T) {
			data := render(t, node(v1alpha1.AMIFamilyAL2023, test.userData))
			parts := parseMIME(t, bytes.NewReader(data))
			if diff := cmp.Diff(test.want, parts[:len(parts)-1]); diff != "" {
				t.Error(diff)
			}
			if last := parts[len(parts)-1]; last.Type != bootstrap.NodeConfigType || !strings.Contains(last.Body, "api.example.com") {
				t.Errorf("The last part is %v", last)
			}
			if !bytes.Equal(data, render(t, node(v1alpha1.AMIFamilyAL2023, test.userData))) {
				t.Error("The same node gave other bytes, and so would get another launch template")
			}
		})
	}
}

func TestLongUserDataIsCompressed(t *testing.T) {
	long := "#!/bin/sh\n" + strings.Repeat("echo hello\n", 5000)
	unpacked, err := gzip.NewReader(bytes.NewReader(render(t, node(v1alpha1.AMIFamilyAL2023, long))))
	if err != nil {
		t.Fatal(err)
	}
	if parseMIME(t, unpacked)[0].Body != long {
		t.Error("The script changed")
	}
}

func TestBottlerocketKeepsTheUsersSettingsUnderOurs(t *testing.T) {
	n := node(v1alpha1.AMIFamilyBottlerocket, `
[settings]
motd = "hello"
[settings.kubernetes]
max-pods = 500
node-labels = {mine = "yes"}
node-taints = {mine = ["x:NoSchedule"]}`)
	n.Cluster.ServiceCIDR = netip.MustParsePrefix("fd00::/108")
	n.Sizing.EvictionHard = map[string]string{"memory.available": "1\"\n[settings.host-containers.admin]"}
	var got, want table
	if err := toml.Unmarshal(render(t, n), &got); err != nil {
		t.Fatal(err)
	}
	if err := toml.Unmarshal([]byte(`
settings.motd = "hello"
[settings.kubernetes]
cluster-name = "prod"
api-server = "https://api.example.com"
cluster-certificate = "UEVN"
cluster-dns-ip = "fd00::a"
max-pods = 29
kube-reserved = {cpu = "70m"}
eviction-hard = {"memory.available" = "1\"\n[settings.host-containers.admin]"}
node-labels = {mine = "yes", "example.com/team" = "true", "node.kubernetes.io/kind" = "007"}
node-taints = {mine = ["x:NoSchedule"], "example.com/a" = ["no:NoSchedule", ":NoExecute"]}`), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCustomUserDataIsUntouched(t *testing.T) {
	const text = "\r\n anything at all"
	if got := string(render(t, node(v1alpha1.AMIFamilyCustom, text))); got != text {
		t.Errorf("Got %q", got)
	}
}

func TestWhatCouldNotBootIsRefused(t *testing.T) {
	changed := func(change func(*BootingNode)) BootingNode {
		n := node(v1alpha1.AMIFamilyAL2023, "")
		change(&n)
		return n
	}
	var noise strings.Builder
	for noise.Len() < 4*maxBytes {
		noise.WriteString(rand.Text())
	}
	for want, n := range map[string]BootingNode{
		`label "a"="b,c=d"`:         changed(func(n *BootingNode) { n.Labels["a"] = "b,c=d" }),
		`label "a"="b --v=9"`:       changed(func(n *BootingNode) { n.Labels["a"] = "b --v=9" }),
		`label "$(id)"=""`:          changed(func(n *BootingNode) { n.Labels["$(id)"] = "" }),
		`taint "example.com/a"="\n`: changed(func(n *BootingNode) { n.Taints[0].Value = "\nkind: Other" }),
		`"dns" is not an IP`:        changed(func(n *BootingNode) { n.Class.Kubelet = &v1alpha1.Kubelet{ClusterDNS: []string{"dns"}} }),
		`"90" is not a duration`: changed(func(n *BootingNode) {
			n.Class.Kubelet = &v1alpha1.Kubelet{EvictionSoftGracePeriod: map[string]string{"pid.available": "90"}}
		}),
		"EC2 takes 16384":          node(v1alpha1.AMIFamilyAL2023, noise.String()),
		"the archive ends early":   node(v1alpha1.AMIFamilyAL2023, "Content-Type: multipart/mixed; boundary=x\n\n--x\n\necho"),
		"needs the header":         node(v1alpha1.AMIFamilyAL2023, "MIME-Version: 1.0\n\necho"),
		"reading the NodeConfig":   node(v1alpha1.AMIFamilyAL2023, "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n spec: ["),
		"takes TOML: line 1":       node(v1alpha1.AMIFamilyBottlerocket, "echo hello"),
		"settings.kubernetes must": node(v1alpha1.AMIFamilyBottlerocket, "settings.kubernetes = 1"),
	} {
		if _, err := Render(n); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Got the error %v, want one with %q", err, want)
		}
	}
}

func TestAnErrorGivesThePlaceAndTheCauseButNoContent(t *testing.T) {
	const (
		al2023, rocket = v1alpha1.AMIFamilyAL2023, v1alpha1.AMIFamilyBottlerocket
		archive        = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\necho\n"
		config         = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
		configPart     = archive + "--b\nContent-Type: application/node.eks.aws\n\n"
	)
	for _, test := range []struct {
		family         v1alpha1.AMIFamily
		userData, want string
	}{
		{al2023, "MIME-Version: 1.0\nexport TOKEN=hunter2\n", "headers at the top: each header"},
		{al2023, "Content-Type: multipart/mixed; boundary=hunter2\n\n--hunter2\n\necho", "part 1: the archive ends early"},
		{al2023, "Content-Type: multipart/mixed; hunter2\n\n", "needs the header"},
		{al2023, archive + "--b\nexport TOKEN=hunter2\n--b--", "part 2: each header"},
		{al2023, archive + "--b\n hunter2\n\n--b--", "part 2: each header"},
		{al2023, archive + "--b\nName: hunter2\x00\n\n--b--", "part 2: each header"},
		{al2023, archive + "--b hunter2\n--b--", "part 2: it must start with"},
		{al2023, configPart + "a: *hunter2\n--b--", "part 2: reading the NodeConfig: an alias"},
		{al2023, configPart + "hunter2\n--b--", "part 2: reading the NodeConfig: a value is of the wrong type"},
		{al2023, config + "spec: {{ hunter2 }}", "a key is not text"},
		{al2023, config + "spec: hunter2: a", "line 3: mapping values"},
		{rocket, "a = 1\nhunter2 = 1\nhunter2 = 2", "defined twice"},
		{rocket, "[hunter2]\n[hunter2]", "defined twice"},
		{rocket, "a = 1\nb = hunter2", "line 2, column 5"},
		{rocket, "a = 31337e999", "line 1, column 5"},
	} {
		_, err := Render(node(test.family, test.userData))
		if err == nil || !strings.Contains(err.Error(), test.want) ||
			strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "31337") {
			t.Errorf("%q: got the error %v, want one with %q", test.userData, err, test.want)
		}
	}
}

func TestOneImageGCThresholdDoesNotCrossTheOthersDefault(t *testing.T) {
	for _, test := range []struct{ set, want v1alpha1.Kubelet }{
		{thresholds(0, 70), thresholds(65, 70)},
		{thresholds(0, 90), thresholds(0, 90)},
		{thresholds(85, 0), thresholds(85, 90)},
		{thresholds(50, 0), thresholds(50, 0)},
		{thresholds(10, 70), thresholds(10, 70)},
	} {
		if diff := cmp.Diff(test.want, withImageGCGap(test.set)); diff != "" {
			t.Error(diff)
		}
	}
}

// thresholds leaves out one that is 0.
func thresholds(low, high int32) (kubelet v1alpha1.Kubelet) {
	if low > 0 {
		kubelet.ImageGCLowThresholdPercent = &low
	}
	if high > 0 {
		kubelet.ImageGCHighThresholdPercent = &high
	}
	return kubelet
}
