package provisioning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/gang"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
)

// report tells every pending pod what it waits for, or why it gets no node.
func (r *round) report() {
	// Seats belong to owners, so twins are told the same: a message about one
	// seat would change whenever another pod took it.
	type place struct {
		node    *cluster.Node
		seating *cluster.Seating
	}
	places := map[seats.Key][]place{}
	for _, node := range r.view.Nodes {
		for _, seating := range node.Seats {
			if len(seating.Waiters) > 0 {
				places[seating.Seat.Key] = append(places[seating.Seat.Key], place{node, seating})
			}
		}
	}
	var reports []report
	for key, held := range places {
		i := max(0, slices.IndexFunc(held, func(p place) bool { return isNoteworthy(p.node, p.seating) }))
		message := waitMessage(held[i].node, held[i].seating, len(held) > 1)
		if r.heldUp.Has(key) && held[i].seating.Obstacle.IsNone() {
			message = "Has a seat, and waits for pods that are stopping or being moved to get out of its way"
		} else if stalled, ok := r.stalls[bar{key, held[i].node.Host}]; ok && held[i].seating.Obstacle.IsNone() {
			message = fmt.Sprintf("Has a seat on node %s, but is not bound yet: %s", held[i].node.Name(), stalled.refusal)
		}
		if patience := r.Cluster.Patience(held[i].seating.Waiters[0].Pod); patience > 0 && gang.Of(held[i].seating.Waiters[0].Pod) == "" {
			message += fmt.Sprintf(". After %s without a node it may evict pods of lower priority", patience)
		}
		told := report{verdict: verdict{corev1.ConditionTrue, v1alpha1.ReasonWaitingForNode, message}}
		for _, p := range held {
			told.add(p.seating.Waiters)
		}
		reports = append(reports, told)
	}
	for twins := range cluster.Twins(r.view.Unseated) {
		// Until it is planned, a pod keeps what it was last told.
		var told report
		if refused, ok := r.refusals[twins[0].Key]; ok {
			told.verdict = verdict{corev1.ConditionFalse, refused.reason, refused.message}
		}
		told.add(twins)
		reports = append(reports, told)
	}
	for _, pod := range r.view.StuckDaemons {
		if message := r.daemonMessage(pod); message != "" {
			reports = append(reports, report{[]*corev1.Pod{pod}, verdict{corev1.ConditionFalse, v1alpha1.ReasonDaemonNodeFull, message}})
		}
	}
	r.reporter.set(reports)
}

// isNoteworthy reports whether a seat waits for more than an ordinary start.
func isNoteworthy(node *cluster.Node, seating *cluster.Seating) bool {
	return launchTrouble(node) != nil || !seating.Obstacle.IsNone() && !seating.Obstacle.Unopened
}

// launchTrouble returns what the launcher says holds up a launch, or nil.
func launchTrouble(node *cluster.Node) *metav1.Condition {
	if node.Claim == nil || !meta.IsStatusConditionFalse(node.Claim.Status.Conditions, v1alpha1.ConditionLaunched) {
		return nil
	}
	return meta.FindStatusCondition(node.Claim.Status.Conditions, v1alpha1.ConditionLaunched)
}

func waitMessage(node *cluster.Node, seating *cluster.Seating, isOneOfSeveral bool) string {
	switch {
	case launchTrouble(node) != nil:
		return fmt.Sprintf("Has a seat in NodePool %s, whose launch waits: %s", node.Claim.Spec.NodePool, launchTrouble(node).Message)
	case isNoteworthy(node, seating) && isOneOfSeveral:
		return "Has a seat on a new node that " + seating.Obstacle.String()
	case isNoteworthy(node, seating):
		return fmt.Sprintf("Has a seat on node %s, which %s", node.Name(), seating.Obstacle)
	case gang.Of(seating.Waiters[0].Pod) != "":
		return fmt.Sprintf("Has a seat, and waits for the nodes of PodGroup %s to open", gang.Of(seating.Waiters[0].Pod))
	case node.Claim == nil:
		return "Has a seat on an existing node, and waits to be bound"
	case isOneOfSeveral:
		return "Has a seat on one of the nodes planned for its owner, and waits for it to open"
	default:
		return fmt.Sprintf("Has a seat on NodeClaim %s of NodePool %s, and waits for its node to open", node.Claim.Name, node.Claim.Spec.NodePool)
	}
}

// daemonMessage says what a daemon pod lacks on one of our nodes, or "" if that is not room.
func (r *round) daemonMessage(pod *corev1.Pod) string {
	node := r.view.Node(daemons.NodeOf(pod))
	if node == nil || node.Claim == nil || node.Leaving {
		return ""
	}
	lacks := shortfall(room.Free(node.Info), room.OfPod(room.Requests(pod)))
	if lacks == "" {
		return ""
	}
	return fmt.Sprintf("Node %s is full: the pod %s. A new node would not help a DaemonSet's pod; "+
		"other pods are moved off this one if NodePool %s permits disruption", node.Name(), lacks, node.Claim.Spec.NodePool)
}

// shortfall says in numbers what does not fit, or "" if all does.
func shortfall(free, needs room.Amounts) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if have, has := free[name]; has && needs[name] > 0 && have < needs[name] {
			left, wanted := room.Amounts{name: max(have, 0)}.List()[name], needs.List()[name]
			parts = append(parts, fmt.Sprintf("needs %s of %s where %s is left", &wanted, name, &left))
		}
	}
	return strings.Join(parts, " and ")
}
