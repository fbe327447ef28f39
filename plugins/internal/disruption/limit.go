package disruption

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// unservedFor outlasts a batch, so that a pod which still waits has been refused.
	unservedFor = 5 * time.Second
	// freeingEvery is how often room is sought for such pods while no node comes or goes.
	freeingEvery = 30 * time.Second
	// The pause before room is freed again for pods that could not use it, as in a shortage, doubles within these.
	shortestFreeingPause, longestFreeingPause = 5 * time.Minute, 30 * time.Minute
)

// freeing is the last time that nodes were given up for some pods that still wait, or for a replacement.
type freeing struct {
	time  time.Time
	pause time.Duration
	// pods is how many waited.
	pods int
}

func (f freeing) until() time.Time { return f.time.Add(f.pause) }

// next returns the one that follows it now, for the same cause. One that a budget has spread over several steps keeps
// its pause.
func (f freeing) next(now time.Time, wasInVain bool) freeing {
	if wasInVain {
		f.pause *= 2
	}
	return freeing{time: now, pause: min(max(f.pause, shortestFreeingPause), longestFreeingPause)}
}

// replaceAtLimit tries, the gentlest first, the ways to take away a node for whose replacement a limit leaves no room.
func (d *decision) replaceAtLimit(ctx context.Context, q question) (bool, error) {
	q.squeezes = true
	if t, err := d.try(ctx, q); err != nil || d.startUnlessRefused(t).IsNone() {
		return err == nil, err
	}
	if isFreeing, err := d.freeForReplacement(ctx, q); isFreeing || err != nil {
		return false, err
	}
	if isReshaping, err := d.reshapeFor(ctx, q); isReshaping || err != nil {
		return false, err
	}
	q.usesDueNodes = true
	if t, err := d.try(ctx, q); err != nil || d.startUnlessRefused(t).IsNone() {
		return err == nil, err
	}
	return d.drainFirst(ctx, q.nodes[0])
}

// freeForReplacement takes idle nodes away, and reports whether that will let a question's nodes be replaced.
func (d *decision) freeForReplacement(ctx context.Context, q question) (bool, error) {
	// A pool that keeps its size would buy its node back before the move began, and know nothing of the move's pods.
	kept := append(slices.DeleteFunc(slices.Clone(d.idle), func(node *Candidate) bool { return !node.needsReplacing() }), q.nodes...)
	isEnough := func(freed []*Candidate) (bool, error) {
		t, err := d.try(ctx, question{reason: q.reason, nodes: q.nodes, squeezes: true, freed: freed})
		return err == nil && len(t.stranded()) == 0, err
	}
	memory, begun := q.nodes[0].pool.memory, len(d.result.Moves)
	if earlier := d.OfClaim(memory.freedFor); earlier == nil || earlier.Draining {
		memory.freed = freeing{}
	}
	wasInVain := d.hasIdleSince(memory.freed)
	// A pause is no reason to try a harsher way.
	if wasInVain && !d.hasCome(memory.freed.until()) {
		return isEnough(slices.DeleteFunc(slices.Clone(d.idle), func(node *Candidate) bool { return slices.Contains(kept, node) }))
	}
	isFreeing, err := d.freeLimit(ctx, "the replacement of node "+q.nodes[0].Name(), kept, isEnough)
	if len(d.result.Moves) > begun {
		memory.freed, memory.freedFor = memory.freed.next(d.Now, wasInVain), q.nodes[0].Claim.Name
	}
	return isFreeing, err
}

// reshapeFor replaces an idle node of a pool that keeps its size by one that suits the pods of a question's nodes.
// It reports whether it has begun to.
func (d *decision) reshapeFor(ctx context.Context, q question) (bool, error) {
	idle := slices.DeleteFunc(slices.Clone(d.idle), func(node *Candidate) bool {
		// The last one's replacement may be all that is needed.
		return !node.needsReplacing() || slices.Contains(q.nodes, node) || node.pool.leaving > 0 ||
			node.pool.allowance(v1alpha1.MoveLimitNeeded, node) <= 0
	})
	// The real node may refuse the pods that the planned one took.
	last := &q.nodes[0].memory.reshaped
	if len(idle) == 0 || !d.hasCome(last.until()) {
		return false, nil
	}
	var plan planner.Result
	needed, _, err := fewest(ctx, idle, func(replaced []*Candidate) (bool, error) {
		t, err := d.try(ctx, question{reason: q.reason, nodes: slices.Concat(q.nodes, replaced), squeezes: true})
		if err != nil || len(t.stranded()) > 0 {
			return false, err
		}
		plan = t.plan
		return true, nil
	})
	for _, node := range needed {
		for _, bought := range plan.NewNodes {
			if bought.Pool.Name == node.pool.name && len(bought.Pods) > 0 {
				// Their own move seats the pods.
				bought.Pods = nil
				move := Move{Reason: v1alpha1.MoveLimitNeeded, Plan: planner.Result{NewNodes: []planner.NewNode{bought}}}
				move.Saving = d.savingOf([]*Candidate{node}, move.Plan.NewNodes, worstOffering).Paid
				d.start(move, []*Candidate{node}, "the pods of node "+q.nodes[0].Name())
				*last = last.next(d.Now, true)
				return true, nil
			}
		}
	}
	return false, err
}

