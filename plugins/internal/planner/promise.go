package planner

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
)

// site is options that are in the same domain for each of a class's zonal rules.
type site struct {
	options options.Set
	domains []string

	// zone is set if all the options are in one.
	zone string
	// standing and cost are those of the option that would be tried first.
	standing, cost int64
	part           *part
}

// part is units that have been promised a new node, all alike to the packer. A
// unit is one pod, or pods whose affinity ties them to one node.
type part struct {
	units   [][]*pendingPod
	options options.Set
	size    packing.Vector
	shares  []packing.Share

	// tier is the options now being tried, and fitted is set once it has only those that hold a unit.
	tier   options.Set
	fitted bool
}

func (p *part) lead() *class { return p.units[0][0].class }

// sites divides the options by domain, leaving out the domains in which none has room for a pod of the class.
func (r *run) sites(c *class, among options.Set) []*site {
	fitting := r.rooms.Holding(c.size)
	if !among.Meets(fitting) {
		return nil
	}
	sites := []*site{{options: among}}
	for _, rule := range c.zonal {
		var divided []*site
		for _, whole := range sites {
			for _, cell := range rule.scope.marketCells(r) {
				if both := whole.options.And(cell.options); both.Meets(fitting) {
					divided = append(divided, &site{options: both, domains: append(slices.Clip(whole.domains), cell.domain)})
				}
			}
		}
		sites = divided
	}
	return sites
}

func (s *search) appraise(at *site) {
	tier := s.bestTier(s.class.pod, at.options, s.class.size)
	first := tier.And(s.rooms.Holding(s.class.size)).Cheapest()
	at.standing, at.cost = int64(standingOf(s.pools[first.Pool].NodePool, s.class.pod)), int64(first.Cost())
	if s.isConfinedToOneZone(at.options) {
		at.zone = first.Offering.Zone
	}
}

// findSite returns the best site that the rules allow.
func (s *search) findSite() destination {
	if len(s.sites) == 0 {
		return destination{}
	}
	if s.shares == nil {
		s.shares = s.sharesOf()
		for _, at := range s.sites {
			s.appraise(at)
		}
	}
	var allowed []*site
	for _, at := range s.sites {
		if s.allowsDomains(at.domains, true) {
			allowed = append(allowed, at)
		}
	}
	if slices.ContainsFunc(s.uses, s.needsHost) {
		return s.findHost(allowed)
	}
	var best *site
	var bestRank siteRank
	for _, at := range allowed {
		if len(allowed) == 1 {
			return destination{site: at}
		}
		if rank := s.rank(at); best == nil || slices.Compare(rank[:], bestRank[:]) < 0 {
			best, bestRank = at, rank
		}
	}
	return destination{site: best}
}

// siteRank is lower for a better site.
type siteRank [7]int64

func (s *search) rank(at *site) siteRank {
	// Pods gather in zones that already need a node, until those have enough to fill a large one.
	const largeNodeMilliCPU = 64_000
	var stranded, crowding, unused int64
	for i, rule := range s.class.zonal {
		domain := at.domains[i]
		count := rule.counts[domain]
		own := slices.IndexFunc(s.uses, func(u *use) bool { return u.rule == rule })
		switch {
		case rule.kind == podAffinity && count == 0:
			stranded += s.followersShutOut(rule, domain)
		case rule.kind == spread && own >= 0:
			crowding += int64(count / s.uses[own].most)
		case rule.kind == notAllIn && count == 0 && len(rule.counts) >= 2:
			crowding += packing.Unlimited
		case rule.kind == podAntiAffinity && !slices.Contains(rule.users, s.class):
			// Each domain that these pods enter is lost to those that avoid them.
			crowding += int64(1 - min(count, 1))
		case rule.kind == podAntiAffinity && !slices.Contains(s.class.countedBy, rule):
			if !rule.guarded[domain] {
				crowding++
			}
		case rule.kind != podAffinity:
			crowding += int64(count)
		}
	}
	promised := s.promised[at.zone]
	if promised == 0 {
		unused = 1
	}
	return siteRank{stranded, crowding, -at.standing, at.cost, promised / largeNodeMilliCPU, unused, int64(s.nodesIn(at.zone))}
}

// followersShutOut counts the classes with affinity for a rule's pods that could get no node in a domain.
func (s *search) followersShutOut(rule *rule, domain string) int64 {
	var shutOut int64
	within := rule.scope.optionsIn(s.run, domain)
	for _, follower := range rule.users {
		buyable := within.And(follower.allowed).And(s.buyable(follower.blocks))
		if follower.verdict == nil && !buyable.Meets(s.rooms.Holding(follower.size)) {
			shutOut++
		}
	}
	return shutOut
}

