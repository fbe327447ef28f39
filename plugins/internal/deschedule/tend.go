package deschedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/cluster"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

const (
	// taintSettles is how long other schedulers get to see the taint and finish the bindings that they had begun.
	taintSettles = time.Second
	// unseatedFor outlasts the moment in which the caches show both a pod and its successor.
	unseatedFor = 2 * time.Second
	// reseatedWithin is how long buying gets to find other room, once a move's pods have begun to leave.
	reseatedWithin = 30 * time.Second
	// pdbWait is how long a move waits for a PodDisruptionBudget that has closed since it began.
	pdbWait = time.Minute
)

// progress is what is remembered of a move whose drain has not begun.
type progress struct {
	// tainted is when all its nodes were first seen tainted, and doubted since when something has spoken against it.
	tainted, doubted time.Time
}

type step func(context.Context) error

// tend takes each move under way one step further, or drops it.
func (p *pass) tend(ctx context.Context, decision disruption.Decision) error {
	var steps []step
	underway := map[string][]*disruption.Node{}
	for _, node := range p.state.Nodes {
		switch {
		case !node.IsOpen() || node.Draining:
		case node.Claim != nil && node.Claim.Spec.Move != nil:
			id := idOf(node.Claim.Spec.Move)
			underway[id] = append(underway[id], node)
		case node.Claim != nil && isTainted(node) && node.Real.DeletionTimestamp == nil && snapshot.Failure(node.Claim) == nil:
			steps = append(steps, func(ctx context.Context) error { return p.liftStray(ctx, node) })
		default:
			if undo := p.giveBack(node); undo != nil {
				steps = append(steps, undo)
			} else if cordon := p.awaitJobs(node, decision.AwaitingJobs.Has(node.Name())); cordon != nil {
				steps = append(steps, cordon)
			} else if follow := p.followDeadline(node); follow != nil {
				steps = append(steps, follow)
			}
		}
	}
	known := p.underway
	p.underway = map[string]*progress{}
	for id, nodes := range underway {
		p.underway[id] = cmp.Or(known[id], &progress{})
		p.lookAgainAt(p.view.Now.Add(busyTick))
		if next := p.nextStep(nodes, p.underway[id], decision); next != nil {
			steps = append(steps, next)
		}
	}
	err := writes.Each(ctx, steps, func(ctx context.Context, next step) error { return next(ctx) })
	return errors.Join(err, p.seeOff(ctx, p.departing))
}

// idOf is the same for all the claims of a move, and "" for none.
func idOf(move *v1alpha1.Move) string {
	if move == nil {
		return ""
	}
	return fmt.Sprint(move.NodeClaims, move.StartTime.Unix())
}

func isTainted(node *disruption.Node) bool {
	return taints.TaintExists(node.Real.Spec.Taints, &handover.LeavingTaint)
}

// nextStep returns what to do about one move, or nil if it waits.
func (p *pass) nextStep(nodes []*disruption.Node, state *progress, decision disruption.Decision) step {
	now := p.view.Now
	doubt, patience := p.doubt(nodes, decision)
	if doubt == "" {
		state.doubted = time.Time{}
	} else if state.doubted.IsZero() {
		state.doubted = now
	}
	if doubt != "" && now.Sub(state.doubted) >= patience {
		for _, node := range nodes {
			p.leaveAlone(node, doubt, firstRest)
		}
		return forEach(nodes, func(ctx context.Context, node *disruption.Node) error { return p.drop(ctx, node, doubt) })
	}
	if untainted := slices.DeleteFunc(slices.Clone(nodes), isTainted); len(untainted) > 0 {
		state.tainted = time.Time{}
		return forEach(untainted, func(ctx context.Context, node *disruption.Node) error {
			return controller.AddOrUpdateTaintOnNode(ctx, p.Cluster.Kube, node.Name(), &handover.LeavingTaint)
		})
	}
	if state.tainted.IsZero() {
		state.tainted = now
	}
	if settled := state.tainted.Add(taintSettles); settled.After(now) {
		p.lookAgainAt(settled)
		return nil
	}
	if doubt != "" || !p.seatsAreOpen(nodes) || p.awaitsReplacement(nodes[0].Claim.Spec.Move) {
		return nil
	}
	return p.depart(nodes, decision)
}

