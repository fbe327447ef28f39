// Package kube is the launcher's view of the Kubernetes cluster, and its writes to it.
package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

const (
	component = "mortise-launcher"

	byInstance = "instance"
	byClaim    = "claim"
	byClass    = "class"
	byNode     = "node"
	byType     = "type"

	// rememberedWrites must exceed the writes that the informers can lag behind.
	rememberedWrites = 20000
)

// Cluster holds the clients and caches. Its claims and nodes reflect the
// launcher's own writes at once, so no step is taken twice on a stale copy.
type Cluster struct {
	Kube    kubernetes.Interface
	Mortise clientset.Interface
	Events  record.EventRecorder
	History *history.Recorder

	Claims, Classes, Pools, Slices                    cache.SharedIndexInformer
	Nodes, Pods, DaemonSets, Budgets, CSINodes, Disks cache.SharedIndexInformer

	Controllers  workloads.Controllers
	Pacer        *handover.Pacer
	Volumes      corelisters.PersistentVolumeLister
	VolumeClaims corelisters.PersistentVolumeClaimLister

	DeviceClasses  resourcelisters.DeviceClassLister
	ResourceSlices cache.SharedIndexInformer

	services         cache.SharedIndexInformer
	metadata         metadata.Interface
	kubeInformers    informers.SharedInformerFactory
	mortiseInformers mortiseinformers.SharedInformerFactory
	claims, nodes    cache.MutationCache
}

// New prepares the caches. Register handlers, then call Start.
func New(ctx context.Context, config *rest.Config) (*Cluster, error) {
	builtIn := rest.CopyConfig(config)
	builtIn.ContentType = runtime.ContentTypeProtobuf
	kube, kubeErr := kubernetes.NewForConfig(builtIn)
	mortise, mortiseErr := clientset.NewForConfig(config)
	partial, metadataErr := metadata.NewForConfig(config)
	if err := errors.Join(kubeErr, mortiseErr, metadataErr); err != nil {
		return nil, fmt.Errorf("making Kubernetes clients: %w", err)
	}
	return NewForClients(ctx, kube, mortise, partial)
}

// NewForClients is New for clients that exist.
func NewForClients(ctx context.Context, kube kubernetes.Interface, mortise clientset.Interface, partial metadata.Interface) (*Cluster, error) {
	c := &Cluster{Kube: kube, Mortise: mortise, metadata: partial}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Kube.CoreV1().Events("")})
	c.Events = broadcaster.NewRecorder(scheme, corev1.EventSource{Component: component})

	c.kubeInformers = informers.NewSharedInformerFactoryWithOptions(c.Kube, 0,
		informers.WithTweakListOptions(readLatest), informers.WithTransform(trim))
	c.mortiseInformers = mortiseinformers.NewSharedInformerFactoryWithOptions(c.Mortise, 0,
		mortiseinformers.WithTweakListOptions(readLatest), mortiseinformers.WithTransform(trim))
	ours := c.mortiseInformers.Mortise().V1alpha1()
	c.Claims, c.Classes = ours.NodeClaims().Informer(), ours.EC2NodeClasses().Informer()
	c.Pools, c.Slices = ours.NodePools().Informer(), ours.CatalogSlices().Informer()
	c.Nodes, c.Pods = c.kubeInformers.Core().V1().Nodes().Informer(), c.kubeInformers.Core().V1().Pods().Informer()
	c.services = c.kubeInformers.Core().V1().Services().Informer()
	c.DaemonSets = c.kubeInformers.Apps().V1().DaemonSets().Informer()
	c.Budgets = c.kubeInformers.Policy().V1().PodDisruptionBudgets().Informer()
	c.CSINodes = c.kubeInformers.Storage().V1().CSINodes().Informer()
	c.Disks = c.kubeInformers.Storage().V1().VolumeAttachments().Informer()

	c.Volumes, c.VolumeClaims = c.kubeInformers.Core().V1().PersistentVolumes().Lister(), c.kubeInformers.Core().V1().PersistentVolumeClaims().Lister()
	c.DeviceClasses = c.kubeInformers.Resource().V1().DeviceClasses().Lister()
	c.ResourceSlices = c.kubeInformers.Resource().V1().ResourceSlices().Informer()
	c.Controllers = workloads.NewControllers(c.kubeInformers)
	c.History = history.NewRecorder(c.Kube, c.Controllers, component, metrics.LauncherEvictions)

	c.claims, c.nodes = newMutationCache(ctx, c.Claims), newMutationCache(ctx, c.Nodes)
	var err error
	c.Pacer, err = handover.NewPacer(c.Kube, c.kubeInformers, clock.RealClock{})
	return c, errors.Join(err,
		index(c.Claims, byInstance, func(claim *v1alpha1.NodeClaim) string { return claim.Status.InstanceID }),
		index(c.Claims, byClass, func(claim *v1alpha1.NodeClaim) string { return claim.Spec.NodeClass }),
		index(c.Slices, byClass, func(slice *v1alpha1.CatalogSlice) string { return slice.Spec.NodeClass }),
		index(c.Pools, byClass, func(pool *v1alpha1.NodePool) string { return pool.Spec.Template.Spec.NodeClassRef.Name }),
		index(c.services, byType, func(service *corev1.Service) string { return string(service.Spec.Type) }),
		index(c.Nodes, byInstance, InstanceID),
		index(c.Nodes, byClaim, func(node *corev1.Node) string { return node.Labels[v1alpha1.LabelNodeClaim] }),
		index(c.Pods, byAwaitedNode, awaitedNode),
		index(c.Pods, byNode, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		index(c.ResourceSlices, byNode, func(slice *resourcev1.ResourceSlice) string { return ptr.Deref(slice.Spec.NodeName, "") }),
		index(c.Disks, byNode, func(disk *storagev1.VolumeAttachment) string { return disk.Spec.NodeName }),
	)
}

