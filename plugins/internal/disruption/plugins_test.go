package disruption_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/plugins/internal/offline"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
)

// refuser is a user's plugin.
type refuser func(fwk.NodeInfo) bool

func (refuser) Name() string { return "Policy" }

func (r refuser) Filter(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if r(node) {
		return fwk.NewStatus(fwk.Unschedulable, "against policy")
	}
	return nil
}

func (w *world) refuse(plugin refuser) {
	written, _, err := profile.Load("", plugin.Name())
	w.decider.Planner = must(must(offline.Load(&inventory.Objects{}, nil)).NewPlanner(w.Context(), planner.Config{
		Profile: must(written, err),
		Plugins: frameworkruntime.Registry{plugin.Name(): func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
			return plugin, nil
		}},
	}))
}

func TestANodeThatAPluginKeepsSaysSo(t *testing.T) {
	allBut := func(instanceType string) refuser {
		return func(node fwk.NodeInfo) bool {
			return node.Node().Labels[corev1.LabelInstanceTypeStable] != instanceType
		}
	}
	blamed := stays(v1alpha1.ReasonRefusedByPlugin, "against policy")
	runCases(t, map[string]testCase{
		"it refuses the cheaper types": {func(w *world) {
			w.refuse(allBut("m5.2xlarge"))
			w.node("m5.2xlarge", w.pods("web", 1, "1"))
		}, blamed},
		"it refuses the free room": {func(w *world) {
			w.refuse(func(node fwk.NodeInfo) bool { return len(node.GetPods()) > 0 })
			w.node("m5.large", w.pods("web", 1, "500m"))
			w.node("m5.large", w.pods("web", 1, "500m"))
		}, blamed},
		"it refuses the merging of nodes of which none could go alone": {func(w *world) {
			w.refuse(allBut("m5.large"))
			for range 3 {
				w.node("m5.large", w.pods("web", 1, "1"))
			}
		}, blamed},
		"it refuses every node": {func(w *world) {
			w.refuse(allBut(""))
			w.node("m5.2xlarge", w.pods("web", 1, "1"))
		}, blamed},
		"but not if the node would stay without it": {func(w *world) {
			w.refuse(allBut("m5.large"))
			w.node("m5.large", w.pods("web", 1, "500m", spread(corev1.LabelTopologyZone, corev1.DoNotSchedule)))
			w.node("m5.large/b", w.pods("web", 1, "500m", spread(corev1.LabelTopologyZone, corev1.DoNotSchedule)))
		}, stays(v1alpha1.ReasonPlacementRules, "")},
	})
}

func TestANodeThatARequiredRuleKeepsSaysSo(t *testing.T) {
	two := func(cpu string, rule podOption) func(*world) {
		return func(w *world) {
			w.node("m5.large/a", w.pods("web", 1, cpu, rule))
			w.node("m5.large/b", w.pods("web", 1, cpu, rule))
		}
	}
	byZone := spread(corev1.LabelTopologyZone, corev1.DoNotSchedule)
	runCases(t, map[string]testCase{
		"a spread":                            {two("500m", byZone), stays(v1alpha1.ReasonPlacementRules, "spread by topology.kubernetes.io/zone")},
		"an anti-affinity":                    {two("500m", onePerNode), stays(v1alpha1.ReasonPlacementRules, "anti-affinity by kubernetes.io/hostname")},
		"but not if the other nodes are full": {two("1700m", onePerNode), stays(v1alpha1.ReasonNotWorthMoving, "")},
	})
}
