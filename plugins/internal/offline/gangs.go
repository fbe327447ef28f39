package offline

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/podgroups"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/staticpools"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// loadGangs leaves out a PodGroup that the files lack, since a dump seldom has them.
func (c *LoadedCluster) loadGangs() {
	c.findGang = gang.Among(c.objects.PodGroups, c.objects.NativePodGroups)
	ids, missing, unread := sets.Set[string]{}, sets.Set[string]{}, map[string]sets.Set[string]{}
	for _, pod := range c.Demand {
		if warning := gang.Unread(pod); warning != "" {
			if unread[warning] == nil {
				unread[warning] = sets.Set[string]{}
			}
			unread[warning].Insert(workloads.NameOf(pod).String())
		}
		ids.Insert(gang.Of(pod))
	}
	for _, id := range sets.List(ids.Delete("")) {
		if group := c.findGang(id); group == nil {
			key, _ := gang.Key(id)
			missing.Insert(key)
		} else if len(group.Ignored) > 0 {
			c.objects.Notef("%s: %s.", gang.Name(id), strings.Join(group.Ignored, "; "))
		}
	}
	if len(missing) > 0 {
		c.objects.Notef("These PodGroups are not in the files, so their pods are planned one by one: %s. "+
			"In a cluster they would wait for their group.", printing.Some(sets.List(missing), 5))
	}
	for _, warning := range slices.Sorted(maps.Keys(unread)) {
		c.objects.Notef("%s: %s.", printing.Some(sets.List(unread[warning]), 5), warning)
	}
}

// Wanted returns all that a running Mortise would plan beside some pending pods.
func (c *LoadedCluster) Wanted(pending []*corev1.Pod) demand.List {
	all := demand.Collection{Snapshot: &c.Snapshot, List: append(demand.Of(pending), buffers.Demand(c.Headroom)...)}
	running := map[string][]*snapshot.Node{}
	for _, pod := range c.existing {
		if id := gang.Of(pod); id != "" && pod.DeletionTimestamp == nil && c.Snapshot.Node(pod.Spec.NodeName) != nil {
			running[id] = append(running[id], c.Snapshot.Node(pod.Spec.NodeName))
		}
	}
	policies, members := map[string]*demand.Group{}, map[string]*corev1.Pod{}
	for i, d := range all.List {
		id := gang.Of(d.Pods[0])
		if c.findGang(id) == nil || c.findGang(id).IsBasic {
			continue
		}
		if policies[id] == nil {
			policies[id], members[id] = podgroups.Policy(id, c.findGang(id), running[id]), d.Pods[0]
		}
		all.List[i].Group = policies[id]
		policies[id].Waiting += len(d.Pods)
	}
	for id, policy := range policies {
		policy.Least = podgroups.Least(c.findGang(id), policy.Running+policy.Waiting, podgroups.Succeeded(members[id], c.objects.Pods...))
	}
	return all.From([]demand.Provider{c.requested, staticpools.Demand})
}
