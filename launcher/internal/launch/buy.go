package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/launcher/internal/cloud"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
	"github.com/mortise-autoscaler/mortise/launcher/internal/pricing"
)

// Reasons of ConditionLaunched while a launch is still being tried.
const (
	reasonWaitingForClass = "WaitingForClass"
	reasonThrottled       = "Throttled"
	reasonWaitingForEC2   = "WaitingForEC2"
	reasonPropagating     = "Propagating"
)

const (
	longestPause = 8 * time.Second
	// propagationLimit is how long EC2 may take to see a new instance profile or launch template.
	propagationLimit = 45 * time.Second
)

// buy launches for held claims until each has an instance, has failed, or is no longer wanted.
// Its first turn at CreateFleet has been waited for.
func (l *Launcher) buy(ctx context.Context, held []string) {
	var propagatingSince time.Time
	for failures, hasTurn := 0, true; ctx.Err() == nil; {
		claims := l.keepWanted(ctx, held)
		if held = namesOf(claims); len(held) == 0 {
			return
		}
		unlock := l.lockGroup(claims[0].Spec.NodeClass)
		launch, problem := l.prepare(ctx, claims)
		if problem == nil {
			if !hasTurn && l.Cloud.AwaitLaunchTurn(ctx) != nil {
				unlock()
				return
			}
			hasTurn = false
			problem = l.attempt(ctx, launch)
		}
		unlock()
		if problem == nil {
			continue
		}
		claims = l.keepWanted(ctx, held)
		if held = namesOf(claims); len(held) == 0 {
			return
		}
		if problem.reason != reasonPropagating {
			propagatingSince = time.Time{}
		} else if propagatingSince = cmp.Or(propagatingSince, time.Now()); time.Since(propagatingSince) > propagationLimit {
			problem.reason, problem.final = v1alpha1.ReasonLaunchError, true
		}
		if problem.final {
			l.giveUp(ctx, claims[0].Spec.NodeClass, held, problem)
			l.release(ctx, held)
			return
		}
		l.showWaiting(ctx, held, problem)
		failures++
		kube.Sleep(ctx, kube.Backoff(failures, longestPause))
	}
}

// keepWanted returns the claims that still need an instance, and releases the others.
func (l *Launcher) keepWanted(ctx context.Context, held []string) []*v1alpha1.NodeClaim {
	var wanted []*v1alpha1.NodeClaim
	var others []string
	for _, name := range held {
		if claim := l.Cluster.Claim(name); claim != nil && isWanted(claim) && kube.StartupTimeLeft(claim) > 0 {
			wanted = append(wanted, claim)
		} else {
			others = append(others, name)
		}
	}
	l.release(ctx, others)
	return wanted
}

func isWanted(claim *v1alpha1.NodeClaim) bool {
	return needsInstance(claim) && claim.DeletionTimestamp == nil && claim.Status.Launch == nil
}

func needsInstance(claim *v1alpha1.NodeClaim) bool {
	return claim.Status.InstanceID == "" && !kube.Is(claim, v1alpha1.ConditionLaunchFailed)
}

// attempt records a launch, makes it, and records its result. It returns nil
// when whatever is still missing can be tried again at once.
func (l *Launcher) attempt(ctx context.Context, launch *v1alpha1.Launch) *setback {
	first, recorded := launch.NodeClaims[0], false
	written := l.persist(ctx, first, func(claim *v1alpha1.NodeClaim) {
		if isWanted(claim) {
			claim.Status.Launch = launch
			kube.Set(claim, v1alpha1.ConditionLaunched, false, reasonWaitingForEC2, "asking EC2 for an instance")
		}
		recorded = claim.Status.Launch != nil && claim.Status.Launch.Token == launch.Token
	})
	if !written || !recorded {
		// The claim has changed. Give the cache a moment to show how.
		kube.Sleep(ctx, batchIdle)
		return nil
	}
	result, err := l.Cloud.Launch(ctx, launch)
	if kind := cloud.KindOf(err); kind == cloud.Unanswered || kind == cloud.TokenMismatch {
		l.showWaiting(ctx, launch.NodeClaims, setbackOf(err))
		result, err = l.replay(ctx, launch)
	}
	if refusal, ok := errors.AsType[*cloud.Error](err); ok {
		result.Errors = []cloud.FleetError{{Error: refusal}}
	}
	problem := l.react(launch, result)
	l.record(ctx, first, launch, result.Instances)
	return problem
}

