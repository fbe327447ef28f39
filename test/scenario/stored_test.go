package scenario

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/stored"
)

// Objects are compared unstructured, since a type would hide what it has lost.
func parseStored(t *testing.T, text []byte) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(text); err != nil {
		t.Fatal(err)
	}
	return object
}

func compareStored(t *testing.T, by string, want, got *unstructured.Unstructured) {
	t.Helper()
	for _, part := range []string{"spec", "status"} {
		if diff := cmp.Diff(want.Object[part], got.Object[part]); diff != "" {
			t.Errorf("%s changed the %s of %s %s:\n%s", by, part, want.GetKind(), want.GetName(), diff)
		}
	}
}

func TestStoredObjectsLoadWhole(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, NoLauncher: true})
	client, err := dynamic.NewForConfig(c.Config)
	c.Must(err)
	for _, document := range stored.Documents(t) {
		if document.GroupVersionKind().Group != v1alpha1.GroupName {
			continue
		}
		want := parseStored(t, document.JSON)
		rewritten, err := json.Marshal(stored.Decode(t, document))
		c.Must(err)
		compareStored(t, "The Go type", want, parseStored(t, rewritten))

		plural, _ := meta.UnsafeGuessKindToResource(document.GroupVersionKind())
		resource := client.Resource(plural)
		got, err := resource.Create(t.Context(), want, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		if status, has := want.Object["status"]; has && err == nil {
			got.Object["status"] = status
			got, err = resource.UpdateStatus(t.Context(), got, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
		}
		if err != nil {
			t.Errorf("The API server refuses %s: %v", document.Object(), err)
			continue
		}
		compareStored(t, "The API server", want, got)
	}
}
