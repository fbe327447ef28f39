// Package podgroups runs the members of a PodGroup as a gang: enough of them get room and are bound together, or none.
package podgroups

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/optional"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
)

const indexGroup = "mortise.dev/gang"

// Policy returns that of a group of a name, which is nil if it does not exist, with so many members running.
// It is nil for a group that has gone after it started.
func Policy(name string, group *coscheduling.PodGroup, running int) *demand.Group {
	policy := &demand.Group{Name: "PodGroup " + name, Running: running}
	switch {
	case group != nil:
		policy.Least, policy.Created = int(group.Spec.MinMember), group.CreationTimestamp.Time
	case running > 0:
		return nil
	default:
		policy.Refusal = fmt.Sprintf("the pod's label %s names PodGroup %s, which does not exist; "+
			"create it, or remove the label",
			gang.Label, name)
	}
	return policy
}

// Least returns how many members must start together, of a group that has so many present and succeeded. The last pods
// of a Job may be fewer than its minMember.
func Least(group *coscheduling.PodGroup, present, succeeded int) int {
	least := int(group.Spec.MinMember)
	if present+succeeded < least || present >= least {
		return least
	}
	return present
}

// Pin keeps a member from being moved to save money.
func Pin(pod *corev1.Pod) string {
	if name := gang.Of(pod); name != "" {
		return "is a member of PodGroup " + name + ", which is never split to save money"
	}
	return ""
}

// Feature is gangs in a live cluster.
type Feature struct {
	cache *cache.Cache
	// Informer is for the caller to run.
	Informer *optional.Informer

	// finished has, by gang, how many members have succeeded. It is only counted for a gang that lacks some.
	finished atomic.Pointer[map[string]int]
	// watched has the gangs that waited in the last round.
	watched map[string]*watch
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache, api optional.Server) (*Feature, error) {
	_, informer, err := api.Watch(gang.Resource)
	if err != nil {
		return nil, err
	}
	f := &Feature{cache: c, Informer: informer}
	f.finished.Store(&map[string]int{})
	return f, errors.Join(
		c.AddIndex(indexGroup, func(pod *corev1.Pod) (string, bool) { return gang.Of(pod), gang.Of(pod) != "" }),
		cache.OnRedefinition[coscheduling.PodGroup](f.Informer, c.SetupChanged),
		cache.OnChange(c.Informers.Core().V1().Pods().Informer(), func(before, after *corev1.Pod) {
			// It may complete a gang that has been refused.
			if before == nil && gang.Of(after) != "" {
				c.SetupChanged()
			}
		}),
	)
}

// Demand gives members their group's policy.
func (f *Feature) Demand(all *demand.Collection) {
	policies := map[string]*demand.Group{}
	for i, d := range all.List {
		name := gang.Of(d.Pods[0])
		if _, isKnown := policies[name]; name != "" && !isKnown {
			r := f.rosterOf(name)
			running := slices.DeleteFunc(r.bound, func(node string) bool { return all.Node(node) == nil || all.Node(node).Leaving })
			if policies[name] = Policy(name, r.group, len(running)); policies[name] != nil {
				policies[name].Least, policies[name].Binding, policies[name].IsGated = r.least, r.assumed, r.isGated
			}
		}
		if g := policies[name]; !d.Yields {
			all.List[i].Group = g
		} else if g != nil && d.Buys {
			// These stand for members whose drain is stuck, and which therefore go on running.
			g.Running += len(d.Pods)
		}
	}
}

// roster is how far the binding of a gang has come.
type roster struct {
	// group is nil if it does not exist.
	group *coscheduling.PodGroup
	// bound are its members' nodes. assumed members have been given one, but are not bound yet.
	bound   []string
	assumed int
	// unbound counts all that are not bound yet.
	unbound int
	// least is how many must be bound together, and isGated is true until they are.
	least   int
	isGated bool
}

func (f *Feature) rosterOf(name string) (r roster) {
	if name == "" {
		return r
	}
	item, _, _ := f.Informer.GetStore().GetByKey(name)
	r.group, _ = item.(*coscheduling.PodGroup)
	members := f.cache.Indexed(indexGroup, name)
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
		r.least = Least(r.group, present, (*f.finished.Load())[name])
	}
	r.isGated = len(r.bound) == 0 && (r.group == nil || r.least > 1)
	return r
}
