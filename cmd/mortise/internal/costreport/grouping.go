package costreport

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mortise-autoscaler/mortise/internal/allocation"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// By is the value of --by.
type By string

// The groupings. That by a label is ByLabel with the key after it.
const (
	ByNamespace By = "namespace"
	ByWorkload  By = "workload"
	ByPool      By = "pool"
	ByLabel     By = "label:"
)

// String implements pflag.Value.
func (b *By) String() string { return string(*b) }

// Type implements pflag.Value.
func (*By) Type() string { return "grouping" }

// Set implements pflag.Value.
func (b *By) Set(value string) error {
	by := By(strings.Replace(value, "label=", string(ByLabel), 1))
	switch key, isLabel := by.label(); {
	case isLabel && len(validation.IsQualifiedName(key)) > 0:
		return fmt.Errorf("%q is not a label's key, such as team or app.kubernetes.io/name", key)
	case !isLabel && by != ByNamespace && by != ByWorkload && by != ByPool:
		return errors.New("use namespace, workload, pool, or label:KEY such as label:team")
	}
	*b = by
	return nil
}

func (b By) label() (key string, isLabel bool) { return strings.CutPrefix(string(b), string(ByLabel)) }

// kinds are those of Kubernetes' own that the grouping needs.
func (b By) kinds() []string {
	kinds := []string{"Node", "Pod", "ResourceSlice", "ResourceClaim"}
	if _, isLabel := b.label(); isLabel {
		return append(kinds, "Namespace")
	}
	if b == ByWorkload {
		return append(kinds, "Job", "ReplicaSet")
	}
	return kinds
}

func (b By) grouping(objects *inventory.Objects) allocation.Grouping {
	switch key, isLabel := b.label(); {
	case isLabel:
		inherited := map[string]string{}
		for _, namespace := range objects.Namespaces {
			inherited[namespace.Name] = namespace.Labels[key]
		}
		return allocation.ByPod(func(pod *corev1.Pod) string { return cmp.Or(pod.Labels[key], inherited[pod.Namespace]) })
	case b == ByWorkload:
		return allocation.ByPod(workloadNames(objects))
	case b == ByPool:
		return allocation.ByPool
	}
	return allocation.ByNamespace
}

// workloadNames goes from a Job to its CronJob, and from a ReplicaSet to whatever rolls it out.
func workloadNames(objects *inventory.Objects) func(*corev1.Pod) string {
	owners := map[workloads.Name]workloads.Name{}
	add := func(kind string, object metav1.Object) {
		if owner, namespace := metav1.GetControllerOfNoCopy(object), object.GetNamespace(); owner != nil {
			owned := workloads.Name{Kind: kind, Namespace: namespace, Name: object.GetName()}
			owners[owned] = workloads.Name{Kind: owner.Kind, Namespace: namespace, Name: owner.Name}
		}
	}
	for _, job := range objects.Jobs {
		add("Job", job)
	}
	for _, set := range objects.ReplicaSets {
		add("ReplicaSet", set)
	}
	return func(pod *corev1.Pod) string {
		name := workloads.NameOf(pod)
		return cmp.Or(owners[name], name).String()
	}
}
