package scenario

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/sandbox"
)

// ownPool confines pods to the pool of a name, so that several cases can share a cluster.
func ownPool(name string) PodOption { return Selecting(v1alpha1.LabelNodePool, name) }

// consolidating turns consolidation on, with some nodes leaving at a time.
func consolidating(pool *v1alpha1.NodePool, nodes string) *v1alpha1.NodePool {
	pool.Spec.Disruption = v1alpha1.Disruption{Budgets: []v1alpha1.Budget{{Nodes: nodes}}}
	return pool
}

func guard(name, app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp(app), MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
	}
}

func (c *Cluster) claimsIn(pool string) []v1alpha1.NodeClaim {
	return slices.DeleteFunc(c.Claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Spec.NodePool != pool })
}

// awaitTypes waits until a pool has nodes of just these types.
func (c *Cluster) awaitTypes(pool string, want ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("pool %s has %v", pool, want), func() error {
		var got []string
		for _, claim := range c.claimsIn(pool) {
			got = append(got, claim.Status.InstanceType)
		}
		slices.Sort(got)
		return Expect(slices.Equal(got, want), "it has %v", got)
	})
}

func hasCondition(conditions []metav1.Condition, kind, reason string, phrases []string) bool {
	found := meta.FindStatusCondition(conditions, kind)
	return found != nil && found.Reason == reason && containsAll(found.Message, phrases)
}

// awaitRemovable waits until one of a pool's claims gives a reason why its node stays or goes.
func (c *Cluster) awaitRemovable(pool, reason string, phrases ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("a node of %s has the verdict %s with %q", pool, reason, phrases), func() error {
		return Expect(slices.ContainsFunc(c.claimsIn(pool), func(claim v1alpha1.NodeClaim) bool {
			return hasCondition(claim.Status.Conditions, v1alpha1.ConditionRemovable, reason, phrases)
		}), "none has")
	})
}

func (c *Cluster) awaitPoolCondition(pool, kind, reason string, phrases ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("pool %s is %s for %s with %q", pool, kind, reason, phrases), func() error {
		conditions := c.NodePool(pool).Status.Conditions
		return Expect(hasCondition(conditions, kind, reason, phrases), "it has %v", conditions)
	})
}

func checkEvictions(history *sandbox.PodHistory, app string, want int) error {
	evicted := slices.DeleteFunc(history.Evicted(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != app })
	return Expect(len(evicted) == want, "%d pods of %s were evicted, want %d", len(evicted), app, want)
}

// switchDisruption sets the cluster-wide switch, or removes it for "".
func (c *Cluster) switchDisruption(value string) {
	c.T.Helper()
	written := "null"
	if value != "" {
		written = fmt.Sprintf("%q", value)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, v1alpha1.AnnotationDisruption, written)
	_, err := c.Kube.CoreV1().Namespaces().Patch(c.T.Context(), "mortise-system", types.MergePatchType, patch, metav1.PatchOptions{})
	c.Must(err)
}

func TestConsolidationMovesWhatItMayAndSaysWhyTheRestStays(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	pools := []*v1alpha1.NodePool{Pool("full", "m5.xlarge")}
	for _, name := range []string{"roomy", "crashing", "guarded", "twice"} {
		pools = append(pools, Pool(name, "m5.xlarge"))
	}
	c.Apply(Class("default"))
	for _, pool := range pools {
		c.Apply(pool)
	}
	crashing := guard("crashing", "crashing", 0)
	crashing.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	c.Apply(
		Deployment("full", 3, "1", "100Mi", ownPool("full")),
		Deployment("roomy", 2, "500m", "100Mi", ownPool("roomy")),
		Deployment("crashing", 1, "1", "100Mi", ownPool("crashing"), Annotated(kubelet.AnnotationReadyAfter, "never")), crashing,
		Deployment("guarded", 1, "1", "100Mi", ownPool("guarded")), guard("guarded", "guarded", 0),
		Deployment("twice", 1, "1", "100Mi", ownPool("twice")), guard("first", "twice", 1), guard("second", "twice", 1),
	)
	for app, count := range map[string]int{"full": 3, "roomy": 2, "crashing": 1, "guarded": 1, "twice": 1} {
		c.AwaitRunning(app, count)
	}

	c.switchDisruption(v1alpha1.DisruptionDryRun)
	c.awaitPoolCondition("roomy", v1alpha1.ConditionDisruptible, v1alpha1.ReasonDryRun)
	for _, pool := range pools {
		c.Apply(consolidating(Require(pool, corev1.LabelInstanceTypeStable, "m5.large", "m5.xlarge"), "100%"))
	}
	c.AwaitEvent("roomy-", "WouldMove", "with m5.large", "saves at least $0.0960 an hour", "evicts 2 pods")
	c.Must(c.CheckLaunched(slices.Repeat([]string{"m5.xlarge"}, 5)...))

	repacked := c.CLI("plan", "--repack", "--cluster")
	c.Must(Expect(containsAll(repacked.Stdout, []string{"Today:    $0.9600", "Repacked: $0.7680", "2 nodes kept (PodDisruptionBudget)"}), "plan --cluster says %+v", repacked))

	c.switchDisruption("")
	c.awaitTypes("roomy", "m5.large")
	c.awaitTypes("crashing", "m5.large")
	c.AwaitRunning("roomy", 2)
	c.AwaitEvent("roomy-", "Underutilized", "saves at least", "evicts")
	c.awaitRemovable("full", v1alpha1.ReasonNotWorthMoving)
	c.awaitRemovable("guarded", v1alpha1.ReasonPodDisruptionBudget, "PodDisruptionBudget guarded")
	c.awaitRemovable("twice", v1alpha1.ReasonPodDisruptionBudget, "default/twice-", "first and second")
	c.awaitRemovable("roomy", v1alpha1.ReasonNotWorthMoving)
	c.awaitRemovable("crashing", v1alpha1.ReasonNotWorthMoving)
	for app, count := range map[string]int{"full": 0, "roomy": 2, "crashing": 1, "guarded": 0, "twice": 0} {
		c.Must(checkEvictions(history, app, count))
	}
	c.Must(Expect(len(c.Launched()) == 7, "launched %v, want five nodes and two replacements", c.Launched()))
}
