package operate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/actions"
)

// Pause freezes the evictions of a freeze's scope for a length of time, or with zero for as long as nobody resumes.
func (o ClusterOperator) Pause(ctx context.Context, freeze actions.Freeze, length time.Duration) (*Report, error) {
	if length > 0 {
		freeze.End = o.after(length)
	}
	r := &Report{Annotation: v1alpha1.AnnotationFreeze, Value: freeze.Value(), Effect: fmt.Sprintf(
		"Mortise evicts no pod %s %s, and drops the moves that are under way there. Empty nodes still go, dead ones are repaired, "+
			"and drains that have begun go on. To lift the freeze, run %s.", freeze.Covers(), freeze.Term, freeze.Resume())}
	holds, _, err := o.holds(ctx)
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(holds.Freezes, freeze.HasScopeOf); at >= 0 {
		r.note(v1alpha1.ReasonFrozen, "This takes the place of a freeze %s.", holds.Freezes[at].Term)
	}
	return r, o.applyToScope(ctx, freeze, r)
}

// Resume lifts the freeze of a scope, and names the holds that remain.
func (o ClusterOperator) Resume(ctx context.Context, freeze actions.Freeze) (*Report, error) {
	holds, isKnown, err := o.holds(ctx)
	if err != nil {
		return nil, err
	}
	r := &Report{Annotation: v1alpha1.AnnotationFreeze, Effect: fmt.Sprintf("The freeze %s ends, and moves go on within their budgets.", freeze.Covers())}
	if isKnown && !slices.ContainsFunc(holds.Freezes, freeze.HasScopeOf) {
		r.Effect = fmt.Sprintf("There is no freeze %s to lift.", freeze.Covers())
	}
	holds.Freezes = slices.DeleteFunc(holds.Freezes, freeze.HasScopeOf)
	r.Findings = holds.Findings(o.Now)
	return r, o.applyToScope(ctx, freeze, r)
}

func (o ClusterOperator) applyToScope(ctx context.Context, freeze actions.Freeze, r *Report) error {
	if freeze.Scope != actions.ScopeNodePool {
		return o.applyToNamespace(ctx, freeze.Name, r)
	}
	r.Object = "NodePool " + freeze.Name
	return apply[*v1alpha1.NodePool](ctx, o, o.Client.Mortise.MortiseV1alpha1().NodePools(), freeze.Name, r.patch(), r)
}

// holds returns those that can be read. Whoever may annotate only their own namespace can still freeze it.
func (o ClusterOperator) holds(ctx context.Context) (_ explain.Holds, isKnown bool, _ error) {
	objects, gaps, err := o.Read(ctx, "", "Namespace", "NodePool")
	return explain.HoldsIn(objects.Namespaces, objects.Pools, o.Now), len(gaps) == 0, err
}
