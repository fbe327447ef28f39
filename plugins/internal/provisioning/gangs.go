package provisioning

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
)

// incompleteFor is how long a gang that has not started keeps its seats while it lacks members. A Job's back-off is shorter.
const incompleteFor = 15 * time.Second

// withGangMates adds the other waiting members of the pods' gangs, which are planned whole.
func (r *round) withGangMates(demand []*corev1.Pod) []*corev1.Pod {
	if len(r.view.Gangs) == 0 {
		return demand
	}
	listed, gangs := sets.New(demand...), sets.Set[string]{}
	for _, pod := range demand {
		gangs.Insert(gang.Of(pod))
	}
	gangs.Delete("")
	for _, waiter := range r.view.Unseated {
		if gangs.Has(gang.Of(waiter.Pod)) && !listed.Has(waiter.Pod) && (waiter.Pod.Spec.NodeName == "" || waiter.Demands) {
			demand = append(demand, waiter.Pod)
		}
	}
	return demand
}

// tendGangs takes the seats from the gangs that have lost members before they could start.
func (r *round) tendGangs() {
	since := map[string]time.Time{}
	for name, g := range r.view.Gangs {
		if g.IsHeld && g.Seated > 0 && g.Waiting < g.Needs {
			if since[name] = cmp.Or(r.incomplete[name], r.view.Now); r.view.Now.Sub(since[name]) > incompleteFor {
				r.disband(g)
			}
		}
	}
	r.incomplete = since
}

// disbandShort gives back what a gang has when the rest cannot be had beside it.
// The next plan may find room for all of it elsewhere, or let another gang have the nodes.
func (r *round) disbandShort(unplaced []planner.Unplaced) {
	for _, u := range unplaced {
		if g := r.view.Gangs[gang.Of(u.Pod)]; g != nil && g.IsHeld && len(g.Seatings) > 0 && g.Needs > 0 && g.Waiting >= g.Needs && u.Reason == v1alpha1.ReasonGangIncomplete {
			r.disband(g)
		}
	}
}

func (r *round) disband(g *cluster.Gang) {
	for _, seating := range g.Seatings {
		delete(r.refusals, seating.Seat.Key)
		r.unseat(seating)
	}
	g.Seatings = nil
	r.lookAgainIn(0)
}
