package plugin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

var (
	_ fwk.PreScorePlugin = (*Plugin)(nil)
	_ fwk.ScorePlugin    = (*Plugin)(nil)
)

// crowdedPenalty is for the spot pool that has all of a pod's other replicas. At this plugin's weight, it counts
// as much as the two that pack.
const crowdedPenalty = 6

// PreScore spares the scoring while no node is shunned or crowded.
func (p *Plugin) PreScore(_ context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	crowded := p.soleSpotPool(pod, nodes)
	if state.Write(crowdedKey, &crowded); p.Board().Shunned.Len() == 0 && crowded == (spotPool{}) {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score puts last the nodes that should empty by themselves.
func (p *Plugin) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if p.Board().Shunned.Has(node.Node().Name) {
		return fwk.MinScore, nil
	}
	data, err := state.Read(crowdedKey)
	if err != nil {
		return 0, fwk.AsStatus(err)
	}
	if crowded, _ := data.(*spotPool); *crowded != (spotPool{}) && *crowded == spotPoolOf(node.Node()) {
		return fwk.MaxScore - crowdedPenalty, nil
	}
	return fwk.MaxScore, nil
}

// ScoreExtensions returns nil: the scores need no normalising.
func (*Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
