package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/manual"
	"github.com/mortise-autoscaler/mortise/test/monitoring"
)

// prometheus is a real one, which scrapes a sandbox as the PodMonitor says and evaluates the shipped alerts.
type prometheus struct {
	*Cluster
	address string
}

// hastened makes an alert fire at once, and the minutes or hours of its threshold last a third of a second.
func hastened(alerts monitoring.RuleFile) monitoring.RuleFile {
	unit, window := regexp.MustCompile(`\* (60|3600)\b`), regexp.MustCompile(`\[\d+[mh]\]`)
	for _, group := range alerts.Groups {
		for i := range group.Rules {
			rule := &group.Rules[i]
			rule.For, rule.Expr = "", window.ReplaceAllString(unit.ReplaceAllString(rule.Expr, "/ 3"), "[20s]")
		}
	}
	return alerts
}

func startPrometheus(c *Cluster, program string, metricsPort int, alerts monitoring.RuleFile) *prometheus {
	t, dir := c.T, c.T.TempDir()
	c.ApplyYAML(manual.Read(t, monitoring.Folder+"/reader.yaml"))
	accounts := c.Kube.CoreV1().ServiceAccounts(systemName)
	token, err := accounts.CreateToken(t.Context(), "mortise-metrics-reader", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	c.Must(err)
	rules, err := yaml.Marshal(alerts)
	c.Must(err)
	config := fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yaml]
scrape_configs:
- job_name: mortise
  scheme: https
  tls_config: {insecure_skip_verify: true}
  authorization: {credentials: %s}
  static_configs:
  - {targets: ["127.0.0.1:%d"], labels: {job: mortise-scheduler, namespace: mortise-system, pod: scheduler}}
  - {targets: ["127.0.0.1:%d"], labels: {job: mortise-launcher, namespace: mortise-system, pod: launcher}}
`, token.Status.Token, metricsPort, metricsPort+1)
	c.Must(os.WriteFile(filepath.Join(dir, "alerts.yaml"), rules, 0o600))
	c.Must(os.WriteFile(filepath.Join(dir, "prometheus.yml"), config, 0o600))

	p := &prometheus{Cluster: c, address: fmt.Sprint("127.0.0.1:", metricsPort+2)}
	var log strings.Builder
	command := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.address)
	command.Dir, command.Stderr = dir, &log
	c.Must(command.Start())
	t.Cleanup(func() {
		_ = command.Wait() // The end of the test has killed it.
		if t.Failed() {
			t.Logf("Prometheus logged:\n%s", &log)
		}
	})
	p.await("Prometheus scrapes both leaders", "sum(up) + sum(mortise_scheduler_leader) + sum(mortise_launcher_leader) == 4")
	return p
}

// ask calls Prometheus' API.
func ask[T any](p *prometheus, path string) (T, error) {
	var reply struct {
		Error string
		Data  T
	}
	response, err := http.Get("http://" + p.address + "/api/v1/" + path)
	if err != nil {
		return reply.Data, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Data, errors.Join(err, Expect(reply.Error == "", "%s", reply.Error))
}

// hadValue reports whether a query has given a number at any time in the test.
func (p *prometheus) hadValue(query string) (bool, error) {
	data, err := ask[struct{ Result []json.RawMessage }](p, "query?query="+url.QueryEscape("(("+query+") > -Inf)[10m:1s]"))
	return len(data.Result) > 0, err
}

func (p *prometheus) await(what, query string) {
	p.T.Helper()
	p.Eventually(what, func() error {
		found, err := p.hadValue(query)
		return errors.Join(err, Expect(found, "%s gives nothing", query))
	})
}

// firing returns the names of the alerts that fire. It fails the test for a rule or a text that Prometheus cannot work out.
func (p *prometheus) firing() (names sets.Set[string], allEvaluated bool) {
	data, err := ask[struct {
		Groups []struct {
			Rules []struct {
				Name, Health, LastError string
				Alerts                  []struct{ Annotations map[string]string }
			}
		}
	}](p, "rules")
	p.Must(err)
	names, allEvaluated = sets.New[string](), len(data.Groups) > 0
	for _, group := range data.Groups {
		for _, rule := range group.Rules {
			p.Must(Expect(rule.LastError == "", "%s: %s", rule.Name, rule.LastError))
			allEvaluated = allEvaluated && rule.Health == "ok"
			for _, alert := range rule.Alerts {
				names.Insert(rule.Name)
				for _, text := range alert.Annotations {
					p.Must(Expect(!strings.Contains(text, "<error") && !strings.Contains(text, "<no value>"), "%s says: %s", rule.Name, text))
				}
			}
		}
	}
	return names, allEvaluated
}

func (p *prometheus) awaitAlerts(alerts ...string) {
	p.T.Helper()
	p.Eventually(fmt.Sprint(alerts, " fire"), func() error {
		firing, _ := p.firing()
		return Expect(firing.HasAll(alerts...), "only %v do", sets.List(firing))
	})
}

func TestARealPrometheusRaisesTheAlertsAndFillsTheDashboard(t *testing.T) {
	program := os.Getenv("MORTISE_TEST_PROMETHEUS")
	if program == "" {
		t.Skip("make test-monitoring runs this")
	}
	// Below the ephemeral range, no other test's socket can take the ports before the programs do.
	port := 18000 + 3*(os.Getpid()%2000)
	args := []string{"--load-balancer-delay=0s", "--sweep-interval=2s"}
	c := Start(t, Options{AllowKubeletErrors: true, Config: Config{MetricsPort: port, LauncherArgs: args}})
	alerts, alertsErr := monitoring.Alerts(manual.Path(t, monitoring.Folder))
	dashboard, err := monitoring.Dashboard(manual.Path(t, monitoring.Folder))
	c.Must(errors.Join(alertsErr, err))
	p := startPrometheus(c, program, port, hastened(alerts))

	t.Log("A healthy cluster raises no alert.")
	web := Pool("web", "m5.large")
	web.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20")}
	c.Apply(Class("default"), web)
	p.await("the pool is ready", "mortise_scheduler_nodepool_ready == 1")
	c.Apply(Deployment("web", 1, "1", "1Gi", Selecting(v1alpha1.LabelNodePool, "web")))
	c.AwaitReady("web", 1)
	p.await("the node has a cost", "mortise_scheduler_cost_dollars_per_hour > 0")
	c.Eventually("every alert is evaluated, and none fires", func() error {
		firing, allEvaluated := p.firing()
		return Expect(allEvaluated && len(firing) == 0, "%v fire", sets.List(firing))
	})

	t.Log("A drift and an interruption give the dashboard something to show.")
	c.Must(c.Fault("release-images"))
	p.await("a move has ended", `mortise_scheduler_node_moves_total{result="completed"} > 0`)
	c.AwaitInstances(1)
	c.Must(c.Fault("interrupt", c.LiveInstances()[0].ID))
	p.await("the interruption is counted", "mortise_launcher_interruptions_total > 0")
	c.AwaitInstances(1)
	c.AwaitReady("web", 1)

	t.Log("Each fault raises its alert.")
	c.Apply(Pool("fragile", "m5.large"), Deployment("fragile", 1, "1", "1Gi", Selecting(v1alpha1.LabelNodePool, "fragile")))
	c.AwaitReady("fragile", 1)
	c.Must(c.Fault("break-new-pods", metav1.NamespaceDefault, "app=fragile"))
	broken := Pool("broken", "c5.xlarge")
	broken.Spec.StartupTimeout = "2s"
	c.Kubelets.Inject("c5.xlarge", kubelet.NeverJoin())
	budget := evictionBudget("web", "web", 0)
	c.Apply(broken, Pool("empty", "m5.imaginary"), Pod("stuck", "3", "1Gi"), budget)
	c.Must(c.Fault("release-images"))
	p.awaitAlerts("MortiseNodesOverdue")
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), c.Pods("web")[0].Spec.NodeName, metav1.DeleteOptions{}))
	p.awaitAlerts("MortisePodsStuck", "MortiseBreakerOpen", "MortiseNodePoolNotReady", "MortiseDrainBlocked")
	c.Must(c.Fault("outage", "TerminateInstances"))
	c.Delete(budget)
	_, err = c.EC2.AddInstance(ec2emu.Instance{Type: "c5.xlarge", Zone: "us-east-1a", Tags: map[string]string{
		"kubernetes.io/cluster/sandbox": "owned", "mortise.dev/cluster": "sandbox",
	}})
	c.Must(err)
	p.awaitAlerts("MortiseTerminationStuck", "MortiseAWSCallsFailing", "MortiseInstancesLeaked")
	c.AwaitReady("web", 1)
	c.Must(c.Fault("not-ready", c.Pods("web")[0].Spec.NodeName))
	p.awaitAlerts("MortiseNodeUnhealthy")
	// A roll gives a moved pod two minutes.
	c.Timeout += 2 * time.Minute
	p.awaitAlerts("MortiseRollHalted")
	c.Must(errors.Join(c.Halt(Scheduler), c.Halt(Launcher)))
	p.awaitAlerts("MortiseSchedulerDown", "MortiseLauncherDown")
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			if fired, _ := p.hadValue(fmt.Sprintf("ALERTS{alertname=%q}", rule.Alert)); !fired {
				t.Logf("No fault here raises %s.", rule.Alert)
			}
		}
	}

	t.Log("Each of the dashboard's queries has given a number, unless nothing here gave its metric a value.")
	metricName := regexp.MustCompile(`mortise_\w+`)
	for _, rule := range dashboard.Groups[0].Rules {
		// A panel of events hides its zeros.
		shown, err := p.hadValue(strings.TrimSuffix(rule.Expr, " > 0"))
		isIdle := func(metric string) bool {
			moved, err := p.hadValue(metric + " != 0")
			c.Must(err)
			return !moved
		}
		switch {
		case err != nil:
			t.Errorf("%s: %v", rule.Expr, err)
		case shown:
		case slices.ContainsFunc(metricName.FindAllString(rule.Expr, -1), isIdle):
			t.Logf("Nothing here feeds %s", rule.Expr)
		default:
			t.Errorf("Its metrics have values, and yet this never gave a number: %s", rule.Expr)
		}
	}
}
