package kube

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trim drops what the launcher never reads, which is most of a large cluster's bytes.
func trim(object any) (any, error) {
	if accessor, ok := object.(metav1.Object); ok {
		accessor.SetManagedFields(nil)
		delete(accessor.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	switch typed := object.(type) {
	case *corev1.Node:
		typed.Status.Images = nil
	case *appsv1.DaemonSet:
		typed.Spec.Template.Spec.Containers, typed.Spec.Template.Spec.InitContainers = nil, nil
	case *appsv1.Deployment:
		typed.Spec.Template = corev1.PodTemplateSpec{}
	case *appsv1.ReplicaSet:
		typed.Spec.Template = corev1.PodTemplateSpec{}
	case *appsv1.StatefulSet:
		typed.Spec.Template, typed.Spec.VolumeClaimTemplates = corev1.PodTemplateSpec{}, nil
	case *corev1.Pod:
		trimPod(typed)
	}
	return object, nil
}

func trimPod(pod *corev1.Pod) {
	spec := corev1.PodSpec{
		NodeName:                      pod.Spec.NodeName,
		Tolerations:                   pod.Spec.Tolerations,
		PriorityClassName:             pod.Spec.PriorityClassName,
		ResourceClaims:                pod.Spec.ResourceClaims,
		RestartPolicy:                 pod.Spec.RestartPolicy,
		TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
	}
	isDaemon := DaemonSetOf(pod) != ""
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			spec.Volumes = append(spec.Volumes, volume)
		} else if volume.HostPath != nil && !isDaemon {
			// The containers say whether it is written to.
			spec.Volumes, spec.Containers, spec.InitContainers = append(spec.Volumes, volume), pod.Spec.Containers, pod.Spec.InitContainers
		}
	}
	conditions := pod.Status.Conditions
	if pod.Spec.NodeName != "" {
		conditions = slices.Clone(slices.DeleteFunc(conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodReady }))
	} else if isDaemon {
		// An unbound daemon pod names its node in its affinity.
		spec.Affinity = pod.Spec.Affinity
	}
	pod.Spec, pod.Status = spec, corev1.PodStatus{Phase: pod.Status.Phase, StartTime: pod.Status.StartTime, Conditions: conditions}
}
