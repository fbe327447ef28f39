package writes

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
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	clientset "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/clientset"
	mortiseinformers "github.com/mortise-autoscaler/mortise/api/v1alpha1/client/informers"
	"github.com/mortise-autoscaler/mortise/internal/conditions"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Client makes the calls. Each write shows in the next snapshot, whether or not a watch has brought it yet.
type Client struct {
	Kube    kubernetes.Interface
	Mortise clientset.Interface
	Clock   clock.Clock
	Events  events.EventRecorder
	History *history.Recorder
	// Workers is how many objects one action writes at once.
	Workers int
	// PodsOn returns a node's workload pods, with those that are being bound.
	PodsOn func(node string) []*corev1.Pod

	Pools  *Store[*v1alpha1.NodePool]
	Claims *Store[*v1alpha1.NodeClaim]
	gone   *utilcache.Expiring
}

// Watch returns the client with its stores. Call it before the informers start.
func (c Client) Watch(own mortiseinformers.SharedInformerFactory) *Client {
	c.Pools = newStore[*v1alpha1.NodePool](own.Mortise().V1alpha1().NodePools().Informer().GetStore(), c.Clock)
	c.Claims = newStore[*v1alpha1.NodeClaim](own.Mortise().V1alpha1().NodeClaims().Informer().GetStore(), c.Clock)
	c.gone = utilcache.NewExpiringWithClock(c.Clock)
	return &c
}

// NoteGone frees the charge of a claim that has been deleted, or that was refused.
func (c *Client) NoteGone(claim *v1alpha1.NodeClaim) {
	c.gone.Set(claim.Name, claim.UID, snapshot.ChargeTTL)
	c.Claims.OnChange(claim.Name)
}

// IsGone reports whether NoteGone has lately been told of a claim.
func (c *Client) IsGone(claim string) bool {
	_, isGone := c.gone.Get(claim)
	return isGone
}

// CreateClaim creates a claim.
func (c *Client) CreateClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	created, err := c.Mortise.MortiseV1alpha1().NodeClaims().Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating NodeClaim %s: %w", claim.Name, err)
	}
	c.Claims.Created(created)
	return created, nil
}

// PatchClaim changes a claim's seats, move or terminationGracePeriod, which are all of its spec that may change.
// A claim that has gone is no error.
func (c *Client) PatchClaim(ctx context.Context, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaim)) error {
	before := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{
		Seats: claim.Spec.Seats, Move: claim.Spec.Move, TerminationGracePeriod: claim.Spec.TerminationGracePeriod,
	}}
	changed := before.DeepCopy()
	change(changed)
	patch, err := MergePatch(before, changed)
	if err == nil {
		changed, err = c.Mortise.MortiseV1alpha1().NodeClaims().
			Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		c.Claims.Updated(changed)
	}
	return UnlessGone(err, "patching NodeClaim "+claim.Name)
}

// PatchNode changes a node's spec or metadata, unless it has changed since it was read.
func (c *Client) PatchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	before, after := *node, node.DeepCopy()
	// With this the patch carries the resourceVersion, which guards a cordon that someone has just set.
	before.ResourceVersion = ""
	change(after)
	patch, err := MergePatch(&before, after)
	if err == nil {
		_, err = c.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return UnlessGone(err, "patching node "+node.Name)
}

// SetClaimCondition writes one of the scheduler's conditions.
func (c *Client) SetClaimCondition(ctx context.Context, claim *v1alpha1.NodeClaim, condition metav1.Condition) error {
	condition.LastTransitionTime.Time = c.Clock.Now()
	return c.UpdateClaimStatus(ctx, claim, func(status *v1alpha1.NodeClaimStatus) {
		conditions.Set(&status.Conditions, condition)
	})
}

// UpdateClaimStatus changes the scheduler's part of a claim's status, and keeps the launcher's.
func (c *Client) UpdateClaimStatus(ctx context.Context, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaimStatus)) error {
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
	return UnlessGone(err, "updating the status of NodeClaim "+claim.Name)
}

