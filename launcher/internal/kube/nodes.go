package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// PatchNode changes a node in one write, if change changes anything. After a
// conflict it runs change again on the latest copy of that same node.
func (c *Cluster) PatchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) (*corev1.Node, error) {
	name, uid, stale := node.Name, node.UID, false
	err := retry.RetryOnConflict(conflictRetries, func() (err error) {
		if stale {
			if node, err = c.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
			if node.UID != uid {
				return apierrors.NewNotFound(corev1.Resource("nodes"), name)
			}
		}
		stale = true
		before := &corev1.Node{ObjectMeta: *node.ObjectMeta.DeepCopy(), Spec: node.Spec}
		after := node.DeepCopy()
		change(after)
		after.TypeMeta, after.Status = metav1.TypeMeta{}, corev1.NodeStatus{}
		if equality.Semantic.DeepEqual(before, after) {
			return nil
		}
		// Taints are replaced as a list, so the patch must carry the version that it was made from.
		before.ResourceVersion = ""
		patch, err := patchBetween(before, after)
		if err != nil {
			return err
		}
		if node, err = c.Kube.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}); err == nil {
			node.ManagedFields, node.Status.Images = nil, nil
			c.nodes.Mutation(node)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("patching Node %s: %w", name, err)
	}
	return node, nil
}

func patchBetween(before, after *corev1.Node) ([]byte, error) {
	from, fromErr := json.Marshal(before)
	to, toErr := json.Marshal(after)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Node{})
}

// RemoveNode deletes a node whose instance is gone, and never another that has taken its name.
func (c *Cluster) RemoveNode(ctx context.Context, node *corev1.Node) error {
	release := func(node *corev1.Node) {
		DropFinalizer(node)
		// The admission policy refuses to delete a Node that has no mark of ours, and the finalizer may have been its last.
		metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.LabelManaged, "true")
	}
	if _, err := c.PatchNode(ctx, node, release); err != nil {
		return IgnoreGone(err)
	}
	err := c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	if IgnoreGone(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting Node %s: %w", node.Name, err)
	}
	return nil
}

// DropFinalizer takes Mortise's finalizer off a node, for PatchNode.
func DropFinalizer(node *corev1.Node) { node.Finalizers = withFinalizer(node.Finalizers, false) }

// KeepFinalizer puts Mortise's finalizer on a node, for PatchNode.
func KeepFinalizer(node *corev1.Node) {
	if node.DeletionTimestamp == nil {
		node.Finalizers = withFinalizer(node.Finalizers, true)
	}
}

func withFinalizer(finalizers []string, wanted bool) []string {
	switch {
	case slices.Contains(finalizers, v1alpha1.Finalizer) == wanted:
		return finalizers
	case wanted:
		return append(slices.Clone(finalizers), v1alpha1.Finalizer)
	}
	return slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool { return name == v1alpha1.Finalizer })
}

// ReadyCondition returns what a node last said of its readiness.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionUnknown}
}

// IsReady reports whether a node exists and is Ready.
func IsReady(node *corev1.Node) bool {
	return node != nil && ReadyCondition(node).Status == corev1.ConditionTrue
}

// HasTaint reports whether a node has a taint with that key.
func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// AddTaint adds a taint unless the node has one of that key and effect.
func AddTaint(node *corev1.Node, taint corev1.Taint) {
	if !slices.ContainsFunc(node.Spec.Taints, func(have corev1.Taint) bool { return have.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// DaemonSetOf returns the namespace/name of the DaemonSet that controls a pod, or "".
func DaemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		return pod.Namespace + "/" + owner.Name
	}
	return ""
}

// ReadPodsOn asks the API server for a node's pods, since the cache may lack one that was just bound.
func (c *Cluster) ReadPodsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	list, err := c.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of Node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}
