package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// placeYielding comes last, so that no stand-in that yields takes room or a limit from a real pod.
func (d *draft) placeYielding(standIns []*corev1.Pod) {
	d.accept(d.solve(standIns, func(cluster *snapshot.Snapshot) {
		for i, n := range cluster.Nodes {
			if !n.Leaving {
				cluster.Nodes[i].Info = withPods(cluster, n.Info, n.Yielding)
			}
		}
	}))
}

// solvePods is solve for real pods.
func (d *draft) solvePods(pods []*corev1.Pod, adjust ...func(*snapshot.Snapshot)) Result {
	if d.snapshot.KeepsYielding && slices.ContainsFunc(d.snapshot.Nodes, func(n snapshot.Node) bool { return len(n.Yielding) > 0 }) {
		adjust = append(adjust, keepYielding)
	}
	return d.solve(pods, adjust...)
}

// keepYielding lets the stand-ins take their room, but count for no rule: the scheduler that binds the pods will not see them.
func keepYielding(cluster *snapshot.Snapshot) {
	for i := range cluster.Nodes {
		n := &cluster.Nodes[i]
		var anonymous []*corev1.Pod
		for _, standIn := range n.Yielding {
			n.Closed = n.Closed || len(fwk.GetPodAntiAffinityTerms(standIn.Spec.Affinity)) > 0
			pod := *standIn
			pod.Labels, pod.Spec.Affinity = nil, nil
			anonymous = append(anonymous, &pod)
		}
		n.Info = withPods(cluster, n.Info, anonymous)
	}
}
