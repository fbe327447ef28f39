package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/successors"
)

// protectedNode names what keeps a node whatever runs on it. Call it once the node's reason to go is known.
func (d *decision) protectedNode(node *Candidate) Verdict {
	if key, until := protection.OfNode(node.Real, d.Now); key != "" {
		if !d.hasCome(until) {
			key += ", until " + until.UTC().Format(time.RFC3339)
		}
		return Verdict{v1alpha1.ReasonDoNotDisrupt, "the node has the annotation " + key}
	}
	if len(node.data) > 0 && !node.isDead() {
		return Verdict{v1alpha1.ReasonLocalData, "the node holds " + printing.Some(node.data, 1) + ", which would be lost with it"}
	}
	for i := 0; !d.SavingsOnly && i < len(d.Protections); i++ {
		if verdict := d.Protections[i](Survey{d}, node); !verdict.IsNone() {
			return verdict
		}
	}
	return Verdict{}
}

// protectedPods names what keeps a node's pods from being moved for a reason.
// Of several it names a lasting one, and the first pod by name, so that the message stays the same.
func (d *decision) protectedPods(node *Candidate, reason v1alpha1.MoveReason) Verdict {
	if verdict := d.markedPods(node, reason); !verdict.IsNone() {
		return verdict
	}
	return d.neededPods(node, reason)
}

// isLeftToDrain reports whether the drain honours do-not-disrupt and budgets itself, up to its deadline.
func isLeftToDrain(node *Candidate, reason v1alpha1.MoveReason) bool {
	_, hasDeadline := node.pool.drainDeadline()
	return hasDeadline && reason != v1alpha1.MoveUnderutilized
}

// markedPods is the part of protectedPods that each pod and its budgets tell.
func (d *decision) markedPods(node *Candidate, reason v1alpha1.MoveReason) Verdict {
	savesMoney, leftToDrain := reason == v1alpha1.MoveUnderutilized, isLeftToDrain(node, reason)
	var guarded []*corev1.Pod
	if len(d.PDBs) > 0 {
		guarded = node.pods
	}
	return first(
		node.firstOf(node.unusual, func(pod *corev1.Pod) Verdict { return d.unmovable(pod, node, savesMoney) }),
		node.firstOf(node.unusual, func(pod *corev1.Pod) Verdict { return unless(leftToDrain, d.doNotDisrupt(pod)) }),
		node.firstOf(guarded, func(pod *corev1.Pod) Verdict {
			// A budget that waits for pods is not run down to the deadline.
			return unless(leftToDrain && !d.pdbs.Selecting(pod).AwaitsPods(), d.budgetRefusal(pod, node))
		}),
		node.firstOf(node.unusual, func(pod *corev1.Pod) Verdict { return d.unfinished(pod, node, reason) }),
	)
}

// isUsual reports whether only a budget or its workload could keep a pod from moving.
func (d *decision) isUsual(pod *corev1.Pod) bool {
	isProtected, _ := protection.DoNotDisrupt(pod, d.Now)
	return pod.Spec.SchedulerName == d.Scheduler && !isProtected && !protection.HasWork(pod) &&
		d.unmovable(pod, nil, true).IsNone() && workloads.IsReplicated(pod)
}

// neededPods is the part of protectedPods that depends on the pods' workloads, which is slow to find out.
func (d *decision) neededPods(node *Candidate, reason v1alpha1.MoveReason) Verdict {
	leftToDrain := isLeftToDrain(node, reason)
	return node.firstOf(node.pods, func(pod *corev1.Pod) Verdict {
		return unless(leftToDrain && !first(d.doNotDisrupt(pod), d.budgetRefusal(pod, node)).IsNone(),
			d.disruptsWorkload(pod, node, reason))
	})
}

// firstOf names the first of some of a node's pods that a check finds fault with.
func (n *Candidate) firstOf(pods []*corev1.Pod, check func(*corev1.Pod) Verdict) Verdict {
	var named *corev1.Pod
	var found Verdict
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || (named != nil && named.Name <= pod.Name) || n.isDead() {
			continue
		}
		if verdict := check(pod); !verdict.IsNone() {
			named, found = pod, verdict
		}
	}
	if named == nil {
		return Verdict{}
	}
	return Verdict{found.Reason, fmt.Sprintf("pod %s/%s %s", named.Namespace, named.Name, found.Message)}
}

func unless(isWaived bool, verdict Verdict) Verdict {
	if isWaived {
		return Verdict{}
	}
	return verdict
}

func (d *decision) doNotDisrupt(pod *corev1.Pod) Verdict {
	switch isProtected, until := protection.DoNotDisrupt(pod, d.Now); {
	case !isProtected:
		return Verdict{}
	case until.IsZero():
		return Verdict{v1alpha1.ReasonDoNotDisrupt, "is annotated do-not-disrupt"}
	default:
		d.hasCome(until)
		return Verdict{v1alpha1.ReasonDoNotDisrupt, "is annotated do-not-disrupt until " + until.UTC().Format(time.RFC3339)}
	}
}

