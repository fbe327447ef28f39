package disruption

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/health"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

const (
	// abandonedAfter is how long past its deletion time a pod still counts. The drain waits as long.
	abandonedAfter = time.Minute
	// stuckAfter is how long a move may take before the next stops waiting for it.
	stuckAfter = 5 * time.Minute
	// volumeCost is how many ordinary pods a volume adds to the cost of an eviction.
	volumeCost = 2
	// unhealthyPercent is the share of a pool, rounded up, above which the fault is unlikely to be the nodes'.
	unhealthyPercent = 20

	labelComputeType = "eks.amazonaws.com/compute-type"
)

// Candidate is a node with what one decision has found out about it.
type Candidate struct {
	*snapshot.Node
	*facts
	memory *nodeMemory
	// pool is nil unless the node is ours and open.
	pool *pool
	// pods are those that a move would evict.
	pods []*corev1.Pod
	// isChanging is true while one of them is terminating.
	isChanging bool
	isReady    bool
	// isFaulty is true when it is not Ready, or reports another fault.
	isFaulty bool
	// isLongDown is false while a failed status check has made it due before it has been down for unhealthyAfter.
	isLongDown bool
	// protection is its data, or what its own annotations say. held keeps it while it rests after a dropped move.
	protection, held Verdict
	// hold stops even a move that is forced.
	hold Verdict
	// goesElsewhere is true when its pods are for nodes that Mortise neither has nor buys.
	goesElsewhere bool
	// guarded counts its pods by PodDisruptionBudget, if any pool's drains have a deadline.
	guarded map[*policyv1.PodDisruptionBudget]int32
	// isClosed is true when no moved pod may go here.
	isClosed bool
	// isChecked is true once neededPods has been asked of it for a saving, and isNeeded if that keeps it.
	isChecked, isNeeded bool
	// isChosen is true once this decision takes the node away.
	isChosen bool
	// movesWith are the nodes of the move that it is in, itself included.
	movesWith []*Candidate

	// due is the reason, other than money, for which it should go, and why says it in words.
	due v1alpha1.MoveReason
	why string
	// frozen names the budget that lets no node go for that reason. It is then the verdict, whatever else keeps the node.
	frozen Verdict
	// burden is what evicting its pods costs, counted in ordinary pods.
	burden float64
	// worth is what its pods would cost on a full node of the best type, and waste what it costs beyond that.
	worth, waste float64
	// covered is what commitments absorb of its list price, once an estimate has needed that.
	covered v1alpha1.Price
}

// facts is what follows from a node and its pods alone. A large cluster changes little between two decisions.
type facts struct {
	revision, edits int64
	// evictions is the cost of evicting its pods. stopping are those that are terminating.
	evictions float64
	stopping  []*corev1.Pod
	// marked are the pods whose workloads may be left alone.
	marked []*corev1.Pod
	// unusual are those that may be protected for what they are.
	unusual []*corev1.Pod
	// known is nil until an estimate has needed it.
	known *contents
	// hasReleased is true if a pod's handover has begun.
	hasReleased bool
	// data is what would be lost with the node, and drift how it differs from its pool.
	data  []string
	drift string
}

// Survey is what a feature's rule is shown of a decision in the making.
type Survey struct{ d *decision }

// Snapshot has seated pods on their nodes.
func (s Survey) Snapshot() *snapshot.Snapshot { return s.d.Snapshot }

// Nodes returns a pool's open nodes, the cheapest to empty first.
func (s Survey) Nodes(pool string) []*Candidate {
	return slices.SortedStableFunc(slices.Values(s.d.poolNamed(pool).nodes), func(a, b *Candidate) int {
		return cmp.Compare(a.burden, b.burden)
	})
}

// IsProtected reports whether a node could not go for a reason.
func (s Survey) IsProtected(node *Candidate, reason v1alpha1.MoveReason) bool {
	return !first(node.protection, s.d.protectedPods(node, reason)).IsNone()
}

// HasHeld reports whether a condition of some name, which holds now, has held in every decision for so long.
func (s Survey) HasHeld(condition string, length time.Duration) bool {
	return s.d.hasCome(s.Since(condition).Add(length))
}

// Since returns when such a condition began to hold.
func (s Survey) Since(condition string) time.Time {
	s.d.held[condition] = cmp.Or(s.d.since[condition], s.d.Now)
	return s.d.held[condition]
}

// LookAgainAt asks for a decision at a moment, unless that has passed or is zero.
func (s Survey) LookAgainAt(moment time.Time) { s.d.hasCome(moment) }

