package claim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/launcher/internal/kube"
)

const (
	// daemonPatience is how long a Ready node stays closed for a DaemonSet that does not get its pod there.
	daemonPatience = 15 * time.Second
	// queuePatience is how long it stays closed for a daemon pod that its scheduler has not tried yet.
	queuePatience = 10 * time.Minute
	// daemonIsLate is a wait after which a daemon pod's arrival shows that the DaemonSet controller has a backlog.
	daemonIsLate = 3 * time.Second
	// taintPatience is how long that wait is put off while a passing taint keeps the daemon out.
	// It ends, because the agent that lifts the taint may itself need an open node.
	taintPatience = 2 * time.Minute

	// The values of AnnotationOpening say whose the cordon is.
	cordonOurs   = "true"
	cordonTheirs = "already-cordoned"

	// karpenterUnregistered is in the user data of custom images that were made for Karpenter.
	karpenterUnregistered = "karpenter.sh/unregistered"
)

func isUnregistered(node *corev1.Node) bool {
	return node.Labels[v1alpha1.LabelNodeClaim] == "" || kube.HasTaint(node, v1alpha1.TaintUnregistered)
}

func isOpening(node *corev1.Node) bool {
	_, opening := node.Annotations[v1alpha1.AnnotationOpening]
	return opening
}

// register gives a new node all that its claim says, and swaps its boot taint for a cordon.
func register(node *corev1.Node, claim *v1alpha1.NodeClaim, typeLabels map[string]string) {
	kube.KeepFinalizer(node)
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	// A kubelet that registers a second time has the boot taint again.
	fresh := kube.HasTaint(node, v1alpha1.TaintUnregistered) || (isUnregistered(node) && !kube.Is(claim, v1alpha1.ConditionRegistered))
	maps.Copy(node.Labels, map[string]string{v1alpha1.LabelManaged: "true", v1alpha1.LabelNodeClaim: claim.Name})
	if !fresh {
		return
	}
	maps.Copy(node.Labels, claim.Spec.Labels)
	maps.Copy(node.Labels, typeLabels)
	maps.Copy(node.Labels, nodepool.OfferingLabels(kube.OfferingOf(claim)))
	node.Labels[v1alpha1.LabelNodePool], node.Labels[v1alpha1.LabelNodeClass] = claim.Spec.NodePool, claim.Spec.NodeClass

	taints := claim.Spec.Taints
	// A node that booted with our user data had its start-up taints, and an agent may have lifted them already.
	if !kube.HasTaint(node, v1alpha1.TaintUnregistered) {
		taints = slices.Concat(taints, claim.Spec.StartupTaints)
	}
	for _, taint := range taints {
		kube.AddTaint(node, taint)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == v1alpha1.TaintUnregistered || taint.Key == karpenterUnregistered
	})

	for key, value := range claim.Spec.Annotations {
		if key != v1alpha1.AnnotationOpening {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
		}
	}
	// A node opens once. Opening again, long past its deadline, it would be taken for a failed launch.
	if kube.Is(claim, v1alpha1.ConditionOpened) {
		return
	}
	cordon := cordonOurs
	if node.Spec.Unschedulable {
		cordon = cordonTheirs
	}
	node.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationOpening, cordon)
}

func uncordon(node *corev1.Node) {
	if isOpening(node) && node.Annotations[v1alpha1.AnnotationOpening] != cordonTheirs {
		node.Spec.Unschedulable = false
		// The node controller would lift the taint that mirrors the cordon, but a moment later.
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
	}
	delete(node.Annotations, v1alpha1.AnnotationOpening)
}

// open lifts the cordon if it is time, and returns the claim's Opened condition.
func (c *Controller) open(ctx context.Context, claim *v1alpha1.NodeClaim, node *corev1.Node) (metav1.Condition, error) {
	opened := func(message string) metav1.Condition {
		return kube.NewCondition(v1alpha1.ConditionOpened, true, "Opened", message)
	}
	closed := func(recheck time.Duration, reason, message string) (metav1.Condition, error) {
		c.starting.AddAfter(claim.Name, min(recheck, kube.StartupTimeLeft(claim)))
		return kube.NewCondition(v1alpha1.ConditionOpened, false, reason, message), nil
	}
	if !isOpening(node) {
		if kube.Is(claim, v1alpha1.ConditionOpened) {
			return kube.Condition(claim, v1alpha1.ConditionOpened), nil
		}
		return opened(""), nil
	}
	if !kube.IsReady(node) {
		return closed(time.Hour, "NodeNotReady", "waiting for the node to become Ready")
	}
	message := ""
	if missing := c.missingDaemons(claim, node); len(missing) > 0 {
		names := describeDaemons(missing)
		if inTime := kube.StartupTimeLeft(claim) > 0; inTime {
			if taint := blockingTaint(claim, node, missing); taint != "" {
				if left := taintPatience - c.waited(claim.Name, waitForTaints); left > 0 {
					return closed(left, "WaitingForTaint", fmt.Sprintf("the taint %s keeps out %s", taint, names))
				}
			}
			patience := patienceFor(len(claim.Spec.DaemonSets), len(missing), c.Cluster.UnboundDaemonPods(node.Name))
			if left := min(patience-c.daemonsStalledFor(claim), daemonPatience); left > 0 {
				return closed(left, "WaitingForDaemons", "waiting for the node's DaemonSet pods to be scheduled")
			}
		}
		message = "the node was uncordoned without a pod of " + names
	}
	_, err := c.Cluster.PatchNode(ctx, node, uncordon)
	return opened(message), err
}

