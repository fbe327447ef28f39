package lookahead

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/cache"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// Source is that of the stand-ins for pods that a controller has not created yet.
const Source demand.Source = "Foreseen"

// Feature is look-ahead in a live cluster.
type Feature struct {
	cache  *cache.Cache
	owners *Owners
}

// Watch returns the feature. Call it before the informers start.
func Watch(c *cache.Cache) (Feature, error) {
	f := Feature{c, New(c.Informers)}
	return f, cache.OnChange(c.Informers.Core().V1().Pods().Informer(), func(before, after *corev1.Pod) {
		if before == nil {
			f.owners.NoteCreated(after, c.Client.Clock.Now())
		}
	})
}

// Demand provides the pods still to come from the controllers of pods that have found no room. Those of a controller
// with seats are provided too, only to keep the seats, since all that it has created so far may be bound already.
func (f Feature) Demand(all *demand.Collection) {
	type owner struct {
		uid      types.UID
		buys     bool
		isSeated bool
		pending  int
		sample   *corev1.Pod
	}
	var owners []*owner
	byUID := map[types.UID]*owner{}
	of := func(controller *metav1.OwnerReference) *owner {
		if byUID[controller.UID] == nil {
			byUID[controller.UID] = &owner{uid: controller.UID}
			owners = append(owners, byUID[controller.UID])
		}
		return byUID[controller.UID]
	}
	for _, d := range all.List.Where(demand.IsPending) {
		if controller := metav1.GetControllerOfNoCopy(d.Pods[0]); controller != nil {
			o := of(controller)
			o.buys, o.pending, o.sample = o.buys || d.Buys, o.pending+len(d.Pods), d.Pods[0]
		}
	}
	for _, controller := range all.Seated {
		of(controller).isSeated = true
	}
	forecast := f.owners.Forecast(all.Now)
	for _, o := range owners {
		if o.sample != nil && forecast.WantsAtMost(o.sample, o.pending) {
			continue
		}
		// No pod follows one of an ordered StatefulSet that gets no node.
		o.buys = o.buys && (o.isSeated || !forecast.isOrdered(o.sample))
		// A pod that was created since the snapshot must be foreseen, or it would count nowhere.
		seen := slices.DeleteFunc(f.cache.PodsOf(o.uid), func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == "" && !f.cache.Knows(pod.UID)
		})
		for _, pod := range forecast.Pods(seen) {
			key, last := all.Keys.Of(pod), len(all.List)-1
			if last < 0 || all.List[last].Key != key || all.List[last].Source != Source {
				all.List, last = append(all.List, demand.Demand{Key: key, Source: Source, Policy: demand.Policy{Buys: o.buys}}), last+1
			}
			all.List[last].Pods = append(all.List[last].Pods, pod)
		}
	}
}

// ExpectsMore reports whether the pods that need nodes should wait, for no longer than patience, for a workload that
// is about to create some. Those cannot be foreseen, since it has none waiting yet.
func (f Feature) ExpectsMore(patience time.Duration) func(*seats.Chart) bool {
	return func(chart *seats.Chart) bool {
		begun := sets.Set[types.UID]{}
		for _, d := range chart.Unseated {
			if controller := metav1.GetControllerOfNoCopy(d.Pods[0]); controller != nil && d.Buys {
				begun.Insert(controller.UID)
			}
		}
		for _, s := range chart.Seatings {
			if s.Controller != nil {
				begun.Insert(s.Controller.UID)
			}
		}
		schedulers := append([]string{f.cache.SchedulerName}, f.cache.OtherSchedulers...)
		return f.owners.IsScaling(Expectation{Now: chart.Now, Patience: patience, Schedulers: schedulers, HasBegun: begun.Has})
	}
}
