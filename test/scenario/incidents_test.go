package scenario

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/apply"
)

// Each test here is a failure that people have had with another autoscaler, and
// starts from the kind of file that they had.

var surgeSize = flag.Int("surge", 60, "the pods in each surge of TestDaemonsHaveRoomAfterSurges")

func incident(file string) string { return filepath.Join("testdata", "incidents", file) }

// convert returns an incident's objects as mortise convert writes them, with each of the edits made to those of its type.
func convert[T any, P interface {
	*T
	runtime.Object
}](c *Cluster, file, kind string, edit func(P)) []runtime.Object {
	c.T.Helper()
	objects := c.converted(file)
	for i, object := range objects {
		if fields := object.(*unstructured.Unstructured); fields.GetKind() == kind {
			typed := P(new(T))
			c.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, typed))
			edit(typed)
			objects[i] = typed
		}
	}
	return objects
}

func (c *Cluster) converted(file string) []runtime.Object {
	c.T.Helper()
	result := c.CLI("convert", "-f", incident(file))
	c.Must(Expect(result.ExitCode == 0, "mortise convert: %s", result.Stderr))
	objects, err := apply.Decode(result.Stdout)
	c.Must(err)
	return objects
}

// checkSays returns an error unless a command's output has all the phrases, however its lines are wrapped.
func checkSays(result Result, phrases ...string) error {
	text := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
	return Expect(containsAll(text, phrases), "want %q in:\n%s%s", phrases, result.Stdout, result.Stderr)
}

func TestAGPUNodeWhoseGPUNeverAppearsGoesLikeAnyOther(t *testing.T) {
	c := Start(t, Options{})
	c.Apply(c.converted("unused-gpu.yaml")...)
	c.AwaitRunning("transcode", 1)
	c.Eventually("the claim says that the GPU is missing, and why that happens", func() error {
		ready := meta.FindStatusCondition(c.Claims()[0].Status.Conditions, v1alpha1.ConditionResourcesReady)
		return Expect(ready != nil && ready.Status == metav1.ConditionFalse && containsAll(ready.Message, []string{"nvidia.com/gpu", "device plugin"}), "it says %v", ready)
	})
	c.Scale("transcode", 0)
	c.AwaitEmpty()
	c.Must(c.CheckLaunched("g4dn.4xlarge"))
}

func TestGPUPodsWithoutADevicePluginAreToldAndCostLittle(t *testing.T) {
	c := Start(t, Options{})
	const file = "no-device-plugin.yaml"
	c.Must(checkSays(c.CLI("plan", "-f", incident(file)), "DaemonSet", "nvidia.com/gpu", "did you mean"))

	c.Apply(convert(c, file, "NodePool", func(pool *v1alpha1.NodePool) { pool.Spec.StartupTimeout = openingTimeout })...)
	c.AwaitEvent("model-", "nvidia.com/gpu", "device plugin")
	firstWave := c.EC2.Instances()
	first := c.awaitBreaker("training", v1alpha1.ReasonResourceMissing, 1)
	c.awaitEnded(firstWave...)
	second := c.awaitBreaker("training", v1alpha1.ReasonResourceMissing, 2)
	c.AwaitReason("model", v1alpha1.ReasonLaunchesPaused, "nvidia.com/gpu")
	c.Must(checkOneAtATime(c.EC2.Instances(), len(firstWave)))
	c.Must(Expect(pauseOf(second) > 2*pauseOf(first), "the pause went from %s to %s", pauseOf(first), pauseOf(second)))

	// A day's pause stands for one after many failures, and shows that it is the plugin that ends it.
	c.Eventually("the pause is lengthened", func() error {
		pool := c.NodePool("training")
		for i := range pool.Status.Breakers {
			pool.Status.Breakers[i].RetryTime = metav1.NewTime(time.Now().Add(24 * time.Hour))
		}
		_, err := c.Mortise.NodePools().UpdateStatus(t.Context(), pool, metav1.UpdateOptions{})
		return err
	})
	c.Apply(DaemonSet("nvidia-device-plugin", "10m", "10Mi", Tolerating("")))
	c.AwaitRunning("model", 2)
	c.Scale("model", 0)
	c.AwaitEmpty()
}

