package simulation

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/prepaid"
)

// informer never runs: each change is in its store, and has reached every handler, by the time that show returns.
type informer[T any] struct {
	toolscache.SharedIndexInformer
	handlers []toolscache.ResourceEventHandler
}

func newInformer[T any, P objectPointer[T]]() *informer[T] {
	indexers := toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}
	return &informer[T]{SharedIndexInformer: toolscache.NewSharedIndexInformer(nil, P(new(T)), 0, indexers)}
}

// AddEventHandler implements an informer.
func (i *informer[T]) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers = append(i.handlers, handler)
	return i, nil
}

// show takes a nil before for a new object, and a nil after for one that has gone.
func (i *informer[T]) show(before, after *T) {
	// A store fails only on what has no key.
	if after == nil {
		_ = i.GetStore().Delete(before)
	} else {
		_ = i.GetStore().Update(after)
	}
	for _, handler := range i.handlers {
		switch {
		case before == nil:
			handler.OnAdd(after, false)
		case after == nil:
			handler.OnDelete(before)
		default:
			handler.OnUpdate(before, after)
		}
	}
}

// watches are one program's informers.
type watches struct {
	informers informers.SharedInformerFactory
	own       mortiseinformers.SharedInformerFactory
	optional  map[schema.GroupVersionResource]toolscache.SharedIndexInformer
}

func newWatches(kube kubernetes.Interface) watches {
	return watches{
		informers.NewSharedInformerFactory(kube, 0), mortiseinformers.NewSharedInformerFactory(nil, 0),
		map[schema.GroupVersionResource]toolscache.SharedIndexInformer{},
	}
}

// adopt puts an informer in the place of the one that would be built.
func (w *watches) adopt(resource schema.GroupVersionResource, kind runtime.Object, given toolscache.SharedIndexInformer) {
	switch {
	case resource.Group == v1alpha1.GroupName && resource != prepaid.Resource.GroupVersionResource:
		w.own.InformerFor(kind, func(clientset.Interface, time.Duration) toolscache.SharedIndexInformer { return given })
	case scheme.Scheme.IsGroupRegistered(resource.Group):
		w.informers.InformerFor(kind, func(kubernetes.Interface, time.Duration) toolscache.SharedIndexInformer { return given })
	default:
		w.optional[resource] = given
	}
}
