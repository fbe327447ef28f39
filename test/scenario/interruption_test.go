package scenario

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/manifests"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
)

// claimUnder returns the claim of the node that an app's one running pod is on.
func claimUnder(c *Cluster, app string) *v1alpha1.NodeClaim {
	c.T.Helper()
	var found *v1alpha1.NodeClaim
	c.AwaitRunning(app, 1)
	c.Eventually(app+" is on a node that stays", func() error {
		pods := c.Pods(app)
		for _, claim := range c.Claims() {
			if claim.DeletionTimestamp == nil && len(pods) == 1 && claim.Status.NodeName != "" && claim.Status.NodeName == pods[0].Spec.NodeName {
				found = &claim
			}
		}
		return Expect(found != nil, "it is not")
	})
	return found
}

func TestInterruptions(t *testing.T) {
	c := Start(t, Options{Config: Config{Quirks: ec2emu.Quirks{RepeatMessages: true}, LauncherArgs: []string{"--instance-poll-interval=1h"}}})
	pool := Require(Pool("default", "m5.large", "m6i.large"), v1alpha1.LabelCapacityType, "spot")
	pool.Spec.Disruption.ConsolidateAfter = v1alpha1.Never
	budget := evictionBudget("web", "web", 0)
	c.Apply(Class("default"), pool, Deployment("web", 1, "1500m", "1Gi", withGrace(3), Annotated(v1alpha1.AnnotationSuccessorFirst, "false")), budget)
	c.EC2.SendMessage("not an event")
	c.EC2.SendMessage(`{"source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","detail":{"instance-id":"i-0elsewhere"}}`)

	t.Log("A rebalance recommendation is only noted.")
	first := claimUnder(c, "web")
	c.Must(c.Fault("rebalance", first.Status.InstanceID))
	if noted := c.AwaitClaim(first.Name, v1alpha1.ConditionInterrupted, metav1.ConditionTrue, v1alpha1.ReasonRebalanceRecommended); noted.DeletionTimestamp != nil {
		t.Error("Advice deleted the claim")
	}

	t.Log("A spot warning buys elsewhere at once, and a pod that its budget blocks still gets its grace period.")
	c.Must(c.Fault("interrupt", first.Status.InstanceID, "10s"))
	c.AwaitClaim(first.Name, v1alpha1.ConditionDrained, metav1.ConditionFalse, "PodDisruptionBudget web", "the deadline is")
	c.AwaitEvent("web-", "DrainDeadline")
	c.AwaitGone(first)
	second := claimUnder(c, "web")
	before, after := c.Instance(first.Status.InstanceID), c.Instance(second.Status.InstanceID)
	if !after.LaunchedAt.Before(before.EndedAt) || (before.Type == after.Type && before.Zone == after.Zone) {
		t.Errorf("%s in %s ended at %s, and %s in %s replaced it at %s", before.Type, before.Zone, before.EndedAt, after.Type, after.Zone, after.LaunchedAt)
	}

	t.Log("Scheduled maintenance drains within the budget.")
	c.Must(c.Fault("maintenance", second.Status.InstanceID))
	c.AwaitClaim(second.Name, v1alpha1.ConditionInterrupted, metav1.ConditionTrue, "ScheduledMaintenance", "RETIREMENT")
	c.AwaitClaim(second.Name, v1alpha1.ConditionDrained, metav1.ConditionFalse, "PodDisruptionBudget web")
	c.Delete(budget)
	c.AwaitGone(second)

	t.Log("A stopped instance is terminated, and its node is out of service until its volumes have left.")
	third := claimUnder(c, "web")
	disk := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: "ebs.csi.aws.com", NodeName: third.Status.NodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("data")},
		},
	}
	c.Apply(disk)
	c.Must(c.Fault("stop", third.Status.InstanceID))
	c.Eventually("the node is out of service", func() error { return Expect(hasTaintKey(c.NodeOf(third), corev1.TaintNodeOutOfService), "it is not") })
	c.Delete(disk)
	c.AwaitGone(third)
	claimUnder(c, "web")
	c.Eventually("the queue is empty", func() error { return Expect(c.EC2.QueueLength() == 0, "%d messages", c.EC2.QueueLength()) })
	c.Must(Expect(len(c.EC2.Instances()) == 4, "three interruptions took %d instances", len(c.EC2.Instances())))
}

