package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/headroom"
)

// spare keeps room for some pods of the Deployment web, and at least for a percentage of its replicas.
func spare(replicas int32, percentage *int32) *headroom.CapacityBuffer {
	web := &headroom.WorkloadReference{APIGroup: "apps", Kind: "Deployment", Name: "web"}
	return buffer("spare", headroom.Spec{ScalableRef: web, Replicas: &replicas, Percentage: percentage})
}

func (w *world) awaitBuffer(name string, phrases ...string) {
	w.Helper()
	w.await(fmt.Sprintf("buffer %s says %q", name, phrases), func() bool {
		var stored headroom.CapacityBuffer
		w.optional.get(headroom.Resource.GroupVersionResource, name, &stored)
		return hasCondition(stored.Status.Conditions, headroom.ConditionProvisioning, "", phrases...)
	})
}

func TestHeadroomIsTakenAtOnceAndRefilled(t *testing.T) {
	start(t, "", func(w *world) {
		pool := consolidating(Pool("default", "m5.large"), "100%")
		w.apply(pool, Deployment("web", 2, "900m", "100Mi"), spare(2, new(int32(100))))
		w.awaitReady("web", 2)
		w.awaitBuffer("spare", "All of the room is there")

		// It is no pod, and neither consolidation nor a restart takes it away.
		w.restartEngine()
		w.holds("both nodes stay", 3*time.Minute, func() bool { return len(w.running()) == 2 && len(w.pods()) == 2 })
		w.expectLaunched(large(2)...)

		// New pods need no launch, and the room grows with the workload.
		w.scale("web", 4)
		took := w.awaitReady("web", 4)
		w.expect(took <= readyTime+time.Second, "the new pods took %s", took)
		w.awaitNodes("default", large(4)...)

		// A limit serves pods first, and the buffer says what it lacks.
		w.apply(limited(pool, v1alpha1.ResourceNodes, "4"),
			buffer("typo", headroom.Spec{PodTemplateRef: &headroom.TemplateReference{Name: "nothing"}, Replicas: new(int32(1))}))
		w.scale("web", 7)
		w.awaitReady("web", 7)
		w.awaitBuffer("spare", "There is room for 1 of 7 pods", "the limit nodes: 4")
		w.awaitBuffer("typo", `there is no PodTemplate "nothing"`)

		w.scale("web", 0)
		w.awaitNodes("default", "m5.large")
		w.apply(spare(0, new(int32(100))))
		w.awaitEmpty()
	})
}

func TestHeadroomObeysItsPodsRules(t *testing.T) {
	start(t, "", func(w *world) {
		w.apply(Pool("default", "m5.large"), Deployment("web", 1, "100m", "100Mi", onePerNode), spare(1, nil))
		w.awaitNodes("default", large(2)...)
		// The node still has the CPU for another, but not the right.
		w.scale("web", 2)
		w.awaitReady("web", 2)
		w.awaitNodes("default", large(3)...)
		w.expectLaunched(large(3)...)
	})
}
