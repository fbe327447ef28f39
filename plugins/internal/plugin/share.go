package plugin

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/share"
)

var _ fwk.PostBindPlugin = (*Plugin)(nil)

// onDemandDeletionCost is too small to weigh in a move.
const onDemandDeletionCost = 1000

// PostBind makes a ReplicaSet that keeps a share on demand give up its spot pods first when it shrinks.
func (p *Plugin) PostBind(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, nodeName string) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind != "ReplicaSet" || metav1.HasAnnotation(pod.ObjectMeta, corev1.PodDeletionCost) || !p.cluster.HasShare(pod) {
		return
	}
	if node, err := p.cluster.Informers.Core().V1().Nodes().Lister().Get(nodeName); err != nil || share.IsSpot(node) {
		return
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:"%d"}}}`, pod.UID, corev1.PodDeletionCost, onDemandDeletionCost)
	if _, err := p.cluster.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		// A move restores the share if the pod is then deleted.
		klog.FromContext(ctx).Error(err, "Could not set a pod's deletion cost", "pod", klog.KObj(pod))
	}
}
