package planner

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
)

// nowhere is the domain of a node that a rule does not look at. No label has this value.
const nowhere = "<none>"

// scope says which domain of a topology key each node is in, for rules that look at the same nodes.
type scope struct {
	id  int
	key string
	// reads are the labels that admits looks at.
	reads        []string
	admits       func(*corev1.Node) bool
	skipsLeaving bool
	// kept has existing nodes' domains, by the number of their records.
	kept *[]*string

	// cells divide the market by domain.
	cells []domainCell
	// domains has a node of each domain, as of a version of the cluster.
	domains []domainNode
	known   map[string]bool
	asOf    int
}

type domainCell struct {
	domain  string
	options options.Set
}

type domainNode struct {
	domain string
	node   *node
}

func (r *run) scopeOf(key string) *scope {
	if r.scopes[key] == nil {
		r.scopes[key] = &scope{id: len(r.scopes), key: key, reads: []string{key}, kept: r.bound.domainsIn(key)}
	}
	return r.scopes[key]
}

// spreadScope looks at the nodes that have the keys of all the pod's like constraints, and that pass this one's policies.
func (r *run) spreadScope(
	pod *corev1.Pod, constraint corev1.TopologySpreadConstraint, all []corev1.TopologySpreadConstraint,
) *scope {
	var keys []string
	name := appendText([]byte{0}, constraint.TopologyKey)
	for _, other := range all {
		if other.WhenUnsatisfiable == constraint.WhenUnsatisfiable {
			keys, name = append(keys, other.TopologyKey), appendText(name, other.TopologyKey)
		}
	}
	var judged corev1.Pod
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		judged.Spec.NodeSelector = pod.Spec.NodeSelector
		required := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodeselect.RequiredAffinity(&pod.Spec)}
		judged.Spec.Affinity = &corev1.Affinity{NodeAffinity: required}
	}
	honoursTaints := ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
	if honoursTaints {
		judged.Spec.Tolerations, name = pod.Spec.Tolerations, append(name, 't')
	}
	ours := pod.Spec.SchedulerName == r.config.Profile.SchedulerName
	if ours {
		name = append(name, 'o')
	}
	name = appendMessage(name, &judged.Spec)
	if known := r.scopes[string(name)]; known != nil {
		return known
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&judged)
	s := &scope{
		id: len(r.scopes), key: constraint.TopologyKey, skipsLeaving: ours,
		kept:  r.bound.domainsIn(string(name)),
		reads: append(nodeselect.Keys(nodeselect.Required(&judged.Spec)), keys...),
		admits: func(node *corev1.Node) bool {
			for _, key := range keys {
				if _, ok := node.Labels[key]; !ok {
					return false
				}
			}
			// The filter too takes an affinity that does not parse for no match.
			matches, _ := affinity.Match(node)
			return matches && (!honoursTaints || untolerated(node.Spec.Taints, &judged) == "")
		},
	}
	r.scopes[string(name)] = s
	return s
}

func (s *scope) domainOf(n *node) string {
	if s.hides(n) {
		return nowhere
	}
	if n.record == nil {
		return s.domainOfObject(n.base.Node())
	}
	*s.kept = append(*s.kept, make([]*string, max(0, n.record.number+1-len(*s.kept)))...)
	if (*s.kept)[n.record.number] == nil {
		(*s.kept)[n.record.number] = new(s.domainOfObject(n.record.node))
	}
	return *(*s.kept)[n.record.number]
}

func (s *scope) perNode() bool { return s.key == corev1.LabelHostname }

func (s *scope) hides(n *node) bool { return s.skipsLeaving && n.given != nil && n.given.Leaving }

func (s *scope) domainOfObject(node *corev1.Node) string {
	if value, ok := node.Labels[s.key]; ok && (s.admits == nil || s.admits(node)) {
		return value
	}
	return nowhere
}

func (s *scope) marketCells(r *run) []domainCell {
	if s.cells == nil {
		domainOf := func(_ options.NodeOption, sample fwk.NodeInfo) string { return s.domainOfObject(sample.Node()) }
		for domain, within := range options.Partition(r.market.All, s.reads, domainOf) {
			s.cells = append(s.cells, domainCell{domain, within})
		}
		// The order breaks ties, so it must not depend on pools that play no part.
		slices.SortFunc(s.cells, func(a, b domainCell) int { return strings.Compare(a.domain, b.domain) })
	}
	return s.cells
}

func (s *scope) optionsIn(r *run, domain string) options.Set {
	for _, cell := range s.marketCells(r) {
		if cell.domain == domain {
			return cell.options
		}
	}
	return nil
}

