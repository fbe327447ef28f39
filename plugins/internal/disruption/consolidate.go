package disruption

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// The look ahead takes in no more than this.
const (
	maxAheadNodes = 256
	maxAheadPods  = 1500
)

// consolidate starts the move that saves the most for its evictions, if any is worth them.
func (d *decision) consolidate(ctx context.Context) error {
	d.toConsolidate = slices.DeleteFunc(d.toConsolidate, func(node *Candidate) bool { return node.isChosen })
	if len(d.toConsolidate)+len(d.stuck) > 0 {
		d.estimate(slices.Concat(d.toConsolidate, d.stuck))
	}
	defer func() { d.result.Shunned = d.shunned() }()
	defer d.blameRules()
	promises := map[*Candidate]float64{}
	var hopeful []*Candidate
	for _, node := range d.toConsolidate {
		if promises[node] = d.promise([]*Candidate{node}); promises[node] <= 0 {
			d.stay(node, node.notWorthIt())
		} else if !d.isNeeded(node) {
			hopeful = append(hopeful, node)
		}
	}
	slices.SortStableFunc(hopeful, func(a, b *Candidate) int {
		return cmp.Compare(b.perEviction(promises[b]), a.perEviction(promises[a]))
	})
	untried := d.untried(hopeful, promises)
	together, promise := d.mostPromising(byWaste(d.toConsolidate))
	defer d.shareBlame(together)
	if len(together) > 1 && d.isWorthTrying(d.search.refused, promise, together[0]) {
		if moved, err := d.consolidateMany(ctx, together); moved || err != nil {
			return err
		}
		refusal, err := d.blamePlugins(ctx, together, together[0].notWorthIt())
		if err != nil {
			return err
		}
		d.search.refused = d.refusalOf(together[0], refusal, promise)
	}
	for i, node := range untried {
		// Every decision tries one, so that the search always comes to an end.
		if i > 0 && d.isSpent() {
			break
		}
		if len(d.allowed([]*Candidate{node}, v1alpha1.MoveUnderutilized)) == 0 {
			continue
		}
		t, err := d.trySaving(ctx, []*Candidate{node}, nil)
		if err != nil {
			return err
		}
		refusal, err := d.startIfWorthIt(ctx, t, nil)
		if err != nil || refusal.IsNone() {
			return err
		}
		if refusal, err = d.blamePlugins(ctx, t.nodes, refusal); err != nil {
			return err
		}
		d.refuse(node, refusal, promises[node])
	}
	return nil
}

// isNeeded reports whether a workload cannot do without one of a node's pods. Only nodes worth moving are asked.
func (d *decision) isNeeded(node *Candidate) bool {
	if !node.isChecked {
		blocker := d.neededPods(node, v1alpha1.MoveUnderutilized)
		if node.isChecked, node.isNeeded = true, !blocker.IsNone(); node.isNeeded {
			d.stay(node, blocker)
			d.stuck = append(d.stuck, node)
		}
	}
	return node.isNeeded
}

// mostPromising returns as many of the first of some nodes as are estimated to gain the most together.
func (d *decision) mostPromising(all []*Candidate) (best []*Candidate, most float64) {
	ranked := d.window(slices.DeleteFunc(slices.Clone(all), func(node *Candidate) bool { return node.isNeeded }))
	for count := len(ranked); count > 1; count = min(count-1, count*3/4) {
		if d.atBest(ranked[:count]) <= most {
			continue
		}
		if promise := d.promise(ranked[:count]); promise > most {
			best, most = ranked[:count], promise
		}
	}
	if len(slices.DeleteFunc(slices.Clone(best), d.isNeeded)) < len(best) {
		return d.mostPromising(all)
	}
	return best, most
}

// consolidateMany first finds all the nodes that should go, budgets aside. Then
// it moves those that may go now, and seats no pod on the others: that pod would be evicted twice.
func (d *decision) consolidateMany(ctx context.Context, ranked []*Candidate) (bool, error) {
	ahead, err := d.lookAhead(ctx, ranked)
	if err != nil || ahead == nil {
		return false, err
	}
	for waiting := ahead.nodes; len(waiting) > 0; {
		batch := d.allowed(waiting, v1alpha1.MoveUnderutilized)
		if len(batch) == 0 {
			break
		}
		t := ahead
		if len(batch) < len(ahead.nodes) {
			if t, err = d.trySaving(ctx, batch, ahead.nodes); err != nil {
				return false, err
			}
		}
		if refusal, err := d.startIfWorthIt(ctx, t, ahead.nodes); err != nil || refusal.IsNone() {
			return err == nil, err
		}
		if d.work >= maxWork {
			break
		}
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(node *Candidate) bool { return slices.Contains(batch, node) })
	}
	return false, nil
}