// depart lets the pods of a move whose seats are open leave, and hands each node to the launcher once they have.
func (p *pass) depart(nodes []*disruption.Node, decision disruption.Decision) step {
	move := &departing{nodes: nodes}
	var emptied []*disruption.Node
	for _, node := range nodes {
		leaving := decision.Departures[node.Claim.Name]
		if move.leaving = append(move.leaving, leaving...); len(leaving) == 0 {
			emptied = append(emptied, node)
		}
	}
	unbegun := slices.DeleteFunc(slices.Clone(nodes), func(node *disruption.Node) bool { return node.Claim.Spec.Move.DepartureTime != nil })
	if len(unbegun) == len(nodes) {
		p.countMoved(nodes)
	}
	if len(unbegun) > 0 && len(move.leaving) > 0 {
		p.lookAgainAt(p.view.Now)
		return p.ifPodsAreKnown(unbegun, func(ctx context.Context, node *disruption.Node) error {
			return p.Cluster.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Move.DepartureTime = &metav1.Time{Time: p.view.Now} })
		})
	}
	if move.nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *disruption.Node) bool { return slices.Contains(emptied, node) }); len(move.nodes) > 0 {
		p.departing = append(p.departing, move)
	}
	return p.ifPodsAreKnown(emptied, p.drain)
}

// ifPodsAreKnown does nothing while a node has a pod that the cache does not show yet. That is judged when it does.
func (p *pass) ifPodsAreKnown(nodes []*disruption.Node, do func(context.Context, *disruption.Node) error) step {
	return func(ctx context.Context) error {
		if err := forEach(nodes, p.checkPods)(ctx); errors.Is(err, errLatePod) {
			return nil
		} else if err != nil {
			return err
		}
		return forEach(nodes, do)(ctx)
	}
}

func forEach(nodes []*disruption.Node, do func(context.Context, *disruption.Node) error) step {
	return func(ctx context.Context) error { return writes.Each(ctx, nodes, do) }
}

// doubt returns what speaks against a move, and how long that may last before it is dropped.
func (p *pass) doubt(nodes []*disruption.Node, decision disruption.Decision) (why string, patience time.Duration) {
	move := nodes[0].Claim.Spec.Move
	for _, name := range move.NodeClaims {
		if claim, exists := p.Cluster.Claims.Get(name); exists && !p.Cluster.IsDeleted(claim) && idOf(claim.Spec.Move) != idOf(move) {
			return fmt.Sprintf("NodeClaim %s is no longer part of it", name), 0
		}
	}
	for _, node := range nodes {
		switch doubt := decision.Doubts[node.Claim.Name]; {
		case doubt.Reason == v1alpha1.ReasonPodDisruptionBudget:
			why, patience = doubt.Message, pdbWait
		case !doubt.IsNone():
			return doubt.Message, 0
		}
	}
	// A static pool's replacement may have no seat to lose.
	if pool := p.view.Pool(nodes[0].Claim.Spec.NodePool); pool != nil && nodepool.IsStatic(pool.NodePool) && p.lostReplacement(move) != "" {
		return p.lostReplacement(move), 0
	}
	isMoved := func(waiter cluster.Waiter) bool {
		return waiter.Pod.DeletionTimestamp == nil && slices.ContainsFunc(nodes, func(node *disruption.Node) bool { return node.Name() == waiter.Pod.Spec.NodeName })
	}
	// Drift is marked claim by claim, so a destination can turn out to be due after the move began.
	for _, destination := range p.view.Nodes {
		if decision.Due.Has(destination.Name()) && slices.ContainsFunc(destination.Seats, func(s *cluster.Seating) bool { return slices.ContainsFunc(s.Waiters, isMoved) }) {
			return fmt.Sprintf("node %s, which was to take its pods, is due to go itself", destination.Name()), 0
		}
	}
	for _, waiter := range p.view.Unseated {
		if pod := waiter.Pod; isMoved(waiter) {
			if patience = unseatedFor; waiter.Demands {
				patience = reseatedWithin
			}
			return cmp.Or(p.lostReplacement(move), fmt.Sprintf("pod %s/%s has lost its seat", pod.Namespace, pod.Name)), patience
		}
	}
	return why, patience
}

func (p *pass) lostReplacement(move *v1alpha1.Move) string {
	for _, name := range move.Replacements {
		if claim, exists := p.Cluster.Claims.Get(name); !exists || p.Cluster.IsDeleted(claim) || snapshot.Failure(claim) != nil {
			return fmt.Sprintf("the replacement %s has failed or was deleted", name)
		}
	}
	return ""
}

// awaitsReplacement reports whether a node that a move has ordered is still starting, be it for headroom or a static pool.
func (p *pass) awaitsReplacement(move *v1alpha1.Move) bool {
	return slices.ContainsFunc(p.view.Nodes, func(node *cluster.Node) bool {
		return !node.Leaving && !node.IsOpen() && slices.Contains(move.Replacements, node.Host.Claim)
	})
}

