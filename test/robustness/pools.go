package robustness

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

var instanceTypes = []string{"m5.large", "m5.xlarge", "m5.2xlarge", "c5.large", "c5.xlarge", "r5.large"}

// newPool has limits that the workloads often reach.
func newPool(name string) *v1alpha1.NodePool {
	pool := scenario.Pool(name, instanceTypes...)
	pool.Spec.StartupTimeout = "60s"
	pool.Spec.Disruption.ConsolidationPolicy, pool.Spec.Disruption.UnhealthyAfter = v1alpha1.ConsolidateWhenEmptyOrUnderutilized, "3s"
	pool.Spec.Disruption.Budgets[0].Nodes, pool.Spec.Disruption.OnRebalanceRecommendation = "2", true
	switch name {
	case "spot":
		scenario.Require(pool, v1alpha1.LabelCapacityType, "spot", "on-demand")
		pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("6")}
	case "gpu", "claims":
		scenario.Require(pool, corev1.LabelInstanceTypeStable, "g4dn.xlarge")
		pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("2")}
	case "static":
		scenario.Require(pool, corev1.LabelInstanceTypeStable, "m5.large")
		pool.Spec.Replicas = new(int64(1))
	default:
		pool.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("28")}
	}
	return pool
}

func (r *run) editPool(random *rand.Rand, pool *v1alpha1.NodePool) {
	edit := pick(random, "limits", "budget", "label", "types")
	switch pool.Name {
	case "gpu", "claims":
		edit = "label"
	case "static":
		edit = pick(random, "label", "replicas")
	}
	switch edit {
	case "limits":
		pool.Spec.Limits = pick(random,
			corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(pick(random, "12", "24", "40"))},
			corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse(pick(random, "4", "6", "12"))})
	case "budget":
		pool.Spec.Disruption.Budgets[0].Nodes = pick(random, "1", "3", "30%")
	case "label":
		pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/revision": strconv.Itoa(random.IntN(1000))}
	case "types":
		scenario.Require(pool, corev1.LabelInstanceTypeStable, pick(random, instanceTypes, instanceTypes[:3], instanceTypes[3:])...)
	case "replicas":
		pool.Spec.Replicas = new(random.Int64N(3))
	}
	r.note(promises.Step{Name: "edit", Detail: fmt.Sprint("the ", edit, " of pool ", pool.Name)})
	r.Apply(pool)
}
