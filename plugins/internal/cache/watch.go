package cache

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/upstream"
)

// The pod informer's indexes.
const (
	indexUnbound    = "mortise.dev/unbound"
	indexController = "mortise.dev/controller"
	indexDaemon     = "mortise.dev/daemon"
	indexPriority   = "mortise.dev/priority"
)

func (c *Cache) watch() error {
	core, apps, own := c.Informers.Core().V1(), c.Informers.Apps().V1(), c.Own.Mortise().V1alpha1()
	poolsChanged := func() { c.note(Urgent, func(n *news) { n.arePoolsChanged = true }) }
	daemonsChanged := func() { c.note(Urgent, func(n *news) { n.areDaemonsRedefined, n.Setup = true, n.Setup+1 }) }
	objectsChanged := func() { c.note(Urgent, func(n *news) { n.areObjectsChanged, n.Edits = true, n.Edits+1 }) }
	return errors.Join(
		c.AddIndex(indexUnbound, func(pod *corev1.Pod) (string, bool) { return "", pod.Spec.NodeName == "" }),
		c.AddIndex(indexController, func(pod *corev1.Pod) (string, bool) {
			controller := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID
			return string(controller), controller != "" && c.Serves(pod)
		}),
		c.AddIndex(indexDaemon, func(pod *corev1.Pod) (string, bool) { return daemons.Of(pod), daemons.Is(pod) }),
		c.AddIndex(indexPriority, func(pod *corev1.Pod) (string, bool) { return strconv.Itoa(victimPriority(pod)), true }),
		OnChange(core.Pods().Informer(), c.podChanged),
		OnChange(own.NodeClaims().Informer(), c.claimChanged),
		OnChange(own.NodePools().Informer(), func(before, after *v1alpha1.NodePool) {
			if c.Client.Pools.Observed(cmp.Or(after, before), after == nil); isRedefined(before, after) {
				poolsChanged()
			} else if !equality.Semantic.DeepEqual(before.Status.Breakers, after.Status.Breakers) ||
				!maps.Equal(before.Annotations, after.Annotations) {
				c.note(Urgent, func(n *news) { n.Edits++ })
			}
		}),
		OnChange(own.CatalogSlices().Informer(), func(before, after *v1alpha1.CatalogSlice) {
			c.note(Urgent, func(n *news) { n.classes.Insert(cmp.Or(after, before).Spec.NodeClass) })
			poolsChanged()
		}),
		OnAny[v1alpha1.EC2NodeClass](own.EC2NodeClasses().Informer(), poolsChanged),
		OnAny[corev1.PersistentVolumeClaim](core.PersistentVolumeClaims().Informer(), c.SetupChanged),
		OnAny[storagev1.StorageClass](c.Informers.Storage().V1().StorageClasses().Informer(), c.SetupChanged),
		c.watchDevices(),
		c.OnAdmissionChange(daemonsChanged),
		OnRedefinition[appsv1.DaemonSet](apps.DaemonSets().Informer(), daemonsChanged),
		OnAny[corev1.PersistentVolume](core.PersistentVolumes().Informer(), objectsChanged),
		OnChange(core.Namespaces().Informer(), func(before, after *corev1.Namespace) {
			if cmp.Or(after, before).Name == c.Namespace || isAsking(before) || isAsking(after) {
				objectsChanged()
			}
		}),
		OnChange(c.Informers.Policy().V1().PodDisruptionBudgets().Informer(), func(before, after *policyv1.PodDisruptionBudget) {
			if c.note(Routine, func(n *news) { n.areObjectsChanged, n.Changes = true, n.Changes+1 }); isRedefined(before, after) {
				objectsChanged()
			}
		}),
		OnAny[corev1.ResourceQuota](core.ResourceQuotas().Informer(), c.changed),
		OnRedefinition[appsv1.Deployment](apps.Deployments().Informer(), c.changed),
	)
}

// changed is for a change that may bear on a move.
func (c *Cache) changed() { c.note(Routine, func(n *news) { n.Changes++ }) }

// OnAdmissionChange calls notify whenever the API server may come to admit pods differently.
func (c *Cache) OnAdmissionChange(notify func()) error {
	return errors.Join(
		OnAny[corev1.LimitRange](c.Informers.Core().V1().LimitRanges().Informer(), notify),
		OnAny[nodev1.RuntimeClass](c.Informers.Node().V1().RuntimeClasses().Informer(), notify))
}

func (c *Cache) claimChanged(before, after *v1alpha1.NodeClaim) {
	if c.Client.Claims.Observed(cmp.Or(after, before), after == nil); after == nil {
		c.Client.NoteGone(before)
	}
	c.note(Urgent, func(n *news) {
		// A launch, like a deletion, can leave more of a pool's limits free.
		if before == nil || after == nil || before.Status.InstanceType != after.Status.InstanceType {
			n.Nodes++
		} else if before.Generation != after.Generation || !slices.Equal(othersConditions(before), othersConditions(after)) {
			n.Changes++
		}
	})
}

