// Package requests serves ProvisioningRequests. A request is a group of stand-ins, which get room together or not at
// all. Once all their nodes are open the room is booked, and each of the request's own pods inherits a stand-in's seat.
package requests

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mortise-autoscaler/mortise/internal/actions"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/internal/provreq"
	"github.com/mortise-autoscaler/mortise/plugins/internal/admission"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Source is that of a request's stand-ins.
const Source demand.Source = "Requested"

const (
	indexConsumer = "mortise.dev/request"
	// maxStandIns bounds the memory and the planning that all requests together can cost.
	maxStandIns = 5 * provreq.MaxPods
)

// demandOf returns that of a request's stand-ins, which are given set by set.
func (r *request) demandOf(sets [][]*corev1.Pod) (list demand.List, group *demand.Group) {
	group = &demand.Group{
		Name: r.Describe(), Created: r.CreationTimestamp.Time, Alike: demand.SameZoneAndGPU,
		IsGated: !r.Is(provreq.ConditionProvisioned), BuysNothing: r.Spec.ProvisioningClassName == provreq.ClassCheck,
	}
	if group.IsGated {
		group.CollectsFor = r.settings.CollectFor
	}
	for _, pods := range sets {
		if group.Least += len(pods); len(pods) > 0 {
			list = append(list, demand.Demand{
				Key: snapshot.KeyOf(pods[0]), Source: Source, Pods: pods,
				Policy: demand.Policy{Buys: true, IsUrgent: true, IsFirm: true, Group: group},
			})
		}
	}
	return list, group
}

// Feature is ProvisioningRequests in a live cluster.
type Feature struct {
	cache  *cache.Cache
	client *optional.Client
	// Both are for the caller to run.
	Informer, Workloads *optional.Informer

	// requests are those of the last snapshot that want room.
	requests []*request
}

// request is a ProvisioningRequest with what is remembered of it.
type request struct {
	*provreq.ProvisioningRequest
	settings provreq.Settings
	// problem, if set, is why it has no stand-ins, and has been so from troubled on.
	problem  *provreq.SpecProblem
	troubled time.Time
	// sets are the stand-ins that were made from templates, and keys has the key of each set.
	templates []*corev1.PodTemplate
	sets      [][]*corev1.Pod
	keys      []snapshot.Key
	// used has the set of each of its pods that has had a node. One that ends does not book its room again.
	used map[types.UID]int
	// group is that of the stand-ins in the last snapshot, or nil if it had a problem.
	group *demand.Group
	// written is when its status last was, and replaced the version that this has made stale.
	written  time.Time
	replaced string
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache, api optional.Server) (*Feature, error) {
	client, informer, err := api.Watch(provreq.Resource)
	_, workloads, workloadsErr := api.Watch(kueueWorkloads)
	if err := errors.Join(err, workloadsErr); err != nil {
		return nil, err
	}
	return &Feature{cache: c, client: client, Informer: informer, Workloads: workloads}, errors.Join(
		cache.OnChange(workloads, func(before, after *KueueWorkload) {
			if before.wantsRoom() != after.wantsRoom() {
				c.SetupChanged()
			}
		}),
		c.AddIndex(indexConsumer, func(pod *corev1.Pod) (string, bool) { return provreq.ConsumedBy(pod), provreq.ConsumedBy(pod) != "" }),
		cache.OnChange(informer, func(before, after *provreq.ProvisioningRequest) {
			// The room of one that has ended may serve a pod that could have none.
			if c.Wake(); before != nil && !before.IsOver() && (after == nil || after.IsOver()) {
				c.SetupChanged()
			}
		}),
		cache.OnAny[corev1.PodTemplate](c.Informers.Core().V1().PodTemplates().Informer(), c.Wake),
	)
}

