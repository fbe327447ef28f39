package explain

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ownfake "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/fake"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func lease(name, holder string, age time.Duration) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: SystemNamespace, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(now.Add(-age)))},
	}
}

// running returns an explainer for a cluster in which both programs hold their leases.
func running(kube []runtime.Object, own ...runtime.Object) Explainer {
	kube = append(kube, lease("mortise-scheduler", "a", 0), lease("mortise-launcher", "a", 0))
	// The optional resources have no fake, and are not installed.
	absent := &rest.Config{Transport: restfake.CreateHTTPClient(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}).Transport}
	return Explainer{Now: now, Client: &inventory.Client{Config: absent, Kube: fake.NewSimpleClientset(kube...), Mortise: ownfake.NewSimpleClientset(own...)}}
}

func textOf(t *testing.T) func(printing.Report, error) string {
	return func(report printing.Report, err error) string {
		t.Helper()
		var out strings.Builder
		if err == nil {
			err = printing.Format("").Write(&out, report)
		}
		if err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
}

func TestAPodWithoutOurConditionStillGetsAReason(t *testing.T) {
	for want, text := range map[string]string{
		ReasonFinished:        "{spec: {nodeName: a}, status: {phase: Failed}}",
		ReasonTerminating:     `{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`,
		ReasonBound:           "{spec: {nodeName: a}, status: {conditions: [{type: mortise.dev/NodePlanned, reason: WaitingForNode}]}}",
		"LimitReached":        "{spec: {schedulerName: other}, status: {conditions: [{type: mortise.dev/NodePlanned, reason: LimitReached}]}}",
		ReasonSchedulingGated: "{spec: {schedulingGates: [{name: quota}]}}",
		ReasonPreempting:      "{status: {nominatedNodeName: a}}",
		ReasonDaemonPod:       "{metadata: {ownerReferences: [{kind: DaemonSet, name: d, controller: true}]}}",
		ReasonOwnPod:          "{metadata: {labels: {app.kubernetes.io/name: mortise-launcher}}, spec: {schedulerName: default-scheduler}}",
		"OtherScheduler":      "{spec: {schedulerName: other}}",
		ReasonNotPlannedYet:   "{spec: {schedulerName: mortise}}",
	} {
		if got := stateOf(parse[corev1.Pod](t, text), servedSchedulers(nil)).Reason; got != want {
			t.Errorf("got %s for %s, want %s", got, text, want)
		}
	}
}

func TestALeaseSaysWhetherAProgramRuns(t *testing.T) {
	for want, held := range map[string]*coordinationv1.Lease{
		"":                                 lease("a", "a", 10*time.Second),
		"it last renewed its lease 3m ago": lease("a", "a", 3*time.Minute),
		"it gave up its lease 1s ago":      lease("a", "", time.Second),
		"it has never held its lease, unless it runs with leader election off": nil,
	} {
		if got := whyStopped(held, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPodIsExplainedToAUserWithRightsInOneNamespace(t *testing.T) {
	e := running([]runtime.Object{parse[corev1.Pod](t, `
metadata: {name: web, namespace: shop}
spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}
status: {conditions: [{type: mortise.dev/NodePlanned, reason: LimitReached, message: "one\ntwo\e[2J", lastTransitionTime: "2026-01-01T11:55:00Z"}]}`)})
	e.Client.Kube.(*fake.Clientset).PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
	})

	want := `Pod shop/web: LimitReached for 5m
  one
  two\x1b[2J

Findings
  - CannotRead: Part of the cluster could not be read: listing Node objects: nodes is forbidden: no
  - CannotRead: Cannot tell which pods were evicted: listing events: events is forbidden: no
`
	if diff := cmp.Diff(want, textOf(t)(e.Pod(t.Context(), "shop", "web"))); diff != "" {
		t.Error(diff)
	}
	if _, err := e.Cluster(t.Context(), ""); err == nil {
		t.Error("explained a cluster whose pods could not be listed")
	}
}

func TestAFailingPoolAndItsClaim(t *testing.T) {
	e := running(nil,
		parse[v1alpha1.NodePool](t, `
metadata: {name: gpu}
spec: {template: {spec: {nodeClassRef: {name: c}}}, limits: {cpu: 16}}
status:
  nodes: 1
  hourlyCost: "3"
  resources: {cpu: 8}
  conditions: [{type: Ready, status: "True", reason: Ready, lastTransitionTime: "2026-01-01T10:00:00Z"}]
  breakers:
  - {reason: NeverJoined, message: it did not join, zones: [us-east-1a], failures: 2, lastFailureTime: "2026-01-01T11:59:00Z", retryTime: "2026-01-01T12:04:00Z"}`),
		parse[v1alpha1.EC2NodeClass](t, "{metadata: {name: c}, status: {catalog: {slices: 1}}}"),
		parse[v1alpha1.CatalogSlice](t, `
metadata: {name: c-m5}
spec:
  nodeClass: c
  instanceTypes:
  - name: m5.2xlarge
    allocatable: {cpu: 7910m, memory: 29Gi}
    offerings:
    - {zone: us-east-1a, capacityType: on-demand, price: "3", available: true}
    - {zone: us-east-1b, capacityType: spot, price: "1", reason: NoCapacity, message: EC2 has none}`),
		parse[v1alpha1.NodeClaim](t, `
metadata: {name: gpu-x, creationTimestamp: "2026-01-01T11:58:00Z"}
spec: {nodePool: gpu, purpose: Bought for web., offerings: [{instanceType: m5.2xlarge, zone: us-east-1a, capacityType: on-demand, price: "3"}]}
status: {conditions: [{type: Launched, status: "False", reason: Throttled, message: EC2 is throttling, lastTransitionTime: "2026-01-01T11:59:00Z"}]}`))

	want := `NodePool gpu: 1 node, $3.0000 an hour, $2,190.00 a month
State       Ready for 120m
Class       c
Can buy     1 type (m5.2xlarge), on-demand or spot, in us-east-1a,b
Cheapest    m5.2xlarge, on-demand, at $3.0000 an hour
Largest     m5.2xlarge, with 7.91 CPU and 29Gi for pods
Unavailable 1 of 2 offerings (m5.2xlarge us-east-1b spot): NoCapacity: EC2 has none
Limit       █████░░░░░  50%  8 of 16 cpu
Failing     NeverJoined, 2 times in a row, last 60s ago: it did not join. This holds back the launches that match us-east-1a. It tries one node in 4m; a change to the pool, its class or a DaemonSet ends the pause.

Under way
NODECLAIM  TYPE        ZONE        FOR  STATE      MESSAGE
gpu-x      m5.2xlarge  us-east-1a  2m   Requested  EC2 is throttling
`
	if diff := cmp.Diff(want, textOf(t)(e.NodePool(t.Context(), "gpu"))); diff != "" {
		t.Error(diff)
	}
	want = `Node gpu-x: m5.2xlarge, on-demand, in us-east-1a
Cost        $3.0000 an hour, $2,190.00 a month
Claim       gpu-x of NodePool gpu, 2m old
State       Requested for 2m: The launcher has not taken it up yet
Problem     Throttled for 60s: EC2 is throttling
Purpose     Bought for web.
Stays       NotJudgedYet: the scheduler has not yet said whether it may go
`
	if diff := cmp.Diff(want, textOf(t)(e.Node(t.Context(), "gpu-x"))); diff != "" {
		t.Error(diff)
	}
}

func TestANodeThatIsNotOurs(t *testing.T) {
	e := running([]runtime.Object{&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "static"}}})
	if got, want := textOf(t)(e.Node(t.Context(), "static")), "Node static\nStays       NotManaged: Mortise did not launch this node, and never removes it\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, err := e.Node(t.Context(), "missing"); !apierrors.IsNotFound(err) {
		t.Errorf("got %v for a node that does not exist", err)
	}
}
