package volumes

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// PlannedCluster is what a Book asks of a plan.
type PlannedCluster interface {
	// Nodes yields each node that is not the plan's own, with its pods and those that have room held there.
	Nodes(yield func(*corev1.Node, iter.Seq[*corev1.Pod]) bool)
	// Starting returns the instance types that a node may have, if its drivers may not have started yet.
	Starting(node *corev1.Node) []string
}

// Book is the storage capacity of one plan. The scheduler's filter asks only whether each volume fits by itself, and
// leaves it to the driver to refuse those that do not fit together. By then their nodes would have been bought.
type Book struct {
	reports  Reports
	cluster  PlannedCluster
	supplies map[string]*supply
	// drawn has, by claim, what has been promised of the shared reports, and promised adds that up by report.
	drawn    map[types.NamespacedName]draw
	promised map[*storagev1.CSIStorageCapacity]int64
}

type draw struct {
	from *storagev1.CSIStorageCapacity
	size int64
}

// need is a volume that is still to be made, by a driver that reports its capacity.
type need struct {
	claim types.NamespacedName
	class string
	size  int64
}

// Open starts a plan's book.
func (r Reports) Open(cluster PlannedCluster) *Book {
	return &Book{reports: r, cluster: cluster, supplies: r.supplies(func(node *corev1.Node) bool { return len(cluster.Starting(node)) > 0 })}
}

// Reset forgets all that Take was told. The book may be nil.
func (b *Book) Reset() {
	if b != nil {
		b.drawn, b.promised = nil, nil
	}
}

// Expected returns what a node that is starting will report for itself. Of several types it takes the least.
func (b *Book) Expected(node *corev1.Node) (expected []*storagev1.CSIStorageCapacity) {
	for _, s := range b.supplies {
		if own := b.ownOf(s, node); own != nil && s.own[node.Name] == nil {
			expected = append(expected, own)
		}
	}
	return expected
}

func (b *Book) ownOf(s *supply, node *corev1.Node) (least *storagev1.CSIStorageCapacity) {
	if own := s.own[node.Name]; own != nil || len(s.fresh) == 0 {
		return own
	}
	for _, instanceType := range b.cluster.Starting(node) {
		fresh := s.fresh[kind{kindOf(node).pool, instanceType}]
		if fresh == nil {
			return nil
		}
		if least == nil || largest(fresh).Cmp(*largest(least)) < 0 {
			least = fresh
		}
	}
	return least
}

func (b *Book) needOf(claim *corev1.PersistentVolumeClaim) (need, bool) {
	if claim == nil || claim.Spec.VolumeName != "" {
		return need{}, false
	}
	n := need{
		claim: types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name},
		class: storagehelpers.GetPersistentVolumeClaimClass(claim), size: claim.Spec.Resources.Requests.Storage().Value(),
	}
	return n, b.supplies[n.class] != nil
}

func (b *Book) needsOf(pod *corev1.Pod) (needs []need) {
	for i := 0; len(b.supplies) > 0 && i < len(pod.Spec.Volumes); i++ {
		if name := workloads.VolumeClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			claim, _ := b.reports.Get(pod.Namespace, name)
			if n, isNeeded := b.needOf(claim); isNeeded {
				needs = append(needs, n)
			}
		}
	}
	return needs
}

// holds reports whether a volume fits beside others. A total that could not hold it alone is no limit, since the
// filter has accepted the volume by the largest size.
func holds(capacity *storagev1.CSIStorageCapacity, others, size int64) bool {
	total := ptr.Deref(capacity.Capacity, resource.Quantity{})
	return largest(capacity).Value() >= size && (total.Value() < size || total.Value()-others >= size)
}

// Fits reports whether the volumes of a pod that the filter has accepted fit beside those that are promised
// to the other pods of its node, and to the pods of other nodes.
func (b *Book) Fits(pod *corev1.Pod, node *corev1.Node, beside iter.Seq[*corev1.Pod]) bool {
	needs := b.needsOf(pod)
	if len(needs) == 0 {
		return true
	}
	b.takeHeld()
	counted, taken := map[types.NamespacedName]bool{}, map[*storagev1.CSIStorageCapacity]int64{}
	for _, n := range needs {
		// What the claim has drawn for another pod, or for this one elsewhere, is not in its way.
		if earlier := b.drawn[n.claim]; !counted[n.claim] {
			counted[n.claim], taken[earlier.from] = true, taken[earlier.from]-earlier.size
		}
	}
	for other := range beside {
		for _, n := range b.needsOf(other) {
			if !counted[n.claim] && b.drawn[n.claim].from == nil {
				counted[n.claim] = true
				taken[b.ownOf(b.supplies[n.class], node)] += n.size
			}
		}
	}
	for _, n := range needs {
		from, _ := b.sourceOf(n, node, taken)
		if from == nil {
			return false
		}
		taken[from] += n.size
	}
	return true
}

