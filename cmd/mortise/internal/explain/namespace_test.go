package explain

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/instance"
)

// beforeTheMove has two of Mortise's pools, a node of Karpenter's, another node, and the objects in the namespace shop.
func beforeTheMove(t *testing.T, documents ...string) Explainer {
	t.Helper()
	kube := []runtime.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
		parse[corev1.Node](t, "metadata: {name: theirs, labels: {karpenter.sh/nodepool: general}}"),
		parse[corev1.Node](t, "metadata: {name: managed}"),
	}
	for _, document := range documents {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte("---\n"+document), nil, nil)
		if err != nil {
			t.Fatalf("%s: %v", document, err)
		}
		kube = append(kube, object)
	}
	profile, err := instance.NewProfile(nil)
	if err != nil {
		t.Fatal(err)
	}
	small, _ := instance.Lookup(instance.Builtin(), "m5.large")
	gpu, _ := instance.Lookup(instance.Builtin(), "g5.xlarge")
	slice := parse[v1alpha1.CatalogSlice](t, "{metadata: {name: all}, spec: {nodeClass: c}}")
	slice.Spec.InstanceTypes = profile.Offline([]instance.Type{small, gpu}, "us-east-1", []string{"us-east-1a"})
	return running(kube, slice,
		parse[v1alpha1.EC2NodeClass](t, "{metadata: {name: c}, status: {catalog: {nodePools: {mortise-general: 0, mortise-gpu: 0}}}}"),
		parse[v1alpha1.NodePool](t, `{metadata: {name: mortise-general}, spec: {template: {spec: {nodeClassRef: {name: c}, requirements: [
			{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}, {key: team, operator: Exists}]}}}}`),
		parse[v1alpha1.NodePool](t, `{metadata: {name: mortise-gpu}, spec: {template: {spec: {nodeClassRef: {name: c},
			taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}}}}`))
}

func workload(kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: web, namespace: shop}, spec: {replicas: 0, template: {metadata: {%s}, spec: {%s}}}}",
		kind, metadata, spec)
}

func deployment(spec string) string { return workload("Deployment", "", spec) }

