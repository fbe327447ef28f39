package scenario

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

// karpentersTags are those by which Karpenter lists the instances that it may terminate.
var karpentersTags = map[string]string{
	v1alpha1.LabelKarpenterNodePool: "default", v1alpha1.LabelKarpenterNodeClass: "default", "eks:eks-cluster-name": "sandbox",
}

// installKarpenter applies its kinds, a pool and a class, and starts the nodes that it would have launched. No controller runs.
func (c *Cluster) installKarpenter(nodes int) (objects string) {
	c.T.Helper()
	for kind, name := range map[string]string{"NodePool": "nodepools.karpenter.sh", "EC2NodeClass": "ec2nodeclasses.karpenter.k8s.aws"} {
		plural, group, _ := strings.Cut(name, ".")
		c.ApplyYAML(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s},
  spec: {group: %s, scope: Cluster, names: {kind: %s, plural: %s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, name, group, kind, plural))
	}
	objects = filepath.Join("testdata", "karpenter.yaml")
	c.ApplyYAML(manual.Read(c.T, "test/scenario/"+objects))
	tags := map[string]string{"kubernetes.io/cluster/sandbox": "owned"}
	maps.Copy(tags, karpentersTags)
	for range nodes {
		_, err := c.EC2.AddInstance(ec2emu.Instance{
			Type: "m5.2xlarge", Zone: "us-east-1a", Tags: tags,
			UserData: c.nodeConfig("--node-labels=karpenter.sh/nodepool=default,karpenter.sh/capacity-type=on-demand"),
		})
		c.Must(err)
	}
	return objects
}

// awaitOn waits until all of an app's pods run, on Mortise's nodes and fenced or on Karpenter's and not.
func (c *Cluster) awaitOn(app string, count int, mortises bool) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s runs on Mortise's nodes: %t", app, mortises), func() error {
		nodes := c.Nodes()
		for _, pod := range c.Pods(app) {
			isOn := slices.ContainsFunc(nodes, func(node corev1.Node) bool {
				return node.Name == pod.Spec.NodeName && (karpenter.PoolOf(&node) == "") == mortises
			})
			if !isOn || (pod.Spec.NodeSelector[v1alpha1.LabelManaged] == "true") != mortises {
				return fmt.Errorf("%s is on %q with the selector %v", pod.Name, pod.Spec.NodeName, pod.Spec.NodeSelector)
			}
		}
		return c.CheckRunning(app, count)
	})
}

// awaitAdmission waits until a pod would get a scheduler, and the fence or none. Policies take a moment to load.
func (c *Cluster) awaitAdmission(pod *corev1.Pod, scheduler string, isFenced bool) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("the pod %s would go to %s, fenced: %t", pod.Name, scheduler, isFenced), func() error {
		admitted, err := c.Kube.CoreV1().Pods(pod.Namespace).Create(c.T.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		spec, selectors := admitted.Spec, len(pod.Spec.NodeSelector)
		if isFenced {
			selectors++
		}
		return Expect(spec.SchedulerName == scheduler && len(spec.NodeSelector) == selectors && (spec.NodeSelector[v1alpha1.LabelManaged] == "true") == isFenced,
			"it goes to %s with %v", spec.SchedulerName, spec.NodeSelector)
	})
}

