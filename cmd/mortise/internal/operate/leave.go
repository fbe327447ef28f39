package operate

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Leave has Mortise give up its nodes, or stop doing so.
func (o ClusterOperator) Leave(ctx context.Context, undo bool) (*Report, error) {
	r := &Report{Annotation: v1alpha1.AnnotationLeave,
		Effect: "Mortise keeps the nodes that it still has, and opens them to pods again. Pods that have left do not come back."}
	if undo {
		return r, o.applyToNamespace(ctx, explain.SystemNamespace, r)
	}
	objects, err := o.Client.Read(ctx, "", "NodeClaim", "NodePool", "Namespace", "Deployment", "StatefulSet", "CronJob")
	if err != nil {
		return nil, err
	}
	r.Value, r.Effect = actions.On, fmt.Sprintf("Mortise cordons its %s and gives them up in waves, within their budgets and protections. "+
		"It buys nothing for the pods that move, so they need another autoscaler or free room. Each wave waits until the pods of the last are Ready. "+
		"Follow it with mortise status, and stop it with mortise leave --undo.", printing.Count(len(objects.Claims), "node"))
	r.Findings = explain.HoldsIn(objects.Namespaces, objects.Pools, o.Now).Findings(o.Now)
	r.noteWhatNeedsMortise(objects)
	return r, o.applyToNamespace(ctx, explain.SystemNamespace, r)
}

func (r *Report) noteWhatNeedsMortise(objects *inventory.Objects) {
	var labelled []string
	for _, namespace := range objects.Namespaces {
		if actions.SendsToMortise(namespace) {
			labelled = append(labelled, namespace.Name)
		}
	}
	if len(labelled) > 0 {
		r.note(v1alpha1.ReasonNeedsMortise, "These namespaces still send new pods to Mortise, so the nodes of their pods stay: %s. "+
			"Run kubectl label namespaces -l %s %[2]s-", printing.Some(labelled, namesShown), v1alpha1.LabelScheduling)
	}
	check := func(kind string, object metav1.Object, template *corev1.PodTemplateSpec) {
		if why := actions.NeedsMortise(template, nil, v1alpha1.SchedulerName); why != "" {
			r.note(v1alpha1.ReasonNeedsMortise, "%s %s still needs Mortise: %s.", kind, inventory.Key(object), why)
		}
	}
	for _, deployment := range objects.Deployments {
		check("Deployment", deployment, &deployment.Spec.Template)
	}
	for _, set := range objects.StatefulSets {
		check("StatefulSet", set, &set.Spec.Template)
	}
	for _, job := range objects.CronJobs {
		check("CronJob", job, &job.Spec.JobTemplate.Spec.Template)
	}
}
