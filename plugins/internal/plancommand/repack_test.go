package plancommand

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const karpenterPool = `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": {"template": {"spec": {
	"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
	"requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
		{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "m5.xlarge"]}]}}}}`

// karpenterCluster has three m5.xlarge of Karpenter's and one of a node group, each with a pod. One of those is under a PDB.
func karpenterCluster() (byResource map[string][]string) {
	byResource = map[string][]string{"nodepools": {karpenterPool}, "poddisruptionbudgets": {`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
		"metadata": {"name": "db", "namespace": "default"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}}`}}
	for i, app := range []string{"web", "web", "db", "dns"} {
		pool, cpu := `"karpenter.sh/nodepool": "general"`, "800m"
		if app == "dns" {
			pool = `"eks.amazonaws.com/nodegroup": "system"`
		}
		if app != "web" {
			cpu = "3500m"
		}
		byResource["nodes"] = append(byResource["nodes"], fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-%d", "labels": {%s,
			"node.kubernetes.io/instance-type": "m5.xlarge", "topology.kubernetes.io/zone": "us-east-1a"}},
			"status": {"allocatable": {"cpu": "3920m", "memory": "14Gi", "pods": "58"}}}`, i, pool))
		byResource["pods"] = append(byResource["pods"], fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "%[2]s-%[1]d", "namespace": "default",
			"labels": {"app": %[2]q}, "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": %[2]q, "uid": %[2]q, "controller": true}]},
			"spec": {"nodeName": "node-%[1]d", "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": %[3]q}}}]}}`, i, app, cpu))
	}
	return byResource
}

