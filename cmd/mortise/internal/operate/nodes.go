package operate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/cmd/mortise/internal/explain"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

const namesShown = 5

// Replace asks for a node's replacement, or takes that back.
func (o ClusterOperator) Replace(ctx context.Context, name string, undo bool) (*Report, error) {
	node, claim, err := o.find(ctx, name)
	if err != nil {
		return nil, err
	}
	r := &Report{Object: "Node " + node.Name, Annotation: v1alpha1.AnnotationReplace,
		Effect: fmt.Sprintf("Node %s is not to be replaced on request. Pods that have left it do not come back.", node.Name)}
	if !undo {
		if err := o.foreseeReplacement(ctx, node, claim, r); err != nil {
			return nil, err
		}
	}
	return r, apply[*corev1.Node](ctx, o, o.Client.Kube.CoreV1().Nodes(), node.Name, r.patch(), r)
}

func (o ClusterOperator) foreseeReplacement(ctx context.Context, node *corev1.Node, claim *v1alpha1.NodeClaim, r *Report) error {
	if claim.Spec.Annotations[v1alpha1.AnnotationReplace] == actions.On {
		return fmt.Errorf("node %s has %s from the template of NodePool %s, where it has no effect: take it out, which replaces all the pool's nodes",
			node.Name, v1alpha1.AnnotationReplace, claim.Spec.NodePool)
	}
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}
	list, err := o.Client.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, onNode)
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", node.Name, err)
	}
	var moved, namespaces []string
	for i := range list.Items {
		pod := &list.Items[i]
		if inventory.IsPerNode(pod) || workloads.IsFinished(pod) {
			continue
		}
		moved, namespaces = append(moved, inventory.Key(pod)), append(namespaces, pod.Namespace)
		if isProtected, _ := protection.DoNotDisrupt(pod, o.Now); isProtected || protection.IsUnsafeToEvict(pod) {
			r.note(v1alpha1.ReasonDoNotDisrupt, "It waits for pod %s, which an annotation protects.", inventory.Key(pod))
		} else if protection.HasWork(pod) {
			r.note(v1alpha1.ReasonWaitingForJobs, "It waits for pod %s to finish.", inventory.Key(pod))
		}
	}
	if key, _ := protection.OfNode(node, o.Now); key != "" {
		r.note(v1alpha1.ReasonDoNotDisrupt, "It waits while the node has the annotation %s.", key)
	}
	if kept := actions.KeepOf(node, o.Now); kept != nil && !kept.IsByCordon {
		r.note(v1alpha1.ReasonKept, "It waits, since the node %s. Run mortise keep node %s --undo.", kept, node.Name)
	}
	holds, _, err := o.holds(ctx)
	holds.Freezes = slices.DeleteFunc(holds.Freezes, func(f actions.Freeze) bool {
		return len(moved) == 0 || f.Scope == actions.ScopeNodePool && f.Name != claim.Spec.NodePool ||
			f.Scope == actions.ScopeNamespace && !slices.Contains(namespaces, f.Name)
	})
	steps := "It has no pod to move, so Mortise removes it"
	if len(moved) > 0 {
		steps = fmt.Sprintf("Mortise first finds or buys room for its %s (%s), then moves them under the usual protections, and removes the node",
			printing.Count(len(moved), "pod"), printing.Some(moved, namesShown))
	}
	r.Value, r.Findings = actions.On, append(r.Findings, holds.Findings(o.Now)...)
	r.Effect = fmt.Sprintf("Node %s (%s) is to be replaced. %s when the budgets of NodePool %s allow. Follow it with mortise explain node %[1]s.",
		node.Name, claim.Status.InstanceType, steps, claim.Spec.NodePool)
	return err
}

// Keep cordons a node and keeps it for a length of time, or undoes both.
func (o ClusterOperator) Keep(ctx context.Context, name string, length time.Duration, undo bool) (*Report, error) {
	node, claim, err := o.find(ctx, name)
	if err != nil {
		return nil, err
	}
	r := &Report{Object: "Node " + node.Name, Annotation: v1alpha1.AnnotationKeep,
		Effect: fmt.Sprintf("Node %s is uncordoned and no longer kept. If it is empty, Mortise removes it.", node.Name)}
	if !undo {
		term := actions.Term{End: o.after(length)}
		r.Value, r.Effect = term.Value(), fmt.Sprintf("Node %s is cordoned, and Mortise keeps it %s, even if it is empty. It costs %s an hour, "+
			"or $%.2f for that time. Its pods stay until you drain it.",
			node.Name, term, printing.Hourly(claim.Status.Price), claim.Status.Price.Dollars()*length.Hours())
		if claim.Status.CapacityType == v1alpha1.CapacityTypeSpot {
			r.note(v1alpha1.ReasonKept, "It is a spot instance, which EC2 may take back all the same.")
		}
	}
	change := r.patch()
	if !undo || !actions.HasOwnCordon(node) {
		// A cordon of Mortise's becomes the person's, so that Mortise does not lift it.
		change.Spec = &cordon{Unschedulable: !undo}
		change.Metadata.Annotations[v1alpha1.AnnotationCordonedForJobs] = nil
		change.Metadata.Annotations[v1alpha1.AnnotationAwaitedDaemons] = nil
	} else {
		r.Effect = fmt.Sprintf("Node %s is no longer kept. Its cordon is Mortise's own, and stays for as long as Mortise needs it.", node.Name)
	}
	return r, apply[*corev1.Node](ctx, o, o.Client.Kube.CoreV1().Nodes(), node.Name, change, r)
}

// find returns one of Mortise's nodes that is not being drained.
func (o ClusterOperator) find(ctx context.Context, name string) (*corev1.Node, *v1alpha1.NodeClaim, error) {
	objects, err := o.Client.Read(ctx, "", "NodeClaim")
	if err != nil {
		return nil, nil, err
	}
	claim := explain.ClaimNamed(objects.Claims, name)
	switch {
	case claim == nil:
		return nil, nil, fmt.Errorf("%q is no node, NodeClaim or instance of Mortise's; mortise status --all lists them", name)
	case claim.DeletionTimestamp != nil:
		return nil, nil, fmt.Errorf("%s is being drained and terminated already, which cannot be stopped", name)
	case claim.Status.NodeName == "":
		return nil, nil, fmt.Errorf("NodeClaim %s has no node yet", claim.Name)
	}
	node, err := o.Client.Kube.CoreV1().Nodes().Get(ctx, claim.Status.NodeName, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the node of NodeClaim %s: %w", claim.Name, err)
	}
	return node, claim, nil
}
