package scenario

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// TestTheEverydayActions follows docs/runbook.md with a pool's default settings, and one replica that is slow to start.
func TestTheEverydayActions(t *testing.T) {
	port := 30000 + 2*(os.Getpid()%1300)
	c := Start(t, Options{Config: Config{MetricsPort: port}})
	Program(t, "mortise") // Built now, so that no wait has to cover the build.
	s, byDefault := newScraper(c, port), ScheduledBy(corev1.DefaultSchedulerName)
	pool, probe := Pool("default", "m5.large"), Pod("probe", "1", "1Gi", byDefault)
	pool.Spec.Disruption = v1alpha1.Disruption{}
	c.ApplyYAML(kustomize(t, "", "components/all-workloads", "components/karpenter-fence"))
	optIn(c, "default")
	c.awaitAdmission(probe, v1alpha1.SchedulerName, true)
	c.Apply(Class("default"), pool, Deployment("web", 1, "1500m", "1Gi", byDefault, Annotated(kubelet.AnnotationReadyAfter, "6s")))
	c.AwaitReady("web", 1)
	availability := c.WatchAvailability()
	nodeOfWeb := func() string { return c.Pods("web")[0].Spec.NodeName }
	awaitGone := func(name string) {
		t.Helper()
		c.Eventually("node "+name+" has gone", func() error {
			return Expect(!slices.ContainsFunc(c.Nodes(), func(node corev1.Node) bool { return node.Name == name }), "it has not")
		})
	}
	patchNode := func(name, patch string) {
		_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		c.Must(err)
	}

	t.Log("A dry run changes nothing, and a mistake is named.")
	first := nodeOfWeb()
	t.Log(awaitCLI(c, "replace node "+first+" --dry-run", "buys room for its 1 pod", "nothing was changed"))
	awaitCLI(c, "pause --dry-run", "with no end", "nothing was changed")
	awaitCLI(c, "resume", "There is no freeze")
	c.Must(Expect(c.Nodes()[0].Annotations[v1alpha1.AnnotationReplace] == "", "the node is annotated"))
	unknown := c.CLI("pause", "--pool", "absent")
	c.Must(Expect(unknown.ExitCode == 1 && containsAll(unknown.Stderr, []string{"absent", "not found"}), "it says %v", unknown))
	patchNode(first, fmt.Sprintf(`{"metadata":{"annotations":{%q:"now"}}}`, v1alpha1.AnnotationReplace))
	awaitCLI(c, "status", "InvalidAnnotation", `mortise.dev/replace="now"`, first)
	c.AwaitEvent(first, "InvalidAnnotation", "does nothing")

	t.Log("A replacement waits for two freezes.")
	t.Log(awaitCLI(c, "pause --for 4h", "in the whole cluster until"))
	awaitCLI(c, "pause -n default", "mortise resume --namespace default")
	t.Log(awaitCLI(c, "replace node "+first, "Frozen"))
	awaitCLI(c, "explain node "+first, "Frozen", "asked for its replacement")
	t.Log(awaitCLI(c, "status", "frozen in the whole cluster until", "frozen in the namespace default with no end"))
	s.await("the freezes", map[string]span{
		`scheduler_freeze_remaining_seconds{name="mortise-system",scope="cluster"}`: {3 * 3600, 4*3600 + 1},
		`scheduler_freeze_remaining_seconds{name="default",scope="namespace"}`:      exactly(math.Inf(1)),
	})
	awaitCLI(c, "resume", "in the whole cluster ends", "mortise resume --namespace default")
	awaitCLI(c, "explain node "+first, "frozen in the namespace default")
	c.Must(c.CheckLaunched("m5.large"))
	awaitCLI(c, "resume -n default")
	awaitGone(first)
	awaitCLI(c, "explain deployment web", "Requested", first)

	t.Log("A node that is deleted by hand starts successors first too.")
	second := nodeOfWeb()
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), second, metav1.DeleteOptions{}))
	awaitGone(second)

	t.Log("A node that is cordoned and emptied is kept.")
	third := nodeOfWeb()
	patchNode(third, `{"spec":{"unschedulable":true}}`)
	c.restart(Deployment("web", 1, "1500m", "1Gi", byDefault, Annotated(kubelet.AnnotationReadyAfter, "6s")), "elsewhere")
	c.Eventually("it is empty", func() error {
		left, err := c.Kube.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + third})
		c.Must(err)
		return Expect(len(left.Items) == 0, "it is not")
	})
	awaitCLI(c, "explain node "+third, "Kept", "is cordoned, and so is kept until")
	c.Consistently("it stays", 4*time.Second, func() error { return Expect(len(c.LiveInstances()) == 2, "it has gone") })
	t.Log(awaitCLI(c, "status", "Keeping 1 node costs $0.0960"))
	s.await("its cost", map[string]span{`scheduler_kept_dollars_per_hour{nodepool="default"}`: exactly(0.096)})
	t.Log(awaitCLI(c, "keep node "+third+" --for 100h", "$9.60"))
	awaitCLI(c, "explain node "+third, "Kept", v1alpha1.AnnotationKeep)
	awaitCLI(c, "keep node "+third+" --undo")
	awaitGone(third)

	t.Log("Leaving waits for the namespace, and then for Karpenter's node.")
	last := nodeOfWeb()
	t.Log(awaitCLI(c, "leave", "its 1 node", "still send new pods to Mortise"))
	t.Log(awaitCLI(c, "status", "1 node still to give up", "NeedsMortise", "kubectl label namespace default"))
	_, err := c.Kube.CoreV1().Namespaces().Patch(t.Context(), "default", types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, v1alpha1.LabelScheduling), metav1.PatchOptions{})
	c.Must(err)
	awaitCLI(c, "explain node "+last, "serves until its successor is Ready")
	c.installKarpenter(1)
	c.awaitOn("web", 1, false)
	awaitGone(last)
	awaitCLI(c, "explain deployment web", "Leave", last)
	c.Must(c.CheckLaunched("m5.2xlarge", "m5.large", "m5.large", "m5.large", "m5.large"))
	c.Must(availability.Check("web", 1, 2))
}
