package devices

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/printing"
)

// String names a claim as the pod does, and by the object that says what it asks for.
func (c resourceClaim) String() string {
	if c.isNamed() {
		return fmt.Sprintf("claim %s (ResourceClaim %s)", c.Name, *c.ResourceClaimName)
	}
	return fmt.Sprintf("claim %s (ResourceClaimTemplate %s)", c.Name, ptr.Deref(c.ResourceClaimTemplateName, ""))
}

// Explain says why none of a pool's empty nodes gives a pod its devices.
func (a *Allocator) Explain(pod *corev1.Pod, nodes []Node) string {
	w := a.wishOf(pod)
	for _, c := range w.held {
		if node := NodeOf(c.object); node != "" {
			return fmt.Sprintf("the devices of %s are on node %s, so no new node helps while other pods use them", c, node)
		}
	}
	// The fault is with the claims that no node serves even alone, if there are any.
	var faulty, models []string
	for i, c := range w.open {
		alone := &podClaims{open: w.open[i : i+1], keys: w.keys[i : i+1]}
		if !slices.ContainsFunc(nodes, func(node Node) bool {
			return a.allocate(a.stateOf(node), alone, node.Node, sets.Set[*resourcev1.ResourceClaim]{}).err == nil
		}) {
			faulty = append(faulty, c.describe())
		}
	}
	if len(faulty) == 0 {
		for _, c := range slices.Concat(w.open, w.held) {
			faulty = append(faulty, c.describe())
		}
	}
	var failure string
	for _, node := range nodes {
		for _, group := range node.Expected {
			models = append(models, modelOf(group))
		}
		if err := a.Fits(pod, node); err != nil && !errors.Is(err, errNoDevices) && failure == "" {
			failure = fmt.Sprintf("; on %s, %s", node.Labels[corev1.LabelInstanceTypeStable], oneLine(err.Error()))
		}
	}
	return fmt.Sprintf("no type that suits the pod has the devices for %s; its types have %s%s; "+
		"change the claim, allow other types, or declare the devices on the EC2NodeClass",
		strings.Join(faulty, ", and for "), cmp.Or(printing.Distinct(models, ", "), "none"), failure)
}

func (c resourceClaim) describe() string {
	var requests []string
	for _, request := range c.spec.Devices.Requests {
		var ways []string
		for _, way := range Alternatives(request) {
			text := strconv.FormatInt(max(way.Count, 1), 10)
			if way.AllocationMode == resourcev1.DeviceAllocationModeAll {
				text = "all"
			}
			text += " of DeviceClass " + way.DeviceClassName
			for _, selector := range way.Selectors {
				text += " where " + oneLine(ptr.Deref(selector.CEL, resourcev1.CELDeviceSelector{}).Expression)
			}
			amounts := ptr.Deref(way.Capacity, resourcev1.CapacityRequirements{}).Requests
			for _, name := range slices.Sorted(maps.Keys(amounts)) {
				text += fmt.Sprintf(" with %s of %s", new(amounts[name]), name)
			}
			ways = append(ways, text)
		}
		requests = append(requests, strings.Join(ways, ", or else "))
	}
	for _, constraint := range c.spec.Devices.Constraints {
		if name := constraint.MatchAttribute; name != nil {
			requests = append(requests, "the same "+string(*name))
		}
	}
	return fmt.Sprintf("%s, which asks for %s", c, strings.Join(requests, " and "))
}

// oneLine keeps a message short enough for an event.
func oneLine(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(text), " "))
}

func modelOf(group v1alpha1.DeviceGroup) string {
	name := ptr.Deref(group.Attributes["productName"].StringValue, "devices of "+group.Driver)
	if memory, has := group.Capacity["memory"]; has {
		return fmt.Sprintf("%s (%s)", name, &memory.Value)
	}
	return name
}
