package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func TestAPodGoesWhereWhatItNeedsMostIsLeftOver(t *testing.T) {
	const cpuPerByte = 1000.0 / (4 << 30)
	score := func(podCPU, podGiB float64, cpu, memory string) int64 {
		state, node := framework.NewCycleState(), framework.NewNodeInfo()
		state.Write(shapeKey, &shapeState{1000 * podCPU, podGiB * (1 << 30) * cpuPerByte, cpuPerByte})
		node.SetNode(&corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
		}}})
		got, status := ShapeScorer{}.Score(t.Context(), state, nil, node)
		if !status.IsSuccess() {
			t.Fatal(status)
		}
		return got
	}
	for _, c := range []struct {
		cpu, gib                    float64
		withMemoryLeft, withCPULeft int64
	}{{1, 16, 100, 25}, {1, 1, 25, 100}, {1, 4, 100, 100}} {
		if a, b := score(c.cpu, c.gib, "2", "64Gi"), score(c.cpu, c.gib, "16", "16Gi"); a != c.withMemoryLeft || b != c.withCPULeft {
			t.Errorf("got the scores %d and %d, want %+v", a, b, c)
		}
	}
}
