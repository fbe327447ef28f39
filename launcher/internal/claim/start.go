package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/tracker"
)

const reasonPatchFailed = "PatchFailed"

// start takes the next step for a claim that is not deleted.
func (c *Controller) start(ctx context.Context, name string) error {
	c.Launcher.Resume(ctx, name)
	// Asked before the claim is read, so that a claim which is not held shows its launch's result.
	held := c.Launcher.Holds(name)
	claim := c.Cluster.Claim(name)
	switch {
	case claim == nil || claim.DeletionTimestamp != nil:
		return nil
	case claim.Status.InstanceID != "" && c.hasOutlivedTrial(claim):
		return c.Cluster.DeleteClaim(ctx, claim)
	case !held && !kube.Is(claim, v1alpha1.ConditionLaunchFailed) && c.hasOutlivedTrial(claim):
		// The failure opens a breaker, so that a pod which tolerates every taint is planned in another pool.
		return c.Cluster.Fail(ctx, name, v1alpha1.ReasonLaunchError, "the preflight that made this NodePool has ended, so delete it")
	case !slices.Contains(claim.Finalizers, v1alpha1.Finalizer):
		return kube.SetFinalizer(ctx, c.Cluster.Mortise.MortiseV1alpha1().NodeClaims(), claim, true)
	case kube.Is(claim, v1alpha1.ConditionLaunchFailed):
		if claim.Status.InstanceID != "" {
			c.Instances.Terminate(claim.Status.InstanceID)
		}
		return nil
	case claim.Status.InstanceID != "":
		return c.follow(ctx, claim)
	case held:
		return nil
	}
	if node := c.Cluster.NodeLabelledFor(name); node != nil {
		return c.adopt(ctx, claim, node)
	}
	if kube.StartupTimeLeft(claim) <= 0 {
		why := cmp.Or(kube.Condition(claim, v1alpha1.ConditionLaunched).Message, "the launcher was not running")
		return c.Cluster.Fail(ctx, name, v1alpha1.ReasonLaunchError, fmt.Sprintf("no instance within the startupTimeout of %s: %s", kube.StartupTimeout(claim), why))
	}
	c.Launcher.Submit(ctx, claim)
	return nil
}

// follow looks after a claim that has an instance.
func (c *Controller) follow(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	if changed, err := c.followBlock(ctx, claim); changed || err != nil {
		return err
	}
	id := claim.Status.InstanceID
	node := c.Cluster.NodeOfInstance(id)
	instance := c.Instances.Status(id)
	switch {
	case kube.IsInterrupted(claim):
		return c.Cluster.DeleteClaim(ctx, claim)
	case instance.State.IsEnding() || hasVanished(instance, node):
		return c.mourn(ctx, claim, instance)
	case (node == nil && claim.Status.NodeName != "") || (node != nil && node.DeletionTimestamp != nil):
		klog.FromContext(ctx).Info("Deleting a NodeClaim because its Node was deleted", "node", claim.Status.NodeName)
		return c.Cluster.DeleteClaim(ctx, claim)
	case node != nil:
		err := kube.IgnoreGone(c.tend(ctx, claim, node))
		if err != nil && !apierrors.IsConflict(err) && !kube.Is(claim, v1alpha1.ConditionOpened) {
			return errors.Join(err, c.showStuck(ctx, claim, err))
		}
		return err
	}
	if left := kube.StartupTimeLeft(claim); left > 0 {
		c.starting.AddAfter(claim.Name, left)
		return nil
	}
	return c.Cluster.Fail(ctx, claim.Name, v1alpha1.ReasonNeverJoined, fmt.Sprintf(
		"%s (%s in %s) did not join the cluster within %s. Usually the node role has no access entry, the subnet or security groups "+
			"do not reach the API server, or the user data failed: see aws ec2 get-console-output --instance-id %[1]s",
		id, claim.Status.InstanceType, claim.Status.Zone, kube.StartupTimeout(claim)))
}

// showStuck says why a node cannot be opened, such as an admission policy that refuses our patch, and gives up at the deadline.
func (c *Controller) showStuck(ctx context.Context, claim *v1alpha1.NodeClaim, cause error) error {
	// Only a refusal counts: after a passing fault of the API server the node may well be open already.
	refused := apierrors.IsForbidden(cause) || apierrors.IsInvalid(cause) || apierrors.IsBadRequest(cause) || apierrors.IsInternalError(cause)
	if node := c.Cluster.NodeOfInstance(claim.Status.InstanceID); refused && kube.StartupTimeLeft(claim) <= 0 && node != nil && (isUnregistered(node) || isOpening(node)) {
		return c.Cluster.Fail(ctx, claim.Name, v1alpha1.ReasonNeverReady, fmt.Sprintf("the node could not be opened within %s: %v", kube.StartupTimeout(claim), cause))
	}
	return c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		step := v1alpha1.ConditionRegistered
		if kube.Is(claim, step) {
			step = v1alpha1.ConditionOpened
		}
		if !kube.Is(claim, step) {
			kube.Set(claim, step, false, reasonPatchFailed, cause.Error())
		}
	})
}

// hasVanished believes a kubelet that is still reporting over a listing that lacks its instance.
func hasVanished(instance tracker.InstanceStatus, node *corev1.Node) bool {
	return instance.Vanished && !kube.IsReady(node)
}

