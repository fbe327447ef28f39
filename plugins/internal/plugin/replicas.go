package plugin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// soleDomain returns the zone that holds all of a replica's siblings, or "" if
// it has none or they are spread already. With requireReplicaSpread the replica
// takes no free room there. It goes to the planner, which alone can tell whether
// another zone or node can be had, and which seats it there if not.
func (p *Plugin) soleDomain(pod *corev1.Pod, nodes []fwk.NodeInfo, board *seats.Board) (domain string) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if !p.RequireReplicaSpread || controller == nil || controller.Kind == "Job" {
		return ""
	}
	for _, node := range nodes {
		if !p.of(pod, node, board).controllers().Has(controller.UID) || board.IsLeaving(node.Node()) {
			continue
		}
		if domain != "" && domain != domainOf(node.Node()) {
			return ""
		}
		domain = domainOf(node.Node())
	}
	return domain
}

const crowdedKey = stateKey + "/crowded"

// spotPool is what EC2 takes back together. The zero value stands for every node that is not spot.
type spotPool struct{ instanceType, zone string }

// Clone shares the state, which nothing changes.
func (s *spotPool) Clone() fwk.StateData { return s }

func spotPoolOf(node *corev1.Node) spotPool {
	if !snapshot.IsSpot(node) {
		return spotPool{}
	}
	return spotPool{node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelTopologyZone]}
}

// soleSpotPool returns the one that holds all of a replica's siblings, if there is one. Preferences come first.
func (p *Plugin) soleSpotPool(pod *corev1.Pod, feasible []fwk.NodeInfo) (sole spotPool) {
	controller, board := metav1.GetControllerOfNoCopy(pod), p.Board()
	if controller == nil || workloads.RunsToCompletion(pod) || hasPreferences(pod, feasible) ||
		!slices.ContainsFunc(feasible, func(node fwk.NodeInfo) bool { return snapshot.IsSpot(node.Node()) }) {
		return sole
	}
	// A snapshot's list cannot fail.
	nodes, _ := p.handle.SnapshotSharedLister().NodeInfos().List()
	for _, node := range nodes {
		if !p.of(pod, node, board).controllers().Has(controller.UID) || board.IsLeaving(node.Node()) {
			continue
		}
		own := spotPoolOf(node.Node())
		if own == (spotPool{}) || sole != (spotPool{}) && own != sole {
			return spotPool{}
		}
		sole = own
	}
	return sole
}

// domainOf is a node's zone, or the node itself if it has none.
func domainOf(node *corev1.Node) string {
	if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" {
		return zone
	}
	return node.Name
}
