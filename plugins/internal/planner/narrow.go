package planner

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodeselect"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/bitset"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/filters"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
)

// narrowing is what the filters say of each option while it has only its daemon
// pods, size and other pods aside. Classes that they would treat alike share one.
type narrowing struct {
	id       int
	accepted options.Set
	// everywhere is set if a PreFilter has refused the pod whatever the node.
	everywhere *fwk.Status
	// refusals has, for each pool, the refusal that came latest in the order of kinds.
	refusals []refusal
	// barred are the existing nodes that a Fixed plugin is known to refuse.
	barred bitset.Bits
}

type refusal struct {
	status *fwk.Status
	option options.NodeOption
}

const onEmptyNodes = filters.Fixed | filters.Ports | filters.Volumes | filters.Devices

func (r *run) narrow() {
	known := map[string]*narrowing{}
	for i, c := range r.classes {
		key := narrowingKey(c) + r.allocator.Key(c.pod)
		if known[key] == nil {
			known[key] = r.narrowInTree(c, i)
		}
		c.narrowing = known[key]
		if r.filters.Has(filters.Users) && c.verdict == nil && r.ctx.Err() == nil {
			c.narrowing = r.narrowByUsers(c, len(r.classes)+i)
		}
		c.allowed = c.accepted
		for _, rule := range c.countedBy {
			c.allowed = c.allowed.Without(rule.heldByDaemons)
		}
		if c.everywhere != nil && c.verdict == nil {
			c.verdict = r.verdictOn(c.pod, c.everywhere)
		}
	}
}

func narrowingKey(c *class) string {
	spec := corev1.PodSpec{NodeSelector: c.pod.Spec.NodeSelector, Tolerations: c.pod.Spec.Tolerations}
	key := appendText(appendMessage(nil, &spec), c.volumes.key)
	if required := nodeselect.RequiredAffinity(&c.pod.Spec); required != nil {
		key = appendMessage(append(key, 'a'), required)
	}
	for _, port := range schedulerutil.GetHostPorts(c.pod) {
		key = appendMessage(append(key, 'p'), &port)
	}
	// The oldest version has every feature still optional. Only a nil version is an error.
	info := &nodedeclaredfeatures.PodInfo{Spec: &c.pod.Spec}
	features, _ := nodedeclaredfeatures.DefaultFramework.InferForPodScheduling(info, oldestVersion)
	return string(key) + features.String()
}

var oldestVersion = version.MajorMinor(0, 0)

// labelTests returns every test of a node label that the in-tree filters make for a class.
func (r *run) labelTests(c *class) []corev1.NodeSelectorRequirement {
	tests := nodeselect.Required(&c.pod.Spec)
	if added := r.profile.addedAffinity; added != nil {
		tests = append(tests, nodeselect.Expressions(added.RequiredDuringSchedulingIgnoredDuringExecution)...)
	}
	for _, claim := range c.volumes.claims {
		tests = append(append(tests, claim.labelTests()...), r.supplyTests(claim)...)
	}
	return tests
}

func (r *run) narrowInTree(c *class, id int) *narrowing {
	n := &narrowing{id: id, refusals: make([]refusal, len(r.pools)), barred: bitset.New(r.existingCount)}
	cycle := r.filters.Begin()
	if n.everywhere = cycle.PreFilter(r.ctx, onEmptyNodes, c.pod, nil); n.everywhere != nil {
		return n
	}
	keys := nodeselect.Keys(r.labelTests(c))
	if c.volumes.key != "" {
		// A driver may publish its capacity by zone.
		keys = append(keys, corev1.LabelTopologyZone)
	}
	if len(c.pod.Spec.ResourceClaims) > 0 {
		keys = append(keys, r.allocator.LabelKeys()...)
	}
	accepts := func(o options.NodeOption, sample fwk.NodeInfo) bool {
		return r.note(n, o, cycle.Filter(r.ctx, onEmptyNodes, sample))
	}
	// One refusal speaks for a whole line if its pool's own taints or labels are against the pod.
	unlikely := r.market.All.OnLines(func(line *options.Line) bool {
		pool := r.pools[line.Pool].NodePool
		return selectsOther(pool, c.pod) || untolerated(pool.Spec.Template.Spec.Taints, c.pod) != ""
	})
	refused := options.Partition(unlikely, nil, accepts)[false]
	n.accepted = options.Partition(r.market.All.Without(refused), keys, accepts)[true]
	return n
}

