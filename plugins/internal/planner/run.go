package planner

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// run is the making of one plan.
type run struct {
	*Planner
	ctx context.Context

	// pools are in order of name, like the market's.
	pools []snapshot.Pool
	// market is the planner's, but in a plan without pools.
	market     *options.Market
	precedence snapshot.Precedence
	// probesAtAnySize is the snapshot's.
	probesAtAnySize bool
	budgets
	dimensions options.Dimensions
	rooms      *options.Rooms
	allocator  *devices.Allocator
	clusterState

	classes []*class
	rules   []*rule
	scopes  map[string]*scope
	// counters number what the packer counts on each node.
	counters map[string]int

	// byPriority buys for each priority before the next, at a cost in packing.
	byPriority bool
	// sparesLimits packs as if there were no credits, since the types that they pay for may take more of a limit.
	sparesLimits bool
	// takesTurns lets one class with a spread be promised nodes in a round. When budgets cannot serve all the promises
	// of several classes, the packer may keep only those that depended on the others.
	takesTurns bool
	// learned is set when the filters have shown the packer's hints to be wrong.
	learned bool
	iteration
}

// iteration is the state of one pass over the pods without a node.
type iteration struct {
	// parts are the pods that have been promised a new node.
	parts []*part
	// promised is the CPU of those parts by zone.
	promised map[string]int64
	// ruledOut is set when some options have been struck for a class, so that another round may do better.
	ruledOut bool
	// withdrew is set when a promise that was kept has not stood.
	withdrew bool
	// spare is memory for a nodeQueue, and lent that of the latest one.
	spare, lent []nodeSlack
	sparePeers  []peer
}

const (
	// maxAttempts bounds the fresh starts that a plan makes after learning something.
	maxAttempts = 4
	maxRounds   = 32
)

// prepare begins a run. usedByOthers is what pools that the cluster leaves out take from the shared limits.
func (p *Planner) prepare(
	ctx context.Context, cluster snapshot.Snapshot, pods []*corev1.Pod, usedByOthers corev1.ResourceList,
) *run {
	r := &run{Planner: p, ctx: ctx, precedence: cluster.Precedence, scopes: map[string]*scope{}, counters: map[string]int{}}
	r.probesAtAnySize = cluster.ProbesAtAnySize
	r.pools = slices.SortedFunc(slices.Values(cluster.Pools), func(a, b snapshot.Pool) int {
		return cmp.Compare(a.NodePool.Name, b.NodePool.Name)
	})
	p.daemons = p.daemons.Update(cluster.Daemons)
	p.filters.Show(r)
	r.enterNodes(cluster.Nodes, pods)
	r.blockSpot()
	r.classify(pods, r.readClaims(cluster.Devices, pods))
	r.openMarket()
	if p.filters.Has(filters.Users) {
		r.splitByVerdict()
	}
	r.measure()
	r.readBudgets(usedByOthers)
	r.readCredits(cluster.Unused())
	r.readRules()
	r.narrow()
	r.orderClasses()
	return r
}

// settle plans, and starts afresh while that teaches it something.
func (r *run) settle() Result {
	for _, c := range r.classes {
		c.quota = 0
	}
	for attempt, finished := 1, false; !finished; attempt++ {
		finished = r.attempt(attempt == maxAttempts)
	}
	if r.ctx.Err() != nil {
		return Result{}
	}
	return r.result()
}

// attempt places pods from a fresh start. Unless it is the last, it gives up when it learns something.
func (r *run) attempt(last bool) (finished bool) {
	r.reset()
	levels := r.priorities()
	if !r.byPriority {
		levels = levels[:1]
	}
	for _, lowest := range slices.Backward(levels) {
		if !r.rounds(lowest, last) {
			return false
		}
	}
	r.account()
	return true
}

// rounds places the pods from some priority up, until a round gets no further.
func (r *run) rounds(lowest int32, last bool) (finished bool) {
	for range maxRounds {
		before := r.waiting()
		if before == 0 || r.ctx.Err() != nil {
			break
		}
		r.iteration, r.learned = iteration{promised: map[string]int64{}}, false
		r.account()
		r.countRules()
		for _, c := range r.classes {
			c.promises = 0
			if c.priority >= lowest && !c.isAside && r.ctx.Err() == nil {
				r.assign(c)
			}
		}
		r.verify(r.buy())
		r.recheck()
		if r.learned && !last {
			return false
		}
		if r.waiting() >= before && !r.ruledOut && !r.learned {
			if !r.withdrew || r.takesTurns {
				break
			}
			r.takesTurns = true
		}
	}
	return true
}

func (r *run) reset() {
	r.resetNodes()
	r.takesTurns = false
	for _, c := range r.classes {
		c.placed, c.struck, c.refusal = 0, nil, nil
		for _, d := range c.pods {
			d.node, d.verdict, d.promised = nil, nil, false
		}
	}
}

func (r *run) waiting() int {
	waiting := 0
	for _, c := range r.classes {
		if c.isShort() {
			waiting += len(c.pods) - c.placed
		}
	}
	return waiting
}

