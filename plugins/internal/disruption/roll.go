package disruption

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/roll"
)

const (
	// haltAfter is how long a moved pod may take to become Ready before the roll is called halted. It waits either way.
	haltAfter = 2 * time.Minute
	// firstReadyFor is how long the pods of a roll's first node must stay Ready, and restartedReadyFor any that has crashed.
	firstReadyFor     = 5 * time.Second
	restartedReadyFor = time.Minute
	// successorsWait is how long controllers get to re-create the moved pods. Some never do.
	successorsWait = 15 * time.Second
)

func isRolled(reason v1alpha1.MoveReason) bool { return roll.Covers(reason) }

// advanceRoll works out how far a pool's roll has come.
func (d *decision) advanceRoll(p *pool) {
	isDue := slices.ContainsFunc(p.nodes, func(node *Candidate) bool { return isRolled(node.due) })
	stored := p.NodePool.Status.Roll
	if !isDue && (stored == nil || stored.Wave == nil) {
		return
	}
	// A wave under way is still waited for: news of one change can come in several parts.
	p.roll = cmp.Or(stored.DeepCopy(), &v1alpha1.Roll{})
	if target := p.target(); p.roll.Target != target {
		p.roll.Target, p.roll.Step = target, 1
	}
	p.rolling = Verdict{v1alpha1.ReasonRollInProgress,
		"the nodes that are due to go are replaced in turn; the Removable condition of each says what it waits for"}
	if p.roll.Wave != nil {
		d.advanceWave(p)
	}
	switch breakers := p.NodePool.Status.Breakers; {
	case !isDue && p.roll.Wave == nil:
		p.roll, p.rolling = nil, Verdict{}
	case !p.isHalted && p.roll.Step == 1 && len(breakers) > 0:
		// The breaker paces the tries, so there is nothing more to hold back.
		p.rolling = Verdict{v1alpha1.ReasonRollHalted, "the roll has halted, since new nodes fail: " + breakers[0].Message}
	}
}

func (p *pool) target() string {
	digest := fnv.New64a()
	// Neither these types nor a hash can fail.
	encoder := json.NewEncoder(digest)
	_ = encoder.Encode(p.NodePool.Spec.Template)
	if p.Class != nil {
		_ = encoder.Encode(p.Class.Spec)
		_ = encoder.Encode(p.Class.Status.AMIs)
	}
	return strconv.FormatUint(digest.Sum64(), 36)
}

// advanceWave ends the wave once its pods have left and their successors are Ready.
func (d *decision) advanceWave(p *pool) {
	wave := p.roll.Wave
	isStarting, isDraining, stayed := false, false, 0
	isStopping, hasDepartures, drainStart := false, false, wave.StartTime.Time
	for _, node := range p.nodes {
		switch {
		case !slices.Contains(wave.NodeClaims, node.Claim.Name):
		case !node.Leaving:
			stayed++
		case !node.Draining:
			move := node.Claim.Spec.Move
			isStarting, hasDepartures = true, hasDepartures || (move != nil && move.DepartureTime != nil)
		case len(node.pods) > 0:
			isDraining, isStopping = true, isStopping || node.isChanging
			if deleted := node.Claim.DeletionTimestamp; deleted != nil && deleted.After(drainStart) {
				drainStart = deleted.Time
			}
		}
	}
	if isStarting && !hasDepartures {
		return
	}
	// A move that was dropped may have left a successor behind, which tells as much about the new nodes.
	found := d.movedPods(p)
	if stayed == len(wave.NodeClaims) && (found.unready == nil || found.unready.Spec.NodeName == "") {
		p.roll.Wave = nil
		return
	}
	if late := found.unready; late != nil {
		p.rolling.Message = fmt.Sprintf("the roll waits for the moved pod %s/%s to be Ready", late.Namespace, late.Name)
		if p.isHalted = d.hasCome(late.CreationTimestamp.Add(haltAfter)); p.isHalted {
			p.isStranded = late.Spec.NodeName == ""
			p.rolling = Verdict{v1alpha1.ReasonRollHalted, fmt.Sprintf(
				"the roll has halted, since the moved pod %s/%s is not Ready; it goes on when that pod is, "+
					"or when a change to the NodePool or its class makes its node drift", late.Namespace, late.Name)}
		}
		return
	}
	// A drain that is stuck keeps its place in the budget, but does not hold up the rest.
	// A pod that is merely slow to stop does, since its successor has yet to be judged.
	if isStarting || (isDraining && (isStopping || !d.hasCome(drainStart.Add(stuckAfter)))) {
		return
	}
	if found.ready < int(wave.Pods) {
		if wave.DrainTime == nil {
			wave.DrainTime = &metav1.Time{Time: d.Now.Truncate(time.Second)}
		}
		if !d.hasCome(wave.DrainTime.Add(successorsWait)) {
			return
		}
	}
	if p.roll.Wave = nil; found.isProof && !isDraining {
		p.roll.Step = min(2*p.roll.Step, maxMoveNodes)
	}
}

