package engine_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/test/kubelet"
	"github.com/mortise-autoscaler/mortise/test/scenario"
)

// Objects are written as they are in scenarios.
var (
	Pool, Require              = scenario.Pool, scenario.Require
	Deployment, DaemonSet, Pod = scenario.Deployment, scenario.DaemonSet, scenario.Pod
	Annotated, Selecting       = scenario.Annotated, scenario.Selecting
	Tolerating, GPUs           = scenario.Tolerating, scenario.GPUs
	SpreadOver, TogetherIn     = scenario.SpreadOver, scenario.TogetherIn
	onePerNode, byDefault      = scenario.OnePerNode(), scenario.ScheduledBy(corev1.DefaultSchedulerName)
	neverReady, doNotDisrupt   = Annotated(kubelet.AnnotationReadyAfter, "never"), Annotated("karpenter.sh/do-not-disrupt", "true")
)

func inPool(name string) scenario.PodOption { return Selecting(v1alpha1.LabelNodePool, name) }

func onNode(name string) scenario.PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = name }
}

func (w *world) priority(name string, value int32) scenario.PodOption {
	w.apply(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value})
	return ofClass(name)
}

func ofClass(name string) scenario.PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = name }
}

// consolidating turns consolidation on, with some nodes leaving at a time.
func consolidating(pool *v1alpha1.NodePool, nodes string) *v1alpha1.NodePool {
	pool.Spec.Disruption = v1alpha1.Disruption{
		ConsolidationPolicy: v1alpha1.ConsolidateWhenEmptyOrUnderutilized, ConsolidateAfter: "0s",
	}
	return budgeted(pool, nodes)
}

func budgeted(pool *v1alpha1.NodePool, nodes string, reasons ...v1alpha1.DisruptionReason) *v1alpha1.NodePool {
	pool.Spec.Disruption.Budgets = []v1alpha1.Budget{{Nodes: nodes, Reasons: reasons}}
	return pool
}

func limited(pool *v1alpha1.NodePool, name corev1.ResourceName, limit string) *v1alpha1.NodePool {
	pool.Spec.Limits = corev1.ResourceList{name: resource.MustParse(limit)}
	return pool
}

func ofTypes(pool *v1alpha1.NodePool, instanceTypes ...string) *v1alpha1.NodePool {
	return Require(pool, corev1.LabelInstanceTypeStable, instanceTypes...)
}

func guard(name, app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
			MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		},
	}
}

func podGroup(name string, minMember int32) *coscheduling.PodGroup {
	return &coscheduling.PodGroup{
		TypeMeta:   metav1.TypeMeta{APIVersion: coscheduling.SchemeGroupVersion.String(), Kind: "PodGroup"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}, Spec: coscheduling.PodGroupSpec{MinMember: minMember},
	}
}

// memberOf also makes the group the pod's app.
func memberOf(group string) scenario.PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Labels["app"], pod.Labels[gang.Label] = group, group }
}

func buffer(name string, spec headroom.Spec) *headroom.CapacityBuffer {
	return &headroom.CapacityBuffer{
		TypeMeta:   metav1.TypeMeta{APIVersion: headroom.GroupVersion.String(), Kind: headroom.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}, Spec: spec,
	}
}

func large(count int) []string { return slices.Repeat([]string{"m5.large"}, count) }
