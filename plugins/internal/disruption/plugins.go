package disruption

import (
	"context"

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
	if d.WithoutPlugins = false; err != nil || len(free.withoutBoughtBack(true)) == 0 {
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