// react notes the shortages that an answer shows, and returns what else held the launch back.
func (l *Launcher) react(launch *v1alpha1.Launch, result cloud.FleetResult) *setback {
	var problem *setback
	learned, from := false, pricing.Origin{Class: launch.Tags[cloud.TagNodeClass], GroupID: launch.PlacementGroupID}
	for _, failure := range result.Errors {
		concerned := slices.DeleteFunc(slices.Clone(launch.Options), func(option v1alpha1.LaunchOption) bool { return !failure.Concerns(option) })
		// An error that names none of our options must not let them be tried for ever.
		if len(concerned) == 0 && len(result.Instances) == 0 {
			concerned = launch.Options
		}
		for _, option := range concerned {
			facts, _ := l.Market.Type(option.InstanceType)
			// A denial of the whole call names no type, and says nothing of one option.
			if failure.InstanceType != "" && failure.MayAllowOthers() {
				l.Shortages.RecordDenial(failure.Error, from, launch.CapacityType, option)
				learned = true
				continue
			}
			if l.Shortages.Record(failure.Error, from, facts, launch.CapacityType, option) {
				learned = true
				continue
			}
			if failure.Kind == cloud.TemplateMissing {
				l.Templates.Forget(option.LaunchTemplate)
			}
			if next := setbackOf(failure.Error); problem == nil || (problem.final && !next.final) {
				problem = next
			}
		}
	}
	progressed := learned || len(result.Instances) > 0
	switch {
	case problem != nil && problem.final && progressed:
		return nil
	case problem == nil && !progressed:
		return &setback{reasonWaitingForEC2, "CreateFleet returned neither an instance nor an error", false}
	}
	return problem
}

func setbackOf(err error) *setback {
	switch cloud.KindOf(err) {
	case cloud.Throttled:
		return &setback{reasonThrottled, fmt.Sprintf("EC2 is throttling the account's calls, so the launch waits (%v)", err), false}
	case cloud.Unanswered, cloud.TokenMismatch:
		return &setback{reasonWaitingForEC2, fmt.Sprintf("EC2 has not yet confirmed or refused the launch (%v)", err), false}
	case cloud.TemplateMissing, cloud.ProfileMissing:
		return &setback{reasonPropagating, fmt.Sprintf("EC2 does not see the instance profile or launch template (%v)", err), false}
	case cloud.NotPermitted:
		return &setback{v1alpha1.ReasonNotPermitted, fmt.Sprintf("AWS does not permit the launch: check the launcher's IAM policy (%v)", err), true}
	}
	return &setback{v1alpha1.ReasonLaunchError, err.Error(), true}
}

// giveUp publishes the catalog first, so that the next plan avoids what has just failed.
func (l *Launcher) giveUp(ctx context.Context, class string, names []string, problem *setback) {
	if problem.reason == v1alpha1.ReasonLaunchError || problem.reason == v1alpha1.ReasonNotPermitted {
		l.Classes.Refresh(class)
	}
	if err := l.Publish(ctx, class); err != nil {
		klog.FromContext(ctx).Error(err, "Could not publish the catalog before failing NodeClaims")
	}
	inParallel(ctx, len(names), func(i int) {
		// A claim that is not marked is submitted again once released.
		if err := l.Cluster.Fail(ctx, names[i], problem.reason, problem.message); err != nil {
			klog.FromContext(ctx).Error(err, "Could not mark a NodeClaim as failed")
		}
	})
}

func (l *Launcher) showWaiting(ctx context.Context, names []string, problem *setback) {
	inParallel(ctx, len(names), func(i int) {
		err := l.Cluster.UpdateStatus(ctx, names[i], func(claim *v1alpha1.NodeClaim) {
			if needsInstance(claim) {
				kube.Set(claim, v1alpha1.ConditionLaunched, false, problem.reason, problem.message)
			}
		})
		if kube.IgnoreGone(err) != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not say why a launch waits")
		}
	})
}
