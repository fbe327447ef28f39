package planner

import (
	"slices"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// search finds places for the pods of one class under one choice of preferences.
// A place is a node that exists or is planned, or else the promise of a new one.
type search struct {
	*run
	class   *class
	checker *checker
	uses    []*use
	// seeds and floors go with uses.
	seeds  [][]string
	floors []int
	// seeded is set if a domain counts for a spread as soon as a node could be bought in it.
	seeded  bool
	relaxed bool

	// wanted are the options that suit the class and its preferences, and offered those that can be bought.
	wanted, offered options.Set
	// reachable are the options that could be bought for one pod, preferences aside.
	reachable options.Set
	shares    []packing.Share
	sites     []*site
	nodes     *nodeQueue
	hosts     []*part
	// together is set while only a node with room for the whole class will do.
	together bool
}

// destination is where a pod can go: to a node, or to a new node at a site, beside a host if it needs one.
type destination struct {
	node *node
	site *site
	host *part
}

func (s destination) found() bool { return s.node != nil || s.site != nil }

// assign places or promises as many of a class's waiting pods as it can.
func (r *run) assign(c *class) {
	if c.verdict != nil || c.placed == len(c.pods) || r.takesTurns && len(r.parts) > 0 && c.requires(spread) {
		return
	}
	r.spare = r.lent
	checker := &checker{run: r, class: c}
	preferences := c.preferences
	if c.careless {
		preferences = nil
	}
	s := r.newSearch(checker, preferences, true)
	for _, d := range c.pods {
		if c.quota > 0 && c.promises == c.quota {
			return
		}
		if !d.waits() {
			continue
		}
		to := s.find(d)
		if !to.found() && d.waits() {
			s, to = s.relax(d, preferences)
		}
		if to.found() {
			s.take(d, to)
		} else if d.waits() {
			return
		}
	}
}

// relax returns the search that keeps the most of the strongest preferences and still finds the pod a place.
func (s *search) relax(d *pendingPod, preferences []*use) (*search, destination) {
	hasSpread := slices.ContainsFunc(s.class.required, func(u *use) bool { return u.rule.kind == spread })
	for _, seeded := range []bool{true, false} {
		if seeded && len(preferences) == 0 || !seeded && !hasSpread {
			continue
		}
		best := s.newSearch(s.checker, nil, seeded)
		to := best.find(d)
		if !to.found() {
			continue
		}
		var kept []*use
		for _, preference := range preferences {
			stricter := s.newSearch(s.checker, append(slices.Clip(kept), preference), seeded)
			if other := stricter.find(d); other.found() {
				best, to, kept = stricter, other, append(kept, preference)
			}
		}
		return best, to
	}
	return s, destination{}
}

func (r *run) newSearch(checker *checker, preferences []*use, seeded bool) *search {
	c := checker.class
	s := &search{run: r, class: c, checker: checker, seeded: seeded, uses: slices.Concat(c.required, preferences)}
	s.relaxed = len(preferences) < len(c.preferences)
	s.seeds, s.floors = make([][]string, len(s.uses)), make([]int, len(s.uses))
	s.wanted = c.allowed.Without(c.struck)
	s.reachable = s.wanted.And(r.buyable(c.blocks)).And(r.rooms.Holding(c.size))
	for i, u := range s.uses {
		switch {
		case u.rule == nil:
			s.wanted = s.wanted.And(u.options)
		case u.rule.kind == podAntiAffinity:
			s.wanted = s.wanted.Without(u.rule.countsDaemons)
		case s.isMetByDaemons(u):
			s.wanted = s.wanted.And(u.rule.countsDaemons)
		case u.rule.kind == spread && (seeded || u.weight > 0) && (!u.rule.scope.perNode() || c.expectsNewNodes):
			for _, cell := range u.rule.scope.marketCells(r) {
				if cell.domain != nowhere && cell.options.Meets(s.reachable) {
					s.seeds[i] = append(s.seeds[i], cell.domain)
				}
			}
		}
	}
	s.offered = s.wanted.And(r.buyable(c.blocks))
	s.sites = r.sites(c, s.offered)
	s.together = len(c.pods) > 1 &&
		slices.ContainsFunc(s.uses, func(u *use) bool { return u.rule != nil && u.rule.scope.perNode() && u.starts() })
	return s
}

// isMetByDaemons reports whether new nodes can bring along the pods that an affinity asks for.
func (s *search) isMetByDaemons(u *use) bool {
	return u.rule.kind == podAffinity && u.rule.countsDaemons.Meets(s.reachable)
}

func (s *search) find(d *pendingPod) destination {
	for i, u := range s.uses {
		if u.rule == nil || u.rule.kind != spread {
			continue
		}
		floor := u.floor(s.seeds[i])
		if floor != s.floors[i] && u.rule.scope.perNode() {
			// Nodes that were passed over may now do.
			s.nodes = nil
		}
		s.floors[i] = floor
	}
	if n := s.findNode(d); n != nil {
		return destination{node: n}
	}
	if !d.waits() {
		return destination{}
	}
	to := s.findSite()
	if !to.found() && s.together {
		s.together, s.nodes = false, nil
		return s.find(d)
	}
	return to
}

// allowsDomains reports whether the rules let a pod into some domains, which go with the class's zonal rules.
func (s *search) allowsDomains(domains []string, isNew bool) bool {
	for at, rule := range s.class.zonal {
		if domains[at] != nowhere && rule.guarded[domains[at]] && slices.Contains(s.class.countedBy, rule) {
			return false
		}
		for i, u := range s.uses {
			if u.rule != rule || u.allows(domains[at], s.floors[i]) {
				continue
			}
			if !isNew || domains[at] == nowhere || !s.isMetByDaemons(u) {
				return false
			}
		}
	}
	return true
}

// take puts a pod at a destination, and counts it there.
func (s *search) take(d *pendingPod, to destination) {
	d.relaxed = s.relaxed
	var domainOf func(*rule) string
	if n := to.node; n != nil {
		if s.checker.commit(d, n); n.given == nil {
			n.options = n.options.And(s.optionsLike(n))
		}
		domainOf = func(rule *rule) string { return rule.scope.domainOf(n) }
	} else {
		s.promise(d, to)
		domainOf = func(rule *rule) string {
			if at := slices.Index(s.class.zonal, rule); at >= 0 {
				return to.site.domains[at]
			}
			return nowhere
		}
	}
	for _, rule := range s.class.countedBy {
		if rule.count(domainOf(rule)); to.node == nil && rule.scope.perNode() {
			rule.total++
		}
	}
	for _, u := range s.class.required {
		if u.rule.kind == podAntiAffinity {
			u.rule.guarded[domainOf(u.rule)] = true
		}
	}
	s.together = false
}

// optionsLike returns the options that would serve the class just as a planned node does.
func (s *search) optionsLike(n *node) options.Set {
	like := s.wanted.Without(s.blocked(s.class.blocks))
	for _, rule := range s.class.zonal {
		like = like.And(rule.scope.optionsIn(s.run, rule.scope.domainOf(n)))
	}
	return like
}
