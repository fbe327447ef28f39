// Package diagnose finds the mistakes of set-up that make an autoscaler seem to
// do nothing. Offline plans and live explanations give the same findings.
package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// The reasons of findings.
const (
	ReasonNothingPending       = "NothingPending"
	ReasonNoRequests           = "NoRequests"
	ReasonOtherScheduler       = "OtherScheduler"
	ReasonPodsOnMissingNodes   = "PodsOnMissingNodes"
	ReasonPoolMatchesNoType    = "PoolMatchesNoType"
	ReasonUnknownLimitResource = "UnknownLimitResource"
	ReasonNoDevicePlugin       = "NoDevicePlugin"
	ReasonDaemonSetShutOut     = "DaemonSetShutOut"
	ReasonDaemonSetTooLarge    = "DaemonSetTooLarge"
	ReasonInvalidAnnotation    = "InvalidAnnotation"
)

// Finding is one thing that the user should know.
type Finding struct {
	Reason string `json:"reason"`
	// Message names what is wrong and what would fix it.
	Message string `json:"message"`
	// Objects are all that it concerns, each as kind and name; the message names a few.
	Objects []string `json:"objects,omitempty"`
}

// CheckedCluster is what Check looks at.
type CheckedCluster struct {
	Pools           []inventory.Pool
	Nodes           []*corev1.Node
	DaemonSets      []*appsv1.DaemonSet
	PriorityClasses []*schedulingv1.PriorityClass
	// Pods are as admitted. One pod may stand for a workload's others.
	Pods []*corev1.Pod
	// IsServed reports whether Mortise buys nodes for a pending pod, going by its scheduler.
	IsServed func(*corev1.Pod) bool
}

// namesShown is how many objects a message names.
const namesShown = 5

// Check returns what is wrong with the pods, then with each pool.
func Check(c CheckedCluster) []Finding {
	c.Pods = slices.DeleteFunc(slices.Clone(c.Pods), workloads.IsFinished)
	findings := slices.Concat(c.otherSchedulers(), c.WithoutRequests(), c.onMissingNodes(), c.invalidAnnotations())
	for _, pool := range c.Pools {
		findings = append(findings, c.CheckPool(pool)...)
	}
	return findings
}

// NothingPending is the finding for a cluster in which every pod has room already.
func NothingPending() Finding {
	return Finding{Reason: ReasonNothingPending, Message: "No pod is pending, so there is nothing to buy. Nodes are bought for pods' requests, not for their usage: " +
		"a busy node gets no help until a pod's requests do not fit. To scale with load, set requests and add a HorizontalPodAutoscaler."}
}

// PoolByPool gives each pool a line of its own in the message of a pod that gets no node.
func PoolByPool(message string) string {
	return strings.ReplaceAll(message, ". NodePool ", "\nNodePool ")
}

// workloadsWhere returns the sorted names of the workloads that have such a pod.
func (c CheckedCluster) workloadsWhere(holds func(*corev1.Pod) bool) []string {
	found := map[string]bool{}
	for _, pod := range c.Pods {
		if !inventory.IsPerNode(pod) && holds(pod) {
			found[workloads.NameOf(pod).String()] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (c CheckedCluster) otherSchedulers() []Finding {
	unserved := func(pod *corev1.Pod) bool {
		return inventory.IsPending(pod) && !inventory.IsPerNode(pod) && !inventory.IsMortise(pod) && !c.IsServed(pod)
	}
	schedulers := map[string]bool{}
	for _, pod := range c.Pods {
		if unserved(pod) {
			schedulers[pod.Spec.SchedulerName] = true
		}
	}
	var findings []Finding
	for _, scheduler := range slices.Sorted(maps.Keys(schedulers)) {
		workloads := c.workloadsWhere(func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == scheduler && unserved(pod) })
		findings = append(findings, Finding{Reason: ReasonOtherScheduler, Objects: workloads, Message: fmt.Sprintf(
			"A running Mortise buys nothing for pods that name another scheduler, and these name %s: %s. "+
				"Set schedulerName: %s on them, or list %[1]s under otherSchedulers in the scheduler's configuration.",
			scheduler, printing.Some(workloads, namesShown), v1alpha1.SchedulerName)})
	}
	return findings
}

// WithoutRequests finds the workloads whose pods request nothing.
func (c CheckedCluster) WithoutRequests() []Finding {
	workloads := c.workloadsWhere(func(pod *corev1.Pod) bool { return quota.IsZero(inventory.Requests(pod)) })
	if len(workloads) == 0 {
		return nil
	}
	return []Finding{{Reason: ReasonNoRequests, Objects: workloads, Message: fmt.Sprintf(
		"These workloads set no requests: %s. Nodes are bought for requests, not for usage, so their pods fit on any node with a free pod slot, however overloaded it is. "+
			"Set resources.requests, or give the namespace a LimitRange with defaults.", printing.Some(workloads, namesShown))}}
}

func (c CheckedCluster) onMissingNodes() []Finding {
	nodes := inventory.ByKey(c.Nodes)
	var pods []string
	missing := map[string]bool{}
	for _, pod := range c.Pods {
		if name := pod.Spec.NodeName; name != "" && nodes[name] == nil {
			pods, missing[name] = append(pods, "Pod "+inventory.Key(pod)), true
		}
	}
	if len(pods) == 0 {
		return nil
	}
	return []Finding{{Reason: ReasonPodsOnMissingNodes, Objects: pods, Message: fmt.Sprintf(
		"Pods on a missing node count for nothing: %s, bound to %s.",
		printing.Some(pods, namesShown), printing.Some(slices.Sorted(maps.Keys(missing)), namesShown))}}
}