// IsDead reports whether a node has been down for its pool's unhealthyAfter.
func (s Survey) IsDead(node *Candidate) bool { return node.isDead() }

// WorkloadOf returns a pod's workload.
func (s Survey) WorkloadOf(pod *corev1.Pod) workloads.Workload {
	return s.d.Successors.Controllers.Of(pod)
}

// IsDue reports whether a node has a reason to go.
func (n *Candidate) IsDue() bool { return n.due != "" }

// MarkDue gives a node a reason to go, unless it has one.
func (n *Candidate) MarkDue(reason v1alpha1.MoveReason, why string) {
	if n.due == "" {
		n.due, n.why, n.isClosed = reason, why, true
	}
}

// isDead reports whether a node has been down for its pool's unhealthyAfter. Its pods serve nobody, so nothing protects them.
func (n *Candidate) isDead() bool {
	return !n.isReady && n.due == v1alpha1.MoveUnhealthy && n.isLongDown
}

func (d *decision) survey() {
	for i := range d.Pools {
		d.addPool(&d.Pools[i])
	}
	hasClusterAutoscaler := sync.OnceValue(d.hasClusterAutoscaler)
	d.untaintedArchitectures = sync.OnceValue(d.readArchitectures)
	volumes := sync.OnceValue(func() protection.LocalVolumes { return protection.IndexLocalVolumes(d.Volumes) })
	all := make([]Candidate, len(d.Nodes))
	d.candidates = make([]*Candidate, len(d.Nodes))
	for i := range d.Nodes {
		n, node := &d.Nodes[i], &all[i]
		isOpen := n.IsOpen()
		node.Node, node.isReady = n, !isOpen || snapshot.IsReady(n.Real)
		d.candidates[i], d.podCount = node, d.podCount+len(n.Info.GetPods())
		node.isClosed = n.Closed || !node.isReady || (n.Claim == nil && isAnotherAutoscalers(n.Info.Node(), hasClusterAutoscaler))
		if n.Claim != nil && isOpen {
			node.pool = d.poolNamed(n.Claim.Spec.NodePool)
			node.pool.nodes = append(node.pool.nodes, node)
			node.pool.noteShutdown(n)
		} else if n.Claim != nil && n.Real == nil && n.Leaving &&
			meta.IsStatusConditionTrue(n.Claim.Status.Conditions, v1alpha1.ConditionOpened) {
			departedFrom := d.poolNamed(n.Claim.Spec.NodePool)
			departedFrom.departed++
			departedFrom.noteShutdown(n)
			departedFrom.noteMove(n.Claim.Spec.Move)
		}
		d.recall(node, volumes)
	}
	for _, pool := range d.surveyed {
		pool.budgets = readBudgets(pool.NodePool.Spec.Disruption.Budgets, len(pool.nodes)+pool.departed, d.Now)
		d.result.Next = earlier(d.result.Next, pool.budgets.next)
		for _, node := range pool.nodes {
			d.surveyNode(node)
			node.hold, node.protection = d.holdOn(node), d.protectedNode(node)
		}
		d.surveyPool(pool)
	}
	for i := 0; !d.SavingsOnly && i < len(d.Rules); i++ {
		d.Rules[i](Survey{d})
	}
	if d.since = d.held; len(d.nodes) > len(d.Nodes) {
		maps.DeleteFunc(d.nodes, func(host snapshot.Host, _ *nodeMemory) bool { return d.At(host) == nil })
	}
	maps.DeleteFunc(d.pools, func(name string, _ *poolMemory) bool { return d.Pool(name) == nil })
}

func (d *decision) readArchitectures() sets.Set[string] {
	architectures := sets.Set[string]{}
	for node := range d.AllNodes {
		if object := node.Info.Node(); len(object.Spec.Taints) == 0 && !node.Leaving {
			architectures.Insert(object.Labels[corev1.LabelArchStable])
		}
	}
	return architectures
}

