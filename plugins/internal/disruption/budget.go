package disruption

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
)

const unlimited = math.MaxInt32

// budget is one of a pool's budgets at one moment.
type budget struct {
	v1alpha1.Budget
	index int
	// cap is how many nodes may be away.
	cap int
	// isDefault is true for the one that a pool has unless it sets others.
	isDefault bool
}

// budgets are those of a pool that apply at one moment.
type budgets struct {
	active []budget
	// invalid names a budget that cannot be read. It allows nothing.
	invalid error
	// next is when one may start or stop applying.
	next time.Time
}

func readBudgets(written []v1alpha1.Budget, nodes int, now time.Time) (b budgets) {
	if written == nil {
		written = []v1alpha1.Budget{{}}
	}
	isDefault := len(written) == 1 && written[0].Schedule == "" && written[0].Reasons == nil &&
		cmp.Or(written[0].Nodes, "10%") == "10%"
	for i, each := range written {
		if each.Nodes == "" {
			each.Nodes = "10%"
		}
		limit, isActive, change, err := nodepool.ReadBudget(each, nodes, now)
		if err != nil {
			b.invalid, limit, isActive = fmt.Errorf("spec.disruption.budgets[%d]: %w", i, err), 0, true
		}
		if isActive {
			b.active = append(b.active, budget{Budget: each, index: i, cap: limit, isDefault: isDefault})
		}
		b.next = earlier(b.next, change)
	}
	return b
}

// tightest returns the budget that allows the fewest nodes for a reason.
func (b budgets) tightest(reason v1alpha1.MoveReason) budget {
	tightest := budget{cap: unlimited}
	// Nodes that are down use up budgets, so their repair has a brake of its own instead.
	if reason == v1alpha1.MoveUnhealthy {
		return tightest
	}
	for _, each := range b.active {
		// Two nodes could otherwise never be merged in a pool of ten.
		if each.isDefault && reason == v1alpha1.MoveUnderutilized {
			each.cap = max(each.cap, 2)
		}
		if each.cap < tightest.cap && (len(each.Reasons) == 0 || slices.Contains(each.Reasons, reason.InBudgets())) {
			tightest = each
		}
	}
	return tightest
}

func (b budget) verdict(pool string) Verdict {
	what := fmt.Sprintf("budgets[%d] of NodePool %s", b.index, pool)
	if b.Schedule != "" {
		what += fmt.Sprintf(", which applies for %s from %q,", b.Duration, b.Schedule)
	}
	if b.cap == 0 {
		return Verdict{v1alpha1.ReasonBudget, what + " lets no node leave"}
	}
	return Verdict{v1alpha1.ReasonBudget,
		fmt.Sprintf("%s lets %s of its nodes be leaving or not Ready at once, and that many are", what, b.Nodes)}
}

// earlier returns the earlier of two times, of which a zero one is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
