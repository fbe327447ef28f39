package offline

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	quota "k8s.io/apiserver/pkg/quota/v1"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/commitment"
	"github.com/mortise-autoscaler/mortise/internal/inventory"
	"github.com/mortise-autoscaler/mortise/internal/nodepool"
	"github.com/mortise-autoscaler/mortise/internal/printing"
	"github.com/mortise-autoscaler/mortise/plugins/internal/seats"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// prepareNodes completes nodes that were written by hand.
func (c *LoadedCluster) prepareNodes() error {
	var noRoom []string
	for _, node := range c.objects.Nodes {
		coredefaults.SetObjectDefaults_Node(node)
		if faults := rangeFaults(node.Status.Allocatable, field.NewPath("status", "allocatable")); len(faults) > 0 {
			return c.objects.Errorf(node, "%w", faults[0])
		}
		if node.Labels[corev1.LabelHostname] == "" {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
		}
		nodepool.AddOldSpellings(node.Labels)
		if node.Status.Allocatable.Pods().IsZero() {
			noRoom = append(noRoom, node.Name)
		}
	}
	if len(noRoom) > 0 {
		c.objects.Notef("These nodes have no status.allocatable.pods, so no pod fits on them: %s.", printing.Some(noRoom, 5))
	}
	return nil
}

// build makes the snapshot, as a running Mortise would if it had launched every node that is in a pool.
// Pods on nodes that the objects lack count for nothing.
func (c *LoadedCluster) build(pools []inventory.Pool, now time.Time) {
	var builder snapshot.Builder
	objects := snapshot.Setup{Snapshot: snapshot.Snapshot{Now: now, Daemons: c.Snapshot.Daemons, Devices: c.Snapshot.Devices}}
	objects.Commitments = commitment.InForce(c.objects.Commitments, now)
	for _, pool := range pools {
		shown := snapshot.Pool{NodePool: pool.NodePool, InstanceTypes: pool.InstanceTypes, NotReady: pool.NoClass}
		if pool.DeletionTimestamp != nil {
			shown.NotReady = "it is being deleted"
		}
		objects.Pools = append(objects.Pools, shown)
	}
	// A node that its own pool's catalog has no price for is priced by any other.
	objects.CatalogOf = func(claim *v1alpha1.NodeClaim) (catalog snapshot.Catalog) {
		for _, pool := range objects.Pools {
			has, had := priceOf(claim, pool.InstanceTypes) > 0, priceOf(claim, catalog) > 0
			isBetter := has && !had || has == had && (catalog == nil || pool.NodePool.Name == claim.Spec.NodePool)
			if isBetter && pool.InstanceTypes.Find(claim.Status.InstanceType) != nil {
				catalog = pool.InstanceTypes
			}
		}
		return catalog
	}
	bound := map[string][]*corev1.Pod{}
	for _, pod := range c.existing {
		bound[pod.Spec.NodeName] = append(bound[pod.Spec.NodeName], pod)
	}
	for _, node := range c.objects.Nodes {
		if inventory.PoolOf(node) != "" {
			claim := claimOf(node)
			claim.Status.Price = priceOf(claim, objects.CatalogOf(claim))
			node.Labels[v1alpha1.LabelNodeClaim] = claim.Name
			builder.SetClaim(claim.Name, claim)
		}
		info := framework.NewNodeInfo(bound[node.Name]...)
		info.SetNode(node)
		builder.SetNode(node.Name, objects.Devices.Show(info), time.Time{})
	}
	// No seat is held here for the successors of a leaving node's pods, so those stay.
	c.Snapshot = seats.Match(builder.Build(objects), seats.Ledger{}, nil).ForPlanning(func(*corev1.Pod) bool { return false })
}

// claimOf returns the claim that a node's labels stand for.
func claimOf(node *corev1.Node) *v1alpha1.NodeClaim {
	labels := node.Labels
	got := v1alpha1.ClaimOffering{
		InstanceType: labels[corev1.LabelInstanceTypeStable], Zone: labels[corev1.LabelTopologyZone],
		ReservationID: labels[v1alpha1.LabelReservationID],
		CapacityType:  cmp.Or(v1alpha1.CapacityType(labels[v1alpha1.LabelCapacityType]), v1alpha1.CapacityTypeOnDemand),
	}
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name},
		Spec: v1alpha1.NodeClaimSpec{
			NodePool: inventory.PoolOf(node), Offerings: []v1alpha1.ClaimOffering{got}, Labels: labels,
			Allocatable: node.Status.Allocatable, Capacity: quota.Max(node.Status.Capacity, node.Status.Allocatable),
			// These two go when a node opens.
			Taints: slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
				return t.Key == corev1.TaintNodeUnschedulable || t.Key == v1alpha1.TaintUnregistered
			}),
		},
		Status: v1alpha1.NodeClaimStatus{
			InstanceType: got.InstanceType, Zone: got.Zone, CapacityType: got.CapacityType, ReservationID: got.ReservationID,
		},
	}
}

// priceOf returns that of what a claim has launched, or zero if a catalog lacks it.
// A node that was written by hand may name no zone.
func priceOf(claim *v1alpha1.NodeClaim, catalog snapshot.Catalog) v1alpha1.Price {
	status := claim.Status
	if instanceType := catalog.Find(status.InstanceType); instanceType != nil {
		for _, offering := range instanceType.Offerings {
			if offering.CapacityType == status.CapacityType && (offering.Zone == status.Zone || status.Zone == "") {
				return offering.Price
			}
		}
	}
	return 0
}
