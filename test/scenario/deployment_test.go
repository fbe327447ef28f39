package scenario

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

func TestEveryProgramReportsOneVersion(t *testing.T) {
	t.Parallel()
	want := strings.TrimPrefix(run(t, exec.Command(Program(t, "mortise"), "version")).Stdout, "mortise")
	for _, name := range []string{"mortise", "mortise-scheduler", "mortise-launcher", "mortise-sandbox"} {
		if got := run(t, exec.Command(Program(t, name), "--version")); got.ExitCode != 0 || got.Stdout != name+want || len(strings.Fields(want)) != 2 {
			t.Errorf("%s --version gave %+v, want %q", name, got, name+want)
		}
	}
}

func TestMortiseAsItIsDeployed(t *testing.T) {
	c := Start(t, Options{})
	c.Part("Flux and Argo CD see the health of pools and classes", gitOpsSeesHealth)
	// A rollout takes one replica away only while the other is ready, so a standby must be.
	c.Part("a second replica with the Deployment's arguments is ready and takes over", secondReplicaTakesOver)
}

func secondReplicaTakesOver(t *testing.T, c *Cluster) {
	c.Must(c.AwaitLeaders(t.Context()))
	rendered := kustomize(t, exampleOverlay)
	// The programs make their own certificates.
	client := &http.Client{Timeout: 15 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for name, deployment := range ofKind[appsv1.Deployment](t, rendered, "Deployment") {
		address := startReplica(c, rendered, deployment)
		container := deployment.Spec.Template.Spec.Containers[0]
		for path, want := range map[string]int{container.ReadinessProbe.HTTPGet.Path: http.StatusOK, container.LivenessProbe.HTTPGet.Path: http.StatusOK, "/metrics": http.StatusForbidden} {
			c.Eventually(fmt.Sprintf("%s answers %s with %d", name, path, want), func() error {
				response, err := client.Get("https://" + address + path)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				return Expect(response.StatusCode == want, "it answers %s", response.Status)
			})
		}
		help := run(t, exec.Command(Program(t, name), "--help")).Stdout
		c.Must(Expect(strings.Contains(help, fmt.Sprintf("(default %d)", container.Ports[0].ContainerPort)), "%s does not listen on its container's port", name))
	}
	c.Must(c.Halt(Scheduler))
	c.Must(c.Halt(Launcher))
	for _, lease := range []string{"mortise-scheduler", "mortise-launcher"} {
		// As a leader that is asked to stop does.
		c.Must(c.Kube.CoordinationV1().Leases(systemName).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + lease}))
	}
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "1", "1Gi"))
	c.AwaitRunning("web", 1)
}

// startReplica runs a Deployment's container as a process on loopback, and returns its address.
func startReplica(c *Cluster, rendered string, deployment *appsv1.Deployment) string {
	t, pod := c.T, deployment.Spec.Template.Spec
	container, dir := pod.Containers[0], t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.Must(err)
	c.Must(listener.Close())
	kubeconfig := filepath.Join(filepath.Dir(c.Kubeconfig()), ".mortise-sandbox", container.Name+".kubeconfig")
	args := []string{
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", listener.Addr().(*net.TCPAddr).Port),
		"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig,
		"--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=75s",
	}
	configMaps := ofKind[corev1.ConfigMap](t, rendered, "ConfigMap")
	replacements := []string{"mortise-$(CLUSTER_NAME)", ec2emu.QueueName, "$(CLUSTER_NAME)", sandbox.ClusterName}
	for i, volume := range pod.Volumes {
		replacements = append(replacements, container.VolumeMounts[i].MountPath, dir)
		for name, text := range configMaps[volume.ConfigMap.Name].Data {
			c.Must(os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "%sclientConnection: {kubeconfig: %q}\n", text, kubeconfig), 0o600))
		}
	}
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(replacements...).Replace(arg))
	}
	var log strings.Builder
	command := exec.Command(Program(t, deployment.Name), args...)
	command.Env, command.Stderr = c.EC2.Env(), &log
	c.Must(command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM) // Wait tells of one that has ended already.
		if err := command.Wait(); err != nil || t.Failed() {
			t.Errorf("The second %s ended with %v:\n%s", deployment.Name, err, &log)
		}
	})
	return listener.Addr().String()
}

func gitOpsSeesHealth(t *testing.T, c *Cluster) {
	patch, err := os.ReadFile(filepath.Join(manifestsDir, "argocd", "health.yaml"))
	c.Must(err)
	scripts := ofKind[corev1.ConfigMap](t, string(patch), "ConfigMap")["argocd-cm"].Data
	await := func(resource, name string, flux status.Status, argo string) {
		t.Helper()
		c.Eventually(fmt.Sprintf("%s/%s is %s to Flux and %s to Argo CD", resource, name, flux, argo), func() error {
			text, err := c.Mortise.RESTClient().Get().Resource(resource).Name(name).DoRaw(t.Context())
			c.Must(err)
			object := &unstructured.Unstructured{}
			c.Must(object.UnmarshalJSON(text))
			result, err := status.Compute(object)
			c.Must(err)
			state := lua.NewState()
			defer state.Close()
			state.SetGlobal("obj", toLua(state, object.Object))
			c.Must(state.DoString(scripts["resource.customizations.health.mortise.dev_"+object.GetKind()]))
			health := state.GetField(state.Get(-1), "status").String()
			return Expect(result.Status == flux && health == argo, "it is %s (%s) and %s", result.Status, result.Message, health)
		})
	}
	both := func(flux status.Status, argo string) {
		t.Helper()
		await("ec2nodeclasses", "default", flux, argo)
		await("nodepools", "default", flux, argo)
	}

	t.Log("What Mortise has not read yet is not healthy.")
	c.Must(c.Halt(Scheduler))
	c.Must(c.Halt(Launcher))
	c.Apply(Class("default"), Pool("default", "m5.large"))
	both(status.InProgressStatus, "Progressing")
	c.Must(c.Resume(Scheduler))
	c.Must(c.Resume(Launcher))
	both(status.CurrentStatus, "Healthy")

	t.Log("A spec that cannot work fails, until it is mended.")
	c.Apply(Pool("default", "m5.imaginary"))
	await("nodepools", "default", status.FailedStatus, "Degraded")
	class := Class("default")
	class.Spec.Tags = map[string]string{"team": strings.Repeat("a", 300)}
	c.Apply(class, Pool("default", "m5.large"))
	await("ec2nodeclasses", "default", status.FailedStatus, "Degraded")
	await("nodepools", "default", status.InProgressStatus, "Progressing")
	c.Apply(Class("default"))
	both(status.CurrentStatus, "Healthy")
}

// toLua converts decoded JSON, as Argo CD does for a health script.
func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case int64:
		return lua.LNumber(value)
	default:
		return lua.LString(fmt.Sprint(value))
	}
	return table
}
