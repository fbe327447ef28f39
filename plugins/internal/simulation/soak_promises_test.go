package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	ec2 "github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/internal/protection"
)

// violation is a broken promise. A story is shrunk only to others that break the same.
type violation struct{ promise, message string }

func (v violation) Error() string { return v.promise + ": " + v.message }

// newsLag is how long after a change Mortise may still act on what held before. Faults may follow each other.
const newsLag = 90 * time.Second

// promises is what judging a history takes.
type promises struct {
	// past are the pools' earlier specs, until newsLag has passed.
	past []*v1alpha1.NodePool
	// doomed claims are taken away by someone other than the scheduler. used ones have had a pod.
	doomed, used map[string]bool
	// These are when something last happened that could end a pause in launches, or cost an app its Ready pods.
	mended, upset time.Time
}

func (w *world) violate(promise, format string, args ...any) {
	w.fail(violation{promise, fmt.Sprintf("after %s, ", w.Elapsed().Round(time.Second)) + fmt.Sprintf(format, args...)})
}

func (w *world) watchPromises() {
	w.doomed, w.used = map[string]bool{}, map[string]bool{}
	w.checkPace()
	w.NodePools.watch(func(before, after *v1alpha1.NodePool) {
		if before != nil && (after == nil || before.Generation != after.Generation) {
			w.past = append(w.past, before)
			w.after(newsLag, func() { w.past = w.past[1:] })
		}
		if before != nil && after != nil {
			w.checkPauses(before, after)
		}
	})
	w.Claims.watch(func(before, after *v1alpha1.NodeClaim) {
		switch {
		case before == nil:
			w.checkLimits(after)
		case after == nil:
			w.noteWaste(before)
		case before.DeletionTimestamp == nil && after.DeletionTimestamp != nil:
			w.checkBudget(after)
			w.checkDrain(after)
		case before.Status.InstanceID != after.Status.InstanceID:
			w.mended = w.clock.Now()
		case !isServing(before) && isServing(after):
			w.mended = w.clock.Now()
			w.checkOpening(after)
		}
	})
	w.Pods.watch(func(before, after *corev1.Pod) {
		if before != nil && after != nil && before.Spec.NodeName != after.Spec.NodeName {
			w.used[after.Spec.NodeName], w.mended = true, w.clock.Now()
			w.checkRoom(after)
		}
	})
}

// checkPace finds an engine that runs round after round for nothing. It rests for only 20ms between them.
func (w *world) checkPace() {
	const mostInAMinute = 1000
	if w.rounds > mostInAMinute {
		w.violate("the engine does not spin", "it has run %d rounds in a minute", w.rounds)
	}
	w.rounds = 0
	w.after(time.Minute, w.checkPace)
}

// specsOf returns those that Mortise may take a pool to have.
func (w *world) specsOf(name string) (specs []v1alpha1.NodePoolSpec) {
	for _, pool := range append(w.NodePools.All(), w.past...) {
		if pool.Name == name {
			specs = append(specs, pool.Spec)
		}
	}
	return specs
}

func (w *world) claimsOf(pool string) []*v1alpha1.NodeClaim {
	return slices.DeleteFunc(w.Claims.All(), func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.NodePool != pool })
}

// usage is what counts against a limit.
type usage struct{ nodes, vcpus, gpus int64 }

// chargeOf returns the most that a node of one of some types counts.
func chargeOf(instanceTypes ...string) usage {
	most := usage{nodes: 1}
	for _, name := range instanceTypes {
		most.vcpus = max(most.vcpus, vcpusOf(name))
		most.gpus = max(most.gpus, catalog().Find(name).Capacity.Name(ec2.ResourceNVIDIAGPU, "").Value())
	}
	return most
}

func (u usage) plus(other usage, times int64) usage {
	return usage{u.nodes + times*other.nodes, u.vcpus + times*other.vcpus, u.gpus + times*other.gpus}
}

func (u usage) with(claim *v1alpha1.NodeClaim, times int64) usage {
	var possible []string
	for _, offering := range claim.Spec.Offerings {
		possible = append(possible, cmp.Or(claim.Status.InstanceType, offering.InstanceType))
	}
	return u.plus(chargeOf(possible...), times)
}

