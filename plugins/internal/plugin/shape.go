package plugin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

const shapeKey fwk.StateKey = profile.ShapePluginName

// shapeSteepness lets a few percent of stranded room outweigh how full a node is, as a higher weight would. Unlike that,
// it leaves other plugins their say.
const shapeSteepness = 25

// ShapeScorer is the score plugin that keeps CPU and memory from being stranded. A pod goes where the free room has
// about as much memory to a CPU as it asks for.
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

// PreScore finds the usual shape of the pods in a pool that has room. The preferences of pods and nodes come first.
func (s ShapeScorer) PreScore(_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	own := room.Of(room.Requests(pod))
	if own[corev1.ResourceCPU] == 0 || own[corev1.ResourceMemory] == 0 || hasPreferences(pod, nodes) {
		return fwk.NewStatus(fwk.Skip)
	}
	for _, node := range nodes {
		pool := s.Facts.Board().Snapshot.Pool(node.Node().Labels[v1alpha1.LabelNodePool])
		if pool != nil && pool.Trend.Typical[corev1.ResourceMemory] > 0 {
			rate := float64(pool.Trend.Typical[corev1.ResourceCPU]) / float64(pool.Trend.Typical[corev1.ResourceMemory])
			state.Write(shapeKey, &shapeState{float64(own[corev1.ResourceCPU]), float64(own[corev1.ResourceMemory]) * rate, rate})
			return nil
		}
	}
	return fwk.NewStatus(fwk.Skip)
}

// hasPreferences reports whether a pod likes some nodes better, or some of them would rather not have it.
func hasPreferences(pod *corev1.Pod, nodes []fwk.NodeInfo) bool {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return len(ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution)+
		len(ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution)+
		len(ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == corev1.ScheduleAnyway
		}) ||
		slices.ContainsFunc(nodes, func(node fwk.NodeInfo) bool { return nodeselect.Dislikes(pod, node.Node().Spec.Taints) })
}

// Score is the share of the usable room that a pod would take up which the pod itself accounts for. The rest is stranded.
func (ShapeScorer) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	data, err := state.Read(shapeKey)
	if err != nil {
		return 0, fwk.AsStatus(err)
	}
	pod, _ := data.(*shapeState)
	all, used := node.GetAllocatable(), node.GetRequested()
	cpu, memory := float64(all.GetMilliCPU()-used.GetMilliCPU()), float64(all.GetMemory()-used.GetMemory())*pod.cpuPerByte
	own, taken := usable(pod.cpu, pod.memory), usable(cpu, memory)-usable(cpu-pod.cpu, memory-pod.memory)
	if taken <= own {
		return shapeSteepness * fwk.MaxScore, nil
	}
	return int64(float64(shapeSteepness*fwk.MaxScore) * own / taken), nil
}

// usable is mostly the scarcer of the two. The other counts a little, since some pods to come will not be of the usual shape.
func usable(cpu, memory float64) float64 {
	if cpu <= 0 || memory <= 0 {
		return 0
	}
	return cpu * memory / (cpu + memory)
}

// ScoreExtensions implements fwk.ScorePlugin.
func (s ShapeScorer) ScoreExtensions() fwk.ScoreExtensions { return s }

// NormalizeScore counts down from the best node.
func (ShapeScorer) NormalizeScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	var best int64
	for _, node := range scores {
		best = max(best, node.Score)
	}
	for i := range scores {
		scores[i].Score = max(scores[i].Score-best+fwk.MaxScore, fwk.MinScore)
	}
	return nil
}
