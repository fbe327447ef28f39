package stored_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/scheme"
	"github.com/mortise-autoscaler/mortise/test/stored"
)

// refused are the fields that the API server takes in no object.
var refused = []string{"EC2NodeClassSpec.ConnectionTracking", "EC2NodeClassSpec.CPUOptions", "EC2NodeClassSpec.Context"}

var apiPackage = reflect.TypeFor[v1alpha1.NodePool]().PkgPath()

// noteFields lists the fields of Mortise's structs that a value's type leads to, and marks those that the value sets.
func noteFields(value reflect.Value, isSet map[string]bool) {
	switch kind := value.Type(); kind.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		noteFields(reflect.Zero(kind.Elem()), isSet)
		if kind.Kind() != reflect.Pointer {
			for _, item := range value.Seq2() {
				noteFields(item, isSet)
			}
		} else if !value.IsNil() {
			noteFields(value.Elem(), isSet)
		}
	case reflect.Struct:
		if kind.PkgPath() != apiPackage {
			return
		}
		for field, member := range value.Fields() {
			name := kind.Name() + "." + field.Name
			isSet[name] = isSet[name] || !member.IsZero()
			noteFields(member, isSet)
		}
	}
}

func TestEveryFieldIsInAStoredObject(t *testing.T) {
	isSet := map[string]bool{}
	for name, kind := range scheme.Scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if !strings.HasSuffix(name, "List") {
			noteFields(reflect.Zero(kind), isSet)
		}
	}
	for _, document := range stored.Documents(t) {
		noteFields(reflect.ValueOf(stored.Decode(t, document)), isSet)
	}
	maps.DeleteFunc(isSet, func(_ string, set bool) bool { return set })
	if diff := cmp.Diff(slices.Sorted(slices.Values(refused)), slices.Sorted(maps.Keys(isSet))); diff != "" {
		t.Errorf("Add an object to testdata for each new field (+), and keep the list of refused ones true (-):\n%s", diff)
	}
}
