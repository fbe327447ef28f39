package moves

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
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
	w.fullQuota, overdrawn = d.Successors.FullQuotas(pod)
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
		add := func(pods []*corev1.Pod) {
			for _, pod := range pods {
				name := workloads.NameOf(pod)
				d.podsByWorkload[name] = append(d.podsByWorkload[name], pod)
			}
		}
		for _, node := range d.Nodes {
			add(node.Pods)
		}
		add(d.Pending)
	}
	if w.Pods = d.podsByWorkload[w.Name]; w.Controller == nil {
		w.Replicas = len(w.Pods)
	}
	return w
}

// obstacle says why a move would evict a pod before its successor starts, as far as that can be told without a plan.
func (d *decision) obstacle(pod *corev1.Pod, node *candidate) string {
	w, move := d.workloadOf(pod), node.Claim.Spec.Move
	switch obstacle := handover.Obstacle(pod, w.Workload, d.VolumeClaims); {
	case obstacle != "" || handover.IsAsked(pod) || handover.IsReleased(pod):
		return obstacle
	case move != nil && slices.Contains(move.EvictedFirst, deploymentName(pod)):
		return "its successor cannot run beside it"
	// Once the move has begun, its own successors use the quota.
	case move == nil && w.fullQuota != "":
		return "ResourceQuota " + w.fullQuota + " has no room for its successor beside it"
	}
	return ""
}

func deploymentName(pod *corev1.Pod) string { return pod.Namespace + "/" + workloads.NameOf(pod).Name }

// startsFirst reports whether a move would evict a pod only once its successor is Ready.
func (d *decision) startsFirst(pod *corev1.Pod, node *candidate) bool {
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
func (d *decision) disruptsWorkload(pod *corev1.Pod, node *candidate, reason v1alpha1.MoveReason) Verdict {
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
	if !protection.IsReady(pod) {
		if reason == v1alpha1.MoveUnderutilized && !isUnderWay && d.isStarting(pod, w) {
			return Verdict{v1alpha1.ReasonWorkloadNotReady, "is not Ready, and may still be starting"}
		}
		return Verdict{}
	}
	obstacle := d.obstacle(pod, node)
	switch {
	case obstacle == "":
		return Verdict{}
	case handover.IsAsked(pod) && reason == v1alpha1.MoveUnderutilized:
		return Verdict{v1alpha1.ReasonUnmovablePod, fmt.Sprintf("has the annotation %s, but %s", v1alpha1.AnnotationSuccessorFirst, obstacle)}
	}
	return d.cannotGoFirst(pod, reason, obstacle, isUnderWay)
}

// cannotGoFirst says why a Ready pod may not be evicted before its successor starts.
func (d *decision) cannotGoFirst(pod *corev1.Pod, reason v1alpha1.MoveReason, obstacle string, isUnderWay bool) Verdict {
	switch w := d.withPods(d.workloadOf(pod)); {
	case w.Replicas <= 1 && urgency(pod, reason) == handover.ToSave && (!isUnderWay || w.Controller != nil):
		return Verdict{v1alpha1.ReasonOnlyReplica, fmt.Sprintf(`is the only replica of %s, and no successor can start first, since %s; annotate it %s="false" to let it move`,
			w.Name, obstacle, v1alpha1.AnnotationDoNotDisrupt)}
	case !isUnderWay && w.MayLose(d.pdbs.Selecting(pod)) <= 0:
		return Verdict{v1alpha1.ReasonWorkloadNotReady, fmt.Sprintf("must serve until more pods of %s are Ready, since %s", w.Name, obstacle)}
	}
	return Verdict{}
}

// isStarting is false for a pod that crashes, or whose PodDisruptionBudget says that it need not be waited for.
func (d *decision) isStarting(pod *corev1.Pod, w *workload) bool {
	since := pod.CreationTimestamp.Time
	if ready := podutil.GetPodReadyCondition(pod.Status); ready != nil && ready.LastTransitionTime.After(since) {
		since = ready.LastTransitionTime.Time
	}
	return !hasRestarted(pod) && !d.pdbs.Selecting(pod).EvictsUnready() && !d.hasCome(since.Add(w.Patience))
}

// mayAllGoAtOnce reports whether a node's workloads can do without all their pods there.
func (d *decision) mayAllGoAtOnce(node *candidate) bool {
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
func (d *decision) departures(node *candidate) (leaving []handover.Departure) {
	reason := node.Claim.Spec.Move.Reason
	for _, pod := range node.pods {
		if pod.DeletionTimestamp != nil || node.isDead() || workloads.RunsToCompletion(pod) || d.comesBack(pod) ||
			!first(d.doNotDisrupt(pod), d.budgetRefusal(pod, node)).IsNone() {
			continue
		}
		departure := handover.Departure{Pod: pod, Urgency: urgency(pod, reason), Obstacle: d.obstacle(pod, node), Budgets: d.pdbs.Selecting(pod)}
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
