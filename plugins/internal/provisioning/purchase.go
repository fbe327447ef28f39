package provisioning

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// purchase is some claims of one pool.
type purchase struct {
	snapshot.Snapshot
	name   string
	pool   *snapshot.Pool
	claims []*v1alpha1.NodeClaim
	// shared are the limits on all pools together.
	shared corev1.ResourceList
	// planned names the claims of the whole plan.
	planned sets.Set[string]

	// charges are nil if there is no limit.
	charges []v1alpha1.Charge
	refusal error
}

// check works out the charges, and refuses them if a plan was made from an older snapshot and no longer fits.
// It returns what all pools use with them.
func (p *purchase) check(counted *snapshot.Pool, usedByAll corev1.ResourceList) corev1.ResourceList {
	if p.pool == nil || p.pool.NotReady != "" {
		p.refusal = fmt.Errorf("NodePool %s can no longer buy", p.name)
		return usedByAll
	}
	limits, added := p.pool.NodePool.Spec.Limits, corev1.ResourceList{}
	for i := 0; len(limits)+len(p.shared) > 0 && i < len(p.claims); i++ {
		spec := p.claims[i].Spec
		whole := nodepool.Charge(p.pool.NodePool, spec.Capacity, nodepool.Dearest(spec.Offerings))
		resources := quota.Mask(whole, append(quota.ResourceNames(limits), quota.ResourceNames(p.shared)...))
		added = quota.Add(added, quota.RemoveZeros(resources))
		p.charges = append(p.charges, v1alpha1.Charge{NodeClaim: p.claims[i].Name, Resources: resources, Time: metav1.NewTime(p.Now)})
	}
	if names := append(exceeded(limits, counted.Used, added), exceeded(p.shared, usedByAll, added)...); len(names) > 0 {
		p.refusal = fmt.Errorf("NodePool %s has reached a limit on %v since the plan was made", p.name, names)
		return usedByAll
	}
	return quota.Add(usedByAll, added)
}

// exceeded returns the limits that an addition would break.
func exceeded(limits, used, added corev1.ResourceList) []corev1.ResourceName {
	_, names := quota.LessThanOrEqual(quota.Mask(quota.Add(used, added), quota.ResourceNames(added)), limits)
	return names
}

func (p *purchase) action() (action writes.Action) {
	for _, claim := range p.claims {
		action.Objects = append(action.Objects, writes.Claim(claim.Name))
	}
	// Only a purchase that writes to its pool makes the next plan wait.
	if p.refusal != nil || p.charges != nil || !slices.Contains(p.pool.NodePool.Finalizers, v1alpha1.Finalizer) {
		action.Objects = append(action.Objects, writes.Pool(p.name))
	}
	action.Creates, action.Do = p.claims, func(ctx context.Context, c *writes.Client) error {
		if err := p.charge(ctx, c); err != nil {
			// The charges may have been stored all the same, and these claims will never exist.
			for _, claim := range p.claims {
				c.NoteGone(claim)
			}
			return err
		}
		wide := *c
		if wide.Workers > 1 {
			wide.Workers *= parallelCreates
		}
		return writes.Each(ctx, &wide, p.claims, func(ctx context.Context, claim *v1alpha1.NodeClaim) error {
			return create(ctx, c, claim)
		})
	}
	return action
}

// charge records claims in their pool's status before they exist. The write is
// guarded by the resourceVersion that the snapshot had, so two leaders, or one with
// a stale cache, cannot both spend the last of a limit.
func (p *purchase) charge(ctx context.Context, c *writes.Client) error {
	if p.refusal != nil {
		return p.refusal
	}
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	pool, err := c.SetPoolFinalizer(ctx, p.pool.NodePool, true)
	if err != nil || p.charges == nil {
		return err
	}
	status := poolStatus(p.pool, p.Now)
	status.Charges = slices.Concat(p.pool.Charges, p.charges)
	if err := c.UpdatePoolStatus(ctx, pool, status); err != nil || len(p.shared) == 0 {
		return err
	}
	// Of two leaders that charge different pools, at least one sees the other's charge now.
	return c.CheckOtherPools(ctx, &p.Snapshot, p.name, p.planned)
}

func create(ctx context.Context, c *writes.Client, claim *v1alpha1.NodeClaim) error {
	_, err := c.CreateClaim(ctx, claim)
	status, isAnswer := errors.AsType[*apierrors.StatusError](err)
	switch first := claim.Spec.Offerings[0]; {
	case err == nil:
		klog.FromContext(ctx).Info("Created NodeClaim", "nodeClaim", klog.KObj(claim), "instanceType", first.InstanceType,
			"zone", first.Zone, "capacityType", first.CapacityType, "price", first.Price, "purpose", claim.Spec.Purpose)
	// After any other error the claim may exist, so its charge stands.
	case isAnswer && status.Status().Code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err):
		c.NoteGone(claim)
	}
	return err
}
