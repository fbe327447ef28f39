package planner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// dearestAlike is how many times its price a group may pay for nodes that are alike. So one that fits the room there
// is, or a reservation, buys nothing for their sake.
const dearestAlike = 2

// wish gives some node labels a value each. A node that lacks one of them suits it too, as one without a GPU does.
type wish map[string]string

// groupLayout is where a plan puts the members of one group.
type groupLayout struct {
	// weights has, for each label of its Alike, the values that its nodes have or may get, by how much speaks for each.
	weights map[string]map[string]int
	nodes   sets.Set[string]
	// isUndecided is true if a launch may give a node another value than its first offering has.
	isUndecided       bool
	price             float64
	unplaced, relaxed int
}

// What speaks for a value: that a member has it, or else that room with it exists, or else that it is the best to buy.
const (
	weightOfMember = 1 << 40
	weightOfRoom   = 1 << 20
)

// noteAlike finds the pods whose groups would have their nodes alike. One that asks to be spread is taken at its word.
func (d *draft) noteAlike(wanted demand.List) {
	spread := sets.Set[*demand.Group]{}
	for _, each := range wanted {
		own := each.Pods[0].Spec.TopologySpreadConstraints
		if len(own) == 0 && d.profile.defaultSpread != nil && !d.profile.defaultSpread.selector(each.Pods[0]).Empty() ||
			slices.ContainsFunc(own, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != corev1.LabelHostname }) {
			spread.Insert(each.Group)
		}
	}
	d.alike = map[*corev1.Pod]*demand.Group{}
	for _, each := range wanted {
		if g := each.Group; g != nil && len(g.Alike) > 0 && !spread.Has(g) && !d.config.IgnorePreferences {
			for _, pod := range each.Pods {
				d.alike[pod] = g
			}
		}
	}
}

// solveAlike improves on a plain plan for some pods, so that each group's nodes are alike where that can be had. It
// only adds node affinity to copies of the members, and plans again.
func (d *draft) solveAlike(pods []*corev1.Pod, plain Result, adjust ...func(*snapshot.Snapshot)) Result {
	members, others := partition(pods, func(pod *corev1.Pod) bool { return d.alike[pod] != nil })
	if len(members) == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(d.standings(plain))), (*groupLayout).isScattered) {
		return plain
	}
	alone := plain
	if len(others) > 0 {
		alone = d.solvePods(members, adjust...)
	}
	before, wishes := d.standings(alone), map[*demand.Group][]wish{}
	for g, own := range before {
		wishes[g] = d.wishesOf(g, own)
	}
	trial := d.solveWishing(members, wishes, adjust)
	for d.dropUnmet(wishes, before, trial) {
		trial = d.solveWishing(members, wishes, adjust)
	}
	if len(others) > 0 {
		trial = d.solveWishing(pods, wishes, adjust)
	}
	if len(trial.Unplaced) > len(plain.Unplaced) {
		return plain
	}
	served := d.standings(plain)
	for g, own := range d.standings(trial) {
		if own.unplaced > served[g].unplaced {
			return plain
		}
	}
	return trial
}

// dropUnmet takes its first wish from each group that a trial has served worse, and reports whether any had one.
func (d *draft) dropUnmet(wishes map[*demand.Group][]wish, before map[*demand.Group]*groupLayout, trial Result) (isChanged bool) {
	for g, after := range d.standings(trial) {
		if was := before[g]; len(wishes[g]) > 0 &&
			(after.unplaced > was.unplaced || after.relaxed > was.relaxed || after.price > dearestAlike*was.price) {
			wishes[g], isChanged = wishes[g][1:], true
		}
	}
	return isChanged
}

// solveWishing keeps the members of each group to its first wish.
func (d *draft) solveWishing(pods []*corev1.Pod, wishes map[*demand.Group][]wish, adjust []func(*snapshot.Snapshot)) Result {
	pods, originals := slices.Clone(pods), map[*corev1.Pod]*corev1.Pod{}
	for i, pod := range pods {
		own := wishes[d.alike[pod]]
		if len(own) == 0 {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(own[0])) {
			pods[i] = requiring(pods[i],
				corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{own[0][key]}},
				corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist})
		}
		// The scheduler will not see the affinity, so it must hide no node from a spread.
		pods[i].Spec.TopologySpreadConstraints = slices.Clone(pod.Spec.TopologySpreadConstraints)
		for j := range pods[i].Spec.TopologySpreadConstraints {
			pods[i].Spec.TopologySpreadConstraints[j].NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
		}
		if originals[pods[i]] = pod; d.onDemand[pod] != nil {
			d.onDemand[pods[i]] = func(_ *corev1.Pod, pool *v1alpha1.NodePool) bool { return d.onDemand[pod](pod, pool) }
		}
	}
	result := d.solvePods(pods, adjust...).WithPods(originals)
	maps.DeleteFunc(d.onDemand, func(pod *corev1.Pod, _ func(*corev1.Pod, *v1alpha1.NodePool) bool) bool { return originals[pod] != nil })
	return result
}

