package offline

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/spotrisk"
)

func (c *LoadedCluster) loadPools(catalog []instance.Type) error {
	region, err := c.objects.Region(c.samples())
	if err != nil {
		return err
	}
	c.Region = region.Name
	if len(c.objects.Pools) == 0 {
		c.objects.Pools = c.assumePools(catalog)
	}
	if c.pools, err = c.objects.OfflinePools(catalog, region); err != nil {
		return err
	}
	for _, given := range c.objects.Commitments {
		if !slices.ContainsFunc(c.pools, func(pool inventory.Pool) bool { return canUse(pool, given) }) {
			c.objects.Notef("Commitment %s covers nothing that a pool may buy on demand in %s. "+
				"Compare its requirements with those of the pools.", given.Name, c.Region)
		}
	}
	return nil
}

func canUse(pool inventory.Pool, given *v1alpha1.Commitment) bool {
	for t, offering := range nodepool.Admitted(pool.NodePool, pool.InstanceTypes) {
		offered := labels.Merge(t.Labels, nodepool.OfferingLabels(*offering))
		if commitment.Selects(given, commitment.Instance{Labels: offered, CapacityType: offering.CapacityType}) {
			return true
		}
	}
	return false
}

// Pools returns the pools with their classes.
func (c *LoadedCluster) Pools() []inventory.Pool { return c.pools }

// UseAdvice gives the spot offerings their interruption rates.
func (c *LoadedCluster) UseAdvice(advice spotrisk.Advice) {
	history := spotrisk.NewHistory(advice)
	for _, pool := range c.pools {
		for _, t := range pool.InstanceTypes {
			history.Rate(t.Name, t.Offerings)
		}
	}
	c.build(c.pools, c.Snapshot.Now)
}

// Commitments returns all that were given, in force or not.
func (c *LoadedCluster) Commitments() []*v1alpha1.Commitment { return c.objects.Commitments }

// DaemonSets returns those whose pods the API server would admit, each with its pod as its template.
func (c *LoadedCluster) DaemonSets() (admitted []*appsv1.DaemonSet) {
	sets := inventory.ByKey(c.objects.DaemonSets)
	for _, daemon := range c.Snapshot.Daemons {
		if !daemon.Surge {
			set := sets[daemon.Name].DeepCopy()
			set.Spec.Template.Spec = *daemon.Pod.Spec.DeepCopy()
			// Admission has counted what these add, and their objects are not simulated.
			set.Spec.Template.Spec.RuntimeClassName, set.Spec.Template.Spec.PriorityClassName = nil, ""
			admitted = append(admitted, set)
		}
	}
	return admitted
}

// assumePools returns the pool for files that have none. It holds what any
// image runs well on; lighter pools beside it serve pods that ask for something else.
func (c *LoadedCluster) assumePools(catalog []instance.Type) []*v1alpha1.NodePool {
	if len(c.objects.Classes) == 0 {
		c.objects.Classes = []*v1alpha1.EC2NodeClass{{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
	}
	class := c.objects.Classes[0].Name
	newPool := func(name string, weight int32, requirements ...v1alpha1.Requirement) *v1alpha1.NodePool {
		pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodePoolSpec{Weight: weight}}
		pool.Spec.Template.Spec = v1alpha1.NodeTemplateSpec{
			NodeClassRef: v1alpha1.NodeClassReference{Name: class}, Requirements: requirements,
		}
		return pool
	}
	onDemand := v1alpha1.Requirement{
		Key: v1alpha1.LabelCapacityType, Operator: v1alpha1.OperatorIn, Values: []string{string(v1alpha1.CapacityTypeOnDemand)},
	}
	plain, words := []v1alpha1.Requirement{}, []string{"on demand"}
	for _, narrowing := range []struct {
		v1alpha1.Requirement
		words string
	}{
		{v1alpha1.Requirement{Key: corev1.LabelArchStable, Operator: v1alpha1.OperatorIn, Values: []string{"amd64"}}, "amd64"},
		{v1alpha1.Requirement{
			Key: v1alpha1.LabelInstanceCategory, Operator: v1alpha1.OperatorNotIn, Values: []string{"t"},
		}, "not burstable"},
		{v1alpha1.Requirement{
			Key: v1alpha1.LabelInstanceHypervisor, Operator: v1alpha1.OperatorNotIn, Values: []string{"xen"},
		}, "not the old Xen types"},
	} {
		// A user's own catalog may have nothing else.
		narrowed := append(slices.Clone(plain), narrowing.Requirement)
		if slices.ContainsFunc(catalog, func(t instance.Type) bool { return nodepool.AdmitsType(narrowed, t.Labels(c.Region)) }) {
			plain, words = narrowed, append(words, narrowing.words)
		}
	}
	pools := []*v1alpha1.NodePool{newPool("default", 3, append(slices.Clone(plain), onDemand)...)}
	c.objects.Notef("The files have no NodePool, so the plan uses a default one: %s.", strings.Join(words, ", "))

	if c.demandSelects(func(key string) bool {
		return key != corev1.LabelOSStable && key != corev1.LabelTopologyRegion && nodepool.IsTypeKey(key)
	}) {
		pools = append(pools, newPool("default-any-type", 2, onDemand))
		plain = nil
	}
	if c.demandSelects(func(key string) bool { return key == v1alpha1.LabelCapacityType }) {
		pools = append(pools, newPool("default-spot", 1, plain...))
	}
	return pools
}

func (c *LoadedCluster) demandSelects(isKey func(string) bool) bool {
	return slices.ContainsFunc(c.samples(), func(pod *corev1.Pod) bool {
		return inventory.IsPending(pod) &&
			slices.ContainsFunc(inventory.NodeRequirements(&pod.Spec), func(r corev1.NodeSelectorRequirement) bool {
				return isKey(r.Key)
			})
	})
}