// drainFirst takes away a node that has to go although its pool is at its limit, if the limit that this frees is enough.
// No successor starts until the node has gone, so its workloads must be able to do without it.
func (d *decision) drainFirst(ctx context.Context, node *Candidate) (bool, error) {
	if (node.due != v1alpha1.MoveExpired && node.due != v1alpha1.MoveUnhealthy) || node.pool.leaving > 0 || !d.mayAllGoAtOnce(node) {
		return false, nil
	}
	nodes := []*Candidate{node}
	t, err := d.tryEvicting(ctx, question{reason: node.due, nodes: nodes, freed: nodes, squeezes: true}, func(*corev1.Pod) bool { return true })
	if err != nil || len(t.stranded()) > 0 {
		return false, err
	}
	d.start(Move{Reason: node.due, Force: ForcedAsJudged}, nodes, "its NodePool or its reservation is at its limit")
	d.beginWave(nodes)
	return true, nil
}

// serveWaiting gives pods that can get no node the share of a limit, or a place in a pool of a fixed size, that idle nodes take.
func (d *decision) serveWaiting(ctx context.Context) error {
	maps.DeleteFunc(d.freeings, func(_ snapshot.Key, last freeing) bool { return d.Now.Sub(last.time) > 2*longestFreeingPause })
	if len(d.idle) == 0 || len(d.waiting) == 0 {
		return nil
	}
	for _, node := range d.idle {
		// Buying would otherwise keep the node's room for pods that wait for its share of a limit.
		if d.result.Stays[node.Claim.Name].Reason == v1alpha1.ReasonPolicy && node.isNeverFreed() {
			d.stay(node, node.pool.budgetVerdict(v1alpha1.MoveLimitNeeded))
		}
	}
	if d.sought.nodes == d.Version.Nodes && !d.hasCome(d.sought.time.Add(freeingEvery)) {
		return nil
	}
	// Those that have a seat count too, since its launch may fail.
	unbound := map[string]int{}
	for pod := range d.unbound {
		unbound[snapshot.Owner(pod)]++
	}
	var wanted demand.List
	following := map[snapshot.Key]freeing{}
	for _, each := range d.waiting {
		pods := unbound[snapshot.Owner(each.Pods[0])]
		last := d.lastFreeingFor(&each, pods)
		wasInVain := d.hasIdleSince(last)
		if wasInVain && !d.hasCome(last.until()) {
			continue
		}
		next := last.next(d.Now, wasInVain)
		next.pods = pods
		if first, _ := each.Split(1); each.Group == nil {
			each = first
		}
		if each.Captures == nil || d.hasCome(each.Captures[0].First.Add(unservedFor)) {
			wanted, following[each.Key] = append(wanted, each), next
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	d.sought.nodes, d.sought.time = d.Version.Nodes, d.Now
	d.hasCome(d.Now.Add(freeingEvery))
	unplaced := func(freed []*Candidate) (int, error) {
		plan, err := d.planFor(ctx, &trial{question: question{freed: freed, squeezes: true, usesDueNodes: true}}, wanted)
		return plan.PodsLeftOut(), err
	}
	now, err := unplaced(nil)
	if now == 0 || err != nil {
		return err
	}
	begun := len(d.result.Moves)
	_, err = d.freeLimit(ctx, "pods that wait", nil, func(freed []*Candidate) (bool, error) {
		then, err := unplaced(freed)
		return then < now, err
	})
	if len(d.result.Moves) > begun {
		if d.freeings == nil {
			d.freeings = map[snapshot.Key]freeing{}
		}
		maps.Copy(d.freeings, following)
	}
	return err
}

// lastFreeingFor returns the last that all of some pods have waited through, or the zero value.
func (d *decision) lastFreeingFor(waiting *demand.Demand, pods int) freeing {
	if last := d.freeings[waiting.Key]; waiting.Pods[0].CreationTimestamp.Time.Before(last.time) && pods >= last.pods {
		return last
	}
	return freeing{}
}

// hasIdleSince reports whether idle nodes have taken the place that a freeing made, which was then in vain.
func (d *decision) hasIdleSince(last freeing) bool {
	// An object's time is cut to the second.
	then := metav1.NewTime(last.time).Rfc3339Copy()
	return slices.ContainsFunc(d.idle, func(node *Candidate) bool { return !node.Claim.CreationTimestamp.Before(&then) })
}

// freeLimit takes away as few idle nodes as are enough for something. It reports whether they are on their way out.
func (d *decision) freeLimit(
	ctx context.Context, what string, but []*Candidate, isEnough func(freed []*Candidate) (bool, error),
) (bool, error) {
	var going []*Candidate
	for _, node := range d.candidates {
		if node.pool != nil && (node.Leaving || node.isChosen) && len(node.pods) == 0 {
			going = append(going, node)
		}
	}
	needed := slices.DeleteFunc(slices.Clone(d.idle), func(node *Candidate) bool {
		return node.isChosen || slices.Contains(but, node) || node.isNeverFreed()
	})
	if len(going)+len(needed) == 0 {
		return false, nil
	}
	// A node that a budget holds is needed only if no other will do.
	mayGo := func(node *Candidate) int { return min(max(node.pool.allowance(v1alpha1.MoveLimitNeeded, node), 0), 1) }
	slices.SortStableFunc(needed, func(a, b *Candidate) int { return mayGo(b) - mayGo(a) })
	needed, helps, err := fewest(ctx, needed, func(freed []*Candidate) (bool, error) { return isEnough(slices.Concat(going, freed)) })
	if !helps {
		return false, err
	}
	isFreeing := len(needed) == 0
	for _, node := range needed {
		if node.pool.allowance(v1alpha1.MoveLimitNeeded, node) <= 0 {
			d.stay(node, node.pool.budgetVerdict(v1alpha1.MoveLimitNeeded))
			continue
		}
		isFreeing = true
		d.start(Move{Reason: v1alpha1.MoveLimitNeeded, Saving: d.savingWithout(node)}, []*Candidate{node}, what)
	}
	return isFreeing, nil
}

func (n *Candidate) isNeverFreed() bool {
	return n.pool.budgets.tightest(v1alpha1.MoveLimitNeeded).cap == 0
}

// fewest returns as few of some nodes as are enough, and whether any are. The last are the first to be done without.
func fewest(ctx context.Context, nodes []*Candidate, isEnough func([]*Candidate) (bool, error)) ([]*Candidate, bool, error) {
	if helps, err := isEnough(nodes); !helps || err != nil {
		return nil, false, err
	}
	// Whole runs of them are left out at first, since there may be hundreds.
	for size := max(len(nodes)/2, 1); size > 0 && ctx.Err() == nil; size /= 2 {
		for end := len(nodes); end >= size; end -= size {
			fewer := slices.Delete(slices.Clone(nodes), end-size, end)
			if helps, err := isEnough(fewer); err != nil {
				return nil, false, err
			} else if helps {
				nodes = fewer
			}
		}
	}
	return nodes, true, nil
}

// isCrowding reports whether a node without pods might stand in the way of another.
func (d *decision) isCrowding(node *Candidate) bool {
	return len(node.pods) == 0 && (!node.isFaulty || node.pool.brake.IsNone()) &&
		(len(node.pool.NodePool.Spec.Limits)+len(d.Args.Limits) > 0 || node.needsReplacing()) &&
		d.hasCome(node.LastUsed.Add(settledFor))
}

// limitNeeds says what a pool's roll needs if a limit holds up all that is left of it.
func (d *decision) limitNeeds(p *pool) Verdict {
	for i := 0; p.leaving == 0 && i < len(p.nodes); i++ {
		if why := d.result.Stays[p.nodes[i].Claim.Name]; isRolled(p.nodes[i].due) && why.Reason == v1alpha1.ReasonLimitReached {
			return Verdict{v1alpha1.ReasonRollHalted, fmt.Sprintf("the roll has halted at node %s: %s", p.nodes[i].Name(), why.Message)}
		}
	}
	return Verdict{}
}
