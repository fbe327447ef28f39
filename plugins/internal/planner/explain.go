package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/packing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// nearness orders reasons by how close the pool came to giving the pod a node. The closest is the pod's reason.
var nearness = []string{
	v1alpha1.ReasonNoNodePoolMatches, v1alpha1.ReasonVolumeUnavailable, v1alpha1.ReasonResourceClaims,
	v1alpha1.ReasonNoInstanceTypeFits, v1alpha1.ReasonNodePoolNotReady, v1alpha1.ReasonRefusedByPlugin,
	v1alpha1.ReasonPlacementRules, v1alpha1.ReasonOnDemandShare, v1alpha1.ReasonNoOfferingInStock,
	v1alpha1.ReasonLimitReached, v1alpha1.ReasonLaunchesPaused, v1alpha1.ReasonPluginError,
}

type explainer struct {
	*run
	// known holds the verdicts on pods without rules or claims, which many classes share.
	known     map[string]*verdict
	countOnce func()
}

func (e *explainer) explain(d *pendingPod) *verdict {
	c := d.class
	if len(e.pools) == 0 {
		return &verdict{v1alpha1.ReasonNoNodePool,
			"no existing node has a place for the pod, and there is no NodePool to buy one from; create a NodePool"}
	}
	var key string
	if len(c.required)+len(c.countedBy)+len(c.volumes.claims)+len(c.pod.Spec.ResourceClaims) == 0 &&
		c.refusal == nil && c.struck.Empty() {
		key = fmt.Sprintf("%v %v %x", c.id, c.size, c.blocks)
		if known := e.known[key]; known != nil {
			return known
		}
	}
	e.countOnce()
	type ranked struct {
		verdict
		nearness int
	}
	verdicts := make([]ranked, len(e.pools))
	for i, pool := range e.pools {
		v := e.explainPool(d, i)
		verdicts[i] = ranked{because(v.reason, "NodePool %s: %s", pool.NodePool.Name, v.message), slices.Index(nearness, v.reason)}
		if len(pool.InstanceTypes) > 0 && e.market.InPool(i).Empty() {
			// A pool that admits no known type came nowhere near, ready or not.
			verdicts[i].nearness = -1
		}
	}
	slices.SortStableFunc(verdicts, func(a, b ranked) int { return b.nearness - a.nearness })
	// The message goes into a condition and an event, so it stays short.
	const maxPools = 8
	var messages []string
	for _, v := range verdicts[:min(len(verdicts), maxPools)] {
		messages = append(messages, v.message)
	}
	if len(verdicts) > maxPools {
		messages = append(messages, plural(len(verdicts)-maxPools, "other NodePool")+" came no closer")
	}
	v := &verdict{verdicts[0].reason, strings.Join(messages, ". ")}
	e.known[key] = v
	return v
}

