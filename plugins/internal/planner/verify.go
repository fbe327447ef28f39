package planner

import (
	"maps"
	"slices"
	"sync"

	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
)

// checker runs the filters for the pods of one class, while no other pod is placed.
// It leaves out the spread, which recheck judges once all nodes are there.
type checker struct {
	*run
	class *class
	cycle *filters.Cycle
	// readied is the pod that the plugins which tell replicas apart have last seen.
	readied *pendingPod
}

const allButSpread = ^filters.Spread

// accepts returns nil if the filters let a pod onto a node. It gives the pod a verdict if no node could do.
func (k *checker) accepts(d *pendingPod, n fwk.NodeInfo) *fwk.Status {
	status := k.ready(d)
	if status != nil {
		d.verdict = k.verdictOn(d.pod, status)
		return status
	}
	if status = k.cycle.Filter(k.ctx, allButSpread, n); status == nil && len(k.class.volumes.claims) > 0 {
		if _, status = k.matchReadyVolumes(d.pod, n.Node()); status == nil {
			status = k.checkCapacity(d.pod, n)
		}
	}
	if status != nil && !status.IsRejected() {
		d.verdict = k.verdictOn(d.pod, status)
	}
	return status
}

func (k *checker) ready(d *pendingPod) *fwk.Status {
	var perPod filters.Kind
	if k.filters.Has(filters.Users) {
		perPod |= filters.Users
	}
	if k.class.volumes.key != "" {
		perPod |= filters.Volumes
	}
	if k.cycle == nil {
		cycle := k.filters.Begin()
		if status := cycle.PreFilter(k.ctx, allButSpread&^perPod, k.class.pod, k.affinityView(k.class)); status != nil {
			return status
		}
		k.cycle = cycle
	}
	if perPod == 0 || k.readied == d {
		return nil
	}
	status := k.cycle.PreFilter(k.ctx, perPod, d.pod, k.Nodes())
	if k.readied = d; status != nil {
		k.readied = nil
	}
	return status
}

// commit places a pod on a node that accepts has just passed.
func (k *checker) commit(d *pendingPod, n *node) {
	if len(k.class.volumes.claims) > 0 {
		chosen, _ := k.matchReadyVolumes(d.pod, n.base.Node())
		maps.Copy(k.takenVolumes, chosen)
		k.capacity().Take(d.pod, n.base.Node())
	}
	k.place(d, n)
	if k.cycle.Added(k.ctx, filters.Affinity, d, n.info) != nil {
		// The next pod starts a cycle of its own.
		k.cycle, k.readied = nil, nil
	}
}

// affinityView returns the nodes and pods that InterPodAffinity could count for a class.
func (r *run) affinityView(c *class) []fwk.NodeInfo {
	var onNodes []podOnNode
	for _, u := range c.required {
		if u.rule.kind != spread {
			onNodes = append(onNodes, r.countedPods(u.rule)...)
		}
	}
	for _, rule := range c.countedBy {
		onNodes = append(onNodes, r.guardingPods(rule)...)
	}
	return partialNodes(onNodes)
}

// spreadView returns the nodes and pods that PodTopologySpread could count for
// a class. One empty domain says as much as all of them.
func (r *run) spreadView(c *class) []fwk.NodeInfo {
	var onNodes []podOnNode
	for _, u := range c.required {
		if u.rule.kind != spread {
			continue
		}
		scope, occupied := u.rule.scope, map[string]bool{}
		for _, counted := range r.countedPods(u.rule) {
			if !scope.hides(counted.node) {
				onNodes = append(onNodes, counted)
				occupied[scope.domainOf(counted.node)] = true
			}
		}
		domains := scope.present(r)
		if at := slices.IndexFunc(domains, func(d domainNode) bool { return !occupied[d.domain] }); at >= 0 {
			onNodes = append(onNodes, podOnNode{node: domains[at].node})
		}
	}
	return partialNodes(onNodes)
}

// verify places the booked pods that the filters accept, and learns from those that they refuse.
func (r *run) verify(bookings map[*class][]booking) {
	for _, c := range r.classes {
		r.ration(c, bookings[c])
		checker := &checker{run: r, class: c}
		for _, b := range bookings[c] {
			if r.ctx.Err() != nil {
				return
			}
			accepted := 0
			var last *fwk.Status
			var refused *pendingPod
			for _, d := range b.pods {
				status := checker.accepts(d, b.node.info)
				if status == nil {
					checker.commit(d, b.node)
					accepted++
				}
				if b.node.shrunk = b.node.shrunk || status != nil; d.verdict == nil {
					refused, last = d, status
				}
			}
			if last != nil {
				checker.learn(refused, b.node, accepted, last)
			}
		}
	}
}