// wishesOf returns what to try for a group, in order: a value for every label, and then for fewer.
func (d *draft) wishesOf(g *demand.Group, own *groupLayout) []wish {
	wishes := []wish{{}}
	for _, key := range g.Alike {
		weights := own.weights[key]
		values := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
			return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b))
		})
		if key == corev1.LabelTopologyZone {
			values = append(values, slices.DeleteFunc(d.zones(), func(zone string) bool { return slices.Contains(values, zone) })...)
		} else if len(values) > 0 && weights[values[0]] >= weightOfMember && slices.ContainsFunc(g.Nodes, isLaunched) {
			// No other value could make all alike now, and a launch for each would keep the members' instances waiting.
			values = slices.DeleteFunc(values, func(value string) bool { return weights[value] < weightOfMember })
		}
		var longer []wish
		for _, value := range values {
			for _, shorter := range wishes {
				longer = append(longer, maps.Clone(shorter))
				longer[len(longer)-1][key] = value
			}
		}
		wishes = append(longer, wishes...)
	}
	slices.SortStableFunc(wishes, func(a, b wish) int { return len(b) - len(a) })
	return wishes[:len(wishes)-1]
}

func isLaunched(node *snapshot.Node) bool { return node.Real != nil || node.Type != nil }

// standings returns those of the groups that would have their nodes alike, and that have pods in a plan.
func (d *draft) standings(plan Result) map[*demand.Group]*groupLayout {
	all, cluster := map[*demand.Group]*groupLayout{}, d.current()
	each := func(pods []*corev1.Pod, note func(*groupLayout)) {
		for _, pod := range pods {
			if g := d.alike[pod]; g != nil {
				if all[g] == nil {
					all[g] = newStanding(g)
				}
				note(all[g])
			}
		}
	}
	placed := map[string][]*corev1.Pod{}
	for _, placement := range plan.Placements {
		placed[placement.Node] = placement.Pods
	}
	for i := 0; len(placed) > 0 && i < len(cluster.Nodes); i++ {
		node := cluster.Nodes[i].Info.Node()
		each(placed[node.Name], func(s *groupLayout) { s.note(node.Name, node.Labels, weightOfRoom) })
	}
	for i, bought := range plan.NewNodes {
		each(bought.Pods, func(s *groupLayout) {
			s.noteNew("+"+strconv.Itoa(i), bought, cluster.Pool(bought.Pool.Name).InstanceTypes)
		})
	}
	for _, u := range plan.Unplaced {
		each([]*corev1.Pod{u.Pod}, func(s *groupLayout) { s.unplaced++ })
	}
	each(plan.Relaxed, func(s *groupLayout) { s.relaxed++ })
	return all
}

func newStanding(g *demand.Group) *groupLayout {
	s := &groupLayout{weights: map[string]map[string]int{}, nodes: sets.Set[string]{}}
	for _, key := range g.Alike {
		s.weights[key] = map[string]int{}
	}
	for _, node := range g.Nodes {
		s.note(node.Name(), node.Info.Node().Labels, weightOfMember)
	}
	return s
}

func (s *groupLayout) note(node string, nodeLabels map[string]string, weight int) {
	s.nodes.Insert(node)
	for key, weights := range s.weights {
		if value, isSet := nodeLabels[key]; isSet {
			weights[value] += weight
		}
	}
}

// noteNew takes in one member on a new node, with its share of the price.
func (s *groupLayout) noteNew(name string, node NewNode, catalog snapshot.Catalog) {
	best := node.Offerings[0]
	expected := labels.Merge(catalog.Find(best.InstanceType).Labels, labels.Set{corev1.LabelTopologyZone: best.Zone})
	s.note(name, expected, 1)
	s.price += best.Price.Dollars() / float64(len(node.Pods))
	for key := range s.weights {
		s.isUndecided = s.isUndecided || expected[key] != node.Labels[key]
	}
}

func (s *groupLayout) isScattered() bool {
	return len(s.nodes) > 1 && (s.isUndecided ||
		slices.ContainsFunc(slices.Collect(maps.Values(s.weights)), func(values map[string]int) bool { return len(values) > 1 }))
}