// explainPool follows a pool's options through the steps that narrow them, to the one that leaves none.
func (e *explainer) explainPool(d *pendingPod, index int) verdict {
	c, pool := d.class, e.pools[index]
	own := e.market.InPool(index)
	if own.Empty() {
		if taint := untolerated(pool.NodePool.Spec.Template.Spec.Taints, d.pod); taint != "" {
			return verdict{v1alpha1.ReasonNoNodePoolMatches, taint}
		}
		if reason := v1alpha1.ReasonNodePoolNotReady; pool.NotReady != "" {
			if selectsOther(pool.NodePool, d.pod) {
				reason = v1alpha1.ReasonNoNodePoolMatches
			}
			return verdict{reason, "not ready: " + pool.NotReady}
		}
		return verdict{v1alpha1.ReasonNoNodePoolMatches, "its requirements match no offering of its EC2NodeClass; widen them"}
	}
	refused := c.refusals[index]
	accepted := own.And(c.accepted)
	fitting := accepted.And(e.rooms.Holding(c.size))
	if accepted.Empty() || fitting.Empty() && refused.status != nil && e.filters.KindOf(refused.status) == filters.Users {
		return e.explainRefusal(d, index, refused)
	}
	if fitting.Empty() {
		return verdict{v1alpha1.ReasonNoInstanceTypeFits, e.explainSize(c, accepted)}
	}
	if pool.NotReady != "" {
		return verdict{v1alpha1.ReasonNodePoolNotReady, "not ready: " + pool.NotReady}
	}
	if pool.HasFixedSize() {
		return because(v1alpha1.ReasonLimitReached, "it is static, and the pod has no place on its %s; raise spec.replicas",
			plural(pool.FixedSize(), "node"))
	}
	ruled := e.withinRules(c, fitting.And(c.allowed))
	if ruled.Empty() {
		return verdict{v1alpha1.ReasonPlacementRules, e.explainRules(c, fitting)}
	}
	if v, short := e.explainSupply(c, index, ruled); short {
		return e.withAwaitedBlock(v, ruled)
	}
	if lacking := lacksVariety(ruled.And(e.buyable(c.blocks))); lacking != nil {
		if lacksVariety(ruled.And(e.market.InStock).Without(e.blocked(c.blocks))) == nil {
			return because(v1alpha1.ReasonLimitReached, "its limits leave room for %d of the %d values of %s that minValues asks for; raise them",
				len(lacking.Values), lacking.MinValues, lacking.Key)
		}
		return because(v1alpha1.ReasonNoInstanceTypeFits,
			"minValues asks for %d values of %s, and the offerings that suit the pod have %d; lower it or allow more",
			lacking.MinValues, lacking.Key, len(lacking.Values))
	}
	if lacking := e.lacksVarietyInDomains(c, ruled.And(e.buyable(c.blocks))); lacking != nil {
		return because(v1alpha1.ReasonPlacementRules, "minValues asks for %d values of %s, and the pod's required spread or "+
			"affinity needs to know its node's domain, which leaves %d; lower minValues, or make the rule preferred",
			lacking.MinValues, lacking.Key, len(lacking.Values))
	}
	if c.refusal != nil {
		return *e.verdictOn(d.pod, c.refusal)
	}
	varied := own.OnLines(func(line *options.Line) bool { return len(line.MinValues) > 0 })
	if !varied.Empty() && len(pool.NodePool.Spec.Limits)+len(e.config.Limits) > 0 {
		return verdict{v1alpha1.ReasonLimitReached,
			"its limits leave no room for the largest of the types that minValues asks for; raise them"}
	}
	return verdict{v1alpha1.ReasonPlacementRules, e.explainRules(c, fitting)}
}

// untolerated words the first of some taints that shuts a pod out, or returns "".
func untolerated(taints []corev1.Taint, pod *corev1.Pod) string {
	taint := nodeselect.Untolerated(pod, taints)
	if taint == nil {
		return ""
	}
	return "the pod does not tolerate its taint " + taint.ToString() + "; add a toleration"
}

// selectsOther reports whether a pod's selector asks for another value of a label that all of a pool's nodes have.
func selectsOther(pool *v1alpha1.NodePool, pod *corev1.Pod) bool {
	if len(pod.Spec.NodeSelector) == 0 {
		return false
	}
	for key, value := range nodepool.Labels(pool) {
		if wanted, ok := pod.Spec.NodeSelector[key]; ok && wanted != value {
			return true
		}
	}
	return false
}

func (e *explainer) explainRefusal(d *pendingPod, pool int, refused refusal) verdict {
	if refused.status == nil {
		return verdict{v1alpha1.ReasonNoNodePoolMatches, "none of its nodes suits the pod"}
	}
	v := *e.verdictOn(d.pod, refused.status)
	switch refused.status.Plugin() {
	case names.TaintToleration:
		v.message = cmp.Or(untolerated(e.pools[pool].NodePool.Spec.Template.Spec.Taints, d.pod), v.message)
	case names.NodeAffinity:
		v.message = cmp.Or(e.explainSelectors(d.pod, pool), v.message)
		if e.truncated[pool] {
			v.message += "; its labels can be chosen in more ways than one plan tries, so split the pool"
		}
	case names.DynamicResources:
		v.message = e.explainDevices(d.pod, pool)
	case names.NodePorts:
		v.message = cmp.Or(explainPorts(d.pod, refused.option), v.message)
	case names.VolumeBinding, names.VolumeZone:
		v.message += "; the pool has " + e.valuesIn(pool, corev1.LabelTopologyZone)
	}
	return v
}

