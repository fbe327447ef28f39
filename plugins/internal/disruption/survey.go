package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// abandonedAfter is how long past its deletion time a pod still counts. The drain waits as long.
	abandonedAfter = time.Minute
	// stuckAfter is how long a move may take before the next stops waiting for it.
	stuckAfter = 5 * time.Minute
	// unhealthyPercent is the share of a pool, rounded up, above which the fault is unlikely to be the nodes'.
	unhealthyPercent = 20
)

// candidate is a node with what one decision has found out about it.
type candidate struct {
	*Node
	// pool is nil unless the node is ours and open.
	pool *pool
	// pods are those that a move would evict.
	pods []*corev1.Pod
	// isChanging is true while one of them is terminating.
	isChanging bool
	isReady    bool
	// isFaulty is true when it is not Ready, or reports another fault.
	isFaulty bool
	// data is what would be lost with the node. protection is that, or what the node's own annotations say.
	data       []string
	protection Verdict
	// guarded counts its pods by PodDisruptionBudget, if any pool's drains have a deadline.
	guarded map[*policyv1.PodDisruptionBudget]int32
	// isClosed is true when no moved pod may go here.
	isClosed bool
	// isChosen is true once this decision takes the node away.
	isChosen bool
	// movesWith are the nodes of the move that it is in, itself included.
	movesWith []*candidate

	// due is the reason, other than money, for which it should go, and why says it in words.
	due v1alpha1.MoveReason
	why string
	// frozen names the budget that lets no node go for that reason. It is then the verdict, whatever else keeps the node.
	frozen Verdict
	// burden is what evicting its pods costs, counted in ordinary pods.
	burden float64
	// waste and promise are estimates, made by estimate.
	waste, promise float64
}

// markDue gives a node a reason to go, unless it has one.
func (n *candidate) markDue(reason v1alpha1.MoveReason, why string) {
	if n.due == "" {
		n.due, n.why, n.isClosed = reason, why, true
	}
}

// isDead reports whether a node has been down for its pool's unhealthyAfter. Its pods serve nobody, so nothing protects them.
func (n *candidate) isDead() bool { return !n.isReady && n.due == v1alpha1.MoveUnhealthy }

func (n *candidate) price() v1alpha1.Price { return n.Price + n.pool.NodePool.Spec.NodeCost }

// pool is a Pool with what one decision has found out about it.
type pool struct {
	*Pool
	name         string
	requirements []v1alpha1.Requirement
	nodes        []*candidate
	// isGone is true when the NodePool no longer exists, and so can hold no status.
	isGone bool

	budgets budgets
	// leaving includes draining. down counts the other nodes that are not Ready.
	leaving, draining, down int
	// forced counts the overdue nodes that this decision drains.
	forced int
	// lastMove is when the latest move that is still under way began.
	lastMove time.Time
	// hold stops every move, and brake those of nodes that are not healthy.
	hold, brake Verdict

	price  v1alpha1.Price
	burden float64

	roll     *v1alpha1.Roll
	rolling  Verdict
	isHalted bool
}

func (d *decision) survey() {
	byName, byClaim := map[string]*pool{}, map[string]*candidate{}
	add := func(p *Pool) *pool {
		added := &pool{Pool: p, name: p.NodePool.Name, requirements: nodepool.Requirements(p.NodePool)}
		byName[added.name], d.pools = added, append(d.pools, added)
		return added
	}
	for _, p := range d.Pools {
		if _, hasDeadline := add(p).drainDeadline(); hasDeadline {
			d.guardedOn = map[*policyv1.PodDisruptionBudget][]*candidate{}
		}
	}
	hasClusterAutoscaler := slices.ContainsFunc(d.Nodes, func(n *Node) bool { return slices.ContainsFunc(n.Pods, isClusterAutoscaler) })
	for _, n := range d.Nodes {
		node := &candidate{Node: n, isReady: !n.IsOpen() || snapshot.IsReady(n.Real)}
		d.nodes, d.podCount = append(d.nodes, node), d.podCount+len(n.Info.GetPods())
		node.isClosed = n.Closed || !node.isReady || (n.Claim == nil && isAnotherAutoscalers(n.Info.Node(), hasClusterAutoscaler))
		d.surveyPods(node)
		if n.Claim == nil || !n.IsOpen() {
			continue
		}
		if node.pool = byName[n.Claim.Spec.NodePool]; node.pool == nil {
			gone := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: n.Claim.Spec.NodePool}}
			node.pool = add(&Pool{Pool: snapshot.Pool{NodePool: gone, NotReady: "it has been deleted"}})
			node.pool.isGone = true
		}
		node.pool.nodes, byClaim[n.Claim.Name] = append(node.pool.nodes, node), node
	}
	volumes := protection.IndexLocalVolumes(d.Volumes)
	for _, pool := range d.pools {
		pool.budgets = readBudgets(pool.NodePool.Spec.Disruption.Budgets, len(pool.nodes)+pool.Departed, d.Now)
		d.result.Next = earlier(d.result.Next, pool.budgets.next)
		for _, node := range pool.nodes {
			d.surveyNode(node)
			node.data = volumes.DataOn(node.Real, node.pods)
			node.protection = d.protectedNode(node)
		}
		d.surveyPool(pool, byClaim)
	}
	if !d.SavingsOnly {
		for _, pool := range d.pools {
			d.markSurplus(pool)
		}
		d.markShortShares()
	}
}

