package deschedule

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
)

// awaitJobs returns the step that closes a node so that its Jobs can come to an end, or opens it again, or nil if
// it is as it should be. A cordon, unlike a taint, lets daemon pods be replaced during a wait that may take days.
func (p *pass) awaitJobs(node *disruption.Node, shouldWait bool) step {
	if node.Claim == nil || shouldWait == protection.AwaitsJobs(node.Real) && (!shouldWait || node.Real.Spec.Unschedulable) {
		return nil
	}
	return func(ctx context.Context) error {
		return p.Cluster.PatchNode(ctx, node.Real, func(node *corev1.Node) {
			if !shouldWait {
				// A cordon that someone else has set stays.
				node.Spec.Unschedulable = node.Spec.Unschedulable && !metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationCordonedForJobs)
				delete(node.Annotations, v1alpha1.AnnotationAwaitsJobsSince)
				delete(node.Annotations, v1alpha1.AnnotationCordonedForJobs)
				return
			}
			if !protection.AwaitsJobs(node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationAwaitsJobsSince, p.view.Now.UTC().Format(time.RFC3339))
			}
			if !node.Spec.Unschedulable {
				node.Spec.Unschedulable = true
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationCordonedForJobs, "true")
			}
		})
	}
}
