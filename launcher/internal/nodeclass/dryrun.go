package nodeclass

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

const (
	// An allowed dry run holds for allowedFor. One that EC2 refused holds for refusedFor, since denials raise alarms.
	allowedFor = 30 * time.Minute
	refusedFor = 5 * time.Minute
	// maxSamples is about what RunInstances' small bucket takes at once.
	maxSamples = 5
	// oldestCurrent is the first generation that companies' lists of types commonly have.
	oldestCurrent = 5
)

// dryRunResult is the outcome of the last dry runs, unless that stopped the class.
type dryRunResult struct {
	// doubt is why none was allowed.
	doubt *problem
	until time.Time
	// pools has the generations that a refused dry run took its samples from. Narrowing a pool is the usual cure.
	pools map[string]int64
}

// sample is one launch to try a class with.
type sample struct {
	instanceType string
	capacityType v1alpha1.CapacityType
	subnet       cloud.Subnet
}

// dryRun fails only on a no that holds for every launch. A few samples cannot show that of a policy on
// types or zones, and a dry run is not judged quite as a launch is, so any other answer only leaves a doubt.
func (r *Resolver) dryRun(ctx context.Context, resolved *Resolved, snapshot pricing.MarketSnapshot) error {
	pools := map[string]int64{}
	for _, pool := range r.config.Cluster.PoolsOfClass(resolved.Class.Name) {
		pools[pool.Name] = pool.Generation
	}
	if last := resolved.dryRun; time.Now().Before(last.until) && (last.doubt == nil || maps.Equal(last.pools, pools)) {
		return nil
	}
	types, err := r.sampleTypes(resolved, snapshot)
	if err != nil {
		return err
	}
	var refusal *cloud.Error
	for _, sample := range r.samples(resolved, snapshot, types) {
		err := r.try(ctx, resolved, snapshot, sample)
		answer, isAnswer := errors.AsType[*cloud.Error](err)
		switch {
		case err == nil:
			resolved.dryRun = dryRunResult{until: time.Now().Add(allowedFor)}
			return nil
		case !isAnswer || answer.Kind == cloud.NotPermitted && !answer.MayAllowOthers():
			return err
		case cloud.IsPassing(err) || answer.Kind == cloud.TemplateMissing || answer.Kind == cloud.ProfileMissing:
			resolved.passing = true
			resolved.dryRun = dryRunResult{doubt: problemf(reasonNotChecked, "the launcher's rights are not confirmed yet: %v", err)}
			return nil
		}
		refusal = cmp.Or(refusal, answer)
	}
	reason := reasonNotChecked
	if refusal.Kind == cloud.NotPermitted {
		if reason = v1alpha1.ReasonNotPermitted; !refusal.IsByGuardrail() {
			return refusal
		}
	}
	resolved.dryRun = dryRunResult{
		doubt: problemf(reason, "EC2 allowed none of the dry runs, so launches may fail too: %v", refusal),
		until: time.Now().Add(refusedFor), pools: pools,
	}
	return nil
}

func (r *Resolver) try(ctx context.Context, resolved *Resolved, snapshot pricing.MarketSnapshot, sample sample) error {
	sold, _ := snapshot.Type(sample.instanceType)
	templates := r.config.Templates
	content, err := templates.content(resolved, Boot{}, resolved.Fitting(sold.Type, ""))
	if err != nil {
		return err
	}
	name, err := templates.ensure(ctx, resolved, content)
	switch {
	case cloud.KindOf(err) == cloud.Refused:
		return problemf(reasonInvalid, "EC2 refuses the launch template: %v", err)
	case cloud.KindOf(err) == cloud.NotPermitted:
		// This call was no dry run.
		return asProblem(err)
	case err != nil:
		return err
	}
	image, _ := resolved.ImageFor(sold.Type)
	token := rand.Text()
	err = r.cloud.DryRun(ctx, &v1alpha1.Launch{
		Token:        token,
		NodeClaims:   []string{"dry-run"},
		CapacityType: sample.capacityType,
		Tags:         templates.InstanceTags(resolved, "dry-run", token),
		Options: []v1alpha1.LaunchOption{{
			LaunchTemplate: name, InstanceType: sold.Name, Zone: sample.subnet.Zone, SubnetID: sample.subnet.ID, ImageID: image.ID,
		}},
	}, content)
	if cloud.KindOf(err) == cloud.TemplateMissing {
		templates.Forget(name)
	}
	return err
}

