package filters

import (
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"
)

// LimitsPredictor returns the attach limits that a node's CSI drivers are expected
// to report, and whether every driver of the cluster counts as registered there.
type LimitsPredictor func(node string) (limits map[string]int32, hasAllDrivers bool)

// PredictedCSINodes fills in the drivers that have not registered on a node, for which upstream would apply no limit.
func PredictedCSINodes(factory informers.SharedInformerFactory, predict LimitsPredictor) fwk.CSIManager {
	return csiNodes{factory.Storage().V1().CSINodes().Lister(), factory.Storage().V1().CSIDrivers().Lister(), predict}
}

type csiNodes struct {
	registered storagelisters.CSINodeLister
	drivers    storagelisters.CSIDriverLister
	predict    LimitsPredictor
}

func (l csiNodes) CSINodes() fwk.CSINodeLister { return l }

func (l csiNodes) List() ([]*storagev1.CSINode, error) { return l.registered.List(labels.Everything()) }

func (l csiNodes) Get(name string) (*storagev1.CSINode, error) {
	registered, err := l.registered.Get(name)
	limits, hasAllDrivers := l.predict(name)
	if len(limits) == 0 && !hasAllDrivers {
		return registered, err
	}
	node := storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err == nil {
		node = *registered
	}
	drivers, err := l.drivers.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	expected := slices.Collect(maps.Keys(limits))
	for _, driver := range drivers {
		if hasAllDrivers {
			expected = append(expected, driver.Name)
		} else if ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) {
			// Its absence is meant to keep pods away.
			expected = slices.DeleteFunc(expected, func(name string) bool { return name == driver.Name })
		}
	}
	for _, name := range expected {
		if slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == name }) {
			continue
		}
		driver := storagev1.CSINodeDriver{Name: name}
		if limit, limited := limits[name]; limited {
			driver.Allocatable = &storagev1.VolumeNodeResources{Count: &limit}
		}
		node.Spec.Drivers = append(slices.Clip(node.Spec.Drivers), driver)
	}
	return &node, nil
}