// ration sets the quota of a class with a spread, if only some of its promises were kept.
func (r *run) ration(c *class, bookings []booking) {
	booked := 0
	for _, b := range bookings {
		booked += len(b.pods)
	}
	if c.quota == 0 && booked > 0 && booked < c.promises && c.spreads(overZones) {
		c.quota, r.learned = booked, true
	}
}

// learn turns a refusal that the hints did not foresee into a hint.
func (k *checker) learn(d *pendingPod, n *node, accepted int, status *fwk.Status) {
	c := k.class
	c.refusal = status
	if k.filters.KindOf(status) == filters.Affinity {
		// A pod that it must be near got no node, which the next round's counts will show.
		return
	}
	// The cause is either the node's other pods, or something that would keep the pod off an empty node too.
	crowded := k.accepts(d, n.base) == nil
	switch {
	case crowded && accepted > 0:
		if c.perNode == 0 || accepted < c.perNode {
			c.perNode, k.learned = accepted, true
		}
	case crowded && k.filters.KindOf(status) == filters.Devices:
		// The next round buys for all such pods together. Kept apart, each could get a whole GPU node.
	case crowded && !c.apart:
		c.apart, k.learned = true, true
	default:
		// The option passed while the plan was empty, so the cause lies in the plan, and likely holds for the whole zone.
		k.strike(c, n.option.Options.And(k.inZone(n.option.Offering.Zone)))
	}
}

// recheck judges the plan as a final state, with all its nodes and pods, and withdraws the pods that do not stand.
// A spread that holds then can be reached whichever pod is bound first.
func (r *run) recheck() {
	r.dropEmpty()
	for changed := true; changed && r.ctx.Err() == nil; {
		changed = false
		for _, c := range r.classes {
			if c.placed > 0 && c.requires(spread) && r.recheckClass(c, filters.Spread, r.spreadView(c)) {
				changed = true
			}
			if c.placed > 0 && c.requires(podAffinity) && r.recheckClass(c, filters.Affinity, r.affinityView(c)) {
				changed = true
			}
		}
		r.dropEmpty()
	}
	r.account()
	settled := sync.OnceValue(r.settledScopes)
	for _, n := range r.planned() {
		if n.shrunk {
			r.shrink(n, settled())
		}
	}
}

func (c *class) requires(kind ruleKind) bool {
	return slices.ContainsFunc(c.required, func(u *use) bool { return u.rule.kind == kind })
}

// recheckClass asks of each node whether a pod of the class could have been the last to join it,
// and reports whether it withdrew any.
func (r *run) recheckClass(c *class, kind filters.Kind, view []fwk.NodeInfo) bool {
	cycle := r.filters.Begin()
	failure := cycle.PreFilter(r.ctx, kind, c.pod, view)
	passed, withdrew := map[*node]bool{}, map[*node]bool{}
	for _, d := range slices.Backward(c.pods) {
		n := d.node
		if n == nil || passed[n] {
			continue
		}
		status := failure
		if status == nil {
			status = cycle.Removed(r.ctx, kind, d, n.info)
		}
		if status == nil {
			status = cycle.Filter(r.ctx, kind, withoutPod(n, d, kind))
		}
		if status == nil {
			status = cycle.Added(r.ctx, kind, d, n.info)
		}
		if status == nil {
			passed[n] = true
			continue
		}
		r.withdraw(d)
		c.refusal, withdrew[n], r.withdrew = status, true, true
	}
	for n := range withdrew {
		r.rebuild(n)
	}
	if len(withdrew) > 0 && !c.expectsNewNodes && c.spreads(overNodes) {
		c.expectsNewNodes, r.learned = true, true
	}
	return len(withdrew) > 0
}

// withoutPod returns a node as it is before a pod joins. The spread filter does not look at its pods.
func withoutPod(n *node, d *pendingPod, kind filters.Kind) fwk.NodeInfo {
	if kind == filters.Spread {
		return n.info
	}
	return &partialNode{n.info, slices.DeleteFunc(slices.Clone(n.info.GetPods()), func(p fwk.PodInfo) bool {
		other, planned := p.(*pendingPod)
		return planned && (other == d || other.node == nil)
	})}
}
