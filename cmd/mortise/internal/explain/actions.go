package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// Holds are what people have set to keep pods where they are.
type Holds struct {
	Freezes []actions.Freeze
	// own is Mortise's namespace, if it could be read.
	own *corev1.Namespace
}

// HoldsIn returns those that hold now.
func HoldsIn(namespaces []*corev1.Namespace, pools []*v1alpha1.NodePool, now time.Time) Holds {
	return Holds{actions.Freezes(SystemNamespace, namespaces, pools, now), inventory.ByKey(namespaces)[SystemNamespace]}
}

// Findings has one for each hold, with how to lift it.
func (h Holds) Findings(now time.Time) (findings []diagnose.Finding) {
	if h.own != nil && metav1.HasAnnotation(h.own.ObjectMeta, v1alpha1.AnnotationDisruption) {
		findings = append(findings, diagnose.Finding{Reason: v1alpha1.ReasonPaused, Message: fmt.Sprintf(
			"No node is removed, not even an empty or a dead one, since the namespace %s has %s=%.32q. To go on, run kubectl annotate namespace %[1]s %[2]s-",
			h.own.Name, v1alpha1.AnnotationDisruption, h.own.Annotations[v1alpha1.AnnotationDisruption])})
	}
	for _, freeze := range h.Freezes {
		left := ""
		if !freeze.End.IsZero() {
			left = ", which is in " + duration.HumanDuration(freeze.End.Sub(now))
		}
		findings = append(findings, diagnose.Finding{Reason: v1alpha1.ReasonFrozen, Message: fmt.Sprintf(
			"Evictions are frozen %s %s%s. To lift that, run %s.", freeze.Covers(), freeze.Term, left, freeze.Resume())})
	}
	return findings
}

// Asked returns what people have asked of Mortise and may have forgotten, and what they have asked in vain. It needs
// the pools, claims and nodes among some objects.
func (e Explainer) Asked(ctx context.Context, objects *inventory.Objects) (findings []diagnose.Finding, _ error) {
	// The API server's cache answers this, which matters to a status that is watched.
	list, err := e.Client.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	var namespaces []*corev1.Namespace
	switch {
	case apierrors.IsForbidden(err):
		findings = append(findings, diagnose.Finding{Reason: ReasonCannotRead, Message: "Cannot tell whether evictions are frozen: " + err.Error()})
	case err != nil:
		return nil, fmt.Errorf("listing namespaces: %w", err)
	default:
		for i := range list.Items {
			namespaces = append(namespaces, &list.Items[i])
		}
	}
	holds := HoldsIn(namespaces, objects.Pools, e.Now)
	if actions.IsLeaving(holds.own) {
		findings = append(findings, diagnose.Finding{Reason: string(v1alpha1.MoveLeave), Message: fmt.Sprintf(
			"Mortise is giving up its nodes, and has %d left. To stop that, run mortise leave --undo.", len(objects.Claims))})
	}
	return slices.Concat(findings, holds.Findings(e.Now), keptNodes(objects, e.Now),
		mistakes("Namespace", namespaces), mistakes("NodePool", objects.Pools), mistakes("Node", objects.Nodes)), nil
}

// keptNodes returns a finding with their cost, if there are any. It quotes the dearest.
func keptNodes(objects *inventory.Objects, now time.Time) []diagnose.Finding {
	var names []string
	var cost, dearest v1alpha1.Price
	var example string
	nodes := inventory.ByKey(objects.Nodes)
	for _, claim := range objects.Claims {
		node := nodes[claim.Status.NodeName]
		if node == nil || claim.DeletionTimestamp != nil || claim.Spec.Move != nil {
			continue
		}
		if kept := actions.KeepOf(node, now); kept != nil {
			if names, cost = append(names, "Node "+node.Name), cost+claim.Status.Price; claim.Status.Price >= dearest {
				dearest, example = claim.Status.Price, fmt.Sprintf("Node %s %s. To let it go, run mortise keep node %[1]s --undo.", node.Name, kept)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []diagnose.Finding{{Reason: v1alpha1.ReasonKept, Objects: names, Message: fmt.Sprintf(
		"Keeping %s costs %s. %s", printing.Count(len(names), "node"), printing.Cost(cost), example)}}
}

func mistakes[T metav1.Object](kind string, objects []T) (findings []diagnose.Finding) {
	for _, object := range objects {
		for _, mistake := range actions.Mistakes(kind, object) {
			findings = append(findings, diagnose.Finding{
				Reason: diagnose.ReasonInvalidAnnotation, Objects: []string{kind + " " + object.GetName()}, Message: mistake,
			})
		}
	}
	return findings
}
