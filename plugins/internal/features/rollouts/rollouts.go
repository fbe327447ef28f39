// Package rollouts buys no node for a Deployment's new pods while its old ones are about to give them their room.
package rollouts

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// patience is the longest that a pod is not bought for. It spans two steps of a rollout whose pods start and stop
// promptly, and is about what a new node would take.
const patience = 45 * time.Second

// Wait returns the provider that holds such pods back.
func Wait(c *cache.Cache) (demand.Provider, error) {
	const indexWorkload = "mortise.dev/deployment"
	controllers := workloads.NewControllers(c.Informers)
	return func(all *demand.Collection) {
			for i := range all.List {
				d := &all.List[i]
				if !d.Buys || d.IsUrgent || d.Captures == nil || workloads.TemplateHash(d.Pods[0]) == "" {
					continue
				}
				until := waitingSince(d, all.Now).Add(patience)
				if name := workloads.NameOf(d.Pods[0]); until.After(all.Now) &&
					isAboutToFree(d, controllers.Of(d.Pods[0]), c.Indexed(indexWorkload, name.String()), all.Snapshot) {
					d.Buys, d.Until = false, until
					d.Awaits = "Waits for the room that the old pods of " + name.String() + " are about to leave"
				}
			}
		}, c.AddIndex(indexWorkload, func(pod *corev1.Pod) (string, bool) {
			return workloads.NameOf(pod).String(), pod.Spec.NodeName != "" && workloads.TemplateHash(pod) != "" && c.Serves(pod)
		})
}

func waitingSince(d *demand.Demand, now time.Time) time.Time {
	for _, capture := range d.Captures {
		if !capture.First.IsZero() && capture.First.Before(now) {
			now = capture.First
		}
	}
	return now
}

// isAboutToFree reports whether a rollout goes on without some of its new pods, and has as many old ones to stop.
func isAboutToFree(d *demand.Demand, workload workloads.Workload, all []*corev1.Pod, s *snapshot.Snapshot) bool {
	own, needs := workloads.TemplateHash(d.Pods[0]), room.Of(room.Requests(d.Pods[0]))
	old, isAdvancing := 0, false
	for _, pod := range all {
		switch node := s.Node(pod.Spec.NodeName); {
		case node == nil || node.Leaving || node.Closed:
		case workloads.TemplateHash(pod) == own:
			// Once it is Ready, an old pod is stopped.
			isAdvancing = isAdvancing || pod.DeletionTimestamp == nil && !protection.IsReady(pod)
		case hasSameRules(pod, d.Pods[0]) && room.Of(room.Requests(pod)).Covers(needs):
			old, isAdvancing = old+1, isAdvancing || pod.DeletionTimestamp != nil
		}
	}
	return workload.IsDeployment && isAdvancing && old >= len(d.Pods)
}

// hasSameRules reports whether a new pod is likely to be let onto the node of an old one.
func hasSameRules(a, b *corev1.Pod) bool {
	return maps.Equal(a.Spec.NodeSelector, b.Spec.NodeSelector) && equality.Semantic.DeepEqual(
		ptr.Deref(a.Spec.Affinity, corev1.Affinity{}).NodeAffinity, ptr.Deref(b.Spec.Affinity, corev1.Affinity{}).NodeAffinity)
}
