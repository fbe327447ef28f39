package scenario

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// openingTimeout is a start-up timeout that a test can wait out, and in which a node opens even on a busy machine.
const openingTimeout v1alpha1.Duration = "15s"

func inPool(name string) PodOption { return Selecting(v1alpha1.LabelNodePool, name) }

func (c *Cluster) instancesOf(instanceType string) []ec2emu.Instance {
	return slices.DeleteFunc(c.EC2.Instances(), func(i ec2emu.Instance) bool { return i.Type != instanceType })
}

func (c *Cluster) awaitEnded(instances ...ec2emu.Instance) {
	c.T.Helper()
	c.Eventually("the instances are terminated", func() error {
		for _, live := range c.LiveInstances() {
			if slices.ContainsFunc(instances, func(i ec2emu.Instance) bool { return i.ID == live.ID }) {
				return Expect(false, "%s is %s", live.ID, live.State)
			}
		}
		return nil
	})
}

// awaitBreaker waits until a pool has counted so many failures for a reason, and returns the breaker.
func (c *Cluster) awaitBreaker(pool, reason string, failures int32) (found v1alpha1.Breaker) {
	c.T.Helper()
	c.Eventually("the pool has recorded "+reason, func() error {
		status := c.NodePool(pool).Status
		i := slices.IndexFunc(status.Breakers, func(b v1alpha1.Breaker) bool { return b.Reason == reason && b.Failures >= failures })
		if i < 0 || !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionLaunchesHealthy) {
			return Expect(false, "want %d failures, have %v", failures, status.Breakers)
		}
		found = status.Breakers[i]
		return nil
	})
	return found
}

func pauseOf(b v1alpha1.Breaker) time.Duration { return b.RetryTime.Sub(b.LastFailureTime.Time) }

// checkOneAtATime returns an error if any instance after the first wave was launched while another ran.
func checkOneAtATime(instances []ec2emu.Instance, firstWave int) error {
	slices.SortFunc(instances, func(a, b ec2emu.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
	for i := firstWave; i < len(instances); i++ {
		for _, earlier := range instances[:i] {
			if earlier.EndedAt.IsZero() || earlier.EndedAt.After(instances[i].LaunchedAt) {
				return Expect(false, "%s was launched while %s ran", instances[i].ID, earlier.ID)
			}
		}
	}
	return nil
}

var networkTaint = corev1.Taint{Key: "example.com/network-not-ready", Effect: corev1.TaintEffectNoSchedule}

// Each way to fail has a pool and an instance type of its own.
func TestNodesThatFailToStartAreGivenUp(t *testing.T) {
	c := Start(t, Options{})
	c.Apply(Class("default"))
	buy := func(c *Cluster, pool *v1alpha1.NodePool, instanceType string, timeout v1alpha1.Duration) ec2emu.Instance {
		pool.Spec.StartupTimeout = timeout
		c.Apply(Require(pool, corev1.LabelInstanceTypeStable, instanceType), Deployment(pool.Name, 1, "1", "1Gi", inPool(pool.Name)))
		c.Eventually("a node is launched", func() error { return Expect(len(c.instancesOf(instanceType)) > 0, "none is") })
		return c.instancesOf(instanceType)[0]
	}
	givenUp := func(c *Cluster, pool, reason string, first ec2emu.Instance) {
		c.awaitBreaker(pool, reason, 1)
		c.awaitEnded(first)
		c.Scale(pool, 0)
	}
	c.Parts(map[string]func(*testing.T, *Cluster){
		"it never joins": func(_ *testing.T, c *Cluster) {
			c.Kubelets.Inject("m5.large", kubelet.NeverJoin())
			givenUp(c, "absent", v1alpha1.ReasonNeverJoined, buy(c, Pool("absent"), "m5.large", "8s"))
		},
		"it is never Ready": func(_ *testing.T, c *Cluster) {
			c.Kubelets.Inject("c5.large", kubelet.NeverReady())
			givenUp(c, "unready", v1alpha1.ReasonNeverReady, buy(c, Pool("unready"), "c5.large", openingTimeout))
		},
		"its start-up taint stays": func(_ *testing.T, c *Cluster) {
			pool := Pool("tainted")
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{networkTaint}
			givenUp(c, "tainted", v1alpha1.ReasonTaintStayed, buy(c, pool, "r5.large", openingTimeout))
		},
		"it dies as it boots, and the next is not needed": func(_ *testing.T, c *Cluster) {
			c.Kubelets.Inject("m6i.large", kubelet.BootDelay(time.Hour))
			// Neither the deadline nor the removal of empty nodes may be what ends these claims.
			pool := Pool("dying")
			pool.Spec.Disruption.ConsolidateAfter = v1alpha1.Never
			c.Must(c.Fault("terminate", buy(c, pool, "m6i.large", "2m").ID))
			c.awaitBreaker("dying", v1alpha1.ReasonInstanceDied, 1)
			c.Eventually("another boots", func() error { return Expect(len(c.instancesOf("m6i.large")) == 2, "none does") })
			c.Scale("dying", 0)
		},
	})
	c.AwaitEmpty()
}

func TestAReusedNodeNameLeaksNoInstance(t *testing.T) {
	c := Start(t, Options{})
	const name = "reused"
	setFinalizers := func(patch string) {
		_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), name, types.StrategicMergePatchType, []byte(`{"metadata":{`+patch+`:["example.com/linger"]}}`), metav1.PatchOptions{})
		c.Must(err)
	}
	c.Kubelets.Inject("*", kubelet.Named(name))
	pool := Pool("default", "m5.large")
	pool.Spec.StartupTimeout = openingTimeout
	c.Apply(Class("default"), pool, Deployment("web", 1, "1", "1Gi"))
	c.AwaitRunning("web", 1)

	setFinalizers(`"finalizers"`)
	c.Must(c.Fault("terminate", c.EC2.Instances()[0].ID))
	c.Eventually("a second instance takes over the stale Node", func() error {
		return Expect(len(c.Launched()) == 2 && time.Since(c.LiveInstances()[0].LaunchedAt) > time.Second, "launched %v", c.Launched())
	})
	second := c.LiveInstances()[0]
	// A kubelet that registered only after the stale Node had gone would make a sound one.
	c.Eventually("its kubelet has registered", func() error {
		lease, err := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return Expect(lease.Spec.RenewTime.After(second.LaunchedAt), "the lease is still the first one's")
	})
	c.Kubelets.Clear()
	setFinalizers(`"$deleteFromPrimitiveList/finalizers"`)

	c.awaitEnded(second)
	c.Eventually("the pod runs on a third", func() error {
		pods := c.Pods("web")
		return Expect(len(pods) == 1 && pods[0].Spec.NodeName != name && pods[0].Status.Phase == corev1.PodRunning, "not yet")
	})
	c.Scale("web", 0)
	c.AwaitEmpty()
}
