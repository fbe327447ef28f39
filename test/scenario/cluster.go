package scenario

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// Options say how a test's sandbox differs from the usual one.
type Options struct {
	// Config may be left empty: the harness fills in Dir and Programs. Nodes then boot in 300 ms, and it takes
	// a second for a pod to start, for a pod to stop, and for an instance to shut down. A negative delay is none.
	sandbox.Config
	// NoScheduler and NoLauncher leave a program out, for a test that plays its part.
	NoScheduler, NoLauncher bool
	// AllowKubeletErrors keeps a rejected pod, or user data that cannot boot, from failing the test.
	AllowKubeletErrors bool
	// AllowRefusals is for a test that restarts the API server, which refuses everyone until it has read the roles.
	AllowRefusals bool
	// OwnControlPlane is for a test that needs one which no other has used, as for reading its metrics.
	OwnControlPlane bool
}

// Config is the sandbox's, so that a test can write it without another import.
type Config = sandbox.Config

// The programs, for Kill, Halt and Resume.
const (
	Scheduler = sandbox.Scheduler
	Launcher  = sandbox.Launcher
)

// Cluster is a test's sandbox. Its own methods end the test on an error.
type Cluster struct {
	*sandbox.Sandbox
	T *testing.T
	// Timeout bounds each Eventually. It is long, for busy machines: a passing test does not wait for it.
	Timeout time.Duration
}

// Start marks the test as parallel and gives it an empty cluster. When the test
// ends, it fails if a program crashed or lacked a right, or a kubelet rejected a pod.
//
// MORTISE_TEST_LOGS names a folder in which to keep each test's logs.
// MORTISE_TEST_KUBERNETES and MORTISE_TEST_APISERVER give the default version and API server.
func Start(t *testing.T, options Options) *Cluster {
	t.Helper()
	t.Parallel()
	config := options.Config
	config.Dir = t.TempDir()
	if keep := os.Getenv("MORTISE_TEST_LOGS"); keep != "" {
		config.Dir, options.OwnControlPlane = filepath.Join(keep, t.Name()), true
	}
	config.BootDelay = cmp.Or(config.BootDelay, 300*time.Millisecond)
	config.PodStartDelay = cmp.Or(config.PodStartDelay, time.Second)
	config.PodStopDelay = cmp.Or(config.PodStopDelay, time.Second)
	config.Quirks.ShutdownDelay = cmp.Or(config.Quirks.ShutdownDelay, time.Second)
	config.ControlPlaneThreads = max(1, runtime.NumCPU()/4)
	config.KubernetesVersion = cmp.Or(config.KubernetesVersion, os.Getenv("MORTISE_TEST_KUBERNETES"))
	programs := &config.Programs
	programs.APIServer = cmp.Or(programs.APIServer, os.Getenv("MORTISE_TEST_APISERVER"))
	programs.Sandbox = Program(t, "mortise-sandbox")
	if !options.NoScheduler && programs.Scheduler == "" {
		programs.Scheduler = Program(t, "mortise-scheduler")
	}
	if !options.NoLauncher && programs.Launcher == "" {
		programs.Launcher = Program(t, "mortise-launcher")
	}

	s, err := startSandbox(t, config, options.OwnControlPlane)
	if err != nil {
		t.Fatalf("Starting the sandbox: %v", err)
	}
	c := &Cluster{Sandbox: s, T: t, Timeout: 90 * time.Second}
	if timeout, err := time.ParseDuration(os.Getenv("MORTISE_TEST_TIMEOUT")); err == nil {
		c.Timeout = timeout
	}
	t.Cleanup(func() {
		defer s.Stop()
		c.checkInvariants(options)
		if t.Failed() {
			t.Log(c.dump())
		}
	})
	return c
}

func (c *Cluster) checkInvariants(options Options) {
	if err := errors.Join(c.Crashes()...); err != nil && !c.T.Failed() {
		c.T.Error(err)
	}
	if problems := append(c.Kubelets.BootErrors(), c.Kubelets.Rejections()...); len(problems) > 0 && !options.AllowKubeletErrors {
		c.T.Errorf("The kubelets refused:\n%s", strings.Join(problems, "\n"))
	}
	for _, program := range []sandbox.Program{Scheduler, Launcher} {
		log, _ := os.ReadFile(c.LogFile(string(program))) // A program that was left out has none.
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, "is forbidden: User") && !options.AllowRefusals {
				c.T.Errorf("The %s lacks a right in manifests/base: %s", program, line)
				break
			}
		}
	}
}

// Must ends the test if err is not nil.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Eventually waits until check returns nil. what completes "Waiting until".
func (c *Cluster) Eventually(what string, check func() error) {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), c.Timeout)
	defer cancel()
	started := time.Now()
	if err := c.Await(ctx, check); err != nil {
		c.T.Fatalf("Waiting until %s: %v", what, err)
	}
	c.T.Logf("%4.1fs until %s", time.Since(started).Seconds(), what)
}

// Consistently requires check to return nil throughout a length of time.
func (c *Cluster) Consistently(what string, length time.Duration, check func() error) {
	c.T.Helper()
	for end := time.Now().Add(length); ; time.Sleep(200 * time.Millisecond) {
		if err := check(); err != nil {
			c.T.Fatalf("It should hold for %s that %s: %v", length, what, err)
		}
		if time.Now().After(end) {
			return
		}
	}
}

// ApplyYAML creates or updates the objects in YAML documents.
func (c *Cluster) ApplyYAML(documents string) {
	c.T.Helper()
	c.Must(c.Applier.YAML(c.T.Context(), documents))
}

// Apply creates or updates objects. To change one, edit it and apply it again.
func (c *Cluster) Apply(objects ...k8sruntime.Object) {
	c.T.Helper()
	c.Must(c.Applier.Objects(c.T.Context(), objects...))
}

// Delete deletes objects, without waiting for them to go.
func (c *Cluster) Delete(objects ...k8sruntime.Object) {
	c.T.Helper()
	c.Must(c.Applier.Delete(c.T.Context(), objects...))
}

// Scale sets a Deployment's replicas.
func (c *Cluster) Scale(deployment string, replicas int) {
	c.T.Helper()
	c.Must(c.ScaleDeployment(c.T.Context(), deployment, replicas))
}

// InstallComponent adds the CustomResourceDefinition of one of the optional components.
func (c *Cluster) InstallComponent(name string) {
	c.T.Helper()
	files, err := filepath.Glob(filepath.Join("..", "..", "manifests", "components", name, "*_*.yaml"))
	c.Must(errors.Join(err, Expect(len(files) == 1, "the component %s has the definitions %v, want one", name, files)))
	definition, err := os.ReadFile(files[0])
	c.Must(err)
	c.ApplyYAML(string(definition))
}

// WithArgs returns the options of a sandbox whose scheduler has these plugin arguments, as a YAML object.
func WithArgs(args string) Options {
	return Options{Config: Config{SchedulerConfig: `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - {name: Mortise, args: ` + args + "}\n"}}
}
