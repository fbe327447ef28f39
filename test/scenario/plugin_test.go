package scenario

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

// buildExample builds examples/memorylimits, which is a module of its own. In a
// workspace with this one it reuses the packages that are compiled already.
var buildExample = sync.OnceValues(func() (string, error) {
	root, err := filepath.Abs("../..")
	if err != nil {
		return "", err
	}
	workspace, err := os.MkdirTemp("", "workspace")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(workspace)
	source, program := filepath.Join(root, "examples", "memorylimits"), filepath.Join(root, "bin", "test", "memorylimits")
	for _, args := range [][]string{{"work", "init", root, source}, {"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, source}} {
		command := exec.Command("go", args...)
		command.Env = append(os.Environ(), "GOWORK="+filepath.Join(workspace, "go.work"))
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the example: %w\n%s", err, output)
		}
	}
	return program, nil
})

func examplePath(t *testing.T) string {
	t.Helper()
	program, err := buildExample()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func example(t *testing.T, args ...string) Result {
	t.Helper()
	return run(t, exec.CommandContext(t.Context(), examplePath(t), args...))
}

func memoryLimit(limit string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}
	}
}

func TestTheExamplePluginDecidesPurchasesAndMoves(t *testing.T) {
	config := Config{SchedulerConfig: manual.YAML(t, "docs/extending.md", "KubeSchedulerConfiguration")}
	config.Programs.Scheduler = examplePath(t)
	c := Start(t, Options{Config: config})
	Program(t, "mortise") // Built now, so that no wait has to cover the build.
	history := c.WatchPods()

	t.Log("The same requests get a larger node when their limits are higher.")
	sizes := []string{"c5.large", "m5.large", "r5.large"}
	apart, control := Pool("apart", "m5.large"), Pool("control", "m5.large")
	c.Apply(Class("default"), Pool("plain", sizes...), Pool("bursty", sizes...), apart, control,
		Deployment("plain", 1, "500m", "512Mi", ownPool("plain")),
		Deployment("bursty", 1, "500m", "512Mi", ownPool("bursty"), memoryLimit("12Gi")),
		Pod("boundless", "500m", "512Mi", ownPool("bursty"), memoryLimit("1Ti")),
		// A wedge takes most of a node, so that each pair starts on two.
		Deployment("wedge-apart", 2, "1200m", "100Mi", ownPool("apart")),
		Deployment("wedge-control", 2, "1200m", "100Mi", ownPool("control")))
	c.awaitTypes("plain", "c5.large")
	c.awaitTypes("bursty", "r5.large")
	c.AwaitRunning("bursty", 1)

	t.Log("A pod that no node satisfies is told by whom, with the configured argument.")
	awaitCLI(c, "explain pod boundless", v1alpha1.ReasonRefusedByPlugin, "plugin MemoryLimits", "would pass 120% of")

	t.Log("Of two pairs that would each fit one node, only the one within its limits is merged.")
	c.AwaitRunning("wedge-apart", 2)
	c.AwaitRunning("wedge-control", 2)
	c.Apply(Deployment("apart", 2, "500m", "512Mi", ownPool("apart"), memoryLimit("6Gi")),
		Deployment("control", 2, "500m", "512Mi", ownPool("control"), memoryLimit("2Gi")))
	c.AwaitRunning("apart", 2)
	c.AwaitRunning("control", 2)
	c.Scale("wedge-apart", 0)
	c.Scale("wedge-control", 0)
	c.Apply(consolidating(apart, "100%"), consolidating(control, "100%"))
	c.awaitTypes("control", "m5.large")
	c.AwaitRunning("control", 2)
	c.awaitRemovable("apart", v1alpha1.ReasonRefusedByPlugin, "plugin MemoryLimits", "would pass 120% of")
	c.awaitTypes("apart", "m5.large", "m5.large")
	c.Must(checkEvictions(history, "apart", 0))

	t.Log("The plugin's lister sees a namespace exempted, and its refused pod then runs.")
	c.ApplyYAML("{apiVersion: v1, kind: Namespace, metadata: {name: lab}}")
	trial := Pod("trial", "10m", "8Mi", ownPool("plain"), memoryLimit("1Ti"))
	trial.Namespace = "lab"
	c.Eventually("the namespace takes pods", func() error { return c.Applier.Objects(t.Context(), trial) })
	c.AwaitReason("trial", v1alpha1.ReasonRefusedByPlugin)
	c.ApplyYAML(`{apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {example.com/any-memory-limit: "true"}}}`)
	c.AwaitRunning("trial", 1)

	t.Log("Without the plugin that pair would be merged too, and the example's plan command knows better.")
	awaitCLI(c, "plan --repack --cluster -o json", `"evictions": 1`)
	repacked := example(t, "plan", "--repack", "--cluster", "--kubeconfig", c.Kubeconfig(), "-o", "json")
	c.Must(Expect(containsAll(repacked.Stdout, []string{`"evictions": 0`}), "the example's plan says %+v", repacked))
}
