package scenario

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/apply"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

const (
	manifestsDir   = "../../manifests"
	exampleOverlay = "overlays/example"
	systemName     = "mortise-system"
)

// kustomize renders a resource with some components, as kubectl would. Each is
// named from manifests/, but for workloads.yaml, which is that of testdata.
func kustomize(t *testing.T, resource string, components ...string) string {
	t.Helper()
	return render(t, "manifests", fmt.Sprintf("resources: [%s]\ncomponents: [%s]\n", resource, strings.Join(components, ", ")))
}

// render renders a kustomization as if it were in a folder of the checkout, with testdata's workloads.yaml beside it.
func render(t *testing.T, dir, kustomization string) string {
	t.Helper()
	files := filesys.MakeFsInMemory()
	put := func(name, text string) error {
		return errors.Join(files.MkdirAll(path.Dir("/"+name)), files.WriteFile("/"+name, []byte(text)))
	}
	err := fs.WalkDir(os.DirFS(manual.Path(t, ".")), "manifests", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return put(name, manual.Read(t, name))
	})
	err = errors.Join(err, put(dir+"/workloads.yaml", manual.Read(t, "test/scenario/testdata/workloads.yaml")), put(dir+"/kustomization.yaml", kustomization))
	if err != nil {
		t.Fatal(err)
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	rendered, err := krusty.MakeKustomizer(options).Run(files, "/"+dir)
	if err != nil {
		t.Fatalf("Rendering:\n%s%v", kustomization, err)
	}
	documents, err := rendered.AsYaml()
	if err != nil {
		t.Fatal(err)
	}
	return string(documents)
}

// published names what matches a pattern under manifests/.
func published(t *testing.T, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(manifestsDir), pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("Nothing matches manifests/%s: %v", pattern, err)
	}
	return names
}

// ofKind returns the documents of one kind, by name.
func ofKind[T any](t *testing.T, documents, kind string) map[string]*T {
	t.Helper()
	found := map[string]*T{}
	for document := range strings.SplitSeq(documents, "\n---\n") {
		var header metav1.PartialObjectMetadata
		err := yaml.Unmarshal([]byte(document), &header)
		if err == nil && header.Kind == kind {
			found[header.Name] = new(T)
			err = yaml.UnmarshalStrict([]byte(document), found[header.Name])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return found
}

// definePrometheusKinds stands in for the Prometheus Operator, with definitions that take any field.
func definePrometheusKinds(c *Cluster) {
	for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
		plural := strings.ToLower(kind) + "s"
		c.ApplyYAML(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {plural: %[1]s, kind: %[2]s},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, kind))
	}
}

type warnings []string

func (w *warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// applyAsKubectl fails on a warning too, such as Pod Security's.
func applyAsKubectl(c *Cluster, what, documents string) {
	c.T.Helper()
	var warned warnings
	config := rest.CopyConfig(c.Config)
	config.WarningHandler = &warned
	applier, err := apply.New(config)
	c.Must(err)
	if err := applier.YAML(c.T.Context(), documents); err != nil || len(warned) > 0 {
		c.T.Errorf("Applying %s gave the error %v and the warnings %q", what, err, warned)
	}
}

func TestEveryKustomizationRendersAndApplies(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, NoLauncher: true})
	definePrometheusKinds(c)
	overlays, components, patches := published(t, "overlays/*"), published(t, "components/*"), published(t, "workloads/*")
	known := slices.Concat([]string{"base", "helm"}, overlays, components, patches)
	c.Must(fs.WalkDir(os.DirFS(manifestsDir), ".", func(name string, _ fs.DirEntry, err error) error {
		isKnown := slices.ContainsFunc(known, func(dir string) bool { return strings.HasPrefix(name, dir+"/") })
		if path.Base(name) == "kustomization.yaml" && !isKnown {
			t.Errorf("This test does not know how manifests/%s is used", name)
		}
		return err
	}))

	for _, overlay := range append([]string{"base"}, overlays...) {
		applyAsKubectl(c, overlay, kustomize(t, overlay))
	}
	for _, component := range components {
		if kustomize(t, exampleOverlay, component) == kustomize(t, exampleOverlay) {
			t.Errorf("%s changes nothing", component)
		}
	}
	everything := kustomize(t, exampleOverlay, components...)
	applyAsKubectl(c, "every component", everything)
	for _, patch := range patches {
		namespace := path.Base(patch)
		c.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		awaitServiceAccount(c, namespace)
		applyAsKubectl(c, patch, strings.ReplaceAll(kustomize(t, "workloads.yaml", patch), "namespace: default", "namespace: "+namespace))
	}

	checkAllWorkloadsTakesOnlyOrdinaryPodsOfChosenNamespaces(c)

	t.Log("Pod Security admits two pods of each program, and what they refer to exists.")
	for name, deployment := range ofKind[appsv1.Deployment](t, everything, "Deployment") {
		c.Eventually(name+" has two pods of its last template", func() error {
			got, err := c.Kube.AppsV1().Deployments(systemName).Get(t.Context(), name, metav1.GetOptions{})
			c.Must(err)
			return Expect(got.Status.ObservedGeneration == got.Generation && got.Status.Replicas == 2 && got.Status.UpdatedReplicas > 0, "its status is %+v", got.Status)
		})
		var configMaps []string
		for _, volume := range deployment.Spec.Template.Spec.Volumes {
			configMaps = append(configMaps, volume.ConfigMap.Name)
		}
		for _, source := range deployment.Spec.Template.Spec.Containers[0].EnvFrom {
			configMaps = append(configMaps, source.ConfigMapRef.Name)
		}
		for _, configMap := range configMaps {
			_, err := c.Kube.CoreV1().ConfigMaps(systemName).Get(t.Context(), configMap, metav1.GetOptions{})
			c.Must(err)
		}
	}

	t.Log("Each program may hold its lease. Neither may read a Secret, or has a wildcard.")
	for _, program := range []string{"mortise-scheduler", "mortise-launcher"} {
		rules := slices.Concat(ofKind[rbacv1.ClusterRole](t, everything, "ClusterRole")[program].Rules, ofKind[rbacv1.Role](t, everything, "Role")[program].Rules)
		if !slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, "leases") && slices.Contains(rule.ResourceNames, program)
		}) {
			t.Errorf("No rule names the lease %s: %v", program, rules)
		}
		for _, rule := range rules {
			if words := slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs); slices.Contains(words, "*") || slices.Contains(words, "secrets") {
				t.Errorf("%s has the rule %v", program, rule)
			}
		}
	}
}

