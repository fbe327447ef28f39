package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// CreateClaim creates a claim. Like every write here, it shows in the next View.
func (c *Cluster) CreateClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	created, err := c.Mortise.MortiseV1alpha1().NodeClaims().Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating NodeClaim %s: %w", claim.Name, err)
	}
	c.Claims.Created(created)
	return created, nil
}

// PatchClaim changes a claim's spec or metadata. A claim that has gone is no error.
func (c *Cluster) PatchClaim(ctx context.Context, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaim)) error {
	changed := claim.DeepCopy()
	change(changed)
	patch, err := mergePatch(claim, changed)
	if err == nil {
		changed, err = c.Mortise.MortiseV1alpha1().NodeClaims().Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		c.Claims.Updated(changed)
	}
	return unlessGone(err, "patching NodeClaim "+claim.Name)
}

// PatchNode changes a node's spec or metadata, unless it has changed since it was read.
func (c *Cluster) PatchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	before, after := *node, node.DeepCopy()
	// With this the patch carries the resourceVersion, which guards a cordon that someone has just set.
	before.ResourceVersion = ""
	change(after)
	patch, err := mergePatch(&before, after)
	if err == nil {
		_, err = c.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return unlessGone(err, "patching node "+node.Name)
}

// SetClaimCondition writes one of the scheduler's conditions.
func (c *Cluster) SetClaimCondition(ctx context.Context, claim *v1alpha1.NodeClaim, condition metav1.Condition) error {
	return c.UpdateClaimStatus(ctx, claim, func(status *v1alpha1.NodeClaimStatus) { meta.SetStatusCondition(&status.Conditions, condition) })
}

// UpdateClaimStatus changes the scheduler's part of a claim's status, and keeps the launcher's.
func (c *Cluster) UpdateClaimStatus(ctx context.Context, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaimStatus)) error {
	claims, current := c.Mortise.MortiseV1alpha1().NodeClaims(), claim
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if current == nil {
			if current, err = claims.Get(ctx, claim.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		changed := current.DeepCopy()
		if change(&changed.Status); equality.Semantic.DeepEqual(changed.Status, current.Status) {
			return nil
		}
		updated, err := claims.UpdateStatus(ctx, changed, metav1.UpdateOptions{})
		if current = nil; err == nil {
			c.Claims.Updated(updated)
		}
		return err
	})
	return unlessGone(err, "updating the status of NodeClaim "+claim.Name)
}

// DeleteClaim deletes a claim, which makes the launcher drain its node. It is the one gate that every removal
// passes: a node that has opened goes only in a move, which budgets and protections have allowed, or as a failed launch.
func (c *Cluster) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	latest, exists := c.Claims.Get(claim.Name)
	if exists && !snapshot.IsGivenUp(latest) && meta.IsStatusConditionTrue(latest.Status.Conditions, v1alpha1.ConditionOpened) {
		return apierrors.NewConflict(v1alpha1.Resource("nodeclaims"), claim.Name, errors.New("its node is open, and in no move"))
	}
	err := c.Mortise.MortiseV1alpha1().NodeClaims().Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
	if err == nil || apierrors.IsNotFound(err) {
		c.NoteGone(claim)
	}
	return unlessGone(err, "deleting NodeClaim "+claim.Name)
}

// IsDeleted reports whether a claim is being deleted, even if the cache does not show it yet.
func (c *Cluster) IsDeleted(claim *v1alpha1.NodeClaim) bool {
	// The launcher adopts an orphan under the name that its claim had.
	uid, _ := c.gone.Get(claim.Name)
	return claim.DeletionTimestamp != nil || uid == claim.UID
}

// UpdatePoolStatus writes a pool's status, unless the pool has changed since the view.
func (c *Cluster) UpdatePoolStatus(ctx context.Context, pool *Pool, status v1alpha1.NodePoolStatus) error {
	changed := *pool.NodePool
	changed.Status = status
	updated, err := c.Mortise.MortiseV1alpha1().NodePools().UpdateStatus(ctx, &changed, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating the status of NodePool %s: %w", changed.Name, err)
	}
	c.Pools.Updated(updated)
	pool.NodePool = updated
	return nil
}

// SetPoolFinalizer adds or removes our finalizer, unless the pool has changed since the view.
func (c *Cluster) SetPoolFinalizer(ctx context.Context, pool *Pool, wanted bool) error {
	if slices.Contains(pool.NodePool.Finalizers, v1alpha1.Finalizer) == wanted {
		return nil
	}
	before, after := pool.NodePool.DeepCopy(), pool.NodePool.DeepCopy()
	// With this the patch carries the resourceVersion, which guards other people's finalizers.
	before.ResourceVersion = ""
	after.Finalizers = slices.DeleteFunc(after.Finalizers, func(f string) bool { return f == v1alpha1.Finalizer })
	if wanted {
		after.Finalizers = append(after.Finalizers, v1alpha1.Finalizer)
	}
	patch, err := mergePatch(before, after)
	if err == nil {
		after, err = c.Mortise.MortiseV1alpha1().NodePools().Patch(ctx, before.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		c.Pools.Updated(after)
		pool.NodePool = after
	}
	return unlessGone(err, "setting the finalizer of NodePool "+before.Name)
}

func mergePatch(before, after metav1.Object) ([]byte, error) {
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}

func unlessGone(err error, doing string) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// CheckOtherPools asks the API server whether any pool but one has bought more than a view knows of.
func (c *Cluster) CheckOtherPools(ctx context.Context, view *View, own string) error {
	pools, err := c.Mortise.MortiseV1alpha1().NodePools().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	for _, pool := range pools.Items {
		var seen v1alpha1.NodePoolStatus
		if known := view.Pool(pool.Name); known != nil {
			seen = known.NodePool.Status
		}
		if pool.Name != own && (!equality.Semantic.DeepEqual(pool.Status.Charges, seen.Charges) || pool.Status.Nodes != seen.Nodes) {
			return apierrors.NewConflict(v1alpha1.Resource("nodepools"), pool.Name, errors.New("its use of the shared limits has changed"))
		}
	}
	return nil
}
