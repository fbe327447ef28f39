package scenario

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

// awaitCatalog waits until the catalog's entry for a type passes a check.
func (c *Cluster) awaitCatalog(name, what string, holds func(v1alpha1.InstanceType) bool) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("the catalog's %s %s", name, what), func() error {
		slices, err := c.Mortise.CatalogSlices().List(c.T.Context(), metav1.ListOptions{})
		c.Must(err)
		for _, slice := range slices.Items {
			for _, listed := range slice.Spec.InstanceTypes {
				if listed.Name == name {
					return Expect(holds(listed), "it has %s of memory and the volume limits %v", listed.Allocatable.Memory(), listed.VolumeLimits)
				}
			}
		}
		return Expect(false, "it is not listed")
	})
}

func TestTheCatalogLearnsFromRealNodes(t *testing.T) {
	c := Start(t, Options{})
	c.Part("a node smaller than predicted costs one wrong launch", learnSmaller)
	c.Part("a node larger than predicted saves a launch", learnLarger)
}

func learnSmaller(t *testing.T, c *Cluster) {
	reported := resource.MustParse("6000Mi")
	c.Kubelets.Inject("m5.large", kubelet.Allocatable(corev1.ResourceMemory, reported))
	// The small node may be given back before its storage driver has reported.
	c.Kubelets.Inject("m5.2xlarge", kubelet.VolumeLimit(5))
	hasVolumeLimit := func(listed v1alpha1.InstanceType) bool { return listed.VolumeLimits["ebs.csi.aws.com"] == 5 }
	first := Pod("first", "100m", "6500Mi")
	c.Apply(Class("default"), Pool("default", "m5.large", "m5.2xlarge"), first)
	c.AwaitRunning("first", 1)
	c.awaitCatalog("m5.2xlarge", "has the node's attach limit", hasVolumeLimit)
	c.Delete(first)
	c.AwaitInstances(0)

	// Neither the nodes that taught it nor the process that learned it is there any more.
	c.Must(c.Kill(Launcher))
	c.Apply(Pod("second", "100m", "6500Mi", Selecting(corev1.LabelInstanceTypeStable, "m5.large")))
	c.AwaitReason("second", v1alpha1.ReasonNoInstanceTypeFits)
	c.Must(c.AwaitLeaders(t.Context()))
	c.awaitCatalog("m5.large", "has what the node reported", func(listed v1alpha1.InstanceType) bool {
		return listed.Learned && listed.Allocatable.Memory().Equal(reported)
	})
	c.awaitCatalog("m5.2xlarge", "keeps the attach limit", hasVolumeLimit)
	c.Must(c.CheckLaunched("m5.large", "m5.2xlarge"))
}

func learnLarger(_ *testing.T, c *Cluster) {
	reported := resource.MustParse("1000Gi")
	c.Kubelets.Inject("r6i.32xlarge", kubelet.Allocatable(corev1.ResourceMemory, reported))
	c.Apply(Class("default"), Pool("default", "r6i.32xlarge"))
	c.awaitCatalog("r6i.32xlarge", "is predicted to hold only three of the pods", func(listed v1alpha1.InstanceType) bool {
		return listed.Allocatable.Memory().Cmp(resource.MustParse("996Gi")) < 0
	})
	c.Apply(Pod("full", "1", "900Gi"))
	c.awaitCatalog("r6i.32xlarge", "has what the node reported", func(listed v1alpha1.InstanceType) bool { return listed.Allocatable.Memory().Equal(reported) })

	c.Apply(Deployment("large", 4, "1", "249Gi"))
	c.AwaitRunning("large", 4)
	c.Must(Expect(len(c.instancesOf("r6i.32xlarge")) == 2, "launched %v", c.Launched()))
}
