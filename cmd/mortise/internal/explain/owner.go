package explain

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

var errNoWorkload = errors.New("name a pod, a workload such as a deployment, a node, a nodepool or a namespace")

// owner is what every kind of workload has in common.
type owner struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Status                       struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// owners finds objects of any kind, custom ones too, in one namespace.
type owners struct {
	mapper    meta.RESTMapper
	client    dynamic.Interface
	namespace string
	// controllers remembers each object's controller, which is nil if it has none.
	controllers map[types.UID]*metav1.OwnerReference
}

func (e Explainer) newOwners(namespace string) (*owners, error) {
	client, err := dynamic.NewForConfig(e.Client.Config)
	if err != nil {
		return nil, err
	}
	discovery := memory.NewMemCacheClient(e.Client.Kube.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	return &owners{mapper: mapper, client: client, namespace: namespace, controllers: map[types.UID]*metav1.OwnerReference{}}, nil
}

// find takes a kind as kubectl does: deployment, deploy or deployments.apps.
func (o *owners) find(ctx context.Context, resource, name string) (*owner, error) {
	kind, err := o.mapper.KindFor(schema.ParseGroupResource(strings.ToLower(resource)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the cluster has no kind %q: %w", resource, errNoWorkload)
	}
	if err != nil {
		return nil, err
	}
	return o.get(ctx, kind, name)
}

func (o *owners) get(ctx context.Context, kind schema.GroupVersionKind, name string) (*owner, error) {
	mapping, err := o.mapper.RESTMapping(kind.GroupKind())
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, fmt.Errorf("cannot explain a %s: %w", kind.Kind, errNoWorkload)
	}
	object, err := o.client.Resource(mapping.Resource).Namespace(o.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, inNamespace(err, o.namespace)
	}
	found := &owner{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, found); err != nil {
		// A custom kind's status may have any shape.
		*found = owner{}
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &found.PartialObjectMetadata)
		return found, err
	}
	return found, nil
}

func inNamespace(err error, namespace string) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w in the namespace %s", err, namespace)
	}
	return err
}

// controls reports whether an object is the controller that a reference names, or that one's, and so on.
func (o *owners) controls(ctx context.Context, target types.UID, reference *metav1.OwnerReference) (bool, error) {
	// The bound also ends a cycle of references.
	const deepest = 5
	for depth := 0; reference != nil && depth < deepest; depth++ {
		if reference.UID == target {
			return true, nil
		}
		next, known := o.controllers[reference.UID]
		if !known {
			object, err := o.get(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), reference.Name)
			// Another workload's owner may be gone, or not ours to read.
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) && !errors.Is(err, errNoWorkload) {
				return false, err
			}
			if err == nil {
				next = metav1.GetControllerOfNoCopy(object)
			}
			o.controllers[reference.UID] = next
		}
		reference = next
	}
	return false, nil
}