// recall gives any node, ours or not, its memory and its facts.
func (d *decision) recall(node *Candidate, volumes func() protection.LocalVolumes) {
	if node.memory = d.nodes[node.Host()]; node.memory == nil {
		if node.memory = (&nodeMemory{}); node.Claim != nil {
			node.memory.history = node.Claim.Status.History
		}
		if d.nodes == nil {
			d.nodes = map[snapshot.Host]*nodeMemory{}
		}
		d.nodes[node.Host()] = node.memory
	}
	if node.facts = &node.memory.facts; node.Revision == 0 || node.revision != node.Revision || node.edits != d.Version.Edits {
		*node.facts = facts{revision: node.Revision, edits: d.Version.Edits}
		for _, pod := range node.Pods {
			if node.evictions += evictionCost(pod); pod.DeletionTimestamp != nil {
				node.stopping = append(node.stopping, pod)
			}
			node.hasReleased = node.hasReleased || isOut(pod)
			if why, _ := handover.LeftAlone(pod, d.Now); why != "" {
				node.marked = append(node.marked, pod)
			}
			if node.pool != nil && !d.isUsual(pod) {
				node.unusual = append(node.unusual, pod)
			}
		}
		if node.pool != nil {
			node.data, node.drift = volumes().DataOn(node.Real, node.Pods), node.pool.driftOf(node)
		}
	}
	for _, pod := range node.marked {
		if why, until := handover.LeftAlone(pod, d.Now); why != "" && !d.hasCome(until) {
			d.leftAlone[workloads.NameOf(pod)] = why
		}
	}
}

func (d *decision) surveyNode(node *Candidate) {
	node.pods, node.burden = node.Pods, node.evictions
	for _, pod := range node.stopping {
		if d.hasCome(pod.DeletionTimestamp.Add(abandonedAfter)) {
			node.pods = slices.DeleteFunc(slices.Clone(node.pods), func(other *corev1.Pod) bool { return other == pod })
			node.burden -= evictionCost(pod)
		} else {
			node.isChanging = true
		}
	}
	if _, node.isFaulty = health.FaultOf(node.Real, 0); node.isFaulty {
		node.isClosed = true
	}
	node.held = d.resting(node)
	if d.guardedOn != nil {
		node.guarded = d.countByBudget(node.pods)
		for pdb := range node.guarded {
			d.guardedOn[pdb] = append(d.guardedOn[pdb], node)
		}
	}
	if d.SavingsOnly {
		return
	}
	order, why := d.orderFor(node)
	node.goesElsewhere = order == v1alpha1.MoveLeave
	node.due, node.why = d.dueReason(node, order, why)
	node.isClosed = node.isClosed || node.due != ""
	node.isLongDown = node.due == v1alpha1.MoveUnhealthy && !node.isReady && d.hasCome(health.DownSince(node.Real).Add(node.pool.tolerance))
	if life := node.pool.life; life > 0 {
		left := node.Claim.CreationTimestamp.Add(life).Sub(d.Now)
		// Its pods would be evicted at expiry anyway; a move only brings that forward.
		node.burden *= min(max(float64(left)/float64(life), 0.1), 1)
		// Nodes that were bought together expire together, give or take.
		node.isClosed = node.isClosed || left < min(life/10, time.Hour)
	}
}

// evictionCost weighs priority and deletion cost as Karpenter does, so that annotations written for it keep their effect.
func evictionCost(pod *corev1.Pod) float64 {
	cost := 1 + float64(corehelpers.PodPriority(pod))/(1<<25)
	// A volume must be detached and attached again, and what keeps data usually has more to do at its start.
	isClaimed := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }
	if slices.ContainsFunc(pod.Spec.Volumes, isClaimed) {
		cost += volumeCost
	}
	if written, isSet := pod.Annotations[corev1.PodDeletionCost]; isSet {
		// The API server refuses a value that does not parse.
		deletionCost, _ := strconv.ParseInt(written, 10, 32)
		cost += float64(deletionCost) / (1 << 27)
	}
	return min(max(cost, 0), 10)
}

// isAnotherAutoscalers reports whether a node that Mortise did not launch may be
// taken away by someone else. Cluster Autoscaler does not mark its nodes, so while it runs any may be its.
func isAnotherAutoscalers(node *corev1.Node, hasClusterAutoscaler func() bool) bool {
	mark := cmp.Or(node.Labels[v1alpha1.LabelKarpenterNodePool], node.Labels["karpenter.sh/provisioner-name"],
		node.Labels[labelComputeType])
	return (mark != "" && mark != "hybrid") ||
		(node.Annotations[protection.AnnotationScaleDownDisabled] != "true" && hasClusterAutoscaler()) ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasSuffix(t.Key, "ClusterAutoscaler") })
}

func (d *decision) hasClusterAutoscaler() bool {
	return slices.ContainsFunc(d.Nodes, func(n snapshot.Node) bool { return slices.ContainsFunc(n.Pods, isClusterAutoscaler) })
}

func isClusterAutoscaler(pod *corev1.Pod) bool {
	for i := range pod.Spec.Containers {
		if strings.Contains(pod.Spec.Containers[i].Image, "cluster-autoscaler") {
			return true
		}
	}
	return false
}
