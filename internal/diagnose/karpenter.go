package diagnose

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/karpenter"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// ReasonUnfenced is the finding for pods that Karpenter would buy nodes for too.
const ReasonUnfenced = "Unfenced"

// Karpenter is what is known of one in a live cluster, beyond its nodes and pods.
type Karpenter struct {
	// Pools are the names of its NodePools.
	Pools []string
	// ConfigMap returns the data of one, or nil if it cannot be read.
	ConfigMap func(namespace, name string) map[string]string
}

// BesideKarpenter finds where the two get in each other's way. It is not for
// plans, in which Karpenter's pools and nodes stand for Mortise's.
func (c CheckedCluster) BesideKarpenter(k Karpenter) []Finding {
	c.Pods = slices.DeleteFunc(slices.Clone(c.Pods), workloads.IsFinished)
	var findings []Finding
	for _, queue := range sets.List(c.queuesOf(karpenter.App, k).Intersection(c.queuesOf("mortise-launcher", k))) {
		findings = append(findings, Finding{Reason: karpenter.ReasonSharedInterruptionQueue, Message: karpenter.SharedInterruptionQueue(queue)})
	}
	for _, pool := range c.Pools {
		findings = append(findings, c.SharedPoolName(k, pool.Name)...)
	}
	if c.karpenterPools(k).Len() == 0 {
		return findings
	}
	if names := c.workloadsWhere(func(pod *corev1.Pod) bool { return c.IsServed(pod) && !isFenced(pod) }); len(names) > 0 {
		findings = append(findings, Finding{Reason: ReasonUnfenced, Objects: names, Message: fmt.Sprintf(
			"Karpenter ignores schedulerName, so it and Mortise both buy nodes when pods of these workloads are pending: %s. "+
				"Give them the nodeSelector %s: \"true\", as the component karpenter-fence does.", printing.Some(names, namesShown), v1alpha1.LabelManaged)})
	}
	return findings
}

// SharedPoolName finds whether Karpenter has a pool of the same name as one of Mortise's.
func (c CheckedCluster) SharedPoolName(k Karpenter, pool string) []Finding {
	if !c.karpenterPools(k).Has(pool) {
		return nil
	}
	return []Finding{{Reason: karpenter.ReasonSharedPoolName, Objects: []string{"NodePool " + pool}, Message: karpenter.SharedPoolName(pool)}}
}

func (c CheckedCluster) karpenterPools(k Karpenter) sets.Set[string] {
	pools := sets.New(k.Pools...)
	for _, node := range c.Nodes {
		pools.Insert(karpenter.PoolOf(node))
	}
	return pools.Delete("")
}

func (c CheckedCluster) queuesOf(app string, k Karpenter) sets.Set[string] {
	queues := sets.New[string]()
	for _, pod := range c.Pods {
		if pod.Labels[karpenter.LabelApp] == app {
			queues.Insert(karpenter.InterruptionQueue(pod, func(name string) map[string]string { return k.ConfigMap(pod.Namespace, name) }))
		}
	}
	return queues.Delete("")
}

// isFenced reports whether a pod needs a label that only Mortise's nodes have, or has opted out of the fence.
func isFenced(pod *corev1.Pod) bool {
	isOurs := func(key string) bool { return strings.HasPrefix(key, v1alpha1.GroupName+"/") }
	if pod.Labels[karpenter.LabelFence] == "false" {
		return true
	}
	for key := range pod.Spec.NodeSelector {
		if isOurs(key) {
			return true
		}
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	// Terms are alternatives, so each must need the label.
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if !slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return isOurs(r.Key) && (r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpExists)
		}) {
			return false
		}
	}
	return true
}
