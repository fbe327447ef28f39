// Package apply sends manifests to an API server, as kubectl apply --server-side does.
package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	mortisescheme "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/scheme"
)

// Applier creates or updates objects of any kind. Unknown fields are errors. Once it has applied a
// CustomResourceDefinition, its kind is served.
type Applier struct {
	client dynamic.Interface
	mapper *restmapper.DeferredDiscoveryRESTMapper
	dryRun []string
}

// New returns an Applier for a cluster.
func New(config *rest.Config) (*Applier, error) {
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Applier{client: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}, nil
}

// DryRun returns an Applier whose objects are admitted and validated, and not stored.
func (a *Applier) DryRun() *Applier {
	return &Applier{client: a.client, mapper: a.mapper, dryRun: []string{metav1.DryRunAll}}
}

// YAML applies each document in turn, and stops at the first that is refused.
func (a *Applier) YAML(ctx context.Context, documents string) error {
	objects, err := Decode(documents)
	if err != nil {
		return err
	}
	return a.Objects(ctx, objects...)
}

// Decode splits YAML into objects.
func Decode(documents string) ([]runtime.Object, error) {
	var objects []runtime.Object
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("reading object %d: %w", len(objects)+1, err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// Objects applies built-in objects or Mortise's. Their status is left out.
func (a *Applier) Objects(ctx context.Context, objects ...runtime.Object) error {
	for _, typed := range objects {
		object, err := toUnstructured(typed)
		if err != nil {
			return err
		}
		if err := a.apply(ctx, object); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Delete deletes objects by kind and name, without waiting for them to go.
func (a *Applier) Delete(ctx context.Context, objects ...runtime.Object) error {
	for _, typed := range objects {
		object, err := toUnstructured(typed)
		if err != nil {
			return err
		}
		resource, err := a.resource(object)
		if err == nil {
			err = resource.Delete(ctx, object.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		}
		if err != nil {
			return fmt.Errorf("deleting %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (a *Applier) apply(ctx context.Context, object *unstructured.Unstructured) error {
	resource, err := a.resource(object)
	if err != nil {
		return err
	}
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	body, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = resource.Patch(ctx, object.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		FieldManager:    "mortise-sandbox",
		Force:           new(true),
		DryRun:          a.dryRun,
		FieldValidation: metav1.FieldValidationStrict,
	})
	if err != nil || a.dryRun != nil || object.GetKind() != "CustomResourceDefinition" {
		return err
	}
	return a.awaitKind(ctx, object)
}

// awaitKind waits for the API server's controllers, which serve a kind some time after its definition is stored.
func (a *Applier) awaitKind(ctx context.Context, object *unstructured.Unstructured) error {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &definition); err != nil {
		return err
	}
	spec := definition.Spec
	for _, version := range spec.Versions {
		kind := schema.GroupVersionKind{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind}
		var cause error
		if version.Served && wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			_, cause = a.mapping(kind)
			return cause == nil, nil
		}) != nil {
			return fmt.Errorf("waiting for it to be served: %w", cause)
		}
	}
	return nil
}

func (a *Applier) mapping(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		a.mapper.Reset()
		return a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	return mapping, err
}

func (a *Applier) resource(object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	mapping, err := a.mapping(object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	resource := a.client.Resource(mapping.Resource)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return resource, nil
	}
	if object.GetNamespace() == "" {
		return resource.Namespace(metav1.NamespaceDefault), nil
	}
	return resource.Namespace(object.GetNamespace()), nil
}

func toUnstructured(typed runtime.Object) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(typed)
	if err != nil {
		kinds, _, err = mortisescheme.Scheme.ObjectKinds(typed)
	}
	if err != nil {
		return nil, err
	}
	// By way of JSON, because the unstructured converter passes over a number's own marshaller, such as a Price's.
	text, err := utiljson.Marshal(typed)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(text, &object.Object); err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(kinds[0])
	return object, nil
}
