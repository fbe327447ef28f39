package claim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/drain"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
)

// forcedDetachLimit is how long a dead node is kept for its volumes. Kubernetes
// detaches them at once only while the Node exists and is out of service.
const forcedDetachLimit = time.Minute

// leave takes the next step for a deleted claim: drain, terminate, delete the node, let go.
func (c *Controller) leave(ctx context.Context, name string) error {
	c.Launcher.Resume(ctx, name)
	// A launch that holds the claim may still bring it an instance.
	held := c.Launcher.Holds(name)
	claim := c.Cluster.Claim(name)
	if held || claim == nil || claim.DeletionTimestamp == nil || !slices.Contains(claim.Finalizers, v1alpha1.Finalizer) {
		return nil
	}
	id := claim.Status.InstanceID
	if id == "" {
		c.Cluster.History.Removed(claim)
		return c.letGo(ctx, claim)
	}
	if changed, err := c.followBlock(ctx, claim); changed || err != nil {
		return err
	}
	node := c.Cluster.NodeOfInstance(id)
	if node != nil {
		if kept, err := c.keepIfUninstalling(ctx, claim, node); kept || err != nil {
			return err
		}
		if err := c.markLeaving(ctx, claim, node); err != nil {
			return kube.IgnoreGone(err)
		}
		node = c.Cluster.NodeOfInstance(id)
	}
	if drained, err := c.drain(ctx, claim, node); !drained || err != nil {
		return kube.IgnoreGone(err)
	}

	c.Instances.Terminate(id)
	instance := c.Instances.Status(id)
	gone := instance.State == cloud.StateTerminated || hasVanished(instance, node)
	if node != nil && (gone || instance.State == cloud.StateStopped) {
		if waiting, err := c.freeVolumes(ctx, claim, node); waiting {
			return err
		}
	}
	if !gone {
		return kube.IgnoreGone(c.Cluster.UpdateStatus(ctx, name, func(claim *v1alpha1.NodeClaim) { noteEnding(claim, instance) }))
	}
	if err := c.removeNode(ctx, claim, node); err != nil {
		return err
	}
	c.Cluster.History.Removed(claim)
	// The cache can show a claim for a moment after it has gone.
	released, err := c.Cluster.ReleaseClaim(ctx, claim)
	if released {
		klog.FromContext(ctx).Info("Terminated an instance", "instance", id, "node", claim.Status.NodeName)
	}
	return err
}

// noteEnding says how far the termination of a drained claim's instance has got.
func noteEnding(claim *v1alpha1.NodeClaim, instance tracker.InstanceStatus) {
	message := "waiting for EC2 to terminate " + claim.Status.InstanceID
	if instance.Err != nil {
		message = fmt.Sprintf("could not terminate %s, and will try again: %v", claim.Status.InstanceID, instance.Err)
	}
	kube.Set(claim, v1alpha1.ConditionDrained, true, kube.Condition(claim, v1alpha1.ConditionDrained).Reason, message)
	if instance.State == cloud.StateShuttingDown {
		kube.Set(claim, v1alpha1.ConditionShuttingDown, true, v1alpha1.ConditionShuttingDown, "")
	}
}

// markLeaving returns an error while the drain must wait for its taint. A refused
// patch keeps no instance on the bill that never served, is dead, or is past its deadline.
func (c *Controller) markLeaving(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) error {
	_, err := c.Cluster.PatchNode(ctx, node, drain.MarkLeaving)
	if kube.IgnoreGone(err) == nil {
		return err
	}
	deadline := drain.Deadline(claim)
	isOverdue := !deadline.IsZero() && time.Now().After(deadline)
	if !kube.Is(claim, v1alpha1.ConditionOpened) || kube.Is(claim, v1alpha1.ConditionDrained) || isOverdue || c.isDead(claim, node) {
		return nil
	}
	return errors.Join(err, c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		kube.Set(claim, v1alpha1.ConditionDrained, false, reasonPatchFailed, err.Error())
	}))
}

func (c *Controller) letGo(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	_, err := c.Cluster.ReleaseClaim(ctx, claim)
	return err
}

