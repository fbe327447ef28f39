package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const allWorkloads = "components/all-workloads"

var namesNoScheduler = ScheduledBy("")

func optIn(c *Cluster, namespace string) {
	c.T.Helper()
	_, err := c.Kube.CoreV1().Namespaces().Patch(c.T.Context(), namespace, types.MergePatchType, []byte(`{"metadata":{"labels":{"mortise.dev/scheduling":"enabled"}}}`), metav1.PatchOptions{})
	c.Must(err)
}

// admitted returns the pod as admission would leave it.
func admitted(c *Cluster, namespace string, options ...PodOption) *corev1.Pod {
	c.T.Helper()
	pod := Pod("probe", "1m", "1Mi", append([]PodOption{namesNoScheduler}, options...)...)
	pod.Namespace = namespace
	pod, err := c.Kube.CoreV1().Pods(namespace).Create(c.T.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	c.Must(err)
	return pod
}

func awaitNewPodsGoTo(c *Cluster, namespace, scheduler string) {
	c.T.Helper()
	c.Eventually("new pods of "+namespace+" go to "+scheduler, func() error {
		got := admitted(c, namespace).Spec.SchedulerName
		return Expect(got == scheduler, "they go to %s", got)
	})
}

func labelled(key, value string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels[key] = value }
}

func ownedBy(apiVersion, kind string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "owner", Controller: new(true)}}
	}
}

func checkAllWorkloadsTakesOnlyOrdinaryPodsOfChosenNamespaces(c *Cluster) {
	awaitServiceAccount(c, metav1.NamespacePublic)
	awaitServiceAccount(c, systemName)
	for _, namespace := range []string{metav1.NamespaceSystem, systemName, metav1.NamespaceDefault} {
		optIn(c, namespace)
	}
	awaitNewPodsGoTo(c, metav1.NamespaceDefault, v1alpha1.SchedulerName)

	restricted := func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
	}
	const chosen, ours, upstream = metav1.NamespaceDefault, v1alpha1.SchedulerName, corev1.DefaultSchedulerName
	for name, test := range map[string]struct {
		namespace string
		option    PodOption
		want      string
	}{
		"a Job's pod":                 {chosen, ownedBy("batch/v1", "Job"), ours},
		"a pod with a selector":       {chosen, Selecting("team", "web"), ours},
		"a namespace with no label":   {metav1.NamespacePublic, restricted, upstream},
		"kube-system, though chosen":  {metav1.NamespaceSystem, restricted, upstream},
		"our own, though chosen":      {systemName, restricted, upstream},
		"ours in another namespace":   {chosen, labelled("app.kubernetes.io/name", "mortise-launcher"), upstream},
		"a daemon":                    {chosen, ownedBy("apps/v1", "DaemonSet"), upstream},
		"a Fargate profile's pod":     {chosen, labelled("eks.amazonaws.com/fargate-profile", "a"), upstream},
		"a pod that selects Fargate":  {chosen, Selecting("eks.amazonaws.com/compute-type", "fargate"), upstream},
		"a pod annotated for Fargate": {chosen, Annotated("eks.amazonaws.com/compute-type", "fargate"), upstream},
		"another scheduler's pod":     {chosen, ScheduledBy("fargate-scheduler"), "fargate-scheduler"},
		"a pod that opts out":         {chosen, labelled("mortise.dev/scheduling", "disabled"), upstream},
		"a pod that has its node":     {chosen, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = "a" }, upstream},
	} {
		if got := admitted(c, test.namespace, test.option).Spec.SchedulerName; got != test.want {
			c.T.Errorf("%s goes to %s, want %s", name, got, test.want)
		}
	}
}

func smallStatefulSet(name string, options ...PodOption) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(1)), Selector: selectApp(name), Template: Template(name, "10m", "8Mi", options...)},
	}
}

// jobWithNoRetry fails if the deletion of its pod is counted.
func jobWithNoRetry(name string, options ...PodOption) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: Template(name, "10m", "8Mi", options...)},
	}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

// awaitWaiting waits until each app has a pod that only Mortise would bind, and returns their ids.
func awaitWaiting(c *Cluster, apps ...string) (ids []types.UID) {
	c.T.Helper()
	for _, app := range apps {
		c.Eventually(app+" waits for Mortise", func() error {
			for _, pod := range c.Pods(app) {
				if pod.Spec.NodeName == "" && pod.Spec.SchedulerName == v1alpha1.SchedulerName {
					ids = append(ids, pod.UID)
					return nil
				}
			}
			return errors.New("it does not")
		})
	}
	return ids
}

func breakGlass(c *Cluster, flags string, exitCode int, phrases ...string) {
	c.T.Helper()
	result := c.CLI(strings.Fields("break-glass " + flags)...)
	c.Must(checkSays(result, phrases...))
	c.Must(Expect(result.ExitCode == exitCode, "break-glass %s gave %+v, want exit code %d", flags, result, exitCode))
}

