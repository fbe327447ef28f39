package podgroups

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// A gang that lacks members is searched for those that have succeeded after countAfter, which outlasts a Job's
	// creating the next ones, and again after countEvery.
	countAfter, countEvery = 5 * time.Second, time.Minute
)

// watch is what is remembered of a gang while it waits.
type watch struct {
	// countAt is zero unless it lacks members.
	countAt    time.Time
	isReported bool
}

// Report warns of the gangs that run in part, and counts the members that have succeeded, which no informer shows.
func (f *Feature) Report(chart *seats.Chart) (actions []writes.Action, isBehind bool) {
	known := f.watched
	f.watched = map[string]*watch{}
	// One demand speaks for all of its key.
	waiting, seen := chart.Unseated.Where(demand.IsPending), sets.Set[snapshot.Key]{}
	for _, s := range chart.Seatings {
		if !seen.Has(s.Key) && s.Served.Has(demand.IsPending) {
			waiting, seen = append(waiting, s.Served.Where(demand.IsPending)...), seen.Insert(s.Key)
		}
	}
	actions = f.warnOfUnread(waiting)
	for _, d := range waiting.Where(func(d *demand.Demand) bool { return d.Group != nil }) {
		name, g := gang.Of(d.Pods[0]), d.Group
		if f.watched[name] != nil || g.Refusal != "" {
			continue
		}
		w := cmp.Or(known[name], &watch{})
		f.watched[name] = w
		if refused, isRefused := chart.Refused[d.Key]; g.RunsInPart() && isRefused && !w.isReported {
			w.isReported, actions = true, append(actions, warn(groupReference(f.Find(name)), reasonRunsInPart, refused.Message))
		}
		if !g.IsHeld() || g.Seated+g.Waiting >= g.Least {
			w.countAt = time.Time{}
		} else if w.countAt.IsZero() {
			w.countAt, isBehind = chart.Now.Add(countAfter), true
		} else if isBehind = isBehind || w.countAt.Sub(chart.Now) <= countAfter; !chart.Now.Before(w.countAt) {
			w.countAt, actions = chart.Now.Add(countEvery), append(actions, f.count(name, d.Pods[0]))
		}
	}
	if finished := *f.finished.Load(); len(finished) > 0 {
		finished = maps.Clone(finished)
		// A member that preempts is not among those that wait, and still needs the count.
		maps.DeleteFunc(finished, func(name string, _ int) bool { return f.membershipOf(name).unbound == 0 })
		f.finished.Store(&finished)
	}
	return actions, isBehind
}

func (f *Feature) count(name string, member *corev1.Pod) writes.Action {
	count := 0
	return writes.Action{
		Do: func(ctx context.Context, c *writes.Client) error {
			selector := labels.Set{gang.Label: member.Labels[gang.Label]}
			// No label names one of Kubernetes' own groups.
			if _, isNative := gang.Key(name); isNative {
				selector = maps.Clone(member.Labels)
				maps.DeleteFunc(selector, func(key, _ string) bool { return key != batchv1.JobNameLabel })
			}
			list, err := c.Kube.CoreV1().Pods(member.Namespace).List(ctx, metav1.ListOptions{
				LabelSelector: selector.String(), FieldSelector: "status.phase=" + string(corev1.PodSucceeded),
			})
			if err != nil {
				return fmt.Errorf("listing the members of %s: %w", gang.Name(name), err)
			}
			for i := range list.Items {
				count += succeeded(member, &list.Items[i])
			}
			return nil
		},
		Then: func(err error) {
			if finished := maps.Clone(*f.finished.Load()); err == nil && finished[name] != count {
				finished[name] = count
				f.finished.Store(&finished)
				f.cache.SetupChanged()
			}
		},
	}
}

// succeeded counts those of some pods that have ended well, and were of one run with a member. An earlier Job may have
// used the same PodGroup.
func succeeded(member *corev1.Pod, pods ...*corev1.Pod) (count int) {
	for _, pod := range pods {
		// A pod without a controller is of the run if it was still there when the member came.
		isOfRun := equality.Semantic.DeepEqual(pod.OwnerReferences, member.OwnerReferences) &&
			(len(pod.OwnerReferences) > 0 || slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
				return s.State.Terminated != nil && !s.State.Terminated.FinishedAt.Before(&member.CreationTimestamp)
			}))
		if isOfRun && pod.Status.Phase == corev1.PodSucceeded && gang.Of(pod) == gang.Of(member) {
			count++
		}
	}
	return count
}
