package scenario

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// crowdSize is more than the 25 events about one object that client-go lets through.
const crowdSize = 30

// TestWhoeverIsOnCallGetsTheAnswer asks the questions of docs/runbook.md. The one about plugins is with their example.
func TestWhoeverIsOnCallGetsTheAnswer(t *testing.T) {
	port, writes := 19000+2*(os.Getpid()%3000), filepath.Join(t.TempDir(), "writes.log")
	c := Start(t, Options{Config: Config{MetricsPort: port, WritesLog: writes, LauncherArgs: []string{"--load-balancer-delay=0s"}}})
	Program(t, "mortise") // Built now, so that no wait has to cover the build.
	s := newScraper(c, port)

	askWhyPodsWait(c)
	askWhyPodsRestartedAfterAMove(s)
	askWhyPodsRestartedAfterADrain(s)
	pinned := askWhetherWeArePatched(s)
	askWhetherAnythingIsWrong(s, pinned)

	t.Log("A cluster with an outdated, cordoned and dead node is idle all the same.")
	count := func() int {
		log, err := os.ReadFile(writes)
		c.Must(err)
		return strings.Count(string(log), "\n") - strings.Count(string(log), `"resource":"leases"`)
	}
	c.Eventually("nothing is written for five seconds", func() error {
		before := count()
		time.Sleep(5 * time.Second)
		return Expect(count() == before && before > 0, "%d writes followed %d", count()-before, before)
	})
}

func askWhyPodsWait(c *Cluster) {
	c.Kubelets.Inject("m5.2xlarge", kubelet.NeverReady())
	c.Apply(Class("default"), Pool("crowded", "m5.2xlarge"), DaemonSet("logs", "10m", "8Mi"),
		Deployment("crowd", 1, "10m", "8Mi", ownPool("crowded")))
	c.AwaitEvent("crowd", "FailedScheduling", "no node yet", "waits for Mortise to find it a node")
	c.AwaitReason("crowd", v1alpha1.ReasonWaitingForNode)
	c.Scale("crowd", crowdSize)
	c.Eventually("every pod says what it waits for", func() error {
		told := slices.DeleteFunc(c.Pods("crowd"), func(pod corev1.Pod) bool {
			_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
			_, planned := podutil.GetPodCondition(&pod.Status, v1alpha1.PodConditionNodePlanned)
			return scheduled == nil || scheduled.Status != corev1.ConditionFalse || planned == nil
		})
		return Expect(len(told) == crowdSize && len(c.Nodes()) == 1, "%d do", len(told))
	})
	c.Must(c.Fault("clear"))
	c.Must(c.Fault("ready", c.Nodes()[0].Name))
	c.AwaitReady("crowd", crowdSize)
}

// awaitTold waits until so many events about a kind of object have a reason and some phrases.
func awaitTold(c *Cluster, kind, prefix, reason string, count int, phrases ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s %s has %d events %s", kind, prefix, count, reason), func() error {
		events := slices.DeleteFunc(c.Events(prefix), func(event corev1.Event) bool {
			return event.InvolvedObject.Kind != kind || event.Reason != reason || !containsAll(event.Message, phrases)
		})
		return Expect(len(events) == count, "it has %d with %q", len(events), phrases)
	})
}

