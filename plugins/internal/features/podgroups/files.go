package podgroups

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
	"github.com/mortise-autoscaler/mortise/plugins/internal/loading"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Load is a loading.Loader. It leaves out a PodGroup that the files lack, since a dump seldom has them.
func Load(files *loading.Files) (demand.Provider, error) {
	find, pending := gang.Among(files.PodGroups, files.NativePodGroups), byGroup(files.Pending)
	noteUnread(files, find)
	existing := byGroup(files.Existing)
	return func(all *demand.Collection) {
		givePolicies(all, func(id string) *demand.Group {
			group := find(id)
			if group == nil || group.IsBasic || len(pending[id]) == 0 {
				return nil
			}
			var running []*snapshot.Node
			for _, member := range existing[id] {
				if node := all.Node(member.Spec.NodeName); node != nil && member.DeletionTimestamp == nil {
					running = append(running, node)
				}
			}
			policy := policyOf(id, group, running)
			policy.Least = least(group, len(running)+len(pending[id]), succeeded(pending[id][0], files.Pods...))
			return policy
		})
	}, nil
}

func byGroup(pods []*corev1.Pod) map[string][]*corev1.Pod {
	members := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if id := gang.Of(pod); id != "" {
			members[id] = append(members[id], pod)
		}
	}
	return members
}

// noteUnread tells of the pending pods whose gang is not read, or is read only in part.
func noteUnread(files *loading.Files, find gang.Finder) {
	missing, unread := sets.Set[string]{}, map[string]sets.Set[string]{}
	for _, id := range slices.Sorted(maps.Keys(byGroup(files.Pending))) {
		if group := find(id); group == nil {
			key, _ := gang.Key(id)
			missing.Insert(key)
		} else if len(group.Ignored) > 0 {
			files.Notef("%s: %s.", gang.Name(id), strings.Join(group.Ignored, "; "))
		}
	}
	if len(missing) > 0 {
		files.Notef("These PodGroups are not in the files, so their pods are planned one by one: %s. "+
			"In a cluster they would wait for their group.", printing.Some(sets.List(missing), 5))
	}
	for _, pod := range files.Pending {
		if warning := gang.Unread(pod); warning != "" {
			if unread[warning] == nil {
				unread[warning] = sets.Set[string]{}
			}
			unread[warning].Insert(workloads.NameOf(pod).String())
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(unread)) {
		files.Notef("%s: %s.", printing.Some(sets.List(unread[warning]), 5), warning)
	}
}
