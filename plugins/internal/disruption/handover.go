package disruption

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/devices"
)

// workload is a pod's, with what one decision has found out about it.
type workload struct {
	// Situation has its Pods only once withPods has been called.
	handover.Situation
	// noSuccessor says why its controller could make no pod elsewhere.
	noSuccessor string
	// fullQuota names one that has no room for a successor beside its pod.
	fullQuota string
}

type revision struct {
	workloads.Name
	hash string
}

func (d *decision) workloadOf(pod *corev1.Pod) *workload {
	key := revision{workloads.NameOf(pod), workloads.TemplateHash(pod)}
	if known := d.workloads[key]; known != nil {
		return known
	}
	w := &workload{Situation: handover.Situation{Workload: d.Successors.Controllers.Of(pod), Now: d.Now}}
	d.workloads[key] = w
	if w.Template == nil {
		return w
	}
	var overdrawn string
	w.fullQuota, overdrawn = d.Successors.FullQuotas(devices.Plain(pod), d.Devices.QuotaUsage(pod))
	switch _, err := d.Successors.Of(pod); {
	case err != nil:
		w.noSuccessor = "the API server would refuse it: " + err.Error()
	case overdrawn != "":
		w.noSuccessor = "ResourceQuota " + overdrawn + " would refuse it"
	case w.Template.Spec.NodeName != "":
		w.noSuccessor = "its template sets nodeName"
	}
	return w
}

// withPods is put off, since most workloads' successors start first, whatever their other pods do.
func (d *decision) withPods(w *workload) *workload {
	if d.podsByWorkload == nil {
		d.podsByWorkload = map[workloads.Name][]*corev1.Pod{}
		add := func(pods iter.Seq[*corev1.Pod]) {
			for pod := range pods {
				name := workloads.NameOf(pod)
				d.podsByWorkload[name] = append(d.podsByWorkload[name], pod)
			}
		}
		for node := range d.AllNodes {
			add(slices.Values(node.Pods))
		}
		add(d.Pending)
	}
	if w.Pods = d.podsByWorkload[w.Name]; w.Controller == nil {
		w.Replicas = len(w.Pods)
	}
	return w
}

// obstacle says why a move would evict a pod before its successor starts, as far as that can be told without a plan.
func (d *decision) obstacle(pod *corev1.Pod, node *Candidate) string {
	w, move := d.workloadOf(pod), node.Claim.Spec.Move
	switch obstacle := cmp.Or(handover.Obstacle(pod, w.Workload, d.VolumeClaims), handover.ObstacleIn(move, pod)); {
	case obstacle != "" || handover.IsAsked(pod) || handover.IsReleased(pod):
		return obstacle
	// Once the move has begun, its own successors use the quota.
	case move == nil && w.fullQuota != "":
		return "ResourceQuota " + w.fullQuota + " has no room for its successor beside it"
	case d.followsAnother(pod, node):
		return "its successor must run on the node of a pod that is evicted first"
	}
	return ""
}

// followsAnother reports whether a pod must share its node with one whose successor cannot start first.
func (d *decision) followsAnother(pod *corev1.Pod, node *Candidate) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return false
	}
	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey == corev1.LabelHostname && slices.ContainsFunc(node.pods, func(other *corev1.Pod) bool {
			return selects(selectorOf(term.LabelSelector, pod, nil), nil, other) &&
				handover.Obstacle(other, d.workloadOf(other).Workload, d.VolumeClaims) != ""
		})
	})
}

// startsFirst reports whether a move would evict a pod only once its successor is Ready.
func (d *decision) startsFirst(pod *corev1.Pod, node *Candidate) bool {
	return protection.IsReady(pod) && !node.isDead() && d.obstacle(pod, node) == ""
}

// urgency is that of a pod in a move for some reason.
func urgency(pod *corev1.Pod, reason v1alpha1.MoveReason) handover.Urgency {
	if reason == v1alpha1.MoveUnderutilized && !protection.OptsIn(pod) {
		return handover.ToSave
	}
	return handover.Due
}

// disruptsWorkload says what moving a pod would do to its workload that its own rollout would not.
func (d *decision) disruptsWorkload(pod *corev1.Pod, node *Candidate, reason v1alpha1.MoveReason) Verdict {
	if workloads.RunsToCompletion(pod) || handover.IsReleased(pod) {
		return Verdict{}
	}
	if why := d.leftAlone[workloads.NameOf(pod)]; why != "" {
		return Verdict{v1alpha1.ReasonMoveDropped, "stays: " + why}
	}
	// Under way, the move's own successors are among the pods that are not Ready, and use the quota.
	w, isUnderWay := d.workloadOf(pod), node.Claim.Spec.Move != nil
	if w.noSuccessor != "" && !isUnderWay {
		return Verdict{v1alpha1.ReasonUnmovablePod, "would get no successor, since " + w.noSuccessor}
	}
	isReady := protection.IsReady(pod)
	if !isReady && reason == v1alpha1.MoveUnderutilized && (!isUnderWay || w.Replicas == 1) && d.isStarting(pod, w) {
		return Verdict{v1alpha1.ReasonWorkloadNotReady, "is not Ready, and may still be starting"}
	}
	switch obstacle := d.obstacle(pod, node); {
	case obstacle == "":
		return Verdict{}
	case isReady && handover.IsAsked(pod) && reason == v1alpha1.MoveUnderutilized:
		return Verdict{v1alpha1.ReasonUnmovablePod,
			fmt.Sprintf("has the annotation %s, but %s", v1alpha1.AnnotationSuccessorFirst, obstacle)}
	default:
		return d.cannotGoFirst(pod, node, reason, obstacle)
	}
}

