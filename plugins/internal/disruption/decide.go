package disruption

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/profile"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

const (
	// emptyFor is the least time that a node stands empty, so that a pod which is re-created at once finds it.
	emptyFor = time.Second
	// settledFor is the least time that a node's pods stay the same before they are moved to save money.
	settledFor = 3 * time.Second
	// refusalHolds is the longest that a node which was tried in vain is not tried again.
	refusalHolds = 15 * time.Minute
)

// Config is what a Decider is built from.
type Config struct {
	// Planner is of the kind that buying uses, so a move and a purchase cannot disagree.
	Planner planner.Interface
	Args    profile.Args
	// Scheduler is Mortise's own name. Seats reports whether room can be planned for a pod of its scheduler.
	Scheduler    string
	Seats        func(*corev1.Pod) bool
	Successors   *successors.Predictor
	VolumeClaims corelisters.PersistentVolumeClaimLister
	// Pacer takes pods off their nodes. Only a Pass needs it.
	Pacer *handover.Pacer
	// SavingsOnly leaves out every reason but Empty and Underutilized.
	SavingsOnly bool
	Hooks
}

// Hooks are where features have their say.
type Hooks struct {
	// The first of the Orders that gives a reason counts.
	Orders      []Order
	Protections []Protection
	Stops       []Stop
	// Rules find further nodes that are due to go.
	Rules []func(Survey)
	// Pins say why a pod is not moved to save money, or return "".
	Pins []func(*corev1.Pod) string
	// Providers add to the demand of a move.
	Providers []demand.Provider
}

// Order says why a person wants a node gone, or returns no reason. Only a fault is a more urgent one.
type Order func(Survey, *Candidate) (reason v1alpha1.MoveReason, why string)

// Protection says what keeps a node, as its own do-not-disrupt would.
type Protection func(Survey, *Candidate) Verdict

// Stop says what lets no move evict some pods of a pool, whatever deadline passes. Without pods, it speaks of them all.
type Stop func(Survey, *v1alpha1.NodePool, []*corev1.Pod) Verdict

// Decider makes decisions, one at a time, and remembers what the next needs.
type Decider struct {
	Config

	// underway is by move.
	nodes    map[snapshot.Host]*nodeMemory
	pools    map[string]*poolMemory
	underway map[string]*progress
	// since is when each of the Rules' conditions began to hold.
	since  map[string]time.Time
	search searchMemory
	trials int64
	// sought is when room was last sought for the waiting pods, and the count of changes to nodes then.
	sought struct {
		time  time.Time
		nodes int64
	}
	freeings map[snapshot.Key]freeing
}

// nodeMemory is what is remembered of a node.
type nodeMemory struct {
	facts facts
	// refused lets a search that is too long for one decision go on in the next.
	refused refusal
	// history has a copy on the claim.
	history v1alpha1.NodeHistory
	// quotaRefusals counts the moves that were dropped since a quota refused a replacement.
	quotaRefusals int
	// reshaped is when an idle node was last replaced for the sake of its pods.
	reshaped freeing
	// outdatedSince is since when a new reason for it to stay has waited to be written.
	outdatedSince time.Time
	// serving names a pod that stays on it until another is Ready.
	serving string
	// lastStopped is when a Stop last held it, or was seen to have ended.
	lastStopped time.Time
	isStopped   bool
}

// refusal is the outcome of trying to move one claim's pods.
type refusal struct {
	Verdict
	circumstances
	trial   int64
	promise float64
	// until ends it in any case, since not every cause is counted in the snapshot's Version.
	until time.Time
}

// circumstances are those under which a refusal stands. Time alone can change the last three.
type circumstances struct {
	changes, edits int64
	due            v1alpha1.MoveReason
	budget, probes int
}

func (d *decision) circumstancesOf(node *Candidate) circumstances {
	budget := node.pool.budgets.tightest(cmp.Or(node.due, v1alpha1.MoveUnderutilized))
	return circumstances{d.Version.Changes, d.Version.Edits, node.due, budget.cap, node.pool.probes}
}

