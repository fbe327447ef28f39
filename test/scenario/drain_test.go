package scenario

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/test/ec2emu"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
)

func evictionBudget(name, app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp(app), MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
	}
}

func withGrace(seconds int64) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func hasTaintKey(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// finishStopping ends a pod that the stand-in would keep terminating.
func finishStopping(c *Cluster, app string) {
	c.T.Helper()
	c.Eventually(app+" is terminating", func() error {
		for _, pod := range c.Pods(app) {
			if pod.DeletionTimestamp != nil {
				return c.Kube.CoreV1().Pods(pod.Namespace).Delete(c.T.Context(), pod.Name, *metav1.NewDeleteOptions(0))
			}
		}
		return Expect(false, "it is not")
	})
}

func TestDrain(t *testing.T) {
	c := Start(t, Options{NoScheduler: true, Config: Config{LauncherArgs: []string{"--load-balancer-delay=3s"}}})
	slow := Annotated(kubelet.AnnotationStopAfter, "never")
	critical := func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = "system-cluster-critical" }
	limited := Claim("limited", "m5.large")
	limited.Spec.TerminationGracePeriod = "8s"
	overDaemons := evictionBudget("logs", "logs", 1)
	overDaemons.Namespace = metav1.NamespaceSystem
	c.Apply(overDaemons, Class("default"), Claim("ordered", "m5.large"), Claim("blocked", "m5.large"), Claim("sticky", "m5.large"), limited,
		Deployment("app", 1, "10m", "8Mi", OnClaim("ordered"), slow, withGrace(600)),
		Deployment("dns", 1, "10m", "8Mi", OnClaim("ordered"), slow, withGrace(600), critical),
		DaemonSet("logs", "10m", "8Mi", OnClaim("ordered"), Tolerating(""), slow, withGrace(600)),
		Deployment("twice", 1, "10m", "8Mi", OnClaim("blocked")), evictionBudget("first", "twice", 1), evictionBudget("second", "twice", 1),
		Pod("wanted", "10m", "8Mi", OnClaim("blocked"), Annotated("karpenter.sh/do-not-disrupt", "true")),
		Deployment("sticky", 2, "10m", "8Mi", OnClaim("sticky"), Tolerating("")),
		Deployment("free", 5, "10m", "8Mi", OnClaim("limited")),
		Deployment("pinned", 1, "10m", "8Mi", OnClaim("limited"), withGrace(2)), evictionBudget("pinned", "pinned", 0))
	for app, count := range map[string]int{"app": 1, "dns": 1, "logs": 1, "twice": 1, "wanted": 1, "sticky": 2, "free": 5, "pinned": 1} {
		c.AwaitRunning(app, count)
	}
	ordered, blocked, sticky := c.AwaitOpen("ordered"), c.AwaitOpen("blocked"), c.AwaitOpen("sticky")
	limited = c.AwaitOpen("limited")
	untouched := func(claim *v1alpha1.NodeClaim, apps ...string) {
		t.Helper()
		c.Consistently("the instance and the later pods are left alone", 400*time.Millisecond, func() error {
			for _, app := range apps {
				if pods := c.Pods(app); len(pods) != 1 || pods[0].DeletionTimestamp != nil {
					return Expect(false, "%s was evicted", app)
				}
			}
			return Expect(c.Instance(claim.Status.InstanceID).State == ec2emu.StateRunning, "the instance was terminated")
		})
	}

	t.Log("A pod that two budgets select blocks its own drain, and says so.")
	c.Delete(Claim("blocked", ""))
	c.AwaitClaim("blocked", v1alpha1.ConditionDrained, metav1.ConditionFalse, "default/twice-", "first and second", "draining since")
	c.AwaitEvent(blocked.Status.NodeName, "DrainBlocked", "has waited", "default/twice-")

	t.Log("Meanwhile another node drains in order: workloads, critical workloads, volumes, daemons.")
	disk := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: "ebs.csi.aws.com", NodeName: ordered.Status.NodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("data")},
		},
	}
	c.Apply(disk)
	c.Must(c.Kube.CoreV1().Nodes().Delete(t.Context(), ordered.Status.NodeName, metav1.DeleteOptions{}))
	c.AwaitClaim("ordered", v1alpha1.ConditionDrained, metav1.ConditionFalse, "waiting for pod default/app-")
	if node := c.NodeOf(ordered); !hasTaintKey(node, v1alpha1.TaintLeaving) || node.Labels[corev1.LabelNodeExcludeBalancers] == "" {
		t.Errorf("A draining node has the taints %v and the labels %v", node.Spec.Taints, node.Labels)
	}
	untouched(ordered, "dns", "logs")
	finishStopping(c, "app")
	c.AwaitClaim("ordered", v1alpha1.ConditionDrained, metav1.ConditionFalse, "waiting for pod default/dns-")
	untouched(ordered, "logs")
	finishStopping(c, "dns")
	c.AwaitClaim("ordered", v1alpha1.ConditionDrained, metav1.ConditionFalse, "volume data")
	untouched(ordered, "logs")
	c.Delete(disk)
	c.AwaitClaim("ordered", v1alpha1.ConditionDrained, metav1.ConditionFalse, "waiting for pod kube-system/logs-")
	untouched(ordered)
	finishStopping(c, "logs")
	c.AwaitGone(ordered)

	t.Log("Pods that tolerate the taint and come back neither stall a drain nor outlive it.")
	c.Delete(Claim("sticky", ""))
	c.AwaitGone(sticky)
	c.AwaitRunning("sticky", 0)

	t.Log("A deadline ends a blocked drain, across a restart. Without one nothing is forced.")
	deleted := time.Now()
	c.Delete(Claim("limited", ""))
	c.AwaitClaim("limited", v1alpha1.ConditionDrained, metav1.ConditionFalse, "PodDisruptionBudget pinned", "the deadline is")
	c.AwaitRunning("free", 0)
	c.Must(c.Kill(Launcher))
	c.AwaitGone(limited)
	if ended := c.Instance(limited.Status.InstanceID).EndedAt; ended.Sub(deleted) < 5*time.Second {
		t.Errorf("The instance ended %s after the deletion, before the blocked pod's last call", ended.Sub(deleted))
	}
	untouched(blocked, "twice", "wanted")

	t.Log("The drain goes on as its obstacles go.")
	c.Delete(evictionBudget("second", "twice", 1))
	// Kubernetes tells only one of a pod's budgets when it becomes Ready. A change makes the other count again.
	c.Apply(evictionBudget("first", "twice", 2))
	c.AwaitClaim("blocked", v1alpha1.ConditionDrained, metav1.ConditionFalse, "default/wanted", "do-not-disrupt")
	c.Apply(Pod("wanted", "10m", "8Mi", OnClaim("blocked")))
	c.AwaitEmpty()

	t.Log("Even an empty node waits for load balancers, where there may be some.")
	c.Apply(Claim("target", "m5.large"), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: metav1.NamespaceDefault},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	target := c.AwaitOpen("target")
	deleted = time.Now()
	c.Delete(Claim("target", ""))
	c.AwaitGone(target)
	if took := c.Instance(target.Status.InstanceID).EndedAt.Sub(deleted); took < 3*time.Second {
		t.Errorf("The instance ended after %s", took)
	}
}
