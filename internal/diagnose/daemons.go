package diagnose

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// devicePlugins gives each resource that only a device plugin advertises the word by which its vendor's plugin is known.
var devicePlugins = map[corev1.ResourceName]string{
	instance.ResourceNVIDIAGPU:  "nvidia",
	instance.ResourceAMDGPU:     "amd",
	instance.ResourceGaudi:      "habana",
	instance.ResourceNeuron:     "neuron",
	instance.ResourceNeuronCore: "neuron",
	instance.ResourceEFA:        "efa-", // Without the hyphen it is in "default".
}

// DevicesAwaited finds the pools that lack the plugin for a device that the pods could ask them for.
func (c CheckedCluster) DevicesAwaited() []Finding {
	var findings []Finding
	for _, pool := range c.Pools {
		if pool.Class != nil {
			findings = append(findings, c.missingDevicePlugins(checkedPool{pool}, pool.Admitted(), true)...)
		}
	}
	return findings
}

// missingDevicePlugins looks at the devices that a pod could ask a pool for and,
// unless onlyAskedFor, at those that all of its types have.
func (c CheckedCluster) missingDevicePlugins(pool checkedPool, admitted []v1alpha1.InstanceType, onlyAskedFor bool) []Finding {
	var findings []Finding
	reported := map[string]bool{}
	for _, device := range slices.Sorted(maps.Keys(devicePlugins)) {
		vendor := devicePlugins[device]
		equipped := slices.DeleteFunc(slices.Clone(admitted), func(t v1alpha1.InstanceType) bool { return !has(t.Allocatable, device) })
		shippedInImage := device == instance.ResourceNVIDIAGPU && instance.Family(&pool.Class.Spec) == v1alpha1.AMIFamilyBottlerocket
		if len(equipped) == 0 || shippedInImage || reported[vendor] || c.isAdvertised(pool, device) {
			continue
		}
		nodes := pool.sampleNodes(equipped)
		if (onlyAskedFor || len(equipped) < len(admitted)) && !slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool {
			return has(inventory.Requests(pod), device) && pool.shutsOut(&pod.Spec) == nil && selectsAny(&pod.Spec, nodes)
		}) {
			continue
		}
		if why := c.whyNoPlugin(pool, vendor, nodes); why != "" {
			reported[vendor] = true
			findings = append(findings, pool.finding(ReasonNoDevicePlugin,
				"buys nodes with %s, but no DaemonSet on those nodes seems to provide it, so pods that request it will wait in vain. %s.", device, why))
		}
	}
	return findings
}

func has(resources corev1.ResourceList, name corev1.ResourceName) bool {
	quantity := resources[name]
	return !quantity.IsZero()
}

func (c CheckedCluster) isAdvertised(pool checkedPool, device corev1.ResourceName) bool {
	return slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool {
		return inventory.PoolOf(node) == pool.Name && has(node.Status.Allocatable, device)
	})
}

// whyNoPlugin returns the fix, or "" when some DaemonSet looks like the vendor's device plugin and would run there.
func (c CheckedCluster) whyNoPlugin(pool checkedPool, vendor string, nodes []*corev1.Node) string {
	why := "Install the device plugin"
	if len(pool.Spec.Template.Spec.Taints) > 0 {
		why += ", with a toleration for the pool's taints"
	}
	for _, set := range c.DaemonSets {
		if !isDevicePlugin(set, vendor) {
			continue
		}
		spec := &set.Spec.Template.Spec
		switch taint := pool.shutsOut(spec); {
		case taint != nil:
			why = "Give the device plugin, DaemonSet " + inventory.Key(set) + ", a toleration for " + taint.ToString()
		case selectsAny(spec, nodes) || selectsDiscoveredLabels(spec):
			return ""
		default:
			why = "The device plugin, DaemonSet " + inventory.Key(set) + ", selects other nodes: give the pool the labels that it selects"
		}
	}
	return why
}

func isDevicePlugin(set *appsv1.DaemonSet, vendor string) bool {
	text := set.Name
	for _, container := range set.Spec.Template.Spec.Containers {
		text += " " + container.Name + " " + container.Image
	}
	if !strings.Contains(text, "device-plugin") && !strings.Contains(text, "deviceplugin") && !strings.Contains(text, "dra-driver") {
		return false
	}
	// One that names no vendor gets the benefit of the doubt. An image's tag may well end in amd64.
	text = strings.ReplaceAll(text, "amd64", "")
	others := append(slices.Collect(maps.Values(devicePlugins)), "rocm")
	return strings.Contains(text, vendor) || vendor == "amd" && strings.Contains(text, "rocm") ||
		!slices.ContainsFunc(others, func(other string) bool { return strings.Contains(text, other) })
}

