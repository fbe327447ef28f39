package offline

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/buffers"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/podgroups"
	"github.com/mortise-autoscaler/mortise/plugins/internal/features/staticpools"
)

// loadGangs leaves out a PodGroup that the files lack, since a dump seldom has them.
func (c *LoadedCluster) loadGangs() {
	groups, missing := inventory.ByKey(c.objects.PodGroups), sets.Set[string]{}
	for _, pod := range c.Demand {
		if name := gang.Of(pod); name != "" && groups[name] == nil {
			missing.Insert(name)
		}
	}
	if len(missing) > 0 {
		c.objects.Notef("These PodGroups are not in the files, so their pods are planned one by one: %s. "+
			"In a cluster they would wait for their group.", printing.Some(sets.List(missing), 5))
	}
}

// Wanted returns all that a running Mortise would plan beside some pending pods.
func (c *LoadedCluster) Wanted(pending []*corev1.Pod) demand.List {
	all := demand.Collection{Snapshot: &c.Snapshot, List: append(demand.Of(pending), buffers.Demand(c.Headroom)...)}
	running, policies := map[string]int{}, map[string]*demand.Group{}
	for _, pod := range c.existing {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			running[gang.Of(pod)]++
		}
	}
	groups, members := inventory.ByKey(c.objects.PodGroups), map[string]*corev1.Pod{}
	for name, group := range groups {
		policies[name] = podgroups.Policy(name, group, running[name])
	}
	for i, d := range all.List {
		if all.List[i].Group = policies[gang.Of(d.Pods[0])]; all.List[i].Group != nil {
			all.List[i].Group.Waiting += len(d.Pods)
			members[gang.Of(d.Pods[0])] = d.Pods[0]
		}
	}
	for name, member := range members {
		policy := policies[name]
		policy.Least = podgroups.Least(groups[name], policy.Running+policy.Waiting, podgroups.Succeeded(member, c.objects.Pods...))
	}
	return all.From([]demand.Provider{staticpools.Demand})
}
