package provisioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/breaker"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// failure is a node that did not serve the pods that it was bought for.
type failure struct {
	breaker.Failure
	node *cluster.Node
	// stays is true when the node serves other pods, or has done. Only the deschedule loop may then take it away.
	stays bool
	// blocked are the seats to give up if it stays.
	blocked []*cluster.Seating
}

// handleFailures marks unfit nodes, records each failed claim on its pool, and
// only then deletes it. It reports whether the view is out of date as a result.
func (r *round) handleFailures(ctx context.Context, lapses []lapse) (bool, error) {
	unfit, changed, judgeErr := r.judgeLapses(ctx, lapses)
	var failures []failure
	for _, found := range slices.Concat(unfit, r.overdueNodes(), r.spoiledInARow(lapses)) {
		if found.stays = found.stays || found.node.Service() != ""; found.stays {
			failures = append(failures, found)
		} else {
			judgeErr = errors.Join(judgeErr, r.markUnfit(ctx, found))
		}
	}
	for _, node := range r.view.Nodes {
		if node.Claim == nil {
			continue
		}
		claim, exists := r.Cluster.Claims.Get(node.Claim.Name)
		if !exists || r.Cluster.IsDeleted(claim) {
			continue
		}
		if marked := snapshot.Failure(claim); marked != nil {
			failures = append(failures, failure{node: node, Failure: breaker.Failure{
				Claim: claim, Reason: marked.Reason, Message: marked.Message, Resource: missingResource(node),
			}})
		}
	}

	byPool := map[string][]failure{}
	for _, found := range failures {
		byPool[found.Claim.Spec.NodePool] = append(byPool[found.Claim.Spec.NodePool], found)
	}
	errs := []error{judgeErr}
	for name, found := range byPool {
		err := r.record(ctx, r.view.Pool(name), found)
		if err == nil {
			err = r.giveUp(ctx, found)
		}
		changed, errs = changed || err == nil, append(errs, err)
	}
	return changed, errors.Join(errs...)
}

// judgeLapses asks the planner about each unused node whose seats have lapsed.
// One that the filters should accept gets its seats back at once, lest it be
// taken for empty, but not past its deadline. The others are unfit.
func (r *round) judgeLapses(ctx context.Context, lapses []lapse) (unfit []failure, reseated bool, _ error) {
	lapses = slices.DeleteFunc(slices.Clone(lapses), func(l lapse) bool {
		return !l.isFailedStart || l.node.Real == nil || l.node.IsAwaited() || len(l.node.Workloads()) > 0
	})
	if len(lapses) == 0 {
		return nil, false, nil
	}
	variant := r.afterDepartures()
	for _, lost := range lapses {
		result, err := r.planOn(ctx, variant, lost.node, lost.pods...)
		if err != nil {
			return unfit, reseated, fmt.Errorf("judging node %s: %w", lost.node.Name(), err)
		}
		if len(result.Placements) == 0 || (lost.refusal != "" && lost.node.IsOverdue(r.view.Now)) {
			unfit = append(unfit, failure{node: lost.node, Failure: breaker.Failure{
				Claim: lost.node.Claim, Reason: v1alpha1.ReasonNodeRefusesPods, Message: r.refusalMessage(lost),
			}})
			continue
		}
		if _, err := r.Carry(ctx, r.view, r.ledger, result); err != nil {
			return unfit, reseated, err
		}
		reseated = true
	}
	return unfit, reseated, nil
}

// planOn asks which of some pods one node would take.
func (r *round) planOn(ctx context.Context, variant snapshot.Snapshot, node *cluster.Node, pods ...*corev1.Pod) (planner.Result, error) {
	variant.Pools = nil
	for i := range variant.Nodes {
		variant.Nodes[i].Closed = variant.Nodes[i].Info.Node().Name != node.Name()
	}
	return r.Planner.Plan(ctx, variant, pods)
}

func (r *round) refusalMessage(lost lapse) string {
	pod, subject := lost.pods[0], fmt.Sprintf("node %s (%s)", lost.node.Name(), lost.node.Claim.Status.InstanceType)
	free, needs := room.Free(lost.node.Info), room.OfPod(room.Requests(pod))
	free.Take(r.Cluster.Held(r.view.Daemons, lost.node.Info), 1)
	if lacks := shortfall(free, needs); lacks != "" {
		return fmt.Sprintf("%s is too small beside its daemons: pod %s/%s %s", subject, pod.Namespace, pod.Name, lacks)
	}
	if lost.refusal == "" {
		return fmt.Sprintf("%s is refused to pod %s/%s by the filters", subject, pod.Namespace, pod.Name)
	}
	return fmt.Sprintf("%s is refused to pod %s/%s: %s", subject, pod.Namespace, pod.Name, lost.refusal)
}

