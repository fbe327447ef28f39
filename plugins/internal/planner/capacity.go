package planner

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/mortise-autoscaler/mortise/internal/volumes"
)

// capacity returns the plan's book of storage capacity, which only a plan with volume claims opens.
func (r *run) capacity() *volumes.Book {
	if r.book == nil {
		r.book = r.storage.reports.Open(storageView{r})
	}
	return r.book
}

// ExpectedCapacity implements filters.ClusterView.
func (r *run) ExpectedCapacity(node *corev1.Node) []*storagev1.CSIStorageCapacity {
	return r.capacity().Expected(node)
}

func (r *run) checkCapacity(pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if r.capacity().Fits(pod, node.Node(), podsOn(node)) || r.mayBindExisting(pod, node.Node()) {
		return nil
	}
	return fwk.NewStatus(fwk.Unschedulable, "the free storage does not hold all the volumes that are to be made").
		WithPlugin(names.VolumeBinding)
}

// mayBindExisting reports whether a claim of a pod could bind a volume that exists, which takes no capacity.
func (r *run) mayBindExisting(pod *corev1.Pod, node *corev1.Node) bool {
	return slices.ContainsFunc(r.storage.claimsOf(pod), func(c volumeClaim) bool {
		if c.isBound() || c.class == nil || c.needsReadyVolume() {
			return false
		}
		volume, _ := storagehelpers.FindMatchingVolume(c.object, r.storage.volumesOf(c.class), node, nil, true, true)
		return volume != nil
	})
}

func podsOn(node fwk.NodeInfo) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for _, pod := range node.GetPods() {
			if !yield(pod.GetPod()) {
				return
			}
		}
	}
}

// storageView implements volumes.PlannedCluster.
type storageView struct{ *run }

func (v storageView) Nodes(yield func(*corev1.Node, iter.Seq[*corev1.Pod]) bool) {
	for _, n := range v.existing() {
		if !yield(n.base.Node(), podsOn(n.base)) {
			return
		}
	}
}

func (v storageView) Starting(node *corev1.Node) (instanceTypes []string) {
	n, launched := v.existingNode(node.Name), node.Labels[corev1.LabelInstanceTypeStable]
	switch {
	case n != nil && (n.given.Claim == nil || n.given.Overdue):
		return nil
	case n == nil || launched != "":
		return []string{launched}
	}
	for _, offering := range n.given.Claim.Spec.Offerings {
		instanceTypes = append(instanceTypes, offering.InstanceType)
	}
	return instanceTypes
}