func TestSweep(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, Config: Config{LauncherArgs: []string{"--sweep-interval=200ms", "--instance-poll-interval=500ms"}}, AllowKubeletErrors: true})
	add := func(tags map[string]string) string {
		instance, err := c.EC2.AddInstance(ec2emu.Instance{Type: "m5.large", Zone: "us-east-1a", Tags: tags})
		c.Must(err)
		return instance.ID
	}
	ours := map[string]string{"kubernetes.io/cluster/sandbox": "owned", "mortise.dev/cluster": "sandbox"}
	running := func(ids ...string) func() error {
		return func() error {
			stopped := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return c.Instance(id).State == ec2emu.StateRunning })
			return Expect(len(stopped) == 0, "%v ended", stopped)
		}
	}
	c.Apply(Class("default"), Claim("working", "m5.large"), Deployment("web", 1, "10m", "8Mi", OnClaim("working")))
	others := []string{
		add(nil), add(map[string]string{"kubernetes.io/cluster/sandbox": "owned"}),
		add(map[string]string{"kubernetes.io/cluster/other": "owned", "mortise.dev/cluster": "other"}),
	}
	working := c.AwaitOpen("working").Status.InstanceID
	c.AwaitRunning("web", 1)
	pod := c.Pods("web")[0].UID

	t.Log("An outage ends nothing.")
	c.Must(c.Fault("outage", "Describe*"))
	orphan := add(ours)
	c.Eventually("the orphan runs", running(orphan))
	c.Consistently("everything runs", 2*time.Second, running(orphan, working))
	c.Must(c.Fault("clear"))
	c.Eventually("the orphan is terminated", func() error { return Expect(c.Instance(orphan).State == ec2emu.StateTerminated, "it is not") })

	t.Log("Deleting the definitions drains nothing, not even a node that a move has tainted, and it is adopted once they are back.")
	c.Must(controller.AddOrUpdateTaintOnNode(t.Context(), c.Kube, c.AwaitOpen("working").Status.NodeName,
		&corev1.Taint{Key: v1alpha1.TaintLeaving, Effect: corev1.TaintEffectNoSchedule}))
	const definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodeclaims.mortise.dev"
	rest := c.Kube.CoreV1().RESTClient()
	c.Must(rest.Delete().AbsPath(definition).Do(t.Context()).Error())
	c.Eventually("the definition is gone", func() error {
		return Expect(rest.Get().AbsPath(definition).Do(t.Context()).Error() != nil, "it is not")
	})
	c.Consistently("the node runs", time.Second, running(working))
	text, err := manifests.Files.ReadFile("base/crds/mortise.dev_nodeclaims.yaml")
	c.Must(err)
	c.ApplyYAML(string(text))
	adopted := func() {
		t.Helper()
		c.Eventually("the claim has its instance and price again", func() error {
			got := c.AwaitClaim("working", v1alpha1.ConditionReady, metav1.ConditionTrue).Status
			return Expect(got.InstanceID == working && got.Price > 0, "it has %s at $%s", got.InstanceID, got.Price)
		})
	}
	adopted()
	if claim := c.AwaitOpen("working"); !metav1.HasAnnotation(claim.ObjectMeta, v1alpha1.AnnotationAdopted) {
		t.Error("the claim is not marked as adopted, so others' labels on its node would count as drift")
	}

	t.Log("A claim restored from a backup, without its status, launches nothing.")
	c.Must(c.Halt(Launcher))
	_, err = c.Mortise.NodeClaims().Patch(t.Context(), "working", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	c.Must(err)
	c.Delete(Claim("working", ""))
	c.Apply(Claim("working", "m5.large"))
	c.Must(c.Resume(Launcher))
	adopted()
	c.Must(Expect(len(c.FleetCalls()) == 1 && c.Pods("web")[0].UID == pod, "%d launches, or the pod was replaced", len(c.FleetCalls())))

	t.Log("Many orphans at once halt the sweep.")
	c.Must(c.Fault("outage", "DescribeInstances"))
	many := []string{add(ours), add(ours), add(ours), add(ours), add(ours)}
	c.Eventually("they run", running(many...))
	c.Consistently("they run", time.Second, running(many...))
	c.Must(c.Fault("clear"))
	c.AwaitEvent("default", "SweepHalted", "5 of the cluster's 6 instances")
	c.Consistently("everything runs", time.Second, running(slices.Concat(many, others, []string{working})...))
}
