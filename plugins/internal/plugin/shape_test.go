package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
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
