package scenario

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

var floodLength = flag.Duration("flood", 0, "keep the flood up for so long, against leases of the default length")

// floodSize is more than the 600 requests that an API server serves at once.
const floodSize = 650

// flood has a workload's service account fill its priority level until the test ends, with writes that wait for a
// stuck webhook. That takes every seat and hardly any CPU.
func flood(c *Cluster) {
	var isCalled atomic.Bool
	ctx, stop := context.WithCancel(c.T.Context())
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		isCalled.Store(true)
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server see the caller go.
		select {
		case <-r.Context().Done():
		case <-ctx.Done():
		}
	}))
	webhook.EnableHTTP2 = true
	webhook.StartTLS()
	var writers sync.WaitGroup
	c.T.Cleanup(func() {
		stop()
		writers.Wait()
		webhook.Close()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	c.ApplyYAML(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: noisy}, rules: [{apiGroups: [""], resources: [secrets], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: noisy},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: noisy}, subjects: [{kind: ServiceAccount, name: noisy, namespace: default}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: stuck}
webhooks:
- name: stuck.example.com
  clientConfig: {url: %q, caBundle: %s}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]
  timeoutSeconds: 30
  sideEffects: None
  admissionReviewVersions: [v1]`, webhook.URL, base64.StdEncoding.EncodeToString(authority)))

	secrets := clientOf(c, metav1.NamespaceDefault, "noisy").CoreV1().Secrets(metav1.NamespaceDefault)
	write := func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "noise"}}
			_, _ = secrets.Create(ctx, secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}) // It times out or is throttled.
		}
	}
	writers.Go(write)
	c.Eventually("the webhook holds a write", func() error { return Expect(isCalled.Load(), "it has not been called") })
	for range floodSize - 1 {
		writers.Go(write)
	}
}

// flowMetric reads one of the API server's figures for the requests of a FlowSchema at a priority level.
func flowMetric(c *Cluster, name, schema, level string) int {
	text, err := c.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.T.Context())
	c.Must(err)
	series := fmt.Sprintf(`apiserver_flowcontrol_%s{flow_schema=%q,priority_level=%q} `, name, schema, level)
	match := regexp.MustCompile(regexp.QuoteMeta(series) + `(\d+)`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	value, err := strconv.Atoi(string(match[1]))
	c.Must(err)
	return value
}

func TestAFloodOfOtherRequestsCostsNeitherProgramItsLease(t *testing.T) {
	args := []string{"--leader-elect-retry-period=1s"}
	if *floodLength > 0 {
		args = []string{"--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=2s"}
	}
	c := Start(t, Options{OwnControlPlane: true, Config: Config{SchedulerArgs: args, LauncherArgs: args}})
	c.Must(c.AwaitLeaders(t.Context()))
	c.Apply(Class("default"), Pool("default", "m5.large"))
	lease := func(name string) coordinationv1.LeaseSpec {
		lease, err := c.Kube.CoordinationV1().Leases(systemName).Get(t.Context(), name, metav1.GetOptions{})
		c.Must(err)
		return lease.Spec
	}
	holders := map[string]string{}
	for _, name := range []string{"mortise-scheduler", "mortise-launcher"} {
		holders[name] = *lease(name).HolderIdentity
	}
	checkFlooded := func() error {
		queued := flowMetric(c, "current_inqueue_requests", "service-accounts", "workload-low")
		return Expect(queued >= 100, "only %d requests of workloads are queued", queued)
	}

	flood(c)
	c.Eventually("workloads' requests queue up", checkFlooded)
	renewals := flowMetric(c, "dispatched_requests_total", "mortise-leader-election", "leader-election")
	c.Apply(Deployment("web", 1, "1", "1Gi", Annotated(kubelet.AnnotationRemoveAfter, "never")))
	c.AwaitRunning("web", 1)
	// As on a real node, the instance ends before its kubelet has removed the pod that has stopped.
	c.Scale("web", 0)
	c.AwaitEmpty()
	c.Must(Expect(len(c.Pods("web")) == 0, "the pod has outlived its node"))
	c.Consistently("neither program stops", *floodLength, func() error { return errors.Join(c.Crashes()...) })
	flooded := time.Now()
	for name, holder := range holders {
		c.Eventually(name+" renews its lease", func() error { return Expect(lease(name).RenewTime.After(flooded), "it has not") })
		c.Must(Expect(*lease(name).HolderIdentity == holder, "the lease %s has changed hands", name))
	}
	c.Eventually("workloads' requests still queue", checkFlooded)
	c.Must(Expect(flowMetric(c, "dispatched_requests_total", "mortise-leader-election", "leader-election") >= renewals+len(holders),
		"the leases were not renewed at the level for leader election"))
	c.Must(Expect(flowMetric(c, "dispatched_requests_total", "mortise", "workload-high") > 0, "the other requests had no priority"))
}