func (d *decision) unmovable(pod *corev1.Pod, node *Candidate, savesMoney bool) Verdict {
	if safe := pod.Annotations[protection.AnnotationSafeToEvict]; protection.IsUnsafeToEvict(pod) {
		return Verdict{v1alpha1.ReasonDoNotDisrupt, fmt.Sprintf("has the annotation %s=%s", protection.AnnotationSafeToEvict, safe)}
	}
	var why string
	switch owner := workloads.ControllerOf(pod); {
	case !d.Seats(pod) && (node == nil || !node.goesElsewhere):
		why = fmt.Sprintf("belongs to the scheduler %s, whose choices Mortise cannot foresee: "+
			"add it to otherSchedulers, or change the pod's schedulerName", pod.Spec.SchedulerName)
	case !savesMoney:
	case d.pinOf(pod) != "":
		why = d.pinOf(pod)
	case d.comesBack(pod):
		why = fmt.Sprintf("tolerates the taint %s, so the scheduler %s could put its successor on the same node",
			v1alpha1.TaintLeaving, pod.Spec.SchedulerName)
	case d.mayChangeArchitecture(pod, node):
		why = fmt.Sprintf("selects no CPU architecture, and the scheduler %s could put its successor on another",
			pod.Spec.SchedulerName)
	case workloads.IsReplicated(pod) || protection.OptsIn(pod):
	case owner == nil:
		why = "has no controller to re-create it" + howToOptIn
	case owner.Kind == "Job":
		why = "belongs to a Job, and would lose its work" + howToOptIn
	// Whoever writes a budget for a pod expects it to be evicted, and to come back.
	case !workloads.RunsToCompletion(pod) && (len(d.pdbs.Selecting(pod)) > 0 || d.Args.IsMovable(owner)):
	default:
		why = "belongs to a " + owner.Kind + ", which may not re-create it; give it a PodDisruptionBudget, or" + howToOptIn[1:]
	}
	return unless(why == "", Verdict{v1alpha1.ReasonUnmovablePod, why})
}

func (d *decision) pinOf(pod *corev1.Pod) (why string) {
	for _, pin := range d.Pins {
		why = cmp.Or(why, pin(pod))
	}
	return why
}

const howToOptIn = `; annotate it ` + v1alpha1.AnnotationDoNotDisrupt + `="false" to let it move`

// mayLandAnywhere reports whether neither a seat nor a selector keeps a pod's successor to an architecture.
func (d *decision) mayLandAnywhere(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != d.Scheduler && len(successors.SelectedArchitectures(pod)) == 0
}

func (d *decision) mayChangeArchitecture(pod *corev1.Pod, node *Candidate) bool {
	return d.mayLandAnywhere(pod) && len(d.untaintedArchitectures()) > 1 &&
		!sets.New(d.Successors.Architectures(pod, node.Real)...).IsSuperset(d.untaintedArchitectures())
}

// budgetRefusal foresees the eviction API's answer, so that no move is begun that cannot end.
func (d *decision) budgetRefusal(pod *corev1.Pod, node *Candidate) Verdict {
	budgets := d.pdbs.Selecting(pod)
	refusal := budgets.Refusal(pod)
	switch move := node.Claim.Spec.Move; {
	case refusal == "" || len(budgets) > 1:
	case handover.IsReleased(pod), move != nil && move.DepartureTime != nil && budgets.AwaitsPods():
		// It waits for the move's own successors.
		return Verdict{}
	case handover.IsAsked(pod) && d.startsFirst(pod, node) && budgets.IsMet():
		// The successor will be one more healthy pod.
		return Verdict{}
	case budgets.IsMet() && d.brokenBy(node, pod) > 0:
		return Verdict{}
	}
	return unless(refusal == "", Verdict{v1alpha1.ReasonPodDisruptionBudget, refusal})
}

func (d *decision) countByBudget(pods []*corev1.Pod) map[*policyv1.PodDisruptionBudget]int32 {
	counts := map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range pods {
		for _, budget := range d.pdbs.Selecting(pod) {
			counts[budget]++
		}
	}
	return counts
}

// outrunsPDB says if a node's pods would queue for a PodDisruptionBudget
// with those of nodes, in any pool, that are leaving or are about to. The drains'
// deadlines would run meanwhile, and then delete the pods that were still waiting.
func (d *decision) outrunsPDB(node *Candidate, batch []*Candidate) Verdict {
	if node.isDead() {
		return Verdict{}
	}
	var names []string
	for pdb := range node.guarded {
		ahead := int32(0)
		_, isTimed := node.pool.drainDeadline()
		for _, other := range d.guardedOn[pdb] {
			if other.Leaving || other.isChosen || slices.Contains(batch, other) {
				_, hasDeadline := other.pool.drainDeadline()
				ahead, isTimed = ahead+other.guarded[pdb], isTimed || hasDeadline
			}
		}
		if isTimed && ahead > 0 && ahead >= pdb.Status.DisruptionsAllowed {
			names = append(names, pdb.Namespace+"/"+pdb.Name)
		}
	}
	if len(names) == 0 {
		return Verdict{}
	}
	return Verdict{v1alpha1.ReasonPodDisruptionBudget,
		"the pods of nodes that are leaving come first for PodDisruptionBudget " + slices.Min(names)}
}
