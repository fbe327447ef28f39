package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
)

// conflictRetries are quick, because a new claim or node has several writers at once.
var conflictRetries = wait.Backoff{Steps: 8, Duration: time.Millisecond, Factor: 2, Jitter: 0.5}

// UpdateStatus changes a claim's status, if change changes anything, and
// derives its Ready condition. After a conflict it runs change again on the latest copy.
func (c *Cluster) UpdateStatus(ctx context.Context, name string, change func(*v1alpha1.NodeClaim)) error {
	claims := c.Mortise.MortiseV1alpha1().NodeClaims()
	before := c.Claim(name)
	err := retry.RetryOnConflict(conflictRetries, func() (err error) {
		if before == nil {
			if before, err = claims.Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
			c.rememberClaim(before)
		}
		after := before.DeepCopy()
		change(after)
		summarise(after)
		if equality.Semantic.DeepEqual(before.Status, after.Status) {
			return nil
		}
		if after, err = claims.UpdateStatus(ctx, after, metav1.UpdateOptions{}); err != nil {
			before = nil
			return err
		}
		c.rememberClaim(after)
		c.announce(ctx, before, after)
		return nil
	})
	if err != nil {
		return fmt.Errorf("updating the status of NodeClaim %s: %w", name, err)
	}
	return nil
}

func (c *Cluster) rememberClaim(claim *v1alpha1.NodeClaim) {
	claim.ManagedFields = nil
	c.claims.Mutation(claim)
}

// announce logs, counts and emits an event for each condition that has just become True.
func (c *Cluster) announce(ctx context.Context, before, after *v1alpha1.NodeClaim) {
	for _, now := range after.Status.Conditions {
		was := meta.FindStatusCondition(before.Status.Conditions, now.Type)
		if now.Status != metav1.ConditionTrue || (was != nil && was.Status == now.Status && was.Reason == now.Reason) {
			continue
		}
		pool := after.Spec.NodePool
		switch now.Type {
		case v1alpha1.ConditionLaunched:
			c.Events.Event(after, corev1.EventTypeNormal, now.Reason, now.Message)
			if now.Reason != ReasonAdopted {
				c.History.Bought(after)
			}
		case v1alpha1.ConditionClassDrifted:
			c.Events.Event(after, corev1.EventTypeNormal, now.Type, now.Message)
		case v1alpha1.ConditionLaunchFailed:
			c.Events.Event(after, corev1.EventTypeWarning, now.Reason, now.Message)
			metrics.LaunchFailures.Inc(pool, now.Reason)
		case v1alpha1.ConditionInterrupted:
			c.Events.Event(after, corev1.EventTypeWarning, now.Reason, now.Message)
			metrics.Interruptions.Inc(pool, now.Reason)
		case v1alpha1.ConditionOpened:
			metrics.OpenDuration.Since(after.CreationTimestamp.Time, pool)
		default:
			continue
		}
		klog.FromContext(ctx).Info("NodeClaim changed", "nodeClaim", klog.KObj(after), "condition", now.Type, "reason", now.Reason, "message", now.Message)
	}
}

// OfferingOf returns what a claim has launched.
func OfferingOf(claim *v1alpha1.NodeClaim) v1alpha1.Offering {
	status := &claim.Status
	return v1alpha1.Offering{
		Zone: status.Zone, ZoneID: status.ZoneID, CapacityType: status.CapacityType,
		ReservationID: status.ReservationID, ReclaimTime: status.ReclaimTime,
		Price: status.Price, Overlay: status.Overlay, ListPrice: status.ListPrice,
	}
}

// Fail gives up on a claim.
func (c *Cluster) Fail(ctx context.Context, name, reason, message string) error {
	return IgnoreGone(c.UpdateStatus(ctx, name, func(claim *v1alpha1.NodeClaim) {
		if Is(claim, v1alpha1.ConditionLaunchFailed) {
			return
		}
		Set(claim, v1alpha1.ConditionLaunchFailed, true, reason, message)
		if claim.Status.InstanceID == "" {
			Set(claim, v1alpha1.ConditionLaunched, false, reason, message)
		}
	}))
}

// DeleteClaim starts a claim's drain.
func (c *Cluster) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	err := c.Mortise.MortiseV1alpha1().NodeClaims().Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
	if IgnoreGone(err) != nil {
		return fmt.Errorf("deleting NodeClaim %s: %w", claim.Name, err)
	}
	return nil
}

// Patcher is a typed client of one resource.
type Patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// SetFinalizer adds or removes Mortise's finalizer, provided that the object
// has not changed. If it has, its informer brings the caller back.
func SetFinalizer[T metav1.Object](ctx context.Context, client Patcher[T], object T, wanted bool) error {
	_, err := ChangeFinalizer(ctx, client, object, wanted)
	return err
}

// ReleaseClaim removes a claim's finalizer as SetFinalizer does, and reports whether this call was the one to do it.
func (c *Cluster) ReleaseClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (bool, error) {
	return ChangeFinalizer(ctx, c.Mortise.MortiseV1alpha1().NodeClaims(), claim, false)
}

// ChangeFinalizer is SetFinalizer, and reports whether this call made the change.
func ChangeFinalizer[T metav1.Object](ctx context.Context, client Patcher[T], object T, wanted bool) (bool, error) {
	if slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer) == wanted {
		return false, nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = object.GetResourceVersion()
	patch.Metadata.Finalizers = withFinalizer(object.GetFinalizers(), wanted)
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = client.Patch(ctx, object.GetName(), types.MergePatchType, data, metav1.PatchOptions{})
	}
	if IgnoreGone(err) != nil && !apierrors.IsConflict(err) {
		return false, fmt.Errorf("changing the finalizers of %s: %w", object.GetName(), err)
	}
	return err == nil, nil
}
