package scenario

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

func TestKueueAdmitsAJobOnceItsNodesAreOpen(t *testing.T) {
	program, source := os.Getenv("MORTISE_TEST_KUEUE"), os.Getenv("MORTISE_TEST_KUEUE_SOURCE")
	if program == "" {
		t.Skip("make test-kueue builds Kueue for this test")
	}
	c := Start(t, Options{})
	kueue := startKueue(c, program, source)
	pool := Pool("gpu", "g4dn.xlarge", "g5.xlarge")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("3")}
	c.Apply(Class("default"), pool, DaemonSet("nvidia-device-plugin", "50m", "32Mi", inPool("gpu")))
	applyOnceKueueAnswers(c, manual.YAML(t, batchPage, "kind: ClusterQueue"))
	applyOnceKueueAnswers(c, strings.Replace(manual.YAML(t, batchPage, "queue-name"), "    spec:\n", "    metadata: {labels: {app: queued}}\n    spec:\n", 1))

	t.Log("The Job has its quota, and Kueue shows why it has no nodes.")
	c.Eventually("the workload shows Mortise's message", func() error {
		workloads, err := c.Kube.Discovery().RESTClient().Get().AbsPath("/apis/kueue.x-k8s.io/v1beta2/workloads").DoRaw(t.Context())
		return errors.Join(err, Expect(containsAll(string(workloads), []string{"needs 4 pods placed together", "the limit nodes: 3"}), "it is %s", workloads))
	})
	c.Must(errors.Join(c.CheckLaunched(), Expect(len(c.Pods("queued")) == 0, "the Job has pods")))

	t.Log("With Kueue halted, the room is booked and another pod cannot take it.")
	pool.Spec.Limits[v1alpha1.ResourceNodes] = resource.MustParse("4")
	c.Must(c.Halt(Launcher))
	c.Apply(pool)
	c.Eventually("the nodes are claimed", func() error { return Expect(len(c.Claims()) == 4, "there are %d claims", len(c.Claims())) })
	c.Consistently("no pod exists before they open", 3*time.Second, func() error { return Expect(len(c.Pods("queued")) == 0, "some do") })
	c.Must(errors.Join(kueue.Signal(syscall.SIGSTOP), c.Resume(Launcher)))
	c.awaitRequest(provreq.ConditionProvisioned)
	booked := c.Claims()
	c.Apply(Pod("intruder", "1", "100Mi", GPUs(1)))
	c.AwaitReason("intruder", v1alpha1.ReasonLimitReached)

	c.Must(kueue.Signal(syscall.SIGCONT))
	c.AwaitRunning("queued", 4)
	c.awaitRequest(provreq.ConditionBookingExpired)
	c.expectOn("queued", booked)
	c.Must(c.CheckLaunched(slices.Repeat([]string{"g4dn.xlarge"}, 4)...))
	c.Must(Expect(len(c.CountBy("queued", corev1.LabelTopologyZone)) == 1, "the Job is in several zones"))
	c.Consistently("Kueue lets the Job run on after its booking", 3*time.Second, func() error { return c.CheckRunning("queued", 4) })

	c.Delete(Pod("intruder", "1", "100Mi"))
	withPods := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	c.Must(c.Kube.BatchV1().Jobs(metav1.NamespaceDefault).Delete(t.Context(), "queued", withPods))
	c.AwaitEmpty()
}

// kueueConfig leaves out every server but that of the webhooks.
const kueueConfig = `
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kube-system
health: {healthProbeBindAddress: "0"}
metrics: {bindAddress: "0"}
webhook: {host: 127.0.0.1, port: %d, certDir: %q}
leaderElection: {leaderElect: false}
integrations: {frameworks: [batch/job]}
featureGates: {VisibilityOnDemand: false, MultiKueue: false}
`

// startKueue runs the controller with its resources and webhooks, which source has.
func startKueue(c *Cluster, program, source string) *os.Process {
	t, dir := c.T, c.T.TempDir()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.Must(err)
	port, url := listener.Addr().(*net.TCPAddr).Port, "https://"+listener.Addr().String()
	// Kueue issues a certificate for its Service into a Secret. It serves the one in its folder, which suits loopback.
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	c.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "config.yaml"), fmt.Appendf(nil, kueueConfig, port, dir), 0o600)))
	c.Apply(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kueue-webhook-server-cert", Namespace: metav1.NamespaceSystem}})
	defineKueueKinds(c, source, url)
	registerKueueWebhooks(c, source, url, certificate)

	var log strings.Builder
	command := exec.CommandContext(t.Context(), program, "--config="+filepath.Join(dir, "config.yaml"), "--kubeconfig="+c.Kubeconfig())
	command.Env, command.Stderr = []string{}, &log
	c.Must(errors.Join(listener.Close(), command.Start()))
	t.Cleanup(func() {
		_ = command.Wait() // The end of the test has killed it.
		if t.Failed() {
			t.Logf("Kueue logged:\n%s", &log)
		}
	})
	return command.Process
}

func applyOnceKueueAnswers(c *Cluster, documents string) {
	c.T.Helper()
	c.Eventually("Kueue's kinds and webhooks are served", func() error { return c.Applier.YAML(c.T.Context(), documents) })
}

// defineKueueKinds keeps one version of each, so that the conversion webhook which Kueue expects to find is never called.
func defineKueueKinds(c *Cluster, source, url string) {
	client, err := apiextensionsclient.NewForConfig(c.Config)
	files, globErr := filepath.Glob(filepath.Join(source, "config/components/crd/bases/*.yaml"))
	c.Must(errors.Join(err, globErr))
	for _, file := range files {
		var definition apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(file)
		c.Must(errors.Join(err, yaml.Unmarshal(text, &definition)))
		spec := &definition.Spec
		spec.Versions = slices.DeleteFunc(spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ClientConfig: &apiextensionsv1.WebhookClientConfig{URL: new(url + "/convert")}, ConversionReviewVersions: []string{"v1"},
			},
		}
		_, err = client.ApiextensionsV1().CustomResourceDefinitions().Create(c.T.Context(), &definition, metav1.CreateOptions{})
		c.Must(err)
	}
}

// registerKueueWebhooks registers those that change Jobs and Kueue's own kinds. One of them suspends a queued Job.
func registerKueueWebhooks(c *Cluster, source, url string, certificate []byte) {
	var hooks admissionregistrationv1.MutatingWebhookConfiguration
	text, err := os.ReadFile(filepath.Join(source, "config/components/webhook/manifests.yaml"))
	c.Must(errors.Join(err, yaml.Unmarshal(text, &hooks)))
	hooks.Webhooks = slices.DeleteFunc(hooks.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
		return !slices.Contains([]string{"batch", "kueue.x-k8s.io"}, hook.Rules[0].APIGroups[0])
	})
	for i, hook := range hooks.Webhooks {
		hooks.Webhooks[i].ClientConfig = admissionregistrationv1.WebhookClientConfig{
			URL: new(url + *hook.ClientConfig.Service.Path), CABundle: certificate,
		}
	}
	c.Apply(&hooks)
}
