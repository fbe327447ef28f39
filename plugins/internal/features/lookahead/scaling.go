package lookahead

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

type specChange struct {
	workload   types.UID
	generation int64
}

// Expectation says which workloads are worth waiting for.
type Expectation struct {
	Now time.Time
	// Patience is how long one change of a workload is waited for, in case its controller never acts.
	Patience time.Duration
	// Schedulers are those whose pods get nodes.
	Schedulers []string
	// HasBegun reports whether a ReplicaSet's new pods have begun to come, so that the rest can be foreseen.
	HasBegun func(set types.UID) bool
}

// IsScaling reports whether a Deployment or ReplicaSet has been scaled up and
// its controller has not got round to it, so that pods are about to come. Calls must not overlap.
func (o *Owners) IsScaling(e Expectation) bool {
	// A lister only fails on a bad selector.
	replicaSets, _ := o.replicaSets.List(labels.Everything())
	deployments, _ := o.deployments.List(labels.Everything())
	known, isScaling := o.lagging, false
	o.lagging = map[specChange]time.Time{}
	schedulers, begun := sets.New(e.Schedulers...), sets.Set[types.UID]{}
	await := func(workload metav1.Object, scheduler string) {
		change := specChange{workload.GetUID(), workload.GetGeneration()}
		since, isKnown := known[change]
		if !isKnown {
			since = e.Now
		}
		o.lagging[change] = since
		isScaling = isScaling || (e.Now.Sub(since) < e.Patience && !begun.Has(change.workload) && schedulers.Has(scheduler))
	}
	for _, set := range replicaSets {
		if wantedByReplicaSet(set) > 0 && e.HasBegun(set.UID) {
			begun.Insert(set.UID, ptr.Deref(metav1.GetControllerOfNoCopy(set), metav1.OwnerReference{UID: set.UID}).UID)
			// Admission may give pods a scheduler that their templates do not name.
			schedulers.Insert(set.Spec.Template.Spec.SchedulerName)
		}
	}
	for _, set := range replicaSets {
		if set.Status.ObservedGeneration < set.Generation && wantedByReplicaSet(set) > int(set.Status.Replicas) {
			await(set, set.Spec.Template.Spec.SchedulerName)
		}
	}
	for _, deployment := range deployments {
		if status := deployment.Status; status.ObservedGeneration < deployment.Generation &&
			ptr.Deref(deployment.Spec.Replicas, 1) > status.Replicas {
			await(deployment, deployment.Spec.Template.Spec.SchedulerName)
		}
	}
	return isScaling
}
