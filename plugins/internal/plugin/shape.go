package plugin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

const shapeKey fwk.StateKey = profile.ShapePluginName

// ShapeScorer is the score plugin that keeps CPU and memory from being stranded. A pod that asks for more memory to a CPU
// than most goes where memory is left over, and any other where CPU is.
type ShapeScorer struct{ Facts *Facts }

var (
	_ fwk.PreScorePlugin = ShapeScorer{}
	_ fwk.ScorePlugin    = ShapeScorer{}
)

// shapeState counts memory in the CPU that the cluster's pods usually request with it.
type shapeState struct{ cpu, memory, cpuPerByte float64 }

// Clone shares the state, which nothing changes.
func (s *shapeState) Clone() fwk.StateData { return s }

// Name implements fwk.Plugin.
func (ShapeScorer) Name() string { return profile.ShapePluginName }

// PreScore finds the usual shape of the pods in a pool that has room. A pod's own preferences come first.
func (s ShapeScorer) PreScore(_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	own := room.Of(room.Requests(pod))
	for i := 0; i < len(nodes) && own[corev1.ResourceCPU] > 0 && !hasPreferences(pod); i++ {
		pool := s.Facts.Board().Snapshot.Pool(nodes[i].Node().Labels[v1alpha1.LabelNodePool])
		if pool != nil && pool.Trend.Typical[corev1.ResourceMemory] > 0 {
			rate := float64(pool.Trend.Typical[corev1.ResourceCPU]) / float64(pool.Trend.Typical[corev1.ResourceMemory])
			state.Write(shapeKey, &shapeState{float64(own[corev1.ResourceCPU]), float64(own[corev1.ResourceMemory]) * rate, rate})
			return nil
		}
	}
	return fwk.NewStatus(fwk.Skip)
}

func hasPreferences(pod *corev1.Pod) bool {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return len(ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution)+
		len(ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution)+
		len(ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == corev1.ScheduleAnyway
		})
}

// Score is lower the more room for pods of the usual shape the pod would use up.
func (ShapeScorer) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	data, err := state.Read(shapeKey)
	if err != nil {
		return 0, fwk.AsStatus(err)
	}
	pod, _ := data.(*shapeState)
	all, used := node.GetAllocatable(), node.GetRequested()
	cpu, memory := float64(all.GetMilliCPU()-used.GetMilliCPU()), float64(all.GetMemory()-used.GetMemory())*pod.cpuPerByte
	lost := min(cpu, memory) - min(cpu-pod.cpu, memory-pod.memory)
	return int64(float64(fwk.MaxScore) * min(max((pod.cpu+pod.memory-lost)/max(pod.cpu, pod.memory), 0), 1)), nil
}

// ScoreExtensions returns nil: the scores need no normalising.
func (ShapeScorer) ScoreExtensions() fwk.ScoreExtensions { return nil }
