package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/diagnose"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
)

// The reasons of pods on which the scheduler has written no condition of Mortise's.
const (
	ReasonBound           = "Bound"
	ReasonHandingOver     = "HandingOver"
	ReasonFinished        = "Finished"
	ReasonTerminating     = "Terminating"
	ReasonSchedulingGated = "SchedulingGated"
	ReasonPreempting      = "Preempting"
	ReasonDaemonPod       = "DaemonPod"
	ReasonOwnPod          = "OwnPod"
	ReasonNotPlannedYet   = "NotPlannedYet"
)

// podGroup is the pods of one workload that are in one state. Since is the longest wait among them.
type podGroup struct {
	Workload string `json:"workload"`
	Statement
	Pods  []string `json:"pods"`
	Nodes []string `json:"nodes,omitempty"`
}

func podCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

// servedSchedulers are Mortise and any scheduler on whose pods it has written.
// Its configuration, which may name others, is not in the API.
func servedSchedulers(pods []*corev1.Pod) sets.Set[string] {
	served := sets.New(v1alpha1.SchedulerName)
	for _, pod := range pods {
		if !inventory.IsPerNode(pod) && podCondition(pod, v1alpha1.PodConditionNodePlanned) != nil {
			served.Insert(pod.Spec.SchedulerName)
		}
	}
	return served
}

func stateOf(pod *corev1.Pod, served sets.Set[string]) Statement {
	scheduled := cmp.Or(podCondition(pod, corev1.PodScheduled), &corev1.PodCondition{})
	waiting := func(reason, format string, args ...any) Statement {
		message := fmt.Sprintf(format, args...)
		if scheduled.Reason == corev1.PodReasonUnschedulable || scheduled.Reason == corev1.PodReasonSchedulerError {
			message += "\nIts scheduler says: " + scheduled.Message
		}
		return Statement{Reason: reason, Message: message, Since: pod.CreationTimestamp}
	}
	switch planned := podCondition(pod, v1alpha1.PodConditionNodePlanned); {
	case workloads.IsFinished(pod):
		return Statement{Reason: ReasonFinished, Message: strings.TrimSpace(fmt.Sprintf("It needs no node: its phase is %s. %s", pod.Status.Phase, pod.Status.Message))}
	case pod.DeletionTimestamp != nil:
		return Statement{Reason: ReasonTerminating, Message: "It is being deleted."}
	case handover.IsReleased(pod):
		return Statement{Reason: ReasonHandingOver, Since: metav1.NewTime(handover.ReleaseTime(pod)),
			Message: "Its node is being removed. It keeps running until its replacement is Ready."}
	case pod.Spec.NodeName != "":
		return Statement{Reason: ReasonBound, Message: boundMessage(pod), Since: scheduled.LastTransitionTime}
	case planned != nil:
		return Statement{Reason: planned.Reason, Message: planned.Message, Since: planned.LastTransitionTime}
	case len(pod.Spec.SchedulingGates) > 0:
		return waiting(ReasonSchedulingGated, "No scheduler looks at it, and no node is bought, until the scheduling gate %s is removed.", pod.Spec.SchedulingGates[0].Name)
	case pod.Status.NominatedNodeName != "":
		// The pod does not say since when.
		state := waiting(ReasonPreempting, "It waits for room on a node that exists, where pods of lower priority are stopping.")
		state.Since = metav1.Time{}
		return state
	case inventory.IsPerNode(pod):
		return waiting(ReasonDaemonPod, "It belongs to one node, so no new node would help it.")
	case inventory.IsMortise(pod):
		return waiting(ReasonOwnPod, "It is part of Mortise. Each replica needs its own node that Mortise does not manage, so add one to a managed node group.")
	case !served.Has(pod.Spec.SchedulerName):
		return waiting(diagnose.ReasonOtherScheduler, "It names the scheduler %s, so Mortise buys no node for it. Set schedulerName: %s, or list %[1]s under otherSchedulers in the scheduler's configuration.",
			pod.Spec.SchedulerName, v1alpha1.SchedulerName)
	}
	return waiting(ReasonNotPlannedYet, "Mortise has not planned a node for it yet. That takes about a second, or longer when many pods arrive at once.")
}

func boundMessage(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return fmt.Sprintf("It has a node, but the container %s is in %s.", container.Name, waiting.Reason)
		}
	}
	return ""
}

// groupPods puts the largest groups of waiting pods first.
func groupPods(pods []*corev1.Pod, served sets.Set[string]) []podGroup {
	type key struct{ workload, reason, message string }
	groups, index := []podGroup{}, map[key]int{}
	for _, pod := range pods {
		state, workload := stateOf(pod, served), workloads.NameOf(pod).String()
		k := key{workload, state.Reason, state.Message}
		i, known := index[k]
		if !known {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, podGroup{Workload: workload, Statement: state})
		}
		group := &groups[i]
		group.Pods = append(group.Pods, inventory.Key(pod))
		if node := cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName); node != "" {
			group.Nodes = append(group.Nodes, node)
		}
		if state.Since.Before(&group.Since) {
			group.Since = state.Since
		}
	}
	for i := range groups {
		groups[i].Nodes = slices.Compact(slices.Sorted(slices.Values(groups[i].Nodes)))
	}
	slices.SortStableFunc(groups, func(a, b podGroup) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(len(b.Pods), len(a.Pods)))
	})
	return groups
}

func (g podGroup) rank() int {
	return slices.Index([]string{v1alpha1.ReasonWaitingForNode, ReasonHandingOver, ReasonBound, ReasonTerminating, ReasonFinished}, g.Reason)
}

func (g podGroup) style() printing.Style {
	if g.rank() < 0 {
		return printing.Bad
	}
	return printing.Good
}

// groupsShown is how many groups of pods people are shown. JSON has all.
const groupsShown = 20

func printGroups(page *printing.Page, groups []podGroup, now time.Time) {
	for _, group := range groups[:min(len(groups), groupsShown)] {
		page.Heading(group.style(), "%s: %s, %s", group.Workload, printing.Count(len(group.Pods), "pod"), group.headline(now))
		if len(group.Nodes) > 0 {
			page.Paragraph("  ", "On "+printing.Some(group.Nodes, 3))
		}
		if group.Message != "" {
			page.Paragraph("  ", diagnose.PoolByPool(group.Message))
		}
	}
	if more := len(groups) - groupsShown; more > 0 {
		page.Heading(printing.Plain, "And %s of pods; -o json has all.", printing.Count(more, "more group"))
	}
}

// seatOwners returns the names under which seats may be held for pods: their own, and their controllers'.
func seatOwners(pods []*corev1.Pod) sets.Set[string] {
	owners := sets.New[string]()
	for _, pod := range pods {
		if !inventory.IsPending(pod) {
			continue
		}
		owners.Insert(pod.Namespace + "/Pod/" + pod.Name)
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
			owners.Insert(pod.Namespace + "/" + controller.Kind + "/" + controller.Name)
		}
	}
	return owners
}
