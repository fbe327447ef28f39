package filters

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Cycle is the plugins' state for one pod, or for pods that they cannot tell apart.
type Cycle struct {
	runner  *Runner
	state   fwk.CycleState
	plugins []pluginState
}

type pluginState struct {
	pod   *corev1.Pod
	skip  bool
	nodes *fwk.PreFilterResult
}

// Begin starts a cycle.
func (r *Runner) Begin() *Cycle {
	return &Cycle{runner: r, state: framework.NewCycleState(), plugins: make([]pluginState, len(r.plugins))}
}

// PreFilter readies the plugins of some kinds for a pod, showing them the given
// nodes. It may be called again, for another pod or other nodes.
func (c *Cycle) PreFilter(ctx context.Context, kinds Kind, pod *corev1.Pod, nodes []fwk.NodeInfo) (status *fwk.Status) {
	var running string
	defer c.finish(&running, &status)
	c.runner.lister.shown = nodes
	for i := range c.plugins {
		if c.runner.plugins[i].kind&kinds != 0 {
			c.plugins[i] = pluginState{pod: pod}
		}
	}
	for _, i := range c.runner.preFilters {
		p := &c.runner.plugins[i]
		if p.kind&kinds&^c.runner.muted == 0 {
			continue
		}
		running = p.name
		c.plugins[i].nodes, status = p.preFilter.PreFilter(ctx, c.state, pod, nodes)
		if c.plugins[i].skip = status.IsSkip(); !c.plugins[i].skip && !status.IsSuccess() {
			return status
		}
	}
	return nil
}

// NamesNodes reports whether a PreFilter has confined the pod to nodes that it named.
func (c *Cycle) NamesNodes() bool {
	return slices.ContainsFunc(c.plugins, func(state pluginState) bool { return !state.skip && !state.nodes.AllNodes() })
}

// Filter returns nil if the plugins of some kinds, which PreFilter has readied, accept a node.
func (c *Cycle) Filter(ctx context.Context, kinds Kind, node fwk.NodeInfo) (status *fwk.Status) {
	var running string
	defer c.finish(&running, &status)
	c.runner.lister.judged = node
	for _, i := range c.runner.preFilters {
		if state := &c.plugins[i]; !state.nodes.AllNodes() && c.isActive(i, kinds) && !state.nodes.NodeNames.Has(node.Node().Name) {
			running = c.runner.plugins[i].name
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod is confined to other nodes by name")
		}
	}
	for _, i := range c.runner.filters {
		if !c.isActive(i, kinds) {
			continue
		}
		p := &c.runner.plugins[i]
		running = p.name
		if status = p.filter.Filter(ctx, c.state, c.plugins[i].pod, node); !status.IsSuccess() {
			return status
		}
	}
	return nil
}

// Added tells the plugins of some kinds that a pod has joined a node since PreFilter.
func (c *Cycle) Added(ctx context.Context, kinds Kind, pod fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	return c.extend(ctx, kinds, fwk.PreFilterExtensions.AddPod, pod, node)
}

// Removed tells the plugins of some kinds that a pod has left a node since PreFilter.
func (c *Cycle) Removed(ctx context.Context, kinds Kind, pod fwk.PodInfo, node fwk.NodeInfo) *fwk.Status {
	return c.extend(ctx, kinds, fwk.PreFilterExtensions.RemovePod, pod, node)
}

type extension func(fwk.PreFilterExtensions, context.Context, fwk.CycleState, *corev1.Pod, fwk.PodInfo, fwk.NodeInfo) *fwk.Status

func (c *Cycle) extend(ctx context.Context, kinds Kind, call extension, pod fwk.PodInfo, node fwk.NodeInfo) (status *fwk.Status) {
	var running string
	defer c.finish(&running, &status)
	for _, i := range c.runner.preFilters {
		if !c.isActive(i, kinds) {
			continue
		}
		p := &c.runner.plugins[i]
		running = p.name
		if extensions := p.preFilter.PreFilterExtensions(); extensions != nil {
			if status = call(extensions, ctx, c.state, c.plugins[i].pod, pod, node); !status.IsSuccess() {
				return status
			}
		}
	}
	return nil
}

func (c *Cycle) isActive(i int, kinds Kind) bool {
	return c.runner.plugins[i].kind&kinds&^c.runner.muted != 0 && !c.plugins[i].skip
}

// finish turns a panic into an error, and names the plugin on a copy of the
// status, which the plugin may share between calls.
func (c *Cycle) finish(running *string, status **fwk.Status) {
	if cause := recover(); cause != nil {
		*status = fwk.AsStatus(fmt.Errorf("panic: %v", cause))
	}
	if s := *status; s != nil {
		*status = fwk.NewStatus(s.Code(), s.Reasons()...).WithPlugin(*running)
		if !s.IsSuccess() && c.runner.KindOf(*status) == Users {
			c.runner.UsersRefusal = *status
		}
	}
	c.runner.lister.shown, c.runner.lister.judged = nil, nil
}
