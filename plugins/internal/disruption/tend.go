package disruption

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
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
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
	// settled is since when none of its pods has been stopping or starting.
	settled time.Time
	// failure says why its pods cannot leave, and rest for how long its nodes are then left alone.
	failure string
	rest    time.Duration
}

// tend takes each move under way one step further, or drops it.
func (p *Pass) tend() {
	var ids []string
	underway := map[string][]*Candidate{}
	for _, node := range p.candidates {
		var step writes.Step
		switch {
		case node.Real == nil || node.Draining || node.isChosen || node.pool == nil && !node.IsOpen():
		case node.Claim != nil && node.Claim.Spec.Move != nil:
			id := idOf(node.Claim.Spec.Move)
			if underway[id] = append(underway[id], node); len(underway[id]) == 1 {
				ids = append(ids, id)
			}
		case node.Claim != nil && node.Leaving && isTainted(node) &&
			node.Real.DeletionTimestamp == nil && snapshot.Failure(node.Claim) == nil:
			step = func(ctx context.Context, c *writes.Client) error { return liftStray(ctx, c, node) }
		case node.hasReleased:
			p.lookAgainAt(p.Now.Add(busyTick))
			step = giveBack(node)
		case node.Claim != nil:
			if step = p.awaitJobs(node, p.result.AwaitingJobs.Has(node.Name())); step == nil && !node.pool.isGone {
				// The drains that no move begins go by the claim's deadline.
				step = setGracePeriod(node.Claim, node.pool.NodePool.Spec.Template.Spec.TerminationGracePeriod)
			}
		}
		if step != nil {
			p.write([]*Candidate{node}, step)
		}
	}
	known := p.underway
	p.underway = map[string]*progress{}
	for _, id := range ids {
		p.underway[id] = cmp.Or(known[id], &progress{})
		if step := p.nextStep(underway[id], p.underway[id]); step != nil {
			p.write(underway[id], step)
		}
	}
	p.seeOff()
}

// idOf is the same for all the claims of a move, and "" for none.
func idOf(move *v1alpha1.Move) string {
	if move == nil {
		return ""
	}
	return fmt.Sprint(move.NodeClaims, move.StartTime.Unix())
}

func isTainted(node *Candidate) bool {
	return taints.TaintExists(node.Real.Spec.Taints, &handover.LeavingTaint)
}

// nextStep returns what to do about one move, or nil if it waits.
func (p *Pass) nextStep(nodes []*Candidate, state *progress) writes.Step {
	doubt, patience := p.doubt(nodes)
	if state.failure != "" {
		doubt, patience = state.failure, 0
	}
	if state.doubted = cmp.Or(state.doubted, p.Now); doubt == "" {
		state.doubted = time.Time{}
	} else if p.isPast(state.doubted.Add(patience)) {
		for _, node := range nodes {
			p.leaveAlone(node, doubt, max(state.rest, firstRest))
		}
		return forEach(nodes, func(ctx context.Context, c *writes.Client, node *Candidate) error { return drop(ctx, c, node, doubt) })
	}
	if untainted := slices.DeleteFunc(slices.Clone(nodes), isTainted); len(untainted) > 0 {
		state.tainted = time.Time{}
		return forEach(untainted, func(ctx context.Context, c *writes.Client, node *Candidate) error {
			return controller.AddOrUpdateTaintOnNode(ctx, c.Kube, node.Name(), &handover.LeavingTaint)
		})
	}
	if state.tainted = cmp.Or(state.tainted, p.Now); !p.isPast(state.tainted.Add(taintSettles)) || doubt != "" {
		return nil
	}
	if p.awaitsReplacement(nodes[0].Claim.Spec.Move) || !p.seatsAreOpen(nodes) {
		// A seat can lapse, or open with its group, with no change to the cluster.
		p.lookAgainAt(p.Now.Add(5 * busyTick))
		return nil
	}
	p.lookAgainAt(p.Now.Add(busyTick))
	return p.depart(nodes, state)
}

// isPast reports whether a moment has come, and asks for a pass then if not.
func (p *Pass) isPast(moment time.Time) bool {
	if moment.After(p.Now) {
		p.lookAgainAt(moment)
	}
	return !moment.After(p.Now)
}