// seatsAreOpen reports whether the successors of some nodes' pods could be bound now, whichever of their owners' seats they took.
func (p *pass) seatsAreOpen(nodes []*disruption.Node) bool {
	keys := sets.Set[seats.Key]{}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			// A successor that would be refused has its seat all the same.
			successor, _ := p.Cluster.Successors.Of(pod)
			keys.Insert(seats.KeyOf(successor))
		}
	}
	return !slices.ContainsFunc(p.view.Nodes, func(node *cluster.Node) bool {
		return slices.ContainsFunc(node.Seats, func(seating *cluster.Seating) bool {
			return len(seating.Waiters) > 0 && !seating.Obstacle.IsNone() && keys.Has(seating.Waiters[0].Key)
		})
	})
}

var errLatePod = errors.New("a pod has come or changed")

// checkPods asks the API server itself whether a node has only the pods that were judged.
func (p *pass) checkPods(ctx context.Context, node *disruption.Node) error {
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name()).String()}
	bound, err := p.Cluster.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, onNode)
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", node.Name(), err)
	}
	for i := range bound.Items {
		pod := &bound.Items[i]
		_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if !isStatic && daemons.Of(pod) == "" && !podutil.IsPodTerminal(pod) && !isKnown(node, pod) {
			return errLatePod
		}
	}
	return nil
}

// isKnown reports whether a pod was on a node, with the same annotations, when the node was judged.
func isKnown(node *disruption.Node, pod *corev1.Pod) bool {
	return slices.ContainsFunc(node.Pods, func(known *corev1.Pod) bool {
		return known.UID == pod.UID && maps.Equal(known.Annotations, pod.Annotations)
	})
}

// followDeadline keeps a claim's deadline the same as its pool's, for the drains that no move begins.
func (p *pass) followDeadline(node *disruption.Node) step {
	if node.Claim == nil {
		return nil
	}
	if pool := p.state.Pool(node.Claim.Spec.NodePool); pool != nil {
		return p.setGracePeriod(node.Claim, pool.NodePool.Spec.Template.Spec.TerminationGracePeriod)
	}
	return nil
}

// setGracePeriod returns nil if the claim has that one already.
func (p *pass) setGracePeriod(claim *v1alpha1.NodeClaim, grace v1alpha1.Duration) step {
	if claim.Spec.TerminationGracePeriod == grace {
		return nil
	}
	return func(ctx context.Context) error {
		return p.Cluster.PatchClaim(ctx, claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.TerminationGracePeriod = grace })
	}
}

// drain hands a node to the launcher, with the deadline that its pool sets now.
func (p *pass) drain(ctx context.Context, node *disruption.Node) error {
	if pool := p.state.Pool(node.Claim.Spec.NodePool); pool != nil {
		if set := p.setGracePeriod(node.Claim, pool.GracePeriod(node, p.view.Now)); set != nil {
			if err := set(ctx); err != nil {
				return err
			}
		}
	}
	return p.Cluster.DeleteClaim(ctx, node.Claim)
}

// drop lifts the taint first, so that none is left without the move that explains it.
func (p *pass) drop(ctx context.Context, node *disruption.Node, why string) error {
	if err := p.lift(ctx, node); err != nil {
		return err
	}
	if err := p.Cluster.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Move = nil }); err != nil {
		return err
	}
	p.announce(ctx, node.Claim, corev1.EventTypeNormal, v1alpha1.ReasonMoveDropped, "The node stays: "+why)
	return nil
}

// liftStray lifts a taint that no move explains, as after a restore from a backup.
func (p *pass) liftStray(ctx context.Context, node *disruption.Node) error {
	if stays, err := p.isStaying(ctx, node); !stays {
		return err
	}
	return p.lift(ctx, node)
}

// isStaying asks the API server, since the launcher may be acting on a deletion that the cache does not show yet.
func (p *pass) isStaying(ctx context.Context, node *disruption.Node) (bool, error) {
	claim, err := p.Cluster.Mortise.MortiseV1alpha1().NodeClaims().Get(ctx, node.Claim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading NodeClaim %s: %w", node.Claim.Name, err)
	}
	return claim.DeletionTimestamp == nil && claim.Spec.Move == nil, nil
}

func (p *pass) lift(ctx context.Context, node *disruption.Node) error {
	if err := controller.RemoveTaintOffNode(ctx, p.Cluster.Kube, node.Name(), nil, &handover.LeavingTaint); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("lifting the taint of node %s: %w", node.Name(), err)
	}
	return nil
}
