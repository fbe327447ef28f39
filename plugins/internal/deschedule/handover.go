package deschedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/metrics"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/internal/workloads"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// workloadRest is how long a workload is left alone after its move has failed.
// The cause is seldom quick to mend, and each try may launch a replacement.
const workloadRest = time.Hour

// departing is a move whose pods may leave now.
type departing struct {
	nodes   []*disruption.Node
	leaving []handover.Departure
	// hasCanary is true while one of its successors that start first is on its way.
	hasCanary bool
	failure   string
	// isMarked is true once the workload that failed says so itself.
	isMarked bool
}

// seeOff takes the pods of some moves one step further, each workload's across all of them, and drops the moves that fail.
//
// Successors that start first go before the others, since they show at no
// risk whether pods run on the new nodes, and a dropped move has then cost no downtime.
func (p *pass) seeOff(ctx context.Context, all []*departing) error {
	byNode, isDraining := map[string]*departing{}, map[workloads.Name]bool{}
	for _, move := range all {
		for _, node := range move.nodes {
			byNode[node.Name()] = move
		}
	}
	for _, node := range p.state.Nodes {
		for _, pod := range node.Pods {
			if node.Draining && protection.IsReady(pod) {
				isDraining[workloads.NameOf(pod)] = true
			}
		}
	}
	var mu sync.Mutex
	advance := func(ctx context.Context, leaving []handover.Departure) error {
		// The launcher is pacing this workload, and two programs must not both take its last spare pod.
		if isDraining[workloads.NameOf(leaving[0].Pod)] {
			leaving = held(leaving)
		}
		outcome, err := p.pacer.Advance(ctx, leaving, p.view.Now)
		isMarked := outcome.Failure != "" &&
			handover.LeaveAlone(ctx, p.Cluster.Kube, leaving[0].Pod, outcome.Failure, p.view.Now.Add(workloadRest)) == nil
		mu.Lock()
		defer mu.Unlock()
		for _, departure := range leaving {
			move := byNode[departure.Pod.Spec.NodeName]
			move.hasCanary = move.hasCanary || departure.Obstacle == "" && !outcome.IsRefused
			if outcome.Failure != "" {
				move.failure, move.isMarked = fmt.Sprintf("pod %s is kept, since %s", klog.KObj(departure.Pod), outcome.Failure), isMarked
			}
		}
		p.noteOutcome(ctx, outcome)
		return err
	}

	var first, rest [][]handover.Departure
	for _, leaving := range handover.ByWorkload(departuresOf(all)) {
		if slices.ContainsFunc(leaving, func(d handover.Departure) bool { return d.Obstacle == "" || handover.IsReleased(d.Pod) }) {
			first = append(first, leaving)
		} else {
			rest = append(rest, leaving)
		}
	}
	errs := []error{writes.Each(ctx, first, advance)}
	for i := range rest {
		rest[i] = slices.DeleteFunc(rest[i], func(d handover.Departure) bool {
			return byNode[d.Pod.Spec.NodeName].hasCanary || byNode[d.Pod.Spec.NodeName].failure != ""
		})
	}
	errs = append(errs, writes.Each(ctx, slices.DeleteFunc(rest, func(leaving []handover.Departure) bool { return len(leaving) == 0 }), advance))
	for _, move := range all {
		if move.failure != "" {
			errs = append(errs, p.dropFailed(ctx, move))
		}
	}
	return errors.Join(errs...)
}

func departuresOf(all []*departing) (leaving []handover.Departure) {
	for _, move := range all {
		leaving = append(leaving, move.leaving...)
	}
	return leaving
}

// held lets only the handovers that have begun go on, since the drain may be waiting for the surge that they use.
func held(leaving []handover.Departure) []handover.Departure {
	for i := range leaving {
		if !handover.IsReleased(leaving[i].Pod) {
			leaving[i].IsHeld, leaving[i].Obstacle = true, "its workload has pods on a node that is being drained"
		}
	}
	return leaving
}

func (p *pass) noteOutcome(ctx context.Context, outcome handover.Outcome) {
	for _, eviction := range outcome.Evict {
		pod := eviction.Pod
		metrics.MovedPods.Inc(p.view.Node(pod.Spec.NodeName).Claim.Spec.NodePool)
		klog.FromContext(ctx).Info("Evicted a pod", "pod", klog.KObj(pod), "node", pod.Spec.NodeName)
		if eviction.Gap != "" {
			p.Events.Eventf(pod, nil, corev1.EventTypeWarning, v1alpha1.ReasonEvictedBeforeSuccessor, action, "%s", writes.EventNote(eviction.Gap))
		}
	}
	for _, waiting := range outcome.Waiting {
		node, name := waiting.Pod.Spec.NodeName, klog.KObj(waiting.Pod).String()
		p.serving[node] = min(cmp.Or(p.serving[node], name), name)
	}
}

func (p *pass) dropFailed(ctx context.Context, move *departing) error {
	rest := workloadRest
	if move.isMarked {
		rest = firstRest
	}
	for _, node := range move.nodes {
		p.leaveAlone(node, move.failure, rest)
	}
	return forEach(move.nodes, func(ctx context.Context, node *disruption.Node) error { return p.drop(ctx, node, move.failure) })(ctx)
}

// giveBack returns the step that undoes the handovers on a node that is not leaving, or nil if it has none.
// It is the only undoing there is, so it serves a dropped move, a restart and a restored backup alike.
func (p *pass) giveBack(node *disruption.Node) step {
	if !slices.ContainsFunc(node.Pods, isOut) {
		return nil
	}
	p.lookAgainAt(p.view.Now.Add(busyTick))
	return func(ctx context.Context) error {
		if node.Claim != nil {
			if stays, err := p.isStaying(ctx, node); !stays {
				return err
			}
		}
		return writes.Each(ctx, node.Pods, func(ctx context.Context, pod *corev1.Pod) error {
			if !isOut(pod) {
				return nil
			}
			if err := handover.GiveBack(ctx, p.Cluster.Kube, pod); !apierrors.IsConflict(err) {
				return err
			}
			return nil
		})
	}
}

func isOut(pod *corev1.Pod) bool { return handover.IsReleased(pod) && pod.DeletionTimestamp == nil }
