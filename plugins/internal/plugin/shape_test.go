package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAPodGoesWhereTheFreeRoomHasItsShape(t *testing.T) {
	const cpuPerByte = 1000.0 / (4 << 30)
	rooms := []struct{ name, cpu, memory string }{{"heavy", "2", "64Gi"}, {"usual", "8", "32Gi"}, {"lean", "16", "16Gi"}}
	for gib, want := range map[float64]string{16: "heavy", 4: "usual", 1: "lean"} {
		state := framework.NewCycleState()
		state.Write(shapeKey, &shapeState{1000, gib * (1 << 30) * cpuPerByte, cpuPerByte})
		var scores fwk.NodeScoreList
		for _, free := range rooms {
			node := framework.NewNodeInfo()
			node.SetNode(&corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse(free.cpu), corev1.ResourceMemory: resource.MustParse(free.memory),
			}}})
			score, status := ShapeScorer{}.Score(t.Context(), state, nil, node)
			if !status.IsSuccess() {
				t.Fatal(status)
			}
			scores = append(scores, fwk.NodeScore{Name: free.name, Score: score})
		}
		if status := (ShapeScorer{}).NormalizeScore(t.Context(), state, nil, scores); !status.IsSuccess() {
			t.Fatal(status)
		}
		for _, node := range scores {
			if (node.Name == want) != (node.Score == fwk.MaxScore) || node.Score < fwk.MinScore || node.Score > fwk.MaxScore {
				t.Errorf("a pod of %v GiB to a CPU gets the scores %v, and should like only the %s room best", gib, scores, want)
			}
		}
	}
}

func TestShapeYieldsToANodesPreference(t *testing.T) {
	board := &seats.Board{Snapshot: snapshot.Snapshot{Pools: []snapshot.Pool{{
		NodePool: &v1alpha1.NodePool{}, Trend: snapshot.Trend{Typical: room.Amounts{corev1.ResourceCPU: 1000, corev1.ResourceMemory: 4 << 30}},
	}}}}
	scorer := ShapeScorer{&Facts{Config: Config{Board: func() *seats.Board { return board }}}}
	pod := st.MakePod().Req(map[corev1.ResourceName]string{corev1.ResourceCPU: "1", corev1.ResourceMemory: "4Gi"}).Obj()
	for _, taints := range [][]corev1.Taint{nil, {{Key: "spare", Effect: corev1.TaintEffectPreferNoSchedule}}} {
		node := framework.NewNodeInfo()
		node.SetNode(st.MakeNode().Taints(taints).Obj())
		if status := scorer.PreScore(t.Context(), framework.NewCycleState(), pod, []fwk.NodeInfo{node}); status.IsSkip() != (taints != nil) {
			t.Errorf("with the taints %v, the status is %v", taints, status)
		}
	}
}