func askWhyPodsRestartedAfterAMove(s *scraper) {
	c := s.Cluster
	c.Apply(Pool("dear", "m5.xlarge"), Deployment("web", 1, "500m", "8Mi", ownPool("dear")))
	c.AwaitReady("web", 1)
	old, cheaper := c.Pods("web")[0], Pool("dear", "m5.xlarge", "m5.large")
	cheaper.Spec.Disruption.ConsolidationPolicy = v1alpha1.ConsolidateWhenEmptyOrUnderutilized
	c.Apply(cheaper)
	why := []string{old.Name, old.Spec.NodeName, "Underutilized", "saves at least $0.0960 an hour"}
	awaitTold(c, "Deployment", "web", "SuccessorStarted", 1, why...)
	awaitTold(c, "Deployment", "web", "Evicted", 1, why...)
	awaitTold(c, "Pod", old.Name, "Evicted", 1, why...)
	awaitTold(c, "Node", old.Spec.NodeName, "Leaving", 1, why[1:]...)
	c.T.Log(awaitCLI(c, "explain node "+old.Spec.NodeName, "removed", why[3], "Deployment default/web (1)", "at $0.1920 an hour"))
	for _, subject := range []string{"deployment web", "pod " + old.Name, "pod " + c.Pods("web")[0].Name} {
		c.T.Log(awaitCLI(c, "explain "+subject, why...))
	}
	s.await("the eviction", map[string]span{`pod_evictions_total{namespace="default",reason="Underutilized"}`: exactly(1)})
}

func askWhyPodsRestartedAfterADrain(s *scraper) {
	c, crowded := s.Cluster, ownPool("crowded")
	pool := Pool("crowded", "m5.2xlarge")
	pool.Spec.Template.Spec.TerminationGracePeriod = "20s"
	grace := func(seconds int64) PodOption {
		return func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
	}
	c.Apply(pool, StatefulSet("db", 1, "10m", "8Mi", crowded, grace(1)), Job("batch", 1, "10m", "8Mi", crowded, grace(1)),
		Pod("bare", "10m", "8Mi", crowded, grace(1)))
	for _, app := range []string{"db", "batch", "bare"} {
		c.AwaitReady(app, 1)
	}
	first := c.Pods("bare")[0].Spec.NodeName
	c.Eventually("the claim has the deadline", func() error {
		return Expect(claimOfNode(c, first).Spec.TerminationGracePeriod == "20s", "it has not")
	})
	c.Must(c.Kube.CoreV1().Nodes().Delete(c.T.Context(), first, metav1.DeleteOptions{}))
	// The crowd's grace period of 30 s leaves no time for an eviction.
	awaitTold(c, "Deployment", "crowd", "DrainDeadline", crowdSize, first, "Deleted: a person")
	awaitTold(c, "StatefulSet", "db", "Evicted", 1, first, "Deleted")
	awaitTold(c, "Job", "batch", "Evicted", 1, first, "Deleted")
	awaitCLI(c, "explain pod bare", "has gone", "Evicted pod bare from node "+first)
	awaitCLI(c, "explain job batch", "Recent evictions", first)
	awaitCLI(c, "explain node "+first, "Deleted", "Deployment default/crowd (30)", "Pod default/bare (1)")
	s.await("no daemon", map[string]span{`pod_evictions_total{namespace="default",reason="Deleted"}`: exactly(crowdSize + 3)})
	awaitTold(c, "DaemonSet", "logs", "Evicted", 0)

	c.Scale("crowd", 0)
	c.Eventually("the crowd is stopping", func() error {
		return Expect(!slices.ContainsFunc(c.Pods("crowd"), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }), "not all")
	})
	c.AwaitReady("db", 1)
	second := claimOfNode(c, c.Pods("db")[0].Spec.NodeName).Status
	c.Must(c.Fault("terminate", second.InstanceID))
	awaitCLI(c, "explain pod db-0", "Lost pod db-0 with node "+second.NodeName, "InstanceDied", "Evicted pod db-0 from node "+first)
	c.T.Log(awaitCLI(c, "history", "Bought "+first, "Removed "+first, "Removed "+second.NodeName, "$0.3840 an hour", "StatefulSet default/db (1)"))
	var listed struct {
		Changes []struct {
			Node      string
			Evictions []struct{ Pod string }
		}
	}
	c.Must(json.Unmarshal([]byte(awaitCLI(c, "history -o json")), &listed))
	stopped := map[string]int{}
	for _, change := range listed.Changes {
		stopped[change.Node] += len(change.Evictions)
	}
	// The crowd had been scaled down before the second node died.
	c.Must(Expect(stopped[first] == crowdSize+3 && stopped[second.NodeName] <= 2, "the history has the evictions %v", stopped))
	c.Delete(StatefulSet("db", 1, "0", "0"), Job("batch", 1, "0", "0"), pool)
}