// DeleteClaim deletes a claim, which makes the launcher drain its node. It is the one gate that every removal
// passes: a node that has opened goes only in a move, which budgets and protections have allowed, or as a failed launch.
func (c *Client) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	latest, exists := c.Claims.Get(claim.Name)
	if exists && !snapshot.IsGivenUp(latest) && meta.IsStatusConditionTrue(latest.Status.Conditions, v1alpha1.ConditionOpened) {
		return apierrors.NewConflict(v1alpha1.Resource("nodeclaims"), claim.Name, errors.New("its node is open, and in no move"))
	}
	err := c.Mortise.MortiseV1alpha1().NodeClaims().Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
	if err == nil || apierrors.IsNotFound(err) {
		c.NoteGone(claim)
	}
	return UnlessGone(err, "deleting NodeClaim "+claim.Name)
}

// IsDeleted reports whether a claim is being deleted, even if the cache does not show it yet.
func (c *Client) IsDeleted(claim *v1alpha1.NodeClaim) bool {
	// The launcher adopts an orphan under the name that its claim had.
	uid, _ := c.gone.Get(claim.Name)
	return claim.DeletionTimestamp != nil || uid == claim.UID
}

// UpdatePoolStatus writes a pool's status, unless the pool has changed since it was read.
func (c *Client) UpdatePoolStatus(ctx context.Context, pool *v1alpha1.NodePool, status v1alpha1.NodePoolStatus) error {
	changed := *pool
	changed.Status = status
	updated, err := c.Mortise.MortiseV1alpha1().NodePools().UpdateStatus(ctx, &changed, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating the status of NodePool %s: %w", changed.Name, err)
	}
	c.Pools.Updated(updated)
	return nil
}

// SetPoolFinalizer adds or removes our finalizer, unless the pool has changed since it was read, and returns the pool.
func (c *Client) SetPoolFinalizer(ctx context.Context, pool *v1alpha1.NodePool, wanted bool) (*v1alpha1.NodePool, error) {
	if slices.Contains(pool.Finalizers, v1alpha1.Finalizer) == wanted {
		return pool, nil
	}
	before, after := pool.DeepCopy(), pool.DeepCopy()
	// With this the patch carries the resourceVersion, which guards other people's finalizers.
	before.ResourceVersion = ""
	after.Finalizers = slices.DeleteFunc(after.Finalizers, func(f string) bool { return f == v1alpha1.Finalizer })
	if wanted {
		after.Finalizers = append(after.Finalizers, v1alpha1.Finalizer)
	}
	patch, err := MergePatch(before, after)
	if err == nil {
		after, err = c.Mortise.MortiseV1alpha1().NodePools().Patch(ctx, pool.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	switch {
	case err == nil:
		c.Pools.Updated(after)
		return after, nil
	case !apierrors.IsNotFound(err):
		return pool, fmt.Errorf("setting the finalizer of NodePool %s: %w", pool.Name, err)
	case wanted:
		return pool, fmt.Errorf("NodePool %s has been deleted: %w", pool.Name, err)
	default:
		// The cache lags, and would have this asked for again at once.
		return pool, apierrors.NewConflict(v1alpha1.Resource("nodepools"), pool.Name, err)
	}
}

// MergePatch returns the JSON merge patch from one object to another.
func MergePatch(before, after metav1.Object) ([]byte, error) {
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

// UnlessGone says what failed, unless that is only that the object has gone.
func UnlessGone(err error, doing string) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// CheckOtherPools asks the API server whether any pool but one has bought more than a snapshot knows of.
// planned names the claims of the same plan, which were fitted under the limits together. If their charges counted,
// the plan's purchases would refuse each other.
func (c *Client) CheckOtherPools(ctx context.Context, s *snapshot.Snapshot, own string, planned sets.Set[string]) error {
	pools, err := c.Mortise.MortiseV1alpha1().NodePools().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	for _, pool := range pools.Items {
		charges := slices.DeleteFunc(slices.Clone(pool.Status.Charges), func(c v1alpha1.Charge) bool {
			return planned.Has(c.NodeClaim)
		})
		var seen v1alpha1.NodePoolStatus
		if known := s.Pool(pool.Name); known != nil && len(charges) < len(pool.Status.Charges) {
			// The plan's purchase has also brought the status up to date with the snapshot.
			seen.Charges, seen.Nodes = known.Charges, int32(known.Claims)
		} else if known != nil {
			seen = known.NodePool.Status
		}
		if pool.Name != own && (!equality.Semantic.DeepEqual(charges, seen.Charges) || pool.Status.Nodes != seen.Nodes) {
			return apierrors.NewConflict(v1alpha1.Resource("nodepools"), pool.Name, errors.New("its use of the shared limits has changed"))
		}
	}
	return nil
}
