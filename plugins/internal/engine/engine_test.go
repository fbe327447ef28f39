package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

func TestHoursOfScalingUpAndDown(t *testing.T) {
	run(t, nil, func(w *world) {
		w.deploy("web", 2, "700m")
		if took := w.awaitReady("web", 2); took > bootTime+readyTime+5*time.Second {
			w.Errorf("the first pods took %s", took)
		}
		for _, replicas := range []int32{20, 2, 40, 2} {
			w.scale("web", replicas)
			w.awaitReady("web", int(replicas))
			for range 60 {
				if w.pass(5 * time.Second); w.ready("web") < int(replicas) {
					w.Fatalf("a move left %d of %d pods Ready", w.ready("web"), replicas)
				}
			}
			settled := w.launches.Load()
			if w.pass(40 * time.Minute); w.launches.Load() != settled {
				w.Errorf("%d nodes were bought while %d pods only ran", w.launches.Load()-settled, replicas)
			}
		}
		if nodes := w.nodes(); !slices.Equal(nodes, []string{"m5.large"}) {
			w.Errorf("two small pods end on %v", nodes)
		}
	})
}

func TestAnEmptyNodeGoesNoLaterAfterARoundThatStalled(t *testing.T) {
	run(t, nil, func(w *world) {
		// removal returns how long an empty node stays after a purchase that a plan and a write have each held up.
		removal := func(name string, stall time.Duration) time.Duration {
			w.deploy(name, 1, "1500m")
			w.awaitReady(name, 1)
			needless := w.podsOf(name)[0].Spec.NodeName
			w.set(func() { w.createTakes, w.planTakes = stall, stall })
			w.deploy("slow", 1, "3")
			w.await("the claim exists", func() bool { return len(w.claims()) == 2 })
			w.set(func() { w.createTakes, w.planTakes = 0, 0 })
			w.scale(name, 0)
			took := w.await("the empty node has gone", func() bool { return !w.machineOf(needless).ended.IsZero() })
			w.scale("slow", 0)
			w.awaitEmpty()
			return took
		}
		usual, stalled := removal("first", 0), removal("second", 10*time.Second)
		w.expect(stalled <= usual, "it went after %s, against %s without the stall", stalled, usual)
	})
}

func TestSlowPlansDoNotStopDisruption(t *testing.T) {
	run(t, nil, func(w *world) {
		w.deploy("first", 1, "1500m")
		w.awaitReady("first", 1)
		needless := w.claims()[0].Name
		// This is longer than a batch of pods may wait.
		w.set(func() { w.planTakes = 1500 * time.Millisecond })
		w.deploy("slow", 1, "90")
		w.pass(time.Second)
		w.scale("first", 0)
		// Each round has a new pod to plan.
		for replicas := range int32(100) {
			w.scale("slow", replicas+2)
			w.pass(200 * time.Millisecond)
		}
		if slices.ContainsFunc(w.claims(), func(claim v1alpha1.NodeClaim) bool { return claim.Name == needless }) {
			w.Error("the empty node is still there")
		}
	})
}

func TestBindingDoesNotWaitForBuyingsWrites(t *testing.T) {
	run(t, nil, func(w *world) {
		w.deploy("small", 1, "100m")
		w.awaitReady("small", 1)
		w.set(func() { w.createTakes = 14 * time.Second })
		w.deploy("large", 1, "6")
		w.pass(3 * time.Second)
		w.scale("small", 2)
		if took := w.awaitReady("small", 2); took > readyTime+time.Second {
			w.Errorf("a pod for which there was room took %s", took)
		}
	})
}

func TestAFailedCallToBindIsNotHeldAgainstTheNode(t *testing.T) {
	run(t, nil, func(w *world) {
		w.set(func() { w.refusesBindings = true })
		w.deploy("web", 1, "1")
		w.pass(16 * time.Minute)
		_, told := podutil.GetPodCondition(&w.pods()[0].Status, v1alpha1.PodConditionNodePlanned)
		if told != nil && strings.Contains(told.Message, "try later") {
			w.Errorf("the pod is told %q", told.Message)
		}
		w.set(func() { w.refusesBindings = false })
		if w.awaitReady("web", 1); w.launches.Load() != 1 {
			w.Errorf("%d nodes were bought", w.launches.Load())
		}
	})
}

func TestATolerationThatComparesIsHonouredFromPlanToBinding(t *testing.T) {
	above := func(level string) func(*corev1.PodSpec) {
		return func(spec *corev1.PodSpec) {
			spec.Tolerations = []corev1.Toleration{{Key: "level", Operator: corev1.TolerationOpGt, Value: level}}
		}
	}
	run(t, func(pool *v1alpha1.NodePoolSpec) {
		pool.Template.Spec.Taints = []corev1.Taint{{Key: "level", Value: "5", Effect: corev1.TaintEffectNoSchedule}}
	}, func(w *world) {
		w.deploy("modest", 1, "100m", above("3"))
		w.deploy("demanding", 1, "100m", above("7"))
		w.awaitReady("modest", 1)
		if w.pass(time.Minute); w.ready("demanding") > 0 || w.launches.Load() != 1 {
			w.Errorf("%d pods run that do not tolerate the pool, and %d nodes were bought", w.ready("demanding"), w.launches.Load())
		}
	})
}
