package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/spelling"
)

type checkedPool struct{ inventory.Pool }

// CheckPool returns what is wrong with one pool.
func (c CheckedCluster) CheckPool(subject inventory.Pool) []Finding {
	pool := checkedPool{subject}
	findings := pool.unknownLimits(c.Nodes)
	if pool.Class == nil {
		return findings
	}
	admitted := pool.Admitted()
	if len(admitted) == 0 {
		return append(findings, MatchesNoType(subject))
	}
	return slices.Concat(findings, c.missingDevicePlugins(pool, admitted, false), c.shutOutDaemons(pool, admitted),
		c.oversizedDaemons(pool, admitted))
}

// MatchesNoType is the finding for a pool that has a class and admits none of its types.
func MatchesNoType(subject inventory.Pool) Finding {
	pool := checkedPool{subject}
	return pool.finding(ReasonPoolMatchesNoType, "matches no instance type, so it can launch nothing: %s.", pool.whyNoType())
}

func (p checkedPool) finding(reason, format string, args ...any) Finding {
	object := "NodePool " + p.Name
	return Finding{Reason: reason, Objects: []string{object}, Message: object + " " + fmt.Sprintf(format, args...)}
}

// builtinLabels stand in for the types that a live catalog leaves out because no pool admits them.
var builtinLabels = sync.OnceValue(func() []map[string]string {
	var all []map[string]string
	for _, t := range instance.Builtin() {
		all = append(all, t.Labels(instance.BuiltinRegion))
	}
	return all
})

// whyNoType names the first requirement that leaves nothing.
func (p checkedPool) whyNoType() string {
	var typeLabels, offeringLabels []map[string]string
	for _, t := range p.InstanceTypes {
		typeLabels = append(typeLabels, t.Labels)
		for _, offering := range t.Offerings {
			offeringLabels = append(offeringLabels, nodepool.OfferingLabels(offering))
		}
	}
	var onTypes, onOfferings []v1alpha1.Requirement
	for _, r := range nodepool.Requirements(p.NodePool) {
		switch {
		case r.Key == corev1.LabelTopologyRegion:
			// The built-in types are of one region, so they cannot speak for it.
		case nodepool.IsTypeKey(r.Key):
			onTypes = append(onTypes, r)
		case nodepool.IsDecidedByEC2(r.Key):
			onOfferings = append(onOfferings, r)
		}
	}
	if why := whyNothingMeets(onTypes, slices.Concat(typeLabels, builtinLabels())); why != "" {
		return why
	}
	if why := whyNothingMeets(onOfferings, offeringLabels); why != "" && len(offeringLabels) > 0 {
		return why
	}
	return fmt.Sprintf("the catalog of EC2NodeClass %s has none of the types that it allows, in a region, a zone and with a capacity type that it allows", p.Class.Name)
}

func whyNothingMeets(requirements []v1alpha1.Requirement, candidates []map[string]string) string {
	refusedBy := func(r v1alpha1.Requirement) func(map[string]string) bool {
		return func(labels map[string]string) bool {
			value, present := labels[r.Key]
			return !nodepool.Allows(r, value, present)
		}
	}
	for _, r := range requirements {
		if len(slices.DeleteFunc(slices.Clone(candidates), refusedBy(r))) == 0 {
			return "nothing has " + describe(r) + suggest(r, candidates)
		}
	}
	var before []string
	candidates = slices.Clone(candidates)
	for _, r := range requirements {
		if candidates = slices.DeleteFunc(candidates, refusedBy(r)); len(candidates) == 0 {
			return fmt.Sprintf("nothing has %s as well as %s", describe(r), strings.Join(before, " and "))
		}
		before = append(before, describe(r))
	}
	return ""
}

func describe(r v1alpha1.Requirement) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Key, r.Operator, printing.Some(r.Values, namesShown)))
}

func suggest(r v1alpha1.Requirement, candidates []map[string]string) string {
	keys, values := sets.New[string](), sets.New[string]()
	for _, labels := range candidates {
		keys.Insert(slices.Collect(maps.Keys(labels))...)
		if value, ok := labels[r.Key]; ok {
			values.Insert(value)
		}
	}
	switch {
	case values.Len() == 0:
		return spelling.DidYouMean(r.Key, keys.UnsortedList())
	case values.Len() <= namesShown+1:
		return " (there is " + strings.Join(sets.List(values), ", ") + ")"
	case r.Operator == v1alpha1.OperatorIn:
		return spelling.DidYouMean(r.Values[0], values.UnsortedList())
	}
	return ""
}

func (p checkedPool) unknownLimits(nodes []*corev1.Node) []Finding {
	// The order decides a tie between suggestions: gpu most often means NVIDIA's.
	common := []string{string(instance.ResourceNVIDIAGPU), string(corev1.ResourceCPU), string(corev1.ResourceMemory), string(v1alpha1.ResourceNodes), string(v1alpha1.ResourceHourlyCost)}
	known := sets.New(corev1.ResourcePods, corev1.ResourceEphemeralStorage, instance.ResourcePodENI)
	known.Insert(slices.Collect(maps.Keys(devicePlugins))...)
	for _, name := range common {
		known.Insert(corev1.ResourceName(name))
	}
	for _, t := range p.InstanceTypes {
		known.Insert(slices.Collect(maps.Keys(t.Capacity))...)
	}
	for _, node := range nodes {
		known.Insert(slices.Collect(maps.Keys(node.Status.Capacity))...)
	}
	var names []string
	for name := range known {
		names = append(names, string(name))
	}
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(p.Spec.Limits)) {
		if known.Has(name) {
			continue
		}
		suggestion := cmp.Or(spelling.DidYouMean(string(name), common), spelling.DidYouMean(string(name), names))
		findings = append(findings, p.finding(ReasonUnknownLimitResource,
			"has a limit on %q, which is no resource that its nodes have, so it limits nothing%s.", name, suggestion))
	}
	return findings
}
