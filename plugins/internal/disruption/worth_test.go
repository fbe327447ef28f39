package disruption_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
	"github.com/mortise-autoscaler/mortise/internal/instance"
	"github.com/mortise-autoscaler/mortise/plugins/internal/room"
	"github.com/mortise-autoscaler/mortise/plugins/internal/snapshot"
)

func TestAMovePaysForItselfWhileItsSavingLasts(t *testing.T) {
	// Ten evictions would save $0.096 an hour.
	halfEmpty := func(horizon time.Duration, options ...podOption) func(*world) {
		return func(w *world) {
			w.Pools[0].Trend.Horizon = horizon
			w.node("m5.xlarge", w.pods("web", 10, "100m", options...))
		}
	}
	withVolume := func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: string(corev1.ReadWriteMany)},
		}}}
	}
	growing := func(pods int) func(*world) {
		return func(w *world) {
			each := room.Amounts{corev1.ResourceCPU: 1000, corev1.ResourcePods: 1}
			w.Pools[0].Trend = snapshot.Trend{Typical: each, Growth: []snapshot.Growth{{Pods: pods, Each: each}}}
			w.node("m5.2xlarge", w.pods("web", 1, "1"))
		}
	}
	notWorthIt := stays(v1alpha1.ReasonNotWorthMoving, "")
	runCases(t, map[string]testCase{
		"in a quiet pool":                {halfEmpty(0), shrinks},
		"in one that changes slowly":     {halfEmpty(2 * time.Hour), shrinks},
		"unless its pods have volumes":   {halfEmpty(2*time.Hour, withVolume), notWorthIt},
		"not in one that changes hourly": {halfEmpty(time.Hour), notWorthIt},
		"unless that sets its own price": {func(w *world) {
			w.spec().Disruption.SavingsThreshold.PerPod = new(v1alpha1.Price(500))
			halfEmpty(time.Hour)(w)
		}, shrinks},
		"not by selling room that is about to fill": {growing(6), stays(v1alpha1.ReasonNotWorthMoving, "is growing")},
		"but by selling far more than that":         {growing(1), shrinks},
	})
}

func TestNodesThatStrandMemoryAndCPUAreSortedByTheTypesThatSuitTheirPods(t *testing.T) {
	w := newWorld(t, "c5.2xlarge", "r5.2xlarge")
	w.spec().Disruption.Budgets = []v1alpha1.Budget{{Nodes: "100%"}}
	// No node has a cheaper type, and no one type holds all the pods for less.
	for range 4 {
		w.node("r5.2xlarge", w.pods("web", 4, "975m", memory("512Mi")), w.pods("cache", 4, "975m", memory("7Gi")))
	}
	var saved v1alpha1.Price
	for _, move := range w.settle() {
		saved += move.Saving
	}
	// Two c5.2xlarge take the place of two r5.2xlarge.
	if want := v1alpha1.Price(2 * (504_000 - 340_000)); saved != want {
		t.Errorf("the moves save $%s an hour, want $%s", saved, want)
	}
}

func TestTheDefaultBudgetLetsTwoNodesMerge(t *testing.T) {
	withBudget := func(nodes string) func(*world) {
		return func(w *world) {
			w.spec().NodeCost = 50_000
			w.spec().Disruption.Budgets = []v1alpha1.Budget{{Nodes: nodes}}
			w.node("m5.large", w.pods("web", 1, "1500m"))
			w.node("m5.large", w.pods("api", 1, "1500m"))
		}
	}
	runCases(t, map[string]testCase{
		"the default":   {withBudget("10%"), moved("Underutilized: new-1 new-2 -> m5.xlarge")},
		"not one node":  {withBudget("1"), moved()},
		"nor any other": {withBudget("20%"), moved()},
	})
}

func TestAFreeOfferingThatCannotHoldAPodChangesNoVerdict(t *testing.T) {
	w := newWorld(t, "m5.large", "g4dn.xlarge", "g4dn.2xlarge")
	w.spec().Disruption.SavingsThreshold.Percent = new(int32(50))
	w.Pools[0].InstanceTypes = slices.Clone(w.Pools[0].InstanceTypes)
	free := w.Pools[0].InstanceTypes.Find("m5.large")
	free.Offerings = slices.Clone(free.Offerings)
	for i := range free.Offerings {
		free.Offerings[i].Price = 0
	}
	w.node("g4dn.2xlarge", w.pods("model", 1, "1", func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[instance.ResourceNVIDIAGPU] = resource.MustParse("1")
	}))
	w.expect(stays(v1alpha1.ReasonNotWorthMoving, "50%"))
}

func TestEstimatesRuleOutNoSavingOfAQuietPool(t *testing.T) {
	runCases(t, map[string]testCase{
		"single replicas with a zone spread": {func(w *world) {
			byZone := spread(corev1.LabelTopologyZone, corev1.DoNotSchedule)
			w.node("m5.large", w.pods("web", 1, "300m", byZone))
			w.node("m5.large/b", w.pods("api", 1, "300m", byZone))
		}, moved("Underutilized: new-1")},
		"a cheaper pool whose taint the pod tolerates": {func(w *world) {
			w.spec().Template.Spec.Requirements = append(w.spec().Template.Spec.Requirements, in(corev1.LabelInstanceTypeStable, "m5.2xlarge"))
			w.addPool("small", "m5.large").Spec.Template.Spec.Taints = []corev1.Taint{{Key: "small", Effect: corev1.TaintEffectNoSchedule}}
			oversized(func(pod *corev1.Pod) {
				pod.Spec.Tolerations = []corev1.Toleration{{Key: "small", Operator: corev1.TolerationOpExists}}
			})(w)
		}, shrinks},
	})
}
