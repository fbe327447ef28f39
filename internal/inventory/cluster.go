package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
)

// lister reads every object of one kind into its list.
type lister func(context.Context) error

func (c *Client) listers(o *Objects, namespace string) map[string]lister {
	core, apps, batch, storage, ours := c.Kube.CoreV1(), c.Kube.AppsV1(), c.Kube.BatchV1(), c.Kube.StorageV1(), c.Mortise.MortiseV1alpha1()
	devices := c.Kube.ResourceV1()
	return map[string]lister{
		"NodePool":              list(&o.Pools, ours.NodePools().List),
		"EC2NodeClass":          list(&o.Classes, ours.EC2NodeClasses().List),
		"NodeClaim":             list(&o.Claims, ours.NodeClaims().List),
		"CatalogSlice":          list(&o.Slices, ours.CatalogSlices().List),
		"Commitment":            unlessAbsent(list(&o.Commitments, ours.Commitments().List)),
		"Node":                  list(&o.Nodes, core.Nodes().List),
		"Pod":                   list(&o.Pods, core.Pods(namespace).List),
		"Namespace":             list(&o.Namespaces, core.Namespaces().List),
		"Service":               list(&o.Services, core.Services(namespace).List),
		"Deployment":            list(&o.Deployments, apps.Deployments(namespace).List),
		"ReplicaSet":            list(&o.ReplicaSets, apps.ReplicaSets(namespace).List),
		"StatefulSet":           list(&o.StatefulSets, apps.StatefulSets(namespace).List),
		"DaemonSet":             list(&o.DaemonSets, apps.DaemonSets(namespace).List),
		"ReplicationController": list(&o.ReplicationControllers, core.ReplicationControllers(namespace).List),
		"Job":                   list(&o.Jobs, batch.Jobs(namespace).List),
		"CronJob":               list(&o.CronJobs, batch.CronJobs(namespace).List),
		"PodDisruptionBudget":   list(&o.PodDisruptionBudgets, c.Kube.PolicyV1().PodDisruptionBudgets(namespace).List),
		"PodTemplate":           list(&o.PodTemplates, core.PodTemplates(namespace).List),
		headroom.Kind:           listOptional(&o.Buffers, headroom.Resource, c.Config, namespace),
		"PodGroup":              listOptional(&o.PodGroups, gang.Resource, c.Config, namespace),
		nativePodGroup:          listOptional(&o.NativePodGroups, gang.NativeResource, c.Config, namespace),
		provreq.Kind:            listOptional(&o.Requests, provreq.Resource, c.Config, namespace),
		"LimitRange":            list(&o.LimitRanges, core.LimitRanges(namespace).List),
		"ResourceQuota":         list(&o.ResourceQuotas, core.ResourceQuotas(namespace).List),
		"PriorityClass":         list(&o.PriorityClasses, c.Kube.SchedulingV1().PriorityClasses().List),
		"RuntimeClass":          list(&o.RuntimeClasses, c.Kube.NodeV1().RuntimeClasses().List),
		"PersistentVolume":      list(&o.Volumes, core.PersistentVolumes().List),
		"PersistentVolumeClaim": list(&o.VolumeClaims, core.PersistentVolumeClaims(namespace).List),
		"StorageClass":          list(&o.StorageClasses, storage.StorageClasses().List),
		"CSINode":               list(&o.CSINodes, storage.CSINodes().List),
		"CSIDriver":             list(&o.CSIDrivers, storage.CSIDrivers().List),
		"CSIStorageCapacity":    list(&o.StorageCapacities, storage.CSIStorageCapacities(namespace).List),
		"VolumeAttachment":      list(&o.VolumeAttachments, storage.VolumeAttachments().List),
		"DeviceClass":           unlessAbsent(list(&o.DeviceClasses, devices.DeviceClasses().List)),
		"ResourceSlice":         unlessAbsent(list(&o.ResourceSlices, devices.ResourceSlices().List)),
		"ResourceClaim":         unlessAbsent(list(&o.ResourceClaims, devices.ResourceClaims(namespace).List)),
		"ResourceClaimTemplate": unlessAbsent(list(&o.ResourceClaimTemplates, devices.ResourceClaimTemplates(namespace).List)),
	}
}

func list[T metav1.Object, List runtime.Object](into *[]T, page func(context.Context, metav1.ListOptions) (List, error)) lister {
	return func(ctx context.Context) error {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return page(ctx, options)
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			object := item.(T)
			object.SetManagedFields(nil)
			*into = append(*into, object)
			return nil
		})
		slices.SortFunc(*into, byName)
		return err
	}
}

// listOptional finds no objects, and no fault, where a resource is not installed.
func listOptional[T metav1.Object](into *[]T, resource optional.Resource, config *rest.Config, namespace string) lister {
	return func(ctx context.Context) error {
		client, err := resource.Connect(config, namespace)
		if err != nil {
			return err
		}
		return unlessAbsent(list(into, client.ListWithContext))(ctx)
	}
}

func unlessAbsent(read lister) lister {
	return func(ctx context.Context) error {
		if err := read(ctx); !optional.IsAbsent(err) {
			return err
		}
		return nil
	}
}

// Read lists some kinds, or all that Objects holds if none is named, in one
// namespace or in all for "". It never writes. With an error, it still returns
// the kinds that it could read. That error is NotFound without Mortise's CRDs.
func (c *Client) Read(ctx context.Context, namespace string, kinds ...string) (*Objects, error) {
	objects := &Objects{}
	listers := c.listers(objects, namespace)
	if len(kinds) == 0 {
		kinds = slices.Sorted(maps.Keys(listers))
	}
	errs := make([]error, len(kinds))
	var notInstalled error
	var reading sync.WaitGroup
	for i, kind := range kinds {
		reading.Go(func() { errs[i] = listers[kind](ctx) })
	}
	reading.Wait()
	for i, err := range errs {
		if apierrors.IsNotFound(err) {
			notInstalled = cmp.Or(notInstalled, fmt.Errorf("the cluster has no %s.mortise.dev, so Mortise is not installed there: %w", kinds[i], err))
		} else if err != nil {
			return objects, fmt.Errorf("listing %s objects: %w", kinds[i], err)
		}
	}
	return objects, notInstalled
}
