package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func createClaims(c *Cluster, prefix string, count int) {
	c.T.Helper()
	for i := range count {
		_, err := c.Mortise.NodeClaims().Create(c.T.Context(), Claim(fmt.Sprintf("%s-%d", prefix, i), "m5.large"), metav1.CreateOptions{})
		c.Must(err)
	}
}

// awaitOneInstanceEach waits until every claim has an instance of its own, and requires that no other was ever launched.
func awaitOneInstanceEach(c *Cluster, count int) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%d claims have an instance each", count), func() error {
		ids := map[string]bool{}
		for _, claim := range c.Claims() {
			if claim.Status.InstanceID != "" && claim.Status.Launch == nil {
				ids[claim.Status.InstanceID] = true
			}
		}
		return Expect(len(ids) == count, "%d have", len(ids))
	})
	c.Must(Expect(len(c.EC2.Instances()) == count, "%d instances were launched for %d claims", len(c.EC2.Instances()), count))
}

func TestEachClaimGetsOneInstanceWhateverBefallsItsLaunch(t *testing.T) {
	for name, quirks := range map[string]ec2emu.Quirks{
		"as documented": {},
		"the other way": {
			ThrottleInsideReply: true, ReplayOmitsErrors: true, InstancesCarryToken: true, UnknownIDFailsFilter: true,
			TemplateDelay: 300 * time.Millisecond, PageSize: 50,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := Start(t, Options{NoScheduler: true, Config: Config{Quirks: quirks}})
			c.Kubelets.Inject("*", kubelet.NeverJoin())
			c.Apply(Class("default"), Pool("default", "m5.large"))
			c.AwaitClass("default", metav1.ConditionTrue)

			t.Log("A burst under throttling")
			c.Must(c.Fault("throttle", "*", "0"))
			createClaims(c, "throttled", 40)
			c.AwaitClaim("throttled-39", v1alpha1.ConditionLaunched, metav1.ConditionFalse, "throttling")
			c.Must(c.Fault("clear"))
			c.Must(c.Fault("throttle", "CreateFleet", "5"))
			awaitOneInstanceEach(c, 40)
			if offerings := c.Offerings("default", "m5.large"); len(offerings) == 0 || slices.ContainsFunc(offerings, func(o v1alpha1.Offering) bool { return !o.Available }) {
				t.Errorf("After throttling the offerings are %+v", offerings)
			}
			c.Must(c.Fault("clear"))

			t.Log("Lost replies, and templates that someone deleted")
			c.Must(c.Fault("lose-replies", "CreateFleet", "2"))
			c.Must(c.Fault("delete-templates"))
			createClaims(c, "lost", 5)
			awaitOneInstanceEach(c, 45)

			t.Log("A crash between one call for many claims and its record, with one of them deleted meanwhile")
			c.Must(c.Halt(Launcher))
			createClaims(c, "crashed", 10)
			c.Must(c.Fault("hold-replies", "CreateFleet"))
			before := len(c.FleetCalls())
			c.Must(c.Resume(Launcher))
			c.Eventually("EC2 has launched", func() error { return Expect(len(c.EC2.Instances()) == 55, "%d instances", len(c.EC2.Instances())) })
			if calls := len(c.FleetCalls()) - before; calls >= 10 {
				t.Errorf("Ten like claims took %d calls", calls)
			}
			c.Must(c.Halt(Launcher))
			c.Must(c.Fault("clear"))
			c.Delete(Claim("crashed-3", ""))
			c.Must(c.Resume(Launcher))
			c.Eventually("the deleted claim's instance is terminated", func() error {
				return Expect(len(c.LiveInstances()) == 54 && len(c.Claims()) == 54, "%d instances, %d claims", len(c.LiveInstances()), len(c.Claims()))
			})

			t.Log("One instance that cannot be terminated holds up no other")
			protected := c.AwaitClaim("lost-0", v1alpha1.ConditionLaunched, metav1.ConditionTrue)
			c.Must(c.Fault("protect", protected.Status.InstanceID))
			c.Must(c.Mortise.NodeClaims().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			c.Eventually("one claim is left", func() error { return Expect(len(c.Claims()) == 1, "%d are", len(c.Claims())) })
			c.AwaitClaim("lost-0", v1alpha1.ConditionReady, metav1.ConditionFalse, "Terminating", "could not terminate")
			c.Must(c.Fault("clear"))
			c.AwaitEmpty()
			c.Must(Expect(len(c.EC2.Instances()) == 55, "%d instances were launched for 55 claims", len(c.EC2.Instances())))
		})
	}
}

