package scenario

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/test/manual"
)

const batchPage = "docs/batch.md"

func nativeGangs(t *testing.T, c *Cluster) {
	example := strings.Replace(manual.YAML(t, batchPage, "schedulingGroup:"), "    spec:\n",
		"    metadata: {labels: {app: tune}}\n    spec:\n      nodeSelector: {"+v1alpha1.LabelNodePool+": native}\n", 1)
	pool := Pool("native", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("1")}
	c.Apply(pool)
	c.ApplyYAML(example)
	c.AwaitReason("tune", v1alpha1.ReasonGangIncomplete, "needs 2 pods placed together")
	c.awaitTypes("native")
	pool.Spec.Limits = nil
	c.Apply(pool)
	c.AwaitRunning("tune", 2)
}

func requests(_ *testing.T, c *Cluster) {
	c.Apply(Pool("booked", "m5.large"))
	c.ApplyYAML(Request("booked", 2))
	awaitCLI(c, "explain", "ProvisioningRequest default/booked", `there is no PodTemplate "booked"`)
	c.Apply(PodTemplate("booked", "1500m", "100Mi", inPool("booked")))
	c.awaitRequest(provreq.ConditionProvisioned)
	booked := c.claimsIn("booked")
	c.Apply(Job("booked", 2, "1500m", "100Mi", inPool("booked"), Annotated(provreq.AnnotationConsume, "booked")))
	c.AwaitRunning("booked", 2)
	c.awaitRequest(provreq.ConditionBookingExpired)
	c.expectOn("booked", booked)
	c.awaitTypes("booked", "m5.large", "m5.large")
}

// awaitRequest waits until a condition of the cluster's one request is True.
func (c *Cluster) awaitRequest(condition string) {
	c.T.Helper()
	client, err := provreq.Resource.Connect(c.Config, metav1.NamespaceDefault)
	c.Must(err)
	c.Eventually("the request is "+condition, func() error {
		var list provreq.ProvisioningRequestList
		c.Must(client.Get().Resource(provreq.Resource.Resource).Do(c.T.Context()).Into(&list))
		return Expect(len(list.Items) == 1 && list.Items[0].Is(condition), "the requests are %+v", list.Items)
	})
}

func (c *Cluster) expectOn(app string, claims []v1alpha1.NodeClaim) {
	c.T.Helper()
	// A request can be provisioned before its claims name their nodes, so they are read again.
	var nodes []string
	for _, claim := range claims {
		nodes = append(nodes, c.AwaitOpen(claim.Name).Status.NodeName)
	}
	for _, pod := range c.Pods(app) {
		c.Must(Expect(slices.Contains(nodes, pod.Spec.NodeName), "pod %s is on %q, which was not booked", pod.Name, pod.Spec.NodeName))
	}
}