// explainSelectors names a test that no node of the pool passes: in the selector, or one in each term of the affinity.
func (e *explainer) explainSelectors(pod *corev1.Pod, pool int) string {
	failing := func(tests []corev1.NodeSelectorRequirement) string {
		for i, test := range tests {
			terms := []corev1.NodeSelectorTerm{{MatchExpressions: tests[i : i+1]}}
			selector, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms})
			if err != nil || matching(e.market.InPool(pool), selector, terms[0]).Empty() {
				return fmt.Sprintf("the pod asks for %s, and the pool has %s", nodeselect.Describe(test), e.valuesIn(pool, test.Key))
			}
		}
		return ""
	}
	const fix = "; change the pod's selector or the pool's requirements"
	if message := failing(nodeselect.Required(&corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector})); message != "" {
		return message + fix
	}
	var messages []string
	if required := nodeselect.RequiredAffinity(&pod.Spec); required != nil {
		for _, term := range required.NodeSelectorTerms {
			messages = append(messages, failing(term.MatchExpressions))
		}
	}
	if len(messages) > 0 && !slices.Contains(messages, "") {
		return strings.Join(slices.Compact(messages), ", or ") + fix
	}
	var all []string
	for _, test := range nodeselect.Required(&pod.Spec) {
		all = append(all, nodeselect.Describe(test))
	}
	if len(all) < 2 {
		return ""
	}
	return "none of its nodes has all that the pod asks for: " + printing.Distinct(all, ", ") + fix
}

func (e *explainer) valuesIn(pool int, key string) string {
	if key == corev1.LabelHostname {
		return "no say in a new node's name"
	}
	var values []string
	own := e.market.InPool(pool)
	for _, cell := range e.scopeOf(key).marketCells(e.run) {
		if cell.domain != nowhere && own.Meets(cell.options) {
			values = append(values, cell.domain)
		}
	}
	for _, requirement := range e.pools[pool].NodePool.Spec.Template.Spec.Requirements {
		if requirement.Key == key && requirement.Operator == v1alpha1.OperatorIn && !nodepool.IsDecidedByEC2(key) {
			values = append(values, requirement.Values...)
		}
	}
	return cmp.Or(printing.Distinct(values, ", "), "no such label")
}

func explainPorts(pod *corev1.Pod, option options.NodeOption) string {
	for _, daemon := range option.Daemons.List {
		for _, taken := range schedulerutil.GetHostPorts(daemon.Pod) {
			clashes := func(p corev1.ContainerPort) bool { return p.HostPort == taken.HostPort && p.Protocol == taken.Protocol }
			if slices.ContainsFunc(schedulerutil.GetHostPorts(pod), clashes) {
				return fmt.Sprintf("DaemonSet %s has host port %d on its nodes; use another port", daemon.Name, taken.HostPort)
			}
		}
	}
	return ""
}

// explainSize describes the option that comes closest to holding the pod.
func (e *explainer) explainSize(c *class, allowed options.Set) string {
	o, least := options.NodeOption{}, math.Inf(1)
	for option := range allowed.Types() {
		shortfall := 0.0
		for d, amount := range e.rooms.Of(option) {
			if c.size[d] > amount {
				shortfall += float64(c.size[d]-amount) / float64(max(c.size[d], -amount))
			}
		}
		if shortfall < least || shortfall == least && options.Compare(option, o) < 0 {
			o, least = option, shortfall
		}
	}
	room := e.rooms.Of(o)
	var needs, has []string
	fix := "allow larger types or lower the request"
	for d, amount := range room {
		if c.size[d] <= amount {
			continue
		}
		needs = append(needs, e.amount(d, c.size[d]))
		if d >= len(e.dimensions.Resources) {
			has = append(has, e.amount(d, amount))
			continue
		}
		name := e.dimensions.Resources[d]
		has = append(has, e.describeRoom(o, d))
		if name == corev1.ResourceEphemeralStorage {
			fix = "give the EC2NodeClass a larger disk or lower the request"
		} else if d >= options.Core && !e.poolHas(o.Pool, d) {
			return fmt.Sprintf("needs %s, and none of its types has any %s; allow types that do, or declare it on the EC2NodeClass",
				e.amount(d, c.size[d]), name)
		}
	}
	return fmt.Sprintf("needs %s; the nearest type, %s, has %s; %s",
		strings.Join(needs, " and "), o.Type.Name, strings.Join(has, " and "), fix)
}

