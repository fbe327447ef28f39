// Package leave gives up all of Mortise's nodes, for another autoscaler's or before Mortise is uninstalled.
// It says which may go and what is still bought. disruption/elsewhere.go sees their pods off.
package leave

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Order gives every node its reason to go.
func Order(survey disruption.Survey, _ *disruption.Candidate) (v1alpha1.MoveReason, string) {
	if !actions.IsLeaving(survey.Snapshot().Namespace) {
		return "", ""
	}
	return v1alpha1.MoveLeave, "the annotation " + v1alpha1.AnnotationLeave + " asks Mortise to give up its nodes"
}

// Protect keeps a node with a pod whose successor would only come back to Mortise.
func Protect(scheduler string) func(disruption.Survey, *disruption.Candidate) disruption.Verdict {
	return func(survey disruption.Survey, node *disruption.Candidate) (verdict disruption.Verdict) {
		s := survey.Snapshot()
		if !actions.IsLeaving(s.Namespace) {
			return verdict
		}
		began := survey.Since("leave")
		for _, pod := range node.Pods {
			if pod.DeletionTimestamp != nil || protection.HasWork(pod) || survey.IsDead(node) {
				continue
			}
			why := needsMortise(s, survey.WorkloadOf(pod), pod, scheduler)
			// What a webhook or an operator does to new pods shows only in the pods that come.
			if why == "" && pod.Spec.SchedulerName == scheduler && pod.CreationTimestamp.After(began) {
				why = "it was given to Mortise after the leave began; once its new pods no longer are, restart it"
			}
			message := fmt.Sprintf("%s still needs Mortise: %s", workloads.NameOf(pod), why)
			if why != "" && (verdict.IsNone() || message < verdict.Message) {
				verdict = disruption.Verdict{Reason: v1alpha1.ReasonNeedsMortise, Message: message}
			}
		}
		return verdict
	}
}

func needsMortise(s *snapshot.Snapshot, workload workloads.Workload, pod *corev1.Pod, scheduler string) string {
	template := workload.Template
	if template == nil {
		// Admission may have given it its scheduler and the fence, but what else it selects is its operator's doing.
		selector := maps.Clone(pod.Spec.NodeSelector)
		delete(selector, v1alpha1.LabelManaged)
		template = &corev1.PodTemplateSpec{
			ObjectMeta: pod.ObjectMeta, Spec: corev1.PodSpec{NodeSelector: selector, Affinity: pod.Spec.Affinity},
		}
	}
	return actions.NeedsMortise(template, s.Namespaces[pod.Namespace], scheduler)
}

// Demand leaves only what nobody else would serve: the pods that still name Mortise, and their successors to come.
func Demand(controllers workloads.Controllers, scheduler string) demand.Provider {
	return func(all *demand.Collection) {
		if !actions.IsLeaving(all.Namespace) {
			return
		}
		all.List = slices.DeleteFunc(all.List, func(d demand.Demand) bool {
			switch {
			case len(d.Pods) == 0 || d.Pods[0].Spec.SchedulerName != scheduler:
				return true
			case d.Source == demand.Successor:
				return needsMortise(all.Snapshot, controllers.Of(d.Pods[0]), d.Pods[0], scheduler) == ""
			}
			return d.Source != demand.Pending
		})
	}
}
