package planner

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
)

// remedy is a change of approach that may serve pods which a plan has left out, usually at a higher price.
type remedy struct {
	name  string
	apply func()
}

// solve plans, then tries each remedy that the plan calls for, and keeps those that serve more pods.
func (r *run) solve() Result {
	result := r.settle()
	served, remedies, tried := r.served(), r.remedies(), sets.New[string]()
	for len(remedies) > 0 && r.ctx.Err() == nil {
		next := remedies[0]
		if remedies = remedies[1:]; tried.Has(next.name) {
			continue
		}
		tried.Insert(next.name)
		undo := r.saveLessons()
		next.apply()
		if other := r.settle(); slices.Compare(r.served(), served) > 0 {
			result, served, remedies = other, r.served(), r.remedies()
		} else {
			undo()
		}
	}
	return result
}

// served counts the placed pods of each priority, from the highest down.
func (r *run) served() []int {
	priorities := r.priorities()
	counts := make([]int, len(priorities))
	for _, c := range r.classes {
		at, _ := slices.BinarySearch(priorities, c.priority)
		counts[len(counts)-1-at] += c.placed
	}
	return counts
}

// priorities returns those of the demand, from the lowest up.
func (r *run) priorities() []int32 {
	priorities := sets.New[int32]()
	for _, c := range r.classes {
		priorities.Insert(c.priority)
	}
	return sets.List(priorities)
}

func (r *run) saveLessons() (restore func()) {
	byPriority, sparesLimits, saved := r.byPriority, r.sparesLimits, make([]lessons, len(r.classes))
	for i, c := range r.classes {
		saved[i] = c.lessons
	}
	return func() {
		r.byPriority, r.sparesLimits = byPriority, sparesLimits
		for i, c := range r.classes {
			c.lessons = saved[i]
		}
	}
}

// remedies returns those that the current plan calls for, the mildest first.
func (r *run) remedies() (remedies []remedy) {
	teach := func(name string, classes []*class, lesson func(*class)) {
		if len(classes) > 0 {
			remedies = append(remedies, remedy{name, func() {
				for _, c := range classes {
					lesson(c)
				}
			}})
		}
	}
	teach("make room for followers", r.strandedTargets(), func(c *class) { c.wantsNewNodes = true })
	teach("leave the zone open", r.narrowedTooFar(), r.unpin)
	teach("open no zone for a preference", r.zoneOpeners(), func(c *class) { c.careless = true })
	teach("leave out the hopeless", r.spoilers(), func(c *class) { c.isAside = true })
	held := r.heldByBudget()
	if len(held) == 0 {
		return remedies
	}

	if len(r.credits) > 0 {
		remedies = append(remedies, remedy{"spare the limits", func() { r.sparesLimits = true }})
	}
	lowest, nodes := int32(math.MaxInt32), map[*class]sets.Set[*node]{}
	var choosy []*class
	for _, n := range r.planned() {
		for _, d := range n.pods {
			c := d.class
			if lowest = min(lowest, c.priority); nodes[c] == nil {
				nodes[c] = sets.New[*node]()
			}
			if nodes[c].Insert(n); len(c.preferences) > 0 && len(r.draws(n.option, c.blocks)) > 0 {
				choosy = append(choosy, c)
			}
		}
	}
	thin := slices.DeleteFunc(slices.Clone(held), func(c *class) bool { return len(nodes[c]) == 0 || !c.spreads(overNodes) })
	teach("double up", thin, func(c *class) { c.evenShare = (len(c.pods) + len(nodes[c]) - 1) / len(nodes[c]) })
	teach("drop preferences", choosy, func(c *class) { c.careless = true })
	if slices.ContainsFunc(held, func(c *class) bool { return c.priority > lowest }) {
		remedies = append(remedies, remedy{"serve by priority", func() { r.byPriority = true }})
	}
	return remedies
}

// narrowedTooFar returns the classes with pods left over whose preferences or neighbours may be at odds with minValues.
func (r *run) narrowedTooFar() []*class {
	return slices.DeleteFunc(slices.Clone(r.classes), func(c *class) bool {
		return !c.isShort() || len(c.zonal)+len(c.preferences) == 0 ||
			c.allowed.OnLines(func(line *options.Line) bool { return len(line.MinValues) > 0 }).Empty()
	})
}

// zoneOpeners returns the classes with preferences that have new nodes, if pods are left over whose spread cannot hold
// beside an empty domain.
func (r *run) zoneOpeners() []*class {
	if !slices.ContainsFunc(r.classes, func(c *class) bool {
		return c.isShort() && c.spreads(overZones) && slices.ContainsFunc(c.required, (*use).needsNoEmptyDomain)
	}) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.classes), func(c *class) bool {
		return len(c.preferences) == 0 || !slices.ContainsFunc(c.pods, func(d *pendingPod) bool { return d.node != nil && d.node.given == nil })
	})
}

// spoilers returns the classes that got no node and have required rules about zones, if others are left over for no
// reason of their own. Those may have been packed beside them, and lost their nodes with them.
func (r *run) spoilers() []*class {
	if !slices.ContainsFunc(r.classes, func(c *class) bool {
		return c.isShort() && !c.requiresZones() && !r.inStockFor(c).And(r.buyable(c.blocks)).Empty()
	}) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.classes), func(c *class) bool { return !c.isShort() || c.placed > 0 || !c.requiresZones() })
}

// requiresZones reports whether the class has a required rule over anything wider than a node.
func (c *class) requiresZones() bool {
	return slices.ContainsFunc(c.required, func(u *use) bool { return !u.rule.scope.perNode() })
}

// inStockFor returns the options that could hold one of a class's pods, budgets aside.
func (r *run) inStockFor(c *class) options.Set {
	return c.allowed.And(r.rooms.Holding(c.size)).And(r.market.InStock)
}

// unpin leaves a class only its own required rules, and keeps it out of the domains that other pods guard.
func (r *run) unpin(c *class) {
	r.countRules()
	c.careless, c.zonal = true, slices.DeleteFunc(slices.Clone(c.zonal), func(rule *rule) bool {
		if slices.ContainsFunc(c.required, func(u *use) bool { return u.rule == rule }) {
			return false
		}
		for domain := range rule.guarded {
			c.allowed = c.allowed.Without(rule.scope.optionsIn(r, domain))
		}
		return true
	})
}

const overNodes, overZones = true, false

// spreads reports whether the class has a required spread over nodes, or over anything wider.
func (c *class) spreads(perNode bool) bool {
	return slices.ContainsFunc(c.required, func(u *use) bool { return u.rule.kind == spread && u.rule.scope.perNode() == perNode })
}

func (c *class) isShort() bool { return c.verdict == nil && c.placed < len(c.pods) }

// heldByBudget returns the classes with pods left over that some exhausted budget could have served.
func (r *run) heldByBudget() []*class {
	return slices.DeleteFunc(slices.Clone(r.classes), func(c *class) bool {
		return !c.isShort() || r.inStockFor(c).Within(r.buyable(c.blocks))
	})
}

// strandedTargets returns the classes that the plan has put on existing nodes, while pods that must be near them are left out.
func (r *run) strandedTargets() (targets []*class) {
	for _, c := range r.classes {
		for _, u := range c.required {
			if u.rule.kind != podAffinity || !c.isShort() || len(r.pools) == 0 {
				continue
			}
			for _, target := range u.rule.members {
				if slices.ContainsFunc(target.pods, func(d *pendingPod) bool { return d.node != nil && d.node.given != nil }) {
					targets = append(targets, target)
				}
			}
		}
	}
	return targets
}
