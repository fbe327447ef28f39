package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func withPriority(c *Cluster, name string, value int32) PodOption {
	c.Apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value})
	return func(template *corev1.PodTemplateSpec) { template.Spec.PriorityClassName = name }
}

func TestSeatsHoldAgainstOtherPodsButYieldToPriority(t *testing.T) {
	c := Start(t, Options{})
	// The taint keeps the seated pod off its open node, while pods that tolerate it could come.
	const agent = "example.com/agent"
	c.Kubelets.Inject("*", kubelet.Taint(corev1.Taint{Key: agent, Effect: corev1.TaintEffectNoSchedule}, time.Hour))
	pool := Pool("default", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("1")}
	c.Apply(Class("default"), pool, Deployment("seated", 1, "1200m", "64Mi"))
	c.AwaitReason("seated", v1alpha1.ReasonWaitingForNode, agent)

	c.Apply(Deployment("small", 1, "300m", "64Mi", Tolerating(agent)), Deployment("intruder", 1, "1", "64Mi", Tolerating(agent)))
	c.AwaitRunning("small", 1)
	c.AwaitReason("intruder", v1alpha1.ReasonLimitReached)

	c.Must(c.Kill(Scheduler))
	c.Apply(Deployment("witness", 1, "10m", "64Mi", Tolerating(agent)))
	c.AwaitRunning("witness", 1)
	c.Must(c.CheckRunning("intruder", 0))

	c.Apply(Deployment("urgent", 1, "1", "64Mi", Tolerating(agent), withPriority(c, "urgent", 1000)))
	c.AwaitRunning("urgent", 1)
	c.AwaitReason("seated", v1alpha1.ReasonLimitReached)
	c.Must(c.CheckLaunched("m5.large"))
}

func TestAPodPreemptsInsteadOfBuyingButNotOnceItHasASeat(t *testing.T) {
	c := Start(t, Options{})
	important := withPriority(c, "important", 1000)
	c.Apply(Class("default"), Pool("default", "m5.large"), Pod("victim", "1500m", "64Mi"))
	c.AwaitRunning("victim", 1)
	first := c.Nodes()[0].Name

	// With the node cordoned there is nobody to evict, so a node is bought.
	cordon := func(unschedulable bool) {
		_, err := c.Kube.CoreV1().Nodes().Patch(t.Context(), first, types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, unschedulable), metav1.PatchOptions{})
		c.Must(err)
	}
	cordon(true)
	c.Eventually("the cordon shows", func() error { return Expect(len(c.Nodes()[0].Spec.Taints) > 0, "the node has no taint") })
	c.Kubelets.Inject("*", kubelet.BootDelay(time.Hour))
	c.Apply(Pod("seated", "1500m", "64Mi", important))
	c.AwaitReason("seated", v1alpha1.ReasonWaitingForNode)
	cordon(false)
	c.Consistently("the seated pod evicts nobody", 3*time.Second, func() error { return c.CheckRunning("victim", 1) })

	c.Apply(Pod("preemptor", "1600m", "64Mi", withPriority(c, "top", 2000)))
	c.AwaitRunning("preemptor", 1)
	c.Must(c.CheckRunning("victim", 0))
	c.Must(c.CheckLaunched("m5.large", "m5.large"))

	c.Apply(Pod("lowest", "1500m", "64Mi"))
	c.Eventually("no victim is looked for", func() error {
		_, scheduled := podutil.GetPodCondition(&c.Pods("lowest")[0].Status, corev1.PodScheduled)
		return Expect(scheduled != nil && strings.Contains(scheduled.Message, "no pod has a lower priority"), "the pod's condition is %v", scheduled)
	})
}

func TestPodsWithRulesAboutEachOtherReachTheirSeatsWithNoSecondPlan(t *testing.T) {
	c := Start(t, Options{})
	// Zones that open at different times would tempt pods into the first.
	c.Kubelets.Inject("us-east-1b", kubelet.BootDelay(4*time.Second))
	c.Kubelets.Inject("us-east-1c", kubelet.BootDelay(7*time.Second))
	history := c.WatchPods()
	c.Apply(Class("default"), Pool("default", "m5.large", "m5.xlarge"),
		Deployment("zonal", 9, "500m", "64Mi", SpreadOver(corev1.LabelTopologyZone)),
		Deployment("apart", 3, "200m", "64Mi", OnePerNode()),
		Deployment("together", 2, "1500m", "64Mi", TogetherIn(corev1.LabelTopologyZone)))
	for app, count := range map[string]int{"zonal": 9, "apart": 3, "together": 2} {
		c.AwaitRunning(app, count)
	}

	zoneOf, perZone := map[string]string{}, map[string]int{}
	for _, node := range c.Nodes() {
		zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
	}
	for _, pod := range c.Pods("zonal") {
		perZone[zoneOf[pod.Spec.NodeName]]++
	}
	c.Must(Expect(perZone["us-east-1a"] == 3 && perZone["us-east-1b"] == 3 && perZone["us-east-1c"] == 3, "the spread is %v", perZone))
	c.Must(history.CheckAllUsed(c.EC2.Instances()))
	c.Eventually("the seats are cleared", func() error {
		for _, claim := range c.Claims() {
			if len(claim.Spec.Seats) > 0 {
				return Expect(false, "%s has %v", claim.Name, claim.Spec.Seats)
			}
		}
		return nil
	})
}

