// Package planner decides which nodes to buy for some pods, and where each pod
// goes. Buying, descheduling and the plan command all call it.
package planner

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Config is what a Planner is built from. Build it before the informers start.
type Config struct {
	// Profile is the scheduler's, defaulted. The planner leaves out Mortise's own plugin and preemption.
	Profile config.KubeSchedulerProfile
	// Plugins are the users' own.
	Plugins frameworkruntime.Registry

	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	// KubeConfig and DRA are the live scheduler's, and nil offline.
	KubeConfig *rest.Config
	DRA        fwk.SharedDRAManager

	// IgnorePreferences plans as if pods had no preferred rules.
	IgnorePreferences bool
	// RequireReplicaSpread puts the replicas of a controller on at least two nodes and zones.
	RequireReplicaSpread bool
	// Limits cap all pools together.
	Limits corev1.ResourceList
	// Policies set those of a plan's demand that depend on where pods are.
	Policies []demand.Provider
}

// Interface is a Planner, or something that wraps one.
type Interface interface {
	Plan(context.Context, snapshot.Snapshot, demand.List) (Result, error)
}

// Result is a plan. Every pod of the demand is in exactly one of its first three lists, as the pointer that was
// passed in, but that a pod which only wants a node is not on the one that it gets.
type Result struct {
	NewNodes   []NewNode
	Placements []Placement
	Unplaced   []Unplaced
	// Relaxed are the placed pods that had to give up a preferred rule.
	Relaxed []*corev1.Pod
	// PluginRefusal quotes the last time that a user's plugin refused a pod some node, if any did.
	PluginRefusal string
}

// NewNode is a node to buy.
type NewNode struct {
	Pool *v1alpha1.NodePool
	// Offerings each hold all the pods, best first. They have one capacity type
	// and one set of daemons, and agree on every topology key that the pods use.
	Offerings []v1alpha1.ClaimOffering
	// Labels are those common to the offerings, with the pool's own.
	Labels map[string]string
	// Allocatable is the least of the offerings', and Capacity the most.
	Allocatable, Capacity corev1.ResourceList
	// DaemonSets are named namespace/name.
	DaemonSets []string
	Pods       []*corev1.Pod
	// CoveredBy is the commitment that the node is bought to use, if any.
	CoveredBy *v1alpha1.Commitment
	// Why says in a sentence why the first offering was chosen.
	Why string
}

// Claim returns the NodeClaim that buys the node.
func (n NewNode) Claim(name string) *v1alpha1.NodeClaim {
	template := n.Pool.Spec.Template
	class := template.Spec.NodeClassRef.Name
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:       name,
			Labels:     map[string]string{v1alpha1.LabelNodePool: n.Pool.Name, v1alpha1.LabelNodeClass: class},
			Finalizers: []string{v1alpha1.Finalizer},
		},
		Spec: v1alpha1.NodeClaimSpec{
			NodePool:               n.Pool.Name,
			NodeClass:              class,
			Offerings:              n.Offerings,
			Labels:                 n.Labels,
			Annotations:            template.Metadata.Annotations,
			Taints:                 template.Spec.Taints,
			StartupTaints:          template.Spec.StartupTaints,
			Allocatable:            n.Allocatable,
			Capacity:               n.Capacity,
			DaemonSets:             n.DaemonSets,
			StartupTimeout:         n.Pool.Spec.StartupTimeout.Or(v1alpha1.DefaultStartupTimeout),
			TerminationGracePeriod: template.Spec.TerminationGracePeriod,
		},
	}
}

// Placement puts pods on a node of the snapshot.
type Placement struct {
	Node string
	Pods []*corev1.Pod
}

// Unplaced is a pod that gets no node.
type Unplaced struct {
	Pod *corev1.Pod
	// Reason is one of the reasons of v1alpha1.PodConditionNodePlanned.
	Reason string
	// Message gives, pool by pool, what refused the pod in numbers, the nearest
	// miss and the fix. It stays the same for as long as the cause does.
	Message string
	// NodeOf names the pool, if the pod only wanted one of its nodes.
	NodeOf string
}

// IsFundamental reports whether the reason of an Unplaced says that no node could be bought for the pod, whatever the
// limits, the stock and other pods.
func IsFundamental(reason string) bool {
	return reason == v1alpha1.ReasonNoInstanceTypeFits || reason == v1alpha1.ReasonNoNodePoolMatches
}
