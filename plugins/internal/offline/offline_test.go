package offline

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// object writes one document. meta and body are YAML in flow style, without their braces.
func object(apiVersion, kind, meta, body string) string {
	return strings.ReplaceAll(fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, meta, body), "\t", " ")
}

const containers = "containers: [{name: c, resources: {requests: {cpu: 1}}}]"

func template(spec string) string {
	return "template: {metadata: {labels: {app: a}}, spec: {schedulerName: mortise, " + spec + "}}"
}

func app(kind, name, spec string) string {
	return object("apps/v1", kind, "name: "+name, "spec: {selector: {matchLabels: {app: a}}, "+spec+", "+template(containers)+"}")
}

func deployment(name, podSpec string) string {
	return object("apps/v1", "Deployment", "name: "+name, "spec: {"+template(podSpec)+"}")
}

func daemonSet(name, podSpec string) string {
	return object("apps/v1", "DaemonSet", "name: "+name, "spec: {"+template(podSpec)+"}")
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: u, controller: true}]", kind, name)
}

func dumpedPod(name, node, meta, status string) string {
	return object("v1", "Pod", fmt.Sprintf(`name: %s, creationTimestamp: "2026-01-01T00:00:00Z", %s`, name, meta), fmt.Sprintf(`spec: {nodeName: "%s", %s}, status: {%s}`, node, containers, status))
}

func node(name, labels string) string {
	return object("v1", "Node", "name: "+name+", labels: {"+labels+"}", "status: {allocatable: {cpu: 2, memory: 8Gi, pods: 10}}")
}

func pool(name, spec, templateSpec string) string {
	return object("mortise.dev/v1alpha1", "NodePool", "name: "+name, "spec: {template: {spec: {nodeClassRef: {name: c}, "+templateSpec+"}}, "+spec+"}")
}

func requires(key, values string) string {
	return "requirements: [{key: " + key + ", operator: In, values: [" + values + "]}]"
}

