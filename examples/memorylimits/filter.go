package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"sigs.k8s.io/yaml"
)

const (
	name = "MemoryLimits"
	// labelExempt is "true" on a namespace whose pods may go anywhere.
	labelExempt = "example.com/any-memory-limit"
)

// filter keeps the sum of a node's memory limits within a share of its memory,
// so that its pods can burst together. The built-in filters add up only requests.
type filter struct {
	// Percent is how much of a node's allocatable memory the limits may add up to.
	Percent int64 `json:"percent"`

	namespaces corelisters.NamespaceLister
}

var (
	_ fwk.PreFilterPlugin   = filter{}
	_ fwk.FilterPlugin      = filter{}
	_ fwk.EnqueueExtensions = filter{}
)

// newFilter is called once for binding, and once for each planner. Only a lister that is asked for here gets filled.
func newFilter(_ context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	f := filter{Percent: 100, namespaces: handle.SharedInformerFactory().Core().V1().Namespaces().Lister()}
	if written, ok := args.(*runtime.Unknown); ok {
		if err := yaml.UnmarshalStrict(written.Raw, &f); err != nil {
			return nil, err
		}
	}
	if f.Percent < 1 || f.Percent > 1000 {
		return nil, fmt.Errorf("percent is %d: use 1 to 1000", f.Percent)
	}
	return f, nil
}

func (filter) Name() string { return name }

// ownLimit is the memory limit of the pod that is being placed.
type ownLimit int64

func (l ownLimit) Clone() fwk.StateData { return l }

// PreFilter does what is the same for every node. Skip spares the pod all calls to Filter.
func (f filter) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	limit := memoryLimit(pod)
	// A lister's only error is that it has no such object yet.
	namespace, err := f.namespaces.Get(pod.Namespace)
	if limit == 0 || err == nil && namespace.Labels[labelExempt] == "true" {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	state.Write(name, ownLimit(limit))
	return nil, nil
}

// PreFilterExtensions returns none, since the state does not depend on other pods.
func (filter) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter takes the node's pods from its argument, so it judges a node that is yet to be bought as it will the real one.
func (f filter) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	own, err := state.Read(name)
	if err != nil {
		return fwk.AsStatus(err)
	}
	sum := int64(own.(ownLimit))
	for _, other := range node.GetPods() {
		sum += memoryLimit(other.GetPod())
	}
	if sum > node.GetAllocatable().GetMemory()*f.Percent/100 {
		return fwk.NewStatus(fwk.Unschedulable, fmt.Sprintf("memory limits would pass %d%% of the node's memory", f.Percent))
	}
	return nil
}

// EventsToRegister names the changes after which a refused pod is worth another try.
func (filter) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete}},
		// A resource that the framework has no name for is written plural.version.group.
		{Event: fwk.ClusterEvent{Resource: "namespaces.v1.", ActionType: fwk.Update}},
	}, nil
}

func memoryLimit(pod *corev1.Pod) int64 {
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	return limits.Memory().Value()
}
