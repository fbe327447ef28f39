// Package optional reads the resources of other projects, whose CustomResourceDefinitions a cluster may lack.
package optional

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// installPoll is how often a missing resource is looked for.
const installPoll = 5 * time.Second

// Resource names a resource and its Go types.
type Resource struct {
	schema.GroupVersionResource
	Object, List runtime.Object
}

// Client reads and writes one resource.
type Client struct {
	rest.Interface
	*cache.ListWatch
	resource Resource
}

// Connect builds a client that lists one namespace, or all for "". It makes no request.
func (r Resource) Connect(config *rest.Config, namespace string) (*Client, error) {
	version, types := r.GroupVersion(), runtime.NewScheme()
	types.AddKnownTypes(version, r.Object, r.List)
	metav1.AddToGroupVersion(types, version)
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, ""
	config.NegotiatedSerializer = serializer.NewCodecFactory(types).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("building a client for %s: %w", r.GroupResource(), err)
	}
	return &Client{client, cache.NewListWatchFromClient(client, r.Resource, namespace, fields.Everything()), r}, nil
}

// IsAbsent reports whether an error says that there is no such resource to be read.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// Server is where the resources are watched.
type Server struct {
	*rest.Config
	// Informers, in a simulation, stand for those of some resources.
	Informers map[schema.GroupVersionResource]cache.SharedIndexInformer
}

// Watch returns a client for a resource in all namespaces, and an informer that has not started.
func (s Server) Watch(r Resource) (*Client, *Informer, error) {
	client, err := r.Connect(s.Config, metav1.NamespaceAll)
	if given := s.Informers[r.GroupVersionResource]; given != nil || err != nil {
		return client, &Informer{SharedIndexInformer: given}, err
	}
	return client, client.NewInformer(), nil
}

// Informer follows a resource from whenever it is installed.
type Informer struct {
	cache.SharedIndexInformer
	wasAbsent atomic.Bool
}

// NewInformer returns an informer that has not started.
func (c *Client) NewInformer() *Informer {
	i := &Informer{}
	list := func(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
		// The informer's own retries would log an error each.
		stopped := wait.PollUntilContextCancel(ctx, installPoll, true, func(ctx context.Context) (bool, error) {
			list, err = c.ListWithContext(ctx, options)
			if IsAbsent(err) && !i.wasAbsent.Swap(true) {
				klog.FromContext(ctx).Info("An optional resource is not available", "resource", c.resource.GroupResource(), "cause", err)
			}
			return !IsAbsent(err), nil
		})
		return list, cmp.Or(stopped, err)
	}
	i.SharedIndexInformer = cache.NewSharedIndexInformer(&cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: c.WatchWithContext},
		c.resource.Object, 0, cache.Indexers{})
	return i
}

// IsSettled reports whether the objects are known, or known not to exist.
func (i *Informer) IsSettled() bool { return i.HasSynced() || i.wasAbsent.Load() }