// Start fills the caches, and begins to write the history.
func (c *Cluster) Start(ctx context.Context) error {
	go c.History.Run(ctx)
	c.kubeInformers.StartWithContext(ctx)
	c.mortiseInformers.StartWithContext(ctx)
	return errors.Join(c.kubeInformers.WaitForCacheSyncWithContext(ctx).Err, c.mortiseInformers.WaitForCacheSyncWithContext(ctx).Err)
}

// readLatest makes the first listing a consistent one. A lagging API server
// could otherwise hide a launch that the last leader recorded.
func readLatest(options *metav1.ListOptions) {
	if options.ResourceVersion == "0" {
		options.ResourceVersion = ""
	}
}

func newMutationCache(ctx context.Context, informer cache.SharedIndexInformer) cache.MutationCache {
	return cache.NewIntegerResourceVersionMutationCacheWithOptions(klog.FromContext(ctx), informer.GetStore(),
		cache.MutationCacheOptions{MaxCacheSize: rememberedWrites})
}

func index[T any](informer cache.SharedIndexInformer, name string, keyOf func(*T) string) error {
	return informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) {
		if key := keyOf(object.(*T)); key != "" {
			return []string{key}, nil
		}
		return nil, nil
	}})
}

// Watch calls changed for each change of an object. Before is nil for a new
// object, and after for one that is gone.
func Watch[T any](informer cache.SharedIndexInformer, changed func(before, after *T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(*T)) },
		UpdateFunc: func(before, after any) { changed(before.(*T), after.(*T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			if last, ok := object.(*T); ok {
				changed(last, nil)
			}
		},
	})
	return err
}

// InstanceID returns the id of a node's instance. Names get reused, and ids do not.
func InstanceID(node *corev1.Node) string {
	id := node.Spec.ProviderID
	if !strings.HasPrefix(id, "aws://") {
		return ""
	}
	return id[strings.LastIndex(id, "/")+1:]
}

// IsUninstalling reports whether the definition of NodeClaims is being deleted, which deletes them all.
func (c *Cluster) IsUninstalling(ctx context.Context) (bool, error) {
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	definition, err := c.metadata.Resource(definitions).Get(ctx, v1alpha1.Resource("nodeclaims").String(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading the definition of NodeClaims: %w", err)
	}
	return definition.DeletionTimestamp != nil, nil
}

// IgnoreGone drops the error that says that an object no longer exists.
func IgnoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