func TestASurgeIsBoughtForBeforeItsPodsExist(t *testing.T) {
	c := Start(t, Options{Config: Config{ControllerQPS: 2}})
	c.Kubelets.Inject("*", kubelet.BootDelay(time.Hour))
	c.Apply(Class("default"), Pool("default", "m5.24xlarge"), Deployment("surge", 900, "1", "64Mi"))
	c.Eventually("all ten nodes are claimed", func() error { return Expect(len(c.Claims()) == 10, "%d are", len(c.Claims())) })
	c.Must(Expect(len(c.Pods("surge")) < 800, "the pods existed first"))

	c.Scale("surge", 0)
	c.Eventually("the claims for pods that will never exist are cancelled", func() error {
		return Expect(len(c.Claims()) < 10, "%d remain", len(c.Claims()))
	})
}

func TestRequiredReplicaSpreadBuysASecondZoneThoughTheFirstHasRoom(t *testing.T) {
	c := Start(t, Options{Config: Config{SchedulerConfig: `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{pluginConfig: [{name: Mortise, args: {requireReplicaSpread: true}}]}]`}})
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "100m", "64Mi"))
	c.AwaitRunning("web", 1)
	c.Scale("web", 4)
	c.AwaitRunning("web", 4)
	c.Must(c.CheckLaunched("m5.large", "m5.large"))
	instances := c.EC2.Instances()
	c.Must(Expect(instances[0].Zone != instances[1].Zone, "both nodes are in %s", instances[0].Zone))

	// Replicas confined to one zone still run.
	c.Apply(Deployment("pinned", 2, "100m", "64Mi", Selecting(corev1.LabelTopologyZone, instances[0].Zone)))
	c.AwaitRunning("pinned", 2)
}

func TestRefusedTwinsAreNotAllRetriedYetAllTakeRoomThatComesFree(t *testing.T) {
	c := Start(t, Options{})
	pool := Pool("default", "m5.large")
	pool.Spec.Limits = corev1.ResourceList{v1alpha1.ResourceNodes: resource.MustParse("1")}
	pool.Spec.Disruption.ConsolidateAfter = v1alpha1.Never
	c.Apply(Class("default"), pool, Deployment("hog", 1, "1900m", "64Mi"))
	c.AwaitRunning("hog", 1)
	const twins = 20
	c.Apply(Deployment("queued", twins, "90m", "64Mi"))
	told := func(kind corev1.PodConditionType, phrase string) (count int) {
		for _, pod := range c.Pods("queued") {
			if _, condition := podutil.GetPodCondition(&pod.Status, kind); condition != nil && strings.Contains(condition.Reason+condition.Message, phrase) {
				count++
			}
		}
		return count
	}
	c.Eventually("all have been tried and refused", func() error {
		return Expect(told(v1alpha1.PodConditionNodePlanned, v1alpha1.ReasonLimitReached) == twins && told(corev1.PodScheduled, "0/1 nodes") == twins, "some have not")
	})

	// A pod that is tried again is told of the second node. The end of a pod would have them all tried.
	c.Apply(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cordoned"}, Spec: corev1.NodeSpec{Unschedulable: true}}, Deployment("passing", 1, "10m", "1Mi"))
	c.AwaitRunning("passing", 1)
	c.Scale("passing", 0)
	c.Eventually("some are tried again", func() error { return Expect(told(corev1.PodScheduled, "0/2 nodes") > 0, "none is") })
	c.Consistently("most are not", 2*time.Second, func() error { return Expect(told(corev1.PodScheduled, "0/2 nodes") < twins/2, "they are") })

	c.Scale("hog", 0)
	c.AwaitRunning("queued", twins)
}

func TestNewTwinsOfAWaitingPodGoUntriedYetAreToldWhyAndRun(t *testing.T) {
	c := Start(t, Options{})
	c.Kubelets.Inject("*", kubelet.NeverReady())
	c.Apply(Class("default"), Pool("default", "m5.large"), Deployment("web", 1, "10m", "1Mi"))
	c.AwaitReason("web", v1alpha1.ReasonWaitingForNode)

	const twins = 12
	c.Scale("web", twins)
	with := func(kind corev1.PodConditionType) (count int) {
		for _, pod := range c.Pods("web") {
			if _, condition := podutil.GetPodCondition(&pod.Status, kind); condition != nil {
				count++
			}
		}
		return count
	}
	c.Eventually("all are told why they wait", func() error { return Expect(with(v1alpha1.PodConditionNodePlanned) == twins, "some are not") })
	// The one that stays awake can be another than the first.
	c.Must(Expect(with(corev1.PodScheduled) <= 2, "%d pods were tried", with(corev1.PodScheduled)))

	c.Must(c.Kubelets.SetHealthy(c.LiveInstances()[0].ID, true))
	c.AwaitRunning("web", twins)
	c.Must(c.CheckLaunched("m5.large"))
}