// selectsDiscoveredLabels reports whether a pod selects what feature discovery puts on a node after boot.
func selectsDiscoveredLabels(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(inventory.NodeRequirements(spec), func(r corev1.NodeSelectorRequirement) bool {
		return strings.HasPrefix(r.Key, "feature.node.kubernetes.io/") || strings.HasPrefix(r.Key, "nvidia.com/")
	})
}

func (c CheckedCluster) oversizedDaemons(pool checkedPool, admitted []v1alpha1.InstanceType) (findings []Finding) {
	for _, set := range c.DaemonSets {
		spec := &set.Spec.Template.Spec
		requests := inventory.Requests(&corev1.Pod{Spec: *spec})
		if pool.shutsOut(spec) != nil || slices.ContainsFunc(admitted, func(t v1alpha1.InstanceType) bool {
			fits, _ := quota.LessThanOrEqual(requests, t.Allocatable)
			return fits
		}) || !selectsAny(spec, pool.sampleNodes(admitted)) {
			continue
		}
		finding := pool.finding(ReasonDaemonSetTooLarge, "allows no type that could hold a pod of DaemonSet %s, so its nodes are bought "+
			"without room for one. Lower the DaemonSet's requests, or allow larger types.", inventory.Key(set))
		finding.Objects = append(finding.Objects, "DaemonSet "+inventory.Key(set))
		findings = append(findings, finding)
	}
	return findings
}

func (c CheckedCluster) shutOutDaemons(pool checkedPool, admitted []v1alpha1.InstanceType) []Finding {
	var nodes []*corev1.Node
	shutOut := map[string][]string{}
	for _, set := range c.DaemonSets {
		spec := &set.Spec.Template.Spec
		taint := pool.shutsOut(spec)
		if taint == nil {
			continue
		}
		if nodes == nil {
			nodes = pool.sampleNodes(admitted)
		}
		if selectsAny(spec, nodes) {
			shutOut[taint.ToString()] = append(shutOut[taint.ToString()], "DaemonSet "+inventory.Key(set))
		}
	}
	var findings []Finding
	for _, taint := range slices.Sorted(maps.Keys(shutOut)) {
		finding := pool.finding(ReasonDaemonSetShutOut, "has the taint %s, which shuts out %s. Add a toleration to each that should run on the pool's nodes.",
			taint, printing.Some(shutOut[taint], namesShown))
		finding.Objects = append(finding.Objects, shutOut[taint]...)
		findings = append(findings, finding)
	}
	return findings
}

// shutsOut returns a taint of the pool that keeps such a pod away, or nil.
func (p checkedPool) shutsOut(spec *corev1.PodSpec) *corev1.Taint {
	taint, found := corehelpers.FindMatchingUntoleratedTaint(klog.Background(), p.Spec.Template.Spec.Taints, spec.Tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
	if !found {
		return nil
	}
	return &taint
}

// sampleNodes returns a labelled node for each type. They take turns at the
// offerings and at the pool's own label values, which is enough for a warning.
func (p checkedPool) sampleNodes(types []v1alpha1.InstanceType) []*corev1.Node {
	const fewest = 12
	nodes := make([]*corev1.Node, max(len(types), fewest))
	for i := range nodes {
		t, round := types[i%len(types)], i%len(types)+i/len(types)
		labels := nodepool.Labels(p.NodePool)
		for _, r := range p.Spec.Template.Spec.Requirements {
			if r.Operator == v1alpha1.OperatorIn {
				labels[r.Key] = r.Values[round%len(r.Values)]
			}
		}
		maps.Copy(labels, t.Labels)
		maps.Copy(labels, nodepool.OfferingLabels(t.Offerings[round%len(t.Offerings)]))
		nodepool.AddOldSpellings(labels)
		nodes[i] = &corev1.Node{}
		nodes[i].Labels = labels
	}
	return nodes
}

func selectsAny(spec *corev1.PodSpec, nodes []*corev1.Node) bool {
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // A selector that does not parse matches nothing.
		return matches
	})
}
