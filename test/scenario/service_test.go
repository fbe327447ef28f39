package scenario

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// keepRoom gives a pool, from which nothing may be removed, a buffer that fills one node.
func (c *Cluster) keepRoom(pool *v1alpha1.NodePool, cpu string, options ...PodOption) {
	c.T.Helper()
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "0"}}
	c.Apply(pool, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name, Namespace: metav1.NamespaceDefault},
		Template:   Template(pool.Name, cpu, "64Mi", append(options, inPool(pool.Name))...),
	})
	c.ApplyWhenServed(buffer(pool.Name, "podTemplateRef: {name: "+pool.Name+"}, replicas: 1"))
}

// awaitInService waits until a pool has just so many nodes, all in service, and returns their claims, oldest first.
func (c *Cluster) awaitInService(pool string, count int) (claims []v1alpha1.NodeClaim) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("pool %s has %d nodes in service", pool, count), func() error {
		claims = c.claimsIn(pool)
		return Expect(len(claims) == count && !slices.ContainsFunc(claims, func(claim v1alpha1.NodeClaim) bool {
			return claim.Status.NodeName == "" || !hasCondition(claim.Status.Conditions, v1alpha1.ConditionUnfit, v1alpha1.ReasonInService, nil)
		}), "it has %d, or some are not", len(claims))
	})
	slices.SortFunc(claims, func(a, b v1alpha1.NodeClaim) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return claims
}

func (c *Cluster) changeNodeSpec(claim v1alpha1.NodeClaim, spec string) {
	c.T.Helper()
	patch := []byte(`{"spec":` + spec + `}`)
	_, err := c.Kube.CoreV1().Nodes().Patch(c.T.Context(), claim.Status.NodeName, types.MergePatchType, patch, metav1.PatchOptions{})
	c.Must(err)
}

func (c *Cluster) checkNoBreaker(pool string) error {
	breakers := c.NodePool(pool).Status.Breakers
	return Expect(len(breakers) == 0, "pool %s has the breakers %v", pool, breakers)
}

const underRepair = `{"taints":[{"key":"example.com/repair","effect":"NoSchedule"}]}`

func TestANodeThatHasServedIsNeverAFailedLaunch(t *testing.T) {
	c := Start(t, Options{})
	c.InstallComponent("headroom")
	plugin := DaemonSet("nvidia-device-plugin", "10m", "10Mi", Selecting(corev1.LabelInstanceTypeStable, "g4dn.xlarge"))
	c.Apply(Class("default"), plugin)
	first := map[string]v1alpha1.NodeClaim{}
	for _, name := range []string{"old", "tainted", "cordoned", "ailing", "unwatched", "gpu"} {
		switch pool := Pool(name, "m5.large"); name {
		case "gpu":
			c.keepRoom(Pool(name, "g4dn.xlarge"), "1", GPUs(1))
		case "old":
			pool.Spec.StartupTimeout = openingTimeout
			fallthrough
		default:
			c.keepRoom(pool, "1500m")
		}
		first[name] = c.awaitInService(name, 1)[0]
	}

	c.changeNodeSpec(first["tainted"], underRepair)
	c.changeNodeSpec(first["cordoned"], `{"unschedulable":true}`)
	c.Must(c.Fault("not-ready", first["ailing"].Status.NodeName))
	c.Delete(plugin)
	c.awaitTypes("gpu", "g4dn.xlarge", "g4dn.xlarge")
	c.Apply(plugin)
	for _, name := range []string{"tainted", "cordoned", "ailing", "gpu"} {
		c.awaitInService(name, 2)
	}

	t.Log("A new leader knows as much, of a young node and of one past its time to start.")
	timeout, _ := openingTimeout.Finite()
	time.Sleep(time.Until(first["old"].CreationTimestamp.Add(timeout + time.Second)))
	c.Must(c.Halt(Scheduler))
	c.changeNodeSpec(first["old"], underRepair)
	c.changeNodeSpec(first["unwatched"], underRepair)
	c.Must(c.Kill(Scheduler))
	for name, claim := range first {
		c.awaitInService(name, 2)
		c.Must(errors.Join(c.checkKept([]v1alpha1.NodeClaim{claim}, 1), c.checkNoBreaker(name)))
	}
	c.Must(Expect(len(c.Launched()) == 2*len(first), "launched %v", c.Launched()))
}

func TestTaintingEveryNewNodeEndsInABreakerAndTakesNoNodeAway(t *testing.T) {
	c := Start(t, Options{})
	c.InstallComponent("headroom")
	c.Apply(Class("default"))
	c.keepRoom(Pool("default", "m5.large"), "1500m")
	var claims []v1alpha1.NodeClaim
	for count := 1; count <= 3; count++ {
		claims = c.awaitInService("default", count)
		for _, claim := range claims {
			c.changeNodeSpec(claim, underRepair)
		}
	}
	c.awaitBreaker("default", v1alpha1.ReasonNodeRefusesPods, 1)
	c.Consistently("nothing more is bought or removed", 2*time.Second, func() error {
		return errors.Join(c.checkKept(claims, 3), c.CheckLaunched("m5.large", "m5.large", "m5.large"))
	})
}