// The steps are those of docs/migrating.md. test/bench/karpentersolver has Karpenter's side of them.
func TestMovingFromKarpenterAndBack(t *testing.T) {
	c := Start(t, Options{})
	Program(t, "mortise") // Built now, so that no wait has to cover the build.
	history, byDefault := c.WatchPods(), ScheduledBy(corev1.DefaultSchedulerName)
	theirObjects := c.installKarpenter(3)
	theirs := c.LiveInstances()
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	web, probe := Deployment("web", 2, "1", "1Gi", byDefault), Pod("probe", "1", "1Gi", byDefault)
	web.Namespace, probe.Namespace = shop.Name, shop.Name
	c.Apply(shop, web, Deployment("mail", 1, "1", "1Gi", byDefault))
	c.awaitOn("web", 2, false)
	c.awaitOn("mail", 1, false)

	t.Log("1. The saving shows with nothing converted.")
	// What is left depends on how the default scheduler has spread the pods.
	awaitCLI(c, "plan --repack --cluster -o json", `"currentNodeCount": 3`, `"currentHourlyCost": 1.152`, `"hourlyCost": 0.`, `"reason": "Underutilized"`)

	pinned := Deployment("pinned", 0, "1", "1Gi", byDefault, Selecting(v1alpha1.LabelKarpenterNodePool, "default"))
	pinned.Namespace = shop.Name
	c.Apply(pinned)
	awaitCLI(c, "explain namespace shop", "0 would not run", "assumes Karpenter's pools", "shop/pinned", "--pool-prefix")

	t.Log("2. The fence goes on Mortise's pods, and no others.")
	c.ApplyYAML(kustomize(t, "", "components/all-workloads", "components/karpenter-fence"))
	exempt := Pod("exempt", "1", "1Gi")
	exempt.Labels[karpenter.LabelFence] = "false"
	c.awaitAdmission(Pod("plain", "1", "1Gi"), v1alpha1.SchedulerName, true)
	c.awaitAdmission(Pod("selecting", "1", "1Gi", Selecting("team", "web")), v1alpha1.SchedulerName, true)
	c.awaitAdmission(exempt, v1alpha1.SchedulerName, false)
	c.awaitAdmission(probe, corev1.DefaultSchedulerName, false)

	t.Log("3. The pools are converted.")
	converted := c.CLI("convert", "-f", theirObjects, "--pool-prefix", "mortise-")
	c.Must(Expect(converted.ExitCode == 0, "convert: %s", converted.Stderr))
	c.ApplyYAML(converted.Stdout)
	c.AwaitClass("default", metav1.ConditionTrue)

	awaitCLI(c, "explain ns/shop", "has 2 workloads", "1 would not run", "shop/pinned", "mortise-default too")

	t.Log("4. One namespace moves, though Karpenter's nodes have room for it.")
	shop.Labels = map[string]string{"mortise.dev/scheduling": "enabled"}
	c.Apply(shop)
	c.awaitAdmission(probe, v1alpha1.SchedulerName, true)
	c.restart(web, "there")
	c.awaitOn("web", 2, true)
	c.awaitOn("mail", 1, false)
	if said := awaitCLI(c, "explain"); strings.Contains(said, "Karpenter") {
		t.Errorf("Nothing is shared or unfenced, but explain says:\n%s", said)
	}
	for _, instance := range c.LiveInstances()[len(theirs):] {
		for key := range karpentersTags {
			c.Must(Expect(instance.Tags[key] == "", "Mortise's instance %s has Karpenter's tag %s", instance.ID, key))
		}
	}

	t.Log("It rolls back, and Mortise's nodes go.")
	shop.Labels = nil
	c.Apply(shop)
	c.awaitAdmission(probe, corev1.DefaultSchedulerName, false)
	awaitCLI(c, "leave")
	c.awaitOn("web", 2, false)
	c.Eventually("only Karpenter's instances are left", func() error {
		left := c.LiveInstances()
		return Expect(len(c.Claims()) == 0 && slices.EqualFunc(left, theirs, func(a, b ec2emu.Instance) bool { return a.ID == b.ID }), "%d are left", len(left))
	})
	c.Must(checkEvictions(history, "mail", 0))
	for _, node := range c.Nodes() {
		c.Must(Expect(len(node.Finalizers)+len(node.Spec.Taints) == 0 && !node.Spec.Unschedulable && karpenter.PoolOf(&node) == "default", "Karpenter's node was changed: %v", node))
	}
}

func (c *Cluster) restart(deployment *appsv1.Deployment, mark string) {
	c.T.Helper()
	Annotated("restarted", mark)(&deployment.Spec.Template)
	c.Apply(deployment)
}

func TestWhatIsSharedWithKarpenterIsWarnedOf(t *testing.T) {
	c := Start(t, Options{})
	Program(t, "mortise")
	c.installKarpenter(1)
	reader := func(app string) *corev1.Pod {
		pod := Pod(app, "100m", "100Mi", ScheduledBy(corev1.DefaultSchedulerName))
		pod.Labels[karpenter.LabelApp] = app
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "INTERRUPTION_QUEUE", Value: ec2emu.QueueName}}
		return pod
	}
	c.Apply(Class("default"), Pool("default", "m5.large"), reader(karpenter.App), reader("mortise-launcher"), Deployment("web", 1, "1", "1Gi"))
	awaitCLI(c, "explain", "SharedPoolName", "SharedInterruptionQueue", ec2emu.QueueName, "Unfenced", "default/web")
	awaitCLI(c, "explain nodepool default", "SharedPoolName")
	c.AwaitEvent("default", "Karpenter also has a NodePool named default")
	c.AwaitEvent(karpenter.App, "both read the interruption queue "+ec2emu.QueueName)
}

func TestTheFenceForWorkloadsGoesWhereverTheSchedulersNameDoes(t *testing.T) {
	fenced := 0
	for document := range strings.SplitSeq(kustomize(t, "workloads.yaml", "workloads/karpenter-fence"), "\n---\n") {
		isFenced := strings.Contains(document, v1alpha1.LabelManaged+`: "true"`)
		if isFenced != strings.Contains(document, "schedulerName: "+v1alpha1.SchedulerName) {
			t.Errorf("This has one without the other:\n%s", document)
		}
		if isFenced {
			fenced++
		}
	}
	if fenced != 5 {
		t.Errorf("%d workloads are fenced, want one of each of the five kinds", fenced)
	}
}
