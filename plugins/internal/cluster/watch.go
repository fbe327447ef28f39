package cluster

import (
	"cmp"
	"errors"
	"maps"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// The pod informer's indexes.
const (
	indexUnbound    = "mortise.dev/unbound"
	indexController = "mortise.dev/controller"
	indexDaemon     = "mortise.dev/daemon"
	indexGang       = "mortise.dev/gang"
	indexPriority   = "mortise.dev/priority"
)

func (c *Cluster) watch() error {
	core, own := c.Informers.Core().V1(), c.own.Mortise().V1alpha1()
	return errors.Join(
		core.Pods().Informer().AddIndexers(cache.Indexers{
			indexUnbound: podIndex(func(pod *corev1.Pod) (string, bool) { return "", pod.Spec.NodeName == "" }),
			indexController: podIndex(func(pod *corev1.Pod) (string, bool) {
				if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && c.Serves(pod) {
					return string(controller.UID), true
				}
				return "", false
			}),
			indexDaemon:   podIndex(func(pod *corev1.Pod) (string, bool) { name := daemons.Of(pod); return name, name != "" }),
			indexGang:     podIndex(func(pod *corev1.Pod) (string, bool) { name := gang.Of(pod); return name, name != "" }),
			indexPriority: podIndex(func(pod *corev1.Pod) (string, bool) { return strconv.Itoa(victimPriority(pod)), true }),
		}),
		OnChange(core.Pods().Informer(), c.podChanged),
		OnChange(core.Nodes().Informer(), c.nodeChanged),
		OnChange(core.PersistentVolumeClaims().Informer(), func(_, _ *corev1.PersistentVolumeClaim) { c.setupChanged() }),
		OnChange(c.Informers.Storage().V1().StorageClasses().Informer(), func(_, _ *storagev1.StorageClass) { c.setupChanged() }),

		OnChange(core.LimitRanges().Informer(), func(_, _ *corev1.LimitRange) { c.daemonsChanged() }),
		OnChange(c.Informers.Node().V1().RuntimeClasses().Informer(), func(_, _ *nodev1.RuntimeClass) { c.daemonsChanged() }),
		OnChange(c.Informers.Apps().V1().DaemonSets().Informer(), func(before, after *appsv1.DaemonSet) {
			if before == nil || after == nil || before.Generation != after.Generation {
				c.daemonsChanged()
			}
		}),

		OnChange(c.groups, func(before, after *coscheduling.PodGroup) {
			if before == nil || after == nil || before.Generation != after.Generation {
				c.setupChanged()
			}
		}),
		OnChange(own.NodePools().Informer(), func(before, after *v1alpha1.NodePool) {
			c.Pools.observed(cmp.Or(after, before), after == nil)
			if before == nil || after == nil || before.Generation != after.Generation {
				c.setupChanged()
			}
		}),
		OnChange(own.NodeClaims().Informer(), func(before, after *v1alpha1.NodeClaim) {
			c.Claims.observed(cmp.Or(after, before), after == nil)
			if after == nil {
				c.NoteGone(before)
			}
			// A launch, like a deletion, can leave more of a pool's limits free.
			if before == nil || after == nil || before.Status.InstanceType != after.Status.InstanceType {
				c.nodeChanges.Add(1)
			}
			c.Wake()
		}),
		OnChange(own.EC2NodeClasses().Informer(), func(_, _ *v1alpha1.EC2NodeClass) { c.setupChanged() }),
		OnChange(own.CatalogSlices().Informer(), func(before, after *v1alpha1.CatalogSlice) {
			c.catalog.invalidate(cmp.Or(after, before).Spec.NodeClass)
			c.setupChanged()
		}),
	)
}

func podIndex(value func(*corev1.Pod) (string, bool)) cache.IndexFunc {
	return func(object any) ([]string, error) {
		if pod, ok := object.(*corev1.Pod); ok {
			if key, indexed := value(pod); indexed {
				return []string{key}, nil
			}
		}
		return nil, nil
	}
}

func indexedPods(pods cache.Indexer, index, value string) []*corev1.Pod {
	// The only error is an unknown index.
	items, _ := pods.ByIndex(index, value)
	found := make([]*corev1.Pod, 0, len(items))
	for _, item := range items {
		if pod, ok := item.(*corev1.Pod); ok {
			found = append(found, pod)
		}
	}
	return found
}

func (c *Cluster) podChanged(before, after *corev1.Pod) {
	// After a gap in the watch, a pod that was re-created under its name comes as an update.
	if before != nil && after != nil && before.UID != after.UID {
		c.podChanged(before, nil)
		before = nil
	}
	c.Successors.PodChanged(before, after)
	pod := cmp.Or(after, before)
	if after == nil {
		c.Keys.Forget(before.UID)
		c.Pending.Release(before.UID)
	}
	if daemons.Of(pod) != "" && (before == nil || after == nil || before.Generation != after.Generation) {
		c.daemons.observationsChanged()
	}
	if before == nil && c.owners != nil {
		c.owners.NoteCreated(after, time.Now())
	}
	// It may complete a gang that has been refused.
	if before == nil && gang.Of(pod) != "" {
		c.setupChanged()
	}
	switch {
	case after == nil:
		c.stir()
	case after.Spec.NodeName == "":
		// Our own pods come through the framework, which is quicker.
		if after.Spec.SchedulerName != c.SchedulerName && isUnschedulable(after) && (before == nil || !isUnschedulable(before)) {
			c.Pending.Capture(after, nil)
		}
		if before == nil && len(c.Board().ByKey) > 0 {
			c.Wake()
		}
	case before == nil || before.Spec.NodeName == "" || (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil):
		// The twins of a pod that had found no room may be parked behind it.
		if c.Pending.Release(after.UID) {
			c.Wake()
		} else {
			c.stir()
		}
	}
}

func isUnschedulable(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition.Status == corev1.ConditionFalse && condition.Reason == corev1.PodReasonUnschedulable
		}
	}
	return false
}

func (c *Cluster) nodeChanged(before, after *corev1.Node) {
	if before != nil && after != nil && maps.Equal(before.Labels, after.Labels) && snapshot.IsOpen(before) == snapshot.IsOpen(after) &&
		equality.Semantic.DeepEqual(before.Spec, after.Spec) && equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable) {
		return
	}
	c.daemons.observationsChanged()
	c.nodeChanges.Add(1)
	c.Wake()
}

func (c *Cluster) daemonsChanged() {
	c.daemons.definitionsChanged()
	// LimitRanges and RuntimeClasses size headroom and successors too.
	c.buffers.forget(func(Buffer) bool { return true })
	c.Successors.AdmissionChanged()
	c.setupChanged()
}
