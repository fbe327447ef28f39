package headroom

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
)

// maxPods bounds the work for a mistyped count.
const maxPods = 20000

// SpecProblem is why a buffer keeps no room.
type SpecProblem struct{ Reason, Message string }

func invalid(format string, args ...any) *SpecProblem {
	return &SpecProblem{ReasonResolutionFailed, fmt.Sprintf(format, args...)}
}

// source is the template that a buffer names, with the replicas of its workload.
type source struct {
	template *corev1.PodTemplateSpec
	replicas int32
}

// Namespace is a buffer's own.
type Namespace struct {
	// Find returns the object of a kind and name, or nil.
	Find func(kind, name string) runtime.Object
	Pods func(labels.Selector) []*corev1.Pod
	// Admit returns a pod as the API server would store it.
	Admit func(*corev1.Pod) (*corev1.Pod, error)
}

// StandIns returns a pod for each that the buffer keeps room for. They have no UID.
func (b *CapacityBuffer) StandIns(namespace Namespace) ([]*corev1.Pod, *SpecProblem) {
	from, problem := b.resolve(namespace.Find)
	if problem != nil {
		return nil, problem
	}
	template := *from.template
	if b.Spec.ScalableRef != nil && len(template.Labels) > 0 {
		// Only a real pod shows what webhooks add.
		if pods := namespace.Pods(labels.SelectorFromSet(template.Labels)); len(pods) > 0 {
			newest := slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
				return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
			}).Spec
			template.Spec.InitContainers, template.Spec.Containers, template.Spec.Resources = newest.InitContainers, newest.Containers, newest.Resources
		}
	}
	admitted, err := namespace.Admit(b.pod(template.DeepCopy()))
	if err != nil {
		return nil, invalid("the API server would not create such a pod: %v", err)
	}
	return b.copies(admitted, from.replicas)
}

var workloadGroups = map[string]string{"Deployment": "apps", "ReplicaSet": "apps", "StatefulSet": "apps", "Job": "batch", "ReplicationController": ""}

// SourceName is that of the PodTemplate or workload that gives the pods' shape.
func (b *CapacityBuffer) SourceName() string {
	return cmp.Or(ptr.Deref(b.Spec.PodTemplateRef, TemplateReference{}).Name, ptr.Deref(b.Spec.ScalableRef, WorkloadReference{}).Name)
}

// resolve checks a buffer, and finds what it names.
func (b *CapacityBuffer) resolve(find func(kind, name string) runtime.Object) (source, *SpecProblem) {
	switch spec := b.Spec; {
	case spec.ProvisioningStrategy != "" && spec.ProvisioningStrategy != ActiveCapacity:
		return source{}, invalid("spec.provisioningStrategy: %.80q is not supported: use %s", spec.ProvisioningStrategy, ActiveCapacity)
	case (spec.PodTemplateRef == nil) == (spec.ScalableRef == nil):
		return source{}, invalid("spec: set one of podTemplateRef and scalableRef")
	case spec.Replicas == nil && spec.Percentage == nil && len(spec.Limits) == 0:
		return source{}, invalid("spec: set replicas, percentage or limits")
	case ptr.Deref(spec.Replicas, 0) < 0 || ptr.Deref(spec.Percentage, 0) < 0:
		return source{}, invalid("spec: replicas and percentage must not be negative")
	case spec.PodTemplateRef != nil && spec.Percentage != nil:
		return source{}, invalid("spec.percentage: a PodTemplate has no replicas to take a share of: use scalableRef, or replicas")
	case spec.PodTemplateRef != nil:
		if template, ok := find("PodTemplate", spec.PodTemplateRef.Name).(*corev1.PodTemplate); ok {
			return source{template: &template.Template}, nil
		}
		return source{}, &SpecProblem{ReasonPodTemplateNotFound,
			fmt.Sprintf("spec.podTemplateRef: there is no PodTemplate %.253q in its namespace", spec.PodTemplateRef.Name)}
	}
	ref := b.Spec.ScalableRef
	if group, known := workloadGroups[ref.Kind]; !known || (ref.APIGroup != "" && ref.APIGroup != group) {
		return source{}, invalid("spec.scalableRef: a %.80q of the group %.80q is not supported: name one of Kubernetes' own workloads, or use podTemplateRef", ref.Kind, ref.APIGroup)
	}
	switch workload := find(ref.Kind, ref.Name).(type) {
	case *appsv1.Deployment:
		return source{&workload.Spec.Template, ptr.Deref(workload.Spec.Replicas, 1)}, nil
	case *appsv1.ReplicaSet:
		return source{&workload.Spec.Template, ptr.Deref(workload.Spec.Replicas, 1)}, nil
	case *appsv1.StatefulSet:
		return source{&workload.Spec.Template, ptr.Deref(workload.Spec.Replicas, 1)}, nil
	case *batchv1.Job:
		return source{&workload.Spec.Template, ptr.Deref(workload.Spec.Parallelism, 1)}, nil
	case *corev1.ReplicationController:
		return source{cmp.Or(workload.Spec.Template, &corev1.PodTemplateSpec{}), ptr.Deref(workload.Spec.Replicas, 1)}, nil
	default:
		return source{}, &SpecProblem{ReasonScalableRefNotFound,
			fmt.Sprintf("spec.scalableRef: there is no %s %.253q in its namespace", ref.Kind, ref.Name)}
	}
}

