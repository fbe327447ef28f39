package diagnose

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/share"
)

// invalidAnnotations finds the settings that no schema checks.
func (c CheckedCluster) invalidAnnotations() (findings []Finding) {
	workloads := c.workloadsWhere(func(pod *corev1.Pod) bool {
		text, isSet := pod.Annotations[v1alpha1.AnnotationMinOnDemand]
		if !isSet {
			return false
		}
		_, err := share.Parse(text)
		return err != nil
	})
	if len(workloads) > 0 {
		findings = append(findings, Finding{Reason: ReasonInvalidAnnotation, Objects: workloads, Message: fmt.Sprintf(
			"The annotation %s is neither a count such as 2 nor a percentage such as 30%% on the pods of %s, so all of them are kept on demand.",
			v1alpha1.AnnotationMinOnDemand, printing.Some(workloads, namesShown))})
	}
	for _, class := range c.PriorityClasses {
		text, isSet := class.Annotations[v1alpha1.AnnotationPreemptAfter]
		if patience, err := time.ParseDuration(text); isSet && (err != nil || patience < 0) {
			findings = append(findings, Finding{Reason: ReasonInvalidAnnotation, Objects: []string{"PriorityClass " + class.Name}, Message: fmt.Sprintf(
				"The annotation %s=%.32q of PriorityClass %s is no duration such as 2m, so the scheduler's preemptAfter applies.",
				v1alpha1.AnnotationPreemptAfter, text, class.Name)})
		}
	}
	return findings
}