// present returns the domains that have a node.
func (s *scope) present(r *run) []domainNode {
	if s.asOf != r.version {
		s.asOf, s.domains, s.known = r.version, s.domains[:0], map[string]bool{}
		for _, n := range r.nodes {
			if domain := s.domainOf(n); domain != nowhere && !s.known[domain] {
				s.known[domain], s.domains = true, append(s.domains, domainNode{domain, n})
			}
		}
	}
	return s.domains
}

// tally is a rule's counts during a round, with the pods that have been promised a node.
type tally struct {
	counts map[string]int
	// guarded marks the domains in which a pod has the rule as required anti-affinity.
	guarded map[string]bool
	total   int
	// empty is how many domains have a node and no counted pod.
	empty int
	// atCount is how many domains have each count, and lowest the least count above zero.
	atCount []int
	lowest  int
}

// countedPods returns the pods that a rule counts, on existing and planned nodes.
func (r *run) countedPods(rule *rule) []podOnNode {
	onNodes := appendPlaced(slices.Clip(rule.counted), rule.members)
	if !rule.countsDaemons.Empty() {
		for _, n := range r.planned() {
			for _, daemon := range n.base.GetPods() {
				if rule.matches(daemon.GetPod()) {
					onNodes = append(onNodes, podOnNode{n, daemon})
				}
			}
		}
	}
	return onNodes
}

// guardingPods returns pods among which are all that have a rule as required anti-affinity.
func (r *run) guardingPods(rule *rule) []podOnNode {
	onNodes := appendPlaced(slices.Clip(rule.guards), rule.holders)
	if !rule.heldByDaemons.Empty() {
		for _, n := range r.planned() {
			if rule.heldByDaemons.Has(n.option) {
				for _, daemon := range n.base.GetPodsWithRequiredAntiAffinity() {
					onNodes = append(onNodes, podOnNode{n, daemon})
				}
			}
		}
	}
	return onNodes
}

func appendPlaced(onNodes []podOnNode, classes []*class) []podOnNode {
	for _, c := range classes {
		for i := 0; c.placed > 0 && i < len(c.pods); i++ {
			if d := c.pods[i]; d.node != nil {
				onNodes = append(onNodes, podOnNode{d.node, d})
			}
		}
	}
	return onNodes
}

func (r *run) countRules() {
	for _, rule := range r.rules {
		rule.tally = tally{counts: map[string]int{}, guarded: map[string]bool{}, atCount: []int{0, 0}, lowest: 1}
		if rule.kind == spread {
			rule.empty = len(rule.scope.present(r))
		}
		for _, counted := range r.countedPods(rule) {
			rule.count(rule.scope.domainOf(counted.node))
		}
		for _, guard := range r.guardingPods(rule) {
			rule.guarded[rule.scope.domainOf(guard.node)] = true
		}
	}
}

func (rule *rule) count(domain string) {
	if domain == nowhere {
		return
	}
	rule.total++
	before := rule.counts[domain]
	rule.counts[domain]++
	if len(rule.atCount) == before+1 {
		rule.atCount = append(rule.atCount, 0)
	}
	rule.atCount[before]--
	rule.atCount[before+1]++
	if before == 0 {
		rule.lowest = 1
		if rule.scope.known[domain] {
			rule.empty--
		}
	} else if rule.atCount[rule.lowest] == 0 {
		rule.lowest++
	}
}

// floor returns the count that a spread is measured from, given domains in which a node could be bought.
func (u *use) floor(seeds []string) int {
	t := &u.rule.tally
	if t.empty > 0 || len(t.counts) < max(1, u.minDomains) ||
		slices.ContainsFunc(seeds, func(d string) bool { return t.counts[d] == 0 }) {
		return 0
	}
	return t.lowest
}

// allows reports whether one more pod may go to a domain.
func (u *use) allows(domain string, floor int) bool {
	count := u.rule.counts[domain]
	switch u.rule.kind {
	case spread:
		if u.self {
			count++
		}
		return domain != nowhere && count-floor <= u.most
	case podAffinity:
		return domain != nowhere && (count > 0 || u.starts())
	case podAntiAffinity:
		return count == 0
	default:
		return count < u.most
	}
}

// needsNoEmptyDomain reports whether the rule is a spread with more pods in some domain than maxSkew.
func (u *use) needsNoEmptyDomain() bool {
	return u.rule.kind == spread && len(u.rule.atCount)-1 > u.most
}

// starts reports whether the pod would be the first of a group with affinity for itself, which may go anywhere.
func (u *use) starts() bool { return u.rule.kind == podAffinity && u.self && u.rule.total == 0 }