// decision is one Decision in the making.
type decision struct {
	*Decider
	*snapshot.Snapshot
	result Decision
	// searches is false while the search for savings is put off.
	searches bool
	pause    Verdict
	// held is the next value of the Decider's since.
	held map[string]time.Time

	surveyed []*pool
	// candidates has an entry for each of the snapshot's, in the same order.
	candidates []*Candidate
	pdbs       protection.Budgets
	// workloads and podsByWorkload are filled when first needed. leftAlone says why, of those whose last move failed.
	workloads      map[revision]*workload
	podsByWorkload map[workloads.Name][]*corev1.Pod
	leftAlone      map[workloads.Name]string
	// untaintedArchitectures are those of the nodes that any pod may be bound to.
	untaintedArchitectures func() sets.Set[string]
	// guardedOn lists the nodes with pods of each PodDisruptionBudget. It is nil unless some pool's drains have a deadline.
	guardedOn map[*policyv1.PodDisruptionBudget][]*Candidate
	// waiting are the pods that have no seat and may be bought for. Only a Pass knows them.
	waiting demand.List
	// unbound are all pods that have no node, even those that Mortise does not plan for.
	unbound iter.Seq[*corev1.Pod]
	// toReplace, toConsolidate, stuck and idle are what sorting leaves for the searches.
	toReplace, toConsolidate, stuck, idle []*Candidate
	rules                                 *arrangement
	free                                  []freeRoom
	pledges                               []pledge
	// podCount is the cluster's. work is what the trials have cost so far.
	podCount, work int
	// pluginRefusal is the latest that a trial has met.
	pluginRefusal string
}

// Decide returns the moves to start now, in a snapshot that has seated pods on their nodes. If the planner fails,
// the decision holds all but the move that needed it.
func (decider *Decider) Decide(ctx context.Context, s snapshot.Snapshot) (Decision, error) {
	d := decider.begin(&s)
	d.searches = true
	err := d.decide(ctx)
	return d.result, err
}

func (decider *Decider) begin(s *snapshot.Snapshot) *decision {
	d := &decision{
		Decider: decider, Snapshot: s, unbound: s.Pending, pdbs: protection.IndexBudgets(s.PDBs), pause: pauseOf(s.Namespace),
		workloads: map[revision]*workload{}, leftAlone: map[workloads.Name]string{}, held: map[string]time.Time{},
		result: Decision{
			Stays: map[string]Verdict{}, Doubts: map[string]Verdict{},
			Pools: map[string]PoolStatus{}, Due: sets.Set[string]{}, AwaitingJobs: sets.Set[string]{},
		},
	}
	d.survey()
	return d
}

func (d *decision) decide(ctx context.Context) error {
	for _, pool := range d.surveyed {
		d.advanceRoll(pool)
	}
	for _, node := range d.candidates {
		if node.due != "" {
			d.result.Due.Insert(node.Name())
		}
		if node.pool != nil && !node.Draining {
			d.sort(node)
		}
	}
	moved, err := false, d.serveWaiting(ctx)
	if err == nil {
		moved, err = d.replace(ctx)
	}
	if err == nil && !moved && d.searches {
		err = d.consolidate(ctx)
	}
	for _, pool := range d.surveyed {
		d.result.Pools[pool.name] = pool.status(d.stopOf(pool, nil), d.limitNeeds(pool))
		for _, node := range pool.nodes {
			if !node.Draining && d.shouldAwaitJobs(node) {
				d.result.AwaitingJobs.Insert(node.Name())
			}
		}
	}
	return err
}

