// Package inventory holds the objects that bear on a plan or an explanation,
// read from files or from a cluster.
package inventory

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
	"github.com/mortise-autoscaler/mortise/internal/manifest"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// Objects are one cluster's. Each list is sorted by namespace and name.
type Objects struct {
	Pools   []*v1alpha1.NodePool
	Classes []*v1alpha1.EC2NodeClass
	Claims  []*v1alpha1.NodeClaim
	Slices  []*v1alpha1.CatalogSlice

	Commitments []*v1alpha1.Commitment

	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	Namespaces []*corev1.Namespace
	Services   []*corev1.Service

	Deployments            []*appsv1.Deployment
	ReplicaSets            []*appsv1.ReplicaSet
	StatefulSets           []*appsv1.StatefulSet
	DaemonSets             []*appsv1.DaemonSet
	ReplicationControllers []*corev1.ReplicationController
	Jobs                   []*batchv1.Job
	CronJobs               []*batchv1.CronJob

	// These are read from files alone. In a cluster, their controllers have done their work.
	Rollouts                 []*Rollout
	HorizontalPodAutoscalers []*HorizontalPodAutoscaler
	ScaledObjects            []*ScaledObject
	ScaledJobs               []*ScaledJob
	// AtMaximum has every autoscaler ask for all that it may. Autoscaled has their workloads, once those are expanded.
	AtMaximum  bool
	Autoscaled []Autoscaled

	PodDisruptionBudgets []*policyv1.PodDisruptionBudget

	Buffers      []*headroom.CapacityBuffer
	PodTemplates []*corev1.PodTemplate
	PodGroups    []*coscheduling.PodGroup
	Requests     []*provreq.ProvisioningRequest
	// NativePodGroups are Kubernetes' own.
	NativePodGroups []*schedulingv1beta1.PodGroup

	LimitRanges     []*corev1.LimitRange
	ResourceQuotas  []*corev1.ResourceQuota
	PriorityClasses []*schedulingv1.PriorityClass
	RuntimeClasses  []*nodev1.RuntimeClass

	Volumes           []*corev1.PersistentVolume
	VolumeClaims      []*corev1.PersistentVolumeClaim
	StorageClasses    []*storagev1.StorageClass
	CSINodes          []*storagev1.CSINode
	CSIDrivers        []*storagev1.CSIDriver
	StorageCapacities []*storagev1.CSIStorageCapacity
	VolumeAttachments []*storagev1.VolumeAttachment

	DeviceClasses          []*resourcev1.DeviceClass
	ResourceSlices         []*resourcev1.ResourceSlice
	ResourceClaims         []*resourcev1.ResourceClaim
	ResourceClaimTemplates []*resourcev1.ResourceClaimTemplate

	// refusedClasses and poolKubelets are what converting Karpenter's objects left over; see convert.Conversion.
	refusedClasses map[string]error
	poolKubelets   map[string]*v1alpha1.Kubelet
	// Notes tell of what was skipped, or read in a way that the user may not expect.
	Notes    []string
	Unpriced []Unpriced

	sources map[metav1.Object]*manifest.Document
}

// Autoscaled is a workload with the pods that it is planned with, and the most that its autoscaler allows.
type Autoscaled struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      int    `json:"pods"`
	MaxPods   int    `json:"maxPods"`
}

// NewAutoscaled returns the entry of a workload.
func NewAutoscaled(name workloads.Name, pods, maxPods int) Autoscaled {
	return Autoscaled{Kind: name.Kind, Namespace: name.Namespace, Name: name.Name, Pods: pods, MaxPods: maxPods}
}

// Notef adds a note.
func (o *Objects) Notef(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// Errorf returns an error that names one of the objects, and its place if it came from a file.
func (o *Objects) Errorf(object metav1.Object, format string, args ...any) error {
	if doc, ok := o.sources[object]; ok {
		return doc.Errorf(format, args...)
	}
	return fmt.Errorf("%s: %w", Key(object), fmt.Errorf(format, args...))
}

// Key returns namespace/name, or the name alone of an object that has no namespace.
func Key(object metav1.Object) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

// UIDOf makes up the UID of an object that was written by hand.
func UIDOf(kind string, object metav1.Object) types.UID { return types.UID(kind + "/" + Key(object)) }

// ByKey indexes objects by Key.
func ByKey[T metav1.Object](objects []T) map[string]T {
	index := make(map[string]T, len(objects))
	for _, object := range objects {
		index[Key(object)] = object
	}
	return index
}
