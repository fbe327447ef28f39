// Package features is the wiring of what Mortise does beside buying for pending pods and giving nodes back. Each
// feature has a package of its own below this one, and the core knows only the hooks that are filled in here.
package features

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/freeze"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/gpujobs"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/keep"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/leave"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/lookahead"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/podgroups"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/prepaid"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/replace"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/requests"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/rollouts"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/spotshare"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/staticpools"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/trend"
	"github.com/mortise-autoscaler/mortise/plugins/internal/plugin"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/provisioning"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

// Policies are those of every plan, live or not.
var Policies = []demand.Provider{spotshare.Policy}

// fromSnapshot provides the demand that follows from a snapshot alone, live or not.
func fromSnapshot(all *demand.Collection) {
	staticpools.Demand(all)
	gpujobs.Demand(all)
}

// Disruption returns the features' say in moves, live or not. scheduler is Mortise's own name.
func Disruption(scheduler string, gangs gang.Finder) disruption.Hooks {
	return disruption.Hooks{
		Orders:      []disruption.Order{leave.Order, replace.Order},
		Protections: []disruption.Protection{keep.Protect, leave.Protect(scheduler)},
		Stops:       []disruption.Stop{freeze.Stop},
		Rules:       []func(disruption.Survey){staticpools.Surplus, spotshare.Restore(scheduler)},
		Pins:        []func(*corev1.Pod) string{podgroups.Pin(gangs)},
		Providers:   []demand.Provider{staticpools.Demand},
	}
}

// Live is the features of a running scheduler.
type Live struct {
	// Demand is all that wants room. Each provider sees what those before it have added.
	Demand       []demand.Provider
	Provisioning provisioning.Hooks
	Disruption   disruption.Hooks
	Plugin       plugin.Hooks
	Successors   *successors.Predictor
	// Informers are for the caller to run.
	Informers []*optional.Informer

	gangs *podgroups.Feature
}

// Watch returns the features. Call it before the informers start. api reaches the resources that have no clientset.
func Watch(c *cache.Cache, api optional.Server, args profile.Args) (*Live, error) {
	headroom, headroomErr := buffers.Watch(c, api)
	gangs, gangsErr := podgroups.Watch(c, api)
	booked, bookedErr := requests.Watch(c, api)
	commitments, commitmentsErr := prepaid.Watch(c, api)
	waitForRollouts, rolloutsErr := rollouts.Wait(c)
	predictor, onDemand := successors.New(c.Informers), spotshare.Binder{Cache: c}
	if err := errors.Join(headroomErr, gangsErr, bookedErr, commitmentsErr, rolloutsErr, predictor.Watch(c)); err != nil {
		return nil, err
	}
	live := &Live{
		Demand: []demand.Provider{
			c.Pending, predictor.Demand(c), waitForRollouts, headroom.Demand, fromSnapshot, new(trend.Follower).Provide,
		},
		Provisioning: provisioning.Hooks{
			Spares:     freeze.Spares,
			IsNeeded:   func(pod *corev1.Pod) bool { return gang.Of(pod) != "" },
			PoolStatus: []provisioning.Amendment{staticpools.Status},
			Reports:    []provisioning.Reporter{headroom.Report, gangs.Report, booked.Report, commitments.Report},
		},
		Plugin: plugin.Hooks{
			Rules:  []plugin.Restrictor{booked.Restrict, gangs.Restrict, onDemand.Restrict, gpujobs.Restrict},
			OnBind: onDemand.Bound,
		},
		Disruption: Disruption(c.SchedulerName, gangs.Find), Successors: predictor, gangs: gangs,
		Informers: []*optional.Informer{
			headroom.Informer, gangs.Informer, gangs.NativeInformer, booked.Informer, booked.Workloads, commitments.Informer,
		},
	}
	if args.LookAhead {
		ahead, err := lookahead.Watch(c)
		if err != nil {
			return nil, err
		}
		live.Demand, live.Provisioning.ExpectsMore = append(live.Demand, ahead.Demand), ahead.ExpectsMore(args.WorkloadWait.Duration)
	}
	// Any of the others may have members of a gang, or the pods of a request.
	live.Demand = append(live.Demand, leave.Demand(predictor.Controllers, c.SchedulerName), gangs.Demand, booked.Demand)
	return live, nil
}

// Extend adds to the framework plugin the extension points that only features use.
func (l *Live) Extend(core *plugin.Plugin, handle fwk.Handle) fwk.Plugin {
	return struct {
		*plugin.Plugin
		podgroups.Permitter
	}{core, podgroups.Permitter{Gangs: l.gangs, Handle: handle}}
}
