package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

// WarnOfLocalData says what is lost with a node that is about to be drained.
func (d *Drainer) WarnOfLocalData(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) {
	// A lister only fails on a bad selector.
	volumes, _ := d.cluster.Volumes.List(labels.Everything())
	pods := slices.DeleteFunc(d.cluster.PodsOn(node.Name), func(pod *corev1.Pod) bool {
		return isDaemon(pod) || !needsDraining(pod, d.cluster.Clock.Now())
	})
	data := protection.IndexLocalVolumes(volumes).DataOn(node, pods)
	if len(data) == 0 {
		return
	}
	klog.FromContext(ctx).Info("Local data will be lost", "node", klog.KObj(node), "data", data)
	message := "The node is being terminated, and this data will be lost: " + printing.Some(data, 5)
	d.cluster.Events.Event(claim, corev1.EventTypeWarning, "LocalDataLost", message)
	d.cluster.Events.Event(node, corev1.EventTypeWarning, "LocalDataLost", message)
}
