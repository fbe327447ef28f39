package launch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const parallelWrites = 8

func inParallel(ctx context.Context, count int, work func(i int)) {
	workqueue.ParallelizeUntil(ctx, parallelWrites, count, work)
}

// record hands a launch's instances to its claims, and only then clears the launch from the claim that keeps it.
func (l *Launcher) record(ctx context.Context, keeper string, launch *v1alpha1.Launch, instances []cloud.Instance) {
	var claims []*v1alpha1.NodeClaim
	for _, name := range launch.NodeClaims {
		if claim := l.Cluster.Claim(name); claim != nil {
			claims = append(claims, claim)
		}
	}
	assigned, surplus := assign(claims, instances)
	for _, id := range surplus {
		l.Terminate(id)
	}
	write := func(name string) {
		instance, has := assigned[name]
		if !has && name != keeper {
			return
		}
		kept := false
		written := l.persist(ctx, name, func(claim *v1alpha1.NodeClaim) {
			if has && needsInstance(claim) {
				l.fill(claim, launch, instance)
			}
			kept = claim.Status.InstanceID == instance.ID
			if claim.Status.Launch != nil && claim.Status.Launch.Token == launch.Token {
				claim.Status.Launch = nil
			}
		})
		switch {
		case !has || ctx.Err() != nil:
		case written && kept:
			l.count(launch, instance)
		default:
			l.Terminate(instance.ID)
		}
	}
	inParallel(ctx, len(claims), func(i int) {
		if claims[i].Name != keeper {
			write(claims[i].Name)
		}
	})
	if ctx.Err() == nil {
		write(keeper)
	}
}

// assign gives each instance that no claim has yet to a claim that needs one, deleted claims last.
func assign(claims []*v1alpha1.NodeClaim, instances []cloud.Instance) (assigned map[string]cloud.Instance, surplus []string) {
	taken := map[string]bool{}
	var wanting, leaving []string
	for _, claim := range claims {
		taken[claim.Status.InstanceID] = true
		if needsInstance(claim) && claim.DeletionTimestamp == nil {
			wanting = append(wanting, claim.Name)
		} else if needsInstance(claim) {
			leaving = append(leaving, claim.Name)
		}
	}
	wanting = append(wanting, leaving...)
	assigned = map[string]cloud.Instance{}
	// In order of id, so that two processes with the same answer agree.
	for _, instance := range slices.SortedFunc(slices.Values(instances), func(a, b cloud.Instance) int { return cmp.Compare(a.ID, b.ID) }) {
		switch {
		case taken[instance.ID]:
		case len(assigned) < len(wanting):
			assigned[wanting[len(assigned)]] = instance
		default:
			surplus = append(surplus, instance.ID)
		}
		taken[instance.ID] = true
	}
	return assigned, surplus
}

func (l *Launcher) fill(claim *v1alpha1.NodeClaim, launch *v1alpha1.Launch, instance cloud.Instance) {
	status := &claim.Status
	status.InstanceID, status.InstanceType, status.Zone, status.SubnetID = instance.ID, instance.Type, instance.Zone, instance.SubnetID
	status.CapacityType, status.ClassDigests, status.PlacementGroupID = launch.CapacityType, launch.ClassDigests, launch.PlacementGroupID
	status.CertificateAuthorities = launch.CertificateAuthorities
	for _, option := range launch.Options {
		if option.InstanceType == instance.Type && (option.SubnetID == instance.SubnetID || option.Zone == instance.Zone) {
			status.Zone, status.ZoneID, status.SubnetID = option.Zone, option.ZoneID, option.SubnetID
			status.ImageID, status.ReservationID, status.ReclaimTime = option.ImageID, option.ReservationID, option.ReclaimTime
		}
	}
	l.SetPrice(claim)
	kube.Set(claim, v1alpha1.ConditionLaunched, true, "Launched",
		fmt.Sprintf("%s is %s %s in %s at $%s an hour", instance.ID, status.CapacityType, status.InstanceType, status.Zone, status.Price))
	kube.Set(claim, v1alpha1.ConditionRegistered, false, "WaitingForNode", fmt.Sprintf("waiting for %s to join the cluster", instance.ID))
}

func (l *Launcher) count(launch *v1alpha1.Launch, instance cloud.Instance) {
	metrics.InstancesLaunched.Inc(launch.Tags[cloud.TagNodePool], string(launch.CapacityType))
	facts, _ := l.Market.Type(instance.Type)
	if class := l.Classes.Get(launch.Tags[cloud.TagNodeClass]); class != nil && class.Sizes != nil {
		l.addresses.take(instance.SubnetID, class.Sizes.Kubelet(facts).MaxPods, class.Time)
	}
}

// persist writes a claim's status however long that takes. It reports false if the claim is gone or the context has ended.
func (l *Launcher) persist(ctx context.Context, name string, change func(*v1alpha1.NodeClaim)) bool {
	for failures := 1; ; failures++ {
		err := l.Cluster.UpdateStatus(ctx, name, change)
		if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
			return err == nil
		}
		klog.FromContext(ctx).Error(err, "Could not record a launch")
		kube.Sleep(ctx, kube.Backoff(failures, longestPause))
	}
}
