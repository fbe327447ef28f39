package engine_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestAStaticPoolKeepsItsReplicas(t *testing.T) {
	start(t, "", func(w *world) {
		pool := Pool("fixed", "m5.large")
		pool.Spec.Replicas = new(int64(3))
		w.apply(pool, Deployment("web", 4, "1500m", "100Mi"))
		w.awaitReady("web", 3)
		w.awaitReason("web", v1alpha1.ReasonLimitReached, "it is static", "raise spec.replicas")
		w.expect(len(w.countBy("web", corev1.LabelTopologyZone)) == 3, "want a node in each zone")

		// Empty nodes stay, and one that dies is replaced.
		w.scale("web", 0)
		w.pass(time.Minute)
		w.terminate(w.claims()[0].Name)
		w.awaitNodes("fixed", large(3)...)
		w.expectLaunched(large(4)...)

		// Scaling down takes the empty nodes.
		w.scale("web", 1)
		w.awaitReady("web", 1)
		*pool.Spec.Replicas = 1
		w.apply(pool)
		w.awaitNodes("fixed", "m5.large")
		w.expectEvicted("web", 0)

		// A drifted node goes only once its replacement is there, with or without pods.
		w.scale("web", 0)
		old := w.claims()[0]
		w.apply(ofTypes(pool, "c5.large"))
		w.holds("the old node stays", bootTime, func() bool { return w.kept(old) == 1 })
		w.awaitNodes("fixed", "c5.large")
		w.expectLaunched(append(large(4), "c5.large")...)

		*pool.Spec.Replicas = 3
		w.apply(limited(pool, corev1.ResourceCPU, "4"))
		w.awaitNodes("fixed", "c5.large", "c5.large")
		w.awaitPool("fixed", v1alpha1.ConditionReplicasMet, v1alpha1.ReasonLimitReached, "the limit cpu: 4")
		w.remove(pool)
		w.awaitEmpty()
	})
}

func mixed(pool *v1alpha1.NodePool) *v1alpha1.NodePool {
	return Require(pool, v1alpha1.LabelCapacityType, "spot", "on-demand")
}

func (w *world) awaitShare(app string, onDemand, spot int) {
	w.Helper()
	w.await(fmt.Sprintf("%s has %d pods on demand and %d on spot", app, onDemand, spot), func() bool {
		got := w.countBy(app, v1alpha1.LabelCapacityType)
		return got["on-demand"] == onDemand && got["spot"] == spot && w.ready(app) == onDemand+spot
	})
}

func TestASpotShareIsKept(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(consolidating(mixed(Pool("default", "m5.large", "m6i.large")), "100%"),
			Deployment("web", 4, "1500m", "100Mi", Annotated(v1alpha1.AnnotationMinOnDemand, "25%")))
		w.awaitShare("web", 1, 3)
		w.scale("web", 5)
		w.awaitShare("web", 2, 3)

		// Each kind of node is replaced in kind.
		one := func(kind v1alpha1.CapacityType) *v1alpha1.NodeClaim {
			return &where(w.claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Status.CapacityType == kind })[0]
		}
		w.remove(one(v1alpha1.CapacityTypeSpot))
		w.terminate(one(v1alpha1.CapacityTypeOnDemand).Name)
		w.awaitLaunches(7)
		w.awaitShare("web", 2, 3)
		w.expect(len(w.machines()) == 7 && len(w.running()) == 5, "%d of %d instances run", len(w.running()), len(w.machines()))

		// Scaling down takes the spot pods, and consolidation leaves the last one on demand.
		w.scale("web", 1)
		w.awaitShare("web", 1, 0)
		w.await("one node is left", func() bool { return len(w.claims()) == 1 })
		w.awaitRemovable("default", v1alpha1.ReasonNotWorthMoving)
		w.pass(2 * time.Minute)
		w.awaitShare("web", 1, 0)
	})
}

func TestAPoolsSpotShareIsRestored(t *testing.T) {
	start(t, "", func(w *world) {
		pool := mixed(Pool("default", "m5.large"))
		w.apply(pool, Deployment("web", 3, "1500m", "100Mi"))
		w.awaitShare("web", 0, 3)
		pool.Spec.MinOnDemand = new(intstr.FromInt32(1))
		w.apply(pool)
		w.awaitEvent("default-", "SpotShare", "has too few replicas on demand")
		w.awaitShare("web", 1, 2)
		w.expectEvicted("web", 1)

		// Free room on a spot node is not for a workload's first pod.
		w.apply(Deployment("small", 1, "100m", "10Mi"))
		w.pass(readyTime + time.Second)
		got := w.countBy("small", v1alpha1.LabelCapacityType)
		w.expect(got["on-demand"] == 1, "small has %v", got)
	})
}