// surveyPods notes what any node, ours or not, tells about where pods may go.
func (d *decision) surveyPods(node *candidate) {
	if object := node.Info.Node(); len(object.Spec.Taints) == 0 && !node.Leaving {
		d.untaintedArchitectures.Insert(object.Labels[corev1.LabelArchStable])
	}
	for _, pod := range node.Pods {
		if why, until := handover.LeftAlone(pod, d.Now); why != "" && !d.hasCome(until) {
			d.leftAlone[workloads.NameOf(pod)] = why
		}
	}
}

func (d *decision) surveyNode(node *candidate) {
	for _, pod := range node.Pods {
		if pod.DeletionTimestamp != nil {
			if d.hasCome(pod.DeletionTimestamp.Add(abandonedAfter)) {
				continue
			}
			node.isChanging = true
		}
		node.pods, node.burden = append(node.pods, pod), node.burden+evictionCost(pod)
	}
	if _, node.isFaulty = fault(node.Real, 0); node.isFaulty {
		node.isClosed = true
	}
	if d.guardedOn != nil {
		node.guarded = d.countByBudget(node.pods)
		for pdb := range node.guarded {
			d.guardedOn[pdb] = append(d.guardedOn[pdb], node)
		}
	}
	if d.SavingsOnly {
		return
	}
	node.due, node.why = d.dueReason(node)
	node.isClosed = node.isClosed || node.due != ""
	if life, finite := node.pool.expireAfter().Finite(); finite && life > 0 {
		left := node.Claim.CreationTimestamp.Add(life).Sub(d.Now)
		// Its pods would be evicted at expiry anyway; a move only brings that forward.
		node.burden *= min(max(float64(left)/float64(life), 0.1), 1)
		// Nodes that were bought together expire together, give or take.
		node.isClosed = node.isClosed || left < min(life/10, time.Hour)
	}
}

// evictionCost is Karpenter's measure, so that annotations written for it keep their effect.
func evictionCost(pod *corev1.Pod) float64 {
	cost := 1 + float64(corehelpers.PodPriority(pod))/(1<<25)
	if written, isSet := pod.Annotations[corev1.PodDeletionCost]; isSet {
		// The API server refuses a value that does not parse.
		deletionCost, _ := strconv.ParseInt(written, 10, 32)
		cost += float64(deletionCost) / (1 << 27)
	}
	return min(max(cost, 0), 10)
}

func (d *decision) surveyPool(p *pool, byClaim map[string]*candidate) {
	faulty := 0
	p.leaving, p.draining, p.lastMove = p.Departed, p.Departed, p.LastMove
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
		} else if !node.isReady {
			p.down++
		}
		if move := node.Claim.Spec.Move; move != nil {
			if move.Reason != v1alpha1.MoveEmpty && move.StartTime.After(p.lastMove) {
				p.lastMove = move.StartTime.Time
			}
			for _, name := range move.NodeClaims {
				if member := byClaim[name]; member != nil {
					node.movesWith = append(node.movesWith, member)
				}
			}
		}
	}
	if p.hold = d.Pause; p.hold.IsNone() && p.Class != nil && len(p.Class.Status.AvoidedZones) > 0 {
		p.hold = Verdict{v1alpha1.ReasonZoneAvoided, fmt.Sprintf("no node is disrupted while EC2NodeClass %s avoids %s",
			p.Class.Name, strings.Join(p.Class.Status.AvoidedZones, ", "))}
	}
	if faulty*100 >= len(p.nodes)*unhealthyPercent+100 {
		p.brake = Verdict{v1alpha1.ReasonTooManyUnhealthy, fmt.Sprintf(
			"over %d%% of the nodes of NodePool %s are unhealthy, so none is replaced: look for a fault that they share", unhealthyPercent, p.name)}
	}
}

