package nodeclass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// Reasons of a class's conditions when they are False.
const (
	reasonNotFound     = "NotFound"
	reasonLookupFailed = "LookupFailed"
	reasonInvalid      = "InvalidSettings"
	reasonUnsupported  = "Unsupported"
	reasonNotChecked   = "NotChecked"
)

// profileCheckTimeout is short because many VPCs have no route to IAM.
const profileCheckTimeout = 3 * time.Second

// attempt is one round of look-ups for a class.
type attempt struct {
	// last is the previous round for the same generation, or an empty one.
	last *Resolved

	mu   sync.Mutex
	next *Resolved
}

// settle records the outcome of one look-up. When AWS did not answer, the last
// answer stands: an outage is no evidence that a subnet or an image is gone.
func settle[T any](ctx context.Context, a *attempt, condition string, into *T, last T, found T, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	*into = found
	if err == nil {
		return
	}
	passing := cloud.IsPassing(err)
	a.next.passing = a.next.passing || passing
	if before := a.last.problems[condition]; passing && a.last.Class != nil && before == nil {
		klog.FromContext(ctx).Error(err, "Keeping the last result of a look-up", "condition", condition)
		*into = last
		return
	}
	a.next.problems[condition] = asProblem(err)
}

func asProblem(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	if cloud.KindOf(err) == cloud.NotPermitted {
		return problemf(v1alpha1.ReasonNotPermitted, "the launcher's IAM role lacks a permission: %v", err)
	}
	return problemf(reasonLookupFailed, "%v", err)
}

func (r *Resolver) resolve(
	ctx context.Context, class *v1alpha1.EC2NodeClass, snapshot pricing.MarketSnapshot, last *Resolved,
) *Resolved {
	next := &Resolved{Class: class, Time: time.Now(), problems: map[string]*problem{}}
	last = cmp.Or(last, &Resolved{})
	a := &attempt{last: last, next: next}
	spec := &class.Spec

	var lookups sync.WaitGroup
	hasSubnets := make(chan struct{})
	lookups.Go(func() {
		defer close(hasSubnets)
		subnets, err := r.cloud.Subnets(ctx, spec.SubnetSelectorTerms)
		if err == nil && len(subnets) == 0 {
			err = problemf(reasonNotFound, "no subnet in %s matches spec.subnetSelectorTerms %s", r.cloud.Region(), asJSON(spec.SubnetSelectorTerms))
		}
		settle(ctx, a, v1alpha1.ConditionSubnetsReady, &next.Subnets, last.Subnets, subnets, err)
	})
	lookups.Go(func() {
		groups, err := r.cloud.SecurityGroups(ctx, spec.SecurityGroupSelectorTerms)
		if err == nil && len(groups) == 0 {
			err = problemf(reasonNotFound, "no security group in %s matches spec.securityGroupSelectorTerms %s", r.cloud.Region(), asJSON(spec.SecurityGroupSelectorTerms))
		}
		settle(ctx, a, v1alpha1.ConditionSecurityGroupsReady, &next.SecurityGroups, last.SecurityGroups, groups, err)
	})
	lookups.Go(func() {
		var images []cloud.Image
		cluster, err := r.config.Describe(ctx)
		if err == nil {
			next.Cluster = cluster
			images, err = FindImages(ctx, r.cloud, spec.AMISelectorTerms, cluster.Version, last.Images)
		} else {
			next.Cluster = last.Cluster
		}
		settle(ctx, a, v1alpha1.ConditionAMIsReady, &next.Images, last.Images, images, err)
	})
	lookups.Go(func() {
		name, err := r.findProfile(ctx, class)
		settle(ctx, a, v1alpha1.ConditionInstanceProfileReady, &next.InstanceProfile, last.InstanceProfile, name, err)
	})
	lookups.Go(func() {
		group, err := r.findGroup(ctx, spec.PlacementGroupSelector)
		settle(ctx, a, v1alpha1.ConditionPlacementGroupReady, &next.Group, last.Group, group, err)
		<-hasSubnets
		reservations, err := r.findReservations(ctx, next)
		settle(ctx, a, v1alpha1.ConditionCapacityReservationsReady, &next.Reservations, last.Reservations, reservations, err)
		next.formerReservations = r.findFormerReservations(ctx, next)
	})
	lookups.Wait()

	if found := r.checkGroupZone(next); found != nil {
		next.problems[v1alpha1.ConditionPlacementGroupReady] = found
	}
	next.AvoidedZones = r.avoidedZones(ctx, next, last)
	next.Digests, next.authorities = digests(next), authoritiesOf(next)
	next.Setup = setupOf(next)
	next.dryRun = last.dryRun
	if err := r.validate(ctx, next, snapshot); err != nil {
		next.passing = next.passing || cloud.IsPassing(err)
		next.problems[v1alpha1.ConditionValidationSucceeded] = asProblem(err)
	}
	return next
}

func (r *Resolver) findProfile(ctx context.Context, class *v1alpha1.EC2NodeClass) (string, error) {
	spec := &class.Spec
	if spec.Role != "" {
		// A deleted class launches nothing, and must not bring back the profile that goes with it.
		if class.DeletionTimestamp != nil {
			return r.cloud.ProfileName(spec.Role), nil
		}
		if err := r.cloud.EnsureProfile(ctx, spec.Role); err != nil {
			return "", fmt.Errorf("making an instance profile for the role %s: %w", spec.Role, err)
		}
		return r.cloud.ProfileName(spec.Role), nil
	}
	name := cmp.Or(spec.InstanceProfile, r.config.DefaultInstanceProfile)
	if name == "" {
		return "", problemf(reasonInvalid, "set spec.role or spec.instanceProfile, or start the launcher with --default-instance-profile")
	}
	ctx, cancel := context.WithTimeout(ctx, profileCheckTimeout)
	defer cancel()
	switch profile, err := r.cloud.Profile(ctx, name); {
	case err != nil:
		// Launching needs no call to IAM, so a check that cannot be made stops nothing.
		klog.FromContext(ctx).V(2).Info("Could not check the instance profile", "instanceProfile", name, "err", err)
	case profile == nil:
		return "", problemf(reasonNotFound, "the instance profile %s does not exist: create it, or set spec.role instead", name)
	case len(profile.Roles) == 0:
		return "", problemf(reasonInvalid, "the instance profile %s has no role, so its nodes could not join", name)
	}
	return name, nil
}

func (r *Resolver) avoidedZones(ctx context.Context, next, last *Resolved) map[string]string {
	var shifted []string
	if arn := next.Cluster.ZonalShiftARN; arn != "" {
		var err error
		if shifted, err = r.cloud.ShiftedZones(ctx, arn); err != nil {
			klog.FromContext(ctx).Error(err, "Could not look up zonal shifts")
			if last.Class != nil {
				return last.AvoidedZones
			}
		}
	}
	avoided := map[string]string{}
	for _, subnet := range next.Subnets {
		if listed := next.Class.Spec.AvoidZones; slices.Contains(listed, subnet.Zone) || slices.Contains(listed, subnet.ZoneID) {
			avoided[subnet.Zone] = "it is in spec.avoidZones of EC2NodeClass " + next.Class.Name
		} else if slices.Contains(shifted, subnet.ZoneID) {
			avoided[subnet.Zone] = "an ARC zonal shift is active"
		}
	}
	return avoided
}
