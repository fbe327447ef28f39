package allocation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

// longestSaving keeps the removal of one peak's nodes from being counted for ever.
const longestSaving = 24 * time.Hour

// Meter turns the hourly costs of Mortise's nodes into dollars spent, and into dollars saved by moves.
type Meter struct {
	// Spend and Save are given the dollars of each stretch of time.
	Spend func(dollars float64, pool string, capacityType v1alpha1.CapacityType)
	Save  func(dollars float64, pool string, reason v1alpha1.MoveReason)

	last time.Time
	// costs are by claim, and last until Removed.
	costs   map[string]v1alpha1.Price
	savings []saving
}

// saving is what one move has taken off a pool's hourly cost, and the pool has not bought again.
type saving struct {
	// move is the first of its claims.
	move, pool string
	reason     v1alpha1.MoveReason
	// hourly is negative while the move's first nodes have not paid for its replacements.
	hourly v1alpha1.Price
	until  time.Time
}

// Advance counts the time since its last call, at what the nodes cost now. A pool's savings end with the pool.
func (m *Meter) Advance(now time.Time, nodes []Node, pools sets.Set[string]) {
	if m.costs == nil {
		m.last, m.costs = now, map[string]v1alpha1.Price{}
	}
	m.savings = slices.DeleteFunc(m.savings, func(s saving) bool { return !s.until.After(m.last) || !pools.Has(s.pool) })
	passed := now.Sub(m.last)
	for _, s := range m.savings {
		if s.hourly > 0 {
			m.Save(s.hourly.Dollars()*min(passed, s.until.Sub(m.last)).Hours(), s.pool, s.reason)
		}
	}
	replacements := sets.Set[string]{}
	for i := range nodes {
		if claim := nodes[i].Claim; claim != nil && claim.Spec.Move != nil {
			replacements.Insert(claim.Spec.Move.Replacements...)
		}
	}
	for i := range nodes {
		node := &nodes[i]
		if node.Claim == nil {
			continue
		}
		m.Spend(node.Cost.Dollars()*passed.Hours(), node.Pool, node.CapacityType)
		_, seen := m.costs[node.Claim.Name]
		if !seen && !replacements.Has(node.Claim.Name) {
			m.buyAgain(node.Pool, node.Cost)
		}
		// While a move's nodes overlap, a commitment may pass to the replacement.
		if !seen || node.Claim.Spec.Move == nil {
			m.costs[node.Claim.Name] = node.Cost
		}
	}
	m.last = now
}

// buyAgain ends savings of a new node's worth, since the room that moves took away would have served instead.
func (m *Meter) buyAgain(pool string, cost v1alpha1.Price) {
	for i := range m.savings {
		if s := &m.savings[i]; s.pool == pool && s.hourly > 0 {
			undone := min(s.hourly, cost)
			s.hourly, cost = s.hourly-undone, cost-undone
		}
	}
}

// Removed takes the last state of a claim that has gone. Only the moves that are made to save money count.
func (m *Meter) Removed(now time.Time, claim *v1alpha1.NodeClaim) {
	cost, move := m.costs[claim.Name], claim.Spec.Move
	delete(m.costs, claim.Name)
	if move == nil || move.Reason != v1alpha1.MoveEmpty && move.Reason != v1alpha1.MoveUnderutilized {
		return
	}
	at := slices.IndexFunc(m.savings, func(s saving) bool { return s.move == move.NodeClaims[0] })
	if at < 0 {
		started := saving{move: move.NodeClaims[0], pool: claim.Spec.NodePool, reason: move.Reason, until: now.Add(longestSaving)}
		for _, name := range move.Replacements {
			started.hourly -= m.costs[name]
		}
		at, m.savings = len(m.savings), append(m.savings, started)
	}
	m.savings[at].hourly += cost
}
