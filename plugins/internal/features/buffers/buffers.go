// Package buffers keeps the headroom that CapacityBuffers ask for, as seats that any pod may take.
package buffers

import (
	"cmp"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Source is that of a buffer's stand-ins.
const Source demand.Source = "Headroom"

const indexSource = "source"

// Demand returns that of some stand-ins.
func Demand(standIns []*corev1.Pod) demand.List {
	if len(standIns) == 0 {
		return nil
	}
	return demand.List{{
		Key: snapshot.KeyOf(standIns[0]), Source: Source, Pods: standIns, Policy: demand.Policy{Buys: true, Yields: true},
	}}
}

// Feature is headroom in a live cluster.
type Feature struct {
	cache   *cache.Cache
	client  *optional.Client
	sources map[string]toolscache.SharedIndexInformer
	// Informer is for the caller to run.
	Informer *optional.Informer

	// buffers are those of the last snapshot, sorted by namespace and name.
	buffers []*buffer
}

// buffer is a CapacityBuffer with the pods that it keeps room for.
type buffer struct {
	*headroom.CapacityBuffer
	demand  demand.List
	problem *headroom.SpecProblem
	// setup is the snapshot's when those were worked out. written is when its status last was.
	setup   int64
	written time.Time
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache, api optional.Server) (*Feature, error) {
	client, informer, err := api.Watch(headroom.Resource)
	if err != nil {
		return nil, err
	}
	core, apps := c.Informers.Core().V1(), c.Informers.Apps().V1()
	f := &Feature{cache: c, client: client, Informer: informer, sources: map[string]toolscache.SharedIndexInformer{
		"PodTemplate": core.PodTemplates().Informer(), "ReplicationController": core.ReplicationControllers().Informer(),
		"Deployment": apps.Deployments().Informer(), "ReplicaSet": apps.ReplicaSets().Informer(),
		"StatefulSet": apps.StatefulSets().Informer(), "Job": c.Informers.Batch().V1().Jobs().Informer(),
	}}
	return f, errors.Join(
		f.Informer.AddIndexers(toolscache.Indexers{indexSource: func(object any) ([]string, error) {
			b := object.(*headroom.CapacityBuffer)
			return []string{b.Namespace + "/" + b.SourceName()}, nil
		}}),
		cache.OnRedefinition[headroom.CapacityBuffer](f.Informer, c.SetupChanged),
		watchSource[corev1.PodTemplate](f, "PodTemplate"), watchSource[corev1.ReplicationController](f, "ReplicationController"),
		watchSource[appsv1.Deployment](f, "Deployment"), watchSource[appsv1.ReplicaSet](f, "ReplicaSet"),
		watchSource[appsv1.StatefulSet](f, "StatefulSet"), watchSource[batchv1.Job](f, "Job"),
	)
}

// watchSource heeds a workload's status too, which changes when it gets pods to size the stand-ins by.
func watchSource[T any, P cache.ObjectPointer[T]](f *Feature, kind string) error {
	return cache.OnChange[T, P](f.sources[kind], func(before, after *T) {
		changed := P(cmp.Or(after, before))
		// The only error is an unknown index.
		if naming, _ := f.Informer.GetIndexer().IndexKeys(indexSource, changed.GetNamespace()+"/"+changed.GetName()); len(naming) > 0 {
			f.cache.SetupChanged()
		}
	})
}

// Demand provides the buffers' stand-ins.
func (f *Feature) Demand(all *demand.Collection) {
	known, store := f.buffers, f.Informer.GetStore()
	f.buffers = nil
	for _, name := range slices.Sorted(slices.Values(store.ListKeys())) {
		item, _, _ := store.GetByKey(name)
		latest, exists := item.(*headroom.CapacityBuffer)
		if !exists || latest.DeletionTimestamp != nil {
			continue
		}
		b := &buffer{}
		if i := slices.IndexFunc(known, func(b *buffer) bool { return b.UID == latest.UID }); i >= 0 {
			b = known[i]
		}
		if b.CapacityBuffer == nil || b.Generation != latest.Generation || b.setup != all.Version.Setup {
			standIns, problem := latest.StandIns(f.namespace(latest.Namespace))
			b.demand, b.problem, b.setup = Demand(standIns), problem, all.Version.Setup
		}
		b.CapacityBuffer, f.buffers, all.List = latest, append(f.buffers, b), append(all.List, b.demand...)
	}
}

func (f *Feature) namespace(namespace string) headroom.Namespace {
	return headroom.Namespace{
		Find: func(kind, name string) runtime.Object {
			item, _, _ := f.sources[kind].GetStore().GetByKey(namespace + "/" + name)
			object, _ := item.(runtime.Object)
			return object
		},
		Pods: func(selector labels.Selector) []*corev1.Pod {
			// A lister only fails on a bad selector.
			pods, _ := f.cache.Informers.Core().V1().Pods().Lister().Pods(namespace).List(selector)
			return pods
		},
		Admit: func(pod *corev1.Pod) (*corev1.Pod, error) {
			if rules, _ := admission.Validate(pod, nil); len(rules) > 0 {
				return nil, rules[0]
			}
			return admission.AdmitIn(f.cache.Informers, pod)
		},
	}
}