// lookAhead returns the trial that gains the most, or nil if none gains. It tries
// fewer and fewer of the most wasteful nodes, and then thins out the best.
func (d *decision) lookAhead(ctx context.Context, ranked []*Candidate) (best *trial, _ error) {
	bestGain := 0.0
	consider := func(nodes []*Candidate) (*trial, error) {
		t, err := d.trySaving(ctx, nodes, nil)
		if err != nil || len(t.plan.Unplaced) > 0 {
			return t, err
		}
		if least, _ := d.narrowed(t, 0); d.gain(least) > bestGain {
			best, bestGain = t, d.gain(least)
		}
		return t, nil
	}
	for count := len(ranked); count > 0 && d.work < maxWork/2; {
		// The gain rises and then falls, so far below the best there is no better.
		if best != nil && count*2 < len(best.nodes)-1 {
			break
		}
		t, err := consider(ranked[:count])
		if err != nil {
			return nil, err
		}
		// A few nodes whose pods fit nowhere are left out. Many suggest that there is no room for so many at once.
		stranded := t.stranded()
		able := slices.DeleteFunc(slices.Clone(ranked), func(node *Candidate) bool {
			return isLackOfRoom(stranded[node].Reason)
		})
		if lost := len(ranked) - len(able); lost > 0 && lost <= count/2 {
			ranked, count = able, count-lost
		} else {
			count = min(count-1, count*3/4)
		}
	}
	for thinned := (*trial)(nil); best != thinned && d.work < maxWork*3/4; {
		thinned = best
		for _, fewer := range [][]*Candidate{d.withoutBoughtBack(thinned, false), thinned.withoutCovered()} {
			if len(fewer) == 0 || len(fewer) == len(thinned.nodes) {
				continue
			}
			if _, err := consider(fewer); err != nil {
				return nil, err
			}
		}
	}
	return best, nil
}

// window returns as many nodes as one trial takes. When not all fit, those that have been refused alone give way.
func (d *decision) window(ranked []*Candidate) []*Candidate {
	fitting := func(nodes []*Candidate) []*Candidate {
		pods := 0
		for i, node := range nodes {
			if pods += len(node.pods); pods > maxAheadPods || i == maxAheadNodes {
				return nodes[:i]
			}
		}
		return nodes
	}
	if len(fitting(ranked)) == len(ranked) {
		return ranked
	}
	return fitting(slices.SortedStableFunc(slices.Values(ranked), func(a, b *Candidate) int {
		return cmp.Compare(a.memory.refused.trial, b.memory.refused.trial)
	}))
}

// startIfWorthIt starts a trial's move, or says why not.
func (d *decision) startIfWorthIt(ctx context.Context, t *trial, spared []*Candidate) (Verdict, error) {
	fewer, err := d.keepingTheSame(ctx, t, spared)
	if fewer == nil {
		return t.nodes[0].notWorthIt(), err
	}
	chosen, refusal := d.judge(fewer)
	if refusal.IsNone() {
		d.start(d.moveOf(chosen), chosen.nodes, "")
		d.beginWave(chosen.nodes)
	}
	return refusal, nil
}

// judge returns a trial with the offerings that are worth buying, or why it is no move.
func (d *decision) judge(t *trial) (*trial, Verdict) {
	stranded, pool := t.stranded(), t.nodes[0].pool
	for _, node := range t.nodes {
		if refusal := stranded[node]; !refusal.IsNone() {
			return nil, refusal
		}
	}
	chosen, hasAlternatives := d.narrowed(t, alternativesPercent)
	if d.gain(chosen) <= 0 {
		chosen, _ = d.narrowed(t, 0)
	}
	if d.gain(chosen) <= 0 {
		return nil, t.nodes[0].notWorthIt()
	}
	if !hasAlternatives {
		return nil, Verdict{v1alpha1.ReasonFewSpotTypes, fmt.Sprintf(
			"a cheaper spot node would have fewer than %d instance types to choose from: let NodePool %s buy more types",
			minSpotTypes, pool.name)}
	}
	return chosen, d.arrangement().worsened(chosen, d.Args.IgnorePreferences)
}