// overdueNodes returns the open nodes that still keep out their pods at the deadline.
// Until a node is open, the deadline is the launcher's to enforce.
func (r *round) overdueNodes() (overdue []failure) {
	for _, node := range r.view.Nodes {
		if !node.IsOpen() || node.Claim == nil || !node.IsOverdue(r.view.Now) {
			continue
		}
		var blocked []*cluster.Seating
		for _, seating := range node.Seats {
			if len(seating.Waiters) > 0 && seating.Obstacle.Lasting && node.IsOnTrial(seating.Seat) {
				blocked = append(blocked, seating)
			}
		}
		if len(blocked) > 0 {
			overdue = append(overdue, overdueFailure(node, blocked))
		}
	}
	return overdue
}

func overdueFailure(node *cluster.Node, blocked []*cluster.Seating) failure {
	obstacle := blocked[0].Obstacle
	found := failure{node: node, blocked: blocked, Failure: breaker.Failure{
		Claim: node.Claim, Reason: v1alpha1.ReasonTaintStayed, Resource: obstacle.Resource,
		Message: fmt.Sprintf("after %s, node %s still %s", node.Claim.Spec.StartupTimeout, node.Name(), obstacle),
	}}
	if obstacle.Resource != "" {
		found.Reason = v1alpha1.ReasonResourceMissing
	}
	servesOthers := slices.ContainsFunc(node.Seats, func(s *cluster.Seating) bool { return len(s.Waiters) > 0 && s.Obstacle.IsNone() })
	found.stays = servesOthers || len(node.Workloads()) > 0
	return found
}

// missingResource reads from the claim, not the ledger, so that it gives the same answer after a restart.
func missingResource(node *cluster.Node) corev1.ResourceName {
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

func (r *round) markUnfit(ctx context.Context, found failure) error {
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	// A pod may have been bound since the view. The condition takes over from this mark once it is written.
	defer r.Cluster.Close(found.Claim.Name)()
	if info, err := r.Cluster.Cache.GetNode(found.node.Name()); err == nil && len((&snapshot.Node{Info: info}).Workloads()) > 0 {
		return nil
	}
	found.node.Leaving = true
	err := r.Cluster.SetClaimCondition(ctx, found.Claim, metav1.Condition{
		Type: v1alpha1.ConditionUnfit, Status: metav1.ConditionTrue, Reason: found.Reason, Message: found.Message,
	})
	if pool := r.view.Pool(found.Claim.Spec.NodePool); err != nil && pool != nil {
		holdBack(pool)
	}
	return err
}

// holdBack stops a pool for this round, whose view lacks the breaker and would repeat the failure.
func holdBack(pool *cluster.Pool) {
	pool.Blocks = append(pool.Blocks, snapshot.Block{
		Offerings: func(string, v1alpha1.Offering) bool { return true },
		Message:   "a failed launch is being recorded",
	})
}

func (r *round) record(ctx context.Context, pool *cluster.Pool, failures []failure) error {
	if pool == nil {
		return nil
	}
	launches, breakers := r.view.Launches(pool), pool.Breakers
	for _, found := range failures {
		breakers = launches.Record(breakers, found.Failure)
	}
	if equality.Semantic.DeepEqual(breakers, pool.Breakers) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	holdBack(pool)
	pool.Breakers = breakers
	if err := r.Cluster.UpdatePoolStatus(ctx, pool, poolStatus(pool)); err != nil {
		return err
	}
	r.announcer.Pool(ctx, pool.NodePool, corev1.EventTypeWarning, failures[0].Reason, failures[0].Message)
	return nil
}

func (r *round) giveUp(ctx context.Context, failures []failure) error {
	var doomed []*v1alpha1.NodeClaim
	for _, found := range failures {
		for _, seating := range found.blocked {
			r.unseat(seating)
		}
		if !found.stays {
			doomed = append(doomed, found.Claim)
		}
	}
	return writes.Each(ctx, doomed, r.Cluster.DeleteClaim)
}
