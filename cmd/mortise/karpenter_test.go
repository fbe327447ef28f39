package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/commands"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/test/apply"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

// mortise runs a command that must succeed.
func mortise(t *testing.T, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if code := commands.Run(append([]string{"mortise"}, args...), strings.NewReader(stdin), &out, &errs); code != 0 {
		t.Fatalf("mortise %s exits with %d:\n%s%s", args, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// objectsOf is unstructured, since the table names fields by their paths.
func objectsOf(t *testing.T, documents, kind string) (objects []*unstructured.Unstructured) {
	t.Helper()
	all, err := apply.Decode(documents)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range all {
		if object := object.(*unstructured.Unstructured); object.GetKind() == kind {
			objects = append(objects, object)
		}
	}
	return objects
}

// specValues returns every value at a path under the specs, looking into each item of a list.
func specValues(objects []*unstructured.Unstructured, path string) (values []any) {
	var walk func(value any, path []string)
	walk = func(value any, path []string) {
		if list, ok := value.([]any); ok {
			for _, item := range list {
				walk(item, path)
			}
		} else if fields, ok := value.(map[string]any); ok && len(path) > 0 {
			walk(fields[path[0]], path[1:])
		} else if value != nil {
			values = append(values, value)
		}
	}
	for _, object := range objects {
		walk(object.Object["spec"], strings.Split(path, "."))
	}
	return values
}

func TestKarpentersFieldsHaveTheStatesInTheTable(t *testing.T) {
	theirs := manual.Read(t, "cmd/mortise/testdata/karpenter.yaml")
	ours, notes := mortise(t, theirs, "convert", "-f", "-")
	for _, kind := range manual.KarpenterKinds {
		before, after := objectsOf(t, theirs, kind), objectsOf(t, ours, kind)
		for path, want := range manual.KarpenterStates(t, kind) {
			was, is := specValues(before, path), specValues(after, path)
			if kind == "NodeOverlay" {
				is = specValues(objectsOf(t, ours, "EC2NodeClass"), "overlays."+path)
			}
			top, _, _ := strings.Cut(path, ".")
			got := "Rewritten"
			switch {
			case len(was) == 0:
				t.Errorf("No %s of testdata/karpenter.yaml sets %s", kind, path)
				continue
			case reflect.DeepEqual(before, after):
				got = "Shared"
			case len(is) == 0 && strings.Contains(notes, top):
				got = "Dropped"
			case len(is) == 0:
				got = "lost with no note"
			case !slices.ContainsFunc(was, func(value any) bool { return !strings.Contains(fmt.Sprint(is), fmt.Sprint(value)) }):
				got = "Kept"
			}
			if got != want {
				t.Errorf("%s %s is %s (%v becomes %v), and %s says %s", kind, path, got, was, is, manual.KarpenterPage, want)
			}
		}
	}
}

func TestKarpentersLabelsHaveTheStatesInTheTable(t *testing.T) {
	set := nodepool.Labels(&v1alpha1.NodePool{})
	maps.Copy(set, nodepool.OfferingLabels(v1alpha1.Offering{ZoneID: "use1-az1", ReservationID: "cr-1"}))
	profile, err := instance.NewProfile(&v1alpha1.EC2NodeClassSpec{})
	if err != nil {
		t.Fatal(err)
	}
	for _, instanceType := range profile.InGroup(&v1alpha1.PlacementGroup{ID: "pg-1"}).Offline(instance.Builtin(), "us-east-1", []string{"us-east-1a"}) {
		maps.Copy(set, instanceType.Labels)
	}
	for label, state := range manual.KarpenterStates(t, "Labels") {
		if _, isSet := set[label]; state != map[bool]string{true: "Set", false: "Not set"}[isSet] {
			t.Errorf("%s says that %s is %q; nodes get it: %t", manual.KarpenterPage, label, state, isSet)
		}
	}
}

// oversized is a node of Karpenter's that a repack replaces, unless an annotation of the node or its pod protects it.
const oversized = `
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {template: {spec: {nodeClassRef: {name: default},
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.2xlarge]}]}}}}
---
apiVersion: v1
kind: Node
metadata:
  name: node
  annotations: {%s}
  labels: {karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: m5.2xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 7, memory: 28Gi, pods: 58}, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations: {%s}
  labels: {pod-template-hash: abc}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: web, controller: true}]
spec: {nodeName: node, containers: [{name: main, resources: {requests: {cpu: 1}}}]}
status: {phase: Running}
`

func TestKarpentersAnnotationsHaveTheStatesInTheTable(t *testing.T) {
	protects := func(onNode, onPod string) bool {
		plan, _ := mortise(t, fmt.Sprintf(oversized, onNode, onPod), "plan", "--repack", "-f", "-", "-o", "json")
		return !strings.Contains(plan, `"evictions": 1`)
	}
	// The ignored ones are tried together, since any that protects would show.
	var ignored []string
	for key, want := range manual.KarpenterStates(t, "Annotations") {
		annotation := key + `: "true"`
		if want == "Ignored" {
			ignored = append(ignored, annotation)
			continue
		}
		var protected []string
		if protects("", annotation) {
			protected = append(protected, "a pod")
		}
		if protects(annotation, "") {
			protected = append(protected, "a node")
		}
		if got := "Protects " + strings.Join(protected, " or "); got != want {
			t.Errorf("%s: got %q, and %s says %q", key, got, manual.KarpenterPage, want)
		}
	}
	if all := strings.Join(ignored, ", "); protects(all, all) {
		t.Errorf("One of these protects a node: %s", all)
	}
}

func TestTheTableHasMortisesTaintsAndFinalizer(t *testing.T) {
	var got []string
	for _, row := range manual.Table(t, manual.KarpenterPage, "Taints and finalizers") {
		got = append(got, manual.Code(row[1])...)
	}
	if want := []string{v1alpha1.TaintLeaving, v1alpha1.TaintUnregistered, v1alpha1.Finalizer}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
