package planner

import (
	"slices"
	"strings"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// nodeQueue offers a search the nodes that have room, tightest first.
type nodeQueue struct {
	unseen *packing.Heap[nodeSlack]
	// lanes hold the nodes that have been seen, by their domains, since a spread opens and shuts whole domains.
	lanes  []*lane
	byName map[string]*lane
}

type nodeSlack struct {
	// at is the node's place among the plan's nodes.
	at    int
	slack int64
}

func (c nodeSlack) before(other nodeSlack) bool {
	return c.slack < other.slack || c.slack == other.slack && c.at < other.at
}

type lane struct {
	domains []string
	nodes   []nodeSlack
}

func (s *search) newNodeQueue() *nodeQueue {
	size := s.class.size
	if s.together {
		size = make(packing.Vector, len(size))
		size.Add(s.class.size, min(len(s.class.pods)-s.class.placed, maxTogether))
	}
	// Most classes need one queue, whose memory the next class takes over.
	candidates := s.spare[:0]
	nodes := s.run.nodes
	if s.class.wantsNewNodes && len(s.sites) > 0 {
		nodes = s.planned()
	}
	for _, n := range nodes {
		if n.hasRoom(size) && n.isOpen() && (n.given == nil || !s.class.barred.Has(n.at)) {
			candidates = append(candidates, nodeSlack{n.at, bulk(n.free)})
		}
	}
	s.spare, s.lent = nil, candidates
	return &nodeQueue{unseen: packing.NewHeap(candidates, nodeSlack.before), byName: map[string]*lane{}}
}

// maxTogether is more pods than any node holds, and keeps their sum from overflowing for any pod that fits one.
const maxTogether = 1 << 12

// findNode returns the tightest node that the rules and the filters let a pod onto, or nil.
func (s *search) findNode(d *pendingPod) *node {
	if s.nodes == nil {
		s.nodes = s.newNodeQueue()
	}
	q := s.nodes
	for d.waits() {
		var best *lane
		for _, l := range q.lanes {
			if len(l.nodes) > 0 && (best == nil || l.nodes[0].before(best.nodes[0])) && s.allowsDomains(l.domains, false) {
				best = l
			}
		}
		switch {
		case best != nil && s.takes(s.run.nodes[best.nodes[0].at], d):
			return s.run.nodes[best.nodes[0].at]
		case best != nil:
			best.nodes = best.nodes[1:]
		case q.unseen.Len() > 0:
			s.enqueue(q.unseen.Pop())
		default:
			return nil
		}
	}
	return nil
}

func (s *search) enqueue(c nodeSlack) {
	domains := make([]string, len(s.class.zonal))
	for i, rule := range s.class.zonal {
		domains[i] = rule.scope.domainOf(s.run.nodes[c.at])
	}
	name := strings.Join(domains, ",")
	l := s.nodes.byName[name]
	if l == nil {
		l = &lane{domains: domains}
		s.nodes.byName[name], s.nodes.lanes = l, append(s.nodes.lanes, l)
	}
	l.nodes = append(l.nodes, c)
}

func (s *search) takes(n *node, d *pendingPod) bool {
	if !n.hasRoom(s.class.size) || s.isKeptOff(d, n) || s.isHeldOff(s.class, n) ||
		n.given != nil && s.precedence.KeepsOff(d.pod, n.name()) {
		return false
	}
	for i, u := range s.uses {
		if u.rule == nil && !u.nodes.Match(n.base.Node()) ||
			u.rule != nil && u.rule.scope.perNode() && !u.allows(u.rule.scope.domainOf(n), s.floors[i]) {
			return false
		}
	}
	if n.given == nil {
		if like := s.optionsLike(n); !like.Has(n.option) || needsPeers(n.option) && !n.peers.Within(like) {
			return false
		}
	}
	if s.crowds(n) {
		return false
	}
	status := s.checker.accepts(d, n.info)
	if status != nil && n.given != nil && s.filters.KindOf(status) == filters.Fixed {
		s.class.barred.Add(n.at)
	}
	return status == nil
}

// crowds reports whether one more pod of the class would break the spread over nodes of a pod that the plan has put on a node.
func (s *search) crowds(n *node) bool {
	for _, rule := range s.class.countedBy {
		if rule.kind != spread || !rule.scope.perNode() {
			continue
		}
		for _, d := range n.pods {
			if d.class != s.class && slices.ContainsFunc(d.class.required, func(u *use) bool {
				return u.rule == rule && rule.counts[rule.scope.domainOf(n)]+1-u.floor(nil) > u.most
			}) {
				return true
			}
		}
	}
	return false
}