func runRepack(t *testing.T, stdin string, args ...string) (string, error) {
	command, out := New(func() (frameworkruntime.Registry, error) { return nil, nil }), &bytes.Buffer{}
	command.SetArgs(args)
	command.SetIn(strings.NewReader(stdin))
	command.SetOut(out)
	command.SetErr(&bytes.Buffer{})
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

func TestRepackingADump(t *testing.T) {
	var dump []string
	for _, objects := range karpenterCluster() {
		dump = append(dump, objects...)
	}
	out, err := runRepack(t, `{"apiVersion": "v1", "kind": "List", "items": [`+strings.Join(dump, ",")+"]}", "--repack", "-f", "-")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"Today:    $0.5760 an hour, $420.48 a month, on 3 nodes", "Repacked: $0.2880 an hour", "(50%)", "new-1 (m5.large)",
		"node-2: pod default/db-2 is protected by PodDisruptionBudget db", "in no pool, so they stay and their cost is left out: node-3",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

// serve returns the kubeconfig of a cluster that may only be read. It has the API groups that a test passes.
func serve(t *testing.T, objects map[string][]string, has func(path string) bool) (kubeconfig string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		if !has(r.URL.Path) || strings.Contains(r.URL.Path, "x-k8s.io") || strings.Contains(r.URL.Path, "v1beta1") {
			http.NotFound(w, r)
			return
		}
		kind := ""
		if strings.Contains(r.URL.Path, "karpenter") {
			kind = `"apiVersion": "karpenter.sh/v1", "kind": "NodePoolList", `
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{%s"items": [%s]}`, kind, strings.Join(objects[path.Base(r.URL.Path)], ","))
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf(`{"clusters": [{"name": "c", "cluster": {"server": %q}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}], "current-context": "c"}`, server.URL)
	if err := os.WriteFile(kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

// Of two m5.xlarge, one is in a reservation and full. The other has pods that an m5.large would hold.
func TestRepackingUsesWhatARunningMortiseKnows(t *testing.T) {
	const (
		room    = `"allocatable": {"cpu": "%dm", "memory": "14Gi", "pods": "58"}`
		offered = `{"zone": "us-east-1a", "available": true, "capacityType": `
		late    = `"daemons": [{"name": "default/logs", "revision": "logs/0", "runsOn": ["general"]}]`
	)
	ofType := func(name string, milliCPU int, offerings string) string {
		return fmt.Sprintf(`{"name": %[1]q, `+room+`, "offerings": [%[3]s], "labels": {"node.kubernetes.io/instance-type": %[1]q,
			"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}}`, name, milliCPU, offerings)
	}
	for name, c := range map[string]struct {
		places int
		status string
		want   float64
	}{
		"a full reservation has no place":     {places: 1, want: 0.096},
		"one with a free place costs nothing": {places: 2, want: 0},
		"a daemon that it has learned of":     {places: 1, status: late, want: 0.192},
	} {
		objects := karpenterCluster()
		ours := strings.NewReplacer("karpenter.sh/nodepool", "mortise.dev/nodepool")
		inReservation := `"karpenter.sh/capacity-type": "reserved", "` + v1alpha1.LabelReservationID + `": "cr-1", "mortise.dev/nodepool"`
		objects["nodes"] = []string{ours.Replace(objects["nodes"][0]), strings.Replace(objects["nodes"][2], `"karpenter.sh/nodepool"`, inReservation, 1)}
		objects["pods"] = []string{objects["pods"][0], strings.Replace(objects["pods"][1], "node-1", "node-0", 1), objects["pods"][2]}
		objects["daemonsets"] = []string{`{"metadata": {"name": "logs", "namespace": "default", "uid": "logs"}, "spec": {"template": {"spec": {
			"nodeSelector": {"example.com/late": "true"}, "containers": [{"name": "main", "resources": {"requests": {"cpu": "1500m"}}}]}}}}`}
		objects["nodepools"] = []string{`{"metadata": {"name": "general"}, "status": {` + c.status + `}, "spec": {"template": {"spec": {"nodeClassRef": {"name": "default"},
			"requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["reserved", "on-demand"]}]}}}}`}
		objects["ec2nodeclasses"] = []string{`{"metadata": {"name": "default"}, "status": {"catalog": {"nodePools": {"general": 0}}}}`}
		objects["catalogslices"] = []string{`{"metadata": {"name": "m5"}, "spec": {"nodeClass": "default", "instanceTypes": [` +
			ofType("m5.large", 1930, offered+`"on-demand", "price": "0.096"}`) + "," +
			ofType("m5.xlarge", 3920, fmt.Sprintf(offered+`"on-demand", "price": "0.192"}, `+offered+`"reserved", "price": "0", "reservationID": "cr-1", "reservedCount": %d}`, c.places)) + `]}}`}
		kubeconfig := serve(t, objects, func(path string) bool { return !strings.Contains(path, "karpenter") })

		out, err := runRepack(t, "", "--cluster", "--kubeconfig", kubeconfig, "-o", "json")
		var got repackReport
		if err := errors.Join(err, json.Unmarshal([]byte(out), &got)); err != nil || got.CurrentHourlyCost != 0.192 || got.HourlyCost != c.want {
			t.Errorf("%s: want $0.192 repacked to $%g, got %v:\n%s", name, c.want, err, out)
		}
	}
}

func TestRepackingAClusterThatRunsKarpenterOnlyReadsIt(t *testing.T) {
	kubeconfig := serve(t, karpenterCluster(), func(resource string) bool {
		return !strings.Contains(resource, "mortise.dev") && (!strings.Contains(resource, "karpenter") || path.Base(path.Dir(resource)) == "v1")
	})
	const reserved = `{"apiVersion": "mortise.dev/v1alpha1", "kind": "Commitment", "metadata": {"name": "one"},
		"spec": {"hourlyListCost": "0.096", "requirements": [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]}]}}`
	for pools, want := range map[string]float64{"": 0.288, strings.ReplaceAll(karpenterPool, "m5.large", "c5.large"): 0.277, reserved: 0.192} {
		args := []string{"--cluster", "--kubeconfig", kubeconfig, "-o", "json"}
		if pools != "" {
			args = append(args, "-f", "-")
		}
		out, err := runRepack(t, pools, args...)
		if err != nil {
			t.Fatal(err)
		}
		var got repackReport
		if err := json.Unmarshal([]byte(out), &got); err != nil || got.CurrentHourlyCost != 0.576 || got.HourlyCost != want {
			t.Errorf("want $0.576 repacked to $%g, got %v:\n%s", want, err, out)
		}
	}
}

// sparseCluster has twelve on-demand r5.2xlarge with long names, whose pods need little memory.
func sparseCluster(capacityTypes, instanceTypes string) string {
	objects := []string{strings.NewReplacer(`"on-demand"`, capacityTypes, `"m5.large", "m5.xlarge"`, instanceTypes).Replace(karpenterPool)}
	for i := range 12 {
		node := fmt.Sprintf("ip-192-168-100-%d.ap-southeast-2.compute.internal", 100+i)
		objects = append(objects, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "labels": {"karpenter.sh/nodepool": "general",
			"node.kubernetes.io/instance-type": "r5.2xlarge", "topology.kubernetes.io/zone": "us-east-1a"}},
			"status": {"allocatable": {"cpu": "7910m", "memory": "60Gi", "pods": "58"}}}`, node),
			fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app-%[1]d",
			"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true}]},
			"spec": {"nodeName": %[2]q, "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "3500m"}}}]}}`, i, node))
	}
	return "[" + strings.Join(objects, ",") + "]"
}

func TestEachPartOfASavingIsWhatSuchPoolsWouldSave(t *testing.T) {
	repacked := func(capacityTypes, instanceTypes string) (r repackReport, saved float64) {
		out, err := runRepack(t, sparseCluster(capacityTypes, instanceTypes), "--repack", "-f", "-", "-o", "json")
		if err := errors.Join(err, json.Unmarshal([]byte(out), &r)); err != nil {
			t.Fatal(err)
		}
		return r, r.CurrentHourlyCost - r.HourlyCost
	}
	const onDemand, both, today, wider = `"on-demand"`, `"on-demand", "spot"`, `"r5.2xlarge"`, `"r5.2xlarge", "c5.2xlarge"`
	_, packed := repacked(onDemand, today)
	exact, withoutSpot := repacked(onDemand, wider)
	guessed, whole := repacked(both, wider)
	if packed <= 0 || withoutSpot <= packed || whole <= withoutSpot {
		t.Fatalf("each freedom should save more: %g, %g, %g", packed, withoutSpot, whole)
	}
	want := savings{Packing: packed, OtherTypes: withoutSpot - packed, Spot: whole - withoutSpot}
	if diff := cmp.Diff(want, guessed.HourlySavings, cmpopts.EquateApprox(0, 1e-9), cmpopts.IgnoreUnexported(savings{})); diff != "" {
		t.Error(diff)
	}
	if exact.Estimated || exact.HourlySavings.Spot != 0 || !guessed.Estimated {
		t.Errorf("only spot is a guess: got %+v and %+v", exact, guessed)
	}

	out, err := runRepack(t, sparseCluster(both, wider), "--repack", "-f", "-")
	if err != nil {
		t.Fatal(err)
	}
	tables, _, _ := strings.Cut(out, "Warnings")
	for line := range strings.Lines(tables) {
		if len(line) > 120 {
			t.Errorf("wider than 120 columns: %s", line)
		}
	}
	for _, want := range []string{"%)*, with", "Without buying spot, saves", "(c5.2xlarge) spot*", "ip-192-168-100-100 (r5.2xlarge)"} {
		if !strings.Contains(tables, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestRepackingRefusesWhatItCannotUse(t *testing.T) {
	for want, args := range map[string][]string{
		"there is no node to repack":         {"--repack", "-f", "-"},
		"--context is for reading a cluster": {"--repack", "-f", "-", "--context", "prod"},
	} {
		if _, err := runRepack(t, karpenterPool, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", args, err, want)
		}
	}
}
