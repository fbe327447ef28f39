package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// failure is a node that did not serve the pods that it was bought for.
type failure struct {
	breaker.Failure
	node string
	// stays is true when the node serves other pods, or has done. Only a move may then take it away.
	stays bool
}

// findFailures remembers the nodes that have failed their pods. It reports whether it has given others their seats back.
func (r *Round) findFailures(ctx context.Context) (reseated bool, _ error) {
	for _, s := range r.Seatings {
		// Until a node is open, the deadline is the launcher's to enforce.
		if s.State() == seats.Blocked && len(s.Served) > 0 && s.IsOnTrial() && s.Node.IsOverdue(r.Now) {
			r.failOverdue(s)
		}
	}
	r.countSpoiled()
	// An unused node that the filters should accept gets its seats back at once, lest it be taken for empty, but not
	// past its deadline.
	variant := sync.OnceValue(r.afterDepartures)
	for _, lost := range r.lapses {
		if !lost.IsFailedStart || lost.Node.Real == nil || r.IsAwaited(lost.Node) || len(lost.Node.Pods) > 0 {
			continue
		}
		result, err := r.planOn(ctx, variant(), lost.Node, lost.Pods...)
		switch {
		case err != nil:
			return reseated, fmt.Errorf("judging node %s: %w", lost.Node.Name(), err)
		case len(result.Placements) == 0 && r.isOnlyCrowded(ctx, variant(), lost):
		case len(result.Placements) == 0 || lost.Refusal != "" && lost.Node.IsOverdue(r.Now):
			r.fail(lost.Node, breaker.Failure{Reason: v1alpha1.ReasonNodeRefusesPods, Message: refusalMessage(lost)}, false)
		default:
			r.Carry(r.Chart, result)
			r.lookAgainIn(0)
			reseated = true
		}
	}
	return reseated, nil
}

// isOnlyCrowded reports whether pods that linger on leaving nodes are all that keeps a lapse's pods off its node.
func (r *Round) isOnlyCrowded(ctx context.Context, variant snapshot.Snapshot, lost seats.Lapse) bool {
	// The only error is the end of the context.
	result, _ := r.planOn(ctx, variant.Without(func(node snapshot.Node) bool { return node.Leaving }), lost.Node, lost.Pods...)
	return len(result.Placements) > 0
}

func (r *Round) fail(node *snapshot.Node, how breaker.Failure, stays bool) {
	if _, isKnown := r.failures[node.Claim.Name]; !isKnown {
		how.Claim = node.Claim
		r.failures[node.Claim.Name] = failure{how, node.Name(), stays || node.Service() != ""}
	}
}

func refusalMessage(lost seats.Lapse) string {
	pod, subject := lost.Pods[0], fmt.Sprintf("node %s (%s)", lost.Node.Name(), lost.Node.Claim.Status.InstanceType)
	if lacks := lost.Node.Free.Shortfall(room.OfPod(room.Requests(pod))); lacks != "" {
		return fmt.Sprintf("%s is too small beside its daemons: pod %s/%s %s", subject, pod.Namespace, pod.Name, lacks)
	}
	if lost.Refusal == "" {
		return fmt.Sprintf("%s is refused to pod %s/%s by the filters", subject, pod.Namespace, pod.Name)
	}
	return fmt.Sprintf("%s is refused to pod %s/%s: %s", subject, pod.Namespace, pod.Name, lost.Refusal)
}

// failOverdue gives up a seat whose open node still keeps its pods out at the deadline.
func (r *Round) failOverdue(blocked *seats.Seating) {
	node, obstacle := blocked.Node, blocked.Obstacle
	how := breaker.Failure{
		Reason: v1alpha1.ReasonTaintStayed, Resource: obstacle.Resource,
		Message: fmt.Sprintf("after %s, node %s still %s", node.Claim.Spec.StartupTimeout, node.Name(), obstacle),
	}
	if obstacle.Resource != "" {
		how.Reason = v1alpha1.ReasonResourceMissing
	} else if obstacle.Claims {
		how.Reason = v1alpha1.ReasonNodeRefusesPods
	}
	servesOthers := slices.ContainsFunc(r.On(node.Host()), func(s *seats.Seating) bool {
		return len(s.Served) > 0 && s.Obstacle.IsNone()
	})
	r.fail(node, how, servesOthers || len(node.Pods) > 0)
	r.Unseat(blocked)
}