func usageOfAll(claims []*v1alpha1.NodeClaim) (used usage) {
	for _, claim := range claims {
		used = used.with(claim, 1)
	}
	return used
}

func (u usage) of(name corev1.ResourceName) int64 {
	return map[corev1.ResourceName]int64{v1alpha1.ResourceNodes: u.nodes, corev1.ResourceCPU: u.vcpus, ec2.ResourceNVIDIAGPU: u.gpus}[name]
}

// hasRoomFor looks only at the limits that a charge counts against.
func (u usage) hasRoomFor(charge usage, limits corev1.ResourceList) bool {
	for name, most := range limits {
		if charge.of(name) > 0 && u.of(name)+charge.of(name) > most.Value() {
			return false
		}
	}
	return true
}

func (w *world) checkLimits(claim *v1alpha1.NodeClaim) {
	pool := claim.Spec.NodePool
	own, specs := w.claimsOf(pool), w.specsOf(pool)
	if len(specs) > 0 && !slices.ContainsFunc(specs, func(spec v1alpha1.NodePoolSpec) bool { return w.keepsTo(spec.Limits, claim, own) }) {
		w.violate("no limit is exceeded", "claim %s takes pool %s to %+v", claim.Name, pool, usageOfAll(own))
	}
	if all := w.Claims.All(); !w.keepsTo(w.Args.Limits, claim, all) {
		w.violate("no limit is exceeded", "claim %s takes all pools to %+v", claim.Name, usageOfAll(all))
	}
}

// keepsTo lets the newest of some claims borrow the share of one whose drain has pods under a PodDisruptionBudget.
func (w *world) keepsTo(limits corev1.ResourceList, newest *v1alpha1.NodeClaim, claims []*v1alpha1.NodeClaim) bool {
	before, charge := usageOfAll(claims).with(newest, -1), usage{}.with(newest, 1)
	isGuarded := func(pod *corev1.Pod) bool { return w.appOf(pod).maxUnavailable != nil }
	return before.hasRoomFor(charge, limits) || slices.ContainsFunc(claims, func(other *v1alpha1.NodeClaim) bool {
		return other.DeletionTimestamp != nil && slices.ContainsFunc(w.workloadsOn(other.Name), isGuarded) &&
			before.with(other, -1).hasRoomFor(charge, limits)
	})
}

// isChosen reports whether nothing but the scheduler's own choice takes a node away.
func (w *world) isChosen(claim *v1alpha1.NodeClaim) bool {
	return claim != nil && claim.Spec.Move != nil && claim.Spec.Move.Reason != v1alpha1.MoveUnhealthy && !w.doomed[claim.Name]
}

func hasDeadline(claim *v1alpha1.NodeClaim) bool {
	_, isFinite := claim.Spec.TerminationGracePeriod.Finite()
	return isFinite || claim.Status.InterruptionTime != nil
}

func allowance(spec v1alpha1.NodePoolSpec, nodes int) int {
	written := intstr.Parse(spec.Disruption.Budgets[0].Nodes)
	// The traits write only what parses.
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(&written, nodes, true)
	return allowed
}

func (w *world) checkBudget(claim *v1alpha1.NodeClaim) {
	if !w.isChosen(claim) || claim.Spec.Move.Reason == v1alpha1.MoveExpired && hasDeadline(claim) {
		return
	}
	claims, specs := w.claimsOf(claim.Spec.NodePool), w.specsOf(claim.Spec.NodePool)
	leaving := 0
	for _, other := range claims {
		if other.DeletionTimestamp != nil && w.isChosen(other) && (other.Spec.Move.Reason != v1alpha1.MoveExpired || !hasDeadline(other)) {
			leaving++
		}
	}
	if len(specs) > 0 && !slices.ContainsFunc(specs, func(spec v1alpha1.NodePoolSpec) bool {
		// The default lets two nodes merge. A share may have been taken of nodes that have gone since.
		return leaving <= allowance(spec, len(claims)+2) || leaving <= 2 && spec.Disruption.Budgets[0].Nodes == "10%"
	}) {
		w.violate("no budget is exceeded", "%d nodes of pool %s are taken away at once", leaving, claim.Spec.NodePool)
	}
}

