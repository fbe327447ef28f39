// Package workloads traces a pod to what its user deployed, and reads how that is rolled out.
package workloads

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// Name names what a user deployed.
type Name struct {
	Kind, Namespace, Name string
}

// String returns a name such as "Deployment shop/web".
func (n Name) String() string { return n.Kind + " " + n.Namespace + "/" + n.Name }

// NameOf returns a pod's controller, the Deployment behind that, or the pod itself if it is bare.
func NameOf(pod *corev1.Pod) Name {
	owner := ControllerOf(pod)
	if owner == nil {
		return Name{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	if hash := TemplateHash(pod); owner.Kind == "ReplicaSet" && hash != "" {
		if name, ok := strings.CutSuffix(owner.Name, "-"+hash); ok {
			return Name{Kind: "Deployment", Namespace: pod.Namespace, Name: name}
		}
	}
	return Name{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}

// TemplateHash returns the revision of a Deployment's pod, or "" for any other pod.
func TemplateHash(pod *corev1.Pod) string {
	return cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[v1alpha1.LabelReleased])
}

// ControllerOf returns a pod's controller, or nil. For a pod that a handover has released, it is the one that it had.
func ControllerOf(pod *corev1.Pod) *metav1.OwnerReference {
	if pod.Labels[v1alpha1.LabelReleased] != "" {
		for i := range pod.OwnerReferences {
			if owner := &pod.OwnerReferences[i]; owner.Kind == "ReplicaSet" {
				return owner
			}
		}
	}
	return metav1.GetControllerOfNoCopy(pod)
}

// IsReplicated reports whether a pod's controller is one of Kubernetes' own that keep a number of replicas.
func IsReplicated(pod *corev1.Pod) bool {
	owner := ControllerOf(pod)
	return owner != nil && (owner.APIVersion == "apps/v1" && (owner.Kind == "ReplicaSet" || owner.Kind == "StatefulSet") ||
		owner.APIVersion == "v1" && owner.Kind == "ReplicationController")
}

// RunsToCompletion reports whether evicting a pod would lose its work: it is meant to end, or nothing would re-create it.
func RunsToCompletion(pod *corev1.Pod) bool {
	owner, policy := ControllerOf(pod), pod.Spec.RestartPolicy
	return owner == nil || owner.Kind == "Job" || policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure
}

// IsFinished reports whether a pod has ended for good.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