func (p *pool) consolidateAfter() v1alpha1.Duration {
	return p.NodePool.Spec.Disruption.ConsolidateAfter.Or("0s")
}

func (p *pool) unhealthyAfter() v1alpha1.Duration {
	return p.NodePool.Spec.Disruption.UnhealthyAfter.Or("30m")
}

func (p *Pool) expireAfter() v1alpha1.Duration {
	return p.NodePool.Spec.Template.Spec.ExpireAfter.Or("720h")
}

// policy says why the pool's settings never let a node go to save money.
func (p *pool) policy(node *candidate) Verdict {
	if node.needsReplacing() {
		return Verdict{v1alpha1.ReasonPolicy, fmt.Sprintf("NodePool %s is static, and keeps its replicas whatever runs on them", p.name)}
	}
	if p.consolidateAfter() == v1alpha1.Never {
		return Verdict{v1alpha1.ReasonPolicy, fmt.Sprintf("NodePool %s has consolidateAfter: Never", p.name)}
	}
	// As in Karpenter, pods that cost nothing to evict do not make a node busy.
	if p.NodePool.Spec.Disruption.ConsolidationPolicy == v1alpha1.ConsolidateWhenEmpty && node.burden > 0 {
		return Verdict{v1alpha1.ReasonPolicy, fmt.Sprintf("the node has pods, and NodePool %s has consolidationPolicy: WhenEmpty", p.name)}
	}
	return Verdict{}
}

// allowance returns how many more nodes like this one may leave. One that is down is counted already.
func (p *pool) allowance(reason v1alpha1.MoveReason, node *candidate) int {
	left := p.budgets.tightest(reason).cap - p.leaving
	if node.isReady {
		left -= p.down
	}
	return left
}

// awayWith counts the nodes that would be away once a node's move drains, with the moves that began before it.
func (p *pool) awayWith(node *candidate) int {
	away, own := p.draining, node.Claim.Spec.Move
	if node.isReady {
		away += p.down
	}
	for _, other := range p.nodes {
		if move := other.Claim.Spec.Move; move != nil && !other.Draining &&
			cmp.Or(move.StartTime.Compare(own.StartTime.Time), slices.Compare(move.NodeClaims, own.NodeClaims)) <= 0 {
			away++
		}
	}
	return away
}

func (p *pool) budgetVerdict(reason v1alpha1.MoveReason) Verdict {
	return first(p.invalidBudget(), p.budgets.tightest(reason).verdict(p.name))
}

// dueBudget names the budget that holds a node which is due to go.
func (p *pool) dueBudget(node *candidate) Verdict {
	if node.due == "" {
		return Verdict{}
	}
	return p.budgetVerdict(node.due)
}

func (p *pool) invalidBudget() Verdict {
	if p.budgets.invalid == nil {
		return Verdict{}
	}
	return Verdict{v1alpha1.ReasonInvalidBudget, fmt.Sprintf("a budget of NodePool %s cannot be read, and so lets no node leave: %s", p.name, p.budgets.invalid)}
}

// awaitsBudget reports whether to let a move end before the next begins. Several
// nodes repack better together than one at a time, as each place in the budget comes free.
func (d *decision) awaitsBudget(p *pool) bool {
	limit := p.budgets.tightest(v1alpha1.MoveUnderutilized).cap
	return limit-p.leaving-p.down < min(limit, maxMoveNodes/2) && !d.hasCome(p.lastMove.Add(stuckAfter))
}

func (p *pool) status() PoolStatus {
	return PoolStatus{Hold: first(p.hold, p.invalidBudget(), p.brake), Rolling: p.rolling, Roll: p.roll}
}

// isAnotherAutoscalers reports whether a node that Mortise did not launch may be
// taken away by someone else. Cluster Autoscaler does not mark its nodes, so while it runs any may be its.
func isAnotherAutoscalers(node *corev1.Node, hasClusterAutoscaler bool) bool {
	mark := cmp.Or(node.Labels[v1alpha1.LabelKarpenterNodePool], node.Labels["karpenter.sh/provisioner-name"], node.Labels["eks.amazonaws.com/compute-type"])
	return (mark != "" && mark != "hybrid") ||
		(hasClusterAutoscaler && node.Annotations[annotationScaleDownDisabled] != "true") ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasSuffix(t.Key, "ClusterAutoscaler") })
}

func isClusterAutoscaler(pod *corev1.Pod) bool {
	for i := range pod.Spec.Containers {
		if strings.Contains(pod.Spec.Containers[i].Image, "cluster-autoscaler") {
			return true
		}
	}
	return false
}