// checkDrain judges a drain that Mortise has chosen to begin with no room for its pods.
func (w *world) checkDrain(claim *v1alpha1.NodeClaim) {
	if !w.isChosen(claim) || hasDeadline(claim) || claim.Spec.Move.DepartureTime != nil || w.clock.Since(w.upset) < newsLag {
		return
	}
	ready := map[*app]int{}
	for _, pod := range w.workloadsOn(claim.Name) {
		if a := w.appOf(pod); w.countBudget(a) != nil && protection.IsReady(pod) && pod.DeletionTimestamp == nil {
			if ready[a]++; ready[a] > *a.maxUnavailable {
				w.violate("no drain starts that cannot finish", "node %s has more pods of %s than may be down", claim.Name, a.name)
			}
		}
	}
}

func isProtected(pod *corev1.Pod) bool {
	return pod.Annotations[v1alpha1.AnnotationDoNotDisrupt] == "true"
}

// checkRemoval judges Mortise's stopping a pod.
func (w *world) checkRemoval(pod *corev1.Pod, isEviction bool) {
	a, claim := w.appOf(pod), w.Claims.Get(pod.Spec.NodeName)
	switch {
	case claim == nil || claim.DeletionTimestamp != nil && hasDeadline(claim):
		w.upset = w.clock.Now()
	case isProtected(pod):
		w.violate("no protected pod is evicted", "pod %s was", pod.Name)
	case !isEviction:
		w.violate("no PodDisruptionBudget is bypassed", "pod %s was deleted", pod.Name)
	case !w.isChosen(claim):
		w.upset = w.clock.Now()
	case a.runs > 0:
		w.violate("a move kills no Job", "pod %s was evicted for a move of node %s", pod.Name, claim.Name)
	case a.ready > 1 || !protection.IsReady(pod) || a.replicas == 0 || w.clock.Since(w.upset) < newsLag:
	case a.replicas > 1 && claim.DeletionTimestamp == nil || claim.Spec.Move.Reason == v1alpha1.MoveUnderutilized:
		w.violate("a move causes no outage", "pod %s was the last Ready one", pod.Name)
	}
}

func requestsOf(pod *corev1.Pod) (milliCPU, gpus int64) {
	requests := pod.Spec.Containers[0].Resources.Requests
	return requests.Cpu().MilliValue(), requests.Name(ec2.ResourceNVIDIAGPU, "").Value()
}

func (w *world) checkRoom(pod *corev1.Pod) {
	if node := w.Nodes.Get(pod.Spec.NodeName); node != nil && !siteOf(node, w.workloadsOn(node.Name)).hasRoom(nil) {
		w.violate("no kubelet rejects a pod", "node %s has no room for pod %s", node.Name, pod.Name)
	}
}

func (w *world) checkOpening(claim *v1alpha1.NodeClaim) {
	const notice = 15 * time.Second
	pool := w.NodePools.Get(claim.Spec.NodePool)
	if pool != nil && pool.DeletionTimestamp != nil && w.clock.Since(pool.DeletionTimestamp.Time) > notice && w.clock.Since(w.troubledUntil) > notice {
		w.violate("a deleted pool gets no node", "node %s has opened", claim.Name)
	}
}

func (w *world) checkPauses(before, after *v1alpha1.NodePool) {
	for _, open := range before.Status.Breakers {
		isStillOpen := slices.ContainsFunc(after.Status.Breakers, func(b v1alpha1.Breaker) bool { return b.Reason == open.Reason })
		if !isStillOpen && open.RetryTime.After(w.clock.Now()) && w.mended.Before(open.LastFailureTime.Add(-newsLag)) {
			w.violate("failed launches are paced", "pool %s has ended its pause for %s, and nothing could have mended that", after.Name, open.Reason)
		}
	}
}

func (w *world) noteWaste(claim *v1alpha1.NodeClaim) {
	for _, a := range w.apps {
		if !w.used[claim.Name] && a.minMember > 1 && claim.Status.InstanceID != "" && strings.Contains(claim.Spec.Purpose, a.name) {
			a.wasted = append(a.wasted, w.clock.Now())
		}
	}
}
