package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// pool is a Pool with what one decision has found out about it.
type pool struct {
	*snapshot.Pool
	memory *poolMemory
	// life is its nodes' expireAfter, and tolerance its unhealthyAfter. Each is negative for Never.
	life, tolerance time.Duration
	name            string
	requirements    []v1alpha1.Requirement
	nodes           []*Candidate
	// isGone is true when the NodePool no longer exists, and so can hold no status.
	isGone bool

	budgets budgets
	// leaving includes draining. down counts the other nodes that are not Ready.
	leaving, draining, down int
	// departed counts the claims that are being deleted and whose nodes have gone.
	departed int
	// shuttingDown counts those of draining that can disrupt nothing more, and so have no place in the budgets.
	shuttingDown int
	// reachable is what its pods could be moved to, once an estimate has needed that.
	reachable []shape
	// packsTightly is true if many of its average pod fit one of those.
	packsTightly bool
	// probes counts its breakers that let a launch through.
	probes int
	// forced counts the overdue nodes that this decision drains.
	forced int
	// lastMove is when the latest move that is still under way began.
	lastMove time.Time
	// hold stops every move, and brake those of nodes that are not healthy.
	hold, brake Verdict

	price  v1alpha1.Price
	burden float64

	roll    *v1alpha1.Roll
	rolling Verdict
	// isStranded is true when it has halted for a pod that has no node.
	isHalted, isStranded bool
}

// poolMemory is what decides when a pool's nodes are overdue. No node is overdue from before that last changed.
type poolMemory struct {
	// freed is when idle nodes last went so that one of its nodes could be replaced, and freedFor that node's claim.
	freed    freeing
	freedFor string
	terms
	since time.Time
	// shapes hold for one count of definitions.
	shapes    map[*v1alpha1.Commitment][]shape
	shapesFor int64
}

type terms struct {
	expireAfter, gracePeriod v1alpha1.Duration
	isHeld                   bool
}

func (d *decision) addPool(p *snapshot.Pool) *pool {
	added := &pool{Pool: p, name: p.NodePool.Name, requirements: nodepool.Requirements(p.NodePool)}
	lengthOf := func(written v1alpha1.Duration) time.Duration {
		if length, finite := written.Finite(); finite {
			return length
		}
		return -1
	}
	added.life, added.tolerance = lengthOf(added.expireAfter()), lengthOf(added.unhealthyAfter())
	d.surveyed = append(d.surveyed, added)
	if _, hasDeadline := added.drainDeadline(); hasDeadline && d.guardedOn == nil {
		d.guardedOn = map[*policyv1.PodDisruptionBudget][]*Candidate{}
	}
	added.hold = first(d.pause, added.zoneHold())
	template := p.NodePool.Spec.Template.Spec
	current := terms{template.ExpireAfter, template.TerminationGracePeriod, !added.hold.IsNone()}
	if added.memory = d.pools[added.name]; added.memory == nil {
		added.memory = &poolMemory{}
	}
	if added.memory.terms != current || added.memory.since.IsZero() {
		added.memory.terms, added.memory.since = current, d.Now
	}
	if d.pools == nil {
		d.pools = map[string]*poolMemory{}
	}
	d.pools[added.name] = added.memory
	// No event tells that a breaker lets a launch through again.
	for _, open := range p.Breakers {
		if d.hasCome(open.RetryTime.Time) {
			added.probes++
		}
	}
	return added
}

// poolNamed makes up a pool that has been deleted.
func (d *decision) poolNamed(name string) *pool {
	for _, p := range d.surveyed {
		if p.name == name {
			return p
		}
	}
	gone := d.addPool(&snapshot.Pool{
		NodePool: &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name, DeletionTimestamp: &metav1.Time{}}},
		NotReady: "it has been deleted",
	})
	gone.isGone = true
	return gone
}

func (d *decision) surveyPool(p *pool) {
	faulty := 0
	p.leaving, p.draining = p.departed, p.departed
	for _, node := range p.nodes {
		p.price, p.burden = p.price+node.price(), p.burden+node.burden
		if node.isFaulty && !node.Draining {
			faulty++
		}
		if node.Draining {
			p.draining++
		}
		if node.Leaving {
			p.leaving++
		} else if !node.isReady && !p.avoidsZoneOf(node) {
			// A zone that is down would use up the budget, which only empty nodes elsewhere can use meanwhile.
			p.down++
		}
		if move := node.Claim.Spec.Move; move != nil {
			p.noteMove(move)
			node.movesWith = slices.DeleteFunc(slices.Clone(p.nodes), func(other *Candidate) bool {
				return !slices.Contains(move.NodeClaims, other.Claim.Name)
			})
		}
	}
	if faulty*100 >= len(p.nodes)*unhealthyPercent+100 {
		p.brake = Verdict{v1alpha1.ReasonTooManyUnhealthy, fmt.Sprintf(
			"over %d%% of the nodes of NodePool %s are unhealthy, so none is replaced: look for a fault that they share",
			unhealthyPercent, p.name)}
	}
}