func (r *run) result() Result {
	var result Result
	r.listOfferings(&result)
	for _, n := range r.existing() {
		if len(n.pods) > 0 {
			result.Placements = append(result.Placements, Placement{Node: n.name(), Pods: originals(n.pods)})
		}
	}
	explainer := explainer{run: r, known: map[string]*verdict{}, countOnce: sync.OnceFunc(r.countRules)}
	for _, c := range r.classes {
		var shared *verdict
		for _, d := range c.pods {
			if d.node != nil {
				if d.relaxed {
					result.Relaxed = append(result.Relaxed, d.original)
				}
				continue
			}
			v := cmp.Or(d.verdict, c.verdict, shared)
			if v == nil {
				if v = explainer.explain(d); len(c.volumes.claims) == 0 {
					shared = v
				}
			}
			result.Unplaced = append(result.Unplaced, Unplaced{Pod: d.original, Reason: v.reason, Message: v.message})
		}
	}
	return result
}

func originals(pods []*pendingPod) []*corev1.Pod {
	list := make([]*corev1.Pod, len(pods))
	for i, d := range pods {
		list[i] = d.original
	}
	return list
}

// measure chooses the dimensions that the demand needs, and measures the classes and the options.
func (r *run) measure() {
	core := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}
	others, drivers := sets.New[corev1.ResourceName](), sets.New[string]()
	for _, c := range r.classes {
		for name, amount := range c.requests {
			if amount > 0 && !r.profile.ignores(name) && !slices.Contains(core, name) {
				others.Insert(name)
			}
		}
		for driver := range c.volumes.attachments {
			drivers.Insert(driver)
		}
	}
	r.dimensions = options.Dimensions{Resources: append(core, sets.List(others)...), Drivers: sets.List(drivers)}
	r.rooms = r.market.Rooms(r.dimensions, r.reportedVolumeLimits())
	for _, c := range r.classes {
		c.size = make(packing.Vector, 0, r.dimensions.Len())
		for _, name := range r.dimensions.Resources {
			c.size = append(c.size, c.requests[name])
		}
		for _, driver := range r.dimensions.Drivers {
			c.size = append(c.size, c.volumes.attachments[driver])
		}
	}
}

// openMarket lists what the pools could buy, with the labels that matter to these pods.
func (r *run) openMarket() {
	// maxOptions bounds the work for a pool whose labels can be chosen in many ways.
	const maxOptions, minVariants = 200_000, 16
	interest := r.interest()
	sources := make([]options.PoolListing, len(r.pools))
	r.truncated = make([]bool, len(r.pools))
	for i, pool := range r.pools {
		variants, whole := nodepool.Variants(pool.NodePool, interest, minVariants)
		if !whole {
			offerings := 0
			for range nodepool.Admitted(pool.NodePool, pool.InstanceTypes) {
				offerings++
			}
			variants, whole = nodepool.Variants(pool.NodePool, interest, max(minVariants, maxOptions/max(1, offerings)))
		}
		sources[i] = options.PoolListing{NodePool: pool.NodePool, InstanceTypes: pool.InstanceTypes, Variants: variants}
		sources[i].Closed, r.truncated[i] = pool.NotReady != "" || pool.HasFixedSize(), !whole
	}
	if r.market = r.Planner.market; !r.market.Serves(sources, r.daemons) {
		r.market = options.New(sources, r.daemons)
	}
	// A plan without pools leaves the kept market alone.
	if len(sources) > 0 {
		r.Planner.market = r.market
	}
}

func (r *run) interest() *nodepool.Interest {
	interest, topologyKeys := &nodepool.Interest{Everything: r.filters.Has(filters.Users)}, sets.New[string]()
	for _, c := range r.classes {
		for _, test := range r.labelTests(c) {
			interest.In(test)
		}
		for _, preferred := range r.preferredNodeTerms(c.pod) {
			for _, test := range preferred.Preference.MatchExpressions {
				interest.In(test)
			}
		}
		for _, constraint := range r.spreadConstraints(c.pod) {
			topologyKeys.Insert(constraint.TopologyKey)
		}
		for _, term := range podAffinityTerms(c.pod.Spec.Affinity) {
			topologyKeys.Insert(term.TopologyKey)
		}
	}
	for term := range r.boundAntiAffinity {
		topologyKeys.Insert(term.TopologyKey)
	}
	for key := range topologyKeys {
		interest.InAll(key)
		if key == corev1.LabelHostname || nodepool.IsDecidedByEC2(key) || len(r.pools) == 0 {
			continue
		}
		// A pool that may give any value can add to the domains that exist.
		for _, n := range r.existing() {
			if value, ok := n.base.Node().Labels[key]; ok {
				interest.In(corev1.NodeSelectorRequirement{Key: key, Values: []string{value}})
			}
		}
	}
	return interest
}

// verdict is why a pod gets no node.
type verdict struct {
	reason, message string
}
