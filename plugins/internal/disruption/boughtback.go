package disruption

import (
	"context"
	"slices"

	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// boughtBack returns the nodes for which a trial buys one just as dear: of the
// same type, or for the same pods. The value is true if all the node's pods go there.
func (d *decision) boughtBack(t *trial) map[*Candidate]bool {
	found := map[*Candidate]bool{}
	for _, bought := range t.plan.NewNodes {
		seated, price := map[string]int{}, d.poolNamed(bought.Pool.Name).Prices().Effective(bought.Offerings[0])
		for _, pod := range bought.Pods {
			seated[snapshot.Owner(pod)]++
		}
		var best *Candidate
		bestShare := -1.0
		// Of equals the least wasteful stays, which is the last.
		for _, node := range slices.Backward(t.nodes) {
			billed := node.Billed()
			isCheaper := price < billed.Effective || bought.CoveredBy != nil && !commitment.Selects(bought.CoveredBy, billed.Instance)
			if _, isTaken := found[node]; isTaken || isCheaper {
				continue
			}
			shared, pods := node.sharedWith(seated)
			isAlike := node.Claim.Status.InstanceType == bought.Offerings[0].InstanceType || shared == pods && pods == len(bought.Pods)
			if share := float64(shared) / float64(max(pods, 1)); isAlike && share > bestShare {
				best, bestShare = node, share
			}
		}
		if best != nil {
			found[best] = bestShare == 1
		}
	}
	return found
}

// sharedWith counts a node's pods, and those of them that some seats, counted by owner, could take.
func (n *Candidate) sharedWith(seated map[string]int) (shared, pods int) {
	taken := map[string]int{}
	for _, pod := range slices.Concat(n.pods, n.Yielding) {
		owner := snapshot.Owner(pod)
		if pods, taken[owner] = pods+1, taken[owner]+1; taken[owner] <= seated[owner] {
			shared++
		}
	}
	return shared, pods
}

// withoutBoughtBack returns a trial's nodes, less those that it buys back: all of them, or only those with the same pods.
func (d *decision) withoutBoughtBack(t *trial, onlySame bool) []*Candidate {
	found := d.boughtBack(t)
	return slices.DeleteFunc(slices.Clone(t.nodes), func(node *Candidate) bool {
		isSame, isFound := found[node]
		return isSame || isFound && !onlySame
	})
}

// keepingTheSame plans again until no node would come back the same, and returns nil if that leaves none to go.
func (d *decision) keepingTheSame(ctx context.Context, t *trial, spared []*Candidate) (_ *trial, err error) {
	for {
		fewer := d.withoutBoughtBack(t, true)
		switch {
		case len(fewer) == len(t.nodes):
			return t, nil
		case len(fewer) == 0:
			return nil, nil
		}
		spared = slices.DeleteFunc(slices.Clone(spared), func(node *Candidate) bool { return slices.Contains(t.nodes, node) })
		if t, err = d.trySaving(ctx, fewer, spared); err != nil {
			return nil, err
		}
	}
}