// movedPods is how the pods that a wave's owners have made since it began are doing.
type movedPods struct {
	ready int
	// unready is the oldest that is not Ready.
	unready *corev1.Pod
	// isProof is true when one is Ready on the kind of node that the next pods will get.
	isProof bool
}

func (d *decision) movedPods(p *pool) (found movedPods) {
	wave := p.roll.Wave
	owners := sets.New(wave.Owners...)
	// A stand-in has no creation time.
	look := func(pod *corev1.Pod, node *Candidate) {
		if pod.CreationTimestamp.Before(&wave.StartTime) || pod.DeletionTimestamp != nil || !owners.Has(controllerOf(pod)) {
			return
		}
		if node != nil && isRolled(node.due) {
			// What happens on an old node says nothing about the new ones.
			found.ready++
		} else if node != nil && d.hasStayedReady(pod, p.roll.Step == 1) {
			found.ready++
			found.isProof = found.isProof || node.pool == p || p.NotReady != "" || p.goesElsewhere() ||
				(node.Claim != nil && !node.Claim.CreationTimestamp.Before(&wave.StartTime))
		} else if oldest := found.unready; oldest == nil || pod.CreationTimestamp.Before(&oldest.CreationTimestamp) ||
			(pod.CreationTimestamp.Equal(&oldest.CreationTimestamp) && pod.Name < oldest.Name) {
			found.unready = pod
		}
	}
	for _, node := range d.candidates {
		if !node.Leaving {
			for _, info := range node.Info.GetPods() {
				look(info.GetPod(), node)
			}
		}
	}
	pending := d.Pending
	if p.goesElsewhere() {
		pending = d.unbound
	}
	for pod := range pending {
		look(pod, nil)
	}
	return found
}

// hasStayedReady is not taken in by a pod that is Ready for a moment between crashes.
func (d *decision) hasStayedReady(pod *corev1.Pod, isFirst bool) bool {
	ready := podutil.GetPodReadyCondition(pod.Status)
	if ready == nil || ready.Status != corev1.ConditionTrue {
		return false
	}
	if hasRestarted(pod) {
		return d.hasCome(ready.LastTransitionTime.Add(restartedReadyFor))
	}
	return !isFirst || d.hasCome(ready.LastTransitionTime.Add(firstReadyFor))
}

func hasRestarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
}

// beginWave records the nodes of a move that are part of a roll. Pods that were not Ready before prove nothing either way.
func (d *decision) beginWave(nodes []*Candidate) {
	for _, node := range nodes {
		roll := node.pool.roll
		if !isRolled(node.due) {
			continue
		}
		if roll.Wave == nil {
			roll.Wave = &v1alpha1.Wave{StartTime: metav1.NewTime(d.Now.Truncate(time.Second))}
		}
		wave := roll.Wave
		wave.NodeClaims = append(wave.NodeClaims, node.Claim.Name)
		for _, pod := range node.pods {
			if owner := controllerOf(pod); owner != "" && pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) {
				wave.Owners, wave.Pods = append(wave.Owners, owner), wave.Pods+1
			}
		}
		slices.Sort(wave.Owners)
		wave.Owners = slices.Compact(wave.Owners)
	}
}

// controllerOf returns namespace/Kind/name, or "" for a bare pod.
func controllerOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return pod.Namespace + "/" + owner.Kind + "/" + owner.Name
	}
	return ""
}
