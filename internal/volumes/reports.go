package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Reports reads what CSI drivers say of their capacity.
type Reports struct {
	Claims
	capacities storagelisters.CSIStorageCapacityLister
	drivers    storagelisters.CSIDriverLister
	nodes      corelisters.NodeLister
}

// NewReports registers the informers that it needs.
func NewReports(factory informers.SharedInformerFactory) Reports {
	return Reports{
		Claims:     NewClaims(factory),
		capacities: factory.Storage().V1().CSIStorageCapacities().Lister(),
		drivers:    factory.Storage().V1().CSIDrivers().Lister(),
		nodes:      factory.Core().V1().Nodes().Lister(),
	}
}

// report is a CSIStorageCapacity that several nodes may draw on.
type report struct {
	*storagev1.CSIStorageCapacity
	reach labels.Selector
}

// supply is what the driver of one StorageClass reports.
type supply struct {
	shared []report
	// own has, by node, the reports that hold for that node alone.
	own map[string]*storagev1.CSIStorageCapacity
	// fresh has what a node of a kind reports before it has any volume.
	fresh map[kind]*storagev1.CSIStorageCapacity
}

// kind is the nodes that have the same disks and daemons.
type kind struct{ pool, instanceType string }

func kindOf(node *corev1.Node) kind {
	return kind{
		cmp.Or(node.Labels[v1alpha1.LabelNodePool], node.Labels[v1alpha1.LabelKarpenterNodePool]),
		node.Labels[corev1.LabelInstanceTypeStable],
	}
}

// supplies returns one for each StorageClass whose driver reports its capacity. Listing everything cannot fail.
func (r Reports) supplies(isStarting func(*corev1.Node) bool) map[string]*supply {
	all := map[string]*supply{}
	classes, _ := r.classes.List(labels.Everything())
	for _, class := range classes {
		if driver, err := r.drivers.Get(class.Provisioner); err == nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
			all[class.Name] = &supply{own: map[string]*storagev1.CSIStorageCapacity{}}
		}
	}
	if len(all) == 0 {
		return all
	}
	nodes, _ := r.nodes.List(labels.Everything())
	// Each driver has a label of its own for the node, whose value is the node's name.
	named := map[string]string{}
	for _, node := range nodes {
		named[node.Name], named[cmp.Or(node.Labels[corev1.LabelHostname], node.Name)] = node.Name, node.Name
	}
	capacities, _ := r.capacities.List(labels.Everything())
	slices.SortFunc(capacities, func(a, b *storagev1.CSIStorageCapacity) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, capacity := range capacities {
		if s := all[capacity.StorageClassName]; s != nil && capacity.NodeTopology != nil {
			s.add(capacity, named)
		}
	}
	for class, s := range all {
		if len(s.own) > 0 {
			s.learn(nodes, r.takenByNode(class), isStarting)
		}
	}
	return all
}

func (s *supply) add(capacity *storagev1.CSIStorageCapacity, nodeNamed map[string]string) {
	for _, value := range capacity.NodeTopology.MatchLabels {
		if node := nodeNamed[value]; node != "" {
			s.own[node] = capacity
			return
		}
	}
	// The scheduler, too, passes over a selector that it cannot read.
	if reach, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology); err == nil {
		s.shared = append(s.shared, report{capacity, reach})
	}
}

// takenByNode adds up the volumes of a class that have been made for each node.
func (r Reports) takenByNode(class string) map[string]int64 {
	taken := map[string]int64{}
	claims, _ := r.claims.List(labels.Everything())
	for _, claim := range claims {
		if claim.Spec.VolumeName != "" && storagehelpers.GetPersistentVolumeClaimClass(claim) == class {
			taken[claim.Annotations[storagehelpers.AnnSelectedNode]] += claim.Spec.Resources.Requests.Storage().Value()
		}
	}
	return taken
}

// learn takes each kind's newest node for its next. So if one has reported nothing in its time, no more are expected to.
func (s *supply) learn(nodes []*corev1.Node, taken map[string]int64, isStarting func(*corev1.Node) bool) {
	s.fresh = map[kind]*storagev1.CSIStorageCapacity{}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, node := range nodes {
		if kindOf(node).pool == "" {
			continue
		}
		if reported := s.own[node.Name]; reported != nil {
			s.fresh[kindOf(node)] = emptied(reported, taken[node.Name])
		} else if !isStarting(node) {
			delete(s.fresh, kindOf(node))
		}
	}
}

// emptied returns what a node would report without its volumes, as a report that reaches any node.
func emptied(reported *storagev1.CSIStorageCapacity, taken int64) *storagev1.CSIStorageCapacity {
	fresh := reported.DeepCopy()
	fresh.NodeTopology = &metav1.LabelSelector{}
	// A largest volume that is less than what is free is a rule of the driver. Any other only repeats what is free.
	if free, most := fresh.Capacity, fresh.MaximumVolumeSize; free != nil {
		if most != nil && most.Cmp(*free) >= 0 {
			fresh.MaximumVolumeSize = nil
		}
		free.Add(*resource.NewQuantity(taken, resource.BinarySI))
	}
	return fresh
}

// largest is the size of the largest volume that a report allows.
func largest(capacity *storagev1.CSIStorageCapacity) *resource.Quantity {
	return cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity, &resource.Quantity{})
}