// keepIfUninstalling leaves a working node running when its claim goes only
// because the definition of NodeClaims does. The sweep adopts it once that is back.
func (c *Controller) keepIfUninstalling(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) (bool, error) {
	// The leaving taint would not tell: a move sets it while its replacement still boots.
	isDraining := kube.Condition(claim, v1alpha1.ConditionDrained).Type != ""
	if isDraining || node.DeletionTimestamp != nil || !kube.Is(claim, v1alpha1.ConditionOpened) {
		return false, nil
	}
	if uninstalling, err := c.Cluster.IsUninstalling(ctx); !uninstalling || err != nil {
		return false, err
	}
	klog.FromContext(ctx).Info("Leaving a node running because the definition of NodeClaims is being deleted", "node", klog.KObj(node))
	if _, err := c.Cluster.PatchNode(ctx, node, kube.DropFinalizer); kube.IgnoreGone(err) != nil {
		return true, err
	}
	return true, c.letGo(ctx, claim)
}

// drain takes one step of the drain, and reports whether the instance may be terminated.
func (c *Controller) drain(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) (bool, error) {
	if kube.Is(claim, v1alpha1.ConditionDrained) {
		return true, nil
	}
	if node != nil && kube.Condition(claim, v1alpha1.ConditionDrained).Type == "" {
		c.drainer.WarnOfLocalData(ctx, claim, node)
	}
	progress := drain.Progress{Done: true, Reason: "NothingToDrain", Message: "the instance is not running as a node"}
	instance := c.Instances.Status(claim.Status.InstanceID)
	switch {
	case node == nil || instance.State.IsEnding() || hasVanished(instance, node) || kube.Is(claim, v1alpha1.ConditionLaunchFailed):
	case c.isDead(claim, node):
		progress = c.giveUpDrain(claim, node)
	default:
		var err error
		if progress, err = c.drainer.Step(ctx, claim, node); err != nil {
			return false, err
		}
	}
	if !progress.Done {
		c.leaving.AddAfter(claim.Name, progress.Recheck)
	} else if node != nil {
		// Kubernetes may delete these pods before the instance has gone.
		c.recordLost(claim, c.Cluster.PodsOn(node.Name))
	}
	return progress.Done, c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		kube.Set(claim, v1alpha1.ConditionDrained, progress.Done, progress.Reason, progress.Message)
	})
}

// freeVolumes marks a dead node out of service, and reports whether its volumes are still being detached.
func (c *Controller) freeVolumes(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) (bool, error) {
	_, err := c.Cluster.PatchNode(ctx, node, func(node *corev1.Node) {
		kube.AddTaint(node, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute})
	})
	if len(c.Cluster.DisksOn(node.Name)) == 0 {
		return false, nil
	}
	left := forcedDetachLimit - c.waited(claim.Name, waitForDetach)
	if left <= 0 {
		return false, nil
	}
	c.leaving.AddAfter(claim.Name, left)
	workloads := slices.DeleteFunc(c.Cluster.PodsOn(node.Name), func(pod *corev1.Pod) bool { return len(pod.Spec.Volumes) == 0 || kube.DaemonSetOf(pod) != "" })
	return true, errors.Join(kube.IgnoreGone(err), c.drainer.DeletePods(ctx, workloads))
}

// removeNode deletes a terminated instance's Node, and then its pods, which nothing can be bound after.
func (c *Controller) removeNode(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) error {
	name := claim.Status.NodeName
	if node != nil {
		name = node.Name
		if err := c.Cluster.RemoveNode(ctx, node); err != nil {
			return err
		}
	}
	if name == "" {
		return nil
	}
	pods, err := c.Cluster.ReadPodsOn(ctx, name)
	// Another instance may have taken the name, and then the pods are its own.
	if heir := c.Cluster.Node(name); err != nil || (heir != nil && kube.InstanceID(heir) != claim.Status.InstanceID) {
		return err
	}
	c.recordLost(claim, pods)
	return c.drainer.DeletePods(ctx, pods)
}

// recordLost tells of the pods that no drain has seen off. One that is stopping already has another reason.
func (c *Controller) recordLost(claim *v1alpha1.NodeClaim, pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			c.Cluster.History.Pod(history.ReasonLostWithNode, pod, claim, time.Now())
		}
	}
}