// sourceOf returns a report that has room for a volume, with so much more taken than is promised.
func (b *Book) sourceOf(
	n need, node *corev1.Node, taken map[*storagev1.CSIStorageCapacity]int64,
) (_ *storagev1.CSIStorageCapacity, isShared bool) {
	s := b.supplies[n.class]
	if own := b.ownOf(s, node); own != nil && holds(own, taken[own], n.size) {
		return own, false
	}
	for _, r := range s.shared {
		if r.reach.Matches(labels.Set(node.Labels)) && holds(r.CSIStorageCapacity, b.promised[r.CSIStorageCapacity]+taken[r.CSIStorageCapacity], n.size) {
			return r.CSIStorageCapacity, true
		}
	}
	return nil, false
}

// Take promises a pod's volumes the capacity that Fits has found. That of a node's own disks is read off its pods.
func (b *Book) Take(pod *corev1.Pod, node *corev1.Node) {
	for _, n := range b.needsOf(pod) {
		b.takeHeld()
		earlier := b.drawn[n.claim]
		b.promised[earlier.from] -= earlier.size
		delete(b.drawn, n.claim)
		if from, isShared := b.sourceOf(n, node, nil); isShared {
			b.drawn[n.claim] = draw{from, n.size}
			b.promised[from] += n.size
		}
	}
}

// takeHeld counts, once, the pods that had their nodes before the plan and have no volumes yet.
func (b *Book) takeHeld() {
	if b.drawn != nil {
		return
	}
	b.drawn, b.promised = map[types.NamespacedName]draw{}, map[*storagev1.CSIStorageCapacity]int64{}
	for node, pods := range b.cluster.Nodes {
		for pod := range pods {
			b.Take(pod, node)
		}
	}
}

// IsPerNode reports whether a pod will have a volume made from what its node reports for itself.
func (b *Book) IsPerNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(b.needsOf(pod), func(n need) bool { return len(b.supplies[n.class].own) > 0 })
}

// LabelTests returns the tests of a new node's labels that decide whether there is capacity for a claim, which may be nil.
func (b *Book) LabelTests(claim *corev1.PersistentVolumeClaim) (tests []corev1.NodeSelectorRequirement) {
	n, isNeeded := b.needOf(claim)
	if !isNeeded {
		return nil
	}
	s := b.supplies[n.class]
	if len(s.own) > 0 {
		tests = append(tests, corev1.NodeSelectorRequirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists})
	}
	for _, r := range s.shared {
		tests = append(tests, nodeselect.OfStorageCapacity(r.CSIStorageCapacity)...)
	}
	return tests
}

// Describe says what a claim needs and what there is, or returns "" if its driver reports no capacity.
func (b *Book) Describe(claim *corev1.PersistentVolumeClaim) string {
	n, isNeeded := b.needOf(claim)
	if !isNeeded {
		return ""
	}
	s := b.supplies[n.class]
	subject := fmt.Sprintf("claim %s needs %s of StorageClass %s, whose driver reports ",
		claim.Name, claim.Spec.Resources.Requests.Storage(), n.class)
	var amounts []string
	if len(s.own) > 0 {
		for k, fresh := range s.fresh {
			amounts = append(amounts, fmt.Sprintf("%s on a new %s of NodePool %s", largest(fresh), k.instanceType, k.pool))
		}
		slices.Sort(amounts)
		return subject + "its capacity for each node, so it is known only for a type that the pool runs: " +
			cmp.Or(printing.Some(amounts, few), "there is none")
	}
	for _, r := range s.shared {
		amount := fmt.Sprintf("%s for %s", largest(r.CSIStorageCapacity), cmp.Or(r.reach.String(), "all nodes"))
		if promised := b.promised[r.CSIStorageCapacity]; promised > 0 {
			amount += fmt.Sprintf(" with %s promised to other pods", resource.NewQuantity(promised, resource.BinarySI))
		}
		amounts = append(amounts, amount)
	}
	return subject + cmp.Or(printing.Some(amounts, few), "no capacity at all")
}

// few is how many reports a message names.
const few = 4
