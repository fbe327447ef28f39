package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// planCost returns what mortise plan makes of some workloads, in dollars per hour.
func planCost(ctx context.Context, programs sandbox.Programs, in input, pool *v1alpha1.NodePool, deployments []*appsv1.Deployment) (float64, error) {
	objects := append([]runtime.Object{pool}, in.daemonSets...)
	for _, deployment := range deployments {
		objects = append(objects, deployment)
	}
	manifests, err := json.Marshal(listOf(objects))
	if err != nil {
		return 0, err
	}
	var plan struct{ HourlyCost float64 }
	err = runMortise(ctx, programs, manifests, &plan, "plan", "-f", "-", "--catalog", in.catalog)
	return plan.HourlyCost, err
}

// listOf returns Mortise's objects and workloads with their kinds filled in.
func listOf(objects []runtime.Object) *metav1.List {
	list := &metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, object := range objects {
		version := appsv1.SchemeGroupVersion
		switch object.(type) {
		case *v1alpha1.NodePool, *v1alpha1.EC2NodeClass, *v1alpha1.Commitment:
			version = v1alpha1.SchemeGroupVersion
		}
		object = object.DeepCopyObject()
		object.GetObjectKind().SetGroupVersionKind(version.WithKind(reflect.TypeOf(object).Elem().Name()))
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	return list
}

// runMortise runs a command of mortise, and decodes its JSON.
func runMortise[T any](ctx context.Context, programs sandbox.Programs, stdin []byte, into *T, args ...string) error {
	command := exec.CommandContext(ctx, filepath.Join(filepath.Dir(programs.Scheduler), "mortise"), append(args, "-o", "json")...)
	command.Stdin, command.Stderr = bytes.NewReader(stdin), os.Stderr
	out, err := command.Output()
	if err == nil {
		err = json.Unmarshal(out, into)
	}
	if err != nil {
		return fmt.Errorf("running mortise %s: %w", args[0], err)
	}
	return nil
}

// liveCost returns what the running instances cost, in dollars per hour.
func liveCost(s *sandbox.Sandbox) float64 {
	var cost v1alpha1.Price
	for _, instance := range s.LiveInstances() {
		cost += instance.Price
	}
	return cost.Dollars()
}
