package scenario

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func TestADeadNodesInstanceEndsAndOnlyThenAreItsPodsFreed(t *testing.T) {
	c := Start(t, Options{NoScheduler: true})
	const week = 7 * 24 * 3600
	pool := Pool("default", "m5.large")
	pool.Spec.Disruption.UnhealthyAfter = "1s"
	stuck := []PodOption{OnClaim("dead"), withGrace(week), Annotated(kubelet.AnnotationStopAfter, "never")}
	held := Pod("held", "10m", "8Mi", append(stuck, Annotated(v1alpha1.AnnotationDoNotDisrupt, "true"))...)
	held.Finalizers = []string{"example.com/held"}
	c.Apply(Class("default"), pool, Claim("dead", "m5.large"), held,
		smallStatefulSet("db", stuck...), smallStatefulSet("guarded", stuck...), evictionBudget("guarded", "guarded", 0))
	old := map[string]corev1.Pod{}
	for _, app := range []string{"db", "guarded"} {
		c.AwaitRunning(app, 1)
		old[app] = c.Pods(app)[0]
	}
	c.AwaitRunning("held", 1)
	claim := c.AwaitOpen("dead")
	podsAre := func(freed bool) func() error {
		return func() error {
			for app, was := range old {
				if pods := c.Pods(app); freed != (len(pods) == 0 || pods[0].UID != was.UID) {
					return Expect(false, "that of %s is not", app)
				}
			}
			return nil
		}
	}

	c.Delete(Claim("dead", ""))
	c.AwaitClaim("dead", v1alpha1.ConditionDrained, metav1.ConditionFalse)
	c.Must(c.Fault("deny", "ec2:TerminateInstances"))
	c.Must(c.Fault("not-ready", claim.Status.NodeName))
	c.AwaitClaim("dead", v1alpha1.ConditionDrained, metav1.ConditionTrue, "NodeDead", "could not terminate")
	c.AwaitEvent(claim.Status.NodeName, "NodeDead", "cannot be drained")
	c.Consistently("each pod is kept while the instance runs", time.Second, podsAre(false))

	c.Must(c.Fault("clear"))
	c.AwaitGone(claim)
	c.Eventually("each pod is freed", podsAre(true))
}
