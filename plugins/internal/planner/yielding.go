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
// So it closes a node if some pods could drive its stand-ins away, by a rule of either.
func keepYielding(cluster *snapshot.Snapshot, pods []*corev1.Pod) {
	drivesAway := rivalryOf(pods)
	for i := range cluster.Nodes {
		n := &cluster.Nodes[i]
		var anonymous []*corev1.Pod
		for _, standIn := range n.Yielding {
			n.Closed = n.Closed || drivesAway(standIn)
			pod := *standIn
			pod.Labels, pod.Spec.Affinity = nil, nil
			anonymous = append(anonymous, &pod)
		}
		n.Info = withPods(cluster, n.Info, anonymous)
	}
}

// rivalryOf returns a test for the stand-ins that an anti-affinity or a required spread may keep from some pods' node.
func rivalryOf(pods []*corev1.Pod) func(standIn *corev1.Pod) bool {
	selects := func(written *metav1.LabelSelector, pods ...*corev1.Pod) bool {
		selector, err := metav1.LabelSelectorAsSelector(written)
		return err == nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
	}
	isRival := func(standIn *corev1.Pod) bool {
		return len(fwk.GetPodAntiAffinityTerms(standIn.Spec.Affinity)) > 0 ||
			slices.ContainsFunc(standIn.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
				return c.WhenUnsatisfiable == corev1.DoNotSchedule && selects(c.LabelSelector, pods...)
			}) ||
			slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
				return slices.ContainsFunc(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), func(t corev1.PodAffinityTerm) bool {
					return selects(t.LabelSelector, standIn)
				})
			})
	}
	byOwner := map[string]bool{}
	return func(standIn *corev1.Pod) bool {
		owner := snapshot.Owner(standIn)
		if _, isKnown := byOwner[owner]; !isKnown {
			byOwner[owner] = isRival(standIn)
		}
		return byOwner[owner]
	}
}
