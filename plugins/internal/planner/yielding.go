package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
		adjust = append(adjust, func(cluster *snapshot.Snapshot) { keepYielding(cluster, pods) })
	}
	return d.solve(pods, adjust...)
}

// keepYielding lets the stand-ins take their room, but count for no rule: the scheduler that binds the pods will not see them.
// So it closes a node whose stand-ins an anti-affinity could drive away, be it their own or that of some pods.
func keepYielding(cluster *snapshot.Snapshot, pods []*corev1.Pod) {
	repelled := map[string]labels.Selector{}
	for _, pod := range pods {
		for _, term := range fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity) {
			if selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector); err == nil {
				repelled[metav1.FormatLabelSelector(term.LabelSelector)] = selector
			}
		}
	}
	for i := range cluster.Nodes {
		n := &cluster.Nodes[i]
		var anonymous []*corev1.Pod
		for _, standIn := range n.Yielding {
			n.Closed = n.Closed || len(fwk.GetPodAntiAffinityTerms(standIn.Spec.Affinity)) > 0
			for _, selector := range repelled {
				n.Closed = n.Closed || selector.Matches(labels.Set(standIn.Labels))
			}
			pod := *standIn
			pod.Labels, pod.Spec.Affinity = nil, nil
			anonymous = append(anonymous, &pod)
		}
		n.Info = withPods(cluster, n.Info, anonymous)
	}
}