func countByCapacityType(c *Cluster) map[string]int {
	counts := map[string]int{}
	for _, instance := range c.LiveInstances() {
		counts[instance.CapacityType]++
	}
	return counts
}

func TestLaunchesFallFromReservedToSpotToOnDemand(t *testing.T) {
	for name, fault := range map[string][]string{"quota": {"quota", "spot", "4"}, "capacity": {"no-capacity", "*", "*", "spot"}} {
		t.Run(name, func(t *testing.T) {
			c := Start(t, Options{})
			c.Must(c.Fault("reserve", "m5.large", "us-east-1b", "2"))
			class := Class("default")
			class.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{Tags: class.Spec.SubnetSelectorTerms[0].Tags}}
			preferred := Require(Pool("preferred", "m5.large", "m6i.large", "c5.large"), v1alpha1.LabelCapacityType, "reserved", "spot")
			fallback := Pool("fallback", "m5.large")
			preferred.Spec.Weight, fallback.Spec.Weight = 100, 10
			c.Apply(class, preferred, fallback, Deployment("web", 4, "1500m", "1Gi"))
			c.AwaitRunning("web", 4)

			c.Must(c.Fault(fault[0], fault[1:]...))
			c.Scale("web", 7)
			c.AwaitRunning("web", 7)
			if got := countByCapacityType(c); got["reserved"] != 2 || got["spot"] != 2 || got["on-demand"] != 3 {
				t.Errorf("Launched %v, want 2 reserved, 2 spot and 3 on demand", got)
			}
			if name != "quota" {
				c.AwaitEvent("preferred", v1alpha1.ReasonNoCapacity)
				return
			}
			for _, instanceType := range []string{"m5.large", "m6i.large", "c5.large"} {
				for _, offering := range c.Offerings("default", instanceType) {
					if paused := offering.Reason == v1alpha1.ReasonQuotaExceeded; paused != (offering.CapacityType == v1alpha1.CapacityTypeSpot) {
						t.Errorf("After a spot quota error, %s has %+v", instanceType, offering)
					}
				}
			}
		})
	}
}

func TestAFullSubnetIsPassedOver(t *testing.T) {
	c := Start(t, Options{Config: Config{LauncherArgs: []string{"--refresh-interval=1h"}}})
	c.Apply(Class("default"), Pool("default", "m5.large"))
	class := c.AwaitClass("default", metav1.ConditionTrue)
	inZoneA := slices.DeleteFunc(class.Status.Subnets, func(subnet v1alpha1.Subnet) bool { return subnet.Zone != "us-east-1a" })
	c.Must(c.Fault("full-subnet", inZoneA[0].ID))
	pinned := Selecting(corev1.LabelTopologyZone, "us-east-1a")
	c.Apply(Deployment("pinned", 1, "1500m", "1Gi", pinned), Deployment("free", 2, "1500m", "1Gi"))
	c.AwaitRunning("pinned", 1)
	c.AwaitRunning("free", 2)
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large"))

	c.Must(c.Fault("full-subnet", inZoneA[1].ID))
	c.Scale("pinned", 2)
	c.Scale("free", 3)
	c.AwaitRunning("free", 3)
	c.AwaitReason("pinned", "", "IP address", "us-east-1a")
	c.Must(c.CheckLaunched("m5.large", "m5.large", "m5.large", "m5.large"))
}

func TestAClassWhoseLookupsFailStopsNoOther(t *testing.T) {
	c := Start(t, Options{})
	tags := map[string]string{"team": "unlucky"}
	c.EC2.AddSubnet(ec2emu.Subnet{Zone: "us-east-1a", Tags: tags})
	c.Must(c.Fault("fail", "*", "InternalError", "unlucky"))
	class, pool := Class("a"), Pool("a", "m5.large")
	class.Spec.SubnetSelectorTerms[0].Tags, pool.Spec.Template.Spec.NodeClassRef.Name = tags, "a"
	c.Apply(class, pool, Class("default"), Pool("b", "m5.large"),
		Deployment("for-a", 1, "1500m", "1Gi", Selecting(v1alpha1.LabelNodePool, "a")),
		Deployment("for-b", 2, "1500m", "1Gi", Selecting(v1alpha1.LabelNodePool, "b")))
	c.AwaitRunning("for-b", 2)
	c.Scale("for-b", 1)
	c.Eventually("the empty node is gone", func() error { return Expect(len(c.Claims()) == 1, "%d claims", len(c.Claims())) })
	c.AwaitReason("for-a", "", "DescribeSubnets", "InternalError")

	c.Must(c.Fault("clear"))
	c.AwaitRunning("for-a", 1)
}