// missingResource reads from the claim, not the ledger, so that it gives the same answer after a restart.
func missingResource(node *snapshot.Node) corev1.ResourceName {
	if node.Real == nil {
		return ""
	}
	for _, seat := range node.Claim.Spec.Seats {
		for _, name := range slices.Sorted(maps.Keys(seat.Requests)) {
			if offered := node.Real.Status.Allocatable[name]; offered.IsZero() {
				return name
			}
		}
	}
	return ""
}

// recordFailures marks unfit nodes, records each failed claim on its pool, and only then deletes it, so that a crash
// in between cannot forget the failure. It reports whether plans must wait for that.
func (r *Round) recordFailures() (mustWait bool) {
	maps.DeleteFunc(r.failures, func(claim string, _ failure) bool { return r.OfClaim(claim) == nil })
	byPool := map[string][]failure{}
	for _, claim := range slices.Sorted(maps.Keys(r.failures)) {
		pool := r.failures[claim].Claim.Spec.NodePool
		byPool[pool] = append(byPool[pool], r.failures[claim])
	}
	marked := map[string][]failure{}
	for node := range r.Unsettled {
		if how, pool := snapshot.Failure(node.Claim), node.Claim.Spec.NodePool; how != nil && !node.Draining {
			marked[pool] = append(marked[pool], failure{Failure: breaker.Failure{
				Claim: node.Claim, Reason: how.Reason, Message: how.Message, Resource: missingResource(node),
			}})
		}
	}
	for _, name := range sets.List(sets.KeySet(byPool).Union(sets.KeySet(marked))) {
		memory, failures := cmp.Or(r.pools[name], &poolMemory{}), r.failures
		action := r.recording(name, byPool[name], marked[name])
		action.Then = func(err error) {
			if !writes.OnlyConflicts(err) {
				memory.isUnwritable = err != nil
			}
			for i := 0; err == nil && i < len(byPool[name]); i++ {
				delete(failures, byPool[name][i].Claim.Name)
			}
		}
		r.Actions, mustWait = append(r.Actions, action), mustWait || !memory.isUnwritable
	}
	for name, memory := range r.pools {
		_, hasFailures := byPool[name]
		memory.isUnwritable = memory.isUnwritable && hasFailures
	}
	return mustWait
}

// recording marks the nodes that have been found unfit. The others are recorded, and the marked ones deleted.
func (r *Round) recording(name string, found, marked []failure) writes.Action {
	action, pool := writes.Action{Objects: []writes.Object{writes.Pool(name)}}, r.Pool(name)
	unfit := slices.DeleteFunc(slices.Clone(found), func(f failure) bool { return f.stays })
	recorded := append(slices.DeleteFunc(slices.Clone(found), func(f failure) bool { return !f.stays }), marked...)
	for _, each := range unfit {
		action.Objects, action.Closes = append(action.Objects, writes.Claim(each.Claim.Name)), append(action.Closes, each.Claim.Name)
	}
	var status *v1alpha1.NodePoolStatus
	if pool != nil {
		launches, after := breaker.Of(&r.Snapshot, pool), *pool
		for _, each := range recorded {
			after.Breakers = launches.Record(after.Breakers, each.Failure)
		}
		if !equality.Semantic.DeepEqual(after.Breakers, pool.Breakers) {
			status = new(poolStatus(&after, r.Now))
		}
	}
	action.Do = func(ctx context.Context, c *writes.Client) error {
		markErr := writes.Each(ctx, c, unfit, func(ctx context.Context, f failure) error {
			// A pod may have been bound since the snapshot.
			if len(c.PodsOn(f.node)) > 0 {
				return nil
			}
			return c.SetClaimCondition(ctx, f.Claim, metav1.Condition{
				Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionTrue, Reason: f.Reason, Message: f.Message,
			})
		})
		if status != nil {
			if err := c.UpdatePoolStatus(ctx, pool.NodePool, *status); err != nil {
				return errors.Join(markErr, err)
			}
			c.Announce(ctx, pool.NodePool, writes.Event{
				Action: writes.Buying, Type: corev1.EventTypeWarning, Reason: recorded[0].Reason, Message: recorded[0].Message,
			})
		}
		return errors.Join(markErr, writes.Each(ctx, c, marked, func(ctx context.Context, f failure) error {
			return c.DeleteClaim(ctx, f.Claim)
		}))
	}
	return action
}