func TestPodsOfADeletedNodeStopNothingAndADrainLeavesNone(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	c.Apply(convert(c, "pod-without-node.yaml", "Pod", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/linger"} })...)
	c.Apply(DaemonSet("network", "10m", "10Mi", Tolerating("")))
	c.AwaitRunning("api", 3)
	zones := map[string]bool{}
	for _, i := range c.LiveInstances() {
		zones[i.Zone] = true
	}
	c.Must(Expect(len(zones) == 3, "the leftover pod skewed the spread: nodes in %v", zones))

	leaving := c.Claims()[0]
	onLeavingNode := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == leaving.Status.NodeName && pod.Labels["app"] != "network"
	}
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), leaving.Status.NodeName, metav1.DeleteOptions{}))
	c.Eventually("the scheduler has seen that the node leaves", func() error { return Expect(len(c.Launched()) > 3, "it has bought no other") })
	// Like the evicted pod's successor, this one tolerates the drain's taint and has room on the leaving node.
	c.Apply(Pod("insistent", "10m", "10Mi", Tolerating(""), Selecting(corev1.LabelHostname, leaving.Status.NodeName)))
	c.Eventually("the node is gone", func() error {
		bound := slices.DeleteFunc(history.Pods(), func(pod *corev1.Pod) bool { return !onLeavingNode(pod) })
		c.Must(Expect(len(bound) == 1, "%d pods have been bound to the leaving node", len(bound)))
		return Expect(!slices.ContainsFunc(c.Claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Name == leaving.Name }), "its claim remains")
	})
	c.Must(Expect(slices.ContainsFunc(history.Evicted(), onLeavingNode), "the pod that tolerates the taint was not evicted"))
	// Kubernetes' own collector would wait at least 40 s.
	c.Timeout = 20 * time.Second
	c.Eventually("no pod is left on it", func() error {
		left, err := c.Kube.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + leaving.Status.NodeName})
		c.Must(err)
		return Expect(len(left.Items) == 0, "%d are", len(left.Items))
	})
	c.AwaitRunning("api", 3)
}

func TestDaemonsHaveRoomAfterSurges(t *testing.T) {
	t.Parallel()
	for _, scheduler := range []string{v1alpha1.SchedulerName, corev1.DefaultSchedulerName} {
		t.Run(scheduler, func(t *testing.T) {
			c := Start(t, Options{Config: Config{SchedulerConfig: buyForTheDefaultScheduler}})
			c.Timeout += time.Duration(*surgeSize) * 200 * time.Millisecond
			history := c.WatchPods()
			c.Apply(convert(c, "surge.yaml", "Deployment", func(d *appsv1.Deployment) { d.Spec.Template.Spec.SchedulerName = scheduler })...)
			for range 3 {
				for _, replicas := range []int{15, *surgeSize} {
					c.Scale("crunch", replicas)
					c.Eventually(fmt.Sprintf("%d pods and every daemon run", replicas), func() error { return c.CheckAllRunning(t.Context()) })
				}
				t.Logf("%d nodes, of %d launched", len(c.LiveInstances()), len(c.Launched()))
				c.Scale("crunch", 15)
				c.Eventually("the surge's empty nodes are gone", func() error { return errors.Join(c.CheckWorkloads(t.Context()), c.checkNoEmptyNode("crunch")) })
			}
			// Daemon pods are evicted from the empty nodes that go.
			evicted := slices.DeleteFunc(history.Evicted(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != "crunch" })
			c.Must(Expect(len(evicted) == 0, "%d pods were evicted", len(evicted)))
		})
	}
}

func (c *Cluster) checkNoEmptyNode(app string) error {
	used := map[string]bool{}
	for _, pod := range c.Pods(app) {
		used[pod.Spec.NodeName] = true
	}
	claims := len(c.Claims())
	return Expect(claims == len(used), "%d claims, and pods on %d nodes", claims, len(used))
}

func TestWhenNothingIsPendingTheUserIsToldWhy(t *testing.T) {
	c := Start(t, Options{})
	const file = "no-requests.yaml"
	c.Apply(c.converted(file)...)
	c.AwaitRunning("storefront", 60)
	c.Must(c.CheckLaunched("c5a.2xlarge"))
	c.Must(checkSays(c.CLI("explain"), "No pod is pending", "requests", "usage", "storefront"))
	c.Must(checkSays(c.CLI("plan", "-f", incident(file)), "requests", "usage", "storefront"))
}