// depart lets the pods of a move whose seats are open leave, and hands each node to the launcher once they have.
func (p *Pass) depart(nodes []*Candidate, state *progress) writes.Step {
	move := &departing{progress: state}
	var emptied []*Candidate
	for _, node := range nodes {
		if leaving := p.departures(node); len(leaving) == 0 {
			emptied = append(emptied, node)
		} else {
			move.nodes, move.leaving = append(move.nodes, node), append(move.leaving, leaving...)
		}
	}
	unbegun := slices.DeleteFunc(slices.Clone(nodes), func(node *Candidate) bool {
		return node.Claim.Spec.Move.DepartureTime != nil
	})
	if len(unbegun) > 0 && len(move.leaving) > 0 {
		return ifPodsAreKnown(unbegun, func(ctx context.Context, c *writes.Client, node *Candidate) error {
			return c.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) {
				claim.Spec.Move.DepartureTime = &metav1.Time{Time: p.Now}
			})
		})
	}
	if len(move.nodes) > 0 {
		p.departing = append(p.departing, move)
	}
	if len(emptied) == 0 || !p.haveArrived(nodes, state) {
		return nil
	}
	return ifPodsAreKnown(emptied, p.drain)
}

// ifPodsAreKnown does nothing while a node has a pod that the cache does not show yet. That is judged when it does.
func ifPodsAreKnown(nodes []*Candidate, do nodeStep) writes.Step {
	return func(ctx context.Context, c *writes.Client) error {
		if err := forEach(nodes, checkPods)(ctx, c); errors.Is(err, errLatePod) {
			return nil
		} else if err != nil {
			return err
		}
		return forEach(nodes, do)(ctx, c)
	}
}

// doubt returns what speaks against a move, and how long that may last before it is dropped.
func (p *Pass) doubt(nodes []*Candidate) (why string, patience time.Duration) {
	move := nodes[0].Claim.Spec.Move
	for _, name := range move.NodeClaims {
		if member := p.OfClaim(name); member != nil && !member.Draining && idOf(member.Claim.Spec.Move) != idOf(move) {
			return fmt.Sprintf("NodeClaim %s is no longer part of it", name), 0
		}
	}
	for _, node := range nodes {
		switch doubt := p.result.Doubts[node.Claim.Name]; {
		case doubt.Reason == v1alpha1.ReasonPodDisruptionBudget:
			why, patience = doubt.Message, pdbWait
		case !doubt.IsNone():
			return doubt.Message, 0
		}
	}
	// No pod loses its seat with a replacement that is wanted for its own sake, or for room that yields.
	isForPods := move.DepartureTime != nil || slices.ContainsFunc(nodes, func(node *Candidate) bool { return len(node.Pods) > 0 })
	if lost := p.lostReplacement(move); lost != "" && (!isForPods || nodes[0].pool.HasFixedSize()) {
		return lost, 0
	}
	isMoved := isSuccessorOn(nodes)
	// Drift is marked claim by claim, so a destination can turn out to be due after the move began.
	for _, s := range p.chart.Seatings {
		if p.result.Due.Has(s.Node.Name()) && s.Served.Has(isMoved) && !move.UsesDueNodes {
			return fmt.Sprintf("node %s, which was to take its pods, is due to go itself", s.Node.Name()), 0
		}
	}
	if unseated := p.chart.Unseated.Where(isMoved); len(unseated) > 0 {
		if patience = unseatedFor; unseated[0].Buys {
			patience = reseatedWithin
		}
		return cmp.Or(p.lostReplacement(move), fmt.Sprintf("pod %s has lost its seat", klog.KObj(unseated[0].Pods[0]))), patience
	}
	return why, patience
}

// isSuccessorOn returns a test for the successors of the pods that still run on some nodes.
func isSuccessorOn(nodes []*Candidate) func(*demand.Demand) bool {
	return func(d *demand.Demand) bool {
		pod := d.Pods[0]
		return pod.DeletionTimestamp == nil &&
			slices.ContainsFunc(nodes, func(node *Candidate) bool { return node.Name() == pod.Spec.NodeName })
	}
}

func (p *Pass) lostReplacement(move *v1alpha1.Move) string {
	if name := p.LostReplacement(move); name != "" {
		return fmt.Sprintf("the replacement %s has failed or was deleted", name)
	}
	return ""
}