// othersConditions leaves out the one on why a node stays, whose writing must not start another search.
func othersConditions(claim *v1alpha1.NodeClaim) (states []string) {
	for _, condition := range claim.Status.Conditions {
		if condition.Type != v1alpha1.ConditionRemovable {
			states = append(states, condition.Type, string(condition.Status), condition.Reason)
		}
	}
	return states
}

// podChanged takes the informer's events. Those of bound pods count once the scheduler's cache has them.
func (c *Cache) podChanged(before, after *corev1.Pod) {
	if after == nil {
		c.Keys.Forget(before.UID)
	}
	pod := cmp.Or(after, before)
	if daemons.Is(pod) && isRedefined(before, after) {
		c.note(Quiet, func(n *news) { n.daemonPods[daemons.Of(pod)] = cmp.Or(after, n.daemonPods[daemons.Of(pod)]) })
	}
	if cmp.Or(before, after).Spec.NodeName == "" {
		c.unboundPodChanged(before, after)
	}
}

func (c *Cache) unboundPodChanged(before, after *corev1.Pod) {
	pod, urgency := cmp.Or(after, before), Routine
	// The twins of a pod that had found no room may be parked behind it.
	if before != nil && pod.Spec.NodeName != "" && isUnschedulable(before) {
		urgency = Urgent
	}
	c.note(urgency, func(n *news) {
		note := n.pods[pod.UID]
		note.pod = pod
		if n.pods[pod.UID] = note; before == nil || after == nil || daemons.Is(pod) {
			n.Changes++
		}
	})
	// Our own pods come through the framework, which is quicker.
	if after != nil && after.Spec.SchedulerName != c.SchedulerName && isUnschedulable(after) &&
		(before == nil || !isUnschedulable(before)) {
		c.Capture(after, snapshot.Capture{}, true)
	}
}

func isUnschedulable(pod *corev1.Pod) bool {
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	return scheduled != nil && scheduled.Status == corev1.ConditionFalse && scheduled.Reason == corev1.PodReasonUnschedulable
}

// Follow returns the scheduler's cache, which is still empty, wrapped so that snapshots follow its nodes and their
// pods. The scheduler must use the result in its place.
func (c *Cache) Follow(empty schedulercache.Cache) schedulercache.Cache {
	c.Scheduler = &upstream.NotifyingCache{Cache: empty, OnPod: c.boundPodChanged, OnNode: c.nodeChanged}
	return c.Scheduler
}

func (c *Cache) boundPodChanged(before, after *corev1.Pod) {
	pod := cmp.Or(after, before)
	cameOrLeft := before == nil || after == nil || (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil)
	isEdited := !cameOrLeft && (before.Generation != after.Generation ||
		!handover.IsReleased(after) && (!maps.Equal(before.Annotations, after.Annotations) || !maps.Equal(before.Labels, after.Labels)))
	urgency := Quiet
	if cameOrLeft || isEdited || podutil.IsPodReady(before) != podutil.IsPodReady(after) ||
		!maps.Equal(before.Labels, after.Labels) {
		urgency = Routine
	}
	if cameOrLeft && !daemons.Is(pod) {
		c.noteUse(pod.Spec.NodeName, false)
	}
	c.note(urgency, func(n *news) {
		if n.nodes.Insert(pod.Spec.NodeName); isEdited {
			n.Edits++
		} else if urgency != Quiet {
			n.Changes++
		}
	})
}

func (c *Cache) nodeChanged(before, after *corev1.Node) {
	name, comesOrGoes := cmp.Or(after, before).Name, before == nil || after == nil
	if after == nil {
		c.inbox.forgetUse(name)
	} else if before == nil || snapshot.IsOpen(before) != snapshot.IsOpen(after) {
		c.noteUse(name, true)
	}
	isSupply := comesOrGoes || !maps.Equal(before.Labels, after.Labels) || snapshot.IsOpen(before) != snapshot.IsOpen(after) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
	sameState := func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status }
	isEdited := !comesOrGoes && snapshot.IsOpen(before) &&
		(!maps.Equal(before.Annotations, after.Annotations) ||
			!slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, sameState))
	urgency := Quiet
	if isSupply || isEdited {
		urgency = Urgent
	}
	c.note(urgency, func(n *news) {
		if n.nodes.Insert(name); isSupply {
			n.Nodes, n.areNodesRelabelled = n.Nodes+1, true
		}
		if isEdited {
			n.Edits++
		}
	})
}
