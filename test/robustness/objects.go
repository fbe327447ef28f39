package robustness

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/kubernetes/scheme"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	mortisescheme "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset/scheme"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/test/robustness/promises"
)

// eventOf keeps what the promises are about of an object in etcd. For other kinds the event is empty.
func eventOf(key string, value []byte) (promises.Event, error) {
	codecs := scheme.Codecs
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(key, "/registry/"), "/"); kind {
	case "pods", "minions", "daemonsets", "deployments", "statefulsets", "persistentvolumes", "events":
	case v1alpha1.GroupName:
		codecs = mortisescheme.Codecs
	default:
		return promises.Event{}, nil
	}
	object, _, err := codecs.UniversalDeserializer().Decode(value, nil, nil)
	if err != nil {
		return promises.Event{}, fmt.Errorf("decoding %s: %w", key, err)
	}
	switch object := object.(type) {
	case *corev1.Pod:
		return promises.Event{Pod: podOf(object)}, nil
	case *corev1.Node:
		return promises.Event{Node: &promises.Node{
			Name: object.Name, Instance: path.Base(object.Spec.ProviderID), Pool: object.Labels[v1alpha1.LabelNodePool],
			MilliCPU: object.Status.Allocatable.Cpu().MilliValue(), Closed: object.Spec.Unschedulable || len(object.Spec.Taints) > 0,
			GPUs: gpusOn(object),
		}}, nil
	case *appsv1.DaemonSet:
		spec := &object.Spec.Template.Spec
		return promises.Event{Daemon: &promises.Daemon{
			Name: object.Name, MilliCPU: milliCPU(spec), Pool: spec.NodeSelector[v1alpha1.LabelNodePool],
		}}, nil
	case *appsv1.Deployment:
		spec := &object.Spec.Template.Spec
		return promises.Event{Workload: &promises.Workload{
			Name: object.Name, Replicas: int(*object.Spec.Replicas),
			Surges: object.Spec.Strategy.RollingUpdate != nil && !hasRules(spec) && len(spec.Volumes) == 0 && object.Name != gangApp,
		}}, nil
	case *appsv1.StatefulSet:
		return promises.Event{Workload: &promises.Workload{Name: object.Name, Replicas: int(*object.Spec.Replicas)}}, nil
	case *corev1.PersistentVolume:
		if object.Spec.Local != nil {
			node := object.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
			return promises.Event{Volume: &promises.Volume{Name: object.Name, Node: node, Bound: object.Status.Phase == corev1.VolumeBound}}, nil
		}
	case *corev1.Event:
		if object.Reason == "EvictedBeforeSuccessor" {
			return promises.Event{Notice: &promises.Notice{PodUID: string(object.InvolvedObject.UID)}}, nil
		}
	case *v1alpha1.NodeClaim:
		return promises.Event{Claim: claimOf(object)}, nil
	case *v1alpha1.NodePool:
		return promises.Event{Pool: poolOf(object)}, nil
	}
	return promises.Event{}, nil
}

func milliCPU(spec *corev1.PodSpec) int64 {
	return spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func gpus(resources corev1.ResourceList) int64 {
	return resources.Name("nvidia.com/gpu", resource.DecimalSI).Value()
}

// gpusOn takes a node whose GPU is in a slice to have published it.
func gpusOn(node *corev1.Node) int64 {
	if node.Labels[v1alpha1.LabelNodePool] == "claims" {
		return 1
	}
	return gpus(node.Status.Allocatable)
}

func hasRules(spec *corev1.PodSpec) bool {
	return spec.Affinity != nil || len(spec.TopologySpreadConstraints) > 0
}

func podOf(object *corev1.Pod) *promises.Pod {
	pod := &promises.Pod{
		Name: object.Namespace + "/" + object.Name, UID: string(object.UID), MilliCPU: milliCPU(&object.Spec),
		Pool:      object.Spec.NodeSelector[v1alpha1.LabelNodePool],
		HasRules:  hasRules(&object.Spec),
		Protected: object.Annotations[v1alpha1.AnnotationDoNotDisrupt] == "true", Budgeted: object.Labels["app"] == budgetedApp,
		Node: object.Spec.NodeName, Phase: string(object.Status.Phase), Deleting: object.DeletionTimestamp != nil,
		GPUs:     gpus(object.Spec.Containers[0].Resources.Requests) + int64(len(object.Spec.ResourceClaims)),
		Priority: *object.Spec.Priority, Ready: podutil.IsPodReady(object),
	}
	// A pod that is being handed over has an owner and no controller.
	for _, owner := range object.OwnerReferences {
		switch owner.Kind {
		case "DaemonSet":
			pod.Daemon = owner.Name
		case "Job":
			pod.Job = true
		default:
			pod.Workload = object.Labels["app"]
		}
	}
	if pod.Workload == gangApp {
		pod.GangSize = gangSize
	}
	for _, volume := range object.Spec.Volumes {
		pod.HasVolume = pod.HasVolume || volume.PersistentVolumeClaim != nil
		pod.WritesHostPath = pod.WritesHostPath || volume.HostPath != nil
	}
	// The pod collector fails pods too, and gives no reason here.
	if object.Status.Phase == corev1.PodFailed {
		pod.Rejection = object.Status.Reason
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == v1alpha1.PodConditionNodePlanned && pod.Node == "" {
			pod.Reason = condition.Reason
		}
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			pod.Evicted = condition.Reason == "EvictionByEvictionAPI"
		}
	}
	return pod
}

func vcpusOf(instanceType string) int64 {
	facts, _ := instance.Lookup(instance.Builtin(), instanceType)
	return facts.VCPUs
}

func claimOf(object *v1alpha1.NodeClaim) *promises.Claim {
	status := object.Status
	claim := &promises.Claim{
		Name: object.Name, UID: string(object.UID), Pool: object.Spec.NodePool, Instance: status.InstanceID, Node: status.NodeName,
		Opened:   meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionOpened),
		Drained:  meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDrained),
		Deleting: object.DeletionTimestamp != nil,

		ShuttingDown: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionShuttingDown),
	}
	for _, offering := range object.Spec.Offerings {
		claim.VCPUs = max(claim.VCPUs, vcpusOf(cmp.Or(status.InstanceType, offering.InstanceType)))
	}
	if status.Launch != nil {
		claim.Launch, claim.LaunchSize = status.Launch.Token, len(status.Launch.NodeClaims)
	}
	if object.Spec.Move != nil {
		claim.Move = string(object.Spec.Move.Reason)
	}
	return claim
}

func poolOf(object *v1alpha1.NodePool) *promises.Pool {
	var sizes []int64
	for _, requirement := range object.Spec.Template.Spec.Requirements {
		for _, name := range requirement.Values {
			if requirement.Key == corev1.LabelInstanceTypeStable {
				sizes = append(sizes, vcpusOf(name))
			}
		}
	}
	nodes := object.Spec.Limits[v1alpha1.ResourceNodes]
	return &promises.Pool{
		Name: object.Name, MaxVCPUs: object.Spec.Limits.Cpu().Value(), MaxNodes: nodes.Value(), Replicas: object.Spec.Replicas,
		Budget: object.Spec.Disruption.Budgets[0].Nodes, LeastVCPUs: slices.Min(sizes), MostVCPUs: slices.Max(sizes),
	}
}
