package deschedule

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// activity follows the changes that bear on moves. A standby follows them too,
// so that it knows how long each node has been quiet when it comes to lead.
type activity struct {
	changed chan struct{}

	mu sync.Mutex
	// version counts the changes.
	version int64
	// used is when a pod last came to or left each node, or the node was first seen open.
	used map[string]time.Time
	// lastUsed is the latest of those.
	lastUsed time.Time
}

func watch(cfg Config) (*activity, error) {
	c := cfg.Cluster
	a := &activity{changed: make(chan struct{}, 1), used: map[string]time.Time{}}
	c.OnHeadroomChange(func() { a.note() })
	core, own := c.Informers.Core().V1(), c.Own().Mortise().V1alpha1()
	return a, errors.Join(
		cluster.OnChange(core.Pods().Informer(), a.podChanged),
		cluster.OnChange(core.Pods().Informer(), func(before, after *corev1.Pod) { warnOfUnreadable(cfg, before, after) }),
		cluster.OnChange(core.Nodes().Informer(), a.nodeChanged),
		cluster.OnChange(core.Nodes().Informer(), func(before, after *corev1.Node) { warnOfUnreadableOnNode(cfg, before, after) }),
		cluster.OnChange(core.Namespaces().Informer(), func(before, after *corev1.Namespace) {
			if cmp.Or(after, before).Name == cfg.Namespace {
				a.note()
			}
		}),
		cluster.OnChange(c.Informers.Policy().V1().PodDisruptionBudgets().Informer(), func(_, _ *policyv1.PodDisruptionBudget) { a.note() }),
		cluster.OnChange(core.PersistentVolumes().Informer(), func(_, _ *corev1.PersistentVolume) { a.note() }),
		cluster.OnChange(core.ResourceQuotas().Informer(), func(_, _ *corev1.ResourceQuota) { a.note() }),
		cluster.OnChange(c.Informers.Apps().V1().Deployments().Informer(), func(before, after *appsv1.Deployment) {
			if before != nil && after != nil && before.Generation != after.Generation {
				a.note()
			}
		}),
		cluster.OnChange(c.Informers.Apps().V1().DaemonSets().Informer(), func(before, after *appsv1.DaemonSet) {
			if before == nil || after == nil || before.Generation != after.Generation {
				a.note()
			}
		}),
		cluster.OnChange(own.NodePools().Informer(), func(before, after *v1alpha1.NodePool) {
			if before == nil || after == nil || before.Generation != after.Generation || !equality.Semantic.DeepEqual(before.Status.Breakers, after.Status.Breakers) {
				a.note()
			}
		}),
		cluster.OnChange(own.NodeClaims().Informer(), func(before, after *v1alpha1.NodeClaim) {
			if before == nil || after == nil || before.Generation != after.Generation || !slices.Equal(othersConditions(before), othersConditions(after)) {
				a.note()
			}
		}),
		cluster.OnChange(own.EC2NodeClasses().Informer(), func(_, _ *v1alpha1.EC2NodeClass) { a.note() }),
		cluster.OnChange(own.CatalogSlices().Informer(), func(_, _ *v1alpha1.CatalogSlice) { a.note() }),
	)
}

// othersConditions leaves out the loop's own, whose writing must not start another search.
func othersConditions(claim *v1alpha1.NodeClaim) (states []string) {
	for _, condition := range claim.Status.Conditions {
		if condition.Type != v1alpha1.ConditionRemovable {
			states = append(states, condition.Type, string(condition.Status), condition.Reason)
		}
	}
	return states
}

// note records a change, and that pods came to or left these nodes.
func (a *activity) note(used ...string) {
	a.mu.Lock()
	a.version++
	for _, node := range used {
		a.lastUsed = time.Now()
		a.used[node] = a.lastUsed
	}
	a.mu.Unlock()
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

func (a *activity) podChanged(before, after *corev1.Pod) {
	pod := cmp.Or(after, before)
	cameOrLeft := before == nil || after == nil || before.Spec.NodeName != after.Spec.NodeName ||
		(before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil)
	switch {
	case daemons.Of(pod) != "":
		// One that finds no room stays unbound.
		if cameOrLeft || pod.Spec.NodeName == "" {
			a.note()
		}
	case cameOrLeft && pod.Spec.NodeName != "":
		a.note(pod.Spec.NodeName)
	case cameOrLeft || before.Generation != after.Generation || podutil.IsPodReady(before) != podutil.IsPodReady(after) ||
		!maps.Equal(before.Annotations, after.Annotations) || !maps.Equal(before.Labels, after.Labels):
		a.note()
	}
}

const unreadable = `The annotation %s=%.32q cannot be read, and so protects for ever: use "true", "false" or a duration such as "4h"`

// warnOfUnreadable tells a pod, when it is created or annotated, that its protection may not be what its owner meant.
func warnOfUnreadable(cfg Config, before, after *corev1.Pod) {
	if after == nil || (before == nil && time.Since(after.CreationTimestamp.Time) > time.Minute) {
		return
	}
	if key := protection.Unreadable(after); key != "" && (before == nil || before.Annotations[key] != after.Annotations[key]) {
		cfg.Events.Eventf(after, nil, corev1.EventTypeWarning, reasonInvalidAnnotation, action, unreadable, key, after.Annotations[key])
	}
}

func warnOfUnreadableOnNode(cfg Config, before, after *corev1.Node) {
	if before == nil || after == nil {
		return
	}
	if key := protection.UnreadableOnNode(after); key != "" && before.Annotations[key] != after.Annotations[key] {
		cfg.Events.Eventf(after, nil, corev1.EventTypeWarning, reasonInvalidAnnotation, action, unreadable, key, after.Annotations[key])
	}
}

func (a *activity) nodeChanged(before, after *corev1.Node) {
	sameState := func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status }
	switch {
	case after == nil:
		a.note()
	case before == nil || snapshot.IsOpen(before) != snapshot.IsOpen(after):
		a.note(after.Name)
	case !maps.Equal(before.Annotations, after.Annotations) || !maps.Equal(before.Labels, after.Labels) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) || !slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, sameState):
		a.note()
	}
}

func (a *activity) count() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.version
}

// read returns when each node and any node was last used. It forgets the nodes that have gone.
func (a *activity) read(view *cluster.View) (used map[string]time.Time, last time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.used, func(node string, at time.Time) bool {
		return view.Node(node) == nil && view.Now.Sub(at) > time.Minute
	})
	for _, node := range view.Nodes {
		if _, known := a.used[node.Name()]; !known && node.IsOpen() {
			a.used[node.Name()] = view.Now
		}
	}
	return maps.Clone(a.used), a.lastUsed
}
