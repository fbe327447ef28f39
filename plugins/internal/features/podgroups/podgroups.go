// Package podgroups runs the members of a PodGroup as a gang: enough of them get room and are bound together, or none.
package podgroups

import (
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/util/sets"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const indexGroup = "mortise.dev/gang"

// policyOf returns that of the group with an ID, which is nil if it does not exist, whose members run on some nodes.
// It is nil for a group that is no gang, or has gone after it started.
func policyOf(id string, group *gang.PodGroup, running []*snapshot.Node) *demand.Group {
	policy := &demand.Group{Name: gang.Name(id), Running: len(running), Nodes: running, Alike: demand.SameZoneAndGPU}
	switch _, isNative := gang.Key(id); {
	case group == nil && len(running) > 0 || group != nil && group.IsBasic:
		return nil
	case group != nil:
		policy.Least, policy.LeastField, policy.Created = group.Least, group.LeastField, group.CreationTimestamp.Time
		if len(running) == 0 {
			policy.CollectsFor = group.CollectFor
		}
	case isNative:
		policy.Refusal = fmt.Sprintf("the pod's spec.schedulingGroup names %s, which does not exist; create it", policy.Name)
	default:
		policy.Refusal = fmt.Sprintf("the pod's label %s names %s, which does not exist; create it, or remove the label",
			gang.Label, policy.Name)
	}
	return policy
}

// least returns how many members must start together, of a group that has so many present and succeeded. The last pods
// of a Job may be fewer than its minimum.
func least(group *gang.PodGroup, present, succeeded int) int {
	if present+succeeded < group.Least {
		return group.Least
	}
	return min(present, group.Least)
}

// Pin keeps a member from being moved to save money. One of Kubernetes' own groups must be known to be a gang.
func Pin(find gang.Finder) func(*corev1.Pod) string {
	return func(pod *corev1.Pod) string {
		id := gang.Of(pod)
		if id == "" {
			return ""
		}
		if _, isNative := gang.Key(id); isNative {
			if group := find(id); group == nil || group.IsBasic {
				return ""
			}
		}
		return "is a member of " + gang.Name(id) + ", which is never split to save money"
	}
}

// Feature is gangs in a live cluster.
type Feature struct {
	cache *cache.Cache
	// The informers are for the caller to run.
	Informer, NativeInformer *optional.Informer

	// finished has, by gang, how many members have succeeded. It is only counted for a gang that lacks some.
	finished atomic.Pointer[map[string]int]
	// watched has the gangs that waited in the last round.
	watched map[string]*watch
	// warned has the warnings that held in the last round, each of which has been given.
	warned sets.Set[warning]
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache, api optional.Server) (*Feature, error) {
	_, informer, err := api.Watch(gang.Resource)
	_, native, nativeErr := api.Watch(gang.NativeResource)
	if err := errors.Join(err, nativeErr); err != nil {
		return nil, err
	}
	f := &Feature{cache: c, Informer: informer, NativeInformer: native}
	f.finished.Store(&map[string]int{})
	return f, errors.Join(
		c.AddIndex(indexGroup, func(pod *corev1.Pod) (string, bool) { return gang.Of(pod), gang.Of(pod) != "" }),
		cache.OnRedefinition[coscheduling.PodGroup](f.Informer, c.SetupChanged),
		cache.OnAny[schedulingv1beta1.PodGroup](f.NativeInformer, c.SetupChanged),
		cache.OnChange(c.Informers.Core().V1().Pods().Informer(), func(before, after *corev1.Pod) {
			// It may complete a gang that has been refused.
			if before == nil && gang.Of(after) != "" {
				c.SetupChanged()
			}
		}),
	)
}

// Find is a gang.Finder.
func (f *Feature) Find(id string) *gang.PodGroup {
	key, isNative := gang.Key(id)
	informer := f.Informer
	if isNative {
		informer = f.NativeInformer
	}
	// A store returns no error.
	item, _, _ := informer.GetStore().GetByKey(key)
	switch group := item.(type) {
	case *coscheduling.PodGroup:
		return gang.Read(group)
	case *schedulingv1beta1.PodGroup:
		return gang.ReadNative(group)
	}
	return nil
}

// isUnreadable is true of Kubernetes' own groups in a cluster that serves only another version of them, or denies them.
func (f *Feature) isUnreadable(id string) bool {
	_, isNative := gang.Key(id)
	return isNative && !f.NativeInformer.HasSynced()
}

// Demand gives members their group's policy.
func (f *Feature) Demand(all *demand.Collection) {
	givePolicies(all, func(id string) *demand.Group {
		if f.isUnreadable(id) {
			return nil
		}
		return f.membershipOf(id).policy(id, all.Snapshot)
	})
}

func givePolicies(all *demand.Collection, policyOfID func(string) *demand.Group) {
	policies := map[string]*demand.Group{}
	for i, d := range all.List {
		id := gang.Of(d.Pods[0])
		if _, isKnown := policies[id]; id != "" && !isKnown {
			policies[id] = policyOfID(id)
		}
		if g := policies[id]; !d.Yields {
			all.List[i].Group = g
		} else if g != nil && d.Buys {
			// These stand for members whose drain is stuck, and which therefore go on running.
			g.Running += len(d.Pods)
		}
	}
}

func (r membership) policy(id string, s *snapshot.Snapshot) *demand.Group {
	var running []*snapshot.Node
	for _, name := range r.bound {
		if node := s.Node(name); node != nil && !node.Leaving {
			running = append(running, node)
		}
	}
	policy := policyOf(id, r.group, running)
	if policy != nil {
		policy.Least, policy.Binding, policy.IsGated = r.least, r.assumed, r.isGated
	}
	return policy
}

// membership is how far the binding of a gang has come.
type membership struct {
	// group is nil if it does not exist.
	group *gang.PodGroup
	// bound are its members' nodes. assumed members have been given one, but are not bound yet.
	bound   []string
	assumed int
	// unbound counts all that are not bound yet.
	unbound int
	// least is how many must be bound together, and isGated is true until they are.
	least   int
	isGated bool
}

func (f *Feature) membershipOf(id string) (r membership) {
	if id == "" || f.isUnreadable(id) {
		return r
	}
	if r.group = f.Find(id); r.group != nil && r.group.IsBasic {
		return r
	}
	members := f.cache.Indexed(indexGroup, id)
	present := len(members)
	for _, member := range members {
		switch {
		case member.DeletionTimestamp != nil:
			present--
		case member.Spec.NodeName != "":
			r.bound = append(r.bound, member.Spec.NodeName)
		case f.cache.NodeOf(member) != "":
			r.assumed++
		}
	}
	if r.unbound = present - len(r.bound); r.group != nil {
		r.least = least(r.group, present, (*f.finished.Load())[id])
	}
	r.isGated = len(r.bound) == 0 && (r.group == nil || r.least > 1)
	return r
}