// patienceFor tells daemons that are unable to get a pod on a node from those that have not had their turn.
func patienceFor(expected, missing int, unbound []*corev1.Pod) time.Duration {
	switch {
	// In a surge a daemon pod without a priority queues behind thousands of its scheduler's others.
	case slices.ContainsFunc(unbound, func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) == 0 }):
		return queuePatience
	// When several DaemonSets have all created nothing, their controller is more likely behind than each at fault.
	case expected > 1 && missing == expected && len(unbound) == 0:
		return taintPatience
	default:
		return daemonPatience
	}
}

func (c *Controller) noteDaemonBound(claim *v1alpha1.NodeClaim) {
	if claim == nil || kube.Is(claim, v1alpha1.ConditionOpened) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if since := c.waits[claim.Name][waitForDaemons]; !since.IsZero() && time.Since(since) > daemonIsLate {
		c.lateDaemon = time.Now()
	}
}

// daemonsStalledFor is how long a node has waited for its daemons with no sign of a backlog. The DaemonSet
// controller creates 20 pods a second by default, so in a surge it is minutes behind without being unable.
func (c *Controller) daemonsStalledFor(claim *v1alpha1.NodeClaim) time.Duration {
	waited := c.waited(claim.Name, waitForDaemons)
	c.mu.Lock()
	defer c.mu.Unlock()
	return min(waited, time.Since(c.lateDaemon))
}

// missingDaemons returns the claim's DaemonSets that may yet put a pod on the node.
func (c *Controller) missingDaemons(claim *v1alpha1.NodeClaim, node *corev1.Node) []*appsv1.DaemonSet {
	bound := map[string]bool{}
	for _, pod := range c.Cluster.PodsOn(node.Name) {
		bound[kube.DaemonSetOf(pod)] = true
	}
	var missing []*appsv1.DaemonSet
	for _, key := range claim.Spec.DaemonSets {
		if set := c.Cluster.DaemonSet(key); !bound[key] && set != nil && set.DeletionTimestamp == nil && suitsOffering(&set.Spec.Template.Spec, node) {
			missing = append(missing, set)
		}
	}
	return missing
}

// suitsOffering is false for a daemon that the claim lists only for another of
// its offerings. Labels that EC2 does not decide may still come, so they are not judged.
func suitsOffering(template *corev1.PodSpec, node *corev1.Node) bool {
	isFixed := func(key string) bool {
		_, present := node.Labels[key]
		return nodepool.IsDecidedByEC2(key) && (present || strings.HasPrefix(key, "karpenter."))
	}
	for key, value := range template.NodeSelector {
		if isFixed(key) && node.Labels[key] != value {
			return false
		}
	}
	if template.Affinity == nil || template.Affinity.NodeAffinity == nil || template.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	return slices.ContainsFunc(template.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		fixed := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(rule corev1.NodeSelectorRequirement) bool { return !isFixed(rule.Key) })
		matches, err := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: fixed}}}).Match(node)
		return len(fixed) == 0 || matches || err != nil
	})
}

// blockingTaint returns a taint that is not the pool's for good, and keeps one of the daemons off the node.
// Opening before it goes would let other schedulers' pods race that daemon for its room.
func blockingTaint(claim *v1alpha1.NodeClaim, node *corev1.Node, daemons []*appsv1.DaemonSet) string {
	for _, taint := range node.Spec.Taints {
		lasting := slices.ContainsFunc(claim.Spec.Taints, func(declared corev1.Taint) bool { return declared.MatchTaint(&taint) })
		// Kubernetes' own taints are tolerated by every daemon pod, or go as the node becomes Ready.
		if lasting || taint.Effect == corev1.TaintEffectPreferNoSchedule || strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			continue
		}
		for _, set := range daemons {
			if !corev1helpers.TolerationsTolerateTaint(klog.Background(), set.Spec.Template.Spec.Tolerations, &taint, true) {
				return taint.Key
			}
		}
	}
	return ""
}

func describeDaemons(sets []*appsv1.DaemonSet) string {
	var names []string
	for _, set := range sets {
		names = append(names, set.Namespace+"/"+set.Name)
	}
	return "DaemonSet " + strings.Join(names, ", ")
}
