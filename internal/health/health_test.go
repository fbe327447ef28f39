package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestANodesStateAndItsRepair(t *testing.T) {
	const (
		since = `lastTransitionTime: "2026-01-01T12:00:00Z"`
		down  = `status: {conditions: [{type: Ready, status: Unknown, ` + since + `}]}`
		made  = `creationTimestamp: "2026-01-01T11:00:00Z"`
	)
	began := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		node, verdict  string
		after          v1alpha1.Duration
		reason, phrase string
	}{
		"down":                {node: down, reason: "NotReady", phrase: "due for repair at 2026-01-01T12:30:00Z"},
		"down and cordoned":   {node: down + ", spec: {unschedulable: true}", after: "5m", reason: "NotReady", phrase: "12:05:00Z"},
		"never repaired":      {node: down, after: v1alpha1.Never, reason: "NotReady", phrase: "unhealthyAfter is Never"},
		"paused":              {node: down, verdict: v1alpha1.ReasonPaused, reason: "NotReady", phrase: "held back"},
		"a budget is no hold": {node: down, verdict: v1alpha1.ReasonBudget, reason: "NotReady", phrase: "12:30:00Z"},
		"protected": {
			node:   down + `, metadata: {annotations: {mortise.dev/do-not-disrupt: "true"}}`,
			reason: "NotReady", phrase: "while it has the annotation mortise.dev/do-not-disrupt",
		},
		"protected as for Cluster Autoscaler": {
			node:   down + `, metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}`,
			reason: "NotReady", phrase: "will not be repaired while it has the annotation cluster-autoscaler",
		},
		"faulty, and holding data": {
			node:    `status: {conditions: [{type: KernelReady, status: "False", ` + since + `}]}`,
			verdict: v1alpha1.ReasonLocalData, reason: "Faulty", phrase: "held back",
		},
		"protected for a while": {
			node: down + `, metadata: {` + made + `, annotations: {mortise.dev/do-not-disrupt: 4h}}`, reason: "NotReady", phrase: "15:00:00Z",
		},
		"a failed GPU": {
			node:   `status: {conditions: [{type: AcceleratedHardwareReady, status: "False", ` + since + `}]}`,
			reason: "Faulty", phrase: "12:10:00Z",
		},
		"cordoned": {node: "spec: {unschedulable: true}", reason: "Cordoned", phrase: "kubectl uncordon"},
		"cordoned for Jobs": {
			node: `spec: {unschedulable: true}, metadata: {annotations: {mortise.dev/cordoned-for-jobs: ""}}`, reason: "Cordoned", phrase: "Jobs",
		},
		"cordoned for a daemon": {
			node: "spec: {unschedulable: true}, metadata: {annotations: {mortise.dev/awaited-daemons: a}}", reason: "Healthy",
		},
	} {
		node, claim, pool := &corev1.Node{}, &v1alpha1.NodeClaim{}, &v1alpha1.NodePool{}
		if err := yaml.UnmarshalStrict([]byte("{"+test.node+"}"), node); err != nil {
			t.Fatal(err)
		}
		pool.Spec.Disruption.UnhealthyAfter = test.after
		claim.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionRemovable, Reason: test.verdict}}
		got := Condition(node, claim, pool, began.Add(time.Minute))
		hasFault := len(node.Status.Conditions) > 0
		if got.Reason != test.reason || !strings.Contains(got.Message, test.phrase) || got.LastTransitionTime.Time.Equal(began) != hasFault {
			t.Errorf("%s: got %+v, want %s and %q", name, got, test.reason, test.phrase)
		}
	}
}