// note keeps a refusal that comes nearer than the pool's others, and reports whether the status accepts.
func (r *run) note(n *narrowing, option options.NodeOption, status *fwk.Status) bool {
	if status == nil {
		return true
	}
	if latest := &n.refusals[option.Pool]; latest.status == nil ||
		cmp.Or(cmp.Compare(r.filters.KindOf(latest.status), r.filters.KindOf(status)), options.Compare(option, latest.option)) < 0 {
		*latest = refusal{status, option}
	}
	return false
}

// narrowByUsers asks users' plugins about every option that the in-tree ones accept, since they may read anything.
func (r *run) narrowByUsers(c *class, id int) *narrowing {
	if c.everywhere != nil {
		return c.narrowing
	}
	n := &narrowing{id: id, refusals: slices.Clone(c.refusals), barred: c.barred}
	cycle := r.filters.Begin()
	n.everywhere = cycle.PreFilter(r.ctx, filters.Users, c.pod, r.Nodes())
	// An option that is too small stays, to be explained as such.
	asked := c.accepted.And(r.rooms.Holding(c.size))
	if cycle.NamesNodes() {
		nodes := slices.Clone(r.Nodes())
		for o := range c.accepted.All() {
			nodes = append(nodes, o.Sample())
		}
		n.everywhere = cycle.PreFilter(r.ctx, filters.Users, c.pod, nodes)
	}
	if n.everywhere == nil {
		n.accepted = c.accepted.Without(asked.Select(func(o options.NodeOption) bool {
			return !r.note(n, o, cycle.Filter(r.ctx, filters.Users, o.Sample()))
		}))
	}
	return n
}

// splitByVerdict divides each class by what users' plugins say of its pods on one node of each pool,
// so that a plugin that fails on one pod, or reads what the class's key leaves out, does not decide for the rest.
func (r *run) splitByVerdict() {
	var classes []*class
	var samples []fwk.NodeInfo
	for pool := range r.pools {
		if own := r.market.InPool(pool); !own.Empty() {
			samples = append(samples, own.Cheapest().Sample())
		}
	}
	for _, c := range r.classes {
		var verdicts []string
		byVerdict := map[string][]*pendingPod{}
		for _, d := range c.pods {
			cycle := r.filters.Begin()
			said := []*fwk.Status{cycle.PreFilter(r.ctx, filters.Users, d.pod, r.Nodes())}
			for i := 0; i < len(samples) && said[0] == nil; i++ {
				said = append(said, cycle.Filter(r.ctx, filters.Users, samples[i]))
			}
			var key string
			for _, status := range said {
				key += status.Code().String() + status.Message() + "|"
			}
			if byVerdict[key] = append(byVerdict[key], d); len(byVerdict[key]) == 1 {
				verdicts = append(verdicts, key)
			}
		}
		for _, key := range verdicts {
			split := &class{blocks: c.blocks, volumes: c.volumes}
			split.adopt(byVerdict[key])
			classes = append(classes, split)
		}
	}
	r.classes = classes
}

// verdictOn words a status that holds for a pod whatever the node.
func (r *run) verdictOn(pod *corev1.Pod, status *fwk.Status) *verdict {
	v := because(v1alpha1.ReasonPlacementRules, "%s: %s", status.Plugin(), status.Message())
	switch kind := r.filters.KindOf(status); {
	case kind == filters.Volumes:
		v = verdict{v1alpha1.ReasonVolumeUnavailable, status.Message()}
		if claims := r.describeClaims(pod); claims != "" {
			v.message = fmt.Sprintf("%s (%s: %s)", claims, status.Plugin(), v.message)
		}
	case kind == filters.Devices:
		v = verdict{v1alpha1.ReasonResourceClaims, status.Message()}
	case !status.IsRejected():
		v = because(v1alpha1.ReasonPluginError, "plugin %s failed: %s", status.Plugin(), status.Message())
	case kind == filters.Users:
		v = because(v1alpha1.ReasonRefusedByPlugin, "plugin %s refuses the pod: %s", status.Plugin(), status.Message())
	case kind == filters.Fixed || kind == filters.Ports:
		v.reason = v1alpha1.ReasonNoNodePoolMatches
	}
	return &v
}

func (r *run) isConfinedToOneZone(among options.Set) bool {
	return !among.Empty() && among.Within(r.inZone(among.Cheapest().Offering.Zone))
}

func (r *run) inZone(zone string) options.Set {
	return r.scopeOf(corev1.LabelTopologyZone).optionsIn(r, zone)
}