func podOf(kind, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: web-0, namespace: shop,
		ownerReferences: [{apiVersion: apps/v1, kind: %s, name: web, uid: a, controller: true}]}, spec: {%s}}`, kind, spec)
}

func requiring(terms ...string) string {
	return deployment("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
		strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}")
}

func limited(limits string) string {
	return deployment("containers: [{resources: {limits: {" + limits + "}}}]")
}

func TestANamespaceIsToldWhatAMoveWouldChange(t *testing.T) {
	const byName = "nodeSelector: {karpenter.sh/nodepool: general}"
	const inGeneral = "{key: karpenter.sh/nodepool, operator: In, values: [general]}"
	for name, test := range map[string]struct {
		objects        []string
		stops, differs string
	}{
		"nothing special":        {objects: []string{deployment("nodeSelector: {team: a, beta.kubernetes.io/arch: amd64}")}},
		"a GPU, with its taint":  {objects: []string{limited("nvidia.com/gpu: 1")}},
		"another term that fits": {objects: []string{requiring(inGeneral, "{key: karpenter.sh/capacity-type, operator: In, values: [spot]}")}},
		"a pool's name":          {objects: []string{deployment(byName)}, stops: "accept karpenter.sh/nodepool: mortise-general too"},
		"the same by affinity":   {objects: []string{requiring(inGeneral)}, stops: "SelectsPoolByName"},
		"the old pool label":     {objects: []string{deployment("nodeSelector: {karpenter.sh/provisioner-name: general}")}, stops: "SelectsPoolByName"},
		"a DaemonSet":            {objects: []string{workload("DaemonSet", "", byName)}, stops: "DaemonSet shop/web"},
		"another namespace's": {objects: []string{strings.Replace(workload("DaemonSet", "", byName), "shop", "logs", 1)},
			differs: "would lack these daemon pods"},
		"a CronJob between runs": {objects: []string{"{apiVersion: batch/v1, kind: CronJob, metadata: {name: mail, namespace: shop}, " +
			"spec: {jobTemplate: {spec: {template: {spec: {" + byName + "}}}}}}"}, stops: "CronJob shop/mail", differs: "UnmovablePod"},
		"a label that is not set": {objects: []string{requiring("{key: karpenter.k8s.aws/placement-group-partition, operator: Exists}")},
			stops: "no node with karpenter.k8s.aws/placement-group-partition"},
		"a spread over one": {objects: []string{deployment("topologySpreadConstraints: [{topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]")},
			stops: "no node with rack Exists"},
		"a taint": {objects: []string{limited("cpu: 3")}, stops: "mortise-gpu has the taint nvidia.com/gpu"},
		"an EFA":  {objects: []string{limited("vpc.amazonaws.com/efa: 1")}, stops: "set allEFAInterfaces"},
		"a volume on one node": {objects: []string{
			podOf("StatefulSet", "volumes: [{name: v, persistentVolumeClaim: {claimName: v}}]"),
			"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: v, namespace: shop}, spec: {volumeName: v}}",
			`{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {nodeAffinity: {required: {nodeSelectorTerms: [
				{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [theirs]}]}]}}}}`}, stops: "volumes cannot be reached"},
		"a node group by label": {objects: []string{podOf("ReplicaSet", "nodeName: managed, nodeSelector: {group: a}")}, stops: "mortise.dev/fence"},
		"a node group by luck":  {objects: []string{podOf("ReplicaSet", "nodeName: managed")}, differs: "the fence would send them"},
		"no fence":              {objects: []string{workload("Deployment", "labels: {mortise.dev/fence: 'false'}", byName)}, differs: "exempt from the fence"},
		"another scheduler":     {objects: []string{deployment("schedulerName: volcano, " + byName)}, differs: "name the scheduler volcano"},
		"an exclusion by name": {objects: []string{requiring("{key: karpenter.sh/nodepool, operator: NotIn, values: [gpu]}")},
			differs: "would not keep them off NodePool mortise-gpu"},
		"a preference by name": {objects: []string{deployment("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: " +
			"[{preference: {matchExpressions: [" + inGeneral + "]}}]}}")}, differs: "The pods prefer"},
		"an old annotation": {objects: []string{workload("Deployment", "annotations: {karpenter.sh/do-not-evict: 'true'}", "")}, differs: "do-not-evict"},
		"safe-to-evict": {objects: []string{workload("Deployment", "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}", "")},
			differs: "safe-to-evict"},
		"Karpenter's taint": {objects: []string{deployment("tolerations: [{key: karpenter.sh/disrupted, operator: Exists}]")}, differs: "mortise.dev/leaving"},
		"a hostPath":        {objects: []string{deployment("volumes: [{name: v, hostPath: {path: /data}}]")}, differs: "LocalData"},
		"a single replica": {objects: []string{strings.Replace(workload("StatefulSet", "", ""), "replicas: 0", "replicas: 1", 1), podOf("StatefulSet", "")},
			differs: "no pod to spare"},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := beforeTheMove(t, test.objects...).Namespace(t.Context(), "shop")
			text := textOf(t)(report, err)
			expect := func(findings []diagnose.Finding, want string) {
				t.Helper()
				if (len(findings) > 0) != (want != "") || !strings.Contains(fmt.Sprint(findings), want) || !strings.Contains(text, want) {
					t.Errorf("Want %q, and got:\n%s", want, text)
				}
			}
			expect(report.(*namespaceReport).WouldNotRun, test.stops)
			expect(report.(*namespaceReport).Differences, test.differs)
		})
	}
}

func TestAMisspeltNamespaceIsNotCalledSafe(t *testing.T) {
	if _, err := beforeTheMove(t).Namespace(t.Context(), "shpo"); err == nil || !strings.Contains(err.Error(), `"shpo" not found`) {
		t.Errorf("Got the error %v", err)
	}
}
