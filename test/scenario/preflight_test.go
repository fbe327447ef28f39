package scenario

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

func TestAPreflightLaunchLeavesNothingHoweverItEnds(t *testing.T) {
	c := Start(t, Options{Config: Config{LauncherArgs: []string{"--refresh-interval=1s"}}})
	c.Apply(Class("default"), Pool("default", "m5.large"))
	c.AwaitClass("default", metav1.ConditionTrue)
	// No ending may depend on the scheduler's removing an empty node.
	c.switchDisruption(v1alpha1.DisruptionPaused)
	templates := c.EC2.LaunchTemplates()
	preflight := func(args ...string) *exec.Cmd {
		args = append([]string{"preflight", "--cluster-name", sandbox.ClusterName, "--interruption-queue", ec2emu.QueueName,
			"--launch"}, args...)
		command := exec.CommandContext(t.Context(), Program(t, "mortise"), args...)
		command.Env = append(c.EC2.OperatorEnv(), "KUBECONFIG="+c.Kubeconfig(), "HOME="+t.TempDir())
		return command
	}
	checkNothingIsLeft := func(launched int) {
		t.Helper()
		pools, poolsErr := c.Mortise.NodePools().List(t.Context(), metav1.ListOptions{})
		classes, classesErr := c.Mortise.EC2NodeClasses().List(t.Context(), metav1.ListOptions{})
		jobs, jobsErr := c.Kube.BatchV1().Jobs("").List(t.Context(), metav1.ListOptions{})
		for _, err := range []error{poolsErr, classesErr, jobsErr} {
			c.Must(err)
		}
		left := len(pools.Items) - 1 + len(classes.Items) - 1 + len(jobs.Items) + len(c.Claims()) + len(c.Nodes()) +
			len(c.LiveInstances())
		c.Must(Expect(left == 0 && slices.Equal(templates, c.EC2.LaunchTemplates()), "%d objects and the templates %v are left",
			left, c.EC2.LaunchTemplates()))
		c.Must(Expect(len(c.Launched()) == launched, "launched %v, want %d", c.Launched(), launched))
	}

	t.Log("It buys nothing without consent, or above its cap.")
	if result := run(t, preflight()); result.ExitCode != 1 || !strings.Contains(result.Stderr, "--yes") {
		t.Errorf("Without a terminal: %+v", result)
	}
	if result := run(t, preflight("--yes", "--max-cost", "0.02")); result.ExitCode != 2 ||
		!strings.Contains(result.Stdout, "--max-cost allows") {
		t.Errorf("Under a low cap: %+v", result)
	}
	checkNothingIsLeft(0)

	result := run(t, preflight("--yes", "-o", "json"))
	var report struct{ Passed bool }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || !report.Passed || result.ExitCode != 0 ||
		!strings.Contains(result.Stderr, "at most $0.25") || !strings.Contains(result.Stdout, "is terminated") {
		t.Fatalf("A whole run: %+v", result)
	}
	checkNothingIsLeft(1)

	// From here on no node becomes Ready, so that a run waits for its signal.
	c.Must(c.Fault("never-ready", "*"))
	var output bytes.Buffer
	signalled := func(signal os.Signal) int {
		command := preflight("--yes")
		command.Stdout = &output
		c.Must(command.Start())
		c.Eventually("the node has joined", func() error { return Expect(len(c.Nodes()) == 1, "it has not") })
		c.Must(command.Process.Signal(signal))
		_ = command.Wait() // The exit code tells.
		return command.ProcessState.ExitCode()
	}
	if code := signalled(os.Interrupt); code != 2 || !strings.Contains(output.String(), "interrupted") {
		t.Errorf("After Ctrl-C it ended with %d: %s", code, &output)
	}
	checkNothingIsLeft(2)

	t.Log("After a kill the launcher looks after the node, and ends it when the trial's time is up.")
	signalled(os.Kill)
	// A node can join before its claim names the instance.
	claim := c.AwaitClaim(c.Claims()[0].Name, v1alpha1.ConditionRegistered, metav1.ConditionTrue)
	for _, fault := range [][]string{{"impair", claim.Status.InstanceID}, {"clear"}} {
		c.Must(c.EC2.Fault(fault[0], fault[1:]...))
		c.Eventually("the node shows the fault "+fault[0], func() error {
			conditions := c.Nodes()[0].Status.Conditions
			isShown := slices.ContainsFunc(conditions, func(c corev1.NodeCondition) bool {
				return c.Type == v1alpha1.NodeConditionInstanceReachable
			})
			return Expect(isShown == (fault[0] == "impair"), "it has %v", conditions)
		})
	}
	pool := c.NodePool(claim.Spec.NodePool)
	c.Must(Expect(pool.Annotations[v1alpha1.AnnotationTrialLength] == "15m0s", "the pool has %v", pool.Annotations))
	shorter := `{"metadata":{"annotations":{"` + v1alpha1.AnnotationTrialLength + `":"1s"}}}`
	_, err := c.Mortise.NodePools().Patch(t.Context(), pool.Name, types.MergePatchType, []byte(shorter), metav1.PatchOptions{})
	c.Must(err)
	c.AwaitGone(claim)
	c.Must(Expect(len(c.LiveInstances()) == 0, "the instances are %v", c.LiveInstances()))
}
