package provisioning

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// daemonWait is how long a node stays cordoned for a daemon pod's successor,
// and for a pod that is past its grace period.
const daemonWait = 15 * time.Second

// holdForDaemons cordons a node while one of its daemon pods is being replaced.
// Our Filter holds that room from our own pods, but another scheduler's pending
// pods would take it the moment it is free. Daemon pods tolerate a cordon.
func (r *round) holdForDaemons(ctx context.Context) error {
	maps.DeleteFunc(r.daemonsStopped, func(name string, _ time.Time) bool { return r.view.Node(name) == nil })
	awaited := map[*cluster.Node]string{}
	for _, node := range r.view.Nodes {
		if node.Claim == nil || node.Real == nil {
			continue
		}
		held, isHeld := node.Real.Annotations[v1alpha1.AnnotationAwaitedDaemons]
		if !isHeld && (!r.view.HasRivals || node.Leaving || !node.IsOpen() || node.Real.Spec.Unschedulable) {
			continue
		}
		if names := r.awaitedDaemons(node, held); names != held || (isHeld && names == "") {
			awaited[node] = names
		}
		if isHeld {
			r.lookAgainIn(busyTick)
		}
	}
	return writes.Each(ctx, slices.Collect(maps.Keys(awaited)), func(ctx context.Context, node *cluster.Node) error {
		return r.cordon(ctx, node, awaited[node])
	})
}

// awaitedDaemons returns the DaemonSets that a node should be held for, given those that it is held for.
func (r *round) awaitedDaemons(node *cluster.Node, held string) string {
	awaited, running := sets.New(strings.Fields(held)...), sets.Set[string]{}
	if _, known := r.daemonsStopped[node.Name()]; !known {
		r.daemonsStopped[node.Name()] = r.view.Now
	}
	for _, info := range node.Info.GetPods() {
		switch pod := info.GetPod(); {
		case daemons.Of(pod) == "":
		case pod.DeletionTimestamp == nil:
			running.Insert(daemons.Of(pod))
		case r.view.Now.Sub(pod.DeletionTimestamp.Time) < daemonWait:
			awaited.Insert(daemons.Of(pod))
			r.daemonsStopped[node.Name()] = r.view.Now
		}
	}
	if r.view.Now.Sub(r.daemonsStopped[node.Name()]) > daemonWait {
		return ""
	}
	var names []string
	for _, daemon := range r.view.Daemons.All {
		if !daemon.Surge && awaited.Has(daemon.Name) && !running.Has(daemon.Name) && daemon.RunsOn(node.Real) {
			names = append(names, daemon.Name)
		}
	}
	return strings.Join(names, " ")
}

// cordon sets our cordon, or lifts it when no daemon is awaited.
func (r *round) cordon(ctx context.Context, node *cluster.Node, awaited string) error {
	return r.Cluster.PatchNode(ctx, node.Real, func(node *corev1.Node) {
		delete(node.Annotations, v1alpha1.AnnotationAwaitedDaemons)
		if node.Spec.Unschedulable = awaited != ""; awaited != "" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationAwaitedDaemons, awaited)
		}
	})
}