func TestBreakGlassRunsPendingPodsWhileMortiseIsDown(t *testing.T) {
	c := Start(t, Options{})
	installation := kustomize(t, "base", allWorkloads, "components/karpenter-fence")
	c.ApplyYAML(installation)
	// Policies run in no set order. With copies, one is very likely to come after break-glass's.
	for _, document := range strings.Split(installation, "\n---\n") {
		for i := 0; i < 5 && strings.Contains(document, "name: mortise-all-workloads"); i++ {
			c.ApplyYAML(strings.ReplaceAll(document, "mortise-all-workloads", fmt.Sprint("copy-", i)))
		}
	}
	optIn(c, metav1.NamespaceDefault)
	awaitNewPodsGoTo(c, metav1.NamespaceDefault, v1alpha1.SchedulerName)
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "10m", "8Mi", namesNoScheduler))
	c.AwaitRunning("web", 1)
	running := c.Pods("web")[0].UID

	t.Log("While Mortise is healthy it stops, unless it is forced.")
	c.Must(c.AwaitLeaders(t.Context()))
	refused := c.CLI("break-glass")
	c.Must(Expect(refused.ExitCode == 1 && containsAll(refused.Stderr, []string{"is healthy", "--force"}), "it gave %+v", refused))
	breakGlass(c, "--undo", 0, "There is no policy")
	breakGlass(c, "--force --dry-run", 0, "A dry run")

	c.Must(c.Halt(Scheduler))
	c.Must(c.Halt(Launcher))
	c.Scale("web", 2)
	fenced := Selecting(v1alpha1.LabelManaged, "true")
	held := Pod("held", "10m", "8Mi")
	held.Finalizers = []string{"example.com/held"}
	c.Apply(Deployment("named", 1, "10m", "8Mi", fenced), smallStatefulSet("db", namesNoScheduler), jobWithNoRetry("once"),
		Pod("bare", "10m", "8Mi", fenced), held, Pod("step", "10m", "8Mi", ownedBy("example.com/v1", "Workflow")))
	apps := []string{"web", "named", "db", "once", "bare", "held", "step"}
	waiting := awaitWaiting(c, apps...)
	c.Apply(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: "mounted", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "bare", UID: c.Pods("bare")[0].UID}},
	}})

	const summary = "5 pending pods re-created under the default scheduler, 2 pending pods left"
	breakGlass(c, "--dry-run", 2, "A dry run", summary)
	breakGlass(c, "--undo", 0, "There is no policy")
	c.Must(Expect(slices.Equal(waiting, awaitWaiting(c, apps...)), "the dry run replaced a pod"))

	breakGlass(c, "", 2, summary, "Deployment default/web 1", "Workflow default/owner, 1 pod: it may not replace", "Pod default/held, 1 pod: it has finalizers")
	for app, count := range map[string]int{"web": 2, "named": 1, "db": 1, "once": 1, "bare": 1} {
		c.AwaitRunning(app, count)
	}
	c.Must(Expect(slices.ContainsFunc(c.Pods("web"), func(pod corev1.Pod) bool { return pod.UID == running }), "the running pod was replaced"))
	for _, app := range []string{"named", "db", "bare"} {
		selector := c.Pods(app)[0].Spec.NodeSelector
		c.Must(Expect(len(selector) == 0, "%s still selects %v", app, selector))
	}
	_, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(t.Context(), "mounted", metav1.GetOptions{})
	c.Must(err)

	t.Log("It holds when the installation is applied again, and can be run twice.")
	c.ApplyYAML(installation)
	c.Delete(Pod("step", "10m", "8Mi"), held)
	breakGlass(c, "-o json", 0, `"policy": true`, `"recreated": []`, `"left": []`)
	awaitNewPodsGoTo(c, metav1.NamespaceDefault, corev1.DefaultSchedulerName)
	breakGlass(c, "--undo", 0, "New pods go to Mortise again")
	awaitNewPodsGoTo(c, metav1.NamespaceDefault, v1alpha1.SchedulerName)
}

func TestBreakGlassEditsTemplatesOnlyWhenAskedBeforeThereArePolicies(t *testing.T) {
	c := Start(t, Options{Config: Config{KubernetesVersion: "1.34"}, NoScheduler: true})
	c.ApplyYAML(kustomize(t, exampleOverlay))
	c.Apply(Class("default"), Claim("room", "m5.large"),
		Deployment("web", 1, "10m", "8Mi"), smallStatefulSet("db"), jobWithNoRetry("once"), Pod("bare", "10m", "8Mi"))
	c.AwaitOpen("room")
	waiting := awaitWaiting(c, "web", "db", "once", "bare")

	breakGlass(c, "", 2, "1 pending pod re-created", "no mutating admission policies", "Deployment default/web, 1 pod: its template names Mortise: add --roll-workloads")
	c.AwaitRunning("bare", 1)
	c.Must(Expect(slices.Equal(waiting[:3], awaitWaiting(c, "web", "db", "once")), "a pod was deleted to no purpose"))

	breakGlass(c, "--roll-workloads", 2, "Deployment default/web 1 edited", "StatefulSet default/db 1 edited", "Job default/once, 1 pod: its template names Mortise and cannot be changed")
	c.AwaitRunning("web", 1)
	c.AwaitRunning("db", 1)
}