// cannotGoFirst says why a pod may not be evicted before its successor starts.
func (d *decision) cannotGoFirst(pod *corev1.Pod, node *Candidate, reason v1alpha1.MoveReason, obstacle string) Verdict {
	w, budgets, isUnderWay := d.withPods(d.workloadOf(pod)), d.pdbs.Selecting(pod), node.Claim.Spec.Move != nil
	isTied := handover.IsTied(pod, w.Workload, d.VolumeClaims) && w.AllRunBeside(pod)
	mustServe := urgency(pod, reason) == handover.ToSave
	switch {
	case isTied && mustServe:
		return Verdict{v1alpha1.ReasonOnlyReplica,
			fmt.Sprintf("can move only with all other pods of %s, since %s%s", w.Name, obstacle, howToOptIn)}
	case w.Replicas <= 1 && mustServe && (!isUnderWay || w.Controller != nil):
		return Verdict{v1alpha1.ReasonOnlyReplica, fmt.Sprintf(
			"is the only replica of %s, and no successor can start first, since %s%s", w.Name, obstacle, howToOptIn)}
	case isUnderWay || !protection.IsReady(pod):
	case isTied && len(budgets) > 0 && int(budgets[0].Status.DisruptionsAllowed) < len(w.Pods):
		return Verdict{v1alpha1.ReasonPodDisruptionBudget, fmt.Sprintf(
			"can move only with all other pods of %s, since %s, and PodDisruptionBudget %s does not let them all go",
			w.Name, obstacle, budgets[0].Name)}
	case !isTied && (w.MayLose(budgets)+d.brokenBy(node, pod) <= 0 || w.awaitsSuccessor(node)):
		return Verdict{v1alpha1.ReasonWorkloadNotReady,
			fmt.Sprintf("must serve until more pods of %s are Ready, since %s", w.Name, obstacle)}
	}
	return Verdict{}
}

// brokenBy counts the pods of a pod's workload that are not Ready on a node that is due to go.
// The node may be the cause, so they are not waited for: they leave first, and the others after their successors.
func (d *decision) brokenBy(node *Candidate, pod *corev1.Pod) (count int) {
	for _, other := range node.pods {
		if node.due != "" && other.DeletionTimestamp == nil && !protection.IsReady(other) &&
			workloads.NameOf(other) == workloads.NameOf(pod) {
			count++
		}
	}
	return count
}

// awaitsSuccessor reports whether the workload's newest pod is elsewhere and not Ready.
// Whatever a budget allows, the next successor would fare no better.
func (w *workload) awaitsSuccessor(node *Candidate) bool {
	if len(w.Pods) == 0 {
		return false
	}
	newest := slices.MaxFunc(w.Pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		return pod.CreationTimestamp.Equal(&newest.CreationTimestamp) && !protection.IsReady(pod) && !slices.Contains(node.pods, pod)
	})
}

// isStarting is false for a pod that keeps crashing, or whose PodDisruptionBudget says that it need not be waited for.
func (d *decision) isStarting(pod *corev1.Pod, w *workload) bool {
	since := pod.CreationTimestamp.Time
	if ready := podutil.GetPodReadyCondition(pod.Status); ready != nil && ready.LastTransitionTime.After(since) {
		since = ready.LastTransitionTime.Time
	}
	isCrashing := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
	})
	return !isCrashing && !d.pdbs.Selecting(pod).EvictsUnready() && !d.hasCome(since.Add(w.Patience))
}

// mayAllGoAtOnce reports whether a node's workloads can do without all their pods there.
func (d *decision) mayAllGoAtOnce(node *Candidate) bool {
	lost := map[workloads.Name]int{}
	return !slices.ContainsFunc(node.pods, func(pod *corev1.Pod) bool {
		if !protection.IsReady(pod) || workloads.RunsToCompletion(pod) {
			return false
		}
		w := d.withPods(d.workloadOf(pod))
		lost[w.Name]++
		return lost[w.Name] > w.MayLose(d.pdbs.Selecting(pod))
	})
}

// departures returns the pods that a node's move sees off itself, so that it can still be dropped. The drain takes the rest.
func (d *decision) departures(node *Candidate) (leaving []handover.Departure) {
	reason := node.Claim.Spec.Move.Reason
	for _, pod := range node.pods {
		if pod.DeletionTimestamp != nil || node.isDead() || workloads.RunsToCompletion(pod) || d.comesBack(pod) ||
			node.goesElsewhere && handover.ToleratesLeaving(pod) ||
			!first(d.doNotDisrupt(pod), d.budgetRefusal(pod, node)).IsNone() {
			continue
		}
		departure := handover.Departure{
			Pod: pod, Urgency: urgency(pod, reason), Obstacle: d.obstacle(pod, node), Budgets: d.pdbs.Selecting(pod),
		}
		departure.GoesElsewhere = node.goesElsewhere
		departure.IsTied = handover.IsTied(pod, d.workloadOf(pod).Workload, d.VolumeClaims)
		departure.IsHeld = departure.Budgets.Refusal(pod) != ""
		if departure.IsHeld && !handover.IsAsked(pod) {
			departure.Obstacle = "its PodDisruptionBudget allows no disruption"
		}
		leaving = append(leaving, departure)
	}
	return leaving
}

// comesBack reports whether another scheduler could put a pod's successor on the very node that is leaving.
func (d *decision) comesBack(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != d.Scheduler && handover.ToleratesLeaving(pod)
}