func TestANodeOpensOrIsGivenUp(t *testing.T) {
	c := Start(t, Options{NoScheduler: true})
	c.Part("start-up taints and the opening cordon", startupTaintsAndCordon)
	c.Part("refusals and silence end at the deadline", refusalsEndAtTheDeadline)
}

func startupTaintsAndCordon(t *testing.T, c *Cluster) {
	claim := Claim("new", "m5.large")
	claim.Spec.DaemonSets = []string{"kube-system/logs", "kube-system/arm-only", "kube-system/deleted"}
	c.Apply(Class("default"), DaemonSet("logs", "500m", "8Mi"), DaemonSet("arm-only", "10m", "8Mi", Selecting(corev1.LabelArchStable, "arm64")))
	agents := map[string]corev1.Taint{
		"cilium": {Key: "node.cilium.io/agent-not-ready", Value: "true", Effect: corev1.TaintEffectNoExecute},
		"istio":  {Key: "cni.istio.io/not-ready", Effect: corev1.TaintEffectNoSchedule},
		"ebs":    {Key: "ebs.csi.aws.com/agent-not-ready", Effect: corev1.TaintEffectNoExecute},
	}
	agent := func(name string) {
		c.Apply(DaemonSet(name, "10m", "8Mi", Tolerating(""), Annotated(kubelet.AnnotationRemovesTaint, agents[name].Key)))
	}
	for _, taint := range agents {
		claim.Spec.StartupTaints = append(claim.Spec.StartupTaints, taint)
	}
	cramped := Claim("cramped", "m5.large")
	cramped.Spec.DaemonSets = []string{"kube-system/huge"}
	c.Apply(DaemonSet("huge", "64", "8Mi", OnClaim("cramped")), cramped)
	agent("istio")
	agent("ebs")
	// Four of these would fit if they came before the logging daemon.
	c.Apply(claim, Deployment("web", 4, "450m", "8Mi", OnClaim("new")))
	claim = c.AwaitClaim("new", v1alpha1.ConditionOpened, metav1.ConditionFalse, "node.cilium.io/agent-not-ready keeps out DaemonSet kube-system/logs")
	if node := c.NodeOf(claim); !node.Spec.Unschedulable || hasTaintKey(node, v1alpha1.TaintUnregistered) {
		t.Errorf("An opening node has the spec %+v", node.Spec)
	}

	agent("cilium")
	claim = c.AwaitOpen("new")
	if message := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionOpened).Message; message != "" {
		t.Errorf("The node %s", message)
	}
	c.AwaitRunning("logs", 2)
	c.AwaitRunning("web", 3)

	t.Log("A daemon that cannot be placed keeps no node closed for long.")
	c.AwaitClaim("cramped", v1alpha1.ConditionOpened, metav1.ConditionTrue, "without a pod of DaemonSet kube-system/huge")
}

func refusalsEndAtTheDeadline(t *testing.T, c *Cluster) {
	c.ApplyYAML(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-cordon}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  validations:
  - {expression: "!has(object.spec.unschedulable)", message: cordons are not allowed}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-cordon}
spec: {policyName: no-cordon, validationActions: [Deny]}`)
	c.Apply(Class("default"), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "probe"}})
	c.Eventually("the policy is in force", func() error {
		cordon, dryRun := []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), "probe", types.MergePatchType, cordon, dryRun)
		return Expect(apierrors.IsInvalid(err), "a cordon gives %v", err)
	})
	c.AwaitClass("default", metav1.ConditionTrue)
	before := len(c.Launched())
	hasty := func(name string, timeout v1alpha1.Duration) *v1alpha1.NodeClaim {
		claim := Claim(name, "m5.large")
		claim.Spec.StartupTimeout = timeout
		return claim
	}
	c.Apply(hasty("refused", "10s"))
	c.AwaitClaim("refused", v1alpha1.ConditionRegistered, metav1.ConditionFalse, "cordons are not allowed")
	c.Must(c.Fault("outage", "CreateFleet"))
	c.Apply(hasty("unanswered", "5s"))
	c.AwaitClaim("unanswered", v1alpha1.ConditionLaunchFailed, metav1.ConditionTrue, "no instance within")
	refused := c.AwaitClaim("refused", v1alpha1.ConditionLaunchFailed, metav1.ConditionTrue, "cordons are not allowed")
	c.Must(c.Fault("clear"))
	c.Delete(Claim("refused", ""))
	c.AwaitGone(refused)
	c.Must(Expect(len(c.Launched()) == before+1, "launched %v", c.Launched()))
}
