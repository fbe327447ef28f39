package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

// ForPlanning returns the variant that plans start from. It is a step of its own, since it reads every pod and
// most looks at a cluster make no plan. isReplaced says which pods of our leaving nodes get successors elsewhere.
func (s Snapshot) ForPlanning(isReplaced func(*corev1.Pod) bool) Snapshot {
	s = s.Fork()
	s.Nodes = slices.DeleteFunc(s.Nodes, func(node Node) bool { return node.Leaving && node.Real == nil })
	for node := range s.AllNodes {
		switch {
		case !node.Leaving:
			s.Prepare(node)
		case node.Claim != nil:
			// Left in place, a pod would count against its own successor.
			node.Info = WithoutPods(node.Info, slices.DeleteFunc(node.Workloads(), func(pod *corev1.Pod) bool {
				return pod.DeletionTimestamp == nil && !isReplaced(pod)
			}))
		}
	}
	for i, pool := range s.Pools {
		s.Pools[i].Lacks = Lacking(pool.NodePool, s.AllNodes)
	}
	return s
}

// Prepare does for one node that stays what ForPlanning does for all.
func (s Snapshot) Prepare(node *Node) {
	_, reserve := daemons.Owed(s.Daemons, Steady(node.Info.Node(), node.Claim), node.Info)
	if node.Claim != nil {
		if pool := s.Pool(node.Claim.Spec.NodePool); pool != nil {
			reserve.Add(room.Of(nodepool.Reserved(pool.NodePool, node.Info.Node().Status.Allocatable)), 1)
		}
		node.VolumeLimits, node.Overdue = node.catalog.VolumeLimits(node.Claim), node.IsOpen() && node.IsOverdue(s.Now)
	}
	node.Reserve = reserve.List()
}

// WithPods returns a node that also has some pods, which are bound to it. It leaves the given one as it is.
func WithPods(info fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	if len(pods) > 0 {
		info = info.Snapshot()
	}
	for _, pod := range pods {
		// The error is about affinity terms, which the API server has accepted; upstream ignores it too.
		parsed, _ := framework.NewPodInfo(pod)
		info.AddPodInfo(parsed)
	}
	return info
}

// WithoutPods returns a node without some of its pods. It leaves the given one as it is.
func WithoutPods(info fwk.NodeInfo, pods []*corev1.Pod) fwk.NodeInfo {
	if len(pods) > 0 {
		info = info.Snapshot()
	}
	for _, pod := range pods {
		// Only a pod without a UID cannot be removed, and it then counts as staying.
		_ = info.RemovePod(klog.Background(), pod)
	}
	return info
}
