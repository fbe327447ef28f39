package scenario

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// checkKept fails unless just so many of some claims still exist, and are not being drained.
func (c *Cluster) checkKept(claims []v1alpha1.NodeClaim, want int) error {
	kept := slices.DeleteFunc(c.Claims(), func(now v1alpha1.NodeClaim) bool {
		return now.DeletionTimestamp != nil || !slices.ContainsFunc(claims, func(claim v1alpha1.NodeClaim) bool { return claim.UID == now.UID })
	})
	return Expect(len(kept) == want, "%d of the %d nodes are kept, want %d", len(kept), len(claims), want)
}

func TestAnExpiredNodeWaitsForItsBudgetAndItsReplacementUpToItsDeadline(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	patient, limited := Pool("patient", "m5.large"), Pool("limited", "c5.large")
	patient.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "0", Reasons: []v1alpha1.DisruptionReason{"Expired"}}}
	limited.Spec.Disruption.Budgets = patient.Spec.Disruption.Budgets
	c.Apply(Class("default"), patient, limited,
		Deployment("web", 1, "1", "100Mi", Selecting(corev1.LabelInstanceTypeStable, "m5.large")), Deployment("db", 1, "1", "100Mi", Selecting(corev1.LabelInstanceTypeStable, "c5.large")), guard("db", "db", 0))
	c.AwaitRunning("web", 1)
	c.AwaitRunning("db", 1)
	old, overdue := c.claimsIn("patient"), c.claimsIn("limited")

	t.Log("A claim follows its pool's deadline, for a drain that someone begins by hand.")
	for _, deadline := range []v1alpha1.Duration{"1h", ""} {
		patient.Spec.Template.Spec.TerminationGracePeriod = deadline
		c.Apply(patient)
		c.Eventually("the claim has its pool's deadline", func() error {
			got := c.claimsIn("patient")[0].Spec.TerminationGracePeriod
			return Expect(got == deadline, "it has %q, want %q", got, deadline)
		})
	}

	t.Log("At its deadline a node goes in spite of its budget and a PDB. One with no deadline stays.")
	patient.Spec.Template.Spec.ExpireAfter = "1s"
	limited.Spec.Template.Spec.ExpireAfter, limited.Spec.Template.Spec.TerminationGracePeriod = "1s", "4s"
	c.Apply(patient, limited)
	c.awaitRemovable("patient", v1alpha1.ReasonBudget, "older than the expireAfter of 1s")
	c.AwaitEvent(overdue[0].Name, string(v1alpha1.MoveExpired), "terminationGracePeriod is running out")
	c.Eventually("the overdue node is drained", func() error { return c.checkKept(overdue, 0) })
	limited.Spec.Template.Spec.ExpireAfter = v1alpha1.Never
	c.Apply(limited)
	c.AwaitGone(&overdue[0])
	c.AwaitRunning("db", 1)

	t.Log("With the budget open, the pod stays until its replacement is.")
	// A node of the same pool would expire before it had booted.
	lasting := Pool("lasting", "m5.large")
	lasting.Spec.Weight = 10
	c.Apply(lasting)
	c.Eventually("the other pool can buy", func() error {
		return Expect(meta.IsStatusConditionTrue(c.NodePool("lasting").Status.Conditions, v1alpha1.ConditionReady), "it cannot")
	})
	c.Must(c.Halt(Launcher))
	patient.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "1"}}
	c.Apply(patient)
	c.awaitRemovable("patient", string(v1alpha1.MoveExpired), "with m5.large")
	c.Consistently("the node is kept", 2*time.Second, func() error { return c.checkKept(old, 1) })
	c.Must(c.Resume(Launcher))
	c.AwaitGone(&old[0])
	c.AwaitRunning("web", 1)
	c.Must(checkEvictions(history, "web", 1))
}

func TestAnUnhealthyNodeIsReplacedUnlessManyAre(t *testing.T) {
	c := Start(t, Options{})
	pool := Pool("default", "m5.large")
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "0"}}
	c.Apply(Class("default"), pool, Deployment("web", 3, "1", "100Mi", OnePerNode()))
	c.AwaitRunning("web", 3)
	old := c.Claims()
	mistake := []byte(`{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"yes"}}}`)
	_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), old[2].Status.NodeName, types.MergePatchType, mistake, metav1.PatchOptions{})
	c.Must(err)
	c.AwaitEvent(old[2].Status.NodeName, "InvalidAnnotation", `"yes" cannot be read`)
	for _, claim := range old[:2] {
		c.Must(c.Fault("not-ready", claim.Status.NodeName))
	}
	c.awaitPoolCondition("default", v1alpha1.ConditionDisruptible, v1alpha1.ReasonTooManyUnhealthy)
	pool.Spec.Disruption.UnhealthyAfter = "1s"
	c.Apply(pool)
	c.awaitRemovable("default", v1alpha1.ReasonTooManyUnhealthy, "Ready has stayed False")
	c.Consistently("the brake holds", time.Second, func() error { return Expect(len(c.Claims()) == 3, "a node was bought") })

	t.Log("When one recovers, the other is replaced, whatever the budget.")
	c.Must(c.Fault("ready", old[1].Status.NodeName))
	c.AwaitEvent(old[0].Name, string(v1alpha1.MoveUnhealthy), "with m5.large")
	c.AwaitGone(&old[0])
	c.AwaitRunning("web", 3)
	c.Must(errors.Join(c.checkKept(old, 2), c.CheckLaunched(slices.Repeat([]string{"m5.large"}, 4)...)))
}

func TestARollHaltsOnAnImageThatDoesNotBootAndGoesOnWithTheNext(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	pool := Pool("default", "m5.large")
	c.Apply(Class("default"), pool, Deployment("web", 3, "1500m", "100Mi"))
	c.AwaitRunning("web", 3)
	old := c.Claims()

	pool.Spec.StartupTimeout = "4s"
	c.Apply(pool)
	c.Kubelets.Inject("*", kubelet.NeverJoin())
	c.Must(c.Fault("release-images"))
	c.awaitPoolCondition("default", v1alpha1.ConditionRolling, v1alpha1.ReasonRollHalted, "new nodes fail")
	c.AwaitEvent("default", v1alpha1.ReasonRollHalted)
	c.AwaitEvent("default-", v1alpha1.ReasonMoveDropped)
	c.Must(errors.Join(c.checkKept(old, 3), checkEvictions(history, "web", 0), c.CheckRunning("web", 3)))

	c.switchDisruption(v1alpha1.DisruptionPaused)
	c.awaitTypes("default", "m5.large", "m5.large", "m5.large")
	c.Kubelets.Clear()
	pool.Spec.StartupTimeout = "75s"
	c.Apply(pool)
	c.switchDisruption("")
	c.Eventually("the roll is over", func() error {
		return errors.Join(c.checkKept(old, 0), Expect(len(c.Claims()) == 3 && c.NodePool("default").Status.Roll == nil, "it is under way"))
	})
	c.AwaitRunning("web", 3)
	c.Must(checkEvictions(history, "web", 3))
}