// pod returns what a template would submit, as the buffer's own. It has
// no claims, since the pods to come will have theirs, and no priority above any real pod's.
func (b *CapacityBuffer) pod(template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: b.Namespace, Name: b.Name, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: GroupVersion.String(), Kind: Kind, Name: b.Name, UID: b.UID, Controller: ptr.To(true)}},
	}}
	delete(pod.Labels, gang.Label)
	// The share is of the workload's own pods.
	delete(pod.Annotations, v1alpha1.AnnotationMinOnDemand)
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Spec.SchedulingGroup, pod.Spec.Volumes = "", nil, nil, nil
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts, containers[i].VolumeDevices = nil, nil
		}
	}
	pod.Spec.Priority = ptr.To[int32](math.MinInt32)
	return pod
}

// copies returns as many of the admitted pod as the buffer asks for.
func (b *CapacityBuffer) copies(admitted *corev1.Pod, replicas int32) ([]*corev1.Pod, *SpecProblem) {
	count := int64(math.MaxInt64)
	if b.Spec.Replicas != nil || b.Spec.Percentage != nil {
		count = max(int64(ptr.Deref(b.Spec.Replicas, 0)), (int64(ptr.Deref(b.Spec.Percentage, 0))*int64(replicas)+99)/100)
	}
	requests := resourcehelper.PodRequests(admitted, resourcehelper.PodResourcesOptions{})
	for name, limit := range b.Spec.Limits {
		if each := requests[name]; each.Sign() > 0 {
			// The slack keeps 0.3 / 0.1 from rounding down to 2.
			const slack = 1e-9
			count = min(count, int64(min(max(limit.AsApproximateFloat64()/each.AsApproximateFloat64()+slack, 0), math.MaxInt32)))
		}
	}
	if count == math.MaxInt64 {
		return nil, invalid("spec.limits: the pods request none of these resources, so their number is open: set replicas")
	}
	if count > maxPods {
		return nil, invalid("spec: it asks for room for %d pods, and the limit is %d", count, maxPods)
	}
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pod := *admitted
		// No real pod can have this name.
		pod.Name = b.Name + "+headroom+" + strconv.Itoa(i)
		pods[i] = &pod
	}
	return pods, nil
}

// Of returns namespace/name of the buffer that a pod stands in for, or "" for any other pod.
func Of(pod *corev1.Pod) string {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind == Kind && strings.Contains(pod.Name, "+headroom+") {
		return pod.Namespace + "/" + controller.Name
	}
	return ""
}
