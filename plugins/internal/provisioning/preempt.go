package provisioning

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/mortise-autoscaler/mortise/internal/handover"
	"github.com/mortise-autoscaler/mortise/internal/history"
	"github.com/mortise-autoscaler/mortise/internal/protection"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/writes"
)

// preemptFor evicts the pods that stand in a group's way, and reports whether that will let it start. Unlike upstream,
// it takes no pod that is protected, or that a PodDisruptionBudget cannot spare.
func (r *Round) preemptFor(ctx context.Context, c contender) bool {
	if c.wanted[0].Group.Needs() == 0 || c.wanted.Has(r.mayNotPreempt) {
		return false
	}
	// Those that have been evicted may be enough.
	if _, isPlaced := r.tryWithout(ctx, c, func(*corev1.Pod) bool { return false }, nil); isPlaced {
		return true
	}
	spare := r.spareFor(c)
	placements, isPlaced := r.tryWithout(ctx, c, func(pod *corev1.Pod) bool { return slices.Contains(spare[pod.Spec.NodeName], pod) }, nil)
	if !isPlaced {
		return false
	}
	kept := r.Precedence
	var victims, all []*corev1.Pod
	for _, placement := range placements {
		victims, all = append(victims, r.inTheWay(placement, spare[placement.Node])...), append(all, spare[placement.Node]...)
	}
	// More than room may be at stake, such as a port.
	if _, isEnough := r.tryWithout(ctx, c, sets.New(victims...).Has, nil); !isEnough {
		victims, r.Precedence = all, kept
	}
	r.write(writes.Object{Kind: history.ReasonPreempted, Name: c.Name}, func(ctx context.Context, client *writes.Client) error {
		return writes.Each(ctx, client, victims, func(ctx context.Context, pod *corev1.Pod) error {
			err := handover.Evict(ctx, client.Kube, pod)
			if err == nil {
				client.History.Preempted(pod, c.Name, c.wanted[0].Pods[0].Namespace, c.Priority, r.Now)
			}
			return writes.UnlessGone(err, "preempting pod "+klog.KObj(pod).String())
		})
	})
	return true
}

// mayNotPreempt is true too for another scheduler's pods, whose room could not be kept.
func (r *Round) mayNotPreempt(d *demand.Demand) bool {
	spec := &d.Pods[0].Spec
	return d.Source != demand.Pending || spec.SchedulerName != r.Scheduler || ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever ||
		r.Now.Sub(d.Captures[0].First) < d.Patience
}

// spareFor returns, by node, the pods that may be evicted for a contender, the least important and youngest first.
func (r *Round) spareFor(c contender) map[string][]*corev1.Pod {
	spare, budgets, spent := map[string][]*corev1.Pod{}, protection.IndexBudgets(r.PDBs), map[*policyv1.PodDisruptionBudget]int32{}
	for node := range r.AllNodes {
		for _, pod := range node.Pods {
			selection := budgets.Selecting(pod)
			if isProtected, _ := protection.DoNotDisrupt(pod, r.Now); isProtected || protection.IsUnsafeToEvict(pod) || !c.Outranks(pod) ||
				pod.DeletionTimestamp != nil || node.Leaving || len(selection) > 1 ||
				r.Spares != nil && r.Spares(&r.Snapshot, node, pod) {
				continue
			}
			if len(selection) == 1 {
				if spent[selection[0]]++; spent[selection[0]] > selection[0].Status.DisruptionsAllowed {
					continue
				}
			}
			spare[node.Name()] = append(spare[node.Name()], pod)
		}
		slices.SortFunc(spare[node.Name()], func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(corehelpers.PodPriority(a), corehelpers.PodPriority(b)),
				b.CreationTimestamp.Compare(a.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
		})
	}
	return spare
}

// inTheWay returns the first of a node's spare pods, until a placement has the room that it needs.
func (r *Round) inTheWay(placement planner.Placement, spare []*corev1.Pod) []*corev1.Pod {
	node, needs := r.Node(placement.Node), room.Amounts{}
	for _, pod := range placement.Pods {
		needs.Add(room.OfPod(room.Requests(pod)), 1)
	}
	free := maps.Clone(node.Free)
	for _, pod := range node.Pods {
		if pod.DeletionTimestamp != nil {
			free.Add(room.OfPod(room.Requests(pod)), 1)
		}
	}
	count := 0
	for ; count < len(spare) && free.Holds(needs) == 0; count++ {
		free.Add(room.OfPod(room.Requests(spare[count])), 1)
	}
	return spare[:count]
}
