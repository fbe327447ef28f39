package disruption

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// rule is a spread constraint or a preferred affinity term of one owner's pods.
type rule struct {
	name string
	// isRequired marks a spread that the filters enforce, but only over the zones that still have a node.
	isRequired bool
	// selects reports whether the rule is about where this pod is.
	selects func(*corev1.Pod) bool
	// isMet reports whether the rule holds now for one of the owner's pods.
	isMet   func(placed) bool
	isWorse func(layout) bool
	// drop takes the rule off a pod. It is nil for a rule that is worth planning for even where it is not met.
	drop func(*corev1.PodSpec)
}

func hasRules(spec *corev1.PodSpec) bool {
	nodes, with, apart := preferences(spec)
	return len(spec.TopologySpreadConstraints)+len(*nodes)+len(*with)+len(*apart) > 0
}

// preferences returns a spec's three lists of preferred terms.
func preferences(spec *corev1.PodSpec) (nodes *[]corev1.PreferredSchedulingTerm, with, apart *[]corev1.WeightedPodAffinityTerm) {
	nodes, with, apart = &noNodeTerms, &noPodTerms, &noPodTerms
	if spec.Affinity == nil {
		return nodes, with, apart
	}
	if a := spec.Affinity.NodeAffinity; a != nil {
		nodes = &a.PreferredDuringSchedulingIgnoredDuringExecution
	}
	if a := spec.Affinity.PodAffinity; a != nil {
		with = &a.PreferredDuringSchedulingIgnoredDuringExecution
	}
	if a := spec.Affinity.PodAntiAffinity; a != nil {
		apart = &a.PreferredDuringSchedulingIgnoredDuringExecution
	}
	return nodes, with, apart
}

// dropPreferences leaves a spec only its required rules. It changes nothing that the spec shares.
func dropPreferences(spec *corev1.PodSpec) {
	spec.Affinity = spec.Affinity.DeepCopy()
	nodes, with, apart := preferences(spec)
	empty(nodes)
	empty(with)
	empty(apart)
	spec.TopologySpreadConstraints = slices.DeleteFunc(slices.Clone(spec.TopologySpreadConstraints),
		func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.ScheduleAnyway })
}

func empty[T any](list *[]T) {
	if len(*list) > 0 {
		*list = nil
	}
}

// These stand for lists that a spec lacks, and stay empty.
var (
	noNodeTerms []corev1.PreferredSchedulingTerm
	noPodTerms  []corev1.WeightedPodAffinityTerm
)

func remove[T any](list *[]T, item T) {
	if i := slices.IndexFunc(*list, func(each T) bool { return equality.Semantic.DeepEqual(each, item) }); i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
}

func (p *arrangement) rulesOf(g *ownerPods) []rule {
	if g.rules != nil {
		return g.rules
	}
	g.rules = []rule{}
	pod := g.pods[0].pod
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		// Nodes come and go as domains of a required spread; that is the filters' to judge.
		if constraint.WhenUnsatisfiable == corev1.ScheduleAnyway || constraint.TopologyKey != corev1.LabelHostname {
			g.rules = append(g.rules, p.spreadRule(pod, constraint))
		}
	}
	nodes, with, apart := preferences(&pod.Spec)
	for _, term := range *nodes {
		g.rules = append(g.rules, nodeRule(g, term))
	}
	for _, term := range *with {
		g.rules = append(g.rules, p.podRule(g, term, true))
	}
	for _, term := range *apart {
		g.rules = append(g.rules, p.podRule(g, term, false))
	}
	return g.rules
}

