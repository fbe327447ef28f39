package scenario

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
)

// The engine's tests have the rules of these features. Here each meets the real schemas, rights, launcher and
// command line once, in a pool of its own name.
func TestFeatures(t *testing.T) {
	c := Start(t, Options{Config: Config{PodGroups: true}})
	Program(t, "mortise") // Built now, so that no wait has to cover the build.
	c.InstallComponent("gangs")
	c.InstallComponent("headroom")
	c.Apply(Class("default"))
	c.Parts(map[string]func(*testing.T, *Cluster){
		"gangs": gangs, "native gangs": nativeGangs, "requests": requests,
		"headroom": headroom, "spot share": spotShare, "static pools": staticPools,
		"preemption": preemption, "reserves and limits": reservesAndLimits, "expiry": expiry, "repair": repair,
		"capacity blocks": capacityBlocks,
	})
}

func podGroup(name string, minMember int) string {
	return fmt.Sprintf("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s, namespace: default}, spec: {minMember: %d}}", name, minMember)
}

// memberOf also makes the group the pod's app.
func memberOf(group string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels["app"], pod.Labels[gang.Label] = group, group }
}

func buffer(name, spec string) string {
	return fmt.Sprintf("{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: %s, namespace: default}, spec: {%s}}", name, spec)
}

func withPriority(c *Cluster, name string, value int32) PodOption {
	c.Apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value})
	return func(template *corev1.PodTemplateSpec) { template.Spec.PriorityClassName = name }
}

func gangs(_ *testing.T, c *Cluster) {
	c.Apply(Pool("gang", "m5.large"), Deployment("train", 2, "1500m", "100Mi", memberOf("train"), inPool("gang")))
	c.AwaitReason("train", v1alpha1.ReasonGangIncomplete, "PodGroup default/train, which does not exist")
	c.ApplyYAML(podGroup("train", 3))
	c.AwaitReason("train", v1alpha1.ReasonGangIncomplete, "minMember 3, and fewer pods")
	c.awaitTypes("gang")
	c.Scale("train", 3)
	c.AwaitRunning("train", 3)
}

func headroom(_ *testing.T, c *Cluster) {
	pool := Pool("roomy", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("2")}
	c.Apply(pool, Deployment("web", 2, "900m", "100Mi", inPool("roomy")))
	c.ApplyYAML(buffer("spare", "scalableRef: {apiGroup: apps, kind: Deployment, name: web}, percentage: 100"))
	c.ApplyYAML(buffer("typo", "podTemplateRef: {name: nothing}, replicas: 1"))
	c.awaitTypes("roomy", "m5.large", "m5.large")
	c.Scale("web", 3)
	c.AwaitRunning("web", 3)
	awaitCLI(c, "explain", "CapacityBuffer default/spare: There is room for 1 of 3 pods", "the limit nodes: 2", `there is no PodTemplate "nothing"`)
}

func spotShare(_ *testing.T, c *Cluster) {
	awaitShare := func(onDemand, spot int) {
		c.Eventually(fmt.Sprintf("%d pods are on demand and %d on spot", onDemand, spot), func() error {
			got := c.CountBy("shared", v1alpha1.LabelCapacityType)
			return Expect(got["on-demand"] == onDemand && got["spot"] == spot, "they are %v", got)
		})
	}
	c.Apply(Require(Pool("mixed", "m5.large"), v1alpha1.LabelCapacityType, "spot", "on-demand"),
		Deployment("shared", 3, "1500m", "100Mi", inPool("mixed"), Annotated(v1alpha1.AnnotationMinOnDemand, "25%")))
	awaitShare(1, 2)
	// Kubernetes scales down by the deletion cost that the scheduler has written.
	c.Scale("shared", 1)
	awaitShare(1, 0)
}

func staticPools(_ *testing.T, c *Cluster) {
	pool := Pool("fixed", "c5.large")
	pool.Spec.Replicas, pool.Spec.Limits = new(int64(3)), corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	c.Apply(pool)
	c.awaitTypes("fixed", "c5.large", "c5.large")
	awaitCLI(c, "explain nodepool fixed", "keeps 3 nodes", "fewer nodes than its replicas", "the limit cpu: 4")
	c.Delete(pool)
	c.awaitTypes("fixed")
}

func preemption(_ *testing.T, c *Cluster) {
	c.Apply(Pool("contested", "m5.large"), Pod("victim", "1500m", "64Mi", inPool("contested")))
	c.AwaitRunning("victim", 1)
	c.Apply(Pod("preemptor", "1500m", "64Mi", inPool("contested"), withPriority(c, "top", 1000)))
	c.AwaitRunning("preemptor", 1)
	c.Must(c.CheckRunning("victim", 0))
}

func reservesAndLimits(_ *testing.T, c *Cluster) {
	pool := Pool("capped", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceHourlyCost: resource.MustParse("0.1")}
	pool.Spec.Reserve = map[corev1.ResourceName]v1alpha1.Reserve{corev1.ResourceCPU: {IntOrString: intstr.FromString("50%")}}
	c.Apply(pool, Deployment("capped", 3, "400m", "10Mi", inPool("capped")))
	c.AwaitRunning("capped", 2)
	c.AwaitReason("capped", v1alpha1.ReasonLimitReached, "the limit hourlyCost: 0.1")
	awaitCLI(c, "explain nodepool capped", "0.096 of 0.1 hourlyCost")
}

func expiry(_ *testing.T, c *Cluster) {
	pool := Pool("expiring", "m5.large")
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "0", Reasons: []v1alpha1.DisruptionReason{"Expired"}}}
	c.Apply(pool, Deployment("db", 1, "1", "100Mi", inPool("expiring")), guard("db", "db", 0))
	overdue := claimUnder(c, "db")

	// At its deadline a node goes in spite of its budget and a PDB.
	pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Template.Spec.TerminationGracePeriod = "1s", "4s"
	c.Apply(pool)
	c.AwaitEvent(overdue.Name, string(v1alpha1.MoveExpired), "terminationGracePeriod is running out")
	c.Eventually("the overdue node is drained", func() error {
		return Expect(!slices.ContainsFunc(c.Claims(), func(claim v1alpha1.NodeClaim) bool {
			return claim.UID == overdue.UID && claim.DeletionTimestamp == nil
		}), "it is kept")
	})
	pool.Spec.Template.Spec.ExpireAfter = v1alpha1.Never
	c.Apply(pool)
	c.AwaitGone(overdue)
	c.AwaitRunning("db", 1)
}

func repair(t *testing.T, c *Cluster) {
	pool := Pool("ailing", "m5.large")
	c.Apply(pool, Deployment("patient", 1, "1", "100Mi", inPool("ailing")))
	old := claimUnder(c, "patient")
	mistake := []byte(`{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"yes"}}}`)
	_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), old.Status.NodeName, types.MergePatchType, mistake, metav1.PatchOptions{})
	c.Must(err)
	c.AwaitEvent(old.Status.NodeName, "InvalidAnnotation", `"yes" cannot be read`)
	_, err = c.Kube.CoreV1().Nodes().Patch(t.Context(), old.Status.NodeName, types.MergePatchType,
		bytes.Replace(mistake, []byte(`"yes"`), []byte("null"), 1), metav1.PatchOptions{})
	c.Must(err)

	pool.Spec.Disruption.UnhealthyAfter = "1s"
	c.Apply(pool)
	c.Must(c.Fault("not-ready", old.Status.NodeName))
	c.AwaitEvent(old.Name, string(v1alpha1.MoveUnhealthy), "with m5.large")
	c.AwaitGone(old)
	c.AwaitRunning("patient", 1)
}
