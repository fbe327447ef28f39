package scenario

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestAPrunedPoolAndClassKeepTheirBusyNodesUntilThereIsRoom(t *testing.T) {
	c := Start(t, Options{})
	history := c.WatchPods()
	class, pool := Class("default"), Pool("old", "m5.large")
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: "1"}}
	c.Apply(class, pool, Deployment("web", 3, "1500m", "1Gi"))
	c.AwaitRunning("web", 3)

	c.Delete(class, pool)
	c.Consistently("pods with nowhere to go stay", 4*time.Second, func() error {
		return errors.Join(c.CheckRunning("web", 3), Expect(len(history.Evicted()) == 0, "a pod was evicted"))
	})

	successor := Pool("new", "c5.large")
	successor.Spec.Template.Spec.NodeClassRef.Name = "new"
	c.Apply(Class("new"), successor)
	c.Eventually("the old pool and class are gone", func() error {
		leaving := 0
		for _, claim := range c.Claims() {
			if claim.DeletionTimestamp != nil {
				leaving++
			}
		}
		c.Must(Expect(leaving <= 1, "%d nodes leave at once, against a budget of 1", leaving))
		_, poolErr := c.Mortise.NodePools().Get(t.Context(), pool.Name, metav1.GetOptions{})
		_, classErr := c.Mortise.EC2NodeClasses().Get(t.Context(), class.Name, metav1.GetOptions{})
		return Expect(apierrors.IsNotFound(poolErr) && apierrors.IsNotFound(classErr), "pool: %v; class: %v", poolErr, classErr)
	})
	c.AwaitRunning("web", 3)
	c.awaitEnded(c.instancesOf("m5.large")...)
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large", "c5.large", "c5.large", "c5.large"))
}
