package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/plugins/internal/daemons"
)

// Name is the node's name, or its claim's until it has joined.
func (n *Node) Name() string { return n.Info.Node().Name }

func (n *Node) claimName() string {
	if n.Claim == nil {
		return ""
	}
	return n.Claim.Name
}

func (n *Node) created() time.Time {
	if n.Claim != nil {
		return n.Claim.CreationTimestamp.Time
	}
	return n.Real.CreationTimestamp.Time
}

// ByAge orders nodes as a snapshot does.
func ByAge(a, b *Node) int {
	if order := a.created().Compare(b.created()); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.claimName(), b.claimName()), strings.Compare(a.Name(), b.Name()))
}

// IsOpen reports whether the node has joined and been opened.
func (n *Node) IsOpen() bool { return n.Real != nil && IsOpen(n.Real) }

// IsOpen reports whether the launcher has opened a node. Other people's nodes are always open.
func IsOpen(node *corev1.Node) bool {
	_, opening := node.Annotations[v1alpha1.AnnotationOpening]
	return !opening && !hasTaint(node, v1alpha1.TaintUnregistered)
}

// IsReady is true too for a node that was written by hand, and has no conditions.
func IsReady(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
}

// IsSpot goes by Karpenter's label, which our nodes have too, and by that of managed node groups.
func IsSpot(node *corev1.Node) bool {
	return node.Labels[v1alpha1.LabelCapacityType] == string(v1alpha1.CapacityTypeSpot) ||
		node.Labels["eks.amazonaws.com/capacityType"] == "SPOT"
}

// othersLeavingTaints are those with which Karpenter and Cluster Autoscaler mark a node that they are removing.
var othersLeavingTaints = []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}

// IsLeaving reports whether a Node object says that it is on its way out. Its claim may say so sooner.
func IsLeaving(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		// Nobody else would finish removing a node of ours.
		return t.Key == v1alpha1.TaintLeaving || slices.Contains(othersLeavingTaints, t.Key) && node.Labels[v1alpha1.LabelManaged] == ""
	})
}

// IsGivenUp reports whether a claim is in a move or has failed, and so is about to be deleted.
func IsGivenUp(claim *v1alpha1.NodeClaim) bool {
	return claim.Spec.Move != nil || Failure(claim) != nil
}

// Failure returns the condition with which either side has given up on a claim, or nil.
func Failure(claim *v1alpha1.NodeClaim) *metav1.Condition {
	for _, kind := range []string{v1alpha1.ConditionLaunchFailed, v1alpha1.ConditionUnfit} {
		if meta.IsStatusConditionTrue(claim.Status.Conditions, kind) {
			return meta.FindStatusCondition(claim.Status.Conditions, kind)
		}
	}
	return nil
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

// Host returns the name by which seats know the node.
func (n *Node) Host() Host {
	if n.Claim == nil {
		return Host{Node: n.Name()}
	}
	return Host{Claim: n.Claim.Name}
}

// Present counts the node's pods by key, leaving out those that are terminating.
func (k *Keys) Present(pods []*corev1.Pod) map[Key]int {
	present := map[Key]int{}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			present[k.Of(pod)]++
		}
	}
	return present
}

// Workloads returns a node's pods, but for daemon and static pods.
func Workloads(node fwk.NodeInfo) (pods []*corev1.Pod) {
	for _, info := range node.GetPods() {
		if IsWorkload(info.GetPod()) {
			pods = append(pods, info.GetPod())
		}
	}
	return pods
}

// IsWorkload is false for a daemon or static pod.
func IsWorkload(pod *corev1.Pod) bool {
	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !isStatic && !daemons.Is(pod)
}

// MayGain reports whether a claim that has not launched may yet give its node a label.
func (n *Node) MayGain(key string) bool {
	if n.Claim == nil || n.Real != nil || n.Type != nil || !nodepool.IsDecidedByEC2(key) {
		return false
	}
	if _, isDecided := n.Info.Node().Labels[key]; isDecided {
		return false
	}
	// Only the labels of a type are known for certain to be absent.
	return !strings.HasPrefix(key, "karpenter.k8s.aws/") ||
		slices.ContainsFunc(n.Claim.Spec.Offerings, func(o v1alpha1.ClaimOffering) bool {
			offered := n.catalog.Find(o.InstanceType)
			return offered == nil || offered.Labels[key] != ""
		})
}

// OnNode returns a shallow copy of a pod, bound to a node.
func OnNode(pod *corev1.Pod, node string) *corev1.Pod {
	bound := *pod
	if bound.Spec.NodeName = node; bound.UID == "" {
		// Upstream tells a node's pods apart by UID, and logs an error for each without one.
		bound.UID = types.UID("stand-in/" + pod.Namespace + "/" + pod.Name)
	}
	return &bound
}