// poolHas reports whether any of a pool's options has room in one dimension.
func (e *explainer) poolHas(pool, element int) bool {
	size := slices.Repeat(packing.Vector{math.MinInt64}, e.dimensions.Len())
	size[element] = 1
	return e.market.InPool(pool).Meets(e.rooms.Holding(size))
}

func (e *explainer) describeRoom(o options.NodeOption, element int) string {
	name := e.dimensions.Resources[element]
	free, allocatable := o.Room()[name], room.Amount(name, o.Type.Allocatable[name])
	if free == allocatable {
		return e.amount(element, free) + " allocatable"
	}
	daemons := o.Daemons.Requests[name]
	sums := []string{quantity(name, allocatable) + " allocatable"}
	if daemons > 0 {
		sums = append(sums, "less "+quantity(name, daemons)+" for DaemonSets")
	}
	if reserve := allocatable - daemons - free; reserve > 0 {
		sums = append(sums, "less "+quantity(name, reserve)+" in reserve")
	}
	return fmt.Sprintf("%s free (%s)", e.amount(element, max(0, free)), strings.Join(sums, ", "))
}

// explainSupply reports whether stock, blocks or limits take away all of some options, and which took the last.
func (e *explainer) explainSupply(c *class, pool int, among options.Set) (verdict, bool) {
	inStock := among.And(e.inStock())
	if inStock.Empty() {
		o := among.Cheapest()
		why := cmp.Or(o.Offering.Message, o.Offering.Reason, "not available")
		if o.Offering.Available {
			why = fmt.Sprintf("capacity reservation %s is used up", o.Offering.ReservationID)
		} else if o.Offering.Message != "" && o.Offering.Reason != "" {
			why = o.Offering.Reason + ": " + why
		}
		return because(v1alpha1.ReasonNoOfferingInStock, "no offering that suits the pod is in stock; "+
			"the cheapest is %s %s in %s (%s); allow more types, zones or capacity types",
			o.Offering.CapacityType, o.Type.Name, o.Offering.Zone, why), true
	}
	var pauses []string
	var reason string
	for i, b := range e.blocks {
		if c.blocks[i] == 1 && e.left[b.budget] <= 0 && inStock.Meets(b.options) {
			inStock, pauses = inStock.Without(b.options), append(pauses, b.message)
			reason = cmp.Or(reason, b.reason)
		}
	}
	if inStock.Empty() {
		return verdict{reason, strings.Join(pauses, "; ")}, true
	}
	if inStock.Meets(e.buyable(c.blocks)) {
		return verdict{}, false
	}
	draws := e.draws(inStock.Cheapest(), c.blocks)
	draw := draws[slices.IndexFunc(draws, func(draw packing.Draw) bool { return draw.Amount > e.left[draw.Budget] })]
	name := e.limits[draw.Budget].resource
	limits, whose, setting := e.pools[pool].NodePool.Spec.Limits, "", "spec.limits."
	if e.limits[draw.Budget].pool == allPools {
		limits, whose, setting = e.config.Limits, " on all pools together", "the scheduler's argument limits."
	}
	return because(v1alpha1.ReasonLimitReached, "the limit %s: %s%s leaves no room for another node; "+
		"the cheapest that holds the pod, %s, counts %s; raise %s%[1]s",
		name, asWritten(name, limits[name]), whose, inStock.Cheapest().Type.Name, quantity(name, draw.Amount), setting), true
}

// lacksVariety returns the nearest miss if no line among some options meets its minValues, and otherwise nil.
func lacksVariety(among options.Set) (nearest *v1alpha1.Requirement) {
	for _, line := range among.Lines() {
		variety := newVariety(line.Cheapest())
		for o := range line.All() {
			variety.add(o)
		}
		lacking := variety.lacking()
		if lacking == nil {
			return nil
		}
		if nearest == nil || len(lacking.Values) > len(nearest.Values) {
			nearest = lacking
		}
	}
	return nearest
}

// lacksVarietyInDomains is lacksVariety for each of the domains that a class's rules would keep a node to.
func (e *explainer) lacksVarietyInDomains(c *class, among options.Set) (lacking *v1alpha1.Requirement) {
	for _, at := range e.sites(c, among) {
		if lacking = lacksVariety(at.options); lacking == nil {
			break
		}
	}
	return lacking
}
