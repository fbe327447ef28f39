package scenario

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/monitoring"
)

// scraper reads both programs' metrics as the monitoring component's Prometheus would.
type scraper struct {
	*Cluster
	port  int
	token string
	// seen has the type of every metric that has been served.
	seen map[string]string
}

// The programs sign their own certificates.
var trustingClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (s *scraper) get(port int, token string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(s.T.Context(), http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", port), nil)
	s.Must(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := trustingClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), errors.Join(err, response.Body.Close())
}

// scrape returns the values of Mortise's series, whose names lack "mortise_".
func (s *scraper) scrape() (map[string]float64, error) {
	values := map[string]float64{}
	for _, port := range []int{s.port, s.port + 1} {
		status, body, err := s.get(port, s.token)
		if status != http.StatusOK || err != nil {
			return nil, errors.Join(err, fmt.Errorf("port %d answers %d: %.200s", port, status, body))
		}
		for line := range strings.Lines(body) {
			if words := strings.Fields(line); strings.HasPrefix(line, "# TYPE ") {
				s.seen[words[2]] = words[3]
			} else if series, ours := strings.CutPrefix(words[0], "mortise_"); ours {
				values[series], err = strconv.ParseFloat(words[1], 64)
				s.Must(err)
			}
		}
	}
	return values, nil
}

// span is the least and the most that a series may be.
type span [2]float64

func exactly(value float64) span { return span{value - 1e-6, value + 1e-6} }

var aboveZero = span{1e-9, 1e9}

func (s *scraper) await(what string, want map[string]span) {
	s.T.Helper()
	s.Eventually("the metrics show "+what, func() error {
		got, err := s.scrape()
		for series, within := range want {
			value, served := got[series]
			err = errors.Join(err, Expect(served && value >= within[0] && value <= within[1], "%s is %v (served: %t), want %v", series, value, served, within))
		}
		return err
	})
}

func newScraper(c *Cluster, port int) *scraper {
	reader, err := os.ReadFile("../../" + monitoring.Folder + "/reader.yaml")
	c.Must(err)
	c.ApplyYAML(string(reader))
	token, err := c.Kube.CoreV1().ServiceAccounts("mortise-system").CreateToken(c.T.Context(), "mortise-metrics-reader", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	c.Must(err)
	return &scraper{Cluster: c, port: port, token: token.Status.Token, seen: map[string]string{}}
}

func TestMetricsFollowANodesLife(t *testing.T) {
	// Below the ephemeral range, no other test's socket can take the ports before the programs do.
	port := 12000 + 2*(os.Getpid()%3000)
	c := Start(t, Options{AllowKubeletErrors: true, Config: Config{MetricsPort: port, LauncherArgs: []string{"--load-balancer-delay=0s", "--sweep-interval=2s"}}})
	s := newScraper(c, port)

	web, broken := Pool("web", "m5.large"), Pool("broken", "c5.xlarge")
	web.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10")}
	broken.Spec.StartupTimeout = "2s"
	c.Kubelets.Inject("c5.xlarge", kubelet.NeverJoin())
	c.Apply(Class("default"), web, broken)
	s.await("counters at zero before anything has happened", map[string]span{
		`scheduler_leader`:                         exactly(1),
		`launcher_leader`:                          exactly(1),
		`scheduler_nodepool_ready{nodepool="web"}`: exactly(1),
		`launcher_launch_failures_total{nodepool="broken",reason="NeverJoined"}`: exactly(0),
	})
	if status, _, err := s.get(port, ""); status != http.StatusForbidden {
		t.Errorf("Without a token the scheduler answers %d, %v", status, err)
	}

	inWeb, stuck := Selecting(v1alpha1.LabelNodePool, "web"), Pod("stuck", "3", "1Gi")
	budget := evictionBudget("web", "web", 0)
	c.Apply(Deployment("web", 1, "965m", "8Mi", inWeb), Pod("huge", "900", "1Gi"), stuck, budget)
	c.AwaitRunning("web", 1)
	s.await("a half-used node, a pod that fits nowhere and a pool that fails", map[string]span{
		`scheduler_cost_dollars_per_hour{capacity_type="on-demand",nodepool="web"}`:   exactly(0.096),
		`scheduler_waste_dollars_per_hour{nodepool="web"}`:                            exactly(0.048),
		`scheduler_nodes{nodepool="web",state="Running"}`:                             exactly(1),
		`scheduler_requested_resources{nodepool="web",resource="cpu"}`:                exactly(0.965),
		`scheduler_allocatable_resources{nodepool="web",resource="cpu"}`:              exactly(1.93),
		`scheduler_nodepool_usage{nodepool="web",resource="cpu"}`:                     exactly(2),
		`scheduler_nodepool_limit{nodepool="web",resource="cpu"}`:                     exactly(10),
		`scheduler_pod_pending_duration_seconds_count{placement="new_node"}`:          exactly(1),
		`scheduler_pending_pods{reason="NoInstanceTypeFits"}`:                         exactly(1),
		`scheduler_oldest_pending_pod_age_seconds{reason="NoInstanceTypeFits"}`:       aboveZero,
		`scheduler_plan_duration_seconds_count`:                                       aboveZero,
		`scheduler_open_breakers{nodepool="broken",reason="NeverJoined"}`:             aboveZero,
		`launcher_launch_failures_total{nodepool="broken",reason="NeverJoined"}`:      aboveZero,
		`launcher_instances_launched_total{capacity_type="on-demand",nodepool="web"}`: exactly(1),
		`launcher_node_open_duration_seconds_count{nodepool="web"}`:                   exactly(1),
		`launcher_aws_call_duration_seconds_count{action="CreateFleet",result="OK"}`:  aboveZero,
	})

	c.ApplyYAML(`
apiVersion: mortise.dev/v1alpha1
kind: Commitment
metadata: {name: m5}
spec: {hourlyListCost: "0.024", requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]}`)
	s.await("the bill, with a quarter of the node covered", map[string]span{
		`scheduler_allocated_cost_dollars_per_hour{namespace="default",part="workloads"}`:    exactly(0.036),
		`scheduler_allocated_covered_dollars_per_hour{namespace="default",part="workloads"}`: exactly(0.012),
		`scheduler_spent_dollars_total{capacity_type="on-demand",nodepool="web"}`:            aboveZero,
	})
	if bill := c.CLI("cost", "-o", "csv"); !strings.Contains(bill.Stdout, "\nworkloads,default,1,0.036000,26.28,0.000000,0.012000,8.76,false,0\n") {
		t.Errorf("mortise cost does not agree with the metrics: %+v", bill)
	}

	c.Delete(stuck, broken)
	first := c.Pods("web")[0].Spec.NodeName
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), first, metav1.DeleteOptions{}))
	s.await("a blocked drain", map[string]span{`launcher_oldest_drain_age_seconds{nodepool="web",reason="PodBlocks"}`: aboveZero})
	c.Delete(budget)
	s.await("the drain's end", map[string]span{
		`launcher_oldest_drain_age_seconds{nodepool="web",reason="PodBlocks"}`: exactly(0),
		`launcher_drained_pods_total{method="evicted",nodepool="web"}`:         exactly(1),
		`launcher_node_removal_duration_seconds_count{nodepool="web"}`:         exactly(1),
	})

	c.AwaitRunning("web", 1)
	c.Scale("web", 0)
	s.await("an empty node's removal", map[string]span{
		`scheduler_node_moves_total{nodepool="web",reason="Empty",result="completed"}`: exactly(1),
		`scheduler_cost_dollars_per_hour{capacity_type="on-demand",nodepool="web"}`:    exactly(0),
		`scheduler_saved_dollars_total{nodepool="web",reason="Empty"}`:                 aboveZero,
		`launcher_orphaned_instances`:                                                  exactly(0),
	})

	// Without the outage, a sweep might end the first before the last is there.
	c.Must(c.Fault("outage", "DescribeInstances"))
	for range 4 {
		_, err := c.EC2.AddInstance(ec2emu.Instance{Type: "c5.xlarge", Zone: "us-east-1a", Tags: map[string]string{"kubernetes.io/cluster/sandbox": "owned", "mortise.dev/cluster": "sandbox"}})
		c.Must(err)
	}
	c.Must(c.Fault("clear"))
	s.await("leaked instances", map[string]span{`launcher_orphaned_instances`: exactly(4), `launcher_sweep_halted`: exactly(1)})
	c.Eventually("the deleted pool has no series", func() error {
		got, err := s.scrape()
		for series := range got {
			err = errors.Join(err, Expect(!strings.Contains(series, `"broken"`), "%s is left", series))
		}
		return err
	})
	for _, metric := range slices.Concat(metrics.Scheduler.Definitions(), metrics.Launcher.Definitions()) {
		if s.seen[metric.Name] != metric.Type {
			t.Errorf("%s was served as %q, want a %s", metric.Name, s.seen[metric.Name], metric.Type)
		}
	}
}