// samples go through the types and the subnets side by side, and keep to what a pool may buy where they can.
func (r *Resolver) samples(resolved *Resolved, snapshot pricing.MarketSnapshot, types []cloud.InstanceType) []sample {
	pools := r.config.Cluster.PoolsOfClass(resolved.Class.Name)
	var samples []sample
	for i := range maxSamples {
		sold := types[i%len(types)]
		var places []sample
		for _, capacityType := range []v1alpha1.CapacityType{v1alpha1.CapacityTypeOnDemand, v1alpha1.CapacityTypeSpot} {
			for _, subnet := range resolved.Subnets {
				offering := v1alpha1.Offering{Zone: subnet.Zone, ZoneID: subnet.ZoneID, CapacityType: capacityType}
				admits := func(pool *v1alpha1.NodePool) bool {
					return nodepool.AdmitsOffering(nodepool.Requirements(pool), offering)
				}
				if _, isSold := snapshot.Quote(sold, subnet.Zone, capacityType); isSold && slices.ContainsFunc(pools, admits) {
					places = append(places, sample{sold.Name, capacityType, subnet})
				}
			}
		}
		next := sample{sold.Name, v1alpha1.CapacityTypeOnDemand, resolved.Subnets[i%len(resolved.Subnets)]}
		if len(places) > 0 {
			next = places[i*len(places)/maxSamples]
		}
		if !slices.Contains(samples, next) {
			samples = append(samples, next)
		}
	}
	return samples
}

// sampleTypes returns the types that the class's pools may buy, or else all that suit it.
// Ordinary ones come first, and among them one of each category and architecture.
func (r *Resolver) sampleTypes(resolved *Resolved, snapshot pricing.MarketSnapshot) ([]cloud.InstanceType, error) {
	admits := Admission(r.config.Cluster.PoolsOfClass(resolved.Class.Name))
	var suited, admitted []cloud.InstanceType
	misfit := ""
	for _, sold := range snapshot.Types {
		if _, ok := resolved.ImageFor(sold.Type); !ok {
			continue
		}
		isAdmitted := admits(resolved.Sizes.Labels(sold.Type, r.cloud.Region()))
		if _, err := resolved.Sizes.InstanceType(sold.Type, r.cloud.Region()); err != nil {
			// A type that a pool asks for makes the best example.
			if isAdmitted || misfit == "" {
				misfit = err.Error()
			}
			continue
		}
		if suited = append(suited, sold); isAdmitted {
			admitted = append(admitted, sold)
		}
	}
	if len(suited) == 0 {
		return nil, problemf(reasonInvalid, "the class works with no instance type: %s", cmp.Or(misfit, "no image suits any of them"))
	}
	if len(admitted) == 0 {
		admitted = suited
	}
	slices.SortStableFunc(admitted, func(a, b cloud.InstanceType) int { return oddness(a.Type) - oddness(b.Type) })
	var varied, others []cloud.InstanceType
	seen := map[string]bool{}
	for _, sold := range admitted {
		if kind := sold.Category() + sold.Arch; seen[kind] {
			others = append(others, sold)
		} else {
			seen[kind], varied = true, append(varied, sold)
		}
	}
	return append(varied, others...), nil
}

// oddness counts the ways in which a type is unlike those that most policies allow.
func oddness(t instance.Type) (count int) {
	for _, isOdd := range []bool{!slices.Contains([]string{"c", "m", "r"}, t.Category()), t.Size() != "large",
		t.Generation() < oldestCurrent} {
		if isOdd {
			count++
		}
	}
	return count
}
