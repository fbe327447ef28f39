package engine_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

// publishBlock does what the launcher does for a capacity block of some g5.xlarge, which has begun unless there is a start.
func (w *world) publishBlock(id string, count int32, start string, reclaimIn time.Duration) {
	block := v1alpha1.Offering{
		Zone: zones[0], CapacityType: v1alpha1.CapacityTypeReserved, Available: true,
		ReservationID: id, ReservedCount: count, ReclaimTime: &metav1.Time{Time: time.Now().Add(reclaimIn)},
	}
	if start != "" {
		block.Available, block.ReservedCount = false, 0
		block.Reason, block.Message = v1alpha1.ReasonCapacityBlockNotStarted, "capacity block "+id+" begins at "+start
	}
	update(w, w.mortise.MortiseV1alpha1().CatalogSlices(), "default", func(slice *v1alpha1.CatalogSlice) {
		listed := snapshot.Catalog(slice.Spec.InstanceTypes).Find("g5.xlarge")
		listed.Offerings = append(slices.DeleteFunc(listed.Offerings, func(o v1alpha1.Offering) bool { return o.ReservationID == id }), block)
	})
}

func (w *world) selectBlock() {
	update(w, w.mortise.MortiseV1alpha1().EC2NodeClasses(), "default", func(class *v1alpha1.EC2NodeClass) {
		class.Spec.CapacityReservationSelectorTerms = []v1alpha1.CapacityReservationSelectorTerm{{ID: "cr-1"}}
		class.Status.Conditions[0].ObservedGeneration++
	})
}

func blockPool(capacityTypes ...string) *v1alpha1.NodePool {
	return Require(Require(Pool("default", "g5.xlarge"), corev1.LabelTopologyZone, zones[0]), v1alpha1.LabelCapacityType, capacityTypes...)
}

func TestPodsWaitForACapacityBlockAndAreToldWhenItBegins(t *testing.T) {
	start(t, "", func(w *world) {
		w.publishBlock("cr-1", 1, "", 48*time.Hour)
		w.publishBlock("cr-2", 2, "noon", 48*time.Hour)
		inBlock := Selecting(v1alpha1.LabelReservationType, v1alpha1.ReservationTypeCapacityBlock)
		w.apply(blockPool("reserved", "on-demand"), Deployment("first", 1, "1", "1Gi", GPUs(1), inBlock))
		w.awaitReady("first", 1)
		w.apply(podGroup("train", 2), Deployment("train", 2, "1", "1Gi", GPUs(1), inBlock, memberOf("train")),
			Deployment("serve", 1, "1", "1Gi", GPUs(1), inBlock))
		w.awaitReason("serve", v1alpha1.ReasonNoOfferingInStock, "capacity block cr-2 begins at noon")
		w.awaitReason("train", v1alpha1.ReasonGangIncomplete, "capacity block cr-2 begins at noon")
		w.pass(10 * time.Minute)
		w.expectLaunched("g5.xlarge")

		w.publishBlock("cr-2", 3, "", 48*time.Hour)
		waited := w.awaitReady("train", 2) + w.awaitReady("serve", 1)
		w.expect(waited < bootTime+readyTime+10*time.Second, "the pods took %s", waited)
		w.expect(w.poolStatus("default").HourlyCost == 0, "the pool costs %s", w.poolStatus("default").HourlyCost)
	})
}

func TestACapacityBlockCostsNothingAgainstALimitOnSpending(t *testing.T) {
	start(t, "", func(w *world) {
		w.publishBlock("cr-1", 2, "noon", 48*time.Hour)
		w.apply(limited(blockPool("reserved", "on-demand"), v1alpha1.ResourceHourlyCost, "0.5"),
			Deployment("train", 2, "1", "1Gi", GPUs(1)))
		w.awaitReason("train", v1alpha1.ReasonLimitReached, "capacity block cr-1 begins at noon", "hourlyCost")
		w.publishBlock("cr-1", 2, "", 48*time.Hour)
		w.awaitReady("train", 2)
	})
}

func TestPodsAreMovedOnlyIntoACapacityBlockThatLasts(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = time.Hour
		w.selectBlock()
		inBlock := func() bool {
			return w.countBy("serve", v1alpha1.LabelReservationID)["cr-1"] == 1 && len(w.podsOf("serve")) == 1
		}
		w.apply(consolidating(blockPool("reserved", "on-demand"), "100%"), Deployment("serve", 1, "1", "1Gi", GPUs(1)))
		w.awaitReady("serve", 1)
		w.publishBlock("cr-1", 2, "", 100*time.Minute)
		w.pass(15 * time.Minute)
		w.expectLaunched("g5.xlarge")
		// This node has a free GPU.
		w.apply(Deployment("tool", 1, "1", "1Gi", Selecting(v1alpha1.LabelReservationID, "cr-1")))
		w.awaitReady("tool", 1)
		w.holds("the pod stays out of the block", 15*time.Minute, func() bool { return !inBlock() })

		w.publishBlock("cr-1", 2, "", 24*time.Hour)
		w.await("the pod is in the extended block", inBlock)
	})
}

func TestAnExpiredNodeIsNotReplacedInAnEndingBlock(t *testing.T) {
	start(t, "", func(w *world) {
		w.selectBlock()
		pool := budgeted(blockPool("reserved", "on-demand"), "100%")
		pool.Spec.Template.Spec.ExpireAfter = "10m"
		w.apply(pool, Deployment("serve", 1, "1", "1Gi", GPUs(1)))
		w.awaitReady("serve", 1)
		w.publishBlock("cr-1", 1, "", time.Hour)
		w.pass(15 * time.Minute)
		w.expectLaunched("g5.xlarge", "g5.xlarge")
		w.expect(w.countBy("serve", v1alpha1.LabelReservationID)["cr-1"] == 0, "the pod is in the block")
	})
}

func TestAFullBlockReplacesItsNodesInTheirOwnSlots(t *testing.T) {
	start(t, "", func(w *world) {
		w.patience = time.Hour
		w.selectBlock()
		w.publishBlock("cr-1", 2, "", 48*time.Hour)
		pool := budgeted(blockPool("reserved"), "100%")
		pool.Spec.Template.Spec.ExpireAfter = "20m"
		w.apply(pool, Deployment("serve", 2, "1", "1Gi", GPUs(1)), guard("serve", "serve", 1))
		w.awaitReady("serve", 2)
		first := w.claims()
		w.await("both nodes are replaced", func() bool {
			w.expect(w.ready("serve") > 0, "both replicas are down")
			return w.kept(first...) == 0 && w.ready("serve") == 2
		})
	})
}

func TestADriftedNodeOfABlockWaitsForAFreeSlot(t *testing.T) {
	start(t, "", func(w *world) {
		w.selectBlock()
		w.publishBlock("cr-1", 1, "", 48*time.Hour)
		pool := budgeted(blockPool("reserved", "on-demand"), "100%")
		w.apply(pool, Deployment("serve", 1, "1", "1Gi", GPUs(1)))
		w.awaitReady("serve", 1)
		first := w.claims()
		pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/revision": "2"}
		w.apply(pool)
		w.awaitRemovable("default", v1alpha1.ReasonNoRoom, "paid for too")
		w.publishBlock("cr-1", 2, "", 48*time.Hour)
		w.await("it is replaced", func() bool { return w.kept(first...) == 0 })
		w.expect(w.countBy("serve", v1alpha1.LabelReservationID)["cr-1"] == 1, "the pod has left the block")
	})
}
