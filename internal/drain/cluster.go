package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// ClusterAccess is what a Drainer reads and writes.
type ClusterAccess struct {
	Lookups
	Kube         kubernetes.Interface
	Events       record.EventRecorder
	History      *history.Recorder
	Controllers  workloads.Controllers
	Pacer        *handover.Pacer
	Volumes      corelisters.PersistentVolumeLister
	VolumeClaims corelisters.PersistentVolumeClaimLister
	Clock        clock.PassiveClock
	// Workers is how many of a node's pods or workloads are seen to at once.
	Workers int
}

// Lookups come from a cache, but for ReadPodsOn.
type Lookups interface {
	PodsOn(node string) []*corev1.Pod
	ReadPodsOn(ctx context.Context, node string) ([]*corev1.Pod, error)
	DisksOn(node string) []*storagev1.VolumeAttachment
	BudgetsIn(namespace string) []*policyv1.PodDisruptionBudget
	// HasNodePorts reports whether any Service may have a load balancer send its traffic to nodes.
	HasNodePorts() bool
}

func hasOpened(claim *v1alpha1.NodeClaim) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, v1alpha1.ConditionOpened)
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