// find returns the request of a namespace/name, or nil if there is none that Mortise serves.
func (f *Feature) find(key string, own *corev1.Namespace) *provreq.ProvisioningRequest {
	item, _, _ := f.Informer.GetStore().GetByKey(key)
	if r, exists := item.(*provreq.ProvisioningRequest); exists && r.IsServed() && !actions.IsLeaving(own) {
		return r
	}
	return nil
}

// Demand provides the stand-ins of the pods that have not come yet. It must follow all that provides such pods.
func (f *Feature) Demand(all *demand.Collection) {
	f.refresh(all.Namespace)
	came := f.receive(all)
	room := int64(maxStandIns)
	for _, r := range f.requests {
		if r.group = nil; f.resolve(r, room) != nil {
			r.troubled = cmp.Or(r.troubled, all.Now)
			continue
		}
		var list demand.List
		list, r.group = r.demandOf(f.handOver(r, came[r.UID]))
		// The plan comes before the report that ends a request.
		if room, r.troubled = room-r.Pods(), (time.Time{}); !r.isOverdue(all.Now) {
			all.List = append(all.List, list...)
		}
	}
}

// refresh lists the requests, the booked and then the smallest first, so that a few huge ones crowd out no other.
func (f *Feature) refresh(own *corev1.Namespace) {
	known := make(map[types.UID]*request, len(f.requests))
	for _, r := range f.requests {
		known[r.UID] = r
	}
	f.requests = nil
	for _, key := range f.Informer.GetStore().ListKeys() {
		if latest := f.find(key, own); latest != nil && !latest.IsOver() {
			r := cmp.Or(known[latest.UID], &request{used: map[types.UID]int{}})
			r.ProvisioningRequest, f.requests = latest, append(f.requests, r)
		}
	}
	size := func(r *request) int64 {
		if r.Is(provreq.ConditionProvisioned) {
			return 0
		}
		return r.Pods()
	}
	slices.SortFunc(f.requests, func(a, b *request) int {
		return cmp.Or(cmp.Compare(size(a), size(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// resolve brings a request's stand-ins up to date, if there is room for so many. Those of a booking never change.
func (f *Feature) resolve(r *request, room int64) *provreq.SpecProblem {
	if r.problem = f.abandonment(r); r.problem != nil || r.sets != nil && r.Is(provreq.ConditionProvisioned) {
		return r.problem
	}
	var templates []*corev1.PodTemplate
	if r.settings, r.problem = r.Check(); r.problem == nil {
		templates, r.problem = r.Templates(func(name string) *corev1.PodTemplate {
			// A lister's only error is that there is no such object.
			template, _ := f.cache.Informers.Core().V1().PodTemplates().Lister().PodTemplates(r.Namespace).Get(name)
			return template
		})
	}
	if r.problem == nil && r.Pods() > room {
		r.problem = &provreq.SpecProblem{Reason: provreq.ReasonCapacityIsNotFound, Message: fmt.Sprintf(
			"It waits behind smaller requests, since Mortise plans for %d of their pods at a time", maxStandIns)}
	}
	if r.problem != nil {
		r.sets = nil
	} else if r.sets == nil || !slices.Equal(templates, r.templates) {
		r.templates, r.keys = templates, nil
		r.sets, r.problem = r.StandIns(templates, f.admit)
		for _, set := range r.sets {
			r.keys = append(r.keys, snapshot.KeyOf(set[0]))
		}
	}
	return r.problem
}

func (f *Feature) admit(pod *corev1.Pod) (*corev1.Pod, error) {
	if rules, size := admission.Validate(pod, nil); len(rules)+len(size) > 0 {
		return nil, slices.Concat(rules, size)[0]
	}
	// A lister only fails on a bad selector.
	classes, _ := f.cache.Informers.Scheduling().V1().PriorityClasses().Lister().List(labels.Everything())
	pod.Spec.Priority = new(int32)
	if class := admission.PriorityClass(pod.Spec.PriorityClassName, classes); class != nil {
		*pod.Spec.Priority = class.Value
	}
	return admission.AdmitIn(f.cache.Informers, pod)
}
