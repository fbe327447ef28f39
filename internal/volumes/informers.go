// Package volumes tells a plan of storage that does not exist yet: the claims of a StatefulSet's pods to come, the
// capacity that a new node will report, and what the plan's own volumes will take.
package volumes

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/informers/storage"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
)

// Foreseeing returns a factory for the scheduler's filters. It finds by name the claims that StatefulSets are about to
// create, and lists the capacity that expected returns beside the real. Call it before the informers start.
func Foreseeing(live informers.SharedInformerFactory, expected func() []*storagev1.CSIStorageCapacity) informers.SharedInformerFactory {
	return factory{live, NewClaims(live), expected}
}

// Each of the following types passes one method on to the next.

type factory struct {
	informers.SharedInformerFactory
	claims   Claims
	expected func() []*storagev1.CSIStorageCapacity
}

func (f factory) Core() core.Interface { return coreGroup{f.SharedInformerFactory.Core(), f} }
func (f factory) Storage() storage.Interface {
	return storageGroup{f.SharedInformerFactory.Storage(), f}
}

type coreGroup struct {
	core.Interface
	factory factory
}

func (g coreGroup) V1() coreinformers.Interface { return coreV1{g.Interface.V1(), g.factory} }

type coreV1 struct {
	coreinformers.Interface
	factory factory
}

func (v coreV1) PersistentVolumeClaims() coreinformers.TypedPersistentVolumeClaimInformer {
	return claimInformer{v.Interface.PersistentVolumeClaims(), v.factory.claims}
}

type claimInformer struct {
	coreinformers.TypedPersistentVolumeClaimInformer
	claims Claims
}

func (i claimInformer) Informer() cache.SharedIndexInformer {
	return claimSource{i.TypedPersistentVolumeClaimInformer.Informer(), i.claims}
}

func (i claimInformer) Lister() corelisters.PersistentVolumeClaimLister {
	return corelisters.NewPersistentVolumeClaimLister(i.Informer().GetIndexer())
}

type claimSource struct {
	cache.SharedIndexInformer
	claims Claims
}

func (s claimSource) GetIndexer() cache.Indexer {
	return claimIndexer{s.SharedIndexInformer.GetIndexer(), s.claims}
}

type claimIndexer struct {
	cache.Indexer
	claims Claims
}

func (i claimIndexer) GetByKey(key string) (any, bool, error) {
	item, exists, err := i.Indexer.GetByKey(key)
	if exists || err != nil {
		return item, exists, err
	}
	name, err := cache.ParseObjectName(key)
	claim := i.claims.foresee(name)
	return claim, claim != nil, err
}

type storageGroup struct {
	storage.Interface
	factory factory
}

func (g storageGroup) V1() storageinformers.Interface { return storageV1{g.Interface.V1(), g.factory} }

type storageV1 struct {
	storageinformers.Interface
	factory factory
}

func (v storageV1) CSIStorageCapacities() storageinformers.TypedCSIStorageCapacityInformer {
	return capacityInformer{v.Interface.CSIStorageCapacities(), v.factory}
}

type capacityInformer struct {
	storageinformers.TypedCSIStorageCapacityInformer
	factory factory
}

func (i capacityInformer) Lister() storagelisters.CSIStorageCapacityLister {
	return capacityLister{i.TypedCSIStorageCapacityInformer.Lister(), i.factory}
}

type capacityLister struct {
	storagelisters.CSIStorageCapacityLister
	factory factory
}

func (l capacityLister) List(selector labels.Selector) ([]*storagev1.CSIStorageCapacity, error) {
	reported, err := l.CSIStorageCapacityLister.List(selector)
	return slices.Concat(reported, l.factory.expected()), err
}
