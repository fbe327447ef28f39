package provisioning

import (
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
)

// wantsStaticNodes reports whether a static pool lacks nodes, and trying again could get it some.
func (r *round) wantsStaticNodes() (wants bool) {
	maps.DeleteFunc(r.shortfalls, func(name string, _ refusal) bool { return r.view.Pool(name) == nil || r.view.Pool(name).Missing() <= 0 })
	for _, pool := range r.view.Pools {
		if pool.Missing() > 0 && r.isDue(r.shortfalls[pool.NodePool.Name]) {
			wants = true
		}
	}
	return wants
}

// statusOf adds to a pool's status what only the buying loop knows.
func (r *round) statusOf(pool *cluster.Pool) v1alpha1.NodePoolStatus {
	status := poolStatus(pool)
	status.Daemons = r.view.Daemons.LessonsFor(pool.NodePool.Name)
	met := metav1.Condition{Type: v1alpha1.ConditionReplicasMet, Status: metav1.ConditionTrue, Reason: reasonHealthy, ObservedGeneration: pool.NodePool.Generation}
	if short, isShort := r.shortfalls[pool.NodePool.Name]; isShort {
		met.Status, met.Reason, met.Message = metav1.ConditionFalse, short.reason, "The NodePool has fewer nodes than its replicas: "+short.message
	} else if pool.Missing() > 0 || pool.NodePool.Spec.Replicas == nil {
		return status
	}
	meta.SetStatusCondition(&status.Conditions, met)
	return status
}