func (p *arrangement) spreadRule(pod *corev1.Pod, constraint corev1.TopologySpreadConstraint) rule {
	selector, namespaces := selectorOf(constraint.LabelSelector, pod, constraint.MatchLabelKeys), []string{pod.Namespace}
	key, maxSkew, byHost := constraint.TopologyKey, int(constraint.MaxSkew), constraint.TopologyKey == corev1.LabelHostname
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	// measure returns the pods in the fullest and the emptiest domain. A zone stays a domain when its last node goes.
	measure := func(l layout) (most, least int, isKnown bool) {
		counts := map[string]int{}
		for _, node := range slices.Concat(p.nodes, l.bought) {
			// A selector that does not parse matches no node.
			isEligible, _ := required.Match(node)
			isEligible = isEligible || ptr.Deref(constraint.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore
			if domain, isSet := node.Labels[key]; isSet && isEligible && (!byHost || !l.gone[node]) {
				counts[domain] = 0
			}
		}
		for _, each := range p.selected(selector, namespaces) {
			domain, isSet := l.nodeOf(each).Labels[key]
			if _, had := each.node.Labels[key]; had && !isSet {
				return 0, 0, false
			}
			if isSet {
				counts[domain]++
			}
		}
		values := slices.Collect(maps.Values(counts))
		if len(values) == 0 {
			return 0, 0, false
		}
		return slices.Max(values), slices.Min(values), true
	}
	now := sync.OnceValues(func() (most int, isMet bool) {
		most, least, isKnown := measure(layout{})
		return most, isKnown && most-least <= maxSkew
	})
	r := rule{
		name: "the spread by " + key, isRequired: constraint.WhenUnsatisfiable != corev1.ScheduleAnyway,
		selects: func(other *corev1.Pod) bool { return selects(selector, namespaces, other) },
		isMet:   func(placed) bool { _, isMet := now(); return isMet },
		isWorse: func(after layout) bool {
			mostNow, isMet := now()
			if !isMet {
				return false
			}
			most, least, isKnown := measure(after)
			// On a last node any spread by host is even, so replicas that are apart have to stay apart.
			return !isKnown || most-least > maxSkew || (byHost && mostNow <= maxSkew && most > maxSkew)
		},
	}
	if byHost {
		r.drop = func(spec *corev1.PodSpec) { remove(&spec.TopologySpreadConstraints, constraint) }
	}
	return r
}

// fewerMet compares how many of an owner's pods have their way, since they can take each other's seats.
func fewerMet(g *ownerPods, after layout, now, then func(placed) bool) bool {
	change := 0
	for _, each := range g.pods {
		if now(each) {
			change--
		}
		if then(placed{each.pod, after.nodeOf(each)}) {
			change++
		}
	}
	return change < 0
}

func nodeRule(g *ownerPods, term corev1.PreferredSchedulingTerm) rule {
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms([]corev1.PreferredSchedulingTerm{term})
	isMet := func(p placed) bool { return err == nil && preferred.Score(p.node) > 0 }
	return rule{
		name: "the preferred node affinity", selects: func(*corev1.Pod) bool { return false }, isMet: isMet,
		isWorse: func(after layout) bool { return fewerMet(g, after, isMet, isMet) },
		drop:    func(spec *corev1.PodSpec) { nodes, _, _ := preferences(spec); remove(nodes, term) },
	}
}

func (p *arrangement) podRule(g *ownerPods, weighted corev1.WeightedPodAffinityTerm, together bool) rule {
	pod, term := g.pods[0].pod, weighted.PodAffinityTerm
	// The API server has merged the term's label keys into its selector. A namespace selector is taken to match all.
	selector, namespaces := selectorOf(term.LabelSelector, pod, nil), term.Namespaces
	if term.NamespaceSelector != nil {
		namespaces = nil
	} else if len(namespaces) == 0 {
		namespaces = []string{pod.Namespace}
	}
	metIn := func(l layout) func(placed) bool {
		counts := map[string]int{}
		for _, each := range p.selected(selector, namespaces) {
			counts[l.nodeOf(each).Labels[term.TopologyKey]]++
		}
		return func(own placed) bool {
			domain, isSet := own.node.Labels[term.TopologyKey]
			others := counts[domain]
			if selects(selector, namespaces, own.pod) {
				others--
			}
			return isSet && (others > 0) == together
		}
	}
	now := sync.OnceValue(func() func(placed) bool { return metIn(layout{}) })
	r := rule{
		name:    "the preferred anti-affinity by " + term.TopologyKey,
		selects: func(other *corev1.Pod) bool { return selects(selector, namespaces, other) },
		isMet:   func(own placed) bool { return now()(own) },
		isWorse: func(after layout) bool { return fewerMet(g, after, now(), metIn(after)) },
		drop:    func(spec *corev1.PodSpec) { _, _, apart := preferences(spec); remove(apart, weighted) },
	}
	if together {
		r.name = "the preferred affinity by " + term.TopologyKey
		r.drop = func(spec *corev1.PodSpec) { _, with, _ := preferences(spec); remove(with, weighted) }
	}
	return r
}
