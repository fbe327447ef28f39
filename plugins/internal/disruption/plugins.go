package disruption

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// blamePlugins returns the true cause of a verdict on nodes that have just been tried. A move that seems not worth
// making may be so only because a user's plugin refuses the cheaper places, which a trial without the plugins shows.
func (d *decision) blamePlugins(ctx context.Context, nodes []*Candidate, verdict Verdict) (Verdict, error) {
	refusal := d.pluginRefusal
	if d.pluginRefusal = ""; refusal == "" || verdict.Reason != v1alpha1.ReasonNotWorthMoving {
		return verdict, nil
	}
	d.WithoutPlugins = true
	free, err := d.trySaving(ctx, nodes, nil)
	if d.WithoutPlugins = false; err != nil || len(d.withoutBoughtBack(free, true)) == 0 {
		return verdict, err
	}
	if _, other := d.judge(free); !other.IsNone() {
		return verdict, nil
	}
	return Verdict{v1alpha1.ReasonRefusedByPlugin, "its pods could run for less elsewhere, but " + refusal}, nil
}

// shareBlame tells the nodes that are not worth moving alone when a plugin keeps them from moving together.
func (d *decision) shareBlame(together []*Candidate) {
	if shared := d.search.refused.Verdict; len(together) > 1 && shared.Reason == v1alpha1.ReasonRefusedByPlugin {
		for _, node := range together {
			if d.result.Stays[node.Claim.Name].Reason == v1alpha1.ReasonNotWorthMoving {
				d.stay(node, shared)
			}
		}
	}
}

// blameRules tells the nodes that seem not worth moving when their pods' sizes alone would let them go for nothing.
// It makes no trial, since most nodes of a large cluster are never worth one.
func (d *decision) blameRules() {
	for _, node := range d.toConsolidate {
		alone := []*Candidate{node}
		if d.result.Stays[node.Claim.Name].Reason != v1alpha1.ReasonNotWorthMoving {
			continue
		}
		rule := node.firstOf(node.pods, requiredRule)
		if rule.IsNone() || d.gainOf(alone, float64(node.price())) <= 0 {
			continue
		}
		// Another pool's room may be closed to them by its taints or labels.
		free := slices.DeleteFunc(slices.Clone(d.free), func(room freeRoom) bool { return room.node.pool != node.pool })
		if _, homeless := rehouse(free, alone, false); len(homeless) == 0 {
			d.stay(node, Verdict{rule.Reason, "its NodePool's other nodes have room for its pods, but " + rule.Message})
		}
	}
}

// requiredRule names a rule that keeps a pod apart from others.
func requiredRule(pod *corev1.Pod) Verdict {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			return Verdict{v1alpha1.ReasonPlacementRules, "has a required spread by " + constraint.TopologyKey}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		if terms := affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) > 0 {
			return Verdict{v1alpha1.ReasonPlacementRules, "has a required anti-affinity by " + terms[0].TopologyKey}
		}
	}
	return Verdict{}
}
