package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// placeHeadroom comes last, so that no buffer takes room or a limit from a real pod.
func (d *draft) placeHeadroom(standIns []*corev1.Pod) {
	d.accept(d.solve(standIns, func(cluster *snapshot.Snapshot) {
		for i, n := range cluster.Nodes {
			if !n.Leaving {
				cluster.Nodes[i].Info = withPods(n.Info, n.Headroom)
			}
		}
	}))
}

// solvePods is solve for real pods.
func (d *draft) solvePods(pods []*corev1.Pod, adjust ...func(*snapshot.Snapshot)) Result {
	if d.snapshot.KeepsHeadroom && slices.ContainsFunc(d.snapshot.Nodes, func(n snapshot.Node) bool { return len(n.Headroom) > 0 }) {
		adjust = append(adjust, keepHeadroom)
	}
	return d.solve(pods, adjust...)
}

// keepHeadroom lets the stand-ins take their room, but count for no rule: the scheduler that binds the pods will not see them.
func keepHeadroom(cluster *snapshot.Snapshot) {
	for i := range cluster.Nodes {
		n := &cluster.Nodes[i]
		var anonymous []*corev1.Pod
		for _, standIn := range n.Headroom {
			n.Closed = n.Closed || len(fwk.GetPodAntiAffinityTerms(standIn.Spec.Affinity)) > 0
			pod := *standIn
			pod.Labels, pod.Spec.Affinity = nil, nil
			anonymous = append(anonymous, &pod)
		}
		n.Info = withPods(n.Info, anonymous)
	}
}
