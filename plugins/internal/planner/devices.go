package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner/options"
)

// readClaims returns a function that gives a pod of the demand as the search sees it, with its devices counted.
// A claim that pods share counts for the first of them, unless a pod that has a node has brought it already.
func (r *run) readClaims(inventory *devices.Inventory, pods []*corev1.Pod) func(*corev1.Pod) *corev1.Pod {
	r.allocator = inventory.NewAllocator(r.ctx, func(name string) []fwk.PodInfo {
		if n := r.existingNode(name); n != nil {
			return n.base.GetPods()
		}
		return nil
	})
	first := map[string]*corev1.Pod{}
	for _, pod := range pods {
		for _, key := range devices.Named(pod) {
			if first[key] == nil || comparePods(pod, first[key]) < 0 {
				first[key] = pod
			}
		}
	}
	for i := 0; len(first) > 0 && i < r.existingCount; i++ {
		for _, placed := range r.nodes[i].base.GetPods() {
			for _, key := range devices.Named(placed.GetPod()) {
				delete(first, key)
			}
		}
	}
	return func(pod *corev1.Pod) *corev1.Pod {
		brings := slices.DeleteFunc(devices.Named(pod), func(key string) bool { return first[key] != pod })
		return inventory.Together(inventory.Counted(asPending(pod), brings...))
	}
}

// CheckClaims implements filters.ClusterView.
func (r *run) CheckClaims(pod *corev1.Pod) error { return r.allocator.Check(pod) }

// Allocate implements filters.ClusterView. A node whose type is undecided must serve the pod whichever it gets.
func (r *run) Allocate(pod *corev1.Pod, info fwk.NodeInfo) (err error) {
	node := devices.Node{Node: info.Node(), Pods: info.GetPods()}
	var byType [][]v1alpha1.DeviceGroup
	if n := r.existingNode(node.Name); n != nil {
		byType = n.given.ExpectedDevices()
	} else {
		for i := range r.pools {
			if pool := &r.pools[i]; pool.NodePool.Name == node.Labels[v1alpha1.LabelNodePool] {
				offered := pool.InstanceTypes.Find(node.Labels[corev1.LabelInstanceTypeStable])
				node.Expected = ptr.Deref(offered, v1alpha1.InstanceType{}).Devices
			}
		}
	}
	if len(byType) == 0 {
		return r.allocator.Fits(pod, node)
	}
	for i := 0; i < len(byType) && err == nil; i++ {
		node.Expected = byType[i]
		err = r.allocator.Fits(pod, node)
	}
	return err
}

func emptyNode(option options.NodeOption) devices.Node {
	return devices.Node{
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: option.Labels()}},
		Pods: slices.Clip(option.Daemons.Pods), Expected: option.Type.Devices,
	}
}

// hasDevicesFor reports whether all of a node's pods would get their devices on another option.
func (r *run) hasDevicesFor(n *node, option options.NodeOption) bool {
	var other devices.Node
	for _, d := range n.pods {
		if len(d.pod.Spec.ResourceClaims) == 0 {
			continue
		}
		if other.Node == nil {
			other = emptyNode(option)
		}
		if r.allocator.Fits(d.pod, other) != nil {
			return false
		}
		other.Pods = append(other.Pods, d)
	}
	return true
}

func (e *explainer) explainDevices(pod *corev1.Pod, pool int) string {
	var nodes []devices.Node
	for option := range e.market.InPool(pool).Types() {
		nodes = append(nodes, emptyNode(option))
	}
	return e.allocator.Explain(pod, nodes)
}