// sort settles what can be settled about one of our nodes without a plan, and leaves the rest to the searches.
func (d *decision) sort(node *Candidate) {
	kept := first(node.hold, node.held, node.protection)
	if kept.IsNone() && !node.Leaving && !node.Awaited && d.isCrowding(node) {
		d.idle = append(d.idle, node)
	}
	switch {
	case node.hold.IsNone() && d.isOverdue(node) && node.pool.mayForce():
		node.pool.forced++
		d.start(Move{Reason: v1alpha1.MoveExpired, Force: ForcedAnyway}, []*Candidate{node}, "its terminationGracePeriod is running out")
	case node.Claim.Spec.Move != nil:
		if doubt := first(kept, d.recheck(node)); !doubt.IsNone() {
			d.result.Doubts[node.Claim.Name] = doubt
		}
	case node.Leaving:
	case !kept.IsNone():
		d.stay(node, kept)
	case node.Awaited:
		// Most seats are taken in a moment, and are not worth a write.
		if d.hasCome(node.LastUsed.Add(stuckAfter)) {
			d.stay(node, Verdict{v1alpha1.ReasonHoldsSeats, "it holds room for pods that are to come; its NodeClaim's seats name their owners"})
		}
	case node.isFaulty && !node.pool.brake.IsNone():
		d.stay(node, node.pool.brake)
	case len(node.pods)+len(node.Yielding) == 0 && !node.needsReplacing():
		d.sortEmpty(node)
	case !node.isReady && node.due != v1alpha1.MoveUnhealthy:
		d.stay(node, Verdict{v1alpha1.ReasonNotReady, "the node is not Ready; unhealthyAfter is " + string(node.pool.unhealthyAfter())})
	case node.due == "":
		d.sortUnderutilized(node)
	default:
		d.sortDue(node)
	}
}

func (d *decision) sortEmpty(node *Candidate) {
	reason, wait := node.due, time.Duration(0)
	if reason == "" || node.pool.allowance(reason, node) <= 0 {
		var finite bool
		if wait, finite = node.pool.consolidateAfter().Finite(); !finite {
			d.stay(node, first(node.pool.dueBudget(node), node.pool.policy(node)))
			return
		}
		reason = v1alpha1.MoveEmpty
	}
	switch {
	case !d.isQuiet(node, wait, emptyFor):
	case node.pool.allowance(reason, node) <= 0:
		d.stay(node, node.pool.budgetVerdict(reason))
	default:
		d.start(Move{Reason: reason, Saving: d.savingWithout(node)}, []*Candidate{node}, "")
	}
}

func (d *decision) sortDue(node *Candidate) {
	pool := node.pool
	if pool.budgets.tightest(node.due).cap == 0 && !pool.isHalted {
		// A pool that is frozen against one reason may still save money.
		node.frozen = pool.dueBudget(node)
		d.stay(node, node.frozen)
		if !node.goesElsewhere {
			d.sortUnderutilized(node)
		}
		return
	}
	if blocker := d.protectedPods(node, node.due); !blocker.IsNone() {
		d.stay(node, blocker)
		return
	}
	d.toReplace = append(d.toReplace, node)
}

func (d *decision) sortUnderutilized(node *Candidate) {
	pool := node.pool
	if policy := pool.policy(node); !policy.IsNone() {
		d.stay(node, policy)
		return
	}
	if !d.searches {
		return
	}
	if blocker := d.markedPods(node, v1alpha1.MoveUnderutilized); !blocker.IsNone() {
		d.stay(node, blocker)
		d.stuck = append(d.stuck, node)
		return
	}
	wait, _ := pool.consolidateAfter().Finite()
	switch {
	case !d.isQuiet(node, wait, settledFor) || node.isChanging:
	case pool.isHalted:
		d.stay(node, pool.rolling)
	case pool.roll != nil && pool.roll.Wave != nil:
		// The room on the roll's new nodes is for its next wave.
	case d.awaitsBudget(pool):
	case pool.allowance(v1alpha1.MoveUnderutilized, node) <= 0:
		d.stay(node, pool.budgetVerdict(v1alpha1.MoveUnderutilized))
	default:
		d.toConsolidate = append(d.toConsolidate, node)
	}
}

// isQuiet reports whether no pod has come or left for long enough.
func (d *decision) isQuiet(node *Candidate, consolidateAfter, least time.Duration) bool {
	if d.hasCome(node.LastUsed.Add(max(consolidateAfter, least))) {
		return true
	}
	if consolidateAfter > least {
		d.stay(node, Verdict{v1alpha1.ReasonRecentlyUsed, fmt.Sprintf(
			"a pod has come or left within the last %s, the consolidateAfter of NodePool %s",
			node.pool.consolidateAfter(), node.pool.name)})
	}
	return false
}