// awaitsReplacement reports whether a node that a move has ordered is still starting, whether or not pods wait for it.
func (p *Pass) awaitsReplacement(move *v1alpha1.Move) bool {
	return slices.ContainsFunc(move.Replacements, func(name string) bool {
		node := p.OfClaim(name)
		return node != nil && !node.Leaving && !node.IsOpen()
	})
}

// seatsAreOpen reports whether the successors of some nodes' pods could be bound now, whichever of their owners' seats they took.
func (p *Pass) seatsAreOpen(nodes []*Candidate) bool {
	shut := sets.Set[snapshot.Key]{}
	for _, s := range p.chart.Seatings {
		if len(s.Served) > 0 && !s.Obstacle.IsNone() {
			shut.Insert(s.Key)
		}
	}
	return len(shut) == 0 || !slices.ContainsFunc(nodes, func(node *Candidate) bool {
		return slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
			// A successor that would be refused has its seat all the same.
			successor, _ := p.Successors.Of(pod)
			// One that is stopping gains nothing by a wait, and its group's seats may open only once it has gone.
			return pod.DeletionTimestamp == nil && shut.Has(snapshot.KeyOf(successor))
		})
	})
}

var errLatePod = errors.New("a pod has come or changed")

// checkPods asks the API server itself whether a node has only the pods that were judged.
func checkPods(ctx context.Context, c *writes.Client, node *Candidate) error {
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name()).String()}
	bound, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, onNode)
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", node.Name(), err)
	}
	for i := range bound.Items {
		if pod := &bound.Items[i]; snapshot.IsWorkload(pod) && !podutil.IsPodTerminal(pod) && !isKnown(node, pod) {
			return errLatePod
		}
	}
	return nil
}

// isKnown reports whether a pod was on a node, with the same annotations, when the node was judged.
func isKnown(node *Candidate, pod *corev1.Pod) bool {
	return slices.ContainsFunc(node.Pods, func(known *corev1.Pod) bool {
		return known.UID == pod.UID && maps.Equal(known.Annotations, pod.Annotations)
	})
}

// setGracePeriod returns nil if the claim has that one already.
func setGracePeriod(claim *v1alpha1.NodeClaim, grace v1alpha1.Duration) writes.Step {
	if claim.Spec.TerminationGracePeriod == grace {
		return nil
	}
	return func(ctx context.Context, c *writes.Client) error {
		return c.PatchClaim(ctx, claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.TerminationGracePeriod = grace })
	}
}

// drain hands a node to the launcher, with the deadline that its pool sets now.
func (p *Pass) drain(ctx context.Context, c *writes.Client, node *Candidate) error {
	if set := setGracePeriod(node.Claim, node.pool.gracePeriod(node, p.Now)); set != nil && !node.pool.isGone {
		if err := set(ctx, c); err != nil {
			return err
		}
	}
	return c.DeleteClaim(ctx, node.Claim)
}

// drop lifts the taint first, so that none is left without the move that explains it.
func drop(ctx context.Context, c *writes.Client, node *Candidate, why string) error {
	if err := lift(ctx, c, node); err != nil {
		return err
	}
	if err := c.PatchClaim(ctx, node.Claim, func(claim *v1alpha1.NodeClaim) { claim.Spec.Move = nil }); err != nil {
		return err
	}
	c.Announce(ctx, node.Claim, normal(v1alpha1.ReasonMoveDropped, "The node stays: "+why))
	return nil
}

// liftStray lifts a taint that no move explains, as after a restore from a backup.
func liftStray(ctx context.Context, c *writes.Client, node *Candidate) error {
	if stays, err := isStaying(ctx, c, node); !stays {
		return err
	}
	return lift(ctx, c, node)
}

// isStaying asks the API server, since the launcher may be acting on a deletion that the cache does not show yet.
func isStaying(ctx context.Context, c *writes.Client, node *Candidate) (bool, error) {
	claim, err := c.Mortise.MortiseV1alpha1().NodeClaims().Get(ctx, node.Claim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading NodeClaim %s: %w", node.Claim.Name, err)
	}
	return claim.DeletionTimestamp == nil && claim.Spec.Move == nil, nil
}

func lift(ctx context.Context, c *writes.Client, node *Candidate) error {
	err := controller.RemoveTaintOffNode(ctx, c.Kube, node.Name(), nil, &handover.LeavingTaint)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("lifting the taint of node %s: %w", node.Name(), err)
	}
	return nil
}