func (p *pool) noteShutdown(node *snapshot.Node) {
	if node.Draining && meta.IsStatusConditionTrue(node.Claim.Status.Conditions, v1alpha1.ConditionShuttingDown) {
		p.shuttingDown++
	}
}

func (p *pool) noteMove(move *v1alpha1.Move) {
	if move != nil && move.Reason != v1alpha1.MoveEmpty && move.StartTime.After(p.lastMove) {
		p.lastMove = move.StartTime.Time
	}
}

func (p *pool) consolidateAfter() v1alpha1.Duration {
	return p.NodePool.Spec.Disruption.ConsolidateAfter.Or("0s")
}

func (p *pool) unhealthyAfter() v1alpha1.Duration {
	return health.UnhealthyAfter(p.NodePool)
}

func (p *pool) expireAfter() v1alpha1.Duration {
	return p.NodePool.Spec.Template.Spec.ExpireAfter.Or("720h")
}

// policy says why the pool's settings never let a node go to save money.
func (p *pool) policy(node *Candidate) Verdict {
	if node.needsReplacing() {
		return Verdict{v1alpha1.ReasonPolicy,
			fmt.Sprintf("NodePool %s is static, and keeps its replicas whatever runs on them", p.name)}
	}
	if p.consolidateAfter() == v1alpha1.Never {
		return Verdict{v1alpha1.ReasonPolicy, fmt.Sprintf("NodePool %s has consolidateAfter: Never", p.name)}
	}
	// As in Karpenter, pods that cost nothing to evict do not make a node busy.
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateWhenEmpty && node.burden > 0 {
		return Verdict{v1alpha1.ReasonPolicy,
			fmt.Sprintf("the node has pods, and NodePool %s has consolidationPolicy: WhenEmpty", p.name)}
	}
	return Verdict{}
}

// allowance returns how many more nodes like this one may leave. One that is down is counted already.
func (p *pool) allowance(reason v1alpha1.MoveReason, node *Candidate) int {
	left := p.budgets.tightest(reason).cap - p.leaving + p.shuttingDown
	if node.isReady {
		left -= p.down
	}
	return left
}

// awayWith counts the nodes that would be away once a node's move drains, with the moves that began before it. Of
// those that began together, the ones under the tightest budget count as first, or they would be dropped for the others.
func (p *pool) awayWith(node *Candidate) int {
	away, own := p.draining-p.shuttingDown, node.Claim.Spec.Move
	if node.isReady {
		away += p.down
	}
	ownCap := p.budgets.tightest(own.Reason).cap
	for _, other := range p.nodes {
		if move := other.Claim.Spec.Move; move != nil && !other.Draining && cmp.Or(move.StartTime.Compare(own.StartTime.Time),
			cmp.Compare(p.budgets.tightest(move.Reason).cap, ownCap), slices.Compare(move.NodeClaims, own.NodeClaims)) <= 0 {
			away++
		}
	}
	return away
}

func (p *pool) budgetVerdict(reason v1alpha1.MoveReason) Verdict {
	return first(p.invalidBudget(), p.budgets.tightest(reason).verdict(p.name))
}

// dueBudget names the budget that holds a node which is due to go.
func (p *pool) dueBudget(node *Candidate) Verdict {
	if node.due == "" {
		return Verdict{}
	}
	return p.budgetVerdict(node.due)
}

func (p *pool) invalidBudget() Verdict {
	if p.budgets.invalid == nil {
		return Verdict{}
	}
	return Verdict{v1alpha1.ReasonInvalidBudget,
		fmt.Sprintf("a budget of NodePool %s cannot be read, and so lets no node leave: %s", p.name, p.budgets.invalid)}
}

// awaitsBudget reports whether to let a move end before the next begins. Several
// nodes repack better together than one at a time, as each place in the budget comes free.
func (d *decision) awaitsBudget(p *pool) bool {
	limit := p.budgets.tightest(v1alpha1.MoveUnderutilized).cap
	return limit-p.leaving-p.down < min(limit, maxMoveNodes/2) && !d.hasCome(p.lastMove.Add(stuckAfter))
}

func (p *pool) status(stop, needs Verdict) PoolStatus {
	return PoolStatus{Hold: first(p.hold, stop, p.invalidBudget(), p.brake), Rolling: first(needs, p.rolling), Roll: p.roll}
}