// mourn ends a claim whose instance has died. Before the node opened, that is a failed launch.
func (c *Controller) mourn(ctx context.Context, claim *v1alpha1.NodeClaim, instance tracker.InstanceStatus) error {
	message := fmt.Sprintf("%s is %s", claim.Status.InstanceID, instance.State)
	if !instance.State.IsEnding() {
		message = "EC2 no longer lists " + claim.Status.InstanceID
	}
	if instance.Reason != "" {
		message += " (" + instance.Reason + ")"
	}
	if !kube.Is(claim, v1alpha1.ConditionOpened) {
		message += ", and its node never became usable"
		if strings.Contains(instance.Reason, "KMS") || strings.Contains(instance.Reason, "Client.InternalError") {
			message += ". Usually the launcher may not use the KMS key of a disk, or the account's default key for EBS: run mortise preflight"
		}
		return c.Cluster.Fail(ctx, claim.Name, v1alpha1.ReasonInstanceDied, message)
	}
	err := c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		kube.Set(claim, v1alpha1.ConditionInterrupted, true, v1alpha1.ReasonInstanceDied, message)
	})
	if err != nil {
		return kube.IgnoreGone(err)
	}
	return c.Cluster.DeleteClaim(ctx, claim)
}

// tend registers and opens a claim's node, and keeps the claim's view of it current.
func (c *Controller) tend(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) error {
	facts, known := c.Market.Type(claim.Status.InstanceType)
	if !known && isUnregistered(node) {
		return fmt.Errorf("the labels of %s are not known until EC2 lists its instance types", claim.Status.InstanceType)
	}
	class := c.Classes.Get(claim.Spec.NodeClass)
	if class != nil {
		if why, _ := class.NotReady(); why != "" || !known {
			class = nil
		}
	}
	if class != nil && class.IsSizedLike(&claim.Status, facts) {
		c.Lessons.Learn(class, claim, node, c.Cluster.CSINode(node.Name), c.Cluster.ResourceSlicesOn(node.Name))
	}
	typeLabels := facts.Labels(c.Cloud.Region())
	if group := claim.Status.PlacementGroupID; group != "" {
		typeLabels[v1alpha1.LabelPlacementGroupID] = group
	}
	node, err := c.Cluster.PatchNode(ctx, node, func(node *corev1.Node) { register(node, claim, typeLabels) })
	if err != nil {
		return err
	}
	if isOpening(node) && !kube.IsReady(node) && kube.StartupTimeLeft(claim) <= 0 {
		ready := kube.ReadyCondition(node)
		return c.Cluster.Fail(ctx, claim.Name, v1alpha1.ReasonNeverReady, fmt.Sprintf("node %s (%s in %s) did not become Ready within %s: %s",
			node.Name, claim.Status.InstanceType, claim.Status.Zone, kube.StartupTimeout(claim),
			cmp.Or(ready.Message, ready.Reason, "usually the network plugin has not started")))
	}
	opened, err := c.open(ctx, claim, node)
	if err != nil {
		return err
	}
	found := []metav1.Condition{
		kube.NewCondition(v1alpha1.ConditionRegistered, true, "Registered", ""),
		opened,
		c.resourcesCondition(claim, node),
	}
	// No node drifts from an avoided zone, nor from a class that cannot say what it would launch.
	if class != nil && class.AvoidedZones[claim.Status.Zone] == "" {
		reason, message := class.Drift(&claim.Status, facts)
		found = append(found, kube.NewCondition(v1alpha1.ConditionClassDrifted, reason != "", cmp.Or(reason, "UpToDate"), message))
	}
	return c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		claim.Status.NodeName = node.Name
		c.Launcher.SetPrice(claim)
		// An adopted node's settings are lost. It drifts at the next change.
		if class != nil && len(claim.Status.ClassDigests) == 0 {
			claim.Status.ClassDigests = class.Digests
		}
		if class != nil && len(claim.Status.CertificateAuthorities) == 0 {
			// An adopted claim is younger than its node.
			launched := slices.MinFunc([]time.Time{claim.CreationTimestamp.Time, node.CreationTimestamp.Time}, time.Time.Compare)
			claim.Status.CertificateAuthorities = class.AuthoritiesAt(launched)
		}
		for _, condition := range found {
			conditions.Set(&claim.Status.Conditions, condition)
		}
		if opened.Status == metav1.ConditionTrue {
			conditions.Set(&claim.Status.Conditions, health.Condition(node, claim, c.Cluster.Pool(claim.Spec.NodePool), time.Now()))
		}
	})
}

// adopt gives a claim that has lost its status, as a restored one has, the instance of the node that names it.
func (c *Controller) adopt(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) error {
	id := kube.InstanceID(node)
	found, err := c.Cloud.InstancesByID(ctx, id)
	if err != nil {
		return fmt.Errorf("looking up the instance of Node %s: %w", node.Name, err)
	}
	if owner := c.Cluster.ClaimOfInstance(id); len(found) == 0 || owner != nil {
		return c.Cluster.Fail(ctx, claim.Name, v1alpha1.ReasonInstanceDied, fmt.Sprintf("node %s is labelled with this NodeClaim, but its instance is gone or belongs to another", node.Name))
	}
	instance := found[0]
	return kube.IgnoreGone(c.Cluster.UpdateStatus(ctx, claim.Name, func(claim *v1alpha1.NodeClaim) {
		status := &claim.Status
		if status.InstanceID != "" {
			return
		}
		status.InstanceID, status.InstanceType, status.ImageID = id, instance.Type, instance.ImageID
		status.Zone, status.ZoneID, status.SubnetID = instance.Zone, node.Labels[v1alpha1.LabelZoneID], instance.SubnetID
		status.CapacityType, status.PlacementGroupID = instance.CapacityType, instance.PlacementGroupID
		if reservation := node.Labels[v1alpha1.LabelReservationID]; reservation != "" {
			status.CapacityType, status.ReservationID = v1alpha1.CapacityTypeReserved, reservation
		}
		c.Launcher.SetPrice(claim)
		kube.Set(claim, v1alpha1.ConditionLaunched, true, kube.ReasonAdopted, fmt.Sprintf("%s was already running as node %s", id, node.Name))
	}))
}