func awaitServiceAccount(c *Cluster, namespace string) {
	c.T.Helper()
	c.Eventually(namespace+" can have pods", func() error {
		_, err := c.Kube.CoreV1().ServiceAccounts(namespace).Get(c.T.Context(), "default", metav1.GetOptions{})
		return err
	})
}

func TestTheWorkloadsPatchPassesOverDaemonsAndThoseThatOptOut(t *testing.T) {
	rendered, got := kustomize(t, "workloads.yaml", "workloads/scheduler-name"), map[string]string{}
	for name, object := range ofKind[appsv1.Deployment](t, rendered, "Deployment") {
		got[name] = object.Spec.Template.Spec.SchedulerName
	}
	got["db"] = ofKind[appsv1.StatefulSet](t, rendered, "StatefulSet")["db"].Spec.Template.Spec.SchedulerName
	got["logs"] = ofKind[appsv1.DaemonSet](t, rendered, "DaemonSet")["logs"].Spec.Template.Spec.SchedulerName
	got["once"] = ofKind[batchv1.Job](t, rendered, "Job")["once"].Spec.Template.Spec.SchedulerName
	got["nightly"] = ofKind[batchv1.CronJob](t, rendered, "CronJob")["nightly"].Spec.JobTemplate.Spec.Template.Spec.SchedulerName
	got["bare"] = ofKind[corev1.Pod](t, rendered, "Pod")["bare"].Spec.SchedulerName
	want := map[string]string{"web": "mortise", "db": "mortise", "once": "mortise", "nightly": "mortise", "bare": "mortise", "logs": "", "opted-out": ""}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryExampleRunsItsWorkloadOnItsOwnPool(t *testing.T) {
	c := Start(t, Options{})
	c.ApplyYAML(kustomize(t, exampleOverlay))
	poolOfApp, replicas := map[string]string{}, map[string]int32{}
	for _, name := range published(t, "examples/*.yaml") {
		text, err := os.ReadFile(filepath.Join(manifestsDir, name))
		c.Must(err)
		example := strings.NewReplacer("$NODE_ROLE", ec2emu.NodeRole, "$CLUSTER", ec2emu.DiscoveryValue).Replace(string(text))
		applyAsKubectl(c, name, example)
		pool := slices.Collect(maps.Keys(ofKind[v1alpha1.NodePool](t, example, "NodePool")))[0]
		apps := map[string]int32{}
		for app, deployment := range ofKind[appsv1.Deployment](t, example, "Deployment") {
			apps[app] = *deployment.Spec.Replicas
		}
		for app, job := range ofKind[batchv1.Job](t, example, "Job") {
			apps[app] = *job.Spec.Parallelism
		}
		c.Must(Expect(len(apps) > 0, "%s has no workload", name))
		for app, count := range apps {
			poolOfApp[app], replicas[app] = pool, count
		}
	}
	for app, pool := range poolOfApp {
		c.AwaitRunning(app, int(replicas[app]))
		// Some may have found free room in another pool.
		var pools []string
		for _, pod := range c.Pods(app) {
			node, err := c.Kube.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{})
			c.Must(err)
			pools = append(pools, node.Labels[v1alpha1.LabelNodePool])
		}
		if !slices.Contains(pools, pool) {
			t.Errorf("%s runs in the pools %q, want %s", app, pools, pool)
		}
	}

	t.Log("Mortise's own pods stay off its nodes.")
	own, err := c.Kube.CoreV1().Pods(systemName).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
	c.Must(err)
	c.Must(Expect(len(own.Items) == 4, "%d of them have no node, want 4", len(own.Items)))
	explained := awaitCLI(c, "explain", "OwnPod")
	c.Must(Expect(!strings.Contains(explained, "Set schedulerName"), "explain would have Mortise schedule itself:\n%s", explained))
}

func decodeAll(t *testing.T, documents string) []runtime.Object {
	t.Helper()
	objects, err := apply.Decode(documents)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}