// nodesIn counts the snapshot's nodes in a zone.
func (r *run) nodesIn(zone string) int {
	if r.nodesByZone == nil {
		r.nodesByZone = map[string]int{}
		for _, n := range r.existing() {
			r.nodesByZone[n.base.Node().Labels[corev1.LabelTopologyZone]]++
		}
	}
	return r.nodesByZone[zone]
}

// sharesOf tells the packer what limits the class's pods on one node.
func (s *search) sharesOf() []packing.Share {
	shares := []packing.Share{}
	share := func(counter int) *packing.Share {
		at := slices.IndexFunc(shares, func(s packing.Share) bool { return s.Counter == counter })
		if at < 0 {
			at, shares = len(shares), append(shares, packing.Share{Counter: counter, Ceiling: packing.Unlimited})
		}
		return &shares[at]
	}
	for _, rule := range s.class.countedBy {
		if rule.scope.perNode() && rule.kind != podAffinity && len(rule.users) > 0 {
			share(rule.id).Adds = 1
		}
	}
	for _, u := range s.uses {
		if u.rule == nil || !u.rule.scope.perNode() || u.rule.kind == podAffinity {
			continue
		}
		own := share(u.rule.id)
		if u.rule.kind == podAntiAffinity {
			own.Ceiling = own.Adds
		} else if u.weight == 0 {
			own.Ceiling = min(own.Ceiling, max(u.most, s.class.evenShare))
		} else {
			own.Ceiling = min(own.Ceiling, u.most)
		}
	}
	for _, port := range schedulerutil.GetHostPorts(s.class.pod) {
		own := share(s.counter(fmt.Sprint("port|", port.Protocol, port.HostPort)))
		own.Adds, own.Ceiling = 1, 1
	}
	if s.class.perNode > 0 {
		own := share(s.counter("class|" + s.class.pod.Namespace + "/" + s.class.pod.Name))
		own.Adds, own.Ceiling = 1, s.class.perNode
	}
	return shares
}

func (s *search) promise(d *pendingPod, to destination) {
	d.promised = true
	s.class.promises++
	s.promised[to.site.zone] += max(1, s.class.size[options.CPU])
	if to.host != nil {
		s.join(d, to)
		return
	}
	p := to.site.part
	if p == nil {
		p = &part{options: to.site.options, size: s.class.size, shares: s.shares}
		to.site.part, s.parts = p, append(s.parts, p)
	}
	p.units = append(p.units, []*pendingPod{d})
}

// needsHost reports whether a new node must also have some other pod.
func (s *search) needsHost(u *use) bool {
	return u.rule != nil && u.rule.kind == podAffinity && u.rule.scope.perNode() && !u.starts() && !s.isMetByDaemons(u)
}

// findHost returns a promised unit that the pod has affinity for and that can share a node with it. Hosts take turns.
func (s *search) findHost(sites []*site) destination {
	if len(s.hosts) == 0 {
		for _, p := range s.parts {
			if len(p.units) > 0 && !slices.ContainsFunc(s.uses, func(u *use) bool {
				return s.needsHost(u) &&
					!slices.ContainsFunc(p.units[0], func(d *pendingPod) bool { return slices.Contains(d.class.countedBy, u.rule) })
			}) {
				s.hosts = append(s.hosts, p)
			}
		}
	}
	for i := 0; i < len(s.hosts); i++ {
		host := s.hosts[i]
		size := slices.Clone(host.size)
		size.Add(s.class.size, 1)
		fitting := host.options.And(s.rooms.Holding(size))
		if _, compatible := packing.Join(host.shares, s.shares); !compatible || len(host.units) == 0 || !fitting.Meets(s.offered) {
			s.hosts = slices.Delete(s.hosts, i, i+1)
			i--
			continue
		}
		for _, at := range sites {
			if fitting.Meets(at.options) {
				return destination{site: at, host: host}
			}
		}
	}
	return destination{}
}

// join takes a unit from the host, and makes it and the pod a part of their own.
func (s *search) join(d *pendingPod, to destination) {
	host, last := to.host, len(to.host.units)-1
	joined := &part{options: host.options.And(to.site.options), size: slices.Clone(host.size)}
	joined.units = [][]*pendingPod{append(host.units[last], d)}
	joined.size.Add(s.class.size, 1)
	joined.shares, _ = packing.Join(host.shares, s.shares)
	host.units = host.units[:last]
	s.parts, s.hosts = append(s.parts, joined), append(s.hosts, joined)
}
