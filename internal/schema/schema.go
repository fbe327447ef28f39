// Package schema defaults and validates Mortise's objects as the API server
// would, from the same CustomResourceDefinitions.
package schema

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/manifests"
)

// Compiling a schema's rules takes tens of milliseconds, so each waits until it is needed.
var (
	nodePools   = sync.OnceValues(func() (*definition, error) { return load("nodepools") })
	nodeClasses = sync.OnceValues(func() (*definition, error) { return load("ec2nodeclasses") })
	commitments = sync.OnceValues(func() (*definition, error) { return load("commitments") })
)

// NodePool returns the NodePool that the API server would store for a document, if the scheduler would accept it too.
func NodePool(doc *manifest.Document) (*v1alpha1.NodePool, error) {
	pool, err := admit[v1alpha1.NodePool](doc, nodePools)
	if err != nil {
		return nil, err
	}
	faults := nodepool.Faults(pool, time.Now())
	for i, fault := range faults {
		faults[i] = doc.Errorf("%w", fault)
	}
	return pool, manifest.Join(faults)
}

// NodeClass returns the EC2NodeClass that the API server would store for a document.
func NodeClass(doc *manifest.Document) (*v1alpha1.EC2NodeClass, error) {
	return admit[v1alpha1.EC2NodeClass](doc, nodeClasses)
}

// Commitment returns the Commitment that the API server would store for a document.
func Commitment(doc *manifest.Document) (*v1alpha1.Commitment, error) {
	return admit[v1alpha1.Commitment](doc, commitments)
}

func admit[T any](doc *manifest.Document, definitionOf func() (*definition, error)) (*T, error) {
	if err := doc.DecodeStrict(new(T)); err != nil {
		return nil, err
	}
	d, err := definitionOf()
	if err != nil {
		return nil, err
	}
	// The API server's validators work on unstructured objects alone.
	var object unstructured.Unstructured
	if err := utiljson.Unmarshal(doc.JSON, &object.Object); err != nil {
		return nil, doc.Errorf("%w", err)
	}
	object.SetGroupVersionKind(doc.GroupVersionKind())
	object.SetNamespace("")
	delete(object.Object, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, d.structure)
	defaulting.Default(object.Object, d.structure)

	var errs []error
	for _, fault := range d.validate(&object) {
		errs = append(errs, doc.Errorf("%s", describe(fault)))
	}
	if len(errs) > 0 {
		return nil, manifest.Join(errs)
	}
	defaulted, err := json.Marshal(object.Object)
	if err != nil {
		return nil, doc.Errorf("%w", err)
	}
	typed := new(T)
	if err := json.Unmarshal(defaulted, typed); err != nil {
		return nil, doc.Errorf("%w", err)
	}
	return typed, nil
}

// describe leaves out what the API server's messages say twice.
func describe(fault *field.Error) string {
	if fault.Type != field.ErrorTypeInvalid {
		return fault.Error()
	}
	path, detail := fault.Field, strings.TrimPrefix(fault.Detail, fault.Field+" in body ")
	if path == "<nil>" {
		path = "metadata.name"
	}
	if text, ok := fault.BadValue.(string); ok && !slices.Contains([]string{"object", "array", "string"}, text) {
		return fmt.Sprintf("%s: %q: %s", path, text, detail)
	}
	return path + ": " + detail
}

type definition struct {
	structure *structuralschema.Structural
	shape     validation.SchemaValidator
	rules     *cel.Validator
}

func load(plural string) (*definition, error) {
	d, err := compile("base/crds/" + v1alpha1.GroupName + "_" + plural + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("loading the schema of %s: %w", plural, err)
	}
	return d, nil
}

func compile(path string) (*definition, error) {
	text, err := manifests.Files.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, err
	}
	var properties apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &properties, nil); err != nil {
		return nil, err
	}
	// Status is dropped on creation, so its rules need no compiling.
	delete(properties.Properties, "status")
	structure, err := structuralschema.NewStructural(&properties)
	if err != nil {
		return nil, err
	}
	shape, _, err := validation.NewSchemaValidator(&properties)
	if err != nil {
		return nil, err
	}
	return &definition{structure: structure, shape: shape, rules: cel.NewValidator(structure, true, celconfig.PerCallLimit)}, nil
}

func (d *definition) validate(object *unstructured.Unstructured) field.ErrorList {
	content := object.Object
	errs := apivalidation.ValidateObjectMetaAccessor(object, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, validation.ValidateCustomResource(nil, content, d.shape)...)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, d.structure, content)...)
	// The rules assume an object of the right shape.
	if len(errs) == 0 {
		errs, _ = d.rules.Validate(context.Background(), nil, d.structure, content, nil, celconfig.RuntimeCELCostBudget)
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}
