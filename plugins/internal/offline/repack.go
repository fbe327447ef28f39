package offline

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/demand"
	"github.com/mortise-autoscaler/mortise/plugins/internal/disruption"
	"github.com/mortise-autoscaler/mortise/plugins/internal/planner"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// Movable returns the cluster as disruption would see it if Mortise had launched every node that is in a pool, and
// completes a configuration for it. Where Mortise schedules no pod yet, it is taken to get those of the default scheduler.
func (c *LoadedCluster) Movable(config *disruption.Config) (snapshot.Snapshot, error) {
	movable, scheduler := c.Snapshot.Fork(), config.Scheduler
	seated := append([]string{scheduler, corev1.DefaultSchedulerName}, config.Args.OtherSchedulers...)
	config.Seats = func(pod *corev1.Pod) bool { return slices.Contains(seated, pod.Spec.SchedulerName) }
	config.SavingsOnly, config.Hooks, movable.Volumes = true, c.features.Disruption(scheduler), c.objects.Volumes
	if !slices.ContainsFunc(c.existing, func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == scheduler }) {
		for _, pod := range c.existing {
			if pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
				pod.Spec.SchedulerName = scheduler
			}
		}
	}
	if err := c.loadSuccessors(config); err != nil {
		return movable, fmt.Errorf("loading the workloads: %w", err)
	}
	for _, pdb := range c.objects.PodDisruptionBudgets {
		movable.PDBs = append(movable.PDBs, c.withStatus(pdb))
	}
	for i := range movable.Pools {
		pool := &movable.Pools[i]
		// A window only puts moves off.
		pool.NodePool = pool.NodePool.DeepCopy()
		budgets := &pool.NodePool.Spec.Disruption.Budgets
		*budgets = slices.DeleteFunc(*budgets, func(budget v1alpha1.Budget) bool { return budget.Schedule != "" })
	}

	var unpooled, unpriced, strays []string
	for node := range movable.AllNodes {
		node.Awaited = !node.IsOpen()
		switch pool := inventory.PoolOf(node.Info.Node()); {
		case node.Leaving:
			node.Claim = nil
		case pool == "":
			unpooled = append(unpooled, node.Name())
		// A reservation is paid for whether or not the node runs.
		case node.Price == 0 && node.Claim.Status.CapacityType != v1alpha1.CapacityTypeReserved:
			node.Claim, unpriced = nil, append(unpriced, node.Name())
		case movable.Pool(pool) == nil:
			strays = append(strays, node.Name())
		}
	}
	c.noteNodes("These nodes are in no pool, so they stay and their cost is left out: %s.", unpooled)
	c.noteNodes("The catalog has no price for the type and zone of these nodes, so they stay and their cost is left out: %s.",
		unpriced)
	c.noteNodes("The pools of these nodes were not given, so the default disruption settings apply to them: %s.", strays)
	if len(c.Demand) > 0 {
		c.Notes = append(c.Notes, "The pods that have no node are left out: "+printing.Number(len(c.Demand))+
			". A plan without --repack shows what they need.")
	}
	return movable, nil
}

// SeatYielding gives the stand-ins that yield what room the existing nodes have, so that moves leave it alone.
func (c *LoadedCluster) SeatYielding(ctx context.Context, p planner.Interface) error {
	yielding := c.Wanted().Where(demand.Yields)
	result, err := p.Plan(ctx, snapshot.Snapshot{Nodes: c.Snapshot.Nodes, Daemons: c.Snapshot.Daemons}, yielding)
	for _, placement := range result.Placements {
		c.Snapshot.Node(placement.Node).Yielding = placement.Pods
	}
	return err
}

// UseLivePrices builds the snapshot again from the catalog that a running launcher has published, if the objects hold it.
func (c *LoadedCluster) UseLivePrices(now time.Time) {
	if !c.HasLivePrices() {
		return
	}
	pools := slices.Clone(c.pools)
	for i, published := range c.objects.PublishedPools() {
		if published.NoClass == "" {
			pools[i].InstanceTypes = published.InstanceTypes
		}
	}
	c.build(pools, now)
}

// HasLivePrices reports whether the objects hold the catalog that a running launcher has published.
func (c *LoadedCluster) HasLivePrices() bool { return len(c.objects.Slices) > 0 }

func (c *LoadedCluster) noteNodes(format string, names []string) {
	if len(names) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf(format, printing.Some(names, 5)))
	}
}

// withStatus does the disruption controller's sum for a PodDisruptionBudget that comes from a manifest and has no status.
func (c *LoadedCluster) withStatus(pdb *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if status := pdb.Status; err != nil || status.ObservedGeneration > 0 ||
		status.ExpectedPods > 0 || status.DisruptionsAllowed > 0 {
		return pdb
	}
	pods := 0
	for _, pod := range c.existing {
		if pod.Namespace == pdb.Namespace && selector.Matches(labels.Set(pod.Labels)) {
			pods++
		}
	}
	// A value that does not parse allows nothing.
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MaxUnavailable, pods, true)
	if kept, err := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MinAvailable, pods, true); err == nil {
		allowed = pods - kept
	}
	counted := pdb.DeepCopy()
	counted.Status.ExpectedPods, counted.Status.CurrentHealthy = int32(pods), int32(pods)
	counted.Status.DisruptionsAllowed, counted.Status.DesiredHealthy = int32(max(allowed, 0)), int32(pods-allowed)
	return counted
}
