package handover

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// release begins the handover of a pod, which is to stay until so many others are Ready.
func release(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, awaited int, now time.Time) error {
	return change(ctx, client, pod, "releasing", metadata{
		ResourceVersion: pod.ResourceVersion,
		Labels:          map[string]*string{appsv1.DefaultDeploymentUniqueLabelKey: nil, v1alpha1.LabelReleased: new(workloads.TemplateHash(pod))},
		Annotations: map[string]*string{
			v1alpha1.AnnotationReleaseTime: new(now.UTC().Format(time.RFC3339)), v1alpha1.AnnotationAwaitedReplicas: new(strconv.Itoa(awaited)),
		},
		// Left as the controller, the ReplicaSet would remove its reference. As a mere owner it still takes the pod with it when it is deleted.
		OwnerReferences: []ownership{{UID: workloads.ControllerOf(pod).UID, Controller: false}},
	})
}

// GiveBack undoes a release. The ReplicaSet adopts the pod and deletes one, preferring a pod that is not Ready.
func GiveBack(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	return change(ctx, client, pod, "giving back", metadata{
		ResourceVersion: pod.ResourceVersion,
		Labels:          map[string]*string{appsv1.DefaultDeploymentUniqueLabelKey: new(workloads.TemplateHash(pod)), v1alpha1.LabelReleased: nil},
		Annotations:     map[string]*string{v1alpha1.AnnotationReleaseTime: nil, v1alpha1.AnnotationAwaitedReplicas: nil},
	})
}

// LeaveAlone marks a pod so that LeftAlone reports its workload. A rollout ends that, by replacing the pod.
func LeaveAlone(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, why string, until time.Time) error {
	return change(ctx, client, pod, "marking", metadata{Annotations: map[string]*string{
		v1alpha1.AnnotationLeftAloneUntil: new(until.UTC().Format(time.RFC3339)), v1alpha1.AnnotationLeftAloneReason: &why,
	}})
}

// metadata is a strategic merge patch of a pod's. A nil value removes its key.
type metadata struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations"`
	OwnerReferences []ownership        `json:"ownerReferences,omitempty"`
}

type ownership struct {
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller"`
}

// change makes one write. A pod that has gone is no error.
func change(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, doing string, changes metadata) error {
	patch, err := json.Marshal(map[string]metadata{"metadata": changes})
	if err == nil {
		_, err = client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("%s pod %s/%s: %w", doing, pod.Namespace, pod.Name, err)
	}
	return nil
}

// Evict asks the API server once to evict a pod.
func Evict(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	// The typed client would sleep through each refusal's Retry-After, and hold up other pods.
	return client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}
