package snapshot

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
	"github.com/mortise-autoscaler/mortise/plugins/internal/hypothetical"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
)

func (s *Setup) derive(from origin) Node {
	var node Node
	if claim := from.claim; claim != nil {
		if node = ofClaim(claim, s.CatalogOf(claim)); from.info == nil {
			node = Expected(claim, node.catalog, s.Daemons)
		}
		node.Draining = claim.DeletionTimestamp != nil
		node.Leaving = node.Draining || from.isClosing || IsGivenUp(claim)
	}
	if info := from.info; info != nil {
		node.Info, node.Real, node.Pods, node.LastUsed = info, info.Node(), Workloads(info), from.lastUsed
		node.Leaving = node.Leaving || IsLeaving(node.Real)
		node.Closed = node.IsOpen() && !IsReady(node.Real) || protection.AwaitsJobs(node.Real)
		if AwaitsDaemons(node.Real) {
			node.Info = showing(info, uncordoned(node.Real))
		}
		if node.Claim != nil && !node.Leaving && (!node.IsOpen() || !from.isOverdue) {
			node.Info = showing(info, node.started(!node.IsOpen() || from.isSeated || len(node.Pods) == 0))
		}
	}
	s.Prepare(&node)
	node.origin = &from
	node.isUnsettled = node.Claim != nil && (node.Leaving || !node.IsOpen() || AwaitsDaemons(node.Real) ||
		len(node.Claim.Spec.Seats) > 0 || from.isSeated || !from.isOverdue && !node.IsInService())
	return node
}

// Prepare works out what a node costs, and what is kept free on it.
func (s *Snapshot) Prepare(node *Node) {
	if !node.isPriced {
		s.price(node)
	}
	absent, reserve := daemons.Owed(s.Daemons, Steady(node.Info.Node(), node.Claim), node.Info)
	if node.Claim != nil {
		if pool := s.Pool(node.Claim.Spec.NodePool); pool != nil {
			reserve.Add(room.Of(nodepool.Reserved(pool.NodePool, node.Info.Node().Status.Allocatable)), 1)
		}
		node.VolumeLimits, node.Overdue = node.catalog.VolumeLimits(node.Claim), node.IsOpen() && node.IsOverdue(s.Now)
	}
	node.Reserve, node.Free = reserve.List(), room.Free(node.Info)
	node.Free.Take(absent, 1)
	node.Free.Take(reserve, 1)
}

// Expect counts a pod that is not bound yet on one of a fork's nodes.
func (s *Snapshot) Expect(node *Node, pod *corev1.Pod) {
	pod = OnNode(s.Devices.Counted(pod), node.Name())
	if node.Info, node.Revision = WithPods(node.Info, []*corev1.Pod{pod}), 0; IsWorkload(pod) {
		node.Pods = append(slices.Clip(node.Pods), pod)
	}
	s.Prepare(node)
}

// showing returns a node that has the pods of one, without copying them, and the object of another.
func showing(info *framework.NodeInfo, node *corev1.Node) *framework.NodeInfo {
	shown := *info
	shown.SetNode(node)
	return &shown
}

// AwaitsDaemons reports whether Mortise has cordoned a node so that its daemon pods are placed first.
func AwaitsDaemons(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationAwaitedDaemons)
}

func ofClaim(claim *v1alpha1.NodeClaim, catalog Catalog) Node {
	got := launched(claim)
	node := Node{Claim: claim, Type: catalog.Find(got.InstanceType), Price: LaunchPrice(claim), catalog: catalog}
	if today := catalog.Offering(got); today != nil {
		// A spot price moves after the launch.
		node.Price = today.Price
	}
	return node
}

// LaunchPrice returns what a claim's instance cost at its launch, or until then the price of its first offering.
func LaunchPrice(claim *v1alpha1.NodeClaim) v1alpha1.Price {
	if claim.Status.InstanceType == "" && len(claim.Spec.Offerings) > 0 {
		return claim.Spec.Offerings[0].Price
	}
	return claim.Status.Price
}

// Expected returns the node that a claim promises before its instance has joined.
func Expected(claim *v1alpha1.NodeClaim, catalog Catalog, all []daemons.Daemon) Node {
	node, labels, allocatable := ofClaim(claim, catalog), map[string]string{}, claim.Spec.Allocatable
	maps.Copy(labels, claim.Spec.Labels)
	if node.Type != nil {
		allocatable = node.Type.Allocatable
		maps.Copy(labels, catalog.Labels(launched(claim)))
	}
	info := framework.NewNodeInfo()
	info.SetNode(hypothetical.Node(claim.Name, labels, claim.Spec.Taints, allocatable))
	// The labels that the offerings share may be too few to tell which daemons come.
	for _, daemon := range all {
		if !daemon.Surge && slices.Contains(claim.Spec.DaemonSets, daemon.Name) {
			info.AddPod(OnNode(daemon.Pod, claim.Name))
		}
	}
	node.Info = info
	return node
}

func uncordoned(node *corev1.Node) *corev1.Node {
	open := *node
	open.Spec.Unschedulable = false
	open.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnschedulable
	})
	return &open
}
