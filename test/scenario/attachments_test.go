package scenario

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func TestANodesPredictedAttachLimitHoldsWhileItsDriverIsNotThere(t *testing.T) {
	c := Start(t, Options{})
	c.Kubelets.Inject("*", kubelet.LateDriver(time.Hour))
	// The first node has the CPU for all the pods, and is open before they come.
	c.Apply(Class("default"), Pool("default", "m5.4xlarge"), StorageClass("gp3"), Deployment("web", 1, "100m", "64Mi"))
	c.AwaitRunning("web", 1)
	// The second node's limit is learned for both, and its usual 26 would let one more pod onto the first.
	c.Kubelets.Inject("*", kubelet.LateDriver(2*time.Second), kubelet.VolumeLimit(25))
	c.Apply(WithVolumes(StatefulSet("db", 40, "100m", "64Mi"), "gp3"))

	c.Eventually("25 volumes are for one node and 15 for another", func() error {
		claims, err := c.Kube.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		c.Must(err)
		perNode := map[string]int{}
		for _, claim := range claims.Items {
			perNode[claim.Annotations[storagehelpers.AnnSelectedNode]]++
		}
		return Expect(perNode[""] == 0 && slices.Equal(slices.Sorted(maps.Values(perNode)), []int{15, 25}), "they are for %v", perNode)
	})
	c.AwaitRunning("db", 15)
	c.Must(errors.Join(c.checkNoBreaker("default"), c.CheckLaunched("m5.4xlarge", "m5.4xlarge")))
}

func (c *Cluster) checkNoBreaker(pool string) error {
	breakers := c.NodePool(pool).Status.Breakers
	return Expect(len(breakers) == 0, "pool %s has the breakers %v", pool, breakers)
}