func claimOfNode(c *Cluster, node string) v1alpha1.NodeClaim {
	claims := c.Claims()
	return claims[slices.IndexFunc(claims, func(claim v1alpha1.NodeClaim) bool { return claim.Status.NodeName == node })]
}

// askWhetherWeArePatched returns a node that stays on the old image.
func askWhetherWeArePatched(s *scraper) string {
	c := s.Cluster
	pool := Pool("rolled", "c5.large")
	pool.Spec.Template.Spec.NodeClassRef.Name = "rolled"
	class := Class("rolled")
	c.Apply(class, pool, Deployment("free", 1, "1500m", "8Mi", ownPool("rolled")),
		Deployment("pinned", 1, "1500m", "8Mi", ownPool("rolled"), Annotated(v1alpha1.AnnotationDoNotDisrupt, "true")))
	c.AwaitReady("free", 1)
	c.AwaitReady("pinned", 1)
	pinned := c.Pods("pinned")[0]
	node := pinned.Spec.NodeName
	image := claimOfNode(c, node).Status.ImageID
	class.Spec.AMISelectorTerms[0].Alias = "bottlerocket@latest"
	c.Apply(class)
	for _, command := range []string{"status", "explain", "explain nodepool rolled"} {
		c.T.Log(awaitCLI(c, command, "1 of 2 nodes replaced", node+", on "+image+", is Drifted for", "DoNotDisrupt", pinned.Name))
	}
	awaitCLI(c, "explain node "+node, "Image       "+image, "Outdated    Drifted for")
	s.await("the node that is left behind", map[string]span{
		`scheduler_outdated_nodes{nodepool="rolled",reason="Drifted"}`:  exactly(1),
		`scheduler_oldest_outdated_node_age_seconds{nodepool="rolled"}`: aboveZero,
		`scheduler_roll_halted{nodepool="rolled"}`:                      exactly(0),
	})
	return node
}

func askWhetherAnythingIsWrong(s *scraper, old string) {
	c := s.Cluster
	_, err := c.Kube.CoreV1().Nodes().
		Patch(c.T.Context(), old, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	c.Must(err)
	down, began := c.Pods("web")[0].Spec.NodeName, time.Now().Truncate(time.Second)
	c.Must(c.Fault("not-ready", down))
	for _, command := range []string{"status", "explain"} {
		c.T.Log(awaitCLI(c, command, down+" is NotReady for", "due for repair at", old+" is Cordoned for"))
	}
	c.T.Log(awaitCLI(c, "explain node "+down, "State       NotReady for", "Stays       NotReady for"))
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionRemovable} {
		shown := meta.FindStatusCondition(claimOfNode(c, down).Status.Conditions, kind)
		c.Must(Expect(shown.Reason == "NotReady" && !shown.LastTransitionTime.Time.Before(began), "the claim shows %+v", shown))
	}
	repair := float64(began.Add(30 * time.Minute).Unix())
	s.await("both nodes", map[string]span{
		`scheduler_nodes{nodepool="dear",state="NotReady"}`:        exactly(1),
		`scheduler_nodes{nodepool="rolled",state="Cordoned"}`:      exactly(1),
		`scheduler_next_repair_timestamp_seconds{nodepool="dear"}`: {repair, float64(time.Now().Add(30 * time.Minute).Unix())},
	})

	// Kubernetes does this after five minutes.
	lost := c.Pods("web")[0].Name
	c.Must(c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Delete(c.T.Context(), lost, metav1.DeleteOptions{}))
	awaitCLI(c, "explain deployment web", "Lost pod "+lost+" with node "+down, "NotReady: the node stopped being Ready at")
	c.AwaitReady("web", 1)
}