// hasCome reports whether a moment has come, and asks for a decision then if not.
func (d *decision) hasCome(moment time.Time) bool {
	if moment.After(d.Now) {
		d.result.Next = earlier(d.result.Next, moment)
		return false
	}
	return true
}

func (d *decision) stay(node *Candidate, why Verdict) {
	if why = first(node.frozen, why); node.due != "" {
		why.Message = fmt.Sprintf("the node is due to go, since %s, but %s", node.why, why.Message)
	}
	d.result.Stays[node.Claim.Name] = why
}

// start adds a move to the decision, and charges it to the budgets.
func (d *decision) start(move Move, nodes []*Candidate, note string) {
	for _, node := range nodes {
		move.Nodes = append(move.Nodes, node)
		move.Evictions += len(node.pods)
		for _, pod := range node.pods {
			switch {
			case !protection.IsReady(pod):
			case d.startsFirst(pod, node) && !slices.Contains(move.EvictedFirst, handover.DeploymentName(pod)):
				move.HandedOver = append(move.HandedOver, pod)
			case workloads.NameOf(pod).Kind == "Deployment" && handover.Obstacle(pod, d.workloadOf(pod).Workload, d.VolumeClaims) == "":
				move.EvictedFirst = append(move.EvictedFirst, handover.DeploymentName(pod))
			}
		}
		node.isChosen = true
		node.pool.leaving++
		if !node.isReady {
			node.pool.down--
		}
		delete(d.result.Stays, node.Claim.Name)
	}
	if len(move.Plan.NewNodes) == 0 {
		move.LikelySaving = move.Saving
	}
	move.EvictedFirst = slices.Compact(slices.Sorted(slices.Values(move.EvictedFirst)))
	move.Message = describe(move, nodes, note)
	// Other nodes are now the most wasteful.
	d.search.refused = refusal{}
	d.result.Moves = append(d.result.Moves, move)
}

// recheck says what speaks against a move that has started and whose drain has not.
func (d *decision) recheck(node *Candidate) Verdict {
	move, pool := node.Claim.Spec.Move, node.pool
	pods := 0
	for _, member := range node.movesWith {
		pods += len(member.pods)
	}
	savesMoney := move.Reason == v1alpha1.MoveEmpty || move.Reason == v1alpha1.MoveUnderutilized
	switch {
	case pods > int(move.Evictions):
		return Verdict{v1alpha1.ReasonRecentlyUsed, "a pod has come since the move was decided"}
	case savesMoney && !pool.policy(node).IsNone():
		return pool.policy(node)
	// What these two are for is met from the moment that they begin.
	case (move.Reason == v1alpha1.MoveSpotShare || move.Reason == v1alpha1.MoveLimitNeeded) &&
		pool.awayWith(node) <= pool.budgets.tightest(move.Reason).cap:
	// A DaemonSet may give up on a tainted node, which is then no larger for that.
	case !savesMoney && node.due == "" && (move.Reason != v1alpha1.MoveTooSmall || !d.lacksDaemon(node)):
		return Verdict{v1alpha1.ReasonMoveDropped, "the node is no longer due to go"}
	case move.Reason == v1alpha1.MoveUnhealthy && !pool.brake.IsNone():
		return pool.brake
	case pool.awayWith(node) > pool.budgets.tightest(move.Reason).cap:
		return pool.budgetVerdict(move.Reason)
	}
	return d.protectedPods(node, move.Reason)
}

func first(verdicts ...Verdict) Verdict {
	for _, verdict := range verdicts {
		if !verdict.IsNone() {
			return verdict
		}
	}
	return Verdict{}
}

// needsReplacing reports whether a node is one of a number that its pool keeps, whatever runs on them.
func (n *Candidate) needsReplacing() bool {
	return n.pool.HasFixedSize() && n.due != v1alpha1.MoveRetired && !n.goesElsewhere
}