func load(text string) (*LoadedCluster, error) {
	input, err := manifest.Read([]string{manifest.Stdin}, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	objects, err := inventory.FromFiles(input, "default")
	if err != nil {
		return nil, err
	}
	catalog := slices.DeleteFunc(slices.Clone(instance.Builtin()), func(t instance.Type) bool {
		return !slices.Contains([]string{"m5.large", "m6g.large", "t3.large", "g4dn.xlarge"}, t.Name)
	})
	return Load(objects, catalog)
}

func mustLoad(t *testing.T, text string) *LoadedCluster {
	t.Helper()
	cluster, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestDemand(t *testing.T) {
	job := func(spec, status string) string {
		return object("batch/v1", "Job", "name: j", "spec: {"+spec+", "+template(containers)+"}, status: {"+status+"}")
	}
	cronJob := func(spec string) string {
		return object("batch/v1", "CronJob", "name: cron", "spec: {"+spec+"jobTemplate: {spec: {parallelism: 2, "+template(containers)+"}}}")
	}
	ofWeb := ownedBy("ReplicaSet", "web-abc")
	tests := map[string]struct{ input, want string }{
		"replicas default to one":             {deployment("web", containers), "web-0"},
		"no replicas, no pods":                {app("Deployment", "web", "replicas: 0"), ""},
		"a ReplicaSet":                        {app("ReplicaSet", "web", "replicas: 2"), "web-0 web-1"},
		"a ReplicationController":             {object("v1", "ReplicationController", "name: web", "spec: {replicas: 2, "+template(containers)+"}"), "web-0 web-1"},
		"a StatefulSet's ordinals":            {app("StatefulSet", "db", "replicas: 2, ordinals: {start: 5}"), "db-5 db-6"},
		"a DaemonSet is no demand":            {daemonSet("logs", containers) + dumpedPod("logs-x", "", ownedBy("DaemonSet", "logs"), ""), ""},
		"a Job runs its parallelism":          {job("parallelism: 2, completions: 9", ""), "j-0 j-1"},
		"a Job runs no more than is left":     {job("parallelism: 4, completions: 9", "succeeded: 8"), "j-0"},
		"a finished Job":                      {job("parallelism: 4", `conditions: [{type: Failed, status: "True"}]`), ""},
		"a suspended Job":                     {job("suspend: true", ""), ""},
		"a CronJob runs once":                 {cronJob(""), "cron-0 cron-1"},
		"a suspended CronJob":                 {cronJob("suspend: true, "), ""},
		"a CronJob's running Job is that run": {cronJob("") + object("batch/v1", "Job", "name: cron-9, "+ownedBy("CronJob", "cron"), "spec: {"+template(containers)+"}"), "cron-9-0"},
		"names that clash stay apart": {
			app("Deployment", "web", "replicas: 1") + app("StatefulSet", "web", "replicas: 1") + object("v1", "Pod", "name: web-1", "spec: {"+containers+"}"), "web-0 web-1 web-2",
		},
		"generated names stay apart": {strings.Repeat(object("v1", "Pod", "generateName: run-", "spec: {"+containers+"}"), 2), "run run-1"},
		"the last definition counts": {app("Deployment", "web", "replicas: 3") + app("Deployment", "web", "replicas: 1"), "web-0"},
		"a dump's pods are not counted twice": {
			node("n1", "") + app("Deployment", "web", "replicas: 3") + object("apps/v1", "ReplicaSet", "name: web-abc, "+ownedBy("Deployment", "web"), "spec: {replicas: 3, "+template(containers)+"}") +
				dumpedPod("web-abc-x", "n1", ofWeb, "") + dumpedPod("web-abc-y", "", ofWeb, ""),
			"web-0 web-abc-y",
		},
		"nor without their ReplicaSet":    {node("n1", "") + app("Deployment", "web", "replicas: 1") + dumpedPod("web-abc-x", "n1", ofWeb, ""), ""},
		"a like name is no claim to them": {node("n1", "") + app("Deployment", "web", "replicas: 1") + dumpedPod("x", "n1", ownedBy("ReplicaSet", "web-api-abc"), ""), "web-0"},
		"pods that have ended, are going or lost their node are replaced": {
			node("n1", "") + app("Deployment", "web", "replicas: 3") + dumpedPod("a", "n1", ofWeb, "phase: Failed") +
				dumpedPod("b", "n1", ofWeb+`, deletionTimestamp: "2026-01-01T00:00:00Z"`, "") + dumpedPod("c", "gone", ofWeb, ""),
			"web-0 web-1 web-2",
		},
		"a StatefulSet lacks only its missing ordinals": {
			node("n1", "") + app("StatefulSet", "db", "replicas: 3") + dumpedPod("db-1", "n1", ownedBy("StatefulSet", "db"), "") + dumpedPod("db-2", "gone", ownedBy("StatefulSet", "db"), ""), "db-0 db-2",
		},
		"a StatefulSet that is shrinking still replaces an ordinal": {
			node("n1", "") + app("StatefulSet", "db", "replicas: 1") + dumpedPod("db-1", "n1", ownedBy("StatefulSet", "db"), ""), "db-0",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var names []string
			for _, pod := range mustLoad(t, test.input).Demand {
				names = append(names, pod.Name)
			}
			if slices.Sort(names); strings.Join(names, " ") != test.want {
				t.Errorf("got %q, want %q", names, test.want)
			}
		})
	}
}

func TestWhatTheClusterWouldAdd(t *testing.T) {
	priority := func(c *LoadedCluster) any { return *c.Demand[0].Spec.Priority }
	cpu := func(pod *corev1.Pod) any { return new(inventory.Requests(pod)["cpu"]).String() }
	poolNames := func(c *LoadedCluster) any {
		var names []string
		for _, p := range c.pools {
			names = append(names, fmt.Sprintf("%s:%d", p.Name, len(p.Admitted())))
		}
		return strings.Join(names, " ")
	}
	zones := func(c *LoadedCluster) any {
		var all []string
		for _, offering := range c.Snapshot.Pools[0].InstanceTypes[0].Offerings {
			all = append(all, offering.Zone)
		}
		return strings.Join(slices.Compact(all), " ")
	}
	claims := func(c *LoadedCluster) any {
		var all []string
		for _, claim := range c.objects.VolumeClaims {
			all = append(all, claim.Name+":"+*claim.Spec.StorageClassName+":"+claim.Spec.VolumeName)
		}
		return strings.Join(all, " ")
	}
	priorityClass := func(name, body string) string {
		return object("scheduling.k8s.io/v1", "PriorityClass", "name: "+name, body)
	}
	limitRange := func(item string) string {
		return object("v1", "LimitRange", "name: l", "spec: {limits: [{type: Container, "+item+"}]}")
	}
	const disk = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	tests := map[string]struct {
		input string
		get   func(*LoadedCluster) any
		want  any
	}{
		"a PriorityClass":         {priorityClass("high", "value: 7") + deployment("a", "priorityClassName: high, "+containers), priority, int32(7)},
		"the default one":         {priorityClass("all", "value: 3, globalDefault: true") + deployment("a", containers), priority, int32(3)},
		"a system one":            {deployment("a", "priorityClassName: system-cluster-critical, "+containers), priority, int32(2_000_000_000)},
		"a LimitRange's defaults": {limitRange("defaultRequest: {cpu: 2}") + daemonSet("d", "containers: [{name: c}]"), func(c *LoadedCluster) any { return cpu(c.Snapshot.Daemons[0].Pod) }, "2"},
		"a LimitRange's refusal":  {limitRange("max: {cpu: 500m}") + deployment("a", "containers: [{name: c, resources: {limits: {cpu: 1}}}]"), func(c *LoadedCluster) any { return c.Refused[0].Reason + fmt.Sprint(len(c.Demand)) }, ReasonRefusedByAdmission + "0"},
		"a RuntimeClass's overhead": {
			object("node.k8s.io/v1", "RuntimeClass", "name: kata", "handler: kata, overhead: {podFixed: {cpu: 250m}}") + deployment("a", "runtimeClassName: kata, "+containers),
			func(c *LoadedCluster) any { return cpu(c.Demand[0]) }, "1250m",
		},
		"a daemon has the size of its real pods": {
			node("n1", "") + daemonSet("d", "containers: [{name: c}]") + dumpedPod("d-x", "n1", ownedBy("DaemonSet", "d"), ""), func(c *LoadedCluster) any { return cpu(c.Snapshot.Daemons[0].Pod) }, "1",
		},
		"new pods join a dump's revision": {
			node("n1", "") + app("Deployment", "web", "replicas: 2") + dumpedPod("x", "n1", "labels: {pod-template-hash: abc}, "+ownedBy("ReplicaSet", "web-abc"), ""),
			func(c *LoadedCluster) any {
				return c.Demand[0].Labels["pod-template-hash"] + " " + workloads.NameOf(c.Demand[0]).String()
			}, "abc Deployment default/web",
		},
		"claims from templates, in the default class": {
			object("storage.k8s.io/v1", "StorageClass", `name: gp3, annotations: {storageclass.kubernetes.io/is-default-class: "true"}`, "provisioner: ebs.csi.aws.com") +
				app("StatefulSet", "db", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {"+disk+"}}]"),
			claims, "data-db-0:gp3: data-db-1:gp3:",
		},
		"an ephemeral volume's claim, with no default class": {
			deployment("a", "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {"+disk+"}}}}], "+containers), claims, "a-0-tmp:assumed-ebs:",
		},
		"a static volume is bound to one claim": {
			object("v1", "PersistentVolume", "name: v", "spec: {storageClassName: manual, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}") +
				app("StatefulSet", "db", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: manual, "+disk+"}}]"),
			claims, "data-db-0:manual:v data-db-1:manual:",
		},
		"zones default to us-east-1": {pool("p", "", ""), zones, "us-east-1a us-east-1b us-east-1c"},
		"zones follow the files": {
			pool("p", "", requires("topology.kubernetes.io/zone", "eu-west-2d")) + deployment("a", "nodeSelector: {topology.ebs.csi.aws.com/zone: eu-west-2e}, "+containers),
			zones, "eu-west-2a eu-west-2b eu-west-2c eu-west-2d eu-west-2e",
		},
		"the default pool is plain":     {deployment("a", containers), poolNames, "default:2"},
		"and has company when pods ask": {deployment("a", "nodeSelector: {kubernetes.io/arch: arm64, karpenter.sh/capacity-type: spot}, "+containers), poolNames, "default:2 default-any-type:4 default-spot:4"},
		"nodes count against their pool's limits, by any label": {
			pool("p", "", "") + node("a", "karpenter.sh/provisioner-name: p") + node("b", "mortise.dev/nodepool: p, node.kubernetes.io/instance-type: g4dn.xlarge") + node("c", ""),
			func(c *LoadedCluster) any {
				used := c.Snapshot.Pools[0].Used
				return fmt.Sprint(used.Name("nodes", ""), used.Cpu(), used.Name("nvidia.com/gpu", ""))
			}, "2 6 1",
		},
		"a node that is down or leaving takes no pod": {
			object("v1", "Node", "name: a", `spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}, status: {conditions: [{type: Ready, status: Unknown}]}`),
			func(c *LoadedCluster) any { return c.Snapshot.Nodes[0].Closed && c.Snapshot.Nodes[0].Leaving }, true,
		},
		"an old pool's kubelet applies without its class": {
			object("karpenter.sh/v1alpha5", "Provisioner", "name: p", "spec: {providerRef: {name: c}, kubeletConfiguration: {maxPods: 7}}"),
			func(c *LoadedCluster) any { return c.Snapshot.Pools[0].InstanceTypes[0].Allocatable.Pods().Value() }, int64(7),
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, test.get(mustLoad(t, test.input))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBadInput(t *testing.T) {
	tests := map[string]struct{ input, want string }{
		"two billion replicas":            {app("Deployment", "web", "replicas: 2000000000"), "(Deployment default/web): spec.replicas: 2000000000 brings the plan to 2,000,000,000 pods; the limit is 500,000"},
		"too many together":               {app("Deployment", "a", "replicas: 500000") + app("Deployment", "b", "replicas: 1"), "500,001 pods"},
		"negative replicas":               {app("Deployment", "web", "replicas: -1"), "spec.replicas: -1: must not be negative"},
		"no containers":                   {deployment("web", ""), "spec.template.spec.containers: Required value"},
		"a negative request":              {deployment("web", "containers: [{name: c, resources: {requests: {cpu: -1}}}]"), "spec.template.spec.containers[0].resources.requests.cpu"},
		"a request past 64 bits":          {deployment("web", "containers: [{name: c, resources: {limits: {cpu: 1e30}}}]"), "must be between 0 and 1Pi"},
		"a spread with no skew":           {deployment("web", "topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule}], "+containers), "topologySpreadConstraints[0].maxSkew"},
		"no name":                         {object("v1", "Pod", "", "spec: {}"), "metadata.name: required"},
		"a retired version":               {object("extensions/v1beta1", "Deployment", "name: a", "spec: {}"), "use kind Deployment with apiVersion apps/v1"},
		"a misspelt kind":                 {object("apps/v1", "Deploymnet", "name: a", "spec: {}"), "use kind Deployment"},
		"a misspelt kind of ours":         {object("mortise.dev/v1alpha1", "Pool", "name: a", "spec: {}"), "mortise.dev/v1alpha1 has no kind Pool"},
		"a misspelt field of ours":        {pool("p", "limit: {cpu: 1}", ""), "(NodePool p): spec.limit: unknown field (did you mean limits?)"},
		"what the schema refuses":         {pool("p", "", "expireAfter: 30d"), `spec.template.spec.expireAfter: "30d": use seconds, minutes and hours`},
		"a taint that no node could have": {pool("p", "", `taints: [{key: "a b", effect: NoSchedule}]`), "(NodePool p): spec.template.spec.taints[0]"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := load(test.input); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

func TestNotes(t *testing.T) {
	for want, input := range map[string]string{
		"ConfigMap (1), Job.batch.volcano.sh (1)":                     object("v1", "ConfigMap", "name: a", "") + object("batch.volcano.sh/v1alpha1", "Job", "name: a", ""),
		"nodeSelecter: unknown field, ignored (did you mean nodeSele": deployment("a", "nodeSelecter: {}, "+containers),
		"PriorityClass high is not in the files":                      deployment("a", "priorityClassName: high, "+containers),
		"the API server would refuse it":                              deployment("a", "containers: [{name: c, resources: {requests: {nvidia.com/gpu: 1}}}]"),
		"EC2NodeClass c is not in the files":                          pool("p", "", ""),
		"no NodePool, so the plan uses a default one":                 deployment("a", containers),
		"new nodes keep no room for: default/logs":                    node("n1", "") + dumpedPod("x", "n1", ownedBy("DaemonSet", "logs"), ""),
		"NodePool p can buy nothing": pool("p", "", "") +
			object("karpenter.k8s.aws/v1", "EC2NodeClass", "name: c", "spec: {amiSelectorTerms: [{alias: windows2022@latest}]}"),
	} {
		if notes := strings.Join(mustLoad(t, input).Notes, "\n"); !strings.Contains(notes, want) {
			t.Errorf("no note with %q in:\n%s", want, notes)
		}
	}
}

func TestDiagnose(t *testing.T) {
	const types = "node.kubernetes.io/instance-type"
	gpus := pool("gpu", "", requires(types, "g4dn.xlarge")+", taints: [{key: gpu, effect: NoSchedule}]")
	tolerant := "tolerations: [{operator: Exists}], "
	bottlerocket := object("mortise.dev/v1alpha1", "EC2NodeClass", "name: c",
		"spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], subnetSelectorTerms: [{tags: {a: b}}], securityGroupSelectorTerms: [{tags: {a: b}}]}")
	tests := map[string]struct {
		input           string
		reasons, phrase string
	}{
		"a sound set-up":                         {input: pool("p", "limits: {cpu: 1, nodes: 1, nvidia.com/gpu: 1}", "") + deployment("a", containers) + daemonSet("d", "containers: [{name: c}]")},
		"no requests":                            {deployment("a", "containers: [{name: c}]"), diagnose.ReasonNoRequests, "Deployment default/a"},
		"another scheduler":                      {object("v1", "Pod", "name: a", "spec: {"+containers+"}"), diagnose.ReasonOtherScheduler, "these name default-scheduler: Pod default/a"},
		"a missing node":                         {dumpedPod("a", "gone", "", ""), diagnose.ReasonPodsOnMissingNodes, "Pod default/a, bound to gone"},
		"a limit on nothing":                     {pool("p", "limits: {gpu: 100}", ""), diagnose.ReasonUnknownLimitResource, "(did you mean nvidia.com/gpu?)"},
		"a misspelt type":                        {pool("p", "", requires(types, "m5.larg")), diagnose.ReasonPoolMatchesNoType, "(did you mean m5.large?)"},
		"a misspelt key":                         {pool("p", "", requires("karpenter.k8s.aws/instance-famly", "m5")), diagnose.ReasonPoolMatchesNoType, "(did you mean karpenter.k8s.aws/instance-family?)"},
		"a capacity type":                        {pool("p", "", requires("karpenter.sh/capacity-type", "ondemand")), diagnose.ReasonPoolMatchesNoType, "(there is on-demand, spot)"},
		"a type outside the catalog":             {pool("p", "", requires(types, "c5.large")), diagnose.ReasonPoolMatchesNoType, "the catalog of EC2NodeClass c has none"},
		"requirements that exclude each other":   {pool("p", "", "requirements: [{key: "+types+", operator: In, values: [m5.large]}, {key: kubernetes.io/arch, operator: In, values: [arm64]}]"), diagnose.ReasonPoolMatchesNoType, "arch In arm64 as well as"},
		"a GPU pool with no plugin":              {gpus, diagnose.ReasonNoDevicePlugin, "nvidia.com/gpu"},
		"a GPU pod in a mixed pool":              {pool("p", "", "") + deployment("a", "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]"), diagnose.ReasonNoDevicePlugin, "Install the device plugin"},
		"a plugin":                               {input: gpus + daemonSet("nvidia-device-plugin", tolerant+containers)},
		"a plugin that follows discovery":        {input: gpus + daemonSet("device-plugin", tolerant+`nodeSelector: {nvidia.com/gpu.present: "true"}, `+containers)},
		"a plugin in the image":                  {input: gpus + bottlerocket},
		"another vendor's plugin":                {gpus + daemonSet("neuron-device-plugin", tolerant+containers), diagnose.ReasonNoDevicePlugin, "Install"},
		"a plugin for other nodes":               {gpus + daemonSet("nvidia-device-plugin", tolerant+"nodeSelector: {a: b}, "+containers), diagnose.ReasonNoDevicePlugin, "selects other nodes"},
		"a plugin that the taint shuts out":      {gpus + daemonSet("nvidia-device-plugin", containers), diagnose.ReasonNoDevicePlugin + " " + diagnose.ReasonDaemonSetShutOut, "a toleration for gpu:NoSchedule"},
		"a daemon larger than any node":          {pool("p", "", "") + daemonSet("d", "containers: [{name: c, resources: {requests: {memory: 500Gi}}}]"), diagnose.ReasonDaemonSetTooLarge, "DaemonSet default/d"},
		"a daemon that is meant for other nodes": {input: pool("p", "", "taints: [{key: a, effect: NoSchedule}]") + daemonSet("d", "nodeSelector: {mortise.dev/nodepool: q}, "+containers)},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			var reasons, messages []string
			for _, finding := range mustLoad(t, test.input).Diagnose([]string{"mortise"}) {
				reasons, messages = append(reasons, finding.Reason), append(messages, finding.Message)
			}
			if strings.Join(reasons, " ") != test.reasons || !strings.Contains(strings.Join(messages, "\n"), test.phrase) {
				t.Errorf("got %q %q, want %q with %q", reasons, messages, test.reasons, test.phrase)
			}
		})
	}
}

func TestAPoolThatIsBeingDeletedBuysNothing(t *testing.T) {
	pools := mustLoad(t, pool("kept", "", "")+pool(`old, deletionTimestamp: "2026-01-01T00:00:00Z"`, "", "")).Snapshot.Pools
	if len(pools) != 2 || pools[0].NotReady != "" || !strings.Contains(pools[1].NotReady, "deleted") {
		t.Errorf("got %d pools, of which the last is not ready since %q", len(pools), pools[len(pools)-1].NotReady)
	}
}
