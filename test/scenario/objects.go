package scenario

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
)

// Class is an AL2023 node class that works in the sandbox's account.
func Class(name string) *v1alpha1.EC2NodeClass {
	discovery := map[string]string{"karpenter.sh/discovery": "sandbox"}
	return &v1alpha1.EC2NodeClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.EC2NodeClassSpec{
			AMISelectorTerms:           []v1alpha1.AMISelectorTerm{{Alias: "al2023@latest"}},
			SubnetSelectorTerms:        []v1alpha1.SubnetSelectorTerm{{Tags: discovery}},
			SecurityGroupSelectorTerms: []v1alpha1.SecurityGroupSelectorTerm{{Tags: discovery}},
			InstanceProfile:            "nodes",
		},
	}
}

// Pool is an on-demand pool of these types, of the class "default". It removes
// only empty nodes, all at once, after 1 s.
func Pool(name string, instanceTypes ...string) *v1alpha1.NodePool {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec.NodeClassRef.Name = "default"
	pool.Spec.Disruption = v1alpha1.Disruption{
		ConsolidationPolicy: "WhenEmpty",
		ConsolidateAfter:    "1s",
		Budgets:             []v1alpha1.Budget{{Nodes: "100%"}},
	}
	Require(pool, v1alpha1.LabelCapacityType, string(v1alpha1.CapacityTypeOnDemand))
	if len(instanceTypes) > 0 {
		Require(pool, corev1.LabelInstanceTypeStable, instanceTypes...)
	}
	return pool
}

// Require confines a pool to some values of a label, in place of any that it had.
func Require(pool *v1alpha1.NodePool, key string, values ...string) *v1alpha1.NodePool {
	requirement := v1alpha1.Requirement{Key: key, Operator: v1alpha1.OperatorIn, Values: values}
	spec := &pool.Spec.Template.Spec
	for i := range spec.Requirements {
		if spec.Requirements[i].Key == key {
			spec.Requirements[i] = requirement
			return pool
		}
	}
	spec.Requirements = append(spec.Requirements, requirement)
	return pool
}

// PodOption changes a pod's template.
type PodOption func(*corev1.PodTemplateSpec)

// Template is a pod for Mortise's scheduler, labelled app=name.
func Template(name, cpu, memory string, options ...PodOption) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			SchedulerName: v1alpha1.SchedulerName,
			Containers: []corev1.Container{{
				Name:  "main",
				Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
				},
			}},
		},
	}
	for _, option := range options {
		option(&template)
	}
	return template
}

func selectApp(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Deployment is a Deployment of Template's pods.
func Deployment(name string, replicas int32, cpu, memory string, options ...PodOption) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectApp(name), Template: Template(name, cpu, memory, options...)},
	}
}

// Job runs so many of Template's pods at once. They end only if they are annotated to complete.
func Job(name string, pods int32, cpu, memory string, options ...PodOption) *batchv1.Job {
	template := Template(name, cpu, memory, options...)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec:       batchv1.JobSpec{Parallelism: &pods, Completions: &pods, Template: template},
	}
}

// DaemonSet is a DaemonSet in kube-system whose pods use the default scheduler.
func DaemonSet(name, cpu, memory string, options ...PodOption) *appsv1.DaemonSet {
	options = append([]PodOption{ScheduledBy(corev1.DefaultSchedulerName)}, options...)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem},
		Spec:       appsv1.DaemonSetSpec{Selector: selectApp(name), Template: Template(name, cpu, memory, options...)},
	}
}

// Pod is a bare pod.
func Pod(name, cpu, memory string, options ...PodOption) *corev1.Pod {
	template := Template(name, cpu, memory, options...)
	template.Name, template.Namespace = name, metav1.NamespaceDefault
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// ScheduledBy names the pod's scheduler.
func ScheduledBy(name string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { pod.Spec.SchedulerName = name }
}

// Annotated adds an annotation, such as one of the kubelet stand-in's.
func Annotated(key, value string) PodOption {
	return func(pod *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// Selecting confines the pod to nodes with a label.
func Selecting(key, value string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// Tolerating tolerates the taints with a key, or all taints if it is empty.
func Tolerating(key string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// GPUs asks for NVIDIA GPUs.
func GPUs(count int64) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(count, resource.DecimalSI)}
	}
}

// SpreadOver spreads the app's pods over a label's values, with a hard maxSkew of 1.
func SpreadOver(key string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selectApp(pod.Labels["app"]),
		})
	}
}

// OnePerNode keeps the app's pods on different nodes.
func OnePerNode() PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selectApp(pod.Labels["app"])}},
		}}
	}
}

// TogetherIn keeps the app's pods on nodes with one value of a label.
func TogetherIn(key string) PodOption {
	return func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: selectApp(pod.Labels["app"])}},
		}}
	}
}

// PodTemplate is one in the default namespace.
func PodTemplate(name, cpu, memory string, options ...PodOption) *corev1.PodTemplate {
	return &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault}, Template: Template(name, cpu, memory, options...),
	}
}

// Request is the YAML of a ProvisioningRequest that buys room for some pods of the PodTemplate of its name.
func Request(name string, pods int) string {
	return fmt.Sprintf(`{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: %[1]s, namespace: default},
  spec: {provisioningClassName: %[2]s, podSets: [{count: %[3]d, podTemplateRef: {name: %[1]s}}]}}`, name, provreq.ClassAtomic, pods)
}
